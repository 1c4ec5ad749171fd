//! Honest estimates in gaps. The model's own doubt holds only while the model does, so each sensor's
//! estimate also answers for how well its latest readings were forecast.

use ndarray::ArrayView2;

use super::dynamics::smooth;
use super::tuning::Tuning;
use crate::centering::is_rounding;
use crate::linalg::kernels::vectorized;

/// Far past any error in standard units, with a square that is still far from overflow.
const FAR: f64 = 1e15;

/// A number for each sensor.
#[derive(Clone, Debug)]
pub(super) struct Lately {
    /// Its last plain reading, and the rows since.
    pub last: Vec<f64>,
    pub absent: Vec<f64>,
    /// The mean squared errors of the model and of the last reading, in standard units.
    pub missed: Vec<f64>,
    pub moved: Vec<f64>,
}

impl Lately {
    pub(super) fn at(last: Vec<f64>) -> Self {
        let zeros = vec![0.0; last.len()];
        Self { last, absent: zeros.clone(), missed: zeros.clone(), moved: zeros }
    }

    /// After trusted rows, which were forecast as well as any.
    pub(super) fn after(rows: ArrayView2<'_, f64>) -> Self {
        let mut lately = Self::at(vec![0.0; rows.ncols()]);
        for (j, column) in rows.columns().into_iter().enumerate() {
            if let Some(i) = (0..column.len()).rfind(|&i| !column[i].is_nan()) {
                (lately.last[j], lately.absent[j]) = (column[i], (column.len() - 1 - i) as f64);
            }
        }
        lately
    }

    /// Takes in a row and what the model `expected` of it. Its errors should have these `precisions`
    /// in a complete row, and this `information` in this one.
    pub(super) fn advance(
        &mut self,
        [row, expected, scales]: [&[f64]; 3],
        [information, precisions]: [&[f64]; 2],
        tuning: &Tuning,
    ) {
        let (d, rate, gross) = (row.len(), tuning.span().recip(), tuning.gross);
        let [last, absent, missed, moved] =
            [&mut self.last, &mut self.absent, &mut self.missed, &mut self.moved]
                .map(|list| &mut list[..d]);
        let (expected, scales) = (&expected[..d], &scales[..d]);
        let (information, precisions) = (&information[..d], &precisions[..d]);
        vectorized(
            #[inline(always)]
            || {
                for j in 0..d {
                    let (is_seen, variance) = (!row[j].is_nan(), precisions[j].recip());
                    let rate = if is_seen & (scales[j] > 0.0) { rate } else { 0.0 };
                    // One spike says little of the next rows, while a fault that lasts soon counts in
                    // full. A gap's NaN becomes `most` too, and has no weight.
                    let most = (gross * missed[j].max(variance)).min(FAR * FAR);
                    let square = |from: f64| ((row[j] - from) / scales[j]).powi(2).min(most);
                    let miss = square(expected[j]) * (information[j] * variance).max(0.0);
                    let step = square(last[j]) / (absent[j] + 1.0);
                    // And one that is over is soon forgotten.
                    let is_over = is_seen & (missed[j] > 4.0 * gross * (miss + variance));
                    smooth(&mut missed[j], if is_over { 0.5 } else { 1.0 - rate }, rate * miss);
                    smooth(&mut moved[j], 1.0 - rate, rate * step);
                    last[j] = if is_seen { row[j] } else { last[j] };
                    absent[j] = if is_seen { 0.0 } else { absent[j] + 1.0 };
                }
            },
        );
    }

    /// The model's estimate of sensor j and its standard deviation, made honest. `variance` is what
    /// its error should have in a complete row, and `sd` has allowed for the row's `strangeness`.
    /// Where the last reading has been the better guess, as in a fault, the estimate moves to it, and
    /// the doubt covers both.
    pub(super) fn estimate(
        &self,
        j: usize,
        (mean, sd): (f64, f64),
        scale: f64,
        [variance, strangeness]: [f64; 2],
    ) -> (f64, f64) {
        /// Chance often takes a mean of a dozen squares to this multiple of their variance.
        const CHANCE: f64 = 1.3;
        let (last, missed, moved) = (self.last[j], self.missed[j], self.moved[j]);
        if scale == 0.0 {
            let has_moved = !is_rounding(last - mean, mean);
            return if has_moved { (last, (last - mean).abs()) } else { (mean, 0.0) };
        }
        let excess = (missed / variance / strangeness / CHANCE).max(1.0);
        // The last reading has a weight once its errors are under half of the model's.
        let held = (1.0 - 2.0 * (moved + variance) / missed).max(0.0);
        let (own, apart) = ((sd / scale).powi(2), ((last - mean) / scale).abs().min(FAR));
        let walked = variance + moved * (self.absent[j] + 1.0);
        let mixed = (1.0 - held) * (own * excess + held * apart * apart) + held * walked;
        (mean + held * (last - mean), scale * mixed.sqrt())
    }
}

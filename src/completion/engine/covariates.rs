//! What a line's prior mean is regressed on: a constant, which cells it has, and the user's features.
//!
//! Which films a person chose to rate says much about them. A row's pattern is summed up by its
//! coordinates along the leading components of all patterns, and by its count. A column's is the sum
//! of its rows' coordinates, and its count.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::directions::Pattern;
use super::tuning::{PATTERN_PASSES, PATTERN_REACH};
use crate::error::Result;
use crate::linalg::kernels::{self, flat, flat_mut};
use crate::linalg::packs::LANES;
use crate::linalg::{self, Picked, product};
use crate::shards::Peers;

/// The map that leaves some features uncorrelated, with mean 0 and variance 1.
#[derive(Clone, Debug, Default)]
pub(crate) struct Whitening {
    pub center: Array1<f64>,
    pub map: Array2<f64>,
}

impl Whitening {
    /// NaN counts as the mean, here and in [`apply`](Self::apply).
    fn of(raw: ArrayView2<'_, f64>, peers: Peers<'_>) -> Result<Self> {
        /// A combination of standardised features with less variance is a constant.
        const REDUNDANT: f64 = 1e-8;
        let mut sums = vec![[0.0; 2]; raw.ncols()];
        for row in raw.rows() {
            for (sum, &entry) in sums.iter_mut().zip(row).filter(|pair| !pair.1.is_nan()) {
                *sum = [sum[0] + 1.0, sum[1] + entry];
            }
        }
        let mut count = [raw.nrows() as f64];
        peers.sum(&mut [sums.as_flattened_mut(), &mut count])?;
        let center: Array1<f64> = sums.iter().map(|sum| sum[1] / sum[0].max(1.0)).collect();
        let mut gram = Array2::zeros((raw.ncols(), raw.ncols()));
        for rows in raw.axis_chunks_iter(Axis(0), CHUNK) {
            let rows = centered(rows, &center);
            linalg::add_product(gram.view_mut(), count[0].recip(), rows.t(), rows.view());
        }
        let gram = peers.matrix(gram)?;
        let factor = |(variance, &center): (&f64, &f64)| {
            if crate::centering::is_rounding(variance.sqrt() / 1e3, center) {
                0.0
            } else {
                variance.sqrt().recip()
            }
        };
        let factors: Array1<f64> = gram.diag().iter().zip(&center).map(factor).collect();
        let down = factors.view().insert_axis(Axis(1));
        let eigen = linalg::eigen((gram * &factors * down).view())?;
        let kept = eigen.values.iter().take_while(|&&value| value > REDUNDANT).count();
        Ok(Self { center, map: eigen.leading(kept) * down / eigen.values.slice(s![..kept]).sqrt() })
    }

    fn apply(&self, raw: ArrayView2<'_, f64>) -> Array2<f64> {
        product(centered(raw, &self.center).view(), self.map.view())
    }
}

/// So many lines are copied at a time.
const CHUNK: usize = 1024;

fn centered(raw: ArrayView2<'_, f64>, center: &Array1<f64>) -> Array2<f64> {
    (&raw - center).mapv_into(|entry| if entry.is_nan() { 0.0 } else { entry })
}

/// One side's way from its pattern and its features to its covariates.
#[derive(Clone, Debug, Default)]
pub(crate) struct Covariates {
    pub pattern: Whitening,
    pub features: Whitening,
    /// Where the whitened pattern is cut.
    pub reach: f64,
}

impl Covariates {
    /// The map, and the covariates of these lines.
    pub fn learn(
        pattern: ArrayView2<'_, f64>,
        features: ArrayView2<'_, f64>,
        peers: Peers<'_>,
    ) -> Result<(Self, Array2<f64>)> {
        let own = Self {
            pattern: Whitening::of(pattern, peers)?,
            features: Whitening::of(features, peers)?,
            reach: PATTERN_REACH,
        };
        let covariates = own.apply(pattern, features);
        Ok((own, covariates))
    }

    pub fn width(&self) -> usize {
        1 + self.pattern.map.ncols() + self.features.map.ncols()
    }

    pub fn apply(
        &self,
        pattern: ArrayView2<'_, f64>,
        features: ArrayView2<'_, f64>,
    ) -> Array2<f64> {
        let (mut out, end) =
            (Array2::ones((pattern.nrows(), self.width())), 1 + self.pattern.map.ncols());
        for part in linalg::parallel::blocks(0..pattern.nrows(), CHUNK) {
            let rows = s![part.clone(), ..];
            let white = self
                .pattern
                .apply(pattern.slice(rows))
                .mapv_into(|entry| entry.clamp(-self.reach, self.reach));
            out.slice_mut(s![part.clone(), 1..end]).assign(&white);
            out.slice_mut(s![part, end..]).assign(&self.features.apply(features.slice(rows)));
        }
        out
    }
}

/// Each column's loadings on so many of the patterns' leading components.
pub(super) fn loadings(pattern: Pattern<'_>, count: usize) -> Result<Array2<f64>> {
    let lines = pattern.lines;
    let scaled = |i: usize| {
        std::iter::repeat_n((lines.span(i).len() as f64).sqrt().recip(), lines.span(i).len())
    };
    let values: Vec<f64> = (0..lines.len()).flat_map(scaled).collect();
    Ok(pattern.directions(&values, count, PATTERN_PASSES)?.1)
}

/// Turns the sum over a line's cells into its pattern, whose last entry is for the count.
pub(crate) fn finish_pattern(sums: &mut [f64], count: usize) {
    if let Some((last, sums)) = sums.split_last_mut() {
        kernels::scale(sums, (count.max(1) as f64).sqrt().recip());
        *last = (count as f64).ln_1p();
    }
}

/// The pattern of a row with cells in these columns.
pub(crate) fn row_pattern(loadings: &Array2<f64>, columns: &[u32]) -> Array1<f64> {
    let mut sums = Array1::zeros(loadings.ncols());
    columns.iter().for_each(|&j| sums += &loadings.row(j as usize));
    finish_pattern(flat_mut(&mut sums), columns.len());
    sums
}

/// The patterns of all rows and of all columns. The loadings' last column is zeros, for the count.
pub(super) fn patterns(
    pattern: Pattern<'_>,
    loadings: &Array2<f64>,
    counts: &[f64],
) -> Result<[Array2<f64>; 2]> {
    let (lines, width) = (pattern.lines, loadings.ncols());
    let (mut rows, mut columns) =
        (Array2::zeros((lines.len(), width)), Array2::zeros(loadings.dim()));
    if width == 0 {
        return Ok([rows, columns]);
    }
    let stride = width.next_multiple_of(LANES);
    let (mut table, mut sums) = (linalg::aligned_zeros(counts.len(), stride), vec![0.0; stride]);
    table.slice_mut(s![.., ..width]).assign(loadings);
    let (mut ones, totals) = (Vec::new(), flat_mut(&mut columns));
    for (i, out) in flat_mut(&mut rows).chunks_exact_mut(width).enumerate() {
        let places = lines.places_of(i);
        ones.resize(ones.len().max(places.len()), 1.0);
        sums.fill(0.0);
        Picked { table: flat(&table), stride, rows: places }.add_to(&mut sums, &ones);
        out.copy_from_slice(&sums[..width]);
        finish_pattern(out, places.len());
        for &j in places {
            totals[j as usize * width..][..width]
                .iter_mut()
                .zip(&*out)
                .for_each(|(sum, term)| *sum += term);
        }
    }
    pattern.peers.sum(&mut [totals])?;
    totals
        .chunks_exact_mut(width)
        .zip(counts)
        .for_each(|(sums, &count)| finish_pattern(sums, count as usize));
    Ok([rows, columns])
}

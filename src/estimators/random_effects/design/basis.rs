//! The columns of one shared block. Their coefficients are independent, with one fitted variance.

use std::f64::consts::TAU;

use ndarray::{Array1, Array2};

use super::spline::Spline;
use super::surface::Surface;
use crate::data::NO_LEVEL;
use crate::estimators::random_effects::rows::TaskRows;
use crate::linalg::kernels::flat_mut;

#[derive(Clone, Debug)]
pub enum Basis {
    /// The bent part of a curve in one column.
    Curve(Spline),
    /// A smooth function of all columns at once.
    Surface(Surface),
    /// The season that all tasks have in common. Harmonic h has 1 / h of the first one's amplitude.
    Season { period: f64, harmonics: usize },
    /// Whether a row lacks its level of this grouping.
    Blank(usize),
}

/// Writes the cosine and the sine of each harmonic of a period, at one time.
pub fn harmonics(time: f64, period: f64, out: &mut [f64]) {
    let cycles = time / period;
    let (sin, cos) = (TAU * (cycles - (cycles as i64) as f64)).sin_cos();
    let [mut c, mut s] = [1.0, 0.0];
    for pair in out.as_chunks_mut().0 {
        [c, s] = [c * cos - s * sin, s * cos + c * sin];
        *pair = [c, s];
    }
}

impl Basis {
    pub fn width(&self) -> usize {
        match self {
            Self::Curve(spline) => spline.variances.len(),
            Self::Surface(surface) => surface.map.ncols(),
            Self::Season { harmonics, .. } => 2 * harmonics,
            Self::Blank(_) => 1,
        }
    }

    pub fn spline(&self) -> Option<&Spline> {
        if let Self::Curve(spline) = self { Some(spline) } else { None }
    }

    pub fn columns(&self, rows: &TaskRows) -> Array2<f64> {
        let shape = (rows.len(), self.width());
        match *self {
            Self::Curve(ref spline) => spline.columns(rows),
            Self::Surface(ref surface) => surface.columns(rows),
            Self::Season { period, .. } => {
                let mut waves = Array2::zeros(shape);
                for (i, out) in flat_mut(&mut waves).chunks_exact_mut(shape.1).enumerate() {
                    harmonics(rows.marks[i].time, period, out);
                }
                waves * Array1::from_shape_fn(shape.1, |j| ((j / 2 + 1) as f64).recip())
            }
            Self::Blank(grouping) => {
                Array2::from_shape_fn(shape, |(i, _)| f64::from(rows.key(i, grouping) == NO_LEVEL))
            }
        }
    }
}

//! Coordinates for the coefficients in which the information is near I.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::compressed::Axes;
use crate::error::Result;
use crate::estimators::transform::{seen_and_unseen, whitener};
use crate::linalg::product;

/// A map T from coordinates to the coefficients that may move. It acts on rows.
#[derive(Clone)]
pub enum Metric<'a> {
    /// T itself, with a column for each coordinate.
    Dense(Array2<f64>, Unseen),
    /// T = diag(mask) (diag(scales) + A' diag(extras) A) for the axes A, in O(p k) memory.
    Spectral { axes: &'a Array2<f64>, extras: Array1<f64>, scales: Array1<f64>, mask: Array1<f64> },
}

/// The directions that change no row's predictor, as when a rare column is constant in a fold's
/// tasks. Along them the slopes are kept as small as can be, or held-out rows would get wild effects.
#[derive(Clone)]
pub struct Unseen {
    /// As columns whose slopes are orthonormal, and those slopes alone.
    directions: Array2<f64>,
    slopes: Array2<f64>,
}

impl Unseen {
    fn remove(&self, mut rows: Array2<f64>) -> Array2<f64> {
        if self.directions.is_empty() || rows.is_empty() {
            return rows;
        }
        // The second pass removes what rounding left of the first.
        for _ in 0..2 {
            rows -= &product(product(rows.view(), self.slopes.view()).view(), self.directions.t());
        }
        rows
    }
}

impl<'a> Metric<'a> {
    /// For this information, where `slopes` marks the coefficients but the intercept.
    pub fn dense(information: ArrayView2<'_, f64>, slopes: &Array1<f64>) -> Result<Self> {
        let (basis, mut directions) = seen_and_unseen(information)?;
        let slopes = slopes.view().insert_axis(Axis(1));
        if !directions.is_empty() {
            let overlaps = product((&directions * &slopes).t(), directions.view());
            directions = product(directions.view(), whitener(overlaps.view())?.view());
        }
        let unseen = Unseen { slopes: &directions * &slopes, directions };
        Ok(Self::Dense(unseen.remove(basis.reversed_axes()).reversed_axes(), unseen))
    }

    /// For an information with this diagonal, that is spread over the slopes as their variance is.
    pub fn spectral(
        axes: &'a Axes,
        diagonal: &Array1<f64>,
        slopes: &Array1<f64>,
        mask: &Array1<f64>,
        ridge: &Array1<f64>,
    ) -> Self {
        /// The axes come from a part of the rows, which they explain too well.
        const LEAST_REST: f64 = 0.02;
        let scale =
            |information: f64| if information > 0.0 { information.sqrt().recip() } else { 0.0 };
        let (total, on_slopes) = (diagonal.dot(slopes), ridge.last().copied().unwrap_or(0.0));
        let others = (slopes.sum() - axes.shares.len() as f64).max(1.0);
        let rest = (1.0 - axes.shares.iter().sum::<f64>()).max(LEAST_REST) / others;
        // The directions that matter among the rest are nearer the last axis than the average.
        let rest = scale(total * (rest * axes.shares.last().unwrap_or(&rest)).sqrt() + on_slopes);
        let own = |j: usize| if slopes[j] > 0.0 { rest } else { scale(diagonal[j] + ridge[j]) };
        Self::Spectral {
            axes: &axes.directions,
            extras: axes
                .shares
                .iter()
                .map(|share| scale(total * share + on_slopes) - rest)
                .collect(),
            scales: Array1::from_shape_fn(mask.len(), own),
            mask: mask.clone(),
        }
    }

    /// The number of coordinates.
    pub fn len(&self) -> usize {
        match self {
            Self::Dense(basis, _) => basis.ncols(),
            Self::Spectral { mask, .. } => mask.len(),
        }
    }

    /// From rows of coordinates to rows of coefficients.
    pub fn expand(&self, rows: ArrayView2<'_, f64>) -> Array2<f64> {
        match self {
            Self::Dense(basis, _) => product(rows, basis.t()),
            Self::Spectral { axes, extras, scales, mask } => {
                stretch(rows, axes, extras, scales) * mask
            }
        }
    }

    /// From rows of a gradient in the coefficients to rows of one in the coordinates.
    pub fn contract(&self, rows: ArrayView2<'_, f64>) -> Array2<f64> {
        match self {
            Self::Dense(basis, _) => product(rows, basis.view()),
            Self::Spectral { axes, extras, scales, mask } => {
                stretch((&rows * mask).view(), axes, extras, scales)
            }
        }
    }

    /// Rows of coefficients without their [`Unseen`] part.
    pub fn seen(&self, rows: Array2<f64>) -> Array2<f64> {
        match self {
            Self::Dense(_, unseen) => unseen.remove(rows),
            Self::Spectral { .. } => rows,
        }
    }

    /// The Newton step along a gradient.
    pub fn solve(&self, gradient: &Array1<f64>) -> Array1<f64> {
        self.expand(self.contract(gradient.view().insert_axis(Axis(0))).view()).remove_axis(Axis(0))
    }
}

fn stretch(
    rows: ArrayView2<'_, f64>,
    axes: &Array2<f64>,
    extras: &Array1<f64>,
    scales: &Array1<f64>,
) -> Array2<f64> {
    product((product(rows, axes.t()) * extras).view(), axes.view()) + &rows * scales
}

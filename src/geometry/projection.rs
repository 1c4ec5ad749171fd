//! Fitting a row by a subspace. With gaps or entry weights, the fit is weighted least squares.

use ndarray::{Array1, Array2, ArrayView1};

use super::Subspace;
use crate::data::{AsBatch, AsRow, Row};
use crate::error::{Result, ensure};
use crate::linalg::{self, kernels};

/// A row's squared length less that of its coordinates, if that keeps thirteen digits.
pub(crate) fn clear_difference(energy: f64, along: f64) -> Option<f64> {
    const CLEAR: f64 = 1e-3;
    Some(energy - along).filter(|&outside| outside >= CLEAR * energy)
}

/// The weighted least squares loss of a row against orthonormal `axes`, in consecutive rows.
pub(crate) fn span_loss(axes: &[f64], row: Row<'_>, scratch: &mut Vec<f64>) -> f64 {
    let d = row.dimension();
    let rank = axes.len() / d;
    if let Some(sparse) = row.as_sparse() {
        let along: f64 = axes.chunks_exact(d).map(|axis| sparse.dot(axis).powi(2)).sum();
        if let Some(loss) = clear_difference(kernels::square(sparse.values), along) {
            return row.weight() * loss;
        }
    }
    scratch.resize(d + rank + if row.is_complete() { 0 } else { axes.len() }, 0.0);
    let (x, rest) = scratch.split_at_mut(d);
    let (coordinates, scaled) = rest.split_at_mut(rank);
    row.copy_to(x);
    if row.is_complete() {
        // The residual itself: |x|^2 - |B'x|^2 would lose a small loss to rounding.
        kernels::deflate(x, coordinates, axes);
        return if rank == d { 0.0 } else { row.weight() * kernels::square(x) };
    }
    let (largest, mut roots) = row.relative_weights();
    roots.iter_mut().for_each(|weight| *weight = weight.sqrt());
    x.iter_mut().zip(&roots).for_each(|(x, root)| *x *= root);
    for (out, (axis, root)) in scaled.iter_mut().zip(axes.iter().zip(roots.iter().cycle())) {
        *out = axis * root;
    }
    let rank = kernels::orthonormalize_rows(scaled, d);
    kernels::deflate(x, &mut coordinates[..rank], scaled);
    if rank >= row.observed() { 0.0 } else { largest * kernels::square(x) }
}

/// What a model leaves unexplained of one row, entry by entry.
///
/// ```
/// use subspaces::geometry::Subspace;
///
/// let residuals = Subspace::first_axes(3, 1)?.score([9.0, 3.0, -4.0])?.unwrap();
/// assert_eq!(residuals.values().to_vec(), [0.0, 3.0, -4.0]);
/// assert_eq!(residuals.score(), 25.0);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Residuals {
    values: Array1<f64>,
    score: f64,
}

impl Residuals {
    /// Each entry less its fitted value, and 0 where the entry is missing.
    pub fn values(&self) -> ArrayView1<'_, f64> {
        self.values.view()
    }

    /// The weighted sum of their squares: an anomaly score.
    pub fn score(&self) -> f64 {
        self.score
    }
}

impl Subspace {
    /// The k coordinates of the point nearest to a row. O(d k), or O(d k^2) with gaps or entry
    /// weights, where the shortest of equally good answers is given.
    ///
    /// # Errors
    /// This and the other methods that take a row fail if its length is not d or an entry is
    /// not finite.
    pub fn coordinates(&self, row: impl AsRow) -> Result<Array1<f64>> {
        let row = row.as_row()?;
        row.require_dimension(self.dimension())?;
        if let Some(sparse) = row.as_sparse() {
            return Ok(self
                .flat()
                .chunks_exact(self.dimension())
                .map(|axis| sparse.dot(axis))
                .collect());
        }
        let x = row.to_array();
        if row.is_complete() {
            let mut coordinates = vec![0.0; self.rank()];
            kernels::dots(&mut coordinates, self.flat(), kernels::flat(&x));
            return Ok(coordinates.into());
        }
        /// As in the loss: less of an axis than this is rounding, not something seen.
        const UNSEEN: f64 = 1e-12;
        let roots = Array1::from(row.relative_weights().1).sqrt();
        let svd = linalg::svd((&self.axes * &roots).t())?;
        Ok(svd.solve((x * roots).view(), svd.count_above(UNSEEN)))
    }

    /// The point of the subspace nearest to a row. It has a value in every gap.
    ///
    /// # Errors
    /// As [`coordinates`](Self::coordinates).
    pub fn project(&self, row: impl AsRow) -> Result<Array1<f64>> {
        let mut point = vec![0.0; self.dimension()];
        kernels::add_rows(&mut point, 1.0, kernels::flat(&self.coordinates(row)?), self.flat());
        Ok(point.into())
    }

    /// The row less its projection, and 0 where an entry is missing.
    ///
    /// # Errors
    /// As [`coordinates`](Self::coordinates).
    pub fn residual(&self, row: impl AsRow) -> Result<Array1<f64>> {
        let row = row.as_row()?;
        let mut point = self.project(row)?;
        point
            .indexed_iter_mut()
            .for_each(|(j, fitted)| *fitted = row.get(j).map_or(0.0, |x| x - *fitted));
        Ok(point)
    }

    /// The residual with its score, or `None` if at most k entries were seen: the subspace can
    /// fit that few exactly, so they say nothing.
    ///
    /// # Errors
    /// As [`coordinates`](Self::coordinates).
    pub fn score(&self, row: impl AsRow) -> Result<Option<Residuals>> {
        let row = row.as_row()?;
        let residuals = Residuals { values: self.residual(row)?, score: self.loss(row)? };
        Ok((row.observed() > self.rank()).then_some(residuals))
    }

    /// The weighted squared distance from a row: the least sum of w_j (x_j - p_j)^2 over the
    /// points p of the subspace.
    ///
    /// # Errors
    /// As [`coordinates`](Self::coordinates).
    pub fn loss(&self, row: impl AsRow) -> Result<f64> {
        let row = row.as_row()?;
        row.require_dimension(self.dimension())?;
        Ok(span_loss(self.flat(), row, &mut Vec::new()))
    }

    /// The sum of [`loss`](Self::loss) over n rows.
    ///
    /// # Errors
    /// If the width is not d, or an entry is not finite.
    pub fn total_loss(&self, rows: impl AsBatch) -> Result<f64> {
        let rows = rows.as_batch()?;
        rows.require_dimension(self.dimension())?;
        let mut scratch = Vec::new();
        let total =
            rows.rows().fold(0.0, |total, row| total + span_loss(self.flat(), row, &mut scratch));
        ensure::finite("the total loss overflowed", [&total])?;
        Ok(total)
    }

    /// The n x d points that have these n x k coordinates.
    ///
    /// # Errors
    /// If the width is not k, or an entry is not finite.
    pub fn inverse_transform(&self, coordinates: impl AsBatch) -> Result<Array2<f64>> {
        let coordinates = coordinates.as_batch()?;
        coordinates.require_complete(self.rank())?;
        Ok(linalg::product(coordinates.matrix()?.view(), self.axes.view()))
    }
}

impl Row<'_> {
    /// The row's own entries, and the estimate's in its gaps.
    pub(crate) fn filled_from(&self, mut estimate: Array1<f64>) -> Array1<f64> {
        estimate.indexed_iter_mut().for_each(|(j, value)| *value = self.get(j).unwrap_or(*value));
        estimate
    }
}

//! Least squares inside a subspace.

use ndarray::{Array1, ArrayRef1, Axis};

use super::{TaskModel, Transfer};
use crate::centering::{Columns, is_rounding};
use crate::data::{AsBatch, AsRow, Batch, column_of};
use crate::error::{Result, ensure};
use crate::geometry::Subspace;
use crate::linalg;

/// The paper's Algorithm 2: the slopes are B pinv(X B) y, for the basis B of a subspace.
///
/// Where the rows leave them open, the slopes are the shortest in the user's units. Singular
/// values below epsilon * max(n, d) * the largest count as zero. O(n d r).
///
/// The paper is
/// ["Provable Meta-Learning of Linear Representations"](https://arxiv.org/abs/2002.11684).
///
/// ```
/// use subspaces::{estimators::ProjectedOls, geometry::Subspace};
///
/// let line = Subspace::from_rows(&[[1.0, 2.0, 2.0]])?;
/// let model = ProjectedOls::new(line).fit(&[[1.0, 0.0, 1.0]], &[12.0])?;
/// assert!((model.predict(&[[0.0, 1.0, 0.0]])?[0] - 8.0).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ProjectedOls {
    pub(super) subspace: Subspace,
    pub(super) intercept: bool,
}

impl ProjectedOls {
    /// Slopes from this subspace.
    pub fn new(subspace: Subspace) -> Self {
        Self { subspace, intercept: false }
    }

    /// Whether to fit an intercept, which is free of the subspace. Default off.
    #[must_use]
    pub fn intercept(self, intercept: bool) -> Self {
        Self { intercept, ..self }
    }

    /// Fits n x d features and n targets. For row weights, pass a [`Batch`].
    ///
    /// # Errors
    /// If there is no row, the shapes are wrong, or an entry is missing or not finite.
    /// [`adapt`](Transfer::adapt) differs only in giving the zero model for no rows.
    pub fn fit(&self, x: impl AsBatch, y: impl AsRow) -> Result<TaskModel> {
        let x = x.as_batch()?;
        ensure::at_least(
            "rows of positive weight",
            1,
            x.rows().filter(|row| row.weight() > 0.0).count(),
        )?;
        self.adapt(x, y)
    }
}

impl Transfer for ProjectedOls {
    fn adapt_batch(&self, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<TaskModel> {
        least_squares(x, y, self.subspace.dimension(), Some(&self.subspace), self.intercept)
    }

    fn subspace(&self) -> Option<&Subspace> {
        Some(&self.subspace)
    }
}

/// The shortest weighted least squares slopes, within a subspace or the whole space.
pub(super) fn least_squares(
    x: Batch<'_>,
    y: &ArrayRef1<f64>,
    dimension: usize,
    within: Option<&Subspace>,
    intercept: bool,
) -> Result<TaskModel> {
    x.roles.refuse_sizes()?;
    x.require_complete(dimension)?;
    x.require_dense_room()?;
    let mut y = column_of(y, "targets", x.len())?;
    let weights: Array1<f64> = x.rows().map(|row| row.weight()).collect();
    let counted = weights.iter().filter(|&&weight| weight > 0.0).count();
    if counted == 0 {
        return TaskModel::point(Array1::zeros(dimension), 0.0, Some(0));
    }
    let (mut x_mean, mut y_mean) = (Array1::zeros(dimension), 0.0);
    let (mut x, mut varying) = (x.to_array(), Array1::ones(dimension));
    if intercept {
        let columns = Columns::of(x.view(), Some(weights.view()), true);
        x -= &columns.center;
        x *= &columns.varying();
        (x_mean, varying) = (columns.center.clone(), columns.varying());
        y_mean = Columns::of_one(y.view(), Some(weights.view()), true).0;
        y -= y_mean;
    }
    let roots = (&weights / linalg::max_abs(&weights)).sqrt();
    x *= &roots.view().insert_axis(Axis(1));
    y *= &roots;

    // X B can be all rounding error, so its singular values are judged on the scale of X.
    let scale = linalg::length(&x) / (counted.min(dimension) as f64).sqrt();
    let mut svd = match within {
        Some(subspace) => linalg::svd(linalg::product(x.view(), subspace.basis()).view())?,
        None => linalg::svd(x.view())?,
    };
    let cutoff =
        f64::EPSILON * counted.max(dimension) as f64 * scale.max(linalg::max_abs(&svd.values));
    if let Some(subspace) = within {
        svd.v = linalg::product(subspace.basis(), svd.v.view());
    }
    // Centring lays bare the rounding of each entry, which is relative to the column's mean.
    let sizes = x_mean.abs() * varying * linalg::length(&roots);
    let (mut slopes, mut rank) = (Array1::zeros(dimension), 0);
    for ((&value, u), v) in svd.values.iter().zip(svd.u.columns()).zip(svd.v.columns()) {
        if value > cutoff && !is_rounding(value, v.abs().dot(&sizes)) {
            slopes.scaled_add(u.dot(&y) / value, &v);
            rank += 1;
        }
    }
    let intercept = y_mean - slopes.dot(&x_mean);
    TaskModel::point(slopes, intercept, Some(rank))
}

//! The result of a moment estimator.

use ndarray::{Array1, ArrayRef1, ArrayView1};

use crate::data::Batch;
use crate::error::Result;
use crate::estimators::{ProjectedOls, TaskModel, Transfer};
use crate::geometry::Subspace;

/// The subspace of a moment matrix. It adapts by [`ProjectedOls`], with the fit's intercept.
///
/// ```
/// use subspaces::{estimators::MethodOfMoments, prelude::*};
///
/// // The second feature matters most, so a new task gets a slope for it alone.
/// let tasks = Tasks::from_rows(&[[1.0, 0.0], [0.0, 1.0]], &[1.0, 3.0], [1, 2])?;
/// let model = MethodOfMoments::new(1).fit(&tasks)?.adapt(&[[1.0, 1.0]], &[4.0])?;
/// assert!(model.slopes()[0].abs() < 1e-12 && (model.slopes()[1] - 4.0).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MomentsFit {
    pub(super) ols: ProjectedOls,
    pub(super) eigenvalues: Array1<f64>,
}

impl MomentsFit {
    /// The subspace, in the user's units, with the leading axis first.
    pub fn subspace(&self) -> &Subspace {
        &self.ols.subspace
    }

    /// The r leading eigenvalues of the moment matrix, of the whitened one if whitening is on.
    pub fn eigenvalues(&self) -> ArrayView1<'_, f64> {
        self.eigenvalues.view()
    }
}

impl Transfer for MomentsFit {
    fn adapt_batch(&self, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<TaskModel> {
        self.ols.adapt_batch(x, y)
    }

    fn subspace(&self) -> Option<&Subspace> {
        Some(&self.ols.subspace)
    }
}

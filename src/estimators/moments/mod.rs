//! The two estimators that take the leading eigenvectors of a moment matrix.

mod cross;
mod method;
#[cfg(feature = "serde")]
mod stored;
mod sums;

use ndarray::{Array1, ArrayRef1, ArrayView1};

use super::{ProjectedOls, TaskModel, Transfer};
use crate::error::Result;
use crate::geometry::{Batch, Subspace};

pub use cross::{CrossMomentAccumulator, CrossMoments};
pub use method::{MethodOfMoments, MomentAccumulator};

/// The subspace of a moment matrix. It adapts by [`ProjectedOls`], with the fit's intercept.
#[derive(Clone, Debug)]
pub struct MomentsFit {
    ols: ProjectedOls,
    eigenvalues: Array1<f64>,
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

/// Defines a moment estimator's settings, which are the same for both.
macro_rules! moment_settings {
    ($(#[$doc:meta])* $name:ident, $accumulator:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name(super::sums::Settings);

        impl $name {
            /// Finds a subspace of this rank, from 1 to d.
            pub fn new(rank: usize) -> Self {
                Self(super::sums::Settings { rank, intercept: false, whiten: false, budget: Budget::default() })
            }

            /// Whether every task has its own intercept, so that its rows are centred. Default off.
            #[must_use]
            pub fn intercept(self, intercept: bool) -> Self {
                Self(super::sums::Settings { intercept, ..self.0 })
            }

            /// Whether to work in coordinates in which the features are uncorrelated and of unit
            /// variance. It doubles the cost, and the result is in the user's units. Default off.
            #[must_use]
            pub fn whiten(self, whiten: bool) -> Self {
                Self(super::sums::Settings { whiten, ..self.0 })
            }

            /// The cap on the memory of the d x d matrices.
            #[must_use]
            pub fn budget(self, budget: Budget) -> Self {
                Self(super::sums::Settings { budget, ..self.0 })
            }

            /// Empty sums for rows of this dimension, to fill by batches and to merge.
            ///
            /// # Errors
            /// If the rank is not from 1 to the dimension, or d x d would pass the budget.
            pub fn accumulator(&self, dimension: usize) -> Result<$accumulator> {
                super::sums::Sums::new(self.0, dimension).map($accumulator::from_sums)
            }
        }

        impl Estimator for $name {
            type Fit = MomentsFit;

            fn fit_with(&self, tasks: &Tasks, control: &mut Control<'_>) -> Result<MomentsFit> {
                let mut accumulator = self.accumulator(tasks.dimension())?;
                control.step("moments", 0, 2)?;
                accumulator.update_tasks(tasks)?;
                control.step("moments", 1, 2)?;
                accumulator.fit()
            }
        }
    };
}
use moment_settings;

//! The two ways of not learning what tasks share.

use ndarray::ArrayRef1;

use super::projected_ols::least_squares;
use super::{Estimator, RandomEffects, TaskModel, Transfer};
use crate::control::Control;
use crate::data::{Batch, Family, Tasks, column_of};
use crate::error::Result;

/// Ignores the training tasks: minimum-norm least squares on the new task's rows, and the zero
/// model if it has none. It is its own fit, so [`adapt`](Transfer::adapt) works at once.
///
/// ```
/// use subspaces::{estimators::Alone, prelude::*};
///
/// let line = Alone::new().intercept(true).adapt(&[[0.0], [1.0]], &[1.0, 3.0])?;
/// assert!((line.predict(&[[2.0]])?[0] - 5.0).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Alone {
    pub(super) intercept: bool,
    /// Known once fitted.
    pub(super) dimension: Option<usize>,
}

impl Alone {
    /// Without an intercept.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to fit an intercept. Default off.
    #[must_use]
    pub fn intercept(self, intercept: bool) -> Self {
        Self { intercept, ..self }
    }
}

impl Estimator for Alone {
    type Fit = Self;

    fn fit_with(&self, tasks: &Tasks, _: &mut Control<'_>) -> Result<Self> {
        tasks.pooled().batch().roles.refuse_sizes()?;
        Ok(Self { dimension: Some(tasks.dimension()), ..*self })
    }
}

impl Transfer for Alone {
    fn adapt_batch(&self, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<TaskModel> {
        let dimension = self.dimension.unwrap_or(x.dimension());
        crate::error::ensure::at_least("features", usize::from(!self.intercept), dimension)?;
        least_squares(x, y, dimension, None, self.intercept)
    }
}

/// Ignores the differences between tasks: one regression on all training rows, which a new
/// task's rows do not change. O(n d^2).
///
/// ```
/// use subspaces::{estimators::Pooled, prelude::*};
///
/// // Two tasks, with the slopes 1 and 3.
/// let tasks = Tasks::from_rows(&[[1.0], [1.0]], &[1.0, 3.0], ["a", "b"])?;
/// assert!((Pooled::new().fit(&tasks)?.model().slopes()[0] - 2.0).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pooled {
    intercept: bool,
    family: Family,
}

impl Pooled {
    /// Without an intercept.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to fit one intercept for all tasks. Default off.
    #[must_use]
    pub fn intercept(self, intercept: bool) -> Self {
        Self { intercept, ..self }
    }

    /// The kind of target: logistic regression for `Binary`, and so on. Default Gaussian. The other
    /// families' models also give forecasts with intervals.
    #[must_use]
    pub fn family(self, family: Family) -> Self {
        Self { family, ..self }
    }
}

impl Estimator for Pooled {
    type Fit = PooledFit;

    fn fit_with(&self, tasks: &Tasks, control: &mut Control<'_>) -> Result<PooledFit> {
        if self.family != Family::Gaussian {
            let fit =
                RandomEffects::pooled(self.family, self.intercept).fit_with(tasks, control)?;
            return fit.adapt([[0.0; 0]; 0], [0.0; 0]).map(PooledFit);
        }
        let all = tasks.pooled();
        least_squares(all.batch(), &all.y(), tasks.dimension(), None, self.intercept).map(PooledFit)
    }

    fn target_family(&self) -> Family {
        self.family
    }
}

/// The result of [`Pooled`]. Every new task gets its one model, whatever that task's rows.
///
/// ```
/// use subspaces::{estimators::Pooled, prelude::*};
///
/// let fit = Pooled::new().fit(&Tasks::from_rows(&[[1.0], [2.0]], &[2.0, 4.0], ["a", "b"])?)?;
/// let newcomer = fit.adapt(&[[1.0]], &[100.0])?;
/// assert_eq!(newcomer.slopes(), fit.model().slopes());
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct PooledFit(pub(super) TaskModel);

impl PooledFit {
    /// The regression on all training rows.
    pub fn model(&self) -> &TaskModel {
        &self.0
    }
}

impl Transfer for PooledFit {
    fn adapt_batch(&self, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<TaskModel> {
        self.0.family().check_roles(x)?;
        x.require_complete(self.0.slopes.len())?;
        column_of(y, "targets", x.len())?;
        Ok(self.0.clone())
    }
}

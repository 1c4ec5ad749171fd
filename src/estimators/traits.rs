//! The two traits of learning from many tasks.

use ndarray::ArrayRef1;

use super::TaskModel;
use crate::control::{Control, FitReport};
use crate::data::{AsBatch, AsRow, Batch, Family, Tasks, column_of};
use crate::error::Result;
use crate::geometry::Subspace;

/// An estimator chosen at run time; see [`Estimator::boxed`].
///
/// ```
/// use subspaces::estimators::{Alone, BoxedEstimator, Pooled};
/// use subspaces::prelude::*;
///
/// let tasks = Tasks::from_rows(&[[1.0], [2.0]], &[2.0, 4.0], ["a", "b"])?;
/// let list: [(BoxedEstimator, f64); 2] = [(Alone::new().boxed(), 5.0), (Pooled::new().boxed(), 2.0)];
/// for (estimator, slope) in list {
///     let model = estimator.fit(&tasks)?.adapt(&[[1.0]], &[5.0])?;
///     assert!((model.slopes()[0] - slope).abs() < 1e-12);
/// }
/// # Ok::<(), subspaces::Error>(())
/// ```
pub type BoxedEstimator = Box<dyn Estimator<Fit = Box<dyn Transfer>>>;

/// Settings for learning what many tasks share.
///
/// ```
/// use subspaces::{estimators::Landscape, prelude::*};
///
/// // Both tasks have two equal slopes: (1, 1) and (2, 2).
/// let x = [[1.0, 0.0], [0.0, 1.0], [1.0, 0.0], [0.0, 1.0]];
/// let tasks = Tasks::from_rows(&x, &[1.0, 1.0, 2.0, 2.0], ["a", "a", "b", "b"])?;
/// let fit = Landscape::new(1).fit(&tasks)?;
/// assert!(fit.subspace().loss([1.0, 1.0])? < 1e-6);
/// # Ok::<(), subspaces::Error>(())
/// ```
pub trait Estimator: Send + Sync {
    /// What it learns.
    type Fit: Transfer;

    /// Fits, reporting progress to `control`, which may cancel.
    ///
    /// # Errors
    /// If a setting is out of range or does not suit the tasks, or a budget would be passed.
    fn fit_with(&self, tasks: &Tasks, control: &mut Control<'_>) -> Result<Self::Fit>;

    /// Fits.
    ///
    /// # Errors
    /// As [`fit_with`](Self::fit_with).
    fn fit(&self, tasks: &Tasks) -> Result<Self::Fit> {
        self.fit_with(tasks, &mut Control::new())
    }

    /// The kind of target that it models, which a baseline should follow. Gaussian unless overridden.
    fn target_family(&self) -> Family {
        Family::Gaussian
    }

    /// Hides the type, so that different estimators fit in one list.
    fn boxed(self) -> BoxedEstimator
    where
        Self: Sized + 'static,
    {
        Box::new(Erased(self))
    }
}

struct Erased<E>(E);

impl<E: Estimator + 'static> Estimator for Erased<E> {
    type Fit = Box<dyn Transfer>;

    fn fit_with(&self, tasks: &Tasks, control: &mut Control<'_>) -> Result<Self::Fit> {
        Ok(Box::new(self.0.fit_with(tasks, control)?))
    }

    fn target_family(&self) -> Family {
        self.0.target_family()
    }
}

impl<E: Estimator + ?Sized> Estimator for Box<E> {
    type Fit = E::Fit;

    fn fit_with(&self, tasks: &Tasks, control: &mut Control<'_>) -> Result<E::Fit> {
        E::fit_with(self, tasks, control)
    }

    fn target_family(&self) -> Family {
        E::target_family(self)
    }
}

/// What was learned from many tasks, ready for a new one.
///
/// ```
/// use subspaces::{estimators::Landscape, prelude::*};
///
/// // Both tasks have two equal slopes: (1, 1) and (2, 2).
/// let x = [[1.0, 0.0], [0.0, 1.0], [1.0, 0.0], [0.0, 1.0]];
/// let tasks = Tasks::from_rows(&x, &[1.0, 1.0, 2.0, 2.0], ["a", "a", "b", "b"])?;
///
/// // So one row of a new task is enough for both of its slopes.
/// let model = Landscape::new(1).fit(&tasks)?.adapt(&[[1.0, 0.0]], &[5.0])?;
/// assert!((model.slopes()[1] - 5.0).abs() < 1e-3);
/// # Ok::<(), subspaces::Error>(())
/// ```
pub trait Transfer: std::fmt::Debug + Send + Sync {
    /// Fits a new task from checked rows and as many targets. There may be none.
    ///
    /// # Errors
    /// If the width is not the training tasks', or the rows have gaps.
    fn adapt_batch(&self, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<TaskModel>;

    /// The subspace that the tasks' slopes share, in the user's units. Baselines have none.
    fn subspace(&self) -> Option<&Subspace> {
        None
    }

    /// How the fit ended, if it was iterative.
    fn report(&self) -> Option<&FitReport> {
        None
    }

    /// Fits a new task from n x d features and n targets. For row weights, pass a [`Batch`].
    ///
    /// # Errors
    /// If the shapes are wrong, or an entry is missing or not finite.
    fn adapt(&self, x: impl AsBatch, y: impl AsRow) -> Result<TaskModel>
    where
        Self: Sized,
    {
        let x = x.as_batch()?;
        self.adapt_batch(x, &column_of(&y, "targets", x.len())?)
    }
}

impl<T: Transfer + ?Sized> Transfer for Box<T> {
    fn adapt_batch(&self, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<TaskModel> {
        T::adapt_batch(self, x, y)
    }

    fn subspace(&self) -> Option<&Subspace> {
        T::subspace(self)
    }

    fn report(&self) -> Option<&FitReport> {
        T::report(self)
    }
}

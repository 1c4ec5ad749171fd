//! The paper's regularised least squares over a factored matrix of coefficients.

mod damped;
mod factors;
mod objective;
mod profile;
mod start;
#[cfg(feature = "serde")]
mod stored;

use ndarray::{Array1, ArrayRef1};

use super::transform::TaskCenter;
use super::{Estimator, Optimizer, ProjectedOls, TaskModel, Transfer};
use crate::control::{Budget, Control, FitReport, Termination};
use crate::data::{Batch, TaskId, TaskIndex, Tasks};
use crate::error::{Result, ensure};
use crate::geometry::Subspace;
use objective::SearchUnits;

pub use factors::{ConstraintSet, Factors};
pub use objective::LandscapeObjective;
pub use start::Start;

/// A squared error, in normalised units, that leaves the targets twelve digits.
const EXACT_FIT: f64 = 1e-24;

/// Minimises equation 4 of the paper over U (t x r) and V (d x r), and returns the span of V:
///
/// f(U, V) = (2 t / n) sum (y - x' V u_task)^2 + (1 / 2) |U'U - V'V|^2
///
/// One evaluation costs O(n d + t d r), and a task of more than d rows counts as d. No d x d
/// matrix is formed unless [whitening](Self::whiten) is on. With row weights, each square is
/// weighted and n is their sum.
///
/// Each task has r free parameters, so tasks need well over r rows. With fewer, or where
/// features are constant within many tasks, f may have no minimum and the fit transfers badly;
/// prefer [`RandomEffects`](super::RandomEffects) then.
///
/// A search whose slopes run away is begun again from the moments, under a ridge that fades. If no
/// bounded minimum lies that way either, the fit keeps the last ridge's, and reports a stall.
///
/// The paper is
/// ["Provable Meta-Learning of Linear Representations"](https://arxiv.org/abs/2002.11684).
///
/// ```
/// use subspaces::{estimators::Landscape, prelude::*};
///
/// let x = [[1.0, 0.0], [0.0, 1.0], [1.0, 0.0], [0.0, 1.0]];
/// let tasks = Tasks::from_rows(&x, &[1.0, 2.0, -3.0, -6.0], ["a", "a", "b", "b"])?;
/// let fit = Landscape::new(1).fit(&tasks)?;
/// assert!(fit.report().converged());
/// let model = fit.adapt(&[[1.0, 0.0]], &[5.0])?;
/// assert!((model.slopes()[1] - 10.0).abs() < 1e-6);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Landscape {
    rank: usize,
    intercept: bool,
    whiten: bool,
    start: Start,
    optimizer: Optimizer,
    budget: Budget,
}

impl Landscape {
    /// Finds a subspace of this rank, from 1 to the lesser of d and the number of tasks.
    pub fn new(rank: usize) -> Self {
        Self {
            rank,
            intercept: false,
            whiten: false,
            start: Start::default(),
            optimizer: Optimizer::default(),
            budget: Budget::default(),
        }
    }

    /// Whether every task has its own intercept, so that its rows are centred. Default off.
    #[must_use]
    pub fn intercept(self, intercept: bool) -> Self {
        Self { intercept, ..self }
    }

    /// Whether to search in coordinates in which the features are uncorrelated and of unit
    /// variance. The minimum is the same, and is found far sooner when features are correlated or
    /// in mixed units. Default off.
    #[must_use]
    pub fn whiten(self, whiten: bool) -> Self {
        Self { whiten, ..self }
    }

    /// Where the search begins. Default [`Start::Moments`].
    #[must_use]
    pub fn start(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// The minimiser and its stopping rule. Default [`Optimizer::lbfgs`]. It sees the data scaled
    /// to about unit size.
    #[must_use]
    pub fn optimizer(self, optimizer: Optimizer) -> Self {
        Self { optimizer, ..self }
    }

    /// The cap on the memory of whitening's d x d matrix.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// f on these tasks, in the user's units, for your own optimiser. Only the rank and the
    /// intercept apply. To turn your result into a fit, pass it as [`Start::Given`].
    ///
    /// # Errors
    /// If the rank is out of range, or the rows have exposures or trials.
    pub fn objective<'a>(&self, tasks: &'a Tasks) -> Result<LandscapeObjective<'a>> {
        tasks.pooled().batch().roles.refuse_sizes()?;
        ensure::rank(self.rank, 1, tasks.dimension().min(tasks.len()))?;
        Ok(LandscapeObjective::new(tasks, self.rank, self.intercept))
    }

    /// Balanced factors of the normalised objective, and their report.
    fn search(
        &self,
        objective: &LandscapeObjective<'_>,
        units: &SearchUnits,
        control: &mut Control<'_>,
    ) -> Result<(Factors, FitReport)> {
        if self.start == Start::Moments && self.optimizer.is_lbfgs() && objective.determines_u() {
            let directions = start::moment_directions(objective)?;
            let found = profile::minimize(objective, &directions, &self.optimizer, control)?;
            // Where a task lacks some feature, f may have no minimum: that task's slopes grow
            // without end. The search over V alone races there, and the one over both factors does not.
            if !profile::has_run_away(objective, &found.0) || control.is_cancelled() {
                return Ok(found);
            }
        }
        let start = objective.pack(&self.start.factors(objective, units)?)?;
        let found = damped::descend(objective, 0.0, &start, &self.optimizer, control)?;
        if control.is_cancelled() || !damped::is_lost(objective, &found) {
            return Ok(found);
        }
        let start = objective.pack(&Start::Moments.factors(objective, units)?)?;
        damped::minimize(objective, &start, &self.optimizer, control)
    }
}

impl Estimator for Landscape {
    type Fit = LandscapeFit;

    fn fit_with(&self, tasks: &Tasks, control: &mut Control<'_>) -> Result<LandscapeFit> {
        let mut objective = self.objective(tasks)?;
        if self.whiten {
            self.budget
                .admit_square(tasks.dimension(), "raise the budget, or turn whitening off")?;
        }
        let units = objective.normalize(self.whiten)?;
        let (balanced, mut report) = self.search(&objective, &units, control)?;
        // At an exact fit the gradient is rounding, which can stall a search. The optimiser does not
        // know that the error cannot fall below 0.
        if report.termination == Termination::Stalled && report.objective <= EXACT_FIT {
            report.termination = Termination::Converged;
        }
        let error = report.objective * units.y * units.y;
        let (factors, effective_rank) = (units.to_user(&balanced)?, balanced.effective_rank());
        let intercepts = tasks.iter().enumerate().map(|(j, task)| {
            let center = TaskCenter::of(&task, self.intercept);
            if self.intercept { center.y - factors.slopes(j).dot(&center.x) } else { 0.0 }
        });
        let intercepts: Array1<f64> = intercepts.collect();
        ensure::finite("the fit overflowed; rescale the data", intercepts.iter().chain([&error]))?;
        Ok(LandscapeFit {
            ols: ProjectedOls::new(factors.subspace()).intercept(self.intercept),
            report: FitReport { objective: error, ..report },
            index: tasks.index().clone(),
            factors,
            intercepts,
            effective_rank,
        })
    }
}

/// The result of [`Landscape`]. It adapts by [`ProjectedOls`], with the fit's intercept.
///
/// ```
/// use subspaces::{estimators::Landscape, prelude::*};
///
/// // Both tasks have two equal slopes: (1, 1) and (2, 2).
/// let x = [[1.0, 0.0], [0.0, 1.0], [1.0, 0.0], [0.0, 1.0]];
/// let tasks = Tasks::from_rows(&x, &[1.0, 1.0, 2.0, 2.0], ["a", "a", "b", "b"])?;
/// let fit = Landscape::new(1).fit(&tasks)?;
/// assert!(fit.report().converged() && fit.factors().u().dim() == (2, 1));
/// assert!((fit.task("b").unwrap().slopes()[0] - 2.0).abs() < 1e-3);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LandscapeFit {
    ols: ProjectedOls,
    factors: Factors,
    intercepts: Array1<f64>,
    index: TaskIndex,
    effective_rank: usize,
    report: FitReport,
}

impl LandscapeFit {
    /// The span of V, in the user's units, with the axis that the tasks use most first.
    pub fn subspace(&self) -> &Subspace {
        &self.ols.subspace
    }

    /// The balanced factors. U has a row for each task, in order of first appearance.
    pub fn factors(&self) -> &Factors {
        &self.factors
    }

    /// How many singular values of U V' are above 1e-6 of the largest. The subspace's other axes
    /// are arbitrary.
    pub fn effective_rank(&self) -> usize {
        self.effective_rank
    }

    /// f at [`factors`](Self::factors), and why the search stopped.
    pub fn report(&self) -> &FitReport {
        &self.report
    }

    /// The model of a training task, or `None` for any other id.
    pub fn task(&self, id: impl Into<TaskId>) -> Option<TaskModel> {
        let j = self.index.find(&id.into())?;
        TaskModel::point(self.factors.slopes(j), self.intercepts[j], None).ok()
    }
}

impl Transfer for LandscapeFit {
    fn adapt_batch(&self, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<TaskModel> {
        self.ols.adapt_batch(x, y)
    }

    fn subspace(&self) -> Option<&Subspace> {
        Some(&self.ols.subspace)
    }

    fn report(&self) -> Option<&FitReport> {
        Some(&self.report)
    }
}

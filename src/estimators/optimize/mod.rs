//! Smooth objectives, and two ways to minimise them.

mod curvature;
mod descent;
mod lbfgs;
mod line;
mod objective;
mod stopping;

use crate::control::{Control, FitReport, Termination};
use crate::data::column_of;
use crate::error::{Result, ensure};
use line::Iterate;
use stopping::{Referee, StoppingRule};

pub use curvature::Curvature;
pub use objective::Objective;

/// Where an [`Optimizer`] stopped.
///
/// ```
/// use subspaces::estimators::{Landscape, Objective, Optimizer};
/// use subspaces::models::Tasks;
///
/// // One task with the slope 4. At the minimum, U and V are both 2.
/// let tasks = Tasks::from_rows(&[[1.0], [2.0]], &[4.0, 8.0], [1, 1])?;
/// let objective = Landscape::new(1).objective(&tasks)?;
/// let minimum = Optimizer::lbfgs().minimize(&objective, &vec![1.0; objective.dimension()])?;
/// assert!(minimum.report.objective < 1e-9 && (minimum.point[0].abs() - 2.0).abs() < 1e-3);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Minimum {
    /// The best point seen.
    pub point: Vec<f64>,
    /// Its value, and why the search ended.
    pub report: FitReport,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Lbfgs,
    PerturbedDescent { seed: u64 },
}

/// A minimiser and its stopping rule.
///
/// It has converged when three steps together lower the value by at most `tolerance` times the
/// value, plus `absolute_tolerance`. A value counts as at most a thousand times what the search has
/// gained, so a slow start or a large constant term does not pass for convergence. Each step finds
/// its own length, so neither the point nor the value needs to be near 1. A search that finds
/// nothing lower has also converged if the slope turns upward within the rounding of the point.
///
/// ```
/// use subspaces::estimators::{Objective, Optimizer};
///
/// /// The squared distance from a billion.
/// struct Far;
///
/// impl Objective for Far {
///     fn dimension(&self) -> usize {
///         1
///     }
///
///     fn evaluate(&self, point: &[f64], gradient: &mut [f64]) -> subspaces::Result<f64> {
///         gradient[0] = 2.0 * (point[0] - 1e9);
///         Ok((point[0] - 1e9).powi(2))
///     }
/// }
///
/// let minimum = Optimizer::lbfgs().minimize(&Far, &[0.0])?;
/// assert!(minimum.report.converged() && (minimum.point[0] - 1e9).abs() < 1e-3);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Optimizer {
    method: Method,
    rule: StoppingRule,
}

impl Default for Optimizer {
    fn default() -> Self {
        Self::lbfgs()
    }
}

impl Optimizer {
    /// L-BFGS, for at most 1000 iterations.
    ///
    /// It is from
    /// ["Updating Quasi-Newton Matrices with Limited Storage"](https://doi.org/10.1090/S0025-5718-1980-0572855-7).
    pub fn lbfgs() -> Self {
        let rule = StoppingRule { max_iterations: 1000, relative: 1e-9, absolute: None };
        Self { method: Method::Lbfgs, rule }
    }

    /// Gradient descent with a line search, for at most 20000 iterations. Where it comes to
    /// rest it takes a small random step, and it stops only if that leads nowhere lower. So it
    /// leaves saddle points, where L-BFGS may stay.
    pub fn perturbed_descent(seed: u64) -> Self {
        Self { method: Method::PerturbedDescent { seed }, ..Self::lbfgs().max_iterations(20_000) }
    }

    /// The most iterations.
    #[must_use]
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { rule: StoppingRule { max_iterations, ..self.rule }, ..self }
    }

    /// The relative part of the stopping rule. Default 1e-9.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { rule: StoppingRule { relative: tolerance, ..self.rule }, ..self }
    }

    /// The absolute part, which matters when the minimum is 0. Default 1e-24, times the
    /// search's whole gain if that is below 1.
    #[must_use]
    pub fn absolute_tolerance(self, absolute_tolerance: f64) -> Self {
        Self { rule: StoppingRule { absolute: Some(absolute_tolerance), ..self.rule }, ..self }
    }

    pub(super) fn is_lbfgs(&self) -> bool {
        self.method == Method::Lbfgs
    }

    /// Minimises from `start`.
    ///
    /// # Errors
    /// If a tolerance is negative or NaN, or the objective fails at the start. A failure at a
    /// trial point only shortens the step.
    pub fn minimize(&self, objective: &dyn Objective, start: &[f64]) -> Result<Minimum> {
        self.minimize_with(objective, start, &mut Control::new())
    }

    /// [`minimize`](Self::minimize), reporting each iteration to `control`.
    ///
    /// # Errors
    /// As [`minimize`](Self::minimize).
    pub fn minimize_with(
        &self,
        objective: &dyn Objective,
        start: &[f64],
        control: &mut Control<'_>,
    ) -> Result<Minimum> {
        ensure::non_negative("tolerance", self.rule.relative)?;
        ensure::non_negative("absolute_tolerance", self.rule.absolute.unwrap_or(0.0))?;
        column_of(start, "entries in the start", objective.dimension())?;
        let start = Iterate::at(objective, start.to_vec())?;
        let mut referee = Referee::new(self.rule, start.value, control);
        let (best, mut termination) = match self.method {
            Method::Lbfgs => lbfgs::minimize(objective, start, &mut referee),
            Method::PerturbedDescent { seed } => {
                descent::minimize(objective, start, seed, &mut referee)
            }
        };
        if termination == Termination::Stalled && best.is_within_rounding_of_minimum(objective) {
            termination = Termination::Converged;
        }
        let report = FitReport::new(best.value, referee.iterations, termination);
        Ok(Minimum { point: best.point, report })
    }
}

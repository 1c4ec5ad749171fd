//! Smooth objectives, and two ways to minimise them.

mod curvature;
mod descent;
mod lbfgs;

use rand::Rng;

use crate::control::{Control, FitReport, Progress, Termination};
use crate::error::{Result, ensure};
use crate::geometry::column_of;
use crate::linalg;

pub use curvature::Curvature;

/// A smooth function of a flat list of numbers. Hand one to your own optimiser, or implement it
/// and use [`Optimizer`].
pub trait Objective {
    /// The length of a point.
    fn dimension(&self) -> usize;

    /// The value at `point`. Writes the gradient, which shares most of the work.
    ///
    /// # Errors
    /// If a length is wrong, or the value is not finite.
    fn evaluate(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64>;

    /// The value alone.
    ///
    /// # Errors
    /// As [`evaluate`](Self::evaluate).
    fn value(&self, point: &[f64]) -> Result<f64> {
        self.evaluate(point, &mut vec![0.0; self.dimension()])
    }

    /// Writes the Hessian at `point` times `direction`. Unless overridden, this is a central
    /// difference of gradients, good to about ten digits.
    ///
    /// # Errors
    /// As [`evaluate`](Self::evaluate).
    fn hessian_vector(&self, point: &[f64], direction: &[f64], product: &mut [f64]) -> Result<()> {
        ensure::length("entries in the direction", point.len(), direction.len())?;
        let step = f64::EPSILON.cbrt() * (1.0 + linalg::max_abs(point))
            / linalg::binary_scale(linalg::max_abs(direction));
        let moved = |step: f64| {
            point.iter().zip(direction).map(|(x, v)| x + step * v).collect::<Vec<f64>>()
        };
        let mut behind = vec![0.0; product.len()];
        self.evaluate(&moved(step), product)?;
        self.evaluate(&moved(-step), &mut behind)?;
        product
            .iter_mut()
            .zip(behind)
            .for_each(|(ahead, behind)| *ahead = (*ahead - behind) / (2.0 * step));
        Ok(())
    }

    /// The Hessian's smallest eigenvalue at `point`, by at most 300 Lanczos steps from a random
    /// start. A negative value proves that the point is no minimum.
    ///
    /// # Errors
    /// As [`evaluate`](Self::evaluate).
    fn smallest_curvature(&self, point: &[f64], rng: &mut dyn Rng) -> Result<Curvature> {
        curvature::smallest(
            self.dimension(),
            &|direction, product| self.hessian_vector(point, direction, product),
            rng,
        )
    }
}

/// Where an [`Optimizer`] stopped.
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
/// value, plus `absolute_tolerance`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Optimizer {
    method: Method,
    max_iterations: usize,
    tolerance: f64,
    absolute_tolerance: f64,
}

impl Default for Optimizer {
    fn default() -> Self {
        Self::lbfgs()
    }
}

impl Optimizer {
    /// L-BFGS, for at most 1000 iterations.
    pub fn lbfgs() -> Self {
        Self {
            method: Method::Lbfgs,
            max_iterations: 1000,
            tolerance: 1e-9,
            absolute_tolerance: 1e-24,
        }
    }

    /// Gradient descent with a backtracking step, for at most 20000 iterations. Where it comes to
    /// rest it takes a small random step, and it stops only if that leads nowhere lower. So it
    /// leaves saddle points, where L-BFGS may stay.
    pub fn perturbed_descent(seed: u64) -> Self {
        Self { method: Method::PerturbedDescent { seed }, max_iterations: 20_000, ..Self::lbfgs() }
    }

    /// The most iterations.
    #[must_use]
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// The relative part of the stopping rule. Default 1e-9.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The absolute part, which matters when the minimum is 0. Default 1e-24.
    #[must_use]
    pub fn absolute_tolerance(self, absolute_tolerance: f64) -> Self {
        Self { absolute_tolerance, ..self }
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
        ensure::non_negative("tolerance", self.tolerance)?;
        ensure::non_negative("absolute_tolerance", self.absolute_tolerance)?;
        column_of(start, "entries in the start", objective.dimension())?;
        let mut monitor =
            Monitor { settings: self, control, iterations: 0, recent: [f64::INFINITY; 4] };
        let (point, value, termination) = match self.method {
            Method::Lbfgs => lbfgs::minimize(objective, start, &mut monitor)?,
            Method::PerturbedDescent { seed } => {
                descent::minimize(objective, start, seed, &mut monitor)?
            }
        };
        Ok(Minimum { point, report: FitReport::new(value, monitor.iterations, termination) })
    }
}

/// Counts the steps and applies the stopping rule.
struct Monitor<'a, 'b> {
    settings: &'a Optimizer,
    control: &'a mut Control<'b>,
    iterations: usize,
    /// The last values, newest first.
    recent: [f64; 4],
}

impl Monitor<'_, '_> {
    /// A decrease too small to matter at this value.
    fn negligible(&self, value: f64) -> f64 {
        self.settings.tolerance * value.abs() + self.settings.absolute_tolerance
    }

    fn has_settled(&mut self, value: f64) -> bool {
        self.recent.rotate_right(1);
        self.recent[0] = value;
        self.recent[3] - value <= self.negligible(value)
    }

    /// A reason not to take another step, if there is one.
    fn interruption(&mut self, value: f64) -> Option<Termination> {
        let progress = Progress::new("iterations", self.iterations, self.settings.max_iterations)
            .with_objective(value);
        if self.control.report(progress).is_break() {
            return Some(Termination::Cancelled);
        }
        (self.iterations >= self.settings.max_iterations).then_some(Termination::IterationLimit)
    }
}

/// The value and gradient, which must both be finite.
fn evaluate_finite(objective: &dyn Objective, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
    let value = objective.evaluate(point, gradient)?;
    ensure::finite(
        "the objective or its gradient is not finite",
        [&value, &linalg::kernels::square(gradient)],
    )?;
    Ok(value)
}

/// A point with its value and gradient.
#[derive(Clone)]
struct Iterate {
    point: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
}

impl Iterate {
    fn at(objective: &dyn Objective, point: Vec<f64>) -> Result<Self> {
        let mut gradient = vec![0.0; point.len()];
        Ok(Self { value: evaluate_finite(objective, &point, &mut gradient)?, point, gradient })
    }

    /// A step down the gradient that gains a fair part of what the slope promises. `step` shrinks
    /// until one does, or until the promise is `negligible`.
    fn descend(&self, objective: &dyn Objective, step: &mut f64, negligible: f64) -> Option<Self> {
        const FAIR_PART: f64 = 0.3;
        let slope = linalg::kernels::square(&self.gradient);
        while *step * slope > negligible.max(f64::EPSILON * self.value.abs()) {
            let mut point = self.point.clone();
            linalg::kernels::add_scaled(&mut point, -*step, &self.gradient);
            match Self::at(objective, point) {
                Ok(next) if next.value <= self.value - FAIR_PART * *step * slope => {
                    return Some(next);
                }
                _ => *step /= 4.0,
            }
        }
        None
    }
}

//! L-BFGS, from the `basin` crate, which no other file names.

use std::cell::RefCell;
use std::convert::Infallible;

use basin::solver::lbfgs::{AsFloatSlice, AsFloatSliceMut};
use basin::{
    CostFunction, Dot, Executor, FirstOrderState, Gradient, Lbfgs, NormInfinity, ScaledAdd,
    StepOutcome, VectorLen,
};

use super::{Iterate, Monitor, Objective, evaluate_finite};
use crate::control::Termination;
use crate::error::Result;
use crate::linalg::kernels;

/// Curvature pairs kept. More saves few iterations and costs a pass over each.
const MEMORY: usize = 8;

/// A vector whose products use the crate's kernels; those for `Vec` add one entry at a time.
#[derive(Clone)]
struct Point(Vec<f64>);

impl AsFloatSlice for Point {
    fn as_float_slice(&self) -> &[f64] {
        &self.0
    }
}

impl AsFloatSliceMut for Point {
    fn as_float_slice_mut(&mut self) -> &mut [f64] {
        &mut self.0
    }
}

impl Dot for Point {
    fn dot(&self, other: &Self) -> f64 {
        kernels::dot(&self.0, &other.0)
    }
}

impl ScaledAdd for Point {
    fn scaled_add(&mut self, factor: f64, other: &Self) {
        kernels::add_scaled(&mut self.0, factor, &other.0);
    }
}

impl NormInfinity for Point {
    fn norm_infinity(&self) -> f64 {
        self.0.norm_infinity()
    }
}

impl VectorLen for Point {
    fn vec_len(&self) -> usize {
        self.0.len()
    }
}

/// The objective, with the best point that any evaluation has met.
struct Problem<'a> {
    objective: &'a dyn Objective,
    best: &'a RefCell<Iterate>,
}

impl CostFunction for Problem<'_> {
    type Param = Point;
    type Output = f64;
    type Error = Infallible;

    fn cost(&self, point: &Point) -> Result<f64, Infallible> {
        self.cost_and_gradient(point).map(|(value, _)| value)
    }
}

impl Gradient for Problem<'_> {
    type Gradient = Point;

    fn gradient(&self, point: &Point) -> Result<Point, Infallible> {
        self.cost_and_gradient(point).map(|(_, gradient)| gradient)
    }

    fn cost_and_gradient(&self, point: &Point) -> Result<(f64, Point), Infallible> {
        let mut best = self.best.borrow_mut();
        if point.0 == best.point {
            return Ok((best.value, Point(best.gradient.clone())));
        }
        let mut gradient = vec![0.0; point.0.len()];
        let value =
            evaluate_finite(self.objective, &point.0, &mut gradient).unwrap_or(f64::INFINITY);
        if value < best.value {
            best.value = value;
            best.point.copy_from_slice(&point.0);
            best.gradient.copy_from_slice(&gradient);
        }
        Ok((value, Point(gradient)))
    }
}

pub(super) fn minimize(
    objective: &dyn Objective,
    start: &[f64],
    monitor: &mut Monitor<'_, '_>,
) -> Result<(Vec<f64>, f64, Termination)> {
    let best = RefCell::new(Iterate::at(objective, start.to_vec())?);
    let termination = loop {
        if let Some(termination) = run(Problem { objective, best: &best }, monitor) {
            break termination;
        }
        // The line search failed, as it does at a minimum and at a wall. Plain descent tells which.
        let here = best.borrow().clone();
        match here.descend(objective, &mut 1.0, monitor.negligible(here.value)) {
            Some(lower) => *best.borrow_mut() = lower,
            None => {
                break if is_flat(&here, monitor) {
                    Termination::Converged
                } else {
                    Termination::Stalled
                };
            }
        }
    };
    let best = best.into_inner();
    Ok((best.point, best.value, termination))
}

/// Whether the gradient is as small as the tolerance asks, for a curvature of up to a million.
fn is_flat(here: &Iterate, monitor: &Monitor<'_, '_>) -> bool {
    kernels::square(&here.gradient)
        <= 1e6 * (monitor.negligible(here.value) + f64::EPSILON * here.value.abs())
}

/// Runs with an empty memory from the best point. `None` means that it could go no further.
fn run(problem: Problem<'_>, monitor: &mut Monitor<'_, '_>) -> Option<Termination> {
    let best = problem.best;
    let start = FirstOrderState::new(Point(best.borrow().point.clone()));
    let solver =
        Lbfgs::new().with_m_capacity(MEMORY).with_absolute_gradient_infinity_tolerance(0.0);
    let Ok(mut stepper) = Executor::new(problem, solver, start).max_iter(u64::MAX).into_stepper();
    loop {
        let value = best.borrow().value;
        if monitor.has_settled(value) {
            return Some(Termination::Converged);
        }
        if let Some(termination) = monitor.interruption(value) {
            return Some(termination);
        }
        monitor.iterations += 1;
        if let Ok(StepOutcome::Stopped(_)) = stepper.step() {
            return None;
        }
    }
}

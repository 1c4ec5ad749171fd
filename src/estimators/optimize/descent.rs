//! Perturbed gradient descent.

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{Iterate, Monitor, Objective};
use crate::control::Termination;
use crate::error::Result;
use crate::geometry::gaussian;
use crate::linalg::{self, kernels};

/// The length of a perturbation, relative to 1 plus the point's.
const RADIUS: f64 = 1e-3;
/// Steps that a perturbation gets to grow along a direction of negative curvature.
const ESCAPE_STEPS: usize = 100;

pub(super) fn minimize(
    objective: &dyn Objective,
    start: &[f64],
    seed: u64,
    monitor: &mut Monitor<'_, '_>,
) -> Result<(Vec<f64>, f64, Termination)> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut here = Iterate::at(objective, start.to_vec())?;
    // Where descent last came to rest.
    let mut rest: Option<Iterate> = None;
    let (mut step, mut may_rest_from) = (1.0, 0);
    let termination = loop {
        if let Some(termination) = monitor.interruption(here.value) {
            break termination;
        }
        monitor.iterations += 1;
        step *= 2.0;
        let next = here.descend(objective, &mut step, 0.0);
        let stuck = next.is_none();
        here = next.unwrap_or(here);
        let settled = monitor.has_settled(here.value) && monitor.iterations >= may_rest_from;
        if !stuck && !settled {
            continue;
        }
        // Slow descent gains a little more after any restart; an escape gains far more.
        if rest.as_ref().is_some_and(|rest| {
            rest.value - here.value <= ESCAPE_STEPS as f64 * monitor.negligible(here.value)
        }) {
            break Termination::Converged;
        }
        let noise = gaussian(start.len(), &mut rng);
        let mut point = here.point.clone();
        kernels::add_scaled(
            &mut point,
            RADIUS * (1.0 + linalg::length(&here.point)) / linalg::length(&noise),
            kernels::flat(&noise),
        );
        let Ok(perturbed) = Iterate::at(objective, point) else { break Termination::Stalled };
        rest = Some(std::mem::replace(&mut here, perturbed));
        (step, may_rest_from) = (1.0, monitor.iterations + ESCAPE_STEPS);
    };
    let best = rest.filter(|rest| rest.value < here.value).unwrap_or(here);
    Ok((best.point, best.value, termination))
}

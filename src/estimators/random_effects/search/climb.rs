//! The climb to one local optimum: L-BFGS, in charts that are renewed as the point moves.

use ndarray::Array1;

use super::chart::Chart;
use super::tuning::*;
use crate::control::{Control, Termination};
use crate::error::Result;
use crate::estimators::random_effects::evidence::sample::Sample;
use crate::estimators::random_effects::own::parameters::{Parameters, Shape};
use crate::estimators::{Objective, Optimizer};

#[derive(Clone)]
pub struct Optimum {
    pub parameters: Parameters,
    /// The objective, with its penalty.
    pub value: f64,
    pub iterations: usize,
    pub termination: Termination,
}

/// The limits on every climb of a fit, and who watches it.
pub struct Climber<'a, 'b> {
    pub max_iterations: usize,
    pub restarts: Option<usize>,
    pub control: &'a mut Control<'b>,
}

pub fn rough_tolerance(sample: &Sample<'_>) -> f64 {
    ROUGH_TOLERANCE[0] + ROUGH_TOLERANCE[1] * sample.rows as f64
}

impl Climber<'_, '_> {
    /// A fit that is only compared with others.
    pub fn rough(
        &mut self,
        sample: &Sample<'_>,
        shape: Shape,
        start: Parameters,
    ) -> Result<Optimum> {
        let steps =
            if shape.penalty.factor > 0.0 { ROUGH_ITERATIONS_IF_SHRUNK } else { ROUGH_ITERATIONS };
        self.climb(sample, shape, start, rough_tolerance(sample), steps)
    }

    pub fn exact(
        &mut self,
        sample: &Sample<'_>,
        shape: Shape,
        start: Parameters,
    ) -> Result<Optimum> {
        self.climb(sample, shape, start, FINAL_TOLERANCE * sample.rows as f64, usize::MAX)
    }

    /// Climbs until three steps gain less than `tolerance`, for at most `steps`.
    pub fn climb(
        &mut self,
        sample: &Sample<'_>,
        shape: Shape,
        start: Parameters,
        tolerance: f64,
        steps: usize,
    ) -> Result<Optimum> {
        let termination = Termination::IterationLimit;
        let mut here =
            Optimum { parameters: start, value: f64::INFINITY, iterations: 0, termination };
        let (steps, mut leg, mut lifts) = (steps.min(self.max_iterations), LEGS[0], 0);
        loop {
            let chart = Chart::new(sample, shape, here.parameters)?;
            let minimum = Optimizer::lbfgs()
                .tolerance(0.0)
                .absolute_tolerance(tolerance)
                .max_iterations(leg.min(steps - here.iterations))
                .minimize_with(&chart, &vec![0.0; chart.dimension()], self.control)?;
            let gained = here.value - minimum.report.objective > tolerance;
            here = Optimum {
                parameters: chart.parameters(&minimum.point).0,
                value: minimum.report.objective,
                iterations: here.iterations + minimum.report.iterations,
                termination: minimum.report.termination,
            };
            let go_on = match here.termination {
                Termination::Cancelled => false,
                _ if here.iterations >= steps => false,
                Termination::IterationLimit => true,
                Termination::Stalled if gained => true,
                _ if lifts == MOST_LIFTS => false,
                _ => {
                    lifts += 1;
                    let step = chart.lift(&here.parameters, tolerance)?;
                    step.map_or(Ok(false), |step| lifted(sample, shape, &mut here, &step))?
                        || lifted_noise(sample, shape, &mut here, tolerance)?
                }
            };
            if !go_on {
                break;
            }
            leg = (2 * leg).min(LEGS[1]);
        }
        if shape.noise.is_none() && here.parameters.noise < NEAR_FLOOR * shape.noise_unit {
            let floored = Parameters { noise: shape.noise_floor(), ..here.parameters.clone() };
            take_if_no_worse(sample, shape, &mut here, floored)?;
        }
        Ok(here)
    }
}

/// Adds a step to the spread, or a part of it, if that helps.
fn lifted(
    sample: &Sample<'_>,
    shape: Shape,
    here: &mut Optimum,
    step: &Array1<f64>,
) -> Result<bool> {
    for part in [1.0, 0.1] {
        let spread = step * part + &here.parameters.spread;
        if take_if_no_worse(sample, shape, here, Parameters { spread, ..here.parameters.clone() })?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A noise near 0 has no gradient in its logarithm, even where more noise is far likelier. This
/// raises it to the greatest of a few tenfold steps that gains more than `tolerance`.
fn lifted_noise(
    sample: &Sample<'_>,
    shape: Shape,
    here: &mut Optimum,
    tolerance: f64,
) -> Result<bool> {
    let noise = here.parameters.noise;
    if shape.noise.is_some()
        || noise >= NEAR_FLOOR * shape.noise_unit
        || sample.objective(&here.parameters, shape)?.log_noise >= 0.0
    {
        return Ok(false);
    }
    let steps = (1..).map(|step| shape.noise_unit * 0.1_f64.powi(step));
    for noise in steps.take_while(|&raised| raised > 10.0 * noise) {
        let raised = Parameters { noise, ..here.parameters.clone() };
        let value = sample.objective(&raised, shape)?.value;
        if value < here.value - tolerance {
            (here.parameters, here.value) = (raised, value);
            return Ok(true);
        }
    }
    Ok(false)
}

fn take_if_no_worse(
    sample: &Sample<'_>,
    shape: Shape,
    here: &mut Optimum,
    other: Parameters,
) -> Result<bool> {
    let value = sample.objective(&other, shape)?.value;
    let is_taken = value <= here.value;
    if is_taken {
        (here.parameters, here.value) = (other, value);
    }
    Ok(is_taken)
}

//! The best of several climbs.

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::climb::{Climber, Optimum, rough_tolerance};
use super::start::{Origin, reshape, scrambled};
use super::tuning::*;
use crate::control::Termination;
use crate::error::Result;
use crate::estimators::random_effects::evidence::sample::Sample;
use crate::estimators::random_effects::own::parameters::{Parameters, Shape};

impl Climber<'_, '_> {
    /// The best optimum found from `warm` or the origin, and from any restarts.
    pub fn best_fit(
        &mut self,
        sample: &Sample<'_>,
        shape: Shape,
        origin: &Origin,
        warm: Option<&Parameters>,
    ) -> Result<Optimum> {
        if origin.pooled.noise <= shape.noise_floor() {
            // One regression fits every row, so no covariance can do better.
            let (parameters, termination) = (origin.pooled.clone(), Termination::Converged);
            return Ok(Optimum {
                value: sample.value(&parameters)?,
                parameters,
                iterations: 0,
                termination,
            });
        }
        let first = reshape(sample, warm.unwrap_or(&origin.start), shape)?;
        let restarts = match self.restarts {
            _ if shape.rank == 0 => 0,
            Some(restarts) => restarts,
            None if sample.entries > SMALL_PROBLEM => 0,
            None => (2 * SMALL_PROBLEM / sample.entries).min(MOST_RESTARTS),
        };
        if restarts == 0 {
            return self.finish(sample, shape, first);
        }
        let mut best = self.rough(sample, shape, first)?;
        let (mut rng, mut idle) = (Xoshiro256PlusPlus::seed_from_u64(0), 0);
        for _ in 0..restarts {
            let crawling = best.parameters.noise < CRAWLING_NOISE * shape.noise_unit;
            if self.control.is_cancelled()
                || (self.restarts.is_none() && (idle >= IDLE_RESTARTS || crawling))
            {
                break;
            }
            let other =
                self.rough(sample, shape, scrambled(sample, &best.parameters, shape, &mut rng)?)?;
            let gain = best.value - other.value;
            idle = match gain {
                _ if gain.abs() <= 10.0 * rough_tolerance(sample) => idle + 3,
                _ if gain > 0.0 => 0,
                _ => idle + 1,
            };
            // The same optimum again is left alone, so that rounding does not choose between the two.
            if gain > rough_tolerance(sample) {
                best = other;
            }
        }
        let polished = self.finish(sample, shape, best.parameters)?;
        Ok(Optimum { iterations: best.iterations + polished.iterations, ..polished })
    }

    /// An exact climb. A row of L that has shrunk to 0 has no gradient, and may have been pointing
    /// the wrong way, so it gets one more try in the direction that the scores favour.
    pub fn finish(
        &mut self,
        sample: &Sample<'_>,
        shape: Shape,
        start: Parameters,
    ) -> Result<Optimum> {
        let first = self.exact(sample, shape, start)?;
        let rank = first.parameters.clone().pruned(shape.noise_unit)?.factor.nrows();
        if rank == shape.rank || first.termination != Termination::Converged {
            return Ok(first);
        }
        let second = self.rough(sample, shape, reshape(sample, &first.parameters, shape)?)?;
        if second.value < first.value - rough_tolerance(sample) / 10.0 {
            return self.exact(sample, shape, second.parameters);
        }
        Ok(first)
    }
}

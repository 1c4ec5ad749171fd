//! Scoring a shape by the likelihood of held-out tasks.

use super::calibration::calibrate;
use super::climb::Climber;
use super::start::reshape;
use super::tuning::*;
use crate::control::Progress;
use crate::error::Result;
use crate::estimators::random_effects::evidence::compressed::{Compressed, FOLDS};
use crate::estimators::random_effects::evidence::sample::Sample;
use crate::estimators::random_effects::own::parameters::{Parameters, Penalty, Shape, Spread};

pub struct Fold<'a> {
    pub training: Sample<'a>,
    pub held_out: Sample<'a>,
}

#[derive(Clone)]
pub struct Contender {
    pub shape: Shape,
    /// One fit for each fold.
    pub fits: Vec<Parameters>,
    /// The negative log-likelihood of the held-out tasks.
    pub loss: f64,
    /// What Akaike's criterion expects that to be, from the training tasks.
    expected: f64,
}

impl Contender {
    /// What shapes are compared by: a blend of the two losses, with a margin for each step away from
    /// the simplest model. Akaike's count of parameters does not hold where L is shrunk.
    pub fn penalized(&self) -> f64 {
        let spread = match self.shape.spread {
            Spread::None => 0.0,
            Spread::Isotropic => SPREAD_MARGINS[0],
            Spread::Diagonal => SPREAD_MARGINS[1],
        };
        let share = if self.shape.penalty.factor > 0.0 { 0.0 } else { AKAIKE_SHARE };
        (1.0 - share) * self.loss
            + share * self.expected
            + MARGIN * (self.shape.rank as f64 + spread)
    }
}

/// There are none if there are too few tasks to hold one out.
pub struct Folds<'a>(pub Vec<Fold<'a>>);

impl<'a> Folds<'a> {
    pub fn of(compressed: &'a Compressed<'a>) -> Result<Self> {
        let is_wide = compressed.axes.is_some() || compressed.scaling.dimension() > DENSE_WIDTH;
        let enough = ENOUGH_HELD_OUT[usize::from(is_wide)];
        let (mut folds, mut held) = (Vec::new(), 0);
        for fold in 0..FOLDS {
            let training = Sample::new(compressed, |k| compressed.folds[k] != fold)?;
            let held_out = Sample::new(compressed, |k| compressed.folds[k] == fold)?;
            held += held_out.tasks;
            if training.tasks > 0 && held_out.tasks > 0 {
                folds.push(Fold { training, held_out });
            }
            if held >= enough {
                break;
            }
        }
        Ok(Self(folds))
    }

    /// Fits each fold roughly: from its own entry of `starts`, or from the only one.
    pub fn trial(
        &self,
        shape: Shape,
        starts: &[Parameters],
        climber: &mut Climber<'_, '_>,
    ) -> Result<Contender> {
        let mut trial = Contender { shape, fits: Vec::new(), loss: 0.0, expected: 0.0 };
        for (i, (fold, start)) in self.0.iter().zip(starts.iter().cycle()).enumerate() {
            let _ = climber.control.report(Progress::new("folds", i, self.0.len()));
            let Fold { training, held_out } = fold;
            let found = climber.rough(training, shape, reshape(training, start, shape)?)?;
            let share = held_out.rows as f64 / training.rows as f64;
            trial.expected += share * (found.value + shape.variances(&training.compressed.scaling));
            trial.fits.push(found.parameters);
        }
        let held_out: Vec<_> = self.0.iter().map(|fold| &fold.held_out).zip(&trial.fits).collect();
        if shape.penalty.factor > 0.0 {
            trial.shape.calibration = calibrate(&held_out, shape)?;
        }
        for (sample, fit) in held_out {
            trial.loss += sample.value(&trial.shape.calibration.apply(fit))?;
        }
        Ok(trial)
    }

    /// Moves one of the trial's penalties up or down while that helps.
    pub fn tune(
        &self,
        mut best: Contender,
        penalty: fn(&mut Penalty) -> &mut f64,
        climber: &mut Climber<'_, '_>,
    ) -> Result<Contender> {
        for factor in [PENALTY_STEP, PENALTY_STEP.recip()] {
            let before = best.loss;
            for _ in 0..MOST_PENALTY_STEPS {
                let mut shape = best.shape;
                *penalty(&mut shape.penalty) *= factor;
                let next = self.trial(shape, &best.fits, climber)?;
                if next.loss + MARGIN >= best.loss || climber.control.is_cancelled() {
                    break;
                }
                best = next;
            }
            if best.loss < before {
                break;
            }
        }
        Ok(best)
    }
}

//! Choosing the rank and the spread.

use super::climb::Climber;
use super::folds::{Contender, Folds};
use super::start::Origin;
use super::tuning::*;
use crate::control::Progress;
use crate::error::Result;
use crate::estimators::random_effects::evidence::information::Information;
use crate::estimators::random_effects::own::parameters::{Parameters, Shape, Spread};

/// A model that [`RandomEffects`](crate::estimators::RandomEffects) tried while choosing its rank
/// and spread; see [`candidates`](crate::estimators::RandomEffectsFit::candidates).
///
/// ```
/// use subspaces::prelude::*;
///
/// // Twelve tasks of six rows. Task j has the slope j.
/// let x: Vec<[f64; 1]> = (0..72).map(|i| [f64::from(i % 6)]).collect();
/// let y: Vec<_> = (0..72).map(|i| f64::from(i / 6 * (i % 6)) + f64::from(i * i).sin()).collect();
/// let tasks = Tasks::from_rows(&x, &y, (0..72).map(|i| i / 6))?;
/// let fit = RandomEffects::new().fit(&tasks)?;
/// let mut tried = fit.candidates().iter();
/// let chosen = tried.find(|model| (model.rank, model.spread) == (fit.rank(), fit.spread()));
/// assert_eq!(chosen.unwrap().relative_log_likelihood, 0.0);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// Its rank.
    pub rank: usize,
    /// Its spread.
    pub spread: Spread,
    /// Its log-likelihood on the held-out tasks, less the chosen model's. It can be positive, since
    /// the choice also weighs the training tasks and the number of parameters.
    pub relative_log_likelihood: f64,
}

/// Which parts of the shape are to be chosen.
#[derive(Clone, Copy)]
pub struct Open {
    pub rank: bool,
    pub spread: bool,
}

/// The chosen trial, if any task could be held out, and all that were tried.
#[derive(Default)]
pub struct Choice {
    pub trial: Option<Contender>,
    pub candidates: Vec<Candidate>,
    /// This worker's tasks that each fold held out.
    pub held_out: Vec<Vec<usize>>,
}

impl Choice {
    /// The best of these trials.
    pub fn among(trials: &[Contender], folds: &Folds<'_>) -> Self {
        let finite = || trials.iter().filter(|trial| trial.loss.is_finite());
        let Some(chosen) = finite().min_by(|a, b| a.penalized().total_cmp(&b.penalized())) else {
            return Self::default();
        };
        let candidate = |trial: &Contender| Candidate {
            rank: trial.shape.rank,
            spread: trial.shape.spread,
            relative_log_likelihood: chosen.loss - trial.loss,
        };
        Self {
            candidates: finite().map(candidate).collect(),
            trial: Some(chosen.clone()),
            held_out: folds.0.iter().map(|fold| fold.held_out.members.clone()).collect(),
        }
    }
    /// A fit of the chosen shape, to most of the tasks.
    pub fn fit(&self) -> Option<&Parameters> {
        self.trial.as_ref().map(|trial| &trial.fits[0])
    }
}

struct Selection<'a, 'b, 'c> {
    folds: &'a Folds<'a>,
    open: Open,
    trials: Vec<Contender>,
    climber: &'a mut Climber<'b, 'c>,
}

/// Sets out from `shape`, whose open parts are rank 0 and an isotropic spread.
pub fn choose<'a>(
    folds: &'a Folds<'a>,
    (shape, open): (Shape, Open),
    (origin, start): (&Origin, &Parameters),
    climber: &'a mut Climber<'_, '_>,
) -> Result<Choice> {
    if folds.0.is_empty() {
        return Ok(Choice::default());
    }
    let trials = vec![folds.trial(shape, std::slice::from_ref(start), climber)?];
    let mut selection = Selection { folds, open, trials, climber };
    // An isotropic spread is cheap, so it finds the rank from which the others set out.
    let mut best = selection.walk(0, 1)?;
    selection.hold_noise(best, origin)?;
    if shape.penalty.factor > 0.0 {
        best = selection.tune_factor(best)?;
    }
    if open.spread && !selection.climber.control.is_cancelled() {
        selection.try_other_spreads(best)?;
    }
    Ok(Choice::among(&selection.trials, folds))
}

impl Selection<'_, '_, '_> {
    /// Returns the new trial's number.
    fn try_shape(&mut self, shape: Shape, from: usize) -> Result<usize> {
        let done = self.trials.len();
        let _ = self.climber.control.report(Progress::new("models tried", done, done + 1));
        self.trials.push(self.folds.trial(shape, &self.trials[from].fits, self.climber)?);
        Ok(done)
    }

    /// Changes the rank by `step` while that helps. Returns the best trial on the way.
    fn walk(&mut self, from: usize, step: isize) -> Result<usize> {
        let training = &self.folds.0[0].training;
        let most = (training.compressed.scaling.varies.sum() as usize).min(training.tasks);
        let (mut best, mut last, mut failures) = (from, from, 0);
        while self.open.rank && failures < IDLE_RANKS && !self.climber.control.is_cancelled() {
            let shape = self.trials[last].shape;
            let Some(rank) = shape.rank.checked_add_signed(step).filter(|&rank| rank <= most)
            else {
                break;
            };
            last = self.try_shape(Shape { rank, ..shape }, last)?;
            (best, failures) = match self.trials[last].penalized() < self.trials[best].penalized() {
                true => (last, 0),
                false => (best, failures + 1),
            };
        }
        Ok(best)
    }

    /// Tunes the penalty on L at the best rank, or at rank 1 if that is 0, and walks on if it moved.
    fn tune_factor(&mut self, best: usize) -> Result<usize> {
        let Some(at) = (best..self.trials.len()).find(|&k| self.trials[k].shape.rank > 0) else {
            return Ok(best);
        };
        let tuned = self.folds.tune(
            self.trials[at].clone(),
            |penalty| &mut penalty.factor,
            self.climber,
        )?;
        if tuned.shape == self.trials[at].shape {
            return Ok(best);
        }
        self.trials.truncate(at);
        self.trials.push(tuned);
        let onward = self.walk(at, 1)?;
        Ok(if self.trials[onward].penalized() <= self.trials[best].penalized() {
            onward
        } else {
            best
        })
    }

    fn try_other_spreads(&mut self, best: usize) -> Result<()> {
        let (shape, training) = (self.trials[best].shape, &self.folds.0[0].training);
        let scaling = &training.compressed.scaling;
        // A diagonal spread costs m times as much to fit, so a large problem needs a sign of it.
        let slopes = scaling.varying_slopes().sum();
        let is_small = training.entries <= SMALL_PROBLEM && slopes <= FEW_SLOPES;
        if slopes > 1.0
            && training.compressed.axes.is_none()
            && (is_small
                || Information::at(training, &self.trials[best].fits[0])?.suggests_diagonal())
        {
            let diagonal = self.try_shape(Shape { spread: Spread::Diagonal, ..shape }, best)?;
            // It takes up variance that L had, so a higher rank is worth trying only if it has won.
            let has_won = self.trials[diagonal].penalized() < self.trials[best].penalized();
            if self.walk(diagonal, -1)? == diagonal && has_won {
                self.walk(diagonal, 1)?;
            }
        }
        // At rank 0 this would say that tasks cannot differ, which a few folds never prove. If they
        // do not, the isotropic variances end at 0 anyway.
        if shape.rank > 0 {
            self.try_shape(Shape { spread: Spread::None, ..shape }, best)?;
        }
        Ok(())
    }

    /// Tasks too short for the rank are fitted exactly, with no noise and an inflated L. The
    /// noise is then held where the held-out tasks are likeliest.
    fn hold_noise(&mut self, trial: usize, origin: &Origin) -> Result<()> {
        let free = self.trials[trial].clone();
        let fitted = free.fits.iter().fold(f64::INFINITY, |least, fit| least.min(fit.noise));
        let left = origin.pooled.noise.min(origin.noise_unit);
        let mut held: Option<Contender> = None;
        for noise in HELD_NOISES.map(|share| share * left) {
            let has_collapsed = fitted <= COLLAPSED_NOISE * left && 10.0 * fitted <= noise;
            if !has_collapsed || self.climber.control.is_cancelled() {
                break;
            }
            let starts =
                held.as_ref().map_or(std::slice::from_ref(&origin.start), |held| &held.fits);
            let next = self.folds.trial(
                Shape { noise: Some(noise), ..free.shape },
                starts,
                self.climber,
            )?;
            if held.as_ref().is_some_and(|held| held.loss <= next.loss) {
                break;
            }
            held = Some(next);
        }
        self.trials[trial] = held.filter(|held| held.loss + MARGIN < free.loss).unwrap_or(free);
        Ok(())
    }
}

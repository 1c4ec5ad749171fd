//! Choosing a path's parts, by forecasts of the latest rows.

use std::sync::Arc;

use super::calendar::Calendar;
use super::climb::Climber;
use super::plan::Plan;
use super::rounds::Effort;
use super::training::Training;
use super::tuning::*;
use crate::error::Result;
use crate::estimators::random_effects::design::basis::Basis;
use crate::estimators::random_effects::own::path::{Part, Path, Season};

impl Calendar {
    /// Gives the rows a path, with each season that helps. Returns whether any of it does.
    pub fn choose(
        &self,
        plan: &Plan<'_>,
        training: &mut Training<'_>,
        climber: &mut Climber<'_, '_>,
    ) -> Result<bool> {
        let before = training.settle(plan.simple(), Effort::Rough, climber)?.1.objective;
        training.measure_sizes()?;
        let (still, starts) = (training.clone(), self.first_paths(training.is_careful));
        let gain = if training.family.discrete().is_some() {
            // A dispersion that was fitted without a path has taken its variance, and must first make room.
            let smooth = Part { variance: 1.0, memory: 4.0 * self.step };
            training.path = Some(Path { smooth, ..starts[0].clone() });
            training.settle(plan.simple(), Effort::Adapting, climber)?;
            self.fit((plan, training), starts, climber)?;
            before - training.settle(plan.simple(), Effort::Rough, climber)?.1.objective
        } else {
            let none = starts[0].stretched([0.0; 3]);
            let without =
                Training { path: Some(none.clone()), ..still.clone() }.likelihood_under(&none)?;
            self.fit((plan, training), starts, climber)? - without
        };
        // The latest rows of short tasks are too few to overrule the likelihood by a little.
        let mut helps = gain > PATH_MARGIN && self.lead(plan, training, &still)? > -PATH_MARGIN;
        for &period in &self.periods {
            helps |= self.try_season((plan, training), period, climber)?;
        }
        if helps {
            self.refine(plan, training, climber)?;
        }
        Ok(helps)
    }

    /// Sets out from the parts and settings that were found on another scale.
    pub fn follow(
        &self,
        plan: &Plan<'_>,
        (training, other): (&mut Training<'_>, &Training<'_>),
        climber: &mut Climber<'_, '_>,
    ) -> Result<()> {
        training.settle(plan.simple(), Effort::Rough, climber)?;
        training.set_bases(other.design.bases.clone());
        training.path = other.path.clone();
        training
            .states
            .iter_mut()
            .zip(&other.states)
            .for_each(|(own, other)| own.stretch = other.stretch);
        training.assign(false)?;
        training.settle(plan.simple(), Effort::Adapting, climber)?;
        self.refine(plan, training, climber)
    }

    /// The rough part of a first path. A textbook fit has none.
    fn first_roughness(&self, is_careful: bool) -> Part {
        let memory = ROUGH_MEMORY * self.length;
        Part {
            variance: f64::from(is_careful) * FIRST_ROUGHNESS * memory / self.step / 2.0,
            memory,
        }
    }

    fn first_paths(&self, is_careful: bool) -> Vec<Path> {
        let with = |smooth| Path {
            smooth,
            rough: self.first_roughness(is_careful),
            seasons: Vec::new(),
            step: self.step,
        };
        let memories = std::iter::successors(Some(2.0 * self.step), |&last| {
            (2.0 * last < self.length).then_some(4.0 * last)
        });
        let smooth = memories
            .take(12)
            .flat_map(|memory| [0.3, 10.0].map(|variance| with(Part { variance, memory })));
        // A walk beside a slow trend is another optimum, which the search would not reach from those.
        let walk = with(Part { variance: 0.3, memory: self.length / 2.0 });
        smooth.chain([10.0, 90.0].map(|factor| walk.stretched([1.0, factor, 1.0]))).collect()
    }

    /// Adds a season if it was named, or helps. It replaces any that is one of its own first harmonics.
    fn try_season(
        &self,
        (plan, training): (&Plan<'_>, &mut Training<'_>),
        period: f64,
        climber: &mut Climber<'_, '_>,
    ) -> Result<bool> {
        let (known, is_named) =
            (training.path.clone().expect("it was fitted first"), plan.settings.seasons.is_some());
        let harmonics = self.harmonics(period, HARMONICS[0]);
        let is_held = |other: &Season| {
            let ratio = period / other.period;
            !is_named
                && (ratio - ratio.round()).abs() < 0.02
                && ratio.round() as usize * other.harmonics <= harmonics
        };
        let (mut trial, mut seasons) = (training.clone(), known.seasons.clone());
        seasons.retain(|other| !is_held(other));
        let common = |period: f64| {
            Arc::new(Basis::Season { period, harmonics: self.harmonics(period, HARMONICS[1]) })
        };
        trial.set_bases(
            seasons.iter().map(|season| season.period).chain([period]).map(common).collect(),
        );
        trial.settle(plan.simple(), Effort::Adapting, climber)?;
        let least = self.first_roughness(training.is_careful).variance;
        let rough =
            Part { variance: known.rough.variance.clamp(least, 10.0 * least), ..known.rough };
        let with = |variance: f64, smooth: Part| {
            let season = Season {
                part: Part { variance, memory: SEASON_MEMORY * period },
                period,
                harmonics,
                decay: 1.0,
            };
            Path { smooth, rough, seasons: [&seasons[..], &[season]].concat(), step: self.step }
        };
        // Without its season, the smooth part may have chased it.
        let slow = Part { variance: 3.0, memory: 4.0 * period };
        let starts = [0.1, 3.0]
            .into_iter()
            .flat_map(|variance| [with(variance, known.smooth), with(variance, slow)])
            .collect();
        let gain =
            self.fit((plan, &mut trial), starts, climber)? - training.likelihood_under(&known)?;
        // The common season's coefficients were fitted, and gain about a half each by chance.
        let margin =
            PATH_MARGIN + (trial.design.shared() as f64 - training.design.shared() as f64) / 2.0;
        // The latest rows of a few tasks can all miss one turn of the trend, which must not overrule a plain season.
        let helps = is_named
            || (gain > margin && self.lead(plan, &trial, training)? > (margin - gain) / 2.0);
        if helps {
            *training = trial;
        }
        Ok(helps)
    }

    /// The log loss of forecasts of the latest rows.
    fn loss(plan: &Plan<'_>, of: &Training<'_>, ahead: f64) -> Result<f64> {
        let own =
            of.forecasts(plan.simple(), Some(ahead))?.iter().map(|each| of.log_loss(each)).sum();
        Ok(plan.peers.totals([own])?[0])
    }

    /// By how much `new` forecasts them better than `old`.
    fn lead(&self, plan: &Plan<'_>, new: &Training<'_>, old: &Training<'_>) -> Result<f64> {
        let ahead = self.ahead(new);
        Ok(Self::loss(plan, old, ahead)? - Self::loss(plan, new, ahead)?)
    }

    /// The likelihood looks one step ahead, and hardly tells how long a trend lasts. So the smooth part's
    /// memory is halved, with the same look from close by, while forecasts further ahead clearly gain.
    pub fn damp(&self, plan: &Plan<'_>, training: &mut Training<'_>) -> Result<()> {
        let ahead = self.ahead(training);
        let mut least = Self::loss(plan, training, ahead)?;
        while let Some(path) = training.path.clone().filter(|path| path.smooth.memory > ahead) {
            let smooth =
                Part { variance: path.smooth.variance / 8.0, memory: path.smooth.memory / 2.0 };
            let trial = Training { path: Some(Path { smooth, ..path }), ..training.clone() };
            let loss = Self::loss(plan, &trial, ahead)?;
            if loss + PATH_MARGIN >= least {
                break;
            }
            (*training, least) = (trial, loss);
        }
        Ok(())
    }
}

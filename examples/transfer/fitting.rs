//! Fitting and scoring each method.

use std::time::Instant;

use subspaces::estimators::{
    self, Alone, BoxedEstimator, CrossMoments, Landscape, MethodOfMoments, Pooled,
    RandomEffectsFit, Score, Spread,
};
use subspaces::models::Family;
use subspaces::prelude::*;

use crate::arguments::{Arguments, Method};
use crate::data::Data;
use crate::remarks;
use crate::support::cli::{self, Result};
use crate::support::effects::{remark_on_fit, say_if_unfinished};
use crate::support::{methods, watch};

pub struct Fitted {
    pub fit: Box<dyn Transfer>,
    /// The same fit, if it is one of random effects.
    pub effects: Option<RandomEffectsFit>,
    pub rank: Option<usize>,
    pub seconds: f64,
}

/// A method's line in the table.
pub struct Scored {
    pub name: String,
    pub fitted: Fitted,
    pub score: Score,
}

enum Settings {
    Effects(RandomEffects),
    Other(BoxedEstimator, Option<usize>),
}

impl Method {
    fn settings(self, data: &Data<'_>, arguments: &Arguments) -> Result<Settings> {
        let (family, budget) = (arguments.model.family.family(), arguments.reading.common.budget());
        let rank =
            arguments.model.rank.unwrap_or(data.tasks.dimension().saturating_sub(1).clamp(1, 5));
        let effects = RandomEffects::new().family(family).budget(budget);
        Ok(match self {
            Self::RandomEffects => Settings::Effects(data.settings.clone()),
            Self::Moments | Self::CrossMoments | Self::Landscape | Self::ReducedRank
                if data.tasks.dimension() == 0 =>
            {
                return Err("it looks for directions among the features, and there are none".into());
            }
            Self::ReducedRank => {
                Settings::Effects(effects.rank(rank).spread(Spread::None).guard(false))
            }
            // The last value comes with every forward score, and this is the cheapest.
            Self::LastValue => Settings::Other(Alone::new().intercept(true).boxed(), None),
            _ if arguments.model.factor.is_some() => {
                return Err(
                    "this method cannot model a second factor; compare it without --factor".into(),
                );
            }
            Self::Pooled => {
                Settings::Other(Pooled::new().intercept(true).family(family).boxed(), None)
            }
            _ if family != Family::Gaussian => {
                return Err(format!("it has no {family} family").into());
            }
            Self::Alone => Settings::Other(Alone::new().intercept(true).boxed(), None),
            Self::Moments => Settings::Other(
                MethodOfMoments::new(rank).intercept(true).whiten(true).budget(budget).boxed(),
                Some(rank),
            ),
            Self::CrossMoments => Settings::Other(
                CrossMoments::new(rank).intercept(true).whiten(true).budget(budget).boxed(),
                Some(rank),
            ),
            Self::Landscape => Settings::Other(
                Landscape::new(rank).intercept(true).whiten(true).budget(budget).boxed(),
                Some(rank),
            ),
        })
    }

    pub fn fit(self, tasks: &Tasks, data: &Data<'_>, arguments: &Arguments) -> Result<Fitted> {
        let (name, settings) = (methods::name(&self), self.settings(data, arguments)?);
        let (control, start) = (&mut watch::steps(&name), Instant::now());
        let (fit, effects, rank): (Box<dyn Transfer>, _, _) = match settings {
            Settings::Other(estimator, rank) => (estimator.fit_with(tasks, control)?, None, rank),
            Settings::Effects(estimator) => {
                let fit = estimator.fit_with(tasks, control)?;
                (Box::new(fit.clone()), Some(fit.clone()), Some(fit.rank()))
            }
        };
        let seconds = start.elapsed().as_secs_f64();
        fit.report().into_iter().for_each(|report| say_if_unfinished(&name, report));
        effects.iter().for_each(|fit| remark_on_fit(&name, fit, arguments.model.factor.is_some()));
        if self == Self::RandomEffects {
            effects.iter().for_each(|fit| remarks::on_drift(fit, tasks, arguments));
        }
        Ok(Fitted { fit, effects, rank, seconds })
    }
}

/// The rows to learn from, and those to score: every fifth task's, or each task's latest.
pub fn split(tasks: &Tasks, arguments: &Arguments) -> Result<(Tasks, Tasks)> {
    Ok(match arguments.ahead {
        Some(ahead) => tasks.split_latest(ahead)?,
        None if tasks.len() < 5 => {
            return Err(format!("scoring needs five tasks or more, found {}", tasks.len()).into());
        }
        None => (tasks.filter(|j| j % 5 != 4)?, tasks.filter(|j| j % 5 == 4)?),
    })
}

pub fn score(
    data: &Data<'_>,
    (training, held_out): &(Tasks, Tasks),
    arguments: &Arguments,
) -> Result<Vec<Scored>> {
    let scored = methods::run_each(&arguments.method, |&method| {
        if method == Method::LastValue && arguments.ahead.is_none() {
            return Ok(None);
        }
        let (name, fitted) = (methods::name(&method), method.fit(training, data, arguments)?);
        let score = match arguments.ahead {
            None => estimators::evaluate(&fitted.fit, held_out, arguments.shots)?,
            Some(_) => match estimators::evaluate_ahead(&fitted.fit, training, held_out)? {
                outlook if method == Method::LastValue => outlook.last_value.score,
                outlook => {
                    cli::remark(format!("{name}: {outlook}"));
                    outlook.score
                }
            },
        };
        Ok(Some(Scored { name, fitted, score }))
    })?;
    let scored: Vec<Scored> = scored.into_iter().filter_map(|(_, scored)| scored).collect();
    remarks::on_coverage(scored.iter().map(|each| (&each.name[..], &each.score)), arguments);
    if scored.is_empty() { Err("every method refused the input".into()) } else { Ok(scored) }
}

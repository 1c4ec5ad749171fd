//! Fitting and scoring each method.

use std::collections::HashMap;
use std::time::Instant;

use subspaces::estimators::{
    self, Alone, BoxedEstimator, CrossMoments, ForwardValidation, Landscape, MethodOfMoments,
    Outlook, Pooled, RandomEffectsFit, Score, Spread,
};
use subspaces::models::Family;
use subspaces::prelude::*;

use crate::arguments::{Arguments, Method};
use crate::data::Data;
use crate::remarks;
use crate::support::cli::{self, Result};
use crate::support::effects::remark_on_fit;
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
    /// A naive forecast has none.
    pub fitted: Option<Fitted>,
    pub score: Score,
}

impl Scored {
    pub fn effects(&self) -> Option<&RandomEffectsFit> {
        self.fitted.as_ref()?.effects.as_ref()
    }
}

enum Settings {
    Effects(Box<RandomEffects>),
    Other(BoxedEstimator, Option<usize>),
}

impl Method {
    fn settings(self, data: &Data<'_>, arguments: &Arguments) -> Result<Settings> {
        let (family, budget) = (arguments.model.family.family(), arguments.reading.common.budget());
        let rank =
            arguments.model.rank.unwrap_or(data.tasks.dimension().saturating_sub(1).clamp(1, 5));
        let effects = RandomEffects::new().family(family).budget(budget);
        Ok(match self {
            Self::RandomEffects => Settings::Effects(data.settings.clone().into()),
            Self::Moments | Self::CrossMoments | Self::Landscape | Self::ReducedRank
                if data.tasks.dimension() == 0 =>
            {
                return Err("it looks for directions among the features, and there are none".into());
            }
            Self::ReducedRank => Settings::Effects(
                effects.rank(rank).spread(Spread::None).guard(false).drift(false).into(),
            ),
            _ if !arguments.model.factor.is_empty() && !self.is_naive() => {
                return Err(
                    "this method cannot model a further grouping; compare it without --factor"
                        .into(),
                );
            }
            // The naive forecasts come with the forward score of any fit, and this is the cheapest.
            Self::Pooled | Self::LastValue | Self::SeasonalNaive => {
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
        fit.report().into_iter().for_each(|report| watch::remark_if_unfinished(&name, report));
        effects.iter().for_each(|fit| remark_on_fit(&name, fit));
        if self == Self::RandomEffects {
            effects.iter().for_each(|fit| remarks::on_drift(fit, tasks, arguments));
        }
        Ok(Fitted { fit, effects, rank, seconds })
    }
}

/// The rows to learn from, and those to score: every fifth task's, or each task's latest.
pub fn split(Data { tasks, file, .. }: &Data<'_>, arguments: &Arguments) -> Result<(Tasks, Tasks)> {
    Ok(match (arguments.ahead, file.as_ref().filter(|file| file.time.is_some())) {
        (Some(ahead), _) => tasks.split_latest(ahead)?,
        (None, Some(file)) => {
            let mut open = HashMap::new();
            file.unknown.iter().for_each(|&i| *open.entry(file.ids[i]).or_insert(0) += 1);
            tasks.split_latest_by(|task| {
                let ahead = open.get(&task.id().to_string()[..]).copied();
                ahead.unwrap_or(task.rows().div_ceil(10)).min(task.rows() / 2).max(1)
            })?
        }
        _ if tasks.len() < 5 => {
            return Err(format!("scoring needs five tasks or more, found {}", tasks.len()).into());
        }
        _ => (tasks.filter(|j| j % 5 != 4)?, tasks.filter(|j| j % 5 == 4)?),
    })
}

pub fn score(
    data: &Data<'_>,
    (training, held_out): &(Tasks, Tasks),
    arguments: &Arguments,
) -> Result<Vec<Scored>> {
    let longest = arguments.model.season.as_ref().map(|all| all.iter().fold(1.0, |a, b| b.max(a)));
    let forward = longest
        .into_iter()
        .fold(ForwardValidation::new(), |of, steps| of.season(steps.round() as usize));
    let (is_forward, mut latest) = (arguments.model.time.is_some(), None::<Outlook>);
    let scored = methods::run_each(&arguments.method, |&method| {
        let name = methods::name(&method);
        if method.is_naive() {
            if is_forward && latest.is_none() {
                latest = Some(forward.score(
                    &method.fit(training, data, arguments)?.fit,
                    training,
                    held_out,
                )?);
            }
            let naive = latest.clone().and_then(|of| match method {
                Method::LastValue => Some(of.last_value),
                _ => of.seasonal_naive,
            });
            return match naive {
                None if !arguments.method.is_empty() => {
                    Err("the rows show no season; name one with --season".into())
                }
                _ => Ok(naive.map(|naive| Scored { name, fitted: None, score: naive.score })),
            };
        }
        let fitted = method.fit(training, data, arguments)?;
        let score = if is_forward {
            let outlook = latest.insert(forward.score(&fitted.fit, training, held_out)?);
            cli::remark(format!("{name}: {outlook}"));
            outlook.score.clone()
        } else {
            estimators::evaluate(&fitted.fit, held_out, arguments.shots)?
        };
        Ok(Some(Scored { name, fitted: Some(fitted), score }))
    })?;
    let scored: Vec<Scored> = scored.into_iter().filter_map(|(_, scored)| scored).collect();
    remarks::on_coverage(scored.iter().map(|each| (&each.name[..], &each.score)), arguments);
    if scored.is_empty() { Err("every method refused the input".into()) } else { Ok(scored) }
}

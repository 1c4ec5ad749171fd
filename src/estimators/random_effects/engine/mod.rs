//! The fit, from settings to result.

mod columns;
mod drifting;
mod pace;
mod plan;
mod result;
mod stage;
mod warm;

use super::data::shards::{Peers, Shards};
use super::fit::RandomEffectsFit;
use super::model::evidence::Sample;
use super::model::parameters::Parameters;
use super::predict::guard::Guard;
use super::search::climb::Climber;
use super::search::folds::Folds;
use super::search::selection::{self, Choice};
use super::search::start::reshape;
use super::settings::RandomEffects;
use crate::control::Control;
use crate::data::{Family, Tasks};
use crate::error::Result;
use crate::estimators::Estimator;

use plan::Plan;
use stage::{Fitted, Stage, rounds};

impl Estimator for RandomEffects {
    type Fit = RandomEffectsFit;

    fn fit_with(&self, tasks: &Tasks, control: &mut Control<'_>) -> Result<RandomEffectsFit> {
        fit(self, tasks, Peers(None), control)
    }

    fn target_family(&self) -> Family {
        self.family
    }
}

impl RandomEffects {
    /// Fits tasks that are spread over several workers, each of which calls this with the same
    /// settings and its own tasks. All of a task's rows must be on one worker. Tasks from tables
    /// must have the same columns, levels and fill values on every worker.
    ///
    /// Every worker gets the same prior and likelihood, in a fit that knows its own tasks. One
    /// evaluation sends O(d r) numbers, and now and then one sends O(d^2). If `control` cancels, it
    /// must do so on all workers at the same step. [`Shards`] has an example.
    ///
    /// # Errors
    /// As [`fit_with`](Estimator::fit_with), if a sum fails, if the workers' features differ, or
    /// with a second factor or drift. An error may arise on one worker alone, which must then end
    /// the others.
    pub fn fit_shard(
        &self,
        tasks: &Tasks,
        shards: &dyn Shards,
        control: &mut Control<'_>,
    ) -> Result<RandomEffectsFit> {
        fit(self, tasks, Peers(Some(shards)), control)
    }
}

fn fit(
    settings: &RandomEffects,
    tasks: &Tasks,
    peers: Peers<'_>,
    control: &mut Control<'_>,
) -> Result<RandomEffectsFit> {
    let climber = &mut Climber {
        max_iterations: settings.max_iterations,
        restarts: settings.restarts,
        control,
    };
    let mut plan = Plan::new(settings, tasks, peers)?;
    let start = plan.prepare_rows(climber)?;
    let (mut stage, mut choice) = choose_shape(&plan, start.as_ref(), climber)?;
    // Sites suit the model that they were fitted under. Those of a simple one understate what richer
    // ones gain, so the choice is made again under the first choice's.
    let is_free = plan.open.rank || plan.open.spread;
    if let Some(first) = choice
        .fit()
        .filter(|_| is_free && settings.family.is_discrete() && stage.shape != plan.shape)
    {
        let first = (stage.shape, reshape(&Sample::all(&stage.design)?, first, stage.shape)?);
        drop(stage);
        rounds(&mut plan.working, first, true, climber)?;
        (stage, choice) = choose_shape(&plan, start.as_ref(), climber)?;
    }
    plan.shape = stage.shape;
    let fitted = fit_shape(&mut plan, stage, choice.fit().or(start.as_ref()), climber)?;
    let (fitted, is_cancelled) =
        (result::adjusted(fitted, plan.shape)?, climber.control.is_cancelled());
    let guard = learn_guard(&plan, &fitted, &choice, is_cancelled)?;
    result::assemble(plan, fitted, guard, choice.candidates, is_cancelled)
}

/// Holds out tasks if the plan asks, on rows that stand still. The stage gets the chosen shape.
fn choose_shape<'a>(
    plan: &Plan<'a>,
    start: Option<&Parameters>,
    climber: &mut Climber<'_, '_>,
) -> Result<(Stage<'a>, Choice)> {
    let mut stage =
        Stage::new(&plan.working, plan.shape, plan.holds_out || !plan.working.is_refitted())?;
    if !plan.holds_out {
        return Ok((stage, Choice::default()));
    }
    let from = (&stage.origin, start.unwrap_or(&stage.origin.start));
    let choice =
        selection::choose(&Folds::of(&stage.design)?, (stage.shape, plan.open), from, climber)?;
    stage.shape = choice.trial.as_ref().map_or(stage.shape, |trial| trial.shape);
    Ok((stage, choice))
}

/// Fits all tasks in the stage's shape. Restarts are tried on the rows as they are, before any rounds.
fn fit_shape<'a>(
    plan: &mut Plan<'a>,
    stage: Stage<'a>,
    from: Option<&Parameters>,
    climber: &mut Climber<'_, '_>,
) -> Result<Fitted<'a>> {
    let (Stage { design, origin, shape }, is_refitted) = (stage, plan.working.is_refitted());
    let sample = Sample::all(&design)?;
    let is_warm = plan.carry.is_some() && origin.pooled.noise > shape.noise_floor();
    let start = |from: Option<&Parameters>| reshape(&sample, from.unwrap_or(&origin.start), shape);
    if !is_refitted {
        let optimum = match is_warm {
            true => climber.exact(&sample, shape, start(from)?)?,
            false => climber.best_fit(&sample, shape, &origin, from)?,
        };
        return Fitted::new(design, optimum, shape, 0.0);
    }
    let first = match is_warm || shape.rank == 0 {
        true => start(from)?,
        false => start(Some(&climber.best_fit(&sample, shape, &origin, from)?.parameters))?,
    };
    drop(design);
    rounds(&mut plan.working, (shape, first), false, climber)
}

fn learn_guard(
    plan: &Plan<'_>,
    fitted: &Fitted<'_>,
    choice: &Choice,
    is_cancelled: bool,
) -> Result<Guard> {
    let (design, family) = (&fitted.design, plan.settings.family);
    let mut guard =
        Guard::for_design(design, &fitted.optimum.parameters, family, Sample::all(design)?.rows);
    if !plan.settings.guard || is_cancelled {
        return Ok(guard);
    }
    if let Some(carry) = plan.carry.as_ref().filter(|_| !plan.holds_out) {
        return Ok(carry.guard(guard, &design.scaling));
    }
    let fits = choice.trial.iter().flat_map(|trial| &trial.fits);
    let fits: Vec<_> = fits.map(|fit| plan.shape.calibration.apply(fit)).collect();
    let held_out: Vec<_> =
        fits.iter().zip(&choice.held_out).map(|(fit, tasks)| (fit, &tasks[..])).collect();
    if family == Family::Gaussian {
        let least = held_out.iter().map(|(fit, _)| fit.noise).fold(f64::INFINITY, f64::min);
        guard.add_noises(design, least, plan.shape.noise_floor());
    }
    guard.learn(design, &held_out).map(|()| guard)
}

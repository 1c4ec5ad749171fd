//! The steps of a fit, in order.

use super::calendar::Calendar;
use super::climb::Climber;
use super::folds::{Contender, Folds};
use super::narrow::Narrowing;
use super::plan::Plan;
use super::result::{self, Fitted};
use super::rounds::{Effort, Outcome, Stage};
use super::scales::Scored;
use super::selection::{self, Choice};
use super::start::reshape;
use super::training::Training;
use super::tuning::*;
use super::warm::Carry;
use super::{bends, columns, readings, terms};
use crate::control::Control;
use crate::data::{Family, Tasks};
use crate::error::Result;
use crate::estimators::Estimator;
use crate::estimators::random_effects::evidence::sample::Sample;
use crate::estimators::random_effects::fit::RandomEffectsFit;
use crate::estimators::random_effects::settings::RandomEffects;
use crate::shards::{Peers, Shards};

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
    /// must have [one schema](crate::models::Tasks::with_schema) on every worker.
    ///
    /// Every worker gets the same prior and likelihood, in a fit that knows its own tasks. One
    /// evaluation sends O(d r) numbers. A round sends O(d^2), and O(d) for each level of a grouping.
    /// If `control` cancels, it must do so on all workers at the same step. [`Shards`] has an example.
    ///
    /// # Errors
    /// As [`fit_with`](Estimator::fit_with), if a sum fails, or if the workers' features differ. An
    /// error may arise on one worker alone, which must then end the others.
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
    let carry = Carry::new(&plan)?;
    let mut training = match &carry {
        Some(carry) => carry.resume(&mut plan)?,
        None => choose_terms(&mut plan, climber)?,
    };
    let holds_out = carry.as_ref().map_or(settings.holds_out(), |carry| carry.holds_out(&plan));
    let (stage, choice) = match holds_out {
        true => choose_shape(&plan, &mut training, climber)?,
        false => {
            (Stage::new(&training, plan.shape, training.needs_no_rounds())?, Choice::default())
        }
    };
    let fitted = fit_shape(training, stage, (&choice, carry.is_some()), climber)?;
    result::assemble(&plan, fitted, (choice, carry.as_ref()), climber)
}

/// The rows on their best scale, with their curves. With a calendar they have a path, or there are none.
fn on_best_scale<'a>(
    plan: &mut Plan<'a>,
    calendar: Option<&Calendar>,
    climber: &mut Climber<'_, '_>,
) -> Result<Option<Training<'a>>> {
    let (scales, members) =
        (plan.scales.clone(), calendar.map_or(&plan.members, |of| &of.sample).clone());
    // A path is chosen on the middle scale, and only fitted on the others.
    let chosen_on = if calendar.is_some() { scales.len() / 2 } else { 0 };
    let mut first = plan.training(scales[chosen_on], members.clone())?;
    columns::settle(plan, &mut first, climber)?;
    if let Some(calendar) = calendar
        && !calendar.choose(plan, &mut first, climber)?
    {
        return Ok(None);
    }
    plan.ahead = calendar.map(|calendar| calendar.ahead(&first));
    let bases = terms::candidates(plan, &mut first, climber)?;
    let mut on_scale = |k: usize| -> Result<Training<'a>> {
        let mut trial =
            if k == chosen_on { first.clone() } else { plan.training(scales[k], members.clone())? };
        if let Some(calendar) = calendar.filter(|_| k != chosen_on) {
            calendar.follow(plan, (&mut trial, &first), climber)?;
        }
        if k != chosen_on && first.levels.is_some() && first.is_started && !trial.is_started {
            // The groupings' variances take the most rounds, and differ little between scales.
            let groupings = first.levels.iter().flat_map(|levels| levels.groupings.clone());
            trial.take(first.parameters.clone());
            trial.set_groupings(groupings.collect())?;
            trial.settle(plan.simple(), Effort::Adapting, climber)?;
        }
        if scales.len() > 1 || !bases.is_empty() {
            trial.look_at_noises(plan, climber)?;
        }
        let margin = CURVE_MARGIN + (bases.len() as f64).ln().max(0.0) / 2.0;
        terms::try_bases(plan, &mut trial, (&bases, margin), climber).map(|()| trial)
    };
    let mut best = on_scale(0)?;
    if scales.len() > 1 {
        let mut kept = Scored::new(best, plan.simple(), plan.ahead)?;
        for k in 1..if kept.asks_for_a_root()? { scales.len() } else { 0 } {
            let next = Scored::new(on_scale(k)?, plan.simple(), plan.ahead)?;
            if next.beats(&kept)? {
                kept = next;
            } else if !next.is_promising(&kept)? {
                break;
            }
        }
        best = kept.training;
    }
    if let Some(calendar) = calendar {
        if best.is_careful {
            calendar.damp(plan, &mut best)?;
        }
        best.set_members(calendar.members.clone())?;
        if !best.family.is_exact() || best.levels.is_some() {
            best.settle(plan.simple(), Effort::Adapting, climber)?;
        }
        best.assign(true)?;
        best.settle(plan.simple(), Effort::Adapting, climber)?;
    }
    Ok(Some(best))
}

/// All that comes before the choice of the rank and the spread.
fn choose_terms<'a>(plan: &mut Plan<'a>, climber: &mut Climber<'_, '_>) -> Result<Training<'a>> {
    let (settings, mut timed) = (plan.settings, plan.clone());
    let calendar = if settings.drifts(plan.tasks) { Calendar::of(plan)? } else { None };
    let with_path =
        calendar.map(|of| on_best_scale(&mut timed, Some(&of), climber)).transpose()?.flatten();
    let mut training = match with_path {
        Some(training) => (*plan = timed, training).1,
        None => on_best_scale(plan, None, climber)?.expect("only a path can be refused"),
    };
    if !settings.is_textbook() {
        readings::try_nested(plan, &mut training, climber)?;
    }
    if settings.has_surface(plan.tasks) {
        terms::try_surface(plan, &mut training, climber)?;
    }
    if training.design.bases.is_empty() {
        training.even_out(plan, climber)?;
    }
    if plan.open.rank && plan.open.spread {
        columns::share_steady(plan, &mut training, climber)?;
    }
    Ok(training)
}

/// Holds out tasks, on rows that stand still. The stage gets the chosen shape.
fn select<'a>(
    plan: &Plan<'a>,
    (training, mut stage): (&Training<'a>, Stage<'a>),
    climber: &mut Climber<'_, '_>,
) -> Result<(Stage<'a>, Choice)> {
    let (start, narrow) = (stage.start(training), Narrowing::of(&stage)?);
    let (own, start) = match &narrow {
        Some((map, narrow)) => (narrow, &map.narrowed(start)),
        None => (&stage, start),
    };
    let mut choice = selection::choose(
        &Folds::of(&own.compressed)?,
        (own.shape, plan.open),
        (&own.origin, start),
        climber,
    )?;
    if let Some(((map, _), trial)) = narrow.zip(choice.trial.as_mut()) {
        trial.shape = map.wide_shape(trial.shape);
        trial.fits.iter_mut().for_each(|fit| *fit = map.widened(fit));
    }
    stage.shape = choice.trial.as_ref().map_or(stage.shape, |trial| trial.shape);
    Ok((stage, choice))
}

fn choose_shape<'a>(
    plan: &Plan<'a>,
    training: &mut Training<'a>,
    climber: &mut Climber<'_, '_>,
) -> Result<(Stage<'a>, Choice)> {
    let (mut stage, mut choice) =
        select(plan, (training, Stage::new(training, plan.shape, true)?), climber)?;
    // Sites suit the model that they were fitted under. Those of a simple one understate what richer
    // ones gain, so the choice is made again under the first choice's.
    let is_richer = (stage.shape.rank, stage.shape.spread) != (plan.shape.rank, plan.shape.spread);
    if let Some(first) = choice.fit().filter(|_| training.family.discrete().is_some() && is_richer)
    {
        training.take(first.clone());
        training.settle(stage.shape, Effort::Adapting, climber)?;
        (stage, choice) =
            select(plan, (training, Stage::new(training, plan.shape, true)?), climber)?;
    }
    let mut straight = training.clone();
    if !straight.bends.is_empty() {
        straight.set_bases([&training.design.bases[..], &training.bends].concat());
    }
    // Tasks that bend very much are given every shape. Their finer ones would pass for noise, and are none.
    for most in [OWN_SHAPES, usize::MAX].into_iter().filter(|_| plan.open.rank) {
        let shapes = bends::shapes(plan, &straight, most);
        if shapes.len() == training.design.shapes.len() {
            break;
        }
        let mut bent = straight.clone();
        bent.parameters = bent.parameters.extended(shapes.iter().map(|_| (0.0, 0.0)));
        bent.design.set_shapes(shapes);
        let rows = Stage::new(&bent, plan.shape, true)?;
        let other = match bends::following(plan, (training, &choice), (&bent, &rows), climber)? {
            Some(found) => (
                Stage {
                    shape: found.trial.as_ref().map_or(rows.shape, |trial| trial.shape),
                    ..rows
                },
                found,
            ),
            None => select(plan, (&bent, rows), climber)?,
        };
        let loss =
            |choice: &Choice| choice.trial.as_ref().map_or(f64::INFINITY, Contender::penalized);
        let gain = loss(&choice) - loss(&other.1);
        if gain > SHAPES_MARGIN {
            (*training, (stage, choice)) = (bent, other);
        }
        if gain.is_nan() || gain < plan.counts[0] as f64 {
            break;
        }
    }
    Ok((stage, choice))
}

/// Fits all tasks in the stage's shape. Restarts are tried on the rows as they are, before any rounds.
fn fit_shape<'a>(
    mut training: Training<'a>,
    stage: Stage<'a>,
    (choice, is_warm): (&Choice, bool),
    climber: &mut Climber<'_, '_>,
) -> Result<Fitted<'a>> {
    // A noise that is held, or on its floor, leaves the restriction nothing to correct.
    let is_held = training.family.discrete().is_none() && stage.shape.noise.is_some();
    training.is_restricted &= !(is_held || (stage.is_exact() && training.has_fixed_rows()));
    let (sample, shape) = (Sample::all(&stage.compressed)?, stage.shape);
    let from = choice.fit().unwrap_or(stage.start(&training));
    let start = || reshape(&sample, from, shape);
    let optimum = match training.has_fixed_rows() {
        true if is_warm && !stage.is_exact() => Some(climber.exact(&sample, shape, start()?)?),
        false if is_warm || (shape.rank == 0 && training.is_started) => None,
        false if shape.rank == 0 => Some(climber.rough(&sample, shape, start()?)?),
        _ => Some(climber.best_fit(&sample, shape, &stage.origin, Some(from))?),
    };
    if let Some(optimum) = optimum.as_ref().filter(|_| training.needs_no_rounds()) {
        let value = if shape.penalty == Default::default() {
            optimum.value
        } else {
            sample.value(&optimum.parameters)?
        };
        let (loss, iterations, termination) =
            (value + stage.compressed.constant, optimum.iterations, optimum.termination);
        training.take(optimum.parameters.clone());
        let outcome = Outcome { objective: loss, loss, iterations, termination };
        return Ok(Fitted { training, compressed: stage.compressed, shape, outcome });
    }
    let first = match &optimum {
        Some(optimum) if training.has_fixed_rows() => optimum.parameters.clone(),
        _ => reshape(&sample, optimum.as_ref().map_or(from, |optimum| &optimum.parameters), shape)?,
    };
    training.take(first);
    let mut compressed = Some(stage.compressed);
    if is_warm && !training.has_fixed_rows() {
        // The rows catch up with the earlier fit first, so that the climb does not leave it.
        training.assign(true)?;
        (0..WARM_SWEEPS).try_for_each(|_| training.sweep(shape, true, None).map(drop))?;
    }
    let mut outcome = training.rounds(shape, &mut compressed, Effort::Exact, climber)?;
    outcome.iterations += optimum.map_or(0, |optimum| optimum.iterations);
    Ok(Fitted {
        training,
        compressed: compressed.expect("rounds leave their rows"),
        shape,
        outcome,
    })
}

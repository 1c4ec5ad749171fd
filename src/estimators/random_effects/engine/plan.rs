//! What a fit is to do, and all that comes before the choice of its rank and spread.

use super::columns::{self, pilot};
use super::drifting;
use super::stage::{Stage, rounds};
use super::warm::Carry;
use crate::data::{Family, Tasks};
use crate::error::{Error, Result};
use crate::estimators::random_effects::data::order;
use crate::estimators::random_effects::data::remainders::Nearness;
use crate::estimators::random_effects::data::scaling::{Scaling, steady_columns};
use crate::estimators::random_effects::data::shards::Peers;
use crate::estimators::random_effects::model::parameters::{
    Calibration, Parameters, Penalty, Shape, Spread,
};
use crate::estimators::random_effects::rows::crossing::Crossing;
use crate::estimators::random_effects::rows::working::{Working, first_response};
use crate::estimators::random_effects::search::climb::Climber;
use crate::estimators::random_effects::search::selection::Open;
use crate::estimators::random_effects::search::tuning::*;
use crate::estimators::random_effects::settings::RandomEffects;

pub struct Plan<'a> {
    pub settings: &'a RandomEffects,
    pub working: Working<'a>,
    pub shape: Shape,
    pub open: Open,
    /// Whether any task is held out: to choose the shape, or for the guard.
    pub holds_out: bool,
    pub carry: Option<Carry<'a>>,
    /// The columns that never vary within a task.
    pub task_level: Vec<usize>,
    /// Those that vary within too few tasks to show how tasks differ in them.
    rare: Vec<usize>,
}

fn admit_dense(settings: &RandomEffects, d: usize) -> Result<()> {
    // The information, the scores and two whiteners live beside an eigendecomposition.
    settings.budget.admit(
        &[12, d + 2, d + 2],
        "raise the budget, or use `Landscape`, which forms no d x d matrix",
    )
}

/// A wide search on one machine can be steered by axes, with no d x d matrix.
fn check_budget(settings: &RandomEffects, tasks: &Tasks, peers: Peers<'_>) -> Result<()> {
    let (budget, d) = (settings.budget, tasks.dimension());
    let dense = admit_dense(settings, d);
    if d <= WIDE || peers.exist() || dense.is_ok() {
        return dense;
    }
    let longest = tasks.iter().map(|task| task.rows()).max().unwrap_or(0);
    budget.admit_square(longest.min(d + 2), "raise the budget, or split the longest task")?;
    // The axes while they are found, and the eight lanes of a point, of its gradient and of its history.
    let copies = 3 * AXES + 40 * (settings.rank.unwrap_or(0) + 2);
    budget.admit(&[copies, d], "raise the budget, or use `Landscape`")
}

/// Whether the means alone could nearly fit the rows, or those of task-level columns the tasks.
fn is_crowded(tasks: &Tasks, task_level: usize, peers: Peers<'_>) -> Result<bool> {
    let counts = peers.totals([tasks.rows() as f64, tasks.len() as f64])?;
    let each = [tasks.dimension(), task_level].into_iter().zip(counts);
    Ok(each
        .into_iter()
        .any(|(columns, count)| columns >= CROWDED.0 && count < CROWDED.1 * columns as f64))
}

fn first_penalty(settings: &RandomEffects, dimension: usize, is_penalized: bool) -> Penalty {
    let [mean, weak] =
        WEAK_PRIOR_SDS.map(|sd| if settings.family.is_discrete() { sd.powi(-2) } else { 0.0 });
    let factor = if is_penalized { FIRST_PENALTY * dimension as f64 } else { 0.0 };
    Penalty { mean: mean.max(factor), factor, weak, noise: 0.0 }
}

fn first_scaling(
    settings: &RandomEffects,
    tasks: &Tasks,
    center: f64,
    peers: Peers<'_>,
) -> Result<Scaling> {
    let mut scaling = Scaling::of_features(tasks, settings.intercept, peers)?;
    scaling = match settings.family.is_discrete() {
        true => Scaling { y_center: center, ..scaling },
        false => scaling.with_targets(tasks, settings.family == Family::Robust, peers)?,
    };
    let offset = scaling.offset();
    for (j, is_shared) in settings.shared_features(tasks)?.into_iter().enumerate() {
        scaling.varies[offset + j] *= f64::from(!is_shared);
        scaling.has_mean[offset + j] *= f64::from(settings.mean || is_shared);
    }
    let near = match settings.rank.and(settings.spread) {
        Some(_) => Nearness { combination: NEAR_IF_FIXED, copy: 0.0 },
        None => Nearness { combination: NEAR_IF_FREE[0], copy: NEAR_IF_FREE[1] },
    };
    if tasks.dimension() > WIDE { Ok(scaling) } else { scaling.with_remainders(tasks, near, peers) }
}

impl<'a> Plan<'a> {
    pub fn new(settings: &'a RandomEffects, tasks: &'a Tasks, peers: Peers<'a>) -> Result<Self> {
        settings.check(tasks)?;
        check_budget(settings, tasks, peers)?;
        let has_factor = settings.factor && tasks.pooled().batch().roles.levels.is_some();
        if peers.exist() && (has_factor || settings.drift) {
            return Err(Error::Unsupported {
                what: "a fit across workers takes no second factor or drift",
                alternative: "fit on one machine",
            });
        }
        peers.check_features(tasks)?;
        let mut open = Open { rank: settings.rank.is_none(), spread: settings.spread.is_none() };
        let mut holds_out = open.rank || open.spread || settings.guard;
        let response = first_response(tasks, settings.family, settings.intercept, peers)?;
        let mut scaling = first_scaling(settings, tasks, response.center, peers)?;
        let share = (peers.totals([tasks.len() as f64])?[0] * FEW_TASKS.1) as usize;
        let (task_level, rare) = steady_columns(tasks, &scaling, FEW_TASKS.0.min(share), peers)?;
        let is_penalized = (holds_out && tasks.dimension() > WIDE)
            || ((open.rank || open.spread) && is_crowded(tasks, task_level.len(), peers)?);
        let needs_axes = tasks.dimension() > WIDE
            && !peers.exist()
            && (is_penalized || admit_dense(settings, tasks.dimension()).is_err());
        let mut shape = Shape {
            rank: settings.rank.unwrap_or(0),
            spread: settings.spread.unwrap_or(Spread::Isotropic),
            noise: settings.family.is_discrete().then_some(1.0),
            noise_unit: 1.0,
            calibration: Calibration::NONE,
            penalty: first_penalty(settings, tasks.dimension(), is_penalized),
        };
        let (mut carry, mut response) = (None, response);
        if let Some(earlier) = &settings.earlier {
            let carry = carry.insert(Carry::new(&earlier.population, settings, tasks)?);
            scaling = carry.scaling(scaling, tasks.schema());
            shape.rank = settings.rank.unwrap_or(earlier.shape.rank.min(scaling.coefficients()));
            shape.spread = settings.spread.unwrap_or(earlier.shape.spread);
            if is_penalized && earlier.shape.penalty.factor > 0.0 {
                (shape.penalty, shape.calibration) =
                    (earlier.shape.penalty, earlier.shape.calibration);
            }
            if let Some(noise) = earlier.shape.noise.filter(|_| earlier.noise_at_floor) {
                shape.noise = Some(noise * carry.noise_ratio(&scaling));
            }
            response.tail = earlier.population.response.tail.max(response.least_tail);
            let is_same = (shape.rank, shape.spread) == (earlier.shape.rank, earlier.shape.spread);
            holds_out = settings.guard && !(earlier.population.guarded && is_same);
            open = Open { rank: false, spread: false };
        }
        let order =
            if holds_out { order::canonical(tasks, &scaling) } else { (0..tasks.len()).collect() };
        let mut working = Working::new(tasks, order, scaling, response, peers);
        if has_factor {
            working.crossing = Crossing::of(tasks)?;
        }
        if needs_axes {
            columns::find_axes(&mut working, settings.budget)?;
        }
        Ok(Self { settings, working, shape, open, holds_out, carry, task_level, rare })
    }

    /// Brings the rows near their final form, under a simple model, and settles how the columns
    /// enter. Returns parameters to set out from, if it has any.
    pub fn prepare_rows(&mut self, climber: &mut Climber<'_, '_>) -> Result<Option<Parameters>> {
        let Self { settings, working, shape, open, .. } = self;
        if let Some((carry, earlier)) = self.carry.as_ref().zip(settings.earlier.as_ref()) {
            working.drift = earlier.population.drift.filter(|_| settings.drift);
            let mut start = carry.parameters(&working.scaling);
            for _ in 0..if working.is_refitted() { WARM_SWEEPS } else { 0 } {
                working.sweep(&mut start, shape.penalty)?;
            }
            return Ok(Some(start));
        }
        let (is_free, mut start) = (open.rank || open.spread, None);
        let simple = if is_free { pilot(*shape) } else { *shape };
        if working.is_refitted() && (self.holds_out || shape.rank > 0) {
            let stage = Stage::new(working, simple, false)?;
            let first = (stage.shape, stage.start()?);
            drop(stage);
            start = Some(rounds(working, first, true, climber)?.optimum.parameters);
        }
        if settings.drift {
            drifting::choose(working, simple, climber)?;
        }
        let before = working.scaling.units();
        if is_free {
            columns::drop_idle_remainders(working, *shape, climber)?;
        }
        if shape.penalty.factor > 0.0 && working.scaling.dimension() > WIDE {
            let other = working.scaling.with_one_unit(working.tasks.schema());
            *shape = columns::try_scaling(working, other, (*shape, settings.budget), climber)?;
        } else if shape.penalty.factor > 0.0 {
            shape.penalty.mean = columns::score(working, *shape, climber)?.1;
        }
        // Only without a penalty would the factor fit a rare column's few rows exactly.
        let rare = if shape.penalty.factor > 0.0 { &[] } else { &self.rare[..] };
        let mut shared = working.scaling.clone();
        for &j in self.task_level.iter().chain(rare) {
            shared.varies[working.scaling.offset() + j] = 0.0;
        }
        if open.rank && open.spread && shared.varies != working.scaling.varies {
            *shape = columns::try_scaling(working, shared, (*shape, settings.budget), climber)?;
        }
        Ok(start.filter(|_| working.scaling.units() == before))
    }
}

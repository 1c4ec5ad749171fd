//! Choosing how the columns enter: which are left out, which are shared, and in what units.

use super::climb::Climber;
use super::folds::Folds;
use super::narrow::Narrowing;
use super::plan::Plan;
use super::rounds::{Effort, Stage, pilot};
use super::start::reshape;
use super::training::Training;
use super::tuning::*;
use crate::error::Result;
use crate::estimators::random_effects::design::scaling::Scaling;
use crate::estimators::random_effects::evidence::information::Information;
use crate::estimators::random_effects::evidence::sample::Sample;
use crate::estimators::random_effects::own::parameters::Shape;

/// Brings the rows near their final form under a simple model, and settles the features' units and
/// remainders. The plan gets them too.
pub fn settle(
    plan: &mut Plan<'_>,
    training: &mut Training<'_>,
    climber: &mut Climber<'_, '_>,
) -> Result<()> {
    let shape = plan.shape;
    let simple = if plan.settings.is_textbook() { shape } else { pilot(shape) };
    if !training.has_fixed_rows() && (plan.settings.holds_out() || shape.rank > 0) {
        training.settle(simple, Effort::Adapting, climber)?;
    }
    let before = training.design.scaling.units();
    if !plan.settings.is_textbook() {
        drop_idle_remainders(training, shape, climber)?;
    }
    if plan.is_shrunk() {
        plan.shape.penalty.mean = choose_units(plan, training, climber)?;
    }
    let Scaling { x_factor, remainders, varies, has_mean, .. } = training.design.scaling.clone();
    plan.scaling = Scaling { x_factor, remainders, varies, has_mean, ..plan.scaling.clone() };
    if training.is_started && training.design.scaling.units() != before {
        training.parameters = Stage::new(training, pilot(plan.shape), false)?.origin.start;
        training.settle(pilot(plan.shape), Effort::Adapting, climber)?;
    }
    Ok(())
}

/// Leaves out each remainder that says nothing of the target, as the rounding of a total does not.
/// They start out of the model, and join it as their scores ask.
fn drop_idle_remainders(
    training: &mut Training<'_>,
    shape: Shape,
    climber: &mut Climber<'_, '_>,
) -> Result<()> {
    let whole = training.design.scaling.clone();
    let place = |k: usize| whole.offset() + whole.remainders[k].column();
    let mut idle: Vec<usize> =
        (0..whole.remainders.len()).filter(|&k| whole.remainders[k].factor > 0.0).collect();
    while !idle.is_empty() {
        let scaling = &mut training.design.scaling;
        *scaling = whole.clone();
        idle.iter()
            .for_each(|&k| (scaling.varies[place(k)], scaling.has_mean[place(k)]) = (0.0, 0.0));
        let stage = Stage::new(training, pilot(shape), false)?;
        let sample = Sample::all(&stage.compressed)?;
        let start = reshape(&sample, &stage.origin.start, stage.shape)?;
        let fit = climber.rough(&sample, stage.shape, start)?.parameters;
        let ((means, variances), before) =
            (Information::at(&sample, &fit)?.score_tests(), idle.len());
        idle.retain(|&k| {
            means[place(k)] < REMAINDER_SCORES[0] && variances[place(k)] < REMAINDER_SCORES[1]
        });
        if idle.len() == before {
            break;
        }
    }
    training.design.scaling = whole;
    idle.into_iter().for_each(|k| training.design.scaling.leave_out(k));
    Ok(())
}

/// The held-out loss of the pilot model, and the penalty on the slopes' mean, tuned if `tunes`.
fn score(
    training: &Training<'_>,
    shape: Shape,
    tunes: bool,
    climber: &mut Climber<'_, '_>,
) -> Result<(f64, f64)> {
    let stage = Stage::new(training, pilot(shape), true)?;
    let (map, narrow) = Narrowing::of(&stage)?.unzip();
    let stage = narrow.unwrap_or(stage);
    let folds = Folds::of(&stage.compressed)?;
    let mut trial = folds.trial(stage.shape, std::slice::from_ref(&stage.origin.start), climber)?;
    if tunes {
        trial = folds.tune(trial, |penalty| &mut penalty.mean, climber)?;
    }
    Ok((trial.loss, map.map_or(trial.shape, |map| map.wide_shape(trial.shape)).penalty.mean))
}

/// Shrinking treats all standard features alike. Where the columns share a unit, as pixels do, the quiet
/// ones are better left quiet. That is done only if held-out tasks clearly ask for it, so that units
/// matter to no other table. Returns the penalty on the slopes' mean.
fn choose_units(
    plan: &mut Plan<'_>,
    training: &mut Training<'_>,
    climber: &mut Climber<'_, '_>,
) -> Result<f64> {
    let own = score(training, plan.shape, true, climber)?;
    let (mut other, mut common) = (plan.clone(), training.clone());
    common.design.scaling = training.design.scaling.with_one_unit(plan.tasks.schema());
    let ratios = (&common.design.scaling.x_factor / &plan.scaling.x_factor).ln().abs();
    if !common.design.scaling.remainders.is_empty()
        || !ratios.iter().any(|&ratio| ratio > UNEVEN_UNITS)
    {
        return Ok(own.1);
    }
    if plan.axes.is_some() {
        other.scaling = common.design.scaling.clone();
        other.find_axes()?;
        common.axes = other.axes.clone();
    }
    let found = score(&common, plan.shape, true, climber)?;
    if found.0 + SCALING_MARGIN >= own.0 {
        return Ok(own.1);
    }
    (plan.axes, training.axes, training.design) = (other.axes, common.axes, common.design);
    Ok(found.1)
}

/// Gives one slope for all to the columns that vary within few tasks or none, unless held-out tasks are
/// clearly less likely so.
pub fn share_steady(
    plan: &Plan<'_>,
    training: &mut Training<'_>,
    climber: &mut Climber<'_, '_>,
) -> Result<()> {
    let own = training.design.scaling.varies.clone();
    let without = |columns: &[usize], mut varies: ndarray::Array1<f64>| {
        columns.iter().for_each(|&j| varies[plan.scaling.offset() + j] = 0.0);
        varies
    };
    // Only without a penalty would L fit a rare column's few rows exactly. No fold can show that, since
    // the tasks that it holds out lack the column.
    let own = without(if plan.is_shrunk() { &[] } else { &plan.rare }, own);
    let shared = without(&plan.task_level, own.clone());
    let mut scores = Vec::new();
    for varies in [&own, &shared] {
        training.design.scaling.varies = varies.clone();
        scores.push(if own == shared {
            0.0
        } else {
            score(training, plan.shape, false, climber)?.0
        });
    }
    if scores[0] + SCALING_MARGIN < scores[1] {
        training.design.scaling.varies = own;
    }
    let varies = &training.design.scaling.varies;
    training.parameters.spread *= varies;
    Ok(())
}

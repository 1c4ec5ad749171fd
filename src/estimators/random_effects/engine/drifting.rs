//! Finding the drift's two parameters, around the Gaussian fit, and deciding whether to keep it.

use super::stage::Stage;
use crate::data::Tasks;
use crate::error::Result;
use crate::estimators::random_effects::model::evidence::Sample;
use crate::estimators::random_effects::model::parameters::{Parameters, Shape};
use crate::estimators::random_effects::rows::drift::{Drift, LARGEST_RATIO};
use crate::estimators::random_effects::rows::working::Working;
use crate::estimators::random_effects::search::climb::{Climber, rough_tolerance};
use crate::estimators::random_effects::search::start::reshape;
use crate::estimators::random_effects::search::tuning::*;

#[derive(Clone)]
struct Attempt {
    drift: Option<Drift>,
    parameters: Parameters,
    objective: f64,
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// The typical gap between a task's successive times, and its typical length, if any task has two.
fn gap_and_length(tasks: &Tasks) -> Option<(f64, f64)> {
    let (mut gaps, mut lengths) = (Vec::new(), Vec::new());
    for task in tasks.iter() {
        let mut times = task.times()?.to_vec();
        times.sort_by(f64::total_cmp);
        gaps.extend(times.windows(2).map(|pair| pair[1] - pair[0]).filter(|&gap| gap > 0.0));
        lengths.extend(Some(times.last()? - times[0]).filter(|&length| length > 0.0));
    }
    median(gaps).zip(median(lengths))
}

/// Sets the rows' drift, or leaves them without.
pub fn choose(
    working: &mut Working<'_>,
    shape: Shape,
    climber: &mut Climber<'_, '_>,
) -> Result<()> {
    let Some((gap, length)) = gap_and_length(working.tasks) else { return Ok(()) };
    let stage = Stage::new(working, shape, false)?;
    let (shape, tolerance) = (stage.shape, 10.0 * rough_tolerance(&Sample::all(&stage.design)?));
    let mut attempt =
        |working: &mut Working<'_>, drift, from: &Parameters, ahead| -> Result<Attempt> {
            working.drift = drift;
            let design = working.design_of_past(false, ahead)?;
            let (sample, mut start) = (Sample::all(&design)?, from.clone());
            // Drift takes over from the noise, so the last fit's may be far off.
            let left = design.scatter.own().or(design.scatter.within());
            start.noise = left.map_or(start.noise, |own| own.max(shape.noise_floor()));
            let optimum = climber.rough(&sample, shape, reshape(&sample, &start, shape)?)?;
            Ok(Attempt {
                drift,
                objective: optimum.value + design.constant,
                parameters: optimum.parameters,
            })
        };
    let still = attempt(working, None, &stage.origin.start, 0)?;
    let mut best = still.clone();
    let scales = std::iter::successors(Some(2.0 * gap), |&scale| {
        (2.0 * scale < length).then_some(scale * DRIFT_SCALE_STEP)
    });
    for (scale, ratio) in
        scales.take(MOST_DRIFT_SCALES).flat_map(|scale| DRIFT_RATIOS.map(|ratio| (scale, ratio)))
    {
        let next = attempt(working, Some(Drift { ratio, scale }), &stage.origin.start, 0)?;
        if next.objective < best.objective {
            best = next;
        }
    }
    // A pattern search in the logarithms. The last direction follows the ridge on which the process
    // looks the same from close by.
    for step in DRIFT_STEPS {
        let directions =
            [(1.0, 0.0), (-1.0, 0.0), (0.0, 0.5), (0.0, -0.5), (1.5, 0.5), (-1.5, -0.5)];
        let (mut k, mut failures) = (0, 0);
        while let Some(here) = best.drift.filter(|_| failures < directions.len()) {
            let (ratio, scale) = directions[k % directions.len()];
            let (ratio, scale) =
                (here.ratio * (ratio * step).exp(), here.scale * (scale * step).exp());
            let is_allowed = ratio <= LARGEST_RATIO && scale >= gap / 2.0;
            let next = is_allowed
                .then(|| attempt(working, Some(Drift { ratio, scale }), &best.parameters, 0));
            match next.transpose()?.filter(|next| next.objective < best.objective - tolerance) {
                Some(next) => (best, failures) = (next, 0),
                None => (k, failures) = (k + 1, failures + 1),
            }
        }
    }
    // Forward validation: the likelihood of the latest rows, given the others and fitted on them.
    let mut forward_loss = |working: &mut Working<'_>, model: &Attempt| -> Result<f64> {
        let past = attempt(working, model.drift, &model.parameters, DRIFT_AHEAD)?;
        let design = working.design(false)?;
        Ok(Sample::all(&design)?.objective(&past.parameters, shape)?.value + design.constant
            - past.objective)
    };
    let helps = best.objective + DRIFT_MARGIN < still.objective
        && forward_loss(working, &best)? < forward_loss(working, &still)?;
    working.drift = best.drift.filter(|_| helps);
    Ok(())
}

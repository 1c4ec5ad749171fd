//! The panels of `--plot`.

use subspaces::estimators::{Effect, RandomEffectsFit};
use subspaces::models::Task;
use subspaces::prelude::*;

use crate::fitting::Scored;
use crate::support::cli::Result;
use crate::support::plot::{Axis, Panel, Series};

pub fn errors(title: String, results: &[Scored], is_ahead: bool) -> Panel {
    let bar = |(i, each): (u8, &Scored)| Series {
        line: false,
        bars: true,
        ..Series::new(&each.name, [[i.into(), each.score.rmse]])
    };
    let label = if is_ahead { "RMSE on the latest rows" } else { "RMSE on held-out tasks" };
    let x = Axis {
        covers: vec![-0.5, results.len() as f64 - 0.5],
        ticks: Some(Vec::new()),
        ..Axis::default()
    };
    let y = Axis { covers: vec![0.0], ..label.into() };
    Panel { title, x, y, series: (0..).zip(results).map(bar).collect(), ..Panel::default() }
}

pub fn calibration(results: &[Scored]) -> Panel {
    let points = |each: &Scored| {
        let bins = each.score.calibration.iter().map(|bin| [bin.predicted, bin.observed]);
        Series { line: false, dots: true, ..Series::new(&each.name, bins) }
    };
    let series: Vec<Series> = results.iter().map(points).collect();
    let most =
        series.iter().flat_map(|each| each.points.as_flattened()).fold(0.0, |most, x| x.max(most));
    let end = (1.05 * most).min(1.0);
    let [x, y] = ["predicted chance of yes", "share of yes"]
        .map(|label| Axis { covers: vec![0.0, end], ..label.into() });
    Panel {
        title: "Calibration".into(),
        x,
        y,
        series,
        guide: Some([[0.0; 2], [end; 2]]),
        sideways: false,
    }
}

/// A panel for each of the first few effects in which tasks differ, with a row for each task.
pub fn effects(fit: &RandomEffectsFit, most_panels: usize) -> Result<Vec<Panel>> {
    /// More tasks than this are thinned evenly, and wider tasks have too many effects to pick from.
    const MOST_TASKS: usize = 120;
    const MOST_FEATURES: usize = 200;
    if fit.prior().dimension() > MOST_FEATURES {
        return Ok(Vec::new());
    }
    let mut tasks: Vec<(String, Vec<Effect>)> = Vec::new();
    for id in fit.ids().iter().step_by(fit.ids().len().div_ceil(MOST_TASKS)) {
        tasks.extend(
            fit.task(id)
                .map(|model| model.effects(0.9))
                .transpose()?
                .map(|effects| (id.to_string(), effects)),
        );
    }
    // An effect is worth a panel as far as the tasks' estimates differ by more than their errors.
    let (means, mut panels) = (fit.summary().effects, Vec::new());
    let clarity = |j: usize| -> f64 {
        let z = |effect: &Effect| {
            effect.standard_error.map_or(0.0, |error| (effect.mean - means[j].mean) / error)
        };
        tasks.iter().map(|task| z(&task.1[j]).powi(2)).sum()
    };
    let mut varying: Vec<(usize, f64)> = (0..means.len())
        .filter(|&j| j == 0 || means[j].task_sd > Some(0.0))
        .map(|j| (j, clarity(j)))
        .collect();
    varying.sort_by(|a, b| b.1.total_cmp(&a.1));
    for (j, _) in varying.into_iter().take(most_panels) {
        tasks.sort_by(|a, b| a.1[j].mean.total_cmp(&b.1[j].mean));
        let point = |(place, (_, effects)): (u32, &(String, Vec<Effect>))| {
            let [lower, upper] = effects[j].interval.unwrap_or([effects[j].mean; 2]);
            [f64::from(place), effects[j].mean, lower, upper]
        };
        let labels = (0..).zip(&tasks).map(|(place, task)| (f64::from(place), task.0.clone()));
        let (ticks, ends) =
            (labels.step_by(tasks.len().div_ceil(22)), [-0.5, tasks.len() as f64 - 0.5]);
        let series = Series::new("random-effects", (0..).zip(&tasks).map(point));
        panels.push(Panel {
            title: format!("{}, by task", means[j].name),
            x: Axis { covers: ends.to_vec(), ticks: Some(ticks.collect()), ..Axis::default() },
            y: "effect, with its 90% interval".into(),
            series: vec![Series { line: false, dots: true, ..series }],
            guide: Some(ends.map(|end| [end, means[j].mean])),
            sideways: true,
        });
    }
    Ok(panels)
}

/// A few tasks' targets through time, with the forecast band of their latest rows.
pub fn bands(
    fit: &RandomEffectsFit,
    (past, future): &(Tasks, Tasks),
    time: &Axis,
    target: &str,
) -> Result<Vec<Panel>> {
    const TASKS: usize = 3;
    let course = |task: Task<'_>| -> Vec<[f64; 2]> {
        task.times().into_iter().flatten().zip(task.y()).map(|(&time, &y)| [time, y]).collect()
    };
    let panel = |task: Task<'_>| -> Result<Panel> {
        let (before, after) = (past.get(task.id()).map(course).unwrap_or_default(), course(task));
        let found = fit.forecast(task.batch(), vec![task.id(); task.rows()], 0.9)?;
        let band = after
            .iter()
            .enumerate()
            .map(|(i, &[time, _])| [time, found.mean[i], found.lower[i], found.upper[i]]);
        let joined = before.last().map(|&[time, y]| [time, y, y, y]).into_iter().chain(band);
        let recent = before
            .iter()
            .skip(before.len().saturating_sub(6 * after.len().max(3)))
            .chain(&after)
            .copied();
        let series = vec![Series::new("observed", recent), Series::new("forecast, 90%", joined)];
        let (title, x, y) = (task.id().to_string(), time.clone(), target.into());
        Ok(Panel { title, x, y, series, ..Panel::default() })
    };
    future.iter().step_by(future.len().div_ceil(TASKS)).map(panel).collect()
}

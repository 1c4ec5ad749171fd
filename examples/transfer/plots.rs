//! The panels of `--plot` that show scores and effects.

use subspaces::estimators::{Effect, RandomEffectsFit};

use crate::fitting::Scored;
use crate::support::cli::Result;
use crate::support::effects::Kind;
use crate::support::model::Model;
use crate::support::plot::{Axis, Panel, Series};

pub fn scores(title: String, results: &[Scored], model: &Model) -> Vec<Panel> {
    let calibration = (model.family == Kind::Binary).then(|| calibration(results));
    [errors(title, results, model.time.is_some())].into_iter().chain(calibration).collect()
}

fn errors(title: String, results: &[Scored], is_ahead: bool) -> Panel {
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

fn calibration(results: &[Scored]) -> Panel {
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
    if fit.prior().dimension() > MOST_FEATURES || most_panels == 0 {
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

//! The panels of `--plot` that follow a column or the time.

use ndarray::Array1;
use subspaces::estimators::{RandomEffectsFit, Scale};
use subspaces::io::Column;
use subspaces::models::{Family, Task};
use subspaces::prelude::*;

use crate::support::cli::Result;
use crate::support::plot::{Axis, Panel, Series};
use crate::support::table::File;

const TASKS: usize = 3;

fn axis(file: &File<'_>, column: &str) -> Axis {
    Axis {
        dates: file.time.as_deref() == Some(column) && file.sheet.has_dates(column),
        ..column.into()
    }
}

/// The rows of a few tasks, from all over the file.
fn some_tasks(fit: &RandomEffectsFit, file: &File<'_>) -> Vec<Vec<usize>> {
    let ids = fit.ids().iter().step_by(fit.ids().len().div_ceil(TASKS)).map(ToString::to_string);
    ids.map(|id| file.known.iter().copied().filter(|&i| file.ids[i] == id).collect()).collect()
}

/// What one row would get, were a column to have each of these values.
fn along(
    fit: &RandomEffectsFit,
    file: &File<'_>,
    row: usize,
    column: &str,
    values: &[f64],
) -> Result<Array1<f64>> {
    let table = file.table(&vec![row; values.len()], false)?.with_numbers(column, values)?;
    Ok(fit.predict(fit.encode(&table)?, vec![file.ids[row]; values.len()])?)
}

/// A few tasks' own curves, each at the other values of its middle row. Their rows are moved there too.
fn own_curves(
    fit: &RandomEffectsFit,
    file: &File<'_>,
    column: &str,
    grid: &[f64],
) -> Result<Vec<Series>> {
    let Column::Numbers(all) = file.sheet.column(column)? else { return Ok(Vec::new()) };
    let mut series = Vec::new();
    for mut rows in some_tasks(fit, file) {
        rows.retain(|&i| !all[i].is_nan());
        let Some(&middle) = rows.get(rows.len() / 2) else { continue };
        let (id, x) = (file.ids[middle], Vec::from_iter(rows.iter().map(|&i| all[i])));
        let curve = along(fit, file, middle, column, grid)?;
        series.push(Series::new(id, grid.iter().zip(curve).map(|(&x, y)| [x, y])));
        if matches!(fit.prior().family(), Family::Gaussian | Family::Robust) {
            let fitted =
                fit.predict(fit.encode(&file.table(&rows, false)?)?, vec![id; rows.len()])?;
            let moved = along(fit, file, middle, column, &x)? - fitted;
            let points = rows.iter().zip(moved).map(|(&i, shift)| [all[i], file.target[i] + shift]);
            series.push(Series { line: false, dots: true, ..Series::new(id, points) });
        }
    }
    Ok(series)
}

/// The curves that bend most, with their bands. For the first in which tasks differ, also the shapes
/// that were learned, and some tasks' own.
pub fn curves(fit: &RandomEffectsFit, file: &File<'_>, target: &str) -> Result<Vec<Panel>> {
    const MOST: usize = 4;
    let (mut summary, mut panels) = (fit.summary(), Vec::new());
    let effect = match (summary.family, summary.scale) {
        (Family::Binary | Family::Ordinal, _) => "effect on the log odds".to_owned(),
        (Family::Count, _) | (_, Scale::Log) => format!("effect on the log of {target}"),
        (_, Scale::Root) => format!("effect on the root of {target}"),
        _ => format!("effect on {target}"),
    };
    summary.curves.retain(|of| of.name != "(surface)");
    summary.curves.sort_by(|a, b| {
        b.is_own.cmp(&a.is_own).then(b.degrees_of_freedom.total_cmp(&a.degrees_of_freedom))
    });
    for (k, of) in summary.curves.iter().take(MOST).enumerate() {
        let (curve, name) = (fit.prior().curve(&of.name, 0.9)?, &of.name);
        let mut add = |title: String, y: &str, series: Vec<Series>| {
            panels.push(Panel {
                title,
                x: axis(file, name),
                y: y.into(),
                series,
                ..Panel::default()
            });
        };
        let band =
            (0..curve.x.len()).map(|i| [curve.x[i], curve.mean[i], curve.lower[i], curve.upper[i]]);
        add(format!("The curve of {name}"), &effect, vec![Series::new("curve, 90%", band)]);
        if k == 0 && of.is_own {
            let shapes = (1..=3).zip(curve.shapes.rows()).map(|(number, shape)| {
                Series::new(
                    &format!("shape {number}"),
                    curve.x.iter().zip(shape).map(|(&x, &y)| [x, y]),
                )
            });
            add(format!("How tasks differ along {name}"), &effect, shapes.collect());
            add(
                "Some tasks' own curves".into(),
                target,
                own_curves(fit, file, name, &curve.x.to_vec())?,
            );
        }
    }
    Ok(panels)
}

/// A few tasks' forecasts over one cycle of the longest season, as departures from their means.
pub fn season(fit: &RandomEffectsFit, file: &File<'_>, target: &str) -> Result<Option<Panel>> {
    let time = file.time.as_ref().filter(|time| {
        file.features.iter().any(|of| matches!(of, (name, Column::Numbers(_)) if name == *time))
    });
    let Some((time, season)) = time.and_then(|time| Some((time, fit.summary().seasons.pop()?)))
    else {
        return Ok(None);
    };
    let (times, mut courses) = (file.sheet.times(time)?, Vec::new());
    let lasts = Vec::from_iter(some_tasks(fit, file).into_iter().filter_map(|mut rows| rows.pop()));
    let (end, step) = (
        lasts.iter().map(|&i| times[i]).fold(f64::INFINITY, f64::min),
        season.period / season.steps,
    );
    let cycle =
        Vec::from_iter((1..=season.steps.round() as u32 + 1).map(|k| end + f64::from(k) * step));
    for &row in &lasts {
        courses.push((file.ids[row], along(fit, file, row, time, &cycle)?));
    }
    let is_relative = courses.iter().all(|of| of.1.iter().all(|&value| value > 0.0));
    let series = courses.into_iter().map(|(id, values)| {
        let mean = values.mean().unwrap_or_default();
        let unit = if is_relative { mean / 100.0 } else { 1.0 };
        Series::new(
            id,
            cycle.iter().zip(values).map(|(&time, value)| [time, (value - mean) / unit]),
        )
    });
    let y = format!("{target}, {}from its mean", if is_relative { "in % " } else { "" });
    let title = format!("The season of {:.0} steps", season.steps);
    Ok(Some(Panel {
        title,
        x: axis(file, time),
        y: y[..].into(),
        series: series.collect(),
        ..Panel::default()
    }))
}

/// A few tasks' targets through time, with the forecast band of their latest rows.
pub fn courses(
    fit: &RandomEffectsFit,
    (past, future): &(Tasks, Tasks),
    file: &File<'_>,
    target: &str,
) -> Result<Vec<Panel>> {
    let Some(time) = &file.time else { return Ok(Vec::new()) };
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
        let (title, x, y) = (task.id().to_string(), axis(file, time), target.into());
        Ok(Panel { title, x, y, series, ..Panel::default() })
    };
    future.iter().step_by(future.len().div_ceil(TASKS)).map(panel).collect()
}

//! Ratings and measurements: scoring the fit, and writing from it.

use std::time::Instant;

use subspaces::completion::{Cells, Completion, CompletionFit, Estimate, Id};
use subspaces::io;

use crate::data::Data;
use crate::support::cells;
use crate::support::cli::{self, Result};
use crate::support::plot::{self, Panel, Series};
use crate::support::watch;
use crate::{Arguments, Score, check_columns};

pub fn run(arguments: &Arguments, data: &Data, title: String) -> Result<Vec<Score>> {
    let Arguments { roles, reading, rank, model, plot, .. } = arguments;
    let mut saved: Option<CompletionFit> = model.as_ref().map(io::load).transpose()?;
    if let Some(fit) = &mut saved {
        check_columns(fit.column_ids(), data)?;
        if data.numbers.is_some() {
            // A wide table's rows have only numbers, which say nothing of the saved rows.
            fit.forget(fit.row_ids().to_vec());
        }
    }
    let learn = |settings: &Completion, cells: &Cells| -> Result<CompletionFit> {
        let Some(mut fit) = saved.clone() else {
            let fit = settings.fit_with(cells, &mut watch::steps("fitting"))?;
            watch::remark_if_unfinished("the fit", fit.report());
            return Ok(fit);
        };
        Ok(fit.update(cells).map(|()| fit)?)
    };

    let methods =
        [("low-rank", roles.settings(*rank, reading)), ("offsets", Completion::offsets())];
    let ([shown, held], mut scores, mut panels) = (data.matrix.split(), Vec::new(), Vec::new());
    for (method, settings) in &methods[..if saved.is_some() { 1 } else { 2 }] {
        let start = Instant::now();
        let (fit, seconds) = (learn(settings, &shown)?, start.elapsed().as_secs_f64());
        let estimates = fit.forecast(&held)?;
        let [rmse, coverage] = cells::accuracy(cells::tally(&held, &estimates)?);
        scores.push(Score { method, rank: fit.rank(), scores: [rmse, coverage, None], seconds });
        panels.push(panel(method, &title, &held, &estimates));
        if fit.is_standardized() && rmse.is_some() {
            cli::remark("the columns have their own units, so the widest weigh most in rmse");
        }
    }
    drop((shown, held));
    if arguments.needs_whole_fit() {
        write(&learn(&methods[0].1, &data.matrix.cells)?, arguments, data)?;
    }
    plot.iter().try_for_each(|path| plot::save(path, &panels))?;
    Ok(scores)
}

fn write(fit: &CompletionFit, arguments: &Arguments, data: &Data) -> Result<()> {
    let Arguments { outputs, roles, save, .. } = arguments;
    let (matrix, shown) = (&data.matrix, |column: &Id| data.shown(column));
    if let Some(path) = &outputs.fill {
        if matrix.gaps.is_empty() {
            cli::remark(
                "there is no cell to fill: leave a cell of a wide table empty, or a line's value in a long one",
            );
        }
        cells::save_filled(path, matrix.filled(fit, shown)?)?;
    }
    if let Some(path) = &outputs.recommend {
        cells::save_recommended(path, matrix.recommended(fit, roles.top(), shown)?)?;
    }
    Ok(save.iter().try_for_each(|path| io::save(path, fit))?)
}

/// Held-out values against their forecasts.
fn panel(method: &str, title: &str, held: &Cells, estimates: &[Estimate]) -> Panel {
    const MOST_POINTS: usize = 400;
    let points =
        estimates.iter().zip(held.iter()).map(|(estimate, cell)| [estimate.value, cell.value]);
    let points: Vec<[f64; 2]> = points.step_by(held.len().div_ceil(MOST_POINTS).max(1)).collect();
    let ends = points
        .iter()
        .map(|point| point[1])
        .fold([f64::MAX, f64::MIN], |[low, high], y| [low.min(y), high.max(y)]);
    let covering = |label: &str| plot::Axis { covers: ends.to_vec(), ..label.into() };
    Panel {
        title: format!("{method}: {title}"),
        x: covering("forecast"),
        y: covering("held-out value"),
        series: vec![Series { line: false, dots: true, ..Series::new(method, points) }],
        guide: Some(ends.map(|end| [end, end])),
        ..Panel::default()
    }
}

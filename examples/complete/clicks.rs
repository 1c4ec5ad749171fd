//! Clicks: scoring the rankings, and writing from the fit.

use std::time::Instant;

use subspaces::completion::{Cells, Clicks, ClicksFit};
use subspaces::{Error, io};

use crate::data::Data;
use crate::support::cells;
use crate::support::cli::Result;
use crate::support::plot::{self, Axis, Panel, Series};
use crate::support::watch;
use crate::{Arguments, Score, check_columns};

pub fn run(arguments: &Arguments, data: &Data, title: String) -> Result<Vec<Score>> {
    let Arguments { reading, rank, model, plot, .. } = arguments;
    let mut saved: Option<ClicksFit> = model.as_ref().map(io::load).transpose()?;
    if let Some(fit) = &mut saved {
        check_columns(fit.column_ids(), data)?;
        if data.numbers.is_some() {
            fit.forget(fit.row_ids().to_vec());
        }
    }
    let learn = |settings: &Clicks, cells: &Cells| -> Result<ClicksFit> {
        let Some(mut fit) = saved.clone() else {
            let fit = settings.fit_with(cells, &mut watch::steps("fitting"))?;
            watch::remark_if_unfinished("the fit", fit.report());
            return Ok(fit);
        };
        Ok(fit.update(cells).map(|()| fit)?)
    };

    let settings =
        rank.iter().copied().fold(Clicks::new().budget(reading.common.budget()), Clicks::rank);
    let methods = [("low-rank", settings), ("popular", Clicks::popular())];
    let ([shown, held], mut scores, mut series) = (data.matrix.split(), Vec::new(), Vec::new());
    for (method, settings) in &methods[..if saved.is_some() { 1 } else { 2 }] {
        let start = Instant::now();
        let (fit, seconds) = (learn(settings, &shown)?, start.elapsed().as_secs_f64());
        let ndcg = |depth: u8| match fit.ndcg(&held, depth.into()) {
            Err(Error::TooFew { .. }) => Ok(None),
            gain => gain.map(Some),
        };
        scores.push(Score { method, rank: fit.rank(), scores: [None, None, ndcg(10)?], seconds });
        if plot.is_some() {
            let point = |depth: u8| Ok([depth.into(), ndcg(depth)?.unwrap_or(f64::NAN)]);
            let points = [1, 2, 5, 10, 20].into_iter().map(point).collect::<Result<Vec<_>>>()?;
            series.push(Series { dots: true, ..Series::new(method, points) });
        }
    }
    drop((shown, held));
    if arguments.needs_whole_fit() {
        write(&learn(&settings, &data.matrix.cells)?, arguments, data)?;
    }
    if let Some(path) = plot {
        let y = Axis { covers: vec![0.0], ..("nDCG of held-out clicks".into()) };
        plot::save(
            path,
            &[Panel { title, x: "columns recommended".into(), y, series, ..Panel::default() }],
        )?;
    }
    Ok(scores)
}

fn write(fit: &ClicksFit, arguments: &Arguments, data: &Data) -> Result<()> {
    let Arguments { outputs, roles, save, .. } = arguments;
    if let Some(path) = &outputs.fill {
        let mut last = None;
        let lines = data.matrix.gaps.iter().map(|cell| {
            last.take_if(|(id, _)| *id != cell.row);
            let (_, row) = last.get_or_insert_with(|| (cell.row, fit.row(cell.row)));
            (cell.row.to_string(), data.shown(cell.column), row.score(cell.column), None)
        });
        cells::save_filled(path, lines)?;
    }
    if let Some(path) = &outputs.recommend {
        let lines = data.matrix.row_ids().into_iter().flat_map(|row| {
            let top = fit.row(row).top(roles.top()).into_iter();
            top.map(move |(column, score)| (row.to_string(), data.shown(column), score))
        });
        cells::save_recommended(path, lines)?;
    }
    Ok(save.iter().try_for_each(|path| io::save(path, fit))?)
}

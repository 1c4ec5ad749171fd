//! Summaries that each worker makes in one pass, and that then merge: sketches and cross moments.

use std::time::Instant;

use ndarray::Array2;
use subspaces::cluster::{Files, Worker};
use subspaces::estimators::CrossMoments;
use subspaces::models::ClusteredStream;
use subspaces::prelude::*;

use crate::Report;
use crate::arguments::Arguments;
use crate::support::cli::{self, Result};
use crate::support::sketches::{self, AnySketch, Components};
use crate::support::{methods, rank, reading};

/// The workers learn side by side, so the slowest sets the time.
fn merge_timed<T: Merge>(ours: &mut (T, f64), theirs: &(T, f64)) -> subspaces::Result<()> {
    ours.1 = ours.1.max(theirs.1);
    ours.0.merge(&theirs.0).map(drop)
}

fn report(results: Vec<Components>) -> Option<Report> {
    (!results.is_empty())
        .then(|| Box::new(move |_: &Arguments| sketches::print_components(&results)) as Report)
}

/// Without files, the workers share eight generated batches.
pub fn sketches(
    worker: &Worker<'_>,
    mut files: Option<&mut Files<'_>>,
    arguments: &Arguments,
) -> Result<Option<Report>> {
    let (dimension, common) =
        (files.as_ref().map_or(50, |files| files.dimension()), arguments.reading.common);
    let stream = ClusteredStream::new(50, 6, &mut cli::rng(common.seed))?.noise_sd(0.1);
    let mut seeds =
        (worker.index() as u64..8).step_by(worker.count()).map(|k| common.seed.wrapping_add(k + 1));
    files.is_none().then(|| reading::title(None));
    let mut next = || match &mut files {
        Some(files) => files
            .read(sketches::default_batch(dimension))?
            .map(|rows| Ok(rows.complete()?.x))
            .transpose(),
        None => seeds.next().map(|seed| stream.sample(2500, &mut cli::rng(seed))).transpose(),
    };
    let rank = rank::checked(arguments.model.rank, dimension)?;
    let mut running = methods::run_each(&arguments.sketches(), |&method| {
        Ok((AnySketch::new(method, dimension, rank, common.budget(), false)?, 0.0))
    })?;
    while let Some(rows) = next()? {
        for (_, (sketch, seconds)) in &mut running {
            let start = Instant::now();
            sketch.get().update_batch(Batch::new(&rows)?)?;
            *seconds += start.elapsed().as_secs_f64();
        }
    }
    let mut results = Vec::new();
    for (name, own) in running {
        if let Some((mut sketch, seconds)) = worker.reduce(own, merge_timed)? {
            results.push(Components::of(
                name,
                &sketch.get().pca(rank)?,
                sketch.get().error_bound(),
                seconds,
            ));
        }
    }
    Ok(report(results))
}

pub fn cross_moments(
    worker: &Worker<'_>,
    files: &mut Files<'_>,
    arguments: &Arguments,
) -> Result<Option<Report>> {
    let (model, dimension, mut seconds) = (&arguments.model, files.dimension(), 0.0);
    let settings = CrossMoments::new(rank::checked(model.rank, dimension)?);
    let mut sums = settings.budget(arguments.reading.common.budget()).accumulator(dimension)?;
    files.deliver(model.task(), |sheet| {
        let (y, ids, rows) =
            (sheet.numbers(&model.target)?, sheet.ids(model.task())?, sheet.to_rows()?.complete()?);
        let known: Vec<usize> = (0..y.len()).filter(|&i| !y[i].is_nan()).collect();
        let x: Array2<f64> = rows.x.select(ndarray::Axis(0), &known);
        let start = Instant::now();
        sums.update(x, Vec::from_iter(known.iter().map(|&i| y[i])), known.iter().map(|&i| ids[i]))?;
        seconds += start.elapsed().as_secs_f64();
        Ok(())
    })?;
    // No other worker has rows of these tasks, so only d x d numbers need to travel.
    sums.close_tasks();
    let Some((sums, seconds)) = worker.reduce((sums, seconds), merge_timed)? else {
        return Ok(None);
    };
    let (method, variances) = ("cross-moments".to_owned(), sums.fit()?.eigenvalues().to_vec());
    Ok(report(vec![Components { method, variances, ratios: None, error_bound: None, seconds }]))
}

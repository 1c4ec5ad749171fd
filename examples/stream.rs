//! Runs online learners over a file, one row a round.

mod support {
    pub mod axis;
    pub mod cli;
    pub mod learners;
    pub mod methods;
    pub mod plot;
    pub mod progress;
    pub mod rank;
    pub mod reading;
}

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ndarray::{Array2, aview_mut1};
use subspaces::geometry::SparseBatch;
use subspaces::io::{self, Triplets};
use subspaces::models::SwitchingStream;
use subspaces::prelude::*;

use support::cli::{self, Result, number};
use support::learners::{self, Method, Played, Settings};
use support::reading::{self, Reading};
use support::{methods, plot, rank};

/// Charges each learner the squared distance from every row to the subspace that it chose before
#[derive(clap::Parser)]
#[command(name = "stream")]
struct Arguments {
    /// A CSV, NPY or Matrix Market file, or - for standard input; an empty cell or NaN is a missing entry [default: generated data]
    file: Option<PathBuf>,
    /// The rank [default: min(5, columns - 1)]
    #[arg(long, value_name = "K")]
    rank: Option<usize>,
    /// Scale each row to length 1
    #[arg(long)]
    unit: bool,
    /// Centre and scale each column by its own past. The first 20 rows cost 0, and only the loss is
    /// given, in standard units
    #[arg(long)]
    standardize: bool,
    /// Write row,loss from row 1: for portfolio if it runs, and otherwise for the first method
    #[arg(long, value_name = "OUT.csv")]
    scores: Option<PathBuf>,
    /// The methods to compare [default: all]
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    method: Vec<Method>,
    /// Draw the cumulative losses
    #[arg(long, value_name = "F.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

fn generate(reading: &Reading) -> Result<Array2<f64>> {
    const DIMENSION: usize = 30;
    let (rng, count) = (&mut cli::rng(reading.common.seed), reading.rows.unwrap_or(3000));
    io::check_room(reading.common.budget(), count, 8 * DIMENSION)?;
    Ok(SwitchingStream::new(DIMENSION, 5, 1000, rng)?.sample(count, rng)?)
}

fn sparse_batch(Triplets { shape, mut entries, .. }: Triplets, unit: bool) -> Result<SparseBatch> {
    for row in entries.chunk_by_mut(|a, b| a.0 == b.0).filter(|_| unit) {
        let mut values: Vec<f64> = row.iter().map(|entry| entry.2).collect();
        learners::make_unit(aview_mut1(&mut values));
        row.iter_mut().zip(values).for_each(|(entry, value)| entry.2 = value);
    }
    Ok(SparseBatch::from_triplets(shape.0, shape.1, entries)?)
}

fn save_scores(path: &Path, results: &[(String, Played)]) -> Result<()> {
    let portfolio = methods::name(&Method::Portfolio);
    let (name, played) = results.iter().find(|(name, _)| *name == portfolio).unwrap_or(&results[0]);
    let lines =
        (1u64..).zip(&played.losses).map(|(row, &loss)| vec![row.to_string(), number(loss)]);
    cli::write_table(Some(path), ["row", "loss"], lines)?;
    cli::remark(format!("{}: the losses of {name}", path.display()));
    Ok(())
}

fn run(arguments: Arguments) -> Result<()> {
    let Arguments { file, unit, standardize, scores, plot, reading, .. } = &arguments;
    io::check_outputs(file, plot.iter().chain(scores))?;
    let title = reading::title(file.as_deref());
    let (mut dense, mut sparse, mut places) = (Array2::zeros((0, 0)), None, None);
    if let Some(path) = file {
        let mut source = reading.reader().empty_rows(true).open(path)?;
        match source.read_triplets(usize::MAX) {
            Some(triplets) => sparse = Some(sparse_batch(triplets, *unit)?),
            None => (dense, places) = source.read_all().map(|rows| (rows.x, Some(rows.aside)))?,
        }
        source.remarks().into_iter().for_each(cli::remark);
    } else {
        dense = generate(reading)?;
    }
    dense.rows_mut().into_iter().filter(|_| *unit).for_each(learners::make_unit);
    let batch = sparse.as_ref().map_or_else(|| Batch::with_gaps(&dense), Batch::new)?;

    let rank = rank::checked(arguments.rank, batch.dimension())?;
    let settings = Settings { rank, common: reading.common, standardize: *standardize };
    let locate = |i: usize| {
        places.as_ref().map_or(format!("{title}, row {}", i + 1), |sheet| sheet.place(i))
    };
    let results =
        methods::run_each(&arguments.method, |method| method.play(batch, settings, locate))?;
    // Standard units change from row to row, so no fixed subspace of the file's rows compares.
    let best = (!standardize).then(|| learners::best_fixed_losses(batch, rank)).flatten();

    scores.iter().try_for_each(|path| save_scores(path, &results))?;
    if let Some(path) = plot {
        plot::save(
            path,
            &[learners::panel(format!("{title}, rank {rank}"), &results, best.as_ref())],
        )?;
    }
    let best: Option<f64> = best.map(|losses| losses.iter().sum());
    let lines = results.into_iter().map(|(name, played)| {
        let regret = best.map(|best| played.loss() - best);
        let bound = best.zip(played.bound).map(|(best, bound)| bound.regret(best));
        let numbers = [Some(played.loss()), best, regret, bound, Some(played.seconds)].map(number);
        [name, rank.to_string(), batch.len().to_string()].into_iter().chain(numbers).collect()
    });
    cli::write_table(
        None,
        "method,rank,rows,loss,best_fixed_loss,regret,bound,seconds".split(','),
        lines,
    )
}

fn main() -> ExitCode {
    cli::main(run)
}

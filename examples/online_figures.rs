//! The experiments of "Online Low-Rank Approximation via Adaptive Spherical Partitioning".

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

use std::path::PathBuf;
use std::process::ExitCode;

use ndarray::Array2;
use subspaces::models::{ClusteredStream, PlanarStream};
use subspaces::{io, prelude::*};

use support::cli::{self, Result, number};
use support::learners::{self, Method, Settings};
use support::reading::{self, Reading};
use support::{methods, plot, rank};

/// Runs the paper's planar and clustered streams, and then each file, with rows of length 1
#[derive(clap::Parser)]
#[command(name = "online_figures")]
struct Arguments {
    /// CSV or NPY files, or - for standard input, such as MNIST on 50 axes and the credit card data
    files: Vec<PathBuf>,
    /// The rank [default: min(5, columns - 1)]. The generated streams have 5 columns, and are
    /// skipped above that; the paper uses 2 for them and 10 to 20 for the files
    #[arg(long, value_name = "K")]
    rank: Option<usize>,
    /// The methods to compare
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "fixed,leader,hrd")]
    method: Vec<Method>,
    /// Draw the cumulative losses
    #[arg(long, value_name = "F.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

/// The dimension of the paper's generated streams.
const DIMENSION: usize = 5;

fn streams(
    Arguments { files, rank, reading, .. }: &Arguments,
) -> Result<Vec<(String, Array2<f64>)>> {
    let (rng, rows, mut streams) =
        (&mut cli::rng(reading.common.seed), reading.rows.unwrap_or(1000), Vec::new());
    if files.is_empty() || rank.is_none_or(|rank| rank <= DIMENSION) {
        io::check_room(reading.common.budget(), rows, 2 * 8 * DIMENSION)?;
        streams.push(("planar".to_owned(), PlanarStream::new(DIMENSION)?.sample(rows, rng)?));
        streams.push((
            "clustered".to_owned(),
            ClusteredStream::new(DIMENSION, 3, rng)?.sample(rows, rng)?,
        ));
    } else {
        cli::remark(format!(
            "skipped the generated streams: the rank exceeds their {DIMENSION} columns"
        ));
    }
    files.is_empty().then(|| reading::title(None));
    for path in files {
        let mut source = reading.reader().empty_rows(true).open(path)?;
        let mut rows = source.read_all()?.x;
        source.remarks().into_iter().for_each(cli::remark);
        rows.rows_mut().into_iter().for_each(learners::make_unit);
        streams.push((reading::title(Some(path)), rows));
    }
    Ok(streams)
}

fn run(arguments: Arguments) -> Result<()> {
    io::check_outputs(&arguments.files, &arguments.plot)?;
    let (mut lines, mut panels) = (Vec::new(), Vec::new());
    for (stream, rows) in streams(&arguments)? {
        let batch = Batch::with_gaps(&rows)?;
        let rank = rank::checked(arguments.rank, batch.dimension())
            .map_err(|error| format!("{stream}: {error}"))?;
        let settings = Settings { rank, common: arguments.reading.common, standardize: false };
        let play =
            |method: &Method| method.play(batch, settings, |i| format!("{stream}, row {}", i + 1));
        let (baseline, results) =
            (play(&Method::Fixed)?.loss(), methods::run_each(&arguments.method, play)?);
        let best = learners::best_fixed_losses(batch, rank);
        for (name, played) in &results {
            let improvement = (baseline > 0.0).then(|| 1.0 - played.loss() / baseline);
            let best = best.as_ref().map(|losses| losses.iter().sum());
            let bound = best.zip(played.bound).map(|(best, bound)| bound.regret(best));
            let numbers =
                [Some(played.loss()), best, improvement, bound, Some(played.seconds)].map(number);
            lines.push(
                [stream.clone(), name.clone(), rank.to_string()]
                    .into_iter()
                    .chain(numbers)
                    .collect(),
            );
        }
        panels.push(learners::panel(format!("{stream}, rank {rank}"), &results, best.as_ref()));
    }
    arguments.plot.iter().try_for_each(|path| plot::save(path, &panels))?;
    cli::write_table(
        None,
        "stream,method,rank,loss,best_fixed_loss,improvement,bound,seconds".split(','),
        lines,
    )
}

fn main() -> ExitCode {
    cli::main(run)
}

//! Fills the gaps of a table, or recommends from ratings or clicks.

mod clicks;
mod data;
mod values;
#[path = "../support"]
mod support {
    pub mod axis;
    pub mod bars;
    pub mod cells;
    pub mod cli;
    pub mod plot;
    pub mod progress;
    pub mod reading;
    pub mod watch;
    pub mod wide_bars;
}

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use subspaces::completion::Id;
use subspaces::io;

use data::Data;
use support::cells::{Outputs, Roles};
use support::cli::{self, Result, number};
use support::reading::{self, Reading};

/// Fits a low-rank model to a matrix with gaps, and scores it on held-out cells beside a baseline
#[derive(clap::Parser)]
#[command(name = "complete")]
struct Arguments {
    /// A wide table with gaps, a long table, or a Matrix Market file; - is standard input
    /// [default: generated data]
    file: Option<PathBuf>,
    #[command(flatten)]
    roles: Roles,
    /// A line is an event, and an absent cell a weak no. --value is then optional, and counts events
    #[arg(long, conflicts_with_all = ["sd", "robust"])]
    clicks: bool,
    /// The number of components [default: found]
    #[arg(long, value_name = "K")]
    rank: Option<usize>,
    #[command(flatten)]
    outputs: Outputs,
    /// Save the fit of all cells
    #[arg(long, value_name = "F")]
    save: Option<PathBuf>,
    /// Add the file's cells to this saved fit, with no refit. A wide table's rows are then new, and
    /// its columns are matched by name. Only --test lines are scored
    #[arg(long, value_name = "F", requires = "file", conflicts_with_all = ["rank", "robust"])]
    model: Option<PathBuf>,
    /// Draw the scores on the held-out cells
    #[arg(long, value_name = "F.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

impl Arguments {
    fn needs_whole_fit(&self) -> bool {
        self.outputs.fill.is_some() || self.outputs.recommend.is_some() || self.save.is_some()
    }
}

/// A line of the table.
struct Score {
    method: &'static str,
    rank: usize,
    /// `rmse`, `coverage90` and `ndcg10`.
    scores: [Option<f64>; 3],
    seconds: f64,
}

/// A column that the saved fit lacks is learned from the file alone, so a slip in a name matters.
fn check_columns(saved: &[Id], data: &Data) -> Result<()> {
    let (saved, own): (HashSet<&Id>, _) = (saved.iter().collect(), data.matrix.cells.column_ids());
    let new: Vec<&Id> = own.iter().filter(|id| !saved.contains(id)).collect();
    match new.first() {
        Some(id) if new.len() == own.len() && data.numbers.is_some() => {
            return Err(
                format!("the saved fit has none of the table's columns, such as \"{id}\"").into()
            );
        }
        Some(id) => cli::remark(format!(
            "columns that are new to the saved fit: {}, such as \"{id}\"",
            new.len()
        )),
        None => {}
    }
    Ok(())
}

fn run(arguments: Arguments) -> Result<()> {
    let Arguments { file, roles, outputs, save, model, plot, .. } = &arguments;
    if roles.row.is_some() && roles.value.is_none() && !arguments.clicks {
        return Err("a long table needs --value, or --clicks if its lines are events".into());
    } else if roles.top.is_some() && outputs.recommend.is_none() {
        return Err("--top needs --recommend, the file to write to".into());
    } else if file.is_none() && (roles.row.is_some() || roles.sd.is_some()) {
        return Err("--row and --sd describe a file, and none was named".into());
    }
    let bars = roles.sd.as_ref().filter(|_| roles.row.is_none()).map(PathBuf::from);
    let written = [&outputs.fill, &outputs.recommend, save, plot];
    io::check_outputs([file, model, &bars].into_iter().flatten(), written.into_iter().flatten())?;
    let (title, data) = (reading::title(file.as_deref()), Data::of(&arguments)?);
    if plot.is_some() && !data.matrix.marks.contains(&true) {
        return Err(
            "--plot draws the scored cells, and there are none; mark some with --test".into()
        );
    }
    let run = if arguments.clicks { clicks::run } else { values::run };
    let lines = run(&arguments, &data, title)?.into_iter().map(
        |Score { method, rank, scores, seconds }| {
            let start = [method.to_owned(), rank.to_string()];
            start.into_iter().chain(scores.map(number)).chain([number(seconds)]).collect()
        },
    );
    cli::write_table(None, "method,rank,rmse,coverage90,ndcg10,seconds".split(','), lines)
}

fn main() -> ExitCode {
    cli::main(run)
}

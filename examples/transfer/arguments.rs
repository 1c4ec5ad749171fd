//! The command line.

use std::path::PathBuf;

use crate::support::cli::{self, Result};
use crate::support::model::Model;
use crate::support::reading::Reading;

/// Learns from four tasks in five, and predicts each fifth task from a few of its rows
#[derive(clap::Parser)]
#[command(name = "transfer")]
pub struct Arguments {
    /// A CSV file with a task column, a target column and features, or - for standard input [default: generated data]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub model: Model,
    /// The most rows that a held-out task shows
    #[arg(long, value_name = "M", default_value_t = 8)]
    pub shots: usize,
    /// The methods to compare [default: all]
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    pub method: Vec<Method>,
    /// Fit on all rows that have a target, and write row,task,prediction,lower90,upper90,sd,known
    /// for those that have none. `row` counts data rows from 1, and `known` is 0 for a task with no
    /// row to learn from. For `binary`, the prediction is the chance of a yes; unless the yes is 1,
    /// a last column such as p=ja repeats it. For `ordinal`, it is the mean answer, and a column
    /// p=LEVEL has each answer's chance. Uses random-effects, unless --method names just one other
    #[arg(long, value_name = "OUT.csv", requires = "file")]
    pub predict: Option<PathBuf>,
    /// Fit on all rows that have a target, write term,mean,se,sd,df,p, and print the summary on
    /// stderr. `sd` is how much tasks, levels or rows differ. Each grouping, each of its slopes and
    /// each cut of `ordinal` has a row. For counts and trials, the sd of (noise) is the root of the
    /// dispersion
    #[arg(long, value_name = "OUT.csv")]
    pub summary: Option<PathBuf>,
    /// Fit on all rows that have a target, and save the fit
    #[arg(long, value_name = "F")]
    pub save: Option<PathBuf>,
    /// Take a saved fit for --predict or --summary, with no refit. It remembers its columns. All
    /// rows are forecast, or if some targets are empty, those
    #[arg(long = "model", value_name = "F", conflicts_with_all = ["save", "plot", "ahead", "method", "rank", "spread", "shared", "family", "factor", "slopes", "reml", "curves", "scale", "season", "no_drift", "yes", "order"])]
    pub saved: Option<PathBuf>,
    /// The probability of the intervals that --predict writes, which also names their columns
    #[arg(long, value_name = "P", default_value_t = 0.9)]
    pub level: f64,
    /// For `count`: forecast a row that has no exposure as a rate, the count for an exposure of 1
    #[arg(long, requires = "predict")]
    pub rate: bool,
    /// Score the last H rows of every task that has more [default with --time: as many as it has to
    /// forecast, or else a tenth, and at most half]
    #[arg(long, value_name = "H", requires = "time", value_parser = cli::positive)]
    pub ahead: Option<usize>,
    /// Draw each method's error, and for random-effects its effects, curves, seasons and forecasts
    #[arg(long, value_name = "F.svg")]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Method {
    Alone,
    Pooled,
    Moments,
    Landscape,
    CrossMoments,
    ReducedRank,
    RandomEffects,
    LastValue,
    SeasonalNaive,
}

impl Method {
    /// Whether it repeats a task's own rows, and fits nothing.
    pub fn is_naive(self) -> bool {
        matches!(self, Self::LastValue | Self::SeasonalNaive)
    }
}

impl Arguments {
    /// Refuses flags that do not go together.
    pub fn check(&self) -> Result<()> {
        if self.model.time.is_none() && self.method.iter().any(|method| method.is_naive()) {
            return Err("last-value and seasonal-naive need --time".into());
        }
        if self.rate && self.saved.is_none() && self.model.exposure.is_none() {
            return Err("--rate needs --exposure".into());
        }
        if !(self.level > 0.0 && self.level < 1.0) {
            return Err("--level must be between 0 and 1, as in 0.95".into());
        }
        if self.file.is_none()
            && let Some((flag, _)) = self.model.roles(false).get(1)
        {
            return Err(format!("{flag} needs a file").into());
        }
        match self.saved {
            Some(_) if self.predict.is_none() && self.summary.is_none() => {
                Err("--model needs --predict or --summary".into())
            }
            Some(_) => Ok(()),
            None => self.model.check(),
        }
    }
}

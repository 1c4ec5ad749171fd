//! The command line.

use std::path::PathBuf;

use subspaces::models::Family;

use crate::support::cli;
use crate::support::effects::{Form, Kind};
use crate::support::reading::Reading;

/// Learns from four tasks in five, and predicts each fifth task from a few of its rows
#[derive(clap::Parser)]
#[command(name = "transfer")]
pub struct Arguments {
    /// A CSV file with a task column, a target column and features, or - for standard input [default: generated data]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub columns: Columns,
    /// The rank [default: min(5, features - 1); random-effects chooses its own]
    #[arg(long, value_name = "K")]
    pub rank: Option<usize>,
    /// The most rows that a held-out task shows
    #[arg(long, value_name = "M", default_value_t = 8)]
    pub shots: usize,
    /// The methods to compare [default: all]
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    pub method: Vec<Method>,
    /// Fit on all rows that have a target, and write forecasts for those that have none. Uses
    /// random-effects, unless --method names just one other
    #[arg(long, value_name = "OUT.csv", requires = "file")]
    pub predict: Option<PathBuf>,
    /// Fit on all rows that have a target, write each effect, and print the summary on stderr
    #[arg(long, value_name = "OUT.csv")]
    pub summary: Option<PathBuf>,
    /// The kind of target. `binary` takes any two values, and the later in sort order is yes
    #[arg(long, default_value = "gaussian", ignore_case = true)]
    pub family: Kind,
    /// Fit on all rows that have a target, and save the fit
    #[arg(long, value_name = "F")]
    pub save: Option<PathBuf>,
    /// Forecast from a saved fit, with no refit and no need of a target column
    #[arg(long, value_name = "F", conflicts_with_all = ["save", "plot", "ahead", "method", "rank", "spread", "shared"])]
    pub model: Option<PathBuf>,
    /// The probability of the intervals that --predict writes
    #[arg(long, value_name = "P", default_value_t = 0.9)]
    pub level: f64,
    /// Do not let levels drift; --time still orders the rows, and is a feature
    #[arg(long, requires = "time")]
    pub no_drift: bool,
    /// Score the last H rows of every task, in place of holding out tasks
    #[arg(long, value_name = "H", requires = "time", value_parser = cli::positive)]
    pub ahead: Option<usize>,
    /// For random-effects: columns that have one slope for all tasks, or `all`
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    pub shared: Vec<String>,
    /// For random-effects: how tasks differ outside the shared directions [default: chosen]
    #[arg(long, ignore_case = true)]
    pub spread: Option<Form>,
    /// Draw each method's error, and for random-effects each task's effects
    #[arg(long, value_name = "F.svg")]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub reading: Reading,
}

/// The columns that have a role. A saved fit remembers them.
#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
pub struct Columns {
    /// The column of task ids
    #[arg(long, value_name = "COL", default_value = "task")]
    pub task: String,
    /// The column to predict
    #[arg(long, value_name = "COL", default_value = "y")]
    pub target: String,
    /// The column of row weights
    #[arg(long, value_name = "COL", requires = "file")]
    pub weights: Option<String>,
    /// For `count`: the column that each expected count is in proportion to
    #[arg(long, value_name = "COL", requires = "file")]
    pub exposure: Option<String>,
    /// For `binary`: the column of trials, of which the target counts the successes
    #[arg(long, value_name = "COL", requires = "file")]
    pub trials: Option<String>,
    /// Columns that are categories, though they hold numbers
    #[arg(long, value_name = "COL", value_delimiter = ',', requires = "file")]
    pub category: Vec<String>,
    /// A second grouping column, with one shrunk effect for each level
    #[arg(long, value_name = "COL", requires = "file")]
    pub factor: Option<String>,
    /// A column of numbers or dates that orders each task's rows. random-effects then lets levels drift
    #[arg(long, value_name = "COL", requires = "file")]
    pub time: Option<String>,
}

impl Columns {
    /// Each flag that is given, with its column.
    pub fn roles(&self, with_target: bool) -> Vec<(&'static str, &str)> {
        let roles = [
            ("--task", Some(&self.task)),
            ("--target", with_target.then_some(&self.target)),
            ("--weights", self.weights.as_ref()),
            ("--exposure", self.exposure.as_ref()),
            ("--trials", self.trials.as_ref()),
            ("--factor", self.factor.as_ref()),
            ("--time", self.time.as_ref()),
        ];
        roles.into_iter().filter_map(|(flag, name)| Some((flag, &name?[..]))).collect()
    }

    /// For forecasts from a saved fit: its columns, but for those that a flag names anew.
    pub fn recall(&mut self, saved: Option<Self>) {
        (self.weights, self.trials, self.category) = (None, None, Vec::new());
        let Some(saved) = saved else { return };
        (self.task == "task").then(|| self.task = saved.task);
        (self.target == "y").then(|| self.target = saved.target);
        self.exposure = self.exposure.take().or(saved.exposure);
        self.time = self.time.take().or(saved.time);
    }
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
}

impl Arguments {
    pub fn family(&self) -> Family {
        self.family.family()
    }

    pub fn wants_drift(&self) -> bool {
        self.columns.time.is_some() && !self.no_drift
    }

    pub fn can_drift(&self) -> bool {
        self.family == Kind::Gaussian && self.columns.factor.is_none()
    }

    /// Refuses flags that do not go together.
    pub fn check(&self) -> Result<(), &'static str> {
        if self.ahead.is_none() && self.method.contains(&Method::LastValue) {
            return Err("last-value needs --time and --ahead");
        }
        if !(self.level > 0.0 && self.level < 1.0) {
            return Err("--level must be between 0 and 1, as in 0.95");
        }
        match self.model {
            Some(_) if self.predict.is_none() && self.summary.is_none() => {
                Err("--model needs --predict or --summary")
            }
            Some(_) => Ok(()),
            None => {
                self.family.check(self.columns.exposure.as_deref(), self.columns.trials.as_deref())
            }
        }
    }
}

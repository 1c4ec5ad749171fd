//! The flags that say which model of a table to fit.

use std::collections::HashMap;

use subspaces::io::{Reader, Sheet};
use subspaces::prelude::*;

use super::cli::Result;
use super::effects::{Form, Kind};
use super::reading::Reading;

/// A saved fit remembers them, and all processes of a cluster must agree on them.
#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
pub struct Model {
    /// The column of task ids [default for a table of tasks: task]
    #[arg(long, value_name = "COL")]
    pub task: Option<String>,
    /// The column to predict
    #[arg(long, value_name = "COL", default_value = "y")]
    pub target: String,
    /// The column of row weights
    #[arg(long, value_name = "COL")]
    pub weights: Option<String>,
    /// For `count`: the column that each expected count is in proportion to
    #[arg(long, value_name = "COL")]
    pub exposure: Option<String>,
    /// For `binary`: the column of trials, of which the target counts the successes
    #[arg(long, value_name = "COL")]
    pub trials: Option<String>,
    /// Columns that are categories, though they hold numbers
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    pub category: Vec<String>,
    /// A second grouping column, with one shrunk effect for each level
    #[arg(long, value_name = "COL")]
    pub factor: Option<String>,
    /// A column of numbers or dates that orders each task's rows. random-effects then lets levels drift
    #[arg(long, value_name = "COL")]
    pub time: Option<String>,
    /// The kind of target. `binary` takes any two values, and the later in sort order is yes
    #[arg(long, default_value = "gaussian", ignore_case = true)]
    pub family: Kind,
    /// The rank [default: min(5, features - 1); random-effects chooses its own]
    #[arg(long, value_name = "K")]
    pub rank: Option<usize>,
    /// For random-effects: how tasks differ outside the shared directions [default: chosen]
    #[arg(long, ignore_case = true)]
    pub spread: Option<Form>,
    /// For random-effects: columns that have one slope for all tasks, or `all`
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    pub shared: Vec<String>,
    /// Do not let levels drift; --time still orders the rows, and is a feature
    #[arg(long, requires = "time")]
    pub no_drift: bool,
}

impl Model {
    pub fn task(&self) -> &str {
        self.task.as_deref().unwrap_or("task")
    }

    /// Each flag that gives a column a role, with that column.
    pub fn roles(&self, with_target: bool) -> Vec<(&'static str, &str)> {
        let roles = [
            ("--task", Some(self.task())),
            ("--target", with_target.then_some(&self.target[..])),
            ("--weights", self.weights.as_deref()),
            ("--exposure", self.exposure.as_deref()),
            ("--trials", self.trials.as_deref()),
            ("--factor", self.factor.as_deref()),
            ("--time", self.time.as_deref()),
        ];
        roles.into_iter().filter_map(|(flag, name)| Some((flag, name?))).collect()
    }

    /// Refuses flags that do not go together.
    pub fn check(&self) -> Result<()> {
        Ok(self.family.check(self.exposure.as_deref(), self.trials.as_deref())?)
    }

    pub fn reader(&self, reading: &Reading, with_target: bool) -> Reader {
        reading
            .reader()
            .aside(self.roles(with_target).iter().map(|role| role.1))
            .category(&self.category)
    }

    /// The flag of each column that has one, by the file's name for it. No two may name the same.
    pub fn flags(&self, sheet: &Sheet) -> Result<HashMap<String, &'static str>> {
        let mut flags = HashMap::new();
        let categories = self.category.iter().map(|name| ("--category", &name[..]));
        for (flag, name) in self.roles(true).into_iter().chain(categories) {
            match flags.insert(sheet.name(name)?, flag) {
                Some("--time" | "--category") if flag == "--category" => {}
                Some(other) => {
                    return Err(format!("{other} and {flag} name the same column").into());
                }
                None => {}
            }
        }
        Ok(flags)
    }

    pub fn can_drift(&self) -> bool {
        self.family == Kind::Gaussian && self.factor.is_none()
    }

    /// The settings of random-effects, for tasks that came from this sheet, if from any.
    pub fn settings(
        &self,
        tasks: &Tasks,
        sheet: Option<&Sheet>,
        reading: &Reading,
    ) -> Result<RandomEffects> {
        let mut shared = Vec::new();
        for name in &self.shared {
            let column = sheet.and_then(|sheet| sheet.name(name).ok()).zip(tasks.schema());
            match column.and_then(|(name, schema)| schema.features_of(&name).ok()) {
                Some(features) => shared.extend(features),
                None if name.eq_ignore_ascii_case("all") => shared.extend(0..tasks.dimension()),
                None => return Err(format!("--shared: no feature is named {name:?}").into()),
            }
        }
        let settings =
            RandomEffects::new().family(self.family.family()).budget(reading.common.budget());
        let settings = settings
            .shared_only(shared)
            .drift(self.time.is_some() && !self.no_drift && self.can_drift());
        let settings = self.rank.into_iter().fold(settings, RandomEffects::rank);
        Ok(self.spread.map(Form::spread).into_iter().fold(settings, RandomEffects::spread))
    }
}

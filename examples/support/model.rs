//! The flags that say which model of a table to fit.

use std::collections::HashMap;

use subspaces::io::{Reader, Sheet};
use subspaces::prelude::*;

use super::cli::Result;
use super::effects::{Curves, Form, Kind, Scaling};
use super::reading::Reading;

/// A saved fit remembers them, and all processes of a cluster must agree on them.
#[derive(clap::Args, serde::Serialize)]
pub struct Model {
    /// The column of task ids [default for a table of tasks: task]
    #[arg(long, value_name = "COL")]
    pub task: Option<String>,
    /// The column to predict
    #[arg(long, value_name = "COL", default_value = "y")]
    pub target: String,
    /// The column of row weights. A row of weight 0 counts for nothing
    #[arg(long, value_name = "COL")]
    pub weights: Option<String>,
    /// For `count`: the column that each expected count is in proportion to
    #[arg(long, value_name = "COL")]
    pub exposure: Option<String>,
    /// For `binary`: the column of trials, of which the target counts the successes. The RMSE is
    /// then in successes. --predict describes one trial, so a row to forecast needs none
    #[arg(long, value_name = "COL")]
    pub trials: Option<String>,
    /// Columns that are categories, though they hold numbers
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    pub category: Vec<String>,
    /// Further grouping columns, with one shrunk effect for each level
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    pub factor: Vec<String>,
    /// Columns whose slopes also vary with a grouping
    #[arg(long, value_name = "FACTOR:COL,...", value_delimiter = ',')]
    pub slopes: Vec<String>,
    /// A column of numbers or dates that orders each task's rows. random-effects then looks for drift and seasons
    #[arg(long, value_name = "COL")]
    pub time: Option<String>,
    /// The kind of target. `binary` takes any two values, and `ordinal` ordered answers
    #[arg(long, default_value = "gaussian", ignore_case = true)]
    pub family: Kind,
    /// For `binary`: the target that is yes [default: the later in sort order]
    #[arg(long, value_name = "VALUE", conflicts_with = "trials", allow_hyphen_values = true)]
    pub yes: Option<String>,
    /// For `ordinal`: answers that are words, from the lowest. They count as 1, 2, ...
    #[arg(long, value_name = "VALUE,...", value_delimiter = ',')]
    pub order: Vec<String>,
    /// The rank [default: min(5, features - 1); random-effects chooses its own]
    #[arg(long, value_name = "K")]
    pub rank: Option<usize>,
    /// For random-effects: how tasks differ outside the shared directions [default: chosen]
    #[arg(long, ignore_case = true)]
    pub spread: Option<Form>,
    /// For random-effects: columns that have one slope for all tasks, or `all`
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    pub shared: Vec<String>,
    /// For random-effects: the restricted likelihood, for a fit whose rank and spread are fixed
    #[arg(long)]
    pub reml: bool,
    /// For random-effects: whether effects may bend and interact [default: auto, unless the rank and spread are fixed]
    #[arg(long, ignore_case = true)]
    pub curves: Option<Curves>,
    /// For random-effects: the scale of a target that is never negative [default: auto, unless the rank and spread are fixed]
    #[arg(long, ignore_case = true)]
    pub scale: Option<Scaling>,
    /// Periods, in the usual steps between a task's rows, such as 12 for months; or `none` [default: found]
    #[arg(long, value_name = "P,...", requires = "time", value_parser = periods, allow_hyphen_values = true)]
    pub season: Option<Periods>,
    /// Do not let levels drift; --time still orders the rows, and is a feature
    #[arg(long, requires = "time")]
    pub no_drift: bool,
}

/// Under this name, clap takes the list as one value.
type Periods = Vec<f64>;

fn periods(text: &str) -> Result<Periods> {
    let period = |word: &str| match word.trim().parse::<f64>() {
        Ok(period) if period >= 2.0 && period.is_finite() => Ok(period),
        _ => Err("a period must be positive, and at least 2 steps for the times to show it".into()),
    };
    if text.eq_ignore_ascii_case("none") {
        Ok(Vec::new())
    } else {
        text.split(',').map(period).collect()
    }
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
            ("--time", self.time.as_deref()),
        ];
        let factors = self.factor.iter().map(|name| ("--factor", &name[..]));
        roles.into_iter().filter_map(|(flag, name)| Some((flag, name?))).chain(factors).collect()
    }

    /// Refuses flags that do not go together.
    pub fn check(&self) -> Result<()> {
        let needs = [
            (self.exposure.is_some(), Kind::Count, "--exposure needs --family count"),
            (self.trials.is_some(), Kind::Binary, "--trials needs --family binary"),
            (self.yes.is_some(), Kind::Binary, "--yes needs --family binary"),
            (!self.order.is_empty(), Kind::Ordinal, "--order needs --family ordinal"),
        ];
        match needs.into_iter().find(|(is_given, family, _)| *is_given && self.family != *family) {
            Some((.., problem)) => Err(problem.into()),
            None => Ok(()),
        }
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
                Some(other) if other == flag => {
                    return Err(format!("{flag} names {name:?} twice").into());
                }
                Some(other) => {
                    return Err(format!("{other} and {flag} name the same column").into());
                }
                None => {}
            }
        }
        Ok(flags)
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
        let mut settings =
            RandomEffects::new().family(self.family.family()).budget(reading.common.budget());
        for pair in &self.slopes {
            // Either name may hold a colon of its own.
            let names = |(at, _): (usize, _)| {
                Some((sheet?.name(&pair[..at]).ok()?, sheet?.name(&pair[at + 1..]).ok()?))
            };
            let Some((factor, column)) = pair.match_indices(':').find_map(names) else {
                return Err(format!(
                    "--slopes: {pair:?} is not FACTOR:COL, with two columns of the table"
                )
                .into());
            };
            settings = settings.slope(&factor, &column);
        }
        let settings = settings.shared_only(shared).drift(self.time.is_some() && !self.no_drift);
        let settings = self.rank.into_iter().fold(settings, RandomEffects::rank);
        let settings =
            self.spread.map(Form::spread).into_iter().fold(settings, RandomEffects::spread);
        let settings = self.reml.then_some(true).into_iter().fold(settings, RandomEffects::reml);
        let curves = self.curves.map(|curves| curves == Curves::Auto);
        let settings = curves.into_iter().fold(settings, RandomEffects::curves);
        let settings =
            self.scale.map(Scaling::scale).into_iter().fold(settings, RandomEffects::scale);
        Ok(self.season.clone().into_iter().fold(settings, RandomEffects::seasons))
    }
}

//! The tasks, from a file or generated, and the rows for a saved fit to forecast.

use subspaces::io::{self, Column, Sheet};
use subspaces::models::{GaussianTasks, Schema, TaskSizes};
use subspaces::prelude::*;

use crate::arguments::Arguments;
use crate::support::cli::{self, Result};
use crate::support::effects::Kind;
use crate::support::model::Model;
use crate::support::table::{File, Open};

pub struct Data<'a> {
    /// The rows that have a target.
    pub tasks: Tasks,
    pub file: Option<File<'a>>,
    /// The settings of random-effects.
    pub settings: RandomEffects,
}

impl<'a> Data<'a> {
    pub fn new(sheet: Option<&'a Sheet>, arguments: &Arguments) -> Result<Self> {
        let Arguments { model, reading, predict, rate, .. } = arguments;
        let open = Open { are_forecast: predict.is_some(), may_be_rates: *rate };
        let file = sheet.map(|sheet| File::to_fit(sheet, model, open, &())).transpose()?;
        let tasks = match &file {
            Some(file) => {
                file.tasks(model, &())?.ok_or("every row that has a target has a weight of 0")?
            }
            None => generate(arguments)?,
        };
        Ok(Self { settings: model.settings(&tasks, sheet, reading)?, tasks, file })
    }
}

fn generate(Arguments { model, reading, .. }: &Arguments) -> Result<Tasks> {
    io::check_room(reading.common.budget(), reading.rows.unwrap_or(0), 8 * 21)?;
    let rng = &mut cli::rng(reading.common.seed);
    let population = GaussianTasks::new(Subspace::random(20, 3, rng)?)
        .noise_sd(0.5)
        .family(model.family.family());
    let population = population.signal_sd(if model.family == Kind::Binary { 3.0 } else { 1.0 });
    let tasks = reading.rows.map_or(300, |rows| rows.div_ceil(12));
    Ok(population.sample(TaskSizes::Equal { tasks, rows: 12 }, rng)?.tasks)
}

/// For forecasts from a saved fit: the columns that its note names, but for those that a flag names
/// anew. Its schema knows the rest.
pub fn recall(model: &mut Model, note: &str, schema: &Schema) {
    let note: serde_json::Value = serde_json::from_str(note).unwrap_or_default();
    let saved = |flag: &str| note[flag].as_str().map(str::to_owned);
    (model.weights, model.trials, model.factor, model.category) = Default::default();
    model.task = model.task.take().or(saved("task"));
    model.target = saved("target").filter(|_| model.target == "y").unwrap_or(model.target.clone());
    (model.yes, model.order) =
        (saved("yes"), serde_json::from_value(note["order"].clone()).unwrap_or_default());
    model.exposure = model.exposure.take().or(saved("exposure"));
    model.time = model.time.take().or(saved("time")).or(schema.time_column().map(str::to_owned));
}

/// A saved fit's columns, read as it read them. Every row is to be forecast, unless some have a
/// target and some have none.
pub fn to_forecast<'a>(
    sheet: &'a Sheet,
    Arguments { model, rate, .. }: &Arguments,
    schema: &Schema,
) -> Result<File<'a>> {
    let given = sheet.name(&model.target).ok().map(|name| sheet.texts(&name)).transpose()?;
    let given = given.filter(|cells| cells.contains(&"")).unwrap_or(vec![""; sheet.len()]);
    let target = given.iter().map(|cell| if cell.is_empty() { f64::NAN } else { 0.0 }).collect();
    let open = Open { are_forecast: true, may_be_rates: *rate };
    let mut file = File::new(sheet, model, (target, model.yes.clone()), open)?;
    for (name, is_numbers) in schema.columns() {
        let column = match is_numbers {
            true if file.time == Some(sheet.name(name)?) => Column::Numbers(sheet.times(name)?),
            true => Column::Numbers(sheet.numbers(name)?),
            false => Column::Labels(sheet.labels(name)?),
        };
        file.features.push((name.to_owned(), column));
    }
    Ok(file)
}

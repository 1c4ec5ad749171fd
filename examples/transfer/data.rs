//! From a file's columns to tasks.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use subspaces::Error;
use subspaces::io::{self, Column, Sheet};
use subspaces::models::{GaussianTasks, Schema, Table, TaskSizes};
use subspaces::prelude::*;

use crate::arguments::Arguments;
use crate::support::answers::Answers;
use crate::support::cli::{self, Result};
use crate::support::effects::{self, Kind};

pub struct Data<'a> {
    /// The rows that have a target.
    pub tasks: Tasks,
    pub file: Option<File<'a>>,
}

/// A file's columns by their parts. Each list has an entry for every row.
pub struct File<'a> {
    pub sheet: &'a Sheet,
    pub ids: Vec<&'a str>,
    /// NaN where it is missing. Yes is 1 and no is 0.
    target: Vec<f64>,
    /// In the file's order, with the time among them unless it is ignored.
    features: Vec<(String, Column<'a>)>,
    factor: Option<(String, Vec<&'a str>)>,
    weights: Option<Vec<f64>>,
    exposures: Option<Vec<f64>>,
    trials: Option<Vec<f64>>,
    times: Option<Vec<f64>>,
    /// The rows that go into the tasks, in that order, and those to forecast.
    pub known: Vec<usize>,
    pub unknown: Vec<usize>,
}

impl<'a> Data<'a> {
    pub fn new(sheet: Option<&'a Sheet>, arguments: &Arguments) -> Result<Self> {
        let Some(sheet) = sheet else {
            return Ok(Self { tasks: generate(arguments)?, file: None });
        };
        let file = File::to_fit(sheet, arguments)?;
        let (targets, ids) = (pick(&file.target, &file.known), pick(&file.ids, &file.known));
        let tasks = Tasks::from_table(&file.table(&file.known, true), targets, ids)
            .and_then(|tasks| tasks.check(arguments.family()).map(|()| tasks))
            .map_err(|error| file.explain(error, &file.known))?;
        Ok(Self { tasks, file: Some(file) })
    }

    /// The features that `--shared` names.
    pub fn shared(&self, names: &[String]) -> Result<Vec<usize>> {
        let mut features = Vec::new();
        for name in names {
            let column = self.file.as_ref().and_then(|file| file.sheet.name(name).ok());
            match column
                .zip(self.tasks.schema())
                .and_then(|(name, schema)| schema.features_of(&name).ok())
            {
                Some(own) => features.extend(own),
                None if name.eq_ignore_ascii_case("all") => {
                    features.extend(0..self.tasks.dimension())
                }
                None => return Err(format!("--shared: no feature is named {name:?}").into()),
            }
        }
        Ok(features)
    }
}

fn generate(arguments: &Arguments) -> Result<Tasks> {
    let (rows, common) = (arguments.reading.rows, arguments.reading.common);
    io::check_room(common.budget(), rows.unwrap_or(0), 8 * 21)?;
    let rng = &mut cli::rng(common.seed);
    let population =
        GaussianTasks::new(Subspace::random(20, 3, rng)?).noise_sd(0.5).family(arguments.family());
    let population = population.signal_sd(if arguments.family == Kind::Binary { 3.0 } else { 1.0 });
    let tasks = rows.map_or(300, |rows| rows.div_ceil(12));
    Ok(population.sample(TaskSizes::Equal { tasks, rows: 12 }, rng)?.tasks)
}

fn pick<T: Copy>(values: &[T], rows: &[usize]) -> Vec<T> {
    rows.iter().map(|&i| values[i]).collect()
}

/// Reads a file, and refuses two flags that name one column.
pub fn read(path: &Path, arguments: &Arguments) -> Result<Sheet> {
    let roles = arguments.columns.roles(arguments.model.is_none());
    let reader = arguments.reading.reader().aside(roles.iter().map(|role| role.1));
    let sheet = reader.category(&arguments.columns.category).open(path)?.sheet()?;
    let mut taken = HashMap::new();
    let categories = arguments.columns.category.iter().map(|name| ("--category", &name[..]));
    for (flag, name) in roles.into_iter().chain(categories) {
        match taken.insert(sheet.name(name)?, flag) {
            Some("--time" | "--category") if flag == "--category" => {}
            Some(other) => return Err(format!("{other} and {flag} name the same column").into()),
            None => {}
        }
    }
    Ok(sheet)
}

/// A column as a feature to learn from.
fn feature<'a>(sheet: &'a Sheet, name: &str) -> Result<Column<'a>> {
    /// Text with more levels than this share of its rows is names or notes. A few rows cannot tell.
    const NEARLY_ALL: f64 = 0.8;
    let column = sheet.column(name)?;
    let cause = match &column {
        Column::Dates(_) => {
            "these are dates; name the column in --time, --category or --ignore".to_owned()
        }
        Column::Labels(labels) => {
            let filled = labels.iter().filter(|label| !label.is_empty());
            let (rows, levels) = (filled.clone().count(), filled.collect::<HashSet<_>>().len());
            if rows < 10 || levels as f64 <= NEARLY_ALL * rows as f64 {
                return Ok(column);
            }
            format!(
                "there are {levels} levels in {rows} rows; leave the column out with --ignore, or name it in --category"
            )
        }
        Column::Numbers(_) => return Ok(column),
    };
    Err(sheet.error(0, name, cause).into())
}

impl<'a> File<'a> {
    /// The columns that have a role, and no feature yet.
    fn new(sheet: &'a Sheet, arguments: &Arguments, target: Vec<f64>) -> Result<Self> {
        let columns = &arguments.columns;
        let (unknown, known): (Vec<usize>, Vec<usize>) =
            (0..sheet.len()).partition(|&i| target[i].is_nan());
        let forecast = if arguments.predict.is_some() { &unknown[..] } else { &[] };
        // A row to forecast needs no weight and no trials.
        let filled = |flag: &str, name: &Option<String>, also: &[usize]| -> Result<_> {
            let Some(name) = name else { return Ok(None) };
            let values = if flag == "--time" { sheet.times(name) } else { sheet.numbers(name) }?;
            let rate =
                if flag == "--exposure" { "; an exposure of 1 forecasts a rate" } else { "" };
            match known.iter().chain(also).find(|&&i| values[i].is_nan()) {
                Some(&i) => Err(sheet
                    .error(i, name, format!("the value is missing, and {flag} needs one{rate}"))
                    .into()),
                None => Ok(Some(values)),
            }
        };
        let factor = |name: &String| -> Result<_> { Ok((sheet.name(name)?, sheet.labels(name)?)) };
        Ok(Self {
            ids: sheet.ids(&columns.task)?,
            features: Vec::new(),
            factor: columns.factor.as_ref().map(factor).transpose()?,
            weights: filled("--weights", &columns.weights, &[])?,
            exposures: filled("--exposure", &columns.exposure, forecast)?,
            trials: filled("--trials", &columns.trials, &[])?,
            times: filled("--time", &columns.time, forecast)?,
            sheet,
            target,
            known,
            unknown,
        })
    }

    fn to_fit(sheet: &'a Sheet, arguments: &Arguments) -> Result<Self> {
        let columns = &arguments.columns;
        let target = if arguments.family == Kind::Binary && columns.trials.is_none() {
            let mut answers = Answers::default();
            answers.count(sheet, &columns.target)?;
            sheet.texts(&columns.target)?.into_iter().map(answers.coder()?).collect()
        } else {
            sheet.numbers(&columns.target).map_err(|error| match error.to_string() {
                text if text.ends_with("not a number") => {
                    text + "; a target of two values needs --family binary"
                }
                text => text,
            })?
        };
        let mut file = Self::new(sheet, arguments, target)?;
        if file.known.is_empty() {
            return Err(sheet.error(usize::MAX, "", "no row has a target").into());
        }
        if let Some(times) = &file.times {
            // Tasks stay in order of first appearance.
            let mut firsts = HashMap::new();
            file.known.iter().for_each(|&i| _ = firsts.entry(file.ids[i]).or_insert(i));
            let first: Vec<_> = file.ids.iter().map(|id| firsts.get(id)).collect();
            file.known
                .sort_by(|&a, &b| first[a].cmp(&first[b]).then(times[a].total_cmp(&times[b])));
        }
        let named = |name: &str| sheet.name(name).unwrap_or_default();
        let roles: HashMap<_, _> =
            columns.roles(true).into_iter().map(|(flag, name)| (named(name), flag)).collect();
        for name in sheet.names() {
            let column = match roles.get(&name) {
                _ if columns.category.iter().any(|own| named(own) == name) => {
                    sheet.column(&name)?
                }
                Some(&"--time") => Column::Numbers(file.times.clone().unwrap_or_default()),
                Some(_) => continue,
                None => feature(sheet, &name)?,
            };
            let is_gap = |i: &usize| match &column {
                Column::Numbers(values) | Column::Dates(values) => values[*i].is_nan(),
                Column::Labels(labels) => labels[*i].is_empty(),
            };
            let (gaps, is_empty) =
                ((0..sheet.len()).filter(is_gap).count(), file.known.iter().all(is_gap));
            effects::remark_on_gaps(&name, gaps, is_empty, matches!(column, Column::Labels(_)));
            file.features.extend((!is_empty).then_some((name, column)));
        }
        Ok(file)
    }

    /// For a saved fit: its columns, read as it read them. Every row is to be forecast, unless some
    /// have a target and some have none.
    pub fn to_forecast(sheet: &'a Sheet, arguments: &Arguments, schema: &Schema) -> Result<Self> {
        let columns = &arguments.columns;
        let given = sheet.name(&columns.target).ok().map(|name| sheet.texts(&name)).transpose()?;
        let given = given.filter(|cells| cells.contains(&"")).unwrap_or(vec![""; sheet.len()]);
        let target =
            given.iter().map(|cell| if cell.is_empty() { f64::NAN } else { 0.0 }).collect();
        let (mut file, time) = (Self::new(sheet, arguments, target)?, columns.time.as_ref());
        let time = time.map(|name| sheet.name(name)).transpose()?;
        file.factor = None;
        for (name, is_numbers) in schema.columns() {
            let column = match is_numbers {
                true if time == Some(sheet.name(name)?) => Column::Numbers(sheet.times(name)?),
                true => Column::Numbers(sheet.numbers(name)?),
                false => Column::Labels(sheet.labels(name)?),
            };
            file.features.push((name.to_owned(), column));
        }
        Ok(file)
    }

    /// These rows. One to forecast has no weight and is one trial, so that it gets the chance of a yes.
    pub fn table(&self, rows: &[usize], to_fit: bool) -> Table {
        let add = |table: Table, (name, column): &(String, Column<'_>)| match column {
            Column::Numbers(values) | Column::Dates(values) => {
                table.number(name, pick(values, rows))
            }
            Column::Labels(labels) => table.category(name, pick(labels, rows)),
        };
        let table = self.features.iter().fold(Table::with_rows(rows.len()), add);
        let table = self
            .factor
            .iter()
            .fold(table, |table, (name, levels)| table.factor(name, pick(levels, rows)));
        let own = |values: &Option<Vec<f64>>, is_wanted: bool| {
            values.as_ref().filter(|_| is_wanted).map(|all| pick(all, rows))
        };
        let table = own(&self.weights, to_fit).into_iter().fold(table, Table::weights);
        let table = own(&self.trials, to_fit).into_iter().fold(table, Table::trials);
        let table = own(&self.exposures, true).into_iter().fold(table, Table::exposures);
        own(&self.times, true).into_iter().fold(table, Table::times)
    }

    /// The library's error about these rows, in the file's terms.
    pub fn explain(&self, error: Error, rows: &[usize]) -> Error {
        match effects::bad_row(&error) {
            Some((row, cause)) => Error::file(self.sheet.place(rows[row]), cause),
            None if matches!(error, Error::Column { .. }) => {
                self.sheet.error(usize::MAX, "", format!("{error} (--factor, --ignore)"))
            }
            None => self.sheet.error(usize::MAX, "", error),
        }
    }
}

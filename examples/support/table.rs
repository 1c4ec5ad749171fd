//! From a file's columns to tasks, on one machine or on each worker of a cluster.

use std::collections::{HashMap, HashSet};

use serde::{Serialize, de::DeserializeOwned};
use subspaces::Error;
use subspaces::control::Budget;
use subspaces::io::{Column, Sheet, check_room};
use subspaces::models::{Schema, Table};
use subspaces::prelude::*;

use super::answers::{Answers, key};
use super::cli::{Result, remark};
use super::effects::{self, Kind};
use super::model::Model;

/// Those who hold the table's rows. Whatever depends on all the rows is decided through this.
pub trait Holders {
    /// The value of each, in their order.
    fn all<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<Vec<T>>;

    fn totals<const N: usize>(&self, own: [usize; N]) -> Result<[usize; N]> {
        let all = self.all(own.to_vec())?;
        Ok(std::array::from_fn(|k| all.iter().map(|each| each[k]).sum()))
    }
}

/// One machine alone.
impl Holders for () {
    fn all<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<Vec<T>> {
        Ok(vec![own])
    }
}

/// What becomes of the rows that have no target.
#[derive(Clone, Copy)]
pub struct Open {
    pub are_forecast: bool,
    /// Whether one without an exposure gets a rate.
    pub may_be_rates: bool,
}

/// A file's columns by their parts. Each list has an entry for every row.
pub struct File<'a> {
    pub sheet: &'a Sheet,
    pub ids: Vec<&'a str>,
    /// NaN where it is missing. Yes is 1 and no is 0.
    pub target: Vec<f64>,
    /// The target that is yes, if there are two.
    pub yes: Option<String>,
    /// In the file's order, with the time among them unless it is ignored.
    pub features: Vec<(String, Column<'a>)>,
    factors: Vec<(String, Vec<&'a str>)>,
    weights: Option<Vec<f64>>,
    exposures: Option<Vec<f64>>,
    trials: Option<Vec<f64>>,
    times: Option<Vec<f64>>,
    /// The times' column, as the file spells it.
    pub time: Option<String>,
    /// The rows that go into the tasks, in that order, and those to forecast.
    pub known: Vec<usize>,
    pub unknown: Vec<usize>,
}

fn pick<T: Copy>(values: &[T], rows: &[usize]) -> Vec<T> {
    rows.iter().map(|&i| values[i]).collect()
}

/// The targets as numbers, and the one that is yes.
fn target(
    sheet: &Sheet,
    model: &Model,
    holders: &impl Holders,
) -> Result<(Vec<f64>, Option<String>)> {
    if !model.order.is_empty() {
        let order: Vec<_> = model.order.iter().map(|answer| key(answer.trim())).collect();
        let place = |(i, cell): (usize, &str)| match order.iter().position(|of| *of == key(cell)) {
            _ if cell.is_empty() => Ok(f64::NAN),
            Some(place) => Ok(place as f64 + 1.0),
            None => {
                Err(sheet.error(i, &model.target, format!("{cell:?} is not in --order")).into())
            }
        };
        let cells = sheet.texts(&model.target)?.into_iter().enumerate();
        return Ok((cells.map(place).collect::<Result<_>>()?, None));
    } else if model.family != Kind::Binary || model.trials.is_some() {
        let remedy = match model.family {
            Kind::Ordinal => "; list answers that are words in --order",
            _ => "; a target of two values needs --family binary",
        };
        let numbers = sheet.numbers(&model.target).map_err(|error| match error.to_string() {
            text if text.ends_with("not a number") => text + remedy,
            text => text,
        });
        return Ok((numbers?, None));
    }
    let (cells, mut own, mut all) =
        (sheet.texts(&model.target)?, Answers::default(), Answers::default());
    cells.iter().enumerate().for_each(|(i, cell)| own.add(cell, || sheet.place(i), 1));
    for (cell, place, count) in holders.all(own)?.into_iter().flat_map(|each| each.0) {
        all.add(&cell, || place, count);
    }
    let yes = all.yes(model.yes.as_deref())?;
    let code =
        |cell: &str| if cell.is_empty() { f64::NAN } else { f64::from(key(cell) == key(&yes)) };
    Ok((cells.into_iter().map(code).collect(), Some(yes)))
}

/// A column as a feature to learn from.
fn feature<'a>(sheet: &'a Sheet, name: &str, holders: &impl Holders) -> Result<Column<'a>> {
    /// Text with more levels than this share of its rows is names or notes. A few rows cannot tell.
    const NEARLY_ALL: f64 = 0.8;
    let column = sheet.column(name)?;
    let filled: Vec<&str> = match &column {
        Column::Dates(_) => {
            return Err(sheet
                .error(0, name, "this is a date; name the column in --time, --category or --ignore")
                .into());
        }
        Column::Labels(labels) => {
            labels.iter().copied().filter(|label| !label.is_empty()).collect()
        }
        Column::Numbers(_) => Vec::new(),
    };
    let [rows, levels] =
        holders.totals([filled.len(), filled.iter().collect::<HashSet<_>>().len()])?;
    if rows >= 10 && levels as f64 > NEARLY_ALL * rows as f64 {
        let remedy = "leave the column out with --ignore, or name it in --category";
        return Err(sheet
            .error(0, name, format!("there are {levels} levels in {rows} rows; {remedy}"))
            .into());
    }
    Ok(column)
}

impl<'a> File<'a> {
    /// The columns that have a role, and no feature yet.
    pub fn new(
        sheet: &'a Sheet,
        model: &Model,
        (target, yes): (Vec<f64>, Option<String>),
        open: Open,
    ) -> Result<Self> {
        let (unknown, known): (Vec<usize>, Vec<usize>) =
            (0..sheet.len()).partition(|&i| target[i].is_nan());
        let forecast = if open.are_forecast { &unknown[..] } else { &[] };
        // A row to forecast needs no weight and no trials.
        let filled = |flag: &str, name: &Option<String>, also: &[usize]| -> Result<_> {
            let Some(name) = name else { return Ok(None) };
            let values = if flag == "--time" { sheet.times(name) } else { sheet.numbers(name) }?;
            let rate = if flag == "--exposure" {
                "; for a row to forecast, --rate asks for a rate"
            } else {
                ""
            };
            match known.iter().chain(also).find(|&&i| values[i].is_nan()) {
                Some(&i) => Err(sheet
                    .error(i, name, format!("the value is missing, and {flag} needs one{rate}"))
                    .into()),
                None => Ok(Some(values)),
            }
        };
        let factor = |name: &String| -> Result<_> { Ok((sheet.name(name)?, sheet.labels(name)?)) };
        let mut exposures =
            filled("--exposure", &model.exposure, if open.may_be_rates { &[] } else { forecast })?;
        if open.may_be_rates {
            let exposures = exposures.get_or_insert_with(|| vec![f64::NAN; sheet.len()]);
            exposures.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = 1.0);
        }
        Ok(Self {
            ids: sheet.ids(model.task())?,
            features: Vec::new(),
            factors: model.factor.iter().map(factor).collect::<Result<_>>()?,
            weights: filled("--weights", &model.weights, &[])?,
            exposures,
            trials: filled("--trials", &model.trials, &[])?,
            times: filled("--time", &model.time, forecast)?,
            time: model.time.as_ref().map(|name| sheet.name(name)).transpose()?,
            sheet,
            yes,
            target,
            known,
            unknown,
        })
    }

    /// All the columns, to learn from.
    pub fn to_fit(
        sheet: &'a Sheet,
        model: &Model,
        open: Open,
        holders: &impl Holders,
    ) -> Result<Self> {
        let flags = model.flags(sheet)?;
        let mut file = Self::new(sheet, model, target(sheet, model, holders)?, open)?;
        if holders.totals([file.known.len()])? == [0] {
            return Err(sheet.error(usize::MAX, "", "no row has a target").into());
        }
        if let Some(yes) = file.yes.as_ref().filter(|yes| *yes != "1" && model.yes.is_none()) {
            remark(format!("the target {yes:?} counts as yes; --yes names the other"));
        }
        if let Some(times) = &file.times {
            // Tasks stay in order of first appearance.
            let mut firsts = HashMap::new();
            file.known.iter().for_each(|&i| _ = firsts.entry(file.ids[i]).or_insert(i));
            let first: Vec<_> = file.ids.iter().map(|id| firsts.get(id)).collect();
            file.known
                .sort_by(|&a, &b| first[a].cmp(&first[b]).then(times[a].total_cmp(&times[b])));
        }
        for name in sheet.names() {
            let column = match flags.get(&name) {
                Some(&"--category") => sheet.column(&name)?,
                Some(&"--time") => Column::Numbers(file.times.clone().unwrap_or_default()),
                Some(_) => continue,
                None => feature(sheet, &name, holders)?,
            };
            let is_gap = |i: &usize| match &column {
                Column::Numbers(values) | Column::Dates(values) => values[*i].is_nan(),
                Column::Labels(labels) => labels[*i].is_empty(),
            };
            let (gaps, seen) = (
                (0..sheet.len()).filter(is_gap).count(),
                file.known.iter().filter(|i| !is_gap(i)).count(),
            );
            let [gaps, seen, texts] =
                holders.totals([gaps, seen, matches!(column, Column::Labels(_)).into()])?;
            effects::remark_on_gaps(&name, gaps, seen == 0, texts > 0);
            file.features.extend((seen > 0).then_some((name, column)));
        }
        Ok(file)
    }

    /// These rows. One to forecast has no weight and is one trial, so that it gets the chance of a yes.
    pub fn table(&self, rows: &[usize], to_fit: bool) -> subspaces::Result<Table> {
        let add = |table: Table, (name, column): &(String, Column<'_>)| match column {
            Column::Numbers(values) | Column::Dates(values) => {
                table.number(name, pick(values, rows))
            }
            Column::Labels(labels) => table.category(name, pick(labels, rows)),
        };
        let table = self.features.iter().fold(Table::with_rows(rows.len()), add);
        let table = self
            .factors
            .iter()
            .fold(table, |table, (name, levels)| table.factor(name, pick(levels, rows)));
        let own = |values: &Option<Vec<f64>>, is_wanted: bool| {
            values.as_ref().filter(|_| is_wanted).map(|all| pick(all, rows))
        };
        let table = own(&self.weights, to_fit).into_iter().fold(table, Table::weights);
        let table = own(&self.trials, to_fit).into_iter().fold(table, Table::trials);
        let table = own(&self.exposures, true).into_iter().fold(table, Table::exposures);
        // A time that is ignored or a category is no column of numbers.
        match self.time.as_ref().filter(|name| table.numbers(name).is_ok()) {
            Some(name) => table.time_column(name),
            None => Ok(own(&self.times, true).into_iter().fold(table, Table::times)),
        }
    }

    /// The rows that have a target, under the schema of all holders' rows, or `None` if no such row
    /// here has any weight.
    pub fn tasks(&self, model: &Model, holders: &impl Holders) -> Result<Option<Tasks>> {
        let (table, rows) = (self.table(&self.known, true)?, &self.known);
        let mut schemas =
            holders.all(Schema::learn(&table).map_err(|error| self.explain(error, rows))?)?;
        let mut schema = schemas.remove(0);
        schemas.iter().try_for_each(|other| schema.merge(other).map(drop))?;
        if rows.iter().all(|&i| self.weights.as_ref().is_some_and(|weights| weights[i] == 0.0)) {
            return Ok(None);
        }
        // A fit holds the encoded rows several times, and a failed allocation would abort.
        let room = check_room(Budget::UNLIMITED, rows.len(), 5 * 8 * schema.dimension());
        room.map_err(|error| self.explain(error, rows))?;
        let tasks =
            Tasks::with_schema(&schema, &table, pick(&self.target, rows), pick(&self.ids, rows));
        let tasks = tasks.and_then(|tasks| tasks.check(model.family.family()).map(|()| tasks));
        Ok(Some(tasks.map_err(|error| self.explain(error, rows))?))
    }

    /// The library's error about these rows, in the file's terms.
    pub fn explain(&self, error: Error, rows: &[usize]) -> Error {
        match effects::bad_row(&error) {
            Some((row, cause)) => Error::file(self.sheet.place(rows[row]), cause),
            None => self.sheet.error(usize::MAX, "", error),
        }
    }
}

//! A table as its user has it.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt::{Display, Write};

use ndarray::Array2;

use crate::data::{AsRow, Batch, OwnedBatch};
use crate::error::{Error, Result, ensure};

/// Texts, each held once.
#[derive(Clone, Debug, Default)]
pub(super) struct Labels {
    pub distinct: Vec<String>,
    /// Each row's place among them.
    pub codes: Vec<usize>,
}

impl Labels {
    fn of(values: impl IntoIterator<Item: Display>) -> Self {
        let (mut labels, mut places, mut text) = (Self::default(), HashMap::new(), String::new());
        for value in values {
            text.clear();
            write!(text, "{value}").expect("a text takes whatever is written");
            let code = places.get(&text).copied().unwrap_or_else(|| {
                places.insert(text.clone(), labels.distinct.len());
                labels.distinct.push(text.clone());
                labels.distinct.len() - 1
            });
            labels.codes.push(code);
        }
        labels
    }
}

#[derive(Clone, Debug)]
pub(super) enum ColumnCells {
    Numbers(Vec<f64>),
    Category(Labels),
    Factor(Labels),
}

impl ColumnCells {
    fn len(&self) -> usize {
        match self {
            Self::Numbers(values) => values.len(),
            Self::Category(labels) | Self::Factor(labels) => labels.codes.len(),
        }
    }

    /// Its cells as texts. A number is written in its shortest form, and a gap is the empty text.
    fn labels(&self) -> Cow<'_, Labels> {
        let text = |value: &f64| if value.is_nan() { String::new() } else { value.to_string() };
        match self {
            Self::Numbers(values) => Cow::Owned(Labels::of(values.iter().map(text))),
            Self::Category(labels) | Self::Factor(labels) => Cow::Borrowed(labels),
        }
    }

    /// The same where levels are expected. Numbers stand for them only if the levels `are_numbers`.
    pub(super) fn labels_for(&self, name: &str, are_numbers: bool) -> Result<Cow<'_, Labels>> {
        match self {
            Self::Numbers(values) if !are_numbers && values.iter().any(|value| !value.is_nan()) => {
                Err(problem(name, "held levels in training; give it with `category` or `factor`"))
            }
            _ => Ok(self.labels()),
        }
    }
}

/// Named columns of numbers and categories, which may have gaps.
///
/// [`Tasks::from_table`](crate::models::Tasks::from_table) learns a [`Schema`](crate::models::Schema)
/// from one, which then encodes later tables by name. A table is checked when it is used.
///
/// ```
/// use subspaces::{models::Table, prelude::*};
///
/// let table = Table::new()
///     .number("price", &[1.0, 2.0, f64::NAN, 4.0])
///     .category("region", &["north", "south", "south", ""]);
/// let tasks = Tasks::from_table(&table, &[9.0, 7.0, 6.0, 3.0], ["ada", "ada", "bo", "bo"])?;
/// let names = tasks.schema().unwrap().names();
/// assert_eq!(names, ["price", "price=(missing)", "region=north", "region=south", "region=(missing)"]);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub(super) columns: Vec<(String, ColumnCells)>,
    /// For a table that has nothing else to tell it.
    rows: Option<usize>,
    weights: Option<Vec<f64>>,
    exposures: Option<Vec<f64>>,
    trials: Option<Vec<f64>>,
    times: Option<Vec<f64>>,
    /// The column that the times came from.
    pub(super) time: Option<String>,
    /// Whether every row has an exposure of 1.
    rates: bool,
}

fn numbers(values: impl AsRow) -> Vec<f64> {
    values.unchecked().into_array().to_vec()
}

pub(super) fn problem(name: &str, problem: impl Display) -> Error {
    Error::Column { name: name.to_owned(), problem: problem.to_string() }
}

impl Table {
    /// A table with no column yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A table of this many rows, for a model that may have no column at all.
    pub fn with_rows(rows: usize) -> Self {
        Self { rows: Some(rows), ..Self::default() }
    }

    /// Adds a column of numbers. NaN is a missing one.
    #[must_use]
    pub fn number(self, name: &str, values: impl AsRow) -> Self {
        self.column(name, ColumnCells::Numbers(numbers(values)))
    }

    /// Adds a column of texts, or of anything that prints. The empty text is a missing one. With more
    /// than 32 different texts, it is taken as a [`factor`](Self::factor).
    #[must_use]
    pub fn category(self, name: &str, values: impl IntoIterator<Item: Display>) -> Self {
        self.column(name, ColumnCells::Category(Labels::of(values)))
    }

    /// Adds a *grouping* of the rows beside their tasks, such as the product that was bought. Each of
    /// its levels gets a shrunk effect, and no feature; see [`Batch::with_levels`]. A table may have
    /// any number, crossed or nested. The empty text is a missing level.
    #[must_use]
    pub fn factor(self, name: &str, values: impl IntoIterator<Item: Display>) -> Self {
        self.column(name, ColumnCells::Factor(Labels::of(values)))
    }

    /// See [`Batch::with_weights`].
    #[must_use]
    pub fn weights(self, weights: impl AsRow) -> Self {
        Self { weights: Some(numbers(weights)), ..self }
    }

    /// See [`Batch::with_exposures`].
    #[must_use]
    pub fn exposures(self, exposures: impl AsRow) -> Self {
        Self { exposures: Some(numbers(exposures)), ..self }
    }

    /// Asks for forecasts of counts as rates: every row has an exposure of 1.
    #[must_use]
    pub fn rates(self) -> Self {
        Self { exposures: None, rates: true, ..self }
    }

    /// See [`Batch::with_trials`].
    #[must_use]
    pub fn trials(self, trials: impl AsRow) -> Self {
        Self { trials: Some(numbers(trials)), ..self }
    }

    /// See [`Batch::with_times`]. For a trend, add the times as a [`number`](Self::number) too.
    #[must_use]
    pub fn times(self, times: impl AsRow) -> Self {
        Self { times: Some(numbers(times)), ..self }
    }

    /// Makes a column of numbers or texts a [`factor`](Self::factor).
    ///
    /// # Errors
    /// If the table lacks it.
    pub fn factor_column(mut self, name: &str) -> Result<Self> {
        let place = self.place(name)?;
        let cells = &mut self.columns[place].1;
        *cells = ColumnCells::Factor(cells.labels().into_owned());
        Ok(self)
    }

    /// Takes the rows' [`times`](Self::times) from a column of numbers, which stays a feature. A fit
    /// remembers its name, and reads the times of later tables from it.
    ///
    /// # Errors
    /// If the table lacks it, or it holds a text or a gap.
    pub fn time_column(self, name: &str) -> Result<Self> {
        let times = Some(self.times_in(name)?.to_vec());
        Ok(Self { times, time: Some(name.to_owned()), ..self })
    }

    /// Gives a column other numbers, to ask what a fit would forecast then. If it is the
    /// [`time_column`](Self::time_column), the times follow.
    ///
    /// # Errors
    /// If the table lacks it, or a time is a gap.
    pub fn with_numbers(mut self, name: &str, values: impl AsRow) -> Result<Self> {
        let place = self.place(name)?;
        self.columns[place].1 = ColumnCells::Numbers(numbers(values));
        if self.time.as_deref() == Some(name) { self.time_column(name) } else { Ok(self) }
    }

    /// A column of numbers, with NaN in its gaps.
    ///
    /// # Errors
    /// If the table lacks it, or it holds texts.
    pub fn numbers(&self, name: &str) -> Result<&[f64]> {
        match &self.columns[self.place(name)?].1 {
            ColumnCells::Numbers(values) => Ok(values),
            _ => Err(problem(name, "holds texts, where numbers are needed")),
        }
    }

    /// Any column as texts, such as the ids of rows to forecast. A gap is the empty text.
    ///
    /// # Errors
    /// If the table lacks it.
    pub fn texts(&self, name: &str) -> Result<Vec<String>> {
        let labels = self.columns[self.place(name)?].1.labels();
        Ok(labels.codes.iter().map(|&code| labels.distinct[code].clone()).collect())
    }

    /// The features beside a column of targets and one of ids. A row without a target gets weight 0.
    pub(crate) fn split(&self, target: &str, id: &str) -> Result<(Self, Vec<f64>, Vec<String>)> {
        let (y, ids) = (self.numbers(target)?, self.texts(id)?);
        let rows = self.checked()?;
        let weight = |i: usize| if y[i].is_nan() { 0.0 } else { rows.view().weight(i) };
        if let Some(row) = (0..y.len()).find(|&i| ids[i].is_empty() && weight(i) > 0.0) {
            return Err(problem(id, format!("row {row} has a target but no id")));
        }
        let weights = Some((0..y.len()).map(weight).collect());
        let mut features = Self { rows: Some(y.len()), weights, ..self.clone() };
        features.columns.retain(|column| column.0 != target && column.0 != id);
        Ok((features, y.iter().map(|y| if y.is_nan() { 0.0 } else { *y }).collect(), ids))
    }

    pub(super) fn times_in(&self, name: &str) -> Result<&[f64]> {
        let times = self.numbers(name)?;
        match times.iter().position(|time| time.is_nan()) {
            Some(row) => Err(problem(name, format!("row {row} has no time"))),
            None => Ok(times),
        }
    }

    fn place(&self, name: &str) -> Result<usize> {
        let found = self.columns.iter().position(|column| column.0 == name);
        found.ok_or_else(|| problem(name, "the table lacks it"))
    }

    fn column(mut self, name: &str, cells: ColumnCells) -> Self {
        self.columns.push((name.to_owned(), cells));
        self
    }

    /// Checks the table, and gives its rows with their weights and roles but no feature.
    pub(super) fn checked(&self) -> Result<OwnedBatch> {
        let lists = [&self.weights, &self.exposures, &self.trials, &self.times];
        let lengths = self.columns.iter().map(|column| column.1.len());
        let mut lengths = lengths.chain(lists.into_iter().flatten().map(Vec::len));
        let rows = self.rows.or_else(|| lengths.next()).unwrap_or(0);
        ensure::range("rows", rows as f64, rows <= u32::MAX as usize, "below 2^32")?;
        let mut names = HashSet::new();
        for (name, cells) in &self.columns {
            if !names.insert(name) {
                return Err(problem(name, "two columns have this name"));
            }
            if cells.len() != rows {
                return Err(problem(name, format!("has {} rows, expected {rows}", cells.len())));
            }
            if let ColumnCells::Numbers(values) = cells
                && let Some(row) = values.iter().position(|value| value.abs() > ensure::LARGEST)
            {
                return Err(problem(name, format!("row {row} is infinite or past 1e100")));
            }
        }
        let nothing = Array2::zeros((rows, 0));
        let ones = vec![1.0; if self.rates { rows } else { 0 }];
        let mut batch = Batch::trusted(nothing.view(), None);
        if self.rates {
            batch = batch.with_exposures(&ones)?;
        }
        let setters =
            [Batch::with_weights, Batch::with_exposures, Batch::with_trials, Batch::with_times];
        for (list, set) in lists.into_iter().zip(setters) {
            batch = list.as_ref().map_or(Ok(batch), |list| set(batch, list))?;
        }
        Ok(OwnedBatch::gather(batch, &(0..rows).collect::<Vec<_>>()))
    }
}

/// For the readers, whose columns need no copy.
#[cfg(all(feature = "io", not(target_family = "wasm")))]
impl Table {
    pub(crate) fn owned_number(self, name: &str, values: Vec<f64>) -> Self {
        self.column(name, ColumnCells::Numbers(values))
    }

    /// `codes` are the rows' places among the texts.
    pub(crate) fn coded_category(
        self,
        name: &str,
        distinct: Vec<String>,
        codes: Vec<usize>,
    ) -> Self {
        self.column(name, ColumnCells::Category(Labels { distinct, codes }))
    }
}

//! A table as its user has it.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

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
        let (mut labels, mut places) = (Self::default(), HashMap::new());
        for value in values {
            let code = places.entry(value.to_string()).or_insert_with_key(|text| {
                labels.distinct.push(text.clone());
                labels.distinct.len() - 1
            });
            labels.codes.push(*code);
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

    /// Adds a column of up to 32 different texts, or of anything that prints. The empty text is a
    /// missing one.
    #[must_use]
    pub fn category(self, name: &str, values: impl IntoIterator<Item: Display>) -> Self {
        self.column(name, ColumnCells::Category(Labels::of(values)))
    }

    /// Adds a second factor: a column of many levels that rows of different tasks share, such as a
    /// product. It is no feature; see [`Batch::with_levels`]. The empty text is a level of its own.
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
        let mut batch = Batch::trusted(nothing.view(), None);
        let setters =
            [Batch::with_weights, Batch::with_exposures, Batch::with_trials, Batch::with_times];
        for (list, set) in lists.into_iter().zip(setters) {
            batch = list.as_ref().map_or(Ok(batch), |list| set(batch, list))?;
        }
        Ok(OwnedBatch::gather(batch, &(0..rows).collect::<Vec<_>>()))
    }
}

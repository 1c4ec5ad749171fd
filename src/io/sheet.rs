//! Rows that have been read: as named columns, or as a matrix.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use ndarray::Array2;

use super::cells::{dates, is_numeric, likeness, shown, truth};
use super::column::{Cells, Coded, Column, Judged, Outcome};
use super::origin::Origin;
use crate::data::Table;
use crate::error::{Error, Result};

/// Some rows of a file as named columns, with the line of each row. A column is read when it is
/// asked for, as what it is asked for, and an error names the cell.
///
/// ```
/// use subspaces::io::{Column, Reader};
///
/// let text = "user,film,stars\n007,Alien,5\n\n007,Heat,NA\n";
/// let sheet = Reader::new().open_bytes("ratings", text.as_bytes())?.sheet()?;
/// assert_eq!(sheet.labels("user")?, ["007", "007"]);
/// assert_eq!(sheet.column("film")?, Column::Labels(vec!["Alien", "Heat"]));
/// assert!(sheet.numbers("stars")?[1].is_nan());
/// assert_eq!(sheet.place(1), "ratings, line 4");
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone)]
pub struct Sheet {
    pub(super) origin: Arc<Origin>,
    /// Each with its place in the file, in that order.
    pub(super) columns: Vec<(usize, Cells)>,
    pub(super) lines: Vec<u64>,
    /// If its rows come from several files: where each run of them begins, and its file's prefix.
    pub(super) runs: Vec<(usize, String)>,
}

/// Some rows of a file as numbers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rows {
    /// The features, with NaN for a gap.
    pub x: Array2<f64>,
    /// Each row's line, and the columns that were [set aside](super::Reader::aside).
    pub aside: Sheet,
}

impl Rows {
    /// These rows, if they have no gap.
    ///
    /// # Errors
    /// [`Error::File`], with the place of the first gap.
    pub fn complete(self) -> Result<Self> {
        self.refuse(f64::is_nan, "the value is missing").map(|()| self)
    }

    pub(super) fn refuse(&self, is_bad: impl Fn(f64) -> bool, problem: &str) -> Result<()> {
        let (entries, origin) = (self.x.as_slice().unwrap_or_default(), &self.aside.origin);
        // A scan that cannot end early is a vector loop.
        let any_bad = entries.iter().fold(false, |any, &value| any | is_bad(value));
        let Some(at) = any_bad.then(|| entries.iter().position(|&value| is_bad(value))).flatten()
        else {
            return Ok(());
        };
        let (i, j) = (at / self.x.ncols(), at % self.x.ncols());
        Err(self.aside.error_in(i, origin.features[j], problem))
    }
}

impl Sheet {
    pub(super) fn new(origin: Arc<Origin>, columns: Vec<(usize, Cells)>, lines: Vec<u64>) -> Self {
        Self { origin, columns, lines, runs: Vec::new() }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Each row's line in a file of text, and otherwise its number, from 1.
    pub fn lines(&self) -> &[u64] {
        &self.lines
    }

    /// The file and line of a row, as messages name them.
    ///
    /// # Panics
    /// If there is no such row.
    pub fn place(&self, row: usize) -> String {
        let run = self.runs[..self.runs.partition_point(|run| run.0 <= row)].last();
        format!(
            "{} {}",
            run.map_or_else(|| self.origin.prefix(), |run| run.1.clone()),
            self.lines[row]
        )
    }

    pub(super) fn error_in(&self, row: usize, column: usize, problem: impl Display) -> Error {
        Error::file(self.origin.cell(&self.place(row), column), problem)
    }

    /// An error of your own about one cell, or about the file if there is no such cell.
    pub fn error(&self, row: usize, column: &str, problem: impl Display) -> Error {
        match self.origin.find(column) {
            Ok(column) if row < self.len() => self.error_in(row, column, problem),
            _ => self.origin.error(problem),
        }
    }

    /// The columns that are not ignored, in the file's order. One without a name is `column 3`.
    pub fn names(&self) -> Vec<String> {
        let kept = self.columns.iter().filter(|(column, _)| !self.origin.ignored.contains(column));
        kept.map(|&(column, _)| self.origin.name(column)).collect()
    }

    /// A column's name as the file spells it.
    ///
    /// # Errors
    /// If there is no such column, as from every method that takes one.
    pub fn name(&self, column: &str) -> Result<String> {
        Ok(self.origin.name(self.find(column)?.0))
    }

    /// See [`Source::remarks`](super::Source::remarks). Reading a column of labels may add one.
    pub fn remarks(&self) -> Vec<String> {
        self.origin.take_remarks()
    }

    fn find(&self, name: &str) -> Result<&(usize, Cells)> {
        let found = self.columns.binary_search_by_key(&self.origin.find(name)?, |column| column.0);
        found
            .map(|i| &self.columns[i])
            .map_err(|_| self.origin.error(format!("the column {name:?} was left out")))
    }

    fn read<'a, T>(
        &'a self,
        (column, cells): &'a (usize, Cells),
        how: impl FnOnce(&'a Cells) -> Outcome<T>,
    ) -> Result<T> {
        how(cells).map_err(|(row, cause)| {
            let is_worded = |(_, cells): &(usize, Cells)| matches!(cells, Cells::Text(all) if !is_numeric(all.get(row)));
            let is_note = self.columns.len() > 2 && cause.contains("not a number") && self.columns.iter().all(is_worded);
            self.error_in(row, *column, cause + if is_note { "; if this line holds units or notes, remove it" } else { "" })
        })
    }

    /// A column as numbers, with NaN for a gap. True is 1 and false is 0.
    ///
    /// # Errors
    /// At a cell that is no number, or is past 1e100.
    pub fn numbers(&self, column: &str) -> Result<Vec<f64>> {
        self.read(self.find(column)?, |cells| cells.numbers(self.origin.notation))
    }

    /// A column as text, which is empty for every mark of a gap.
    ///
    /// # Errors
    /// At a cell that runs over several lines.
    pub fn texts(&self, column: &str) -> Result<Vec<&str>> {
        self.read(self.find(column)?, Cells::texts)
    }

    /// A column of ids or levels. It is as [`texts`](Self::texts), but `NA` is a name where it is
    /// quoted and numbers are not, or where the column's gaps are blank.
    ///
    /// # Errors
    /// As that.
    pub fn labels(&self, column: &str) -> Result<Vec<&str>> {
        let found = self.find(column)?;
        let labels = self.read(found, Cells::labels)?;
        self.remark_on(found.0, &labels);
        Ok(labels.each(|label| label))
    }

    /// As [`labels`](Self::labels), of a column that must have no gap.
    ///
    /// # Errors
    /// As that, or at a gap.
    pub fn ids(&self, column: &str) -> Result<Vec<&str>> {
        let ids = self.labels(column)?;
        match ids.iter().position(|id| id.is_empty()) {
            Some(row) => {
                Err(self.error(row, column, "the id is missing; one such as NA needs quotes"))
            }
            None => Ok(ids),
        }
    }

    /// A column of dates, as the days since 1970 began, or of plain numbers. A gap is NaN.
    ///
    /// # Errors
    /// At a cell that is unlike the others, or if day and month cannot be told apart.
    pub fn times(&self, column: &str) -> Result<Vec<f64>> {
        match self.time_column(self.find(column)?)? {
            Judged::Numbers(times) | Judged::Dates(times) => Ok(times),
            Judged::Labels(_) => self.numbers(column),
        }
    }

    /// Whether the [`times`](Self::times) of this column come from dates.
    pub fn has_dates(&self, column: &str) -> bool {
        matches!(self.find(column).and_then(|found| self.time_column(found)), Ok(Judged::Dates(_)))
    }

    fn time_column<'a>(&'a self, found: &'a (usize, Cells)) -> Result<Judged<'a>> {
        self.read(found, |cells| cells.times(self.origin.notation, self.origin.settings.day_first))
    }

    /// A column as what all its cells make it.
    ///
    /// # Errors
    /// If it mixes numbers and text, at the first cell of the rarer kind, or holds numbers with
    /// units.
    pub fn column(&self, column: &str) -> Result<Column<'_>> {
        self.judge(self.find(column)?).map(Column::from)
    }

    fn judge<'a>(&'a self, found: &'a (usize, Cells)) -> Result<Judged<'a>> {
        let Origin { notation, settings, categories, .. } = &*self.origin;
        let column = self.read(found, |cells| match categories.contains(&found.0) {
            true => cells.labels().map(Judged::Labels),
            false => cells.judge(*notation, settings.day_first),
        })?;
        if let Judged::Labels(labels) = &column {
            self.remark_on(found.0, labels);
        }
        Ok(column)
    }

    /// Text is compared exactly, though two spellings that differ so little are often one.
    fn remark_on(&self, column: usize, labels: &Coded<'_>) {
        let mut spellings = HashMap::with_capacity(labels.distinct.len());
        for &(row, label) in &labels.distinct {
            let first = *spellings.entry(likeness(label)).or_insert(label);
            if label == "NA" {
                self.origin.remark(self.error_in(
                    row,
                    column,
                    "\"NA\" counts as a name, and not as a gap",
                ));
            } else if first != label {
                let remark = format!("{} counts as different from {}", shown(label), shown(first));
                return self.origin.remark(self.error_in(row, column, remark));
            }
        }
    }

    /// The features as numbers, as [`Source::read`](super::Source::read) gives them.
    ///
    /// # Errors
    /// As [`numbers`](Self::numbers).
    pub fn to_rows(&self) -> Result<Rows> {
        let (aside, features): (Vec<_>, Vec<_>) =
            self.columns.iter().partition(|found| self.origin.aside.contains(&found.0));
        let mut x = Array2::zeros((self.len(), features.len()));
        for (found, mut column) in features.into_iter().zip(x.columns_mut()) {
            column.assign(&ndarray::aview1(
                &self.read(found, |cells| cells.numbers(self.origin.notation))?,
            ));
        }
        let aside = Self::new(
            self.origin.clone(),
            aside.into_iter().cloned().collect(),
            self.lines.clone(),
        );
        Ok(Rows { x, aside: Self { runs: self.runs.clone(), ..aside } })
    }

    /// Every [`column`](Self::column) that is not ignored. Dates, also those such as `20240131`,
    /// become the days since 1970 began, and true and false become 1 and 0.
    ///
    /// # Errors
    /// As that.
    pub fn table(&self) -> Result<Table> {
        self.table_without(&self.origin.ignored)
    }

    /// As [`table`](Self::table), without the columns that are [set aside](super::Reader::aside).
    ///
    /// # Errors
    /// As that.
    pub fn features(&self) -> Result<Table> {
        self.table_without(&self.origin.aside)
    }

    fn table_without(&self, left_out: &[usize]) -> Result<Table> {
        let mut table = Table::with_rows(self.len());
        for found in self.columns.iter().filter(|found| !left_out.contains(&found.0)) {
            let is_compact = |value: &f64| *value > 1e7 && dates::is_date(&value.to_string());
            let column = match self.judge(found)? {
                Judged::Numbers(_) if found.1.is_long_code() => {
                    Judged::Labels(self.read(found, Cells::labels)?)
                }
                Judged::Numbers(values)
                    if values.iter().find(|value| !value.is_nan()).is_some_and(is_compact) =>
                {
                    self.time_column(found).unwrap_or(Judged::Numbers(values))
                }
                Judged::Labels(labels)
                    if !self.origin.categories.contains(&found.0)
                        && labels
                            .distinct
                            .iter()
                            .all(|(_, cell)| cell.is_empty() || truth(cell).is_some()) =>
                {
                    Judged::Numbers(labels.each(|cell| truth(cell).unwrap_or(f64::NAN)))
                }
                column => column,
            };
            table = match (self.origin.name(found.0), column) {
                (name, Judged::Numbers(values) | Judged::Dates(values)) => {
                    table.owned_number(&name, values)
                }
                (name, Judged::Labels(Coded { distinct, codes })) => {
                    let distinct =
                        distinct.into_iter().map(|(_, label)| label.to_owned()).collect();
                    table.coded_category(&name, distinct, codes)
                }
            };
        }
        Ok(table)
    }
}

impl fmt::Debug for Sheet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sheet = f.debug_struct("Sheet");
        sheet
            .field("file", &self.origin.file)
            .field("rows", &self.len())
            .field("names", &self.names())
            .finish()
    }
}

//! One column's cells, and what they are as a whole: numbers, dates or labels.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::cells::{self, NoNumber, Notation, dates, shown};

/// A column, as what its cells make it.
#[derive(Clone, Debug, PartialEq)]
pub enum Column<'a> {
    /// NaN is a gap. A column of gaps alone is of this kind.
    Numbers(Vec<f64>),
    /// The days since 1970 began, or NaN.
    Dates(Vec<f64>),
    /// The empty text is a gap.
    Labels(Vec<&'a str>),
}

/// A result whose error is a row, and what is wrong there.
pub(super) type Outcome<T> = Result<T, (usize, String)>;

/// Texts in one allocation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Written {
    text: String,
    ends: Vec<usize>,
    /// The rows whose text the file marks as text, though it reads as a gap. They rise.
    pub literal: Vec<usize>,
}

impl Written {
    #[inline]
    pub fn push(&mut self, cell: &str, is_literal: bool) {
        if is_literal && !cell.is_empty() && cells::is_missing(cell) {
            self.literal.push(self.ends.len());
        }
        self.text.push_str(&cells::visible(cell));
        self.ends.push(self.text.len());
    }

    #[inline]
    pub fn get(&self, row: usize) -> &str {
        &self.text[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    pub fn is_literal(&self, row: usize) -> bool {
        self.literal.binary_search(&row).is_ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.ends.len()).map(|row| self.get(row))
    }

    /// The cells that are not missing, with their rows.
    fn filled(&self) -> impl Iterator<Item = (usize, &str)> + Clone {
        self.iter().enumerate().filter(|(_, cell)| !cells::is_missing(cell))
    }

    fn numbers(&self, notation: Notation, remedy: &str) -> Outcome<Vec<f64>> {
        let read = |(row, cell): (usize, &str)| {
            notation
                .read(cell)
                .or_else(|why| cells::truth(cell).ok_or_else(|| (row, why.cause(cell, remedy))))
        };
        self.iter().enumerate().map(read).collect()
    }

    /// Whether most of the first cells pass a test.
    fn mostly(&self, test: impl Fn(&str) -> bool) -> bool {
        let some = self.filled().take(100);
        2 * some.clone().filter(|(_, cell)| test(cell)).count() > some.count()
    }

    /// The first cell of a column of measurements with their units, as against one of codes such as
    /// `1st` or `3b`, where the letters vary as much as the numbers do.
    fn with_unit(&self) -> Option<(usize, &str)> {
        if !self.mostly(|cell| cells::unit_of(cell).is_some()) {
            return None;
        }
        let parts = self.filled().take(1000).filter_map(|(_, cell)| cells::unit_of(cell));
        let (numbers, units): (HashSet<_>, HashSet<_>) = parts.unzip();
        let least = if units.len() == 1 { 2 } else { 4 * units.len() };
        self.filled().find(|(_, cell)| numbers.len() >= least && cells::unit_of(cell).is_some())
    }
}

/// A column as its format holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Cells {
    /// Text that may stand for anything.
    Text(Written),
    /// With their text, once that has been asked for.
    Numbers(Vec<f64>, #[serde(skip)] OnceLock<Written>),
}

impl Cells {
    pub fn of_numbers(values: Vec<f64>) -> Self {
        Self::Numbers(values, OnceLock::new())
    }

    pub fn written(&self) -> &Written {
        match self {
            Self::Text(written) => written,
            Self::Numbers(values, text) => text.get_or_init(|| {
                let mut written = Written::default();
                values.iter().for_each(|value| written.push(&value.to_string(), false));
                written
            }),
        }
    }

    /// Numbers beside text become text.
    #[cfg(any(feature = "arrow", feature = "cluster"))]
    pub fn append(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Numbers(values, _), Self::Numbers(more, _)) => values.extend(more),
            (Self::Text(written), _) => {
                let more = other.written();
                more.iter()
                    .enumerate()
                    .for_each(|(row, cell)| written.push(cell, more.is_literal(row)));
            }
            (Self::Numbers(..), Self::Text(_)) => {
                *self = Self::Text(self.written().clone());
                self.append(other);
            }
        }
    }

    pub fn numbers(&self, notation: Notation) -> Outcome<Vec<f64>> {
        match self {
            Self::Text(written) => written.numbers(notation, ""),
            Self::Numbers(values, _) => {
                match values.iter().position(|value| value.abs() > crate::error::ensure::LARGEST) {
                    Some(row) => Err((row, "the value is infinite or past 1e100".to_owned())),
                    None => Ok(values.clone()),
                }
            }
        }
    }

    /// Every mark of a gap becomes the empty text.
    pub fn texts(&self) -> Outcome<Vec<&str>> {
        let mut texts = Vec::new();
        for (row, cell) in self.written().iter().enumerate() {
            if cell.contains(['\n', '\r']) {
                return Err((
                    row,
                    "the cell runs over several lines; look for a stray quote".to_owned(),
                ));
            }
            texts.push(if cells::is_missing(cell) { "" } else { cell });
        }
        Ok(texts)
    }

    /// As [`texts`](Self::texts), but `NA` is a name where it is quoted, or where gaps are blank.
    pub fn labels(&self) -> Outcome<Vec<&str>> {
        let (written, mut labels) = (self.written(), self.texts()?);
        let has_blanks = written.iter().any(str::is_empty);
        for ((row, cell), label) in written.iter().enumerate().zip(&mut labels) {
            if (has_blanks && cell == "NA") || written.is_literal(row) {
                *label = cell;
            }
        }
        Ok(labels)
    }

    /// Dates if the cells are, be they digits alone, and otherwise numbers.
    pub fn times(&self, notation: Notation, day_first: Option<bool>) -> Outcome<Column<'_>> {
        let written = self.written();
        let dates = || dates::read(written.iter(), day_first).map(Column::Dates);
        match self.numbers(notation) {
            // Of eight digits, a few that are no date are slips. Six or ten may well be a count.
            Ok(_) if written.mostly(|cell| cell.len() == 8 && dates::is_date(cell)) => dates(),
            Ok(numbers) if written.mostly(dates::is_date) => {
                dates().or(Ok(Column::Numbers(numbers)))
            }
            Ok(numbers) => Ok(Column::Numbers(numbers)),
            Err(fault) if written.mostly(cells::is_numeric) => Err(fault),
            Err(_) => dates(),
        }
    }

    /// Numbers if all are numbers, and dates or labels if none is.
    pub fn judge(&self, notation: Notation, day_first: Option<bool>) -> Outcome<Column<'_>> {
        let written = match self {
            Self::Text(written) => written,
            Self::Numbers(..) => return self.numbers(notation).map(Column::Numbers),
        };
        if let Ok(numbers) = written.iter().map(|cell| notation.read(cell)).collect() {
            return Ok(Column::Numbers(numbers));
        }
        const REMEDY: &str = "or name the column in `Reader::category` or `Reader::ignore`";
        let (mut kinds, mut counts, mut firsts) = (HashMap::new(), [0; 2], [None; 2]);
        for (row, cell) in written.filled() {
            let is_word = kinds
                .entry(cell)
                .or_insert_with(|| matches!(notation.read(cell), Err(NoNumber::Text)));
            counts[usize::from(*is_word)] += 1;
            firsts[usize::from(*is_word)].get_or_insert((row, cell));
        }
        // Whichever kind is rarer is the odd one.
        let ((row, cell), cause) = if counts[0] >= counts[1] {
            let remedy =
                format!(", unlike others in its column; mend it or leave it empty, {REMEDY}");
            return written.numbers(notation, &remedy).map(Column::Numbers);
        } else if written.mostly(dates::is_date) {
            let dates = dates::read(written.iter(), day_first);
            return dates
                .map(Column::Dates)
                .map_err(|(row, cause)| (row, format!("{cause}, {REMEDY}")));
        } else if let Some(first) =
            written.filled().next().filter(|_| written.mostly(dates::looks_like_one))
        {
            (first, "is a time with no date; add the date")
        } else if let Some(number) = firsts[0] {
            (number, "is a number in a column of text; mend it")
        } else if let Some(first) = written.with_unit() {
            (first, "is a number with a unit; move the unit to the header")
        } else {
            return self.labels().map(Column::Labels);
        };
        Err((row, format!("{} {cause}, {REMEDY}", shown(cell))))
    }

    /// Whether some of these whole numbers have more digits than a float holds, as only ids do.
    pub fn is_long_code(&self) -> bool {
        let is_long =
            |cell: &str| cell.len() > 15 && cell.bytes().all(|byte| byte.is_ascii_digit());
        matches!(self, Self::Text(written) if written.iter().any(is_long) && written.filled().all(|(_, cell)| !cell.contains('.')))
    }
}

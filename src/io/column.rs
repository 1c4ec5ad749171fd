//! One column's cells, and what they are as a whole: numbers, dates or labels.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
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

/// A column's labels, each held once.
#[derive(Default)]
pub(super) struct Coded<'a> {
    /// Each with the row where it first stands. Those rise.
    pub distinct: Vec<(usize, &'a str)>,
    /// Each row's place among them.
    pub codes: Vec<usize>,
}

impl<'a> Coded<'a> {
    pub fn each<T: Copy>(&self, map: impl Fn(&'a str) -> T) -> Vec<T> {
        let mapped: Vec<T> = self.distinct.iter().map(|&(_, label)| map(label)).collect();
        self.codes.iter().map(|&code| mapped[code]).collect()
    }

    fn on_single_lines(self) -> Outcome<Self> {
        self.distinct.iter().try_for_each(|&(row, label)| check_single_line(row, label))?;
        Ok(self)
    }
}

/// A [`Column`] whose labels are coded, so that each is looked at once.
pub(super) enum Judged<'a> {
    Numbers(Vec<f64>),
    Dates(Vec<f64>),
    Labels(Coded<'a>),
}

impl<'a> From<Judged<'a>> for Column<'a> {
    fn from(column: Judged<'a>) -> Self {
        match column {
            Judged::Numbers(values) => Self::Numbers(values),
            Judged::Dates(days) => Self::Dates(days),
            Judged::Labels(labels) => Self::Labels(labels.each(|label| label)),
        }
    }
}

fn check_single_line(row: usize, cell: &str) -> Outcome<()> {
    match cell.contains(['\n', '\r']) {
        true => Err((row, "the cell runs over several lines; look for a stray quote".to_owned())),
        false => Ok(()),
    }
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

    /// As [`push`](Self::push), of a cell that is known to be as it looks.
    #[inline]
    pub fn push_visible(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.ends.push(self.text.len());
    }

    #[inline]
    pub fn get(&self, row: usize) -> &str {
        &self.text[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    pub fn is_literal(&self, row: usize) -> bool {
        self.literal.binary_search(&row).is_ok()
    }

    fn spans(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        let mut start = 0;
        self.ends.iter().map(move |&end| std::mem::replace(&mut start, end)..end)
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        self.spans().map(|span| &self.text[span])
    }

    /// The cells that are not missing, with their rows.
    fn filled(&self) -> impl Iterator<Item = (usize, &str)> + Clone {
        self.iter().enumerate().filter(|(_, cell)| !cells::is_missing(cell))
    }

    /// The cells' numbers, if each is one or a gap.
    pub fn all_numbers(&self, notation: Notation) -> Option<Vec<f64>> {
        let mut numbers = Vec::with_capacity(self.ends.len());
        for cell in self.iter() {
            numbers.push(notation.read(cell).ok()?);
        }
        Some(numbers)
    }

    /// A gap becomes the empty text. But `NA` is a name where it is quoted, or where gaps are blank.
    fn coded(&self) -> Coded<'_> {
        let (mut coded, mut places) = (Coded::default(), HashMap::new());
        let has_blanks = self.spans().any(|span| span.is_empty());
        let code = |(row, cell)| {
            let is_name = || (has_blanks && cell == "NA") || self.is_literal(row);
            let label = if cells::is_missing(cell) && !is_name() { "" } else { cell };
            *places.entry(label).or_insert_with(|| {
                coded.distinct.push((row, label));
                coded.distinct.len() - 1
            })
        };
        coded.codes = self.iter().enumerate().map(code).collect();
        coded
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
            check_single_line(row, cell)?;
            texts.push(if cells::is_missing(cell) { "" } else { cell });
        }
        Ok(texts)
    }

    /// As [`texts`](Self::texts), but `NA` is a name where it is quoted, or where gaps are blank.
    pub fn labels(&self) -> Outcome<Coded<'_>> {
        self.written().coded().on_single_lines()
    }

    /// Dates if the cells are, be they digits alone, and otherwise numbers.
    pub fn times(&self, notation: Notation, day_first: Option<bool>) -> Outcome<Judged<'_>> {
        let written = self.written();
        let dates = || dates::read(written.iter(), day_first).map(Judged::Dates);
        match self.numbers(notation) {
            // Of eight digits, a few that are no date are slips. Six or ten may well be a count.
            Ok(_) if written.mostly(|cell| cell.len() == 8 && dates::is_date(cell)) => dates(),
            Ok(numbers) if written.mostly(dates::is_date) => {
                dates().or(Ok(Judged::Numbers(numbers)))
            }
            Ok(numbers) => Ok(Judged::Numbers(numbers)),
            Err(fault) if written.mostly(cells::is_numeric) => Err(fault),
            Err(_) => dates(),
        }
    }

    /// Numbers if all are numbers, and dates or labels if none is.
    pub fn judge(&self, notation: Notation, day_first: Option<bool>) -> Outcome<Judged<'_>> {
        let written = match self {
            Self::Text(written) => written,
            Self::Numbers(..) => return self.numbers(notation).map(Judged::Numbers),
        };
        if let Some(numbers) = written.all_numbers(notation) {
            return Ok(Judged::Numbers(numbers));
        }
        const REMEDY: &str = "or name the column in `Reader::category` or `Reader::ignore`";
        let labels = written.coded();
        let mut sizes = vec![0; labels.distinct.len()];
        labels.codes.iter().for_each(|&code| sizes[code] += 1);
        let (mut counts, mut first_number) = ([0_usize; 2], None);
        for (&(row, cell), size) in labels.distinct.iter().zip(sizes) {
            if !cells::is_missing(cell) {
                let is_word = matches!(notation.read(cell), Err(NoNumber::Text));
                counts[usize::from(is_word)] += size;
                first_number = first_number.or((!is_word).then_some((row, cell)));
            }
        }
        // Whichever kind is rarer is the odd one.
        let ((row, cell), cause) = if counts[0] >= counts[1] {
            let remedy =
                format!(", unlike others in its column; mend it or leave it empty, {REMEDY}");
            return written.numbers(notation, &remedy).map(Judged::Numbers);
        } else if written.mostly(dates::is_date) {
            let dates = dates::read(written.iter(), day_first);
            return dates
                .map(Judged::Dates)
                .map_err(|(row, cause)| (row, format!("{cause}, {REMEDY}")));
        } else if let Some(first) =
            written.filled().next().filter(|_| written.mostly(dates::looks_like_one))
        {
            (first, "is a time with no date; add the date")
        } else if let Some(number) = first_number {
            (number, "is a number in a column of text; mend it")
        } else if let Some(first) = written.with_unit() {
            (first, "is a number with a unit; move the unit to the header")
        } else {
            return labels.on_single_lines().map(Judged::Labels);
        };
        Err((row, format!("{} {cause}, {REMEDY}", shown(cell))))
    }

    /// Whether some of these whole numbers have more digits than a float holds, as only ids do.
    pub fn is_long_code(&self) -> bool {
        let Self::Text(written) = self else { return false };
        let is_long = |span: Range<usize>| {
            span.len() > 15 && written.text[span].bytes().all(|byte| byte.is_ascii_digit())
        };
        // No mark of a gap has a point.
        !written.text.contains('.') && written.spans().any(is_long)
    }
}

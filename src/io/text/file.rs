//! Reading a table of text, a row at a time.

use std::collections::HashSet;
use std::io::{Cursor, Read};
use std::sync::Arc;

use super::records::{Record, Records};
use super::sample::Sample;
use crate::error::{Error, Result};
use crate::io::cells::{Notation, is_total, shown};
use crate::io::input::Bytes;
use crate::io::origin::Origin;
use crate::io::reader::Reader;

pub(in crate::io) struct TextFile {
    pub origin: Arc<Origin>,
    pub(super) records: Records<Bytes>,
    /// The row that [`advance`](Self::advance) has moved to.
    pub(super) row: Record,
    /// The row after it, if that has been read.
    pub(super) ahead: Option<Record>,
    pub(super) separator: u8,
    pub(super) first_line: u64,
    /// Of each feature so far, and then of each column that is set aside.
    pub(super) sums: Vec<f64>,
    /// If a word among the features is a gap, the columns that have had one.
    pub worded: Option<HashSet<usize>>,
    /// Whether some row has begun with a word such as "Total".
    has_totals: bool,
    has_empty_rows: bool,
}

impl TextFile {
    pub fn open(name: &str, mut input: Bytes, settings: &Reader) -> Result<Self> {
        let at = |(line, cause)| Error::file(format_args!("{name}, line {line}"), cause);
        let sample =
            Sample::take(&mut input, settings).map_err(|cause| Error::file(name, cause))?;
        let (separator, layout, rows) = sample.judge(settings).map_err(at)?;
        let mut origin = Origin::new(name, layout.names, layout.width, layout.has_index, settings)?;
        let columns = origin.used().into_iter().map(|j| rows.iter().map(move |row| row.cell(j)));
        origin.notation = Notation::of(columns, separator, settings.decimal_comma);
        origin.has_lines = true;
        if origin.notation.has_decimal_commas() && settings.decimal_comma.is_none() {
            origin.remark(
                origin.error("in its numbers, a comma marks decimals and a point thousands"),
            );
        }
        let begins =
            |how: &str| origin.error_at(layout.first_line, format!("the data begins here, {how}"));
        match (origin.names.is_empty(), layout.skip) {
            (false, 1) => {}
            (true, _) => {
                origin.remark(begins(&format!("with {} columns and no header", layout.width)))
            }
            (false, _) => origin.remark(begins("below lines that are not data")),
        }
        let bytes: Bytes = Box::new(Cursor::new(sample.bytes).chain(input));
        let (mut records, mut row) =
            (Records::new(bytes, separator, origin.limits()), Record::default());
        for _ in 0..layout.skip {
            records.read(&mut row).map_err(at)?;
        }
        Ok(Self {
            sums: vec![0.0; origin.features.len() + origin.aside.len()],
            origin: origin.into(),
            records,
            row,
            ahead: None,
            separator,
            first_line: layout.first_line,
            worded: None,
            has_totals: false,
            has_empty_rows: false,
        })
    }

    pub fn leave_unfinished_line(&mut self) {
        self.records.is_growing = true;
    }

    fn read_record(&mut self, record: &mut Record) -> Result<bool> {
        let found =
            self.records.read(record).map_err(|(line, cause)| self.origin.error_at(line, cause))?;
        if let Some(line) = self.records.unfinished.take() {
            self.origin.remark(
                self.origin
                    .error_at(line, "this line has no end yet, so it waits for the next run"),
            );
        }
        Ok(found)
    }

    /// The numbers of this row, in the order of the sums.
    fn numbers(&self) -> impl Iterator<Item = f64> {
        let columns = self.origin.features.iter().chain(&self.origin.aside);
        columns.map(|&j| self.origin.notation.summand(self.row.cell(j)))
    }

    /// Whether this row is the last, the only one that calls itself a total, and no data.
    fn is_grand_total(&mut self, held: &dyn Fn(usize) -> f64) -> Result<bool> {
        let keep = self.origin.settings.keep_total;
        let word = self.row.cells().find(|cell| !cell.is_empty()).filter(|cell| is_total(cell));
        let Some(word) = word.filter(|_| !self.has_totals && keep != Some(true)).map(shown) else {
            return Ok(false);
        };
        self.has_totals = true;
        let mut next = Record::default();
        while self.read_record(&mut next)? {
            if !next.is_blank() {
                self.ahead = Some(next);
                return Ok(false);
            }
        }
        // A total may be rounded, and some columns may have means.
        let columns = self.origin.features.iter().chain(&self.origin.aside);
        let sums = self.sums.iter().zip(columns).map(|(sum, &column)| sum + held(column));
        let claims = self.numbers().zip(sums).filter(|(claim, _)| *claim != 0.0);
        let agree: Vec<bool> =
            claims.map(|(claim, sum)| (claim - sum).abs() <= 2e-3 * sum.abs()).collect();
        if keep.is_none() && 2 * agree.iter().filter(|&&agrees| agrees).count() < agree.len() {
            let remedy = "say whether it is data with `Reader::keep_total`";
            return Err(self.origin.error_at(
                self.row.line,
                format!(
                    "the last row is called {word}, but does not hold the columns' sums; {remedy}"
                ),
            ));
        }
        let remark = format!(
            "skipped a last row of sums, called {word}; say otherwise with `Reader::keep_total`"
        );
        self.origin.remark(self.origin.error_at(self.row.line, remark));
        Ok(true)
    }

    /// Moves to the next row, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        let is_there = self.next_row(&|_| 0.0)?;
        if is_there {
            let mut sums = std::mem::take(&mut self.sums);
            sums.iter_mut().zip(self.numbers()).for_each(|(sum, number)| *sum += number);
            self.sums = sums;
        }
        Ok(is_there)
    }

    /// The same, for a caller that keeps the sums. `held` gives what a column's still lacks.
    pub(super) fn next_row(&mut self, held: &dyn Fn(usize) -> f64) -> Result<bool> {
        loop {
            let mut row = std::mem::take(&mut self.row);
            match self.ahead.take() {
                Some(ahead) => row = ahead,
                None if self.read_record(&mut row)? => {}
                None => return Ok(false),
            }
            self.row = row;
            let (found, width) = (self.row.len(), self.origin.width);
            if self.row.is_blank() {
                if found <= 1 || !self.origin.settings.empty_rows {
                    continue;
                }
                if !std::mem::replace(&mut self.has_empty_rows, true) {
                    let remark = "a line of separators alone counts as a row of gaps";
                    self.origin.remark(self.origin.error_at(self.row.line, remark));
                }
            } else if self.is_grand_total(held)? {
                continue;
            } else if found < width || (width..found).any(|j| !self.row.cell(j).is_empty()) {
                let hint = if found > width {
                    "; look for decimal commas, row names, or a title that was taken for the header"
                        .to_owned()
                } else {
                    format!(" in the line that begins {}", shown(self.row.cell(0)))
                };
                return Err(self.origin.error_at(
                    self.row.line,
                    format!("expected {width} cells, found {found}{hint}"),
                ));
            }
            return Ok(true);
        }
    }
}

//! From the lines of a table to rows of numbers, or to named columns.

use ndarray::Array2;

use super::file::TextFile;
use super::plain::PlainLines;
use crate::error::Result;
use crate::io::cells::{self, dates, shown};
use crate::io::column::{Cells, Written};
use crate::io::limits::Pile;
use crate::io::sheet::{Rows, Sheet};

/// A cell is held as text with its end, and then as a number or a reference.
const CELL_BYTES: usize = 16;

impl TextFile {
    fn copy_cells(&self, columns: &[usize], written: &mut [Written]) {
        let quotes_tell = self.row.quotes_tell();
        for (&column, written) in columns.iter().zip(written) {
            written.push(self.row.cell(column), quotes_tell && self.row.is_quoted(column));
        }
    }

    fn assemble(&self, columns: &[usize], written: Vec<Written>, lines: Vec<u64>) -> Sheet {
        let columns = columns.iter().copied().zip(written.into_iter().map(Cells::Text)).collect();
        Sheet::new(self.origin.clone(), columns, lines)
    }

    /// The next rows, at most `count`. `columns` are all those in use, and rise.
    pub fn sheet(&mut self, count: usize, columns: &[usize]) -> Result<Sheet> {
        let (mut written, mut lines) = (vec![Written::default(); columns.len()], Vec::new());
        let (origin, mut pile) = (self.origin.clone(), Pile::for_table(self.origin.limits()));
        let mut hold = |rows: usize, bytes: usize| {
            pile.add(bytes + rows * CELL_BYTES * (columns.len() + 1))
                .map_err(|cause| origin.error(cause))
        };
        // Sums need the cells as numbers, so they wait until a last row or another batch calls for them.
        let sum = |written: &[Written], column: usize| -> f64 {
            let cells = written[columns.partition_point(|&other| other < column)].iter();
            cells.map(|cell| origin.notation.summand(cell)).sum()
        };
        let plain = (count > 1).then(|| PlainLines::new(self.separator, &origin));
        while lines.len() < count {
            if let Some(plain) = plain.as_ref().filter(|_| self.ahead.is_none()) {
                let mut found = (0, 0);
                let first = self.records.lend(|text| {
                    found = plain.copy(text, count - lines.len(), &mut written);
                    found
                });
                lines.extend(
                    (first.map_err(|(line, cause)| origin.error_at(line, cause))?..).take(found.0),
                );
                hold(found.0, found.1)?;
                if found.0 > 0 {
                    continue;
                }
            }
            if !self.next_row(&|column| sum(&written, column))? {
                return Ok(self.assemble(columns, written, lines));
            }
            hold(1, self.row.size())?;
            self.copy_cells(columns, &mut written);
            lines.push(self.row.line);
        }
        for (total, &column) in
            self.sums.iter_mut().zip(origin.features.iter().chain(&origin.aside))
        {
            *total += sum(&written, column);
        }
        Ok(self.assemble(columns, written, lines))
    }

    /// The next rows, at most `count`. The columns `aside` rise.
    pub fn rows(&mut self, count: usize, aside: &[usize]) -> Result<Rows> {
        let (origin, mut pile) = (self.origin.clone(), Pile::new(self.origin.limits()));
        let (mut written, mut lines, mut entries) =
            (vec![Written::default(); aside.len()], Vec::new(), Vec::new());
        let dimension = origin.features.len();
        let mut hold = |rows: usize| {
            pile.add(rows * (8 * dimension + 8 + 64 * aside.len()))
                .map_err(|cause| origin.error(cause))
        };
        let mut plain = (count > 1).then(|| PlainLines::new(self.separator, &origin));
        while lines.len() < count {
            if let Some(plain) = plain.as_mut().filter(|_| self.ahead.is_none()) {
                let (before, mut found) = (entries.len(), Vec::new());
                let first = self.records.lend(|text| {
                    let length;
                    (found, length) = plain.read(text, count - lines.len(), &mut entries);
                    (found.len(), length)
                });
                lines.extend(
                    (first.map_err(|(line, cause)| origin.error_at(line, cause))?..)
                        .take(found.len()),
                );
                hold(found.len())?;
                for (row, cells) in entries[before..].chunks(dimension).zip(&found) {
                    self.sums
                        .iter_mut()
                        .zip(row)
                        .for_each(|(sum, x)| *sum += if x.is_nan() { 0.0 } else { *x });
                    for (sum, column) in self.sums[dimension..].iter_mut().zip(&origin.aside) {
                        let cell = &cells[aside.partition_point(|other| other < column)];
                        *sum += origin.notation.summand(cell);
                    }
                    written
                        .iter_mut()
                        .zip(cells)
                        .for_each(|(written, cell)| written.push(cell, false));
                }
                if !found.is_empty() {
                    continue;
                }
            }
            if !self.advance()? {
                break;
            }
            hold(1)?;
            for &column in &origin.features {
                entries.push(self.number(column)?);
            }
            self.copy_cells(aside, &mut written);
            lines.push(self.row.line);
        }
        let x = Array2::from_shape_vec((lines.len(), dimension), entries)
            .map_err(|error| origin.error(error))?;
        Ok(Rows { x, aside: self.assemble(aside, written, lines) })
    }

    /// Reads or refuses a feature on a line that is not plain.
    fn number(&mut self, column: usize) -> Result<f64> {
        let (cell, origin) = (self.row.cell(column), &self.origin);
        let why = match origin.notation.read(cell).or_else(|why| cells::truth(cell).ok_or(why)) {
            Ok(value) => return Ok(value),
            Err(why) => why,
        };
        // A reading in another notation is no failure, and nor are lines that a quote has swallowed.
        let is_word = !cells::has_decoration(cell) && !cell.contains(['\n', '\r']);
        if let Some(worded) = self.worded.as_mut().filter(|_| is_word) {
            if worded.insert(column) {
                let gap = format!(
                    "{} counts as a gap, as will any later word in this column",
                    shown(cell)
                );
                origin.remark(origin.error_in(self.row.line, column, gap));
            }
            return Ok(f64::NAN);
        }
        let remedy = if self.row.len() > 1 && !self.row.cells().any(cells::is_numeric) {
            "; if this line holds units or notes, remove it"
        } else if dates::looks_like_one(cell) {
            "; name a column of times in `Reader::aside` or `Reader::ignore`"
        } else if self.row.line > self.first_line {
            "; to make it a gap, leave the cell empty, or leave the column out with `Reader::ignore`"
        } else {
            "; if this column holds text, leave it out with `Reader::ignore`"
        };
        Err(origin.error_in(self.row.line, column, why.cause(cell, remedy)))
    }
}

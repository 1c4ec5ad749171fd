//! Reading a Matrix Market file.

use std::io::{BufRead, Read};
use std::ops::Range;

use ndarray::Array2;

use super::cells::{Notation, shown};
use super::input::Bytes;
use super::limits::{Limits, Pile};
use crate::error::{Error, Result, ensure::LARGEST};

type Outcome<T> = Result<T, String>;

pub(super) struct Sparse {
    pub rows: usize,
    pub columns: usize,
    /// Row, column and value, in order and with one for each place.
    entries: Vec<(usize, usize, f64)>,
}

/// The lines that are neither blank nor comments.
struct Lines {
    bytes: Bytes,
    limits: Limits,
    text: Vec<u8>,
    number: u64,
}

impl Lines {
    fn advance(&mut self) -> Outcome<bool> {
        self.text.clear();
        let mut limited = (&mut self.bytes).take(self.limits.longest_line() as u64 + 1);
        let count = limited.read_until(b'\n', &mut self.text).map_err(|error| error.to_string())?;
        self.number += u64::from(count > 0 || self.number == 0);
        self.limits.admit_line(count).map(|()| count > 0)
    }

    fn next(&mut self) -> Outcome<Option<&str>> {
        while self.advance()? {
            if self.text.trim_ascii_start().first().is_some_and(|&first| first != b'%') {
                let text = std::str::from_utf8(&self.text);
                return text.map(Some).map_err(|_| "the text's encoding is not UTF-8".to_owned());
            }
        }
        Ok(None)
    }
}

/// A line's words, of which there must be `count`, up to three.
fn words<'a>(line: &'a str, count: usize, meaning: &str) -> Outcome<[&'a str; 3]> {
    let mut rest = line.split_ascii_whitespace();
    let found = [(); 3].map(|()| rest.next().unwrap_or(""));
    if rest.next().is_some() || found.iter().filter(|word| !word.is_empty()).count() != count {
        return Err(format!("expected {meaning}, found {}", shown(line.trim())));
    }
    Ok(found)
}

/// What the first two lines say.
struct Shape {
    /// Whether entries come without places, column by column.
    is_array: bool,
    has_values: bool,
    /// What multiplies an entry across the diagonal, if only one triangle is stored.
    mirror: Option<f64>,
    rows: usize,
    columns: usize,
    entries: usize,
}

impl Shape {
    fn read(lines: &mut Lines) -> Outcome<Self> {
        while lines.advance()? && lines.text.trim_ascii().is_empty() {}
        let banner = String::from_utf8_lossy(&lines.text).to_lowercase();
        let banner: Vec<&str> =
            banner.trim_start().trim_start_matches('%').split_whitespace().collect();
        let &["matrixmarket", "matrix", layout @ ("coordinate" | "array"), field, symmetry] =
            &banner[..]
        else {
            return Err(
                "expected a first line such as \"%%MatrixMarket matrix coordinate real general\""
                    .to_owned(),
            );
        };
        let is_array = layout == "array";
        let has_values = match field {
            "real" | "double" | "integer" | "unsigned-integer" => true,
            "pattern" if !is_array => false,
            _ => return Err(format!("the entries are {}; save real numbers", shown(field))),
        };
        let mirror = match symmetry {
            "general" => None,
            "symmetric" | "hermitian" => Some(1.0),
            "skew-symmetric" => Some(-1.0),
            _ => return Err(format!("{} is no kind of symmetry", shown(symmetry))),
        };
        let limits = lines.limits;
        let line = lines.next()?.ok_or("the line of sizes is missing")?;
        let [rows, columns, entries] = if is_array {
            words(line, 2, "the numbers of rows and columns")?
        } else {
            words(line, 3, "the numbers of rows, columns and entries")?
        };
        let size =
            |word: &str| word.parse::<usize>().map_err(|_| format!("{} is no size", shown(word)));
        let (rows, columns) = (size(rows)?, size(columns)?);
        if rows == 0 || columns == 0 {
            return Err(format!("the {rows} x {columns} matrix has no rows or no columns"));
        }
        if mirror.is_some() && rows != columns {
            return Err(format!("a {rows} x {columns} matrix cannot be {symmetry}"));
        }
        limits.admit_columns(columns)?;
        // Even an empty row has an offset, and a few numbers in any method.
        limits
            .admit(rows, 64)
            .map_err(|cause| format!("the header claims {rows} rows: {cause}"))?;
        let entries = match mirror {
            _ if !is_array => size(entries)?,
            None => rows.saturating_mul(columns),
            Some(sign) => rows.saturating_mul(rows - 1) / 2 + if sign > 0.0 { rows } else { 0 },
        };
        Ok(Self { is_array, has_values, mirror, rows, columns, entries })
    }

    /// The first row that an array stores of a column.
    fn top(&self, column: usize) -> usize {
        self.mirror.map_or(0, |sign| column + usize::from(sign < 0.0))
    }

    /// The row, column and value on a line. An array's place is `next`, which moves on.
    fn entry(&self, line: &str, next: &mut (usize, usize)) -> Outcome<(usize, usize, f64)> {
        // Fortran writes the exponent of a double with a D.
        let number = |word: &str| {
            let value = Notation::POINT.read(word);
            value.or_else(|why| {
                Notation::POINT
                    .read(&word.replace(['D', 'd'], "e"))
                    .map_err(|_| why.cause(word, ""))
            })
        };
        let value = |word: &str| match number(word)? {
            value if value.is_nan() => Err("the value is missing".to_owned()),
            value => Ok(value),
        };
        if self.is_array {
            let (row, column) = *next;
            *next = if row + 1 < self.rows {
                (row + 1, column)
            } else {
                (self.top(column + 1), column + 1)
            };
            return Ok((row, column, value(words(line, 1, "one value")?[0])?));
        }
        let [row, column, third] = if self.has_values {
            words(line, 3, "a row, a column and a value")?
        } else {
            words(line, 2, "a row and a column")?
        };
        let index = |word: &str, what: &str, count: usize| match word.parse::<usize>() {
            Ok(index) if (1..=count).contains(&index) => Ok(index - 1),
            _ => Err(format!("{what} {} is not from 1 to the header's {count}", shown(word))),
        };
        let (row, column) = (index(row, "row", self.rows)?, index(column, "column", self.columns)?);
        Ok((row, column, if self.has_values { value(third)? } else { 1.0 }))
    }

    fn entries(&self, lines: &mut Lines) -> Outcome<Vec<(usize, usize, f64)>> {
        let (mut entries, mut pile, mut next) =
            (Vec::new(), Pile::new(lines.limits), (self.top(0), 0));
        let mut triangle = None;
        for found in 0..self.entries {
            let line = lines.next()?.ok_or_else(|| {
                format!(
                    "the header claims {} entries, but the file ends after {found}",
                    self.entries
                )
            })?;
            let (row, column, value) = self.entry(line, &mut next)?;
            pile.add(if self.mirror.is_some() { 96 } else { 48 })?;
            entries.push((row, column, value));
            match self.mirror {
                Some(sign) if row == column && sign < 0.0 && value != 0.0 => {
                    return Err("a skew-symmetric matrix has zeros on its diagonal".to_owned());
                }
                Some(_)
                    if row != column && *triangle.get_or_insert(row > column) != (row > column) =>
                {
                    return Err("entries lie on both sides of the diagonal, though the header says that one mirrors the other".to_owned());
                }
                Some(sign) if row != column => entries.push((column, row, sign * value)),
                _ => {}
            }
        }
        match lines.next()? {
            Some(_) => Err(format!("there are more entries than the header's {}", self.entries)),
            None => Ok(entries),
        }
    }
}

impl Sparse {
    /// Entries may come in any order, and those of one place are added.
    pub fn read(name: &str, bytes: Bytes, limits: Limits) -> Result<Self> {
        let mut lines = Lines { bytes, limits, text: Vec::new(), number: 0 };
        let (shape, mut entries) = Shape::read(&mut lines)
            .and_then(|shape| shape.entries(&mut lines).map(|entries| (shape, entries)))
            .map_err(|cause| Error::file(format_args!("{name}, line {}", lines.number), cause))?;
        // With the value in the order, a sum does not depend on the order of the lines.
        entries.sort_unstable_by_key(|&(row, column, value)| (row, column, value.to_bits()));
        entries.dedup_by(|later, first| {
            let repeats = (later.0, later.1) == (first.0, first.1);
            first.2 += if repeats { later.2 } else { 0.0 };
            repeats
        });
        if let Some((row, column, _)) = entries.iter().find(|entry| entry.2.abs() > LARGEST) {
            let cause =
                format!("the entries at row {}, column {} add up past 1e100", row + 1, column + 1);
            return Err(Error::file(name, cause));
        }
        Ok(Self { rows: shape.rows, columns: shape.columns, entries })
    }

    pub fn entries(&self, rows: Range<usize>) -> &[(usize, usize, f64)] {
        let start = |row: usize| self.entries.partition_point(|entry| entry.0 < row);
        &self.entries[start(rows.start)..start(rows.end)]
    }

    pub fn dense(&self, rows: Range<usize>) -> Array2<f64> {
        let mut dense = Array2::zeros((rows.len(), self.columns));
        self.entries(rows.clone())
            .iter()
            .for_each(|&(i, j, value)| dense[(i - rows.start, j)] = value);
        dense
    }
}

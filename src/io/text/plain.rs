//! The fast path through a CSV file: many plain lines at once, each in one pass, on all threads.
//!
//! It takes only what it is sure of. It stops at any other line, which the general reader then
//! reads or refuses, so both give the same rows.

#[cfg(feature = "parallel")]
use rayon::prelude::*;

use crate::error::ensure::LARGEST;
use crate::io::cells::{self, Notation};
use crate::io::column::Written;
use crate::io::origin::Origin;

/// About the bytes that one thread takes at a time.
#[cfg(feature = "parallel")]
const SHARE: usize = 1 << 15;

/// What a column is for.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Nothing,
    Feature,
    Aside,
}

/// The cells that a line holds beside its features.
type Aside = Vec<String>;

pub struct PlainLines {
    separator: u8,
    notation: Notation,
    uses: Vec<Use>,
    dimension: usize,
    /// The most lines to try next. It shrinks where few are plain, so that little work is lost.
    window: usize,
}

/// The number of bytes before the separator. Cells are too short for `memchr`, so it looks at eight at once.
fn until(separator: u8, bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let (words, last) = bytes.as_chunks();
    for (k, &word) in words.iter().enumerate() {
        let unlike = u64::from_le_bytes(word) ^ (ONES * u64::from(separator));
        let zeros = unlike.wrapping_sub(ONES) & !unlike & (ONES << 7);
        if zeros != 0 {
            return 8 * k + zeros.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + last.iter().position(|&byte| byte == separator).unwrap_or(last.len())
}

impl PlainLines {
    pub(in crate::io) fn new(separator: u8, origin: &Origin) -> Self {
        let mut uses = vec![Use::Nothing; origin.width];
        origin.features.iter().for_each(|&column| uses[column] = Use::Feature);
        origin.aside.iter().for_each(|&column| uses[column] = Use::Aside);
        Self {
            separator,
            notation: origin.notation,
            uses,
            dimension: origin.features.len(),
            window: 1,
        }
    }

    /// Appends the features of up to `count` lines from the start of `text`, and returns their
    /// other cells and their length in bytes.
    pub fn read(
        &mut self,
        text: &[u8],
        count: usize,
        entries: &mut Vec<f64>,
    ) -> (Vec<Aside>, usize) {
        let ends = memchr::memchr_iter(b'\n', text).take(count.min(self.window)).map(|end| end + 1);
        let starts: Vec<usize> = [0].into_iter().chain(ends).collect();
        // A line that is too short for its cells is not plain, and gets no room.
        let lines = starts.windows(2).take_while(|two| two[1] - two[0] >= self.uses.len()).count();
        let before = entries.len();
        entries.resize(before + lines * self.dimension, 0.0);
        let parse =
            |(i, row): (usize, &mut [f64])| self.line(&text[starts[i]..starts[i + 1] - 1], row);
        let rows = &mut entries[before..];
        #[cfg(feature = "parallel")]
        let parsed: Vec<Option<Aside>> = if starts[lines] > 4 * SHARE {
            let least = SHARE * lines / starts[lines];
            rows.par_chunks_mut(self.dimension).enumerate().with_min_len(least).map(parse).collect()
        } else {
            rows.chunks_mut(self.dimension).enumerate().map(parse).collect()
        };
        #[cfg(not(feature = "parallel"))]
        let parsed: Vec<Option<Aside>> =
            rows.chunks_mut(self.dimension).enumerate().map(parse).collect();
        let aside: Vec<Aside> = parsed.into_iter().map_while(|aside| aside).collect();
        entries.truncate(before + aside.len() * self.dimension);
        self.window = if aside.len() + 1 < starts.len() {
            aside.len() + 1
        } else {
            self.window.max(4 * lines)
        };
        let length = starts[aside.len()];
        (aside, length)
    }

    /// As [`read`](Self::read), for the text of all columns in use. It returns the number of lines.
    pub(in crate::io) fn copy(
        &self,
        text: &[u8],
        count: usize,
        columns: &mut [Written],
    ) -> (usize, usize) {
        let (mut lines, mut length, mut cells) = (0, 0, Vec::new());
        for end in memchr::memchr_iter(b'\n', text).take(count) {
            let line = &text[length..end];
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            // A scan that cannot end early is a vector loop.
            let is_printed = |byte: u8| (b' '..=b'~').contains(&byte) | (byte == self.separator);
            let is_visible = line.iter().fold(true, |all, &byte| all & is_printed(byte));
            if (!is_visible && line.contains(&b'\r')) || self.split(line, &mut cells).is_none() {
                break;
            }
            for (column, cell) in columns.iter_mut().zip(&cells) {
                if is_visible { column.push_visible(cell) } else { column.push(cell, false) }
            }
            (lines, length) = (lines + 1, end + 1);
        }
        (lines, length)
    }

    /// Puts the cells in use into `cells`, if the line is plain.
    fn split<'a>(&self, line: &'a [u8], cells: &mut Vec<&'a str>) -> Option<()> {
        let mut rest = str::from_utf8(line).ok().filter(|_| self.separator != b' ')?;
        let mut is_filled = false;
        cells.clear();
        for (column, &how) in self.uses.iter().enumerate() {
            if column > 0 {
                rest = rest.get(1..).filter(|_| rest.as_bytes()[0] == self.separator)?;
            }
            let (cell, length) = if rest.as_bytes().first() == Some(&b'"') {
                self.cell(rest.as_bytes())?
            } else {
                let length = until(self.separator, rest.as_bytes());
                (cells::unquoted(&rest[..length]), length)
            };
            if !is_filled && cells::is_total(cell) {
                return None;
            } else if how != Use::Nothing {
                cells.push(cell);
            }
            (rest, is_filled) = (&rest[length..], is_filled | !cell.is_empty());
        }
        (is_filled && rest.bytes().all(|byte| byte == self.separator)).then_some(())
    }

    /// The first cell, and the bytes that it takes.
    fn cell<'a>(&self, line: &'a [u8]) -> Option<(&'a str, usize)> {
        let (inside, length) = match line.strip_prefix(b"\"") {
            Some(rest) => memchr::memchr(b'"', rest).map(|end| (&rest[..end], end + 2))?,
            None => {
                let length = until(self.separator, line);
                (&line[..length], length)
            }
        };
        let cell = cells::unquoted(std::str::from_utf8(inside).ok()?);
        let is_odd = inside.contains(&b'\r')
            || cells::is_total(cell)
            || (length > inside.len() && !cell.is_empty() && cells::is_missing(cell))
            || (self.separator == b' ' && matches!(cell, "" | "#"));
        (!is_odd).then_some((cell, length))
    }

    fn line(&self, line: &[u8], row: &mut [f64]) -> Option<Aside> {
        let mut rest = line.strip_suffix(b"\r").unwrap_or(line);
        let (mut aside, mut row, mut is_filled) = (Aside::new(), row.iter_mut(), false);
        for (column, &how) in self.uses.iter().enumerate() {
            if column > 0 {
                rest = rest.strip_prefix(&[self.separator])?;
            }
            while let (b' ', [b' ', after @ ..]) = (self.separator, rest) {
                rest = after;
            }
            let is_number = how == Use::Feature;
            let bare = is_number.then(|| fast_float2::parse_partial::<f64, _>(rest).ok()).flatten();
            let (value, length) = match bare {
                Some((value, length))
                    if value.abs() <= LARGEST
                        && (self.notation.is_plain() || !rest[..length].contains(&b'.'))
                        && rest.get(length).is_none_or(|&next| next == self.separator) =>
                {
                    (value, length)
                }
                _ => {
                    let (cell, length) = self.cell(rest)?;
                    aside.extend((how == Use::Aside).then(|| cell.to_owned()));
                    (if is_number { self.notation.read(cell).ok()? } else { f64::NAN }, length)
                }
            };
            if is_number {
                *row.next()? = value;
            }
            (rest, is_filled) = (&rest[length..], is_filled | !value.is_nan());
        }
        (is_filled && rest.iter().all(|&byte| byte == self.separator)).then_some(aside)
    }
}

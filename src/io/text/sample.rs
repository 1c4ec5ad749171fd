//! The top of a table of text, from which its separator and its layout are read.

use std::io::BufRead;

use super::layout::{self, Layout};
use super::records::{Fault, Record, Records};
use crate::io::cells::is_numeric;
use crate::io::input::Bytes;
use crate::io::limits::Limits;
use crate::io::reader::Reader;

/// A sample has this many bytes, and at least a few lines.
const SAMPLE_BYTES: usize = 1 << 18;
const SAMPLE_LINES: usize = 8;
/// On a live pipe it has at most this many rows, below at most as many other lines.
const LIVE_ROWS: usize = 32;

type Split = (Vec<Record>, Option<Fault>);

pub(super) struct Sample {
    pub bytes: Vec<u8>,
    /// The lines that are not empty, and where the last whole one ends.
    lines: usize,
    end: usize,
    is_all: bool,
    limits: Limits,
}

impl Sample {
    pub fn take(input: &mut Bytes, settings: &Reader) -> Result<Self, String> {
        let limits = Limits::of(settings.budget);
        let mut sample = Self { bytes: Vec::new(), lines: 0, end: 0, is_all: false, limits };
        let patience = settings.patience.map(|rows| rows.clamp(1, LIVE_ROWS));
        while !sample.is_full() {
            let before = sample.lines;
            sample.extend(input)?;
            let has_enough = |wanted: usize| {
                let has_rows = |(.., rows): (_, _, Vec<Record>)| rows.len() >= wanted;
                sample.lines >= wanted + LIVE_ROWS
                    || (sample.lines >= wanted && sample.judge(settings).is_ok_and(has_rows))
            };
            if sample.lines > before && patience.is_some_and(has_enough) {
                break;
            }
        }
        Ok(sample)
    }

    /// Takes what has arrived, up to the end of one line.
    fn extend(&mut self, input: &mut Bytes) -> Result<(), String> {
        let arrived = input.fill_buf().map_err(|error| error.to_string())?;
        let line_end = memchr::memchr2(b'\r', b'\n', arrived);
        let count = line_end.map_or(arrived.len(), |at| at + 1);
        self.bytes.extend_from_slice(&arrived[..count]);
        input.consume(count);
        self.is_all = count == 0;
        self.limits.admit_line(self.bytes.len() - self.end)?;
        // A last line with no end may be half written, so it counts only among few.
        if line_end.is_some() || (self.is_all && self.lines <= SAMPLE_LINES) {
            self.lines += usize::from(self.bytes.len() > self.end + 1);
            self.end = self.bytes.len();
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.is_all
            || (self.end >= SAMPLE_BYTES && self.lines >= SAMPLE_LINES)
            || self.end > 2 * self.limits.longest_line()
    }

    /// The records up to the first fault. The reading proper meets a fault again, unless it is
    /// only that the sample ends inside quotes.
    fn split(&self, separator: u8) -> Split {
        let mut reader = Records::new(&self.bytes[..self.end], separator, self.limits);
        let (mut records, mut record) = (Vec::new(), Record::default());
        loop {
            match reader.read(&mut record) {
                Ok(true) => records.push(record.clone()),
                outcome => return (records, outcome.err()),
            }
        }
    }

    /// The separator is one that splits the last lines, and of several the one that splits most
    /// lines alike, and then leaves most numbers whole. Spaces separate only if nothing else does.
    ///
    /// The sniffer csv-nose 1.4 does not serve: it takes a plain file of 784 columns for one
    /// column, misses a title that is padded with separators, and drops a short first row.
    fn separated(&self) -> (u8, Split) {
        let merit = |separator: u8| {
            if !self.bytes.contains(&separator) {
                return None;
            }
            let (records, fault) = self.split(separator);
            let last: Vec<&Record> =
                records.iter().rev().filter(|record| !record.is_blank()).take(3).collect();
            let splits = last.iter().filter(|record| record.len() > 1).count();
            let width = last.iter().map(|record| record.len()).max();
            let alike = records.iter().filter(|record| Some(record.len()) == width).count();
            let numbers = last.iter().flat_map(|record| record.cells()).filter(|c| is_numeric(c));
            let merit = (alike, numbers.map(str::len).sum::<usize>());
            (2 * splits >= last.len().max(1)).then_some((merit, (separator, (records, fault))))
        };
        // Of equals the last wins. A comma ranks low, since it also occurs inside numbers.
        let best =
            b"|,;\t".iter().filter_map(|&separator| merit(separator)).max_by_key(|found| found.0);
        best.or_else(|| merit(b' ').filter(|((_, digits), _)| *digits > 0))
            .map_or_else(|| (b',', self.split(b',')), |found| found.1)
    }

    /// The separator, the layout, and the rows of data that were seen.
    pub fn judge(&self, settings: &Reader) -> Result<(u8, Layout, Vec<Record>), Fault> {
        let (separator, (records, fault)) = self.separated();
        match (layout::detect(&records, separator, settings), fault) {
            (Ok(layout), _) => {
                let rows = records.into_iter().skip(layout.skip).filter(|row| !row.is_blank());
                Ok((separator, layout, rows.collect()))
            }
            (Err(_), Some(fault)) => Err(fault),
            (Err((i, cause)), None) => {
                Err((records.get(i).map_or(1, |record| record.line), cause.to_owned()))
            }
        }
    }
}

//! Splitting text into records of cells, each with its line.

use std::io::BufRead;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use crate::io::cells::unquoted;
use crate::io::limits::Limits;

/// A line, and what is wrong there.
pub type Fault = (u64, String);

#[derive(Clone, Debug, Default)]
pub struct Record {
    text: String,
    /// Where each cell ends in the text.
    ends: Vec<usize>,
    /// Whether each stood in quotes.
    quoted: Vec<bool>,
    /// The line on which it begins, from 1.
    pub line: u64,
}

impl Record {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// A cell without the spaces and quotes around it. Past the last one, cells are empty.
    pub fn cell(&self, column: usize) -> &str {
        let Some(&end) = self.ends.get(column) else { return "" };
        unquoted(&self.text[column.checked_sub(1).map_or(0, |before| self.ends[before])..end])
    }

    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator + Clone {
        (0..self.len()).map(|column| self.cell(column))
    }

    pub fn is_blank(&self) -> bool {
        self.cells().all(str::is_empty)
    }

    pub fn is_quoted(&self, column: usize) -> bool {
        self.quoted.get(column) == Some(&true)
    }

    /// Whether quotes mark text, which they do not where every cell has them.
    pub fn quotes_tell(&self) -> bool {
        self.quoted.contains(&true) && self.quoted.contains(&false)
    }

    pub fn has_point(&self) -> bool {
        self.text.contains('.')
    }

    /// The bytes of its cells.
    pub fn size(&self) -> usize {
        self.text.len()
    }
}

/// The csv crate's parser, driven here because its own reader has no limit on a record's size, and
/// miscounts lines after blank ones and carriage returns.
pub struct Records<R> {
    bytes: R,
    parser: Reader,
    /// Whether a run of separators is one.
    is_spaced: bool,
    limits: Limits,
    text: Vec<u8>,
    line: u64,
    last_byte: u8,
    /// Whether a last line with no end is left unread, and the line of one that was.
    pub is_growing: bool,
    pub unfinished: Option<u64>,
}

impl<R: BufRead> Records<R> {
    pub fn new(bytes: R, separator: u8, limits: Limits) -> Self {
        // The parser drops a byte-order mark from its first input, which need not be the file's start.
        let mut parser = ReaderBuilder::new().delimiter(separator).build();
        parser.read_record(b"\n", &mut [0], &mut [0]);
        Self {
            bytes,
            parser,
            is_spaced: separator == b' ',
            limits,
            text: vec![0; 1024],
            line: 1,
            last_byte: 0,
            is_growing: false,
            unfinished: None,
        }
    }

    /// Passes line ends, and says whether a record follows.
    fn find_record(&mut self) -> std::io::Result<bool> {
        loop {
            match self.bytes.fill_buf()?.first().copied() {
                Some(byte @ (b'\r' | b'\n')) => {
                    self.line += u64::from(byte == b'\r' || self.last_byte != b'\r');
                    self.last_byte = byte;
                    self.bytes.consume(1);
                }
                next => return Ok(next.is_some()),
            }
        }
    }

    /// Lets `take` read whole lines from the bytes at hand. It says how many, and their length.
    /// Returns the first one's line.
    pub fn lend(&mut self, take: impl FnOnce(&[u8]) -> (usize, usize)) -> Result<u64, Fault> {
        let lend = || -> std::io::Result<u64> {
            let (lines, length) =
                if self.find_record()? { take(self.bytes.fill_buf()?) } else { (0, 0) };
            self.bytes.consume(length);
            self.last_byte = if lines > 0 { b'\n' } else { self.last_byte };
            self.line += lines as u64;
            Ok(self.line - lines as u64)
        };
        lend().map_err(|error| (self.line, error.to_string()))
    }

    /// Reads no further than the record's end, so that it can follow a pipe.
    pub fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        if !self.find_record().map_err(|error| (self.line, error.to_string()))? {
            return Ok(false);
        }
        record.line = self.line;
        self.parse(record).map_err(|cause| (record.line, cause))
    }

    fn parse(&mut self, record: &mut Record) -> Result<bool, String> {
        let (mut length, mut taken, lines_before, mut opens) = (0, 0, self.parser.line(), None);
        record.ends.clear();
        record.quoted.clear();
        let is_last = loop {
            let input = self.bytes.fill_buf().map_err(|error| error.to_string())?;
            let (outcome, read, written) = self.parser.read_field(input, &mut self.text[length..]);
            let (is_last, is_quoted) =
                (input.is_empty(), *opens.get_or_insert(input.first() == Some(&b'"')));
            self.last_byte = input[..read].last().copied().unwrap_or(self.last_byte);
            self.bytes.consume(read);
            (length, taken) = (length + written, taken + read);
            self.limits.admit_line(taken)?;
            match outcome {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull => self.text.resize(2 * self.text.len(), 0),
                ReadFieldResult::End => return Ok(false),
                ReadFieldResult::Field { record_end } => {
                    let cell = &mut self.text[record.ends.last().copied().unwrap_or(0)..length];
                    // `numpy.savetxt` puts this before a header.
                    if self.is_spaced && record.ends.is_empty() && cell == b"#" {
                        length = 0;
                    } else if !self.is_spaced || !cell.is_empty() {
                        record.ends.push(length);
                        record.quoted.push(is_quoted);
                        self.limits.admit_columns(record.ends.len())?;
                    }
                    opens = None;
                    if record_end {
                        break is_last;
                    }
                }
            }
        };
        // Only inside quotes is a line end not the record's end.
        if is_last && matches!(self.last_byte, b'\r' | b'\n') {
            return Err("a quote opens here and never closes; look for a stray quote".to_owned());
        } else if is_last && self.is_growing {
            self.unfinished = Some(record.line);
            return Ok(false);
        }
        self.line += self.parser.line() - lines_before + u64::from(self.last_byte == b'\r');
        let text = std::str::from_utf8(&self.text[..length])
            .ok()
            .filter(|text| text.is_ascii() || record.ends.iter().all(|&end| text.is_char_boundary(end)))
            .ok_or("the text's encoding is not UTF-8; save the file as CSV UTF-8, or give `Reader::encoding`, such as windows-1252")?;
        text.clone_into(&mut record.text);
        Ok(true)
    }
}

//! Reading a table of text, a batch at a time.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use csv::{Reader, ReaderBuilder, StringRecord, Trim};

use super::cells::unquoted;
use super::layout::{self, Expected, Layout};
use super::{Result, in_file};

/// The layout is read from this many bytes, and at least a few records.
const SAMPLE_BYTES: u64 = 1 << 18;

pub struct CsvFile {
    path: PathBuf,
    reader: Reader<File>,
    record: StringRecord,
    pub layout: Layout,
}

fn reader(path: &Path, separator: u8) -> Result<Reader<File>> {
    in_file(
        path,
        ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .trim(Trim::All)
            .from_path(path),
    )
}

/// The file and line of the record that starts at or after a byte. The parser's own count is off
/// after blank lines and carriage returns, and only a message needs it.
pub fn locate(path: &Path, byte: u64) -> String {
    let (mut line, mut last) = (1u64, 0);
    let bytes = File::open(path)
        .into_iter()
        .flat_map(|file| BufReader::new(file).bytes().map_while(std::result::Result::ok));
    for (_, next) in
        (0..).zip(bytes).take_while(|&(at, next)| at < byte || next == b'\n' || next == b'\r')
    {
        line += u64::from(next == b'\r' || (next == b'\n' && last != b'\r'));
        last = next;
    }
    format!("{}, line {line}", path.display())
}

fn start_of(record: &StringRecord) -> u64 {
    record.position().map_or(0, csv::Position::byte)
}

fn read(path: &Path, reader: &mut Reader<File>, record: &mut StringRecord) -> Result<bool> {
    reader.read_record(record).map_err(|error| match error.kind() {
        csv::ErrorKind::Utf8 { pos: Some(position), .. } => format!(
            "{}: the text's encoding is not UTF-8; save the file as CSV UTF-8",
            locate(path, position.byte())
        )
        .into(),
        _ => format!("{}: {error}", path.display()).into(),
    })
}

fn sample(path: &Path, separator: u8) -> Result<Vec<StringRecord>> {
    let (mut reader, mut record, mut records) =
        (reader(path, separator)?, StringRecord::new(), Vec::new());
    while (reader.position().byte() < SAMPLE_BYTES || records.len() < 8)
        && read(path, &mut reader, &mut record)?
    {
        records.push(record.clone());
    }
    Ok(records)
}

impl CsvFile {
    /// The separator is the first of tab, semicolon and comma that splits the last lines of the
    /// sample. Commas come last because they also occur inside numbers.
    ///
    /// The sniffer csv-nose 1.4 does not serve: it takes a plain file of 784 columns for one
    /// column, misses a title that is padded with separators, and drops a short first row.
    pub fn open(path: &Path, expected: &Expected<'_>) -> Result<Self> {
        let (mut separator, mut records) = (b',', Vec::new());
        for candidate in *b"\t;," {
            (separator, records) = (candidate, sample(path, candidate)?);
            let cells =
                records.iter().map(|record| record.iter().filter(|cell| !cell.is_empty()).count());
            let last: Vec<usize> = cells.rev().filter(|&count| count > 0).take(3).collect();
            if 2 * last.iter().filter(|&&count| count > 1).count() >= last.len().max(1) {
                break;
            }
        }
        let layout = layout::detect(&records, expected).map_err(|(i, cause)| {
            format!("{}: {cause}", locate(path, records.get(i).map_or(0, start_of)))
        })?;
        let first = || locate(path, records.get(layout.skip).map_or(0, start_of));
        match (layout.names.is_empty(), layout.skip) {
            (false, 1) => {}
            (true, _) => super::remark(format!(
                "{}: the data begins here, with {} columns and no header",
                first(),
                layout.width
            )),
            (false, _) => super::remark(format!(
                "{}: the data begins here, below lines that are not data",
                first()
            )),
        }
        let mut file = Self {
            path: path.to_owned(),
            reader: reader(path, separator)?,
            record: StringRecord::new(),
            layout,
        };
        for _ in 0..file.layout.skip {
            read(path, &mut file.reader, &mut file.record)?;
        }
        Ok(file)
    }

    /// Moves to the next row and returns its first byte. A line of separators alone is a row only
    /// if `keep_empty`.
    pub fn advance(&mut self, keep_empty: bool) -> Result<Option<u64>> {
        while read(&self.path, &mut self.reader, &mut self.record)? {
            let (found, width) = (self.record.len(), self.layout.width);
            if self.record.iter().all(str::is_empty) {
                if found == 1 || !keep_empty {
                    continue;
                }
            } else if found < width || self.record.iter().skip(width).any(|cell| !cell.is_empty()) {
                let hint = if found > width {
                    "; look for decimal commas, row names, or a title that was taken for the header"
                } else {
                    ""
                };
                return Err(format!(
                    "{}: expected {width} cells, found {found}{hint}",
                    locate(&self.path, start_of(&self.record))
                )
                .into());
            }
            return Ok(Some(start_of(&self.record)));
        }
        Ok(None)
    }

    pub fn cell(&self, column: usize) -> &str {
        unquoted(self.record.get(column).unwrap_or(""))
    }
}

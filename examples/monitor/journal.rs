//! A table that is written as it grows, and that a resumed run carries on.
//!
//! Nothing is ever cut from it but the lines that a run wrote after its last checkpoint.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use subspaces::Error;

use crate::support::cli::{Result, guarded, remark};

/// The length and the CRC-32 of what has been written.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark(u64, u32);

impl Mark {
    pub fn add(&mut self, bytes: &[u8]) {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.1);
        hasher.update(bytes);
        *self = Self(self.0 + bytes.len() as u64, hasher.finalize());
    }
}

struct Marked(File, Mark);

impl Write for Marked {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&count| self.1.add(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// What is known of a file's contents.
#[derive(Clone, Copy)]
pub enum Past {
    /// It is replaced, as any output is, unless it is precious and holds such a table.
    Fresh { is_precious: bool },
    /// The checkpoint knows of this much of it, for this many rows.
    Resumed { mark: Mark, rows: u64 },
}

/// Whether a line is one that a run may have written after this many rows.
pub type IsLater = fn(&[u8], u64) -> bool;

/// For lines that start with their row. The last may stop within that number.
pub fn has_later_row(line: &[u8], rows: u64) -> bool {
    let first = line.split(|&byte| byte == b',').next().unwrap_or_default();
    String::from_utf8_lossy(first).parse::<u64>().is_ok_and(|row| row > rows || first == line)
}

/// For lines that end with the kind of an event.
pub fn is_event(line: &[u8], _: u64) -> bool {
    let kinds = [",jump\n", ",shift\n", ",level\n", ",still\n", ",accepted\n"];
    kinds.iter().any(|kind| line.ends_with(kind.as_bytes()))
}

/// A journal that has been checked, and not yet touched.
pub struct Plan {
    path: Option<PathBuf>,
    header: String,
    /// What stays of the file.
    kept: Mark,
}

/// Without a path it writes nothing, and keeps the mark for a later run that has one.
pub struct Journal {
    file: Option<(PathBuf, csv::Writer<Marked>)>,
    kept: Mark,
}

/// What stays of an existing file, or `None` if something would be lost.
fn kept(path: &Path, header: &str, past: Past, is_later: IsLater) -> io::Result<Option<Mark>> {
    let (mut reader, mut found) = (BufReader::new(File::open(path)?), Mark::default());
    let (start, length) = (reader.fill_buf()?, path.metadata()?.len());
    let (mark, rows) = match past {
        _ if length <= header.len() as u64 && header.as_bytes().starts_with(start) => {
            return Ok(Some(found));
        }
        Past::Fresh { is_precious } => {
            let is_table = start.starts_with(b"row,") || start.starts_with(header.as_bytes());
            return Ok((!is_precious || !is_table).then_some(found));
        }
        Past::Resumed { mark, rows } => (mark, rows),
    };
    let mut known = (&mut reader).take(mark.0);
    while let count @ 1.. = known.fill_buf().inspect(|bytes| found.add(bytes))?.len() {
        known.consume(count);
    }
    let (mut line, mut is_own) = (Vec::new(), found == mark);
    while is_own && reader.read_until(b'\n', &mut line)? > 0 {
        is_own = is_later(&line, rows) && mark.0 > 0;
        line.clear();
    }
    Ok(is_own.then_some(mark))
}

impl Journal {
    pub fn plan(
        path: &Option<PathBuf>,
        header: String,
        past: Past,
        is_later: IsLater,
    ) -> Result<Plan> {
        let header = header + "\n";
        let known = if let Past::Resumed { mark, .. } = past { mark } else { Mark::default() };
        let kept = match path {
            None => known,
            Some(path) if !path.is_file() => Mark::default(),
            Some(path) => {
                let lost = "this is not the file as a checkpoint left it, so writing on would lose what it holds; restore it, move it away, or name another";
                let kept = kept(path, &header, past, is_later)
                    .map_err(|error| Error::file(path.display(), error))?;
                kept.ok_or_else(|| Error::file(path.display(), lost))?
            }
        };
        match (path, past) {
            (None, _) if known.0 > 0 => {
                remark("an output of earlier runs is left out, so it will lack this run's rows")
            }
            (Some(path), Past::Resumed { rows, .. }) if kept.0 == 0 => {
                remark(format!("{}: it begins after row {rows}", path.display()))
            }
            _ => {}
        }
        Ok(Plan { path: path.clone(), header, kept })
    }

    /// A reader of the file sees these lines at once.
    pub fn write(&mut self, lines: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
        let Some((path, writer)) = &mut self.file else { return Ok(()) };
        let written = lines
            .into_iter()
            .try_for_each(|line| writer.write_record(line.into_iter().map(guarded)));
        Ok(written
            .and_then(|()| Ok(writer.flush()?))
            .map_err(|error| Error::file(path.display(), error))?)
    }

    /// Puts the file on disk, so that no checkpoint claims more than it holds, and gives its mark.
    pub fn settle(&self) -> Result<Mark> {
        let Some((path, writer)) = &self.file else { return Ok(self.kept) };
        let Marked(file, mark) = writer.get_ref();
        path.is_file()
            .then(|| file.sync_data())
            .transpose()
            .map_err(|error| Error::file(path.display(), error))?;
        Ok(*mark)
    }
}

impl Plan {
    pub fn open(self) -> Result<Journal> {
        let Self { path, header, kept } = self;
        let Some(path) = path else { return Ok(Journal { file: None, kept }) };
        let open = || -> io::Result<Marked> {
            if kept.0 == 0 {
                let mut file = Marked(File::create(&path)?, kept);
                return file.write_all(header.as_bytes()).map(|()| file);
            }
            let mut file = File::options().write(true).open(&path)?;
            file.set_len(kept.0)?;
            file.seek(SeekFrom::End(0)).map(|_| Marked(file, kept))
        };
        let file = open().map_err(|error| Error::file(path.display(), error))?;
        Ok(Journal { file: Some((path, csv::Writer::from_writer(file))), kept })
    }
}

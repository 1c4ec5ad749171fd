//! The ways to a [`Source`]: a path, any bytes, or record batches.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

#[cfg(feature = "arrow")]
use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};

use super::input::{self, Copying, Input};
use super::origin::Origin;
use super::reader::Reader;
use super::source::{Source, Start};
use crate::data::Table;
use crate::error::{Error, Result};

/// Reads a whole file of any format as a table, with a [`Reader`]'s defaults. See
/// [`Sheet::table`](super::Sheet::table) for what each column becomes, and [`Reader::read_table`] for the remarks.
///
/// # Errors
/// [`Error::File`], with the place and the cause.
pub fn read_table(path: impl AsRef<Path>) -> Result<Table> {
    Ok(Reader::new().read_table(path)?.0)
}

/// A data frame's record batches as one table. Nulls are gaps, dictionaries are categories, and
/// dates are the days since 1970 began.
///
/// ```
/// use std::sync::Arc;
/// use subspaces::io::arrow_array::{ArrayRef, Int32Array, RecordBatch};
///
/// let units: ArrayRef = Arc::new(Int32Array::from(vec![Some(3), None]));
/// let table = subspaces::io::table_of_batches(&[RecordBatch::try_from_iter([("units", units)])?])?;
/// assert!(table.numbers("units")?[1].is_nan());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If there is no row, the batches' columns differ, or one holds lists or the like.
#[cfg(feature = "arrow")]
pub fn table_of_batches(batches: &[RecordBatch]) -> Result<Table> {
    const NAME: &str = "the record batches";
    let schema = batches.first().ok_or_else(|| Error::file(NAME, "there are no rows"))?.schema();
    let batches = RecordBatchIterator::new(Vec::from_iter(batches.iter().cloned().map(Ok)), schema);
    Reader::new().open_batches(NAME, batches)?.sheet()?.table()
}

impl Reader {
    /// Opens a file, or standard input for `-`. The format is told from the first bytes.
    ///
    /// # Errors
    /// [`Error::File`] if it cannot be opened, its layout is ambiguous, or it lacks a column that
    /// a setting names.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Source> {
        let (path, name) = (path.as_ref(), input::name_of(path.as_ref()));
        if input::is_standard_input(path) {
            return self.open_bytes(&name, io::stdin());
        }
        let failed = |error| Error::file(&name, error);
        let file = File::open(path).map_err(failed)?;
        if !path.is_file() {
            return self.open_bytes(&name, file);
        }
        let input = Input::new(&name, file, Some(File::open(path).map_err(failed)?), self)
            .map_err(failed)?;
        Source::new(
            &name,
            input,
            &Self { patience: None, ..self.clone() },
            Start::Path(path.to_owned()),
        )
    }

    /// As [`open`](Self::open), from any bytes. Messages call them `name`.
    ///
    /// # Errors
    /// As that.
    pub fn open_bytes(&self, name: &str, bytes: impl Read + Send + 'static) -> Result<Source> {
        let open = || -> io::Result<_> {
            if !self.rewindable {
                return Ok((Input::new(name, bytes, None, self)?, Start::Lost));
            }
            let copy = tempfile::tempfile()?;
            let pipe = Copying { pipe: bytes, copy: copy.try_clone()? };
            Ok((Input::new(name, pipe, None, self)?, Start::Copy(copy)))
        };
        let (input, start) = open().map_err(|error| Error::file(name, error))?;
        Source::new(name, input, self, start)
    }

    /// As [`open`](Self::open), from a stream of Arrow's record batches. Messages call it `name`.
    ///
    /// # Errors
    /// If it lacks a column that a setting names.
    #[cfg(feature = "arrow")]
    pub fn open_batches(
        &self,
        name: &str,
        batches: impl RecordBatchReader + Send + 'static,
    ) -> Result<Source> {
        super::arrow::ArrowFile::of_batches(name, batches, self).map(Source::of_arrow)
    }

    /// A whole file as a table, and the [remarks](Source::remarks) on it.
    ///
    /// # Errors
    /// As [`open`](Self::open) and [`Sheet::table`](super::Sheet::table).
    pub fn read_table(&self, path: impl AsRef<Path>) -> Result<(Table, Vec<String>)> {
        let sheet = self.open(path)?.sheet()?;
        Ok((sheet.table()?, sheet.remarks()))
    }
}

impl Source {
    /// Goes back to the first row.
    ///
    /// # Errors
    /// For a pipe, unless it is [`rewindable`](Reader::rewindable). Read that as far as you will
    /// ever need before you rewind it.
    pub fn rewind(&mut self) -> Result<()> {
        let Origin { file: name, settings, .. } = &*self.origin;
        *self = match &self.start {
            Start::Path(path) => settings.open(path)?,
            Start::Lost => {
                return Err(self
                    .origin
                    .error("a pipe can be read twice only with `Reader::rewindable`"));
            }
            Start::Copy(copy) => {
                let again = || -> io::Result<_> {
                    let mut copy = copy.try_clone()?;
                    copy.rewind()?;
                    Ok((Input::new(name, copy.try_clone()?, None, settings)?, copy))
                };
                let (input, copy) = again().map_err(|error| self.origin.error(error))?;
                Self::new(name, input, settings, Start::Copy(copy))?
            }
        };
        Ok(())
    }
}

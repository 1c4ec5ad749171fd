//! An open file of any format, which hands out its rows.

use std::collections::HashSet;
use std::fmt;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use ndarray::Array2;

#[cfg(feature = "arrow")]
use super::arrow::ArrowFile;
use super::column::Cells;
use super::input::{Input, Kind};
use super::limits::Limits;
use super::matrix_market::Sparse;
use super::npy::NpyFile;
use super::origin::Origin;
use super::reader::Reader;
use super::sheet::{Rows, Sheet};
use super::text::TextFile;
use crate::data::SparseBatch;
use crate::error::{Error, Result, ensure};

enum Format {
    Text(Box<TextFile>),
    Npy(NpyFile),
    Sparse(Sparse),
    #[cfg(feature = "arrow")]
    Arrow(Box<ArrowFile>),
}

/// The way back to the start.
pub(super) enum Start {
    Path(PathBuf),
    /// What has been read of a pipe.
    Copy(File),
    Lost,
}

/// An open file or pipe. It holds one batch at a time, so the file may be larger than memory;
/// only Matrix Market is read whole.
///
/// ```
/// use subspaces::{io::Reader, online::Covariance, prelude::*};
///
/// let mut source = Reader::new().open_bytes("points", "x,y\n1,2\n3,6\n5,10\n".as_bytes())?;
/// let mut sketch = Covariance::new(source.dimension())?;
/// while let Some(rows) = source.read(2)? {
///     sketch.update(&rows.x)?;
/// }
/// assert!((sketch.pca(1)?.variances()[0] - 20.0).abs() < 1e-9);
/// # Ok::<(), subspaces::Error>(())
/// ```
pub struct Source {
    pub(super) origin: Arc<Origin>,
    format: Format,
    pub(super) start: Start,
    done: usize,
}

/// The entries that a Matrix Market file lists, zeros included.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Triplets {
    /// The numbers of rows and of features.
    pub shape: (usize, usize),
    /// Row, feature and value, from 0 and row by row. Those of one place have been added.
    pub entries: Vec<(usize, usize, f64)>,
}

impl Source {
    #[cfg(feature = "arrow")]
    pub(super) fn of_arrow(file: ArrowFile) -> Self {
        Self {
            origin: file.origin.clone(),
            format: Format::Arrow(file.into()),
            start: Start::Lost,
            done: 0,
        }
    }

    pub(super) fn new(name: &str, input: Input, settings: &Reader, start: Start) -> Result<Self> {
        let limits = Limits::of(settings.budget);
        let bare =
            |width: usize| Origin::new(name, Vec::new(), width, false, settings).map(Arc::new);
        let (origin, format) = match input.kind {
            Kind::Text => {
                let file = TextFile::open(name, input.bytes, settings)?;
                (file.origin.clone(), Format::Text(file.into()))
            }
            Kind::Npy => {
                let file =
                    NpyFile::open(input, limits).map_err(|error| Error::file(name, error))?;
                (bare(file.columns)?, Format::Npy(file))
            }
            Kind::MatrixMarket => {
                let matrix = Sparse::read(name, input.bytes, limits)?;
                (bare(matrix.columns)?, Format::Sparse(matrix))
            }
            #[cfg(feature = "arrow")]
            Kind::Parquet => {
                let file = ArrowFile::of_parquet(name, input, settings)?;
                (file.origin.clone(), Format::Arrow(file.into()))
            }
            #[cfg(not(feature = "arrow"))]
            Kind::Parquet => {
                return Err(Error::file(
                    name,
                    "Parquet needs the crate's feature `arrow`; build with --features arrow",
                ));
            }
        };
        Ok(Self { origin, format, start, done: 0 })
    }

    #[cfg(feature = "cluster")]
    pub(crate) fn heading(&self) -> super::parcels::Heading {
        super::parcels::Heading::of(&self.origin)
    }

    /// The file, as messages name it.
    pub fn name(&self) -> &str {
        &self.origin.file
    }

    /// The number of features: the columns that are not ignored, set aside, or row names.
    pub fn dimension(&self) -> usize {
        self.origin.features.len()
    }

    /// Each feature's column in the file, from 0.
    pub fn columns(&self) -> &[usize] {
        &self.origin.features
    }

    /// The features' names, or none if there is no header.
    pub fn names(&self) -> Vec<&str> {
        self.columns()
            .iter()
            .filter_map(|&j| self.origin.names.get(j))
            .map(String::as_str)
            .collect()
    }

    /// The number of rows that will be read in all, if the file says.
    pub fn total_rows(&self) -> Option<usize> {
        let rows = match &self.format {
            Format::Text(_) => return None,
            Format::Npy(file) => file.rows,
            Format::Sparse(matrix) => matrix.rows,
            #[cfg(feature = "arrow")]
            Format::Arrow(file) => file.rows?,
        };
        Some(rows.min(self.origin.settings.rows.unwrap_or(rows)))
    }

    /// Whether it is a Matrix Market file.
    pub fn is_sparse(&self) -> bool {
        matches!(self.format, Format::Sparse(_))
    }

    /// Whether it is not a regular file, so that a read may wait for a writer.
    #[cfg(feature = "cluster")]
    pub(crate) fn is_pipe(&self) -> bool {
        !matches!(self.start, Start::Path(_))
    }

    /// What a user should be told of how the file was read, such as a row that was skipped. Each
    /// remark is handed out once.
    pub fn remarks(&self) -> Vec<String> {
        self.origin.take_remarks()
    }

    /// From here on, what a failing sensor writes for a number, such as `ERR` or `inf`, is a gap.
    pub fn take_words_for_gaps(&mut self) {
        if let Format::Text(file) = &mut self.format {
            file.worded.get_or_insert_default();
        }
    }

    /// From here on, a last line with no line end is taken to be half written, and is not read.
    pub fn leave_unfinished_line(&mut self) {
        if let Format::Text(file) = &mut self.format {
            file.leave_unfinished_line();
        }
    }

    /// How many of the next `count` rows there are, as far as is known.
    fn next_count(&self, count: usize) -> usize {
        let most = self.total_rows().or(self.origin.settings.rows).unwrap_or(usize::MAX);
        count.min(most.saturating_sub(self.done))
    }

    /// Counts rows that were read, and says whether there were any.
    fn count(&mut self, rows: usize) -> Result<bool> {
        self.done += rows;
        if self.done == 0 { Err(self.origin.error("there are no rows")) } else { Ok(rows > 0) }
    }

    /// Passes over rows, such as those that an earlier run has read.
    ///
    /// # Errors
    /// At a line with too few or too many cells.
    pub fn skip(&mut self, rows: usize) -> Result<()> {
        let rows = self.next_count(rows);
        match &mut self.format {
            Format::Text(file) => (0..rows).try_for_each(|_| file.advance().map(drop))?,
            Format::Npy(file) => file.skip(rows).map_err(|error| self.origin.error(error))?,
            Format::Sparse(_) => {}
            #[cfg(feature = "arrow")]
            Format::Arrow(file) => (0..rows)
                .step_by(4096)
                .try_for_each(|done| file.sheet((rows - done).min(4096)).map(drop))?,
        }
        self.done += rows;
        Ok(())
    }

    /// The next rows of a format of numbers, with all their columns, and a sheet of some of those.
    fn matrix(&mut self, count: usize, columns: &[usize]) -> Result<(Array2<f64>, Sheet)> {
        let origin = self.origin.clone();
        origin
            .limits()
            .admit(count, 8 * (origin.width + columns.len() + 1))
            .map_err(|cause| origin.error(cause))?;
        let all = match &mut self.format {
            Format::Npy(file) => file.read(count).map_err(|error| origin.error(error))?,
            Format::Sparse(matrix) => matrix.dense(self.done..self.done + count),
            _ => Array2::zeros((0, origin.width)),
        };
        let columns =
            columns.iter().map(|&j| (j, Cells::of_numbers(all.column(j).to_vec()))).collect();
        let lines = (1..=count).map(|row| (self.done + row) as u64).collect();
        Ok((all, Sheet::new(origin, columns, lines)))
    }

    /// The next rows as numbers, at most `count`, or `None` at the end.
    ///
    /// # Errors
    /// [`Error::File`] at a cell that is no number or gap, if there is no feature or no row at all,
    /// or if these rows are past the limits.
    pub fn read(&mut self, count: usize) -> Result<Option<Rows>> {
        let (count, origin) = (self.next_count(count.max(1)), self.origin.clone());
        if origin.features.is_empty() {
            return Err(origin.error("no column is left as a feature"));
        }
        let mut aside = origin.aside.clone();
        aside.sort_unstable();
        aside.dedup();
        let rows = match &mut self.format {
            Format::Text(file) => file.rows(count, &aside)?,
            #[cfg(feature = "arrow")]
            Format::Arrow(file) => file.sheet(count)?.to_rows()?,
            _ => {
                let (all, aside) = self.matrix(count, &aside)?;
                let rows = Rows { x: keep_columns(all, &origin.features), aside };
                let is_huge = |value: f64| value.abs() > ensure::LARGEST;
                rows.refuse(is_huge, "the value is infinite or past 1e100").map(|()| rows)?
            }
        };
        Ok(self.count(rows.aside.len())?.then_some(rows))
    }

    /// All remaining rows as numbers.
    ///
    /// # Errors
    /// As [`read`](Self::read), or if none remains.
    pub fn read_all(&mut self) -> Result<Rows> {
        self.read(usize::MAX)?.ok_or_else(|| self.origin.error("there are no more rows"))
    }

    /// The next rows as named columns, at most `count`, or `None` at the end.
    ///
    /// # Errors
    /// [`Error::File`] at a line with too few or too many cells, if two columns have one name, if
    /// there is no row at all, or if these rows are past the limits.
    pub fn read_sheet(&mut self, count: usize) -> Result<Option<Sheet>> {
        let (count, used, mut seen) =
            (self.next_count(count.max(1)), self.origin.used(), HashSet::new());
        if let Some(&twice) = used.iter().find(|&&column| !seen.insert(self.origin.name(column))) {
            let remedy =
                format!("rename one, or leave one out with `Reader::ignore` {}", twice + 1);
            return Err(self
                .origin
                .error(format!("two columns are named {:?}; {remedy}", self.origin.name(twice))));
        }
        let sheet = match &mut self.format {
            Format::Text(file) => file.sheet(count, &used)?,
            #[cfg(feature = "arrow")]
            Format::Arrow(file) => file.sheet(count)?,
            _ => self.matrix(count, &used)?.1,
        };
        Ok(self.count(sheet.len())?.then_some(sheet))
    }

    /// All remaining rows as named columns.
    ///
    /// # Errors
    /// As [`read_sheet`](Self::read_sheet), or if none remains.
    pub fn sheet(&mut self) -> Result<Sheet> {
        self.read_sheet(usize::MAX)?.ok_or_else(|| self.origin.error("there are no more rows"))
    }

    /// The entries of the next rows of a [sparse](Self::is_sparse) file, at most `count`. Their
    /// rows count from the first of these. It is `None` at the end, and for any other file.
    pub fn read_triplets(&mut self, count: usize) -> Option<Triplets> {
        let rows = self.done..self.done + self.next_count(count.max(1));
        let Format::Sparse(matrix) = &self.format else { return None };
        self.done = rows.end;
        let (shape, features) = ((rows.len(), self.dimension()), &self.origin.features);
        let kept = |&(i, j, value): &(usize, usize, f64)| {
            let j = if features.len() == matrix.columns {
                j
            } else {
                features.binary_search(&j).ok()?
            };
            Some((i - rows.start, j, value))
        };
        let entries = matrix.entries(rows.clone()).iter().filter_map(kept).collect();
        (!rows.is_empty()).then_some(Triplets { shape, entries })
    }

    /// As [`read_triplets`](Self::read_triplets), as a batch in which absent entries are 0.
    ///
    /// # Errors
    /// As [`SparseBatch::from_triplets`].
    pub fn read_sparse(&mut self, count: usize) -> Result<Option<SparseBatch>> {
        let batch =
            |Triplets { shape, entries }| SparseBatch::from_triplets(shape.0, shape.1, entries);
        self.read_triplets(count).map(batch).transpose()
    }
}

/// These columns, which rise, in the matrix's own memory.
fn keep_columns(all: Array2<f64>, columns: &[usize]) -> Array2<f64> {
    let ((count, width), kept) = (all.dim(), columns.len());
    if kept == width {
        return all;
    }
    let mut entries = all.into_raw_vec_and_offset().0;
    for i in 0..count {
        for (to, from) in columns.iter().enumerate() {
            entries[i * kept + to] = entries[i * width + from];
        }
    }
    entries.truncate(count * kept);
    Array2::from_shape_vec((count, kept), entries).unwrap_or_default()
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut source = f.debug_struct("Source");
        source
            .field("name", &self.name())
            .field("dimension", &self.dimension())
            .field("rows_read", &self.done)
            .finish()
    }
}

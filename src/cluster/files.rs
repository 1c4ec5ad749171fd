//! Files that the workers read between them.

use std::fmt;
use std::path::Path;

use super::plan::{self, Assigned};
use super::worker::Worker;
use crate::error::Result;
use crate::io::{Gathering, Heading, Parcel, Reader, Rows, Sheet, Source};

/// The cells that a worker sends in one round.
const BATCH_CELLS: usize = 1 << 18;

/// One worker's share of the files of all processes.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let line = |i: i32| format!("s{},{},{}\n", i % 9, i / 9, 50 + i % 9 - 2 * (i / 9) + i * i % 3);
/// # let paths = [("a.csv", 0..30), ("b.csv", 30..72)].map(|(name, rows)| {
/// #     std::fs::write(folder.path().join(name), "shop,price,units\n".to_owned() + &rows.map(line).collect::<String>()).unwrap();
/// #     folder.path().join(name)
/// # });
/// use subspaces::{cluster::Cluster, control::Control, io::Reader, models::Schema, prelude::*};
///
/// let fits = Cluster::new().workers(2).run(|worker| {
///     let sheet = worker.open(&Reader::new().aside(["shop", "units"]), &paths)?.gather("shop")?;
///     let table = sheet.features()?;
///     let schema = worker.merge(Schema::learn(&table)?)?;
///     let tasks = Tasks::with_schema(&schema, &table, sheet.numbers("units")?, sheet.ids("shop")?)?;
///     RandomEffects::new().fit_shard(&tasks, worker, &mut Control::new())
/// })?;
/// assert_eq!(fits[0].summary().rows, 72);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Files<'a> {
    worker: &'a Worker<'a>,
    reader: Reader,
    heading: Heading,
    waiting: std::vec::IntoIter<Assigned>,
    open: Option<Source>,
    /// Each file so far, with its rows.
    counts: Vec<(String, usize)>,
    remarks: Vec<String>,
}

impl Worker<'_> {
    /// Shares files out. Each process may name its own, or all the same list, and `-` is its own
    /// standard input. Each file is read once, by the least loaded worker that can see it. Two count
    /// as one if they are one on disk, or have the same name and contents.
    ///
    /// # Errors
    /// Also if no process can find a file, one names a file twice, or the files' columns differ.
    pub fn open(
        &self,
        reader: &Reader,
        paths: impl IntoIterator<Item: AsRef<Path>>,
    ) -> Result<Files<'_>> {
        let paths: Vec<_> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        let (own, heading) = plan::assign(self, &paths, reader)?;
        Ok(Files {
            worker: self,
            reader: reader.clone(),
            heading,
            waiting: own.into_iter(),
            open: None,
            counts: Vec::new(),
            remarks: Vec::new(),
        })
    }
}

impl Files<'_> {
    /// The number of features.
    pub fn dimension(&self) -> usize {
        self.heading.dimension()
    }

    /// Each file that this worker has read so far, with its rows.
    pub fn counts(&self) -> &[(String, usize)] {
        &self.counts
    }

    /// See [`Source::remarks`].
    pub fn remarks(&mut self) -> Vec<String> {
        std::mem::take(&mut self.remarks)
    }

    /// `read` gives a batch with its number of rows.
    fn next<T>(
        &mut self,
        read: impl Fn(&mut Source) -> Result<Option<(usize, T)>>,
    ) -> Result<Option<T>> {
        loop {
            if let Some((source, count)) = self.open.as_mut().zip(self.counts.last_mut()) {
                let batch = read(source)?;
                self.remarks.extend(source.remarks());
                if let Some((rows, batch)) = batch {
                    count.1 += rows;
                    return Ok(Some(batch));
                }
            }
            self.open = None;
            let source = match self.waiting.next() {
                Some(Assigned::File(path)) => self.reader.open(path)?,
                Some(Assigned::Pipe(source)) => *source,
                None => return Ok(None),
            };
            self.counts.push((source.name().to_owned(), 0));
            self.open = Some(source);
        }
    }

    /// This worker's next rows, at most `count`, or `None` at the end. It waits for no other worker.
    ///
    /// # Errors
    /// As [`Source::read`].
    pub fn read(&mut self, count: usize) -> Result<Option<Rows>> {
        self.next(|source| Ok(source.read(count)?.map(|rows| (rows.x.nrows(), rows))))
    }

    /// Each round sends a batch, until no worker has one left.
    fn rounds(&mut self, id: &str, mut take: impl FnMut(Vec<Parcel>) -> Result<()>) -> Result<()> {
        let (workers, batch) = (self.worker.count(), BATCH_CELLS / (self.dimension() + 2));
        let owner = |id: &str| crc32fast::hash(id.as_bytes()) as usize % workers;
        loop {
            let parcels = self.next(|source| {
                source
                    .read_sheet(batch)?
                    .map(|sheet| Ok((sheet.len(), sheet.parcels(id, workers, owner)?)))
                    .transpose()
            })?;
            let outgoing =
                parcels.into_iter().flatten().map(Some).chain(std::iter::repeat_with(|| None));
            let arrived: Vec<Parcel> =
                self.worker.exchange(outgoing.take(workers))?.into_iter().flatten().collect();
            if arrived.is_empty() {
                return Ok(());
            }
            take(arrived)?;
        }
    }

    /// Sends each row to the worker that a hash of its id names, and hands this worker's to `take`,
    /// a batch at a time. The column `id` must be [set aside](Reader::aside).
    ///
    /// # Errors
    /// As [`Source::read_sheet`] and [`Sheet::ids`], those of `take`, and as every step.
    pub fn deliver(&mut self, id: &str, mut take: impl FnMut(Sheet) -> Result<()>) -> Result<()> {
        let empty = Gathering::new(&self.heading, &self.reader)?;
        self.rounds(id, |parcels| {
            let mut batch = empty.clone();
            parcels.into_iter().try_for_each(|parcel| batch.add(parcel))?;
            take(batch.sheet)
        })
    }

    /// As [`deliver`](Self::deliver), into one sheet, which may be empty. A worker holds its own
    /// share, and only one batch of the rest.
    ///
    /// # Errors
    /// As that, or if its share is past the limits.
    pub fn gather(&mut self, id: &str) -> Result<Sheet> {
        let mut all = Gathering::new(&self.heading, &self.reader)?;
        self.rounds(id, |parcels| parcels.into_iter().try_for_each(|parcel| all.add(parcel)))?;
        Ok(all.sheet)
    }
}

impl fmt::Debug for Files<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Files")
            .field("dimension", &self.dimension())
            .field("counts", &self.counts)
            .finish()
    }
}

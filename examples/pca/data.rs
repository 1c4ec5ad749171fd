//! The rows, as often as a run passes over them.

use std::collections::HashMap;
use std::fmt;

use ndarray::{Array2, Axis, s};
use subspaces::Error;
use subspaces::geometry::{Batch, SparseBatch};
use subspaces::io::{self, Source};
use subspaces::models::{ClusteredStream, StreamModel};
use subspaces::online::Pca;

use crate::support::cli::{self, Result};
use crate::support::reading::Reading;
use crate::support::sketches;

/// The low-rank sketches pay O(d l^2) for each sparse batch, so it should have many rows.
const SPARSE_BATCH: usize = 16_384;

/// The place of a missing value, where a method takes none.
#[derive(Clone, Debug)]
pub struct Gap(String);

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: the value is missing; gaps need --method low-rank", self.0)
    }
}

impl std::error::Error for Gap {}

/// Some rows. Either `x` or `sparse` holds them.
#[derive(Default)]
pub struct Block {
    x: Array2<f64>,
    sparse: Option<SparseBatch>,
    gap: Option<Gap>,
    pub sds: Option<Array2<f64>>,
    pub labels: Vec<String>,
}

impl Block {
    pub fn batch(&self, single: bool) -> Result<Batch<'_>> {
        let batch = match &self.sparse {
            Some(rows) => Batch::new(rows)?,
            None if self.gap.is_some() => Batch::with_gaps(&self.x)?,
            None => Batch::new(&self.x)?,
        };
        let batch = self.sds.iter().try_fold(batch, |batch, sds| batch.with_sds(sds))?;
        Ok(if single { batch.in_single_precision() } else { batch })
    }

    pub fn require_complete(&self) -> Result<()> {
        self.gap.clone().map_or(Ok(()), |gap| Err(gap.into()))
    }

    /// Writes out the zeros of sparse rows.
    pub fn dense(&mut self, reading: &Reading) -> Result<&Array2<f64>> {
        if let Some(rows) = self.sparse.take() {
            let rows = Batch::new(&rows)?;
            io::check_room(reading.common.budget(), rows.len(), 48 * rows.dimension())?;
            self.x = rows.to_array();
        }
        Ok(&self.x)
    }
}

enum Origin {
    File(Box<Source>),
    /// The rows, and how many have been handed out.
    Generated(Array2<f64>, usize),
}

pub struct Data {
    origin: Origin,
    label: Option<String>,
    /// Rows that were refused for their gaps, and so come again.
    returned: Option<Block>,
    /// Where the columns of saved components are among the file's, unless each is in its place.
    order: Option<Vec<usize>>,
}

impl Data {
    pub fn of(source: Source, label: Option<String>) -> Result<Self> {
        if source.is_sparse() && label.is_some() {
            return Err("--label needs a table, and this file is sparse".into());
        }
        Ok(Self { origin: Origin::File(source.into()), label, returned: None, order: None })
    }

    pub fn generate(reading: &Reading) -> Result<Self> {
        const DIMENSION: usize = 50;
        let (rng, count) = (&mut cli::rng(reading.common.seed), reading.rows.unwrap_or(20_000));
        io::check_room(reading.common.budget(), count, 8 * DIMENSION)?;
        let rows = ClusteredStream::new(DIMENSION, 6, rng)?.noise_sd(0.1).sample(count, rng)?;
        Ok(Self { origin: Origin::Generated(rows, 0), label: None, returned: None, order: None })
    }

    pub fn rewind(&mut self) -> Result<()> {
        self.returned = None;
        match &mut self.origin {
            Origin::File(source) => source.rewind()?,
            Origin::Generated(_, done) => *done = 0,
        }
        Ok(())
    }

    /// The number of rows, if known, and of columns.
    pub fn shape(&self) -> (Option<usize>, usize) {
        match &self.origin {
            Origin::File(source) => (source.total_rows(), source.dimension()),
            Origin::Generated(rows, _) => (Some(rows.nrows()), rows.ncols()),
        }
    }

    /// The columns' names, if there is a header.
    pub fn names(&self) -> Option<Vec<String>> {
        let Origin::File(source) = &self.origin else { return None };
        Some(Vec::from_iter(source.names().into_iter().map(Into::into)))
            .filter(|names| !names.is_empty())
    }

    pub fn is_sparse(&self) -> bool {
        matches!(&self.origin, Origin::File(source) if source.is_sparse())
    }

    pub fn default_batch(&self) -> usize {
        if self.is_sparse() { SPARSE_BATCH } else { sketches::default_batch(self.shape().1) }
    }

    pub fn skip(&mut self, count: usize) -> Result<()> {
        match &mut self.origin {
            Origin::File(source) => Ok(source.skip(count)?),
            Origin::Generated(..) => self.read(count).map(drop),
        }
    }

    /// The next rows, after any that were refused.
    pub fn read(&mut self, count: usize) -> Result<Option<Block>> {
        let next = self.read_next(count)?;
        let Some(mut block) = self.returned.take() else { return Ok(next) };
        if let Some(next) = next {
            block.x.append(Axis(0), next.x.view())?;
            block.labels.extend(next.labels);
        }
        Ok(Some(block))
    }

    /// As [`read`](Self::read), but a gap is an error.
    pub fn read_complete(&mut self, count: usize) -> Result<Option<Block>> {
        let Some(block) = self.read(count)? else { return Ok(None) };
        match block.require_complete() {
            Ok(()) => Ok(Some(block)),
            Err(gap) => {
                self.returned = Some(block);
                Err(gap)
            }
        }
    }

    fn read_next(&mut self, count: usize) -> Result<Option<Block>> {
        Ok(match &mut self.origin {
            Origin::File(source) if source.is_sparse() => source
                .read_sparse(count)?
                .map(|rows| Block { sparse: Some(rows), ..Block::default() }),
            Origin::File(source) => {
                let Some(rows) = source.read(count)? else { return Ok(None) };
                let labels =
                    self.label.iter().map(|name| rows.aside.labels(name)).next().transpose()?;
                let labels = labels.into_iter().flatten().map(Into::into).collect();
                source.remarks().into_iter().for_each(cli::remark);
                // Unlike a search for the gap, this check is a vector loop.
                let gap = Batch::new(&rows.x)
                    .is_err()
                    .then(|| rows.x.indexed_iter().find(|cell| cell.1.is_nan()));
                let gap = gap.flatten().map(|((i, j), _)| {
                    Gap(format!("{}, column {}", rows.aside.place(i), source.columns()[j] + 1))
                });
                Some(Block { x: rows.x, gap, labels, ..Block::default() })
            }
            Origin::Generated(rows, done) => {
                let range = *done..rows.nrows().min(done.saturating_add(count));
                *done = range.end;
                (!range.is_empty())
                    .then(|| Block { x: rows.slice(s![range, ..]).to_owned(), ..Block::default() })
            }
        })
    }

    /// Finds the columns of saved components: by their names if both have them, or else by place.
    pub fn match_to(&mut self, pca: &Pca) -> Result<()> {
        let Origin::File(source) = &self.origin else { return Ok(()) };
        let refuse = |problem: String| Error::file(source.name(), problem);
        match pca.names().zip(self.names()) {
            Some((saved, own)) if saved != own => {
                let places: HashMap<String, usize> =
                    own.iter().map(|name| name.to_lowercase()).zip(0..).collect();
                if places.len() < own.len() {
                    return Err(refuse(
                        "two columns have one name, so keep the order of the saved components"
                            .into(),
                    )
                    .into());
                }
                let find = |name: &String| {
                    let missing =
                        || refuse(format!("the saved components need the column {name:?}"));
                    places.get(&name.to_lowercase()).copied().ok_or_else(missing)
                };
                self.order = Some(saved.iter().map(find).collect::<subspaces::Result<_>>()?);
            }
            _ if source.dimension() != pca.mean().len() => {
                let (own, saved) = (source.dimension(), pca.mean().len());
                return Err(refuse(format!(
                    "it has {own} columns, and the saved components have {saved}"
                ))
                .into());
            }
            _ => {}
        }
        Ok(())
    }

    /// The block with the columns that were [matched](Self::match_to).
    pub fn matched(&self, mut block: Block) -> Block {
        if let Some(order) = &self.order {
            block.x = block.x.select(Axis(1), order);
            block.sds = block.sds.map(|sds| sds.select(Axis(1), order));
        }
        block
    }
}

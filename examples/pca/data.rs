//! The rows, as often as a run passes over them.

use ndarray::{Array2, s};
use subspaces::geometry::{Batch, SparseBatch};
use subspaces::io::{self, Source};
use subspaces::models::{ClusteredStream, StreamModel};

use crate::support::cli::{self, Result};
use crate::support::reading::Reading;
use crate::support::sketches;

/// The low-rank sketches pay O(d l^2) for each sparse batch, so it should have many rows.
const SPARSE_BATCH: usize = 16_384;

pub enum Block {
    Dense(Array2<f64>),
    Sparse(SparseBatch),
}

impl Block {
    pub fn batch(&self, single: bool) -> Result<Batch<'_>> {
        let batch = match self {
            Self::Dense(rows) => Batch::new(rows)?,
            Self::Sparse(rows) => Batch::new(rows)?,
        };
        Ok(if single { batch.in_single_precision() } else { batch })
    }
}

pub enum Data {
    File(Box<Source>),
    /// The rows, and how many have been handed out.
    Generated(Array2<f64>, usize),
}

impl Data {
    pub fn generate(reading: &Reading) -> Result<Self> {
        const DIMENSION: usize = 50;
        let (rng, count) = (&mut cli::rng(reading.common.seed), reading.rows.unwrap_or(20_000));
        io::check_room(reading.common.budget(), count, 8 * DIMENSION)?;
        let stream = ClusteredStream::new(DIMENSION, 6, rng)?.noise_sd(0.1);
        Ok(Self::Generated(stream.sample(count, rng)?, 0))
    }

    pub fn rewind(&mut self) -> Result<()> {
        match self {
            Self::File(source) => source.rewind()?,
            Self::Generated(_, done) => *done = 0,
        }
        Ok(())
    }

    /// The number of rows, if known, and of columns.
    pub fn shape(&self) -> (Option<usize>, usize) {
        match self {
            Self::File(source) => (source.total_rows(), source.dimension()),
            Self::Generated(rows, _) => (Some(rows.nrows()), rows.ncols()),
        }
    }

    /// The columns' names, or `x1` and so on.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::File(source) if !source.names().is_empty() => {
                source.names().into_iter().map(Into::into).collect()
            }
            _ => (1..=self.shape().1).map(|j| format!("x{j}")).collect(),
        }
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self, Self::File(source) if source.is_sparse())
    }

    pub fn default_batch(&self) -> usize {
        if self.is_sparse() { SPARSE_BATCH } else { sketches::default_batch(self.shape().1) }
    }

    pub fn skip(&mut self, count: usize) -> Result<()> {
        match self {
            Self::File(source) => Ok(source.skip(count)?),
            Self::Generated(..) => self.read(count).map(drop),
        }
    }

    pub fn read(&mut self, count: usize) -> Result<Option<Block>> {
        Ok(match self {
            Self::File(source) if source.is_sparse() => {
                source.read_sparse(count)?.map(Block::Sparse)
            }
            Self::File(source) => {
                let rows = source.read(count)?.map(|rows| rows.complete()).transpose()?;
                source.remarks().into_iter().for_each(cli::remark);
                rows.map(|rows| Block::Dense(rows.x))
            }
            Self::Generated(rows, done) => {
                let range = *done..rows.nrows().min(done.saturating_add(count));
                *done = range.end;
                (!range.is_empty()).then(|| Block::Dense(rows.slice(s![range, ..]).to_owned()))
            }
        })
    }
}

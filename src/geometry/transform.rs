//! The coordinates of many rows: one product, a block of rows at a time.

use std::ops::Range;
use std::sync::OnceLock;

use ndarray::Array2;

use super::subspace::Subspace;
use crate::control::Budget;
use crate::data::{AsBatch, Batch, Row};
use crate::error::{Result, ensure};
use crate::linalg::kernels::{flat, flat_mut};
use crate::linalg::{self, Panels, TILE_ROWS, parallel};

/// The map from a row x to (x - center) * factors.
pub(crate) struct RowMap {
    pub center: Vec<f64>,
    pub factors: Vec<f64>,
}

impl RowMap {
    pub(crate) fn identity(dimension: usize) -> Self {
        Self { center: vec![0.0; dimension], factors: vec![1.0; dimension] }
    }

    /// Calls `then` with the mapped row, which keeps its gaps and weights.
    pub(crate) fn with<T>(
        &self,
        row: Row<'_>,
        then: impl FnOnce(Row<'_>) -> Result<T>,
    ) -> Result<T> {
        /// Only dividing by a tiny spread takes an entry further, where its square would overflow.
        const FARTHEST: f64 = 2.0 * ensure::LARGEST;
        row.require_dimension(self.center.len())?;
        let mut values = vec![0f64; self.center.len()];
        let extent = row.values.write_mapped(&self.center, &self.factors, &mut values);
        if extent > FARTHEST {
            values.iter_mut().for_each(|value| *value = value.clamp(-FARTHEST, FARTHEST));
        }
        then(row.with_values(&values))
    }

    /// Writes a complete row.
    pub(crate) fn write(&self, row: Row<'_>, out: &mut [f64]) {
        row.values.write_mapped(&self.center, &self.factors, out);
    }

    /// Writes unchecked rows. Returns the largest magnitude, or infinity for NaN or a wrong width.
    fn write_block<T: crate::data::Sealed>(
        &self,
        rows: &Batch<'_>,
        part: Range<usize>,
        out: &mut [T],
    ) -> f64 {
        let d = self.center.len();
        part.zip(out.chunks_exact_mut(d)).fold(0.0, |extent, (i, out)| match rows.row(i).values {
            values if values.len() == d => {
                values.write_mapped(&self.center, &self.factors, out).max(extent)
            }
            _ => f64::INFINITY,
        })
    }
}

const OVERFLOW: &str = "a result overflowed; rescale the data";

/// How many rows to map at a time: they stay in cache, yet are enough to pay for reading the axes.
pub(crate) fn rows_in_cache(dimension: usize) -> usize {
    ((1 << 16) / dimension / 24).clamp(2, 10) * 24
}

impl Subspace {
    /// The n x k [`coordinates`](Self::coordinates) of n rows. Complete rows take one matrix
    /// product, and are not copied. It can be in [single precision](Batch::in_single_precision).
    ///
    /// # Errors
    /// If the width is not d, or an entry is not finite.
    pub fn transform(&self, rows: impl AsBatch) -> Result<Array2<f64>> {
        self.transform_mapped(&rows, &RowMap::identity(self.dimension()))
    }

    pub(crate) fn transform_mapped(
        &self,
        source: &impl AsBatch,
        map: &RowMap,
    ) -> Result<Array2<f64>> {
        let rows = source.unchecked().0;
        if rows.dimension() != self.dimension() || !rows.is_complete() || self.rank() == 0 {
            let rows = source.as_batch()?;
            rows.require_dimension(self.dimension())?;
            return rows.map_rows(self.rank(), |row, out| {
                let found = map.with(row, |row| self.coordinates(row))?;
                out.copy_from_slice(flat(&found));
                Ok(())
            });
        }
        let out = match rows.sparse(0..rows.len()) {
            Some(mut sparse) => {
                // Empty rows take next to no memory, so only this bounds the result.
                let allowed =
                    Budget::default().bytes().saturating_add(sparse.matrix.values.len() << 10);
                Budget::from_bytes(allowed)
                    .admit(&[rows.len(), self.rank()], "pass fewer rows at a time")?;
                sparse.weights.fill(1.0);
                let along = sparse.deviations(&map.center, &map.factors).apply(self.axes.view());
                along.t().as_standard_layout().into_owned()
            }
            None => {
                // The rows are checked as they are read, which saves a pass over memory.
                let (out, extent) = self.dense_coordinates(&rows, map);
                if extent > ensure::LARGEST / 4.0
                    || linalg::max_abs(&map.center) > ensure::LARGEST / 4.0
                {
                    source.as_batch()?;
                } else {
                    return Ok(out);
                }
                out
            }
        };
        ensure::finite(OVERFLOW, flat(&out)).map(|()| out)
    }

    /// The coordinates, and what [`RowMap::write_block`] gives for all the rows.
    fn dense_coordinates(&self, rows: &Batch<'_>, map: &RowMap) -> (Array2<f64>, f64) {
        /// A block whose largest entry is outside this range is multiplied in double precision.
        const SINGLE_RANGE: Range<f64> = 1e-20..1e20;
        let (n, d, k) = (rows.len(), self.dimension(), self.rank());
        let size = rows_in_cache(d) / 2;
        let (basis, single_basis) =
            (OnceLock::new(), rows.is_single().then(|| Panels::<f32>::new(self.basis())));
        let piece = |part: Range<usize>, out: &mut [f64]| {
            let (mut double, mut single, mut extent) = (vec![], vec![], 0.0);
            for (block, out) in parallel::blocks(part, size).zip(out.chunks_mut(size * k)) {
                let padded = block.len().next_multiple_of(TILE_ROWS) * d;
                let upcoming = rows.memory(block.end..block.end + size);
                if let Some(basis) = &single_basis {
                    single.resize(padded, 0f32);
                    if SINGLE_RANGE.contains(&map.write_block(rows, block.clone(), &mut single)) {
                        basis.add_product(out, &single, upcoming);
                        continue;
                    }
                }
                double.resize(padded, 0f64);
                extent = map.write_block(rows, block, &mut double).max(extent);
                basis.get_or_init(|| Panels::new(self.basis())).add_product(out, &double, upcoming);
            }
            extent
        };
        let (mut out, pieces) =
            (Array2::zeros((n, k)), parallel::pieces_for(n * d).min(n / (4 * size)));
        let extent = parallel::reduce_into(0..n, flat_mut(&mut out), k, pieces, &piece, &f64::max);
        (out, extent)
    }
}

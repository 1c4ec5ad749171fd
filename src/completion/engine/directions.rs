//! The leading right singular vectors of a matrix that is 0 outside the cells, roughly.

use ndarray::{Array1, Array2, s};

use crate::completion::input::{Blocks, Lines, mix};
use crate::error::Result;
use crate::linalg::kernels::{flat, flat_mut};
use crate::linalg::packs::LANES;
use crate::linalg::{self, Picked, parallel};
use crate::shards::Peers;

/// Where the cells are.
#[derive(Clone, Copy)]
pub(crate) struct Pattern<'a> {
    pub lines: &'a Lines,
    pub blocks: &'a Blocks,
    /// A seed for each column.
    pub keys: &'a [u64],
    pub peers: Peers<'a>,
}

impl Pattern<'_> {
    /// Up to `count` squared singular values, and a vector for each in a column, after so many
    /// passes of subspace iteration. `values` has an entry for each cell.
    pub fn directions(
        self,
        values: &[f64],
        count: usize,
        passes: usize,
    ) -> Result<(Array1<f64>, Array2<f64>)> {
        /// Fourth powers that are smaller than this, beside the largest, are rounding.
        const NOTHING: f64 = 1e-13;
        let width = count.next_multiple_of(LANES);
        let mut vectors = linalg::aligned_zeros(self.keys.len(), width);
        for (row, &key) in flat_mut(&mut vectors).chunks_mut(width).zip(self.keys) {
            for (entry, c) in row.iter_mut().zip(count as u64..) {
                *entry = mix(key.wrapping_add(c)) as i64 as f64 / i64::MAX as f64;
            }
        }
        let mut squares = Array1::zeros(width);
        // With few columns, Z'Z itself costs less than the passes would.
        let whole =
            (2 * self.keys.len() <= passes * width).then(|| self.gram(values)).transpose()?;
        for _ in 0..passes {
            let image = match &whole {
                Some(gram) => linalg::product(gram.view(), vectors.view()),
                None => self.peers.matrix(self.there_and_back(values, &vectors))?,
            };
            let eigen = linalg::eigen(linalg::gram(image.view()).view())?;
            squares = eigen
                .values
                .mapv(|value| if value > NOTHING * eigen.values[0] { value.sqrt() } else { 0.0 });
            let mixing = eigen.vectors
                * squares.mapv(|square| if square > 0.0 { square.recip() } else { 0.0 });
            linalg::product_into(vectors.view_mut(), image.view(), mixing.view());
        }
        let found = squares.iter().take(count).take_while(|&&square| square > 0.0).count();
        Ok((squares.slice_move(s![..found]), vectors.slice(s![.., ..found]).to_owned()))
    }

    /// Z'Z, over all workers.
    fn gram(self, values: &[f64]) -> Result<Array2<f64>> {
        let (lines, d) = (self.lines, self.keys.len());
        let (mut gram, mut dense) = (Array2::zeros((d, d)), Array2::zeros((self.blocks.size, d)));
        for block in &self.blocks.all {
            dense.fill(0.0);
            for (i, row) in block.rows.clone().zip(flat_mut(&mut dense).chunks_exact_mut(d)) {
                let cells = lines.places_of(i).iter().zip(&values[lines.span(i)]);
                cells.for_each(|(&j, value)| row[j as usize] += value);
            }
            linalg::add_product(gram.view_mut(), 1.0, dense.t(), dense.view());
        }
        self.peers.matrix(gram)
    }

    /// Z'Z X, for this worker's rows of Z.
    pub fn there_and_back(self, values: &[f64], vectors: &Array2<f64>) -> Array2<f64> {
        let (lines, stride) = (self.lines, vectors.ncols());
        let mut image = linalg::aligned_zeros(vectors.nrows(), stride);
        let mut along = linalg::aligned_zeros(self.blocks.size, stride);
        for block in &self.blocks.all {
            let (along, pieces) = (
                &mut flat_mut(&mut along)[..block.rows.len() * stride],
                parallel::pieces_for(block.len() * stride),
            );
            parallel::for_rows(along, stride, pieces, &|part, out| {
                out.fill(0.0);
                for (i, out) in (block.rows.start + part.start..).zip(out.chunks_exact_mut(stride))
                {
                    Picked { table: flat(vectors), stride, rows: lines.places_of(i) }
                        .add_to(out, &values[lines.span(i)]);
                }
            });
            parallel::for_rows(flat_mut(&mut image), stride, pieces, &|part, out| {
                let mut weights = Vec::new();
                for (j, out) in part.zip(out.chunks_exact_mut(stride)) {
                    let (rows, cells) = block.column(j);
                    weights.clear();
                    weights.extend(cells.iter().map(|&cell| values[cell as usize]));
                    Picked { table: along, stride, rows }.add_to(out, &weights);
                }
            });
        }
        image
    }
}

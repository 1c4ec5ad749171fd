//! Alternating least squares, with every absent cell a 0 of weight 1.
//!
//! The absent cells and the penalty give each row the same matrix, Y'Y + penalty. Both sides are kept
//! in the basis that makes this the identity, so a row's system is I + sum of (weight - 1) y y' over its
//! clicks. Conjugate gradients then cost nothing but those clicks, and need few steps.

use ndarray::{Array2, s};

use crate::completion::input::{Entry, Lines, mix};
use crate::error::{Error, Result};
use crate::linalg::kernels::{flat, flat_mut};
use crate::linalg::packs::LANES;
use crate::linalg::{self, Gradients, Picked, parallel, product};

/// The settings of one fit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Chosen {
    pub rank: usize,
    /// That of a single click.
    pub weight: f64,
    pub penalty: f64,
}

impl Chosen {
    /// What a cell of so many clicks weighs beyond an absent one. Repeats say less and less.
    #[inline]
    pub fn extra(&self, count: f64) -> f64 {
        (self.weight - 1.0)
            * if count == 1.0 { 1.0 } else { count.ln_1p() / std::f64::consts::LN_2 }
    }
}

/// Leaves one entry for each place, whose value is the weighted count of its clicks, and none of 0.
pub(super) fn add_up(entries: &mut Vec<Entry>) {
    *entries = entries
        .iter()
        .map(|entry| Entry { value: entry.value * entry.weight, weight: 1.0, bar: 0.0, ..*entry })
        .collect();
    Entry::sort(entries);
    entries.dedup_by(|later, first| {
        first.value += if later.place == first.place { later.value } else { 0.0 };
        later.place == first.place
    });
    entries.retain(|entry| entry.value > 0.0);
}

/// The clicks by rows, and by columns.
pub(super) struct Clicked<'a> {
    pub rows: &'a Lines,
    pub columns: Lines,
    /// A seed for each column.
    pub keys: &'a [u64],
}

impl<'a> Clicked<'a> {
    pub fn new(rows: &'a Lines, keys: &'a [u64]) -> Self {
        Self { rows, columns: rows.transposed(keys.len()), keys }
    }
}

/// The rows' vectors and the columns', padded to whole packs, and the penalty on each in their basis.
pub(super) struct Factors {
    chosen: Chosen,
    pub vectors: [Array2<f64>; 2],
    pub penalties: [Array2<f64>; 2],
}

impl Factors {
    pub fn start(clicked: &Clicked<'_>, chosen: Chosen) -> Self {
        let (k, width) = (chosen.rank, chosen.rank.next_multiple_of(LANES));
        let mut columns = linalg::aligned_zeros(clicked.keys.len(), width);
        for (j, mut vector) in columns.rows_mut().into_iter().enumerate() {
            // Popular columns start longer, as they will end.
            let size = (clicked.columns.span(j).len() as f64 / k as f64).sqrt() / i64::MAX as f64;
            (0..k).for_each(|c| {
                vector[c] = size * mix(clicked.keys[j].wrapping_add(c as u64)) as i64 as f64
            });
        }
        let penalty = Array2::eye(width) * chosen.penalty;
        Self {
            chosen,
            vectors: [linalg::aligned_zeros(clicked.rows.len(), width), columns],
            penalties: [penalty.clone(), penalty],
        }
    }

    /// Changes to the basis in which one side's shared matrix is the identity.
    pub fn whiten_for(&mut self, side: usize) -> Result<()> {
        let shared = linalg::gram(self.vectors[1 - side].view()) + &self.penalties[side];
        let inverse = linalg::inverse_cholesky(shared.view())
            .ok_or(Error::Numerical { what: "the penalty on clicks is too small" })?;
        let root = product(shared.view(), inverse.t());
        let between = |map: &Array2<f64>, penalty: &Array2<f64>| {
            product(product(map.t(), penalty.view()).view(), map.view())
        };
        let inverse = inverse.t().as_standard_layout().into_owned();
        self.penalties[side] = between(&inverse, &self.penalties[side]);
        self.penalties[1 - side] = between(&root, &self.penalties[1 - side]);
        multiply(&mut self.vectors[side], &root);
        multiply(&mut self.vectors[1 - side], &inverse);
        Ok(())
    }

    /// Solves the rows and then the columns. Returns the objective where they end.
    pub fn sweep(&mut self, clicked: &Clicked<'_>) -> Result<f64> {
        /// From the last sweep's answer, further steps gain less than further sweeps.
        const STEPS: usize = 2;
        let (chosen, mut objective) = (self.chosen, 0.0);
        for (side, lines) in [clicked.rows, &clicked.columns].into_iter().enumerate() {
            self.whiten_for(side)?;
            let [rows, columns] = &mut self.vectors;
            let (own, other) = if side == 0 { (rows, &*columns) } else { (columns, &*rows) };
            let (stride, table) = (other.ncols(), flat(other));
            let piece = |part: std::ops::Range<usize>, out: &mut [f64]| {
                let (mut solver, mut extras, mut sum) = (Gradients::new(stride), Vec::new(), 0.0);
                for (line, vector) in part.zip(out.chunks_exact_mut(stride)) {
                    extras.clear();
                    extras.extend(
                        lines.values[lines.span(line)].iter().map(|&count| chosen.extra(count)),
                    );
                    sum += solver.improve(
                        vector,
                        Picked { table, stride, rows: lines.places_of(line) },
                        &extras,
                        STEPS,
                    );
                }
                sum
            };
            let pieces = parallel::pieces_for(2 * lines.places.len() * stride);
            objective = parallel::reduce_into(
                0..lines.len(),
                flat_mut(own),
                stride,
                pieces,
                &piece,
                &|a, b| a + b,
            );
        }
        Ok(objective + (linalg::gram(self.vectors[0].view()) * &self.penalties[0]).sum())
    }

    pub fn row_gram(&self) -> Array2<f64> {
        linalg::gram(self.vectors[0].slice(s![.., ..self.chosen.rank]))
    }
}

/// In place, a block of rows at a time.
fn multiply(vectors: &mut Array2<f64>, map: &Array2<f64>) {
    const BLOCK: usize = 192;
    let (width, pieces) = (map.ncols(), parallel::pieces_for(vectors.len() * map.ncols() / 8));
    parallel::for_rows(flat_mut(vectors), width, pieces, &|_, rows| {
        let mut copy = Array2::zeros((BLOCK, width));
        for block in rows.chunks_mut(BLOCK * width) {
            let count = block.len() / width;
            flat_mut(&mut copy)[..block.len()].copy_from_slice(block);
            let out =
                ndarray::ArrayViewMut2::from_shape((count, width), block).expect("whole rows");
            linalg::product_into(out, copy.slice(s![..count, ..]), map.view());
        }
    });
}

//! The posterior of the dense coefficients: the mean, and the blocks that have a fitted variance.
//!
//! With A their information and P their prior precision, its covariance is V = (A + P)^-1. The blocks'
//! variances need only A and the score, and no pass over the rows.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use crate::error::{Error, Result};
use crate::linalg;
use crate::linalg::kernels::{self, flat, flat_mut};

/// Columns whose coefficients are N(0, variance).
#[derive(Clone, Debug)]
pub struct Block {
    pub columns: Range<usize>,
    pub variance: f64,
    /// Its least and its greatest variance.
    pub bounds: [f64; 2],
}

pub struct Dense {
    /// Rows R with R'R = V. The first `of_blocks` are those of the blocks alone, given the other columns.
    pub root: Array2<f64>,
    pub of_blocks: usize,
    /// The column that each row of the root ends at. Those that others explain are left out.
    pub columns: Vec<usize>,
    /// From the present coefficients to the posterior mean.
    pub step: Array1<f64>,
    /// The rows' squares at that mean, with those of the blocks' priors, and those of the other priors.
    pub squares: [f64; 2],
    /// The log determinant of the blocks' precision over their prior's, and of the rest's precision.
    pub log_determinants: [f64; 2],
}

/// The `columns` that no earlier ones explain.
pub fn independent(
    information: ArrayView2<'_, f64>,
    ridge: &Array1<f64>,
    columns: &[usize],
) -> Vec<usize> {
    /// What is left of a column's squares below this share is rounding.
    const DEPENDENT: f64 = 1e-11;
    let (n, mut kept) = (columns.len(), Vec::<usize>::new());
    let mut factor = vec![0.0; n * n];
    for &j in columns {
        let (above, row) = factor.split_at_mut(kept.len() * n);
        for (k, (&i, other)) in kept.iter().zip(above.chunks_exact(n)).enumerate() {
            row[k] = (information[(j, i)] - kernels::dot(&row[..k], &other[..k])) / other[k];
        }
        let own = information[(j, j)] + ridge[j];
        let left = own - kernels::square(&row[..kept.len()]);
        if left > DEPENDENT * own {
            row[kept.len()] = left.sqrt();
            kept.push(j);
        }
    }
    kept
}

impl Dense {
    /// `gram` is that of the columns and then of the residuals at the `present` coefficients. The
    /// `free` columns are in no block, and have the precisions `ridge`.
    fn at(
        gram: &Array2<f64>,
        present: &Array1<f64>,
        (free, ridge): (&[usize], &Array1<f64>),
        blocks: &[Block],
    ) -> Result<Self> {
        /// Keeps the factorisation from failing where a block's prior is all but flat.
        const JITTER: f64 = 1e-14;
        let (last, mut precisions) = (present.len(), ridge.clone());
        blocks.iter().for_each(|block| {
            precisions.slice_mut(s![block.columns.clone()]).fill(block.variance.recip())
        });
        let mut columns: Vec<usize> =
            blocks.iter().flat_map(|block| block.columns.clone()).collect();
        let of_blocks = columns.len();
        columns.extend(free);
        let entry = |(a, b): (usize, usize)| match gram[(columns[a], columns[b])] {
            own if a == b => own * (1.0 + JITTER * columns.len() as f64) + precisions[columns[a]],
            entry => entry,
        };
        let inner = linalg::inverse_cholesky(
            Array2::from_shape_fn((columns.len(), columns.len()), entry).view(),
        )
        .ok_or(Error::Numerical { what: "the shared effects' precision is not positive" })?;
        let mut root = Array2::zeros((columns.len(), last));
        for (a, row) in flat_mut(&mut root).chunks_exact_mut(last.max(1)).enumerate() {
            (0..=a).for_each(|b| row[columns[b]] = inner[(a, b)]);
        }
        let score = gram.slice(s![last, ..last]);
        let step = root.dot(&(&score - &precisions * present)).dot(&root);
        let after = present + &step;
        let rows = gram[(last, last)] - 2.0 * score.dot(&step)
            + step.dot(&gram.slice(s![..last, ..last]).dot(&step));
        let priors =
            |part: &[usize]| part.iter().map(|&j| precisions[j] * after[j] * after[j]).sum::<f64>();
        let logs = inner.diag().mapv(|entry| -2.0 * entry.ln());
        let of_priors: f64 = columns[..of_blocks].iter().map(|&j| precisions[j].ln()).sum();
        Ok(Self {
            squares: [rows.max(0.0) + priors(&columns[..of_blocks]), priors(free)],
            log_determinants: [
                logs.slice(s![..of_blocks]).sum() - of_priors,
                logs.slice(s![of_blocks..]).sum(),
            ],
            root,
            of_blocks,
            columns,
            step,
        })
    }

    /// The posterior, after a few steps on the blocks' variances. The `mean` columns that are in no
    /// block have the precisions `ridge`, and their error counts if the likelihood `is_restricted`.
    pub fn new(
        gram: &Array2<f64>,
        present: &Array1<f64>,
        (mean, ridge): (&[usize], &Array1<f64>),
        (blocks, is_restricted): (&mut [Block], bool),
    ) -> Result<Self> {
        const MOST_STEPS: usize = 8;
        /// A step in the logarithm of a variance is at most the first, and not worth taking below the second.
        const STEPS: [f64; 2] = [3.0, 0.01];
        const HASTE: f64 = 0.7;
        let is_free = |j: &&usize| blocks.iter().all(|block| !block.columns.contains(j));
        let free = independent(
            gram.view(),
            ridge,
            &mean.iter().filter(is_free).copied().collect::<Vec<_>>(),
        );
        for round in 1.. {
            let found = Self::at(gram, present, (&free, ridge), blocks)?;
            let step = |block: &Block| {
                let (mean, covariance) = found.of_block(block, present, is_restricted);
                let told = Array2::<f64>::eye(mean.len()) - covariance;
                let used = told.diag().sum().max(1e-14);
                let (ratio, haste) =
                    (mean.dot(&mean) / used, (HASTE * used / told.pow2().sum()).clamp(1.0, 1e12));
                let factor =
                    if ratio > 1.0 { 1.0 + haste * (ratio - 1.0) } else { ratio.powf(haste) };
                let variance = block.variance * factor.ln().clamp(-STEPS[0], STEPS[0]).exp();
                variance.min(block.bounds[1]).max(block.bounds[0])
            };
            let variances: Vec<f64> = blocks.iter().map(step).collect();
            let moves = |(block, new): (&Block, &f64)| (new / block.variance).ln().abs() > STEPS[1];
            if round == MOST_STEPS || !blocks.iter().zip(&variances).any(moves) {
                return Ok(found);
            }
            blocks
                .iter_mut()
                .zip(variances)
                .for_each(|(block, variance)| block.variance = variance);
        }
        unreachable!("the last step returns")
    }

    /// The rows of the root whose errors count.
    pub fn counted(&self, is_restricted: bool) -> ArrayView2<'_, f64> {
        let rows = if is_restricted { self.root.nrows() } else { self.of_blocks };
        self.root.slice_axis(Axis(0), (..rows).into())
    }

    /// A block's posterior mean and covariance, in units of its prior's.
    fn of_block(
        &self,
        block: &Block,
        present: &Array1<f64>,
        is_restricted: bool,
    ) -> (Array1<f64>, Array2<f64>) {
        let (columns, root) = (block.columns.clone(), self.counted(is_restricted));
        let mean = &present.slice(s![columns.clone()]) + &self.step.slice(s![columns.clone()]);
        // The root's rows end at their own columns, so the earlier ones have nothing of this block.
        let first = self.columns.iter().position(|j| columns.contains(j)).unwrap_or(0);
        let root =
            root.slice(s![first.min(root.nrows()).., columns]).as_standard_layout().into_owned();
        (mean / block.variance.sqrt(), linalg::gram(root.view()) / block.variance)
    }

    /// The log-likelihood that a block gains over having none, and its degrees of freedom.
    pub fn worth(&self, block: &Block, present: &Array1<f64>, is_restricted: bool) -> [f64; 2] {
        let (mean, covariance) = self.of_block(block, present, is_restricted);
        // The gain is the ratio of the prior's density at 0 to the posterior's.
        let gain = linalg::inverse_cholesky(covariance.view()).map_or(f64::INFINITY, |root| {
            kernels::square(flat(&root.dot(&mean))) / 2.0 - root.diag().ln().sum()
        });
        [gain, mean.len() as f64 - covariance.diag().sum()]
    }
}

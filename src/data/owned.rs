//! Checked rows that are owned.

use std::ops::Range;

use ndarray::{Array1, Array2, s};

use super::batch::Batch;
use super::roles::OwnedRoles;
use crate::linalg::kernels::flat_mut;

/// Complete rows in row-major order, with their weights and roles.
#[derive(Clone, Debug)]
pub(crate) struct OwnedBatch {
    pub x: Array2<f64>,
    pub weights: Option<Array1<f64>>,
    pub roles: OwnedRoles,
}

impl OwnedBatch {
    pub(crate) fn plain(x: Array2<f64>) -> Self {
        Self { x, weights: None, roles: OwnedRoles::default() }
    }

    /// A copy of these rows of a complete batch, in this order.
    pub(crate) fn gather(batch: Batch<'_>, rows: &[usize]) -> Self {
        let mut x = Array2::zeros((rows.len(), batch.dimension()));
        for (&i, mut out) in rows.iter().zip(x.rows_mut()) {
            batch.row(i).copy_to(flat_mut(&mut out));
        }
        let is_weighted = rows.iter().any(|&i| batch.weight(i) != 1.0);
        let weights = is_weighted.then(|| rows.iter().map(|&i| batch.weight(i)).collect());
        Self { x, weights, roles: batch.roles.gather(rows) }
    }

    pub(crate) fn view(&self) -> Batch<'_> {
        self.slice(0..self.x.nrows())
    }

    pub(crate) fn slice(&self, rows: Range<usize>) -> Batch<'_> {
        let weights = self.weights.as_ref().map(|weights| weights.slice(s![rows.clone()]));
        let mut batch = Batch::trusted(self.x.slice(s![rows.clone(), ..]), weights);
        batch.roles = self.roles.slice(rows);
        batch
    }
}

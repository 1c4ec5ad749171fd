//! Filling a row's gaps with their conditional mean.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::geometry::Row;
use crate::linalg::{self, kernels};

/// Probabilistic PCA: these axes with these energies, and the rest of the total spread evenly.
pub(in crate::online) struct Gaussian<'a> {
    /// Orthonormal, in consecutive rows.
    pub axes: &'a [f64],
    pub energies: &'a [f64],
    pub total: f64,
    pub mean: Option<&'a [f64]>,
}

impl Gaussian<'_> {
    /// How many axes a learner of this rank fills gaps from. One direction is left to the noise.
    pub(in crate::online) fn directions(dimension: usize, rank: usize) -> usize {
        (2 * rank).min(dimension - 1)
    }

    /// The mean of the row's signal, given its entries. Weights count as precisions.
    pub(in crate::online) fn estimate(&self, row: Row<'_>) -> Array1<f64> {
        /// Keeps the system solvable when the data has exactly low rank.
        const LEAST_NOISE: f64 = 1e-10;
        let (d, count) = (row.dimension(), self.energies.len());
        let mean = self.mean.map_or_else(|| Array1::zeros(d), |mean| mean.to_vec().into());
        if self.total < f64::MIN_POSITIVE {
            return mean;
        }
        let shares = Array1::from(self.energies.to_vec()) / self.total;
        let noise = ((1.0 - shares.sum()) / (d - count).max(1) as f64).max(LEAST_NOISE);
        let lengths = shares.mapv(|share| (share - noise).max(0.0).sqrt()).insert_axis(Axis(1));
        let loadings =
            &ArrayView2::from_shape((count, d), self.axes).expect("whole rows") * &lengths;
        let weighted = &loadings * &Array1::from(row.relative_weights().1);
        let precision =
            linalg::product(weighted.view(), loadings.t()) + Array2::<f64>::eye(count) * noise;
        let Some(root) = linalg::inverse_cholesky(precision.view()) else { return mean };
        let evidence: Array1<f64> = root.dot(&weighted.dot(&(row.to_array() - &mean)));
        let mut estimate = mean;
        kernels::add_rows(
            kernels::flat_mut(&mut estimate),
            1.0,
            &root.t().dot(&evidence).to_vec(),
            kernels::flat(&loadings),
        );
        estimate
    }

    /// A complete row to learn from, and its weight. Each entry moves toward its estimate as far
    /// as its weight falls short of the largest, so a gap moves all the way.
    pub(in crate::online) fn complete(&self, row: Row<'_>) -> (Vec<f64>, f64) {
        let mut values = row.to_vec();
        if row.is_complete() {
            return (values, row.weight());
        }
        let (largest, weights) = row.relative_weights();
        for ((value, weight), estimate) in values.iter_mut().zip(weights).zip(self.estimate(row)) {
            *value = weight * *value + (1.0 - weight) * estimate;
        }
        (values, largest)
    }
}

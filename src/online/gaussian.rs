//! Filling a row's gaps with their conditional mean.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::data::Row;
use crate::error::Result;
use crate::error::ensure::LARGEST;
use crate::geometry::Subspace;
use crate::linalg::{self, kernels};

/// Probabilistic PCA: these axes with these energies, and the rest of the total spread evenly.
pub(super) struct Gaussian<'a> {
    /// Orthonormal, in consecutive rows.
    pub axes: &'a [f64],
    pub energies: &'a [f64],
    pub total: f64,
    /// The axes past this many were fitted to what the first left over, so they make the noise look
    /// smaller than a new row will find it. The noise is therefore measured outside the first alone.
    pub rank: usize,
}

impl Gaussian<'_> {
    /// How many axes a learner of this rank fills gaps from. One direction is left to the noise.
    pub(super) fn directions(dimension: usize, rank: usize) -> usize {
        (2 * rank).min(dimension - 1)
    }

    /// As shares of the total: the variance of each direction past the axes, and the noise.
    pub(super) fn noises(&self, dimension: usize) -> (f64, f64) {
        /// Keeps the system solvable when the data has exactly low rank.
        const LEAST_NOISE: f64 = 1e-14;
        let beyond = |axes: usize| {
            let along: f64 =
                self.energies.iter().take(axes).map(|energy| energy / self.total).sum();
            ((1.0 - along) / (dimension - axes).max(1) as f64).max(LEAST_NOISE)
        };
        let rest = beyond(self.energies.len());
        (rest, rest.max(beyond(self.rank.min(self.energies.len()))))
    }

    /// The mean of the row's signal, given its entries. Weights count as precisions.
    pub(super) fn estimate(&self, row: Row<'_>) -> Array1<f64> {
        self.estimate_from(&row.to_vec(), &row.relative_weights().1)
    }

    /// The same, where an entry of weight 1 has just the model's noise.
    pub(super) fn estimate_from(&self, values: &[f64], weights: &[f64]) -> Array1<f64> {
        let (d, count) = (values.len(), self.energies.len());
        let mut estimate = Array1::zeros(d);
        if self.total < f64::MIN_POSITIVE {
            return estimate;
        }
        let (shares, (rest, noise)) =
            (Array1::from(self.energies.to_vec()) / self.total, self.noises(d));
        let lengths = shares.mapv(|share| (share - rest).max(0.0).sqrt()).insert_axis(Axis(1));
        let loadings =
            &ArrayView2::from_shape((count, d), self.axes).expect("whole rows") * &lengths;
        let weighted = &loadings * &ndarray::aview1(weights);
        let precision =
            linalg::product(weighted.view(), loadings.t()) + Array2::<f64>::eye(count) * noise;
        let Some(root) = linalg::inverse_cholesky(precision.view()) else { return estimate };
        let evidence: Array1<f64> = root.dot(&weighted.dot(&ndarray::aview1(values)));
        kernels::add_rows(
            kernels::flat_mut(&mut estimate),
            1.0,
            &root.t().dot(&evidence).to_vec(),
            kernels::flat(&loadings),
        );
        estimate
    }

    /// [`completed`] by this model's estimate.
    pub(super) fn complete(&self, row: Row<'_>) -> (Vec<f64>, f64) {
        if row.is_complete() {
            (row.to_vec(), row.weight())
        } else {
            completed(row, self.estimate(row))
        }
    }
}

/// A complete row to learn from, and its weight. Each entry moves toward its estimate as far as its
/// weight falls short of the largest, so a gap moves all the way.
pub(super) fn completed(row: Row<'_>, estimate: Array1<f64>) -> (Vec<f64>, f64) {
    let (mut values, (largest, weights)) = (row.to_vec(), row.relative_weights());
    move_toward(&mut values, &weights, estimate);
    (values, largest)
}

/// Keeps this share of each value, and takes the rest from its estimate.
pub(super) fn move_toward(values: &mut [f64], shares: &[f64], estimate: Array1<f64>) {
    for ((value, share), estimate) in values.iter_mut().zip(shares).zip(estimate) {
        *value = share * *value + (1.0 - share) * estimate.clamp(-LARGEST, LARGEST);
    }
}

/// An estimate from a subspace alone. The row's own residual gives the noise, and the rest of its
/// energy a variance that all the axes share. With no residual, it is the nearest point.
pub(super) fn estimate_within(subspace: &Subspace, row: Row<'_>) -> Result<Array1<f64>> {
    let (d, k, loss) = (subspace.dimension(), subspace.rank(), subspace.loss(row)?);
    if loss == 0.0 || row.observed() <= k {
        return subspace.project(row);
    }
    let (seen, noise) = (row.observed() as f64, loss / (row.observed() - k) as f64);
    let along = noise + (row.energy() / seen - noise).max(0.0) * d as f64 / k.max(1) as f64;
    let total = k as f64 * along + (d - k) as f64 * noise;
    Ok(Gaussian { axes: subspace.flat(), energies: &vec![along; k], total, rank: k }.estimate(row))
}

//! The greedy choice of the k candidates whose span captures the most energy.

use ndarray::ArrayView2;

use crate::linalg;
use crate::linalg::kernels::{self, flat};

/// Extends orthonormal `basis`, up to `rank` rows, by unit `candidates`. Each step takes the one
/// whose part outside the basis has the most energy under `gram`. O(N d^2 + k N d).
pub(super) fn extend_greedily(
    basis: &mut Vec<f64>,
    rank: usize,
    candidates: &[f64],
    gram: ArrayView2<'_, f64>,
) {
    /// With less than this outside the basis, a candidate's score is mostly rounding.
    const LEAST_OUTSIDE: f64 = 1e-9;
    let (d, count) = (gram.nrows(), candidates.len() / gram.nrows());
    if basis.len() >= rank * d {
        return;
    }
    let images =
        linalg::product(ArrayView2::from_shape((count, d), candidates).expect("whole rows"), gram);
    // For each candidate's part r outside the basis: r' G r, and r' r.
    let mut energies: Vec<f64> = candidates
        .chunks_exact(d)
        .zip(flat(&images).chunks_exact(d))
        .map(|(c, image)| kernels::dot(c, image))
        .collect();
    let mut outsides: Vec<f64> = candidates.chunks_exact(d).map(kernels::square).collect();
    let (mut along, mut coupled, mut image, mut scratch) =
        (vec![0.0; count], vec![0.0; count], vec![0.0; d], vec![0.0; rank]);
    for step in 0..rank {
        if basis.len() == step * d {
            let usable = (0..count).filter(|&i| outsides[i] > LEAST_OUTSIDE);
            let Some((best, _)) =
                usable.map(|i| (i, energies[i] / outsides[i])).max_by(|a, b| a.1.total_cmp(&b.1))
            else {
                return;
            };
            let mut axis = candidates[best * d..][..d].to_vec();
            (0..2).for_each(|_| kernels::deflate(&mut axis, &mut scratch[..step], basis));
            let length = kernels::square(&axis).sqrt();
            basis.extend(axis.iter().map(|entry| entry / length));
        }
        let axis = &basis[step * d..][..d];
        kernels::dots(&mut image, flat(&gram), axis);
        let own = kernels::dot(&image, axis);
        kernels::deflate(&mut image, &mut scratch[..step], basis);
        kernels::dots(&mut along, candidates, axis);
        kernels::dots(&mut coupled, candidates, &image);
        for i in 0..count {
            energies[i] -= along[i] * (2.0 * coupled[i] - along[i] * own);
            outsides[i] -= along[i] * along[i];
        }
    }
}

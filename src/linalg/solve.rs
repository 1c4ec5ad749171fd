//! Least squares and positive definite systems.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, s};

use super::{Svd, backend};

/// The inverse of the lower Cholesky factor, if A is positive definite.
pub(crate) fn inverse_cholesky(a: ArrayView2<'_, f64>) -> Option<Array2<f64>> {
    if a.is_empty() {
        return Some(a.to_owned());
    }
    backend::inverse_cholesky(a).filter(|inverse| inverse.iter().all(|value| value.is_finite()))
}

impl Svd {
    /// The shortest least squares solution that uses the first `rank` singular values.
    pub(crate) fn solve(&self, b: ArrayView1<'_, f64>, rank: usize) -> Array1<f64> {
        let scaled = b.dot(&self.u.slice(s![.., ..rank])) / self.values.slice(s![..rank]);
        self.v.slice(s![.., ..rank]).dot(&scaled)
    }
}

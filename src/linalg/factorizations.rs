//! Factorisations, made safe at any scale and for empty or zero matrices.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::arrays::{axes, binary_scale, max_abs};
use super::gram::gram;
use super::products::product;
use super::small::small_inverse_cholesky;
use super::spectra::{Eigen, Svd};
use super::{backend, faer_backend};
use crate::error::{Result, ensure};

/// The inverse of the lower Cholesky factor, if A is positive definite.
pub(crate) fn inverse_cholesky(a: ArrayView2<'_, f64>) -> Option<Array2<f64>> {
    /// Up to this size, the back end's set-up takes longer than the plain loops.
    const SMALL: usize = 12;
    let inverse =
        if a.nrows() <= SMALL { small_inverse_cholesky(a) } else { backend::inverse_cholesky(a) };
    inverse.filter(|inverse| inverse.iter().all(|value| value.is_finite()))
}

/// A copy with its largest entry in [1, 2), and the divisor. Iterative solvers hang on NaN and
/// misjudge convergence at extreme scales, so they see nothing else.
fn normalized(a: ArrayView2<'_, f64>) -> Result<(Array2<f64>, f64)> {
    ensure::finite("a matrix overflowed; rescale the data", a)?;
    let scale = binary_scale(max_abs(a));
    Ok((a.mapv(|value| value / scale), scale))
}

/// The eigenpairs of a symmetric matrix, of which the lower triangle is used.
pub(crate) fn eigen(a: ArrayView2<'_, f64>) -> Result<Eigen> {
    if a.iter().all(|&value| value == 0.0) {
        return Ok(Eigen { values: Array1::zeros(a.nrows()), vectors: Array2::eye(a.nrows()) });
    }
    let (a, scale) = normalized(a)?;
    let mut eigen = faer_backend::eigen(a.view())?;
    eigen.values *= scale;
    Ok(eigen)
}

pub(crate) fn svd(a: ArrayView2<'_, f64>) -> Result<Svd> {
    let (rows, columns) = a.dim();
    if a.iter().all(|&value| value == 0.0) {
        let size = rows.min(columns);
        return Ok(Svd {
            u: axes(rows, size),
            values: Array1::zeros(size),
            v: axes(columns, size),
        });
    }
    let (a, scale) = normalized(a)?;
    let mut svd = backend::svd(a.view())?;
    svd.values *= scale;
    Ok(svd)
}

/// As [`svd`], but in half the time, from A'A, if A is so well conditioned that this keeps eleven digits.
pub(super) fn quick_svd(a: ArrayView2<'_, f64>) -> Result<Svd> {
    const WORST_CONDITION: f64 = 1e5;
    const SAFE: std::ops::Range<f64> = 1e-100..1e100;
    if a.nrows() >= a.ncols() && SAFE.contains(&max_abs(a)) {
        let Eigen { values, vectors } = eigen(product(a.t(), a).view())?;
        if values[values.len() - 1] * WORST_CONDITION > values[0] {
            let values = values.sqrt();
            let u = product((&vectors / &values).t(), a.t()).reversed_axes();
            return Ok(Svd { u, values, v: vectors });
        }
    }
    svd(a)
}

pub(crate) fn spectral_norm(a: ArrayView2<'_, f64>) -> Result<f64> {
    Ok(svd(a)?.values.first().copied().unwrap_or(0.0))
}

/// The first `columns` columns of Q in A = Q R, signed so that R has no negative diagonal entry.
///
/// They are orthonormal whatever the rank of A. Those past A's width complete its span.
pub(crate) fn orthonormal_factor(a: ArrayView2<'_, f64>, columns: usize) -> Array2<f64> {
    if a.is_empty() || columns == 0 {
        return axes(a.nrows(), columns);
    }
    let mut q = backend::orthonormal_factor(a, columns);
    for (mut q, a) in q.columns_mut().into_iter().zip(a.columns()) {
        if q.dot(&a) < 0.0 {
            q *= -1.0;
        }
    }
    q
}

/// R in A = Q R, with min(rows, columns) rows.
pub(crate) fn triangular_factor(a: ArrayView2<'_, f64>) -> Array2<f64> {
    if a.is_empty() { Array2::zeros((0, a.ncols())) } else { backend::triangular_factor(a) }
}

/// The largest entry of B'B - I.
pub(crate) fn orthonormality_error(basis: ArrayView2<'_, f64>) -> f64 {
    let error = gram(basis) - Array2::<f64>::eye(basis.ncols());
    if error.iter().any(|value| value.is_nan()) { f64::INFINITY } else { max_abs(&error) }
}

/// An orthonormal basis of the span of A's columns, as wide as their numerical rank.
pub(crate) fn column_span(a: ArrayView2<'_, f64>) -> Result<Array2<f64>> {
    if let Some(basis) = cholesky_qr(a) {
        return Ok(basis);
    }
    let svd = svd(a)?;
    Ok(svd.u.slice(s![.., ..svd.rank()]).to_owned())
}

/// Orthonormalises well-conditioned columns by products alone, several times faster than
/// Householder's method. One round loses epsilon * condition^2 of orthogonality, and a second
/// restores it.
fn cholesky_qr(a: ArrayView2<'_, f64>) -> Option<Array2<f64>> {
    const WORST_CONDITION: f64 = 1e4;
    const ONE_ROUND_CONDITION: f64 = 3.0;
    /// Below this a Gram matrix may have lost digits to underflow.
    const SMALLEST_SQUARE: f64 = 1e-250;
    let round = |a: ArrayView2<'_, f64>| {
        let gram = gram(a);
        let inverse = inverse_cholesky(gram.view())?;
        // The greatest sum of a row's magnitudes bounds a symmetric matrix's eigenvalues.
        let norm = |a: &Array2<f64>| max_abs(&a.abs().sum_axis(Axis(1)));
        let (largest, smallest) = (norm(&gram), norm(&self::gram(inverse.view())).recip());
        let condition = (largest / smallest).sqrt();
        let safe = smallest > SMALLEST_SQUARE && condition < WORST_CONDITION;
        // Column by column, which is how a subspace holds its axes.
        safe.then(|| (product(inverse.view(), a.t()).reversed_axes(), condition))
    };
    if a.ncols() > a.nrows() || a.is_empty() {
        return None;
    }
    let (q, condition) = round(a)?;
    if condition < ONE_ROUND_CONDITION { Some(q) } else { round(q.view()).map(|(q, _)| q) }
}

//! Dense linear algebra: the only place that names a back end.
//!
//! Every routine runs on the calling thread. Threads come from [`parallel`], which cuts work
//! into pieces that do not depend on the thread count.

#[cfg_attr(feature = "lapack", allow(dead_code))]
mod faer_backend;
mod gram;
pub(crate) mod kernels;
#[cfg(feature = "lapack")]
mod lapack_backend;
mod leading;
#[allow(clippy::needless_range_loop)]
pub(crate) mod packs;
pub(crate) mod parallel;
mod products;
pub(crate) mod secular;
mod solve;
#[cfg(test)]
mod tests;
mod tridiagonal;

#[cfg(not(feature = "lapack"))]
use faer_backend as backend;
#[cfg(feature = "lapack")]
use lapack_backend as backend;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, s};

use crate::error::{Result, ensure};

pub(crate) use gram::{BLOCK_ROWS, GramBuffer, blocked_gram, gram_pieces};
pub(crate) use leading::{Operator, lanczos, leading_eigen};
pub(crate) use products::*;
pub(crate) use solve::*;
pub(crate) use tridiagonal::Tridiagonal;

/// Eigenvalues in decreasing order, with an eigenvector in each column.
#[derive(Clone, Debug)]
pub(crate) struct Eigen {
    pub values: Array1<f64>,
    pub vectors: Array2<f64>,
}

impl Eigen {
    /// The first `count` eigenvectors.
    pub(crate) fn leading(&self, count: usize) -> Array2<f64> {
        self.vectors.slice(s![.., ..count]).to_owned()
    }
}

/// A = U diag(values) V', thin, with the values in decreasing order.
#[derive(Clone, Debug)]
pub(crate) struct Svd {
    pub u: Array2<f64>,
    pub values: Array1<f64>,
    pub v: Array2<f64>,
}

impl Svd {
    /// Singular values up to this count as zero: epsilon * max(rows, columns) * the largest.
    pub(crate) fn cutoff(&self) -> f64 {
        let size = self.u.nrows().max(self.v.nrows()) as f64;
        f64::EPSILON * size * self.values.first().copied().unwrap_or(0.0)
    }

    pub(crate) fn count_above(&self, cutoff: f64) -> usize {
        self.values.iter().take_while(|&&value| value > cutoff).count()
    }

    pub(crate) fn rank(&self) -> usize {
        self.count_above(self.cutoff())
    }
}

/// The power of two at or just below `magnitude`, or 1 for zero. Dividing by it is exact.
pub(crate) fn binary_scale(magnitude: f64) -> f64 {
    const EXPONENT_BITS: u64 = 0x7ff << 52;
    if magnitude == 0.0 {
        return 1.0;
    }
    f64::from_bits(magnitude.to_bits() & EXPONENT_BITS).max(f64::MIN_POSITIVE)
}

pub(crate) fn max_abs<'a>(values: impl IntoIterator<Item = &'a f64>) -> f64 {
    values
        .into_iter()
        .fold(0.0, |largest, value| if value.abs() > largest { value.abs() } else { largest })
}

/// The Euclidean length, with no overflow or underflow on the way.
pub(crate) fn length<'a>(values: impl IntoIterator<Item = &'a f64> + Clone) -> f64 {
    let scale = binary_scale(max_abs(values.clone()));
    scale * values.into_iter().map(|value| (value / scale).powi(2)).sum::<f64>().sqrt()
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
    let mut eigen = backend::eigen(a.view())?;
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

/// Zeros that begin on a cache line, where vector loads are fastest.
pub(crate) fn aligned_zeros(rows: usize, columns: usize) -> Array2<f64> {
    let all = Array1::<f64>::zeros(rows * columns + 8);
    let skip = all.as_ptr().align_offset(64).min(8);
    all.slice_move(s![skip..skip + rows * columns])
        .into_shape_with_order((rows, columns))
        .expect("sized to fit")
}

/// The first `columns` coordinate axes.
pub(crate) fn axes(rows: usize, columns: usize) -> Array2<f64> {
    Array2::from_shape_fn((rows, columns), |(i, j)| f64::from(i == j))
}

/// Makes each column's largest entry positive. Of entries that tie but for rounding, the first
/// decides, so that the sign does not depend on the order of the data.
pub(crate) fn fix_signs(mut columns: ArrayViewMut2<'_, f64>) {
    const TIE: f64 = 1.0 - 1e-9;
    for mut column in columns.columns_mut() {
        let largest = max_abs(&column);
        if column
            .iter()
            .find(|value| value.abs() >= TIE * largest)
            .is_some_and(|&value| value < 0.0)
        {
            column.mapv_inplace(|value| 0.0 - value);
        }
    }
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
        let (largest, smallest) = (norm(&gram), norm(&products::gram(inverse.view())).recip());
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

//! Products and factors of matrices so small that a general routine's set-up would be most of the work.
//!
//! A matrix here is a slice of consecutive rows.

use ndarray::{Array2, ArrayView2, ArrayViewMut2};

use super::kernels::{self, flat_mut, vectorized};
use super::products::add_product;

/// The left side of a product, as it lies or transposed.
#[derive(Clone, Copy)]
pub(crate) enum Left<'a> {
    Rows(&'a [f64]),
    Columns(&'a [f64]),
}

/// Runs `$part` on the W entries from `$first`, in runs of 8, 4, 2 and 1 that cover `$length`.
macro_rules! in_parts {
    ($length:expr, |$first:ident, $W:ident| $part:expr) => {
        in_parts!($length, $first, $W, $part, 8, 4, 2, 1)
    };
    ($length:expr, $first:ident, $W:ident, $part:expr, $($size:literal),+) => {
        let mut $first = 0;
        $(while $length - $first >= $size {
            const $W: usize = $size;
            // Without this barrier, a loop is vectorised across its rounds, by gathers.
            std::hint::black_box(());
            $part;
            $first += $W;
        })+
    };
}

/// out += factor * x, for rows too short to be worth a kernel's call. It is fast inside [`vectorized`].
#[inline(always)]
pub(crate) fn add_short(out: &mut [f64], factor: f64, x: &[f64]) {
    in_parts!(out.len(), |j, W| {
        let (out, x): (_, [f64; W]) = (&mut out[j..j + W], *x[j..].first_chunk().expect("as long"));
        for lane in 0..W {
            out[lane] += factor * x[lane];
        }
    });
}

/// The same for out *= factor.
#[inline(always)]
pub(crate) fn scale_short(out: &mut [f64], factor: f64) {
    in_parts!(out.len(), |j, W| for entry in &mut out[j..j + W] {
        *entry *= factor;
    });
}

#[derive(Clone, Copy)]
struct Operands<'a> {
    factor: f64,
    left: &'a [f64],
    /// From one of the left side's rows to the next, and from one of its columns.
    steps: [usize; 2],
    right: &'a [f64],
    inner: usize,
    width: usize,
}

impl Operands<'_> {
    /// R rows and W columns of the product.
    #[inline(always)]
    fn tile<const R: usize, const W: usize>(self, out: &mut [f64], row: usize, column: usize) {
        let mut sums = [[0.0; W]; R];
        for j in 0..self.inner {
            std::hint::black_box(());
            let x = &self.right[j * self.width + column..][..W];
            for i in 0..R {
                let weight = self.left[(row + i) * self.steps[0] + j * self.steps[1]];
                for lane in 0..W {
                    sums[i][lane] += weight * x[lane];
                }
            }
        }
        for i in 0..R {
            let out = &mut out[(row + i) * self.width + column..][..W];
            for lane in 0..W {
                out[lane] += self.factor * sums[i][lane];
            }
        }
    }
}

/// out += factor * left * right, where `out` has `rows` rows, `right` has `inner`, and both have `width` columns.
pub(crate) fn add_small_product(
    out: &mut [f64],
    factor: f64,
    left: Left<'_>,
    right: &[f64],
    [rows, inner, width]: [usize; 3],
) {
    /// From this many multiplications on, with no thin side, the back end is faster.
    const LARGE: usize = 1 << 14;
    if rows * inner * width == 0 {
        return;
    }
    let (out, right) = (&mut out[..rows * width], &right[..inner * width]);
    if rows.min(inner) >= 6 && rows * inner * width >= LARGE {
        let view = |shape, entries| ArrayView2::from_shape(shape, entries).expect("whole rows");
        let left = match left {
            Left::Rows(entries) => view((rows, inner), entries),
            Left::Columns(entries) => view((inner, rows), entries).reversed_axes(),
        };
        let out = ArrayViewMut2::from_shape((rows, width), out).expect("whole rows");
        return add_product(out, factor, left, view((inner, width), right));
    }
    let (left, steps) = match left {
        Left::Columns(entries) if width == 1 => {
            return kernels::add_rows(out, factor, right, entries);
        }
        Left::Rows(entries) => (entries, [inner, 1]),
        Left::Columns(entries) => (entries, [1, rows]),
    };
    let operands = Operands { factor, left, steps, right, inner, width };
    vectorized(
        #[inline(always)]
        || {
            in_parts!(
                rows,
                i,
                R,
                {
                    in_parts!(width, |j, W| operands.tile::<R, W>(out, i, j));
                },
                4,
                2,
                1
            );
        },
    );
}

/// Writes the square R with R'R = A A', by modified Gram-Schmidt, whose R is as accurate as Householder's.
/// It spoils A's `count` rows. `upper` must be 0 below its diagonal.
pub(crate) fn triangle_of_rows(upper: &mut [f64], rows: &mut [f64], count: usize) {
    let width = rows.len() / count;
    for (c, out) in upper.chunks_exact_mut(count).enumerate() {
        kernels::dots(&mut out[c..], &rows[c * width..], &rows[c * width..][..width]);
        let ((own, later), square) = (rows[c * width..].split_at_mut(width), out[c]);
        let unit = if square > 1e-280 { square.sqrt().recip() } else { 0.0 };
        kernels::add_outer(later, -unit * unit, &out[c + 1..], own);
        out[c..].iter_mut().for_each(|entry| *entry *= unit);
    }
}

/// As [`inverse_cholesky`](super::inverse_cholesky), entry by entry.
pub(super) fn small_inverse_cholesky(a: ArrayView2<'_, f64>) -> Option<Array2<f64>> {
    let (n, mut inverse) = (a.nrows(), Array2::zeros(a.dim()));
    let lower = flat_mut(&mut inverse);
    for i in 0..n {
        for j in 0..=i {
            let left = (0..j).fold(a[(i, j)], |sum, k| sum - lower[i * n + k] * lower[j * n + k]);
            // The diagonal holds its inverse from the start.
            lower[i * n + j] = if j < i {
                left * lower[j * n + j]
            } else {
                (left > 0.0).then(|| left.sqrt().recip())?
            };
        }
    }
    for i in 0..n {
        for j in 0..i {
            let sum: f64 = (j..i).map(|k| lower[i * n + k] * lower[k * n + j]).sum();
            lower[i * n + j] = -sum * lower[i * n + i];
        }
    }
    Some(inverse)
}

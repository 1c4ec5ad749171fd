//! Matrix products and Gram matrices. Outputs must be dense, in either order.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, s};

use super::{backend, faer_backend, parallel};

/// A B, in row-major order.
pub(crate) fn product(a: ArrayView2<'_, f64>, b: ArrayView2<'_, f64>) -> Array2<f64> {
    let mut out = Array2::zeros((a.nrows(), b.ncols()));
    product_into(out.view_mut(), a, b);
    out
}

/// out = A B.
pub(crate) fn product_into(
    mut out: ArrayViewMut2<'_, f64>,
    a: ArrayView2<'_, f64>,
    b: ArrayView2<'_, f64>,
) {
    if a.is_empty() || b.is_empty() {
        out.fill(0.0)
    } else {
        backend::multiply(out, false, 1.0, a, b)
    }
}

/// out += factor * A B.
pub(crate) fn add_product(
    out: ArrayViewMut2<'_, f64>,
    factor: f64,
    a: ArrayView2<'_, f64>,
    b: ArrayView2<'_, f64>,
) {
    if !a.is_empty() && !b.is_empty() {
        backend::multiply(out, true, factor, a, b);
    }
}

/// The lower triangle of `out` gains factor * A'A, in half the work of a product.
///
/// This stays on faer under every feature: ndarray-linalg offers no symmetric update.
pub(crate) fn add_gram(out: ArrayViewMut2<'_, f64>, factor: f64, a: ArrayView2<'_, f64>) {
    if !a.is_empty() {
        faer_backend::add_gram(out, factor, a);
    }
}

/// Copies the lower triangle over the upper.
pub(crate) fn mirror(a: &mut Array2<f64>) {
    for i in 0..a.nrows() {
        for j in 0..i {
            a[(j, i)] = a[(i, j)];
        }
    }
}

/// A'A.
pub(crate) fn gram(a: ArrayView2<'_, f64>) -> Array2<f64> {
    let mut out = Array2::zeros((a.ncols(), a.ncols()));
    add_gram(out.view_mut(), 1.0, a);
    mirror(&mut out);
    out
}

/// Rows in a block: enough to hide the traffic of the output, and few enough to stay in cache.
pub(crate) const BLOCK_ROWS: usize = 256;

/// How many pieces the Gram matrix of this many rows is worth.
pub(crate) fn gram_pieces(rows: usize, width: usize) -> usize {
    /// Each piece has its own output, so wide matrices get fewer pieces. This is 128 MiB.
    const PARTIAL_ENTRIES: usize = 1 << 24;
    /// Clearing and adding a piece's output costs as much as a few hundred rows.
    const PIECE_ROWS: usize = 32 * BLOCK_ROWS;
    (PARTIAL_ENTRIES / (width * width).max(1)).min(rows / PIECE_ROWS)
}

/// Z'Z for a tall Z that is never held whole: `fill` writes its rows a block at a time.
pub(crate) fn blocked_gram(
    rows: usize,
    width: usize,
    fill: impl Fn(Range<usize>, ArrayViewMut2<'_, f64>) + Sync,
) -> Array2<f64> {
    let piece = |range: Range<usize>| {
        let mut sum = Array2::zeros((width, width));
        let mut block = Array2::zeros((BLOCK_ROWS.min(range.len()), width));
        for part in parallel::blocks(range, BLOCK_ROWS) {
            let mut block = block.slice_mut(s![..part.len(), ..]);
            fill(part, block.view_mut());
            add_gram(sum.view_mut(), 1.0, block.view());
        }
        sum
    };
    let mut sum = parallel::reduce(0..rows, gram_pieces(rows, width), &piece, &|a, b| a + b);
    mirror(&mut sum);
    sum
}

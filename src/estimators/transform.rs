//! Centring, whitening and compressing rows, as several estimators do.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use crate::error::Result;
use crate::linalg;
use crate::models::Task;

/// The mean of the rows, summed as offsets from the heaviest, so that a constant column's mean is
/// exact. Some weight must be positive.
pub(super) fn weighted_mean(
    x: ArrayView2<'_, f64>,
    weights: Option<ArrayView1<'_, f64>>,
) -> Array1<f64> {
    let weight = |i: usize| weights.map_or(1.0, |weights| weights[i]);
    let total: f64 = (0..x.nrows()).map(weight).sum();
    let origin =
        x.row((0..x.nrows()).fold(0, |best, i| if weight(i) > weight(best) { i } else { best }));
    let mut offset = Array1::zeros(x.ncols());
    for (i, row) in x.rows().into_iter().enumerate() {
        let share = weight(i) / total;
        ndarray::Zip::from(&mut offset)
            .and(row)
            .and(origin)
            .for_each(|sum: &mut f64, &x, &origin| *sum += share * (x - origin));
    }
    offset + origin
}

/// What a task's own intercept takes from its features and its targets: their means, or nothing.
pub(super) fn centers(task: &Task<'_>, intercept: bool) -> (Array1<f64>, f64) {
    if !intercept {
        return (Array1::zeros(task.x().ncols()), 0.0);
    }
    (
        weighted_mean(task.x(), task.weights()),
        weighted_mean(task.y().insert_axis(Axis(1)), task.weights())[0],
    )
}

/// Rows with the same Gram matrix, and no more of them than columns.
pub(super) fn compressed(rows: Array2<f64>) -> Array2<f64> {
    if rows.nrows() <= rows.ncols() { rows } else { linalg::triangular_factor(rows.view()) }
}

/// A d x m matrix T with T' G T = I, where m is the numerical rank of the Gram matrix G.
///
/// G is brought to a unit diagonal first, so the columns' units do not decide what is dropped.
pub(super) fn whitener(gram: ArrayView2<'_, f64>) -> Result<Array2<f64>> {
    /// A Gram matrix holds its small eigenvalues only to about epsilon times the largest.
    const DEPENDENT: f64 = 1e-13;
    let scales = gram
        .diag()
        .mapv(|square| if square >= f64::MIN_POSITIVE { square.sqrt().recip() } else { 0.0 })
        .insert_axis(Axis(1));
    let eigen = linalg::eigen((&gram * &scales * scales.t()).view())?;
    let rank =
        eigen.values.iter().take_while(|&&value| value > DEPENDENT * eigen.values[0]).count();
    Ok(eigen.leading(rank) * &scales / eigen.values.slice(s![..rank]).sqrt())
}

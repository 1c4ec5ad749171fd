//! Matrices whose truth is known.

use ndarray::Array2;
use rand::RngExt;
use subspaces::completion::{Cells, CompletionFit};

use crate::common::*;

pub fn low_rank(rows: usize, columns: usize, rank: usize, rng: &mut Generator) -> Array2<f64> {
    normal((rows, rank), rng).dot(&normal((rank, columns), rng))
}

pub fn with_gaps(matrix: &Array2<f64>, share: f64, rng: &mut Generator) -> Array2<f64> {
    matrix.mapv(|value| if rng.random_bool(share) { f64::NAN } else { value })
}

pub fn triplets(matrix: &Array2<f64>) -> Vec<(usize, usize, f64)> {
    matrix
        .indexed_iter()
        .filter(|cell| !cell.1.is_nan())
        .map(|((i, j), &value)| (i, j, value))
        .collect()
}

pub fn cells(triplets: &[(usize, usize, f64)]) -> Cells {
    let all = || triplets.iter();
    Cells::from_triplets(
        all().map(|cell| cell.0),
        all().map(|cell| cell.1),
        all().map(|cell| cell.2),
    )
    .unwrap()
}

/// Offsets and three components; and a quarter of that, with noise of 0.5.
pub fn ratings(rows: usize, columns: usize, seed: u64) -> (Array2<f64>, Array2<f64>) {
    let rng = &mut rng(seed);
    let truth =
        low_rank(rows, columns, 3, rng) + normal((rows, 1), rng) + normal((1, columns), rng);
    let noisy = &truth + normal(truth.dim(), rng) * 0.5;
    (truth, with_gaps(&noisy, 0.75, rng))
}

/// The fit's value for each cell of a matrix of this shape.
pub fn forecasts(fit: &CompletionFit, (rows, columns): (usize, usize)) -> Array2<f64> {
    let rows: Vec<_> = (0..rows).map(|i| fit.row(i).unwrap()).collect();
    Array2::from_shape_fn((rows.len(), columns), |(i, j)| rows[i].predict(j).value)
}

pub fn rms(errors: impl IntoIterator<Item = f64>) -> f64 {
    let (count, sum) = errors
        .into_iter()
        .fold((0.0, 0.0), |(count, sum), error| (count + 1.0, sum + error * error));
    f64::sqrt(sum / count)
}

/// The root mean squared error in the gaps of `seen`.
pub fn error(fit: &CompletionFit, seen: &Array2<f64>, truth: &Array2<f64>) -> f64 {
    let errors = forecasts(fit, truth.dim()) - truth;
    rms(errors.into_iter().zip(seen).filter(|cell| cell.1.is_nan()).map(|cell| cell.0))
}

//! Helpers that do not rely on the code under test.

use ndarray::{Array, Array1, Array2, ArrayRef2, Axis, Dimension, ShapeBuilder};
use proptest::test_runner::{Config, RngSeed};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use subspaces::geometry::{Subspace, UniformFrame};
use subspaces::models::{GaussianTasks, TaskPopulation, TaskSample, TaskSizes};

pub type Generator = Xoshiro256PlusPlus;

pub fn rng(seed: u64) -> Generator {
    Generator::seed_from_u64(seed)
}

pub fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn normal<S: ShapeBuilder>(shape: S, rng: &mut Generator) -> Array<f64, S::Dim> {
    Array::from_shape_simple_fn(shape, || rng.sample(rand_distr::StandardNormal))
}

pub fn norm<D: Dimension>(a: &ndarray::ArrayRef<f64, D>) -> f64 {
    a.iter().map(|x| x * x).sum::<f64>().sqrt()
}

pub fn unit(x: Array1<f64>) -> Array1<f64> {
    &x / norm(&x)
}

pub fn unit_rows(mut rows: Array2<f64>) -> Array2<f64> {
    rows.rows_mut().into_iter().for_each(|mut row| row /= norm(&row));
    rows
}

pub fn frame(rows: usize, columns: usize, rng: &mut Generator) -> Array2<f64> {
    rng.sample(UniformFrame::new(rows, columns).unwrap())
}

pub fn span<const D: usize>(rows: &[[f64; D]]) -> Subspace {
    Subspace::from_rows(rows).unwrap()
}

/// Eigenvalues in decreasing order, and eigenvectors in columns, by Jacobi's rotations.
pub fn eigen(a: &ArrayRef2<f64>) -> (Array1<f64>, Array2<f64>) {
    let (n, mut a) = (a.nrows(), a.to_owned());
    let mut vectors = Array2::eye(n);
    let rotate = |m: &mut Array2<f64>, p: usize, q: usize, (s, c): (f64, f64)| {
        for i in 0..n {
            (m[(i, p)], m[(i, q)]) = (c * m[(i, p)] - s * m[(i, q)], s * m[(i, p)] + c * m[(i, q)]);
        }
    };
    for (p, q) in (0..14).flat_map(|_| (0..n).flat_map(|p| (p + 1..n).map(move |q| (p, q)))) {
        if a[(p, q)].abs() > 1e-18 * (a[(p, p)].abs() + a[(q, q)].abs()) {
            let angle = ((2.0 * a[(p, q)] / (a[(q, q)] - a[(p, p)])).atan() / 2.0).sin_cos();
            rotate(&mut a, p, q, angle);
            a.swap_axes(0, 1);
            rotate(&mut a, p, q, angle);
            rotate(&mut vectors, p, q, angle);
        }
    }
    let mut order: Vec<usize> = (0..n).collect();
    order.sort_by(|&i, &j| a[(j, j)].total_cmp(&a[(i, i)]));
    (a.diag().select(Axis(0), &order), vectors.select(Axis(1), &order))
}

pub fn gram(rows: &ArrayRef2<f64>) -> Array2<f64> {
    rows.t().dot(rows)
}

pub fn spectral_norm(a: &ArrayRef2<f64>) -> f64 {
    eigen(&gram(a)).0[0].max(0.0).sqrt()
}

pub fn top(symmetric: &ArrayRef2<f64>, rank: usize) -> Subspace {
    Subspace::from_columns(eigen(symmetric).1.slice(ndarray::s![.., ..rank])).unwrap()
}

/// The sum of the smallest d - k eigenvalues of X'X.
pub fn best_loss(rows: &ArrayRef2<f64>, rank: usize) -> f64 {
    eigen(&gram(rows)).0.iter().skip(rank).map(|value| value.max(0.0)).sum()
}

/// Unit rows near a random subspace.
pub fn near_subspace(
    rows: usize,
    dimension: usize,
    rank: usize,
    noise: f64,
    rng: &mut Generator,
) -> Array2<f64> {
    let signal = unit_rows(normal((rows, rank), rng)).dot(&frame(dimension, rank, rng).t());
    unit_rows(signal + normal((rows, dimension), rng) * noise)
}

pub fn population(dimension: usize, rank: usize, rng: &mut Generator) -> GaussianTasks {
    GaussianTasks::new(Subspace::random(dimension, rank, rng).unwrap())
}

pub fn draw(
    population: &GaussianTasks,
    tasks: usize,
    rows: usize,
    rng: &mut Generator,
) -> TaskSample {
    population.sample(TaskSizes::Equal { tasks, rows }, rng).unwrap()
}

/// The features, targets and task numbers of all rows.
pub fn table(sample: &TaskSample) -> (Array2<f64>, Array1<f64>, Vec<usize>) {
    let tasks: Vec<_> = sample.tasks.iter().collect();
    let x = ndarray::concatenate(Axis(0), &tasks.iter().map(|task| task.x()).collect::<Vec<_>>());
    let ids = tasks.iter().enumerate().flat_map(|(j, task)| vec![j; task.rows()]).collect();
    (x.unwrap(), tasks.iter().flat_map(|task| task.y().to_vec()).collect(), ids)
}

/// The message of an error, which must exist.
#[track_caller]
pub fn message<T>(result: subspaces::Result<T>) -> String {
    result.err().expect("an error").to_string()
}

#[track_caller]
pub fn assert_close<'a>(
    found: impl IntoIterator<Item = &'a f64>,
    expected: &[f64],
    tolerance: f64,
) {
    let found: Vec<f64> = found.into_iter().copied().collect();
    approx::assert_relative_eq!(
        &found[..],
        expected,
        epsilon = tolerance,
        max_relative = tolerance
    );
}

pub fn data(name: &str) -> std::path::PathBuf {
    std::path::Path::new(
        &std::env::var_os("SUBSPACES_DATA").expect("SUBSPACES_DATA names the data folder"),
    )
    .join(name)
}

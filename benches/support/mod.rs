//! Generated data for the benchmarks.

use ndarray::Array2;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use subspaces::models::{ClusteredStream, GaussianTasks, TaskSizes};
use subspaces::prelude::*;

pub fn rng() -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(0)
}

/// The paper's model, of rank 5.
pub fn tasks(tasks: usize, rows: usize, dimension: usize) -> subspaces::Result<Tasks> {
    let rng = &mut rng();
    let population = GaussianTasks::new(Subspace::random(dimension, 5, rng)?);
    Ok(population.sample(TaskSizes::Equal { tasks, rows }, rng)?.tasks)
}

/// Unit rows around thirty centres.
pub fn stream(rows: usize, dimension: usize) -> subspaces::Result<Array2<f64>> {
    let rng = &mut rng();
    ClusteredStream::new(dimension, 30, rng)?.noise_sd(0.02).sample(rows, rng)
}

//! Populations of regression tasks with a known shared subspace.

use ndarray::{Array1, Array2, ArrayRef1, s};
use rand::{Rng, RngExt};

use super::Diversity;
use crate::control::Budget;
use crate::data::{Batch, OwnedBatch, TaskIndex, Tasks, column_of};
use crate::error::{Error, Result, ensure};
use crate::geometry::Subspace;

/// One sample may fill 16 GiB. More is taken for a mistake.
pub(super) const SAMPLE_BUDGET: Budget = Budget::from_mebibytes(16 << 10);

/// Room for a sample, or an error where the system has none.
pub(super) fn sample_zeros(rows: usize, dimension: usize) -> Result<Array2<f64>> {
    let mut entries = Vec::new();
    entries.try_reserve_exact(rows * dimension).map_err(|_| Error::OutOfRange {
        name: "the number of rows",
        value: rows as f64,
        allowed: "few enough to fit in memory; draw several smaller samples",
    })?;
    entries.resize(rows * dimension, 0.0);
    Ok(Array2::from_shape_vec((rows, dimension), entries).expect("sized to fit"))
}

/// How many tasks to draw, and how many rows of each.
///
/// ```
/// use subspaces::models::{GaussianTasks, TaskSizes};
/// use subspaces::prelude::*;
/// use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
///
/// let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
/// let population = GaussianTasks::new(Subspace::random(4, 1, rng)?);
/// let tasks = population.sample(TaskSizes::Given(vec![2, 30, 5]), rng)?.tasks;
/// assert_eq!((tasks.len(), tasks.rows()), (3, 37));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskSizes {
    /// Every task has the same number of rows.
    Equal {
        /// The number of tasks.
        tasks: usize,
        /// The rows of each.
        rows: usize,
    },
    /// The rows of each task.
    Given(Vec<usize>),
    /// Each row picks its task uniformly, as in the paper's analysis of the landscape.
    Uniform {
        /// The number of tasks to pick from.
        tasks: usize,
        /// The rows of all tasks together.
        total_rows: usize,
    },
}

impl TaskSizes {
    /// The positive sizes. A task that gets no row is left out.
    fn draw(&self, dimension: usize, rng: &mut dyn Rng) -> Result<Vec<usize>> {
        let (tasks, rows) = match self {
            Self::Equal { tasks, rows } => (*tasks, tasks.saturating_mul(*rows)),
            Self::Given(sizes) => {
                (sizes.len(), sizes.iter().fold(0usize, |sum, &size| sum.saturating_add(size)))
            }
            Self::Uniform { tasks, total_rows } => (*tasks, *total_rows),
        };
        ensure::at_least("tasks", 1, tasks)?;
        ensure::at_least("rows", 1, rows)?;
        SAMPLE_BUDGET.admit(&[rows.max(tasks), dimension], "draw several smaller samples")?;
        let mut sizes = match self {
            Self::Equal { rows, .. } => vec![*rows; tasks],
            Self::Given(sizes) => sizes.clone(),
            Self::Uniform { .. } => {
                let mut sizes = vec![0; tasks];
                (0..rows).for_each(|_| sizes[rng.random_range(0..tasks)] += 1);
                sizes
            }
        };
        sizes.retain(|&size| size > 0);
        Ok(sizes)
    }
}

/// Drawn tasks, with the truth behind them.
///
/// ```
/// use subspaces::models::{GaussianTasks, TaskSizes};
/// use subspaces::prelude::*;
/// use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
///
/// let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
/// let population = GaussianTasks::new(Subspace::random(10, 2, rng)?);
/// let sample = population.sample(TaskSizes::Equal { tasks: 20, rows: 5 }, rng)?;
/// assert_eq!(sample.coefficients.dim(), (20, 10));
/// assert!(sample.subspace.total_loss(&sample.coefficients)? < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskSample {
    /// The data. Its ids are 0, 1, 2 and so on.
    pub tasks: Tasks,
    /// t x d: each task's true coefficients.
    pub coefficients: Array2<f64>,
    /// The true subspace.
    pub subspace: Subspace,
}

impl TaskSample {
    /// The diversity of the drawn tasks, each counted once: the paper's population form.
    ///
    /// # Errors
    /// If they do not span the subspace.
    pub fn diversity(&self) -> Result<Diversity> {
        Diversity::of(&self.coefficients, self.subspace.rank())
    }

    /// The diversity with each task weighted by its rows.
    ///
    /// # Errors
    /// If they do not span the subspace.
    pub fn empirical_diversity(&self) -> Result<Diversity> {
        let sizes: Vec<f64> = self.tasks.iter().map(|task| task.rows() as f64).collect();
        Diversity::of(Batch::new(&self.coefficients)?.with_weights(&sizes)?, self.subspace.rank())
    }
}

/// A source of regression tasks whose coefficients share a subspace.
///
/// ```
/// use subspaces::models::GaussianTasks;
/// use subspaces::prelude::*;
/// use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
///
/// let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
/// let population = GaussianTasks::new(Subspace::random(10, 2, rng)?).noise_sd(0.01);
///
/// // One new task, and three of its rows.
/// let truth = population.sample_coefficients(rng)?;
/// let (x, y) = population.sample_rows(&truth, 3, rng)?;
/// assert!((x.dot(&truth) - y).iter().all(|noise| noise.abs() < 0.05));
/// # Ok::<(), subspaces::Error>(())
/// ```
pub trait TaskPopulation: Send + Sync {
    /// The ground truth.
    fn subspace(&self) -> &Subspace;

    /// The d coefficients of a new task.
    ///
    /// # Errors
    /// If a setting is out of range.
    fn sample_coefficients(&self, rng: &mut dyn Rng) -> Result<Array1<f64>>;

    /// `rows` x d features, and their targets, for a task with these coefficients.
    ///
    /// # Errors
    /// If a setting is out of range, or there are not d coefficients.
    fn sample_rows(
        &self,
        coefficients: &ArrayRef1<f64>,
        rows: usize,
        rng: &mut dyn Rng,
    ) -> Result<(Array2<f64>, Array1<f64>)>;

    /// Many tasks. One that gets no row is left out.
    ///
    /// # Errors
    /// If there would be no row or over 16 GiB of them, or a draw fails.
    fn sample(&self, sizes: TaskSizes, rng: &mut dyn Rng) -> Result<TaskSample> {
        let d = self.subspace().dimension();
        let sizes = sizes.draw(d, rng)?;
        let total = sizes.iter().sum();
        let (mut x, mut y) = (sample_zeros(total, d)?, Array1::zeros(total));
        let mut coefficients = Array2::zeros((sizes.len(), d));
        let (mut starts, mut index) = (vec![0], TaskIndex::default());
        for (j, &size) in sizes.iter().enumerate() {
            let truth = column_of(&self.sample_coefficients(rng)?, "coefficients", d)?;
            let (features, targets) = self.sample_rows(&truth, size, rng)?;
            ensure::length("rows drawn", size, features.nrows())?;
            Batch::new(&features)?.require_dimension(d)?;
            let rows = starts[j]..starts[j] + size;
            x.slice_mut(s![rows.clone(), ..]).assign(&features);
            y.slice_mut(s![rows.clone()]).assign(&column_of(&targets, "targets", size)?);
            coefficients.row_mut(j).assign(&truth);
            starts.push(rows.end);
            index.insert(&j.into());
        }
        Ok(TaskSample {
            tasks: Tasks::assemble(OwnedBatch::plain(x), y, starts, index),
            coefficients,
            subspace: self.subspace().clone(),
        })
    }
}

//! Moments of pairs of distinct rows.

use std::borrow::Cow;

use ndarray::{Array1, Array2, ArrayView2};

use super::fit::MomentsFit;
use super::method::as_tasks;
use super::settings::moment_settings;
use super::sums::{MomentSums, ScaledRows};
use crate::control::{Budget, Control, Merge, MergeQuality};
use crate::data::{AsBatch, AsRow, Task, TaskId, TaskIndex, Tasks, collect_ids};
use crate::error::{Result, ensure};
use crate::estimators::Estimator;
use crate::linalg::kernels::{self, flat, flat_mut};
use crate::linalg::{self, parallel};

moment_settings! {
    /// The leading eigenvectors of the mean of y y~ x x~' over pairs of distinct rows of one task.
    /// One pass, O(n d^2).
    ///
    /// With g = X'y for each task, the matrix is (sum g g' - sum y^2 x x') / sum n (n - 1). It is
    /// unbiased for the mean of beta beta' under any isotropic features, and much less noisy than
    /// the [method of moments](crate::estimators::MethodOfMoments). A pair's weight is the product
    /// of its rows'. Only tasks of two rows or more count.
    ///
    /// An intercept costs each task a row, so it needs three. The matrix then stays unbiased for
    /// Gaussian features. An independent feature of another kind adds its excess kurtosis times
    /// its squared slope over n (n - 1) to the diagonal, which matters for rare indicators in
    /// short tasks.
    ///
    /// ```
    /// use subspaces::estimators::CrossMoments;
    /// use subspaces::models::{Features, GaussianTasks, TaskSizes};
    /// use subspaces::prelude::*;
    /// use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
    ///
    /// let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
    /// let population = GaussianTasks::new(Subspace::random(10, 2, rng)?).features(Features::Signs);
    /// let sample = population.sample(TaskSizes::Equal { tasks: 500, rows: 10 }, rng)?;
    /// let fit = CrossMoments::new(2).fit(&sample.tasks)?;
    /// assert!(fit.subspace().sin_theta(&sample.subspace)? < 0.3);
    /// # Ok::<(), subspaces::Error>(())
    /// ```
    CrossMoments, CrossMomentAccumulator
}

/// The sums of [`CrossMoments`]. They merge exactly.
///
/// A task fed through [`update`](Self::update) stays open, at a cost of d numbers, so that its
/// rows may come in any batch or from any merged accumulator. Once they are all in,
/// [`close_tasks`](Self::close_tasks) brings the memory back to O(d^2).
///
/// ```
/// use subspaces::{control::Merge, estimators::CrossMoments};
///
/// let mut here = CrossMoments::new(1).accumulator(2)?;
/// let mut there = here.clone();
/// here.update(&[[1.0, 0.0]], &[2.0], ["a"])?;
/// there.update(&[[1.0, 0.0]], &[3.0], ["a"])?;
/// here.merge(&there)?;
/// assert!((here.fit()?.eigenvalues()[0] - 6.0).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CrossMomentAccumulator {
    pub(super) sums: MomentSums,
    pub(super) open: TaskIndex,
    /// For each open task, the sum of w y x, and its weights.
    pub(super) firsts: Vec<f64>,
    pub(super) weights: Vec<PairWeight>,
}

/// The sum of some rows' weights, and of the products of their ordered pairs.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PairWeight {
    pub single: f64,
    pub pairs: f64,
}

impl PairWeight {
    fn of(task: &Task<'_>) -> Self {
        (0..task.rows())
            .fold(Self::default(), |sum, i| sum.and(Self { single: task.weight(i), pairs: 0.0 }))
    }

    fn and(self, other: Self) -> Self {
        Self {
            single: self.single + other.single,
            pairs: self.pairs + other.pairs + 2.0 * self.single * other.single,
        }
    }
}

/// For a centred task: the root of the factor on its terms y^2 x x', and the weight of its pairs,
/// which together leave no bias for Gaussian features. With equal weights they are the root of
/// n / (n - 1), and (n - 1) (n - 2).
fn centered_pairs(task: &Task<'_>) -> (f64, f64) {
    /// Below this share of the pairs' weight, the differences that follow are rounding.
    const NEGLIGIBLE: f64 = 1e-6;
    let total = PairWeight::of(task).single;
    let shares = Array1::from_shape_fn(task.rows(), |i| task.weight(i) / total);
    let (squares, cubes) = (shares.pow2().sum(), shares.powi(3).sum());
    let pairs = 1.0 - 3.0 * squares + 2.0 * cubes;
    if task.rows() < 3 || pairs < NEGLIGIBLE {
        return (0.0, 0.0);
    }
    let own = shares.mapv(|share| (share * (1.0 - 2.0 * share + squares)).powi(2)).sum();
    (((squares - 2.0 * cubes + squares * squares) / own).sqrt(), total * total * pairs)
}

/// The sum of w y x for each task.
fn firsts(rows: &ScaledRows<'_>, tasks: &Tasks) -> Array2<f64> {
    const BLOCK: usize = 32;
    let d = tasks.dimension();
    let mut firsts = Array2::zeros((tasks.len(), d));
    let piece = |part: std::ops::Range<usize>, out: &mut [f64]| {
        let mut block = vec![0.0; BLOCK * d];
        for (j, out) in part.zip(out.chunks_exact_mut(d)) {
            for range in parallel::blocks(tasks.range(j), BLOCK) {
                rows.write(range.clone(), &mut block, |_, y, weight| weight * y);
                kernels::add_rows(out, 1.0, &[1.0; BLOCK][..range.len()], &block);
            }
        }
    };
    parallel::reduce_into(
        0..tasks.len(),
        flat_mut(&mut firsts),
        d,
        parallel::pieces_for(tasks.rows() * d),
        &piece,
        &|(), ()| (),
    );
    firsts
}

impl CrossMomentAccumulator {
    fn from_sums(sums: MomentSums) -> Self {
        Self { sums, open: TaskIndex::default(), firsts: Vec::new(), weights: Vec::new() }
    }

    /// Adds n x d features, n targets and their n task ids. For row weights, pass a
    /// [`Batch`](crate::geometry::Batch).
    ///
    /// # Errors
    /// If the shapes are wrong, an entry is not finite, or the intercept is on.
    pub fn update(
        &mut self,
        x: impl AsBatch,
        y: impl AsRow,
        ids: impl IntoIterator<Item: Into<TaskId>>,
    ) -> Result<()> {
        let x = x.as_batch()?;
        let Some(tasks) = as_tasks(&self.sums, x, y, collect_ids(ids, x.len())?)? else {
            return Ok(());
        };
        let rows = self.admit(&tasks)?;
        self.sums.moments -= &rows.gram(|_, y, weight| weight * y);
        for (task, first) in tasks.iter().zip(firsts(&rows, &tasks).rows()) {
            self.add_open(task.id(), flat(&first), PairWeight::of(&task));
        }
        Ok(())
    }

    /// Adds whole tasks, which are closed at once.
    ///
    /// # Errors
    /// If their dimension is wrong.
    pub fn update_tasks(&mut self, tasks: &Tasks) -> Result<()> {
        let rows = self.admit(tasks)?;
        let (mut firsts, mut own_shares) = (firsts(&rows, tasks), Vec::new());
        for (task, mut first) in tasks.iter().zip(firsts.rows_mut()) {
            let (mut own_share, pairs) = if self.sums.settings.intercept {
                centered_pairs(&task)
            } else {
                (1.0, PairWeight::of(&task).pairs)
            };
            if pairs > 0.0 {
                self.sums.count += pairs;
            } else {
                own_share = 0.0;
                first.fill(0.0);
            }
            own_shares.push(own_share);
        }
        self.sums.moments += &(linalg::gram(firsts.view())
            - rows.gram(|task, y, weight| own_shares[task] * weight * y));
        Ok(())
    }

    fn admit<'a>(&mut self, tasks: &'a Tasks) -> Result<ScaledRows<'a>> {
        let ratios = self.sums.cover_tasks(tasks)?;
        rescale(&mut self.firsts, &ratios);
        Ok(self.sums.admit(tasks))
    }

    fn add_open(&mut self, id: &TaskId, first: &[f64], weight: PairWeight) {
        let (task, d) = (self.open.insert(id), first.len());
        self.weights.resize(self.open.ids().len(), PairWeight::default());
        self.firsts.resize(self.weights.len() * d, 0.0);
        kernels::add_scaled(&mut self.firsts[task * d..][..d], 1.0, first);
        self.weights[task] = self.weights[task].and(weight);
    }

    /// Declares every open task complete. Later rows with one of their ids begin a new task.
    pub fn close_tasks(&mut self) {
        *self = Self::from_sums(self.closed().into_owned());
    }

    fn closed(&self) -> Cow<'_, MomentSums> {
        let mut sums = Cow::Borrowed(&self.sums);
        if !self.weights.is_empty() {
            let firsts =
                ArrayView2::from_shape((self.weights.len(), self.sums.dimension()), &self.firsts)
                    .expect("a row for each task");
            sums.to_mut().moments += &linalg::gram(firsts);
            sums.to_mut().count += self.weights.iter().map(|weight| weight.pairs).sum::<f64>();
        }
        sums
    }

    fn filled(&self) -> Result<Cow<'_, MomentSums>> {
        let sums = self.closed();
        let what = if sums.settings.intercept {
            "tasks of three rows or more"
        } else {
            "tasks of two rows or more"
        };
        ensure::at_least(what, 1, usize::from(sums.count > 0.0)).map(|()| sums)
    }

    /// The d x d matrix of cross moments, without whitening.
    ///
    /// # Errors
    /// If no task has enough rows.
    pub fn matrix(&self) -> Result<Array2<f64>> {
        self.filled()?.matrix()
    }

    /// The fit to all rows so far.
    ///
    /// # Errors
    /// If no task has enough rows.
    pub fn fit(&self) -> Result<MomentsFit> {
        self.filled()?.fit()
    }
}

fn rescale(firsts: &mut [f64], ratios: &Array1<f64>) {
    if ratios.iter().any(|&ratio| ratio != 1.0) {
        firsts
            .iter_mut()
            .zip(flat(ratios).iter().cycle())
            .for_each(|(value, ratio)| *value *= ratio);
    }
}

impl Merge for CrossMomentAccumulator {
    fn merge(&mut self, other: &Self) -> Result<MergeQuality> {
        let (ours, theirs) = self.sums.merge(&other.sums)?;
        let mut firsts = other.firsts.clone();
        rescale(&mut self.firsts, &ours);
        rescale(&mut firsts, &theirs);
        for ((id, first), &weight) in
            other.open.ids().iter().zip(firsts.chunks_exact(ours.len())).zip(&other.weights)
        {
            self.add_open(id, first, weight);
        }
        Ok(MergeQuality::Exact)
    }
}

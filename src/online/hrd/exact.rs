//! The paper's Algorithm 1.

use std::f64::consts::FRAC_PI_2;

use rand::Rng;

use super::experts::Experts;
use super::tree::over_budget;
use super::{Diameters, Partition, SphericalTree};
use crate::data::Row;
use crate::error::{Result, ensure};
use crate::geometry::Subspace;
use crate::linalg::{self, heaviest};
use crate::online::{Coreset, LearningRate, MassTree, OnlineLearner, RegretBound, RowSampler};

/// The greatest length of a row, and of a weight beside its limit. It allows for `f32` rounding.
const ALMOST_ONE: f64 = 1.0 + 1e-6;

/// The settings of an [`ExactHrd`].
///
/// ```
/// use subspaces::online::{self, hrd::{ExactHrd, SphericalTree}};
///
/// let grid = SphericalTree::builder(2).uniform_grid(0.1).build()?;
/// let mut learner = ExactHrd::builder(2, 1).partition(grid).horizon(200).build()?;
/// let run = online::run(&mut learner, &[[0.6, 0.8]; 200])?;
/// assert!(run.regret.unwrap() <= run.bound.unwrap() && run.bound.unwrap() < 30.0);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ExactHrdBuilder<P = SphericalTree, S = Option<Coreset>> {
    dimension: usize,
    rank: usize,
    partition: PartitionSource<P>,
    sampler: S,
    horizon: Option<usize>,
    max_weight: f64,
    max_experts: usize,
}

#[derive(Clone, Debug)]
enum PartitionSource<P> {
    Given(P),
    /// Built from the dimension, the rank and the most leaves.
    Default(fn(usize, usize, usize) -> Result<P>),
}

fn default_tree(dimension: usize, rank: usize, max_leaves: usize) -> Result<SphericalTree> {
    let builder = SphericalTree::builder(dimension);
    let max_leaves = builder.max_leaves.min(max_leaves);
    builder
        .schedule(if rank == 1 { Diameters::new() } else { Diameters::new().with_shrinking_cap() })
        .max_leaves(max_leaves)
        .build()
}

/// The most leaves whose k-tuples number at most `experts`.
fn most_leaves(experts: usize, rank: usize) -> usize {
    let fits = |leaves: usize| {
        u32::try_from(rank)
            .ok()
            .and_then(|rank| leaves.checked_pow(rank))
            .is_some_and(|count| count <= experts)
    };
    let guess = (experts as f64).powf(1.0 / rank as f64) as usize;
    [guess.saturating_add(1), guess]
        .into_iter()
        .find(|&leaves| fits(leaves))
        .unwrap_or(guess.saturating_sub(1))
}

impl<P: Partition, S: RowSampler> ExactHrdBuilder<P, S> {
    /// The partition. The default is a [`SphericalTree`] with its own defaults, and from rank 2 on
    /// with the shrinking cap that the guarantee needs.
    pub fn partition<Q: Partition>(self, partition: Q) -> ExactHrdBuilder<Q, S> {
        let Self { dimension, rank, sampler, horizon, max_weight, max_experts, .. } = self;
        ExactHrdBuilder {
            dimension,
            rank,
            partition: PartitionSource::Given(partition),
            sampler,
            horizon,
            max_weight,
            max_experts,
        }
    }

    /// Lets only the rows that a coreset keeps refine the partition, which keeps it far smaller.
    /// An [oversampling](crate::online::CoresetBuilder::oversampling) of 2 is enough. By default
    /// every row refines. At rank 1 the reported bound then grows linearly, unless the tree has
    /// the shrinking cap.
    pub fn coreset(self, coreset: Coreset) -> ExactHrdBuilder<P, Option<Coreset>> {
        self.sampler(Some(coreset))
    }

    /// Your own choice of the rows that refine.
    pub fn sampler<T: RowSampler>(self, sampler: T) -> ExactHrdBuilder<P, T> {
        let Self { dimension, rank, partition, horizon, max_weight, max_experts, .. } = self;
        ExactHrdBuilder { dimension, rank, partition, sampler, horizon, max_weight, max_experts }
    }

    /// The number of rounds to tune the learning rate for. By default it needs none.
    #[must_use]
    pub fn horizon(self, rounds: usize) -> Self {
        Self { horizon: Some(rounds), ..self }
    }

    /// The largest weight that an entry will have. Default 1; a heavier one is refused.
    #[must_use]
    pub fn max_weight(self, max_weight: f64) -> Self {
        Self { max_weight, ..self }
    }

    /// The most experts, of which there are leaves^k. By default 2^21, or as many as fit in
    /// 256 MiB.
    #[must_use]
    pub fn max_experts(self, max_experts: usize) -> Self {
        Self { max_experts, ..self }
    }

    /// A learner that has seen no row.
    ///
    /// # Errors
    /// If the dimension is below 2 or not the partition's, the rank is not from 1 to it, a setting
    /// is out of range, or there are too many experts already.
    pub fn build(self) -> Result<ExactHrd<P, S>> {
        ensure::dimension_and_rank(self.dimension, self.rank)?;
        ensure::positive("max_weight", self.max_weight)?;
        ensure::at_least("rounds in the horizon", 1, self.horizon.unwrap_or(1))?;
        let max_leaves = most_leaves(self.max_experts, self.rank);
        let partition = match self.partition {
            PartitionSource::Given(partition) => partition,
            PartitionSource::Default(build) => build(self.dimension, self.rank, max_leaves)?,
        };
        ensure::size("dimension of the partition", self.dimension, partition.dimension())?;
        if partition.leaves() > max_leaves {
            return Err(over_budget(
                "experts",
                partition.leaves().saturating_pow(self.rank as u32),
                self.max_experts,
            ));
        }
        let rate = LearningRate::tuned(
            self.rank as f64 * partition.complexity(self.horizon),
            self.horizon,
        );
        let record = Record {
            drift: 0.0,
            all_refined: true,
            ever_split: false,
            all_complete: true,
            no_zero_weight: true,
        };
        Ok(ExactHrd {
            experts: Experts::new(&partition, self.rank, rate)?,
            diameter: partition.diameter(),
            partition,
            sampler: self.sampler,
            max_weight: self.max_weight,
            max_leaves,
            record,
        })
    }
}

/// What decides which bound holds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    /// The sum over rounds of what rounding a subspace to centroids can cost, as a share of the
    /// largest loss.
    pub drift: f64,
    pub all_refined: bool,
    pub ever_split: bool,
    pub all_complete: bool,
    pub no_zero_weight: bool,
}

/// The paper's guaranteed learner: multiplicative weights over every k-tuple of leaves.
///
/// Its cost is exponential in d and k: expect rank 1 in up to three dimensions, or rank 2 in three
/// with a floor on the diameter. Past its budget it refuses the row and keeps its state. Rows must
/// be no longer than 1. A sample is the span of k centroids, which may have a lower rank.
///
/// It reports the first of these bounds that applies. Each adds the [`MassTree`]'s bound.
///
/// | when | loss at most |
/// |---|---|
/// | rank 1, distance to the line, every row refines | (1 + epsilon / 2)^2 C + depth + 0.51 epsilon, or more with a floor |
/// | no leaf has split, all have diameter rho <= pi / 2 | C + T sin^2 rho |
/// | otherwise, with rho_t the largest diameter in round t | (sqrt C + sqrt(sum min(1, k rho_t^2)))^2 |
///
/// With entry weights only the last applies, with k rho^2 times the largest over the least weight.
/// After a gap or a zero entry weight, none does.
///
/// The paper is
/// ["Online Low-Rank Approximation via Adaptive Spherical Partitioning"](https://openreview.net/forum?id=rCHZPRf6BH).
///
/// ```
/// use subspaces::online::{self, ExactHrd, hrd::{Diameters, SphericalTree}};
///
/// let tree = SphericalTree::builder(2).schedule(Diameters::new().with_floor(0.05)).build()?;
/// let mut learner = ExactHrd::builder(2, 1).partition(tree).build()?;
/// let run = online::run(&mut learner, &[[0.6, 0.8]; 200])?;
/// assert!(run.regret <= run.bound && run.losses[199] < 0.02);
/// # Ok::<(), subspaces::Error>(())
/// ```
///
/// # Why the bounds hold
///
/// C is the loss of the best fixed subspace over T rounds. The [`MassTree`]'s term is what Hedge
/// pays to find the best path. It is of order √(T k d H), where H is the tree's depth.
///
/// 1. The best line's leaf changes in at most H rounds, and in the others it is as fine as that
///    round's row asks.
/// 2. Turning each top eigenvector by ρ costs at most its eigenvalue times sin²ρ. So a grid of
///    diameter T^(−1/4) gives regret of order √T, with no adaptive refinement.
/// 3. Moving an orthonormal basis by δ moves the root of each loss by at most δ. From rank 2 on,
///    the default tree has a cap of t^(−1/4), which makes this bound sublinear.
#[derive(Clone, Debug)]
pub struct ExactHrd<P = SphericalTree, S = Option<Coreset>> {
    pub(super) partition: P,
    pub(super) sampler: S,
    pub(super) experts: Experts,
    pub(super) max_weight: f64,
    pub(super) max_leaves: usize,
    pub(super) diameter: f64,
    pub(super) record: Record,
}

impl ExactHrd {
    /// With the default settings, for which a theorem holds.
    ///
    /// # Errors
    /// As [`ExactHrdBuilder::build`].
    pub fn new(dimension: usize, rank: usize) -> Result<Self> {
        Self::builder(dimension, rank).build()
    }

    /// The settings, to change before building.
    pub fn builder(dimension: usize, rank: usize) -> ExactHrdBuilder {
        let bytes =
            rank.saturating_mul(dimension.saturating_add(1)).saturating_add(4).saturating_mul(8);
        let max_experts = ((256 << 20) / bytes).min(1 << 21);
        ExactHrdBuilder {
            dimension,
            rank,
            partition: PartitionSource::Default(default_tree),
            sampler: None,
            horizon: None,
            max_weight: 1.0,
            max_experts,
        }
    }
}

impl<P: Partition, S: RowSampler> ExactHrd<P, S> {
    /// The partition.
    pub fn partition(&self) -> &P {
        &self.partition
    }

    /// The chooser of the rows that refine.
    pub fn sampler(&self) -> &S {
        &self.sampler
    }

    /// The experts' probabilities, masses and losses. Those losses are divided by
    /// [`loss_scale`](Self::loss_scale).
    pub fn experts(&self) -> &MassTree {
        &self.experts.weights
    }

    /// An expert's k leaves, or `None` past the last.
    pub fn tuple(&self, expert: usize) -> Option<&[usize]> {
        self.experts.tuples.chunks_exact(self.experts.rank).nth(expert)
    }

    /// The largest loss of a round: `max_weight`, with a few millionths more for rounding.
    pub fn loss_scale(&self) -> f64 {
        self.max_weight * ALMOST_ONE.powi(3)
    }

    /// The row's entries, unless it costs and teaches nothing.
    fn admit(&self, row: Row<'_>) -> Result<Option<Vec<f64>>> {
        row.require_dimension(self.dimension())?;
        let x = row.to_vec();
        let (length, weight) = (linalg::length(&x), row.relative_weights().0);
        ensure::range(
            "the row's length",
            length,
            length <= ALMOST_ONE,
            "at most 1 for the exact learner; scale the rows, or use `Hrd`",
        )?;
        ensure::range(
            "the row's largest weight",
            weight,
            weight <= self.max_weight * ALMOST_ONE,
            "at most the exact learner's `max_weight`",
        )?;
        Ok((row.energy() > 0.0).then_some(x))
    }

    fn next_round(&self) -> u64 {
        self.experts.weights.rounds() + 1
    }

    fn note(&mut self, row: Row<'_>, kept: bool) {
        let least = row.relative_weights().1.into_iter().fold(1.0, f64::min);
        self.record.drift += (self.rank() as f64 * self.diameter.powi(2) / least).min(1.0);
        self.record.all_refined &= kept;
        self.record.all_complete &= row.is_complete();
        self.record.no_zero_weight &= least > 0.0;
    }
}

impl<P: Partition, S: RowSampler> OnlineLearner for ExactHrd<P, S> {
    fn dimension(&self) -> usize {
        self.experts.dimension
    }

    fn rank(&self) -> usize {
        self.experts.rank
    }

    /// The expert whose path has lost least, completed to rank k.
    fn subspace(&self) -> Subspace {
        if self.next_round() == 1 {
            return Subspace::initial(self.dimension(), self.rank());
        }
        // Fine leaves have tiny masses, so the least loss is a better guess than the most weight.
        let gains: Vec<f64> = self.experts.weights.losses().iter().map(|loss| -loss).collect();
        self.experts.subspace(heaviest(&gains)).resized(self.rank())
    }

    fn learn(&mut self, row: Row<'_>) -> Result<()> {
        self.observe_row(row).map(drop)
    }

    fn sample(&self, rng: &mut dyn Rng) -> Subspace {
        self.experts.subspace(self.experts.weights.sample(rng))
    }

    fn expected_loss(&self, row: Row<'_>) -> Result<f64> {
        row.require_dimension(self.dimension())?;
        Ok(linalg::kernels::dot(&self.experts.losses(row), self.experts.weights.probabilities()))
    }

    fn check(&self, row: Row<'_>) -> Result<()> {
        let Some(x) = self.admit(row)? else { return Ok(()) };
        let kept = self.sampler.would_keep(Row::trusted(&x))?;
        self.partition.check(kept.then_some(&x), self.next_round(), self.max_leaves)
    }

    fn regret_bound(&self) -> Option<RegretBound> {
        let (record, weights) = (self.record, &self.experts.weights);
        let line = self
            .partition
            .line_bound()
            .filter(|_| self.rank() == 1 && record.all_refined && record.all_complete);
        let grid = record.all_complete && !record.ever_split && self.diameter <= FRAC_PI_2;
        let geometry = match line {
            Some(bound) => bound,
            None if grid => {
                RegretBound::plain(weights.rounds() as f64 * self.diameter.sin().powi(2))
            }
            None => RegretBound {
                multiplier: 1.0,
                root: 2.0 * record.drift.sqrt(),
                additive: record.drift,
            },
        };
        let hedge = (0..weights.losses().len())
            .filter_map(|expert| weights.regret_bound(expert))
            .fold(0.0, f64::max);
        record.no_zero_weight.then(|| geometry.plus(hedge).scaled(self.loss_scale()))
    }

    /// Charges the experts as they stood, and only then lets the row refine them.
    fn observe_row(&mut self, row: Row<'_>) -> Result<f64> {
        let Some(x) = self.admit(row)? else { return Ok(0.0) };
        let kept = self.sampler.would_keep(Row::trusted(&x))?;
        let leaves = self.partition.leaves();
        // The one step that can be refused comes first. The experts do not see it until they split.
        let splits =
            self.partition.refine(kept.then_some(&x), self.next_round(), self.max_leaves)?;

        let (mut losses, scale) = (self.experts.losses(row), self.loss_scale());
        losses.iter_mut().for_each(|loss| *loss = (*loss / scale).min(1.0));
        let expected = self.experts.weights.update(&losses)?;
        self.note(row, kept);
        self.sampler.offer_row(Row::trusted(&x))?;
        if !splits.is_empty() {
            self.experts.split(&self.partition, leaves, &splits)?;
            self.diameter = self.partition.diameter();
            self.record.ever_split = true;
        }
        Ok(expected * scale)
    }
}

//! Several learners under one guarantee.

mod adahedge;
mod builtin;
mod filling;
mod mixer;
#[cfg(feature = "serde")]
mod stored;

use ndarray::Array1;
use rand::Rng;

use super::{Fantope, IncrementalSvd, OnlineLearner, RegretBound, SketchLearner, SketchedFantope};
use crate::control::Budget;
use crate::data::Row;
use crate::error::{Error, Result, ensure};
use crate::geometry::{Residuals, Subspace};
use crate::linalg::{draw, heaviest, parallel};

pub use builtin::BuiltinLearner;
use filling::Filling;
use mixer::Mixer;

/// From never forgetting down to about five rows.
const MEMORIES: [f64; 5] = [1.0, 0.998, 0.99, 0.95, 0.8];

/// The default learner: several learners, mixed so that it does nearly as well as the best.
///
/// By default they are five [incremental SVDs](IncrementalSvd) with memories of 1, 0.998, 0.99,
/// 0.95 and 0.8, which follow drift at every pace, and a [`Fantope`], which brings the guarantee.
/// The mixing is AdaHedge, so there is no horizon, learning rate or scale to set. A wild row counts
/// less in it, so a spike does no lasting harm. Rows may have gaps and entry weights, but then no
/// bound is known. On wide rows, threads share the members.
///
/// Its [`fill`](OnlineLearner::fill) lies between the leading member's and each column's mean, by how
/// well that member has filled the column, so it is safe in mixed units.
///
/// AdaHedge is from
/// ["Follow the Leader If You Can, Hedge If You Must"](https://arxiv.org/abs/1301.0534).
///
/// ```
/// use subspaces::prelude::*;
///
/// let mut learner = Portfolio::new(3, 1)?;
/// for t in 0..400 {
///     learner.observe(if t < 200 { [1.0, 2.0, 2.0] } else { [2.0, -1.0, 0.0] })?;
/// }
/// // Any fixed line loses 1000.
/// assert!(learner.loss() < 100.0);
/// # Ok::<(), subspaces::Error>(())
/// ```
///
/// # Why the bound holds
///
/// A portfolio plays each of its members with a weight that falls as that member's loss grows. How
/// fast it falls, the *rate*, is set by AdaHedge. A round's *mix loss* is a soft minimum of the
/// members' losses. AdaHedge sums the gap Δ between the expected loss and the mix loss, and uses
/// the rate ln(members) / Δ. Its regret to every member is at most 2 Δ, for losses of any scale.
///
/// One wild row would make Δ huge, and the rate too slow ever to follow the ordinary rows again. So
/// AdaHedge is shown less than the whole truth in two cases.
///
/// - **A wild round.** A round's *spread* is its largest loss less its least. Let Q be the root of
///   the sum of the t squared spreads shown so far. A round whose spread is past Q max(1/4, 10 /
///   √t) is scaled down to that limit. Each such round raises Q by 3% or more, so their number is
///   logarithmic in the range of the spreads.
/// - **A stale rate.** After each window of 64 rounds, if Δ is over 100 times the sum of the
///   window's spreads, AdaHedge starts afresh and the window doubles. That happens at most log₂ T
///   times. It covers a spike in the first rows, and a stream whose scale falls.
///
/// The regret to each member that AdaHedge was not shown is summed exactly.
/// `regret_to_best_member()` is 2 Δ plus the largest of those sums, so it holds for every stream.
/// The two cases cost its order at most a logarithmic factor.
#[derive(Clone, Debug)]
pub struct Portfolio<L = BuiltinLearner> {
    members: Vec<L>,
    mixer: Mixer,
    filling: Filling,
}

/// The settings of a [`Portfolio`] of the default members.
///
/// ```
/// use subspaces::{control::Budget, prelude::*};
///
/// // A `Fantope` of this width would need more, so a sketched one brings the bound.
/// let learner = Portfolio::builder(400, 1).budget(Budget::from_mebibytes(1)).build()?;
/// assert!(learner.regret_bound().is_some());
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortfolioBuilder {
    dimension: usize,
    rank: usize,
    budget: Budget,
}

impl PortfolioBuilder {
    /// The cap on memory, which the incremental SVDs share and the Fantope has to itself.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// A learner that has seen no row.
    ///
    /// # Errors
    /// As [`Portfolio::new`].
    pub fn build(self) -> Result<Portfolio> {
        let Self { dimension, rank, budget } = self;
        ensure::dimension_and_rank(dimension, rank)?;
        // Single rows need no block, so each takes less than a sketch's own budget allows for.
        budget.admit(
            &[MEMORIES.len(), 6, rank.saturating_add(2), dimension],
            "raise the budget, or lower the rank",
        )?;
        let mut members = Vec::new();
        for memory in MEMORIES {
            let sketch = IncrementalSvd::builder(dimension, rank)
                .center(false)
                .memory(memory)
                .budget(budget)
                .build()?;
            members.push(SketchLearner::new(sketch, rank)?.into());
        }
        match Fantope::builder(dimension, rank).budget(budget).build() {
            Ok(fantope) => members.push(fantope.into()),
            Err(Error::Budget { .. }) => members
                .push(SketchedFantope::builder(dimension, rank).budget(budget).build()?.into()),
            Err(other) => return Err(other),
        }
        Portfolio::from_members(members)
    }
}

impl Portfolio {
    /// The default members. Where the [`Fantope`] would pass the default [`Budget`], at about 2400
    /// dimensions, a [`SketchedFantope`] takes its place, whose bound is weaker;
    /// [`guarantor`](Self::guarantor) tells which it is.
    ///
    /// # Errors
    /// If the rank is not from 1 to the dimension, or the incremental SVDs would pass the budget.
    pub fn new(dimension: usize, rank: usize) -> Result<Self> {
        Self::builder(dimension, rank).build()
    }

    /// The settings, to change before building.
    pub fn builder(dimension: usize, rank: usize) -> PortfolioBuilder {
        PortfolioBuilder { dimension, rank, budget: Budget::default() }
    }
}

impl<L: OnlineLearner> Portfolio<L> {
    /// Any learners of one dimension and rank. Box them to mix types; a portfolio can itself be a
    /// member. The bound assumes that they have seen no row yet.
    ///
    /// Their losses must be on one scale, or a member wins on its units alone. So put
    /// [`Standardized`](super::Standardized) around the portfolio, and not around a member.
    ///
    /// # Errors
    /// If there is none, or they differ in dimension or rank.
    pub fn from_members(members: Vec<L>) -> Result<Self> {
        ensure::at_least("members", 1, members.len())?;
        for member in &members {
            ensure::size("dimension of a member", members[0].dimension(), member.dimension())?;
            ensure::size("rank of a member", members[0].rank(), member.rank())?;
        }
        Ok(Self {
            mixer: Mixer::new(members.len()),
            filling: Filling::new(members[0].dimension()),
            members,
        })
    }

    /// The members.
    pub fn members(&self) -> &[L] {
        &self.members
    }

    /// The member with the best bound, which the portfolio inherits; `None` if none has one.
    pub fn guarantor(&self) -> Option<&L> {
        let order = |a: &RegretBound, b: &RegretBound| {
            a.multiplier
                .total_cmp(&b.multiplier)
                .then(a.root.total_cmp(&b.root))
                .then(a.additive.total_cmp(&b.additive))
        };
        let bounds =
            self.members.iter().filter_map(|member| Some((member, member.regret_bound()?)));
        bounds.min_by(|a, b| order(&a.1, &b.1)).map(|(member, _)| member)
    }

    /// The number of the member with the most weight, whose subspace is the best guess. Wild rows
    /// apart, it has the least loss so far.
    pub fn leader(&self) -> usize {
        heaviest(&self.mixer.hedge.weights)
    }

    /// The probability with which each member plays the next round.
    pub fn weights(&self) -> &[f64] {
        &self.mixer.hedge.weights
    }

    /// The total expected loss so far.
    pub fn loss(&self) -> f64 {
        self.mixer.loss
    }

    /// Each member's total expected loss so far.
    pub fn member_losses(&self) -> Vec<f64> {
        self.mixer.member_losses.clone()
    }

    /// The most by which [`loss`](Self::loss) can exceed the best member's. This holds with gaps
    /// and entry weights too.
    pub fn regret_to_best_member(&self) -> f64 {
        self.mixer.regret()
    }

    /// The number of rows observed.
    pub fn rounds(&self) -> u64 {
        self.mixer.rounds
    }
}

impl<L: OnlineLearner> OnlineLearner for Portfolio<L> {
    fn dimension(&self) -> usize {
        self.members[0].dimension()
    }

    fn rank(&self) -> usize {
        self.members[0].rank()
    }

    fn subspace(&self) -> Subspace {
        self.members[self.leader()].subspace()
    }

    fn learn(&mut self, row: Row<'_>) -> Result<()> {
        self.observe_row(row).map(drop)
    }

    fn sample(&self, rng: &mut dyn Rng) -> Subspace {
        self.members[draw(&self.mixer.hedge.weights, rng)].sample(rng)
    }

    fn expected_loss(&self, row: Row<'_>) -> Result<f64> {
        self.members
            .iter()
            .zip(&self.mixer.hedge.weights)
            .map(|(member, weight)| Ok(weight * member.expected_loss(row)?))
            .sum()
    }

    fn check(&self, row: Row<'_>) -> Result<()> {
        self.members.iter().try_for_each(|member| member.check(row))
    }

    fn check_loss(&self, row: Row<'_>) -> Result<()> {
        self.members.iter().try_for_each(|member| member.check_loss(row))
    }

    fn regret_bound(&self) -> Option<RegretBound> {
        Some(self.guarantor()?.regret_bound()?.plus(self.regret_to_best_member()))
    }

    fn observe_row(&mut self, row: Row<'_>) -> Result<f64> {
        /// From this many entries in a subspace on, a member's round is worth waking a thread.
        const SHARED: usize = 1 << 14;
        self.check_loss(row)?;
        let (leader, round) = (&self.members[self.leader()], self.rounds());
        self.filling.try_out(leader, row, round);
        self.filling.learn(row);
        let (share, backward) = (self.dimension() * self.rank() >= SHARED, self.rounds() % 2 == 1);
        // Those that went last are still in the cache, so they go first.
        let mut members: Vec<&mut L> = self.members.iter_mut().collect();
        if backward {
            members.reverse();
        }
        let mut losses = parallel::map_mut(&mut members, share, &|member| member.observe_row(row));
        if backward {
            losses.reverse();
        }
        let losses = losses.into_iter().collect::<Result<Vec<f64>>>()?;
        ensure::finite("a member was charged another loss than it announced", &losses)?;
        Ok(self.mixer.update(&losses, row.energy()))
    }

    fn score_row(&self, row: Row<'_>) -> Result<Option<Residuals>> {
        self.members[self.leader()].score_row(row)
    }

    fn fill_row(&self, row: Row<'_>) -> Result<Array1<f64>> {
        self.filling.fill(&self.members[self.leader()], row)
    }
}

//! The rule on a Frequent Directions sketch.

use ndarray::Array1;
use rand::{Rng, RngExt};

use super::play::{Play, inclusion_probabilities, left_out};
use crate::control::Budget;
use crate::data::Row;
use crate::error::{Result, ensure};
use crate::geometry::Subspace;
use crate::linalg::kernels::{self, flat};
use crate::online::gaussian::Gaussian;
use crate::online::sketch::LowRank;
use crate::online::{FrequentDirections, OnlineLearner, RegretBound};

/// The settings of a [`SketchedFantope`].
///
/// ```
/// use subspaces::online::{self, SketchedFantope};
///
/// // A smaller epsilon holds more directions: here 2 + 8.
/// let mut learner = SketchedFantope::builder(30, 2).epsilon(0.25).build()?;
/// let row = |t: i32| (1..=30).map(|j| f64::from(t * j).sin() / f64::from(j)).collect();
/// let run = online::run(&mut learner, (0..200).map(row).collect::<Vec<Vec<f64>>>())?;
/// assert!(run.regret.unwrap() <= run.bound.unwrap());
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SketchedFantopeBuilder {
    dimension: usize,
    rank: usize,
    epsilon: f64,
    budget: Budget,
}

impl SketchedFantopeBuilder {
    /// The share by which it may lose more than the best subspace, besides a term of order
    /// sqrt(k T). It holds k + floor(k / epsilon) directions, or all d. Default 1.
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// The cap on the memory of its sketch.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// A learner that has seen no row.
    ///
    /// # Errors
    /// If the rank is not from 1 to the dimension, epsilon is not positive, or the budget is too small.
    pub fn build(self) -> Result<SketchedFantope> {
        ensure::positive("epsilon", self.epsilon)?;
        let sketch = FrequentDirections::builder(self.dimension, self.rank)
            .spare((self.rank as f64 / self.epsilon) as usize)
            .center(false)
            .budget(self.budget)
            .build()?;
        Ok(SketchedFantope {
            sketch,
            rank: self.rank,
            stability: 0.0,
            unplayed: 0.0,
            guaranteed: true,
        })
    }
}

/// A learner with a regret bound on every sequence, in O(d k / epsilon) memory.
///
/// It plays the rule of [`Fantope`](super::Fantope) on a [`FrequentDirections`] sketch of l
/// directions. Over T unit rows it loses at most 1 + [`epsilon`](SketchedFantopeBuilder::epsilon)
/// times what the best fixed subspace does, plus a term of order sqrt(k T). Its
/// [`regret_bound`](OnlineLearner::regret_bound) counts what the sketch has in fact dropped, which is
/// often far less. A row costs O(d l + l^3). It needs no horizon, learning rate or unit rows.
///
/// After a row with gaps or entry weights it reports no bound.
///
/// ```
/// use subspaces::online::{self, SketchedFantope};
///
/// let rows = subspaces::ndarray::Array2::from_shape_fn((60, 20_000), |(i, j)| f64::from(j % 3 == i % 3));
/// let run = online::run(&mut SketchedFantope::new(20_000, 2)?, &rows)?;
/// assert!(run.regret.unwrap() <= run.bound.unwrap());
/// # Ok::<(), subspaces::Error>(())
/// ```
///
/// # Why the bound holds
///
/// The rule of [`Fantope`](super::Fantope) rests on the sum S of the rows' outer products, which
/// needs d x d memory. The same rule can run on a sketch G of only l directions, as in
/// ["Frequent Directions: Simple and Deterministic Matrix Sketching"](https://arxiv.org/abs/1501.01711).
/// Each row changes it by
///
/// ```text
/// G_t = G_(t−1) + x x′ − s_t Π_t,
/// ```
///
/// where Π_t projects on the l + 1 directions of G_(t−1) + x x′, and s_t is the least of their
/// energies. So the true sum S_T is at most G_T + (Σ s_t) I.
///
/// The sketch knows nothing of the other directions, so the play may not rest on them. Over F = {0
/// ≤ W ≤ I, tr W ≤ k}, define
///
/// ```text
/// Φ(G, λ) = max over W in F of ⟨G, W⟩ − λ |W|² / 2.
/// ```
///
/// Round t uses the maximiser W_t of Φ(G_(t−1), λ_t). It has the sketch's axes, with eigenvalues
/// clip((g_i − θ) / λ_t, 0, 1) for the least θ ≥ 0 at which they sum to at most k. If they sum to
/// less, the first are raised until they do, which can only lower the loss. Let
///
/// ```text
/// δ_t = Φ(G_t, λ_t) − Φ(G_(t−1), λ_t) − (x′ W_t x − s_t tr W_t),      λ_(t+1) = (δ_1 + … + δ_t) / (k / 2).
/// ```
///
/// 1. A projector P of rank k gains ⟨S_T, P⟩ ≤ ⟨G_T, P⟩ + k Σ s_t ≤ Φ(G_T, λ_T) + λ_T k / 2 + k Σ
///    s_t.
/// 2. W_t lies within Π_t, so the bracket in δ_t is ⟨G_t − G_(t−1), W_t⟩, and δ_t ≥ 0. So λ never
///    falls, the δ_t telescope, and **regret ≤ 2 Σ δ_t + Σ s_t (k − tr W_t)**.
/// 3. By strong convexity δ_t ≤ |x x′ − s_t Π_t|² / (2 λ_t). For unit rows those squares sum to at
///    most 2 T, so the first term is of order √(k T).
/// 4. With C the best fixed loss, Frequent Directions has Σ s_t ≤ C / (l + 1 − k). With l = k + ⌊k
///    / ε⌋, the second term is at most ε C.
///
/// The learner computes line 2 and reports it, with a factor of 1. It is often far below line 4,
/// since tr W_t is usually k. With l = d nothing shrinks. The factor is real all the same: with l =
/// k = 1, two alternating directions make it lose every round, twice as much as the best line.
#[derive(Clone, Debug)]
pub struct SketchedFantope {
    pub(super) sketch: FrequentDirections,
    pub(super) rank: usize,
    /// The sum of the rounds' terms delta, which also sets the rate.
    pub(super) stability: f64,
    /// The sum of each round's shrinkage times the part of the rank that was not played.
    pub(super) unplayed: f64,
    pub(super) guaranteed: bool,
}

/// The point of { 0 <= w <= 1, sum w <= rank } at which <energies, w> - lambda |w|^2 / 2 is
/// greatest, and that value.
fn maximize(energies: &[f64], rank: usize, lambda: f64) -> (Vec<f64>, f64) {
    let rate = |gap: f64| gap / lambda.max(f64::MIN_POSITIVE);
    let mut weights: Vec<f64> = energies.iter().map(|&energy| rate(energy).min(1.0)).collect();
    if weights.iter().sum::<f64>() > rank as f64 {
        weights = inclusion_probabilities(energies, rank, rate);
    }
    let value = kernels::dot(&weights, energies) - lambda * kernels::square(&weights) / 2.0;
    (weights, value)
}

/// Raises the first weights until the sum is the rank, which can only lower a loss.
fn topped_up(mut weights: Vec<f64>, rank: usize) -> Vec<f64> {
    let mut missing = (rank as f64 - weights.iter().sum::<f64>()).max(0.0);
    for weight in &mut weights {
        let step = missing.min(1.0 - *weight);
        (*weight, missing) = (*weight + step, missing - step);
    }
    weights
}

impl SketchedFantope {
    /// With the default settings: 2 k directions.
    ///
    /// # Errors
    /// As [`SketchedFantopeBuilder::build`].
    pub fn new(dimension: usize, rank: usize) -> Result<Self> {
        Self::builder(dimension, rank).build()
    }

    /// The settings, to change before building.
    pub fn builder(dimension: usize, rank: usize) -> SketchedFantopeBuilder {
        SketchedFantopeBuilder { dimension, rank, epsilon: 1.0, budget: Budget::default() }
    }

    fn engine(&self) -> &LowRank {
        &self.sketch.0
    }

    /// [`maximize`] for the sketch as it is, at the current rate.
    fn best(&self) -> (Vec<f64>, f64) {
        maximize(self.engine().energies(), self.rank, 2.0 * self.stability / self.rank as f64)
    }

    fn with_play<T>(&self, then: impl FnOnce(Play<'_>) -> T) -> T {
        let inclusion = topped_up(self.best().0, self.rank);
        let axes = self.engine().axes(inclusion.len());
        then(Play { axes: flat(&axes), inclusion: &inclusion, rank: self.rank })
    }

    fn with_model<T>(&self, then: impl FnOnce(Gaussian<'_>) -> T) -> T {
        let (engine, rank) = (self.engine(), self.rank);
        let count = Gaussian::directions(self.dimension(), rank).min(engine.energies().len());
        let shrinkage = engine.error_bound().unwrap_or(0.0);
        let energies: Vec<f64> =
            engine.energies()[..count].iter().map(|energy| energy + shrinkage).collect();
        then(Gaussian {
            axes: flat(&engine.axes(count)),
            energies: &energies,
            total: engine.energy(),
            rank,
        })
    }

    /// Plays a complete row, and returns its expected loss.
    fn step(&mut self, row: Row<'_>) -> f64 {
        let (weights, before) = self.best();
        let (outside, shrinkage) = self.sketch.0.add_row(row, weights.len());
        let (along, played) = (self.engine().last_coordinates(), weights.iter().sum::<f64>());
        let gain: f64 =
            along.iter().zip(&weights).map(|(along, weight)| weight * along * along).sum();
        let loss = outside + left_out(along, &topped_up(weights, self.rank));
        self.stability += (self.best().1 - before - (gain - shrinkage * played)).max(0.0);
        self.unplayed += shrinkage * (self.rank as f64 - played).max(0.0);
        loss
    }
}

impl OnlineLearner for SketchedFantope {
    fn dimension(&self) -> usize {
        crate::online::Sketch::dimension(&self.sketch)
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn subspace(&self) -> Subspace {
        Subspace::from_basis(self.engine().axes(self.rank).reversed_axes())
    }

    fn learn(&mut self, row: Row<'_>) -> Result<()> {
        self.check(row)?;
        if row.energy() < f64::MIN_POSITIVE {
            return Ok(());
        }
        if row.is_complete() {
            self.step(row);
        } else {
            let (values, weight) = self.with_model(|model| model.complete(row));
            self.step(Row::trusted(&values).weighing(weight));
            self.guaranteed = false;
        }
        Ok(())
    }

    fn sample(&self, rng: &mut dyn Rng) -> Subspace {
        self.with_play(|play| play.subspace_at(rng.random()))
    }

    fn expected_loss(&self, row: Row<'_>) -> Result<f64> {
        self.check(row)?;
        if !row.is_complete() {
            return Ok(self.with_play(|play| play.weighted_loss(row)));
        }
        let inclusion = topped_up(self.best().0, self.rank);
        let mut along = vec![0.0; inclusion.len()];
        let outside = self.engine().split(row, &mut along);
        Ok(row.weight() * (outside + left_out(&along, &inclusion)))
    }

    fn observe_row(&mut self, row: Row<'_>) -> Result<f64> {
        self.check(row)?;
        if row.is_complete() && row.energy() >= f64::MIN_POSITIVE {
            return Ok(self.step(row));
        }
        let loss = self.expected_loss(row)?;
        self.learn(row).map(|()| loss)
    }

    fn regret_bound(&self) -> Option<RegretBound> {
        self.guaranteed.then(|| RegretBound::plain(2.0 * self.stability + self.unplayed))
    }

    fn fill_row(&self, row: Row<'_>) -> Result<Array1<f64>> {
        self.check(row).map(|()| row.filled_from(self.with_model(|model| model.estimate(row))))
    }
}

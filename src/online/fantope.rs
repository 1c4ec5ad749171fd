//! Lazy projected gradient ascent over the convex hull of rank-k projectors.
//!
//! `docs/guarantees.md` derives the bound.

use ndarray::{Array1, Array2, ArrayView2};
use rand::{Rng, RngExt};

use super::sketch::Gaussian;
use super::{OnlineLearner, RegretBound};
use crate::control::Budget;
use crate::error::{Result, ensure};
use crate::geometry::{Row, Subspace, span_loss};
use crate::linalg::{self, kernels};

/// The settings of a [`Fantope`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FantopeBuilder {
    dimension: usize,
    rank: usize,
    refresh_every: Option<usize>,
    budget: Budget,
}

impl FantopeBuilder {
    /// The most rows between two eigendecompositions; early ones come sooner. The bound grows by
    /// at most about its root. The default is d^2 / 256, from 1 to 2 d, which brings a row's cost
    /// down to O(d^2).
    #[must_use]
    pub fn refresh_every(self, rows: usize) -> Self {
        Self { refresh_every: Some(rows), ..self }
    }

    /// The cap on the memory of its d x d matrices and waiting rows.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// A learner that has seen no row.
    ///
    /// # Errors
    /// If the rank is not from 1 to the dimension, `refresh_every` is 0, or the budget is too small.
    pub fn build(self) -> Result<Fantope> {
        let Self { dimension: d, rank, .. } = self;
        ensure::dimension_and_rank(d, rank)?;
        let refresh_every =
            self.refresh_every.unwrap_or((d.saturating_mul(d) / 256).clamp(1, d.saturating_mul(2)));
        ensure::at_least("rows between refreshes", 1, refresh_every)?;
        self.budget.admit(
            &[d.saturating_mul(9).saturating_add(refresh_every), d],
            "raise the budget, or use `IncrementalSvd`",
        )?;
        Ok(Fantope {
            rank,
            refresh_every,
            gram: Array2::zeros((d, d)),
            waiting: Vec::new(),
            rounds: 0,
            axes: Subspace::initial(d, rank).flat().to_vec(),
            energies: vec![0.0; rank],
            inclusion: vec![1.0; rank],
            root_squares: 0.0,
            stability: 0.0,
            guaranteed: true,
        })
    }
}

/// A learner with a regret bound on every sequence: of order sqrt(m k T) + m for T unit rows, where
/// m is [`refresh_every`](FantopeBuilder::refresh_every). At m = 1 that is optimal.
///
/// It includes each eigenvector of the past rows' Gram matrix with a probability that grows with
/// its eigenvalue, and [samples](OnlineLearner::sample) true rank-k subspaces with those
/// probabilities. It needs no horizon, learning rate or unit rows. Memory is O(d^2).
///
/// After a row with gaps or entry weights it reports no bound. The loss of such a row takes one
/// least squares fit for each subspace that it might play, up to d of them.
#[derive(Clone, Debug)]
pub struct Fantope {
    pub(super) rank: usize,
    pub(super) refresh_every: usize,
    /// Of the `rounds` rows before those that are waiting.
    pub(super) gram: Array2<f64>,
    pub(super) waiting: Vec<f64>,
    pub(super) rounds: u64,
    /// Leading eigenvectors in consecutive rows, their eigenvalues, and their probabilities.
    pub(super) axes: Vec<f64>,
    pub(super) energies: Vec<f64>,
    pub(super) inclusion: Vec<f64>,
    /// The root of the sum of those rows' squared energies.
    pub(super) root_squares: f64,
    /// The sum of the finished blocks' terms in the bound.
    pub(super) stability: f64,
    pub(super) guaranteed: bool,
}

/// The projection of `rate * values` onto { 0 <= p <= 1, sum p = rank }: clip(. - theta, 0, 1).
fn inclusion_probabilities(values: &[f64], rank: usize, rate: impl Fn(f64) -> f64) -> Vec<f64> {
    // Measured from the k-th value, theta lies in [-1, 1] at any scale.
    let shifted: Vec<f64> = values.iter().map(|value| rate(value - values[rank - 1])).collect();
    let at = |theta: f64| shifted.iter().map(move |value| (value - theta).clamp(0.0, 1.0));
    let (mut low, mut high) = (-1.0, 1.0);
    for _ in 0..f64::MANTISSA_DIGITS {
        let middle = (low + high) / 2.0;
        *(if at(middle).sum::<f64>() >= rank as f64 { &mut low } else { &mut high }) = middle;
    }
    at(low).collect()
}

impl Fantope {
    /// With the default settings.
    ///
    /// # Errors
    /// As [`FantopeBuilder::build`].
    pub fn new(dimension: usize, rank: usize) -> Result<Self> {
        Self::builder(dimension, rank).build()
    }

    /// The settings, to change before building.
    pub fn builder(dimension: usize, rank: usize) -> FantopeBuilder {
        FantopeBuilder { dimension, rank, refresh_every: None, budget: Budget::default() }
    }

    /// The root of the regulariser's range, k (1 - k / d) / 2.
    fn root_range(&self) -> f64 {
        let (k, d) = (self.rank as f64, self.dimension() as f64);
        (k * (1.0 - k / d) / 2.0).sqrt()
    }

    /// The learning rate is the root of the range over this. It never falls, and it slows further
    /// only when waiting for a refresh has proved costly.
    fn pace(&self) -> f64 {
        if self.rank == self.dimension() {
            self.root_squares
        } else {
            self.root_squares.max(self.stability / self.root_range())
        }
    }

    /// The most that a block's term in the bound can be, from its Gram matrix's Frobenius norm and
    /// trace.
    fn block_term(&self, norm: f64, trace: f64) -> f64 {
        if self.root_squares > 0.0 {
            (self.root_range() * (norm / self.pace()).min(1e100) * norm / 2.0).min(trace)
        } else {
            trace
        }
    }

    fn play_for(&self, energies: &[f64]) -> Vec<f64> {
        inclusion_probabilities(energies, self.rank, |gap| {
            self.root_range() * (gap / self.pace().max(f64::MIN_POSITIVE))
        })
    }

    /// A block's term itself: how far the regularised gain of the current play, on a Gram matrix
    /// with these eigenvalues, falls short of the greatest.
    fn shortfall(&self, gram: &Array2<f64>, energies: &[f64]) -> f64 {
        let (best, mut image) = (self.play_for(energies), vec![0.0; energies.len()]);
        let mut gain = kernels::dot(&best, energies);
        for (axis, probability) in self.axes.chunks_exact(energies.len()).zip(&self.inclusion) {
            kernels::dots(&mut image, kernels::flat(gram), axis);
            gain -= probability * kernels::dot(&image, axis);
        }
        let sharper = (kernels::square(&best) - kernels::square(&self.inclusion)) / 2.0;
        (gain - self.pace() / self.root_range() * sharper).max(0.0)
    }

    /// Closes the block of the waiting rows and this one, and moves the play.
    fn refresh(&mut self, last: &[f64]) -> Result<()> {
        let d = self.dimension();
        let rows = [&self.waiting, last].concat();
        let block =
            linalg::gram(ArrayView2::from_shape((rows.len() / d, d), &rows).expect("whole rows"));
        let mut term = self.block_term(linalg::length(&block), block.diag().sum());
        let gram = block + &self.gram;
        let eigen = linalg::eigen(gram.view())?;
        let energies: Vec<f64> = eigen.values.iter().map(|value| value.max(0.0)).collect();
        if self.root_squares > 0.0 && term > 0.0 {
            term = term.min(self.shortfall(&gram, &energies));
        }
        self.stability += term;
        self.root_squares =
            rows.chunks_exact(d).map(kernels::square).fold(self.root_squares, f64::hypot);
        self.inclusion = self.play_for(&energies);
        self.energies = energies;
        let kept = self
            .inclusion
            .iter()
            .filter(|&&probability| probability > 0.0)
            .count()
            .max(Gaussian::directions(d, self.rank))
            .max(self.rank);
        self.energies.truncate(kept);
        self.inclusion.truncate(kept);
        self.axes = eigen.vectors.t().iter().take(kept * d).copied().collect();
        self.gram = gram;
        self.rounds += (rows.len() / d) as u64;
        self.waiting.clear();
        Ok(())
    }

    /// Systematic sampling: the axes whose stretches of the cumulated probabilities hold
    /// `offset`, `offset + 1` and so on.
    fn axes_at(&self, offset: f64) -> Vec<f64> {
        let d = self.dimension();
        let (mut chosen, mut cumulated) = (Vec::with_capacity(self.rank * d), 0.0);
        for (i, (axis, probability)) in self.axes.chunks_exact(d).zip(&self.inclusion).enumerate() {
            cumulated += probability;
            let (found, left) = (chosen.len() / d, self.inclusion.len() - i);
            if found < self.rank && (cumulated > offset + found as f64 || left == self.rank - found)
            {
                chosen.extend_from_slice(axis);
            }
        }
        chosen
    }

    fn model(&self) -> Gaussian<'_> {
        let count = Gaussian::directions(self.dimension(), self.rank).min(self.energies.len());
        Gaussian {
            axes: &self.axes[..count * self.dimension()],
            energies: &self.energies[..count],
            total: self.gram.diag().sum(),
            mean: None,
        }
    }
}

impl OnlineLearner for Fantope {
    fn dimension(&self) -> usize {
        self.gram.nrows()
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn subspace(&self) -> Subspace {
        Subspace::from_axes(self.axes[..self.rank * self.dimension()].to_vec(), self.dimension())
    }

    fn learn(&mut self, row: Row<'_>) -> Result<()> {
        self.check(row)?;
        if row.energy() >= f64::MIN_POSITIVE {
            let (mut x, weight) = if row.is_complete() {
                (row.to_vec(), row.weight())
            } else {
                self.model().complete(row)
            };
            kernels::scale(&mut x, weight.sqrt());
            let due =
                self.rounds.clamp(1 + self.refresh_every as u64 / 32, self.refresh_every as u64);
            if (self.waiting.len() / x.len()) as u64 + 1 >= due {
                self.refresh(&x)?;
            } else {
                self.waiting.extend(x);
            }
            self.guaranteed &= row.is_complete();
        }
        Ok(())
    }

    fn sample(&self, rng: &mut dyn Rng) -> Subspace {
        Subspace::from_axes(self.axes_at(rng.random()), self.dimension())
    }

    fn expected_loss(&self, row: Row<'_>) -> Result<f64> {
        self.check(row)?;
        if row.is_complete() {
            /// From this share of the row on, a difference of squares keeps thirteen digits.
            const CLEAR: f64 = 1e-3;
            let (mut x, mut along) = (row.to_vec(), vec![0.0; self.inclusion.len()]);
            kernels::dots(&mut along, &self.axes, &x);
            let energy = kernels::square(&x);
            let mut outside = energy - kernels::square(&along);
            if along.len() == x.len() {
                outside = 0.0;
            } else if outside < CLEAR * energy {
                kernels::add_rows(&mut x, -1.0, &along, &self.axes);
                outside = kernels::square(&x);
            }
            let left_out: f64 = along
                .iter()
                .zip(&self.inclusion)
                .map(|(along, probability)| (1.0 - probability) * along * along)
                .sum();
            return Ok(row.weight() * (outside + left_out));
        }
        // The sample changes only where the offset passes a cumulated probability.
        let (mut cuts, mut cumulated) = (vec![0.0, 1.0], 0.0);
        for probability in &self.inclusion {
            cumulated += probability;
            cuts.push(f64::fract(cumulated));
        }
        cuts.sort_by(f64::total_cmp);
        let mut scratch = Vec::new();
        let stretches = cuts.windows(2).filter(|ends| ends[1] - ends[0] > 1e-13);
        Ok(stretches
            .map(|ends| {
                (ends[1] - ends[0])
                    * span_loss(&self.axes_at((ends[0] + ends[1]) / 2.0), row, &mut scratch)
            })
            .sum())
    }

    fn regret_bound(&self) -> Option<RegretBound> {
        let open = kernels::square(&self.waiting);
        self.guaranteed.then(|| {
            RegretBound::plain(
                self.root_range() * self.pace() + self.stability + self.block_term(open, open),
            )
        })
    }

    fn fill_row(&self, row: Row<'_>) -> Result<Array1<f64>> {
        self.check(row).map(|()| row.filled_from(self.model().estimate(row)))
    }
}

//! The rule on the whole sum of squares.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use rand::{Rng, RngExt};

use super::play::{Play, inclusion_probabilities, left_out};
use crate::control::Budget;
use crate::data::Row;
use crate::error::{Result, ensure};
use crate::geometry::{Subspace, clear_difference};
use crate::linalg::{self, kernels};
use crate::online::gaussian::Gaussian;
use crate::online::{OnlineLearner, RegretBound};

/// With blocks this long, the rate that suits the worst case spreads the play over hundreds of axes,
/// and every row pays for each. So it begins faster, and slows only as far as it has in fact lost.
const LONG_BLOCK: usize = 256;
const BOLD: f64 = 1.0 / 16.0;

/// The settings of a [`Fantope`].
///
/// ```
/// use subspaces::online::{self, Fantope};
///
/// let mut learner = Fantope::builder(2, 1).refresh_every(10).build()?;
/// let run = online::run(&mut learner, [[1.0, 0.0], [0.0, 1.0]].repeat(100))?;
/// assert!(run.regret.unwrap() <= run.bound.unwrap());
/// # Ok::<(), subspaces::Error>(())
/// ```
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
            "raise the budget, or use `SketchedFantope`",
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
            caution: if refresh_every >= LONG_BLOCK { BOLD } else { 1.0 },
            opening: 0.0,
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
///
/// For the best regret that any learner can have, see
/// ["Online PCA with Optimal Regret"](https://jmlr.org/papers/v17/15-320.html).
///
/// ```
/// use subspaces::online::{self, Fantope};
///
/// // Following the leader would lose every round.
/// let rows = subspaces::ndarray::Array2::from_shape_fn((400, 2), |(i, j)| f64::from(i % 2 != j));
/// let run = online::run(&mut Fantope::new(2, 1)?, &rows)?;
/// assert!(run.regret.unwrap() <= run.bound.unwrap() && run.bound.unwrap() < 25.0);
/// # Ok::<(), subspaces::Error>(())
/// ```
///
/// # Why the bound holds
///
/// Subspaces cannot be averaged, but their projection matrices can. The loss |x|² − x′Px is linear
/// in the projector P, and the averages of rank-k projectors form the *Fantope*, F = {0 ≤ P ≤ I, tr
/// P = k}. Systematic sampling of P's eigenvectors gives a rank-k subspace whose mean projector is
/// P. So it is enough to play points of F.
///
/// The rows come in blocks, between which P is refreshed. Let G_b be block b's Gram matrix, and S_b
/// the sum of the first b. With ψ(P) = (|P|² − k²/d) / 2, which lies in [0, R] for R = k (1 − k/d)
/// / 2, define
///
/// ```text
/// Φ(S, λ) = max over P in F of ⟨S, P⟩ − λ ψ(P).
/// ```
///
/// Block b is played with the maximiser P_b of Φ(S_(b−1), λ_b): the projection of S_(b−1) / λ_b
/// onto F. Let
///
/// ```text
/// δ_b = Φ(S_b, λ_b) − Φ(S_(b−1), λ_b) − ⟨G_b, P_b⟩.
/// ```
///
/// 1. The best fixed gain after B blocks is at most Φ(S_B, λ_B) + λ_B R.
/// 2. λ never falls and ψ ≥ 0, so Φ(S_b, λ_(b+1)) ≤ Φ(S_b, λ_b), and the δ_b telescope. Hence
///    **regret ≤ λ_B R + Σ δ_b**.
/// 3. ψ is 1-strongly convex, so δ_b ≤ |G_b|² / (2 λ_b). Also δ_b ≤ tr G_b.
///
/// The learner reports line 2. It computes δ_b for each finished block, and uses line 3 for the
/// open one. Its rate is
///
/// ```text
/// λ_(b+1) = max( √(Σ |x|⁴ / R), Σ δ / R ),
/// ```
///
/// summed over the finished blocks. For unit rows and blocks of one row this is about √(t / R), and
/// the bound about 2 √(R T). With blocks of m rows, the second term lets the rate slow as far as
/// the delay has in fact cost, and the bound is of order √(m R T) + m at worst. No horizon or scale
/// appears: multiplying the rows by c multiplies λ, the loss and the bound by c².
///
/// Lines 1 to 3 hold for any λ that never falls. From m = 256 on, which is the default from 256
/// dimensions, the first term of the rate is divided by 16 and the first block's δ is left out of
/// the second. The order of the bound is the same, and on ordinary data the play then rests on tens
/// of axes, not hundreds.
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
    /// The share of `root_squares` below which the pace never falls.
    pub(super) caution: f64,
    /// If that is under 1, the first block's term. No rate could have lowered it, so it sets none.
    pub(super) opening: f64,
    pub(super) guaranteed: bool,
}

/// Leading eigenvectors in rows, and d eigenvalues, which are zeros past the `known` ones.
struct Spectral {
    energies: Vec<f64>,
    axes: Array2<f64>,
    known: usize,
}

impl Spectral {
    fn new(eigen: linalg::Eigen, dimension: usize) -> Self {
        let energy = |i: usize| eigen.values.get(i).map_or(0.0, |value| value.max(0.0));
        let energies = (0..dimension).map(energy).collect();
        Self { energies, known: eigen.values.len(), axes: eigen.vectors.reversed_axes() }
    }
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
        self.pace_at(self.root_squares, self.stability - self.opening)
    }

    fn pace_at(&self, root_squares: f64, stability: f64) -> f64 {
        if self.rank == self.dimension() {
            root_squares
        } else {
            (self.caution * root_squares).max(stability / self.root_range())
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

    fn play_for(&self, energies: &[f64], pace: f64) -> Vec<f64> {
        inclusion_probabilities(energies, self.rank, |gap| {
            self.root_range() * (gap / pace.max(f64::MIN_POSITIVE))
        })
    }

    /// A block's term itself: how far the regularised gain of the current play, on a Gram matrix
    /// with these eigenvalues, falls short of the greatest.
    fn shortfall(&self, gram: &Array2<f64>, energies: &[f64]) -> f64 {
        let (best, d) = (self.play_for(energies, self.pace()), self.dimension());
        let played = self.played();
        let axes =
            ArrayView2::from_shape((played, d), &self.axes[..played * d]).expect("whole rows");
        let held = (linalg::product(axes, gram.view()) * axes).sum_axis(Axis(1));
        let gain = kernels::dot(&best, energies)
            - kernels::dot(kernels::flat(&held), &self.inclusion[..played]);
        let sharper = (kernels::square(&best) - kernels::square(&self.inclusion)) / 2.0;
        (gain - self.pace() / self.root_range() * sharper).max(0.0)
    }

    /// The leading eigenpairs of the Gram matrix that now includes `block`, if they can be had far
    /// sooner than all of them: from the rows while those are few, or else by Lanczos' method.
    fn shortcut(&self, gram: &Array2<f64>, block: ArrayView2<'_, f64>) -> Result<Option<Spectral>> {
        let (d, past) = (self.dimension(), self.rounds as usize);
        if self.is_young(past + block.nrows()) && past <= self.energies.len() {
            let roots = Array1::from(self.energies[..past].to_vec()).sqrt().insert_axis(Axis(1));
            let mut stack = &ArrayView2::from_shape((past, d), &self.axes[..past * d])
                .expect("whole rows")
                * &roots;
            stack.append(Axis(0), block).expect("equal widths");
            let (mut energies, axes) = linalg::singular_pairs(stack.view(), stack.nrows())?;
            energies.resize(d, 0.0);
            return Ok(Some(Spectral { energies, axes, known: d }));
        }
        let count = Gaussian::directions(d, self.rank).max(self.played() + self.played() / 4 + 2);
        let may_lead = self.caution < 1.0 && !self.is_young(past + block.nrows());
        let leading = may_lead.then(|| linalg::certified_lanczos(gram.view(), count));
        Ok(leading.flatten().map(|eigen| Spectral::new(eigen, d)))
    }

    fn played(&self) -> usize {
        self.inclusion.iter().take_while(|&&probability| probability > 0.0).count()
    }

    /// Whether this many rows are few enough to keep an axis for each.
    fn is_young(&self, rows: usize) -> bool {
        self.refresh_every >= LONG_BLOCK && 3 * rows <= 2 * self.dimension()
    }

    /// Closes the block of the waiting rows and this one, and moves the play.
    fn refresh(&mut self, last: &[f64]) -> Result<()> {
        let d = self.dimension();
        let entries = [&self.waiting, last].concat();
        let rows = ArrayView2::from_shape((entries.len() / d, d), &entries).expect("whole rows");
        let block = linalg::gram(rows);
        let most = self.block_term(linalg::length(&block), block.diag().sum());
        let gram = block + &self.gram;
        let root_squares =
            entries.chunks_exact(d).map(kernels::square).fold(self.root_squares, f64::hypot);
        let opening = if self.rounds == 0 && self.caution < 1.0 { most } else { self.opening };
        // The next play, unless it reaches past the eigenvalues that are known. A slower rate only
        // spreads a play, so the block's term has then not needed them either.
        let settle = |found: Spectral| {
            let is_exact = self.root_squares > 0.0 && most > 0.0;
            let term =
                if is_exact { most.min(self.shortfall(&gram, &found.energies)) } else { most };
            let inclusion = self.play_for(
                &found.energies,
                self.pace_at(root_squares, self.stability + term - opening),
            );
            (found.known == d || inclusion[found.known - 1] == 0.0)
                .then_some((found, term, inclusion))
        };
        let (Spectral { energies, axes, .. }, term, inclusion) = match self
            .shortcut(&gram, rows)?
            .and_then(settle)
        {
            Some(settled) => settled,
            None => settle(Spectral::new(linalg::eigen(gram.view())?, d)).expect("all are known"),
        };
        (self.stability, self.root_squares, self.opening) =
            (self.stability + term, root_squares, opening);
        (self.energies, self.inclusion) = (energies, inclusion);
        self.rounds += rows.nrows() as u64;
        let young = Some(self.rounds as usize).filter(|&rows| self.is_young(rows));
        let kept = self
            .played()
            .max(Gaussian::directions(d, self.rank))
            .max(self.rank)
            .max(young.unwrap_or(0));
        self.energies.truncate(kept);
        self.inclusion.truncate(kept);
        self.axes = if young.is_some() {
            Subspace::from_directions(axes.reversed_axes(), kept).flat().to_vec()
        } else {
            axes.iter().take(kept * d).copied().collect()
        };
        self.gram = gram;
        self.waiting.clear();
        Ok(())
    }

    fn play(&self) -> Play<'_> {
        Play { axes: &self.axes, inclusion: &self.inclusion, rank: self.rank }
    }

    fn model(&self) -> Gaussian<'_> {
        let count = Gaussian::directions(self.dimension(), self.rank).min(self.energies.len());
        Gaussian {
            axes: &self.axes[..count * self.dimension()],
            energies: &self.energies[..count],
            total: self.gram.diag().sum(),
            rank: self.rank,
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
        self.play().subspace_at(rng.random())
    }

    fn expected_loss(&self, row: Row<'_>) -> Result<f64> {
        self.check(row)?;
        if !row.is_complete() {
            return Ok(self.play().weighted_loss(row));
        }
        let played = self.played();
        let (mut x, mut along) = (row.to_vec(), vec![0.0; played]);
        linalg::dots_with_rows(&mut along, &self.axes, &x);
        let outside = if played == x.len() {
            0.0
        } else {
            clear_difference(kernels::square(&x), kernels::square(&along)).unwrap_or_else(|| {
                kernels::add_rows(&mut x, -1.0, &along, &self.axes);
                kernels::square(&x)
            })
        };
        Ok(row.weight() * (outside + left_out(&along, &self.inclusion)))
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

//! The trait of online learners.

use std::fmt::Debug;

use ndarray::Array1;
use rand::Rng;

use super::RegretBound;
use super::gaussian::estimate_within;
use crate::data::{AsRow, Row};
use crate::error::{Result, ensure};
use crate::geometry::{Residuals, Subspace};

/// Plays a subspace each round, is charged a row's squared distance to it, and then learns.
///
/// Everything that plays or scores takes `&self`, so a learner cannot learn from a row before it
/// is charged for it. With gaps or entry weights, the charge is the weighted least squares
/// [loss](Subspace::loss).
///
/// To use one, call [`observe`](Self::observe), [`score`](Self::score) and [`fill`](Self::fill)
/// with a plain array. To write one, implement the first four methods.
///
/// ```
/// use subspaces::prelude::*;
///
/// // The second entry is always twice the first.
/// let mut learner = Portfolio::new(2, 1)?;
/// for t in (1..100).map(f64::from) {
///     learner.observe([t.sin(), 2.0 * t.sin()])?;
/// }
/// assert!((learner.fill(Row::with_gaps(&[3.0, f64::NAN])?)?[1] - 6.0).abs() < 0.01);
/// assert!((learner.score([2.0, -1.0])?.unwrap().score() - 5.0).abs() < 1e-6);
/// # Ok::<(), subspaces::Error>(())
/// ```
pub trait OnlineLearner: Debug + Send + Sync {
    /// The number of entries in a row.
    fn dimension(&self) -> usize;

    /// The rank of its subspaces.
    fn rank(&self) -> usize;

    /// Its single best guess. For the built-in learners, before any row, the first k axes.
    ///
    /// No [bound](Self::regret_bound) covers it: a hostile stream can make any single guess lose
    /// every round. The bounds are on the randomised play, which [`sample`](Self::sample) draws.
    fn subspace(&self) -> Subspace;

    /// Learns from a row.
    ///
    /// # Errors
    /// If [`check`](Self::check) fails. The state is then as it was.
    fn learn(&mut self, row: Row<'_>) -> Result<()>;

    /// A draw of its randomised play. By default, the best guess.
    fn sample(&self, _rng: &mut dyn Rng) -> Subspace {
        self.subspace()
    }

    /// The mean loss of that play on a row.
    ///
    /// # Errors
    /// If the row's length is wrong.
    fn expected_loss(&self, row: Row<'_>) -> Result<f64> {
        self.subspace().loss(row)
    }

    /// `Ok` means that [`learn`](Self::learn) will succeed on this row.
    ///
    /// # Errors
    /// If the row's length is wrong, or the learner cannot take it.
    fn check(&self, row: Row<'_>) -> Result<()> {
        row.require_dimension(self.dimension())
    }

    /// [`check`](Self::check), and that the row's loss is finite. A [`Portfolio`](super::Portfolio)
    /// asks every member before any learns. Override it only to save computing a loss that cannot
    /// fail.
    ///
    /// # Errors
    /// If either is not so.
    fn check_loss(&self, row: Row<'_>) -> Result<()> {
        self.check(row)?;
        ensure::finite("a learner's loss is not finite", [&self.expected_loss(row)?])
    }

    /// Its guarantee on the total expected loss so far, if it has one for the rows that it met.
    fn regret_bound(&self) -> Option<RegretBound> {
        None
    }

    /// [`observe`](Self::observe) for a checked row. Override it only to share work between
    /// [`expected_loss`](Self::expected_loss) and [`learn`](Self::learn).
    ///
    /// # Errors
    /// As those two.
    fn observe_row(&mut self, row: Row<'_>) -> Result<f64> {
        let loss = self.expected_loss(row)?;
        self.learn(row).map(|()| loss)
    }

    /// [`score`](Self::score) for a checked row.
    ///
    /// # Errors
    /// If the row's length is wrong.
    fn score_row(&self, row: Row<'_>) -> Result<Option<Residuals>> {
        self.subspace().score(row)
    }

    /// [`fill`](Self::fill) for a checked row. By default, the conditional mean given the subspace
    /// and the noise that the row's own residual shows.
    ///
    /// The nearest point of the subspace would not do, since it magnifies noise along a direction
    /// that the seen entries barely show. So the variance along each axis is weighed against the
    /// noise outside the subspace. On noiseless rows, the estimate is the nearest point.
    ///
    /// # Errors
    /// If the row's length is wrong.
    fn fill_row(&self, row: Row<'_>) -> Result<Array1<f64>> {
        Ok(row.filled_from(estimate_within(&self.subspace(), row)?))
    }

    /// One round: the row is scored first, and learned from second. Returns the expected loss.
    ///
    /// For missing entries, pass [`Row::with_gaps`].
    ///
    /// # Errors
    /// If the row's length is wrong, an entry is not finite, or the learner cannot take it.
    fn observe(&mut self, row: impl AsRow) -> Result<f64>
    where
        Self: Sized,
    {
        self.observe_row(row.as_row()?)
    }

    /// A row's residuals against the best guess, entry by entry, without learning from it.
    /// `None` if k entries or fewer were seen.
    ///
    /// # Errors
    /// If the row's length is wrong, or an entry is not finite.
    fn score(&self, row: impl AsRow) -> Result<Option<Residuals>>
    where
        Self: Sized,
    {
        self.score_row(row.as_row()?)
    }

    /// The row with an estimate in each gap, without learning from it.
    ///
    /// # Errors
    /// If the row's length is wrong, or an entry is not finite.
    fn fill(&self, row: impl AsRow) -> Result<Array1<f64>>
    where
        Self: Sized,
    {
        self.fill_row(row.as_row()?)
    }
}

/// The trait's methods, each passed on to the learner that `$inner` borrows from `$this`.
macro_rules! forward_learner {
    (|$this:ident| $inner:expr, $inner_mut:expr) => {
        $crate::online::learner::forward_learner!(@shared $this, $inner;
            dimension() -> usize;
            rank() -> usize;
            subspace() -> $crate::geometry::Subspace;
            sample(rng: &mut dyn rand::Rng) -> $crate::geometry::Subspace;
            expected_loss(row: Row<'_>) -> Result<f64>;
            check(row: Row<'_>) -> Result<()>;
            regret_bound() -> Option<$crate::online::RegretBound>;
            score_row(row: Row<'_>) -> Result<Option<$crate::geometry::Residuals>>;
            fill_row(row: Row<'_>) -> Result<ndarray::Array1<f64>>;
        );

        fn learn(&mut self, row: Row<'_>) -> Result<()> {
            let $this = self;
            $inner_mut.learn(row)
        }

        fn observe_row(&mut self, row: Row<'_>) -> Result<f64> {
            let $this = self;
            $inner_mut.observe_row(row)
        }
    };
    (@shared $this:ident, $inner:expr; $($name:ident($($argument:ident: $kind:ty)?) -> $output:ty;)+) => {$(
        fn $name(&self $(, $argument: $kind)?) -> $output {
            let $this = self;
            $inner.$name($($argument)?)
        }
    )+};
}
pub(super) use forward_learner;

impl<L: OnlineLearner + ?Sized> OnlineLearner for Box<L> {
    forward_learner!(|this| (**this), (**this));

    fn check_loss(&self, row: Row<'_>) -> Result<()> {
        L::check_loss(self, row)
    }
}

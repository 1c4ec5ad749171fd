//! Running a learner over stored rows, against the best subspace in hindsight.

use ndarray::{Array1, Axis};

use super::{Covariance, OnlineLearner, Sketch};
use crate::control::{Budget, Control, Progress};
use crate::data::AsBatch;
use crate::error::{Error, Result, ensure};
use crate::geometry::Subspace;
use crate::linalg;

/// What a learner lost over some rows.
///
/// ```
/// use subspaces::{online, prelude::*};
///
/// // The rows follow one axis and then the other. Any fixed line loses 100.
/// let rows = [[[1.0, 0.0]; 100], [[0.0, 1.0]; 100]].concat();
/// let run = online::run(&mut Portfolio::new(2, 1)?, &rows)?;
/// assert!((run.best_fixed_loss.unwrap() - 100.0).abs() < 1e-9);
/// assert!(run.regret.unwrap() < 0.0 && run.bound.unwrap() > 0.0);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Run {
    /// The expected loss of each round. A cancelled run has fewer than there were rows.
    pub losses: Array1<f64>,
    /// Their sum.
    pub loss: f64,
    /// The loss of [`best_fixed_subspace`]. `None` where that fails, and after cancelling.
    pub best_fixed_loss: Option<f64>,
    /// `loss` less `best_fixed_loss`. On drifting data it can be negative.
    pub regret: Option<f64>,
    /// The learner's guarantee on `regret`, which assumes that these were its first rows.
    pub bound: Option<f64>,
}

/// Shows a learner n x d rows, one a round.
///
/// # Errors
/// If there is no row, the width is wrong or an entry is not finite, before any round is played.
/// If the learner refuses a row, [`Error::AtRow`]; it then keeps the rounds before that row.
///
/// ```
/// use subspaces::online::{self, Portfolio};
///
/// let rows = [[0.0, 1.0]; 50];
/// let run = online::run(&mut Portfolio::new(2, 1)?, &rows)?;
/// assert!((run.losses[0] - 1.0).abs() < 1e-12 && run.best_fixed_loss == Some(0.0));
/// assert!(run.regret.unwrap() <= run.bound.unwrap());
/// # Ok::<(), subspaces::Error>(())
/// ```
pub fn run<L: OnlineLearner + ?Sized>(learner: &mut L, rows: impl AsBatch) -> Result<Run> {
    run_with(learner, rows, &mut Control::new())
}

/// [`run`], reporting each round to `control`, which may cancel.
///
/// # Errors
/// As [`run`].
pub fn run_with<L: OnlineLearner + ?Sized>(
    learner: &mut L,
    rows: impl AsBatch,
    control: &mut Control<'_>,
) -> Result<Run> {
    let rows = rows.as_batch()?;
    ensure::at_least("rows", 1, rows.len())?;
    rows.require_dimension(learner.dimension())?;
    let mut losses = Vec::with_capacity(rows.len());
    for (i, row) in rows.rows().enumerate() {
        if control.report(Progress::new("rows", i, rows.len())).is_break() {
            break;
        }
        losses.push(
            learner
                .observe_row(row)
                .map_err(|cause| Error::AtRow { row: i, cause: Box::new(cause) })?,
        );
    }
    let best = (losses.len() == rows.len())
        .then(|| best_fixed_subspace(rows, learner.rank())?.total_loss(rows));
    let (losses, best_fixed_loss) = (Array1::from(losses), best.and_then(Result::ok));
    let loss = losses.sum();
    let bound = best_fixed_loss.zip(learner.regret_bound()).map(|(best, bound)| bound.regret(best));
    Ok(Run {
        losses,
        loss,
        best_fixed_loss,
        regret: best_fixed_loss.map(|best| loss - best),
        bound,
    })
}

/// The subspace of this rank with the least total loss on n x d rows: their uncentred PCA.
/// O(n d min(n, d)).
///
/// # Errors
/// If there is no row, the rank exceeds d, both n x n and d x d would pass the default budget, or
/// the rows have gaps or entry weights, for which no SVD gives the answer; see
/// [`WeightedLowRank`](super::WeightedLowRank).
pub fn best_fixed_subspace(rows: impl AsBatch, rank: usize) -> Result<Subspace> {
    let rows = rows.as_batch()?;
    let (n, d) = (rows.len(), rows.dimension());
    ensure::at_least("rows", 1, n)?;
    ensure::rank(rank, 0, d)?;
    if n >= d {
        let mut covariance = Covariance::builder(d).center(false).build()?;
        covariance.update_batch(rows)?;
        return Ok(covariance.pca(rank)?.subspace().clone());
    }
    Budget::default().admit_square(n, "use `IncrementalSvd`")?;
    Budget::default().admit(&[rank, d], "lower the rank")?;
    let roots: Array1<f64> = rows.rows().map(|row| row.weight().sqrt()).collect();
    let svd = linalg::svd((&rows.matrix()? * &roots.insert_axis(Axis(1))).view())?;
    Ok(Subspace::from_basis(svd.v).resized(rank))
}

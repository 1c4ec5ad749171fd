//! From an online learner to a low-rank approximation of a whole matrix.

use rand::{Rng, RngExt};

use super::{OnlineLearner, RegretBound};
use crate::data::AsBatch;
use crate::error::{Error, Result, ensure};
use crate::geometry::Subspace;
use crate::linalg;

/// The result of [`approximate`].
///
/// ```
/// use subspaces::online::{Fantope, approximate};
/// use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
///
/// let rows = [[1.0, 2.0], [2.0, 4.0], [-3.0, -6.0]]; // They lie on one line.
/// let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
/// let found = approximate(Fantope::new(2, 1)?, &rows, 50, rng)?;
/// assert!(found.cost < 1e-9 && found.cost <= found.mean_cost);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Approximation {
    /// The best subspace played. [`Subspace::transform`] gives the other factor.
    pub subspace: Subspace,
    /// Its weighted loss on the whole matrix.
    pub cost: f64,
    /// The mean of that loss over all subspaces played.
    pub mean_cost: f64,
    /// The learner's bound times n / rounds, in terms of the optimal cost. It depends on the rows
    /// drawn: its expectation bounds that of `mean_cost`, and so of `cost`. One run that misses a
    /// rare heavy row certifies nothing. A matrix with a gap or a zero entry weight has none.
    pub bound: Option<RegretBound>,
}

/// Weighted low-rank approximation by the paper's online-to-offline reduction.
///
/// Shows a fresh learner `rounds` rows of the n x d matrix, drawn with replacement, and returns
/// the best subspace that it played. Give the weights or gaps through a
/// [`Batch`](crate::geometry::Batch). The learner sees unit rows with weights of at most 1, so any
/// scale suits any learner. Each round also costs one pass over the matrix.
/// [`WeightedLowRank`](super::WeightedLowRank) solves the same problem directly, with no guarantee.
///
/// The paper is
/// ["Online Low-Rank Approximation via Adaptive Spherical Partitioning"](https://openreview.net/forum?id=rCHZPRf6BH).
///
/// # Errors
/// If there is no row or no round, the width is wrong, or the learner refuses a row.
///
/// ```
/// use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
/// use subspaces::{geometry::Batch, online::{Portfolio, approximate}};
///
/// let matrix = [[1.0, 2.0], [2.0, 4.0], [3.0, 100.0]];
/// let weighted = Batch::new(&matrix)?.with_entry_weights(&[[1.0, 1.0], [1.0, 1.0], [1.0, 0.0]])?;
/// let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
/// assert!(approximate(Portfolio::new(2, 1)?, weighted, 200, rng)?.cost < 1e-3);
/// # Ok::<(), subspaces::Error>(())
/// ```
pub fn approximate(
    mut learner: impl OnlineLearner,
    rows: impl AsBatch,
    rounds: usize,
    rng: &mut dyn Rng,
) -> Result<Approximation> {
    let rows = rows.as_batch()?;
    ensure::at_least("rows", 1, rows.len())?;
    ensure::at_least("rounds", 1, rounds)?;
    rows.require_dimension(learner.dimension())?;
    let lengths: Vec<f64> = rows.rows().map(|row| linalg::length(&row.to_vec())).collect();
    let heaviest = rows
        .rows()
        .zip(&lengths)
        .map(|(row, length)| row.relative_weights().0.sqrt() * length)
        .fold(f64::MIN_POSITIVE, f64::max);

    let (mut best, mut mean_cost) = ((learner.subspace(), f64::INFINITY), 0.0);
    for _ in 0..rounds {
        let played = learner.sample(rng);
        let cost = played.total_loss(rows)?;
        mean_cost += cost / rounds as f64;
        if cost < best.1 {
            best = (played, cost);
        }
        let i = rng.random_range(0..rows.len());
        let (row, length) = (rows.row(i), lengths[i]);
        if row.energy() > 0.0 {
            let unit: Vec<f64> = (0..row.dimension())
                .map(|j| row.get(j).map_or(f64::NAN, |value| value / length))
                .collect();
            let weight = (row.weight().sqrt() * length / heaviest).powi(2);
            learner
                .learn(row.with_values(&unit).weighing(weight))
                .map_err(|cause| Error::AtRow { row: i, cause: Box::new(cause) })?;
        }
    }
    let bound = learner
        .regret_bound()
        .filter(|_| rows.rows().all(|row| row.weight() == 0.0 || row.observed() == row.dimension()))
        .map(|bound| bound.scaled(heaviest * heaviest * rows.len() as f64 / rounds as f64));
    Ok(Approximation { subspace: best.0, cost: best.1, mean_cost, bound })
}

//! How well tasks cover their subspace.

use crate::data::AsBatch;
use crate::error::{Error, Result, ensure};
use crate::linalg;

/// The spread of tasks over a subspace of rank r, read from the second moment of their
/// coefficients. A direction that no task uses cannot be learned.
///
/// These are the quantities of Assumption 2 in
/// ["Provable Meta-Learning of Linear Representations"](https://arxiv.org/abs/2002.11684).
///
/// ```
/// use subspaces::models::Diversity;
///
/// let diversity = Diversity::of(&[[2.0, 0.0], [0.0, 1.0]], 2)?;
/// assert!((diversity.nu - 0.5).abs() < 1e-12 && (diversity.kappa - 2.5).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Diversity {
    /// The r-th eigenvalue.
    pub nu: f64,
    /// The average condition number, trace / (r nu). It is 1 at best.
    pub kappa: f64,
    /// The worst-case condition number, the first eigenvalue / nu.
    pub worst_kappa: f64,
}

impl Diversity {
    /// Of t tasks' coefficients, one task a row, in the subspace's coordinates or the features'.
    ///
    /// Plain rows give the population form, from A'A / t. A [`Batch`](crate::geometry::Batch)
    /// weighted by the tasks' row counts gives the empirical form.
    ///
    /// # Errors
    /// If an entry is not finite, or the coefficients span fewer than `rank` directions, so that
    /// nu is 0 and kappa has no value.
    pub fn of(coefficients: impl AsBatch, rank: usize) -> Result<Self> {
        let batch = coefficients.as_batch()?;
        ensure::dimension_and_rank(batch.dimension(), rank)?;
        let total: f64 = batch.rows().map(|row| row.weight()).sum();
        ensure::at_least("tasks of positive weight", 1, usize::from(total > 0.0))?;
        let mut rows = batch.matrix()?.into_owned();
        for (i, mut row) in rows.rows_mut().into_iter().enumerate() {
            row *= (batch.weight(i) / total).sqrt();
        }
        let svd = linalg::svd(rows.view())?;
        ensure::at_least("directions among the tasks' coefficients", rank, svd.rank())?;
        Self::of_spectrum(&svd.values.pow2().to_vec(), rank)
    }

    /// From eigenvalues in decreasing order.
    pub(super) fn of_spectrum(values: &[f64], rank: usize) -> Result<Self> {
        let nu = values[rank - 1];
        let found = Self {
            nu,
            kappa: values.iter().sum::<f64>() / (rank as f64 * nu),
            worst_kappa: values[0] / nu,
        };
        if found.kappa.is_finite() {
            Ok(found)
        } else {
            Err(Error::Numerical { what: "the diversity nu underflowed to 0" })
        }
    }
}

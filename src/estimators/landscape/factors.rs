//! Points of the landscape, and the set in which the paper analyses it.

use ndarray::{Array1, Array2, ArrayView2};

use crate::data::AsBatch;
use crate::error::{Result, ensure};
use crate::geometry::Subspace;
use crate::linalg::{self, product};

/// U (t x r) and V (d x r), whose product U V' has each task's slopes in a row.
///
/// The paper is
/// ["Provable Meta-Learning of Linear Representations"](https://arxiv.org/abs/2002.11684).
///
/// ```
/// use subspaces::estimators::Factors;
///
/// // One task with the slopes (4, 0). Balanced, each factor has length 2.
/// let factors = Factors::new(&[[4.0]], &[[1.0], [0.0]])?.balanced()?;
/// assert!((factors.u()[(0, 0)].abs() - 2.0).abs() < 1e-12);
/// assert!((factors.v()[(0, 0)].abs() - 2.0).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Factors {
    pub(super) u: Array2<f64>,
    pub(super) v: Array2<f64>,
}

impl Factors {
    /// From the two matrices.
    ///
    /// # Errors
    /// If their widths differ or are not from 1 to min(t, d), or an entry is not finite.
    pub fn new(u: impl AsBatch, v: impl AsBatch) -> Result<Self> {
        let (u, v) = (u.as_batch()?.matrix()?.into_owned(), v.as_batch()?.matrix()?.into_owned());
        Self::checked(u, v)
    }

    pub(super) fn checked(u: Array2<f64>, v: Array2<f64>) -> Result<Self> {
        ensure::length("columns of V", u.ncols(), v.ncols())?;
        ensure::rank(u.ncols(), 1, u.nrows().min(v.nrows()))?;
        // With this finite, so is every entry of U V'.
        let largest = linalg::max_abs(&u) * linalg::max_abs(&v) * u.ncols() as f64;
        ensure::finite(
            "the factors overflowed; rescale the data",
            u.iter().chain(&v).chain([&largest]),
        )?;
        Ok(Self { u, v })
    }

    /// U: each task's coordinates.
    pub fn u(&self) -> ArrayView2<'_, f64> {
        self.u.view()
    }

    /// V: the shared directions.
    pub fn v(&self) -> ArrayView2<'_, f64> {
        self.v.view()
    }

    /// The span of V, completed to rank r if its columns are dependent.
    pub fn subspace(&self) -> Subspace {
        Subspace::from_directions(self.v.clone(), self.v.ncols())
    }

    /// The factors of the same product for which U'U = V'V is diagonal and decreasing: the paper's
    /// Definition 1. O((t + d) r^2).
    ///
    /// # Errors
    /// If the product overflows.
    pub fn balanced(&self) -> Result<Self> {
        let rank = self.u.ncols();
        let (left, right) = (
            linalg::orthonormal_factor(self.u(), rank),
            linalg::orthonormal_factor(self.v(), rank),
        );
        let core =
            product(product(left.t(), self.u()).view(), product(self.v.t(), right.view()).view());
        let svd = linalg::svd(core.view())?;
        let roots = svd.values.sqrt();
        Self::checked(
            product(left.view(), svd.u.view()) * &roots,
            product(right.view(), svd.v.view()) * &roots,
        )
    }

    /// For balanced factors, whose columns' squared lengths are the product's singular values.
    pub(super) fn effective_rank(&self) -> usize {
        /// The default stopping rule leaves errors of about this relative size.
        const NEGLIGIBLE: f64 = 1e-6;
        let values: Vec<f64> =
            self.v.columns().into_iter().map(|column| column.dot(&column)).collect();
        values.iter().filter(|&&value| value > NEGLIGIBLE * values[0]).count()
    }

    pub(super) fn slopes(&self, task: usize) -> Array1<f64> {
        self.v.dot(&self.u.row(task))
    }
}

/// The set W of the paper's equation 5, inside which every local minimum is near the truth.
///
/// U's rows have squared length at most C kappa r sigma / t, and U and V have squared spectral
/// norm at most C sigma. The paper's experiments do not project onto it, and neither does
/// [`Landscape`](super::Landscape).
///
/// The paper is
/// ["Provable Meta-Learning of Linear Representations"](https://arxiv.org/abs/2002.11684).
///
/// ```
/// use subspaces::estimators::{ConstraintSet, Factors};
///
/// let set = ConstraintSet::new(4.0, 1.0, 2.0)?; // Squared norms may reach 8.
/// let lopsided = Factors::new(&[[4.0]], &[[1.0], [0.0]])?;
/// assert!(!set.contains(&lopsided)? && set.contains(&lopsided.balanced()?)?);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ConstraintSet {
    squared_norm: f64,
    kappa: f64,
}

impl ConstraintSet {
    /// From sigma, the largest singular value of the true t x d coefficients; the tasks' average
    /// condition number [kappa](crate::models::Diversity::kappa); and the constant C, which the
    /// paper only calls large.
    ///
    /// # Errors
    /// Unless all three are positive.
    pub fn new(largest_singular_value: f64, kappa: f64, constant: f64) -> Result<Self> {
        ensure::positive("largest_singular_value", largest_singular_value)?;
        ensure::positive("kappa", kappa)?;
        ensure::positive("constant", constant)?;
        Ok(Self { squared_norm: constant * largest_singular_value, kappa })
    }

    /// Whether the factors meet all three limits.
    ///
    /// # Errors
    /// If a spectral norm cannot be computed.
    pub fn contains(&self, factors: &Factors) -> Result<bool> {
        let (tasks, rank) = factors.u.dim();
        let row_limit = self.squared_norm * self.kappa * rank as f64 / tasks as f64;
        let widest = linalg::spectral_norm(factors.u())?.max(linalg::spectral_norm(factors.v())?);
        Ok(widest * widest <= self.squared_norm
            && factors.u.rows().into_iter().all(|row| row.dot(&row) <= row_limit))
    }
}

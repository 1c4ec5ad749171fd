//! The learner that never learns.

use ndarray::Array2;
use rand::{Rng, RngExt};

use super::OnlineLearner;
use crate::data::Row;
use crate::error::{Result, ensure};
use crate::geometry::Subspace;

/// Plays one subspace for ever: a baseline, or a trusted member of a portfolio.
///
/// ```
/// use subspaces::{online::Fixed, prelude::*};
///
/// let mut learner = Fixed::new(Subspace::first_axes(2, 1)?);
/// assert_eq!(learner.observe([3.0, 4.0])?, 16.0);
/// assert_eq!(learner.observe([3.0, 4.0])?, 16.0);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Fixed {
    pub(super) subspace: Subspace,
}

impl Fixed {
    /// Plays this subspace.
    pub fn new(subspace: Subspace) -> Self {
        Self { subspace }
    }

    /// The online paper's baseline: the span of `rank` vectors whose j-th entries are
    /// +-(j + 1) / 3, with random signs. In few dimensions they may span less.
    ///
    /// # Errors
    /// If the rank is not from 1 to the dimension, or the basis would pass the default budget.
    pub fn paper_baseline(dimension: usize, rank: usize, rng: &mut dyn Rng) -> Result<Self> {
        ensure::dimension_and_rank(dimension, rank)?;
        crate::control::Budget::default()
            .admit(&[4, dimension, rank], "pass a subspace to `Fixed::new`")?;
        let entry = |(_, j): (usize, usize)| (j + 1) as f64 / if rng.random() { 3.0 } else { -3.0 };
        Subspace::from_rows(Array2::from_shape_fn((rank, dimension), entry)).map(Self::new)
    }
}

impl OnlineLearner for Fixed {
    fn dimension(&self) -> usize {
        self.subspace.dimension()
    }

    fn rank(&self) -> usize {
        self.subspace.rank()
    }

    fn subspace(&self) -> Subspace {
        self.subspace.clone()
    }

    fn learn(&mut self, row: Row<'_>) -> Result<()> {
        self.check(row)
    }

    fn expected_loss(&self, row: Row<'_>) -> Result<f64> {
        self.subspace.loss(row)
    }
}

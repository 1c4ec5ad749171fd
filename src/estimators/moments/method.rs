//! The paper's Algorithm 1.

use ndarray::Array2;

use super::fit::MomentsFit;
use super::settings::moment_settings;
use super::sums::MomentSums;
use crate::control::{Budget, Control, Merge, MergeQuality};
use crate::data::{AsBatch, AsRow, Batch, TaskId, Tasks, column_of};
use crate::error::{Result, ensure};
use crate::estimators::Estimator;

moment_settings! {
    /// The paper's Algorithm 1: the leading eigenvectors of the mean of y^2 x x'. One pass,
    /// O(n d^2). Row weights weight the mean.
    ///
    /// It needs roughly isotropic Gaussian features. With variances 1 and 9 and y = x1 it returns
    /// the wrong axis, which [whitening](Self::whiten) repairs. With features of +1 and -1 the
    /// matrix's diagonal carries no signal, which whitening cannot repair; use
    /// [`CrossMoments`](crate::estimators::CrossMoments) then.
    ///
    /// The paper is
    /// ["Provable Meta-Learning of Linear Representations"](https://arxiv.org/abs/2002.11684).
    ///
    /// ```
    /// use subspaces::{estimators::MethodOfMoments, prelude::*};
    ///
    /// let tasks = Tasks::from_rows(&[[1.0, 0.0], [0.0, 1.0]], &[1.0, 3.0], [1, 2])?;
    /// let fit = MethodOfMoments::new(1).fit(&tasks)?;
    /// assert_eq!(fit.eigenvalues()[0], 4.5);
    /// # Ok::<(), subspaces::Error>(())
    /// ```
    MethodOfMoments, MomentAccumulator
}

/// The sums of [`MethodOfMoments`], in O(d^2) memory. They merge exactly.
///
/// ```
/// use subspaces::{control::Merge, estimators::MethodOfMoments};
///
/// let mut here = MethodOfMoments::new(1).accumulator(2)?;
/// let mut there = here.clone();
/// here.update(&[[1.0, 0.0]], &[1.0])?;
/// there.update(&[[0.0, 1.0]], &[3.0])?;
/// here.merge(&there)?;
/// assert_eq!(here.matrix()?.diag().to_vec(), [0.5, 4.5]);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MomentAccumulator {
    pub(super) sums: MomentSums,
}

/// Checked rows as tasks, or `None` if no row has weight.
pub(super) fn as_tasks(
    sums: &MomentSums,
    x: Batch<'_>,
    y: impl AsRow,
    ids: Vec<TaskId>,
) -> Result<Option<Tasks>> {
    sums.require_no_intercept()?;
    x.require_complete(sums.dimension())?;
    let y = column_of(&y, "targets", x.len())?;
    x.rows().any(|row| row.weight() > 0.0).then(|| Tasks::from_rows(x, y, ids)).transpose()
}

impl MomentAccumulator {
    fn from_sums(sums: MomentSums) -> Self {
        Self { sums }
    }

    /// Adds n x d features and n targets, from any tasks. For row weights, pass a [`Batch`].
    ///
    /// # Errors
    /// If the shapes are wrong, an entry is not finite, or the intercept is on.
    pub fn update(&mut self, x: impl AsBatch, y: impl AsRow) -> Result<()> {
        let x = x.as_batch()?;
        as_tasks(&self.sums, x, y, vec![0.into(); x.len()])?
            .map_or(Ok(()), |tasks| self.update_tasks(&tasks))
    }

    /// Adds whole tasks.
    ///
    /// # Errors
    /// If their dimension is wrong.
    pub fn update_tasks(&mut self, tasks: &Tasks) -> Result<()> {
        self.sums.cover_tasks(tasks)?;
        let rows = self.sums.admit(tasks);
        self.sums.moments += &rows.gram(|_, y, weight| y * weight.sqrt());
        self.sums.count = self.sums.weight;
        Ok(())
    }

    fn filled(&self) -> Result<&MomentSums> {
        ensure::at_least("rows", 1, usize::from(self.sums.count > 0.0)).map(|()| &self.sums)
    }

    /// The d x d moment matrix, without whitening.
    ///
    /// # Errors
    /// If no row was added.
    pub fn matrix(&self) -> Result<Array2<f64>> {
        self.filled()?.matrix()
    }

    /// The fit to all rows so far.
    ///
    /// # Errors
    /// If no row was added.
    pub fn fit(&self) -> Result<MomentsFit> {
        self.filled()?.fit()
    }
}

impl Merge for MomentAccumulator {
    fn merge(&mut self, other: &Self) -> Result<MergeQuality> {
        self.sums.merge(&other.sums).map(|_| MergeQuality::Exact)
    }
}

//! Principal components at one moment.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::Gaussian;
use crate::error::{Result, ensure};
use crate::geometry::{AsBatch, AsRow, Residuals, Row, Subspace, column_of};
use crate::linalg::kernels::flat;

/// The first k principal components of a [`Sketch`](super::Sketch), as a value of its own.
///
/// Methods that take rows cost O(d k) a row, and fail if the width is not d or an entry is not
/// finite. They accept gaps and entry weights.
#[derive(Clone, Debug)]
pub struct Pca {
    pub(super) subspace: Subspace,
    pub(super) mean: Array1<f64>,
    pub(super) energies: Array1<f64>,
    pub(super) total_energy: f64,
    pub(super) divisor: f64,
}

impl Pca {
    /// From its parts, for your own [`Sketch`](super::Sketch): a variance for each axis, in
    /// decreasing order, and the total over all d directions. Energies then equal variances.
    ///
    /// # Errors
    /// If a length is wrong, a number is not finite, or the variances are negative, out of order
    /// or above the total.
    pub fn new(
        subspace: Subspace,
        mean: impl AsRow,
        variances: impl AsRow,
        total_variance: f64,
    ) -> Result<Self> {
        let mean = column_of(&mean, "means", subspace.dimension())?;
        // Squares may pass the limit on entries, so these have their own check.
        let energies = variances.unchecked().into_array();
        ensure::length("variances", subspace.rank(), energies.len())?;
        let subspace = Subspace::from_basis(subspace.basis().to_owned());
        let mut before = f64::MAX;
        for &variance in &energies {
            ensure::range(
                "a variance",
                variance,
                (0.0..=before).contains(&variance),
                "finite, at least 0 and at most the one before",
            )?;
            before = variance;
        }
        let covers = total_variance.is_finite() && total_variance * (1.0 + 1e-9) >= energies.sum();
        ensure::range(
            "total_variance",
            total_variance,
            covers,
            "finite and at least the sum of the variances",
        )?;
        Ok(Self {
            subspace,
            mean,
            total_energy: total_variance.max(energies.sum()),
            energies,
            divisor: 1.0,
        })
    }

    /// The number of components, k.
    pub fn rank(&self) -> usize {
        self.subspace.rank()
    }

    /// How many components have any variance. The others are arbitrary.
    pub fn effective_rank(&self) -> usize {
        self.energies.iter().filter(|&&energy| energy > 0.0).count()
    }

    /// Their span.
    pub fn subspace(&self) -> &Subspace {
        &self.subspace
    }

    /// k x d: a component in each row, widest first, with its largest entry positive.
    pub fn components(&self) -> ArrayView2<'_, f64> {
        self.subspace.basis().reversed_axes()
    }

    /// The mean of the rows; zeros if the sketch does not centre.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        self.mean.view()
    }

    /// The weighted sum of squares along each component: its squared singular value.
    pub fn energies(&self) -> ArrayView1<'_, f64> {
        self.energies.view()
    }

    /// The energies over n - 1. A whole weight counts as that many rows. With fractional weights
    /// or forgetting, the divisor is the one that leaves the variance unbiased.
    pub fn variances(&self) -> Array1<f64> {
        &self.energies / self.divisor
    }

    /// The variance summed over all d directions. It is exact for every built-in sketch.
    pub fn total_variance(&self) -> f64 {
        self.total_energy / self.divisor
    }

    /// Each component's share of the total variance; zeros if there is none.
    pub fn variance_ratios(&self) -> Array1<f64> {
        self.energies.mapv(|energy| if energy > 0.0 { energy / self.total_energy } else { 0.0 })
    }

    /// The fewest components that explain this share of the variance, or `None` if all k do not.
    ///
    /// # Errors
    /// Unless the share is above 0 and at most 1.
    pub fn rank_for(&self, share: f64) -> Result<Option<usize>> {
        const ROUNDING: f64 = 1e-12;
        ensure::fraction("share", share)?;
        let explained = |rank: usize| self.energies.iter().take(rank).sum::<f64>();
        Ok((0..=self.rank())
            .find(|&rank| explained(rank) >= share * self.total_energy * (1.0 - ROUNDING)))
    }

    fn centered<T>(&self, row: Row<'_>, then: impl FnOnce(Row<'_>) -> Result<T>) -> Result<T> {
        row.require_dimension(self.mean.len())?;
        let values: Vec<f64> = self
            .mean
            .iter()
            .enumerate()
            .map(|(j, mean)| row.get(j).map_or(f64::NAN, |value| value - mean))
            .collect();
        then(row.with_values(&values))
    }

    /// The n x k coordinates of n rows, less the mean, along the components.
    pub fn transform(&self, rows: impl AsBatch) -> Result<Array2<f64>> {
        let rows = rows.as_batch()?;
        rows.require_dimension(self.mean.len())?;
        rows.map_rows(self.rank(), |row, out| {
            self.centered(row, |row| self.subspace.coordinates(row))
                .map(|found| out.copy_from_slice(flat(&found)))
        })
    }

    /// The n x d rows that have these n x k coordinates.
    ///
    /// # Errors
    /// If the width is not k, or an entry is not finite.
    pub fn inverse_transform(&self, coordinates: impl AsBatch) -> Result<Array2<f64>> {
        Ok(self.subspace.inverse_transform(coordinates)? + &self.mean)
    }

    /// [`transform`](Self::transform), scaled to unit variance. A component with none gives 0.
    pub fn whiten(&self, rows: impl AsBatch) -> Result<Array2<f64>> {
        let whitened = self.transform(rows)?
            * self
                .variances()
                .mapv(|variance| if variance > 0.0 { variance.sqrt().recip() } else { 0.0 });
        ensure::finite("a whitened row overflowed", &whitened).map(|()| whitened)
    }

    /// The weighted squared distance from a row to the components' span through the mean: an
    /// anomaly score.
    pub fn loss(&self, row: impl AsRow) -> Result<f64> {
        self.centered(row.as_row()?, |row| self.subspace.loss(row))
    }

    /// That score with the residual of each entry, or `None` if at most k entries were seen.
    pub fn score(&self, row: impl AsRow) -> Result<Option<Residuals>> {
        self.centered(row.as_row()?, |row| self.subspace.score(row))
    }

    /// The row with each gap set to its conditional mean under probabilistic PCA.
    pub fn fill(&self, row: impl AsRow) -> Result<Array1<f64>> {
        let row = row.as_row()?;
        row.require_dimension(self.mean.len())?;
        Ok(row.filled_from(self.model().estimate(row)))
    }

    pub(super) fn model(&self) -> Gaussian<'_> {
        Gaussian {
            axes: self.subspace.flat(),
            energies: flat(&self.energies),
            total: self.total_energy,
            mean: Some(flat(&self.mean)),
        }
    }
}

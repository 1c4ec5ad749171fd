//! Principal components at one moment.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use crate::data::{AsBatch, AsRow, Row, column_of};
use crate::error::{Result, ensure};
use crate::geometry::{Residuals, RowMap, Subspace, clear_difference};
use crate::linalg::{self, kernels::flat};
use crate::online::gaussian::{Gaussian, move_toward};

/// The first k principal components of a [`Sketch`](super::Sketch), as a value of its own.
///
/// Methods that take rows cost O(d k) a row, and fail if the width is not d or an entry is not
/// finite. They accept gaps, entry weights and error bars.
///
/// ```
/// use subspaces::online::Krylov;
///
/// // Points on a line through (10, 20), along (0.6, 0.8).
/// let pca = Krylov::new(1).fit(&[[7.0, 16.0], [10.0, 20.0], [13.0, 24.0]])?;
/// let coordinates = pca.transform(&[[16.0, 28.0]])?;
/// assert!((coordinates[(0, 0)] - 10.0).abs() < 1e-9);
/// assert!((pca.inverse_transform(&coordinates)?[(0, 1)] - 28.0).abs() < 1e-9);
/// assert!((pca.loss([14.0, 17.0])? - 25.0).abs() < 1e-9); // This point is 5 from the line.
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Pca {
    pub(super) subspace: Subspace,
    pub(super) mean: Array1<f64>,
    pub(super) scale: Option<Array1<f64>>,
    pub(super) energies: Array1<f64>,
    pub(super) total_energy: f64,
    pub(super) divisor: f64,
    pub(super) names: Option<Vec<String>>,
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
        Ok(Self::of_energies(subspace, mean, None, energies, total_variance, 1.0))
    }

    pub(crate) fn of_energies(
        subspace: Subspace,
        mean: Array1<f64>,
        scale: Option<Array1<f64>>,
        energies: Array1<f64>,
        total_energy: f64,
        divisor: f64,
    ) -> Self {
        let total_energy = total_energy.max(energies.sum());
        Self { subspace, mean, scale, energies, total_energy, divisor, names: None }
    }

    /// Names the columns. The names are saved with it, so that a later table can be matched to them.
    ///
    /// # Errors
    /// If their number is not d.
    pub fn with_names(self, names: impl IntoIterator<Item: Into<String>>) -> Result<Self> {
        let names: Vec<String> =
            names.into_iter().take(self.mean.len() + 1).map(Into::into).collect();
        ensure::length("column names", self.mean.len(), names.len())?;
        Ok(Self { names: Some(names), ..self })
    }

    /// The columns' names, if it has them.
    pub fn names(&self) -> Option<&[String]> {
        self.names.as_deref()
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

    /// k x d: a component in each row, widest first and with its largest entry positive, unless
    /// [aligned](Self::aligned_with).
    pub fn components(&self) -> ArrayView2<'_, f64> {
        self.subspace.basis().reversed_axes()
    }

    /// The mean of the rows; zeros if the sketch does not centre.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        self.mean.view()
    }

    /// Each column's standard deviation, if the columns were standardised; 0 for a constant one.
    ///
    /// The components, variances, losses and residuals are then in standard units. Methods still take
    /// rows in the user's units, and [`fill`](Self::fill) and
    /// [`inverse_transform`](Self::inverse_transform) give them so.
    pub fn scale(&self) -> Option<ArrayView1<'_, f64>> {
        self.scale.as_ref().map(|scale| scale.view())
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
        let mut energies = self.energies.to_vec();
        energies.sort_by(|a, b| b.total_cmp(a));
        let explained = |rank: usize| energies.iter().take(rank).sum::<f64>();
        Ok((0..=self.rank())
            .find(|&rank| explained(rank) >= share * self.total_energy * (1.0 - ROUNDING)))
    }

    /// The same components, in the order and with the signs that agree best with an earlier
    /// snapshot's, so that coordinates do not jump between the two.
    ///
    /// The closest pair is matched first, then the closest of the rest. Each component keeps its
    /// variance, so these may no longer decrease.
    ///
    /// ```
    /// use subspaces::{online::Covariance, prelude::*};
    ///
    /// let mut sketch = Covariance::new(2)?;
    /// sketch.update(&[[2.0, 0.0], [-2.0, 0.0], [0.0, 1.0], [0.0, -1.0]])?;
    /// let earlier = sketch.pca(2)?;
    /// sketch.update(&[[0.0, 3.0], [0.0, -3.0]])?;
    /// // The second column is now the wider, but stays second.
    /// let later = sketch.pca(2)?.aligned_with(&earlier)?;
    /// assert_eq!(later.energies().round(), subspaces::ndarray::array![8.0, 20.0]);
    /// # Ok::<(), subspaces::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the two differ in dimension or rank.
    pub fn aligned_with(&self, earlier: &Self) -> Result<Self> {
        ensure::size("dimension of the earlier snapshot", self.mean.len(), earlier.mean.len())?;
        ensure::size("rank of the earlier snapshot", self.rank(), earlier.rank())?;
        let cosines = linalg::cross_rows(earlier.components(), self.components());
        let mut pairs: Vec<_> = cosines.indexed_iter().collect();
        pairs.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        let (mut order, mut taken) = (vec![None; self.rank()], vec![false; self.rank()]);
        for ((place, own), &cosine) in pairs {
            if order[place].is_none() && !taken[own] {
                (order[place], taken[own]) = (Some((own, cosine < 0.0)), true);
            }
        }
        let order: Vec<(usize, bool)> = order.into_iter().flatten().collect();
        let energies: Array1<f64> = order.iter().map(|&(own, _)| self.energies[own]).collect();
        let total_energy = self.total_energy.max(energies.sum());
        Ok(Self {
            subspace: self.subspace.rearranged(&order),
            energies,
            total_energy,
            ..self.clone()
        })
    }

    /// From the user's rows to those that the components describe.
    fn map(&self) -> RowMap {
        let factor = |j: usize| match self.scale.as_ref().map(|scale| scale[j]) {
            None => 1.0,
            Some(0.0) => 0.0,
            Some(sd) => sd.recip(),
        };
        RowMap { center: self.mean.to_vec(), factors: (0..self.mean.len()).map(factor).collect() }
    }

    fn to_user<D: ndarray::Dimension>(
        &self,
        mut rows: ndarray::Array<f64, D>,
    ) -> Result<ndarray::Array<f64, D>> {
        self.scale.iter().for_each(|scale| rows *= scale);
        rows += &self.mean;
        ensure::finite("a row overflowed; rescale the data", &rows).map(|()| rows)
    }

    /// The n x k coordinates of n rows, less the mean, along the components. It is as fast as
    /// [`Subspace::transform`].
    ///
    /// A row with gaps, entry weights or error bars gets its expected coordinates under probabilistic
    /// PCA, in O(d k^2). What its entries barely show stays near 0.
    pub fn transform(&self, rows: impl AsBatch) -> Result<Array2<f64>> {
        let (batch, map) = (rows.unchecked().0, self.map());
        if batch.is_complete() {
            return self.subspace.transform_mapped(&rows, &map);
        }
        batch.require_dimension(self.mean.len())?;
        batch.map_rows(self.rank(), |row, out| {
            let (mut values, weights, estimate) = self.posterior(row, &map, self.rank())?;
            move_toward(&mut values, &weights, estimate);
            linalg::kernels::dots(out, self.subspace.flat(), &values);
            Ok(())
        })
    }

    /// The n x d rows that have these n x k coordinates.
    ///
    /// # Errors
    /// If the width is not k, or an entry is not finite.
    pub fn inverse_transform(&self, coordinates: impl AsBatch) -> Result<Array2<f64>> {
        self.to_user(self.subspace.inverse_transform(coordinates)?)
    }

    /// [`transform`](Self::transform), scaled to unit variance. A component with none gives 0.
    /// The way back is [`unwhiten`](Self::unwhiten).
    pub fn whiten(&self, rows: impl AsBatch) -> Result<Array2<f64>> {
        let whitened = self.transform(rows)?
            * self
                .variances()
                .mapv(|variance| if variance > 0.0 { variance.sqrt().recip() } else { 0.0 });
        ensure::finite("a whitened row overflowed", &whitened).map(|()| whitened)
    }

    /// The rows that have these [whitened](Self::whiten) coordinates.
    ///
    /// # Errors
    /// If the width is not k, or an entry is not finite.
    pub fn unwhiten(&self, whitened: impl AsBatch) -> Result<Array2<f64>> {
        let whitened = whitened.as_batch()?;
        whitened.require_complete(self.rank())?;
        let axes = &self.components() * &self.variances().sqrt().insert_axis(ndarray::Axis(1));
        self.to_user(linalg::product(whitened.matrix()?.view(), axes.view()))
    }

    /// The weighted squared distance from a row to the components' span through the mean: an
    /// anomaly score.
    pub fn loss(&self, row: impl AsRow) -> Result<f64> {
        self.map().with(row.as_row()?, |row| self.subspace.loss(row))
    }

    /// The [`loss`](Self::loss) of each of n rows. A sparse row costs O(k) for each non-zero.
    pub fn losses(&self, rows: impl AsBatch) -> Result<Array1<f64>> {
        let (rows, map) = (rows.as_batch()?, self.map());
        rows.require_dimension(self.mean.len())?;
        let exact = |row: Row<'_>| map.with(row, |row| self.subspace.loss(row));
        let Some(mut sparse) = rows.sparse(0..rows.len()) else {
            return rows.rows().map(exact).collect();
        };
        sparse.weights.fill(1.0);
        let along = self.subspace.transform_mapped(&rows, &map)?;
        let energies = sparse.deviations(&map.center, &map.factors).squared_lengths();
        let loss = |((row, along), energy): ((Row<'_>, ArrayView1<'_, f64>), Option<f64>)| {
            let outside = energy.and_then(|energy| clear_difference(energy, along.dot(&along)));
            outside.map_or_else(|| exact(row), |outside| Ok(row.weight() * outside))
        };
        let losses: Array1<f64> =
            rows.rows().zip(along.rows()).zip(energies).map(loss).collect::<Result<_>>()?;
        ensure::finite("a loss overflowed; rescale the data", &losses).map(|()| losses)
    }

    /// That score with the residual of each entry, or `None` if at most k entries were seen.
    pub fn score(&self, row: impl AsRow) -> Result<Option<Residuals>> {
        self.map().with(row.as_row()?, |row| self.subspace.score(row))
    }

    /// The row with each gap set to its conditional mean under probabilistic PCA.
    pub fn fill(&self, row: impl AsRow) -> Result<Array1<f64>> {
        let row = row.as_row()?;
        Ok(row.filled_from(self.estimate(row, self.rank())?))
    }

    /// [`Gaussian::estimate`] in the user's units, trusting the first `rank` components.
    pub(super) fn estimate(&self, row: Row<'_>, rank: usize) -> Result<Array1<f64>> {
        self.to_user(self.posterior(row, &self.map(), rank)?.2)
    }

    /// A mapped row, how far each of its entries is to be believed, and the mean of its signal.
    fn posterior(
        &self,
        row: Row<'_>,
        map: &RowMap,
        rank: usize,
    ) -> Result<(Vec<f64>, Vec<f64>, Array1<f64>)> {
        let (axes, energies) = (self.subspace.flat(), flat(&self.energies));
        let model = Gaussian { axes, energies, total: self.total_energy, rank };
        let (values, mut weights) =
            map.with(row, |row| Ok((row.to_vec(), row.relative_weights().1)))?;
        let noise = (model.noises(values.len()).1 * self.total_variance()).max(f64::MIN_POSITIVE);
        for (j, weight) in weights.iter_mut().enumerate().filter(|(j, _)| row.get(*j).is_some()) {
            *weight =
                row.sd_of(j).map_or(*weight, |sd| noise / (noise + (sd * map.factors[j]).powi(2)));
        }
        let estimate = model.estimate_from(&values, &weights);
        Ok((values, weights, estimate))
    }
}

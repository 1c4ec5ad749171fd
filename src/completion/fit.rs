//! A fitted low-rank model.

use std::fmt;
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2, s};

use super::engine::{Bundle, Covariates, Model, Solved, row_pattern};
use super::estimate::Estimate;
use super::input::{Entry, Features, Id, Ids, Lines};
use super::ranking::best;
use super::units::Units;
use crate::control::FitReport;
use crate::error::Result;
use crate::linalg::kernels::{self, flat};
use crate::linalg::packs::LANES;
use crate::linalg::{parallel, product};

/// The result of [`Completion::fit`](super::Completion::fit): a belief about each column, and the
/// cells of each row.
///
/// A row is worked out from its cells when it is asked for, in a few microseconds. So one that was
/// in the fit and [a newcomer](Self::adapt) are treated alike. A row or a column that it does not
/// know gets the prior.
///
/// ```
/// use subspaces::completion::{Cells, Completion};
///
/// // Sixty people have each seen three of four films. Half of them like the first two.
/// let films = ["Alien", "Dune", "Amelie", "Casablanca"];
/// let seen: Vec<_> = (0..60).flat_map(|i| (0..4).map(move |j| (i, j))).filter(|(i, j)| i / 2 % 4 != *j).collect();
/// let stars = seen.iter().map(|(i, j)| if i % 2 == j / 2 { 5 } else { 1 });
/// let ratings = Cells::from_triplets(seen.iter().map(|c| c.0), seen.iter().map(|c| films[c.1]), stars)?;
/// let fit = Completion::new().fit(&ratings)?;
/// assert!(fit.predict(0, "Alien")?.value > 4.5);
/// assert_eq!(fit.similar("Alien", 1)?[0].0.to_string(), "Dune");
/// assert_eq!(fit.adapt([("Amelie", 5.0)])?.top(1)[0].0.to_string(), "Casablanca");
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone)]
pub struct CompletionFit {
    pub(super) row_ids: Arc<Ids>,
    pub(super) column_ids: Arc<Ids>,
    pub(super) row_features: Arc<Features>,
    pub(super) column_features: Arc<Features>,
    /// The cells in standard units, and the heads of the rows' records.
    pub(super) lines: Arc<Lines>,
    pub(super) heads: Arc<Array2<f64>>,
    /// These three have one column more than there are ids: that which stands for any other.
    pub(super) model: Model,
    pub(super) units: Units,
    pub(super) loadings: Array2<f64>,
    pub(super) row_covariates: Covariates,
    pub(super) column_covariates: Covariates,
    /// The covariance of the rows' components.
    pub(super) spread: Array2<f64>,
    pub(super) rank: usize,
    /// Whether the rows' offsets are one more direction in which the rows vary.
    pub(super) offsets_live: bool,
    pub(super) report: FitReport,
}

impl CompletionFit {
    /// The number of components that stand out from the noise, besides the offsets; or that which
    /// was asked for. Forecasts may draw a little on weaker ones.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How the sweeps ended. The objective is minus the [`log_likelihood`](Self::log_likelihood).
    pub fn report(&self) -> &FitReport {
        &self.report
    }

    /// The variational lower bound on the log-likelihood of the cells, in their own units.
    pub fn log_likelihood(&self) -> f64 {
        -self.report.objective
    }

    /// The ids of the rows that it holds.
    pub fn row_ids(&self) -> &[Id] {
        self.row_ids.all()
    }

    /// The ids of its columns.
    pub fn column_ids(&self) -> &[Id] {
        self.column_ids.all()
    }

    /// Whether each column was given [its own units](super::Completion::standardize).
    pub fn is_standardized(&self) -> bool {
        self.units.standardized
    }

    /// Each column's noise, as a standard deviation in its own units, apart from any error bars.
    pub fn noise_sd(&self) -> Array1<f64> {
        let of = |j: usize| self.model.noise.fresh(j).sqrt() * self.units.columns[j].scale;
        (0..self.column_ids().len()).map(of).collect()
    }

    /// The `count` columns most like this one, each with the correlation of the two over the rows,
    /// apart from offsets and noise. What is uncertain of a column lowers its correlations, so one
    /// with few cells is not the first by chance.
    ///
    /// # Errors
    /// If the column is not known.
    pub fn similar(&self, column: impl Into<Id>, count: usize) -> Result<Vec<(&Id, f64)>> {
        let (j, layout) = (self.column_ids.column(&column.into())?, self.model.layout());
        let (k, table) = (layout.rank, &self.model.table);
        let mut weights = vec![0.0; layout.stride()];
        self.spread.indexed_iter().for_each(|((a, b), entry)| weights[layout.at(a, b)] += entry);
        let mut variances = vec![0.0; table.nrows()];
        kernels::dots(&mut variances, flat(table), &weights);
        let covariances = table.slice(s![.., ..k]).dot(&self.spread.dot(&table.slice(s![j, ..k])));
        let correlation = |(covariance, variance): (&f64, &f64)| {
            (covariance / (variance * variances[j]).sqrt().max(f64::MIN_POSITIVE)).clamp(-1.0, 1.0)
        };
        let scores: Vec<f64> = covariances.iter().zip(&variances).map(correlation).collect();
        Ok(best(&self.column_ids, &scores, &[j as u32], count))
    }

    /// A column's number, or that of the one that stands for all others.
    pub(super) fn column_number(&self, id: &Id) -> usize {
        self.column_ids.find(id).unwrap_or(self.column_ids().len())
    }

    /// The beliefs about up to eight rows, from their cells in standard units and their features.
    pub(super) fn solve_rows(
        &self,
        lines: &[Vec<Entry>],
        features: &[Option<&[f64]>],
    ) -> Result<Vec<Solved>> {
        let mut pattern = Array2::zeros((lines.len(), self.loadings.ncols()));
        for (mut out, entries) in
            pattern.rows_mut().into_iter().zip(lines).filter(|pair| !pair.0.is_empty())
        {
            let places: Vec<u32> = entries.iter().map(|entry| entry.place).collect();
            out.assign(&row_pattern(&self.loadings, &places));
        }
        let covariates = covariates_of(&self.row_covariates, pattern.view(), features);
        let Model { table, rows: prior, noise, .. } = &self.model;
        Bundle { prior, covariates: covariates.view(), table: flat(table), lines, noise }
            .solve(None)
    }

    pub(super) fn solve_row(
        &self,
        entries: Vec<Entry>,
        features: Option<&[f64]>,
    ) -> Result<Solved> {
        Ok(self.solve_rows(&[entries], &[features])?.swap_remove(0))
    }

    /// `map` of each of so many rows' numbers and beliefs, in order. `row` gives cells and features.
    pub(super) fn map_rows<'a, T: Send>(
        &self,
        count: usize,
        row: impl Fn(usize) -> (Vec<Entry>, Option<&'a [f64]>) + Sync,
        map: impl Fn(usize, Solved) -> T + Sync,
    ) -> Result<Vec<T>> {
        /// So many rows share the cost of a solver's memory.
        const BUNDLE: usize = 4 * LANES;
        let of_bundle = |bundle: usize| -> Result<Vec<T>> {
            let numbers = bundle * BUNDLE..count.min((bundle + 1) * BUNDLE);
            let (lines, features): (Vec<_>, Vec<_>) = numbers.clone().map(&row).unzip();
            Ok(numbers
                .zip(self.solve_rows(&lines, &features)?)
                .map(|(i, solved)| map(i, solved))
                .collect())
        };
        let mut all = Vec::with_capacity(count);
        for bundle in parallel::map(count.div_ceil(BUNDLE), count / 64, of_bundle) {
            all.extend(bundle?);
        }
        Ok(all)
    }

    /// The same of these rows among those that it holds.
    pub(super) fn map_held_rows<T: Send>(
        &self,
        rows: &[usize],
        map: impl Fn(usize, Solved) -> T + Sync,
    ) -> Result<Vec<T>> {
        let row = |r: usize| {
            (self.lines.entries(rows[r]).collect(), self.row_features.of(&self.row_ids()[rows[r]]))
        };
        self.map_rows(rows.len(), row, |r, solved| map(rows[r], solved))
    }

    /// What gives a row's estimates, by a product with each column's record.
    pub(super) fn probe(&self, solved: &Solved) -> Vec<f64> {
        let mut probe = vec![0.0; solved.record.len()];
        self.model.layout().probe(&solved.record, &mut probe);
        probe
    }

    /// A cell's estimate, from its row's probe.
    pub(super) fn estimate(&self, probe: &[f64], j: usize) -> Estimate {
        let (layout, unit) = (self.model.layout(), self.units.columns[j]);
        let (head, record) =
            (layout.head(), &flat(&self.model.table)[j * layout.stride()..][..layout.stride()]);
        let mean = kernels::dot(&probe[..head], &record[..head]);
        let variance = (kernels::dot(&probe[head..], &record[head..]) - mean * mean).max(0.0);
        let estimate = Estimate {
            value: unit.bounded(unit.center + unit.scale * mean),
            sd: 0.0,
            signal_sd: unit.scale * variance.sqrt(),
            noise_sd: 0.0,
            weight: self.units.weight,
            bounds: (unit.low, unit.high),
        };
        estimate.with_noise(unit.scale * self.model.noise.fresh(j).sqrt())
    }

    /// A row's expected values in these columns, before they are held within bounds.
    pub(super) fn values(&self, probe: &[f64], columns: &[u32]) -> Vec<f64> {
        let (layout, mut values) = (self.model.layout(), vec![0.0; columns.len()]);
        layout.pick(flat(&self.model.table), columns).dots(&mut values, &probe[..layout.head()]);
        for (value, &j) in values.iter_mut().zip(columns) {
            let unit = &self.units.columns[j as usize];
            *value = unit.center + unit.scale * *value;
        }
        values
    }

    /// The `count` rows with the highest expected values in a column, among those that lack it: the
    /// audience for a new film.
    ///
    /// # Errors
    /// If the column is not known.
    pub fn top_rows(&self, column: impl Into<Id>, count: usize) -> Result<Vec<(&Id, f64)>> {
        let (j, layout) = (self.column_ids.column(&column.into())?, self.model.layout());
        let (unit, mut head) =
            (self.units.columns[j], self.model.table.slice(s![j..=j, ..layout.head()]).to_owned());
        head.swap((0, layout.rank), (0, layout.rank + 1));
        let values = product(self.heads.view(), head.t()) * unit.scale + unit.center;
        let has = |&i: &u32| self.lines.places_of(i as usize).binary_search(&(j as u32)).is_ok();
        let skipped: Vec<u32> = (0..self.row_ids().len() as u32).filter(has).collect();
        let top = best(&self.row_ids, flat(&values), &skipped, count);
        Ok(top.into_iter().map(|(id, value)| (id, unit.bounded(value))).collect())
    }
}

/// Some lines' covariates. Features that one lacks count as average.
pub(super) fn covariates_of(
    map: &Covariates,
    pattern: ArrayView2<'_, f64>,
    features: &[Option<&[f64]>],
) -> Array2<f64> {
    if map.width() == 1 {
        return Array2::ones((features.len(), 1));
    }
    let shape = (features.len(), map.features.center.len());
    let features =
        Array2::from_shape_fn(shape, |(i, j)| features[i].map_or(f64::NAN, |own| own[j]));
    map.apply(pattern, features.view())
}

/// Shows sizes, and no one's cells.
impl fmt::Debug for CompletionFit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompletionFit")
            .field("rows", &self.row_ids().len())
            .field("columns", &self.column_ids().len())
            .field("rank", &self.rank)
            .field("report", &self.report)
            .finish_non_exhaustive()
    }
}

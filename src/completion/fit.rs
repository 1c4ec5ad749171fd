//! A fitted low-rank model.

use std::fmt;
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::engine::{Covariates, Line, Model, Solved, row_pattern};
use super::estimate::Estimate;
use super::input::{Entry, Features, Id, Ids, Lines};
use super::ranking::best;
use super::units::Units;
use crate::control::FitReport;
use crate::error::Result;
use crate::linalg::kernels::{self, flat};
use crate::linalg::product;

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
    pub fn report(&self) -> FitReport {
        self.report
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
    pub fn noise(&self) -> Array1<f64> {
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

    /// The belief about a row with these cells, in standard units, and these features.
    pub(super) fn solve_row(&self, entries: &[Entry], features: Option<&[f64]>) -> Result<Solved> {
        let places: Vec<u32> = entries.iter().map(|entry| entry.place).collect();
        let pattern = row_pattern(&self.loadings, &places).insert_axis(Axis(0));
        let covariates = covariates_of(&self.row_covariates, pattern.view(), features);
        let Model { table, rows: prior, noise, .. } = &self.model;
        Line { prior, covariates: covariates.view(), table: flat(table), entries, noise }
            .solve_row()
    }

    pub(super) fn solve_held_row(&self, i: usize) -> Result<Solved> {
        self.solve_row(
            &self.lines.entries(i).collect::<Vec<_>>(),
            self.row_features.of(&self.row_ids()[i]),
        )
    }

    /// A cell's estimate, from its row's probe.
    pub(super) fn estimate(&self, probe: &[f64], j: usize) -> Estimate {
        let (layout, unit) = (self.model.layout(), self.units.columns[j]);
        let (head, record) =
            (layout.head(), &flat(&self.model.table)[j * layout.stride()..][..layout.stride()]);
        let mean = kernels::dot(&probe[..head], &record[..head]);
        let variance = (kernels::dot(&probe[head..], &record[head..]) - mean * mean).max(0.0);
        let estimate = Estimate {
            value: (unit.center + unit.scale * mean).clamp(unit.low, unit.high),
            sd: 0.0,
            signal_sd: unit.scale * variance.sqrt(),
            noise_sd: 0.0,
            weight: self.units.weight,
            bounds: (unit.low, unit.high),
        };
        estimate.with_noise(unit.scale * self.model.noise.fresh(j).sqrt())
    }

    /// A row's expected values in all columns, before they are held within bounds.
    pub(super) fn values(&self, probe: &[f64]) -> Vec<f64> {
        let (layout, numbers): (_, Vec<u32>) =
            (self.model.layout(), (0..self.column_ids().len() as u32).collect());
        let mut values = vec![0.0; numbers.len()];
        layout.pick(flat(&self.model.table), &numbers).dots(&mut values, &probe[..layout.head()]);
        values
            .iter_mut()
            .zip(&self.units.columns)
            .for_each(|(value, unit)| *value = unit.center + unit.scale * *value);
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
        Ok(top.into_iter().map(|(id, value)| (id, value.clamp(unit.low, unit.high))).collect())
    }
}

/// One line's covariates. Features that it lacks count as average.
pub(super) fn covariates_of(
    map: &Covariates,
    pattern: ArrayView2<'_, f64>,
    features: Option<&[f64]>,
) -> Array2<f64> {
    let features = features.map_or(map.features.center.view(), ndarray::aview1);
    map.apply(pattern, features.insert_axis(Axis(0)))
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

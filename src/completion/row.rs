//! One row of a fit, known or new.

use std::fmt;

use ndarray::{Array1, Array2};

use super::engine::Solved;
use super::estimate::Estimate;
use super::fit::CompletionFit;
use super::input::{Cells, Entry, Id, Number};
use super::ranking::best;
use crate::data::{AsBatch, AsRow, Batch, Row, check_sd};
use crate::error::{Error, Result, ensure};

/// What a [`CompletionFit`] believes of one row, given its cells.
///
/// ```
/// use subspaces::completion::Completion;
///
/// // The columns are t, 2 t and -t.
/// let table: Vec<[f64; 3]> = (0..20).map(f64::from).map(|t| [t, 2.0 * t, -t]).collect();
/// let fit = Completion::new().fit(&table)?;
/// let mut row = fit.row("a newcomer")?;
/// assert!(row.predict(1).sd > 10.0);
/// row.update([(0, 7.0)])?;
/// assert!((row.predict(1).value - 14.0).abs() < 0.01 && row.predict(1).sd < 0.01);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone)]
pub struct CompletionRow<'a> {
    fit: &'a CompletionFit,
    /// Sorted, and in standard units.
    entries: Vec<Entry>,
    features: Option<Vec<f64>>,
    probe: Vec<f64>,
}

impl CompletionFit {
    /// A row by its id. One that it does not hold has no cells yet.
    ///
    /// # Errors
    /// Only if the arithmetic overflows.
    pub fn row(&self, id: impl Into<Id>) -> Result<CompletionRow<'_>> {
        let id = id.into();
        CompletionRow::new(
            self,
            self.entries_by_id(&id),
            self.row_features.of(&id).map(<[f64]>::to_vec),
        )
    }

    /// A new row, from its columns and values, with no refit.
    ///
    /// # Errors
    /// If a value is not finite, or is past 1e100.
    pub fn adapt(
        &self,
        cells: impl IntoIterator<Item = (impl Into<Id>, impl Number)>,
    ) -> Result<CompletionRow<'_>> {
        let cells = cells.into_iter().map(|(column, value)| (column, value, None));
        CompletionRow::new(self, self.entries(cells)?, None)
    }

    /// A new row, from an entry for each of the [columns](Self::column_ids), with NaN in each gap. A
    /// [`Row`] brings its weights or error bars.
    ///
    /// # Errors
    /// If its length is wrong, or an entry is infinite.
    pub fn adapt_dense(&self, row: impl AsRow) -> Result<CompletionRow<'_>> {
        let unchecked = row.unchecked().0;
        let row =
            if Batch::from(unchecked).is_sparse() { unchecked } else { Row::with_gaps(&row)? };
        row.require_dimension(self.column_ids().len())?;
        CompletionRow::new(self, self.entries_of(row), None)
    }

    /// A checked row's cells, in standard units.
    fn entries_of(&self, row: Row<'_>) -> Vec<Entry> {
        let mut entries = Vec::with_capacity(row.dimension().min(64));
        row.for_each_held(|j, value| {
            let (weight, bar) =
                row.sd_of(j).map_or((row.weight_of(j), 0.0), |sd| (row.weight(), sd * sd));
            if weight > 0.0 {
                entries.push(self.units.standard(Entry { place: j as u32, value, weight, bar }));
            }
        });
        entries
    }

    /// One cell's estimate. For many, [`forecast`](Self::forecast) is faster.
    ///
    /// # Errors
    /// Only if the arithmetic overflows.
    pub fn predict(&self, row: impl Into<Id>, column: impl Into<Id>) -> Result<Estimate> {
        Ok(self.row(row)?.predict(column))
    }

    /// The estimate at the place of each of these cells, in their order, with its weight and error bar.
    /// Their values are not read, so [`Cells::from_events`] can list the places.
    ///
    /// # Errors
    /// Only if the arithmetic overflows.
    pub fn forecast(&self, cells: &Cells) -> Result<Vec<Estimate>> {
        let columns: Vec<usize> =
            cells.column_ids().iter().map(|id| self.column_number(id)).collect();
        let mut order: Vec<usize> = (0..cells.len()).collect();
        order.sort_by_key(|&cell| cells.rows[cell]);
        let rows: Vec<&[usize]> = order.chunk_by(|&a, &b| cells.rows[a] == cells.rows[b]).collect();
        let row = |r: usize| {
            let id = &cells.row_ids()[cells.rows[rows[r][0]] as usize];
            (self.entries_by_id(id), self.row_features.of(id))
        };
        let of_row = |r: usize, solved: Solved| -> Result<Vec<Estimate>> {
            let probe = self.probe(&solved);
            let of_cell = |&cell: &usize| {
                let mut estimate = self.estimate(&probe, columns[cells.columns[cell] as usize]);
                if let Some(sds) = &cells.sds {
                    estimate = estimate.with_sd(sds[cell])?;
                }
                let weight = cells.weights.as_ref().map(|all| all[cell]).filter(|&own| own > 0.0);
                weight.map_or(Ok(estimate), |weight| estimate.with_weight(weight))
            };
            rows[r].iter().map(of_cell).collect()
        };
        let mut found = vec![None; cells.len()];
        for (row, estimates) in rows.iter().zip(self.map_rows(rows.len(), row, of_row)?) {
            row.iter().zip(estimates?).for_each(|(&cell, estimate)| found[cell] = Some(estimate));
        }
        Ok(found.into_iter().flatten().collect())
    }

    fn entries_by_id(&self, id: &Id) -> Vec<Entry> {
        self.row_ids.find(id).map_or(Vec::new(), |i| self.lines.entries(i).collect())
    }

    /// Dense rows with the expected value in each gap. They need not be those that were fitted.
    ///
    /// # Errors
    /// If the width is not the number of columns, or an entry is infinite.
    pub fn fill(&self, rows: impl AsBatch) -> Result<Array2<f64>> {
        let rows = Batch::with_gaps(&rows)?;
        rows.require_dimension(self.column_ids().len())?;
        let mut filled = rows.to_array();
        let of_row = |i: usize, solved: Solved| {
            let row = rows.row(i);
            let gaps: Vec<u32> =
                (0..rows.dimension() as u32).filter(|&j| row.get(j as usize).is_none()).collect();
            (self.values(&self.probe(&solved), &gaps), gaps)
        };
        let found = self.map_rows(rows.len(), |i| (self.entries_of(rows.row(i)), None), of_row)?;
        for (i, (values, gaps)) in found.into_iter().enumerate() {
            for (j, value) in gaps.into_iter().map(|j| j as usize).zip(values) {
                filled[(i, j)] = self.units.columns[j].bounded(value);
            }
        }
        Ok(filled)
    }

    /// Checked cells of average weight, in standard units.
    fn entries(
        &self,
        cells: impl Iterator<Item = (impl Into<Id>, impl Number, Option<f64>)>,
    ) -> Result<Vec<Entry>> {
        let entry = |(row, (column, value, sd)): (usize, (_, f64, Option<f64>))| {
            if value.is_nan() || value.abs() > ensure::LARGEST {
                let allowed = "finite and at most 1e100 in magnitude";
                return Err(Error::Entry { what: "values", row, column: 0, value, allowed });
            }
            sd.map_or(Ok(()), |sd| check_sd(value, sd, (row, 0)))?;
            let (place, bar) = (self.column_number(&column) as u32, sd.map_or(0.0, |sd| sd * sd));
            Ok(self.units.standard(Entry { place, value, weight: self.units.weight, bar }))
        };
        cells
            .map(|(column, value, sd)| (column.into(), value.value(), sd))
            .enumerate()
            .map(entry)
            .collect()
    }
}

impl<'a> CompletionRow<'a> {
    fn new(
        fit: &'a CompletionFit,
        mut entries: Vec<Entry>,
        features: Option<Vec<f64>>,
    ) -> Result<Self> {
        Entry::sort(&mut entries);
        let probe = fit.probe(&fit.solve_row(entries.clone(), features.as_deref())?);
        Ok(Self { fit, entries, features, probe })
    }

    /// Takes more cells, as columns and values. The fit itself changes only through
    /// [`CompletionFit::update`].
    ///
    /// # Errors
    /// If a value is not finite, or is past 1e100.
    pub fn update(
        &mut self,
        cells: impl IntoIterator<Item = (impl Into<Id>, impl Number)>,
    ) -> Result<()> {
        self.take(self.fit.entries(cells.into_iter().map(|(column, value)| (column, value, None)))?)
    }

    /// Takes more cells, as columns, values and error bars.
    ///
    /// # Errors
    /// If a value is not finite, or a bar is not positive.
    pub fn update_with_sds(
        &mut self,
        cells: impl IntoIterator<Item = (impl Into<Id>, impl Number, f64)>,
    ) -> Result<()> {
        self.take(
            self.fit
                .entries(cells.into_iter().map(|(column, value, sd)| (column, value, Some(sd))))?,
        )
    }

    fn take(&mut self, mut entries: Vec<Entry>) -> Result<()> {
        entries.extend(&self.entries);
        *self = Self::new(self.fit, entries, self.features.clone())?;
        Ok(())
    }

    /// The row with these [features](super::Cells::with_row_features), with NaN where one is not known.
    ///
    /// # Errors
    /// If their number is not that of the fit, or one is infinite.
    pub fn with_features(self, features: impl AsRow) -> Result<Self> {
        let features = Row::with_gaps(&features)?;
        ensure::length("features", self.fit.row_features.width(), features.dimension())?;
        let features = (0..features.dimension()).map(|j| features.get(j).unwrap_or(f64::NAN));
        Self::new(self.fit, self.entries, Some(features.collect()))
    }

    /// The number of its cells.
    pub fn cells(&self) -> usize {
        self.entries.len()
    }

    /// The estimate of its cell in a column, in O(k^2).
    pub fn predict(&self, column: impl Into<Id>) -> Estimate {
        self.fit.estimate(&self.probe, self.fit.column_number(&column.into()))
    }

    /// Its expected value in each of the fit's [columns](CompletionFit::column_ids), in O(k) for each.
    pub fn values(&self) -> Array1<f64> {
        let values = self.unbounded().into_iter().zip(&self.fit.units.columns);
        values.map(|(value, unit)| unit.bounded(value)).collect()
    }

    fn unbounded(&self) -> Vec<f64> {
        self.fit.values(&self.probe, &Vec::from_iter(0..self.fit.column_ids().len() as u32))
    }

    /// The `count` columns with the highest expected values, among those in which it has no cell. They
    /// are not held within the scale's bounds, so that the best do not tie.
    pub fn top(&self, count: usize) -> Vec<(&'a Id, f64)> {
        let own: Vec<u32> = self.entries.iter().map(|entry| entry.place).collect();
        best(&self.fit.column_ids, &self.unbounded(), &own, count)
    }
}

/// Shows no cell.
impl fmt::Debug for CompletionRow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompletionRow").field("cells", &self.cells()).finish_non_exhaustive()
    }
}

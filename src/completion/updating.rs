//! Changing what a fit holds, with no refit.

use std::sync::Arc;

use ndarray::{Array1, Array2, Axis, s};

use super::engine::{Bundle, finish_pattern, row_pattern};
use super::fit::{CompletionFit, covariates_of};
use super::input::{AsCells, Entry, Id, Lines};
use super::units::Survey;
use crate::control::Budget;
use crate::error::Result;
use crate::linalg::kernels::{flat, flat_mut};
use crate::shards::Peers;

impl CompletionFit {
    /// Takes more cells, and any features that they bring, with no refit. They replace those that it
    /// held in the same places.
    ///
    /// Rows and new columns adapt to them. Known columns stay as they were, so that no one else's
    /// forecasts move, until [`adapt_columns`](Self::adapt_columns) or a
    /// [warm refit](super::Completion::warm_start). It copies all the cells, so add many at a time.
    ///
    /// ```
    /// use subspaces::completion::{Cells, Completion};
    ///
    /// let table: Vec<[f64; 3]> = (0..40).map(f64::from).map(|t| [t, 2.0 * t, 5.0 - t]).collect();
    /// let mut fit = Completion::new().fit(&table)?;
    /// // A new column, 3 t, of which eight cells are known.
    /// let rows = (0..40).step_by(5);
    /// fit.update(&Cells::from_triplets(rows.clone(), ["triple"; 8], rows.map(|t| 3 * t))?)?;
    /// assert!((fit.predict(12, "triple")?.value - 36.0).abs() < 0.5);
    /// # Ok::<(), subspaces::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a value is infinite, or the number of features is not that of the fit.
    pub fn update(&mut self, cells: impl AsCells) -> Result<()> {
        let (cells, known) = (cells.as_cells()?, self.column_ids().len());
        let (row_ids, rows) = self.row_ids.joined(&cells.row_ids);
        let (column_ids, columns) = self.column_ids.joined(&cells.column_ids);
        let (mut fit, newer, d) = (self.clone(), Lines::of(&cells), column_ids.len());
        fit.row_features = Arc::new(self.row_features.updated(&cells.row_features, &row_ids)?);
        fit.column_features =
            Arc::new(self.column_features.updated(&cells.column_features, &column_ids)?);

        // New columns begin as copies of the one that stands for all others.
        let sources: Vec<usize> = (0..=d).map(|j| j.min(known)).collect();
        fit.model.table = self.model.layout().table(d + 1);
        fit.model.table.slice_mut(s![..=d, ..]).assign(&self.model.table.select(Axis(0), &sources));
        fit.model.noise.variances =
            sources.iter().map(|&j| self.model.noise.variances[j]).collect();
        fit.units.columns = sources.iter().map(|&j| self.units.columns[j]).collect();
        fit.loadings = self.loadings.select(Axis(0), &sources);
        if self.units.standardized && d > known && !newer.values.is_empty() {
            let survey = Survey {
                lines: &newer,
                other_rows: row_ids.len() - newer.len(),
                robust: self.model.noise.robust.is_some(),
                peers: Peers::NONE,
            };
            let own = survey.units(columns.len(), Some(true), false)?.columns;
            let new = columns.iter().zip(own).filter(|(j, _)| **j as usize >= known);
            new.for_each(|(&j, unit)| fit.units.columns[j as usize] = unit);
        }
        let convert = |entry: Entry| {
            fit.units.standard(Entry { place: columns[entry.place as usize], ..entry })
        };
        fit.lines = Arc::new(self.lines.overlaid(row_ids.len(), &newer, &rows, convert));
        (fit.row_ids, fit.column_ids) = (Arc::new(row_ids), Arc::new(column_ids));
        fit.solve_columns(&(known..d).collect::<Vec<_>>(), known)?;

        let mut heads = Array2::zeros((fit.row_ids().len(), self.heads.ncols()));
        heads.slice_mut(s![..self.heads.nrows(), ..]).assign(&self.heads);
        let rows: Vec<usize> = rows.into_iter().map(|i| i as usize).collect();
        let found =
            fit.map_held_rows(&rows, |_, solved| solved.record[..heads.ncols()].to_vec())?;
        rows.iter()
            .zip(found)
            .for_each(|(&i, head)| heads.row_mut(i).assign(&ndarray::aview1(&head)));
        *self = Self { heads: Arc::new(heads), ..fit };
        Ok(())
    }

    /// Works these columns out afresh from all the cells that it holds of them, such as those
    /// [added](Self::update) since the fit. The priors and the other columns stay as they are.
    ///
    /// # Errors
    /// If a column is not known, or its rows' covariances would pass the default [`Budget`].
    pub fn adapt_columns(&mut self, columns: impl IntoIterator<Item: Into<Id>>) -> Result<()> {
        let numbers = columns.into_iter().map(|id| self.column_ids.column(&id.into()));
        let mut numbers = numbers.collect::<Result<Vec<usize>>>()?;
        numbers.sort_unstable();
        numbers.dedup();
        self.solve_columns(&numbers, self.column_ids().len())
    }

    /// Drops these rows' cells and features. What the columns learned from them stays, until a refit.
    pub fn forget(&mut self, rows: impl IntoIterator<Item: Into<Id>>) {
        let (ids, kept) = self.row_ids.without(rows);
        self.row_features = Arc::new(self.row_features.only(&ids));
        (self.lines, self.row_ids) = (Arc::new(self.lines.select(&kept)), Arc::new(ids));
        self.heads = Arc::new(Array2::from_shape_fn((kept.len(), self.heads.ncols()), |(i, a)| {
            self.heads[(kept[i], a)]
        }));
    }

    /// Solves these rising columns, against rows that see only the first `known` columns.
    fn solve_columns(&mut self, columns: &[usize], known: usize) -> Result<()> {
        let solve = |(&j, entries): (&usize, Vec<Entry>)| self.solve_column(j, entries, known);
        let solved = columns
            .iter()
            .zip(self.lines.columns(columns))
            .map(solve)
            .collect::<Result<Vec<_>>>()?;
        for (&j, (record, variance)) in columns.iter().zip(solved) {
            self.model.table.row_mut(j).assign(&ndarray::aview1(&record));
            self.model.noise.variances[j] = variance;
        }
        Ok(())
    }

    fn solve_column(
        &self,
        j: usize,
        mut entries: Vec<Entry>,
        known: usize,
    ) -> Result<(Vec<f64>, f64)> {
        let (layout, mut pattern) = (self.model.layout(), Array1::zeros(self.loadings.ncols()));
        Budget::default().admit(&[entries.len(), layout.stride()], "refit, with `warm_start`")?;
        let mut table = layout.table(entries.len());
        for ((entry, mut record), place) in entries.iter_mut().zip(table.rows_mut()).zip(0..) {
            let i = std::mem::replace(&mut entry.place, place) as usize;
            let own = self.lines.entries(i).filter(|entry| (entry.place as usize) < known);
            let solved = self.solve_row(own.collect(), self.row_features.of(&self.row_ids()[i]))?;
            record.assign(&ndarray::aview1(&solved.record));
            pattern += &row_pattern(&self.loadings, self.lines.places_of(i));
        }
        finish_pattern(flat_mut(&mut pattern), entries.len());
        let features = self.column_features.of(&self.column_ids()[j]);
        let covariates = covariates_of(
            &self.column_covariates,
            pattern.view().insert_axis(Axis(0)),
            &[features],
        );
        let (prior, noise) = (&self.model.columns, &self.model.noise);
        // From above, so that the prior is not overruled before the cells have been heard.
        let mut variance =
            [if entries.is_empty() { noise.common } else { noise.variances[j].max(1.0) }];
        let noise = &noise.for_column(self.units.standardized);
        let bundle = Bundle {
            prior,
            covariates: covariates.view(),
            table: flat(&table),
            lines: &[entries],
            noise,
        };
        Ok((bundle.solve(Some(&mut variance))?.swap_remove(0).record, variance[0]))
    }
}

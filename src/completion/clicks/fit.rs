//! A fit to clicks, and its rows.

use std::fmt;
use std::sync::Arc;

use ndarray::{Array1, Array2, Axis, s};

use super::alternation::{Chosen, add_up};
use crate::completion::input::{AsCells, Cells, Entry, Id, Ids, Lines};
use crate::completion::ranking::{best, ndcg};
use crate::control::FitReport;
use crate::error::{Error, Result, ensure};
use crate::linalg::kernels::{self, flat};
use crate::linalg::{self, Gradients, Picked, parallel, product};

/// The result of [`Clicks::fit`](super::Clicks::fit): a vector for each column, and each row's clicks.
///
/// ```
/// use subspaces::completion::{Cells, Clicks};
///
/// let events = Cells::from_events([1, 1, 2, 2, 3, 3], ["tea", "milk", "tea", "milk", "gin", "tonic"])?;
/// let fit = Clicks::new().rank(2).weight(5.0).penalty(0.1).fit(&events)?;
/// assert_eq!(fit.adapt(["gin"]).top(1)[0].0.to_string(), "tonic");
/// assert_eq!(fit.similar("tea", 1)?[0].0.to_string(), "milk");
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone)]
pub struct ClicksFit {
    pub(crate) row_ids: Arc<Ids>,
    pub(crate) column_ids: Arc<Ids>,
    pub(crate) lines: Arc<Lines>,
    pub(crate) chosen: Chosen,
    /// The columns' vectors, in the basis where the rows' shared matrix is the identity.
    pub(crate) vectors: Array2<f64>,
    /// The share of the rows that has clicked each column.
    pub(crate) popularity: Vec<f64>,
    /// Their sum is the columns' shared matrix.
    pub(crate) row_gram: Array2<f64>,
    pub(crate) column_penalty: Array2<f64>,
    pub(crate) report: FitReport,
}

/// Each row's counts of clicks.
pub(super) fn counted(cells: &Cells) -> Result<Lines> {
    if let Some(row) = cells.values.iter().position(|&count| count < 0.0) {
        return Err(Error::Entry {
            what: "counts of clicks",
            row,
            column: 0,
            value: cells.values[row],
            allowed: "at least 0",
        });
    }
    if cells.sds.is_some() || cells.row_features.width() + cells.column_features.width() > 0 {
        return Err(Error::Unsupported {
            what: "clicks take no error bars or features",
            alternative: "leave them out, or use `Completion`",
        });
    }
    let lines = Lines::of(cells);
    let is_plain = |i: usize| lines.places_of(i).is_sorted_by(|a, b| a < b);
    if lines.weights.is_none() && !lines.values.contains(&0.0) && (0..lines.len()).all(is_plain) {
        return Ok(lines);
    }
    Ok(Lines::made(0..lines.len(), |i, entries| {
        entries.extend(lines.entries(i));
        add_up(entries);
    }))
}

impl ClicksFit {
    /// The length of the vectors.
    pub fn rank(&self) -> usize {
        self.chosen.rank
    }

    /// The [weight](super::Clicks::weight) of a click.
    pub fn weight(&self) -> f64 {
        self.chosen.weight
    }

    /// The [penalty](super::Clicks::penalty).
    pub fn penalty(&self) -> f64 {
        self.chosen.penalty
    }

    /// How the final sweeps ended. The objective is the weighted squared error plus the penalty.
    pub fn report(&self) -> &FitReport {
        &self.report
    }

    /// The ids of the rows that it holds.
    pub fn row_ids(&self) -> &[Id] {
        self.row_ids.all()
    }

    /// The ids of its columns.
    pub fn column_ids(&self) -> &[Id] {
        self.column_ids.all()
    }

    /// A row by its id. One that it does not hold has no clicks yet.
    pub fn row(&self, id: impl Into<Id>) -> ClicksRow<'_> {
        self.solve(
            self.row_ids.find(&id.into()).map_or(Vec::new(), |i| self.lines.entries(i).collect()),
        )
    }

    /// A new row, from the columns that it clicked, with no refit.
    pub fn adapt(&self, clicked: impl IntoIterator<Item: Into<Id>>) -> ClicksRow<'_> {
        let mut row = self.solve(Vec::new());
        row.update(clicked);
        row
    }

    fn solve(&self, entries: Vec<Entry>) -> ClicksRow<'_> {
        let (rows, extras): (Vec<u32>, Vec<f64>) =
            entries.iter().map(|entry| (entry.place, self.chosen.extra(entry.value))).unzip();
        let (stride, steps) = (self.vectors.ncols(), 2 * self.rank().min(entries.len()));
        let mut vector = vec![0.0; stride];
        Gradients::new(stride).improve(
            &mut vector,
            Picked { table: flat(&self.vectors), stride, rows: &rows },
            &extras,
            steps,
        );
        ClicksRow { fit: self, entries, vector }
    }

    /// How well the rows' [best](ClicksRow::top) `depth` columns foresee these held-out clicks, from 0
    /// to 1: the mean over rows of the normalised discounted cumulative gain. A hit at place p gains
    /// 1 / log2(1 + p). Clicks that a row already has do not count.
    ///
    /// # Errors
    /// If no click counts, the depth is 0, or the cells are [not clicks](super::Clicks::fit).
    pub fn ndcg(&self, held_out: &Cells, depth: usize) -> Result<f64> {
        ensure::at_least("places in a ranking", 1, depth)?;
        let lines = counted(held_out)?;
        let numbers: Vec<_> =
            held_out.column_ids().iter().map(|id| self.column_ids.find(id)).collect();
        let of_row = |i: usize| {
            let places = Some(lines.places_of(i)).filter(|places| !places.is_empty())?;
            let row = self.row(&held_out.row_ids()[i]);
            let mut wanted: Vec<u32> =
                places.iter().filter_map(|&j| Some(numbers[j as usize]? as u32)).collect();
            let (absent, own) = (places.len() - wanted.len(), row.clicked());
            wanted.retain(|j| own.binary_search(j).is_err());
            wanted.sort_unstable();
            (wanted.len() + absent > 0).then(|| ndcg(&row.scores(), &own, &wanted, absent, depth))
        };
        let gains: Vec<f64> =
            parallel::map(lines.len(), lines.len() / 16, of_row).into_iter().flatten().collect();
        ensure::at_least("held-out clicks", 1, gains.len())?;
        Ok(gains.iter().sum::<f64>() / gains.len() as f64)
    }

    /// The `count` columns most like this one, each with the cosine of the two's scores over the rows.
    /// That of a column with few clicks is lowered, so that it is not the first by chance.
    ///
    /// # Errors
    /// If the column is not known.
    pub fn similar(&self, column: impl Into<Id>, count: usize) -> Result<Vec<(&Id, f64)>> {
        /// A column's square gains this share of the mean of all.
        const DOUBT: f64 = 0.1;
        let (j, vectors) =
            (self.column_ids.column(&column.into())?, self.vectors.slice(s![.., ..self.rank()]));
        let images = product(vectors, self.row_gram.view());
        let squares = (&images * &vectors).sum_axis(Axis(1)).abs();
        let lengths = (&squares + DOUBT * squares.sum() / squares.len() as f64).sqrt();
        let cosines = images.dot(&vectors.row(j))
            / (lengths * squares[j].sqrt()).mapv(|length| length.max(f64::MIN_POSITIVE));
        Ok(best(&self.column_ids, flat(&cosines.clamp(-1.0, 1.0)), &[j as u32], count))
    }

    /// Takes more cells, with no refit. Their counts replace any that it held in the same places. Rows
    /// and new columns adapt to them, and known columns stay as they were.
    ///
    /// # Errors
    /// If a count is negative, or the cells have error bars or features.
    pub fn update(&mut self, cells: impl AsCells) -> Result<()> {
        let (cells, known, k) = (cells.as_cells()?, self.column_ids().len(), self.rank());
        let (row_ids, rows) = self.row_ids.joined(&cells.row_ids);
        let (column_ids, columns) = self.column_ids.joined(&cells.column_ids);
        let convert = |entry: Entry| Entry { place: columns[entry.place as usize], ..entry };
        let lines = self.lines.overlaid(row_ids.len(), &counted(&cells)?, &rows, convert);
        let mut vectors = linalg::aligned_zeros(column_ids.len(), self.vectors.ncols());
        vectors.slice_mut(s![..known, ..]).assign(&self.vectors);
        let (new, mut popularity): (Vec<usize>, _) =
            ((known..column_ids.len()).collect(), self.popularity.clone());
        for (&j, clicks) in new.iter().zip(lines.columns(&new)) {
            let (mut matrix, mut pull) = (&self.row_gram + &self.column_penalty, Array1::zeros(k));
            for click in &clicks {
                let own = lines
                    .entries(click.place as usize)
                    .filter(|entry| (entry.place as usize) < known);
                let (row, extra) =
                    (self.solve(own.collect()).vector, self.chosen.extra(click.value));
                kernels::add_outer(kernels::flat_mut(&mut matrix), extra, &row[..k], &row[..k]);
                pull.scaled_add(1.0 + extra, &ndarray::aview1(&row[..k]));
            }
            let root = linalg::inverse_cholesky(matrix.view())
                .ok_or(Error::Numerical { what: "adapting a column to its clicks" })?;
            vectors.slice_mut(s![j, ..k]).assign(&root.dot(&pull).dot(&root));
            popularity.push(clicks.len() as f64 / lines.len().max(1) as f64);
        }
        (self.row_ids, self.column_ids, self.lines) =
            (Arc::new(row_ids), Arc::new(column_ids), Arc::new(lines));
        (self.vectors, self.popularity) = (vectors, popularity);
        Ok(())
    }

    /// Drops these rows' clicks. What the columns learned from them stays, until a refit.
    pub fn forget(&mut self, rows: impl IntoIterator<Item: Into<Id>>) {
        let (ids, kept) = self.row_ids.without(rows);
        (self.lines, self.row_ids) = (Arc::new(self.lines.select(&kept)), Arc::new(ids));
    }
}

/// Shows sizes, and no one's clicks.
impl fmt::Debug for ClicksFit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClicksFit")
            .field("rows", &self.row_ids().len())
            .field("columns", &self.column_ids().len())
            .field("chosen", &self.chosen)
            .finish_non_exhaustive()
    }
}

/// One row of a [`ClicksFit`]. A score is near 1 for a column that it would click, and near 0 for one
/// that it would not. With no click, the scores are the shares of all rows that clicked.
///
/// ```
/// use subspaces::completion::{Cells, Clicks};
///
/// let fit = Clicks::popular().fit(&Cells::from_events([1, 2, 2], ["tea", "tea", "gin"])?)?;
/// let mut row = fit.row("a newcomer");
/// assert_eq!((row.score("tea"), row.score("gin")), (1.0, 0.5));
/// row.update(["tea"]);
/// assert_eq!(row.top(5), [(&"gin".into(), 0.5)]);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone)]
pub struct ClicksRow<'a> {
    fit: &'a ClicksFit,
    entries: Vec<Entry>,
    vector: Vec<f64>,
}

impl<'a> ClicksRow<'a> {
    /// Takes a click on each of these columns. One that the fit does not know says nothing.
    pub fn update(&mut self, clicked: impl IntoIterator<Item: Into<Id>>) {
        let places = clicked.into_iter().filter_map(|id| self.fit.column_ids.find(&id.into()));
        self.entries.extend(places.map(|j| Entry {
            place: j as u32,
            value: 1.0,
            weight: 1.0,
            bar: 0.0,
        }));
        add_up(&mut self.entries);
        *self = self.fit.solve(std::mem::take(&mut self.entries));
    }

    fn is_blank(&self) -> bool {
        self.vector.iter().all(|&entry| entry == 0.0)
    }

    /// A column's score; 0 for one that the fit does not know.
    pub fn score(&self, column: impl Into<Id>) -> f64 {
        self.fit.column_ids.find(&column.into()).map_or(0.0, |j| match self.is_blank() {
            true => self.fit.popularity[j],
            false => kernels::dot(flat(&self.fit.vectors.row(j)), &self.vector),
        })
    }

    /// The `count` columns with the highest scores, among those that it has not clicked.
    pub fn top(&self, count: usize) -> Vec<(&'a Id, f64)> {
        best(&self.fit.column_ids, &self.scores(), &self.clicked(), count)
    }

    fn clicked(&self) -> Vec<u32> {
        self.entries.iter().map(|entry| entry.place).collect()
    }

    fn scores(&self) -> Vec<f64> {
        let mut scores = self.fit.popularity.clone();
        if !self.is_blank() {
            kernels::dots(&mut scores, flat(&self.fit.vectors), &self.vector);
        }
        scores
    }
}

/// Shows no click.
impl fmt::Debug for ClicksRow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClicksRow").field("columns", &self.entries.len()).finish_non_exhaustive()
    }
}

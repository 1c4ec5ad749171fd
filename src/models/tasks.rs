//! Rows grouped into regression tasks.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::{TaskId, TaskIndex, collect_ids};
use crate::error::{Result, ensure};
use crate::geometry::{AsBatch, AsRow, Batch, column_of};
use crate::linalg::kernels::{flat, flat_mut, vectorized};

/// Many regression tasks over the same d features. It owns one copy of the rows, grouped by task.
///
/// Tasks are numbered in order of first appearance, and keep their rows in the order given.
///
/// ```
/// use subspaces::{geometry::Batch, models::Tasks};
///
/// let (x, y) = ([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]], [2.0, 5.0, 3.0]);
/// let tasks = Tasks::from_rows(&x, &y, ["ada", "bo", "ada"])?;
/// assert_eq!((tasks.len(), tasks.rows(), tasks.dimension()), (2, 3, 2));
///
/// // Row weights travel with the rows. A row of weight 0 is left out.
/// let weighted = Tasks::from_rows(Batch::new(&x)?.with_weights(&[1.0, 0.0, 2.0])?, &y, [7, 8, 7])?;
/// assert_eq!(weighted.len(), 1);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tasks {
    x: Array2<f64>,
    y: Array1<f64>,
    weights: Option<Array1<f64>>,
    /// Task j holds the rows from `starts[j]` up to `starts[j + 1]`.
    starts: Vec<usize>,
    index: TaskIndex,
    /// The largest magnitude in each column, by which fits keep high powers in range.
    extents: Vec<f64>,
}

impl Tasks {
    /// From n rows in any order: n x d features, n targets and n ids. A task may have any number
    /// of rows from one. For row weights, pass a [`Batch`] as `x`.
    ///
    /// # Errors
    /// If the lengths differ, there is no feature or no row of positive weight, or an entry is
    /// missing, not finite or past 1e100.
    pub fn from_rows(
        x: impl AsBatch,
        y: impl AsRow,
        ids: impl IntoIterator<Item: Into<TaskId>>,
    ) -> Result<Self> {
        let x = x.as_batch()?;
        x.require_complete(x.dimension())?;
        let y = column_of(&y, "targets", x.len())?;
        let ids = collect_ids(ids, x.len())?;
        let mut index = TaskIndex::default();
        let mut order: Vec<(usize, usize)> = (0..x.len())
            .filter(|&i| x.weight(i) > 0.0)
            .map(|i| (index.insert(&ids[i]), i))
            .collect();
        ensure::at_least("rows of positive weight", 1, order.len())?;
        ensure::at_least("features", 1, x.dimension())?;
        order.sort_unstable();

        let mut grouped = Array2::zeros((order.len(), x.dimension()));
        for (&(_, i), mut out) in order.iter().zip(grouped.rows_mut()) {
            x.row(i).copy_to(flat_mut(&mut out));
        }
        let starts = (0..=index.ids().len())
            .map(|task| order.partition_point(|&(other, _)| other < task))
            .collect();
        let weights = x.is_weighted().then(|| order.iter().map(|&(_, i)| x.weight(i)).collect());
        Ok(Self::assemble(
            grouped,
            order.iter().map(|&(_, i)| y[i]).collect(),
            weights,
            starts,
            index,
        ))
    }

    /// From checked rows that are grouped already, in row-major order.
    pub(super) fn assemble(
        x: Array2<f64>,
        y: Array1<f64>,
        weights: Option<Array1<f64>>,
        starts: Vec<usize>,
        index: TaskIndex,
    ) -> Self {
        let mut extents = vec![0.0; x.ncols()];
        vectorized(
            #[inline(always)]
            || {
                for row in flat(&x).chunks_exact(x.ncols()) {
                    for (extent, value) in extents.iter_mut().zip(row) {
                        *extent = if value.abs() > *extent { value.abs() } else { *extent };
                    }
                }
            },
        );
        Self { x, y, weights, starts, index, extents }
    }

    /// The number of tasks, at least 1.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of rows in all tasks.
    pub fn rows(&self) -> usize {
        self.y.len()
    }

    /// The number of features.
    pub fn dimension(&self) -> usize {
        self.x.ncols()
    }

    /// The ids, in order of first appearance.
    pub fn ids(&self) -> &[TaskId] {
        self.index.ids()
    }

    /// The task with this id.
    pub fn get(&self, id: impl Into<TaskId>) -> Option<Task<'_>> {
        self.index.find(&id.into()).map(|j| self.task(j))
    }

    /// The tasks, in order of first appearance.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Task<'_>> {
        (0..self.len()).map(|j| self.task(j))
    }

    /// A copy of the tasks whose numbers `keep` accepts.
    ///
    /// # Errors
    /// If it accepts none.
    pub fn filter(&self, mut keep: impl FnMut(usize) -> bool) -> Result<Self> {
        let (mut rows, mut starts, mut index) = (Vec::new(), vec![0], TaskIndex::default());
        for j in (0..self.len()).filter(|&j| keep(j)) {
            rows.extend(self.range(j));
            starts.push(rows.len());
            index.insert(&self.ids()[j]);
        }
        ensure::at_least("tasks", 1, index.ids().len())?;
        let x =
            Array2::from_shape_fn((rows.len(), self.dimension()), |(i, j)| self.x[(rows[i], j)]);
        let weights = self.weights.as_ref().map(|weights| weights.select(Axis(0), &rows));
        Ok(Self::assemble(x, self.y.select(Axis(0), &rows), weights, starts, index))
    }

    pub(crate) fn range(&self, j: usize) -> Range<usize> {
        self.starts[j]..self.starts[j + 1]
    }

    pub(crate) fn task(&self, j: usize) -> Task<'_> {
        self.slice(&self.ids()[j], self.range(j))
    }

    /// Every row, as if of one task.
    pub(crate) fn pooled(&self) -> Task<'_> {
        self.slice(&self.ids()[0], 0..self.rows())
    }

    fn slice<'a>(&'a self, id: &'a TaskId, rows: Range<usize>) -> Task<'a> {
        let weights = self.weights.as_ref().map(|weights| weights.slice(s![rows.clone()]));
        Task { id, x: self.x.slice(s![rows.clone(), ..]), y: self.y.slice(s![rows]), weights }
    }

    pub(crate) fn index(&self) -> &TaskIndex {
        &self.index
    }

    pub(crate) fn starts(&self) -> &[usize] {
        &self.starts
    }

    pub(crate) fn extents(&self) -> &[f64] {
        &self.extents
    }
}

/// A view of one task's rows.
#[derive(Clone, Copy, Debug)]
pub struct Task<'a> {
    id: &'a TaskId,
    x: ArrayView2<'a, f64>,
    y: ArrayView1<'a, f64>,
    weights: Option<ArrayView1<'a, f64>>,
}

impl<'a> Task<'a> {
    /// Its id.
    pub fn id(&self) -> &'a TaskId {
        self.id
    }

    /// The number of its rows, at least 1.
    pub fn rows(&self) -> usize {
        self.y.len()
    }

    /// Its features, a row for each sample.
    pub fn x(&self) -> ArrayView2<'a, f64> {
        self.x
    }

    /// Its targets.
    pub fn y(&self) -> ArrayView1<'a, f64> {
        self.y
    }

    /// Its rows' weights, all positive, if any were given.
    pub fn weights(&self) -> Option<ArrayView1<'a, f64>> {
        self.weights
    }

    /// Its features with their weights.
    pub fn batch(&self) -> Batch<'a> {
        Batch::trusted(self.x, self.weights)
    }

    pub(crate) fn weight(&self, i: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[i])
    }

    pub(crate) fn row(&self, i: usize) -> &'a [f64] {
        let d = self.x.ncols();
        &self.x.to_slice().expect("tasks are row-major")[i * d..][..d]
    }
}

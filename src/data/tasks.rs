//! Rows grouped into regression tasks.

use std::ops::Range;

use ndarray::{Array1, ArrayView1, ArrayView2, Axis, s};
use rand::{Rng, SeedableRng};
use rand_xoshiro::SplitMix64;

use super::family::Family;
use super::table::{Schema, Table};
use super::task_id::{TaskId, TaskIndex, collect_ids};
use crate::data::{AsBatch, AsRow, Batch, OwnedBatch, column_of};
use crate::error::{Error, Result, ensure};
use crate::linalg::kernels::{flat, vectorized};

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
#[derive(Clone)]
pub struct Tasks {
    rows: OwnedBatch,
    y: Array1<f64>,
    /// Where each row stood in the user's input.
    origins: Vec<usize>,
    schema: Option<Schema>,
    /// Task j holds the rows from `starts[j]` up to `starts[j + 1]`.
    starts: Vec<usize>,
    index: TaskIndex,
    /// The largest magnitude in each column, by which fits keep high powers in range.
    extents: Vec<f64>,
}

impl Tasks {
    /// From n rows in any order: n x d features, n targets and n ids. A task may have any number
    /// of rows from one, and d may be 0. For weights, exposures, trials, times or levels,
    /// pass a [`Batch`] as `x`.
    ///
    /// # Errors
    /// If the lengths differ, there is no row of positive weight, or an entry is
    /// missing, not finite or past 1e100.
    pub fn from_rows(
        x: impl AsBatch,
        y: impl AsRow,
        ids: impl IntoIterator<Item: Into<TaskId>>,
    ) -> Result<Self> {
        let x = x.as_batch()?;
        x.require_complete(x.dimension())?;
        x.require_dense_room()?;
        let y = column_of(&y, "targets", x.len())?;
        let ids = collect_ids(ids, x.len())?;
        let mut index = TaskIndex::default();
        let mut order: Vec<(usize, usize)> = (0..x.len())
            .filter(|&i| x.weight(i) > 0.0)
            .map(|i| (index.insert(&ids[i]), i))
            .collect();
        ensure::at_least("rows of positive weight", 1, order.len())?;
        order.sort_unstable();
        let starts = (0..=index.ids().len())
            .map(|task| order.partition_point(|&(other, _)| other < task))
            .collect();
        let origins: Vec<usize> = order.into_iter().map(|(_, i)| i).collect();
        let (rows, y) = (OwnedBatch::gather(x, &origins), y.select(Axis(0), &origins));
        Ok(Self { origins, ..Self::assemble(rows, y, starts, index) })
    }

    /// From a table of named columns, n targets and n ids. The tasks keep the [`Schema`] that is
    /// learned from its rows of positive weight.
    ///
    /// # Errors
    /// As [`Schema::encode`] and [`from_rows`](Self::from_rows), or if a column has only gaps.
    pub fn from_table(
        table: &Table,
        y: impl AsRow,
        ids: impl IntoIterator<Item: Into<TaskId>>,
    ) -> Result<Self> {
        Self::with_schema(&Schema::learn(table)?, table, y, ids)
    }

    /// From a table that holds the targets and the ids too, in the columns of these names. All other
    /// columns are features. Rows whose target is a gap are left out.
    ///
    /// ```
    /// use subspaces::models::{Table, Tasks};
    ///
    /// let table = Table::new().category("shop", ["a", "a", "b"]).number("units", [3.0, f64::NAN, 5.0]);
    /// let tasks = Tasks::from_columns(&table.number("price", [1.0, 2.0, 3.0]), "units", "shop")?;
    /// assert_eq!((tasks.len(), tasks.rows(), tasks.dimension()), (2, 2, 1));
    /// # Ok::<(), subspaces::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`from_table`](Self::from_table), or if a column is lacking, the targets are texts, or a
    /// row has no id.
    pub fn from_columns(table: &Table, target: &str, id: &str) -> Result<Self> {
        let (features, y, ids) = table.split(target, id)?;
        Self::from_table(&features, y, ids)
    }

    /// As [`from_table`](Self::from_table), under a schema that was learned from these rows and others.
    ///
    /// # Errors
    /// As that.
    pub fn with_schema(
        schema: &Schema,
        table: &Table,
        y: impl AsRow,
        ids: impl IntoIterator<Item: Into<TaskId>>,
    ) -> Result<Self> {
        schema.check()?;
        let tasks = Self::from_rows(schema.encode(table)?, y, ids)?;
        Ok(Self { schema: Some(schema.clone()), ..tasks })
    }

    /// From checked rows that are grouped already.
    pub(crate) fn assemble(
        rows: OwnedBatch,
        y: Array1<f64>,
        starts: Vec<usize>,
        index: TaskIndex,
    ) -> Self {
        let mut extents = vec![0.0; rows.x.ncols()];
        vectorized(
            #[inline(always)]
            || {
                for row in flat(&rows.x).chunks_exact(rows.x.ncols().max(1)) {
                    for (extent, value) in extents.iter_mut().zip(row) {
                        *extent = if value.abs() > *extent { value.abs() } else { *extent };
                    }
                }
            },
        );
        Self { origins: (0..y.len()).collect(), schema: None, rows, y, starts, index, extents }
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
        self.rows.x.ncols()
    }

    /// How the columns became features, if the tasks came from a table.
    pub fn schema(&self) -> Option<&Schema> {
        self.schema.as_ref()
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
        self.subset(|j| if keep(j) { self.range(j).collect() } else { Vec::new() })
    }

    /// Checks that the targets, exposures and trials suit a family, as fitting it does.
    ///
    /// # Errors
    /// [`Error::Entry`] with the first row that does not, numbered as in the input.
    pub fn check(&self, family: Family) -> Result<()> {
        family.check(self.rows.view(), flat(&self.y), |i| self.origins[i])
    }

    /// The past and the future: the latest `ahead` rows of every task that has more go into the
    /// second, and all other rows into the first. Both are in order of time.
    ///
    /// # Errors
    /// If the rows have no [times](Batch::with_times), `ahead` is 0, or no task has more rows.
    pub fn split_latest(&self, ahead: usize) -> Result<(Self, Self)> {
        self.split_latest_by(|_| ahead)
    }

    /// As [`split_latest`](Self::split_latest), with a number for each task.
    ///
    /// # Errors
    /// As that.
    pub fn split_latest_by(&self, ahead: impl FnMut(Task<'_>) -> usize) -> Result<(Self, Self)> {
        let times = self.rows.roles.times.as_ref().ok_or(Error::Missing {
            what: "the rows have no times",
            alternative: "give them through the `Table` or the `Batch`",
        })?;
        let ahead: Vec<usize> = self.iter().map(ahead).collect();
        let asked = || self.iter().zip(&ahead).filter(|(_, ahead)| **ahead > 0);
        ensure::at_least("rows ahead", 1, asked().count())?;
        if let Some((longest, ahead)) =
            asked().max_by_key(|(task, ahead)| (task.rows() > **ahead, task.rows()))
        {
            ensure::at_least("rows in the longest task", ahead.saturating_add(1), longest.rows())?;
        }
        let all = self.pooled();
        let split = |j: usize| {
            // Rows of one time are ordered by their contents, but with no regard to their size.
            let mut rows: Vec<usize> = self.range(j).collect();
            rows.sort_by(|&a, &b| {
                times[a].total_cmp(&times[b]).then_with(|| all.digest(a).cmp(&all.digest(b)))
            });
            let future =
                rows.split_off(rows.len() - if rows.len() > ahead[j] { ahead[j] } else { 0 });
            (rows, future)
        };
        Ok((self.subset(|j| split(j).0)?, self.subset(|j| split(j).1)?))
    }

    /// A copy of the rows that `rows_of` picks from each task. A task with none is left out.
    fn subset(&self, mut rows_of: impl FnMut(usize) -> Vec<usize>) -> Result<Self> {
        let (mut rows, mut starts, mut index) = (Vec::new(), vec![0], TaskIndex::default());
        for j in 0..self.len() {
            rows.extend(rows_of(j));
            if starts.last() != Some(&rows.len()) {
                starts.push(rows.len());
                index.insert(&self.ids()[j]);
            }
        }
        ensure::at_least("tasks", 1, index.ids().len())?;
        let (x, y) = (OwnedBatch::gather(self.rows.view(), &rows), self.y.select(Axis(0), &rows));
        Ok(Self {
            origins: rows.iter().map(|&i| self.origins[i]).collect(),
            schema: self.schema.clone(),
            ..Self::assemble(x, y, starts, index)
        })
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
        Task { id, tasks: self, first: rows.start, count: rows.len() }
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

/// Leaves out the rows and the ids.
impl std::fmt::Debug for Tasks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tasks")
            .field("tasks", &self.len())
            .field("rows", &self.rows())
            .field("dimension", &self.dimension())
            .finish_non_exhaustive()
    }
}

/// A view of one task's rows.
///
/// ```
/// use subspaces::models::Tasks;
///
/// let tasks = Tasks::from_rows(&[[1.0], [2.0], [3.0]], &[10.0, 20.0, 30.0], ["a", "b", "a"])?;
/// let task = tasks.get("a").unwrap();
/// assert_eq!((task.rows(), task.y().to_vec()), (2, vec![10.0, 30.0]));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Task<'a> {
    id: &'a TaskId,
    tasks: &'a Tasks,
    first: usize,
    count: usize,
}

impl<'a> Task<'a> {
    /// Its id.
    pub fn id(&self) -> &'a TaskId {
        self.id
    }

    /// The number of its rows, at least 1.
    pub fn rows(&self) -> usize {
        self.count
    }

    /// Its features, a row for each sample.
    pub fn x(&self) -> ArrayView2<'a, f64> {
        self.tasks.rows.x.slice(s![self.range(), ..])
    }

    /// Its targets.
    pub fn y(&self) -> ArrayView1<'a, f64> {
        self.targets().into()
    }

    /// Its rows' weights, all positive, if any were given.
    pub fn weights(&self) -> Option<ArrayView1<'a, f64>> {
        self.tasks.rows.weights.as_ref().map(|weights| weights.slice(s![self.range()]))
    }

    /// Its rows' times, if any were given.
    pub fn times(&self) -> Option<ArrayView1<'a, f64>> {
        self.tasks.rows.roles.times.as_ref().map(|times| times[self.range()].into())
    }

    /// Its features with their weights, and whatever else travels with them.
    pub fn batch(&self) -> Batch<'a> {
        self.tasks.rows.slice(self.range())
    }

    fn range(&self) -> Range<usize> {
        self.first..self.first + self.count
    }

    pub(crate) fn targets(&self) -> &'a [f64] {
        &flat(&self.tasks.y)[self.range()]
    }

    pub(crate) fn weight(&self, i: usize) -> f64 {
        self.tasks.rows.weights.as_ref().map_or(1.0, |weights| weights[self.first + i])
    }

    pub(crate) fn row(&self, i: usize) -> &'a [f64] {
        let d = self.tasks.dimension();
        &flat(&self.tasks.rows.x)[(self.first + i) * d..][..d]
    }

    /// Where row `i` stood in the user's input.
    pub(crate) fn origin(&self, i: usize) -> usize {
        self.tasks.origins[self.first + i]
    }

    /// A number that depends on a row's contents alone, to break ties by.
    pub(crate) fn digest(&self, i: usize) -> u64 {
        let roles = self.batch().roles;
        let extras = [Some(roles.size(i)), roles.time(i)];
        let own =
            [self.targets()[i], self.weight(i)].into_iter().chain(extras.into_iter().flatten());
        let bits = own.chain(self.row(i).iter().copied()).map(f64::to_bits);
        let levels = (0..roles.groupings()).map(|grouping| roles.level(i, grouping));
        bits.chain(levels)
            .fold(0, |digest, bits| SplitMix64::seed_from_u64(digest ^ bits).next_u64())
    }
}

impl std::fmt::Debug for Task<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Task");
        fields.field("id", self.id).field("rows", &self.count).finish_non_exhaustive()
    }
}

//! Many checked rows.

use std::ops::Range;

use ndarray::{Array2, ArrayBase, ArrayRef2, ArrayView1, ArrayView2, CowArray, Data, Ix2};
use pulp::bytemuck::{Pod, pod_align_to};

use super::entries::Entries;
use super::roles::RoleViews;
use super::row::{AsRow, INCOMPLETE, Row, SPARSE_GAPS, Unchecked, WEIGHTS_AND_SDS, check_sd};
use super::values::{Element, Floats, Values};
use crate::centering::WeightedSparse;
use crate::control::Budget;
use crate::error::{Result, ensure};
use crate::linalg::SparseMatrix;
use crate::linalg::kernels::flat_mut;

/// A checked view of many rows, with their weights, gaps and entry weights.
///
/// Most calls take a plain matrix in its place; see [`AsBatch`]. The limits are those of [`Row`].
///
/// ```
/// use subspaces::geometry::Batch;
///
/// let x = [[1.0, 2.0], [3.0, f64::NAN]];
/// let batch = Batch::with_gaps(&x)?.with_weights(&[1.0, 0.5])?;
/// let energies: Vec<f64> = batch.rows().map(|row| row.energy()).collect();
/// assert_eq!(energies, [5.0, 4.5]);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    table: Entries<'a>,
    weights: Weights<'a>,
    entry_weights: Option<Entries<'a>>,
    /// Whether `entry_weights` holds error bars.
    sds: bool,
    gaps: bool,
    single: bool,
    pub(crate) roles: RoleViews<'a>,
}

impl<'a> Batch<'a> {
    /// Rows with no gaps.
    ///
    /// # Errors
    /// [`Error::Entry`](crate::Error::Entry) for NaN, infinity or an entry past 1e100, and
    /// [`Error::RowWidth`](crate::Error::RowWidth) for nested rows of unequal width. Both name the row.
    pub fn new(rows: &'a (impl AsBatch + ?Sized)) -> Result<Self> {
        rows.unchecked().0.checked(false)
    }

    /// Rows in which NaN means a missing entry.
    ///
    /// # Errors
    /// As [`Batch::new`], but for NaN. Sparse rows are refused: their absent entries are zeros.
    pub fn with_gaps(rows: &'a (impl AsBatch + ?Sized)) -> Result<Self> {
        let rows = rows.unchecked().0;
        if rows.is_sparse() { Err(SPARSE_GAPS) } else { rows.checked(true) }
    }

    fn checked(self, allow_gaps: bool) -> Result<Self> {
        let mut gaps = false;
        if !self.table.plainly_in_range() {
            self.table.each_row(|i, row| {
                row.check(i, allow_gaps || self.gaps).map(|found| gaps |= found)
            })?;
        }
        Ok(Self { gaps, ..self })
    }

    fn plain(table: Entries<'a>) -> Self {
        Self {
            table,
            weights: Weights::Same(1.0),
            entry_weights: None,
            sds: false,
            gaps: false,
            single: false,
            roles: RoleViews::default(),
        }
    }

    pub(super) fn of_sparse(matrix: &'a SparseMatrix) -> Self {
        Self::plain(Entries::Sparse(matrix))
    }

    /// Rows and weights that were checked before.
    pub(crate) fn trusted(rows: ArrayView2<'a, f64>, weights: Option<ArrayView1<'a, f64>>) -> Self {
        let weights =
            weights.map_or(Weights::Same(1.0), |weights| Weights::Each(Values::F64(weights)));
        Self { weights, ..Self::plain(Entries::Matrix(Floats::F64(rows))) }
    }

    /// Gives each row a weight.
    ///
    /// # Errors
    /// If their number is wrong, or one is not from 0 to 1e30.
    pub fn with_weights(self, weights: &'a (impl AsRow + ?Sized)) -> Result<Self> {
        let weights = weights.unchecked().0.values;
        ensure::length("weights", self.len(), weights.len())?;
        weights.check_weights(|i| (i, 0))?;
        Ok(Self { weights: Weights::Each(weights), ..self })
    }

    /// Gives each entry a weight.
    ///
    /// # Errors
    /// If their shape is wrong, one is not from 0 to 1e30, or the entries have error bars.
    pub fn with_entry_weights(self, weights: &'a (impl AsBatch + ?Sized)) -> Result<Self> {
        if self.sds {
            return Err(WEIGHTS_AND_SDS);
        }
        let weights = weights.unchecked().0.table;
        ensure::length("rows of entry weights", self.len(), weights.shape().0)?;
        ensure::length("columns of entry weights", self.dimension(), weights.shape().1)?;
        weights.each_row(|i, row| row.check_weights(|j| (i, j)))?;
        Ok(Self { entry_weights: Some(weights), ..self })
    }

    /// Gives each entry an error bar: the standard deviation of its measurement, in its own units.
    /// Those of gaps are not read.
    ///
    /// [`Completion`](crate::completion::Completion) and [`Pca`](crate::online::Pca) add the squared
    /// bar to the noise that they know of. To all else, it is an entry weight of 1 / sd^2.
    ///
    /// # Errors
    /// If their shape is wrong, the entries have weights, or a bar is not from 1e-100 to 1e100 or
    /// is below 1e-50 of its entry.
    pub fn with_sds(self, sds: &'a (impl AsBatch + ?Sized)) -> Result<Self> {
        if self.entry_weights.is_some() && !self.sds {
            return Err(WEIGHTS_AND_SDS);
        }
        let sds = sds.unchecked().0.table;
        ensure::length("rows of error bars", self.len(), sds.shape().0)?;
        ensure::length("columns of error bars", self.dimension(), sds.shape().1)?;
        sds.each_row(|i, sds| {
            let values = self.table.row(i);
            (0..sds.len()).try_for_each(|j| check_sd(values.get(j), sds.get(j), (i, j)))
        })?;
        Ok(Self { entry_weights: Some(sds), sds: true, ..self })
    }

    /// Lets large products with these rows be taken in `f32`, which is up to twice as fast. Blocks
    /// of rows are centred in `f64`, multiplied in `f32`, and added in `f64`.
    ///
    /// [`Covariance`](crate::online::Covariance) and `transform` make use of it, for dense rows of
    /// either type. A variance is then off by about 1e-7 of the largest, and a coordinate by about
    /// 1e-7 of its centred row's length. Entries too large or small for `f32` stay in `f64`.
    ///
    /// ```
    /// use subspaces::{online::Covariance, prelude::*};
    ///
    /// let images = subspaces::ndarray::Array2::from_shape_fn((500, 64), |(i, j)| ((i * j) % 17) as f32);
    /// let rows = Batch::new(&images)?.in_single_precision();
    /// let mut sketch = Covariance::new(64)?;
    /// sketch.update(rows)?;
    /// assert_eq!(sketch.pca(5)?.transform(rows)?.dim(), (500, 5));
    /// # Ok::<(), subspaces::Error>(())
    /// ```
    #[must_use]
    pub fn in_single_precision(self) -> Self {
        Self { single: true, ..self }
    }

    pub(crate) fn is_single(&self) -> bool {
        self.single
    }

    pub(crate) fn is_sparse(&self) -> bool {
        matches!(self.table, Entries::Sparse(_) | Entries::One(Values::Sparse(_)))
    }

    /// Some of the rows with their weights, if they are sparse and complete.
    pub(crate) fn sparse(&self, range: Range<usize>) -> Option<WeightedSparse<'a>> {
        let Entries::Sparse(matrix) = self.table else { return None };
        let weights = range.clone().map(|i| self.weight(i)).collect();
        self.is_complete().then_some(WeightedSparse { matrix, range, weights })
    }

    /// Refuses to fill in sparse rows past the default budget. Dense ones are in memory already.
    pub(crate) fn require_dense_room(&self) -> Result<()> {
        let Entries::Sparse(matrix) = self.table else { return Ok(()) };
        Budget::default().admit(
            &[matrix.rows(), matrix.columns],
            "this call makes sparse rows dense, as `Krylov` and the sketches do not",
        )
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.table.shape().0
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of columns.
    pub fn dimension(&self) -> usize {
        self.table.shape().1
    }

    /// Whether no row has gaps or entry weights.
    pub fn is_complete(&self) -> bool {
        !self.gaps && self.entry_weights.is_none()
    }

    /// Row `i`, or `None` past the end.
    pub fn get(&self, i: usize) -> Option<Row<'a>> {
        (i < self.len()).then(|| self.row(i))
    }

    /// The rows, in order.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'a>> + use<'a> {
        let batch = *self;
        (0..self.len()).map(move |i| batch.row(i))
    }

    /// The entries as `f64`, with 0 in each gap.
    pub fn to_array(&self) -> Array2<f64> {
        let mut out = Array2::zeros(self.table.shape());
        for (row, mut out) in self.rows().zip(out.rows_mut()) {
            row.copy_to(flat_mut(&mut out));
        }
        out
    }

    pub(crate) fn row(&self, i: usize) -> Row<'a> {
        let values = self.table.row(i);
        Row {
            values,
            weight: self.weight(i),
            entry_weights: self.entry_weights.map(|weights| weights.row(i)),
            sds: self.sds,
            gaps: self.gaps && !values.in_range(),
            is_standard: false,
        }
    }

    pub(crate) fn weight(&self, i: usize) -> f64 {
        match self.weights {
            Weights::Same(weight) => weight,
            Weights::Each(weights) => weights.get(i),
        }
    }

    /// The memory of these rows, only to be fetched ahead; or nothing unless they are consecutive.
    pub(crate) fn memory(&self, rows: Range<usize>) -> &'a [f64] {
        fn of<T: Pod>(all: Option<&[T]>, entries: Range<usize>) -> &[f64] {
            all.map_or(&[], |all| {
                pod_align_to(&all[entries.start.min(all.len())..entries.end.min(all.len())]).1
            })
        }
        let entries = rows.start * self.dimension()..rows.end * self.dimension();
        match self.table {
            Entries::Matrix(Floats::F64(view)) => of(view.to_slice(), entries),
            Entries::Matrix(Floats::F32(view)) => of(view.to_slice(), entries),
            _ => &[],
        }
    }

    /// The [`memory`](Self::memory) of all rows from `first` on.
    pub(crate) fn memory_from(&self, first: usize) -> &'a [f64] {
        self.memory(first..self.len())
    }

    /// The entries of complete rows, borrowed if they are an `f64` array already.
    pub(crate) fn matrix(&self) -> Result<CowArray<'a, f64, Ix2>> {
        self.require_complete(self.dimension())?;
        self.require_dense_room()?;
        Ok(match self.table {
            Entries::Matrix(Floats::F64(view)) => view.into(),
            _ => self.to_array().into(),
        })
    }

    /// An empty list of rows has no width, so it fits any.
    pub(crate) fn require_dimension(&self, dimension: usize) -> Result<()> {
        if self.table.shape() == (0, 0) {
            return Ok(());
        }
        ensure::length("columns", dimension, self.dimension())
    }

    pub(crate) fn require_complete(&self, dimension: usize) -> Result<()> {
        self.require_dimension(dimension)?;
        if self.is_complete() { Ok(()) } else { Err(INCOMPLETE) }
    }

    /// A row of `width` results for each row.
    pub(crate) fn map_rows(
        &self,
        width: usize,
        mut map: impl FnMut(Row<'a>, &mut [f64]) -> Result<()>,
    ) -> Result<Array2<f64>> {
        let mut out = Array2::zeros((self.len(), width));
        for (row, mut out) in self.rows().zip(out.rows_mut()) {
            map(row, flat_mut(&mut out))?;
        }
        ensure::finite("a result overflowed; rescale the data", &out)?;
        Ok(out)
    }
}

/// A batch of one row.
impl<'a> From<Row<'a>> for Batch<'a> {
    fn from(row: Row<'a>) -> Self {
        let weights = Weights::Same(row.weight);
        Self {
            table: Entries::One(row.values),
            weights,
            entry_weights: row.entry_weights.map(Entries::One),
            sds: row.sds,
            gaps: row.gaps,
            single: false,
            roles: RoleViews::default(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Weights<'a> {
    Same(f64),
    Each(Values<'a>),
}

/// What can be passed as many rows: a two-dimensional array of any layout, a slice or `Vec` of
/// `Vec`s or of fixed arrays, or nested fixed arrays, of `f64` or `f32`; a [`Batch`]; or a
/// [`SparseBatch`](super::SparseBatch). The trait is sealed.
///
/// ```
/// use subspaces::{geometry::AsBatch, ndarray::array};
///
/// let by_columns = array![[1.0, 3.0], [2.0, 4.0]];
/// let nested = vec![vec![1.0_f32, 2.0], vec![3.0, 4.0]];
/// assert_eq!(by_columns.t().as_batch()?.to_array(), nested.as_batch()?.to_array());
/// # Ok::<(), subspaces::Error>(())
/// ```
pub trait AsBatch {
    #[doc(hidden)]
    fn unchecked(&self) -> Unchecked<Batch<'_>>;

    /// The checked view.
    ///
    /// # Errors
    /// As [`Batch::new`].
    fn as_batch(&self) -> Result<Batch<'_>> {
        Batch::new(self)
    }
}

macro_rules! as_batch {
    ($([$($generics:tt)*] $source:ty, |$this:ident| $table:expr;)+) => {$(
        impl<T: Element, $($generics)*> AsBatch for $source {
            fn unchecked(&self) -> Unchecked<Batch<'_>> {
                let $this = self;
                Unchecked(Batch::plain($table))
            }
        }
    )+};
}
as_batch! {
    [] ArrayRef2<T>, |rows| Entries::Matrix(T::matrix(rows.view()));
    [S: Data<Elem = T>] ArrayBase<S, Ix2, T>, |rows| Entries::Matrix(T::matrix(rows.view()));
    [const N: usize] [[T; N]], |rows| Entries::Matrix(T::matrix(ndarray::aview2(rows)));
    [const N: usize] Vec<[T; N]>, |rows| Entries::Matrix(T::matrix(ndarray::aview2(rows)));
    [const N: usize, const M: usize] [[T; N]; M], |rows| Entries::Matrix(T::matrix(ndarray::aview2(rows)));
    [] [Vec<T>], |rows| Entries::Nested(T::nested(rows));
    [] Vec<Vec<T>>, |rows| Entries::Nested(T::nested(rows));
}

impl AsBatch for Batch<'_> {
    fn unchecked(&self) -> Unchecked<Batch<'_>> {
        Unchecked(*self)
    }

    fn as_batch(&self) -> Result<Batch<'_>> {
        Ok(*self)
    }
}

impl<T: AsBatch + ?Sized> AsBatch for &T {
    fn unchecked(&self) -> Unchecked<Batch<'_>> {
        T::unchecked(self)
    }

    fn as_batch(&self) -> Result<Batch<'_>> {
        T::as_batch(self)
    }
}

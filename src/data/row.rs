//! One checked row.

use ndarray::{Array1, ArrayBase, ArrayRef1, Data, Ix1};

use super::values::{ALLOWED_WEIGHT, Element, LARGEST_WEIGHT, Values};
use crate::error::{Error, Result, ensure};
use crate::linalg::{SparseRow, kernels};

/// A checked view of one row, with its weight, its gaps and its entries' weights.
///
/// Most calls take a plain array, slice or `Vec` in its place; see [`AsRow`]. Make one to mark
/// gaps or add weights. Entries are at most 1e100 in magnitude, and weights from 0 to 1e30.
/// A weight multiplies a squared residual, and a gap is an entry of weight 0.
///
/// ```
/// use subspaces::geometry::Row;
///
/// let values = [1.0, f64::NAN, 3.0];
/// assert!(Row::new(&values).is_err());
/// let row = Row::with_gaps(&values)?.with_weight(2.0)?;
/// assert_eq!((row.get(1), row.observed(), row.energy()), (None, 2, 20.0));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub(crate) values: Values<'a>,
    pub(super) weight: f64,
    pub(super) entry_weights: Option<Values<'a>>,
    /// Whether `entry_weights` holds error bars.
    pub(super) sds: bool,
    pub(super) gaps: bool,
    /// Whether the crate has put it in standard units.
    pub(crate) is_standard: bool,
}

impl<'a> Row<'a> {
    /// A row with no gaps.
    ///
    /// # Errors
    /// [`Error::Entry`] for NaN, infinity or an entry past 1e100.
    pub fn new(values: &'a (impl AsRow + ?Sized)) -> Result<Self> {
        values.unchecked().0.checked(false)
    }

    /// A row in which NaN means a missing entry.
    ///
    /// # Errors
    /// [`Error::Entry`] for infinity or an entry past 1e100. A sparse row is refused: its absent
    /// entries are zeros.
    pub fn with_gaps(values: &'a (impl AsRow + ?Sized)) -> Result<Self> {
        let row = values.unchecked().0;
        if matches!(row.values, Values::Sparse(_)) { Err(SPARSE_GAPS) } else { row.checked(true) }
    }

    fn checked(self, gaps: bool) -> Result<Self> {
        Ok(Self { gaps: self.values.check(0, gaps || self.gaps)?, ..self })
    }

    pub(super) fn plain(values: Values<'a>) -> Self {
        Self {
            values,
            weight: 1.0,
            entry_weights: None,
            sds: false,
            gaps: false,
            is_standard: false,
        }
    }

    /// A row of numbers that the crate computed, and knows to be finite.
    pub(crate) fn trusted(values: &'a [f64]) -> Self {
        Self::plain(Values::F64(values.into()))
    }

    /// Gives the whole row a weight.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] unless it is from 0 to 1e30.
    pub fn with_weight(self, weight: f64) -> Result<Self> {
        ensure::range(
            "the row's weight",
            weight,
            (0.0..=LARGEST_WEIGHT).contains(&weight),
            ALLOWED_WEIGHT,
        )?;
        Ok(Self { weight, ..self })
    }

    /// Gives each entry a weight, which the row's own weight multiplies.
    ///
    /// # Errors
    /// If their number is wrong, one is not from 0 to 1e30, or the entries have error bars.
    pub fn with_entry_weights(self, weights: &'a (impl AsRow + ?Sized)) -> Result<Self> {
        if self.sds {
            return Err(WEIGHTS_AND_SDS);
        }
        let weights = weights.unchecked().0.values;
        ensure::length("entry weights", self.dimension(), weights.len())?;
        weights.check_weights(|j| (0, j))?;
        Ok(Self { entry_weights: Some(weights), ..self })
    }

    /// Gives each entry an error bar, as [`Batch::with_sds`](super::Batch::with_sds) does.
    ///
    /// # Errors
    /// As that.
    pub fn with_sds(self, sds: &'a (impl AsRow + ?Sized)) -> Result<Self> {
        if self.entry_weights.is_some() && !self.sds {
            return Err(WEIGHTS_AND_SDS);
        }
        let sds = sds.unchecked().0.values;
        ensure::length("error bars", self.dimension(), sds.len())?;
        (0..sds.len()).try_for_each(|j| check_sd(self.values.get(j), sds.get(j), (0, j)))?;
        Ok(Self { entry_weights: Some(sds), sds: true, ..self })
    }

    /// Entry `j`'s error bar, if the row has them.
    pub(crate) fn sd_of(&self, j: usize) -> Option<f64> {
        self.entry_weights.filter(|_| self.sds).map(|sds| sds.get(j))
    }

    /// The number of entries, missing ones included.
    pub fn dimension(&self) -> usize {
        self.values.len()
    }

    /// Entry `j`, or `None` if it is missing or past the end.
    pub fn get(&self, j: usize) -> Option<f64> {
        (j < self.dimension()).then(|| self.values.get(j)).filter(|value| !value.is_nan())
    }

    /// The weight of the whole row; 1 unless given.
    pub fn weight(&self) -> f64 {
        self.weight
    }

    /// All that multiplies entry `j`'s squared residual: the row's weight times the entry's, and
    /// 0 in a gap.
    pub fn weight_of(&self, j: usize) -> f64 {
        let own = |all: Values<'_>| if self.sds { all.get(j).powi(-2) } else { all.get(j) };
        self.get(j).map_or(0.0, |_| self.weight * self.entry_weights.map_or(1.0, own))
    }

    /// Whether it has neither gaps nor entry weights.
    pub fn is_complete(&self) -> bool {
        !self.gaps && self.entry_weights.is_none()
    }

    /// How many entries are present and have a positive weight.
    pub fn observed(&self) -> usize {
        (0..self.dimension()).filter(|&j| self.weight_of(j) > 0.0).count()
    }

    /// The weighted sum of the squared entries: the loss of the subspace of rank 0.
    pub fn energy(&self) -> f64 {
        match self.as_slice().or(self.as_sparse().map(|row| row.values)) {
            Some(values) => self.weight * kernels::square(values),
            None => (0..self.dimension())
                .map(|j| self.weight_of(j) * self.get(j).unwrap_or(0.0).powi(2))
                .sum(),
        }
    }

    /// The entries as `f64`, with 0 in each gap.
    pub fn to_array(&self) -> Array1<f64> {
        self.to_vec().into()
    }

    pub(crate) fn to_vec(self) -> Vec<f64> {
        let mut out = vec![0.0; self.dimension()];
        self.copy_to(&mut out);
        out
    }

    /// Visits each entry that is neither a gap nor absent from a sparse row.
    pub(crate) fn for_each_held(&self, mut visit: impl FnMut(usize, f64)) {
        match self.values {
            Values::Sparse(row) => row.entries().for_each(|(j, value)| visit(j, value)),
            _ => (0..self.dimension()).for_each(|j| _ = self.get(j).map(|value| visit(j, value))),
        }
    }

    /// The entries in place, for a complete `f64` row that is dense in memory.
    pub(crate) fn as_slice(&self) -> Option<&'a [f64]> {
        match self.values {
            Values::F64(view) if self.is_complete() => view.to_slice(),
            _ => None,
        }
    }

    /// The non-zeros of a complete sparse row.
    pub(crate) fn as_sparse(&self) -> Option<SparseRow<'a>> {
        match self.values {
            Values::Sparse(row) if self.is_complete() => Some(row),
            _ => None,
        }
    }

    pub(crate) fn copy_to(&self, out: &mut [f64]) {
        self.copy_columns_to(0, out);
    }

    /// Fills `out` with the entries from column `first` on, with 0 in each gap.
    pub(crate) fn copy_columns_to(&self, first: usize, out: &mut [f64]) {
        self.values.write(first, out);
        if self.gaps {
            out.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = 0.0);
        }
    }

    /// The largest weight, and each entry's as a share of it.
    pub(crate) fn relative_weights(&self) -> (f64, Vec<f64>) {
        let mut weights: Vec<f64> = (0..self.dimension()).map(|j| self.weight_of(j)).collect();
        let largest = crate::linalg::max_abs(&weights);
        weights.iter_mut().filter(|weight| **weight > 0.0).for_each(|weight| *weight /= largest);
        (largest, weights)
    }

    /// Other entries under the same weights, with NaN in any gaps.
    pub(crate) fn with_values<'b>(&self, values: &'b [f64]) -> Row<'b>
    where
        'a: 'b,
    {
        Row {
            values: Values::F64(values.into()),
            gaps: values.iter().any(|value| value.is_nan()),
            ..*self
        }
    }

    /// The row under a weight that the crate computed.
    pub(crate) fn weighing(self, weight: f64) -> Self {
        Self { weight, ..self }
    }

    pub(crate) fn require_dimension(&self, dimension: usize) -> Result<()> {
        ensure::length("entries in the row", dimension, self.dimension())
    }

    pub(crate) fn require_complete(&self) -> Result<()> {
        if self.is_complete() { Ok(()) } else { Err(INCOMPLETE) }
    }
}

pub(super) const INCOMPLETE: Error = Error::Unsupported {
    what: "this call takes no missing entries or entry weights",
    alternative: "fill the gaps first, or use `Completion` or an online learner",
};

pub(super) const SPARSE_GAPS: Error = Error::Unsupported {
    what: "the absent entries of sparse rows are zeros, not gaps",
    alternative: "pass them to `Completion`, which takes them as unknown, or use dense rows with NaN",
};

pub(super) const WEIGHTS_AND_SDS: Error = Error::Conflict {
    what: "the entries have both weights and error bars",
    alternative: "divide each bar by the root of its weight",
};

/// Checks the error bar of a value, unless that is a gap. The limits keep weighted squares in range.
pub(crate) fn check_sd(value: f64, sd: f64, (row, column): (usize, usize)) -> Result<()> {
    let allowed = match sd {
        _ if value.is_nan() => return Ok(()),
        _ if !(1e-100..=ensure::LARGEST).contains(&sd) => "positive, from 1e-100 to 1e100",
        _ if value.abs() > 1e50 * sd => "at least 1e-50 of its value",
        _ => return Ok(()),
    };
    Err(Error::Entry { what: "error bars", row, column, value: sd, allowed })
}

/// A list with one checked number for each of `rows` rows.
pub(crate) fn column_of(
    values: &(impl AsRow + ?Sized),
    what: &'static str,
    rows: usize,
) -> Result<Array1<f64>> {
    let list = Row::new(values).map_err(|error| match error {
        Error::Entry { column, value, .. } => Error::Entry {
            what,
            row: column,
            column: 0,
            value,
            allowed: "finite and at most 1e100 in magnitude",
        },
        other => other,
    })?;
    if list.weight != 1.0 {
        return Err(Error::Unsupported {
            what: "this list takes no weight",
            alternative: "give row weights with the features, through a `Batch`",
        });
    }
    list.require_complete()?;
    ensure::length(what, rows, list.dimension())?;
    Ok(list.to_array())
}

/// A view that has not been checked. Public in name only, which seals [`AsRow`].
#[derive(Debug)]
pub struct Unchecked<T>(pub(crate) T);

impl Unchecked<Row<'_>> {
    /// Unlike [`Row::to_array`], this keeps the NaN of a gap, for the caller to refuse.
    pub(crate) fn into_array(self) -> Array1<f64> {
        Array1::from_shape_fn(self.0.dimension(), |j| self.0.values.get(j))
    }
}

/// What can be passed as a row: a one-dimensional array of any layout, a slice, a `Vec` or a
/// fixed array, of `f64` or `f32`, or a [`Row`]. The trait is sealed.
///
/// ```
/// use subspaces::{geometry::AsRow, ndarray::array};
///
/// assert_eq!([3.0, 4.0].as_row()?.energy(), 25.0);
/// assert_eq!(array![[3.0, 0.0], [4.0, 0.0]].column(0).as_row()?.energy(), 25.0);
/// assert!(vec![3.0, f64::NAN].as_row().is_err());
/// # Ok::<(), subspaces::Error>(())
/// ```
pub trait AsRow {
    #[doc(hidden)]
    fn unchecked(&self) -> Unchecked<Row<'_>>;

    /// The checked view.
    ///
    /// # Errors
    /// As [`Row::new`].
    fn as_row(&self) -> Result<Row<'_>> {
        Row::new(self)
    }
}

macro_rules! as_row {
    ($([$($generics:tt)*] $source:ty, |$this:ident| $view:expr;)+) => {$(
        impl<T: Element, $($generics)*> AsRow for $source {
            fn unchecked(&self) -> Unchecked<Row<'_>> {
                let $this = self;
                Unchecked(Row::plain(T::row($view)))
            }
        }
    )+};
}
as_row! {
    [] [T], |values| values.into();
    [] Vec<T>, |values| values.as_slice().into();
    [const N: usize] [T; N], |values| values.as_slice().into();
    [] ArrayRef1<T>, |values| values.view();
    [S: Data<Elem = T>] ArrayBase<S, Ix1, T>, |values| values.view();
}

impl AsRow for Row<'_> {
    fn unchecked(&self) -> Unchecked<Row<'_>> {
        Unchecked(*self)
    }

    fn as_row(&self) -> Result<Row<'_>> {
        Ok(*self)
    }
}

impl<T: AsRow + ?Sized> AsRow for &T {
    fn unchecked(&self) -> Unchecked<Row<'_>> {
        T::unchecked(self)
    }

    fn as_row(&self) -> Result<Row<'_>> {
        T::as_row(self)
    }
}

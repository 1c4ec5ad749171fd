//! Unchecked numbers of either float type, and their checks.

use ndarray::{ArrayBase, ArrayView1, ArrayView2, Ix1, ViewRepr};

use crate::error::{Error, Result, ensure};
use crate::linalg::kernels::vectorized;

/// With entries up to 1e100, weighted sums of squares then stay far from overflow.
pub(super) const LARGEST_WEIGHT: f64 = 1e30;
pub(super) const ALLOWED_WEIGHT: &str = "from 0 to 1e30";

/// A view of either float type. Public in name only, for the sealed trait.
#[derive(Clone, Copy, Debug)]
pub enum Floats<Double, Single> {
    F64(Double),
    F32(Single),
}

/// `ArrayView` spelled out: the alias leaves its element type to a projection, which would stop
/// a view's lifetime from shrinking.
pub(super) type View<'a, T, D> = ArrayBase<ViewRepr<&'a T>, D, T>;

pub(super) type Values<'a> = Floats<View<'a, f64, Ix1>, View<'a, f32, Ix1>>;

pub trait Sealed: Sized + 'static {
    fn row(view: ArrayView1<'_, Self>) -> Values<'_>;
    fn matrix(view: ArrayView2<'_, Self>) -> Floats<ArrayView2<'_, f64>, ArrayView2<'_, f32>>;
    fn nested(rows: &[Vec<Self>]) -> Floats<&[Vec<f64>], &[Vec<f32>]>;
}

/// The number types that input may have: `f64` and `f32`. Arithmetic is always `f64`.
pub trait Element: Sealed {}

macro_rules! element {
    ($float:ty, $variant:ident) => {
        impl Element for $float {}

        impl Sealed for $float {
            fn row(view: ArrayView1<'_, Self>) -> Values<'_> {
                Floats::$variant(view)
            }

            fn matrix(
                view: ArrayView2<'_, Self>,
            ) -> Floats<ArrayView2<'_, f64>, ArrayView2<'_, f32>> {
                Floats::$variant(view)
            }

            fn nested(rows: &[Vec<Self>]) -> Floats<&[Vec<f64>], &[Vec<f32>]> {
                Floats::$variant(rows)
            }
        }
    };
}
element!(f64, F64);
element!(f32, F32);

pub(super) fn widen<T: Copy + Into<f64>>(view: ArrayView1<'_, T>, out: &mut [f64]) {
    match view.as_slice() {
        Some(values) => vectorized(
            #[inline(always)]
            || out.iter_mut().zip(values).for_each(|(out, &value)| *out = value.into()),
        ),
        None => out.iter_mut().zip(view).for_each(|(out, &value)| *out = value.into()),
    }
}

fn all_in_range<T: Copy + Into<f64>>(view: ArrayView1<'_, T>) -> bool {
    match view.as_slice() {
        Some(values) => vectorized(
            #[inline(always)]
            || {
                values
                    .iter()
                    .fold(true, |all, &value| all & (value.into().abs() <= ensure::LARGEST))
            },
        ),
        None => view.iter().all(|&value| value.into().abs() <= ensure::LARGEST),
    }
}

impl Values<'_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::F64(view) => view.len(),
            Self::F32(view) => view.len(),
        }
    }

    pub(super) fn get(&self, j: usize) -> f64 {
        match self {
            Self::F64(view) => view[j],
            Self::F32(view) => f64::from(view[j]),
        }
    }

    pub(super) fn in_range(&self) -> bool {
        match *self {
            Self::F64(view) => all_in_range(view),
            Self::F32(view) => all_in_range(view),
        }
    }

    /// Checks the entries of row number `row`, and says whether any is missing.
    pub(super) fn check(&self, row: usize, gaps: bool) -> Result<bool> {
        if self.in_range() {
            return Ok(false);
        }
        for column in 0..self.len() {
            let value = self.get(column);
            let allowed = match (value.is_nan(), gaps) {
                (true, false) => "a number (NaN marks a gap only through `with_gaps`)",
                (false, _) if value.abs() > ensure::LARGEST => {
                    "finite and at most 1e100 in magnitude"
                }
                _ => continue,
            };
            return Err(Error::Entry { what: "data", row, column, value, allowed });
        }
        Ok(true)
    }

    /// Checks the entries as weights. `place` gives an entry's row and column.
    pub(super) fn check_weights(&self, place: impl Fn(usize) -> (usize, usize)) -> Result<()> {
        match (0..self.len()).find(|&j| !(0.0..=LARGEST_WEIGHT).contains(&self.get(j))) {
            None => Ok(()),
            Some(j) => {
                let (row, column) = place(j);
                Err(Error::Entry {
                    what: "weights",
                    row,
                    column,
                    value: self.get(j),
                    allowed: ALLOWED_WEIGHT,
                })
            }
        }
    }
}

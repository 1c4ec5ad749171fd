//! What may be passed as a value, and as cells.

use std::borrow::Cow;

use super::cells::Cells;
use crate::data::AsBatch;
use crate::error::Result;

/// A cell's value: a float or an integer, or a reference to one.
///
/// ```
/// let stars: Vec<u8> = vec![5, 2];
/// assert_eq!(subspaces::completion::Cells::from_triplets([1, 2], [7, 7], &stars)?.len(), 2);
/// # Ok::<(), subspaces::Error>(())
/// ```
pub trait Number: Copy {
    /// As an `f64`.
    fn value(self) -> f64;
}

macro_rules! number {
    ($($kind:ty),+) => {$(
        impl Number for $kind {
            fn value(self) -> f64 {
                self as f64
            }
        }
    )+};
}
number!(f64, f32, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

impl<T: Number> Number for &T {
    fn value(self) -> f64 {
        T::value(*self)
    }
}

/// What can be passed as cells: a reference to [`Cells`], or whatever [`Cells::from_matrix`] takes.
///
/// ```
/// use subspaces::completion::AsCells;
///
/// assert_eq!([[1.0, f64::NAN], [3.0, 4.0]].as_cells()?.len(), 3);
/// # Ok::<(), subspaces::Error>(())
/// ```
pub trait AsCells {
    /// The checked cells.
    ///
    /// # Errors
    /// As [`Cells::from_matrix`].
    fn as_cells(&self) -> Result<Cow<'_, Cells>>;
}

impl AsCells for &Cells {
    fn as_cells(&self) -> Result<Cow<'_, Cells>> {
        Ok(Cow::Borrowed(self))
    }
}

impl<T: AsBatch> AsCells for T {
    fn as_cells(&self) -> Result<Cow<'_, Cells>> {
        Cells::from_matrix(self).map(Cow::Owned)
    }
}

//! What may be passed as cells.

use std::borrow::Cow;

use super::cells::Cells;
use crate::data::AsBatch;
use crate::error::Result;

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

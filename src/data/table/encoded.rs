//! A table as rows of numbers.

use crate::data::{AsBatch, Batch, OwnedBatch, Unchecked};
use crate::error::Result;

/// A [`Table`](crate::models::Table) as its [`Schema`](crate::models::Schema) encodes it. Pass it
/// wherever a call takes rows: its weights, exposures, trials, times and levels go with it.
///
/// ```
/// use subspaces::{models::Table, prelude::*};
///
/// let table = Table::new().category("size", &["large", "small"]);
/// let tasks = Tasks::from_table(&table, &[2.0, 1.0], [0, 0])?;
/// let rows = tasks.schema().unwrap().encode(&Table::new().category("size", &["small", "tiny"]))?;
/// assert_eq!(Batch::new(&rows)?.to_array(), subspaces::ndarray::array![[0.0, 1.0], [0.5, 0.5]]);
/// assert_eq!((rows.unseen()[0].row, &rows.unseen()[0].value[..]), (1, "tiny"));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Encoded {
    pub(super) rows: OwnedBatch,
    pub(super) unseen: Vec<Unseen>,
}

/// A cell unlike any that its column had in training; see [`Encoded::unseen`].
///
/// ```
/// use subspaces::models::{Table, Tasks};
///
/// let table = Table::new().category("channel", &["shop", "web"]);
/// let tasks = Tasks::from_table(&table, &[1.0, 2.0], [1, 1])?;
/// let rows = tasks.schema().unwrap().encode(&Table::new().category("channel", &["web", "app"]))?;
/// let cell = &rows.unseen()[0];
/// assert_eq!((cell.row, &*cell.column, &*cell.value), (1, "channel", "app"));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unseen {
    /// Its row, counted from 0.
    pub row: usize,
    /// Its column's name.
    pub column: String,
    /// The new level, or the empty text for a gap.
    pub value: String,
}

impl Encoded {
    /// The levels that training did not have, and the gaps in columns that had none, column by
    /// column. Each gets its column's average effect.
    pub fn unseen(&self) -> &[Unseen] {
        &self.unseen
    }
}

impl AsBatch for Encoded {
    fn unchecked(&self) -> Unchecked<Batch<'_>> {
        Unchecked(self.rows.view())
    }

    fn as_batch(&self) -> Result<Batch<'_>> {
        Ok(self.rows.view())
    }
}

//! Checked input: rows, batches and their roles, tables and tasks.
//!
//! Users reach these types through `geometry` and `models`.

mod batch;
mod entries;
mod family;
mod owned;
mod roles;
mod row;
mod sparse;
mod table;
mod task_id;
mod tasks;
mod values;
mod with_roles;

pub use batch::{AsBatch, Batch};
pub use family::Family;
pub use row::{AsRow, Row};
pub use sparse::SparseBatch;
pub use table::{Encoded, Schema, Table, Unseen};
pub use task_id::TaskId;
pub use tasks::{Task, Tasks};
pub use values::Element;

pub(crate) use owned::OwnedBatch;
pub(crate) use roles::{LevelKey, NO_LEVEL, is_count};
pub(crate) use row::{Unchecked, check_sd, column_of};
pub(crate) use task_id::{TaskIndex, collect_ids};
pub(crate) use values::Sealed;

//! Checked cells, and the orders in which the sweeps read them.

mod blocks;
mod cells;
mod convert;
mod features;
mod ids;
mod lines;
mod number;
mod reshaping;

pub use cells::{Cell, Cells};
pub use convert::AsCells;
pub use ids::Id;
pub use number::Number;

pub(super) use blocks::{Block, Blocks, cuts};
pub(super) use features::Features;
pub(super) use ids::Ids;
pub(super) use lines::{Entry, Lines, mix};

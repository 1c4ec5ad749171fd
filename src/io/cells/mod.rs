//! What one cell of a table means.

pub mod dates;
mod numbers;
mod words;

pub use numbers::{NoNumber, Notation, has_decoration, is_numeric, unit_of};
pub use words::{is_missing, is_total, likeness, same_name, shown, truth, unquoted, visible};

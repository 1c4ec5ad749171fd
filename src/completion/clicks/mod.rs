//! Clicks: a matrix whose absent cells are weak noes.

mod alternation;
mod choice;
mod fit;
mod settings;

pub use fit::{ClicksFit, ClicksRow};
pub use settings::Clicks;

#[cfg(feature = "serde")]
pub(super) use alternation::Chosen;

//! Low-rank models of a matrix with gaps: ratings, tables with blanks or error bars, and clicks.
//!
//! | to | use |
//! |---|---|
//! | hold a long table, with weights, error bars or features | [`Cells`] |
//! | forecast the unknown cells, with intervals | [`Completion`] |
//! | serve a newcomer, or recommend to a row | [`CompletionFit::adapt`], [`CompletionRow::top`] |
//! | do PCA with gaps, error bars or wild cells, and find its rank | [`CompletionFit::pca`] |
//! | recommend from clicks or purchases, where no one says no | [`Clicks`] |
//!
//! [The guide](crate::guides::completion) has a whole program.

mod clicks;
mod components;
mod engine;
mod estimate;
mod fit;
mod input;
mod peers;
mod ranking;
mod row;
mod settings;
#[cfg(feature = "serde")]
mod stored;
mod units;
mod updating;

pub use clicks::{Clicks, ClicksFit, ClicksRow};
pub use estimate::Estimate;
pub use fit::CompletionFit;
pub use input::{AsCells, Cell, Cells, Id, Number};
pub use row::CompletionRow;
pub use settings::Completion;

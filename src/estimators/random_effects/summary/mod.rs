//! A fit as something to read.

mod contents;
mod curve;
mod terms;
mod text;
mod warning;

pub use contents::{Direction, Summary};
pub use curve::Curve;
pub use terms::{CurveSummary, DriftSummary, FactorSummary, SeasonSummary};
pub(super) use warning::Notes;
pub use warning::Warning;

//! Scoring on rows that a fit has not seen: other tasks', or the future's.

mod cross;
mod forward;
mod naive;
mod score;

pub use cross::{CrossValidation, Validation, evaluate};
pub use forward::{ForwardValidation, Outlook};
pub use score::{Bin, Comparison, Score, TaskScore};

//! What earlier releases wrote, and its migrations.

mod fit;
mod forms;
mod prior;

pub(super) use forms::{FitV1, FitV2, PriorV1, PriorV2};
pub use forms::{PosteriorV1, PosteriorV2};

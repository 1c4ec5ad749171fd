//! The stored forms of priors, posteriors and random effects fits. Those that earlier releases wrote
//! are in [`released`], with their migrations.

mod design;
mod fit;
mod levels;
mod prior;
mod released;
mod task;

pub use released::{PosteriorV1, PosteriorV2};
pub use task::PosteriorV3;

use super::fit::RandomEffectsFit;
use super::prior::Prior;
use crate::saved::serde_via_stored;

serde_via_stored!(
    Prior after [released::PriorV1, released::PriorV2],
    RandomEffectsFit after [released::FitV1, released::FitV2],
);

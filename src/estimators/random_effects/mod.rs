//! One model for tables, made of terms.
//!
//! A row's predictor is its task's own part, coefficients and a path through time, plus parts that all
//! tasks share: the mean, curves, a surface, a season and the levels of groupings. Each folder uses only
//! those above it.
//!
//! | folder | job |
//! |---|---|
//! | [`family`] | a row's Gaussian site, given the other rows; and its forecast |
//! | [`design`] | columns become own features and shared blocks; the target's scale |
//! | [`own`] | one task's posterior, given what is shared |
//! | [`shared`] | the posterior of what is shared, as sums over tasks |
//! | [`evidence`] | the likelihood of the own parameters, fast enough to climb |
//! | [`forecast`] | adapting, updating and forecasting |
//! | [`search`] | the loop over all of those, and the choice of terms |

mod comparison;
mod design;
mod evidence;
mod family;
mod fit;
mod forecast;
mod outliers;
mod own;
mod prior;
mod rows;
mod search;
mod settings;
mod shared;
#[cfg(feature = "serde")]
mod stored;
mod summary;
#[cfg(test)]
mod tests;

pub use comparison::LikelihoodRatio;
pub use design::scale::Scale;
pub use fit::RandomEffectsFit;
pub(super) use forecast::adapted::Adapted;
pub use outliers::Outlier;
pub use own::parameters::Spread;
pub use prior::Prior;
pub use search::selection::Candidate;
pub use settings::RandomEffects;
#[cfg(feature = "serde")]
pub(super) use stored::{PosteriorV1, PosteriorV2, PosteriorV3};
pub use summary::{
    Curve, CurveSummary, Direction, DriftSummary, FactorSummary, SeasonSummary, Summary, Warning,
};

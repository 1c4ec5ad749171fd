//! Learning from many small regression tasks.
//!
//! An [`Estimator`] holds settings. Its `fit` gives a [`Transfer`], whose `adapt` fits a new task
//! from a few rows and gives a [`TaskModel`], which predicts.
//!
//! | estimator | use it |
//! |---|---|
//! | [`RandomEffects`] | by default: no settings, intervals, and a guard against negative transfer |
//! | [`Landscape`] | for the least squares subspace, when tasks have many rows |
//! | [`CrossMoments`] | for one pass over more data than memory holds |
//! | [`MethodOfMoments`] | to follow the paper, or when every task has one row |
//! | [`Alone`], [`Pooled`] | as baselines; [`CrossValidation`] compares any estimator with both |

mod baselines;
mod landscape;
mod moments;
mod optimize;
mod projected_ols;
mod random_effects;
pub mod rates;
#[cfg(feature = "serde")]
mod stored;
mod task_model;
mod traits;
mod transform;
mod validation;

pub use baselines::{Alone, Pooled, PooledFit};
pub use landscape::{ConstraintSet, Factors, Landscape, LandscapeFit, LandscapeObjective, Start};
pub use moments::{
    CrossMomentAccumulator, CrossMoments, MethodOfMoments, MomentAccumulator, MomentsFit,
};
pub use optimize::{Curvature, Minimum, Objective, Optimizer};
pub use projected_ols::ProjectedOls;
pub use random_effects::{Candidate, Prior, RandomEffects, RandomEffectsFit, Spread};
pub use task_model::{Forecast, TaskModel};
pub use traits::{BoxedEstimator, Estimator, Transfer};
pub use validation::{Comparison, CrossValidation, Score, Validation, evaluate};

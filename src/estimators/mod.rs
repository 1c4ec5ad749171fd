//! Learning from many small regression tasks.
//!
//! An [`Estimator`] holds settings. Its `fit` gives a [`Transfer`], whose `adapt` fits a new task
//! from a few rows and gives a [`TaskModel`], which predicts.
//!
//! | estimator | use it |
//! |---|---|
//! | [`RandomEffects`] | by default: no settings, any [family](crate::models::Family), intervals, and a guard against negative transfer |
//! | [`Landscape`] | for the least squares subspace, when tasks have many rows |
//! | [`CrossMoments`] | for one pass over more data than memory holds |
//! | [`MethodOfMoments`] | to follow [the paper](https://arxiv.org/abs/2002.11684), or when every task has one row |
//! | [`Alone`], [`Pooled`] | as baselines; [`CrossValidation`] compares any estimator with both, and [`ForwardValidation`] with the last value |

mod baselines;
mod digits;
mod forecast;
mod landscape;
mod moments;
mod optimize;
mod projected_ols;
mod random_effects;
pub mod rates;
#[cfg(feature = "serde")]
mod stored;
#[cfg(feature = "serde")]
mod stored_models;
mod task_model;
mod traits;
mod transform;
mod validation;

pub use crate::shards::Shards;
pub use baselines::{Alone, Pooled, PooledFit};
pub use forecast::{Effect, Forecast};
pub use landscape::{ConstraintSet, Factors, Landscape, LandscapeFit, LandscapeObjective, Start};
pub use moments::{
    CrossMomentAccumulator, CrossMoments, MethodOfMoments, MomentAccumulator, MomentsFit,
};
pub use optimize::{Curvature, Minimum, Objective, Optimizer};
pub use projected_ols::ProjectedOls;
pub use random_effects::{
    Candidate, Curve, CurveSummary, Direction, DriftSummary, FactorSummary, LikelihoodRatio,
    Outlier, Prior, RandomEffects, RandomEffectsFit, Scale, SeasonSummary, Spread, Summary,
    Warning,
};
pub use task_model::TaskModel;
pub use traits::{BoxedEstimator, Estimator, Transfer};
pub use validation::{
    Bin, Comparison, CrossValidation, ForwardValidation, Outlook, Score, TaskScore, Validation,
    evaluate,
};

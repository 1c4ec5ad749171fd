//! Learning a subspace along one long stream.
//!
//! An [`OnlineLearner`] commits to a subspace before each row and is charged the squared distance
//! to it. A [`Sketch`] summarises rows for PCA, and merges.
//!
//! | type | use it |
//! |---|---|
//! | [`Monitor`] | for anomaly scores, blame and gap filling |
//! | [`Portfolio`] | to track a subspace: fast, guaranteed, and it follows drift |
//! | [`Covariance`] | for exact PCA, when d x d fits |
//! | [`IncrementalSvd`] | for fast PCA in O(d k) memory |
//! | [`FrequentDirections`] | for the same with an error bound that survives merging |
//! | [`Krylov`] | for PCA of wide or sparse rows that are in memory |
//! | [`Fantope`] | for the guarantee alone |
//! | [`SketchedFantope`] | for a guarantee in O(d k) memory |
//! | [`Standardized`] | around any learner, for columns in mixed units |
//! | [`WeightedLowRank`] | for the best subspace in hindsight, under gaps or entry weights |
//! | [`hrd`] | for the learners of the paper, and their parts |

mod bound;
mod coreset;
mod fantope;
mod fixed;
mod gaussian;
mod hedge;
pub mod hrd;
mod learner;
mod monitor;
mod portfolio;
mod reduction;
mod runner;
mod sketch;
mod standardized;
#[cfg(feature = "serde")]
mod stored;
mod weighted;

pub use bound::RegretBound;
pub use coreset::{Coreset, CoresetBuilder, RowSampler};
pub use fantope::{Fantope, FantopeBuilder, SketchedFantope, SketchedFantopeBuilder};
pub use fixed::Fixed;
pub use hedge::{Hedge, LearningRate, MassTree};
#[doc(no_inline)]
pub use hrd::{ExactHrd, Hrd};
pub use learner::OnlineLearner;
pub use monitor::*;
pub use portfolio::{BuiltinLearner, Portfolio, PortfolioBuilder};
pub use reduction::{Approximation, approximate};
pub use runner::{Run, best_fixed_subspace, run, run_with};
pub use sketch::{
    Covariance, FrequentDirections, IncrementalSvd, Krylov, Pca, Sketch, SketchBuilder,
    SketchLearner,
};
pub use standardized::Standardized;
pub use weighted::{WeightedFit, WeightedLowRank};

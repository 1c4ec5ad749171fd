//! What a family must say.

use std::sync::Arc;

use super::mixture::Normal;
use crate::data::Family;
use crate::estimators::random_effects::rows::{Marginal, Mark, Site};

pub type Response = Arc<dyn Likelihood>;

/// A row's new site, and its log-likelihood less that of its old one.
pub type Refit = (Site, f64);

/// What a summary says of a family.
#[derive(Default)]
pub struct Traits {
    pub degrees_of_freedom: Option<f64>,
    pub dispersion: Option<f64>,
    /// The only values that a target may have, and the cuts between them.
    pub values: Vec<f64>,
    pub cuts: Vec<f64>,
}

pub trait Likelihood: std::fmt::Debug + Send + Sync {
    fn family(&self) -> Family;

    /// Its forecasts, unless its targets are the predictor plus noise.
    fn discrete(&self) -> Option<&dyn Discrete> {
        None
    }

    /// Whether every row is its own site.
    fn is_exact(&self) -> bool {
        false
    }

    /// Whether wild targets are to be expected, and need no other care.
    fn has_heavy_tails(&self) -> bool {
        false
    }

    /// A site from the row alone.
    fn first_site(&self, mark: &Mark) -> Site {
        Site { target: mark.target, weight: mark.weight }
    }

    /// It also adds the row's terms to the `scores` of its own parameters.
    fn refit(
        &self,
        mark: &Mark,
        old: Site,
        cavity: Marginal,
        noise: f64,
        scores: &mut [f64],
    ) -> Refit;

    /// How many scores there are.
    fn scores(&self) -> usize {
        0
    }

    /// The family after one step on its own parameters, from the sums of their scores.
    fn stepped(&self, _scores: &[f64]) -> Option<Response> {
        None
    }

    /// The share of a site's weight that is information on the predictor, and the same for the
    /// logarithm of the noise. Both are less than 1 where the weights depend on the residuals.
    fn efficiencies(&self) -> [f64; 2] {
        [1.0; 2]
    }

    /// The noise as a mixture of normals: the weight of each, and its factor on the variance.
    fn noise_parts(&self) -> Vec<(f64, f64)> {
        vec![(1.0, 1.0)]
    }

    fn traits(&self) -> Traits {
        Traits::default()
    }

    /// All that it is saved as.
    #[cfg(feature = "serde")]
    fn numbers(&self) -> Vec<f64>;
}

/// The forecasts of a family that has no noise variance. A predictor is a mixture of normals, and
/// `size` is its row's exposure or trials.
pub trait Discrete {
    /// What is added to a standard predictor to give the user's.
    fn center(&self) -> f64;

    /// The variance of the predictor between tasks that have nothing in common.
    fn wide(&self) -> f64;

    /// The most variance between tasks that their rows could hide.
    fn hidden_variance(&self) -> f64 {
        0.0
    }

    fn log_probability(&self, parts: &[Normal], size: f64, y: f64) -> f64;

    fn mean(&self, parts: &[Normal], size: f64) -> f64;

    fn variance(&self, parts: &[Normal], size: f64) -> f64;

    fn quantile(&self, parts: &[Normal], size: f64, probability: f64) -> f64;

    /// Whether a row's quantiles are those of its mean, and not of its target.
    fn bounds_the_mean(&self, _size: f64) -> bool {
        false
    }
}

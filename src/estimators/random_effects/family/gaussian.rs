//! The predictor plus normal noise.

use super::traits::{Likelihood, Refit};
use crate::data::Family;
use crate::estimators::random_effects::rows::{Marginal, Mark, Site};

#[derive(Debug)]
pub struct Gaussian;

impl Likelihood for Gaussian {
    fn family(&self) -> Family {
        Family::Gaussian
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn refit(&self, _: &Mark, old: Site, _: Marginal, _: f64, _: &mut [f64]) -> Refit {
        (old, 0.0)
    }

    #[cfg(feature = "serde")]
    fn numbers(&self) -> Vec<f64> {
        Vec::new()
    }
}

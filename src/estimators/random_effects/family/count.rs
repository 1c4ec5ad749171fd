//! Counts: negative binomial, with a dispersion that may reach Poisson's 0.

use std::sync::Arc;

use super::logistic::{Logistic, add_score, growth, least_count, log_factorial, rising};
use super::mixture::{self, Normal};
use super::quadrature::{Kernel, site_with};
use super::traits::{Discrete, Likelihood, Refit, Response, Traits};
use crate::data::{Family, Tasks};
use crate::error::Result;
use crate::estimators::random_effects::rows::{Marginal, Mark, Site};
use crate::shards::Peers;

const LARGEST_DISPERSION: f64 = 100.0;

#[derive(Clone, Copy, Debug)]
pub struct Count {
    center: f64,
    dispersion: f64,
    /// The dispersion that stands for 0.
    poisson: f64,
    /// A standard predictor a little above the largest rate in training.
    ceiling: f64,
}

impl Count {
    pub fn start(tasks: &Tasks, intercept: bool, peers: Peers<'_>) -> Result<Self> {
        /// The largest rate is taken as a norm of this power, which is a sum and so can be merged.
        const POWER: i32 = 6;
        let (all, mut sums) = (tasks.pooled(), [0.0; 4]);
        let roles = all.batch().roles;
        for (i, y) in all.targets().iter().enumerate() {
            let (size, weight) = (roles.size(i), all.weight(i));
            let terms = [weight * y, weight * size, weight * y * y, (y / size).powi(POWER)];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        let [targets, sizes, squares, rates] = peers.totals(sums)?;
        let center = if intercept { ((targets + 0.5) / sizes).ln() } else { 0.0 };
        Ok(Self {
            center,
            dispersion: 0.3,
            // There a typical count has a ten-thousandth more variance than Poisson's.
            poisson: 1e-4 * (targets + 1.0) / (squares + 1.0).max(targets + 1.0),
            ceiling: (rates + sizes.powi(-POWER)).ln() / f64::from(POWER) - center,
        })
    }

    #[cfg(feature = "serde")]
    pub fn restore(numbers: &[f64]) -> Option<Self> {
        let &[center, dispersion, poisson, ceiling] = numbers else { return None };
        let is_sound = (1e-30..=LARGEST_DISPERSION).contains(&dispersion) && poisson >= 0.0;
        is_sound.then_some(Self { center, dispersion, poisson, ceiling })
    }

    /// A count's likelihood, the constant of its logarithm, and that constant's score.
    fn kernel(&self, y: f64, size: f64) -> (Logistic, f64, f64) {
        let (log_dispersion, (rise, score)) = (self.dispersion.ln(), rising(y, self.dispersion));
        let shift = self.center + log_dispersion + if size == 1.0 { 0.0 } else { size.ln() };
        let kernel = Logistic { y, n: y + self.dispersion.recip(), shift };
        (kernel, rise - log_factorial(y) - y * log_dispersion, score - y)
    }

    /// The mean of a power of the rate.
    fn rate(&self, parts: &[Normal], power: f64) -> f64 {
        mixture::capped_exponential(parts, self.center, self.ceiling, power)
    }
}

impl Likelihood for Count {
    fn family(&self) -> Family {
        Family::Count
    }

    fn discrete(&self) -> Option<&dyn Discrete> {
        Some(self)
    }

    /// Half a count keeps it finite.
    fn first_site(&self, mark: &Mark) -> Site {
        let mean = mark.target + 0.5;
        let precision = mark.weight * mean / (1.0 + self.dispersion * mean);
        site_with((mean / mark.size).ln() - self.center, -0.5 * precision / mean, precision)
    }

    fn refit(&self, mark: &Mark, old: Site, cavity: Marginal, _: f64, scores: &mut [f64]) -> Refit {
        let ((kernel, constant, own), w) = (self.kernel(mark.target, mark.size), mark.weight);
        let (refit, tilted) = kernel.times(w).propagate(w * constant, old, cavity);
        let score = w * (own + tilted.terms[0] / self.dispersion) + tilted.slope;
        add_score(scores, score);
        refit
    }

    fn scores(&self) -> usize {
        3
    }

    fn stepped(&self, scores: &[f64]) -> Option<Response> {
        let factor = growth(scores).clamp(0.1, 3.0);
        let dispersion = (self.dispersion * factor).clamp(self.poisson, LARGEST_DISPERSION);
        dispersion.is_finite().then(|| Arc::new(Self { dispersion, ..*self }) as Response)
    }

    fn traits(&self) -> Traits {
        let dispersion = if self.dispersion > self.poisson { self.dispersion } else { 0.0 };
        Traits { dispersion: Some(dispersion), ..Traits::default() }
    }

    #[cfg(feature = "serde")]
    fn numbers(&self) -> Vec<f64> {
        vec![self.center, self.dispersion, self.poisson, self.ceiling]
    }
}

impl Discrete for Count {
    fn center(&self) -> f64 {
        self.center
    }

    fn wide(&self) -> f64 {
        1.0
    }

    fn log_probability(&self, parts: &[Normal], size: f64, y: f64) -> f64 {
        let (kernel, constant, _) = self.kernel(y, size);
        (kernel.log_mass(parts) + constant).min(0.0)
    }

    fn mean(&self, parts: &[Normal], size: f64) -> f64 {
        size * self.rate(parts, 1.0)
    }

    fn variance(&self, parts: &[Normal], size: f64) -> f64 {
        let (first, second) = (size * self.rate(parts, 1.0), size * size * self.rate(parts, 2.0));
        (first + (1.0 + self.dispersion) * second - first * first).max(0.0)
    }

    fn quantile(&self, parts: &[Normal], size: f64, probability: f64) -> f64 {
        const LARGEST: f64 = 1e15;
        let guess = size * (self.center + mixture::quantile(parts, probability)).exp();
        let none = self.kernel(0.0, size).0;
        let at_most =
            |k: f64| Logistic { y: k + 1.0, n: none.n + k + 1.0, ..none }.chance_above(parts);
        least_count(guess, LARGEST, |k| at_most(k) >= probability)
    }
}

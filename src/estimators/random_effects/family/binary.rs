//! Yes or no, and successes out of trials: beta-binomial, with a dispersion that may be 0.
//!
//! With dispersion a, a row's own chance has the mean p and the variance p (1 - p) a / (1 + a).

use std::sync::Arc;

use super::logistic::{Logistic, add_score, growth, least_count, log_factorial, rising, softplus};
use super::mixture::{self, Normal};
use super::quadrature::{Kernel, Nodes, site_with};
use super::traits::{Discrete, Likelihood, Refit, Response, Traits};
use crate::data::{Family, Tasks};
use crate::error::Result;
use crate::estimators::random_effects::rows::{Marginal, Mark, Site};
use crate::linalg::packs::Pack;
use crate::shards::Peers;

const LARGEST_DISPERSION: f64 = 100.0;

#[derive(Clone, Copy, Debug)]
pub struct Binary {
    center: f64,
    dispersion: f64,
    /// The dispersion that stands for 0.
    binomial: f64,
}

/// The likelihood of y successes in n trials, to the power `weight`.
struct Loose {
    plain: Logistic,
    dispersion: f64,
    weight: f64,
}

impl Loose {
    /// Its value, its slope, and the score of the dispersion's logarithm but for a constant.
    fn at_one(&self, predictor: f64) -> [f64; 3] {
        /// Past these log odds, a chance's inverse would overflow the products of `rising`.
        const FARTHEST: f64 = 35.0;
        let Self { plain: Logistic { y, n, shift }, dispersion, weight } = *self;
        let t = (predictor + shift).clamp(-FARTHEST, FARTHEST);
        let ((bend, p), q) = (softplus(t), softplus(-t).1);
        let (yes, no) = (rising(y, dispersion / p), rising(n - y, dispersion / q));
        let slope = weight * (q * (y - yes.1) - p * (n - y - no.1));
        let value = weight * (y * t - n * bend + yes.0 + no.0) + slope * (predictor + shift - t);
        [value, slope, weight * (yes.1 + no.1)]
    }
}

impl Kernel for Loose {
    fn at(&self, predictors: Pack) -> Nodes {
        let each = predictors.0.map(|predictor| self.at_one(predictor));
        let [value, slope, score] = [0, 1, 2].map(|k| Pack(each.map(|own| own[k])));
        Nodes { value, slope, terms: [score, Pack::ZERO] }
    }

    fn derivatives(&self, predictor: f64) -> (f64, f64) {
        const STEP: f64 = 1e-3;
        let [here, next] = [0.0, STEP].map(|step| self.at_one(predictor + step)[1]);
        (here, ((here - next) / STEP).max(0.0))
    }

    fn slopes(&self) -> [f64; 2] {
        self.plain.times(self.weight).slopes()
    }

    fn widest_spacing(&self) -> f64 {
        self.plain.widest_spacing()
    }
}

impl Binary {
    pub fn start(tasks: &Tasks, intercept: bool, peers: Peers<'_>) -> Result<Self> {
        let (all, mut sums) = (tasks.pooled(), [0.0; 3]);
        let roles = all.batch().roles;
        for (i, y) in all.targets().iter().enumerate() {
            let terms = [*y, roles.size(i), roles.size(i).powi(2)];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += all.weight(i) * term);
        }
        let [yes, trials, squares] = peers.totals(sums)?;
        let log_odds = ((yes + 0.5) / (trials - yes + 0.5).max(0.5)).ln();
        // There a typical row has a millionth more variance than the binomial's.
        let binomial = 1e-6 * (trials + 1.0) / (squares + 1.0);
        Ok(Self { center: if intercept { log_odds } else { 0.0 }, dispersion: binomial, binomial })
    }

    #[cfg(feature = "serde")]
    pub fn restore(numbers: &[f64]) -> Option<Self> {
        let &[center, dispersion, binomial] = numbers else { return None };
        let is_sound = binomial >= 0.0 && (binomial..=LARGEST_DISPERSION).contains(&dispersion);
        is_sound.then_some(Self { center, dispersion, binomial })
    }

    fn looseness(&self) -> f64 {
        if self.dispersion > self.binomial { self.dispersion } else { 0.0 }
    }

    /// The binomial likelihood, and the constant of its logarithm.
    fn plain(&self, y: f64, n: f64) -> (Logistic, f64) {
        let ways = log_factorial(n) - log_factorial(y) - log_factorial(n - y);
        (Logistic { y, n, shift: self.center }, ways)
    }

    /// The mean of a power of the chance.
    fn chance(&self, parts: &[Normal], power: f64) -> f64 {
        self.plain(power, power).0.log_mass(parts).min(0.0).exp()
    }
}

impl Likelihood for Binary {
    fn family(&self) -> Family {
        Family::Binary
    }

    fn discrete(&self) -> Option<&dyn Discrete> {
        Some(self)
    }

    /// Half a success keeps it finite.
    fn first_site(&self, mark: &Mark) -> Site {
        let (y, n) = (mark.target, mark.size);
        let chance = (y + 0.5) / (n + 1.0);
        let weight = mark.weight * (1.0 + self.looseness()) / (1.0 + n * self.looseness());
        let predictor = (chance / (1.0 - chance)).ln() - self.center;
        site_with(predictor, weight * (y - n * chance), weight * n * chance * (1.0 - chance))
    }

    fn refit(&self, mark: &Mark, old: Site, cavity: Marginal, _: f64, scores: &mut [f64]) -> Refit {
        let ((plain, ways), weight) = (self.plain(mark.target, mark.size), mark.weight);
        if mark.size <= 1.0 {
            return plain.times(weight).propagate(weight * ways, old, cavity).0;
        }
        let (dispersion, (all, score)) = (self.dispersion, rising(mark.size, self.dispersion));
        let (refit, tilted) =
            Loose { plain, dispersion, weight }.propagate(weight * (ways - all), old, cavity);
        let score = tilted.terms[0] - weight * score;
        add_score(scores, score);
        refit
    }

    fn scores(&self) -> usize {
        3
    }

    /// The binomial is left for a dispersion of 2.5 standard errors, and taken up again below 1.5.
    fn stepped(&self, scores: &[f64]) -> Option<Response> {
        let factor = growth(scores);
        let (errors, is_loose) =
            ((1.0 + scores[0] / scores[1]) * scores[1].sqrt(), self.looseness() > 0.0);
        let dispersion = match is_loose {
            false if errors < 2.5 => self.binomial,
            false => self.dispersion * factor,
            true if errors < 1.5 && (0.5..2.0).contains(&factor) => self.binomial,
            true => self.dispersion * factor.clamp(0.2, 8.0),
        };
        let dispersion = dispersion.clamp(self.binomial, LARGEST_DISPERSION);
        factor.is_finite().then(|| Arc::new(Self { dispersion, ..*self }) as Response)
    }

    fn traits(&self) -> Traits {
        Traits { dispersion: Some(self.looseness()).filter(|&a| a > 0.0), ..Traits::default() }
    }

    #[cfg(feature = "serde")]
    fn numbers(&self) -> Vec<f64> {
        vec![self.center, self.dispersion, self.binomial]
    }
}

impl Discrete for Binary {
    fn center(&self) -> f64 {
        self.center
    }

    fn wide(&self) -> f64 {
        4.0
    }

    /// Half of the logistic distribution's, as Gaussian tasks of one row split their noise.
    fn hidden_variance(&self) -> f64 {
        std::f64::consts::PI.powi(2) / 6.0
    }

    fn log_probability(&self, parts: &[Normal], size: f64, y: f64) -> f64 {
        let ((plain, ways), dispersion) = (self.plain(y, size), self.looseness());
        let mass = match size > 1.0 && dispersion > 0.0 {
            true => {
                Loose { plain, dispersion, weight: 1.0 }.log_mass(parts)
                    - rising(size, dispersion).0
            }
            false => plain.log_mass(parts),
        };
        (mass + ways).min(0.0)
    }

    fn mean(&self, parts: &[Normal], size: f64) -> f64 {
        size * self.chance(parts, 1.0)
    }

    fn variance(&self, parts: &[Normal], n: f64) -> f64 {
        let (first, second, a) =
            (self.chance(parts, 1.0), self.chance(parts, 2.0), self.looseness());
        (n * (first - second) * (1.0 + n * a) / (1.0 + a) + n * n * (second - first * first))
            .max(0.0)
    }

    fn quantile(&self, parts: &[Normal], n: f64, probability: f64) -> f64 {
        /// Up to here, the probabilities of loose trials are added one by one.
        const FEW_TRIALS: f64 = 64.0;
        let guess = n * softplus(self.center + mixture::quantile(parts, probability)).1;
        let a = self.looseness();
        if n == 1.0 {
            return guess;
        }
        if a > 0.0 && n <= FEW_TRIALS {
            let mut below = 0.0;
            let is_enough = |k: &f64| {
                below += self.log_probability(parts, n, *k).exp();
                below >= probability
            };
            return (0..n as u32).map(f64::from).find(is_enough).unwrap_or(n);
        }
        // The log odds of a row's own chance are nearly normal, with these moments.
        let loosened = |part: &Normal| {
            let [yes, no] = [1.0, -1.0].map(|side| {
                let inverse = (a / softplus(side * (self.center + part.mean)).1).min(2.0);
                if a > 0.0 { (inverse / 2.0, inverse * (1.0 + inverse / 2.0)) } else { (0.0, 0.0) }
            });
            let sd = (part.sd * part.sd + yes.1 + no.1).sqrt();
            Normal { mean: part.mean - yes.0 + no.0, sd, ..*part }
        };
        let parts: Vec<Normal> = parts.iter().map(loosened).collect();
        least_count(guess, n, |k| {
            self.plain(k + 1.0, n + 1.0).0.chance_above(&parts) >= probability
        })
    }

    /// A single yes or no has no interval to speak of, so it gets that of its chance.
    fn bounds_the_mean(&self, size: f64) -> bool {
        size == 1.0
    }
}

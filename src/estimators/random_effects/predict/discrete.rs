//! The distribution of a count or of successes, whose predictor is a mixture of normals.

use super::mixture::{self, Normal};
use crate::data::Family;
use crate::estimators::random_effects::model::marginals::Marginal;
use crate::estimators::random_effects::rows::logistic::{Logistic, softplus, walk};
use crate::estimators::random_effects::rows::response::Response;
use crate::linalg::normalize_log_weights;

pub struct Discrete<'a> {
    pub response: &'a Response,
    /// The row's exposure or trials.
    pub size: f64,
    pub parts: &'a [Normal],
}

impl Discrete<'_> {
    fn log_mass(&self, y: f64, size: f64) -> f64 {
        let (likelihood, constant) = self.response.likelihood(y, size);
        let each = |part: &Normal| {
            let prior = Marginal { mean: part.mean, variance: part.sd * part.sd };
            part.weight.ln() + likelihood.tilt(prior, part.mean).log_mass
        };
        (normalize_log_weights(&mut self.parts.iter().map(each).collect::<Vec<_>>()) + constant)
            .min(0.0)
    }

    pub fn log_probability(&self, y: f64) -> f64 {
        self.log_mass(y, self.size)
    }

    pub fn mean(&self) -> f64 {
        self.size * self.rate(1.0)
    }

    /// The mean of a power of the chance of a yes, or of the count's rate.
    ///
    /// The mean of a log-normal rate can come from a tail far beyond anything in training, as when
    /// most tasks are all zeros. So the predictor is taken as one normal, and capped at the largest
    /// rate seen, or else well above its own mean.
    fn rate(&self, power: f64) -> f64 {
        const REACH: f64 = 4.0;
        if self.response.family == Family::Binary {
            return self.log_mass(power, power).exp();
        }
        let [mean, variance] = mixture::moments(self.parts);
        let (sd, center) = (variance.sqrt().max(1e-12), self.response.center);
        let cap = self.response.ceiling.max(mean + REACH * sd.min(1.0));
        let log_above = |y: f64| mixture::beyond(&[Normal { weight: 1.0, mean: 0.0, sd }], y).ln();
        let below = power * (center + mean + power * variance / 2.0)
            + log_above(mean + power * variance - cap);
        below.exp() + (power * (center + cap) + log_above(cap - mean)).exp()
    }

    pub fn variance(&self) -> f64 {
        let (n, first, second) = (self.size, self.rate(1.0), self.rate(2.0));
        let within = match self.response.family {
            Family::Binary => n * (first - second),
            _ => n * first + self.response.tail * n * n * second,
        };
        (within + n * n * (second - first * first)).max(0.0)
    }

    /// The central interval: of the chance for a single yes or no, and else of the target.
    pub fn interval(&self, level: f64) -> [f64; 2] {
        let [_, _, lower, upper] = mixture::summary(self.parts, level);
        let guess = |end: f64| match self.response.family {
            Family::Binary => self.size * softplus(end + self.response.center).1,
            _ => self.size * (end + self.response.center).exp(),
        };
        if self.response.family == Family::Binary && self.size == 1.0 {
            return [lower, upper].map(guess);
        }
        [
            self.quantile((1.0 - level) / 2.0, guess(lower)),
            self.quantile((1.0 + level) / 2.0, guess(upper)),
        ]
    }

    /// The least count with this probability at or below it. It gallops from `guess`, and bisects.
    fn quantile(&self, probability: f64, guess: f64) -> f64 {
        /// Larger counts are found to this share of themselves.
        const PRECISION: f64 = 1e-6;
        const LARGEST: f64 = 1e15;
        let most = if self.response.family == Family::Binary { self.size } else { LARGEST };
        let (mut low, mut high) = (-1.0, most);
        let mut here = guess.round().min(most);
        let mut step = (here.sqrt() / 2.0).ceil().max(1.0);
        while high - low > (PRECISION * high).max(1.0) {
            if here <= low || here >= high {
                here = ((low + high) / 2.0).floor();
            }
            let is_enough = self.at_most(here) >= probability;
            *(if is_enough { &mut high } else { &mut low }) = here;
            here += if is_enough { -step } else { step };
            step *= 2.0;
        }
        high
    }

    /// The probability of a count up to k is that of t passing the predictor, where t is the log
    /// odds of a beta variable. So it is one smooth integral, however large k is.
    fn at_most(&self, k: f64) -> f64 {
        let own = self.response.likelihood(0.0, self.size).0;
        let n = if self.response.family == Family::Binary { own.n + 1.0 } else { own.n + k + 1.0 };
        let beta = Logistic { y: k + 1.0, n, shift: 0.0 };
        let (mode, width) = ((beta.y / (n - beta.y)).ln(), (n / beta.y / (n - beta.y)).sqrt());
        // Nodes must resolve the predictor too. One that is all but known is blurred a little.
        let narrowest = self.parts.iter().map(|part| part.sd).fold(width, f64::min);
        let spacing = (1.2 * narrowest.max(width / 8.0)).min(beta.widest_spacing());
        let blurred = |part: &Normal| Normal { sd: part.sd.max(spacing / 1.5), ..*part };
        let parts: Vec<Normal> = self.parts.iter().map(blurred).collect();
        let (base, mut total, mut beyond) = (softplus(mode).0, 0.0, 0.0);
        walk(spacing, |x| {
            let weight = (beta.y * x - n * (softplus(mode + x).0 - base)).exp();
            total += weight;
            beyond += weight * mixture::beyond(&parts, mode + x - own.shift);
            weight
        });
        1.0 - beyond / total
    }
}

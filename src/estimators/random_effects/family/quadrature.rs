//! Integrals of a likelihood against a normal density, and the sites that they give.
//!
//! This is expectation propagation: a site is set so that cavity times site has the mean and the
//! variance of cavity times likelihood.

use std::f64::consts::TAU;

use super::mixture::Normal;
use super::traits::Refit;
use crate::estimators::random_effects::rows::{Marginal, Site};
use crate::linalg::kernels::vectorized;
use crate::linalg::normalize_log_weights;
use crate::linalg::packs::{LANES, Pack};

/// The trapezoid rule is exact to about 1e-7 with nodes this many standard deviations apart.
const SPACING: f64 = 1.1;
/// A node lighter than this, beside the mode, ends the walk. All beyond it are lighter still.
const LAST_NODE: f64 = 2e-7;
const MOST_NODES: usize = 2000;

/// A log-likelihood at eight predictors.
#[derive(Clone, Copy)]
pub struct Nodes {
    pub value: Pack,
    pub slope: Pack,
    /// Whatever else its family wants the mean of.
    pub terms: [Pack; 2],
}

/// A normal density times a likelihood.
pub struct Tilted {
    /// The logarithm of its integral, and the means under it.
    pub log_mass: f64,
    pub mean: f64,
    pub slope: f64,
    pub terms: [f64; 2],
    /// How fast the slope falls, as a regression on the predictor. For a normal likelihood this is
    /// its precision, and unlike a difference of two precisions it loses no digits.
    pub curvature: f64,
}

/// Calls `visit` at 0 and at multiples of `spacing` on each side, until the weight that it returns
/// has died away.
#[inline]
pub fn walk(spacing: f64, mut visit: impl FnMut(f64) -> f64) {
    visit(0.0);
    for step in [spacing, -spacing] {
        let _ = (1..MOST_NODES)
            .find(|&k| !(LAST_NODE..f64::INFINITY).contains(&visit(k as f64 * step)));
    }
}

/// One row's log-likelihood, as a function of its predictor with one peak.
pub trait Kernel {
    /// Only if it is `#[inline(always)]` is it compiled for wide vectors.
    fn at(&self, predictors: Pack) -> Nodes;

    /// Its slope, and how fast that falls.
    fn derivatives(&self, predictor: f64) -> (f64, f64);

    /// The least and the greatest slope.
    fn slopes(&self) -> [f64; 2];

    /// The widest spacing of nodes that resolves its own bend.
    fn widest_spacing(&self) -> f64;

    /// Near the mode of the product with `prior`, and the standard deviation there. Newton's method
    /// from `guess`, inside a bracket.
    fn mode(&self, prior: Marginal, guess: f64) -> (f64, f64) {
        let [mut low, mut high] = self.slopes().map(|slope| prior.mean + prior.variance * slope);
        let (mut here, mut reach, mut sd) = (guess.max(low).min(high), 2f64, 0.0);
        for _ in 0..MOST_NODES {
            let (slope, curvature) = self.derivatives(here);
            let variance = prior.variance / (1.0 + prior.variance * curvature);
            let step = variance * (slope - (here - prior.mean) / prior.variance);
            sd = variance.sqrt();
            if step.is_nan()
                || step.abs() <= 0.3 * sd.min(1.0)
                || high - low <= 4.0 * f64::EPSILON * here.abs()
            {
                return (here + step.max(-sd).min(sd), sd);
            }
            *(if step > 0.0 { &mut low } else { &mut high }) = here;
            // Down the exponential's steep side, Newton's steps are all of length 1.
            let next = here
                + if step.abs() > 0.9 && reach > 8.0 {
                    reach.copysign(step)
                } else {
                    step.clamp(-reach, reach)
                };
            here = if next > low && next < high { next } else { (low + high) / 2.0 };
            reach *= 2.0;
        }
        (here, sd)
    }

    /// By the trapezoid rule, on nodes around the mode of the product: for a large count it is far
    /// narrower than the prior. `guess` is a point near that mode.
    fn tilt(&self, prior: Marginal, guess: f64) -> Tilted {
        /// A prior this narrow beside the likelihood is a point.
        const POINT: f64 = 1e-10;
        if prior.variance * self.slopes()[1].max(1.0) <= POINT {
            let (Nodes { value, slope, terms }, mean) =
                (self.at(Pack::splat(prior.mean)), prior.mean);
            let (terms, curvature) = (terms.map(|term| term.0[0]), self.derivatives(mean).1);
            return Tilted { log_mass: value.0[0], mean, slope: slope.0[0], terms, curvature };
        }
        let (center, sd) = self.mode(prior, guess);
        let spacing = (SPACING * sd).min(self.widest_spacing()).max(sd / 200.0);
        let (away, precision) = (center - prior.mean, prior.variance.recip());
        let ([base, base_slope], sums) = vectorized(
            #[inline(always)]
            || {
                let (mut base, mut sums) = ([0.0; 2], [Pack::ZERO; 7]);
                // The first node upward is the centre.
                for (step, start) in [(spacing, 0), (-spacing, 1)] {
                    for first in (start..MOST_NODES).step_by(LANES) {
                        let counts =
                            Pack(std::array::from_fn(|k| k as f64)) + Pack::splat(first as f64);
                        let x = counts * Pack::splat(step);
                        let nodes = self.at(Pack::splat(center) + x);
                        if first == 0 {
                            base = [nodes.value.0[0], nodes.slope.0[0]];
                        }
                        let of_prior =
                            x * (Pack::splat(away) + x * Pack::splat(0.5)) * Pack::splat(precision);
                        let weight = (nodes.value - Pack::splat(base[0]) - of_prior).exp();
                        let fall = Pack::splat(base[1]) - nodes.slope;
                        let terms =
                            [Pack::ONE, x, x * x, fall, x * fall, nodes.terms[0], nodes.terms[1]];
                        for (sum, term) in sums.iter_mut().zip(terms) {
                            *sum = *sum + weight * term;
                        }
                        if !(LAST_NODE..1e300).contains(&weight.0[LANES - 1]) {
                            break;
                        }
                    }
                }
                (base, sums.map(Pack::sum))
            },
        );
        let [_, x, square, fall, product, first, second] = sums.map(|sum| sum / sums[0]);
        let peak = base - away * away * precision / 2.0;
        Tilted {
            log_mass: peak + (sums[0] * spacing * (precision / TAU).sqrt()).ln(),
            mean: center + x,
            slope: base_slope - fall,
            terms: [first, second],
            curvature: (product - x * fall) / (square - x * x).max(f64::MIN_POSITIVE),
        }
    }

    /// The new site, where `constant` completes the log-likelihood; and the tilted means.
    fn propagate(&self, constant: f64, old: Site, cavity: Marginal) -> (Refit, Tilted) {
        let (away, spread) = (old.target - cavity.mean, cavity.variance + old.weight.recip());
        let tilted = self.tilt(cavity, cavity.mean + away * cavity.variance / spread);
        let old_mass = -(away * away / spread + (TAU * spread).ln()) / 2.0;
        let site = site_with(tilted.mean, tilted.slope, tilted.curvature);
        ((site, tilted.log_mass + constant - old_mass), tilted)
    }

    /// The logarithm of its mean under a mixture.
    fn log_mass(&self, parts: &[Normal]) -> f64 {
        let each = |part: &Normal| {
            let prior = Marginal { mean: part.mean, variance: part.sd * part.sd };
            part.weight.ln() + self.tilt(prior, part.mean).log_mass
        };
        normalize_log_weights(&mut parts.iter().map(each).collect::<Vec<_>>())
    }
}

/// The site with this slope and curvature at a predictor. Far in a tail the likelihood is a straight
/// line, and the site keeps a little curvature, so that its target stays in range.
pub fn site_with(predictor: f64, slope: f64, curvature: f64) -> Site {
    const FARTHEST_TARGET: f64 = 1e3;
    const LEAST_WEIGHT: f64 = 1e-12;
    let weight = curvature.max(slope.abs() / FARTHEST_TARGET).max(LEAST_WEIGHT);
    Site { target: predictor + slope / weight, weight }
}

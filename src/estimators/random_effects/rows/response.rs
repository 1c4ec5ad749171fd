//! A family's likelihood, as a Gaussian site for each row.
//!
//! Yes/no targets and counts use expectation propagation. The *cavity* is what the task's other rows
//! say of a row's predictor, and the site is set so that cavity times site has the mean and variance
//! of cavity times likelihood. Student's t is not log-concave, so its sites could turn negative. It
//! is a mixture of normals over their precision, and a site's weight is that precision's mean.

use std::f64::consts::{PI, TAU};

use libm::lgamma;

use super::logistic::{Logistic, rising};
use crate::data::Family;
use crate::estimators::random_effects::data::task_rows::{Mark, Site};
use crate::estimators::random_effects::model::marginals::Marginal;

/// Student's t keeps a variance, and is normal for all purposes at the upper end.
const FREEDOMS: [f64; 2] = [2.5, 100.0];
const LARGEST_DISPERSION: f64 = 100.0;
/// The largest rate is taken as a norm of this power, which is a sum and so can be merged.
pub const RATE_POWER: i32 = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Response {
    pub family: Family,
    /// How far the family is from its simplest form: a count's dispersion, or one over the degrees
    /// of freedom of Student's t.
    pub tail: f64,
    /// The least that it may be.
    pub least_tail: f64,
    /// What is added to a standard predictor to give the log odds or the log count.
    pub center: f64,
    /// For counts, a standard predictor a little above the largest rate in training.
    pub ceiling: f64,
}

/// A row's new site, with what its old one got wrong.
#[derive(Clone, Copy)]
pub struct Refit {
    pub site: Site,
    /// The row's log-likelihood, less its old site's.
    pub correction: f64,
    /// The derivative of that likelihood in the logarithm of the tail.
    pub score: f64,
}

/// How far sites move toward their refits. All of a task's move at once. Whole steps are the fastest
/// but can swing for ever, so they are shortened at each setback.
#[derive(Clone, Copy)]
pub struct Stride(f64);

impl Stride {
    pub const WHOLE: Self = Self(1.0);

    pub fn shorten(&mut self) {
        const SHORTENING: f64 = 0.85;
        const SHORTEST: f64 = 0.3;
        self.0 = (self.0 * SHORTENING).max(SHORTEST);
    }

    pub fn step(self, old: Site, new: Site) -> Site {
        let (kept, added) = ((1.0 - self.0) * old.weight, self.0 * new.weight);
        Site {
            target: new.target + (old.target - new.target) * kept / (kept + added),
            weight: kept + added,
        }
    }
}

impl Response {
    pub const GAUSSIAN: Self =
        Self { family: Family::Gaussian, tail: 0.0, least_tail: 0.0, center: 0.0, ceiling: 0.0 };

    /// A start, for targets with these sums: of themselves, of their exposures or trials, and of
    /// their squares, all weighted; and of their rates to the power [`RATE_POWER`].
    pub fn start(
        family: Family,
        [targets, sizes, squares, rates]: [f64; 4],
        intercept: bool,
    ) -> Self {
        let centered = |center: f64| if intercept { center } else { 0.0 };
        let (tail, least_tail, center) = match family {
            Family::Binary => {
                (0.0, 0.0, centered(((targets + 0.5) / (sizes - targets + 0.5).max(0.5)).ln()))
            }
            // At the least dispersion, a typical count has a ten-thousandth more variance than Poisson's.
            Family::Count => (
                0.3,
                1e-4 * (targets + 1.0) / (squares + 1.0).max(targets + 1.0),
                centered(((targets + 0.5) / sizes).ln()),
            ),
            Family::Robust => (0.25, FREEDOMS[1].recip(), 0.0),
            Family::Gaussian => (0.0, 0.0, 0.0),
        };
        let ceiling =
            (rates + (1.0 / sizes).powi(RATE_POWER)).ln() / f64::from(RATE_POWER) - center;
        Self {
            family,
            tail,
            least_tail,
            center,
            ceiling: if family == Family::Count { ceiling } else { 0.0 },
        }
    }

    pub fn has_sites(&self) -> bool {
        self.family != Family::Gaussian
    }

    #[cfg(feature = "serde")]
    pub fn is_valid(&self) -> bool {
        match self.family {
            Family::Count => (1e-30..=LARGEST_DISPERSION).contains(&self.tail),
            Family::Robust => (FREEDOMS[1].recip()..=FREEDOMS[0].recip()).contains(&self.tail),
            _ => self.tail == 0.0,
        }
    }

    /// A discrete target's likelihood in its standard predictor, and the constant of its logarithm.
    pub fn likelihood(&self, y: f64, size: f64) -> (Logistic, f64) {
        let log_factorial = |k: f64| if k < 2.0 { 0.0 } else { lgamma(k + 1.0) };
        if self.family == Family::Binary {
            let constant = log_factorial(size) - log_factorial(y) - log_factorial(size - y);
            return (Logistic { y, n: size, shift: self.center }, constant);
        }
        let log_tail = self.tail.ln();
        let shift = self.center + log_tail + if size == 1.0 { 0.0 } else { size.ln() };
        let constant = rising(y, self.tail).0 - log_factorial(y) - y * log_tail;
        (Logistic { y, n: y + self.tail.recip(), shift }, constant)
    }

    /// A site from the row alone, with half a count added to keep it finite.
    pub fn first_site(&self, mark: &Mark) -> Site {
        let (y, size) = (mark.target, mark.size);
        let (predictor, mean, precision) = match self.family {
            Family::Binary => {
                let chance = (y + 0.5) / (size + 1.0);
                ((chance / (1.0 - chance)).ln(), size * chance, size * chance * (1.0 - chance))
            }
            Family::Count => {
                (((y + 0.5) / size).ln(), y + 0.5, (y + 0.5) / (1.0 + self.tail * (y + 0.5)))
            }
            // A target this many units out would swamp the first fit, and leave nothing to judge it by.
            Family::Robust => {
                return Site { target: y, weight: mark.weight / (1.0 + (y / 1e3).powi(2)) };
            }
            Family::Gaussian => return Site { target: y, weight: mark.weight },
        };
        let spread = if self.family == Family::Count { mean } else { precision };
        site_with(
            predictor - self.center,
            mark.weight * (y - mean) * precision / spread.max(1e-300),
            mark.weight * precision,
        )
    }

    /// `predictor` is the row's posterior under its `old` site.
    pub fn refit(&self, mark: &Mark, old: Site, predictor: Marginal, noise: f64) -> Refit {
        let Marginal { mean, variance } = predictor;
        match self.family {
            Family::Gaussian => Refit { site: old, correction: 0.0, score: 0.0 },
            Family::Robust => {
                self.reweigh(mark, old, ((mark.target - mean).powi(2) + variance) / noise)
            }
            Family::Binary | Family::Count => {
                let variance = variance / (1.0 - old.weight * variance).max(1e-14);
                self.propagate(
                    mark,
                    old,
                    Marginal { mean: mean - variance * old.weight * (old.target - mean), variance },
                    mean,
                )
            }
        }
    }

    fn propagate(&self, mark: &Mark, old: Site, cavity: Marginal, guess: f64) -> Refit {
        // A row of weight w counts as w rows.
        let ((one, constant), w) = (self.likelihood(mark.target, mark.size), mark.weight);
        let tilted = Logistic { y: w * one.y, n: w * one.n, ..one }.tilt(cavity, guess);
        let spread = cavity.variance + old.weight.recip();
        let old_mass = -((old.target - cavity.mean).powi(2) / spread + (TAU * spread).ln()) / 2.0;
        Refit {
            site: site_with(tilted.mean, tilted.slope, tilted.curvature),
            correction: tilted.log_mass + w * constant - old_mass,
            score: match self.family {
                Family::Count => {
                    w * (rising(one.y, self.tail).1 + tilted.softplus / self.tail - one.y)
                        + tilted.slope
                }
                _ => 0.0,
            },
        }
    }

    /// `misfit` is the mean square of the row's residual, over the noise variance.
    fn reweigh(&self, mark: &Mark, old: Site, misfit: f64) -> Refit {
        const STEP: f64 = 1e-4;
        let (freedom, square) = (self.tail.recip(), mark.weight * misfit);
        let (own, here) = (old.weight / mark.weight, log_student(freedom, square));
        Refit {
            site: Site {
                target: mark.target,
                weight: mark.weight * (freedom + 1.0) / (freedom + square),
            },
            correction: here + ((TAU / own).ln() + own * square) / 2.0,
            score: (log_student(freedom * (1.0 - STEP), square) - here) / STEP,
        }
    }

    /// One step of scoring on the tail, from the sums of the rows' scores and of their squares.
    pub fn step_tail(&mut self, [sum, squares]: [f64; 2]) {
        if squares > 0.0 {
            let most =
                if self.family == Family::Count { LARGEST_DISPERSION } else { FREEDOMS[0].recip() };
            self.tail =
                (self.tail * (1.0 + sum / squares).clamp(0.1, 3.0)).clamp(self.least_tail, most);
        }
    }
}

/// The log density of Student's t at a point with this square.
pub fn log_student(freedom: f64, square: f64) -> f64 {
    let half = (freedom + 1.0) / 2.0;
    lgamma(half)
        - lgamma(freedom / 2.0)
        - (freedom * PI).ln() / 2.0
        - half * (square / freedom).ln_1p()
}

/// The site with this slope and curvature at a predictor. Far in a tail the likelihood is a straight
/// line, and the site keeps a little curvature, so that its target stays in range.
fn site_with(predictor: f64, slope: f64, curvature: f64) -> Site {
    const FARTHEST_TARGET: f64 = 1e3;
    const LEAST_WEIGHT: f64 = 1e-12;
    let weight = curvature.max(slope.abs() / FARTHEST_TARGET).max(LEAST_WEIGHT);
    Site { target: predictor + slope / weight, weight }
}

//! The likelihood that successes and counts share.
//!
//! In t, the predictor plus a shift, both the binomial and the negative binomial have the logarithm
//! y t - n ln(1 + e^t), up to a constant. For the first, n is the trials. For the second, with
//! dispersion a, n = y + 1 / a and the shift holds ln a; it becomes Poisson's as a nears 0.

use super::mixture::{self, Normal};
use super::quadrature::{Kernel, Nodes, walk};
use crate::linalg::packs::Pack;

#[derive(Clone, Copy, Debug)]
pub struct Logistic {
    pub y: f64,
    pub n: f64,
    pub shift: f64,
}

/// ln(1 + e^t), and its derivative.
#[inline]
pub fn softplus(t: f64) -> (f64, f64) {
    let small = (-t.abs()).exp();
    (t.max(0.0) + small.ln_1p(), if t > 0.0 { 1.0 } else { small } / (1.0 + small))
}

/// The same for eight at once.
#[inline(always)]
pub fn softpluses(t: Pack) -> (Pack, Pack) {
    let small = t.map(|t| -t.abs()).exp();
    (t.max(Pack::ZERO) + small.ln_1p(), small.max(t.above(Pack::ZERO)) / (Pack::ONE + small))
}

pub fn log_factorial(k: f64) -> f64 {
    if k < 2.0 { 0.0 } else { libm::lgamma(k + 1.0) }
}

impl Kernel for Logistic {
    /// Its first term is ln(1 + e^t).
    #[inline(always)]
    fn at(&self, predictors: Pack) -> Nodes {
        let (t, y, n) =
            (predictors + Pack::splat(self.shift), Pack::splat(self.y), Pack::splat(self.n));
        let (bend, chance) = softpluses(t);
        Nodes { value: y * t - n * bend, slope: y - n * chance, terms: [bend, Pack::ZERO] }
    }

    fn derivatives(&self, predictor: f64) -> (f64, f64) {
        let t = predictor + self.shift;
        let small = (-t.abs()).exp();
        let (chance, spread) =
            (if t > 0.0 { 1.0 } else { small } / (1.0 + small), small / (1.0 + small).powi(2));
        (self.y - self.n * chance, self.n * spread)
    }

    fn slopes(&self) -> [f64; 2] {
        [self.y - self.n, self.y]
    }

    /// The bend is sharper for a large n.
    fn widest_spacing(&self) -> f64 {
        if self.n <= 2.0 { 1.3 } else { 0.7 }
    }
}

impl Logistic {
    /// A row of weight w counts as w rows.
    pub fn times(self, weight: f64) -> Self {
        Self { y: weight * self.y, n: weight * self.n, ..self }
    }

    /// The chance that the log odds of a beta variable, with the parameters y and n - y, lie above
    /// t. That is the chance of a count up to y - 1: one smooth integral, however large y is.
    pub fn chance_above(&self, parts: &[Normal]) -> f64 {
        let Self { y, n, shift } = *self;
        let (mode, width) = ((y / (n - y)).ln(), (n / y / (n - y)).sqrt());
        // Nodes must resolve the predictor too. One that is all but known is blurred a little.
        let narrowest = parts.iter().map(|part| part.sd).fold(width, f64::min);
        let spacing = (1.2 * narrowest.max(width / 8.0)).min(self.widest_spacing());
        let blurred = |part: &Normal| Normal { sd: part.sd.max(spacing / 1.5), ..*part };
        let parts: Vec<Normal> = parts.iter().map(blurred).collect();
        let (base, mut total, mut beyond) = (softplus(mode).0, 0.0, 0.0);
        walk(spacing, |x| {
            let weight = (y * x - n * (softplus(mode + x).0 - base)).exp();
            total += weight;
            beyond += weight * mixture::beyond(&parts, mode + x - shift);
            weight
        });
        1.0 - beyond / total
    }
}

/// The least count up to `most` that `is_enough`. It gallops from `guess`, and bisects.
pub fn least_count(guess: f64, most: f64, is_enough: impl Fn(f64) -> bool) -> f64 {
    /// Larger counts are found to this share of themselves.
    const PRECISION: f64 = 1e-6;
    let (mut low, mut high, mut here) = (-1.0, most, guess.round().min(most));
    let mut step = (here.sqrt() / 2.0).ceil().max(1.0);
    while high - low > (PRECISION * high).max(1.0) {
        if here <= low || here >= high {
            here = ((low + high) / 2.0).floor();
        }
        let is_enough = is_enough(here);
        *(if is_enough { &mut high } else { &mut low }) = here;
        here += if is_enough { -step } else { step };
        step *= 2.0;
    }
    high
}

/// For a count y and a dispersion a: the sum of ln(1 + k a) over k below y, and its derivative in
/// ln a. As a difference of log-gammas it would be all rounding near Poisson.
pub fn rising(y: f64, dispersion: f64) -> (f64, f64) {
    /// From here on, Stirling's series is good to 1e-9.
    const DIRECT: f64 = 16.0;
    let (mut product, mut slope) = (1.0, 0.0);
    for k in 1..y.min(DIRECT) as u32 {
        let term = f64::from(k) * dispersion;
        (product, slope) = (product * (1.0 + term), slope + term / (1.0 + term));
    }
    if y <= DIRECT {
        return (product.ln(), slope);
    }
    let (size, rest) = (dispersion.recip(), y - DIRECT);
    let (low, high) = (size + DIRECT, size + y);
    let (growth, power) = ((rest / low).ln_1p(), |k: i32| high.powi(-k) - low.powi(-k));
    let value =
        (high - 0.5) * growth + rest * ((DIRECT * dispersion).ln_1p() - 1.0) + power(1) / 12.0
            - power(3) / 360.0;
    (
        product.ln() + value,
        slope + rest - size * (growth - power(1) / 2.0 - power(2) / 12.0 + power(4) / 120.0),
    )
}

/// Adds a row's score for the logarithm of a dispersion to three sums: of it, its square and its part below 0.
pub fn add_score(sums: &mut [f64], score: f64) {
    (sums[0], sums[1], sums[2]) =
        (sums[0] + score, sums[1] + score * score, sums[2] - score.min(0.0));
}

/// The factor on that dispersion after a step of scoring. Where it is far too small, the squares overstate
/// the information, which the scores below 0 bound.
pub fn growth(sums: &[f64]) -> f64 {
    1.0 + sums[0] / sums[1].min(4.0 * sums[2] + 1.0)
}

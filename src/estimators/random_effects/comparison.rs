//! The likelihood-ratio test of two textbook fits.

use super::summary::Notes;
use crate::error::{Error, Result};

/// Whether a richer model fits better than chance allows; see [`compare`](super::RandomEffectsFit::compare).
///
/// ```
/// use subspaces::{estimators::Spread, prelude::*};
///
/// // Twelve tasks of six rows. Task j has the slope j.
/// let x: Vec<[f64; 1]> = (0..72).map(|i| [f64::from(i % 6)]).collect();
/// let y: Vec<_> = (0..72).map(|i| f64::from(i / 6 * (i % 6)) + f64::from(i * i).sin()).collect();
/// let tasks = Tasks::from_rows(&x, &y, (0..72).map(|i| i / 6))?;
/// let slopes = RandomEffects::new().rank(0).spread(Spread::Diagonal);
/// let test = slopes.fit(&tasks)?.compare(&slopes.shared_only([0]).fit(&tasks)?)?;
/// assert!(test.degrees_of_freedom == 1 && test.p_value < 1e-6);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct LikelihoodRatio {
    /// Twice the log-likelihood that the richer model gains.
    pub statistic: f64,
    /// How many more parameters it has.
    pub degrees_of_freedom: usize,
    /// The chance of so large a gain under the poorer model, from the chi-squared distribution. Where
    /// the extra parameters are variances, that is too large, by a factor of up to two for one.
    pub p_value: f64,
}

/// The chance that a chi-squared variable lies above x, by the recurrence in its degrees of freedom.
fn chi_squared_tail(x: f64, freedom: usize) -> f64 {
    let (half, first) =
        (x / 2.0, if freedom % 2 == 1 { libm::erfc((x / 2.0).sqrt()) } else { 0.0 });
    let term = |k: usize| {
        if k == 0 {
            -half
        } else {
            k as f64 / 2.0 * half.ln() - half - libm::lgamma(k as f64 / 2.0 + 1.0)
        }
    };
    (freedom % 2..freedom).step_by(2).fold(first, |sum, k| sum + term(k).exp()).min(1.0)
}

impl LikelihoodRatio {
    /// Of two fits with these notes and log-likelihoods, whose targets are or are not the same.
    pub(super) fn of([a, b]: [(Notes, f64); 2], are_alike: bool) -> Result<Self> {
        let refuse = |what, alternative| Err(Error::Mismatch { what, alternative });
        let (Some(own), Some(other)) = (a.0.counts, b.0.counts) else {
            return Err(Error::Unavailable {
                what: "only fits whose rank and spread were fixed can be compared",
                alternative: "fix both, or compare by `CrossValidation`",
            });
        };
        if !are_alike || a.0.rows != b.0.rows {
            return refuse(
                "the fits differ in their rows, family or scale",
                "fit both to the same targets",
            );
        }
        if a.0.is_restricted != b.0.is_restricted || (a.0.is_restricted && own[0] != other[0]) {
            return refuse(
                "restricted likelihoods compare only with each other, and only for the same columns",
                "fit both without `reml`",
            );
        }
        let (own, other) = (own[0] + own[1], other[0] + other[1]);
        if own == other {
            return refuse(
                "the fits have as many parameters, so neither holds the other",
                "compare their log-likelihoods",
            );
        }
        let (statistic, degrees_of_freedom) =
            ((if own > other { 2.0 } else { -2.0 } * (a.1 - b.1)).max(0.0), own.abs_diff(other));
        Ok(Self {
            statistic,
            degrees_of_freedom,
            p_value: chi_squared_tail(statistic, degrees_of_freedom),
        })
    }
}

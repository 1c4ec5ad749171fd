//! The kinds of target.

use std::fmt;

use crate::data::{Batch, is_count};
use crate::error::{Error, Result};

/// The kind of a target, and how it depends on a row's *linear predictor*: the task's intercept
/// plus its slopes times the features.
///
/// Random effects fit `Binary`, `Count` and `Ordinal` by the method of
/// ["Expectation Propagation for approximate Bayesian inference"](https://arxiv.org/abs/1301.2294).
///
/// Each row is replaced by the Gaussian row that best stands for it, given the task's other rows.
/// The Gaussian fit runs on those, and the two steps repeat. Under `Robust`, the stand-in is the
/// row itself, with less weight the further it lies from the fit.
///
/// - A task must keep all N of its rows, so an update with d features costs O(N d²).
/// - A row of weight w counts as w rows. Under `Robust` it has 1 / w of the noise, as a Gaussian
///   row does.
/// - If a feature separates yes from no perfectly, its best slope is infinite. A weak prior keeps
///   it finite, with a standard deviation of 2.5 for a standardised slope.
/// - Where most tasks are all zeros, a tiny chance of a huge rate could rule a new task's expected
///   count. So that is capped near the largest rate in training.
///
/// ```
/// use subspaces::{models::Family, prelude::*};
///
/// // Customers 0 to 9 buy more often than customers 10 to 19, and all of them when it is cheap.
/// let price: Vec<[f64; 1]> = (0..200).map(|i| [f64::from(i % 10)]).collect();
/// let bought: Vec<f64> = (0..200).map(|i| f64::from(i % 10 + i * i % 3 < if i < 100 { 8 } else { 3 })).collect();
/// let tasks = Tasks::from_rows(&price, &bought, (0..200).map(|i| i / 10))?;
///
/// let fit = RandomEffects::new().family(Family::Binary).fit(&tasks)?;
/// let chances = fit.predict(&[[5.0], [5.0]], [0, 19])?;
/// assert!(chances[0] > 0.7 && chances[1] < 0.3);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Family {
    /// Any number: the predictor plus normal noise.
    #[default]
    Gaussian,
    /// 1 for yes and 0 for no, or the successes out of a row's [trials](Batch::with_trials). The
    /// predictor is the log odds of a yes. Trials get a dispersion if their chances vary from row to row.
    Binary,
    /// A count, whose mean is the row's [exposure](Batch::with_exposures) times the exponential of
    /// the predictor. It is negative binomial, with a fitted dispersion that may reach Poisson.
    Count,
    /// Any number, with outliers: the predictor plus noise from Student's t, whose degrees of
    /// freedom are fitted.
    Robust,
    /// Ordered answers, such as ratings from 1 to 5: up to 101 different numbers, of which only the order
    /// matters to the fit. The log odds of an answer up to one are a fitted cut, less the predictor.
    Ordinal,
}

impl Family {
    #[cfg(feature = "serde")]
    pub(crate) const ALL: [Self; 5] =
        [Self::Gaussian, Self::Binary, Self::Count, Self::Robust, Self::Ordinal];

    /// Whether a row of this exposure or these trials can have this target.
    pub(crate) fn allows(self, y: f64, size: f64) -> bool {
        match self {
            Self::Binary => is_count(y) && is_count(size) && y <= size,
            Self::Count => is_count(y) && size > 0.0,
            Self::Gaussian | Self::Robust | Self::Ordinal => true,
        }
    }

    /// Whether the targets are whole numbers, which have no noise variance of their own.
    pub(crate) fn is_discrete(self) -> bool {
        matches!(self, Self::Binary | Self::Count | Self::Ordinal)
    }

    /// Whether a row's size is an exposure, without which it cannot be forecast.
    pub(crate) fn has_exposures(self) -> bool {
        self == Self::Count
    }

    /// Refuses exposures and trials that mean nothing to this family.
    pub(crate) fn check_roles(self, x: Batch<'_>) -> Result<()> {
        let unsupported = |what, alternative| Err(Error::Unsupported { what, alternative });
        if x.roles.exposures.is_some() && self != Self::Count {
            return unsupported("only counts have exposures", "use the count family");
        }
        if x.roles.trials.is_some() && self != Self::Binary {
            return unsupported("only yes/no targets have trials", "use the binary family");
        }
        Ok(())
    }

    /// Checks the rows that have any weight. `name` gives the number by which the user knows each.
    pub(crate) fn check(
        self,
        x: Batch<'_>,
        y: &[f64],
        name: impl Fn(usize) -> usize,
    ) -> Result<()> {
        self.check_roles(x)?;
        let allowed = match self {
            Self::Binary if x.roles.trials.is_some() => "a whole number from 0 to the row's trials",
            Self::Binary => "0 or 1",
            Self::Count => "a whole number from 0 to 1e12",
            Self::Gaussian | Self::Robust | Self::Ordinal => return Ok(()),
        };
        let fits = |i: usize| self.allows(y[i], x.roles.size(i));
        match (0..y.len()).filter(|&i| x.weight(i) > 0.0 && !fits(i)).min_by_key(|&i| name(i)) {
            Some(i) => {
                Err(Error::Entry { what: "targets", row: name(i), column: 0, value: y[i], allowed })
            }
            None => Ok(()),
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gaussian => "gaussian",
            Self::Binary => "binary",
            Self::Count => "count",
            Self::Robust => "robust",
            Self::Ordinal => "ordinal",
        })
    }
}

//! The scale on which a target is modelled, and the way back.

use crate::data::Tasks;
use crate::error::Result;
use crate::estimators::random_effects::family::mixture::{self, Normal};
use crate::shards::Peers;

/// The scale on which effects add up, for a target that is never negative. Forecasts are in the
/// target's own units on every scale.
///
/// ```
/// use subspaces::{estimators::Scale, models::Table, prelude::*};
///
/// // Each of twelve cultures doubles every day, give or take a tenth.
/// let day: Vec<f64> = (0..96).map(|i| f64::from(i % 8)).collect();
/// let cells: Vec<f64> = (0..96).map(|i| f64::from((1 + i / 8) << (i % 8)) * (1.0 + 0.1 * f64::from(i * i).sin())).collect();
/// let tasks = Tasks::from_table(&Table::new().number("day", &day), &cells, (0..96).map(|i| i / 8))?;
/// let summary = RandomEffects::new().fit(&tasks)?.summary();
/// assert!(summary.scale == Scale::Log && (summary.effects[1].mean - 2f64.ln()).abs() < 0.02);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scale {
    /// Whichever of the others forecasts held-out rows best. A fit never has this one.
    Auto,
    /// The target itself.
    Plain,
    /// Its square root, as suits a noise that grows as a count's does.
    Root,
    /// Its logarithm, on which effects are shares of the target.
    Log,
}

impl std::fmt::Display for Scale {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::Plain => "plain",
            Self::Root => "root",
            Self::Log => "log",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transform {
    pub scale: Scale,
    /// What is added first, if training had zeros.
    pub shift: f64,
    /// Below this shifted target, the transform goes on as a straight line. So it takes any target.
    pub knee: f64,
    /// The largest target in training.
    pub largest: f64,
    /// Whether forecasts are never negative.
    pub is_non_negative: bool,
    /// The share of a forecast's variance that raises its mean. Residuals that are skewed on the
    /// logarithmic scale make it differ from 1.
    pub smearing: f64,
}

impl Transform {
    pub const NONE: Self = Self {
        scale: Scale::Plain,
        shift: 0.0,
        knee: 1.0,
        largest: 1.0,
        is_non_negative: false,
        smearing: 1.0,
    };

    /// The plain scale, ready to become another, if no target is negative and some are positive.
    pub fn of_non_negative(tasks: &Tasks, peers: Peers<'_>) -> Result<Option<Self>> {
        /// Zeros are shifted by this quantile of the other targets.
        const SMALL: f64 = 0.1;
        let targets = tasks.pooled().targets();
        let count = |holds: fn(&&f64) -> bool| targets.iter().filter(holds).count() as f64;
        let [negative, zero, positive] =
            peers.totals([count(|y| **y < 0.0), count(|y| **y == 0.0), count(|y| **y > 0.0)])?;
        if negative > 0.0 || positive == 0.0 {
            return Ok(None);
        }
        let mut sorted: Vec<f64> = targets.iter().copied().filter(|&y| y > 0.0).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let ends = peers.quantiles(&sorted, &[0.0, SMALL, 1.0])?;
        let (shift, least) = if zero > 0.0 { (ends[1], ends[1]) } else { (0.0, ends[0]) };
        Ok(Some(Self {
            shift,
            knee: least / 4.0,
            largest: ends[2],
            is_non_negative: true,
            ..Self::NONE
        }))
    }

    /// The transform of a shifted target from the knee on, and its slope.
    fn bend(&self, x: f64) -> (f64, f64) {
        match self.scale {
            Scale::Log => (x.ln(), x.recip()),
            _ => (x.sqrt(), 0.5 / x.sqrt()),
        }
    }

    #[inline]
    pub fn forward(&self, y: f64) -> f64 {
        if self.scale == Scale::Plain {
            return y;
        }
        let (value, slope) = self.bend((y + self.shift).max(self.knee));
        value + slope * (y + self.shift - self.knee).min(0.0)
    }

    /// The logarithm of that map's slope.
    pub fn log_slope(&self, y: f64) -> f64 {
        if self.scale == Scale::Plain {
            0.0
        } else {
            self.bend((y + self.shift).max(self.knee)).1.ln()
        }
    }

    /// A target, but never one that cannot be.
    pub fn bounded(&self, y: f64) -> f64 {
        if self.is_non_negative { y.max(0.0) } else { y }
    }

    /// The most noise that counts toward a mean, where a usual task has this. A task that is wild on the
    /// logarithmic scale is mostly so from small targets, which must not make its mean explode.
    pub fn loudest(&self, usual: f64) -> f64 {
        if self.scale == Scale::Log { 2.0 * usual } else { f64::INFINITY }
    }

    /// Far past anything in training, the exponential goes on as a straight line too.
    fn exponential(&self, t: f64) -> f64 {
        const REACH: f64 = 1e3;
        let top = (REACH * (self.largest + self.shift)).ln();
        t.min(top).exp() * (1.0 + (t - top).max(0.0))
    }

    /// The logarithm's knee only makes room for a first 0. Its forecasts stay positive, as their mean does.
    pub fn back(&self, t: f64) -> f64 {
        let (at_knee, slope) = self.bend(self.knee);
        self.bounded(match self.scale {
            Scale::Root if t < at_knee => self.knee + (t - at_knee) / slope - self.shift,
            Scale::Root => t * t - self.shift,
            Scale::Log => self.exponential(t) - self.shift,
            _ => t,
        })
    }

    /// The mean and the variance of a target whose transform is this mixture.
    pub fn moments(&self, parts: &[Normal]) -> [f64; 2] {
        let [mean, variance] = mixture::moments(parts);
        let [first, variance] = match self.scale {
            Scale::Root => {
                let square = mean.max(0.0).powi(2);
                // A root below 0 stands for a target of 0, so the further down, the less its variance adds.
                let variance = variance
                    * (-mean.min(0.0).powi(2) / (2.0 * variance).max(f64::MIN_POSITIVE)).exp();
                [square + variance - self.shift, variance * (4.0 * square + 2.0 * variance)]
            }
            Scale::Log => {
                // As shares of the median, and capped as a count's rate is.
                let (median, room) =
                    (self.exponential(mean), (self.largest + self.shift).ln() - mean);
                let moment = |share: f64, power: f64| {
                    let part = Normal { weight: 1.0, mean: 0.0, sd: (share * variance).sqrt() };
                    mixture::capped_exponential(&[part], 0.0, room.min(50.0), power)
                };
                let spread = (moment(1.0, 2.0) - moment(1.0, 1.0).powi(2)).max(0.0);
                [median * moment(self.smearing, 1.0) - self.shift, median * (median * spread)]
            }
            _ => [mean, variance],
        };
        [self.bounded(first), variance]
    }
}

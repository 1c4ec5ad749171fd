//! Guarantees on a learner's loss.

use crate::error::{Result, ensure};

/// A promise about the rounds so far, in terms of the loss C of the best fixed subspace:
///
/// total expected loss <= `multiplier` * C + `root` * sqrt(C) + `additive`
///
/// It holds in exact arithmetic. Allow about 1e-12 of the rows' total energy for rounding.
///
/// ```
/// use subspaces::online::RegretBound;
///
/// // At most twice the best loss, plus 10. If the best is 50, that is 60 more.
/// assert_eq!(RegretBound::new(2.0, 0.0, 10.0)?.regret(50.0), 60.0);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RegretBound {
    /// At least 1.
    pub multiplier: f64,
    /// At least 0.
    pub root: f64,
    /// At least 0.
    pub additive: f64,
}

impl RegretBound {
    /// A bound from its three terms. A plain bound on regret is `new(1.0, 0.0, regret)`.
    ///
    /// # Errors
    /// If the multiplier is below 1, another term is negative, or one is not finite.
    pub fn new(multiplier: f64, root: f64, additive: f64) -> Result<Self> {
        ensure::range(
            "multiplier",
            multiplier,
            (1.0..f64::INFINITY).contains(&multiplier),
            "finite and at least 1",
        )?;
        for (name, term) in [("root", root), ("additive", additive)] {
            ensure::range(
                name,
                term,
                (0.0..f64::INFINITY).contains(&term),
                "finite and at least 0",
            )?;
        }
        Ok(Self { multiplier, root, additive })
    }

    pub(super) fn plain(additive: f64) -> Self {
        Self { multiplier: 1.0, root: 0.0, additive }
    }

    /// The most by which the loss can exceed `best_fixed_loss`.
    pub fn regret(&self, best_fixed_loss: f64) -> f64 {
        let best = best_fixed_loss.clamp(0.0, f64::MAX);
        (self.multiplier - 1.0) * best + self.root * best.sqrt() + self.additive
    }

    pub(super) fn plus(self, additive: f64) -> Self {
        Self { additive: self.additive + additive, ..self }
    }

    /// The bound once every loss is multiplied by `scale`.
    pub(super) fn scaled(self, scale: f64) -> Self {
        Self { root: self.root * scale.sqrt(), additive: self.additive * scale, ..self }
    }
}

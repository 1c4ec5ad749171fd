//! Giving rows their exposures, trials, times and levels.

use super::batch::Batch;
use super::roles;
use super::row::AsRow;
use crate::error::{Result, ensure};

impl<'a> Batch<'a> {
    /// Gives each row of a [count](crate::models::Family::Count) its exposure, such as the days
    /// over which it was counted. The expected count is in proportion to it. If the training rows had
    /// exposures, rows to forecast need them too: 1 gives a rate.
    ///
    /// # Errors
    /// If their number is wrong, or one is not from 1e-30 to 1e30.
    pub fn with_exposures(mut self, exposures: &'a (impl AsRow + ?Sized)) -> Result<Self> {
        self.roles.exposures =
            roles::EXPOSURES.check(exposures.unchecked().0.values, self.len())?;
        Ok(self)
    }

    /// Gives each row of a [yes/no target](crate::models::Family::Binary) its number of trials. The
    /// target is then the number of successes.
    ///
    /// # Errors
    /// If their number is wrong, or one is not a whole number from 0 to 1e12.
    pub fn with_trials(mut self, trials: &'a (impl AsRow + ?Sized)) -> Result<Self> {
        self.roles.trials = roles::TRIALS.check(trials.unchecked().0.values, self.len())?;
        Ok(self)
    }

    /// Gives each row its time, in any unit and any order, for
    /// [drift](crate::estimators::RandomEffects::drift) and
    /// [forward validation](crate::estimators::ForwardValidation).
    ///
    /// # Errors
    /// If their number is wrong, or one is missing, not finite or past 1e100.
    pub fn with_times(mut self, times: &'a (impl AsRow + ?Sized)) -> Result<Self> {
        self.roles.times = roles::TIMES.check(times.unchecked().0.values, self.len())?;
        Ok(self)
    }

    /// Gives each row its level of a grouping, numbered from 0: something that rows of
    /// different tasks share, such as a product. [Random effects](crate::estimators::RandomEffects)
    /// then fit a shrunk effect for each level. Training takes numbers below 2^24. Later, any number
    /// that training did not have is a new level. For several groupings, use a
    /// [`Table`](crate::models::Table).
    ///
    /// # Errors
    /// If their number is wrong.
    pub fn with_levels(mut self, levels: &'a [usize]) -> Result<Self> {
        ensure::length("levels", self.len(), levels.len())?;
        self.roles.levels = Some(roles::LevelViews::Numbers(levels));
        Ok(self)
    }
}

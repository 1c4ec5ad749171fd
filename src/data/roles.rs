//! What travels with the rows of tasks beside their weights: exposures, trials, times and levels.

use std::ops::Range;

use super::values::Values;
use crate::error::{Error, Result, ensure};

/// Counts stay exact, and their logarithms' differences keep enough digits.
pub(crate) const LARGEST_COUNT: f64 = 1e12;

/// Each role's list, if it was given, with an entry for every row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Roles<Numbers, Levels> {
    pub exposures: Option<Numbers>,
    pub trials: Option<Numbers>,
    pub times: Option<Numbers>,
    pub levels: Option<Levels>,
}

pub(crate) type RoleViews<'a> = Roles<Values<'a>, &'a [usize]>;
pub(crate) type OwnedRoles = Roles<Vec<f64>, Vec<usize>>;

impl<Numbers, Levels> Default for Roles<Numbers, Levels> {
    fn default() -> Self {
        Self { exposures: None, trials: None, times: None, levels: None }
    }
}

impl RoleViews<'_> {
    pub(crate) fn has_sizes(&self) -> bool {
        self.exposures.is_some() || self.trials.is_some()
    }

    /// A row's exposure or trials, or else 1.
    pub(crate) fn size(&self, i: usize) -> f64 {
        self.exposures.as_ref().or(self.trials.as_ref()).map_or(1.0, |list| list.get(i))
    }

    pub(crate) fn time(&self, i: usize) -> Option<f64> {
        self.times.as_ref().map(|list| list.get(i))
    }

    pub(crate) fn level(&self, i: usize) -> Option<usize> {
        self.levels.map(|list| list[i])
    }

    pub(super) fn gather(&self, rows: &[usize]) -> OwnedRoles {
        let numbers = |list: Values<'_>| rows.iter().map(|&i| list.get(i)).collect();
        Roles {
            exposures: self.exposures.map(numbers),
            trials: self.trials.map(numbers),
            times: self.times.map(numbers),
            levels: self.levels.map(|list| rows.iter().map(|&i| list[i]).collect()),
        }
    }
}

impl OwnedRoles {
    pub(super) fn slice<'a>(&'a self, rows: Range<usize>) -> RoleViews<'a> {
        let numbers = |list: &'a Option<Vec<f64>>| {
            list.as_ref().map(|list| Values::F64(list[rows.clone()].into()))
        };
        Roles {
            exposures: numbers(&self.exposures),
            trials: numbers(&self.trials),
            times: numbers(&self.times),
            levels: self.levels.as_ref().map(|list| &list[rows.clone()]),
        }
    }
}

/// What a list of numbers may hold.
pub(super) struct Rule {
    what: &'static str,
    allowed: &'static str,
    holds: fn(f64) -> bool,
}

pub(super) const EXPOSURES: Rule = Rule {
    what: "exposures",
    allowed: "from 1e-30 to 1e30",
    holds: |value| (1e-30..=1e30).contains(&value),
};

pub(super) const TRIALS: Rule =
    Rule { what: "trials", allowed: "a whole number from 0 to 1e12", holds: is_count };

pub(super) const TIMES: Rule = Rule {
    what: "times",
    allowed: "given, finite and at most 1e100 in magnitude",
    holds: |value| value.abs() <= ensure::LARGEST,
};

pub(crate) fn is_count(value: f64) -> bool {
    (0.0..=LARGEST_COUNT).contains(&value) && value.fract() == 0.0
}

impl Rule {
    pub(super) fn check<'a>(&self, list: Values<'a>, rows: usize) -> Result<Option<Values<'a>>> {
        let Self { what, allowed, holds } = *self;
        ensure::length(what, rows, list.len())?;
        match (0..rows).find(|&row| !holds(list.get(row))) {
            Some(row) => Err(Error::Entry { what, row, column: 0, value: list.get(row), allowed }),
            None => Ok(Some(list)),
        }
    }
}

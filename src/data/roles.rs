//! What travels with the rows of tasks beside their weights: exposures, trials, times, levels and gaps.

use std::ops::Range;

use super::values::Values;
use crate::error::{Error, Result, ensure};

/// Counts stay exact, and their logarithms' differences keep enough digits.
pub(crate) const LARGEST_COUNT: f64 = 1e12;

/// A row's level in one grouping: its number if training had it, and else a digest of its name.
pub(crate) type LevelKey = u64;

/// The key of a row that names no level.
pub(crate) const NO_LEVEL: LevelKey = LevelKey::MAX;

/// The rows' levels: as the user numbered them, or a key for each of so many groupings.
#[derive(Clone, Copy, Debug)]
pub(crate) enum LevelViews<'a> {
    Numbers(&'a [usize]),
    Keys(&'a [LevelKey], usize),
}

/// Each role's list, if it was given, with an entry for every row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Roles<Numbers, Levels, Gaps> {
    pub exposures: Option<Numbers>,
    pub trials: Option<Numbers>,
    pub times: Option<Numbers>,
    pub levels: Option<Levels>,
    /// The first feature of each column whose value the row lacks.
    pub gaps: Option<Gaps>,
}

pub(crate) type RoleViews<'a> = Roles<Values<'a>, LevelViews<'a>, &'a [Vec<usize>]>;
pub(crate) type OwnedRoles = Roles<Vec<f64>, (Vec<LevelKey>, usize), Vec<Vec<usize>>>;

impl<Numbers, Levels, Gaps> Default for Roles<Numbers, Levels, Gaps> {
    fn default() -> Self {
        Self { exposures: None, trials: None, times: None, levels: None, gaps: None }
    }
}

impl<'a> RoleViews<'a> {
    pub(crate) fn has_sizes(&self) -> bool {
        self.exposures.is_some() || self.trials.is_some()
    }

    /// For an estimator that takes every target as a plain number.
    pub(crate) fn refuse_sizes(&self) -> Result<()> {
        const SIZES: Error = Error::Unsupported {
            what: "this estimator takes targets as plain numbers, and would ignore their exposures or trials",
            alternative: "use `RandomEffects` or `Pooled` with the count or the binary family",
        };
        if self.has_sizes() { Err(SIZES) } else { Ok(()) }
    }

    /// A row's exposure or trials, or else 1.
    pub(crate) fn size(&self, i: usize) -> f64 {
        self.exposures.as_ref().or(self.trials.as_ref()).map_or(1.0, |list| list.get(i))
    }

    pub(crate) fn time(&self, i: usize) -> Option<f64> {
        self.times.as_ref().map(|list| list.get(i))
    }

    pub(crate) fn groupings(&self) -> usize {
        match self.levels {
            None => 0,
            Some(LevelViews::Numbers(_)) => 1,
            Some(LevelViews::Keys(_, groupings)) => groupings,
        }
    }

    pub(crate) fn level(&self, i: usize, grouping: usize) -> LevelKey {
        match self.levels {
            Some(LevelViews::Numbers(list)) if grouping == 0 => list[i] as LevelKey,
            Some(LevelViews::Keys(list, count)) if grouping < count => list[i * count + grouping],
            _ => NO_LEVEL,
        }
    }

    pub(crate) fn gaps(&self, i: usize) -> &'a [usize] {
        self.gaps.map_or(&[], |list| &list[i])
    }

    pub(super) fn gather(&self, rows: &[usize]) -> OwnedRoles {
        let numbers = |list: Values<'_>| rows.iter().map(|&i| list.get(i)).collect();
        let count = self.groupings();
        let keys = rows.iter().flat_map(|&i| (0..count).map(move |g| self.level(i, g)));
        Roles {
            exposures: self.exposures.map(numbers),
            trials: self.trials.map(numbers),
            times: self.times.map(numbers),
            levels: (count > 0).then(|| (keys.collect(), count)),
            gaps: self.gaps.map(|list| rows.iter().map(|&i| list[i].clone()).collect()),
        }
    }
}

impl OwnedRoles {
    pub(super) fn slice<'a>(&'a self, rows: Range<usize>) -> RoleViews<'a> {
        let numbers = |list: &'a Option<Vec<f64>>| {
            list.as_ref().map(|list| Values::F64(list[rows.clone()].into()))
        };
        let keys = |(list, count): &'a (Vec<LevelKey>, usize)| {
            LevelViews::Keys(&list[rows.start * count..rows.end * count], *count)
        };
        Roles {
            exposures: numbers(&self.exposures),
            trials: numbers(&self.trials),
            times: numbers(&self.times),
            levels: self.levels.as_ref().map(keys),
            gaps: self.gaps.as_ref().map(|list| &list[rows.clone()]),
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

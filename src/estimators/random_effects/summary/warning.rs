//! What a reader of a fit should beware of.

use std::fmt;

use crate::control::Termination;

/// What a fit remembers of its training, for its summary.
#[derive(Clone, Copy, Debug)]
pub struct Notes {
    pub tasks: usize,
    pub rows: usize,
    pub noise_at_floor: bool,
    pub noise_is_confounded: bool,
    /// Whether its log-likelihood is the restricted one.
    pub is_restricted: bool,
    /// How many means and variances it has, if it is a textbook fit.
    pub counts: Option<[usize; 2]>,
}

/// A reason to read a fit with care. Each prints as a sentence; see [`Summary`](super::Summary).
///
/// ```
/// use subspaces::{estimators::Warning, prelude::*};
///
/// let x = [[1.0], [2.0], [3.0], [1.0], [2.0], [3.0], [1.0], [2.0], [3.0]];
/// let y = [10.1, 7.9, 6.0, 15.0, 12.1, 8.9, 20.0, 15.9, 12.1];
/// let fit = RandomEffects::new().fit(&Tasks::from_rows(&x, &y, [1, 1, 1, 2, 2, 2, 3, 3, 3])?)?;
/// assert!(fit.summary().warnings.contains(&Warning::FewTasks(3)));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Warning {
    /// The search ended before its stopping rule was met.
    NotConverged(Termination),
    /// The likeliest noise is 0: the data is exact, most targets are tied, or the tasks are too short for the rank.
    NoiseAtFloor,
    /// Every task has one row, so the noise cannot be told from the intercept's variance.
    NoiseConfounded,
    /// Only this many of the rank's directions have any variance.
    Singular(usize),
    /// These effects are constant, or cannot be told from others, and have no standard error.
    Aliased(Vec<String>),
    /// The rows hardly bound these effects, as when a feature separates yes from no. A weak prior does.
    Separation(Vec<String>),
    /// There are only this many tasks, so how much they differ is known roughly.
    FewTasks(usize),
}

/// The first few names.
fn list(names: &[String]) -> String {
    const MOST: usize = 8;
    let more = names.len().checked_sub(MOST + 1).map(|more| format!(" and {} more", more + 1));
    names[..names.len().min(MOST)].join(", ") + &more.unwrap_or_default()
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotConverged(termination) => write!(f, "the search {termination}"),
            Self::NoiseAtFloor => f.write_str("the likeliest noise is 0: the data is exact, most targets are tied, or the tasks are too short for the rank"),
            Self::NoiseConfounded => f.write_str("every task has one row, so the noise cannot be told from the differences between tasks"),
            Self::Singular(rank) => write!(f, "the fit is singular: its effective rank is {rank}"),
            Self::Aliased(names) => write!(f, "constant, or not to be told from other columns: {}", list(names)),
            Self::Separation(names) => write!(f, "the rows hardly bound these effects, so a weak prior holds them back: {}", list(names)),
            Self::FewTasks(tasks) => write!(f, "with {tasks} tasks, how much they differ is known only roughly"),
        }
    }
}

//! The crate's one error type.

/// The result of a call that can fail.
///
/// ```
/// use subspaces::geometry::Subspace;
///
/// fn distance_to_first_axis(row: &[f64]) -> subspaces::Result<f64> {
///     Ok(Subspace::first_axes(2, 1)?.loss(row)?.sqrt())
/// }
/// assert_eq!(distance_to_first_axis(&[3.0, 4.0]), Ok(4.0));
/// assert!(distance_to_first_axis(&[3.0]).is_err());
/// ```
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A failed call leaves its receiver as it was.
///
/// Rows and columns count from 0.
///
/// ```
/// use subspaces::{Error, online::Covariance, prelude::*};
///
/// let mut sketch = Covariance::new(2)?;
/// let refusal = sketch.update(&[[1.0, 2.0], [f64::NAN, 4.0]]);
/// assert!(matches!(refusal, Err(Error::Entry { row: 1, column: 0, .. })));
/// assert_eq!(sketch.rows(), 0); // Not even the good row went in.
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Two sizes that must agree do not.
    #[error("wrong {what}: expected {expected}, found {found}")]
    Shape {
        /// Which size.
        what: &'static str,
        /// What it had to be.
        expected: usize,
        /// What it was.
        found: usize,
    },
    /// A list that needs one entry for each row, column or axis has another length.
    #[error("wrong number of {what}: expected {expected}, found {found}")]
    Length {
        /// Which list.
        what: &'static str,
        /// How long it had to be.
        expected: usize,
        /// How long it was.
        found: usize,
    },
    /// One row of a nested list is not as wide as the first.
    #[error("row {row} has {found} entries, expected {expected}")]
    RowWidth {
        /// The odd row.
        row: usize,
        /// The width of the first row.
        expected: usize,
        /// The width of the odd one.
        found: usize,
    },
    /// An entry is NaN, infinite or out of range.
    #[error("{what}: {value:e} at row {row}, column {column}; must be {allowed}")]
    Entry {
        /// Which input.
        what: &'static str,
        /// The entry's row; 0 in a single row.
        row: usize,
        /// The entry's column; 0 in a list with one number for each row.
        column: usize,
        /// The entry.
        value: f64,
        /// What an entry may be.
        allowed: &'static str,
    },
    /// There is too little input, or none.
    #[error("too few {what}: needs at least {needed}, found {found}")]
    TooFew {
        /// What is counted.
        what: &'static str,
        /// The least that works.
        needed: usize,
        /// How many there were.
        found: usize,
    },
    /// A column has too few entries that are not gaps.
    #[error(
        "column {column} has {found} entries that are not gaps, and needs at least {needed}; leave it out, or give more rows"
    )]
    Unseen {
        /// The column.
        column: usize,
        /// The least that works.
        needed: usize,
        /// How many it has.
        found: usize,
    },
    /// A column of a [`Table`](crate::models::Table) is missing, repeated or unusable.
    #[error("column {name:?}: {problem}")]
    Column {
        /// The column's name.
        name: String,
        /// What is wrong with it.
        problem: String,
    },
    /// The method cannot have this rank.
    #[error("rank {rank} is out of range: must be from {min} to {max}")]
    Rank {
        /// The rank asked for.
        rank: usize,
        /// The least rank possible.
        min: usize,
        /// The greatest rank possible.
        max: usize,
    },
    /// A setting or an argument is NaN or out of range.
    #[error("{name} is {value:?}; must be {allowed}")]
    OutOfRange {
        /// The setting or argument.
        name: &'static str,
        /// Its value.
        value: f64,
        /// What it may be.
        allowed: &'static str,
    },
    /// The work would pass a budget. It was refused before allocating.
    #[error("over budget: needs {needed} {what}, and the limit is {limit}; {alternative}")]
    Budget {
        /// What is counted.
        what: &'static str,
        /// A lower bound on the need.
        needed: usize,
        /// The budget in force.
        limit: usize,
        /// What to do instead.
        alternative: &'static str,
    },
    /// The input has something that the method does not take, such as gaps, weights or exposures.
    #[error("{what}; {alternative}")]
    Unsupported {
        /// What was met.
        what: &'static str,
        /// What to do instead.
        alternative: &'static str,
    },
    /// The input lacks something that the method needs, such as times, exposures or names.
    #[error("{what}; {alternative}")]
    Missing {
        /// What is lacking.
        what: &'static str,
        /// What to do instead.
        alternative: &'static str,
    },
    /// A setting or a part of the input rules out another.
    #[error("{what}; {alternative}")]
    Conflict {
        /// Which two.
        what: &'static str,
        /// What to do instead.
        alternative: &'static str,
    },
    /// Two things do not go together: a model and new rows, two fits, or the calls of two workers.
    #[error("{what}; {alternative}")]
    Mismatch {
        /// Which two, and how.
        what: &'static str,
        /// What to do instead.
        alternative: &'static str,
    },
    /// A model of this kind has no answer to the question, whatever the input.
    #[error("{what}; {alternative}")]
    Unavailable {
        /// Why not.
        what: &'static str,
        /// What to do instead.
        alternative: &'static str,
    },
    /// Two states cannot be merged because their settings differ.
    #[error("cannot merge: {what} is {ours} here and {theirs} in the other")]
    Incompatible {
        /// The setting.
        what: &'static str,
        /// Its value in the receiver.
        ours: String,
        /// Its value in the other.
        theirs: String,
    },
    /// A computation failed, or its result does not fit in `f64`.
    #[error("numerical failure: {what}")]
    Numerical {
        /// Which computation.
        what: &'static str,
    },
    /// A saved value breaks an invariant of its type.
    #[error("inconsistent saved data: expected {expected}")]
    Saved {
        /// The invariant.
        expected: &'static str,
    },
    /// A file cannot be read or written, or what it holds is damaged or ambiguous.
    #[error("{place}: {problem}")]
    File {
        /// The file, and where they are known the line and the column, which count from 1.
        place: String,
        /// What is wrong there.
        problem: String,
    },
    /// Another process of a cluster has failed or disagrees, or cannot be reached.
    #[error("{problem}")]
    Cluster {
        /// What went wrong.
        problem: String,
    },
    /// A learner failed part of the way through many rows.
    #[error("row {row}: {cause}")]
    AtRow {
        /// The row that it failed on.
        row: usize,
        /// The learner's own error.
        cause: Box<Error>,
    },
    /// The progress callback cancelled work that had no partial result.
    #[error("cancelled")]
    Cancelled,
    /// A type failed a check of [`conformance`](crate::conformance).
    #[error("case `{case}`: {problem}")]
    Conformance {
        /// The input that was tried.
        case: String,
        /// What went wrong.
        problem: String,
    },
    /// Any other cause, for your own implementations of the crate's traits.
    #[error("{0}")]
    Custom(String),
}

impl Error {
    /// An [`Error::File`], for readers and writers of your own.
    pub fn file(place: impl std::fmt::Display, problem: impl std::fmt::Display) -> Self {
        Self::File { place: place.to_string(), problem: problem.to_string() }
    }
}

/// Checks of arguments and settings. Each is written so that NaN fails it.
pub(crate) mod ensure {
    use super::{Error, Result};

    /// Squares of such numbers, and long sums of the squares, stay far from overflow.
    pub(crate) const LARGEST: f64 = 1e100;

    pub(crate) fn size(what: &'static str, expected: usize, found: usize) -> Result<()> {
        if expected == found { Ok(()) } else { Err(Error::Shape { what, expected, found }) }
    }

    pub(crate) fn length(what: &'static str, expected: usize, found: usize) -> Result<()> {
        if expected == found { Ok(()) } else { Err(Error::Length { what, expected, found }) }
    }

    pub(crate) fn at_least(what: &'static str, needed: usize, found: usize) -> Result<()> {
        if found >= needed { Ok(()) } else { Err(Error::TooFew { what, needed, found }) }
    }

    pub(crate) fn rank(rank: usize, min: usize, max: usize) -> Result<()> {
        if (min..=max).contains(&rank) { Ok(()) } else { Err(Error::Rank { rank, min, max }) }
    }

    /// At least one feature, and a rank from 1 to their number.
    pub(crate) fn dimension_and_rank(dimension: usize, wanted: usize) -> Result<()> {
        at_least("features", 1, dimension)?;
        rank(wanted, 1, dimension)
    }

    pub(crate) fn range(
        name: &'static str,
        value: f64,
        ok: bool,
        allowed: &'static str,
    ) -> Result<()> {
        if ok { Ok(()) } else { Err(Error::OutOfRange { name, value, allowed }) }
    }

    pub(crate) fn bounded(name: &'static str, value: f64) -> Result<()> {
        range(name, value, value.abs() <= LARGEST, "at most 1e100 in magnitude")
    }

    pub(crate) fn positive(name: &'static str, value: f64) -> Result<()> {
        range(name, value, value > 0.0 && value <= LARGEST, "above 0 and at most 1e100")
    }

    pub(crate) fn non_negative(name: &'static str, value: f64) -> Result<()> {
        range(name, value, (0.0..=LARGEST).contains(&value), "from 0 to 1e100")
    }

    pub(crate) fn fraction(name: &'static str, value: f64) -> Result<()> {
        range(name, value, value > 0.0 && value <= 1.0, "above 0 and at most 1")
    }

    /// Guards a result, so that overflow is an error and never a NaN in the caller's hands.
    pub(crate) fn finite<'a>(
        what: &'static str,
        values: impl IntoIterator<Item = &'a f64>,
    ) -> Result<()> {
        let finite = values.into_iter().fold(true, |all, value| all & value.is_finite());
        if finite { Ok(()) } else { Err(Error::Numerical { what }) }
    }

    pub(crate) fn same<T: PartialEq + std::fmt::Display>(
        what: &'static str,
        ours: T,
        theirs: T,
    ) -> Result<()> {
        if ours == theirs {
            return Ok(());
        }
        Err(Error::Incompatible { what, ours: ours.to_string(), theirs: theirs.to_string() })
    }
}

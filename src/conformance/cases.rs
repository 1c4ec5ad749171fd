//! The inputs that the checks share, and the running of one case.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ndarray::{Array2, ArrayView2, ShapeBuilder, s};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::data::Batch;
use crate::error::{Error, Result};
use crate::geometry::gaussian;

pub(super) fn run_case(name: &str, case: impl FnOnce() -> Result<()>) -> Result<()> {
    let problem = match catch_unwind(AssertUnwindSafe(case)) {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            format!(
                "it panicked: {}",
                text.or(panic.downcast_ref().copied()).unwrap_or("no message")
            )
        }
    };
    Err(Error::Conformance { case: name.to_owned(), problem })
}

pub(super) fn expect(holds: bool, problem: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Custom(problem.to_owned())) }
}

/// Why a call should be refused. A user's own [`Error::Custom`] may stand for any of these.
#[derive(Clone, Copy)]
pub(super) enum Cause {
    Size,
    Rank,
    Gaps,
    Cancelling,
    /// Valid input that a method may find too degenerate, extreme or large.
    Awkward,
}

impl Cause {
    fn is_named_by(self, error: &Error) -> bool {
        use Error::*;
        match (self, error) {
            (_, Custom(_)) | (Self::Cancelling, Cancelled) => true,
            (_, AtRow { cause, .. }) => self.is_named_by(cause),
            (Self::Size, _) => matches!(error, Length { .. } | Shape { .. } | RowWidth { .. }),
            (Self::Rank, _) => matches!(error, Rank { .. } | TooFew { .. } | OutOfRange { .. }),
            (Self::Gaps, _) => matches!(error, Unsupported { .. } | Entry { .. }),
            (Self::Cancelling, _) => false,
            (Self::Awkward, _) => !matches!(
                error,
                Length { .. }
                    | Shape { .. }
                    | RowWidth { .. }
                    | Incompatible { .. }
                    | Saved { .. }
                    | Cancelled
            ),
        }
    }

    /// The value, or `None` if the call was refused for this cause.
    pub(super) fn allows<T>(self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) if self.is_named_by(&error) => Ok(None),
            Err(error) => Err(Error::Custom(format!("its error names the wrong cause: {error}"))),
        }
    }

    /// `problem` is what it means if the call succeeded.
    pub(super) fn refuses<T>(self, outcome: Result<T>, problem: &str) -> Result<()> {
        expect(self.allows(outcome)?.is_none(), problem)
    }
}

pub(super) fn all_close<'a>(
    a: impl IntoIterator<Item = &'a f64>,
    b: impl IntoIterator<Item = &'a f64>,
) -> bool {
    a.into_iter().zip(b).all(|(a, b)| (a - b).abs() <= 1e-9 * a.abs().max(b.abs()))
}

/// Rows shorter than 1, whose entries `f32` holds exactly.
pub(super) fn ordinary(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    gaussian((rows, columns), &mut Xoshiro256PlusPlus::seed_from_u64(seed))
        .mapv(|value| (value.tanh() * 32.0).round() / 64.0)
}

/// Changes that make a matrix awkward.
pub(super) fn awkward(plain: &Array2<f64>) -> Vec<(&'static str, Array2<f64>)> {
    let changed = |change: &dyn Fn(usize, usize) -> f64| {
        Array2::from_shape_fn(plain.dim(), |(i, j)| change(i, j))
    };
    vec![
        ("all zeros", plain * 0.0),
        ("a constant column", changed(&|i, j| if j == 0 { 0.25 } else { plain[(i, j)] })),
        ("duplicate columns", changed(&|i, j| plain[(i, j / 2)])),
        ("one row, repeated", changed(&|_, j| plain[(0, j)])),
        ("values near 1e-150", plain * 1e-150),
        ("values near 1e-300", plain * 1e-300),
        ("values near 1e100", plain * 1e100),
        (
            "columns of 1e90 and 1e-90",
            changed(&|i, j| plain[(i, j)] * if j % 2 == 0 { 1e90 } else { 1e-90 }),
        ),
        (
            "rows of 1e90 and 1e-90",
            changed(&|i, j| plain[(i, j)] * if i % 3 == 1 { 1e90 } else { 1e-90 }),
        ),
    ]
}

/// Calls `check` with the same numbers transposed, strided and reversed in memory, and as `f32`.
pub(super) fn for_each_layout(
    plain: ArrayView2<'_, f64>,
    mut check: impl FnMut(Batch<'_>) -> Result<()>,
) -> Result<()> {
    let (rows, columns) = plain.dim();
    let transposed = Array2::from_shape_fn((rows, columns).f(), |at| plain[at]);
    let spread = Array2::from_shape_fn((2 * rows, 2 * columns), |(i, j)| plain[(i / 2, j / 2)]);
    let backward =
        Array2::from_shape_fn((rows, columns), |(i, j)| plain[(rows - 1 - i, columns - 1 - j)]);
    check(Batch::new(&transposed)?)?;
    check(Batch::new(&spread.slice(s![..;2, ..;2]))?)?;
    check(Batch::new(&backward.slice(s![..;-1, ..;-1]))?)?;
    check(Batch::new(&plain.mapv(|value| value as f32))?)
}

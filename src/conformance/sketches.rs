//! The checks of a sketch.

use ndarray::{Array2, s};

use super::cases::{Cause, all_close, awkward, expect, for_each_layout, ordinary, run_case};
use crate::data::Batch;
use crate::error::Result;
use crate::online::Sketch;

const ROWS: usize = 30;

/// Checks the sketches that `make` builds from a dimension and a rank. It must accept 3 and 1, and
/// build the same sketch each time.
///
/// A sketch must find a line that holds all its rows, refuse rows of the wrong width or with gaps
/// and stay as it was, ignore the memory layout, and survive degenerate rows and extreme scales.
///
/// # Errors
/// [`Error::Conformance`](crate::Error::Conformance), naming the first case that fails.
pub fn check_sketch<S: Sketch>(make: impl Fn(usize, usize) -> Result<S>) -> Result<()> {
    let plain = ordinary(ROWS, 3, 1);
    let filled =
        |rows: Batch<'_>| make(3, 1).and_then(|mut sketch| sketch.update(rows).map(|()| sketch));
    let summary = |sketch: &S| -> Result<Vec<f64>> {
        let pca = sketch.pca(1)?;
        Ok(pca.components().iter().chain(pca.mean()).chain(pca.energies()).copied().collect())
    };
    run_case("ordinary rows", || {
        let mut sketch = filled(Batch::new(&plain)?)?;
        let expected = summary(&sketch)?;
        sketch.update(plain.slice(s![..0, ..]))?;
        Cause::Size.refuses(sketch.update([[0.5; 4]]), "it accepts rows of the wrong width")?;
        let gappy = [[0.5; 3], [0.5, f64::NAN, 0.5]];
        Cause::Gaps.refuses(sketch.update(Batch::with_gaps(&gappy)?), "it accepts gaps")?;
        Cause::Rank.refuses(sketch.pca(4), "it gives more components than dimensions")?;
        expect(summary(&sketch)? == expected, "an empty or refused batch changed its state")?;
        for_each_layout(plain.view(), |rows| {
            expect(
                all_close(&expected, &summary(&filled(rows)?)?),
                "the memory layout changes the result",
            )
        })
    })?;
    run_case("rows along one line", || {
        let rows = Array2::from_shape_fn((ROWS, 3), |(i, j)| plain[(i, 0)] * [1.0, 2.0, 2.0][j]);
        let loss = filled(Batch::new(&rows)?)?.pca(1)?.loss([1.0, 2.0, 2.0])?;
        expect(loss < 1e-9, "it misses the line")
    })?;
    awkward(&plain).into_iter().try_for_each(|(name, rows)| {
        run_case(name, || {
            let Some(sketch) = Cause::Awkward.allows(filled(Batch::new(&rows)?))? else {
                return Ok(());
            };
            let mut numbers = Cause::Awkward
                .allows(summary(&sketch))?
                .unwrap_or_default()
                .into_iter()
                .chain(sketch.error_bound());
            expect(numbers.all(f64::is_finite), "its snapshot or bound is not finite")
        })
    })
}

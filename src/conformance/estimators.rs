//! The checks of an estimator.

use std::ops::ControlFlow;

use ndarray::{Array1, Array2, s};

use super::cases::{Cause, all_close, awkward, expect, for_each_layout, ordinary, run_case};
use crate::control::Control;
use crate::data::{AsBatch, Tasks};
use crate::error::Result;
use crate::estimators::{Estimator, Transfer};

const FEATURES: usize = 6;
const TASKS: usize = 20;
const ROWS: usize = 10;

/// Checks an estimator whose settings suit 20 tasks of 10 rows and 6 features.
///
/// It must fit those, give the same result each time and for any memory layout, refuse a new task
/// of the wrong shape, and survive degenerate tasks, extreme scales and cancelling.
///
/// # Errors
/// [`Error::Conformance`](crate::Error::Conformance), naming the first case that fails.
pub fn check_estimator<E: Estimator + ?Sized>(estimator: &E) -> Result<()> {
    let x = ordinary(TASKS * ROWS, FEATURES, 1);
    let slopes = ordinary(TASKS, 2, 2).dot(&ordinary(2, FEATURES, 3));
    let noise = ordinary(TASKS * ROWS, 1, 4);
    let y = Array1::from_shape_fn(x.nrows(), |i| {
        x.row(i).dot(&slopes.row(i / ROWS)) + 0.05 * noise[(i, 0)]
    });

    run_case("ordinary tasks", || check_ordinary(estimator, &x, &y))?;
    run_case("cancelling at once", || {
        let mut control = Control::new().on_progress(|_| ControlFlow::Break(()));
        let fit =
            Cause::Cancelling.allows(estimator.fit_with(&group(&x, &y, ROWS)?, &mut control))?;
        fit.map_or(Ok(()), |fit| check_answers(&fit, &x, &y))
    })?;
    let survives = |name: &str, x: &Array2<f64>, y: &Array1<f64>, rows: usize| {
        run_case(name, || {
            Cause::Awkward
                .allows(estimator.fit(&group(x, y, rows)?))?
                .map_or(Ok(()), |fit| check_answers(&fit, x, y))
        })
    };
    survives("one row", &x.slice(s![..1, ..]).to_owned(), &y.slice(s![..1]).to_owned(), 1)?;
    survives("one feature", &x.slice(s![.., ..1]).to_owned(), &y, ROWS)?;
    survives("one task", &x, &y, x.nrows())?;
    survives("tasks of one row", &x, &y, 1)?;
    for (name, x) in awkward(&x) {
        survives(&format!("features with {name}"), &x, &y, ROWS)?;
        survives(&format!("features and targets with {name}"), &x, &x.column(1).to_owned(), ROWS)?;
    }
    for (name, y) in awkward(&y.insert_axis(ndarray::Axis(1))) {
        survives(&format!("targets with {name}"), &x, &y.column(0).to_owned(), ROWS)?;
    }
    Ok(())
}

fn group(x: impl AsBatch, y: &Array1<f64>, rows: usize) -> Result<Tasks> {
    Tasks::from_rows(x, y, (0..y.len()).map(|i| i / rows))
}

fn check_ordinary<E: Estimator + ?Sized>(
    estimator: &E,
    x: &Array2<f64>,
    y: &Array1<f64>,
) -> Result<()> {
    let fit = estimator.fit(&group(x, y, ROWS)?)?;
    let (shown, targets) = (x.slice(s![..8, ..]), y.slice(s![..8]));
    let expected = fit.adapt(shown, targets)?.predict(x)?;
    let again = estimator.fit(&group(x, y, ROWS)?)?.adapt(shown, targets)?.predict(x)?;
    expect(all_close(&expected, &again), "a second fit predicts otherwise")?;
    for_each_layout(shown, |shown| {
        expect(
            all_close(&expected, &fit.adapt(shown, targets)?.predict(x)?),
            "the memory layout changes the predictions",
        )
    })?;

    Cause::Size.refuses(
        fit.adapt(shown.slice(s![.., 1..]), targets),
        "it adapts to rows of the wrong width",
    )?;

    check_answers(&fit, x, y)
}

/// Whatever a fit answers is finite and of the right shape.
fn check_answers(fit: &impl Transfer, x: &Array2<f64>, y: &Array1<f64>) -> Result<()> {
    expect(
        fit.subspace().is_none_or(|subspace| {
            subspace.dimension() == x.ncols()
                && subspace.basis().iter().all(|value| value.is_finite())
        }),
        "its subspace is not finite, or has the wrong dimension",
    )?;
    expect(
        fit.report().is_none_or(|report| report.objective.is_finite()),
        "its objective is not finite",
    )?;
    for shots in [0, 1, 12].map(|shots| x.nrows().min(shots)) {
        let model = fit.adapt(x.slice(s![..shots, ..]), y.slice(s![..shots]));
        let Some(model) = Cause::Awkward.allows(model)? else { continue };
        expect(model.slopes().len() == x.ncols(), "its model has the wrong number of slopes")?;
        if let Ok(forecast) = model.forecast(x.slice(s![..1, ..]), 0.9) {
            expect(
                forecast.lower[0] <= forecast.upper[0] && forecast.variance[0] >= 0.0,
                "its interval is upside down",
            )?;
        }
    }
    Ok(())
}

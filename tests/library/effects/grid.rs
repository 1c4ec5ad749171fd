//! Every combination of table, family, grouping, drift, weights and width works.

use ndarray::{Array1, Axis};
use subspaces::models::{Family, Table};
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

#[derive(Clone, Copy, Debug)]
struct Case {
    family: Family,
    table: bool,
    factor: bool,
    drift: bool,
    weights: bool,
    wide: bool,
}

/// Calls `then` with these rows of the data, as the case has them.
fn with_rows<T>(
    case: Case,
    data: &Made,
    rows: &[usize],
    then: impl FnOnce(Result<Batch<'_>, &Table>) -> T,
) -> T {
    let each = |of: fn(usize) -> f64| rows.iter().map(|&i| of(i)).collect::<Vec<f64>>();
    let (x, levels) =
        (data.x.select(Axis(0), rows), rows.iter().map(|i| i * i % 7).collect::<Vec<_>>());
    let (times, weights) = (each(|i| (i % 10) as f64), each(|i| 1.0 + (i % 3) as f64));
    let mut batch = Batch::new(&x).unwrap().with_times(&times).unwrap();
    let mut table =
        Table::new().category("kind", rows.iter().map(|i| i % 3).collect::<Vec<_>>()).times(&times);
    table = (0..x.ncols()).fold(table, |table, j| table.number(&format!("x{j}"), x.column(j)));
    if case.factor {
        (batch, table) = (batch.with_levels(&levels).unwrap(), table.factor("item", &levels));
    }
    if case.weights {
        (batch, table) = (batch.with_weights(&weights).unwrap(), table.weights(&weights));
    }
    then(if case.table { Err(&table) } else { Ok(batch) })
}

fn check(case: Case) {
    let mut data = made(12, 10, &[1.0, 0.3, 0.0], &mut rng(1));
    if case.wide {
        // So few rows can support this many columns only if they are mixtures of a few.
        data.x = data.x.dot(&normal((2, 201), &mut rng(4)));
    }
    let wave = Array1::from_shape_fn(120, |i| 4.0 * (0.5 * i as f64).sin());
    data.y =
        (&data.x.column(0) + wave + normal(120, &mut rng(2)) * 0.2).mapv(|y| match case.family {
            Family::Binary => f64::from(y > 0.0),
            Family::Count => y.max(0.0).round(),
            Family::Ordinal => y.round().clamp(-2.0, 2.0),
            _ => y,
        });
    let tasks = with_rows(case, &data, &Vec::from_iter(0..120), |rows| match rows {
        Ok(batch) => Tasks::from_rows(batch, &data.y, &data.ids).unwrap(),
        Err(table) => Tasks::from_table(table, &data.y, &data.ids).unwrap(),
    });
    let settings = RandomEffects::new().family(case.family).drift(case.drift);
    let mut fit = settings.fit(&tasks).unwrap();
    let drifts = fit.summary().drift.is_some();
    assert!(
        fit.report().converged() && (drifts == case.drift || case.family == Family::Binary),
        "{case:?}: {}",
        fit.summary()
    );

    // Task 0 is served again in two parts, and goes through a file on the way.
    let schema = tasks.schema().cloned();
    let with_batch = |rows: &[usize], then: &mut dyn FnMut(Batch<'_>)| {
        with_rows(case, &data, rows, |given| match given {
            Ok(batch) => then(batch),
            Err(table) => {
                then(Batch::new(&schema.as_ref().unwrap().encode(table).unwrap()).unwrap())
            }
        })
    };
    for part in [Vec::from_iter(0..4), Vec::from_iter(4..10)] {
        with_batch(&part, &mut |x| fit.update("again", x, data.y.select(Axis(0), &part)).unwrap());
        fit = postcard::from_bytes(&postcard::to_stdvec(&fit).unwrap()).unwrap();
    }
    with_batch(&Vec::from_iter(0..10), &mut |x| {
        let adapted = fit.adapt(x, data.y.slice(ndarray::s![..10])).unwrap();
        let expected = adapted.forecast(x, 0.9).unwrap();
        // The levels have learned from task 0 already, so its twin counts those rows twice.
        for id in if case.factor { &["again"][..] } else { &["again", "0"] } {
            let found = fit.forecast(x, [*id; 10], 0.9).unwrap();
            assert!(
                largest(&(&found.mean - &expected.mean))
                    .max(largest(&(found.upper - &expected.upper)))
                    < 1e-6,
                "{case:?}"
            );
        }
        assert_close(&adapted.predict(x).unwrap(), &expected.mean.to_vec(), 1e-9);
        assert_eq!(adapted.sample(&mut rng(3)).unwrap().family(), case.family);
    });
    let again = settings.warm_start(&fit).fit(&tasks).unwrap();
    // Drifting tasks have their own scales, which are not those of the greatest likelihood.
    assert!(
        if drifts {
            again.summary().drift.is_some()
        } else {
            again.log_likelihood() > fit.log_likelihood() - 0.05
        },
        "{case:?}: {} after {}",
        again.log_likelihood(),
        fit.log_likelihood()
    );
}

#[test]
fn every_combination_fits_serves_and_saves() {
    for (k, family) in FAMILIES.into_iter().enumerate() {
        // Each family takes a half of the combinations, in which any four of the flags meet in every way.
        for flags in (0..32u32).filter(|flags| (flags.count_ones() as usize + k).is_multiple_of(2))
        {
            let [table, factor, drift, weights, wide] =
                [0, 1, 2, 3, 4].map(|bit| flags >> bit & 1 == 1);
            check(Case { family, table, factor, drift, weights, wide });
        }
    }
}

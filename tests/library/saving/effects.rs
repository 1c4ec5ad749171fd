//! A sample of random effects with each part that it can have.

use ndarray::Array1;
use subspaces::Result;
use subspaces::estimators::*;
use subspaces::models::{Family, Table};
use subspaces::prelude::*;

use super::samples::Visitor;

/// Rows from integer arithmetic, with a gap, a category and two columns that nearly agree.
fn table(first: usize, count: usize) -> Table {
    let each = |of: fn(usize) -> f64| (first..first + count).map(of).collect::<Vec<f64>>();
    Table::new()
        .number("price", each(|i| if i % 11 == 3 { f64::NAN } else { (i * i % 7) as f64 }))
        .category(
            "kind",
            &Vec::from_iter((first..first + count).map(|i| ["a", "b"][i * i / 5 % 2])),
        )
        .number("start", each(|i| (i * i * i % 13) as f64 * 1e6))
        .number("end", each(|i| (i * i * i % 13) as f64 * 1e6 + (i % 3) as f64))
}

fn with_factor(first: usize, count: usize) -> Table {
    let levels = Vec::from_iter((first..first + count).map(|i| i * i % 5 + i / 60));
    table(first, count).factor("item", &levels).exposures(vec![2.0; count])
}

fn with_times(first: usize, count: usize) -> Table {
    table(first, count)
        .times(Vec::from_iter((first..first + count).map(|i| (i % 12 + i / 60) as f64)))
}

fn with_all(first: usize, count: usize) -> Table {
    let each =
        |of: fn(usize) -> usize| Vec::from_iter((first..first + count).map(|i| of(i) as f64));
    Table::new()
        .number("price", each(|i| i * i % 7))
        .factor("item", each(|i| i * i % 5))
        .times(each(|i| i % 12))
}

fn answers(mut fit: RandomEffectsFit, table: fn(usize, usize) -> Table) -> Result<Vec<f64>> {
    fit.update(1, fit.encode(&table(60, 2))?, [1.0, 0.0])?;
    let forecast = fit.forecast(fit.encode(&table(70, 3))?, [0, 1, 9], 0.9)?;
    let errors = fit.summary().effects.into_iter().filter_map(|effect| effect.standard_error);
    Ok([forecast.mean, forecast.variance, forecast.upper]
        .into_iter()
        .flatten()
        .chain(errors)
        .collect())
}

pub fn visit_effects(visitor: &mut impl Visitor) -> Result<()> {
    let wave = Array1::from_shape_fn(48, |i| {
        3.0 * (0.5 * i as f64).sin() + (i % 3 + i * i % 5 + i / 12) as f64
    });
    let fit = |settings: RandomEffects, table: Table, y: Array1<f64>| {
        settings.rank(1).spread(Spread::Isotropic).fit(&Tasks::from_table(
            &table,
            y,
            (0..48).map(|i| i / 12),
        )?)
    };
    let family = |family| RandomEffects::new().family(family);
    let binary = fit(family(Family::Binary), table(0, 48), wave.mapv(|y| f64::from(y > 4.0)))?;
    visitor.visit("schema", binary.prior().schema().cloned().unwrap(), |schema| {
        Ok(Batch::new(&schema.encode(&table(2, 2))?)?.to_array().into_iter().collect())
    });
    visitor.visit("binary_posterior", binary.task(2).unwrap(), |model| {
        Ok(model.predict([[1.0, 0.0, 0.0, 1.0, 0.0, 1.0]])?.to_vec())
    });
    visitor.visit("binary_fit", binary, |fit| answers(fit, table));
    visitor.visit("robust_fit", fit(family(Family::Robust), table(0, 48), wave.clone())?, |fit| {
        answers(fit, table)
    });
    let counts = fit(family(Family::Count), with_factor(0, 48), wave.mapv(|y| y.abs().round()))?;
    visitor.visit("count_fit", counts, |fit| answers(fit, with_factor));
    let smooth =
        Array1::from_shape_fn(48, |i| 3.0 * (0.5 * i as f64).sin() + (i * i % 5) as f64 / 50.0);
    let drifting = fit(RandomEffects::new().drift(true), with_times(0, 48), smooth)?;
    assert!(drifting.summary().drift.is_some());
    visitor.visit("drifting_fit", drifting, |fit| answers(fit, with_times));
    let bent = (0..144).map(|i| (i * i % 7) as f64 / 3.0 - 1.0).zip(0..).map(
        |(price, i): (f64, usize)| {
            (price * price
                + (i / 12 % 3) as f64 / 2.0
                + (i * i % 5) as f64 / 4.0
                + f64::from(i % 4 == 1)
                + (i * i * i % 11) as f64 / 50.0)
                .exp()
        },
    );
    let tasks =
        Tasks::from_table(&with_all(0, 144), Array1::from_iter(bent), (0..144).map(|i| i / 12))?;
    let settings = RandomEffects::new().scale(Scale::Log).seasons([4.0]).slope("item", "price");
    let whole = settings.fit(&tasks)?;
    assert!(!whole.summary().curves.is_empty());
    visitor.visit("whole_fit", whole, |fit| answers(fit, with_all));
    let ordered = fit(
        family(Family::Ordinal),
        table(0, 48),
        wave.mapv(|y| (y / 3.0).floor().clamp(0.0, 2.0)),
    )?;
    visitor.visit("ordinal_fit", ordered, |fit| answers(fit, table));
    Ok(())
}

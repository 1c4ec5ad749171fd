//! A grouping's levels in forecasts: new ones, blank ones, reused labels and large categories.

use ndarray::{Array1, Axis};
use rand::RngExt;
use subspaces::estimators::*;
use subspaces::models::Table;
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

/// Sixty tasks of twenty rows, each at one of thirty items whose effects have an sd of 2.
fn rated(rng: &mut Generator) -> (Made, Vec<usize>) {
    let mut data = made(60, 20, &[1.0], rng);
    let items = Vec::from_iter((0..1200).map(|_| rng.random_range(0..30)));
    let effects = normal(30, rng).select(Axis(0), &items) * 2.0;
    (data.y, data.mean) = (data.y + &effects, data.mean + effects);
    (data, items)
}

fn items(names: &[&str]) -> Table {
    Table::new().factor("item", names)
}

fn fitted(settings: RandomEffects, seed: u64) -> RandomEffectsFit {
    let (data, items) = rated(&mut rng(seed));
    settings
        .fit(&Tasks::from_table(&Table::new().factor("item", &items), &data.y, &data.ids).unwrap())
        .unwrap()
}

#[test]
fn an_unseen_level_has_no_effect_and_all_of_the_variance() {
    let fit = fitted(RandomEffects::new(), 4);
    let found =
        fit.forecast(fit.encode(&items(&["0", "new"])).unwrap(), ["stranger"; 2], 0.9).unwrap();
    let (effect, FactorSummary { name, sd, .. }) =
        (&fit.prior().level_effects()[0], fit.summary().factor.unwrap());
    assert_eq!(
        (&effect.name[..], &name[..], found.unseen_level.to_vec()),
        ("0", "item", vec![false, true])
    );
    assert_close(&[found.mean[0] - found.mean[1]], &[effect.mean], 1e-9);
    // That variance is itself estimated from thirty levels, as is their mean.
    let ratio = (found.variance[1] - found.variance[0]) / (sd * sd);
    assert!((1.0..1.2).contains(&ratio), "{ratio}");
}

#[test]
fn adapting_learns_a_new_level_as_the_joint_normal_does() {
    let fit = fitted(random_intercept(0), 5);
    let summary = fit.summary();
    let (task, level, noise) = (
        summary.effects[0].task_sd.unwrap().powi(2),
        summary.groupings[0].sd.powi(2),
        fit.noise_variance(),
    );
    let (names, y) = (["a", "a", "a", "b"], ndarray::array![6.0, 7.0, 5.5, -1.0]);
    let link = |a: &str, b: &str| task + level * f64::from(a == b);
    let covariance = ndarray::Array2::from_shape_fn((4, 4), |(a, b)| {
        link(names[a], names[b]) + noise * f64::from(a == b)
    });
    let pulls = inverse(&covariance).dot(&(&y - fit.mean()[0]));
    let expected = ["a", "b", "c"]
        .map(|new| fit.mean()[0] + Array1::from_iter(names.map(|old| link(old, new))).dot(&pulls));
    let model = fit.adapt(fit.encode(&items(&names)).unwrap(), &y).unwrap();
    assert_close(
        &model.predict(fit.encode(&items(&["a", "b", "c"])).unwrap()).unwrap(),
        &expected,
        1e-6,
    );
}

#[test]
fn an_update_teaches_every_task_a_new_level_and_forgetting_takes_it_back() {
    let mut fit = fitted(RandomEffects::new(), 6);
    let (one, many) =
        (fit.encode(&items(&["new"])).unwrap(), fit.encode(&items(&["new"; 10])).unwrap());
    let [before, own] = [7, 8].map(|id| fit.predict(&one, [id]).unwrap()[0]);
    fit.update(8, &many, normal(10, &mut rng(1)) + own + 4.0).unwrap();
    let moved = fit.predict(&one, [7]).unwrap()[0] - before;
    assert!((3.0..4.7).contains(&moved), "{moved}");
    assert!(fit.forget(8) && !fit.forget(8) && !fit.knows(8) && fit.knows(59));
    assert_close(&fit.predict(&one, [7]).unwrap(), &[before], 1e-9);
    assert!(message(fit.try_task(8)).contains("no task has the id 8"));
}

/// The error of the forecasts of every fifth row, under these labels.
fn error(data: &Made, label: &dyn Fn(usize) -> String) -> (f64, Summary) {
    let table = |rows: &[usize]| Table::new().factor("item", rows.iter().map(|&i| label(i)));
    let (fit, found, rows) =
        split_fit(&RandomEffects::new(), &table, (&data.y, &data.ids), |i| i % 5 > 0);
    (rms(&(found.mean - pick(&data.mean, &rows))), fit.summary())
}

#[test]
fn blank_labels_are_no_level_and_hardly_disturb_the_others() {
    let (data, items) = rated(&mut rng(7));
    let (clean, _) = error(&data, &|i| items[i].to_string());
    let (found, summary) =
        error(&data, &|i| if i % 5 == 2 { String::new() } else { items[i].to_string() });
    assert!(found < 1.25 * clean && summary.groupings[0].levels == 30, "{found} and {clean}");
}

#[test]
fn labels_that_each_task_reuses_are_read_as_nested() {
    let rng = &mut rng(8);
    let mut data = made(40, 30, &[1.0], rng);
    let effects = normal(240, rng).select(Axis(0), &Vec::from_iter((0..1200).map(|i| i / 5))) * 2.0;
    (data.y, data.mean) = (data.y + &effects, data.mean + effects);
    let [(clean, unique), (found, reused)] =
        [240, 6].map(|labels| error(&data, &|i| format!("s{}", i / 5 % labels)));
    assert!(
        found < 1.02 * clean && reused.groupings[0].is_nested && !unique.groupings[0].is_nested,
        "{found}: {reused}"
    );
    assert!(reused.to_string().contains("each task's own"));
}

#[test]
fn a_category_of_many_rare_levels_is_shrunk() {
    let rng = &mut rng(9);
    for levels in [25, 400] {
        let mut data = made(levels / 5, 20, &[1.0], rng);
        let kinds = Vec::from_iter(data.ids.iter().map(|_| rng.random_range(0..levels)));
        let effects = normal(levels, rng).select(Axis(0), &kinds) * 0.2;
        (data.y, data.mean) = (data.y + &effects, data.mean + effects);
        let table = |rows: &[usize]| Table::new().category("kind", rows.iter().map(|&i| kinds[i]));
        let (_, found, rows) =
            split_fit(&RandomEffects::new(), &table, (&data.y, &data.ids), |i| i % 5 > 0);
        // Unshrunk, each level's three rows would be off by about 0.6.
        let error = rms(&(found.mean - pick(&data.mean, &rows)));
        assert!(error < 0.45, "{levels}: {error}");
    }
}

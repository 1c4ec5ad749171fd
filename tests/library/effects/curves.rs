//! Curves, tasks' own curves, the surface and the target's scale.

use ndarray::Array1;
use rand::seq::SliceRandom;
use subspaces::estimators::*;
use subspaces::models::Table;
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

/// Two columns, whose effect and whose tasks' levels this function replaces.
fn bent(tasks: usize, rng: &mut Generator, effect: impl Fn(f64, [f64; 2]) -> f64) -> Made {
    let (mut data, levels) = (made(tasks, 20, &[0.0; 3], rng), normal(tasks, rng));
    data.mean = Array1::from_shape_fn(20 * tasks, |i| {
        effect(levels[i / 20], [data.x[(i, 0)], data.x[(i, 1)]])
    });
    data.y = &data.mean + normal(20 * tasks, rng) * 0.3;
    data
}

fn columns(data: &Made) -> impl Fn(&[usize]) -> Table {
    |rows| {
        Table::new()
            .number("a", each(rows, |i| data.x[(i, 0)]))
            .number("b", each(rows, |i| data.x[(i, 1)]))
    }
}

/// The fit of three rows in four, and its error and coverage on the rest.
fn judge(settings: RandomEffects, data: &Made) -> (RandomEffectsFit, f64, f64) {
    let (fit, found, rows) =
        split_fit(&settings, &columns(data), (&data.y, &data.ids), |i| i % 4 > 0);
    (fit, rms(&(&found.mean - pick(&data.mean, &rows))), covered(&found, &pick(&data.y, &rows)))
}

fn names(fit: &RandomEffectsFit) -> Vec<String> {
    fit.summary().curves.into_iter().map(|curve| curve.name).collect()
}

#[test]
fn only_the_bent_column_gets_a_curve_and_its_band_holds_the_truth() {
    let data = bent(40, &mut rng(1), |level, [a, b]| level + 2.0 * (1.5 * a).sin() + b);
    let (fit, error, coverage) = judge(RandomEffects::new(), &data);
    let straight = judge(RandomEffects::new().curves(false), &data);
    assert!(
        names(&fit) == ["a"] && names(&straight.0).is_empty() && error < straight.1 / 4.0,
        "{error}: {}",
        fit.summary()
    );
    assert!(
        (0.85..0.96).contains(&coverage) && fit.summary().to_string().contains("curve in a"),
        "{coverage}"
    );
    let Curve { x, lower, upper, .. } = fit.prior().curve("a", 0.99).unwrap();
    let known = (0..800).filter(|i| i % 4 > 0).map(|i| 2.0 * (1.5 * data.x[(i, 0)]).sin());
    let truth = (&x * 1.5).sin() * 2.0 - known.sum::<f64>() / 600.0;
    let inside = (0..x.len()).filter(|&i| (lower[i]..upper[i]).contains(&truth[i])).count();
    assert!(4 * inside > 3 * x.len() && upper[50] - lower[50] < 0.3, "{inside}");
    assert!(message(fit.prior().curve("b", 0.9)).contains("has no curve"));
}

#[test]
fn tasks_that_bend_in_one_shared_shape_are_told_apart() {
    let data = bent(60, &mut rng(2), |level, [a, _]| (2.0 + level) * (-a * a / 2.0).exp() * 2.0);
    let (fit, error, _) = judge(RandomEffects::new(), &data);
    assert!(fit.summary().curves[0].is_own && error < 0.22, "{error}: {}", fit.summary());
    let curve = fit.prior().curve("a", 0.9).unwrap();
    let middle = |of: ndarray::ArrayView1<'_, f64>| {
        let own = of.slice(ndarray::s![20..80]).to_owned();
        unit(&own - own.mean().unwrap())
    };
    let agreement = middle(curve.shapes.row(0)).dot(&middle((curve.x.pow2() / -2.0).exp().view()));
    assert!(agreement.abs() > 0.97, "{agreement}");
}

#[test]
fn the_surface_finds_an_interaction() {
    let data = bent(40, &mut rng(3), |level, [a, b]| level + 2.0 * a.tanh() * b.tanh());
    let [with, without] =
        [true, false].map(|surface| judge(RandomEffects::new().surface(surface), &data));
    assert!(
        names(&with.0) == ["(surface)"] && with.1 < without.1 / 3.0,
        "{} and {}",
        with.1,
        without.1
    );
}

#[test]
fn a_linear_table_gets_the_linear_fit_and_a_matrix_bends_only_if_asked() {
    let rng = &mut rng(4);
    let mut ratios = Vec::new();
    for _ in 0..30 {
        let data = bent(30, rng, |level, [a, b]| 20.0 + level * (1.0 + a / 2.0) + a - b);
        let [free, linear] =
            [RandomEffects::new(), RandomEffects::new().curves(false).scale(Scale::Plain)]
                .map(|settings| judge(settings, &data));
        assert!(free.0.summary().scale == Scale::Plain);
        ratios.push((free.1.hypot(0.3) / linear.1.hypot(0.3), names(&free.0).len()));
    }
    assert!(
        ratios.iter().map(|of| of.0).sum::<f64>() < 30.0 * 1.003
            && ratios.iter().map(|of| of.1).sum::<usize>() <= 3,
        "{ratios:?}"
    );
    let tasks = bent(20, rng, |_, [a, _]| a * a).tasks();
    let [unasked, asked] = [RandomEffects::new(), RandomEffects::new().curves(true)]
        .map(|settings| names(&settings.fit(&tasks).unwrap()));
    assert!(unasked.is_empty() && asked[0] == "x0");
}

#[test]
fn a_bent_effect_is_found_under_every_family() {
    let rng = &mut rng(5);
    for family in FAMILIES {
        let mut data = bent(60, rng, |level, [a, _]| level / 2.0 + 1.5 * (1.5 * a).cos());
        data.y = outcomes(family, &data.mean, rng);
        let fit = judge(RandomEffects::new().family(family), &data).0;
        let curve = fit.prior().curve("a", 0.9).unwrap();
        let at = |a: f64| curve.mean[curve.x.iter().position(|&x| x >= a).unwrap()];
        let depth = at(0.0) - (at(-1.5) + at(1.5)) / 2.0;
        assert!((depth - 2.44).abs() < 0.6 && names(&fit) == ["a"], "{depth}: {}", fit.summary());
    }
}

#[test]
fn the_scale_is_the_one_on_which_effects_add_and_forecasts_are_means() {
    let rng = &mut rng(6);
    for scale in [Scale::Root, Scale::Log] {
        let mut data = bent(50, rng, |level, [a, b]| 3.0 + (level + a - b) / 2.0);
        (data.y, data.mean) = match scale {
            Scale::Root => (data.y.pow2(), data.mean.pow2() + 0.09),
            _ => (data.y.exp(), (data.mean + 0.045).exp()),
        };
        let (fit, found, rows) =
            split_fit(&RandomEffects::new(), &columns(&data), (&data.y, &data.ids), |i| i % 4 > 0);
        let (bias, coverage) = (
            (&found.mean / pick(&data.mean, &rows)).mean().unwrap(),
            covered(&found, &pick(&data.y, &rows)),
        );
        assert!(
            fit.summary().scale == scale
                && (bias - 1.0).abs() < 0.03
                && (0.85..0.96).contains(&coverage),
            "{bias}, {coverage}: {}",
            fit.summary()
        );
        // The density is in the target's own units, so it adds up to 1 there.
        let grid = Array1::linspace(0.01, 300.0, 6000);
        let x =
            fit.encode(&Table::new().number("a", [0.0; 6000]).number("b", [0.0; 6000])).unwrap();
        assert_close(
            &[fit.log_density(x, &grid, [0; 6000]).unwrap().exp().sum() * (grid[1] - grid[0])],
            &[1.0],
            0.01,
        );
    }
}

#[test]
fn far_outside_the_range_forecasts_are_finite_wider_and_never_negative() {
    let mut data = bent(30, &mut rng(7), |level, [a, b]| level / 2.0 + a.abs() + b / 2.0);
    data.y = data.y.exp();
    for scale in [Scale::Auto, Scale::Plain, Scale::Root, Scale::Log] {
        let fit = judge(RandomEffects::new().scale(scale), &data).0;
        let far = Table::new().number("a", [0.0; 5]).number("b", [0.0, 30.0, 1e6, -30.0, -1e6]);
        let found = fit.forecast(fit.encode(&far).unwrap(), [0; 5], 0.9).unwrap();
        let widths = &found.upper - &found.lower;
        assert!(
            found.lower.iter().chain(&found.mean).all(|value| (0.0..f64::INFINITY).contains(value)),
            "{scale}: {found:?}"
        );
        assert!(widths[0] < widths[1] && widths[1] < widths[2], "{scale}: {widths}");
    }
    data.y[5] = -1.0;
    let tasks = Tasks::from_table(&data.table(), &data.y, &data.ids).unwrap();
    assert!(message(RandomEffects::new().scale(Scale::Log).fit(&tasks)).contains("never negative"));
}

#[test]
fn forecasts_depend_on_neither_units_offsets_nor_the_order_of_rows() {
    let rng = &mut rng(8);
    let data = bent(25, rng, |level, [a, b]| {
        (1.0 + level / 4.0 + a.sin() / 2.0 + a.tanh() * b.tanh()).exp() + 2.0
    });
    let mut order = Vec::from_iter(0..500);
    let mut forecasts = |unit: f64, offset: f64| {
        order.shuffle(rng);
        let table = |rows: &[usize]| {
            Table::new()
                .number("a", each(rows, |i| data.x[(i, 0)] * unit + offset))
                .number("b", each(rows, |i| data.x[(i, 1)]))
        };
        let tasks = Tasks::from_table(
            &table(&order),
            pick(&data.y, &order) * unit,
            order.iter().map(|&i| data.ids[i]),
        )
        .unwrap();
        let fit = RandomEffects::new().fit(&tasks).unwrap();
        assert!(names(&fit).len() > 1);
        fit.predict(fit.encode(&table(&Vec::from_iter(0..500))).unwrap(), &data.ids).unwrap() / unit
    };
    let gap = largest(&(forecasts(1.0, 0.0) - forecasts(1e-6, 3.0)));
    assert!(gap < 0.01, "{gap}");
}

#[test]
fn tied_constant_and_long_tailed_columns_bend_without_trouble() {
    let rng = &mut rng(9);
    let data = bent(30, rng, |level, [a, b]| level + a + b.max(0.0).round().min(2.0).powi(2));
    let table = |rows: &[usize]| {
        let tail = Table::new()
            .number("tail", each(rows, |i| (3.0 * data.x[(i, 0)]).exp()))
            .number("same", vec![4.0; rows.len()]);
        tail.number("tied", each(rows, |i| data.x[(i, 1)].max(0.0).round().min(2.0)))
    };
    let (fit, found, rows) =
        split_fit(&RandomEffects::new(), &table, (&data.y, &data.ids), |i| i % 4 > 0);
    let error = rms(&(found.mean - pick(&data.mean, &rows)));
    assert!(
        error < 0.3 && names(&fit).starts_with(&["tail".into(), "tied".into()]),
        "{error}: {}",
        fit.summary()
    );
}

#[test]
fn tasks_may_bend_in_their_own_ways_around_a_straight_line() {
    let data = bent(60, &mut rng(10), |level, [a, b]| level * a.abs() + b);
    let mut mirrored = Made {
        x: data.x.clone(),
        mean: 2.0 * &data.x.column(1) - &data.mean,
        y: 2.0 * &data.x.column(1) - &data.y,
        ids: data.ids.iter().map(|id| id + 60).collect(),
    };
    mirrored.x.append(ndarray::Axis(0), data.x.view()).unwrap();
    mirrored.mean.append(ndarray::Axis(0), data.mean.view()).unwrap();
    mirrored.y.append(ndarray::Axis(0), data.y.view()).unwrap();
    mirrored.ids.extend(data.ids);
    let (fit, error, _) = judge(RandomEffects::new(), &mirrored);
    assert!(
        names(&fit) == ["a"] && fit.summary().curves[0].is_own && error < 0.25,
        "{error}: {}",
        fit.summary()
    );
}

#[test]
fn a_few_loud_tasks_choose_neither_a_curve_nor_a_scale() {
    let rng = &mut rng(11);
    let mut data = bent(12, rng, |level, [a, b]| 10.0 + level + a + b);
    let sizes = Array1::from_shape_fn(240, |i| 2f64.powi(i as i32 / 20));
    data.x = &data.x * &sizes.view().insert_axis(ndarray::Axis(1));
    (data.y, data.mean) = (data.y * &sizes, data.mean * &sizes);
    let summary = judge(RandomEffects::new(), &data).0.summary();
    assert!(summary.curves.is_empty() && summary.scale == Scale::Plain, "{summary}");
}

#[test]
fn growth_that_slows_is_forecast_to_go_on_slowly_with_an_honest_interval() {
    let rng = &mut rng(12);
    let (sizes, noise) = (normal(20, rng), normal(180, rng));
    let (ids, age) = (Vec::from_iter((0..180).map(|i| i / 9)), |i: usize| (1 + i % 9) as f64);
    let height = |i: usize| (60.0 + 3.0 * sizes[i / 9]) * (1.0 - (-age(i) / 4.0).exp());
    let y = Array1::from_shape_fn(180, height) + noise * 0.3;
    let table = |rows: &[usize]| Table::new().number("age", each(rows, age));
    let (_, found, rows) = split_fit(&RandomEffects::new(), &table, (&y, &ids), |i| age(i) < 9.0);
    // The average slope would overshoot by over 3.
    let error = rms(&(&found.mean - pick(&y, &rows)));
    assert!(error < 1.5 && covered(&found, &pick(&y, &rows)) >= 0.8, "{error}: {found:?}");
}

#[test]
fn past_the_range_a_tasks_own_bend_is_in_doubt_too() {
    let (ids, at) = (Vec::from_iter((0..300).map(|i| i / 15)), |i: usize| (i % 15) as f64);
    let waves = Array1::from_shape_fn(300, |i| ((i / 15) as f64 + 0.3 * at(i)).sin());
    let y = waves + normal(300, &mut rng(13)) * 0.01;
    let table = |rows: &[usize]| Table::new().number("x", each(rows, at));
    let (_, found, rows) = split_fit(&RandomEffects::new(), &table, (&y, &ids), |i| at(i) < 13.0);
    assert!(covered(&found, &pick(&y, &rows)) >= 0.8, "{}", covered(&found, &pick(&y, &rows)));
}

#[test]
fn a_decay_far_past_its_least_target_keeps_an_interval_around_its_forecast() {
    let (ids, at) = (Vec::from_iter((0..80).map(|i| i / 10)), |i: usize| {
        [(i % 10) as f64, 40.0][usize::from(i % 10 == 9)]
    });
    let y = (Array1::from_shape_fn(80, |i| -0.4 * at(i)) + normal(80, &mut rng(14)) * 0.1).exp();
    let (table, settings) =
        (|rows: &[usize]| Table::new().number("x", each(rows, at)), RandomEffects::new());
    let (_, found, _) = split_fit(&settings, &table, (&y, &ids), |i| at(i) < 9.0);
    assert!(
        (0..8).all(|i| 0.0 < found.lower[i]
            && found.lower[i] < found.mean[i]
            && found.mean[i] < found.upper[i]),
        "{found:?}"
    );
}

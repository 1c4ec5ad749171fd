//! Seasons, rough levels and spikes, and time beside the other terms.

use std::f64::consts::TAU;

use ndarray::{Array1, Axis};
use rand::RngExt;
use subspaces::estimators::*;
use subspaces::models::{Family, Table};
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

/// Tasks at the times 0, 1, ..., whose levels take normal steps of this size, with noise of variance 1.
fn walks(tasks: usize, length: usize, step: f64, rng: &mut Generator) -> Made {
    let (mut data, mut levels) =
        (made(tasks, length, &[3.0], rng), normal((tasks, length), rng) * step);
    levels.accumulate_axis_inplace(Axis(1), |last, next| *next += last);
    (data.y, data.mean) = (data.y + levels.flatten(), data.mean + levels.flatten());
    data
}

fn add(data: &mut Made, part: impl Fn(usize) -> f64) {
    let part = Array1::from_shape_fn(data.y.len(), part);
    (data.y, data.mean) = (&data.y + &part, &data.mean + part);
}

fn times(length: usize) -> impl Fn(&[usize]) -> Table {
    move |rows| {
        Table::new().number("t", each(rows, |i| (i % length) as f64)).time_column("t").unwrap()
    }
}

/// The fit of all but each task's last rows, and its error and coverage on those.
fn judge(
    settings: RandomEffects,
    data: &Made,
    [length, ahead]: [usize; 2],
) -> (RandomEffectsFit, f64, f64) {
    let (fit, found, rows) =
        split_fit(&settings, &times(length), (&data.y, &data.ids), |i| i % length < length - ahead);
    (fit, rms(&(&found.mean - pick(&data.mean, &rows))), covered(&found, &pick(&data.y, &rows)))
}

fn periods(fit: &RandomEffectsFit) -> Vec<f64> {
    fit.summary().seasons.iter().map(|season| season.steps).collect()
}

fn monthly(rng: &mut Generator) -> Made {
    let (mut data, own) = (walks(30, 60, 0.2, rng), normal((30, 2), rng));
    let wave = |i: usize, h: f64| (TAU * h * i as f64 / 12.0).sin();
    add(&mut data, |i| {
        4.0 * wave(i, 1.0)
            + 3.0 * f64::from(i % 12 == 11)
            + own[(i / 60, 0)] * wave(i + 3, 1.0)
            + own[(i / 60, 1)] * wave(i, 2.0)
    });
    data
}

#[test]
fn a_season_is_found_and_a_new_task_gets_the_common_one() {
    let data = monthly(&mut rng(1));
    let (fit, error, coverage) = judge(RandomEffects::new(), &data, [60, 12]);
    assert!(
        periods(&fit) == [12.0] && error < 1.0 && (0.85..0.96).contains(&coverage),
        "{error}, {coverage}: {}",
        fit.summary()
    );
    assert!(fit.summary().to_string().contains("period of 12 steps"));
    assert!(judge(RandomEffects::new().seasons([]), &data, [60, 12]).1 > 2.0 * error);
    let new = fit.adapt(fit.encode(&times(60)(&[36, 42])).unwrap(), [10.0; 2]).unwrap();
    let found = new.predict(fit.encode(&times(60)(&[45, 51])).unwrap()).unwrap();
    assert!((found[1] - found[0] - 8.0).abs() < 1.0, "{found}");
}

#[test]
fn one_series_of_a_few_years_gets_its_season() {
    for (seed, length) in [(0, 56), (1, 60), (2, 68), (3, 72)] {
        let rng = &mut rng(seed);
        let (mut data, season) = (walks(1, length, 0.3, rng), normal(12, rng) * 5.0);
        add(&mut data, |i| season[i % 12]);
        let (fit, error, _) = judge(RandomEffects::new(), &data, [length, 12]);
        assert!(periods(&fit) == [12.0] && error < 2.5, "{error}: {}", fit.summary());
    }
}

#[test]
fn a_day_and_a_week_are_found_together() {
    let mut data = walks(4, 24 * 35, 0.05, &mut rng(2));
    add(&mut data, |i| {
        4.0 * (TAU * i as f64 / 24.0).sin() + 3.0 * (TAU * i as f64 / 168.0).cos().max(0.0)
    });
    let (fit, error, _) = judge(RandomEffects::new(), &data, [24 * 35, 72]);
    assert!(periods(&fit) == [24.0, 168.0] && error < 0.7, "{error}: {}", fit.summary());
}

#[test]
fn walks_get_no_season_and_are_covered_far_ahead() {
    let (rng, mut coverage) = (&mut rng(3), 0.0);
    for step in [0.3, 1.0, 5.0] {
        let (fit, _, own) = judge(RandomEffects::new(), &walks(60, 80, step, rng), [80, 40]);
        assert!(periods(&fit).is_empty(), "{}", fit.summary());
        coverage += own / 3.0;
    }
    assert!((0.86..0.95).contains(&coverage), "{coverage}");
}

#[test]
fn neither_a_spike_nor_a_history_given_twice_moves_the_forecasts() {
    let mut data = walks(30, 40, 1.0, &mut rng(4));
    let known = Vec::from_iter((0..1200).filter(|i| i % 40 < 38));
    let forecasts = |y: &Array1<f64>, rows: &[usize]| {
        let tasks = Tasks::from_table(&times(40)(rows), pick(y, rows), rows.iter().map(|i| i / 40))
            .unwrap();
        let fit = RandomEffects::new().fit(&tasks).unwrap();
        fit.forecast(fit.encode(&times(40)(&[39; 30])).unwrap(), 0..30, 0.9).unwrap()
    };
    let (clean, twice) = (forecasts(&data.y, &known), forecasts(&data.y, &known.repeat(2)));
    data.y[75] += 150.0;
    for found in [twice, forecasts(&data.y, &known)] {
        let moved = rms(&(found.mean - &clean.mean)).max(rms(&(found.upper - &clean.upper)));
        assert!(moved < 0.2, "{moved}");
    }
}

#[test]
fn uneven_repeated_and_missing_times_keep_their_season() {
    let rng = &mut rng(5);
    let mut data = walks(20, 90, 0.0, rng);
    let days = Vec::from_iter(
        (0..1800)
            .map(|_| f64::from(rng.random_range(0..70)))
            .map(|day| day + 30.0 * f64::from(day > 40.0)),
    );
    add(&mut data, |i| 3.0 * (TAU * days[i] / 7.0).sin());
    let table = |rows: &[usize]| {
        Table::new().number("day", each(rows, |i| days[i])).time_column("day").unwrap()
    };
    let (fit, found, rows) =
        split_fit(&RandomEffects::new(), &table, (&data.y, &data.ids), |i| days[i] < 93.0);
    let (error, seasons) = (rms(&(found.mean - pick(&data.mean, &rows))), fit.summary().seasons);
    assert!(
        seasons.len() == 1 && (seasons[0].period - 7.0).abs() < 0.02 && error < 0.3,
        "{error}: {}",
        fit.summary()
    );
}

#[test]
fn daily_counts_with_a_week_a_promotion_and_products_beat_the_model_without_time() {
    let rng = &mut rng(6);
    let (data, products) = (walks(24, 84, 0.07, rng), normal(8, rng) * 0.4);
    let promoted = Array1::from_shape_fn(2016, |_| f64::from(rng.random_bool(0.15)));
    let week = [-0.3, -0.2, -0.1, 0.0, 0.2, 0.7, -0.3];
    let rates = Array1::from_shape_fn(2016, |i| {
        3.0 + data.mean[i] - data.mean[i / 84 * 84]
            + week[i % 7]
            + 0.5 * promoted[i]
            + products[i / 252]
    });
    let y = outcomes(Family::Count, &rates, rng);
    let table = |rows: &[usize]| {
        times(84)(rows)
            .number("promoted", pick(&promoted, rows))
            .factor("product", rows.iter().map(|i| i / 252))
    };
    let [timed, still] = [true, false].map(|drift| {
        split_fit(
            &RandomEffects::new().family(Family::Count).drift(drift),
            &table,
            (&y, &data.ids),
            |i| i % 84 < 70,
        )
    });
    let (future, summary) = (pick(&y, &timed.2), timed.0.summary());
    let [error, without] = [&timed.1, &still.1].map(|found| rms(&(&found.mean - &future)));
    let (coverage, bias) = (covered(&timed.1, &future), (&future / &timed.1.mean).mean().unwrap());
    assert!(
        periods(&timed.0) == [7.0]
            && error < 0.7 * without
            && (summary.effects[2].mean - 0.5).abs() < 0.05,
        "{error} and {without}: {summary}"
    );
    assert!((0.87..0.96).contains(&coverage) && (bias - 1.0).abs() < 0.1, "{coverage}, {bias}");
}

#[test]
fn rows_one_at_a_time_give_the_posterior_of_all_at_once() {
    let rng = &mut rng(7);
    let (fit, y) =
        (judge(RandomEffects::new(), &monthly(rng), [60, 1]).0, walks(1, 150, 0.2, rng).y);
    let rows = |rows: &[usize]| fit.encode(&times(1000)(rows)).unwrap();
    let mut running = fit.adapt(rows(&[0]), [y[0]]).unwrap();
    (1..150).for_each(|i| running.update(rows(&[i]), [y[i]]).unwrap());
    let [running, whole] = [running, fit.adapt(rows(&Vec::from_iter(0..150)), &y).unwrap()]
        .map(|model| model.forecast(rows(&[150, 160]), 0.9).unwrap());
    assert_close(&running.upper, &whole.upper.to_vec(), 1e-7);
}

#[test]
fn a_period_that_the_times_cannot_show_is_refused() {
    let data = walks(5, 30, 1.0, &mut rng(8));
    let tasks = Tasks::from_table(&times(30)(&Vec::from_iter(0..150)), &data.y, &data.ids).unwrap();
    for (period, cause) in
        [(0.0, "above 0"), (f64::NAN, "above 0"), (1.5, "cannot show"), (100.0, "could not show")]
    {
        let text = message(RandomEffects::new().seasons([period]).fit(&tasks));
        assert!(text.contains("period") && text.contains(cause), "{text}");
    }
    assert_eq!(periods(&RandomEffects::new().seasons([5.0]).fit(&tasks).unwrap()), [5.0]);
}

#[test]
fn a_grouping_of_drifting_tasks_keeps_its_variance() {
    let rng = &mut rng(9);
    let (mut data, regions) = (walks(120, 30, 0.5, rng), normal(30, rng) * 5.0);
    add(&mut data, |i| regions[i / 120]);
    let all = Vec::from_iter(0..3600);
    let tasks = Tasks::from_table(
        &times(30)(&all).factor("region", all.iter().map(|i| i / 120)),
        &data.y,
        &data.ids,
    )
    .unwrap();
    let summary = RandomEffects::new().fit(&tasks).unwrap().summary();
    assert!(
        summary.drift.is_some() && (summary.groupings[0].sd / regions.std(1.0) - 1.0).abs() < 0.2,
        "{summary}"
    );
}

#[test]
fn a_constant_series_does_not_flatten_the_common_season() {
    let mut data = monthly(&mut rng(10));
    data.y.slice_mut(ndarray::s![..60]).fill(0.0);
    let summary = judge(RandomEffects::new(), &data, [60, 1]).0.summary();
    assert!((2.3..3.3).contains(&summary.seasons[0].common_sd), "{summary}");
}

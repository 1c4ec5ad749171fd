//! Faults that one odd column used to hide, or that make no error from one row to the next.

use std::f64::consts::TAU;
use std::ops::Range;

use ndarray::{Array1, Array2, Axis, s};
use rand::RngExt;
use subspaces::online::{Monitor, MonitorBuilder};

use super::plant::*;
use crate::common::*;

const FAULT: Range<usize> = 1200..1400;

/// A plant of five sensors, and one more column.
fn beside(column: impl FnMut(usize) -> f64, seed: u64) -> Array2<f64> {
    let mut plant = Plant::new(5, seed);
    let mut rows = plant.rows(1600, 0.0) / &plant.units;
    rows.push_column(Array1::from_iter((0..1600).map(column)).view()).unwrap();
    rows
}

/// Readings that keep this much of themselves, under steps of size 1.
fn slow(kept: f64, seed: u64) -> impl FnMut(usize) -> f64 {
    let (mut rng, mut value) = (rng(seed), 0.0);
    move |_| {
        value = kept * value + normal(1, &mut rng)[0];
        value
    }
}

fn switch(chance: f64, seed: u64) -> impl FnMut(usize) -> f64 {
    let (mut rng, mut is_on) = (rng(seed), false);
    move |_| {
        is_on ^= rng.random_bool(chance);
        f64::from(is_on)
    }
}

/// In both forms, 80% of the faulty rows are alarms that blame the sensor, and 5% of the others at most.
#[track_caller]
fn assert_caught(rows: &Array2<f64>, sensor: usize, fault: Range<usize>) {
    for settings in forms() {
        let run = Run::of(&settings, rows, 600);
        let (caught, others) = (run.blaming(sensor, fault.clone()), run.alarms(600..FAULT.start));
        let after = run.alarms(fault.end + 20..rows.nrows());
        assert!(caught >= 0.8 && others <= 0.05 && after <= 0.05, "{caught}, {others}, {after}");
    }
}

#[test]
fn no_odd_column_hides_a_small_bias_in_another() {
    let mut rng = rng(1);
    let flicker = beside(|_| 20.0 + f64::from(rng.random_bool(0.02)), 1);
    let rain = beside(|t| if t % 150 < 6 { rng.random_range(0.0..5.0) } else { 0.0 }, 2);
    // A pump and its current, which explain each other.
    let mut pair = beside(switch(0.03, 3), 3);
    let current = &pair.column(5) * 8.0 + normal(1600, &mut rng) * 0.1;
    pair.push_column(current.view()).unwrap();
    for mut rows in [beside(switch(0.03, 4), 4), flicker, rain, pair] {
        rows.slice_mut(s![FAULT, 0]).mapv_inplace(|entry| entry + 6.0 * NOISE);
        assert_caught(&rows, 0, FAULT);
    }
}

#[test]
fn dropouts_among_the_trusted_rows_are_named_and_blind_nothing() {
    let mut rows = beside(slow(0.5, 1), 5);
    [100, 300, 301].into_iter().for_each(|t| rows[(t, 2)] = 0.0);
    assert_eq!(Monitor::fit(rows.slice(s![..600, ..])).unwrap().wild_rows(), [100, 300, 301]);
    for sensor in [0, 2] {
        let mut rows = rows.clone();
        rows.slice_mut(s![FAULT, sensor]).mapv_inplace(|entry| entry + 6.0 * NOISE);
        assert_caught(&rows, sensor, FAULT);
    }
}

#[test]
fn stuck_and_dead_sensors_are_alarms() {
    let rows = beside(slow(0.99, 2), 6);
    for (sensor, value) in [(5, rows[(1199, 5)]), (1, 50.0), (1, f64::NAN)] {
        let mut rows = rows.clone();
        rows.slice_mut(s![FAULT, sensor]).fill(value);
        assert_caught(&rows, sensor, FAULT);
    }
}

#[test]
fn a_gauge_that_rested_for_long_may_rest_for_ever_but_not_die() {
    let mut rows = beside(|t| if t < 400 { (t * t % 7) as f64 } else { 0.0 }, 7);
    rows.slice_mut(s![FAULT, 5]).fill(f64::NAN);
    assert_caught(&rows, 5, FAULT);
}

#[test]
fn a_counter_is_watched_and_filled_by_its_gains() {
    let mut rows = beside(|_| 0.0, 8);
    let mut gains = normal(1600, &mut rng(8)) + 10.0;
    let mut counted = |gains: &Array1<f64>| {
        rows.column_mut(5).assign(gains);
        rows.column_mut(5).accumulate_axis_inplace(Axis(0), |last, next| *next += last);
        rows.clone()
    };
    let (clean, mut holed) = (counted(&gains), counted(&gains));
    holed.slice_mut(s![1000..1005, 5]).fill(f64::NAN);
    let run = Run::of(&Monitor::builder(), &holed, 600);
    assert_eq!(run.monitor.counters(), [5]);
    // Five gains of 10, each give or take 1.
    let (error, sd) = (run.at(1004).filled()[5] - clean[(1004, 5)], run.at(1004).sd()[5]);
    assert!(error.abs() < 7.0 && (2.0..7.0).contains(&sd), "{error}, {sd}");
    assert!(!run.at(1005).is_alarm());

    for gain in [0.0, 20.0] {
        gains.slice_mut(s![FAULT]).fill(gain);
        assert_caught(&counted(&gains), 5, FAULT);
    }
}

#[test]
fn a_slow_sensor_may_go_as_far_as_its_steps_take_it_and_no_further() {
    for kept in [0.99, 1.0] {
        let mut rows = beside(slow(kept, 3), 9);
        // A sixteenth of its spread in each row, which no row shows.
        let pace = rows.slice(s![..600, 5]).std(0.0) / 16.0;
        (1000..1600).for_each(|t| rows[(t, 5)] += pace * (t - 1000) as f64);
        for settings in forms() {
            let run = Run::of(&settings, &rows, 600);
            let (before, caught) = (run.alarms(600..1000), run.blaming(5, 1450..1600));
            assert!(before < 0.04 && caught > 0.9, "{kept}: {before}, {caught}");
        }
    }
}

#[test]
fn a_steady_sensor_is_held_to_its_level_however_slowly_it_leaves() {
    let mut rows = normal((8000, 2), &mut rng(4));
    (0..8000).for_each(|t| rows[(t, 1)] += 0.005 * t as f64);
    let free = Run::of(&Monitor::builder(), &rows, 1000);
    assert!(free.monitor.wandering() == [1] && free.alarms(1000..8000) < 0.02);
    let held = Run::of(&Monitor::builder().steady([1]).delay(10_000), &rows, 1000);
    assert!(held.monitor.wandering().is_empty() && held.blaming(1, 4000..8000) > 0.95);
}

#[test]
fn context_explains_the_sensors_and_is_never_an_alarm() {
    // A set point that moves now and then, and at last to where it has never been.
    let mut rows = beside(|t| if t < 1000 { (t / 70 * (t / 70) % 5) as f64 } else { 6.0 }, 10);
    (0..1600).for_each(|t| rows[(t, 0)] += 2.0 * rows[(t, 5)]);
    assert!(Run::of(&Monitor::builder(), &rows, 600).at(1000).is_alarm());
    let settings = Monitor::builder().context([5]);
    let run = Run::of(&settings, &rows, 600);
    assert!(run.alarms(600..1000) < 0.04 && (600..1600).all(|t| run.at(t).blame()[5] == 0.0));
    assert!(run.alarms(1000..1600) < 0.04, "{}", run.alarms(1000..1600));

    // The sensor no longer obeys, though its readings are all ordinary.
    (840..900).for_each(|t| rows[(t, 0)] -= 2.0 * (rows[(t, 5)] - 1.0));
    assert!(Run::of(&settings, &rows, 600).blaming(0, 840..900) > 0.8);
}

#[test]
fn unknown_columns_and_impossible_periods_are_refused() {
    let (rows, settings) = (Plant::new(3, 9).rows(100, 0.0), Monitor::builder);
    let refusal = |settings: MonitorBuilder| message(settings.fit(&rows));
    assert!(refusal(settings().context([7])).contains("\"7\": it is named as context"));
    assert!(refusal(settings().steady([3])).contains("\"3\": it is named as steady"));
    assert!(refusal(settings().steady([1]).context([1])).contains("\"1\": it is named as both"));
    assert!(refusal(settings().context([0, 1, 2, 2])).contains("sensors to watch"));
    for period in [2.0, 51.0, f64::NAN] {
        assert!(refusal(settings().seasons([period])).contains("period"));
    }
}

#[test]
fn a_cycle_is_found_and_a_day_without_it_is_an_alarm() {
    let mut rng = rng(11);
    let day = |t: usize| 5.0 * (TAU * t as f64 / 48.0).sin();
    let mut rows = beside(|t| day(t) + normal(1, &mut rng)[0], 11);
    (1200..1296).for_each(|t| rows[(t, 5)] -= day(t));
    for settings in forms() {
        let run = Run::of(&settings, &rows, 600);
        assert_eq!(run.monitor.periods(), [48.0]);
        assert!(run.blaming(5, 1200..1296) > 0.5 && run.alarms(600..1200) < 0.03);
        let blind = Run::of(&settings.seasons([]), &rows, 600);
        assert!(blind.monitor.periods().is_empty() && blind.alarms(1200..1296) < 0.1);
    }
}

#[test]
fn a_sensor_that_comes_back_is_still_in_step_with_the_cycle_of_the_others() {
    for seed in 0..3 {
        let (mut load, mut rows) = (slow(0.8, seed), normal((1800, 5), &mut rng(seed + 20)) * 0.2);
        for (t, mut row) in rows.rows_mut().into_iter().enumerate() {
            row += load(t) + 2.0 * (TAU * t as f64 / 96.0).sin();
        }
        for fault in [f64::NAN, rows[(1199, 2)]] {
            rows.slice_mut(s![1200..1300, 2]).fill(fault);
            let alarms =
                Run::of(&Monitor::builder().seasons([96.0]), &rows, 800).alarms(1320..1800);
            assert!(alarms < 0.05, "{seed}, {fault}: {alarms}");
        }
    }
}

#[test]
fn noise_is_an_alarm_in_the_rows_where_it_happens_to_be_small_too() {
    let mut rows = beside(slow(0.5, 5), 12);
    rows.slice_mut(s![FAULT, 5]).scaled_add(5.0, &normal(200, &mut rng(12)));
    assert_caught(&rows, 5, FAULT);
}

#[test]
fn clean_plants_of_every_kind_keep_to_about_twice_the_rate_asked_for() {
    type Column = Box<dyn FnMut(usize) -> f64>;
    let kinds: [fn(u64) -> Column; 5] = [
        |seed| Box::new(switch(0.02, seed)),
        |seed| Box::new(move |t| (t as f64 / (25.0 + 1.7 * seed as f64)).fract()),
        |seed| {
            let mut noise = slow(0.5, seed);
            Box::new(move |t| {
                6.0 * (TAU * t as f64 / (24 * (1 + seed % 6)) as f64).sin() + noise(t)
            })
        },
        |seed| Box::new(slow(1.0, seed)),
        |seed| {
            let (mut walk, mut noise) = (slow(1.0, seed), slow(0.0, seed + 50));
            Box::new(move |t| walk(t) + 2.0 * noise(t))
        },
    ];
    // One walk in 50 passes for steady, and its fit then raises very many. So the plants are many.
    let rates = kinds.map(|kind| {
        let rate = |seed| {
            Run::of(&Monitor::builder(), &beside(kind(seed), seed + 100), 600).alarms(600..1600)
        };
        (0..100).map(rate).sum::<f64>() / 100.0
    });
    // Walks under noise are just past twice.
    assert!(rates[..4].iter().all(|&rate| rate <= 0.02) && rates[4] <= 0.025, "{rates:.4?}");
}

#[test]
fn a_gap_in_a_fault_is_filled_with_what_the_sensor_was_reading() {
    let mut rows = beside(slow(0.5, 6), 13);
    rows.slice_mut(s![FAULT, 0]).mapv_inplace(|entry| entry - 100.0);
    let truth = std::mem::replace(&mut rows[(1300, 0)], f64::NAN);
    for settings in forms() {
        let run = Run::of(&settings, &rows, 600);
        let (error, sd) = (run.at(1300).filled()[0] - truth, run.at(1300).sd()[0]);
        assert!(error.abs() < 3.0 * sd && sd < 5.0, "{error}, {sd}");
    }
}

#[test]
fn the_intervals_of_long_gaps_in_wanderers_cover() {
    let (mut walk, mut rng) = (slow(1.0, 7), rng(14));
    let mut rows = normal((5000, 3), &mut rng);
    rows.rows_mut().into_iter().for_each(|mut row| row += walk(0));
    let hidden = Vec::from_iter((600..5000).filter(|t| t % 40 < 12).map(|t| (t, t / 40 % 3)));
    let mut shown = rows.clone();
    hidden.iter().for_each(|&at| shown[at] = f64::NAN);
    let run = Run::of(&Monitor::builder(), &shown, 600);
    let covers = |&&(t, j): &&(usize, usize)| {
        (run.at(t).filled()[j] - rows[(t, j)]).abs() < 1.645 * run.at(t).sd()[j]
    };
    let coverage = hidden.iter().filter(covers).count() as f64 / hidden.len() as f64;
    assert!((0.85..0.99).contains(&coverage), "{coverage}");
}

//! Rates, blame and gaps on a plant that does not change.

use ndarray::{Array1, s};
use subspaces::control::Budget;
use subspaces::online::{Monitor, MonitorBuilder};
use subspaces::prelude::*;

use super::plant::*;
use crate::common::*;

/// The mean alarm rate over several plants, with these shares of gaps while trusted and later.
fn mean_rate(
    settings: &MonitorBuilder,
    (sensors, trusted): (usize, usize),
    gaps: (f64, f64),
    rows: usize,
) -> f64 {
    let rate = |seed| {
        let mut plant = Plant::new(sensors, seed);
        let mut monitor =
            settings.fit(Batch::with_gaps(&plant.rows(trusted, gaps.0)).unwrap()).unwrap();
        alarm_rate(&mut monitor, rows, || plant.rows(1, gaps.1).row(0).to_owned())
    };
    // One short trusted period gives a rough rate, so small plants and short periods are many.
    let plants = (if trusted < 300 { 1200 } else { 120 } / sensors as u64).clamp(6, 40);
    (0..plants).map(rate).sum::<f64>() / plants as f64
}

#[track_caller]
fn assert_within_twice(rates: &[f64], asked: f64) {
    println!("{asked}: {rates:.4?}");
    assert!(rates.iter().all(|rate| (asked / 2.0..=asked * 2.0).contains(rate)), "{rates:.4?}");
}

#[test]
fn false_alarms_come_at_the_rate_asked_for_with_and_without_gaps() {
    let mut rates = Vec::new();
    for settings in forms() {
        for gaps in [(0.0, 0.0), (0.0, 0.3), (0.1, 0.1), (0.3, 0.3), (0.3, 0.0)] {
            rates.push(mean_rate(&settings, (20, 500), gaps, 1200));
        }
    }
    assert_within_twice(&rates, 0.01);
}

#[test]
fn the_rate_holds_for_any_number_of_sensors_and_trusted_rows() {
    let shapes = [(1, 300), (3, 100), (52, 250), (52, 500), (52, 100), (600, 200)];
    let rates = shapes.map(|shape| mean_rate(&Monitor::builder(), shape, (0.0, 0.0), 1200));
    assert_within_twice(&rates, 0.01);
}

#[test]
fn other_rates_hold_too_and_go_on_holding_while_it_learns() {
    for asked in [0.1, 0.01, 0.002] {
        let rates = forms().map(|settings| {
            mean_rate(&settings.false_alarm_rate(asked), (30, 300), (0.0, 0.0), 8000)
        });
        assert_within_twice(&rates, asked);
    }
}

#[test]
fn a_faulty_sensor_is_blamed_first() {
    for (settings, gaps) in forms().into_iter().flat_map(|form| [(form.clone(), 0.0), (form, 0.2)])
    {
        let mut plant = Plant::new(20, 1);
        let (mut monitor, mut sudden, mut lasting) = (plant.monitor(&settings, 500), 0, 0);
        for trial in 0..100 {
            observe(&mut monitor, plant.rows(1, gaps).row(0));
            let sensor = trial % 20;
            let mut blamed = |monitor: &mut Monitor, size: f64| {
                let row = plant.faulty(sensor, size);
                let mut shown = plant.hide(row.view(), gaps);
                shown[sensor] = row[sensor];
                usize::from(observe(monitor, shown.view()).suspects().first() == Some(&sensor))
            };
            // One row far off, and then a bias that no single row would show.
            sudden += blamed(&mut monitor.clone(), 8.0);
            let mut copy = monitor.clone();
            lasting += (0..20).map(|_| blamed(&mut copy, 2.5)).last().unwrap();
            alarm_rate(&mut monitor, 10, || plant.row());
        }
        assert!(sudden >= 90 && lasting >= 90, "{sudden} and {lasting} of 100");
    }
}

#[test]
fn an_overload_along_the_main_axes_is_an_alarm() {
    for settings in forms() {
        let mut plant = Plant::new(20, 2);
        let mut monitor = plant.monitor(&settings, 500);
        let overload = plant.row() + &plant.loadings.column(0) * &plant.units * 8.0;
        assert!(observe(&mut monitor, overload.view()).is_alarm());
    }
}

#[test]
fn gaps_are_filled_nearly_to_the_noise_and_their_intervals_cover() {
    for (settings, trusted_gaps) in
        forms().into_iter().flat_map(|form| [(form.clone(), 0.0), (form, 0.2)])
    {
        let mut plant = Plant::new(20, 3);
        let mut monitor =
            settings.fit(Batch::with_gaps(&plant.rows(500, trusted_gaps)).unwrap()).unwrap();
        let (mut count, mut squares, mut covered) = (0.0, 0.0, 0.0);
        for _ in 0..2000 {
            let row = plant.row();
            let shown = plant.hide(row.view(), 0.2);
            let reading = observe(&mut monitor, shown.view());
            for j in 0..20 {
                let (error, sd) = (reading.filled()[j] - row[j], reading.sd()[j]);
                if shown[j].is_nan() {
                    count += 1.0;
                    squares += (error / plant.units[j]).powi(2);
                    covered += f64::from(error.abs() < 1.645 * sd);
                } else {
                    assert_eq!((error, sd), (0.0, 0.0));
                }
            }
        }
        // No estimate can beat the noise, and three factors from 16 sensors add a tenth to it.
        let (error, coverage) = ((squares / count).sqrt() / NOISE, covered / count);
        assert!(error < 1.2 && (coverage - 0.9).abs() < 0.03, "{error}, {coverage}");
    }
}

#[test]
fn in_an_outage_the_estimates_return_to_the_mean_and_its_spread() {
    for settings in forms() {
        let mut plant = Plant::new(12, 4);
        let mut monitor = plant.monitor(&settings, 3000);
        let blank = Array1::from_elem(12, f64::NAN);
        let readings: Vec<_> = (0..3000).map(|_| observe(&mut monitor, blank.view())).collect();
        assert!(
            readings.iter().all(|reading| reading.score() == 0.0 && reading.suspect().is_none())
        );
        // One step ahead, the factors have a variance of 0.36 and a little more.
        assert_close(&(&readings[0].sd() / &plant.units), &[0.7; 12], 0.08);
        assert_close(&(&readings[2999].sd() / &plant.units), &[1f64.hypot(NOISE); 12], 0.1);
        assert_close(&(&readings[2999].filled() / &plant.units - 50.0), &[0.0; 12], 0.2);
        assert!(alarm_rate(&mut monitor, 300, || plant.row()) < 0.04);
    }
}

#[test]
fn past_the_budget_it_has_low_rank_and_finds_one_sensor_among_thousands() {
    let mut plant = Plant::new(2000, 5);
    let mut monitor = plant.monitor(&Monitor::builder().budget(Budget::from_mebibytes(16)), 120);
    assert_eq!((monitor.rank(), monitor.delay()), (Some(5), 416));
    assert!(alarm_rate(&mut monitor, 700, || plant.row()) < 0.03);
    let mut row = plant.faulty(1234, 10.0);
    let truth = row.clone();
    row.slice_mut(s![..1000]).fill(f64::NAN);
    let reading = observe(&mut monitor, row.view());
    assert_eq!(reading.suspects(), [1234]);
    assert!(norm(&((&reading.filled() - truth) / &plant.units)) < 1.15 * NOISE * 1000f64.sqrt());

    let rows = Plant::new(30, 5).rows(500, 0.0);
    let within = |mebibytes| {
        Monitor::builder().budget(Budget::from_mebibytes(mebibytes)).fit(&rows).unwrap()
    };
    assert_eq!((within(2).rank(), within(1).rank()), (None, Some(16)));
}

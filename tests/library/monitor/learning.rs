//! Faults, spikes and changes, and what a monitor makes of them later.

use ndarray::{Array1, Array2, Axis};
use subspaces::online::Monitor;

use super::plant::*;
use crate::common::*;

#[test]
fn a_fault_is_an_alarm_throughout_and_again_when_it_returns() {
    for settings in forms() {
        let mut plant = Plant::new(10, 1);
        let mut monitor = plant.monitor(&settings, 500);
        for _ in 0..3 {
            assert!(alarm_rate(&mut monitor, 800, || plant.faulty(3, 4.0)) > 0.98);
            assert!(alarm_rate(&mut monitor, 1500, || plant.row()) < 0.03);
        }
        assert_eq!(monitor.changes(), 0);
    }
}

#[test]
fn spikes_leave_a_short_echo_and_blind_nothing() {
    for (settings, spike) in
        forms().into_iter().flat_map(|form| [(form.clone(), 60.0), (form, 1e90)])
    {
        let mut plant = Plant::new(10, 2);
        let mut trusted = plant.rows(500, 0.0);
        trusted[(100, 3)] += spike * plant.units[3];
        let mut monitor = settings.fit(&trusted).unwrap();
        let mut later = 0.0;
        for _ in 0..20 {
            assert!(observe(&mut monitor.clone(), plant.faulty(3, 10.0).view()).is_alarm());
            assert_eq!(observe(&mut monitor, plant.faulty(3, spike).view()).suspect(), Some(3));
            alarm_rate(&mut monitor, 12, || plant.row());
            later += alarm_rate(&mut monitor, 200, || plant.row()) / 20.0;
        }
        assert!(later < 0.025, "{later}");
    }
}

#[test]
fn a_lasting_change_is_accepted_in_the_end_unless_frozen() {
    for (settings, size) in forms().into_iter().flat_map(|form| [(form.clone(), 5.0), (form, 1e6)])
    {
        let mut plant = Plant::new(10, 3);
        let mut monitor = plant.monitor(&settings, 500);
        let mut frozen = monitor.clone();
        frozen.set_frozen(true);
        assert!(alarm_rate(&mut monitor, 1000, || plant.faulty(3, size)) > 0.99);
        alarm_rate(&mut monitor, 300, || plant.faulty(3, size));
        assert!(alarm_rate(&mut monitor, 2000, || plant.faulty(3, size)) < 0.025);
        assert_eq!(monitor.changes(), 1);
        // The old level is now the strange one.
        assert!(alarm_rate(&mut monitor, 100, || plant.row()) > 0.9);

        assert!(alarm_rate(&mut frozen, 4000, || plant.faulty(3, size)) > 0.99);
        assert!(frozen.is_frozen() && frozen.changes() == 0);
    }
}

#[test]
fn after_a_repair_it_goes_back_to_what_it_knew_before_the_fault() {
    for (settings, (bias, noise)) in
        forms().into_iter().flat_map(|form| [(form.clone(), (0.0, 20.0)), (form, (10.0, 0.0))])
    {
        let (mut plant, mut rng) = (Plant::new(6, 10), rng(10));
        let mut monitor = plant.monitor(&settings, 600);
        alarm_rate(&mut monitor, 4000, || plant.faulty(3, bias + noise * normal(1, &mut rng)[0]));
        assert!(monitor.changes() > 0 && monitor.recoveries() == 0);
        alarm_rate(&mut monitor, 200, || plant.row());
        assert!(monitor.recoveries() == 1 && alarm_rate(&mut monitor, 500, || plant.row()) < 0.03);
        assert!(alarm_rate(&mut monitor, 100, || plant.faulty(3, 5.0)) > 0.9);
    }
}

#[test]
fn noise_that_lasts_is_accepted_once() {
    for size in [3.0, 6.0, 12.0] {
        let (mut plant, mut rng) = (Plant::new(6, 11), rng(11));
        let mut monitor = plant.monitor(&Monitor::builder(), 3000);
        let mut noisy = || plant.faulty(3, size * normal(1, &mut rng)[0]);
        alarm_rate(&mut monitor, 3000, &mut noisy);
        let (changes, rate) = (monitor.changes(), alarm_rate(&mut monitor, 3000, &mut noisy));
        assert!(rate < 0.03 && monitor.changes() == changes, "{size}: {rate}, {changes}");
    }
}

#[test]
fn a_new_level_can_be_accepted_at_once() {
    for (settings, rows) in forms().into_iter().flat_map(|form| [(form.clone(), 4), (form, 60)]) {
        let mut plant = Plant::new(10, 4);
        let mut monitor = plant.monitor(&settings, 500);
        assert_eq!((monitor.accept().unwrap(), monitor.changes()), (0, 0));
        alarm_rate(&mut monitor, rows, || plant.faulty(3, 20.0));
        assert_eq!(monitor.accept().unwrap(), rows);
        let rate = alarm_rate(&mut monitor, 500, || plant.faulty(3, 20.0));
        assert!(rate < 0.05, "{rate}");
        assert_eq!(
            observe(&mut monitor, plant.faulty(3, 30.0).view()).suspects().first(),
            Some(&3)
        );
    }
}

#[test]
fn an_outage_does_not_make_a_fault_last() {
    let (mut plant, blank) = (Plant::new(4, 4), Array1::from_elem(4, f64::NAN));
    let mut monitor = plant.monitor(&Monitor::builder(), 500);
    for _ in 0..3 {
        assert_eq!(alarm_rate(&mut monitor, 30, || plant.faulty(3, 40.0)), 1.0);
        alarm_rate(&mut monitor, 1100, || blank.clone());
    }
    assert_eq!(monitor.changes(), 0);
}

#[test]
fn new_relations_can_be_accepted_too() {
    for settings in forms() {
        let mut plant = Plant::new(10, 5);
        let mut monitor = plant.monitor(&settings, 2000);
        plant.loadings.row_mut(3).mapv_inplace(|loading| -3.0 * loading);
        assert!(alarm_rate(&mut monitor, 200, || plant.row()) > 0.7);
        monitor.accept().unwrap();
        let rate = alarm_rate(&mut monitor, 1000, || plant.row());
        assert!(rate < 0.05, "{rate}");
        assert_eq!(
            observe(&mut monitor, plant.faulty(6, 12.0).view()).suspects().first(),
            Some(&6)
        );
    }
}

#[test]
fn learning_fills_gaps_better_than_a_short_trusted_period_did() {
    for settings in forms() {
        let mut plant = Plant::new(20, 6);
        let mut learning = plant.monitor(&settings, 80);
        let mut frozen = learning.clone();
        frozen.set_frozen(true);
        let mut errors = [0.0; 2];
        for t in 0..5000 {
            let row = plant.row();
            let shown = plant.hide(row.view(), 0.1);
            for (monitor, error) in [&mut learning, &mut frozen].into_iter().zip(&mut errors) {
                let wrong = (&observe(monitor, shown.view()).filled() - &row) / &plant.units;
                *error += if t >= 3000 { wrong.dot(&wrong) } else { 0.0 };
            }
        }
        assert!(errors[0] < 0.97 * errors[1], "{errors:?}");
    }
}

#[test]
fn a_sensor_that_wanders_is_followed_and_a_step_in_it_is_an_alarm() {
    let (mut plant, mut level) = (Plant::new(6, 7), 0.0);
    let mut next = |step: f64| {
        let (mut row, noise) = (plant.row(), normal(2, &mut plant.rng));
        level += 0.02 + 0.05 * noise[0] + step;
        row[5] = level + 0.1 * noise[1];
        row
    };
    let trusted: Vec<Vec<f64>> = (0..400).map(|_| next(0.0).to_vec()).collect();
    let mut monitor = Monitor::fit(&trusted).unwrap();
    assert_eq!(monitor.wandering(), [5]);
    assert!(alarm_rate(&mut monitor, 3000, || next(0.0)) < 0.025);

    // It drifts on while it is down, and its return is no alarm.
    let (mut error, mut sd) = (0.0, 0.0);
    for _ in 0..100 {
        let mut row = next(0.0);
        let truth = std::mem::replace(&mut row[5], f64::NAN);
        let reading = observe(&mut monitor, row.view());
        (error, sd) = (reading.filled()[5] - truth, reading.sd()[5]);
    }
    // In 100 rows it goes 2, give or take 0.5.
    assert!(sd > 1.0 && error.abs() < 2.0 * sd, "{error}, {sd}");
    assert!(alarm_rate(&mut monitor, 20, || next(0.0)) <= 0.1);
    assert_eq!(observe(&mut monitor, next(1.5).view()).suspects(), [5]);
}

#[test]
fn random_walks_are_followed_and_raise_few_alarms() {
    // Four walks of their own, and four that share most of each step.
    for (trusted, shared) in [(500, 0.0), (500, 1.5), (100, 0.0)] {
        let rate = |seed| {
            let mut rng = rng(seed);
            let mut rows = normal((trusted + 1000, 4), &mut rng)
                + normal((trusted + 1000, 1), &mut rng) * shared;
            rows.accumulate_axis_inplace(Axis(0), |last, next| *next += last);
            let (trusted, later) = rows.view().split_at(Axis(0), trusted);
            let (mut monitor, mut later) = (Monitor::fit(trusted).unwrap(), later.outer_iter());
            let rate = alarm_rate(&mut monitor, 1000, || later.next().unwrap().to_owned());
            (rate, monitor.wandering().len())
        };
        let (mut rates, followed): (Vec<f64>, Vec<usize>) = (0..40).map(rate).unzip();
        rates.sort_by(f64::total_cmp);
        // One walk in 100 passes for a steady sensor, so about one fit in 25 may go wrong.
        assert!(followed.iter().sum::<usize>() >= 155, "{followed:?}");
        assert!(rates[20] < 0.02 && rates[35] < 0.1, "{rates:?}");
    }
}

#[test]
fn a_slow_sensor_that_is_pulled_to_its_level_keeps_it() {
    for seed in 0..10 {
        let mut rows = normal((500, 4), &mut rng(seed));
        rows.accumulate_axis_inplace(Axis(0), |last, next| *next += 0.8 * last);
        assert!(Monitor::fit(&rows).unwrap().wandering().is_empty());
    }
}

#[test]
fn a_drift_too_slow_to_be_an_alarm_is_followed_however_far_it_goes() {
    let mut rng = rng(8);
    let mut monitor = Monitor::fit(normal((500, 2), &mut rng)).unwrap();
    let mut level = 0.0;
    let mut next = || {
        level += 1e-4;
        normal(2, &mut rng) + level
    };
    assert!(alarm_rate(&mut monitor, 500_000, &mut next) < 0.05);
    assert!(observe(&mut monitor, (next() + Array1::from(vec![10.0, 0.0])).view()).is_alarm());
}

#[test]
fn the_state_does_not_grow_over_a_million_rows() {
    let rows: Array2<f64> = Plant::new(3, 9).rows(25_600, 0.0);
    let mut monitor = Monitor::fit(&rows).unwrap();
    let mut size_after = |passes: usize| {
        (0..passes).flat_map(|_| rows.rows()).for_each(|row| _ = monitor.observe(row).unwrap());
        postcard::to_stdvec(&monitor).unwrap().len()
    };
    // The rows that wait come and go by a block, which is 7% of the state.
    let (early, late) = (size_after(1), size_after(39));
    assert!(late < early + early / 10, "{early} bytes, then {late}");
}

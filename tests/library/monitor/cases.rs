//! Awkward and bad input.

use ndarray::{Array1, Array2, ShapeBuilder, s};
use subspaces::Error;
use subspaces::control::Budget;
use subspaces::online::{Event, EventKind, Monitor, MonitorBuilder, Reading};
use subspaces::prelude::*;

use super::plant::*;
use crate::common::*;

fn fit_with_gaps(rows: &Array2<f64>) -> subspaces::Result<Monitor> {
    Monitor::fit(Batch::with_gaps(rows)?)
}

#[test]
fn the_types_can_be_shared_between_threads() {
    fn shareable<T: Clone + std::fmt::Debug + Send + Sync + std::panic::UnwindSafe>() {}
    shareable::<(Monitor, MonitorBuilder, Reading, Event, EventKind)>();
}

#[test]
fn too_few_trusted_rows_are_refused_and_forty_will_do() {
    let mut plant = Plant::new(8, 1);
    assert_eq!(
        message(Monitor::fit(plant.rows(39, 0.0))),
        "too few trusted rows: needs at least 40, found 39"
    );
    assert!(message(Monitor::fit(Vec::<Vec<f64>>::new())).ends_with("found 0"));
    assert!(message(Monitor::fit(Array2::<f64>::zeros((50, 0)))).starts_with("too few sensors"));
    let mut rows = plant.rows(100, 0.0);
    rows.slice_mut(s![15.., ..]).fill(f64::NAN);
    assert!(message(fit_with_gaps(&rows)).ends_with("with a reading: needs at least 40, found 15"));

    let mut monitor = Monitor::fit(plant.rows(40, 0.0)).unwrap();
    assert!(alarm_rate(&mut monitor, 300, || plant.row()) < 0.03);
    assert_eq!(observe(&mut monitor, plant.faulty(2, 40.0).view()).suspects().first(), Some(&2));
}

#[test]
fn a_sensor_that_is_never_seen_is_named() {
    let mut rows = Plant::new(4, 2).rows(100, 0.0);
    rows.column_mut(2).fill(f64::NAN);
    assert_eq!(fit_with_gaps(&rows).unwrap_err(), Error::Unseen { column: 2, needed: 5, found: 0 });
}

#[test]
fn a_sensor_that_dies_later_is_estimated_for_good_and_in_the_end_accepted() {
    for settings in forms() {
        let mut plant = Plant::new(12, 3);
        let (mut monitor, mut alarms, mut squares) = (plant.monitor(&settings, 500), 0, 0.0);
        for t in 0..8000 {
            let mut row = plant.row();
            let truth = std::mem::replace(&mut row[4], f64::NAN);
            let reading = observe(&mut monitor, row.view());
            match t {
                12..1000 => assert!(reading.suspects().contains(&4)),
                1100.. => alarms += usize::from(reading.is_alarm()),
                _ => {}
            }
            squares += ((reading.filled()[4] - truth) / plant.units[4]).powi(2);
        }
        assert!(alarms < 140 && (squares / 8000.0).sqrt() < 1.4 * NOISE, "{alarms}, {squares}");
    }
}

#[test]
fn wholly_missing_trusted_rows_do_no_harm() {
    let mut plant = Plant::new(6, 4);
    let mut rows = plant.rows(900, 0.0);
    for blank in [s![..3, ..], s![100..500, ..], s![898.., ..]] {
        rows.slice_mut(blank).fill(f64::NAN);
    }
    let mut monitor = fit_with_gaps(&rows).unwrap();
    assert!(alarm_rate(&mut monitor, 1000, || plant.row()) < 0.03);
    assert!(observe(&mut monitor, plant.faulty(1, 15.0).view()).is_alarm());
}

#[test]
fn a_constant_sensor_is_quiet_until_it_moves() {
    for (settings, value) in forms().into_iter().flat_map(|form| [(form.clone(), 0.0), (form, 0.3)])
    {
        let mut plant = Plant::new(6, 5);
        let mut next = |value: f64| {
            let mut row = plant.row();
            row[2] = value;
            row
        };
        let trusted: Vec<Vec<f64>> = (0..500).map(|_| next(value).to_vec()).collect();
        let mut monitor = settings.fit(&trusted).unwrap();
        // Rounding is no move.
        assert!(alarm_rate(&mut monitor, 3000, || next(value * (1.0 + 1e-15))) < 0.025);
        let reading = observe(&mut monitor, next(f64::NAN).view());
        assert_eq!((reading.filled()[2], reading.sd()[2]), (value, 0.0));
        assert_eq!(observe(&mut monitor, next(value + 1e-6).view()).suspects().first(), Some(&2));

        // It comes to life, and that is accepted.
        let mut rng = rng(5);
        let mut alive = || next(5.0 + normal(1, &mut rng)[0]);
        assert_eq!(alarm_rate(&mut monitor, 300, &mut alive), 1.0);
        monitor.accept().unwrap();
        assert!(alarm_rate(&mut monitor, 1000, &mut alive) < 0.035);
        assert!(observe(&mut monitor, next(15.0).view()).is_alarm());
    }
}

#[test]
fn when_every_sensor_is_constant_only_a_move_is_an_alarm() {
    for settings in forms() {
        let mut monitor = settings.fit(Array2::from_elem((40, 8), 7.0)).unwrap();
        let mut row = Array1::from_elem(8, 7.0);
        assert_eq!(alarm_rate(&mut monitor, 2000, || row.clone()), 0.0);
        row[1] = f64::NAN;
        assert_eq!(observe(&mut monitor, row.view()).filled()[1], 7.0);
        row[5] = 7.001;
        assert_eq!(observe(&mut monitor, row.view()).suspects(), [5]);
    }
}

#[test]
fn duplicated_sensors_fill_each_other_and_may_not_part() {
    let mut plant = Plant::new(6, 6);
    let unit = plant.units[0];
    let mut next = |apart: f64| {
        let mut row = plant.row();
        row[5] = 1.8 * (row[0] + apart * unit) + 32.0;
        row
    };
    let trusted: Vec<Vec<f64>> = (0..500).map(|_| next(0.0).to_vec()).collect();
    let mut monitor = Monitor::fit(&trusted).unwrap();
    assert!(alarm_rate(&mut monitor, 3000, || next(0.0)) < 0.025);
    let mut row = next(0.0);
    let truth = std::mem::replace(&mut row[0], f64::NAN);
    assert!((observe(&mut monitor, row.view()).filled()[0] - truth).abs() < 0.01 * unit);
    let mut suspects = observe(&mut monitor, next(0.2).view()).suspects();
    suspects.sort();
    assert_eq!(suspects, [0, 5]);
}

#[test]
fn units_layout_and_precision_change_no_score() {
    let rows = Plant::new(5, 7).rows(300, 0.05).mapv(|entry| f64::from(entry as f32));
    for settings in forms() {
        let scores = |trusted: Batch<'_>, later: Batch<'_>| {
            let mut monitor = settings.fit(trusted).unwrap();
            later.rows().map(|row| monitor.observe(row).unwrap().score()).collect::<Vec<f64>>()
        };
        let of = |rows: &Array2<f64>| {
            let (trusted, later) = (rows.slice(s![..200, ..]), rows.slice(s![200.., ..]));
            scores(Batch::with_gaps(&trusted).unwrap(), Batch::with_gaps(&later).unwrap())
        };
        let (expected, single) = (of(&rows), rows.mapv(|entry| entry as f32));
        let (trusted, later) = (single.slice(s![..200, ..]), single.slice(s![200.., ..]));
        assert_eq!(
            scores(Batch::with_gaps(&trusted).unwrap(), Batch::with_gaps(&later).unwrap()),
            expected
        );
        assert_eq!(of(&Array2::from_shape_fn((300, 5).f(), |at| rows[at])), expected);
        let mixed = &rows * &Array1::from(vec![1e-290, -1e90, 1.0, 1e-150, 3.0])
            + Array1::from(vec![0.0, 0.0, 1e6, 0.0, 0.0]);
        assert_close(&of(&mixed), &expected, 1e-6);
    }
}

#[test]
fn a_bad_row_is_refused_and_changes_nothing() {
    let mut plant = Plant::new(3, 8);
    let mut monitor = plant.monitor(&Monitor::builder(), 100);
    let before = postcard::to_stdvec(&monitor).unwrap();
    assert!(message(monitor.observe([1.0, 2.0])).contains("expected 3, found 2"));
    for bad in [f64::NAN, f64::INFINITY, 1e101] {
        assert!(message(monitor.observe([1.0, bad, 3.0])).contains("column 1"));
    }
    let row = Row::new(&[1.0, 2.0, 3.0]).unwrap();
    for weighted in [row.with_weight(2.0), row.with_entry_weights(&[1.0, 0.5, 1.0])] {
        assert!(message(monitor.observe(weighted.unwrap())).contains("takes no weights"));
    }
    assert!(postcard::to_stdvec(&monitor).unwrap() == before);
}

#[test]
fn bad_settings_and_trusted_rows_are_refused() {
    let (rows, settings) = (Plant::new(3, 9).rows(100, 0.0), Monitor::builder);
    for rate in [0.0, -1.0, 0.3, f64::NAN] {
        assert!(message(settings().false_alarm_rate(rate).fit(&rows)).contains("false-alarm rate"));
    }
    assert!(message(settings().delay(10).fit(&rows)).contains("delay: needs at least 64"));
    assert!(message(settings().delay(usize::MAX).fit(&rows)).contains("shorten the delay"));
    assert!(message(settings().budget(Budget::from_bytes(100)).fit(&rows)).contains("over budget"));
    for rank in [0, 4] {
        assert!(message(settings().rank(rank).fit(&rows)).contains("from 1 to 3"));
    }
    let weights = [2.0; 100];
    assert!(
        message(Monitor::fit(Batch::new(&rows).unwrap().with_weights(&weights).unwrap()))
            .contains("no weights")
    );
    assert!(message(Monitor::fit(Plant::new(3, 9).rows(100, 0.1))).contains("NaN at row"));
}

proptest::proptest! {
    #![proptest_config(cases(48))]

    /// `observe` checks that every number is finite.
    #[test]
    fn no_mixture_of_extremes_gives_a_nan_or_a_state_that_cannot_be_saved(
        seed: u64,
        sensors in 1usize..6,
        trusted in 44usize..80,
        odd in 0.0..0.6,
    ) {
        use rand::RngExt;
        let mut rng = rng(seed);
        let extremes = [f64::NAN, 0.0, 1e100, -1e100, 1e-320, 1.0];
        let (mut rows, kinds) = (normal((trusted + 400, sensors), &mut rng), rng.random_range(1..=6));
        rows.accumulate_axis_inplace(ndarray::Axis(0), |last, next| *next += (seed % 3) as f64 * 0.52 * last);
        rows.mapv_inplace(|entry| if rng.random_bool(odd) { extremes[rng.random_range(0..kinds)] } else { entry });
        let settings = if seed % 2 == 0 { Monitor::builder() } else { Monitor::builder().rank(sensors) };
        match settings.delay(64).fit(Batch::with_gaps(&rows.slice(s![..trusted, ..])).unwrap()) {
            Err(error) => assert!(matches!(error, Error::TooFew { .. } | Error::Unseen { .. }), "{error}"),
            Ok(mut monitor) => {
                for t in trusted..rows.nrows() {
                    observe(&mut monitor, rows.row(t));
                    if t % 170 == 0 {
                        monitor.accept().unwrap();
                    }
                }
                serde_json::from_str::<Monitor>(&serde_json::to_string(&monitor).unwrap()).unwrap();
            }
        }
    }
}

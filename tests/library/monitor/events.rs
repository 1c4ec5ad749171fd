//! Alarms that belong together.

use ndarray::{Array2, s};
use subspaces::online::{EventKind, Monitor};

use super::plant::*;
use crate::common::*;

fn plant(count: usize, seed: u64) -> Array2<f64> {
    let mut plant = Plant::new(8, seed);
    plant.rows(count, 0.0) / &plant.units
}

#[test]
fn each_fault_is_one_event_with_its_rows_its_suspect_and_its_kind() {
    let mut rows = plant(2400, 1);
    rows[(1000, 1)] += 20.0 * NOISE;
    rows.slice_mut(s![1200..1300, 2]).mapv_inplace(|entry| entry + 4.0 * NOISE);
    rows.slice_mut(s![1500..1600, 3]).fill(50.0);
    // The last sensor walks, and then runs away by half a step a row.
    let steps = normal(2400, &mut rng(1));
    rows[(0, 7)] = 0.0;
    (1..2400).for_each(|t| rows[(t, 7)] = rows[(t - 1, 7)] + steps[t] + 0.5 * f64::from(t > 1700));
    for settings in forms() {
        let run = Run::of(&settings, &rows, 800);
        let at = |row: u64| {
            let mut events = run.events().into_iter();
            events.find(|event| (event.start()..=event.end()).contains(&row)).unwrap()
        };
        let [spike, bias, stuck, drift] = [1000, 1250, 1550, 2399].map(at);
        assert_eq!(
            [&spike, &bias, &stuck, &drift].map(|event| (event.suspects()[0], event.kind())),
            [
                (1, EventKind::Jump),
                (2, EventKind::Shift),
                (3, EventKind::Still),
                (7, EventKind::Drift)
            ]
        );
        assert!(spike.start() == 1000 && spike.peak() == run.at(1000).score());
        assert!(bias.start().abs_diff(1200) < 8 && bias.end().abs_diff(1300) < 30, "{bias:?}");
        assert_eq!(run.at(stuck.end() as usize + 24).closed_event(), Some(&stuck));
        assert_eq!((run.monitor.open_event(), run.monitor.rows()), (Some(drift), 2400));
    }
}

#[test]
fn stray_alarms_are_seldom_events() {
    let run = Run::of(&Monitor::builder(), &plant(21_000, 2), 1000);
    assert!(run.alarms(1000..21_000) > 0.005 && run.events().len() <= 4, "{:?}", run.events());
}

#[test]
fn a_fault_during_a_long_event_is_among_its_suspects() {
    let mut rows = plant(1600, 3);
    rows.slice_mut(s![700..1500, 3]).fill(f64::NAN);
    rows.slice_mut(s![1000..1010, 5]).mapv_inplace(|entry| entry + 15.0 * NOISE);
    let events = Run::of(&Monitor::builder(), &rows, 600).events();
    let long = events.iter().find(|event| event.rows() > 700).unwrap();
    assert_eq!((&long.suspects()[..2], long.kind()), (&[3, 5][..], EventKind::Still));
}

#[test]
fn accepting_ends_an_event_and_a_dead_sensor_is_watched_again_once_it_lives() {
    let mut rows = plant(1200, 4);
    rows.slice_mut(s![600..900, 3]).fill(f64::NAN);
    rows.slice_mut(s![1000.., 3]).fill(f64::NAN);
    let mut monitor =
        Run::of(&Monitor::builder(), &rows.slice(s![..700, ..]).to_owned(), 600).monitor;
    assert_eq!((monitor.accept().unwrap(), monitor.changes(), monitor.open_event()), (88, 1, None));
    let readings = Vec::from_iter((700..1200).map(|t| observe(&mut monitor, rows.row(t))));
    let event = readings[0].closed_event().unwrap();
    assert_eq!((event.end(), event.suspects(), event.kind()), (699, &[3][..], EventKind::Accepted));
    assert!(readings[..300].iter().filter(|reading| reading.is_alarm()).count() < 15);
    assert!(readings[320..].iter().all(|reading| reading.suspects().contains(&3)));
}

#[test]
fn debug_shows_no_reading() {
    let rows = plant(300, 5).mapv(|entry| entry + 7654.0 - 50.0);
    let text = format!("{:#?}", Run::of(&Monitor::builder(), &rows, 200).monitor);
    assert!(text.len() < 200 && !text.contains("765"), "{text}");
}

//! Stopping and going on.

use ndarray::Array1;
use serde_json::Value;
use subspaces::online::{EventKind, Monitor};
use subspaces::prelude::*;

use super::plant::*;

/// A plant with gaps, and sensors that are constant, wander, count, cycle and stick. It changes at
/// row 300, and back at row 512.
fn eventful(plant: &mut Plant, t: usize) -> Array1<f64> {
    let mut row = plant.faulty(2, if (300..512).contains(&t) { 20.0 } else { 0.0 });
    (row[0], row[1]) = (1.5, row[1] + t as f64 * plant.units[1]);
    row[3] += 100.0 * t as f64 * plant.units[3];
    row[4] += 9.0 * (std::f64::consts::TAU * t as f64 / 12.0).sin() * plant.units[4];
    row[5] = if (150..200).contains(&t) { 50.0 * plant.units[5] } else { row[5] };
    plant.hide(row.view(), 0.1)
}

fn start(settings: subspaces::online::MonitorBuilder) -> (Plant, Monitor) {
    let mut plant = Plant::new(8, 1);
    let trusted: Vec<Vec<f64>> = (0..100).map(|t| eventful(&mut plant, t).to_vec()).collect();
    (
        plant,
        settings
            .context([6])
            .steady([2, 7])
            .seasons([12.0])
            .delay(64)
            .fit(Batch::with_gaps(&trusted).unwrap())
            .unwrap(),
    )
}

#[test]
fn saving_and_resuming_gives_the_readings_of_never_stopping() {
    for settings in forms() {
        let (mut plant, mut monitor) = start(settings);
        let (mut text, mut binary) = (monitor.clone(), monitor.clone());
        for t in 100..900 {
            if t % 23 == 8 {
                text = serde_json::from_str(&serde_json::to_string(&text).unwrap()).unwrap();
                binary = postcard::from_bytes(&postcard::to_stdvec(&binary).unwrap()).unwrap();
            }
            let row = eventful(&mut plant, t);
            let [a, b, c] = [&mut monitor, &mut text, &mut binary].map(|monitor| {
                if t == 500 || t == 540 {
                    monitor.set_frozen(t == 500);
                }
                observe(monitor, row.view())
            });
            assert!(a == b && a == c, "row {t}");
        }
        assert!(binary.wandering().contains(&1) && binary.counters() == [3]);
        assert!(binary.changes() > 0);
    }
}

#[test]
fn a_released_monitor_learns_the_views_that_it_lacked() {
    for name in ["monitor", "low_rank_monitor"] {
        let path = format!("{}/tests/saved/v2/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let mut monitor: Monitor = subspaces::io::load(path).unwrap();
        let mut rng = crate::common::rng(1);
        let mut next = || crate::common::normal(3, &mut rng) * 0.25;
        assert!(alarm_rate(&mut monitor, 2000, &mut next) < 0.03);
        alarm_rate(&mut monitor, 40, || next() * ndarray::array![1.0, 0.0, 1.0]);
        let event = monitor.open_event().unwrap();
        assert_eq!((event.suspects(), event.kind()), (&[1][..], EventKind::Still));
    }
}

/// Calls `check` with each number or list of a saved state damaged in turn.
fn damage(state: &Value, at: &str, check: &mut impl FnMut(Value)) {
    let with = |value: Value| {
        let mut copy = state.clone();
        *copy.pointer_mut(at).unwrap() = value;
        copy
    };
    match state.pointer(at).unwrap() {
        Value::Object(fields) => {
            fields.keys().for_each(|key| damage(state, &format!("{at}/{key}"), check))
        }
        Value::Array(items) if !items.is_empty() => {
            check(with(items[1..].into()));
            damage(state, &format!("{at}/0"), check);
        }
        Value::String(_) => {
            ["-1", "0", "1e300"].into_iter().for_each(|text| check(with(text.into())))
        }
        Value::Number(_) => {
            [0, 60_000, u64::MAX].into_iter().for_each(|count| check(with(count.into())))
        }
        _ => {}
    }
}

#[test]
fn a_damaged_state_is_refused_or_still_gives_finite_readings() {
    for settings in forms() {
        let (mut plant, mut monitor) = start(settings);
        (100..420).for_each(|t| _ = observe(&mut monitor, eventful(&mut plant, t).view()));
        let (later, mut refused) = (Vec::from_iter((420..460).map(|t| eventful(&mut plant, t))), 0);
        damage(&serde_json::to_value(&monitor).unwrap(), "/state", &mut |state| {
            match serde_json::from_value::<Monitor>(state) {
                Ok(mut monitor) => {
                    later.iter().for_each(|row| _ = observe(&mut monitor, row.view()))
                }
                Err(_) => refused += 1,
            }
        });
        assert!(refused > 100, "{refused}");
    }
}

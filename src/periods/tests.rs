use std::f64::consts::TAU;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{candidates, seasons};

fn noise(count: usize, seed: u64) -> Vec<f64> {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..count).map(|_| rng.sample(rand_distr::StandardNormal)).collect()
}

fn steps(count: usize) -> Vec<f64> {
    (0..count).map(|t| t as f64).collect()
}

fn wave(time: f64, period: f64) -> f64 {
    (TAU * time / period + period).sin()
}

/// The periods of one series at these times, under noise of this size.
fn of_one(times: &[f64], size: f64, signal: impl Fn(f64) -> f64) -> Vec<f64> {
    let noise = noise(times.len(), 1);
    let values: Vec<f64> = times.iter().zip(noise).map(|(&t, e)| signal(t) + size * e).collect();
    candidates(&[(times, &values)])
}

#[test]
fn harmonics_are_folded_and_nested_cycles_are_kept() {
    let hours = steps(1000);
    assert_eq!(of_one(&hours, 1.0, |t| t % 50.0), [50.0]);
    assert_eq!(of_one(&hours, 0.3, |t| wave(t, 15.0) + wave(t, 10.0)), [30.0]);
    let load = |t: f64| wave(t, 24.0) + 0.3 * wave(t, 12.0) + 0.5 * wave(t, 168.0) + 0.01 * t;
    assert_eq!(of_one(&hours, 0.3, load), [24.0, 168.0]);
    let found = of_one(&hours, 1.0, |t| wave(t, 7.3));
    assert!(found.len() == 1 && (found[0] - 7.3).abs() < 0.02, "{found:?}");
}

#[test]
fn short_series_of_any_scale_pool_their_evidence() {
    let months: Vec<f64> = steps(30).iter().map(|t| 2000.0 + t / 12.0).collect();
    let one = |seed: u64| {
        let (season, scale) = (noise(12, 1000 + seed), 10f64.powi(4 * seed as i32 - 100));
        let values = noise(30, seed).into_iter().enumerate();
        values.map(|(t, e)| scale * (season[t % 12] + 0.5 * e + t as f64)).collect::<Vec<_>>()
    };
    let values: Vec<_> = (0..50).map(one).collect();
    let found = candidates(&values.iter().map(|v| (&months[..], &v[..])).collect::<Vec<_>>());
    assert!(found.len() == 1 && (found[0] - 1.0).abs() < 1e-9, "{found:?}");
}

#[test]
fn times_may_be_shuffled_repeated_or_far_apart() {
    let kept = steps(900).into_iter().zip(noise(900, 2)).filter(|(_, draw)| *draw < 0.7);
    let mut times: Vec<f64> = kept.map(|(t, _)| 60.0 * t).rev().collect();
    times.extend_from_within(..200);
    times.extend([1e15, f64::NAN]);
    assert_eq!(of_one(&times, 0.5, |t| wave(t, 1200.0)), [1200.0]);
}

#[test]
fn noise_trends_and_walks_have_no_period() {
    let (times, mut found) = (steps(300), 0);
    for seed in 0..50 {
        let noise = noise(300, seed);
        let sum = |sum: &mut f64, step: &f64| Some(std::mem::replace(sum, *sum + step));
        let walk: Vec<f64> = noise.iter().scan(0.0, sum).collect();
        let smooth: Vec<f64> = walk.iter().scan(0.0, sum).collect();
        let growth = times.iter().zip(&noise).map(|(t, e)| (t / 60.0).exp() + e).collect();
        for values in [noise, walk, smooth, growth] {
            found += candidates(&[(&times, &values)]).len();
        }
    }
    assert!(found <= 4, "{found} in 200");
}

#[test]
fn a_few_years_of_one_series_show_their_season() {
    let (mut found, mut false_ones) = (0, 0);
    for seed in 0..100 {
        let (times, season) = (steps(36 + seed as usize % 30), noise(12, 1000 + seed));
        let plain = Vec::from_iter(
            noise(times.len(), seed).iter().zip(&times).map(|(e, t)| 0.4 * e + 0.1 * t),
        );
        let seasonal = Vec::from_iter(plain.iter().enumerate().map(|(t, x)| x + season[t % 12]));
        let periods = seasons(&[(&times, &seasonal)]);
        found += usize::from(periods.contains(&12.0) && !periods.contains(&24.0));
        false_ones += seasons(&[(&times, &plain)]).len();
    }
    assert!(found >= 95 && false_ones <= 5, "{found} and {false_ones} of 100");
}

#[test]
fn too_little_gives_none() {
    let times = steps(100);
    assert!(candidates(&[]).is_empty() && candidates(&[(&[], &[])]).is_empty());
    assert!(
        candidates(&[(&[3.0; 100], &times), (&times, &[7.0; 100]), (&times, &times)]).is_empty()
    );
    assert!(of_one(&times, 0.01, |t| wave(t, 70.0)).is_empty());
    (0..20).for_each(|count| assert!(of_one(&steps(count), 0.0, |t| t % 2.0).len() <= 1));
}

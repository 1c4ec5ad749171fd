//! Ranks, errors and intervals, on matrices whose truth is known.

use ndarray::{Array1, Array2, Axis, s};
use rand::RngExt;
use subspaces::completion::Completion;
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

#[test]
fn it_finds_the_rank_and_the_noise() {
    for (seed, (n, d, k, noise)) in (0..).zip([
        (300, 30, 1, 1.0),
        (300, 30, 8, 0.3),
        (40, 200, 3, 0.5),
        (1500, 10, 2, 0.5),
        (250, 80, 17, 0.5),
    ]) {
        let rng = &mut rng(seed);
        let seen = with_gaps(&(low_rank(n, d, k, rng) + normal((n, d), rng) * noise), 0.25, rng);
        let fit = Completion::new().fit(&seen).unwrap();
        assert!(fit.report().converged());
        assert_eq!(fit.rank(), k, "{n} x {d}");
        assert!(
            (fit.noise_sd().mean().unwrap() / noise - 1.0).abs() < 0.12,
            "{n} x {d}: {}",
            fit.noise_sd()
        );
    }
}

#[test]
fn pure_noise_has_rank_0() {
    for (seed, shape) in
        (0..).zip([(500, 40), (2000, 6), (60, 60), (20, 300), (200, 12), (1000, 3)])
    {
        let rng = &mut rng(seed);
        let seen = with_gaps(&normal(shape, rng), 0.3, rng);
        for fit in [Completion::new().fit(&seen), Completion::new().fit(&cells(&triplets(&seen)))] {
            let fit = fit.unwrap();
            assert_eq!((fit.rank(), fit.pca().unwrap().rank()), (0, 0), "{shape:?}");
        }
    }
}

#[test]
fn noiseless_cells_are_filled_exactly_whatever_the_components_sizes() {
    let rng = &mut rng(1);
    let truth =
        (normal((200, 3), rng) * ndarray::array![100.0, 3.0, 0.1]).dot(&normal((3, 25), rng));
    let seen = with_gaps(&truth, 0.3, rng);
    let fit = Completion::new().fit(&seen).unwrap();
    assert_eq!(fit.rank(), 3);
    assert!(error(&fit, &seen, &truth) < 1e-3);
}

#[test]
fn ratings_are_forecast_with_honest_intervals() {
    let (truth, seen) = ratings(400, 120, 2);
    let given = cells(&triplets(&seen));
    let fit = Completion::new().fit(&given).unwrap();
    assert_eq!((fit.rank(), fit.is_standardized()), (3, false));
    // Least squares that knew the rank would be off by 0.5 sqrt(unknowns / (cells - unknowns)) = 0.23.
    assert!(error(&fit, &seen, &truth) < 0.24);
    assert!(error(&Completion::offsets().fit(&given).unwrap(), &seen, &truth) > 1.5);
    let fresh = &truth + normal(truth.dim(), &mut rng(3)) * 0.5;
    let covers = |((i, j), &value): ((usize, usize), &f64)| {
        let [low, high] = fit.predict(i, j).unwrap().interval(0.9).unwrap();
        f64::from((low..=high).contains(&value))
    };
    let covered: Array1<f64> =
        fresh.indexed_iter().filter(|cell| seen[cell.0].is_nan()).step_by(5).map(covers).collect();
    assert!((covered.mean().unwrap() - 0.9).abs() < 0.015, "{}", covered.mean().unwrap());
}

#[test]
fn error_bars_and_weights_cut_the_error() {
    let rng = &mut rng(4);
    let truth = low_rank(500, 40, 4, rng);
    let sds = truth.mapv(|_| rng.random_range(0.14_f64.ln()..4.5_f64.ln()).exp());
    let seen = with_gaps(&(&truth + normal(truth.dim(), rng) * &sds), 0.3, rng);
    let (batch, weights) = (Batch::with_gaps(&seen).unwrap(), sds.powi(-2) * 1e6);
    for given in [batch.with_sds(&sds).unwrap(), batch.with_entry_weights(&weights).unwrap()] {
        let fit = Completion::new().fit(given).unwrap();
        assert_eq!(fit.rank(), 4);
        assert!(error(&fit, &seen, &truth) < 0.25);
    }
    assert!(error(&Completion::new().fit(batch).unwrap(), &seen, &truth) > 0.6);
}

#[test]
fn noise_that_the_bars_leave_out_is_added_to_them() {
    let rng = &mut rng(5);
    let truth = low_rank(400, 30, 2, rng);
    let mut sds = truth.mapv(|_| rng.random_range(0.01..0.6));
    let mut seen = &truth + normal(truth.dim(), rng) * &sds + normal(truth.dim(), rng) * 0.4;
    // Instruments mark a failed reading so.
    seen.slice_mut(s![..;9, ..;4]).fill(-99999.0);
    sds.slice_mut(s![..;9, ..;4]).fill(1e7);
    let fit = Completion::new().fit(Batch::new(&seen).unwrap().with_sds(&sds).unwrap()).unwrap();
    assert_eq!(fit.rank(), 2);
    assert!((fit.noise_sd().mean().unwrap() - 0.4).abs() < 0.02, "{}", fit.noise_sd());
}

#[test]
fn wild_cells_do_not_move_the_robust_fit() {
    for (seed, size) in [(6, 20.0), (7, 1e3), (8, 1e30)] {
        let rng = &mut rng(seed);
        let axes = normal((3, 30), rng);
        let (truth, span) = (normal((400, 3), rng).dot(&axes), Subspace::from_rows(&axes).unwrap());
        let clean = with_gaps(&(&truth + normal(truth.dim(), rng) * 0.3), 0.1, rng);
        let wild = clean.mapv(|value| {
            value + if rng.random_bool(0.01) { size * rng.random_range(-1.0..2.0) } else { 0.0 }
        });
        let angle = |fit: &subspaces::completion::CompletionFit| {
            fit.pca_at(3, false).unwrap().subspace().sin_theta(&span).unwrap()
        };
        let (plain, robust) = (
            Completion::new().fit(&clean).unwrap(),
            Completion::new().robust(true).fit(&wild).unwrap(),
        );
        assert_eq!(robust.rank(), 3, "{size}");
        assert!(
            angle(&robust) < 1.5 * angle(&plain),
            "{size}: {} and {}",
            angle(&robust),
            angle(&plain)
        );
        assert!(error(&robust, &clean, &truth) < 1.2 * error(&plain, &clean, &truth), "{size}");
        assert!(
            (robust.noise_sd().mean().unwrap() / 0.3 - 1.0).abs() < 0.1,
            "{size}: {}",
            robust.noise_sd()
        );
        assert!(angle(&Completion::new().fit(&wild).unwrap()) > 2.0 * angle(&plain), "{size}");
    }
}

#[test]
fn features_serve_rows_and_columns_that_have_no_cell() {
    let rng = &mut rng(9);
    let (people, films) = (normal((300, 2), rng), normal((150, 2), rng));
    let truth = people.dot(&films.t());
    let mut seen = with_gaps(&(&truth + normal(truth.dim(), rng) * 0.3), 0.8, rng);
    seen.slice_mut(s![..10, ..]).fill(f64::NAN);
    seen.slice_mut(s![.., ..10]).fill(f64::NAN);
    let (ages, bare) = (&people * 15.0 + 40.0, cells(&triplets(&seen)));
    let given = bare
        .clone()
        .with_row_features(0..300, &ages)
        .unwrap()
        .with_column_features(0..150, &films)
        .unwrap();
    let [fit, blind] = [given, bare].map(|cells| Completion::new().fit(&cells).unwrap());
    let [errors, blind] = [&fit, &blind].map(|fit| forecasts(fit, truth.dim()) - &truth);
    for part in [s![..10, ..], s![.., ..10]] {
        assert!(rms(errors.slice(part).to_owned()) < 0.25 * rms(blind.slice(part).to_owned()));
    }
    let newcomer = fit.row("new").unwrap().with_features(ages.row(3)).unwrap();
    assert_eq!(newcomer.predict(50), fit.predict(3, 50).unwrap());
}

#[test]
fn which_cells_a_row_has_says_what_its_values_are() {
    // People see only the films of their own kind, and one shared film that divides the kinds.
    let rng = &mut rng(10);
    let mut seen = Array2::from_shape_fn((600, 81), |(i, j)| match j {
        80 if i >= 100 => [-2.0, 2.0][i % 2],
        _ if j < 80 && i % 2 == j % 2 && rng.random_bool(0.3) => 0.0,
        _ => f64::NAN,
    });
    seen += &normal(seen.dim(), rng);
    let fit = Completion::new().fit(&cells(&triplets(&seen))).unwrap();
    let shared = forecasts(&fit, (100, 81)).index_axis_move(Axis(1), 80);
    assert!(rms(shared.indexed_iter().map(|(i, value)| value - [-2.0, 2.0][i % 2])) < 0.7);
}

#[test]
fn forecasts_stay_on_a_bounded_scale() {
    let stars = ratings(200, 60, 11).1.mapv(|value| (value + 3.0).round().clamp(1.0, 5.0));
    let fit = Completion::new().fit(&cells(&triplets(&stars))).unwrap();
    let all = forecasts(&fit, stars.dim());
    assert!(
        all.iter().all(|value| (1.0..=5.0).contains(value))
            && all.iter().any(|&value| value == 5.0)
    );
    let [low, high] = fit.predict("nobody", 0).unwrap().interval(0.999).unwrap();
    assert_eq!((low, high), (1.0, 5.0));
}

#[test]
fn the_bound_is_the_marginal_likelihood_of_independent_noise() {
    let noise = normal((2000, 4), &mut rng(12)) * ndarray::array![1.0, 10.0, 1e3, 1e-3];
    let exact: f64 = noise
        .var_axis(Axis(0), 0.0)
        .iter()
        .map(|v| -1000.0 * (std::f64::consts::TAU * v).ln() - 1000.0)
        .sum();
    let bound = Completion::new().rank(0).tolerance(1e-6).fit(&noise).unwrap().log_likelihood();
    // Each of the four means is integrated out, under a prior as wide as its column.
    let exact = exact - 4.0 * 2001_f64.ln() / 2.0;
    assert!((bound - exact).abs() < 0.1, "{bound} and {exact}");
}

#[test]
fn a_column_that_is_seen_only_in_high_rows_is_not_shifted() {
    let rng = &mut rng(13);
    let level = normal((300, 1), rng);
    let truth = level.dot(&(normal((1, 60), rng).abs() + 1.0));
    let mut seen = &truth + normal(truth.dim(), rng) * 0.2;
    let high: Vec<usize> = (0..300).filter(|&i| level[(i, 0)] > 1.0).collect();
    (0..300).filter(|i| !high.contains(i)).for_each(|i| seen[(i, 59)] = f64::NAN);
    let mut later = Completion::new().fit(seen.slice(s![.., ..59])).unwrap();
    later.update(&cells(&Vec::from_iter(high.iter().map(|&i| (i, 59, seen[(i, 59)]))))).unwrap();
    for fit in [Completion::new().fit(&seen).unwrap(), later] {
        assert!(error(&fit, &seen, &truth) < 0.3, "{}", error(&fit, &seen, &truth));
    }
}

#[test]
fn a_column_of_rare_ones_is_never_certain_and_a_positive_one_never_negative() {
    let rng = &mut rng(21);
    let mut table = normal((300, 1), rng).dot(&normal((1, 6), rng)) + normal((300, 6), rng) * 0.3;
    table.column_mut(0).mapv_inplace(|_| f64::from(rng.random_bool(0.08)));
    let hidden = table.column(2).to_owned();
    table.column_mut(1).assign(&(&hidden / hidden.std(0.0)).exp());
    let table = with_gaps(&table, 0.2, rng);
    for robust in [false, true] {
        let fit = Completion::new().robust(robust).fit(&table).unwrap();
        assert!((0.1..0.4).contains(&fit.noise_sd()[0]), "{}", fit.noise_sd());
        assert!(fit.fill(&table).unwrap().column(1).iter().all(|&value| value >= 0.0));
    }
}

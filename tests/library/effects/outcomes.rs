//! Ordered answers, loose trials, and targets that are rare, wild or tied.

use ndarray::Array1;
use rand::RngExt;
use rand_distr::{Beta, Binomial};
use subspaces::estimators::*;
use subspaces::models::{Family, Table};
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

fn fit(family: Family, data: &Made) -> RandomEffectsFit {
    RandomEffects::new().family(family).fit(&data.tasks()).unwrap()
}

#[test]
fn ordered_answers_give_their_cuts_and_chances() {
    let rng = &mut rng(1);
    let mut data = made(150, 15, &[1.0, 0.0], rng);
    data.y = outcomes(Family::Ordinal, &data.mean, rng);
    let fit = fit(Family::Ordinal, &data);
    let summary = fit.summary();
    let cuts = Array1::from(summary.cuts.clone()) - summary.effects[0].mean + 1.0;
    assert!(
        largest(&(cuts - ndarray::array![-3.0, -1.0, 1.0, 3.0])) < 0.3
            && (summary.effects[1].mean - 1.0).abs() < 0.1,
        "{summary}"
    );
    let chances = fit.chances(&data.x, &data.ids).unwrap();
    assert_close(&chances.dot(&Array1::ones(5)), &vec![1.0; 2250], 1e-9);
    assert_close(
        &chances.dot(&Array1::from(summary.values)),
        &fit.predict(&data.x, &data.ids).unwrap().to_vec(),
        1e-9,
    );
    assert!(message(fit.adapt([[0.0]], [7.0])).contains("one of the answers"));
    data.y.fill(3.0);
    assert!(
        message(RandomEffects::new().family(Family::Ordinal).fit(&data.tasks()))
            .contains("values of an ordinal target")
    );
}

#[test]
fn two_ordered_answers_are_yes_and_no() {
    let rng = &mut rng(2);
    let mut data = made(60, 12, &[1.0, 0.0], rng);
    data.y = outcomes(Family::Binary, &data.mean, rng);
    let [binary, ordinal] = [Family::Binary, Family::Ordinal]
        .map(|family| random_intercept(1).family(family).fit(&data.tasks()).unwrap());
    assert_close(
        &[ordinal.log_likelihood(), ordinal.mean()[1]],
        &[binary.log_likelihood(), binary.mean()[1]],
        1e-3,
    );
}

#[test]
fn trials_get_a_dispersion_only_if_their_chances_vary() {
    let rng = &mut rng(3);
    for dispersion in [0.0, 0.05] {
        let data = made(50, 12, &[0.5, 0.0], rng);
        let y = data.mean.mapv(|t| {
            let p = sigmoid(t - 1.0);
            let own = if dispersion > 0.0 {
                rng.sample(Beta::new(p / dispersion, (1.0 - p) / dispersion).unwrap())
            } else {
                p
            };
            rng.sample(Binomial::new(800, own).unwrap()) as f64
        });
        let table = |rows: &[usize]| {
            Table::new().number("x", each(rows, |i| data.x[(i, 0)])).trials(vec![800.0; rows.len()])
        };
        let (fit, found, rows) =
            split_fit(&RandomEffects::new().family(Family::Binary), &table, (&y, &data.ids), |i| {
                i % 3 > 0
            });
        let (summary, coverage) = (fit.summary(), covered(&found, &pick(&y, &rows)));
        assert!(
            (summary.dispersion.unwrap_or(0.0) - dispersion).abs() <= 0.2 * dispersion,
            "{summary}"
        );
        assert!(
            summary.curves.is_empty()
                && summary.warnings.is_empty()
                && (0.85..0.96).contains(&coverage),
            "{coverage}: {summary}"
        );
    }
}

#[test]
fn rare_chances_add_up_to_the_rows_own() {
    let rng = &mut rng(4);
    let mut data = made(200, 50, &[0.3, 0.0], rng);
    data.y = outcomes(Family::Binary, &(&data.mean * 0.5 - 6.2), rng);
    let fit = fit(Family::Binary, &data);
    for ids in [data.ids.clone(), vec![999; 10_000]] {
        let ratio = fit.predict(&data.x, ids).unwrap().sum() / data.y.sum();
        assert!((0.9..1.15).contains(&ratio), "{ratio}");
    }
}

#[test]
fn a_long_tail_does_not_shrink_a_slope() {
    let rng = &mut rng(5);
    for (family, level, slope) in [(Family::Binary, -2.0, 0.03), (Family::Count, 1.0, -0.02)] {
        let mut data = made(40, 15, &[0.3, 0.0], rng);
        data.x.mapv_inplace(|x| (4.0 + 2.5 * x).exp());
        data.y =
            outcomes(family, &(&data.x.column(0) * slope + level).mapv(|t: f64| t.max(-30.0)), rng);
        let summary = fit(family, &data).summary();
        assert!(
            (summary.effects[1].mean / slope - 1.0).abs() < 0.25 && summary.warnings.is_empty(),
            "{summary}"
        );
    }
}

#[test]
fn rounds_end_where_a_long_tail_keeps_the_sites_moving() {
    for seed in 0..8 {
        let rng = &mut rng(seed);
        let mut data = made(40, 15, &[0.3, 0.0], rng);
        data.x.mapv_inplace(|x| (4.0 + 2.5 * x).exp());
        data.y = outcomes(Family::Binary, &(&data.x.column(0) * 0.03 - 2.0), rng);
        let summary = fit(Family::Binary, &data).summary();
        assert!(summary.warnings.is_empty(), "{seed}: {summary}");
    }
}

#[test]
fn one_wild_count_moves_no_forecast() {
    let rng = &mut rng(6);
    let mut data = made(50, 10, &[0.5, 0.0], rng);
    data.y = outcomes(Family::Count, &(&data.mean / 2.0), rng);
    let forecasts = |fit: &RandomEffectsFit| fit.predict([[0.0]; 3], [3, 4, 999]).unwrap();
    let clean = forecasts(&fit(Family::Count, &data));
    data.y[33] = 999_999.0;
    let wild = fit(Family::Count, &data);
    assert!(largest(&(forecasts(&wild) / clean - 1.0)) < 0.15, "{}", wild.summary());
    assert_eq!(wild.outliers(&data.tasks()).unwrap()[0].row, 33);
}

#[test]
fn a_robust_scale_collapses_neither_on_wide_rows_nor_on_ties() {
    let rng = &mut rng(7);
    for draw in 0..15 {
        let mut wide = made(10, 6, &[1.0], rng);
        wide.x = normal((60, 30), rng);
        let mut tied = made(20, 10, &[0.0, 0.0], rng);
        tied.y =
            (&tied.y - &tied.mean).mapv(|noise| if rng.random_bool(0.7) { 0.0 } else { noise });
        let scales =
            [wide, tied].map(|data| fit(Family::Robust, &data).summary().noise_sd.unwrap());
        assert!(scales[0] > 0.4 && scales[1] > 0.1, "{draw}: {scales:?}");
    }
}

#[test]
fn robust_intervals_cover_the_noisy_tasks_too() {
    let rng = &mut rng(8);
    let data = made(200, 40, &[1.0], rng);
    let is_noisy = |i: usize| data.ids[i].is_multiple_of(4);
    let sizes = Array1::from_shape_fn(8000, |i| if is_noisy(i) { 8.0 } else { 1.0 });
    let y = outcomes(Family::Robust, &Array1::zeros(8000), rng) * sizes + &data.mean;
    let settings = RandomEffects::new().family(Family::Robust);
    let (_, found, rows) =
        split_fit(&settings, &|rows| Table::with_rows(rows.len()), (&y, &data.ids), |i| {
            i % 2 == 0 || !is_noisy(i)
        });
    let coverage = covered(&found, &pick(&y, &rows));
    assert!((0.87..0.94).contains(&coverage), "{coverage}");
}

#[test]
fn the_bounds_of_a_chance_are_honest_where_the_rows_say_little() {
    let rng = &mut rng(9);
    for (tasks, rows, sds, slope) in [(400, 1, [1.0, 0.0], 1.0), (60, 12, [1.0, 1.0], 5.0)] {
        let mut coverage = 0.0;
        for _ in 0..4 {
            let mut data = made(tasks, rows, &sds, rng);
            data.mean = &data.mean - 1.0 + &data.x.column(0) * (slope - 1.0);
            data.y = outcomes(Family::Binary, &data.mean, rng);
            coverage += covered(
                &fit(Family::Binary, &data).forecast(&data.x, &data.ids, 0.9).unwrap(),
                &data.mean.mapv(sigmoid),
            ) / 4.0;
        }
        assert!(coverage > 0.82, "{rows} rows: {coverage}");
    }
    let mut none = made(40, 20, &[1.0, 0.0], rng);
    none.y.fill(0.0);
    let found = fit(Family::Binary, &none).forecast([[0.0]; 2], [0, 999], 0.9).unwrap();
    assert!(largest(&found.upper) < 0.05, "{found:?}");
}

#[test]
fn a_forecast_without_an_exposure_is_refused_unless_a_rate_is_asked_for() {
    let rng = &mut rng(10);
    let data = made(20, 8, &[0.3], rng);
    let y = outcomes(Family::Count, &(&data.mean + 2.0), rng);
    let tasks = Tasks::from_table(&Table::new().exposures([400.0; 160]), y, &data.ids).unwrap();
    let fit = RandomEffects::new().family(Family::Count).fit(&tasks).unwrap();
    let predict = |table: Table| fit.predict(fit.encode(&table).unwrap(), [0]);
    assert!(message(predict(Table::with_rows(1))).contains("had exposures"));
    let rate = predict(Table::with_rows(1).rates()).unwrap()[0];
    assert_close(&predict(Table::new().exposures([400.0])).unwrap(), &[400.0 * rate], 1e-9);
}

//! Tests of effects, and the coverage of every kind of forecast.

use ndarray::{Array1, Axis};
use rand::RngExt;
use subspaces::estimators::*;
use subspaces::models::{Family, Table};
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

#[test]
fn a_balanced_design_gets_the_paired_and_the_two_sample_t_tests() {
    let rng = &mut rng(1);
    let mut data = made(6, 2, &[3.0], rng);
    data.x = ndarray::Array2::from_shape_fn((12, 2), |(i, j)| [i % 2, i / 6][j] as f64);
    let effects = random_intercept(2).reml(true).fit(&data.tasks()).unwrap().summary().effects;
    let pairs = data.y.to_shape((6, 2)).unwrap();
    let (differences, means) =
        (&pairs.column(1) - &pairs.column(0), pairs.mean_axis(Axis(1)).unwrap());
    let halves = means.to_shape((2, 3)).unwrap().var_axis(Axis(1), 1.0).sum();
    assert_close(
        &[1, 2].map(|j| effects[j].standard_error.unwrap()),
        &[(differences.var(1.0) / 6.0).sqrt(), (halves / 3.0).sqrt()],
        2e-3,
    );
    assert_close(&[1, 2].map(|j| effects[j].degrees_of_freedom.unwrap()), &[5.0, 4.0], 0.01);
    // On four degrees of freedom, the t distribution has a closed form.
    let t = (effects[2].mean / effects[2].standard_error.unwrap()).abs();
    assert_close(
        &[effects[2].p_value.unwrap()],
        &[1.0 - t * (6.0 + t * t) / (4.0 + t * t).powf(1.5)],
        2e-3,
    );
}

fn rejected(draws: usize, mut p_value: impl FnMut() -> f64) -> f64 {
    (0..draws).filter(|_| p_value() < 0.05).count() as f64 / draws as f64
}

#[test]
fn a_zero_slope_that_varies_over_fifteen_tasks_is_rejected_one_time_in_twenty() {
    let rng = &mut rng(2);
    let rate = rejected(600, || {
        let mut data = made(15, 12, &[1.0, 0.4, 0.0, 0.0, 0.0, 0.0, 0.0], rng);
        data.y -= &data.x.column(0);
        RandomEffects::new().fit(&data.tasks()).unwrap().summary().effects[1].p_value.unwrap()
    });
    assert!((0.03..=0.07).contains(&rate), "{rate}");
}

#[test]
fn a_treatment_of_twelve_items_without_effect_is_rejected_one_time_in_twenty() {
    let rng = &mut rng(3);
    let items = Vec::from_iter((0..180).map(|i| i % 12));
    let table = Table::new()
        .number("treated", each(&items, |item| (item % 2) as f64))
        .factor("item", &items);
    let rate = rejected(600, || {
        let data = made(15, 12, &[1.0], rng);
        let y = &data.y + normal(12, rng).select(Axis(0), &items) * 0.7;
        let fit =
            RandomEffects::new().fit(&Tasks::from_table(&table, y, &data.ids).unwrap()).unwrap();
        fit.summary().effects[1].p_value.unwrap()
    });
    assert!((0.03..=0.07).contains(&rate), "{rate}");
}

#[test]
fn a_robust_fits_intervals_of_the_means_cover() {
    let (rng, mut inside) = (&mut rng(4), 0);
    for _ in 0..100 {
        let mut data = made(15, 12, &[1.0, 0.0, 0.0, 0.0, 0.0], rng);
        data.y = outcomes(Family::Robust, &data.mean, rng);
        let effects = RandomEffects::new()
            .family(Family::Robust)
            .fit(&data.tasks())
            .unwrap()
            .summary()
            .effects;
        inside += effects
            .iter()
            .filter(|effect| effect.interval.is_some_and(|[low, high]| (low..high).contains(&1.0)))
            .count();
    }
    assert!((462..=490).contains(&inside), "{inside} of 500");
}

#[test]
fn the_likelihood_ratio_counts_parameters_and_refuses_fits_that_do_not_compare() {
    let data = made(20, 8, &[1.0, 0.0], &mut rng(5));
    let wider = data.with_column(normal(160, &mut rng(6))).with_column(normal(160, &mut rng(7)));
    let [small, large] =
        [(&data, 1), (&wider, 3)].map(|(data, d)| random_intercept(d).fit(&data.tasks()).unwrap());
    let test = small.compare(&large).unwrap();
    let gain = large.log_likelihood() - small.log_likelihood();
    // On two degrees of freedom, the chi-squared tail is an exponential.
    assert_close(
        &[test.statistic, test.degrees_of_freedom as f64, test.p_value],
        &[2.0 * gain, 2.0, (-gain).exp()],
        1e-9,
    );
    let [a, b] = [(&data, 1), (&wider, 3)]
        .map(|(data, d)| random_intercept(d).reml(true).fit(&data.tasks()).unwrap());
    assert!(message(a.compare(&b)).contains("same columns"));
    assert!(
        message(small.compare(&RandomEffects::new().fit(&data.tasks()).unwrap()))
            .contains("were fixed")
    );
}

/// The chance that a row's interval would hold its target, were a discrete target's steps smoothed out.
fn share_inside(fit: &RandomEffectsFit, (table, id): (&Table, usize), y: f64) -> f64 {
    let (x, family) = (fit.encode(table).unwrap(), fit.prior().family());
    if matches!(family, Family::Gaussian | Family::Robust) {
        return covered(&fit.forecast(&x, [id], 0.9).unwrap(), &ndarray::array![y]);
    }
    let chance = |value: f64| fit.log_density(&x, [value], [id]).unwrap()[0].exp();
    let below: f64 = (u32::from(family == Family::Ordinal)..y as u32)
        .map(|value| chance(f64::from(value)))
        .sum();
    (((below + chance(y)).min(0.95) - below.max(0.05)) / chance(y)).max(0.0)
}

#[test]
fn intervals_cover_for_known_and_new_tasks_and_levels_and_for_gaps_in_every_family() {
    const DRAWS: usize = 5;
    let rng = &mut rng(8);
    for family in FAMILIES {
        // A known task and level, a new task, a new level, both new, and a gap.
        let mut shares = [0.0; 5];
        for _ in 0..DRAWS {
            let (tasks, items) = (normal(400, rng) * 0.6, normal(400, rng) * 0.6);
            let mut row = |case: usize| {
                let [task, item] = [1, 2]
                    .map(|bit| rng.random_range(if case & bit > 0 { 40..400 } else { 0..40 }));
                let x: f64 = rng.sample(rand_distr::StandardNormal);
                let y =
                    outcomes(family, &ndarray::array![tasks[task] + items[item] + 0.7 * x], rng)[0];
                (task, item, if case == 4 { f64::NAN } else { x }, y)
            };
            let table = |rows: &[(usize, usize, f64, f64)]| {
                Table::new()
                    .number("x", Array1::from_iter(rows.iter().map(|row| row.2)))
                    .factor("item", rows.iter().map(|row| row.1))
            };
            let rows = Vec::from_iter((0..480).map(|_| row(0)));
            let known = Tasks::from_table(
                &table(&rows),
                Array1::from_iter(rows.iter().map(|row| row.3)),
                rows.iter().map(|row| row.0),
            );
            let fit = RandomEffects::new().family(family).fit(&known.unwrap()).unwrap();
            for case in (0..5).flat_map(|case| [case; 240]) {
                let new = row(case);
                shares[case] +=
                    share_inside(&fit, (&table(&[new]), new.0), new.3) / (240 * DRAWS) as f64;
            }
        }
        assert!(shares.iter().all(|share| (0.87..=0.94).contains(share)), "{family}: {shares:?}");
    }
}

#[test]
fn a_known_task_that_lacks_its_main_feature_is_covered() {
    let mut data = made(60, 15, &[1.0, 0.5], &mut rng(9));
    data.y.scaled_add(4.0, &data.x.column(0));
    let table = |rows: &[usize]| {
        Table::new()
            .number("x", each(rows, |i| if i % 15 < 10 { data.x[(i, 0)] } else { f64::NAN }))
    };
    let (_, found, rows) =
        split_fit(&RandomEffects::new(), &table, (&data.y, &data.ids), |i| i % 15 < 10);
    let (coverage, width) =
        (covered(&found, &pick(&data.y, &rows)), (&found.upper - &found.lower).mean().unwrap());
    // A slope of 5 and the noise give a standard deviation of 5.1.
    assert!(
        (0.87..=0.94).contains(&coverage) && (15.5..18.5).contains(&width),
        "{coverage}, {width}"
    );
}

#[test]
fn quantiles_and_densities_of_a_batch_agree_with_the_forecast() {
    let data = made(20, 8, &[1.0, 0.5], &mut rng(10));
    let fit = RandomEffects::new().fit(&data.tasks()).unwrap();
    let (found, quantiles) = (
        fit.forecast(&data.x, &data.ids, 0.8).unwrap(),
        fit.quantiles(&data.x, &data.ids, &[0.1, 0.9]).unwrap(),
    );
    assert_close(quantiles.t(), &[found.lower.to_vec(), found.upper.to_vec()].concat(), 1e-9);
    let grid = Array1::linspace(found.lower[0], found.upper[0], 401);
    let x = data.x.select(Axis(0), &[0; 401]);
    let mass =
        fit.log_density(x, &grid, [0; 401]).unwrap().exp().mean().unwrap() * (grid[400] - grid[0]);
    assert_close(&[mass], &[0.8], 2e-3);
    assert!(message(fit.quantiles(&data.x, &data.ids, &[0.5, 1.0])).contains("between 0 and 1"));
}

//! Yes/no targets, counts and heavy tails.

use ndarray::{Array1, Array2, Axis};
use rand::RngExt;
use rand_distr::{Binomial, Gamma, Poisson};
use subspaces::estimators::*;
use subspaces::models::Family;
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

fn log_factorial(k: f64) -> f64 {
    (2..=k as u64).map(|k| (k as f64).ln()).sum()
}

fn log_mass(family: Family, dispersion: f64, y: f64, predictor: f64) -> f64 {
    if family == Family::Binary {
        return sigmoid(if y == 1.0 { predictor } else { -predictor }).ln();
    }
    let (size, mean) = (1.0 / dispersion, predictor.exp());
    let ways: f64 = (0..y as u64).map(|k| (size + k as f64).ln()).sum::<f64>() - log_factorial(y);
    ways + y * (mean / (size + mean)).ln() + size * (size / (size + mean)).ln()
}

/// Targets of a family from the true means, which are shrunk to ordinary log odds and log counts.
fn targets(family: Family, mean: &Array1<f64>, rng: &mut Generator) -> Array1<f64> {
    mean.mapv(|mean| match family {
        Family::Binary => f64::from(rng.random_bool(sigmoid(mean - 1.0))),
        _ => {
            let rate = (mean / 2.0).exp() * rng.sample(Gamma::new(4.0, 0.25).unwrap());
            rng.sample(Poisson::new(rate).unwrap())
        }
    })
}

#[test]
fn the_likelihood_and_a_posterior_match_brute_force_quadrature() {
    let rng = &mut rng(1);
    for family in [Family::Binary, Family::Count] {
        let mut data = made(30, 12, &[1.2, 0.8], rng);
        data.y = targets(family, &data.mean, rng);
        let tasks = data.tasks();
        let fit = RandomEffects::new()
            .family(family)
            .rank(2)
            .spread(Spread::None)
            .guard(false)
            .fit(&tasks)
            .unwrap();
        let (mean, factor, dispersion) =
            (fit.mean(), fit.prior().loadings(), fit.summary().dispersion.unwrap_or(0.0));
        let axis = Array1::<f64>::linspace(-6.0, 6.0, 61);
        let nodes: Vec<(f64, Array1<f64>)> =
            (axis.iter().flat_map(|&a| axis.iter().map(move |&b| ndarray::array![a, b])))
                .map(|t: Array1<f64>| {
                    (
                        (-t.dot(&t) / 2.0).exp() * 0.04 / std::f64::consts::TAU,
                        &mean + factor.dot(&t.slice(ndarray::s![..factor.ncols()])),
                    )
                })
                .collect();
        let mut exact = 0.0;
        for task in tasks.iter() {
            let rows = || task.x().into_iter().zip(task.y());
            let weigh = |(weight, b): &(f64, Array1<f64>)| {
                weight
                    * rows()
                        .map(|(x, &y)| log_mass(family, dispersion, y, b[0] + b[1] * x))
                        .sum::<f64>()
                        .exp()
            };
            let weights: Vec<f64> = nodes.iter().map(weigh).collect();
            let total: f64 = weights.iter().sum();
            let average = |of: &dyn Fn(&Array1<f64>) -> f64| {
                nodes.iter().zip(&weights).map(|(node, weight)| weight * of(&node.1)).sum::<f64>()
                    / total
            };
            let model = fit.task(task.id()).unwrap();
            assert!(
                (model.intercept() - average(&|b| b[0])).abs() < 0.01
                    && (model.slopes()[0] - average(&|b| b[1])).abs() < 0.01
            );
            let mass = average(&|b| log_mass(family, dispersion, 1.0, b[0] + b[1]).exp());
            assert!(
                (model.log_density([[1.0]], [1.0]).unwrap()[0] - mass.ln()).abs() < 0.03,
                "{family}"
            );
            let expected = average(&|b| {
                if family == Family::Binary { sigmoid(b[0] + b[1]) } else { (b[0] + b[1]).exp() }
            });
            assert_close(&model.predict([[1.0]]).unwrap(), &[expected], 0.01);
            exact += total.ln();
        }
        assert!(
            (fit.log_likelihood() - exact).abs() < 0.3,
            "{family}: {} and {exact}",
            fit.log_likelihood()
        );
    }
}

#[test]
fn a_counts_interval_is_that_of_its_own_probabilities() {
    let rng = &mut rng(2);
    let mut data = made(300, 8, &[1.5, 0.0], rng);
    data.y = targets(Family::Count, &(&data.mean + 3.0), rng);
    let fit = random_intercept(1).family(Family::Count).fit(&data.tasks()).unwrap();
    for model in
        [fit.task(0).unwrap(), fit.task(1).unwrap(), fit.adapt([[0.0; 1]; 0], [0.0; 0]).unwrap()]
    {
        let masses = model
            .log_density(Array2::<f64>::zeros((600, 1)), Array1::range(0.0, 600.0, 1.0))
            .unwrap()
            .exp();
        let (found, below) = (model.forecast([[0.0]], 0.9).unwrap(), |k: f64| {
            masses.iter().take(k as usize).sum::<f64>()
        });
        assert_close(
            &[masses.sum(), masses.dot(&Array1::range(0.0, 600.0, 1.0))],
            &[1.0, found.mean[0]],
            2e-3,
        );
        assert!(below(found.lower[0]) < 0.052 && below(found.lower[0] + 1.0) > 0.048, "{found:?}");
        assert!(below(found.upper[0]) < 0.953 && below(found.upper[0] + 1.0) > 0.947, "{found:?}");
    }
}

#[test]
fn the_subspace_is_recovered_as_tasks_grow() {
    let rng = &mut rng(3);
    for (family, signal) in [(Family::Binary, 2.5), (Family::Count, 0.7), (Family::Robust, 1.0)] {
        let population = population(10, 2, rng).family(family).signal_sd(signal);
        let [few, many] = [40, 640].map(|tasks| {
            let fit = RandomEffects::new()
                .family(family)
                .rank(2)
                .spread(Spread::None)
                .guard(false)
                .fit(&draw(&population, tasks, 15, rng).tasks)
                .unwrap();
            assert!(fit.report().converged());
            fit.subspace().sin_theta(population.subspace()).unwrap()
        });
        assert!(many < 0.15 && many < few / 2.0, "{family}: {few}, then {many}");
    }
}

#[test]
fn few_shot_classification_beats_each_task_alone_and_is_calibrated() {
    let rng = &mut rng(4);
    let population = population(12, 2, rng).family(Family::Binary).signal_sd(3.0);
    let fit = RandomEffects::new()
        .family(Family::Binary)
        .fit(&draw(&population, 250, 20, rng).tasks)
        .unwrap();
    let new = draw(&population, 100, 40, rng).tasks;
    let score = evaluate(&fit, &new, 10).unwrap();
    // Alone: a logistic regression with its weak prior, on the same ten rows.
    let alone = |task: subspaces::models::Task<'_>| {
        let shown: Vec<usize> = (0..40).step_by(4).collect();
        let own = Tasks::from_rows(
            task.x().select(Axis(0), &shown),
            task.y().select(Axis(0), &shown),
            [0; 10],
        )
        .unwrap();
        let model = Pooled::new().family(Family::Binary).fit(&own).unwrap();
        let chances = model.model().predict(task.x()).unwrap();
        (0..40).filter(|i| i % 4 > 0).map(|i| (chances[i] - task.y()[i]).powi(2)).sum::<f64>()
    };
    let alone = (new.iter().map(alone).sum::<f64>() / 3000.0).sqrt();
    assert!(
        fit.rank() == 2 && score.log_loss < Some(0.55) && score.rmse < 0.9 * alone,
        "{alone}, {score:?}"
    );
    assert!(score.coverage90.is_none() && score.calibration.len() == 10);
    assert!(
        score.calibration.iter().all(|bin| (bin.predicted - bin.observed).abs() < 0.09),
        "{:?}",
        score.calibration
    );
}

#[test]
fn trials_and_weights_equal_repeated_rows() {
    let rng = &mut rng(5);
    let data = made(40, 4, &[1.0, 0.0], rng);
    let successes =
        data.mean.mapv(|mean| rng.sample(Binomial::new(5, sigmoid(mean - 1.0)).unwrap()) as f64);
    let (settings, repeated) =
        (random_intercept(1).family(Family::Binary), Vec::from_iter((0..800).map(|i| i / 5)));
    let fit = |x: Batch<'_>, y: Array1<f64>, rows: &[usize]| {
        settings.fit(&Tasks::from_rows(x, y, rows.iter().map(|&i| data.ids[i])).unwrap()).unwrap()
    };
    let (x, y) = (
        data.x.select(Axis(0), &repeated),
        Array1::from_shape_fn(800, |i| f64::from(((i % 5) as f64) < successes[i / 5])),
    );
    let long = fit(Batch::new(&x).unwrap(), y, &repeated);
    let short = fit(
        Batch::new(&data.x).unwrap().with_trials(&[5.0; 160]).unwrap(),
        successes.clone(),
        &Vec::from_iter(0..160),
    );
    let both = Vec::from_iter((0..320).map(|i| i / 2));
    let weights = Array1::from_shape_fn(320, |i| {
        if i % 2 == 0 { 5.0 - successes[i / 2] } else { successes[i / 2] }
    });
    let x = data.x.select(Axis(0), &both);
    let weighted = fit(
        Batch::new(&x).unwrap().with_weights(&weights).unwrap(),
        Array1::from_shape_fn(320, |i| (i % 2) as f64),
        &both,
    );
    for other in [&short, &weighted] {
        assert_close(
            &other.predict(&data.x, &data.ids).unwrap(),
            &long.predict(&data.x, &data.ids).unwrap().to_vec(),
            0.01,
        );
    }
    let ten = short
        .forecast(Batch::new(&[[0.0]]).unwrap().with_trials(&[10.0]).unwrap(), [3], 0.9)
        .unwrap();
    assert_close(&ten.mean, &[10.0 * short.predict([[0.0]], [3]).unwrap()[0]], 1e-12);
    assert!(ten.lower[0] < ten.mean[0] && ten.upper[0] <= 10.0 && ten.upper[0].fract() == 0.0);
    assert!(message(short.adapt([[0.0]], [1.0])).contains("had exposures or trials"));
}

#[test]
fn the_dispersion_is_found_down_to_poisson_and_up_to_counts_in_the_millions() {
    let rng = &mut rng(6);
    for (dispersion, level) in [(0.0, 1.0), (0.5, 1.0), (0.0, 3e6), (0.01, 3e6)] {
        let data = made(80, 15, &[1.0, 0.0], rng);
        let exposures = normal(1200, rng).exp();
        let means = (&data.mean / 2.0).exp() * &exposures * level;
        let y = means.mapv(|mean| {
            let rate = if dispersion > 0.0 {
                rng.sample(Gamma::new(1.0 / dispersion, dispersion).unwrap())
            } else {
                1.0
            };
            rng.sample(Poisson::new(mean * rate).unwrap())
        });
        let x = Batch::new(&data.x).unwrap().with_exposures(&exposures).unwrap();
        let fit = RandomEffects::new()
            .family(Family::Count)
            .fit(&Tasks::from_rows(x, &y, &data.ids).unwrap())
            .unwrap();
        let found = fit.summary().dispersion.unwrap();
        assert!(
            fit.report().converged()
                && (found - dispersion).abs() <= 0.25 * dispersion + 0.02 / level,
            "{dispersion}: {found}"
        );
        let coverage = covered(&fit.forecast(x, &data.ids, 0.9).unwrap(), &y);
        assert!(
            (fit.mean()[1] - 0.5).abs() < 0.06 && (0.88..0.99).contains(&coverage),
            "{fit:?}: {coverage}"
        );
    }
}

#[test]
fn degenerate_targets_give_finite_sensible_chances() {
    let rng = &mut rng(7);
    let data = made(40, 25, &[1.0, 0.0], rng);
    let fit = |family, y: Array1<f64>| {
        let fit = RandomEffects::new()
            .family(family)
            .fit(&Tasks::from_rows(&data.x, y, &data.ids).unwrap())
            .unwrap();
        assert!(fit.report().converged(), "{fit:?}");
        (
            fit.forecast([[-1.0], [1.0], [0.0]], [0, 1, 999], 0.9).unwrap().mean,
            fit.summary().warnings,
        )
    };
    let (chances, warnings) = fit(Family::Binary, data.x.column(0).mapv(|x| f64::from(x > 0.0)));
    assert!(
        chances[0] < 0.01
            && chances[1] > 0.99
            && warnings.contains(&Warning::Separation(vec!["x0".into()])),
        "{chances}"
    );
    let chances = fit(Family::Binary, data.ids.iter().map(|id| (id % 2) as f64).collect()).0;
    assert!(chances[0] < 0.05 && chances[1] > 0.95 && (chances[2] - 0.5).abs() < 0.1, "{chances}");
    let chances =
        fit(Family::Binary, Array1::from_shape_fn(1000, |_| f64::from(rng.random_bool(0.01)))).0;
    assert!((0.003..0.03).contains(&chances[2]), "{chances}");
    for family in [Family::Binary, Family::Count] {
        assert!(fit(family, Array1::zeros(1000)).0.iter().all(|mean| (0.0..0.005).contains(mean)));
    }
}

#[test]
fn a_new_tasks_expected_count_stays_near_the_data_when_most_tasks_are_all_zeros() {
    let rng = &mut rng(13);
    let y = Array1::from_shape_fn(1000, |i| {
        if i < 300 { rng.sample(Poisson::new(5.0).unwrap()) } else { 0.0 }
    });
    let tasks = Tasks::from_rows([[0.0; 0]; 1000], y, (0..1000).map(|i| i / 10)).unwrap();
    let found = RandomEffects::new()
        .family(Family::Count)
        .fit(&tasks)
        .unwrap()
        .predict([[0.0; 0]; 2], [0, 999])
        .unwrap();
    // The mean of all counts is 1.5.
    assert!((3.0..7.0).contains(&found[0]) && (0.75..4.0).contains(&found[1]), "{found}");
}

#[test]
fn rows_of_any_size_give_an_answer_or_an_error() {
    let rng = &mut rng(12);
    for family in [Family::Binary, Family::Count, Family::Robust] {
        let fit = RandomEffects::new()
            .family(family)
            .fit(&draw(&population(2, 1, rng).family(family), 20, 10, rng).tasks)
            .unwrap();
        for size in [1e2f64, 1e5, 1e30, -1e100] {
            let x = [[size, 1.0], [1.0, 1.0], [size, size]];
            let found = fit.adapt(x, [1.0, 0.0, 0.0]).and_then(|model| model.forecast(x, 0.9));
            assert!(
                found
                    .as_ref()
                    .map_or(size.abs() > 1e2 || family == Family::Count, |found| found.lower[1]
                        <= found.upper[1]),
                "{family}, {size}: {found:?}"
            );
        }
    }
}

#[test]
fn a_target_that_does_not_suit_is_refused_at_its_row() {
    let fit = |family, x: Batch<'_>, y: [f64; 3]| {
        RandomEffects::new().family(family).fit(&Tasks::from_rows(x, y, ["b", "a", "b"]).unwrap())
    };
    let x = Batch::new(&[[1.0], [2.0], [3.0]]).unwrap();
    assert!(
        message(fit(Family::Binary, x, [0.0, 2.0, 1.0]))
            .contains("2e0 at row 1, column 0; must be 0 or 1")
    );
    assert!(message(fit(Family::Count, x, [0.0, 1.0, -1.0])).contains("at row 2"));
    assert!(message(fit(Family::Count, x, [0.0, 1.5, 0.5])).contains("at row 1"));
    assert!(
        message(fit(Family::Binary, x.with_trials(&[3.0; 3]).unwrap(), [0.0, 3.0, 4.0]))
            .contains("at row 2")
    );
    assert!(
        message(fit(Family::Gaussian, x.with_exposures(&[3.0; 3]).unwrap(), [0.0; 3]))
            .contains("only counts")
    );
    assert!(
        message(x.with_exposures(&[1.0, 0.0, 1.0])).contains("at row 1")
            && message(x.with_trials(&[1.0, 1.0, 0.5])).contains("at row 2")
    );
    assert!(
        message(fit(Family::Binary, x, [0.0, 1.0, 1.0]).unwrap().adapt(x, [0.0, 0.5, 1.0]))
            .contains("at row 1")
    );
}

#[test]
fn a_table_of_frequencies_gets_the_default_fit_of_its_rows() {
    // In each of four tasks, three cells of 100 answers have about 30, 50 and 70 yeses.
    let (x, y) = (
        Array2::from_shape_fn((24, 1), |(i, _)| (i / 2 % 3) as f64),
        Array1::from_shape_fn(24, |i| (i % 2) as f64),
    );
    let yeses = |i: usize| 27.0 + 20.0 * x[(i, 0)] + 2.0 * (i / 6) as f64;
    let weights =
        Array1::from_shape_fn(24, |i| if i % 2 == 1 { yeses(i) } else { 100.0 - yeses(i) });
    let ids = Vec::from_iter((0..24).map(|i| i / 6));
    let tasks = Tasks::from_rows(Batch::new(&x).unwrap().with_weights(&weights).unwrap(), &y, &ids)
        .unwrap();
    for family in [Family::Binary, Family::Ordinal] {
        let fit = RandomEffects::new().family(family).fit(&tasks).unwrap();
        let errors = fit.predict(&x, &ids).unwrap() - Array1::from_shape_fn(24, yeses) / 100.0;
        assert!(largest(&errors) < 0.04 && fit.outliers(&tasks).unwrap().is_empty(), "{errors}");
    }
}

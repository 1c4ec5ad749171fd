//! The fit of groupings beside the tasks.

use ndarray::{Array1, Array2, Axis};
use rand::RngExt;
use subspaces::estimators::*;
use subspaces::models::{Family, Table};
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

/// Adds the effects of random levels. Returns each row's level, and each level's effect.
fn cross(
    data: &mut Made,
    levels: usize,
    sd: f64,
    rng: &mut Generator,
) -> (Vec<usize>, Array1<f64>) {
    let (rows, effects) = (
        Vec::from_iter(data.ids.iter().map(|_| rng.random_range(0..levels))),
        normal(levels, rng) * sd,
    );
    let added: Array1<f64> = rows.iter().map(|&level| effects[level]).collect();
    data.y += &added;
    data.mean += &added;
    (rows, effects)
}

fn tasks_with(data: &Made, levels: &[usize]) -> Tasks {
    Tasks::from_rows(Batch::new(&data.x).unwrap().with_levels(levels).unwrap(), &data.y, &data.ids)
        .unwrap()
}

#[test]
fn effects_means_and_errors_are_those_of_the_exact_crossed_model() {
    let rng = &mut rng(1);
    let mut data = made(12, 10, &[1.0, 0.0], rng);
    let (levels, _) = cross(&mut data, 10, 1.0, rng);
    // The one feature belongs to the level, which is the slowest case for backfitting.
    let own = normal(10, rng);
    data.y -= &data.x.column(0);
    data.x = Array2::from_shape_fn((120, 1), |(i, _)| own[levels[i]]);
    let fit = random_intercept(1).fit(&tasks_with(&data, &levels)).unwrap();
    let summary = fit.summary();
    let (task, level) =
        (summary.effects[0].task_sd.unwrap().powi(2), summary.factor.as_ref().unwrap().sd.powi(2));
    let covariance = Array2::from_shape_fn((120, 120), |(a, b)| {
        task * f64::from(data.ids[a] == data.ids[b])
            + level * f64::from(levels[a] == levels[b])
            + fit.noise_variance() * f64::from(a == b)
    });
    let (z, precision) = (
        Array2::from_shape_fn((120, 2), |(i, j)| if j == 0 { 1.0 } else { data.x[(i, 0)] }),
        inverse(&covariance),
    );
    let errors = inverse(&z.t().dot(&precision).dot(&z));
    let mean = errors.dot(&z.t().dot(&precision.dot(&data.y)));
    let (residual, found) = (&data.y - &z.dot(&mean), fit.prior().level_effects());
    let pulls = precision.dot(&residual);
    assert_close(&fit.mean(), &mean.to_vec(), 5e-3);
    for (l, effect) in found.iter().enumerate() {
        assert_close(
            &[effect.mean],
            &[level * (0..120).filter(|&i| levels[i] == l).map(|i| pulls[i]).sum::<f64>()],
            5e-3,
        );
    }
    (0..2).for_each(|j| {
        assert!(
            (summary.effects[j].standard_error.unwrap() / errors[(j, j)].sqrt() - 1.0).abs() < 1e-3
        )
    });
    let shortfall = log_normal_density(&residual, &covariance) - fit.log_likelihood();
    assert!(shortfall.abs() < 1e-3, "{shortfall}");
}

#[test]
fn every_family_gains_from_a_factor_and_finds_its_variance() {
    let rng = &mut rng(2);
    for family in [Family::Gaussian, Family::Binary, Family::Count, Family::Robust] {
        let mut data = made(150, 30, &[0.7, 0.0], rng);
        let (levels, effects) = cross(&mut data, 80, 0.8, rng);
        match family {
            Family::Binary => {
                data.y = data
                    .mean
                    .mapv(|mean| f64::from(rng.random_bool(1.0 / (1.0 + (1.0 - mean).exp()))))
            }
            Family::Count => {
                data.y = data
                    .mean
                    .mapv(|mean| rng.sample(rand_distr::Poisson::new((mean - 1.0).exp()).unwrap()))
            }
            _ => {}
        }
        let (tasks, settings) = (tasks_with(&data, &levels), RandomEffects::new().family(family));
        let (training, new) =
            (tasks.filter(|j| j < 120).unwrap(), tasks.filter(|j| j >= 120).unwrap());
        let fit = settings.fit(&training).unwrap();
        let sd = fit.summary().factor.unwrap().sd;
        assert!(
            fit.report().converged() && (sd / effects.std(0.0) - 1.0).abs() < 0.15,
            "{family}: {sd}"
        );
        let without = settings.fit(&data.tasks().filter(|j| j < 120).unwrap()).unwrap();
        let [with, without] =
            [fit, without].map(|fit| evaluate(&fit, &new, 8).unwrap().log_loss.unwrap());
        assert!(with < without - 0.02, "{family}: {with} and {without}");
    }
}

#[test]
fn a_factor_with_no_effect_costs_under_one_percent() {
    let rng = &mut rng(3);
    let mut data = made(150, 20, &[1.0, 0.5], rng);
    let levels = cross(&mut data, 300, 0.0, rng).0;
    let [with, without] = [tasks_with(&data, &levels), data.tasks()].map(|tasks| {
        CrossValidation::new().folds(3).run(&RandomEffects::new(), &tasks).unwrap().score.rmse
    });
    assert!(with < 1.01 * without, "{with} and {without}");
}

/// Balanced nested groups have their maximum likelihood in closed form, from three sums of squares.
#[test]
fn nested_groups_get_their_exact_likelihood_whichever_of_them_are_the_tasks() {
    let (outer, inner, rows) = (12, 3, 2);
    let (rng, n) = (&mut rng(5), outer * inner * rows);
    let [schools, classes] =
        [inner * rows, rows].map(|size| Vec::from_iter((0..n).map(|i| i / size)));
    for [school_sd, class_sd] in [[3.0, 3.0], [2.0, 1.0], [1e3, 2.0], [2e3, 1e3]] {
        let (school, class) =
            (normal(outer, rng) * school_sd, normal(outer * inner, rng) * class_sd);
        let y = normal(n, rng) + school.select(Axis(0), &schools) + class.select(Axis(0), &classes);
        let within = |size: usize| -> f64 {
            y.exact_chunks(size).into_iter().map(|group| group.var(0.0) * size as f64).sum()
        };
        let squares =
            [within(rows), within(inner * rows) - within(rows), within(n) - within(inner * rows)];
        let counts = [n - outer * inner, outer * (inner - 1), outer].map(|count| count as f64);
        let [noise, middle, top] = [0, 1, 2].map(|k| squares[k] / counts[k]);
        let expected =
            [(top - middle) / (inner * rows) as f64, (middle - noise) / rows as f64, noise];
        let logs = counts[0] * noise.ln() + counts[1] * middle.ln() + counts[2] * top.ln();
        let likelihood = -(logs + n as f64 * (1.0 + std::f64::consts::TAU.ln())) / 2.0;
        for (ids, levels, order) in
            [(&schools, &classes, [0, 1, 2]), (&classes, &schools, [1, 0, 2])]
        {
            let x = Array2::<f64>::zeros((n, 0));
            let tasks =
                Tasks::from_rows(Batch::new(&x).unwrap().with_levels(levels).unwrap(), &y, ids);
            let fit = random_intercept(0).fit(&tasks.unwrap()).unwrap();
            let summary = fit.summary();
            let sds = [
                summary.effects[0].task_sd,
                summary.factor.as_ref().map(|factor| factor.sd),
                summary.noise_sd,
            ];
            let ratios = [0, 1, 2].map(|k| sds[k].unwrap().powi(2) / expected[order[k]]);
            assert!(fit.report().converged(), "{summary}");
            assert_close(&ratios, &[1.0; 3], 0.01);
            assert!((fit.log_likelihood() - likelihood).abs() < 1e-3, "{likelihood}: {summary}");
            let error = summary.effects[0].standard_error.unwrap() / (top / n as f64).sqrt();
            assert!((error - 1.0).abs() < 0.01, "{error}: {summary}");
        }
    }
}

/// Two treatments for every subject: the likeliest noise is what the paired differences leave.
#[test]
fn a_factor_of_two_levels_settles_where_tasks_lie_far_apart() {
    let rng = &mut rng(6);
    let mut data = made(100, 2, &[1e3], rng);
    let levels = Vec::from_iter((0..200).map(|i| i % 2));
    data.y += &Array1::from_shape_fn(200, |i| 50.0 * levels[i] as f64);
    let differences = Array1::from_shape_fn(100, |j| data.y[2 * j + 1] - data.y[2 * j]);
    let fit = random_intercept(0).fit(&tasks_with(&data, &levels)).unwrap();
    let effects = fit.prior().level_effects();
    assert!(fit.report().converged(), "{}", fit.summary());
    assert_close(&[effects[1].mean - effects[0].mean], &[differences.mean().unwrap()], 1e-3);
    assert_close(&[fit.noise_variance()], &[differences.var(1.0) / 2.0], 0.03);
}

#[test]
fn a_factor_that_is_the_task_itself_or_past_the_limit_is_refused() {
    let data = made(100, 40, &[1.0], &mut rng(5));
    assert!(
        message(RandomEffects::new().fit(&tasks_with(&data, &data.ids)))
            .contains("just as the tasks do")
    );
    assert!(
        message(RandomEffects::new().fit(&tasks_with(&data, &[1 << 24; 4000])))
            .contains("below 2^24")
    );
}

#[test]
fn three_groupings_with_a_slope_have_the_restricted_likelihood_of_their_covariance() {
    let rng = &mut rng(7);
    let mut data = made(15, 8, &[1.0, 0.0], rng);
    let [items, days] = [6, 9].map(|levels| cross(&mut data, levels, 1.5, rng).0);
    let (x, slopes) = (data.x.column(0).to_owned(), normal(6, rng));
    data.y += &(slopes.select(Axis(0), &items) * &x);
    let table = data.table().factor("item", &items).factor("day", &days);
    let tasks = Tasks::from_table(&table, &data.y, &data.ids).unwrap();
    let fit = random_intercept(1).slope("item", "x0").reml(true).fit(&tasks).unwrap();
    let summary = fit.summary();
    let ([item, day], task) =
        ([&summary.groupings[0], &summary.groupings[1]], summary.effects[0].task_sd.unwrap());
    let z = ndarray::stack![Axis(1), Array1::ones(120), x];
    let likelihood = |correlation: f64| {
        let (sd, slope) = (item.sd, item.slopes[0].1);
        let covariance = Array2::from_shape_fn((120, 120), |(a, b)| {
            let of_item =
                sd * sd + correlation * sd * slope * (x[a] + x[b]) + slope * slope * x[a] * x[b];
            task * task * f64::from(data.ids[a] == data.ids[b])
                + of_item * f64::from(items[a] == items[b])
                + day.sd * day.sd * f64::from(days[a] == days[b])
                + fit.noise_variance() * f64::from(a == b)
        });
        let information = z.t().dot(&inverse(&covariance)).dot(&z);
        log_normal_density(&(&data.y - z.dot(&fit.mean())), &covariance)
            - inverted(&information).1 / 2.0
            + std::f64::consts::TAU.ln()
    };
    // The summary leaves out the correlation, so two parabolas find the best one.
    let vertex = |at: f64, step: f64| {
        let [low, here, high] = [-step, 0.0, step].map(|by| likelihood(at + by));
        (at + step * (low - high) / (2.0 * (low + high) - 4.0 * here)).clamp(-0.9, 0.9)
    };
    let best = likelihood(vertex(vertex(0.0, 0.5), 0.05));
    assert!(
        summary.is_restricted && (fit.log_likelihood() - best).abs() < 0.01,
        "{best}: {summary}"
    );
}

#[test]
fn a_copied_grouping_and_a_slope_of_an_unknown_column_are_refused_by_name() {
    let data = made(10, 6, &[1.0, 0.0], &mut rng(8));
    let table = || data.table().factor("item", (0..60).map(|i| i % 4));
    let refusal = |settings: RandomEffects, table: Table| {
        message(settings.fit(&Tasks::from_table(&table, &data.y, &data.ids).unwrap()))
    };
    let copy = refusal(RandomEffects::new(), table().factor("code", (0..60).map(|i| 10 - i % 4)));
    assert!(copy.contains("\"code\"") && copy.contains("\"item\""), "{copy}");
    assert!(refusal(RandomEffects::new().slope("item", "price"), table()).contains("\"price\""));
    assert!(refusal(RandomEffects::new().slope("shop", "x0"), table()).contains("\"shop\""));
}

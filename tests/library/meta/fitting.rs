//! Behaviour that the estimators share, and their accumulators.

use std::ops::ControlFlow;

use approx::assert_abs_diff_eq;
use ndarray::{Array1, Array2, Axis, array, s};
use proptest::prelude::{any, proptest};
use subspaces::Error;
use subspaces::control::{Control, MergeQuality, Termination};
use subspaces::estimators::*;
use subspaces::prelude::*;

use crate::common::*;

#[test]
fn an_exact_landscape_fit_has_converged() {
    let rng = &mut rng(0);
    // With one feature, the search can begin at the answer.
    for (d, tasks) in (1..=4).flat_map(|d| (1..=40).map(move |tasks| (d, tasks))) {
        let (x, direction) = (normal((8 * tasks, d), rng), normal(d, rng));
        let (sizes, ids) = (normal(tasks, rng), (0..8 * tasks).map(|i| i / 8));
        let y = x.dot(&direction) * ids.clone().map(|j| sizes[j]).collect::<Array1<f64>>();
        let fit = Landscape::new(1).fit(&Tasks::from_rows(&x, &y, ids).unwrap()).unwrap();
        let report = fit.report();
        assert!(report.converged() && report.objective < 1e-20, "{d} x {tasks}: {report:?}");
    }
}

#[test]
fn the_landscape_stays_bounded_from_every_start() {
    use subspaces::models::{GaussianTasks, TaskSizes};
    // Left alone, many of these searches run away, with slopes of 70 to 6000.
    for (tasks, rows, noise, seed) in [(20, 8, 0.5, 0), (10, 6, 0.0, 0), (10, 6, 0.0, 1)] {
        let rng = &mut rng(seed);
        let population = GaussianTasks::new(Subspace::random(10, 2, rng).unwrap()).noise_sd(noise);
        let sample = population.sample(TaskSizes::Equal { tasks, rows }, rng).unwrap();
        for seed in 1..=12 {
            let fit = Landscape::new(2).start(Start::Random { seed }).fit(&sample.tasks).unwrap();
            let slopes = fit.factors().u().dot(&fit.factors().v().t());
            assert!(slopes.iter().all(|slope| slope.abs() < 3.0) && fit.report().converged());
            assert!(fit.subspace().sin_theta(&sample.subspace).unwrap() < 1e-6 + noise / 2.0);
        }
    }
}

#[test]
fn whitening_repairs_unequal_variances() {
    let x = normal((20_000, 2), &mut rng(1)) * array![1.0, 3.0];
    let tasks = Tasks::from_rows(&x, x.column(0), vec![0; 20_000]).unwrap();
    let error = |whiten| {
        MethodOfMoments::new(1)
            .whiten(whiten)
            .fit(&tasks)
            .unwrap()
            .subspace()
            .sin_theta(&span(&[[1.0, 0.0]]))
            .unwrap()
    };
    assert!(error(false) > 0.99 && error(true) < 0.05);
}

#[test]
fn intercepts_and_extreme_units_leave_predictions_as_they_were() {
    let rng = &mut rng(2);
    let (x, y, ids) = table(&draw(&population(5, 2, rng).noise_sd(0.1), 30, 12, rng));
    let offsets: ndarray::Array1<f64> = ids.iter().map(|&id| 10.0 * id as f64).collect();
    for estimator in [
        MethodOfMoments::new(2).intercept(true).boxed(),
        CrossMoments::new(2).intercept(true).whiten(true).boxed(),
        Landscape::new(2).intercept(true).boxed(),
    ] {
        let predict = |x: Array2<f64>, y: ndarray::Array1<f64>| {
            let fit = estimator.fit(&Tasks::from_rows(&x, &y, &ids).unwrap()).unwrap();
            fit.adapt(x.slice(s![12..20, ..]), y.slice(s![12..20]))
                .unwrap()
                .predict(x.slice(s![20..24, ..]))
                .unwrap()
        };
        let expected = predict(x.clone(), y.clone()).to_vec();
        assert_close(&(predict(&x + 100.0, &y + &offsets) - 10.0), &expected, 1e-4);
        for (x_unit, y_unit) in [(1e-150, 1e-150), (1e90, 1e-90), (1e-90, 1e60)] {
            assert_close(&(predict(&x * x_unit, &y * y_unit) / y_unit), &expected, 1e-4);
        }
    }
}

#[test]
fn a_cancelled_or_cut_short_fit_says_so_and_keeps_its_best_point() {
    let rng = &mut rng(3);
    let tasks = draw(&population(10, 2, rng), 40, 10, rng).tasks;
    let (settings, mut seen) = (Landscape::new(2).start(Start::Random { seed: 1 }), Vec::new());
    let mut control = Control::new().on_progress(|progress| {
        seen.extend(progress.objective);
        if progress.done < 5 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    let report = *settings.fit_with(&tasks, &mut control).unwrap().report();
    assert_eq!(
        MethodOfMoments::new(2).fit_with(&tasks, &mut control).err(),
        Some(Error::Cancelled)
    );
    assert_eq!(
        RandomEffects::new().fit_with(&tasks, &mut control).unwrap().report().termination,
        Termination::Cancelled
    );
    drop(control);
    assert_eq!((report.termination, report.iterations, seen.len()), (Termination::Cancelled, 5, 6));
    assert!(seen.is_sorted_by(|a, b| a > b));
    let cut =
        *settings.optimizer(Optimizer::lbfgs().max_iterations(5)).fit(&tasks).unwrap().report();
    assert_eq!((cut.termination, cut.objective), (Termination::IterationLimit, report.objective));
    assert_eq!(
        RandomEffects::new().max_iterations(1).fit(&tasks).unwrap().report().termination,
        Termination::IterationLimit
    );
}

struct Rosenbrock;

impl Objective for Rosenbrock {
    fn dimension(&self) -> usize {
        2
    }

    fn evaluate(&self, point: &[f64], gradient: &mut [f64]) -> subspaces::Result<f64> {
        let (x, valley) = (point[0], point[1] - point[0] * point[0]);
        gradient.copy_from_slice(&[2.0 * (x - 1.0) - 400.0 * x * valley, 200.0 * valley]);
        // A wall that the first trial step hits.
        Ok(if x > 3.0 { f64::NAN } else { (x - 1.0).powi(2) + 100.0 * valley * valley })
    }
}

#[test]
fn the_optimizer_takes_a_users_objective() {
    let minimum = Optimizer::lbfgs().minimize(&Rosenbrock, &[-1.2, 1.0]).unwrap();
    assert!(minimum.report.converged());
    assert_close(&minimum.point, &[1.0, 1.0], 1e-8);
    let curvature = Rosenbrock.smallest_curvature(&[1.0, 1.0], &mut rng(0)).unwrap();
    assert_close(
        &[curvature.value],
        &[eigen(&array![[802.0, -400.0], [-400.0, 200.0]]).0[1]],
        1e-5,
    );
    assert!(Optimizer::lbfgs().minimize(&Rosenbrock, &[4.0, 0.0]).is_err());
}

#[test]
fn the_thread_count_changes_no_result() {
    let rng = &mut rng(4);
    let tasks = draw(&population(40, 2, rng), 900, 20, rng).tasks;
    let random = RandomEffects::new().rank(2).spread(Spread::Isotropic).guard(false);
    for estimator in [
        MethodOfMoments::new(2).boxed(),
        CrossMoments::new(2).boxed(),
        Landscape::new(2).boxed(),
        random.boxed(),
    ] {
        let [one, three] = [1, 3].map(|threads| {
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap()
                .install(|| estimator.fit(&tasks).unwrap())
        });
        assert_abs_diff_eq!(
            one.subspace().unwrap().basis(),
            three.subspace().unwrap().basis(),
            epsilon = 1e-12
        );
    }
}

#[test]
fn cross_validation_tells_whether_transfer_helps() {
    let rng = &mut rng(5);
    let shared = draw(&population(12, 2, rng).noise_sd(0.3), 100, 12, rng).tasks;
    let validation = CrossValidation::new().run(&RandomEffects::new(), &shared).unwrap();
    assert!(
        validation.transfer_helps()
            && validation.unconverged_folds == 0
            && validation.score.rows == 400
    );
    assert_close(
        &[validation.alone.gain],
        &[1.0 - (validation.score.rmse / validation.alone.score.rmse).powi(2)],
        1e-12,
    );
    let unrelated = draw(&population(4, 4, rng).noise_sd(0.1), 50, 20, rng).tasks;
    assert!(CrossValidation::new().run(&Landscape::new(1), &unrelated).unwrap().alone.gain < -1.0);
}

#[test]
fn a_baseline_that_fails_wildly_on_a_few_tasks_is_still_beaten() {
    // With as many shots as unknowns, least squares has errors without a mean.
    for seed in 0..10 {
        let rng = &mut rng(seed);
        let tasks = draw(&population(7, 1, rng).noise_sd(0.3), 50, 20, rng).tasks;
        let validation = CrossValidation::new().run(&Landscape::new(1), &tasks).unwrap();
        assert!(validation.alone.is_beaten(), "{validation:?}");
    }
}

#[test]
fn a_held_out_task_shows_evenly_spaced_rows() {
    // Rows 0 and 2 of five are shown, and fix the slope at 1.
    let tasks = Tasks::from_rows([[1.0]; 5], [1.0, 4.0, 1.0, 5.0, 1.0], [0; 5]).unwrap();
    assert_close(
        &[evaluate(&Alone::new(), &tasks, 2).unwrap().rmse],
        &[(25.0f64 / 3.0).sqrt()],
        1e-14,
    );
}

proptest! {
    #![proptest_config(cases(60))]

    #[test]
    fn accumulators_fed_by_batches_and_merged_give_the_formulas(seed in any::<u64>(), cut in 0..=30usize, middle in 0..=30usize) {
        let rng = &mut rng(seed);
        let growing = ndarray::Array1::from_shape_fn(30, |i| 1.2f64.powi(i as i32));
        let (x, y, w) = (normal((30, 3), rng) * growing.view().insert_axis(Axis(1)), normal(30, rng) * &growing, normal(30, rng).exp());
        let mut plain = [(); 2].map(|()| MethodOfMoments::new(2).accumulator(3).unwrap());
        let mut cross = [(); 2].map(|()| CrossMoments::new(2).accumulator(3).unwrap());
        let ends = [0, cut.min(middle), cut.max(middle), 30];
        for (part, ends) in ends.windows(2).enumerate() {
            let (x, y, w) = (x.slice(s![ends[0]..ends[1], ..]), y.slice(s![ends[0]..ends[1]]), w.slice(s![ends[0]..ends[1]]));
            let batch = Batch::new(&x).unwrap().with_weights(&w).unwrap();
            plain[part % 2].update(batch, y).unwrap();
            cross[part % 2].update(batch, y, (ends[0]..ends[1]).map(|i| i % 7)).unwrap();
        }
        let ([mut plain, plain_other], [mut cross, cross_other]) = (plain, cross);
        assert_eq!((plain.merge(&plain_other), cross.merge(&cross_other)), (Ok(MergeQuality::Exact), Ok(MergeQuality::Exact)));

        let z = &x * &y.view().insert_axis(Axis(1));
        let pairs = Array2::from_shape_fn((30, 30), |(i, j)| if i != j && i % 7 == j % 7 { w[i] * w[j] } else { 0.0 });
        let (moments, crossed) = ((&z.t() * &w).dot(&z) / w.sum(), z.t().dot(&pairs).dot(&z) / pairs.sum());
        let tolerance = 1e-12 * norm(&moments);
        assert_abs_diff_eq!(plain.matrix().unwrap(), moments, epsilon = tolerance);
        assert_abs_diff_eq!(cross.matrix().unwrap(), crossed, epsilon = tolerance);
        cross.close_tasks();
        let tasks = Tasks::from_rows(Batch::new(&x).unwrap().with_weights(&w).unwrap(), &y, (0..30).map(|i| i % 7)).unwrap();
        for fit in [cross.fit().unwrap(), CrossMoments::new(2).fit(&tasks).unwrap()] {
            assert_abs_diff_eq!(fit.eigenvalues(), eigen(&crossed).0.slice(s![..2]), epsilon = tolerance);
        }
    }
}

#[test]
fn accumulators_refuse_what_they_cannot_do_and_stay_as_they_were() {
    let mut sums = CrossMoments::new(1).accumulator(2).unwrap();
    sums.update([[1.0, 2.0]], [3.0], [0]).unwrap();
    assert!(message(sums.fit()).contains("tasks of two rows"));
    let before = format!("{sums:?}");
    assert!(
        sums.update([[1.0, 2.0], [f64::NAN, 0.0]], [3.0, 4.0], [0, 0]).is_err()
            && sums.update([[1.0]], [3.0], [0]).is_err()
    );
    assert!(
        message(sums.merge(&CrossMoments::new(1).accumulator(3).unwrap())).contains("2 here and 3")
    );
    assert_eq!(format!("{sums:?}"), before);
    assert!(
        message(
            MethodOfMoments::new(1).intercept(true).accumulator(1).unwrap().update([[1.0]], [1.0])
        )
        .contains("update_tasks")
    );
}

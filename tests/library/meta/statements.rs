//! What "Provable Meta-Learning of Linear Representations" states, with two misprints corrected.

use approx::assert_abs_diff_eq;
use ndarray::{Array1, Array2, Axis, s};
use proptest::prelude::{any, prop_assert, proptest};
use rand::RngExt;
use rand::seq::SliceRandom;
use subspaces::estimators::*;
use subspaces::geometry::procrustes;
use subspaces::models::{Diversity, GaussianTasks, TaskSample, TaskSizes};
use subspaces::prelude::*;

use crate::common::*;

/// Tasks of one row, of a few, and of more rows than features.
fn uneven(noise_sd: f64, rng: &mut Generator) -> TaskSample {
    population(4, 2, rng)
        .noise_sd(noise_sd)
        .sample(TaskSizes::Given(vec![1, 3, 9, 20, 5]), rng)
        .unwrap()
}

fn random_factors(rng: &mut Generator) -> Factors {
    Factors::new(normal((5, 2), rng), normal((4, 2), rng)).unwrap()
}

fn value(tasks: &Tasks, factors: &Factors) -> f64 {
    let objective = Landscape::new(2).objective(tasks).unwrap();
    objective.value(&objective.pack(factors).unwrap()).unwrap()
}

fn true_factors(sample: &TaskSample) -> Factors {
    Factors::new(sample.coefficients.dot(&sample.subspace.basis()), sample.subspace.basis())
        .unwrap()
        .balanced()
        .unwrap()
}

proptest! {
    #![proptest_config(cases(100))]

    #[test]
    fn the_objective_is_equation_4_with_weights_and_intercepts(seed in any::<u64>(), intercept in any::<bool>()) {
        let rng = &mut rng(seed);
        let ((x, y, ids), factors) = (table(&uneven(1.0, rng)), random_factors(rng));
        let weights = normal(y.len(), rng).exp();
        let tasks = Tasks::from_rows(Batch::new(&x).unwrap().with_weights(&weights).unwrap(), &y, ids).unwrap();
        let mut error = 0.0;
        for (task, u) in tasks.iter().zip(factors.u().rows()) {
            let (residual, w) = (&task.y() - &task.x().dot(&factors.v().dot(&u)), task.weights().unwrap());
            let offset = if intercept { residual.dot(&w) / w.sum() } else { 0.0 };
            error += (residual - offset).pow2().dot(&w);
        }
        let expected = 2.0 * 5.0 / weights.sum() * error + norm(&(gram(&factors.u()) - gram(&factors.v()))).powi(2) / 2.0;
        let objective = Landscape::new(2).intercept(intercept).objective(&tasks).unwrap();
        assert_close(&[objective.value(&objective.pack(&factors).unwrap()).unwrap()], &[expected], 1e-12);
    }

    #[test]
    fn derivatives_agree_with_central_differences_and_the_hessian_is_symmetric(seed in any::<u64>()) {
        let rng = &mut rng(seed);
        let tasks = uneven(1.0, rng).tasks;
        let objective = Landscape::new(2).objective(&tasks).unwrap();
        let [point, a, b] = [(); 3].map(|()| normal(objective.dimension(), rng));
        let at = |step: f64| {
            let mut gradient = vec![0.0; point.len()];
            (objective.evaluate(&(&point + &a * step).to_vec(), &mut gradient).unwrap(), Array1::from(gradient))
        };
        let times = |direction: &Array1<f64>| {
            let mut product = vec![0.0; point.len()];
            objective.hessian_vector(&point.to_vec(), &direction.to_vec(), &mut product).unwrap();
            Array1::from(product)
        };
        let (ahead, behind) = (at(1e-5), at(-1e-5));
        assert_close(&[at(0.0).1.dot(&a)], &[(ahead.0 - behind.0) / 2e-5], 1e-6);
        assert_close(&times(&a), &((ahead.1 - behind.1) / 2e-5).to_vec(), 1e-6);
        assert_close(&[times(&a).dot(&b)], &[times(&b).dot(&a)], 1e-11);
    }

    #[test]
    fn the_objective_ignores_rotations_and_is_zero_at_the_noiseless_truth(seed in any::<u64>()) {
        let rng = &mut rng(seed);
        let (sample, factors, q) = (uneven(0.0, rng), random_factors(rng), frame(2, 2, rng));
        let rotated = Factors::new(factors.u().dot(&q), factors.v().dot(&q)).unwrap();
        assert_close(&[value(&sample.tasks, &rotated)], &[value(&sample.tasks, &factors)], 1e-12);
        prop_assert!(value(&sample.tasks, &true_factors(&sample)) < 1e-24);
    }

    #[test]
    fn procrustes_alignment_obeys_lemmas_8_and_9(seed in any::<u64>(), r in 1..4usize, distance in 0.0..2.0f64) {
        let rng = &mut rng(seed);
        let truth = normal((6, r), rng);
        let w = truth.dot(&frame(r, r, rng)) + normal((6, r), rng) * distance;
        let truth = truth.dot(&procrustes(&truth, &w).unwrap());
        let (delta, overlap) = (&w - &truth, w.t().dot(&truth));
        let square = |a: Array2<f64>| norm(&a).powi(2);
        let e = square(w.dot(&w.t()) - truth.dot(&truth.t())) + 1e-12;
        assert_abs_diff_eq!(overlap, overlap.t(), epsilon = 1e-11);
        prop_assert!(eigen(&overlap).0[r - 1] > -1e-11);
        prop_assert!(square(delta.dot(&delta.t())) <= 2.0 * e && square(delta.t().dot(&truth)) <= e);
        let middle = square(delta.dot(&truth.t()));
        prop_assert!(eigen(&gram(&truth)).0[r - 1] * norm(&delta).powi(2) <= middle + 1e-11);
        prop_assert!(middle <= e / (2.0 * (2f64.sqrt() - 1.0)));
    }

    #[test]
    fn error_in_the_coefficients_bounds_sin_theta_as_lemma_16_says(seed in any::<u64>(), angle in 0.0..1.5f64, best in any::<bool>()) {
        let rng = &mut rng(seed);
        let sample = draw(&population(6, 2, rng), 7, 1, rng);
        let estimate = sample.subspace.random_at_angles([angle, angle * rng.random::<f64>()], rng).unwrap();
        let a = if best { estimate.transform(&sample.coefficients).unwrap() } else { normal((7, 2), rng) };
        let error = norm(&(a.dot(&estimate.basis().t()) - &sample.coefficients)).powi(2);
        prop_assert!(estimate.sin_theta(&sample.subspace).unwrap().powi(2) <= error / (sample.diversity().unwrap().nu * 7.0) + 1e-12);
    }

    #[test]
    fn diverse_tasks_are_incoherent_as_lemma_17_says(seed in any::<u64>(), t in 3..20usize, r in 1..4usize) {
        let a = normal((t, r), &mut rng(seed));
        let longest = |rows: ndarray::ArrayView2<'_, f64>| rows.pow2().sum_axis(Axis(1)).fold(0.0, |a: f64, &b| a.max(b));
        let bound = longest(a.view()) / (Diversity::of(&a, r).unwrap().nu * t as f64);
        prop_assert!(longest(Subspace::from_columns(&a).unwrap().basis()) <= bound + 1e-12);
    }

    #[test]
    fn sin_theta_is_the_spectral_norm_of_the_difference_of_projectors(seed in any::<u64>(), d in 2..8usize) {
        let rng = &mut rng(seed);
        let k = rng.random_range(1..d);
        let [a, b] = [(); 2].map(|()| Subspace::random(d, k, rng).unwrap());
        assert_abs_diff_eq!(a.sin_theta(&b).unwrap(), spectral_norm(&(a.projector().unwrap() - b.projector().unwrap())), epsilon = 1e-12);
    }

    #[test]
    fn the_moment_subspace_obeys_davis_kahan(seed in any::<u64>(), size in 0.0..0.3f64) {
        let rng = &mut rng(seed);
        let (x, y, _) = table(&draw(&population(5, 2, rng), 10, 10, rng));
        let [plain, perturbed] = [y.clone(), y + normal(100, rng) * size].map(|y| {
            let mut sums = MethodOfMoments::new(2).accumulator(5).unwrap();
            sums.update(&x, y).unwrap();
            (sums.matrix().unwrap(), sums.fit().unwrap())
        });
        let values = eigen(&plain.0).0;
        let bound = 2.0 * spectral_norm(&(perturbed.0 - plain.0)) / (values[1] - values[2]);
        prop_assert!(plain.1.subspace().sin_theta(perturbed.1.subspace()).unwrap() <= bound + 1e-12);
    }

    #[test]
    fn estimates_rotate_with_the_features_and_ignore_order_and_names(seed in any::<u64>(), on in any::<bool>()) {
        let rng = &mut rng(seed);
        let (sample, q, factors) = (uneven(1.0, rng), frame(4, 4, rng), random_factors(rng));
        let (x, y, ids) = table(&sample);
        let mut order: Vec<usize> = (0..y.len()).collect();
        order.shuffle(rng);
        let names = order.iter().map(|&i| format!("task {}", ids[i]));
        let moved = Tasks::from_rows(x.select(Axis(0), &order).dot(&q.t()), y.select(Axis(0), &order), names).unwrap();
        for estimator in [MethodOfMoments::new(2).intercept(on).whiten(on).boxed(), CrossMoments::new(2).intercept(on).whiten(on).boxed()] {
            let [before, after] = [&sample.tasks, &moved].map(|tasks| estimator.fit(tasks).unwrap().subspace().unwrap().clone());
            prop_assert!(Subspace::from_columns(q.dot(&before.basis())).unwrap().sin_theta(&after).unwrap() < 1e-9);
        }
        let numbers: Vec<usize> = moved.ids().iter().map(|id| id.to_string()[5..].parse().unwrap()).collect();
        let moved_factors = Factors::new(factors.u().select(Axis(0), &numbers), q.dot(&factors.v())).unwrap();
        assert_close(&[value(&moved, &moved_factors)], &[value(&sample.tasks, &factors)], 1e-11);
    }
}

#[test]
fn lemmas_8_and_9_are_false_as_printed() {
    let (truth, w) = (ndarray::array![[0.1], [0.0]], ndarray::array![[0.2], [0.1]]);
    assert_eq!(procrustes(&truth, &w).unwrap()[(0, 0)], 1.0);
    assert_ne!(w.dot(&truth.t()), truth.dot(&w.t()));
    assert!(
        norm(&(&w - &truth).t().dot(&truth))
            > norm(&(w.dot(&w.t()) - truth.dot(&truth.t()))).powi(2)
    );
}

/// Each entry's mean over the repetitions must lie within 4.5 standard errors of `expected`.
fn assert_unbiased(expected: &Array2<f64>, mut repetition: impl FnMut() -> Array2<f64>) {
    let draws: Vec<Array2<f64>> = (0..400).map(|_| repetition()).collect();
    let draws =
        ndarray::stack(Axis(0), &draws.iter().map(|draw| draw.view()).collect::<Vec<_>>()).unwrap();
    let scores =
        (draws.mean_axis(Axis(0)).unwrap() - expected) / (draws.std_axis(Axis(0), 1.0) / 20.0);
    assert!(scores.iter().all(|score| score.abs() < 4.5), "{scores}");
}

#[test]
fn the_moment_matrices_have_the_means_of_lemma_2_and_of_pairs() {
    let rng = &mut rng(1);
    let (population, betas, sizes) =
        (population(3, 2, rng).noise_sd(0.5), normal((2, 3), rng), [4usize, 12]);
    let weighted = |weight: fn(f64) -> f64| {
        let weights = Array1::from(sizes.map(|size| weight(size as f64)).to_vec());
        (&betas.t() * &weights).dot(&betas) / weights.sum()
    };
    let mut tasks = |offset: f64| {
        let (x, y): (Vec<_>, Vec<_>) = (0..40)
            .map(|j| population.sample_rows(&betas.row(j % 2), sizes[j % 2], rng).unwrap())
            .unzip();
        let x =
            ndarray::concatenate(Axis(0), &x.iter().map(|x| x.view()).collect::<Vec<_>>()).unwrap();
        Tasks::from_rows(
            x,
            y.iter().flatten().map(|y| y + offset).collect::<Vec<_>>(),
            (0..40).flat_map(|j| vec![j; sizes[j % 2]]),
        )
        .unwrap()
    };
    let g = weighted(|n| n);
    assert_unbiased(&(2.0 * &g + Array2::<f64>::eye(3) * (0.25 + g.diag().sum())), || {
        let mut sums = MethodOfMoments::new(1).accumulator(3).unwrap();
        sums.update_tasks(&tasks(0.0)).and_then(|()| sums.matrix()).unwrap()
    });
    for (offset, expected) in
        [(0.0, weighted(|n| n * (n - 1.0))), (5.0, weighted(|n| (n - 1.0) * (n - 2.0)))]
    {
        assert_unbiased(&expected, || {
            let mut sums = CrossMoments::new(1).intercept(offset > 0.0).accumulator(3).unwrap();
            sums.update_tasks(&tasks(offset)).and_then(|()| sums.matrix()).unwrap()
        });
    }
}

#[test]
fn centred_cross_moments_are_unbiased_under_unequal_weights() {
    let rng = &mut rng(7);
    let beta = ndarray::array![[1.0, 0.5]];
    for weights in [&[5.0, 1.0, 1.0, 1.0, 1.0][..], &[4.0, 1.0, 1.0]] {
        let (size, weights) = (weights.len(), weights.repeat(40));
        assert_unbiased(&beta.t().dot(&beta), || {
            let x = normal((weights.len(), 2), rng);
            let rows = Batch::new(&x).unwrap().with_weights(&weights).unwrap();
            let ids = (0..weights.len()).map(|i| i / size);
            let tasks = Tasks::from_rows(rows, x.dot(&beta.row(0)) + 3.0, ids).unwrap();
            let mut sums = CrossMoments::new(1).intercept(true).accumulator(2).unwrap();
            sums.update_tasks(&tasks).and_then(|()| sums.matrix()).unwrap()
        });
    }
}

#[test]
fn sin_theta_falls_as_the_root_of_the_rows_and_grows_as_diversity_falls() {
    let rng = &mut rng(2);
    for estimator in [MethodOfMoments::new(2).boxed(), Landscape::new(2).boxed()] {
        let mut mean_error = |rows: usize, nu: f64| {
            let error = |_| {
                let sample = draw(&population(10, 2, rng).diversity(nu), 40, rows, rng);
                estimator
                    .fit(&sample.tasks)
                    .unwrap()
                    .subspace()
                    .unwrap()
                    .sin_theta(&sample.subspace)
                    .unwrap()
            };
            (0..20).map(error).sum::<f64>() / 20.0
        };
        // Each mean has a relative standard error near 0.06, so the slope's is near 0.03.
        let (few, many, narrow) =
            (mean_error(100, 0.5), mean_error(1600, 0.5), mean_error(1600, 0.1));
        let slope = (many / few).ln() / 16f64.ln();
        assert!(
            few < 0.4 && (-0.65..=-0.4).contains(&slope) && narrow > 1.4 * many,
            "{few} {slope} {narrow} {many}"
        );
    }
}

#[test]
fn squared_transfer_error_is_of_the_order_that_theorem_4_says() {
    let (rng, r) = (&mut rng(3), 4);
    let population: GaussianTasks = population(20, r, rng);
    for (delta, shots) in [(0.0f64, 8), (0.0, 200), (0.1, 40), (0.5, 8), (0.5, 200)] {
        let ols = ProjectedOls::new(
            population.subspace().random_at_angles([delta.asin(); 4], rng).unwrap(),
        );
        let error = |_| {
            let truth = population.sample_coefficients(rng).unwrap();
            let (x, y) = population.sample_rows(&truth, shots, rng).unwrap();
            (&ols.fit(x, y).unwrap().slopes() - &truth).pow2().sum()
        };
        // The exact mean is delta^2 + (1 + delta^2) r / (shots - r - 1): from 1 to 2.6 times the rate.
        let ratio =
            (0..1000).map(error).sum::<f64>() / 1000.0 / rates::transfer(r, shots, delta).unwrap();
        assert!((0.85..3.5).contains(&ratio), "{delta} {shots}: {ratio}");
    }
}

#[test]
fn every_start_reaches_the_truth_and_perturbed_descent_leaves_the_saddle() {
    let rng = &mut rng(4);
    let sample = draw(&population(8, 2, rng).noise_sd(0.0), 12, 40, rng);
    let reaches = |settings: Landscape| {
        let fit = settings.fit(&sample.tasks).unwrap();
        assert!(fit.report().converged(), "{:?}", fit.report());
        fit.subspace().sin_theta(&sample.subspace).unwrap() < 1e-6
    };
    assert!((0..20).all(|seed| reaches(Landscape::new(2).start(Start::Random { seed }))));

    let objective = Landscape::new(2).objective(&sample.tasks).unwrap();
    let saddle = Factors::new(Array2::<f64>::zeros((12, 2)), Array2::<f64>::zeros((8, 2))).unwrap();
    // At 0 the Hessian pairs U with V through -(4 t / n) X'y, so its least eigenvalue is minus that norm.
    let mut pairing = Array2::zeros((12, 8));
    sample.tasks.iter().enumerate().for_each(|(j, task)| {
        pairing.slice_mut(s![j, ..]).assign(&(task.y().dot(&task.x()) / 10.0))
    });
    let curvature = |factors: &Factors, rng: &mut Generator| {
        objective.smallest_curvature(&objective.pack(factors).unwrap(), rng).unwrap().value
    };
    assert_close(
        &[curvature(&saddle, rng), curvature(&true_factors(&sample), rng)],
        &[-spectral_norm(&pairing), 0.0],
        1e-8,
    );
    let from_saddle = Landscape::new(2).start(Start::Given(saddle));
    assert!(
        !reaches(from_saddle.clone())
            && reaches(from_saddle.optimizer(Optimizer::perturbed_descent(1)))
    );
}

#[test]
fn the_constraint_set_holds_the_truth_and_not_a_spiky_or_huge_point() {
    let rng = &mut rng(5);
    let sample = draw(&population(6, 2, rng), 200, 1, rng);
    let (truth, sigma) = (true_factors(&sample), spectral_norm(&sample.coefficients));
    let set = ConstraintSet::new(sigma, sample.diversity().unwrap().kappa, 10.0).unwrap();
    let mut spiky = truth.u().to_owned();
    spiky[(0, 0)] = sigma.sqrt();
    let points = [
        truth.clone(),
        Factors::new(spiky, truth.v()).unwrap(),
        Factors::new(truth.u(), &truth.v() * 4.0).unwrap(),
    ];
    assert_eq!(points.map(|point| set.contains(&point).unwrap()), [true, false, false]);
}

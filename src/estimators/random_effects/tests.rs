use ndarray::{Array1, Array2, s};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::design::Design;
use super::design::scaling::Scaling;
use super::evidence::compressed::{Compressed, GaussianRows};
use super::evidence::sample::Sample;
use super::own::parameters::Parameters;
use super::*;
use crate::data::{Task, Tasks};
use crate::geometry::gaussian;
use crate::linalg;
use crate::shards::Peers;

fn standard(scaling: &Scaling, task: Task<'_>) -> Array2<f64> {
    let mut rows = Design::linear(scaling.clone(), None).rows(task.batch(), |_| 0.0).features;
    rows.slice_mut(s![.., -1]).assign(&task.y());
    rows
}

/// The textbook formula, with each task's covariance formed from its uncompressed rows.
fn obvious_value(tasks: &Tasks, design: &Compressed<'_>, parameters: &Parameters) -> f64 {
    let p = parameters.mean.len();
    let covariance =
        parameters.factor.t().dot(&parameters.factor) + Array2::from_diag(&parameters.spread);
    let of_task = |task: Task<'_>| {
        let (y, rows) = (task.y().to_owned(), standard(&design.scaling, task));
        let z = rows.slice(s![.., ..p]);
        let eigen = linalg::eigen(
            (z.dot(&covariance).dot(&z.t()) + Array2::<f64>::eye(task.rows()) * parameters.noise)
                .view(),
        )
        .unwrap();
        let residual = (y - z.dot(&parameters.mean)).dot(&eigen.vectors);
        (eigen.values.ln().sum() + (residual.pow2() / &eigen.values).sum()) / 2.0
    };
    tasks.iter().map(of_task).sum()
}

#[test]
fn the_fast_likelihood_and_its_gradient_match_the_textbook_formula() {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
    let ids = [1, 2, 3, 4, 5, 6, 7, 8, 9, 13].into_iter().flat_map(|size| vec![size; size]);
    let tasks = Tasks::from_rows(gaussian((58, 4), rng), gaussian(58, rng), ids).unwrap();
    let mut scaling = Scaling::of_features(&tasks, true, Peers(None)).unwrap();
    scaling.varies[3] = 0.0;
    let sizes = Vec::from_iter(tasks.iter().map(|task| task.rows()));
    let rows_of = |numbers: &[usize]| {
        let mut rows = Array2::zeros((0, 6));
        numbers.iter().for_each(|&j| {
            rows.append(ndarray::Axis(0), standard(&scaling, tasks.task(j)).view()).unwrap()
        });
        GaussianRows { rows, log_weight: 0.0 }
    };
    for rotate in [false, true] {
        check_gradients(
            &tasks,
            &Compressed::new(&scaling, (&sizes, vec![0; 10]), &rows_of, rotate, Peers(None))
                .unwrap(),
            rng,
        );
    }
}

fn check_gradients(tasks: &Tasks, design: &Compressed<'_>, rng: &mut Xoshiro256PlusPlus) {
    let (sample, varies) = (Sample::all(design).unwrap(), &design.scaling.varies);
    for (spread, variances) in [
        (Spread::None, [0.0; 5]),
        (Spread::Isotropic, [0.7, 0.2, 0.2, 0.0, 0.2]),
        (Spread::Diagonal, [0.7, 0.1, 0.4, 0.0, 0.2]),
    ] {
        let here = Parameters {
            mean: gaussian(5, rng),
            factor: gaussian((2, 5), rng) * varies,
            spread: Array1::from(variances.to_vec()),
            noise: 0.3,
        };
        let found = sample.gradient(&here, spread).unwrap();
        assert!((found.value - obvious_value(tasks, design, &here)).abs() < 1e-9, "{spread:?}");

        let halves = [0, 1].map(|half| {
            Sample::new(design, |j| j % 2 == half).unwrap().gradient(&here, spread).unwrap()
        });
        assert!((halves[0].value + halves[1].value - found.value).abs() < 1e-9);
        assert!((halves[0].log_noise + halves[1].log_noise - found.log_noise).abs() < 1e-9);

        let (mean, factor) = (gaussian(5, rng), gaussian((2, 5), rng) * varies);
        let widening = here.spread.sqrt();
        let moved = |step: f64| {
            let there = Parameters {
                mean: &here.mean + &mean * step,
                factor: &here.factor + &factor * step,
                spread: &here.spread + &widening * step,
                noise: here.noise * step.exp(),
            };
            obvious_value(tasks, design, &there)
        };
        let slope = found.mean.dot(&mean)
            + (&found.factor * &factor).sum()
            + found.spread.dot(&widening)
            + found.log_noise;
        assert!((slope - (moved(1e-5) - moved(-1e-5)) / 2e-5).abs() < 1e-5, "{spread:?}");
    }
}

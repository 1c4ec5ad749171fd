//! Rows of hundreds of columns.

use ndarray::{Array1, Array2, s};
use subspaces::control::Budget;
use subspaces::estimators::*;
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

/// Like pixels: a few loud directions and many quiet columns. The noise's standard deviation is 0.5.
fn images(tasks: usize, rows: usize, d: usize, rng: &mut Generator) -> Tasks {
    let (n, loud) =
        (tasks * rows, normal((12, d), rng) * Array1::from_shape_fn(d, |j| f64::from(j < d / 3)));
    let hidden = normal((n, 12), rng);
    let x: Array2<f64> = hidden.dot(&loud) + normal((n, d), rng) * 0.3;
    let slopes = normal((tasks, 2), rng) * 0.7;
    let y = Array1::from_shape_fn(n, |i| hidden.slice(s![i, ..2]).dot(&slopes.row(i / rows)))
        + normal(n, rng) * 0.5;
    Tasks::from_rows(x, y, (0..n).map(|i| i / rows)).unwrap()
}

#[test]
fn the_default_nears_the_noise_where_maximum_likelihood_overfits() {
    let tasks = images(130, 16, 300, &mut rng(1));
    let (training, new) = (tasks.filter(|j| j < 100).unwrap(), tasks.filter(|j| j >= 100).unwrap());
    let fit = RandomEffects::new().fit(&training).unwrap();
    let plain = RandomEffects::new()
        .rank(2)
        .spread(Spread::None)
        .guard(false)
        .max_iterations(40)
        .fit(&training)
        .unwrap();
    let (score, plain) = (evaluate(&fit, &new, 8).unwrap(), evaluate(&plain, &new, 8).unwrap());
    assert!(
        fit.report().converged() && score.rmse < 0.68 && score.rmse < 0.85 * plain.rmse,
        "{} and {}, {fit:?}",
        score.rmse,
        plain.rmse
    );
    assert!((2..=3).contains(&fit.rank()) && (0.84..0.97).contains(&score.coverage90.unwrap()));
}

#[test]
fn plain_maximum_likelihood_is_the_same_past_the_budget() {
    let tasks = made(60, 30, &[0.1; 211], &mut rng(2)).tasks();
    let settings = RandomEffects::new().rank(0).spread(Spread::Isotropic).guard(false);
    let [dense, steered] = [512, 2]
        .map(|size| settings.clone().budget(Budget::from_mebibytes(size)).fit(&tasks).unwrap());
    assert_close(&[steered.log_likelihood()], &[dense.log_likelihood()], 1e-7);
    assert!(
        dense.summary().effects[1].standard_error.is_some()
            && steered.summary().effects[1].standard_error.is_none()
    );
}

#[test]
fn a_few_rows_of_thousands_of_columns_fit_within_the_default_budget() {
    let tasks = images(6, 5, 5000, &mut rng(3));
    let rmse = evaluate(&RandomEffects::new().fit(&tasks).unwrap(), &tasks, 2).unwrap().rmse;
    assert!(rmse < 1.5, "{rmse}");
}

#[test]
fn nothing_changes_at_the_column_where_the_search_is_steered_otherwise() {
    let rng = &mut rng(4);
    let mut sds = [0.0; 202];
    sds[0] = 1.0;
    let mut data = made(100, 30, &sds, rng);
    data.y = &data.y - &data.x.slice(s![.., 5..]).sum_axis(ndarray::Axis(1));
    data.x.column_mut(0).mapv_inplace(|x| x * 1e4);
    let [below, above] = [200, 201].map(|d| {
        let x = data.x.slice(s![.., ..d]);
        let fit =
            RandomEffects::new().fit(&Tasks::from_rows(x, &data.y, &data.ids).unwrap()).unwrap();
        (fit.predict(x, &data.ids).unwrap(), fit.summary().effects[1].standard_error.unwrap())
    });
    assert!(rms(&(below.0 - above.0)) < 0.05 && (below.1 / above.1 - 1.0).abs() < 0.05);
}

//! Tasks with a known truth, and the textbook formulas to check a fit by.

use ndarray::{Array1, Array2, ArrayRef2, Axis, s};
use rand::RngExt;
use subspaces::estimators::{Forecast, RandomEffectsFit, Spread};
use subspaces::models::{Family, Table};
use subspaces::prelude::*;

use crate::common::*;

pub struct Made {
    pub x: Array2<f64>,
    /// Each row's true mean, and that plus noise of variance 1.
    pub mean: Array1<f64>,
    pub y: Array1<f64>,
    pub ids: Vec<usize>,
}

/// Tasks whose intercept and slopes have a mean of 1, and these standard deviations.
pub fn made(tasks: usize, rows: usize, sds: &[f64], rng: &mut Generator) -> Made {
    let coefficients = normal((tasks, sds.len()), rng) * ndarray::aview1(sds) + 1.0;
    let x = normal((tasks * rows, sds.len() - 1), rng);
    let ids: Vec<usize> = (0..tasks * rows).map(|i| i / rows).collect();
    let mean = Array1::from_shape_fn(ids.len(), |i| {
        coefficients[(ids[i], 0)] + x.row(i).dot(&coefficients.slice(s![ids[i], 1..]))
    });
    Made { y: &mean + normal(ids.len(), rng), x, mean, ids }
}

impl Made {
    pub fn tasks(&self) -> Tasks {
        Tasks::from_rows(&self.x, &self.y, &self.ids).unwrap()
    }

    /// The default fit's forecasts of the rows that it was fitted on.
    pub fn forecasts(&self) -> Forecast {
        RandomEffects::new().fit(&self.tasks()).unwrap().forecast(&self.x, &self.ids, 0.9).unwrap()
    }

    /// The features as the columns `x0`, `x1`, ...
    pub fn table(&self) -> Table {
        let add = |table: Table, j: usize| table.number(&format!("x{j}"), self.x.column(j));
        (0..self.x.ncols()).fold(Table::with_rows(self.y.len()), add)
    }

    pub fn with_column(&self, column: Array1<f64>) -> Self {
        let x = ndarray::concatenate![Axis(1), self.x, column.insert_axis(Axis(1))];
        Self { x, mean: self.mean.clone(), y: self.y.clone(), ids: self.ids.clone() }
    }
}

/// lme4's `(1 | task)`.
pub fn random_intercept(features: usize) -> RandomEffects {
    RandomEffects::new().rank(0).spread(Spread::Diagonal).shared_only(0..features).guard(false)
}

pub fn rms(values: &Array1<f64>) -> f64 {
    norm(values) / (values.len() as f64).sqrt()
}

pub fn largest(values: &Array1<f64>) -> f64 {
    values.fold(0.0, |largest, value| value.abs().max(largest))
}

pub fn covered(forecast: &Forecast, y: &Array1<f64>) -> f64 {
    let inside = |i: &usize| (forecast.lower[*i]..=forecast.upper[*i]).contains(&y[*i]);
    (0..y.len()).filter(inside).count() as f64 / y.len() as f64
}

/// The inverse of a positive definite matrix and the logarithm of its determinant, by the sweep operator.
pub fn inverted(a: &ArrayRef2<f64>) -> (Array2<f64>, f64) {
    let (n, mut a, mut log_determinant) = (a.nrows(), a.to_owned(), 0.0);
    for k in 0..n {
        let (pivot, row) = (a[(k, k)], a.row(k).to_owned());
        (0..n).for_each(|i| a.row_mut(i).scaled_add(-row[i] / pivot, &row));
        a.row_mut(k).assign(&(&row / pivot));
        a.column_mut(k).assign(&(&row / pivot));
        (a[(k, k)], log_determinant) = (-1.0 / pivot, log_determinant + pivot.ln());
    }
    (-a, log_determinant)
}

pub fn inverse(a: &ArrayRef2<f64>) -> Array2<f64> {
    inverted(a).0
}

pub fn log_normal_density(residual: &Array1<f64>, covariance: &ArrayRef2<f64>) -> f64 {
    let (precision, log_determinant) = inverted(covariance);
    -(residual.len() as f64 * std::f64::consts::TAU.ln()
        + log_determinant
        + precision.dot(residual).dot(residual))
        / 2.0
}

pub const FAMILIES: [Family; 5] =
    [Family::Gaussian, Family::Robust, Family::Binary, Family::Count, Family::Ordinal];

pub fn sigmoid(t: f64) -> f64 {
    1.0 / (1.0 + (-t).exp())
}

/// A target for each predictor. Ordered answers go from 1 to 5, with the cuts -3, -1, 1 and 3.
pub fn outcomes(family: Family, predictors: &Array1<f64>, rng: &mut Generator) -> Array1<f64> {
    predictors.mapv(|t| match family {
        Family::Gaussian => t + rng.sample::<f64, _>(rand_distr::StandardNormal),
        Family::Robust => t + rng.sample(rand_distr::StudentT::new(3.0).unwrap()),
        Family::Binary => f64::from(rng.random_bool(sigmoid(t))),
        Family::Count => rng.sample(rand_distr::Poisson::new(t.exp()).unwrap()),
        _ => {
            let lot: f64 = rng.random();
            1.0 + [-3.0, -1.0, 1.0, 3.0].iter().filter(|&&cut| sigmoid(cut - t) < lot).count()
                as f64
        }
    })
}

/// Fits the rows that are `known` of a table that is made from its rows' numbers, and forecasts the others.
/// Returns those rows too.
pub fn split_fit(
    settings: &RandomEffects,
    table: &dyn Fn(&[usize]) -> Table,
    (y, ids): (&Array1<f64>, &[usize]),
    known: impl Fn(usize) -> bool,
) -> (RandomEffectsFit, Forecast, Vec<usize>) {
    let (old, new): (Vec<usize>, Vec<usize>) = (0..y.len()).partition(|&i| known(i));
    let fit = settings
        .fit(&Tasks::from_table(&table(&old), pick(y, &old), old.iter().map(|&i| ids[i])).unwrap())
        .unwrap();
    let forecast =
        fit.forecast(fit.encode(&table(&new)).unwrap(), new.iter().map(|&i| ids[i]), 0.9).unwrap();
    (fit, forecast, new)
}

pub fn pick(values: &Array1<f64>, rows: &[usize]) -> Array1<f64> {
    values.select(Axis(0), rows)
}

pub fn each(rows: &[usize], of: impl Fn(usize) -> f64) -> Vec<f64> {
    rows.iter().map(|&i| of(i)).collect()
}

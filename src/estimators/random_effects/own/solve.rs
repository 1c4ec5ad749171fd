//! One task's posterior on its own rows.
//!
//! The rows have the covariance C = A'A + K + noise / weights, where A holds their loadings on
//! standard normal coordinates and K is the path's. A filter whitens them for K. Then comes the QR
//! factorisation of I above the whitened A', which squares nothing: a task's effects may be a billion
//! times the noise. Any columns can be solved for, so shared blocks and levels need no more than this.

use std::sync::OnceLock;

use ndarray::{Array2, ArrayView2};

use super::filter::{Filter, Gains};
use super::parameters::Root;
use super::path::Path;
use crate::estimators::random_effects::rows::{Marginal, scale_rows};
use crate::linalg::kernels::{self, flat, flat_mut};

pub struct Own {
    /// Each row's weight, and the root of its innovation's precision.
    weights: Vec<f64>,
    roots: Vec<f64>,
    noise: f64,
    gains: Option<Gains>,
    /// A, and the Householder vectors that it became, with the triangular factor R.
    loadings: Array2<f64>,
    reflectors: Array2<f64>,
    upper: Array2<f64>,
    /// B = R^-T (A less its path), so that B'B is what the coordinates add to the predictors' variance.
    posterior: OnceLock<Array2<f64>>,
    pub log_determinant: f64,
}

/// out += weights' rows, and rows += factor * weights along'. One column is worth its own loop.
fn combine(out: &mut [f64], weights: &[f64], rows: &[f64]) {
    match out {
        [out] => *out += kernels::dot(weights, rows),
        _ => kernels::add_rows(out, 1.0, weights, rows),
    }
}

fn add_outer(rows: &mut [f64], factor: f64, weights: &[f64], along: &[f64]) {
    match along {
        [along] => kernels::add_scaled(rows, factor * along, weights),
        _ => kernels::add_outer(rows, factor, weights, along),
    }
}

fn transposed(matrix: &Array2<f64>) -> Array2<f64> {
    Array2::from_shape_fn(matrix.t().dim(), |(i, j)| matrix[(j, i)])
}

/// A sum of logarithms, at one logarithm for every few terms.
pub fn log_sum(values: impl Iterator<Item = f64>) -> f64 {
    let (mut sum, mut product) = (0.0, 1.0);
    for value in values {
        product *= value;
        if !(1e-100..1e100).contains(&product) {
            sum += std::mem::replace(&mut product, 1.0).ln();
        }
    }
    sum + product.ln()
}

impl Own {
    /// For at least one row z, with these weights. A path comes with the rows' times, in order.
    pub fn new(
        (z, root): (ArrayView2<'_, f64>, &Root),
        (weights, noise): (Vec<f64>, f64),
        path: Option<(Path, &mut dyn Iterator<Item = f64>)>,
    ) -> Self {
        let mut loadings = root.loadings(z);
        if loadings.nrows() > 2 * weights.len() + 8 {
            loadings = crate::linalg::triangular_factor(loadings.view());
        }
        let gains = path.map(|(path, times)| {
            let clock = path.clock(times);
            Filter::new(path, 0).gains(&clock, &weights)
        });
        Self::of(loadings, weights, noise, gains)
    }

    fn of(loadings: Array2<f64>, weights: Vec<f64>, noise: f64, gains: Option<Gains>) -> Self {
        let (k, n) = loadings.dim();
        let (precisions, mut reflectors) = match &gains {
            None => (weights.clone(), loadings.clone()),
            Some(gains) => {
                let mut rows = transposed(&loadings);
                gains.innovate(&mut rows);
                (gains.precisions().collect(), transposed(&rows))
            }
        };
        let logs = n as f64 * noise.ln() - log_sum(precisions.iter().copied());
        let root = |precision: f64| if precision == 1.0 { 1.0 } else { precision.sqrt() };
        let unit = noise.sqrt().recip();
        let roots: Vec<f64> = precisions.into_iter().map(|each| unit * root(each)).collect();
        for line in flat_mut(&mut reflectors).chunks_exact_mut(n) {
            line.iter_mut().zip(&roots).for_each(|(entry, root)| *entry *= root);
        }
        let mut upper = Array2::zeros((k, k));
        for (c, row) in flat_mut(&mut upper).chunks_exact_mut(k.max(1)).enumerate() {
            let (own, later) = flat_mut(&mut reflectors)[c * n..].split_at_mut(n);
            let length = (1.0 + kernels::square(own)).sqrt();
            if c + 1 < k {
                kernels::dots(&mut row[c + 1..], later, own);
                kernels::add_outer(later, -1.0 / (length * (1.0 + length)), &row[c + 1..], own);
                row[c + 1..].iter_mut().for_each(|entry| *entry /= length);
            }
            row[c] = length;
        }
        let log_determinant = logs + 2.0 * log_sum(upper.diag().iter().copied());
        let posterior = OnceLock::new();
        Self {
            weights,
            roots,
            noise,
            gains,
            loadings,
            reflectors,
            upper,
            posterior,
            log_determinant,
        }
    }

    pub fn has_path(&self) -> bool {
        self.gains.is_some()
    }

    /// A path makes sparse `columns` dense. If there are too many for that, this is the same task without
    /// its path, in which each row weighs what the path leaves of it.
    pub fn without_path(&self, columns: usize) -> Option<Self> {
        const MOST_COLUMNS: usize = 64;
        let variances = self.gains.as_ref().filter(|_| columns > MOST_COLUMNS)?.variances();
        let left = |(weight, variance): (&f64, f64)| weight * (1.0 - weight * variance).max(1e-12);
        let weights = self.weights.iter().zip(variances).map(left).collect();
        Some(Self::of(self.loadings.clone(), weights, self.noise, None))
    }

    /// Each row's precision, were the task known.
    pub fn precisions(&self) -> impl Iterator<Item = f64> + Clone {
        let unit = self.noise.recip();
        self.weights.iter().map(move |weight| weight * unit)
    }

    /// F X, where F'F is the inverse of C.
    pub fn whiten(&self, mut x: Array2<f64>) -> Array2<f64> {
        self.gains.iter().for_each(|gains| gains.innovate(&mut x));
        scale_rows(&mut x, self.roots.iter().copied());
        let (mut along, has_columns) = (vec![0.0; x.ncols()], !x.is_empty());
        let each = flat(&self.reflectors).chunks_exact(self.roots.len()).zip(self.upper.diag());
        for (reflector, length) in each.filter(|_| has_columns) {
            along.fill(0.0);
            combine(&mut along, reflector, flat(&x));
            add_outer(flat_mut(&mut x), -1.0 / (length * (1.0 + length)), reflector, &along);
        }
        x
    }

    /// B, with a row for each coordinate.
    pub fn posterior(&self) -> &Array2<f64> {
        self.posterior.get_or_init(|| {
            let (mut solved, n) = (self.loadings.clone(), self.roots.len());
            if let Some(gains) = &self.gains {
                solved -= &gains.smooth(&transposed(&self.loadings)).t();
            }
            for c in 0..solved.nrows() {
                let (own, later) = flat_mut(&mut solved)[c * n..].split_at_mut(n);
                let row =
                    &flat(&self.upper)[c * (self.upper.ncols() + 1)..][..self.upper.ncols() - c];
                kernels::scale(own, row[0].recip());
                if row.len() > 1 {
                    kernels::add_outer(later, -1.0, &row[1..], own);
                }
            }
            solved
        })
    }

    /// The posterior mean of the predictors, were each column the rows' residuals from the prior's.
    pub fn fitted(&self, x: &Array2<f64>) -> Array2<f64> {
        let mut out = self.gains.as_ref().map_or_else(|| Array2::zeros(x.dim()), |g| g.smooth(x));
        let (n, mut along) = (self.roots.len(), vec![0.0; x.ncols()]);
        let mut weighted = Vec::with_capacity(n);
        for line in flat(self.posterior()).chunks_exact(n).filter(|_| !x.is_empty()) {
            weighted.clear();
            weighted.extend(line.iter().zip(self.precisions()).map(|(entry, own)| entry * own));
            along.fill(0.0);
            combine(&mut along, &weighted, flat(x));
            add_outer(flat_mut(&mut out), 1.0, line, &along);
        }
        out
    }

    /// The inverse of C times X.
    pub fn solve(&self, x: &Array2<f64>) -> Array2<f64> {
        let mut left = self.fitted(x);
        flat_mut(&mut left).iter_mut().zip(flat(x)).for_each(|(out, x)| *out = x - *out);
        scale_rows(&mut left, self.precisions());
        left
    }

    /// The posterior variance of each row's predictor.
    pub fn variances(&self) -> Vec<f64> {
        let n = self.roots.len();
        let mut variances = self.gains.as_ref().map_or_else(|| vec![0.0; n], Gains::variances);
        kernels::scale(&mut variances, self.noise);
        for line in flat(self.posterior()).chunks_exact(n) {
            variances.iter_mut().zip(line).for_each(|(sum, entry)| *sum += entry * entry);
        }
        variances
    }

    /// The posterior of each row's predictor, where the sites' `targets` lie `residuals` from its prior mean.
    pub fn marginals(
        &self,
        targets: impl Iterator<Item = f64>,
        residuals: &Array2<f64>,
    ) -> Vec<Marginal> {
        let fitted = self.fitted(residuals);
        let each = targets.zip(flat(residuals)).zip(flat(&fitted)).zip(self.variances());
        each.map(|(((target, own), fit), variance)| Marginal { mean: target - own + fit, variance })
            .collect()
    }

    /// What one column of residuals says of the noise and the path together: their squares, in units
    /// of their variance, and the degrees of freedom that the coordinates leave them.
    pub fn scatter(&self, residuals: &Array2<f64>) -> [f64; 2] {
        let (whitened, solved) = (self.whiten(residuals.clone()), self.solve(residuals));
        let coordinates = self.loadings.dot(&solved.column(0));
        // A coordinate uses the share of its variance that the rows take away.
        let used: f64 = self.upper.diag().iter().map(|length| 1.0 - length.powi(-2)).sum();
        let all = kernels::square(flat(&whitened));
        let squares = (all - coordinates.dot(&coordinates)).max(f64::EPSILON * all);
        [squares, (self.roots.len() as f64 - used).max(0.0)]
    }
}

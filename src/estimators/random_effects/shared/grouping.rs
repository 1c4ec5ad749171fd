//! A grouping of the rows, whose levels each have an effect and maybe some slopes.

use ndarray::{Array1, Array2, Axis};

use crate::error::Result;
use crate::linalg::{self, product};

/// A level's effects are `root` times standard normal coordinates, its *slots*.
#[derive(Clone, Debug)]
pub struct Grouping {
    /// Its place among the rows' groupings.
    pub source: usize,
    /// Whether a level means something else in every task.
    pub is_nested: bool,
    /// The standard features whose slopes vary with it.
    pub slopes: Vec<usize>,
    pub root: Array2<f64>,
}

/// The logarithms of the factors that a grouping's levels ask for, on its variances along some axes.
pub struct Step {
    axes: Array2<f64>,
    pub logs: Array1<f64>,
}

impl Grouping {
    pub fn new(source: usize, is_nested: bool, slopes: Vec<usize>, sd: f64) -> Self {
        let mut root = Array2::eye(1 + slopes.len()) * (sd / 2.0);
        root[(0, 0)] = sd;
        Self { source, is_nested, slopes, root }
    }

    /// The slots of one level.
    pub fn width(&self) -> usize {
        self.root.ncols()
    }

    /// What each slot adds to `level` times the intercept, plus z times the slopes.
    #[inline]
    pub fn loadings<'a>(&'a self, level: f64, z: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
        (0..self.width()).map(move |slot| {
            let slopes =
                self.slopes.iter().enumerate().map(|(k, &j)| self.root[(k + 1, slot)] * z[j]);
            slopes.fold(level * self.root[(0, slot)], |sum, term| sum + term)
        })
    }

    /// The variance of that between levels.
    pub fn variance(&self, level: f64, z: &[f64]) -> f64 {
        self.loadings(level, z).map(|entry| entry * entry).sum()
    }

    /// One step on the covariance, from each level's posterior mean and what its rows took from its
    /// variance. It is the rule of "A generalized Fellner-Schall method for smoothing parameter
    /// optimization", for a matrix, and hastened to Fisher scoring where levels are weakly determined.
    pub fn step(&self, means: &Array2<f64>, told: &[f64]) -> Result<Step> {
        /// Levels that the same tasks determine overshoot at the full step of scoring.
        const HASTE: f64 = 0.6;
        const LARGEST_STEP: f64 = 3.0;
        /// With less than this taken from all levels' variance, it is all rounding.
        const UNSEEN: f64 = 1e-13;
        let k = self.width();
        let each =
            ndarray::ArrayView3::from_shape((means.nrows(), k, k), told).expect("whole levels");
        let blur = Array2::<f64>::eye(k) * (UNSEEN * means.nrows().max(1) as f64);
        let Some(whitener) = linalg::inverse_cholesky((each.sum_axis(Axis(0)) + &blur).view())
        else {
            return Ok(Step { axes: Array2::eye(k), logs: Array1::zeros(k) });
        };
        let squares = linalg::gram(means.view()) + blur;
        let ratios = linalg::eigen(
            product(product(whitener.view(), squares.view()).view(), whitener.t()).view(),
        )?;
        let axes = product(whitener.t(), ratios.vectors.view());
        let step = |(axis, ratio): (ndarray::ArrayView1<'_, f64>, &f64)| {
            let outer = Vec::from_iter((0..k * k).map(|i| axis[i / k] * axis[i % k]));
            let along = |level: &[f64]| level.iter().zip(&outer).map(|(a, b)| a * b).sum::<f64>();
            let reliability =
                told.chunks_exact(k * k).map(|level| along(level).powi(2)).sum::<f64>()
                    / axis.dot(&axis);
            let haste = (HASTE / reliability.max(UNSEEN)).max(1.0);
            // Scoring is linear in the variance, and so may end below 0.
            let factor =
                if *ratio > 1.0 { 1.0 + haste * (ratio - 1.0) } else { ratio.max(0.0).powf(haste) };
            factor.ln().clamp(-LARGEST_STEP, LARGEST_STEP)
        };
        let logs = axes.columns().into_iter().zip(&ratios.values).map(step).collect();
        Ok(Step { axes, logs })
    }

    /// Returns the map from old slots to new.
    pub fn take(&mut self, Step { axes, logs }: Step, least_sd: f64) -> Result<Array2<f64>> {
        let turn = product((&axes * &(logs / 2.0).exp()).view(), inverse_of(&axes)?.view());
        let svd = linalg::svd(product(self.root.view(), turn.view()).view())?;
        let sds = svd.values.mapv(|sd| sd.max(least_sd).max(1e-7 * svd.values[0]));
        let root = product((&svd.u * &sds).view(), svd.v.t());
        let back = product(product((&svd.v / &sds).view(), svd.u.t()).view(), self.root.view());
        self.root = root;
        Ok(back)
    }
}

fn inverse_of(matrix: &Array2<f64>) -> Result<Array2<f64>> {
    let svd = linalg::svd(matrix.view())?;
    Ok(product((&svd.v / &svd.values.mapv(|value| value.max(f64::MIN_POSITIVE))).view(), svd.u.t()))
}

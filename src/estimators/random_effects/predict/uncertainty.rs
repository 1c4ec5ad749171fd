//! How well the training tasks determine the fitted parameters.

use ndarray::{Array1, Array2, Axis};

use super::contrasts::contrasts;
use crate::data::Schema;
use crate::error::Result;
use crate::estimators::random_effects::model::evidence::Sample;
use crate::estimators::random_effects::model::information::Information;
use crate::estimators::random_effects::model::parameters::{Parameters, Penalty};
use crate::linalg::{self, length};

#[derive(Clone, Debug)]
pub struct Uncertainty {
    /// Rows R with R'R the mean's covariance: the inverse of the sum of W. A wide fit has none.
    pub mean_root: Array2<f64>,
    /// For each [contrast](contrasts), whether the rows determine it.
    pub estimable: Vec<bool>,
    /// For each, whether the weak prior moved it by a good part of its standard error.
    pub held_back: Vec<bool>,
    /// For each, the share of its variance that comes from the differences between tasks.
    pub between: Vec<f64>,
    /// The degrees of freedom of the tasks' variances.
    pub freedom: f64,
    /// What makes those variances unbiased, and the same for the noise.
    pub task_factor: f64,
    pub noise_factor: f64,
}

impl Uncertainty {
    /// `task_level` are the columns that never vary within a task. Each uses up a task, or the part
    /// of one that shrinking leaves it.
    pub fn of(
        sample: &Sample<'_>,
        (fitted, penalty): (&Parameters, Penalty),
        schema: Option<&Schema>,
        task_level: &[usize],
    ) -> Result<Self> {
        /// With more tasks, Student's t is within 1% of the normal whatever the share.
        const MANY_TASKS: usize = 120;
        let (scaling, p) = (&sample.design.scaling, fitted.mean.len());
        let mut found = Self {
            mean_root: Array2::zeros((0, p)),
            estimable: vec![false; p],
            held_back: vec![false; p],
            between: vec![1.0; p],
            freedom: 0.0,
            task_factor: 1.0,
            noise_factor: 1.0,
        };
        if sample.design.axes.is_some() {
            return Ok(found.with_freedom(sample, 0.0));
        }
        let (information, ridge) = (Information::at(sample, fitted)?, penalty.on_mean(scaling));
        let plain = information.whitener(&scaling.has_mean, &Array1::zeros(p))?;
        let root = if ridge.sum() > 0.0 {
            information.whitener(&scaling.has_mean, &ridge)?
        } else {
            plain.clone()
        };
        let noise_alone = Parameters::fixed(fitted.mean.clone(), fitted.noise);
        let pooled_root = match sample.tasks < MANY_TASKS {
            true => Information::at(sample, &noise_alone)?.whitener(&scaling.has_mean, &ridge)?,
            false => Array2::zeros((p, 0)),
        };
        let scales =
            information.diagonal().mapv(|own| if own > 0.0 { own.sqrt().recip() } else { 0.0 });
        let (scales, pull) = (scales * &scaling.has_mean, (&ridge * &fitted.mean).dot(&root));
        for (i, contrast) in contrasts(scaling, schema).enumerate() {
            // A contrast c is determined if it lies in the information's span: G G^+ c = c.
            let weights = Array1::from(contrast.weights);
            let missed =
                (information.gram().dot(&plain.dot(&weights.dot(&plain))) - &weights) * &scales;
            let (size, along) = (length(&(&weights * &scales)), weights.dot(&root));
            if size > 0.0 && length(&missed) <= 1e-4 * size {
                found.estimable[i] = true;
                found.held_back[i] = along.dot(&pull).abs() > 0.4 * length(&along);
                found.between[i] =
                    (1.0 - (length(&weights.dot(&pooled_root)) / length(&along)).powi(2)).max(0.0);
            }
        }
        // Each mean's share of a degree of freedom is its diagonal entry of V G.
        let used = (linalg::product(information.gram(), root.view()) * &root).sum_axis(Axis(1));
        let (rows, left) = (sample.rows as f64, (sample.rows as f64 - used.sum()).max(2.0));
        // The second factor is about what Student's t adds to a normal variance.
        found.noise_factor = (rows / left).max(1.0) * (1.0 + 2.0 / left);
        found.mean_root = root.t().as_standard_layout().into_owned();
        Ok(found.with_freedom(sample, task_level.iter().map(|&j| used[scaling.offset() + j]).sum()))
    }

    fn with_freedom(self, sample: &Sample<'_>, used: f64) -> Self {
        // With fewer than two, the tails would reach beyond any use.
        let freedom = (sample.tasks as f64 - 1.0 - used).max(2.0);
        Self { freedom, task_factor: (sample.tasks as f64 / freedom).max(1.0), ..self }
    }

    /// The variance of a combination of the means.
    pub fn variance(&self, weights: &[f64]) -> f64 {
        self.mean_root.dot(&ndarray::aview1(weights)).pow2().sum()
    }
}

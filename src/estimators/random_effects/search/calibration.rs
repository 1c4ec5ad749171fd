//! Undoing the bias of a shrunk fit.
//!
//! A penalty finds better directions for L, but leaves them too short, and what L still overfits
//! leaves the noise too small. Held-out tasks set one factor for each.

use crate::error::Result;
use crate::estimators::random_effects::evidence::sample::Sample;
use crate::estimators::random_effects::own::parameters::{Calibration, Parameters, Shape};
use crate::estimators::{Objective, Optimizer};

/// The loss of held-out tasks, each under its fit, in the logarithms of the two factors.
struct HeldOut<'a> {
    folds: &'a [(&'a Sample<'a>, &'a Parameters)],
    shape: Shape,
    /// About the standard error of either logarithm.
    unit: f64,
}

impl HeldOut<'_> {
    fn calibration(&self, point: &[f64]) -> Calibration {
        let noise = if self.shape.noise.is_some() { 0.0 } else { point[1] };
        Calibration { factor: (self.unit * point[0]).exp(), noise: (self.unit * noise).exp() }
    }
}

impl Objective for HeldOut<'_> {
    fn dimension(&self) -> usize {
        2
    }

    fn evaluate(&self, point: &[f64], out: &mut [f64]) -> Result<f64> {
        // A standard normal prior on each logarithm keeps a few tasks from sending it far.
        out.iter_mut().zip(point).for_each(|(out, own)| *out = own * self.unit * self.unit);
        let mut value = (out[0] * point[0] + out[1] * point[1]) / 2.0;
        for &(sample, fit) in self.folds {
            let parameters = self.calibration(point).apply(fit);
            let gradient = sample.gradient(&parameters, self.shape.spread)?;
            value += gradient.value;
            out[0] += self.unit * (gradient.factor * parameters.factor).sum();
            out[1] += self.unit * gradient.log_noise * f64::from(self.shape.noise.is_none());
        }
        Ok(value)
    }
}

pub fn calibrate(folds: &[(&Sample<'_>, &Parameters)], shape: Shape) -> Result<Calibration> {
    const TOLERANCE: f64 = 0.05;
    let rows: usize = folds.iter().map(|fold| fold.0.rows).sum();
    let objective = HeldOut { folds, shape, unit: (rows.max(1) as f64).sqrt().recip() };
    let found = Optimizer::lbfgs()
        .tolerance(0.0)
        .absolute_tolerance(TOLERANCE)
        .max_iterations(30)
        .minimize(&objective, &[0.0; 2])?;
    Ok(objective.calibration(&found.point))
}

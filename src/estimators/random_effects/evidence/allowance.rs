//! What a climb must add for the error of the shared effects.
//!
//! The climb sees targets from which the shared effects' means were taken. Their covariance adds
//! log det (A + P) / 2 to the objective, and that is what makes it the restricted likelihood. Forming A
//! at every step would be slow. So one average task stands in, whose rows carry the errors of all. It
//! has the true gradient at the point where it was made, and so the rounds end at the true optimum.

use ndarray::{Array1, Array2, Axis};

use crate::error::{Error, Result};
use crate::estimators::random_effects::own::parameters::Parameters;
use crate::estimators::transform::whitener;
use crate::linalg::{self, product};

pub struct Gradient {
    pub value: f64,
    pub mean: Array1<f64>,
    pub factor: Array2<f64>,
    /// Under an isotropic spread, only the sum over the varying slopes has a meaning.
    pub spread: Array1<f64>,
    pub log_noise: f64,
}

pub struct Allowance {
    coefficients: Vec<usize>,
    /// That task's rows, whitened at this noise variance; the noise's part of their covariance, which
    /// is I; and the second moments of the errors that they carry.
    rows: Array2<f64>,
    noise: f64,
    of_noise: Array2<f64>,
    errors: Array2<f64>,
    /// The degrees of freedom that the shared effects take from the noise alone.
    taken: f64,
}

/// R S R', and R L'.
fn signal(
    rows: &Array2<f64>,
    coefficients: &[usize],
    at: &Parameters,
) -> (Array2<f64>, Array2<f64>) {
    let along = product(rows.view(), at.factor.select(Axis(1), coefficients).t());
    let spread = rows * &at.spread.select(Axis(0), coefficients);
    (product(spread.view(), rows.t()) + product(along.view(), along.t()), along)
}

impl Allowance {
    /// Among these coefficients, `information` is a task's mean Z' C^-1 Z, and `errors` the sum of
    /// Z' C^-1 E C^-1 Z for the shared effects' covariance E. `used` is the sum of tr C^-1 E.
    pub fn new(
        coefficients: Vec<usize>,
        [information, errors]: [Array2<f64>; 2],
        (used, count): (f64, f64),
        at: &Parameters,
    ) -> Result<Self> {
        /// Rounding must not leave the noise's part indefinite.
        const LEAST: f64 = 1e-12;
        let axes = whitener(information.view())?;
        let rows = product(axes.t(), information.view());
        let errors = product(product(axes.t(), errors.view()).view(), axes.view());
        let left = Array2::eye(rows.nrows()) - signal(&rows, &coefficients, at).0;
        let left = linalg::eigen(left.view())?;
        let of_noise = &left.vectors * &left.values.mapv(|value| value.max(LEAST));
        let of_noise = product(of_noise.view(), left.vectors.t());
        let taken = (used - errors.diag().sum()).min(count - 1.0);
        Ok(Self { coefficients, rows, noise: at.noise, of_noise, errors, taken })
    }

    pub fn add_to(&self, sum: &mut Gradient, at: &Parameters) -> Result<()> {
        let ((signal, along), growth) =
            (signal(&self.rows, &self.coefficients, at), at.noise / self.noise);
        let root = linalg::inverse_cholesky((signal + &self.of_noise * growth).view());
        let root = root.ok_or(Error::Numerical { what: "a covariance is not positive" })?;
        let precision = product(root.t(), root.view());
        let solved = product(precision.view(), self.errors.view());
        let pull = product(solved.view(), precision.view());
        let pulled = product(pull.view(), self.rows.view());
        let (factor, spread) =
            (product(along.t(), pulled.view()), (pulled * &self.rows).sum_axis(Axis(0)));
        sum.value +=
            (solved.diag().sum() - self.errors.diag().sum() - self.taken * growth.ln()) / 2.0;
        sum.log_noise -= (growth * (pull * &self.of_noise).sum() + self.taken) / 2.0;
        for (k, &j) in self.coefficients.iter().enumerate() {
            sum.factor.column_mut(j).scaled_add(-1.0, &factor.column(k));
            sum.spread[j] -= spread[k] / 2.0;
        }
        Ok(())
    }
}

//! What is expected of one cell.

use crate::error::{Result, ensure};

/// A cell's expected value, and how far a measurement of it may lie from that.
///
/// ```
/// use subspaces::completion::Completion;
///
/// let table: Vec<[f64; 2]> = (0..99).map(f64::from).map(|t| [t, t + (t * t).sin()]).collect();
/// let estimate = Completion::new().fit(&table)?.adapt([(0, 50.0)])?.predict(1);
/// let [low, high] = estimate.interval(0.9)?;
/// assert!(47.0 < low && low < 50.0 && 50.0 < high && high < 53.0);
/// assert!(estimate.with_sd(10.0)?.sd > 10.0);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The expected value. On a bounded scale, it lies within the bounds.
    pub value: f64,
    /// The standard deviation of a new measurement: one of average weight, with no error bar.
    pub sd: f64,
    /// The part of that which more cells would remove. The rest is noise.
    pub signal_sd: f64,
    pub(super) noise_sd: f64,
    pub(super) weight: f64,
    pub(super) bounds: (f64, f64),
}

impl Estimate {
    /// The same for a measurement with this error bar.
    ///
    /// # Errors
    /// Unless it is from 0 to 1e100.
    pub fn with_sd(self, sd: f64) -> Result<Self> {
        ensure::non_negative("the error bar", sd)?;
        Ok(self.with_noise(self.noise_sd.hypot(sd)))
    }

    /// The same for a measurement of this weight.
    ///
    /// # Errors
    /// Unless it is above 0 and at most 1e100.
    pub fn with_weight(self, weight: f64) -> Result<Self> {
        ensure::positive("the weight", weight)?;
        Ok(Self { weight, ..self.with_noise(self.noise_sd * self.weight.sqrt() / weight.sqrt()) })
    }

    pub(super) fn with_noise(self, noise_sd: f64) -> Self {
        Self { sd: self.signal_sd.hypot(noise_sd), noise_sd, ..self }
    }

    /// The central interval that holds a new measurement with this probability, within the bounds of
    /// the scale.
    ///
    /// # Errors
    /// Unless the probability is above 0 and below 1.
    pub fn interval(&self, probability: f64) -> Result<[f64; 2]> {
        ensure::range(
            "probability",
            probability,
            probability > 0.0 && probability < 1.0,
            "above 0 and below 1",
        )?;
        // Newton's method on the logarithm of the tails, which is concave.
        let mut x = (-(1.0 - probability).ln()).sqrt();
        for _ in 0..6 {
            let tails = libm::erfc(x);
            x += (tails / (1.0 - probability)).ln() * tails * (x * x).exp()
                / std::f64::consts::FRAC_2_SQRT_PI;
        }
        let reach = x * std::f64::consts::SQRT_2 * self.sd;
        Ok([(self.value - reach).max(self.bounds.0), (self.value + reach).min(self.bounds.1)])
    }
}

//! The paper's population of tasks, with a choice of features, noise and family.

use ndarray::{Array1, Array2, ArrayRef1};
use rand::{Rng, RngExt};
use rand_distr::{Poisson, StandardNormal, StudentT};

use super::Diversity;
use super::population::{SAMPLE_BUDGET, TaskPopulation};
use crate::data::{Family, column_of};
use crate::error::{Error, Result, ensure};
use crate::geometry::{Subspace, gaussian};
use crate::linalg::kernels;

/// The distribution of a row's features. Each feature has mean 0 and variance 1.
///
/// ```
/// use subspaces::models::{Features, GaussianTasks};
/// use subspaces::prelude::*;
/// use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
///
/// let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
/// let population = GaussianTasks::new(Subspace::random(4, 1, rng)?).features(Features::Signs);
/// let (x, _) = population.sample_rows(&population.sample_coefficients(rng)?, 10, rng)?;
/// assert!(x.iter().all(|entry| entry.abs() == 1.0));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Features {
    /// Independent and Gaussian, as in the paper.
    #[default]
    Gaussian,
    /// Gaussian, with features i and j correlated by this number to the power |i - j|.
    Correlated(f64),
    /// Independent, and +1 or -1.
    Signs,
}

/// The shape of the noise. Its standard deviation is set apart.
///
/// ```
/// use subspaces::models::{GaussianTasks, Noise};
/// use subspaces::prelude::*;
/// use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
///
/// let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
/// let population = GaussianTasks::new(Subspace::random(4, 1, rng)?).noise(Noise::StudentT(3.0));
/// let truth = population.sample_coefficients(rng)?;
/// let (x, y) = population.sample_rows(&truth, 5000, rng)?;
///
/// // Gaussian noise passes six standard deviations twice in a billion rows.
/// assert!((x.dot(&truth) - y).iter().any(|noise| noise.abs() > 6.0));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Noise {
    /// As in the paper.
    #[default]
    Gaussian,
    /// Heavy tails: Student's t with these degrees of freedom, which must exceed 2.
    StudentT(f64),
}

/// The paper's model: y = x' B a + noise, with each task's a drawn from N(0, I / r).
///
/// The paper is
/// ["Provable Meta-Learning of Linear Representations"](https://arxiv.org/abs/2002.11684).
///
/// ```
/// use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
/// use subspaces::models::{Features, GaussianTasks, TaskSizes};
/// use subspaces::prelude::*;
///
/// let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
/// let population = GaussianTasks::new(Subspace::random(20, 2, rng)?).features(Features::Signs);
/// let sample = population.sample(TaskSizes::Equal { tasks: 50, rows: 10 }, rng)?;
/// assert_eq!(sample.tasks.rows(), 500);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct GaussianTasks {
    subspace: Subspace,
    nu: Option<f64>,
    features: Features,
    noise: Noise,
    noise_sd: f64,
    signal_sd: f64,
    family: Family,
}

impl GaussianTasks {
    /// Tasks in this subspace. Settings are checked at each draw.
    pub fn new(subspace: Subspace) -> Self {
        Self {
            subspace,
            nu: None,
            features: Features::Gaussian,
            noise: Noise::Gaussian,
            noise_sd: 1.0,
            signal_sd: 1.0,
            family: Family::Gaussian,
        }
    }

    /// The variance of the tasks along the last axis, from above 0 to the default of 1 / r. The
    /// other axes share the rest of a total of 1.
    #[must_use]
    pub fn diversity(self, nu: f64) -> Self {
        Self { nu: Some(nu), ..self }
    }

    /// The features' distribution.
    #[must_use]
    pub fn features(self, features: Features) -> Self {
        Self { features, ..self }
    }

    /// The shape of the noise.
    #[must_use]
    pub fn noise(self, noise: Noise) -> Self {
        Self { noise, ..self }
    }

    /// The standard deviation of the noise. Default 1.
    #[must_use]
    pub fn noise_sd(self, noise_sd: f64) -> Self {
        Self { noise_sd, ..self }
    }

    /// Scales every task's coefficients, whose root mean square length is then this. Default 1.
    #[must_use]
    pub fn signal_sd(self, signal_sd: f64) -> Self {
        Self { signal_sd, ..self }
    }

    /// The kind of target. With x' B a as the predictor, `Binary` draws a yes or a no, and `Count` a
    /// Poisson count; neither has other noise. `Robust` sets the [`noise`](Self::noise) to Student's
    /// t with 3 degrees of freedom.
    #[must_use]
    pub fn family(self, family: Family) -> Self {
        let noise = if family == Family::Robust { Noise::StudentT(3.0) } else { self.noise };
        Self { family, noise, ..self }
    }

    /// The diversity of endlessly many tasks.
    ///
    /// # Errors
    /// If the rank is 0, or the diversity that was set is out of range.
    pub fn expected_diversity(&self) -> Result<Diversity> {
        ensure::rank(self.subspace.rank(), 1, self.subspace.dimension())?;
        Diversity::of_spectrum(&self.variances()?, self.subspace.rank())
    }

    fn variances(&self) -> Result<Vec<f64>> {
        let rank = self.subspace.rank();
        let nu = self.nu.unwrap_or(1.0 / rank.max(1) as f64);
        ensure::range(
            "diversity",
            nu,
            nu > 0.0 && nu * rank as f64 <= 1.0 + f64::EPSILON,
            "above 0 and at most 1 / rank",
        )?;
        ensure::positive("signal_sd", self.signal_sd)?;
        Ok((1..=rank)
            .map(|axis| if axis == rank { nu } else { (1.0 - nu) / (rank - 1) as f64 })
            .map(|share| share * self.signal_sd * self.signal_sd)
            .collect())
    }

    fn sample_features(&self, rows: usize, rng: &mut dyn Rng) -> Result<Array2<f64>> {
        let shape = (rows, self.subspace.dimension());
        SAMPLE_BUDGET.admit(&[shape.0, shape.1], "draw several smaller samples")?;
        Ok(match self.features {
            Features::Gaussian => gaussian(shape, rng),
            Features::Signs => {
                Array2::from_shape_simple_fn(shape, || if rng.random() { 1.0 } else { -1.0 })
            }
            Features::Correlated(rho) => {
                ensure::range("correlation", rho, rho.abs() <= 1.0, "from -1 to 1")?;
                let (mut x, fresh) = (gaussian(shape, rng), (1.0 - rho * rho).sqrt());
                x.accumulate_axis_inplace(ndarray::Axis(1), |&last, next| {
                    *next = rho * last + fresh * *next
                });
                x
            }
        })
    }

    fn sample_noise(&self, rows: usize, rng: &mut dyn Rng) -> Result<Array1<f64>> {
        ensure::non_negative("noise_sd", self.noise_sd)?;
        let Noise::StudentT(freedom) = self.noise else {
            return Ok(gaussian(rows, rng) * self.noise_sd);
        };
        let student = StudentT::new(freedom).ok().filter(|_| freedom > 2.0 && freedom.is_finite());
        let student = student.ok_or(Error::OutOfRange {
            name: "degrees of freedom",
            value: freedom,
            allowed: "finite and above 2",
        })?;
        let scale = self.noise_sd * (1.0 - 2.0 / freedom).sqrt();
        Ok(Array1::from_shape_simple_fn(rows, || scale * rng.sample(student)))
    }
}

fn sample_count(mean: f64, rng: &mut dyn Rng) -> Result<f64> {
    let poisson = Poisson::new(mean.max(f64::MIN_POSITIVE)).map_err(|_| Error::OutOfRange {
        name: "a count's mean",
        value: mean,
        allowed: "below 1.8e19; lower `signal_sd`",
    })?;
    Ok(rng.sample(poisson))
}

impl TaskPopulation for GaussianTasks {
    fn subspace(&self) -> &Subspace {
        &self.subspace
    }

    fn sample_coefficients(&self, rng: &mut dyn Rng) -> Result<Array1<f64>> {
        let draw = |variance: &f64| variance.sqrt() * rng.sample::<f64, _>(StandardNormal);
        Ok(self.subspace.basis().dot(&self.variances()?.iter().map(draw).collect::<Array1<f64>>()))
    }

    fn sample_rows(
        &self,
        coefficients: &ArrayRef1<f64>,
        rows: usize,
        rng: &mut dyn Rng,
    ) -> Result<(Array2<f64>, Array1<f64>)> {
        let coefficients = column_of(coefficients, "coefficients", self.subspace.dimension())?;
        let x = self.sample_features(rows, rng)?;
        let mut y = Array1::zeros(rows);
        kernels::dots(kernels::flat_mut(&mut y), kernels::flat(&x), kernels::flat(&coefficients));
        let y = match self.family {
            Family::Binary => {
                y.mapv(|odds| f64::from(rng.random_bool((1.0 + (-odds).exp()).recip())))
            }
            Family::Count => {
                y.iter().map(|&log| sample_count(log.exp(), rng)).collect::<Result<_>>()?
            }
            _ => y + self.sample_noise(rows, rng)?,
        };
        Ok((x, y))
    }
}

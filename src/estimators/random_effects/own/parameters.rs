//! The parameters, and the shapes that they may be fitted in.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use crate::error::Result;
use crate::estimators::random_effects::design::scaling::Scaling;
use crate::linalg::{self, kernels};

/// How tasks may differ outside the shared subspace.
///
/// ```
/// use subspaces::{estimators::Spread, prelude::*};
///
/// // lme4's `y ~ x + (1 | task)`, for one feature.
/// let intercepts = RandomEffects::new().rank(0).spread(Spread::Diagonal).shared_only([0]);
/// let tasks = Tasks::from_rows(&[[0.0], [1.0], [0.0], [1.0]], &[1.0, 2.1, 5.0, 5.9], [0, 0, 1, 1])?;
/// assert_eq!(intercepts.fit(&tasks)?.prior().spread_variances()[1], 0.0);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Spread {
    /// Not at all, not even in the intercept: glmmTMB's `rr()`.
    None,
    /// By one variance for all standardised slopes, and another for the intercept.
    Isotropic,
    /// By a variance for each coefficient. At rank 0 this is lme4's `||`.
    Diagonal,
}

impl std::fmt::Display for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::None => "none",
            Self::Isotropic => "isotropic",
            Self::Diagonal => "diagonal",
        })
    }
}

/// The least noise variance, as a share of [`Shape::noise_unit`]. The likelihood of an exact fit has
/// no maximum.
pub const NOISE_FLOOR: f64 = 1e-10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub rank: usize,
    pub spread: Spread,
    /// The noise variance, if it is held and not fitted.
    pub noise: Option<f64>,
    /// The least variance that simple fits leave, and so about the most that the noise can be.
    pub noise_unit: f64,
    pub penalty: Penalty,
    /// Applied once the search is over.
    pub calibration: Calibration,
}

/// Factors on L and on the noise variance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Calibration {
    pub factor: f64,
    pub noise: f64,
}

impl Calibration {
    pub const NONE: Self = Self { factor: 1.0, noise: 1.0 };

    pub fn apply(self, parameters: &Parameters) -> Parameters {
        Parameters {
            factor: &parameters.factor * self.factor,
            noise: parameters.noise * self.noise,
            ..parameters.clone()
        }
    }
}

impl Shape {
    pub fn noise_floor(&self) -> f64 {
        NOISE_FLOOR * self.noise_unit
    }

    /// Where rows are few for the columns, a spread can pass for all of the noise. So a shrunk fit has a weak
    /// prior against that: this is its penalty, and the slope of that in the noise's logarithm.
    pub fn on_noise(&self, noise: f64) -> [f64; 2] {
        let ratio =
            if self.penalty.factor > 0.0 && self.noise.is_none() { noise.recip() } else { 0.0 };
        [ratio.ln_1p(), -ratio / (1.0 + ratio)]
    }

    /// How many numbers the covariance has.
    pub fn variances(&self, scaling: &Scaling) -> f64 {
        let (varying, rank) = (scaling.varies.sum(), self.rank as f64);
        let spread = match self.spread {
            Spread::None => 0.0,
            Spread::Isotropic => varying.min(2.0),
            Spread::Diagonal => varying,
        };
        rank * (varying - (rank - 1.0) / 2.0) + spread
    }
}

/// The precisions of normal priors at 0 on the parameters themselves.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Penalty {
    /// On the slopes' mean, and on their entries of L.
    pub mean: f64,
    pub factor: f64,
    /// On every entry of L, and root of a spread.
    pub weak: f64,
}

impl Penalty {
    pub fn on_factor(&self, scaling: &Scaling) -> Array1<f64> {
        scaling.slopes() * self.factor + self.weak
    }
}

#[derive(Clone, Debug)]
pub struct Parameters {
    pub mean: Array1<f64>,
    /// L, with a direction in each row.
    pub factor: Array2<f64>,
    pub spread: Array1<f64>,
    pub noise: f64,
}

impl Parameters {
    /// Every task has the coefficients `mean`.
    pub fn fixed(mean: Array1<f64>, noise: f64) -> Self {
        let p = mean.len();
        Self { mean, factor: Array2::zeros((0, p)), spread: Array1::zeros(p), noise }
    }

    /// The first coefficients alone.
    pub fn leading(&self, count: usize) -> Self {
        Self {
            mean: self.mean.slice(s![..count]).to_owned(),
            factor: self.factor.slice(s![.., ..count]).to_owned(),
            spread: self.spread.slice(s![..count]).to_owned(),
            noise: self.noise,
        }
    }

    /// With further coefficients, which are independent and have these means and variances.
    pub fn extended(&self, others: impl Iterator<Item = (f64, f64)> + Clone) -> Self {
        let (mut mean, mut spread) = (self.mean.to_vec(), self.spread.to_vec());
        mean.extend(others.clone().map(|of| of.0));
        spread.extend(others.map(|of| of.1));
        let mut factor = Array2::zeros((self.factor.nrows(), mean.len()));
        factor.slice_mut(s![.., ..self.mean.len()]).assign(&self.factor);
        Self { mean: mean.into(), factor, spread: spread.into(), noise: self.noise }
    }

    /// Each coefficient's variance.
    pub fn variances(&self) -> Array1<f64> {
        self.factor.pow2().sum_axis(Axis(0)) + &self.spread
    }

    /// The simplest spread that holds these variances.
    pub fn form(&self, scaling: &Scaling) -> Spread {
        let slopes = self.spread.iter().zip(&scaling.varies).skip(scaling.offset());
        let mut varying =
            slopes.filter_map(|(variance, &varies)| (varies > 0.0).then_some(variance));
        match varying.next() {
            _ if self.spread.sum() == 0.0 => Spread::None,
            Some(first) if varying.any(|other| other != first) => Spread::Diagonal,
            _ => Spread::Isotropic,
        }
    }

    /// A variance this small beside the noise or the `largest` is what a search leaves of a zero.
    pub fn is_negligible(&self, variance: f64, largest: f64) -> bool {
        variance <= 1e-6 * self.noise + NOISE_FLOOR * largest
    }

    /// The same covariance from orthogonal rows, longest first, less those that are negligible.
    pub fn pruned(self, noise_unit: f64) -> Result<Self> {
        let svd = linalg::svd(self.factor.view())?;
        let largest = linalg::max_abs(&svd.values).powi(2).min(noise_unit);
        let kept =
            svd.values.iter().take_while(|value| !self.is_negligible(value.powi(2), largest));
        let rank = kept.count();
        Ok(Self {
            factor: linalg::product(svd.u.slice(s![.., ..rank]).t(), self.factor.view()),
            ..self
        })
    }
}

/// A root R of the covariance, S = R'R: the rows of L, and an axis for each spread that is not 0.
#[derive(Clone, Debug)]
pub struct Root {
    factor: Array2<f64>,
    axes: Vec<(usize, f64)>,
}

impl Root {
    pub fn of(parameters: &Parameters) -> Self {
        let spreads = parameters.spread.iter().enumerate().filter(|(_, variance)| **variance > 0.0);
        let axes = spreads.map(|(j, variance)| (j, variance.sqrt())).collect();
        Self { factor: parameters.factor.clone(), axes }
    }

    pub fn len(&self) -> usize {
        self.factor.nrows() + self.axes.len()
    }

    /// R Z', with a column for each row of Z.
    pub fn loadings(&self, z: ArrayView2<'_, f64>) -> Array2<f64> {
        let ((rank, p), n) = (self.factor.dim(), z.nrows());
        let (mut out, mut along) = (Array2::zeros((self.len(), n)), vec![0.0; rank]);
        let (lines, factor) = (kernels::flat_mut(&mut out), self.factor.as_standard_layout());
        for (i, row) in z.rows().into_iter().enumerate() {
            let row = row.as_standard_layout();
            let row = &kernels::flat(&row)[..p];
            if rank > 0 {
                kernels::dots(&mut along, kernels::flat(&factor), row);
            }
            along.iter().enumerate().for_each(|(c, &own)| lines[c * n + i] = own);
            (rank..).zip(&self.axes).for_each(|(c, &(j, root))| lines[c * n + i] = root * row[j]);
        }
        out
    }

    /// R z.
    pub fn times(&self, z: &[f64]) -> Vec<f64> {
        let shared = self.factor.rows().into_iter().map(|row| row.dot(&ndarray::aview1(z)));
        shared.chain(self.axes.iter().map(|&(j, root)| root * z[j])).collect()
    }

    /// R' times these coordinates.
    pub fn expand(&self, coordinates: &[f64]) -> Array1<f64> {
        let (shared, own) = coordinates.split_at(self.factor.nrows());
        let mut out = Array1::zeros(self.factor.ncols());
        self.factor.rows().into_iter().zip(shared).for_each(|(row, &by)| out.scaled_add(by, &row));
        self.axes.iter().zip(own).for_each(|(&(j, root), value)| out[j] += root * value);
        out
    }
}

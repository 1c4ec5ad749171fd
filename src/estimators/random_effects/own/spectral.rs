//! One task's coefficients under one Gaussian prior, for any noise variance.
//!
//! The coefficients are mean + R' t with t standard normal, and the rows see t through the singular
//! values of Z R' = U diag(s) V'. Nothing is squared, so a variance that is 1e16 times the noise is
//! no trouble, and each further noise variance costs O(m).

use ndarray::{Array1, Array2};

use super::block::Block;
use super::parameters::{Parameters, Root};
use crate::error::Result;
use crate::linalg::kernels::{self, flat, flat_mut};
use crate::linalg::{self, Left, Tridiagonal, add_small_product, product};

#[derive(Clone)]
pub struct Conditional {
    mean: Array1<f64>,
    root: Root,
    /// s, V', and U' times the block's rows.
    values: Vec<f64>,
    axes: Array2<f64>,
    rotated: Array2<f64>,
    /// U' (y - Z mean), the square of what that leaves, and in how many dimensions.
    residuals: Vec<f64>,
    outside: f64,
    outside_rows: f64,
}

/// A row z as a [`Conditional`] sees it.
pub struct Projection {
    prior_mean: f64,
    /// V' R z, and the square of what that leaves of R z.
    along: Vec<f64>,
    unseen: f64,
}

/// What is known of z times the coefficients.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub mean: f64,
    /// The variance of its error: the part that grows with the prior's, and that from the noise.
    pub from_prior: f64,
    pub from_noise: f64,
}

impl Conditional {
    pub fn new(block: &Block, prior: &Parameters) -> Result<Self> {
        Ok(Self::of_each(&[(block, prior)])?.remove(0))
    }

    /// Several are faster together.
    pub fn of_each(cases: &[(&Block, &Parameters)]) -> Result<Vec<Self>> {
        let roots = Vec::from_iter(cases.iter().map(|case| Root::of(case.1)));
        let loadings =
            cases.iter().zip(&roots).map(|(case, root)| root.loadings(case.0.features()));
        let svds = linalg::svds(&loadings.collect::<Vec<_>>())?;
        Ok(cases
            .iter()
            .zip(roots)
            .zip(svds)
            .map(|((&case, root), svd)| Self::of(case, root, svd))
            .collect())
    }

    fn of((block, prior): (&Block, &Parameters), root: Root, svd: linalg::Svd) -> Self {
        let ((m, width), size, left) = (block.rows.dim(), svd.values.len(), svd.v.t());
        let (left, mut misfit) = (left.as_standard_layout(), vec![0.0; m]);
        kernels::dots(&mut misfit, flat(&block.rows), &[flat(&prior.mean), &[-1.0]].concat());
        let (mut residuals, mut rotated) = (vec![0.0; size], Array2::zeros((size, width)));
        add_small_product(&mut residuals, -1.0, Left::Rows(flat(&left)), &misfit, [size, m, 1]);
        kernels::add_rows(&mut misfit, 1.0, &residuals, flat(&left));
        add_small_product(
            flat_mut(&mut rotated),
            1.0,
            Left::Rows(flat(&left)),
            flat(&block.rows),
            [size, m, width],
        );
        // What rounding leaves of a zero would be divided by a noise that may be tiny.
        let values = svd.values.iter().map(|&value| if value > svd.cutoff() { value } else { 0.0 });
        Self {
            mean: prior.mean.clone(),
            root,
            values: values.collect(),
            rotated,
            outside: kernels::square(&misfit),
            outside_rows: (block.count - size) as f64,
            residuals,
            axes: svd.u.t().as_standard_layout().into_owned(),
        }
    }

    pub fn entries(&self) -> usize {
        self.axes.len() + self.rotated.len() + (self.root.len() + 1) * 3
    }

    /// Less the rows' number times ln(2 pi) / 2.
    pub fn log_likelihood(&self, noise: f64) -> f64 {
        let variance = |value: &f64| value * value + noise;
        let terms = self.values.iter().zip(&self.residuals);
        let quadratic: f64 =
            terms.map(|(value, residual)| residual * residual / variance(value)).sum();
        let logarithm = |chunk: &[f64]| match chunk.iter().map(variance).product::<f64>().ln() {
            quick if quick.is_finite() => quick,
            _ => chunk.iter().map(|value| variance(value).ln()).sum(),
        };
        let log_determinant: f64 = self.values.chunks(8).map(logarithm).sum();
        -(log_determinant + self.outside_rows * noise.ln() + quadratic + self.outside / noise) / 2.0
    }

    /// What the rows say of the noise, near this variance: their squares, and their degrees of freedom.
    pub fn scatter(&self, noise: f64) -> [f64; 2] {
        let mut sums = [self.outside, self.outside_rows];
        for (value, residual) in self.values.iter().zip(&self.residuals) {
            let share = noise / (value * value + noise);
            sums = [sums[0] + (share * residual).powi(2), sums[1] + share];
        }
        sums
    }

    /// The coefficients' mean, averaged over noise variances that have these weights.
    pub fn weighted_mean(&self, noises: impl Iterator<Item = (f64, f64)>) -> Array1<f64> {
        let (mut along, mut total) = (vec![0.0; self.values.len()], 0.0);
        for (noise, weight) in noises {
            for ((out, value), residual) in along.iter_mut().zip(&self.values).zip(&self.residuals)
            {
                *out += weight * value * residual / (value * value + noise);
            }
            total += weight;
        }
        let mut coordinates = vec![0.0; self.root.len()];
        kernels::add_rows(&mut coordinates, 1.0, &along, flat(&self.axes));
        let mut mean = self.root.expand(&coordinates);
        kernels::add_scaled(flat_mut(&mut mean), total, flat(&self.mean));
        mean
    }

    /// A draw of the coefficients from `normals`, one for each row of the root, under a prior whose
    /// mean has moved by `shift`.
    pub fn draw(
        &self,
        noise: f64,
        shift: &Array1<f64>,
        normals: impl FnOnce(usize) -> Array1<f64>,
    ) -> Array1<f64> {
        let (normals, moved) =
            (normals(self.root.len()), self.rotated.slice(ndarray::s![.., ..-1]).dot(shift));
        let mut along = self.axes.dot(&normals);
        for (i, (along, value)) in along.iter_mut().zip(&self.values).enumerate() {
            let variance = value * value + noise;
            *along = ((noise / variance).sqrt() - 1.0) * *along
                + value * (self.residuals[i] - moved[i]) / variance;
        }
        self.root.expand(flat(&(along.dot(&self.axes) + normals))) + &self.mean + shift
    }

    pub fn project(&self, z: &[f64]) -> Projection {
        let (mut loadings, mut along) = (self.root.times(z), vec![0.0; self.values.len()]);
        if !along.is_empty() {
            kernels::dots(&mut along, flat(&self.axes), &loadings);
            kernels::add_rows(&mut loadings, -1.0, &along, flat(&self.axes));
        }
        Projection {
            prior_mean: kernels::dot(flat(&self.mean), z),
            along,
            unseen: kernels::square(&loadings),
        }
    }

    pub fn estimate(&self, row: &Projection, noise: f64) -> Estimate {
        let mut sum = Estimate { mean: row.prior_mean, from_prior: row.unseen, from_noise: 0.0 };
        for ((along, value), residual) in row.along.iter().zip(&self.values).zip(&self.residuals) {
            let share = along / (value * value + noise);
            sum.mean += share * value * residual;
            sum.from_prior += (share * noise).powi(2);
            sum.from_noise += (share * value).powi(2) * noise;
        }
        sum
    }

    /// The derivative of that estimate in the prior's mean: z less what the task's rows tell of it.
    pub fn reliance(&self, z: &[f64], row: &Projection, noise: f64) -> Vec<f64> {
        let gain = |(along, value): (&f64, &f64)| along * value / (value * value + noise);
        let (gains, mut left): (Vec<f64>, _) =
            (row.along.iter().zip(&self.values).map(gain).collect(), z.to_vec());
        kernels::add_strided_rows(
            &mut left,
            -1.0,
            &gains,
            flat(&self.rotated),
            self.rotated.ncols(),
        );
        left
    }
}

/// A block's log-likelihood under each of many noise variances, up to the constant of
/// [`Conditional::log_likelihood`] and several times faster.
pub fn log_likelihoods(block: &Block, prior: &Parameters, noises: &[f64]) -> Result<Vec<f64>> {
    /// Forming Z S Z' rounds away any noise that is much smaller than it.
    const WORST_CONDITION: f64 = 1e11;
    let loadings = Root::of(prior).loadings(block.features());
    let signal = product(loadings.t(), loadings.view());
    if noises.iter().any(|noise| signal.diag().sum() > WORST_CONDITION * noise) {
        let exact = Conditional::new(block, prior)?;
        return Ok(noises.iter().map(|&noise| exact.log_likelihood(noise)).collect());
    }
    let form =
        Tridiagonal::new(signal, (&block.targets() - &block.features().dot(&prior.mean)).to_vec());
    let compressed_away = (block.count - block.rows.nrows()) as f64;
    let at =
        |&noise: &f64| -(form.log_determinant_and_form(noise) + compressed_away * noise.ln()) / 2.0;
    Ok(noises.iter().map(at).collect())
}

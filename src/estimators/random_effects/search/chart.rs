//! Coordinates around one point, in which the information is near I.
//!
//! They remove the effect of collinear features and of uneven variances, which otherwise make
//! L-BFGS crawl.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::tuning::DAMPING;
use crate::error::{Error, Result};
use crate::estimators::Objective;
use crate::estimators::random_effects::evidence::information::Information;
use crate::estimators::random_effects::evidence::metric::Metric;
use crate::estimators::random_effects::evidence::sample::Sample;
use crate::estimators::random_effects::own::parameters::{Parameters, Shape, Spread};
use crate::linalg::{self, product};

/// Coefficients that share one standard deviation, which is `start + step * coordinate`.
struct Group {
    members: Vec<usize>,
    start: f64,
    step: f64,
    /// The information on their variance, and on their mean.
    on_variance: f64,
    on_mean: f64,
}

/// Offsets from a point: of the mean, L, each spread's root, and the log of the noise.
pub struct Chart<'a> {
    sample: &'a Sample<'a>,
    shape: Shape,
    origin: Parameters,
    mean_metric: Metric<'a>,
    factor_metric: Metric<'a>,
    factor_mixing: Array2<f64>,
    groups: Vec<Group>,
    noise_step: f64,
}

fn groups(
    information: &Information<'_>,
    sample: &Sample<'_>,
    shape: Shape,
    origin: &Parameters,
) -> Vec<Group> {
    let (scaling, diagonal) = (&sample.compressed.scaling, information.diagonal());
    let group = |members: Vec<usize>, squares: f64| {
        let (variance, on_mean) =
            (origin.spread[members[0]], members.iter().map(|&i| diagonal[i]).sum());
        let curvature: f64 = 2.0 * variance * squares + DAMPING * on_mean;
        let step = (curvature + shape.penalty.weak * members.len() as f64).sqrt().recip();
        Group { members, start: variance.sqrt(), step, on_variance: squares / 2.0, on_mean }
    };
    let squares = information.diagonal_squares();
    let varying =
        (0..diagonal.len()).filter(|&i| shape.spread != Spread::None && scaling.varies[i] > 0.0);
    let (alone, together): (Vec<usize>, Vec<usize>) =
        varying.partition(|&i| shape.spread == Spread::Diagonal || i < scaling.offset());
    let together = (!together.is_empty()).then(|| group(together, information.isotropic_squares()));
    let all = alone.into_iter().map(|i| group(vec![i], squares[i])).chain(together);
    all.filter(|group| group.on_mean > 0.0 && group.step.is_finite()).collect()
}

impl<'a> Chart<'a> {
    pub fn new(sample: &'a Sample<'a>, shape: Shape, mut origin: Parameters) -> Result<Self> {
        let (scaling, information) =
            (&sample.compressed.scaling, Information::roughly_at(sample, &origin)?);
        let (inner, rank) = (information.inner(), origin.factor.nrows());
        let explained = inner.diag().sum() + information.diagonal().dot(&origin.spread);
        let damped = inner / information.tasks + Array2::<f64>::eye(rank) * DAMPING;
        let factor_mixing = linalg::inverse_cholesky(damped.view()).ok_or(Error::Numerical {
            what: "the information of the random effects is not finite",
        })?;
        let mean_ridge = sample.compressed.on_mean(shape.penalty);
        let mean_metric = information.metric(&scaling.has_mean, &mean_ridge)?;
        let factor_ridge = shape.penalty.on_factor(scaling) / damped.diag().mean().unwrap_or(1.0);
        let factor_metric = match rank == 0
            || (&scaling.has_mean, &mean_ridge) == (&scaling.varies, &factor_ridge)
        {
            true => mean_metric.clone(),
            false => information.metric(&scaling.varies, &factor_ridge)?,
        };
        origin.mean = mean_metric.seen(origin.mean.insert_axis(Axis(0))).remove_axis(Axis(0));
        origin.factor = factor_metric.seen(origin.factor);
        let rows = sample.rows as f64;
        let noise_step = match shape.noise {
            Some(_) => 0.0,
            None => ((rows - explained).powi(2) / rows / 2.0).clamp(0.25, rows).sqrt().recip(),
        };
        let groups = groups(&information, sample, shape, &origin);
        Ok(Self {
            sample,
            shape,
            origin,
            mean_metric,
            factor_metric,
            factor_mixing,
            groups,
            noise_step,
        })
    }

    /// The parameters at a point, and each group's signed standard deviation.
    pub fn parameters(&self, point: &[f64]) -> (Parameters, Vec<f64>) {
        let shape = (self.factor_mixing.nrows(), self.factor_metric.len());
        let (mean, rest) = point.split_at(self.mean_metric.len());
        let (factor, rest) = rest.split_at(shape.0 * shape.1);
        let factor = ArrayView2::from_shape(shape, factor).expect("split to size");
        let factor = self.factor_metric.expand(product(self.factor_mixing.t(), factor).view());
        let mean = self.mean_metric.expand(ndarray::aview1(mean).insert_axis(Axis(0)));
        let root = |(group, offset): (&Group, &f64)| group.start + group.step * offset;
        let (roots, mut spread): (Vec<f64>, _) =
            (self.groups.iter().zip(rest).map(root).collect(), self.origin.spread.clone());
        for (group, root) in self.groups.iter().zip(&roots) {
            group.members.iter().for_each(|&i| spread[i] = root * root);
        }
        let (floor, growth) =
            (self.shape.noise_floor(), (self.noise_step * rest[roots.len()]).exp());
        let parameters = Parameters {
            mean: mean.remove_axis(Axis(0)) + &self.origin.mean,
            factor: factor + &self.origin.factor,
            spread,
            noise: self.shape.noise.unwrap_or(floor + (self.origin.noise - floor) * growth),
        };
        (parameters, roots)
    }

    /// A root of 0 has no gradient, even where its variance has. If a step of Fisher scoring on the
    /// variances near 0 promises more than `tolerance`, this gives that step.
    pub fn lift(&self, here: &Parameters, tolerance: f64) -> Result<Option<Array1<f64>>> {
        let is_low = |group: &&Group| {
            4.0 * here.spread[group.members[0]] * group.on_variance < DAMPING * group.on_mean
        };
        if !self.groups.iter().any(|group| is_low(&group)) {
            return Ok(None);
        }
        let gradient = self.sample.objective(here, self.shape)?.spread;
        let mut step = Array1::zeros(gradient.len());
        for group in self.groups.iter().filter(is_low) {
            let slope: f64 = group.members.iter().map(|&i| gradient[i]).sum();
            if slope < 0.0 && slope * slope > 2.0 * group.on_variance * tolerance {
                group.members.iter().for_each(|&i| step[i] = -slope / group.on_variance);
            }
        }
        Ok((step.sum() > 0.0 && step.sum().is_finite()).then_some(step))
    }
}

impl Objective for Chart<'_> {
    fn dimension(&self) -> usize {
        let factor = self.factor_mixing.nrows() * self.factor_metric.len();
        self.mean_metric.len() + factor + self.groups.len() + 1
    }

    fn evaluate(&self, point: &[f64], out: &mut [f64]) -> Result<f64> {
        let (parameters, roots) = self.parameters(point);
        let gradient = self.sample.objective(&parameters, self.shape)?;
        let mean = self.mean_metric.contract(gradient.mean.view().insert_axis(Axis(0)));
        let factor = self.factor_metric.contract(gradient.factor.view());
        let factor = product(self.factor_mixing.view(), factor.view());
        let spread = self.groups.iter().zip(roots).map(|(group, root)| {
            2.0 * root * group.step * group.members.iter().map(|&i| gradient.spread[i]).sum::<f64>()
        });
        let above_floor = 1.0 - self.shape.noise_floor() / parameters.noise;
        let noise = gradient.log_noise * above_floor * self.noise_step;
        let all = mean.iter().chain(&factor).copied().chain(spread).chain([noise]);
        out.iter_mut().zip(all).for_each(|(out, value)| *out = value);
        Ok(gradient.value)
    }
}

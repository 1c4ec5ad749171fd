//! Starting points.

use ndarray::{Array1, Array2, Axis, s};
use rand::Rng;

use super::tuning::*;
use crate::error::Result;
use crate::estimators::random_effects::evidence::information::Information;
use crate::estimators::random_effects::evidence::sample::Sample;
use crate::estimators::random_effects::evidence::scatter;
use crate::estimators::random_effects::own::parameters::{
    NOISE_FLOOR, Parameters, Penalty, Shape, Spread,
};
use crate::geometry::gaussian;

/// Where every fit of some tasks sets out from.
#[derive(Clone)]
pub struct Origin {
    /// One regression for all tasks: the model with no random effects.
    pub pooled: Parameters,
    /// That, or something nearer where tasks lie far apart.
    pub start: Parameters,
    /// See [`Shape::noise_unit`].
    pub noise_unit: f64,
}

/// Moves the mean to its optimum under these variances. A wide mean is left to the climb.
fn with_best_mean(
    sample: &Sample<'_>,
    mut parameters: Parameters,
    penalty: Penalty,
) -> Result<Parameters> {
    let scaling = &sample.compressed.scaling;
    if sample.compressed.axes.is_none() && scaling.has_mean.sum() > 0.0 {
        let (information, ridge) =
            (Information::at(sample, &parameters)?, sample.compressed.on_mean(penalty));
        let gradient = information.score() - &ridge * &parameters.mean;
        parameters.mean += &information.metric(&scaling.has_mean, &ridge)?.solve(&gradient);
    }
    Ok(parameters)
}

impl Origin {
    /// `noise` is the noise variance, if it is known.
    pub fn of(sample: &Sample<'_>, noise: Option<f64>, penalty: Penalty) -> Result<Self> {
        let (scaling, scatter) = (&sample.compressed.scaling, &sample.compressed.scatter);
        let zero = Parameters::fixed(Array1::zeros(scaling.coefficients()), noise.unwrap_or(1.0));
        let mut pooled = with_best_mean(sample, zero, penalty)?;
        if noise.is_some() {
            return Ok(Self { start: pooled.clone(), pooled, noise_unit: 1.0 });
        }
        // At a noise variance of 1, the value is half the squared error.
        let left = 2.0 * sample.value(&pooled)? / sample.rows as f64;
        let real =
            |variance: Option<f64>| variance.filter(|&each| each > scatter::rounding(scaling));
        let (within, own) = (real(scatter.within()), real(scatter.own()));
        let noise_unit = [real(Some(left)), within, own].into_iter().flatten().fold(1.0, f64::min);
        pooled.noise = left.max(NOISE_FLOOR * noise_unit);
        let mut start = pooled.clone();
        if noise_unit < FAR_APART * left {
            let (slopes, within) = (scaling.varying_slopes(), within.unwrap_or(left).min(left));
            start.spread = &slopes * (within / slopes.sum().max(1.0));
            start.spread.slice_mut(s![..scaling.offset()]).fill(left);
            start.noise = noise_unit;
            start = with_best_mean(sample, start, penalty)?;
        }
        Ok(Self { pooled, start, noise_unit })
    }
}

/// A start of this shape near the parameters `from`, which have any shape.
pub fn reshape(sample: &Sample<'_>, from: &Parameters, shape: Shape) -> Result<Parameters> {
    let scaling = &sample.compressed.scaling;
    let mut start = from.clone().pruned(shape.noise_unit)?;
    let kept = start.factor.nrows().min(shape.rank);
    let dropped = start.factor.slice(s![kept.., ..]).pow2().sum_axis(Axis(0));
    start.factor = &start.factor.slice(s![..kept, ..]) * &scaling.varies;
    start.mean *= &scaling.has_mean;
    if kept < shape.rank {
        // Directions that the spread has taken up would not show in the scores.
        let judge = match shape.spread {
            Spread::None if from.spread.sum() > from.noise / FAR_APART => {
                Parameters { spread: &from.spread * FAR_APART, ..from.clone() }
            }
            _ => from.clone(),
        };
        let ridge = shape.penalty.on_factor(scaling);
        let (rows, ratios) =
            Information::at(sample, &judge)?.new_directions(shape.rank - kept, &ridge)?;
        // One step of Fisher scoring.
        let lengths = ratios.mapv(|ratio| (ratio - 1.0).max(LEAST_DIRECTION).sqrt());
        start
            .factor
            .append(Axis(0), (rows * lengths.insert_axis(Axis(1))).view())
            .expect("equal widths");
    }
    let (slopes, varied) = (scaling.varying_slopes(), from.variances().sum());
    let share = if varied > 0.0 { LEAST_SPREAD } else { FIRST_SPREAD };
    let least = share * start.noise / scaling.varies.sum().max(1.0);
    let spread = (&start.spread + dropped).mapv(|variance| variance.max(least)) * &scaling.varies;
    let scale = (start.noise + varied).min(shape.noise_unit);
    start.noise = start.noise.max(LEAST_NOISE * scale).max(2.0 * shape.noise_floor());
    start.spread = match shape.spread {
        Spread::None => {
            start.noise += from.spread.sum();
            spread * 0.0
        }
        Spread::Diagonal => spread,
        Spread::Isotropic => {
            &slopes * (spread.dot(&slopes) / slopes.sum().max(1.0))
                + (&scaling.varies - &slopes) * &spread
        }
    };
    start.noise = shape.noise.unwrap_or(start.noise);
    Ok(start)
}

/// Local optima differ in which directions they spend the rank on, so a restart draws new ones.
pub fn scrambled(
    sample: &Sample<'_>,
    best: &Parameters,
    shape: Shape,
    rng: &mut dyn Rng,
) -> Result<Parameters> {
    let (scaling, start) = (&sample.compressed.scaling, reshape(sample, best, shape)?);
    let information = Information::at(sample, &start)?;
    let metric = information.metric(&scaling.varies, &shape.penalty.on_factor(scaling))?;
    let draw: Array2<f64> = gaussian((shape.rank, metric.len()), rng)
        * (information.tasks / metric.len().max(1) as f64).sqrt();
    // Rounding decides each coordinate's sign, and must not decide the draw.
    let signs = metric.contract(gaussian((1, scaling.coefficients()), rng).view()).signum();
    Ok(Parameters { factor: metric.expand((draw * signs).view()), ..start })
}

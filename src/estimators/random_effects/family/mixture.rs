//! Mixtures of normal distributions.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

#[derive(Clone, Copy, Debug)]
pub struct Normal {
    pub weight: f64,
    pub mean: f64,
    pub sd: f64,
}

/// The mean and the variance.
pub fn moments(parts: &[Normal]) -> [f64; 2] {
    let mean: f64 = parts.iter().map(|part| part.weight * part.mean).sum();
    [
        mean,
        parts.iter().map(|part| part.weight * (part.sd.powi(2) + (part.mean - mean).powi(2))).sum(),
    ]
}

/// The point with this probability below it.
pub fn quantile(parts: &[Normal], probability: f64) -> f64 {
    let [mean, variance] = moments(parts);
    if variance == 0.0 {
        return mean;
    }
    let (side, tail) =
        if probability < 0.5 { (-1.0, probability) } else { (1.0, 1.0 - probability) };
    mean + side * tail_distance(parts, mean, variance.sqrt(), side, tail)
}

/// The mean of exp(power * (center + x)).
///
/// That can come from a tail far beyond anything in training, as when most tasks are all zeros. So x
/// is taken as one normal, and capped at `ceiling`, or else well above its own mean.
pub fn capped_exponential(parts: &[Normal], center: f64, ceiling: f64, power: f64) -> f64 {
    const REACH: f64 = 4.0;
    let [mean, variance] = moments(parts);
    let sd = variance.sqrt().max(1e-12);
    let cap = ceiling.max(mean + REACH * sd.min(1.0));
    let log_above = |y: f64| beyond(&[Normal { weight: 1.0, mean: 0.0, sd }], y).ln();
    let below =
        power * (center + mean + power * variance / 2.0) + log_above(mean + power * variance - cap);
    below.exp() + (power * (center + cap) + log_above(cap - mean)).exp()
}

/// The chance that Student's t lies further from 0 than `t`.
pub fn student_tails(freedom: f64, t: f64) -> f64 {
    2.0 * beyond(&student_parts(freedom), t.abs()).min(0.5)
}

/// Student's t, out to where its tails are far below any p-value that is read.
pub fn student_parts(freedom: f64) -> Vec<Normal> {
    let part = |(weight, variance): (f64, f64)| Normal { weight, mean: 0.0, sd: variance.sqrt() };
    student_by(freedom, 1e-30, 0.5).into_iter().map(part).collect()
}

pub fn log_density(parts: &[Normal], y: f64) -> f64 {
    let each =
        |part: &Normal| (part.weight / part.sd).ln() - ((y - part.mean) / part.sd).powi(2) / 2.0;
    crate::linalg::normalize_log_weights(&mut parts.iter().map(each).collect::<Vec<_>>())
        - TAU.ln() / 2.0
}

/// The probability above `y`.
pub fn beyond(parts: &[Normal], y: f64) -> f64 {
    parts
        .iter()
        .map(|part| part.weight * libm::erfc((y - part.mean) / part.sd * FRAC_1_SQRT_2) / 2.0)
        .sum()
}

/// Student's t as a mixture of normals: the weight and the variance of each. They lie evenly in the
/// logarithm of the variance, out to a weight of `lightest` beside the heaviest.
pub fn student(freedom: f64, lightest: f64) -> Vec<(f64, f64)> {
    student_by(freedom, lightest, 1.0)
}

fn student_by(freedom: f64, lightest: f64, coarseness: f64) -> Vec<(f64, f64)> {
    let spacing = coarseness * (1.25 * (2.0 / freedom).sqrt()).min(1.0);
    let node = |k: i32| {
        let log_precision = f64::from(k) * spacing;
        (
            (freedom / 2.0 * (1.0 + log_precision - log_precision.exp())).exp(),
            (-log_precision).exp(),
        )
    };
    let side = |sign: i32| (1..).map(move |k| node(sign * k)).take_while(|node| node.0 >= lightest);
    let nodes: Vec<_> = [node(0)].into_iter().chain(side(1)).chain(side(-1)).collect();
    let total: f64 = nodes.iter().map(|node| node.0).sum();
    nodes.into_iter().map(|(weight, variance)| (weight / total, variance)).collect()
}

/// How far from the mean, on one side, the probability beyond is `tail`. Newton's method, inside
/// the bracket that Chebyshev's inequality gives.
fn tail_distance(parts: &[Normal], mean: f64, sd: f64, side: f64, tail: f64) -> f64 {
    const MOST_STEPS: usize = 200;
    let (mut low, mut high) = (-2.0 * sd, sd / tail.sqrt());
    let mut distance = sd * (-1.2 * (2.0 * tail).ln()).sqrt().min(high / sd);
    for _ in 0..MOST_STEPS {
        let (mut beyond, mut density) = (0.0, 0.0);
        for part in parts {
            let z = (distance - side * (part.mean - mean)) / part.sd.max(f64::MIN_POSITIVE);
            beyond += part.weight * libm::erfc(z * FRAC_1_SQRT_2) / 2.0;
            density += part.weight * (-z * z / 2.0).exp() / (part.sd * TAU.sqrt());
        }
        *(if beyond > tail { &mut low } else { &mut high }) = distance;
        let next = distance + (beyond - tail) / density;
        if (beyond - tail).abs() <= 1e-6 * tail && next.is_finite() {
            return next;
        }
        distance = if next > low && next < high { next } else { (low + high) / 2.0 };
    }
    distance
}

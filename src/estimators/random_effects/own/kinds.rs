//! The kinds of task: a few priors and noise variances, of which each task has one.
//!
//! This is the guard against negative transfer. A posterior weighs the kinds by how well each explains
//! the task's rows, from weights that held-out tasks have set.

use ndarray::{Array1, Array2, Axis, s};

use super::parameters::Parameters;
use super::path::{Path, Stretch};
use crate::error::Result;
use crate::estimators::random_effects::design::scaling::Scaling;
use crate::estimators::random_effects::family::Discrete;
use crate::estimators::random_effects::family::mixture::Normal;
use crate::linalg::kernels::{dot, flat, flat_mut};
use crate::shards::Peers;

const BLURS: [f64; 8] = [0.0, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0];
/// Each part of a path may be this many times as strong as usual.
pub const STRETCHES: [f64; 3] = [1.0, 0.05, 20.0];
const WIDE_WEIGHT: f64 = 0.02;
const NEGLIGIBLE: f64 = 1e-6;

#[derive(Clone, Copy, Debug)]
pub struct Kind {
    pub weight: f64,
    /// The share of the slopes' variance that is spread evenly over all directions.
    pub blur: f64,
    /// The variance that is added to the predictor, through the slopes and through the intercept.
    pub wide: [f64; 2],
    /// What is added to the intercept's mean, so that the expected target stays as it was.
    pub shift: f64,
    pub stretch: Stretch,
}

impl Kind {
    pub const USUAL: Self =
        Self { weight: 1.0, blur: 0.0, wide: [0.0; 2], shift: 0.0, stretch: [1.0; 3] };
}

#[derive(Clone, Debug)]
pub struct Kinds {
    /// The usual kind comes first.
    pub list: Vec<Kind>,
    /// What is added to the slopes' variance for the error of their mean. A task far quieter than
    /// the others sees that error, even where the fit saw no variance.
    pub mean_error: f64,
    /// The noise variances that a task may have, the fitted one first.
    pub noises: Vec<f64>,
    pub noise_weights: Vec<f64>,
    /// A posterior leaves out what is less likely than this, beside the likeliest.
    pub negligible: f64,
}

impl Kinds {
    /// Even weights for the blurs or for a path's stretches, one `wide` kind for a task unlike any
    /// seen, and the noise as it is.
    pub fn even(noise: f64, wide: [f64; 2], path: Option<&Path>) -> Self {
        let stretch = |k: usize| [k % 3, k / 3 % 3, k / 9].map(|digit| STRETCHES[digit]);
        let mut list: Vec<Kind> = match path {
            None => BLURS.iter().map(|&blur| Kind { blur, ..Kind::USUAL }).collect(),
            Some(path) => (0..if path.seasons.is_empty() { 9 } else { 27 })
                .map(|k| Kind { stretch: stretch(k), ..Kind::USUAL })
                .collect(),
        };
        let weight = (1.0 - WIDE_WEIGHT) / list.len() as f64;
        list.iter_mut().for_each(|kind| kind.weight = weight);
        list.push(Kind { weight: WIDE_WEIGHT, blur: 1.0, wide, ..Kind::USUAL });
        let (noises, noise_weights) = (vec![noise], vec![1.0]);
        Self { list, mean_error: 0.0, noises, noise_weights, negligible: NEGLIGIBLE }
    }

    /// Adds a kind for a task whose level is far from all others. It is too rare to widen a stranger's forecast.
    pub fn add_stray(&mut self) {
        const WEIGHT: f64 = 1e-5;
        const WIDENING: f64 = 100.0;
        let wide = self.list[self.list.len() - 1];
        self.list[0].weight -= WEIGHT;
        self.list.push(Kind {
            weight: WEIGHT,
            wide: [wide.wide[0], WIDENING * wide.wide[1]],
            ..wide
        });
    }

    /// A wider prior would make a rare outcome far more likely. So each kind is shifted until a usual
    /// row, whose predictor has this mean and variance, expects what it did.
    pub fn keep_the_mean(&mut self, family: &dyn Discrete, mean: f64, variance: f64) {
        let expected = |shift: f64, added: f64| {
            let sd = (variance + added).sqrt();
            family.mean(&[Normal { weight: 1.0, mean: mean + shift, sd }], 1.0)
        };
        for kind in self.list.iter_mut().filter(|kind| kind.wide != [0.0; 2]) {
            let added = kind.wide[0] + kind.wide[1];
            let mut ends = [-added, added];
            for _ in 0..30 {
                kind.shift = (ends[0] + ends[1]) / 2.0;
                ends[usize::from(expected(kind.shift, added) > expected(0.0, 0.0))] = kind.shift;
            }
        }
    }

    /// A kind's prior. The intercept keeps its own variance: blurred with the slopes it would leak
    /// into them and widen every interval.
    pub fn prior(&self, kind: &Kind, parameters: &Parameters, scaling: &Scaling) -> Parameters {
        let (Kind { blur, wide, shift, .. }, slopes) = (*kind, scaling.varying_slopes());
        let even = (blur * (parameters.variances().dot(&slopes) + self.mean_error) + wide[0])
            / slopes.sum().max(1.0);
        let mut prior = parameters.clone();
        prior.mean.iter_mut().take(scaling.offset()).for_each(|intercept| *intercept += shift);
        prior
            .factor
            .slice_mut(s![.., scaling.offset()..])
            .mapv_inplace(|entry| entry * (1.0 - blur).sqrt());
        prior.spread = &parameters.spread * (1.0 - blur * &slopes)
            + even * &slopes
            + wide[1] * (&scaling.varies - &slopes);
        prior
    }

    /// Each kind with its prior. A kind that is the same as the one before has none.
    pub fn priors(&self, parameters: &Parameters, scaling: &Scaling) -> Vec<Option<Parameters>> {
        let mut last: Option<(Parameters, Stretch)> = None;
        let distinct = |kind: &Kind| {
            let prior = self.prior(kind, parameters, scaling);
            let before = last.replace((prior.clone(), kind.stretch));
            before
                .is_none_or(|last| last.1 != kind.stretch || !is_same(&last.0, &prior))
                .then_some(prior)
        };
        self.list.iter().map(distinct).collect()
    }

    /// Lets a task have its own noise: any in steps of root 2, from above `loudest` down to below
    /// `quietest`. This also mends the noise that short tasks drive to its `floor`.
    pub fn add_noises(&mut self, [quietest, loudest]: [f64; 2], floor: f64) {
        const MOST_NOISES: usize = 200;
        const HEADROOM: [f64; 2] = [16.0, 4.0];
        let fitted = self.noises[0];
        let top = HEADROOM[1] * loudest.max(fitted);
        let bottom = (quietest.min(fitted) / HEADROOM[0]).max(floor);
        // The rungs lie around the fitted noise, so they stay put when the ends move a little.
        let above = (2.0 * (top / fitted).log2()).ceil().min(MOST_NOISES as f64 / 2.0);
        let ladder =
            (0..MOST_NOISES).map(|step| fitted * ((above - step as f64 + 0.5) / 2.0).exp2());
        self.noises.extend(ladder.take_while(|&noise| noise >= bottom));
        // Nor does a rung's weight beside the fitted noise's depend on how many there are.
        let trusted = if fitted > floor { 64.0 } else { 0.2 };
        let total = trusted + (self.noises.len() - 1) as f64;
        self.noise_weights = vec![total.recip(); self.noises.len()];
        self.noise_weights[0] = trusted / total;
    }

    /// Finds the weights under which some tasks are likeliest, by expectation-maximisation. Each has
    /// a table of its likelihoods, by kind and noise. The starting weights count as a few tasks, so
    /// none reaches 0.
    pub fn learn(&mut self, tables: &[Array2<f64>], peers: Peers<'_>) -> Result<()> {
        const ROUNDS: usize = 60;
        const STARTING_TASKS: f64 = 2.0;
        let first: Array1<f64> = self.list.iter().map(|kind| kind.weight).collect();
        let start = (first, Array1::from(self.noise_weights.clone()));
        let (mut priors, mut noises) = start.clone();
        for _ in 0..ROUNDS {
            let mut shares = Array2::zeros((priors.len(), noises.len()));
            let joint = &priors.view().insert_axis(Axis(1)) * &noises;
            for table in tables {
                let evidence = dot(flat(table), flat(&joint));
                if evidence > 0.0 {
                    shares.scaled_add(evidence.recip(), table);
                }
            }
            peers.sum(&mut [flat_mut(&mut shares)])?;
            let shares = shares * joint;
            let total = shares.sum() + STARTING_TASKS;
            priors = (shares.sum_axis(Axis(1)) + &start.0 * STARTING_TASKS) / total;
            noises = (shares.sum_axis(Axis(0)) + &start.1 * STARTING_TASKS) / total;
        }
        self.list.iter_mut().zip(priors).for_each(|(kind, weight)| kind.weight = weight);
        self.noise_weights = noises.to_vec();
        Ok(())
    }
}

/// Whether two priors differ by rounding at most.
fn is_same(a: &Parameters, b: &Parameters) -> bool {
    let close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-14 * a.abs();
    a.mean == b.mean && a.factor == b.factor && a.spread.iter().zip(&b.spread).all(close)
}

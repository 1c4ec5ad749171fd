//! The distribution of one row's target.
//!
//! Its centre is the posterior's, with the fitted parameters taken as true. Its width also allows
//! for their error: the mean's covariance is added, and the part that comes from the tasks'
//! variances follows Student's t.

use super::belief::Belief;
use super::discrete::Discrete;
use super::mixture::{self, Normal};
use super::population::Population;
use crate::data::Family;
use crate::estimators::random_effects::model::posterior::Estimate;

/// A row's predictor under one prior and noise variance.
struct State {
    weight: f64,
    noise: f64,
    estimate: Estimate,
}

/// What a row adds to its features' part of the predictor, in standard units.
#[derive(Clone, Copy)]
pub struct Extras {
    pub offset: f64,
    pub variance: f64,
    /// The row's noise variance, as a multiple of the task's.
    pub noise: f64,
    /// Its exposure or trials.
    pub size: f64,
}

impl Extras {
    pub const NONE: Self = Self { offset: 0.0, variance: 0.0, noise: 0.0, size: 1.0 };
}

pub struct Predictive<'a> {
    population: &'a Population,
    states: Vec<State>,
    extras: Extras,
    /// The variance that comes from the error of the mean.
    from_mean: f64,
}

impl<'a> Predictive<'a> {
    pub fn new(population: &'a Population, belief: &Belief, z: &[f64], extras: Extras) -> Self {
        let (mut states, mut likeliest) = (Vec::new(), None);
        let rows: Vec<_> =
            belief.components.iter().map(|each| each.conditional.project(z)).collect();
        for (component, row) in belief.components.iter().zip(&rows) {
            for &(noise, weight) in &component.noises {
                if likeliest.is_none_or(|(most, _, _, _)| weight > most) {
                    likeliest = Some((weight, &component.conditional, row, noise));
                }
                states.push(State {
                    weight,
                    noise,
                    estimate: component.conditional.estimate(row, noise),
                });
            }
        }
        let from_mean = population.uncertainty.as_ref().zip(likeliest).map_or(
            0.0,
            |(uncertainty, (_, conditional, row, noise))| {
                uncertainty.variance(&conditional.reliance(z, row, noise))
            },
        );
        Self { population, states, extras, from_mean }
    }

    /// The predictor, with the fitted parameters taken as true.
    fn plain(&self) -> Vec<Normal> {
        let part = |State { weight, estimate, .. }: &State| Normal {
            weight: *weight,
            mean: estimate.mean + self.extras.offset,
            sd: (estimate.from_prior + estimate.from_noise + self.extras.variance).sqrt(),
        };
        self.states.iter().map(part).collect()
    }

    /// The predictor plus the noise, allowing for the parameters' error.
    fn honest(&self) -> Vec<Normal> {
        /// Lighter parts of the tasks' t hardly move a 99% interval. The noise's t has to reach far
        /// outliers.
        const LIGHTEST: [f64; 2] = [2e-3, 1e-12];
        /// If the variance's relative variance is below this, one normal stands for the t.
        const NEARLY_KNOWN: f64 = 2e-3;
        let (response, known) = (&self.population.response, (f64::INFINITY, 1.0, 1.0));
        let uncertainty = self.population.uncertainty.as_ref();
        let (freedom, task_factor, noise_factor) =
            uncertainty.map_or(known, |each| (each.freedom, each.task_factor, each.noise_factor));
        // A learned guard allows for some error itself: its wide prior fattens the tails about as
        // one degree of freedom less would, and held-out tasks have weighed its noises.
        let (freedom, noise_factor) =
            match self.population.guarded && self.population.guard.noises.len() > 1 {
                true => (freedom + 1.0, 1.0),
                false => (freedom, noise_factor),
            };
        let noise_factor =
            if response.family.is_discrete() { 0.0 } else { noise_factor * self.extras.noise };
        let open = |state: &State| (state.estimate.from_prior + self.from_mean) * task_factor;
        let fixed = |state: &State| state.estimate.from_noise + self.extras.variance;
        let mean_of = |of: &dyn Fn(&State) -> f64| {
            self.states.iter().map(|state| state.weight * of(state)).sum::<f64>()
        };
        let share = mean_of(&open)
            / mean_of(&|state| open(state) + fixed(state) + state.noise * noise_factor);
        let one = 1.0 + 2.0 / freedom;
        // Each stretch is a weight, and factors on the open variance and on the noise's.
        let stretches: Vec<(f64, f64, f64)> = if response.family == Family::Robust
            && noise_factor > 0.0
        {
            let nodes = mixture::student(response.tail.recip(), LIGHTEST[1]);
            nodes.into_iter().map(|(weight, factor)| (weight, one, factor)).collect()
        } else if !response.family.is_discrete() && share * share * 2.0 / freedom > NEARLY_KNOWN {
            mixture::student(freedom, LIGHTEST[0])
                .into_iter()
                .map(|(weight, factor)| (weight, factor, 1.0))
                .collect()
        } else {
            vec![(1.0, one, 1.0)]
        };
        let mut parts = Vec::with_capacity(self.states.len() * stretches.len());
        for state in &self.states {
            parts.extend(stretches.iter().map(|&(weight, on_open, on_noise)| {
                Normal {
                    weight: state.weight * weight,
                    mean: state.estimate.mean + self.extras.offset,
                    sd: (open(state) * on_open
                        + fixed(state)
                        + state.noise * noise_factor * on_noise)
                        .sqrt(),
                }
            }));
        }
        parts
    }

    fn discrete<'b>(&'b self, parts: &'b [Normal]) -> Option<Discrete<'b>> {
        let response = &self.population.response;
        response.family.is_discrete().then_some(Discrete {
            response,
            size: self.extras.size,
            parts,
        })
    }

    /// The expected target.
    pub fn mean(&self) -> f64 {
        let parts = self.plain();
        let linear = || self.population.scaling.target_to_user(mixture::moments(&parts)[0]);
        self.discrete(&parts).map_or_else(linear, |discrete| discrete.mean())
    }

    /// The predictor's mean, variance and central interval, in standard units.
    pub fn standard_summary(&self, level: f64) -> [f64; 4] {
        mixture::summary(&self.honest(), level)
    }

    /// The target's mean, variance and central interval.
    pub fn summary(&self, level: f64) -> [f64; 4] {
        let (plain, scaling) = (self.plain(), &self.population.scaling);
        if let Some(discrete) = self.discrete(&plain) {
            let (mean, [lower, upper]) =
                (discrete.mean(), Discrete { parts: &self.honest(), ..discrete }.interval(level));
            // A skewed chance can have its mean outside its central interval.
            let is_chance =
                self.population.response.family == Family::Binary && self.extras.size == 1.0;
            let [lower, upper] =
                if is_chance { [lower.min(mean), upper.max(mean)] } else { [lower, upper] };
            return [mean, discrete.variance(), lower, upper];
        }
        let [mean, variance, lower, upper] = self.standard_summary(level);
        let [mean, lower, upper] = [mean, lower, upper].map(|value| scaling.target_to_user(value));
        [mean, variance * scaling.y_unit * scaling.y_unit, lower, upper]
    }

    /// The logarithm of the probability or the density of a target.
    pub fn log_density(&self, y: f64) -> f64 {
        let (plain, scaling) = (self.plain(), &self.population.scaling);
        match self.discrete(&plain) {
            Some(discrete) => discrete.log_probability(y),
            None => {
                mixture::log_density(&self.honest(), (y - scaling.y_center) / scaling.y_unit)
                    - scaling.y_unit.ln()
            }
        }
    }
}

//! The distribution of one row's target.
//!
//! Its centre is the posterior's, with the fitted parameters taken as true. Its width also allows
//! for their error: that of the shared coefficients is added, and the part that comes from the tasks'
//! variances follows Student's t.

use std::collections::HashMap;

use std::cell::OnceCell;

use ndarray::{Array2, aview1};

use super::belief::{Belief, Taken};
use super::history::History;
use super::lane::{self, Component};
use super::population::Population;
use super::touched::Whole;
use crate::error::Result;
use crate::estimators::random_effects::design::scale::Transform;
use crate::estimators::random_effects::family::mixture::{self, Normal};
use crate::estimators::random_effects::own::filter::Filter;
use crate::estimators::random_effects::own::spectral::Estimate;
use crate::estimators::random_effects::rows::{Marginal, TaskRows, with_targets};
use crate::linalg::kernels::{self, flat, flat_mut};

/// A row's predictor under one kind and noise variance.
struct State {
    weight: f64,
    noise: f64,
    estimate: Estimate,
}

pub struct Predictive<'a> {
    population: &'a Population,
    states: Vec<State>,
    /// The variance that comes from the errors of what is shared.
    from_shared: f64,
    /// The row's noise variance, as a multiple of the task's, and its exposure or trials.
    noise: f64,
    size: f64,
    /// The factor on its standard deviation.
    widening: f64,
    /// Whether it has a level that nothing is known of.
    pub has_new_level: bool,
    honest: OnceCell<Vec<Normal>>,
}

/// Takes from each of some whole rows the path that each column would have at its time. That leaves
/// minus the target's path in the last place. Returns the path's variance there, in units of the noise's.
fn take_path(filter: &Filter, past: Option<&Taken>, whole: &Whole) -> (Array2<f64>, Vec<f64>) {
    let (known, width) = (past.map_or(0, |past| past.sites.len()), whole.rows.ncols());
    let earlier = past.map(|past| with_targets(past.whole.rows.clone(), &past.sites));
    let time = |i: usize| {
        past.filter(|_| i < known)
            .map_or_else(|| whole.marks[i - known].time, |past| past.whole.marks[i].time)
    };
    let mut order: Vec<usize> = (0..known + whole.marks.len()).collect();
    order.sort_by(|&a, &b| time(a).total_cmp(&time(b)));
    let row = |i: usize| match &earlier {
        Some(earlier) if i < known => &flat(earlier)[i * width..][..width],
        _ => &flat(&whole.rows)[(i - known) * width..][..width],
    };
    let rows = order.iter().flat_map(|&i| row(i)).copied().collect();
    let mut rows = Array2::from_shape_vec((order.len(), width), rows).expect("whole rows");
    let weights = Vec::from_iter(
        order
            .iter()
            .map(|&i| past.and_then(|past| past.sites.get(i)).map_or(0.0, |site| site.weight)),
    );
    let clock = filter.path().clock(order.iter().map(|&i| time(i)));
    let variances = match past {
        None => filter.clone().absorb(&clock, &weights, &mut rows).variances_ahead().collect(),
        Some(_) => {
            let gains = Filter::new(filter.path().clone(), 0).gains(&clock, &weights);
            rows -= &gains.smooth(&rows);
            gains.variances()
        }
    };
    let mut found = (whole.rows.clone(), vec![0.0; whole.marks.len()]);
    for (place, i) in order.into_iter().enumerate().filter(|of| of.1 >= known) {
        flat_mut(&mut found.0)[(i - known) * width..][..width]
            .copy_from_slice(flat(&rows.row(place)));
        found.1[i - known] = variances[place];
    }
    found
}

impl<'a> Predictive<'a> {
    /// Of each of a task's rows. With a path, a row before its last takes a pass over all of them.
    /// Unless it `has_width`, only its mean is right.
    pub fn of_rows(
        population: &'a Population,
        (history, belief): (&History, &Belief),
        rows: &TaskRows,
        has_width: bool,
    ) -> Result<Vec<Self>> {
        let whole = belief.touched.whole(population, &history.told, rows);
        let last =
            belief.components[0].filter.as_ref().map_or(f64::NEG_INFINITY, |filter| filter.time);
        let is_past = whole.marks.iter().any(|mark| mark.time < last);
        let past = is_past.then(|| Belief::new(population, history)).transpose()?.map(|of| of.1);
        let own = |each: &Component| {
            each.filter.as_ref().map(|filter| take_path(filter, past.as_ref(), &whole))
        };
        let (paths, width) =
            (Vec::from_iter(belief.components.iter().map(own)), whole.rows.ncols());
        let (conditional, noise) = belief.likeliest();
        let square = |z: &[f64]| {
            let own = conditional.estimate(
                &conditional.project(&[z, &vec![0.0; width - 1 - z.len()]].concat()),
                noise,
            );
            own.mean * own.mean + own.from_prior + own.from_noise
        };
        let mut known = HashMap::new();
        let predictive = |i: usize| {
            let (mark, doubt) = (whole.marks[i], population.doubt((rows, i), &square, &mut known));
            let apart = Marginal { variance: mark.apart.variance + doubt, ..mark.apart };
            let row = |k: usize| {
                let (rows, variance) =
                    paths[k].as_ref().map_or((&whole.rows, 0.0), |own| (&own.0, own.1[i]));
                (&flat(rows)[i * width..][..width], variance)
            };
            let mut found = Self::new(population, belief, &row, (apart, has_width));
            found.from_shared += whole.doubts[i].unwrap_or(0.0);
            let is_ahead = mark.time > last && last.is_finite();
            found.widening = population
                .uncertainty
                .as_ref()
                .filter(|_| is_ahead)
                .map_or(1.0, |of| of.ahead_factor);
            Self {
                noise: mark.weight.recip(),
                size: mark.size,
                has_new_level: whole.doubts[i].is_some(),
                ..found
            }
        };
        Ok((0..rows.len()).map(predictive).collect())
    }

    /// Of a combination of the own coefficients, with no noise.
    pub fn of_combination(population: &'a Population, belief: &Belief, weights: &[f64]) -> Self {
        let row = [weights, &vec![0.0; belief.width(population) + 1 - weights.len()]].concat();
        Self::new(population, belief, &|_| (&row, 0.0), (Marginal::default(), true))
    }

    /// `row` gives the whole row as each component sees it, and its path's variance.
    fn new<'r>(
        population: &'a Population,
        belief: &Belief,
        row: &dyn Fn(usize) -> (&'r [f64], f64),
        (apart, has_width): (Marginal, bool),
    ) -> Self {
        let ((best, likeliest), mut states, mut from_shared) =
            (lane::likeliest(&belief.components), Vec::new(), 0.0);
        for (k, Component { conditional, noises, .. }) in belief.components.iter().enumerate() {
            let (row, path) = row(k);
            let (level, z) = row.split_last().expect("a row has a target");
            let projection = conditional.project(z);
            states.extend(noises.iter().map(|&(noise, weight)| {
                let Estimate { mean, from_prior, from_noise } =
                    conditional.estimate(&projection, noise);
                let from_noise = from_noise + path * noise + apart.variance;
                State {
                    weight,
                    noise,
                    estimate: Estimate { mean: mean - level + apart.mean, from_prior, from_noise },
                }
            }));
            if let Some(uncertainty) =
                population.uncertainty.as_ref().filter(|_| k == best && has_width)
            {
                let reliance = conditional.reliance(z, &projection, likeliest);
                let mut errors =
                    uncertainty.root.dot(&aview1(&reliance[..uncertainty.root.ncols()]));
                let of_levels = &reliance[reliance.len() - belief.touched.widths().1..];
                errors.iter_mut().zip(of_levels).for_each(|(error, more)| *error += more);
                from_shared = kernels::square(flat(&errors))
                    + uncertainty
                        .hidden
                        .iter()
                        .zip(&reliance)
                        .map(|(variance, by)| variance * by * by)
                        .sum::<f64>();
            }
        }
        Self {
            population,
            states,
            from_shared,
            noise: 0.0,
            size: 1.0,
            widening: 1.0,
            has_new_level: false,
            honest: OnceCell::new(),
        }
    }

    /// The predictor, with the fitted parameters taken as true, and with this multiple of the noise.
    fn plain(&self, noise: f64) -> Vec<Normal> {
        let loudest = self.transform().loudest(self.population.parameters.noise);
        let part = |state: &State| Normal {
            weight: state.weight,
            mean: state.estimate.mean,
            sd: (state.estimate.from_prior
                + state.estimate.from_noise
                + noise * state.noise.min(loudest))
            .sqrt(),
        };
        self.states.iter().map(part).collect()
    }

    /// The predictor plus any noise, allowing for the parameters' error.
    pub fn honest(&self) -> &[Normal] {
        self.honest.get_or_init(|| self.widened())
    }

    fn widened(&self) -> Vec<Normal> {
        /// Lighter parts of the tasks' t hardly move a 99% interval.
        const LIGHTEST: f64 = 2e-3;
        /// If the variance's relative variance is below this, one normal stands for the t.
        const NEARLY_KNOWN: f64 = 2e-3;
        let (family, uncertainty) = (&self.population.family, self.population.uncertainty.as_ref());
        let (freedom, task_factor, noise_factor) = uncertainty
            .map_or((f64::INFINITY, 1.0, 1.0), |each| {
                (each.freedom, each.task_factor, each.noise_factor)
            });
        // Learned kinds allow for some error themselves: the wide one fattens the tails about as one
        // degree of freedom less would, and held-out tasks have weighed the noises.
        let is_weighed = self.population.noises().0.len() > 1;
        let (freedom, noise_factor) =
            if is_weighed { (freedom + 1.0, 1.0) } else { (freedom, noise_factor) };
        let noise = if family.discrete().is_some() { 0.0 } else { noise_factor * self.noise };
        let open = |state: &State| (state.estimate.from_prior + self.from_shared) * task_factor;
        let mean_of = |of: &dyn Fn(&State) -> f64| {
            self.states.iter().map(|state| state.weight * of(state)).sum::<f64>()
        };
        let share = mean_of(&open)
            / mean_of(&|state| open(state) + state.estimate.from_noise + state.noise * noise);
        let (one, noises) = (
            1.0 + 2.0 / freedom,
            if noise > 0.0 { family.noise_parts() } else { vec![(1.0, 1.0)] },
        );
        // Each stretch is a weight, and factors on the open variance and on the noise's.
        let stretches: Vec<(f64, f64, f64)> = match noises.len() {
            1 if family.discrete().is_none() && share * share * 2.0 / freedom > NEARLY_KNOWN => {
                mixture::student(freedom, LIGHTEST)
                    .into_iter()
                    .map(|(weight, factor)| (weight, factor, 1.0))
                    .collect()
            }
            _ => noises.into_iter().map(|(weight, factor)| (weight, one, factor)).collect(),
        };
        let mut parts = Vec::with_capacity(self.states.len() * stretches.len());
        for state in &self.states {
            parts.extend(stretches.iter().map(|&(weight, on_open, on_noise)| {
                Normal {
                    weight: state.weight * weight,
                    mean: state.estimate.mean,
                    sd: self.widening
                        * (open(state) * on_open
                            + state.estimate.from_noise
                            + state.noise * noise * on_noise)
                            .sqrt(),
                }
            }));
        }
        parts
    }

    fn transform(&self) -> Transform {
        self.population.design.transform.unwrap_or(Transform::NONE)
    }

    /// The mean and the variance of the target, of a family with noise, from parts in standard units.
    fn moments(&self, parts: &[Normal]) -> [f64; 2] {
        let (scaling, [mean, variance]) = (self.population.scaling(), mixture::moments(parts));
        let (mean, sd) =
            (scaling.y_center + scaling.y_unit * mean, scaling.y_unit * variance.sqrt());
        self.transform().moments(&[Normal { weight: 1.0, mean, sd }])
    }

    /// The expected target.
    pub fn mean(&self) -> f64 {
        match self.population.family.discrete() {
            Some(family) => family.mean(&self.plain(0.0), self.size),
            None => {
                self.moments(&self.plain(if self.noise.is_finite() { self.noise } else { 1.0 }))[0]
            }
        }
    }

    pub fn variance(&self) -> f64 {
        match self.population.family.discrete() {
            Some(family) => family.variance(&self.plain(0.0), self.size),
            None => self.moments(self.honest())[1],
        }
    }

    pub fn quantile(&self, probability: f64) -> f64 {
        let scaling = self.population.scaling();
        match self.population.family.discrete() {
            Some(family) => family.quantile(self.honest(), self.size, probability),
            None => self.transform().back(
                scaling.y_center + scaling.y_unit * mixture::quantile(self.honest(), probability),
            ),
        }
    }

    /// The target's mean, variance and central interval.
    pub fn summary(&self, level: f64) -> [f64; 4] {
        let (mean, [lower, upper]) =
            (self.mean(), [1.0 - level, 1.0 + level].map(|twice| self.quantile(twice / 2.0)));
        // A skewed chance can have its mean outside its central interval.
        match self
            .population
            .family
            .discrete()
            .is_some_and(|family| family.bounds_the_mean(self.size))
        {
            true => [mean, self.variance(), lower.min(mean), upper.max(mean)],
            false => [mean, self.variance(), lower, upper],
        }
    }

    /// The logarithm of the probability or the density of a target.
    pub fn log_density(&self, y: f64) -> f64 {
        let design = &self.population.design;
        match self.population.family.discrete() {
            Some(family) => family.log_probability(&self.plain(0.0), self.size, y),
            None => {
                mixture::log_density(self.honest(), design.target(y)) - design.scaling.y_unit.ln()
                    + self.transform().log_slope(y)
            }
        }
    }
}

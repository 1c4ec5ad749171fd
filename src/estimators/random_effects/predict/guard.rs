//! The guard against negative transfer: a mixture of priors, from trusting the fit to ignoring it.

use ndarray::{Array1, Array2, Axis, s};

use crate::data::Family;
use crate::error::Result;
use crate::estimators::random_effects::data::design::Design;
use crate::estimators::random_effects::data::scaling::Scaling;
use crate::estimators::random_effects::data::scatter;
use crate::estimators::random_effects::model::parameters::Parameters;
use crate::estimators::random_effects::model::posterior::log_likelihoods;
use crate::linalg::kernels::{dot, flat, flat_mut};
use crate::linalg::{normalize_log_weights, parallel};

const BLURS: [f64; 8] = [0.0, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0];
const WIDE_WEIGHT: f64 = 0.02;
const NEGLIGIBLE: f64 = 1e-6;

#[derive(Clone, Debug)]
pub struct Guard {
    /// The shares of the slopes' variance that are spread evenly over all directions.
    pub blurs: Vec<f64>,
    /// What is added to that variance for the error of the slopes' mean. A task far quieter than
    /// the others sees that error, even where the fit saw no variance.
    pub mean_error: f64,
    /// One for each blur, and a last for the wide prior, which suits a task unlike any seen.
    pub prior_weights: Vec<f64>,
    /// The variance of the predictor that the wide prior adds: through the slopes, and the intercept.
    pub wide: [f64; 2],
    /// The noise variances that a task may have, the fitted one first.
    pub noises: Vec<f64>,
    pub noise_weights: Vec<f64>,
    /// A posterior leaves out what is less likely than this, beside the likeliest.
    pub negligible: f64,
}

impl Guard {
    /// Equal weights for the blurs, and the noise as it is.
    pub fn even(noise: f64, wide: [f64; 2]) -> Self {
        let mut prior_weights = vec![(1.0 - WIDE_WEIGHT) / BLURS.len() as f64; BLURS.len()];
        prior_weights.push(WIDE_WEIGHT);
        let (noises, noise_weights) = (vec![noise], vec![1.0]);
        Self {
            blurs: BLURS.into(),
            mean_error: 0.0,
            prior_weights,
            wide,
            noises,
            noise_weights,
            negligible: NEGLIGIBLE,
        }
    }

    /// That guard, with a wide prior about as wide as the targets' own scatter.
    pub fn for_design(
        design: &Design<'_>,
        fitted: &Parameters,
        family: Family,
        rows: usize,
    ) -> Self {
        let rounding = scatter::rounding(&design.scaling);
        let within =
            design.scatter.within().filter(|&within| within > rounding).unwrap_or(1.0).min(1.0);
        let wide = match family {
            Family::Binary => [4.0; 2],
            Family::Count => [1.0; 2],
            Family::Gaussian | Family::Robust => [within, 1.0],
        };
        let slopes =
            if design.axes.is_some() { 0.0 } else { design.scaling.varying_slopes().sum() };
        let mean_error =
            if family == Family::Gaussian { fitted.noise * slopes / rows as f64 } else { 0.0 };
        Self { mean_error, ..Self::even(fitted.noise, wide) }
    }

    /// Prior number `index` of the mixture. The intercept keeps its own variance: blurred with the
    /// slopes it would leak into them and widen every interval.
    pub fn prior(&self, index: usize, parameters: &Parameters, scaling: &Scaling) -> Parameters {
        let (blur, slopes) =
            (self.blurs[index.min(self.blurs.len() - 1)], scaling.varying_slopes());
        let [wide_slopes, wide_intercept] =
            if index < self.blurs.len() { [0.0; 2] } else { self.wide };
        let even = (blur * (parameters.variances().dot(&slopes) + self.mean_error) + wide_slopes)
            / slopes.sum().max(1.0);
        let mut prior = parameters.clone();
        prior
            .factor
            .slice_mut(s![.., scaling.offset()..])
            .mapv_inplace(|entry| entry * (1.0 - blur).sqrt());
        prior.spread = &parameters.spread * (1.0 - blur * &slopes)
            + even * &slopes
            + wide_intercept * (&scaling.varies - &slopes);
        prior
    }

    /// All the priors with their weights. Blurs that change nothing are merged.
    pub fn priors(&self, parameters: &Parameters, scaling: &Scaling) -> Vec<(Parameters, f64)> {
        let mut priors: Vec<(Parameters, f64)> = Vec::new();
        for (index, &weight) in self.prior_weights.iter().enumerate() {
            let prior = self.prior(index, parameters, scaling);
            match priors.last_mut().filter(|last| is_same(&last.0, &prior)) {
                Some(last) => last.1 += weight,
                None => priors.push((prior, weight)),
            }
        }
        priors
    }

    /// Lets a task have its own noise: any in steps of root 2, from above the loudest task's down
    /// to below the quietest's. This also mends the noise that short tasks drive to its `floor`.
    pub fn add_noises(&mut self, design: &Design<'_>, least_fitted: f64, floor: f64) {
        const MOST_NOISES: usize = 200;
        const HEADROOM: [f64; 2] = [16.0, 4.0];
        let ([quietest, loudest], fitted) = (design.scatter.extremes(), self.noises[0]);
        let top = HEADROOM[1] * self.wide[0].max(loudest).max(fitted);
        let bottom = (quietest.min(least_fitted).min(fitted) / HEADROOM[0]).max(floor);
        // The rungs lie around the fitted noise, so they stay put when the ends move a little.
        let above = (2.0 * (top / fitted).log2()).ceil().min(MOST_NOISES as f64 / 2.0);
        let ladder =
            (0..MOST_NOISES).map(|step| fitted * ((above - step as f64 + 0.5) / 2.0).exp2());
        self.noises.extend(ladder.take_while(|&noise| noise >= bottom));
        let trusted = if fitted > floor { 0.8 } else { 0.01 };
        self.noise_weights =
            vec![(1.0 - trusted) / (self.noises.len() - 1) as f64; self.noises.len()];
        self.noise_weights[0] = trusted;
    }

    /// Finds the weights under which held-out tasks are likeliest, each under a fit that did not see it.
    pub fn learn(
        &mut self,
        design: &Design<'_>,
        held_out: &[(&Parameters, &[usize])],
    ) -> Result<()> {
        /// More tasks would hardly move the weights.
        const MOST_TASKS: usize = 400;
        let priors_of = |fit: &Parameters| -> Vec<Parameters> {
            (0..self.prior_weights.len())
                .map(|index| self.prior(index, fit, &design.scaling))
                .collect()
        };
        let priors: Vec<_> = held_out.iter().map(|(fit, _)| priors_of(fit)).collect();
        let cases: Vec<(&[Parameters], usize)> = (priors.iter().zip(held_out))
            .flat_map(|(priors, (_, tasks))| tasks.iter().map(move |&task| (&priors[..], task)))
            .collect();
        let stride =
            (design.peers.totals([cases.len() as f64])?[0] as usize).div_ceil(MOST_TASKS).max(1);
        let likelihoods = |case: usize| -> Result<Array2<f64>> {
            let (priors, task) = cases[case * stride];
            let (block, noises) =
                (design.block(task), [&[priors[0].noise], &self.noises[1..]].concat());
            let (mut table, mut row) = (Vec::new(), Vec::new());
            for (index, prior) in priors.iter().enumerate() {
                if index == 0 || !is_same(prior, &priors[index - 1]) {
                    row = log_likelihoods(&block, prior, &noises)?;
                }
                table.extend(&row);
            }
            normalize_log_weights(&mut table);
            Ok(Array2::from_shape_vec((priors.len(), noises.len()), table).expect("whole rows"))
        };
        let count = cases.len().div_ceil(stride);
        let tables =
            parallel::map(count, count / 4, likelihoods).into_iter().collect::<Result<Vec<_>>>()?;
        self.reweigh(design, &tables)
    }

    /// Expectation-maximisation. The starting weights count as a few tasks, so none reaches 0.
    fn reweigh(&mut self, design: &Design<'_>, tables: &[Array2<f64>]) -> Result<()> {
        const ROUNDS: usize = 60;
        const STARTING_TASKS: f64 = 2.0;
        let start =
            (Array1::from(self.prior_weights.clone()), Array1::from(self.noise_weights.clone()));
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
            design.peers.sum(&mut [flat_mut(&mut shares)])?;
            let shares = shares * joint;
            let total = shares.sum() + STARTING_TASKS;
            priors = (shares.sum_axis(Axis(1)) + &start.0 * STARTING_TASKS) / total;
            noises = (shares.sum_axis(Axis(0)) + &start.1 * STARTING_TASKS) / total;
        }
        (self.prior_weights, self.noise_weights) = (priors.to_vec(), noises.to_vec());
        Ok(())
    }
}

/// Whether two priors differ by rounding at most.
fn is_same(a: &Parameters, b: &Parameters) -> bool {
    let close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-14 * a.abs();
    a.factor == b.factor && a.spread.iter().zip(&b.spread).all(close)
}

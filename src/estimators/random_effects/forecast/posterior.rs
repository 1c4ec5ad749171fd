//! One task under a population: its rows, and what follows from them.

use std::sync::{Arc, OnceLock};

use ndarray::{Array1, Array2, ArrayRef1, s};
use rand::Rng;

use super::belief::{self, Belief};
use super::history::History;
use super::levels::Messages;
use super::population::Population;
use super::predictive::Predictive;
use crate::data::{Batch, OwnedBatch};
use crate::error::{Result, ensure};
use crate::estimators::Effect;
use crate::estimators::random_effects::design::contrasts::contrasts;
use crate::estimators::random_effects::family::mixture;
use crate::estimators::random_effects::own::kinds::Kinds;
use crate::estimators::random_effects::own::parameters::Parameters;
use crate::estimators::random_effects::own::sites::Rules;
use crate::estimators::random_effects::own::sites::Settled;
use crate::geometry::gaussian;
use crate::linalg::{self, kernels, kernels::flat};

/// What is asked of each row.
#[derive(Clone, Copy)]
pub enum Question<'a> {
    Mean,
    /// The mean, the variance, the ends of the central interval of this probability, and two flags.
    Forecast(f64),
    Quantiles(&'a [f64]),
    /// The log density of its own target, or the probability of each of these values.
    LogDensity(&'a Array1<f64>),
    Chances(&'a [f64]),
}

impl Question<'_> {
    /// How many numbers answer it.
    pub fn width(self) -> usize {
        match self {
            Self::Mean | Self::LogDensity(_) => 1,
            Self::Forecast(_) => 6,
            Self::Quantiles(list) | Self::Chances(list) => list.len(),
        }
    }
}

#[derive(Clone)]
pub struct Posterior {
    pub history: History,
    /// Worked out when it is first needed.
    belief: OnceLock<Arc<Belief>>,
}

impl Posterior {
    pub fn new(history: History) -> Self {
        Self { history, belief: OnceLock::new() }
    }

    fn belief(&self, population: &Population) -> Result<&Belief> {
        if let Some(belief) = self.belief.get() {
            return Ok(belief);
        }
        let belief = Arc::new(Belief::new(population, &self.history)?.0);
        Ok(self.belief.get_or_init(|| belief))
    }

    /// The memory of the belief, if it has been worked out.
    pub fn belief_bytes(&self) -> Option<usize> {
        self.belief.get().map(|belief| belief.bytes())
    }

    pub fn forget_belief(&mut self) {
        self.belief.take();
    }

    /// The posterior mean in the user's units, the intercept first if there is one.
    pub fn coefficients(&self, population: &Population) -> Result<&Array1<f64>> {
        Ok(&self.belief(population)?.coefficients)
    }

    /// Takes in more rows, or fails and stays as it was.
    pub fn update(
        &mut self,
        population: &Population,
        x: Batch<'_>,
        y: &ArrayRef1<f64>,
    ) -> Result<()> {
        let side = (self.history.len() + x.len()).min(population.scaling().dimension());
        population.budget.admit_square(
            side,
            "raise the budget, or use `ProjectedOls` on this prior's subspace",
        )?;
        let (rows, history) = (population.rows(x, y)?, &mut self.history);
        let going_on = self
            .belief
            .get()
            .and_then(|belief| belief.extended(population, history, &rows))
            .transpose()?;
        // Rows that may be compressed are few, and others are only added to.
        let (before, kept) =
            (population.is_compressible().then(|| history.clone()), history.kept.len());
        history.extend(population, rows);
        let belief = going_on.map_or_else(|| Belief::new(population, history).map(|of| of.0), Ok);
        let belief = belief.inspect_err(|_| match before {
            Some(before) => *history = before,
            None => history.kept.truncate(kept),
        })?;
        self.belief = Arc::new(belief).into();
        Ok(())
    }

    /// What its rows say of the levels that training did not have, for other tasks to hear.
    pub fn messages(&self, population: &Population) -> Result<Messages> {
        let (mut messages, Some(known)) = (Messages::new(), &population.levels) else {
            return Ok(Messages::new());
        };
        let belief = self.belief(population)?;
        let ((conditional, noise), first) =
            (belief.likeliest(), population.design.own() + population.design.shared());
        let is_new = |level: &&(usize, u64)| {
            known.slot(**level).is_none() && !known.groupings[level.0].is_nested
        };
        for &level in belief.touched.places.keys().filter(is_new) {
            let (mean, prior) = known.posterior(level, &self.history.told);
            let (slots, k) = (belief.touched.combinations(level, &prior), mean.len());
            let of = |a: usize, b: usize, sign: f64| {
                let mut z = Array1::zeros(belief.width(population));
                z.slice_mut(s![first..first + slots.ncols()])
                    .assign(&(&slots.row(a) + &slots.row(b) * sign));
                conditional.estimate(&conditional.project(flat(&z)), noise)
            };
            let variance = |a, b, sign| {
                Some(of(a, b, sign)).map_or(0.0, |own| own.from_prior + own.from_noise)
            };
            let covariance = Array2::from_shape_fn((k, k), |(a, b)| {
                (variance(a, b, 1.0) - variance(a, b, -1.0)) / 4.0
            });
            let after = Array1::from_shape_fn(k, |a| mean[a] + of(a, a, 0.0).mean);
            let natural = |mean: &Array1<f64>, covariance: &Array2<f64>| {
                let precision = linalg::gram(linalg::inverse_cholesky(covariance.view())?.view());
                let pull = precision.dot(mean);
                Some(Array2::from_shape_fn((k, k + 1), |(a, b)| {
                    if b < k { precision[(a, b)] } else { pull[a] }
                }))
            };
            messages.extend(
                natural(&after, &covariance)
                    .zip(natural(&mean, &prior))
                    .map(|(new, old)| (level, new - old)),
            );
        }
        Ok(messages)
    }

    /// Answers these of some checked rows, one after another.
    pub fn answer(
        &self,
        population: &Population,
        (x, rows): (Batch<'_>, &[usize]),
        question: Question<'_>,
    ) -> Result<Vec<f64>> {
        /// Rows are standardised so many at a time.
        const TOGETHER: usize = 512;
        let (belief, mut answers) =
            (self.belief(population)?, Vec::with_capacity(rows.len() * question.width()));
        if matches!(question, Question::Mean) && population.is_linear() {
            let (intercept, slopes) =
                flat(&belief.coefficients).split_at(population.scaling().offset());
            let (intercept, mut row) = (intercept.iter().sum::<f64>(), vec![0.0; slopes.len()]);
            let bounded = |mean: f64| {
                population.design.transform.map_or(mean, |transform| transform.bounded(mean))
            };
            answers.extend(rows.iter().map(|&i| {
                (x.row(i).copy_to(&mut row), bounded(intercept + kernels::dot(&row, slopes))).1
            }));
            return Ok(answers);
        }
        if !matches!(question, Question::Mean) {
            rows.iter().try_for_each(|&i| {
                ensure::positive("the weight of a row to forecast", x.weight(i))
            })?;
        }
        for part in rows.chunks(TOGETHER.max(self.history.kept.len())) {
            let standard = population.design.rows(OwnedBatch::gather(x, part).view(), |_| 0.0);
            for (&i, row) in part.iter().zip(Predictive::of_rows(
                population,
                (&self.history, belief),
                &standard,
                !matches!(question, Question::Mean),
            )?) {
                match question {
                    Question::Mean => answers.push(row.mean()),
                    Question::Forecast(level) => {
                        let is_unseen =
                            row.has_new_level || population.design.has_unseen_level(x, i);
                        answers.extend(
                            row.summary(level)
                                .into_iter()
                                .chain([self.history.len() > 0, is_unseen].map(f64::from)),
                        );
                    }
                    Question::Quantiles(probabilities) => {
                        answers.extend(probabilities.iter().map(|&each| row.quantile(each)))
                    }
                    Question::LogDensity(y) => answers.push(row.log_density(y[i])),
                    Question::Chances(values) => {
                        let mut chances =
                            Vec::from_iter(values.iter().map(|&value| row.log_density(value)));
                        linalg::normalize_log_weights(&mut chances);
                        answers.extend(chances);
                    }
                }
            }
        }
        Ok(answers)
    }

    pub fn effects(&self, population: &Population, level: f64) -> Result<Vec<Effect>> {
        let (belief, scaling) = (self.belief(population)?, population.scaling());
        let effects = contrasts(scaling, population.design.schema.as_ref()).map(|contrast| {
            let found = Predictive::of_combination(population, belief, &contrast.weights);
            let ([mean, variance], user) = (mixture::moments(found.honest()), |value: f64| {
                contrast.offset + scaling.y_unit * value
            });
            let ends = || {
                [1.0 - level, 1.0 + level]
                    .map(|twice| user(mixture::quantile(found.honest(), twice / 2.0)))
            };
            Effect::new(
                contrast.name.clone(),
                user(mean),
                (variance > 0.0).then(|| (variance.sqrt() * scaling.y_unit, ends())),
            )
        });
        Ok(effects.collect())
    }

    /// The same task, under a population in which its coefficients are known to be one draw from this posterior.
    pub fn sample(&self, population: &Population, rng: &mut dyn Rng) -> Result<(Population, Self)> {
        let belief = self.belief(population)?;
        let states = belief
            .components
            .iter()
            .flat_map(|each| each.noises.iter().map(move |state| (&each.conditional, state)));
        let states: Vec<_> = states.collect();
        let (conditional, &(noise, _)) =
            states[linalg::draw(&Vec::from_iter(states.iter().map(|state| state.1.1)), rng)];
        let (p, dense, mut shift) = (
            population.design.own(),
            population.design.own() + population.design.shared(),
            Array1::zeros(belief.width(population)),
        );
        if let Some(uncertainty) = &population.uncertainty {
            let normals: Array1<f64> = gaussian(uncertainty.root.nrows(), rng);
            shift.slice_mut(s![..dense]).assign(&normals.dot(&uncertainty.root));
            shift
                .iter_mut()
                .skip(dense + belief.touched.widths().0)
                .zip(normals)
                .for_each(|(out, own)| *out = own);
        }
        let drawn = conditional.draw(noise, &shift, |count| gaussian(count, rng));
        let known = Population {
            parameters: Parameters::fixed(drawn.slice(s![..p]).to_owned(), noise),
            coefficients: drawn.slice(s![p..dense]).to_owned(),
            kinds: Kinds::even(noise, [0.0; 2], None),
            guarded: false,
            uncertainty: None,
            ..population.clone()
        };
        Ok((known, Self::new(History { trained: None, ..self.history.clone() })))
    }

    /// Each kept row's residual, in standard deviations, and whether it counts for less for that.
    pub fn residuals(&self, population: &Population) -> Result<Vec<(f64, bool)>> {
        let (_, taken) =
            Belief::new(&Population { guarded: false, ..population.clone() }, &self.history)?;
        let (rules, marks, mut found) = (
            belief::rules(population),
            &taken.whole.marks,
            vec![(0.0, false); self.history.kept.len()],
        );
        let (own, errors) = (
            taken.whole.rows.ncols() - 1 - population.design.own() - population.design.shared(),
            population.levels.as_ref().map_or(0, |levels| levels.errors()),
        );
        let others = population
            .coefficients
            .iter()
            .map(|&b| (b, 0.0))
            .chain((0..own).map(|j| (0.0, f64::from(j + errors < own))));
        let mut settled =
            Settled { standings: taken.standings, ..Settled::first(rules.family, &[]) };
        settled.settle(
            (&taken.whole.rows, marks),
            (&population.parameters.extended(others), population.path.as_ref()),
            rules,
            rules.doubts && rules.family.discrete().is_none(),
        );
        let rules = Rules { scale: settled.scale, ..rules };
        for (((&i, mark), standing), predictor) in
            taken.order.iter().zip(marks).zip(&settled.standings).zip(&settled.predictors)
        {
            let (far, spread) = rules.surprise(mark, rules.cavity(mark, standing, *predictor));
            let plain = (mark.target - mark.apart.mean - predictor.mean)
                / (rules.noise / mark.weight + mark.apart.variance).sqrt();
            found[i] =
                (if rules.doubts { far / spread.sqrt() } else { plain }, standing.doubt > 0.0);
        }
        Ok(found)
    }
}

impl std::fmt::Debug for Posterior {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.history.fmt(f)
    }
}

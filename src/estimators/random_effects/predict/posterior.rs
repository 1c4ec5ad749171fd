//! One task under a population: its rows, and what follows from them.

use std::sync::{Arc, OnceLock};

use ndarray::{Array1, ArrayRef1};
use rand::Rng;

use super::belief::{self, Belief};
use super::contrasts::contrasts;
use super::guard::Guard;
use super::history::History;
use super::population::Population;
use super::predictive::{Extras, Predictive};
use crate::data::{Batch, Schema};
use crate::error::{Result, ensure};
use crate::estimators::forecast::{Effect, RowForecast};
use crate::estimators::random_effects::data::task_rows::TaskRows;
use crate::estimators::random_effects::model::parameters::Parameters;
use crate::estimators::random_effects::rows::drift::Smoother;
use crate::geometry::gaussian;
use crate::linalg::{self, kernels};

#[derive(Clone, Debug)]
pub struct Posterior {
    pub population: Arc<Population>,
    pub history: History,
    /// Worked out when it is first needed.
    belief: OnceLock<Arc<Belief>>,
}

impl Posterior {
    pub fn new(population: &Arc<Population>, history: History) -> Self {
        Self { population: population.clone(), history, belief: OnceLock::new() }
    }

    /// A task with no row yet.
    pub fn empty(population: &Arc<Population>) -> Self {
        Self::new(population, History::empty(population))
    }

    fn belief(&self) -> Result<&Belief> {
        if let Some(belief) = self.belief.get() {
            return Ok(belief);
        }
        let belief = Arc::new(Belief::new(&self.population, &self.history)?);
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
    pub fn coefficients(&self) -> Result<&Array1<f64>> {
        Ok(&self.belief()?.coefficients)
    }

    /// Takes in more rows, or fails and stays as it was.
    pub fn update(&mut self, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<()> {
        let (population, history) = (&*self.population, &mut self.history);
        let side = (history.len() + x.len()).min(population.scaling.dimension());
        population.budget.admit_square(
            side,
            "raise the budget, or use `ProjectedOls` on this prior's subspace",
        )?;
        let rows = population.rows(x, y)?;
        let (block, filter, kept) =
            (history.block.clone(), history.filter.clone(), history.kept.len());
        history.extend(population, rows);
        let belief = Belief::new(population, history).inspect_err(|_| {
            (history.block, history.filter) = (block, filter);
            history.kept.truncate(kept);
        })?;
        self.belief = Arc::new(belief).into();
        Ok(())
    }

    /// Row `i` of checked rows, and whether any of its levels is unseen.
    fn predictive(&self, x: Batch<'_>, i: usize) -> Result<(Predictive<'_>, bool)> {
        let (population, belief, row) = (&*self.population, self.belief()?, x.row(i).to_vec());
        let (scaling, level) = (&population.scaling, x.roles.level(i, 0) as usize);
        let effect = match &population.factor {
            Some(factor) if self.history.len() == 0 => factor.level(level).effect,
            _ => population.effect(level),
        };
        let mut z = vec![0.0; scaling.coefficients()];
        scaling.write(&row, &mut z);
        let mut extras = Extras {
            offset: effect.mean,
            variance: effect.variance,
            noise: scaling.weight_unit / x.weight(i),
            size: x.roles.size(i),
        };
        if let Some(((filter, drift), time)) =
            self.history.filter.as_ref().zip(population.drift).zip(x.roles.time(i))
        {
            let smoother =
                || belief.smoother.get_or_init(|| Smoother::new(drift, &self.history.kept));
            let (mut levels, variance) =
                filter.level_at(time).unwrap_or_else(|| smoother().level_at(time));
            extras.offset += levels.pop().expect("the target's level is last");
            extras.noise += variance;
            kernels::add_scaled(&mut z, -1.0, &levels);
        }
        // An unseen level is a blend of its category's, and might have been any one of them.
        let mut is_unseen =
            population.factor.as_ref().is_some_and(|factor| factor.seen(level).is_none());
        let categories =
            population.schema.iter().flat_map(Schema::spans).filter(|span| span.is_category);
        for span in categories
            .filter(|span| row[span.features.clone()].iter().any(|share| share.fract() != 0.0))
        {
            let levels = || {
                span.features
                    .clone()
                    .map(|j| (row[j], belief.coefficients[scaling.offset() + j] / scaling.y_unit))
            };
            let mean: f64 = levels().map(|(share, effect)| share * effect).sum();
            extras.variance +=
                levels().map(|(share, effect)| share.abs() * (effect - mean).powi(2)).sum::<f64>();
            is_unseen = true;
        }
        Ok((Predictive::new(population, belief, &z, extras), is_unseen))
    }

    /// The expected target of row `i` of checked rows.
    pub fn predict(&self, x: Batch<'_>, i: usize) -> Result<f64> {
        if !self.population.is_linear() {
            return Ok(self.predictive(x, i)?.0.mean());
        }
        let coefficients = kernels::flat(self.coefficients()?);
        let (intercept, slopes) = coefficients.split_at(self.population.scaling.offset());
        Ok(intercept.iter().sum::<f64>() + kernels::dot(&x.row(i).to_vec(), slopes))
    }

    pub fn forecast(&self, x: Batch<'_>, i: usize, level: f64) -> Result<RowForecast> {
        ensure::positive("the weight of a row to forecast", x.weight(i))?;
        let (predictive, unseen_level) = self.predictive(x, i)?;
        Ok(RowForecast {
            numbers: predictive.summary(level),
            known: self.history.len() > 0,
            unseen_level,
        })
    }

    pub fn log_density(&self, x: Batch<'_>, i: usize, y: f64) -> Result<f64> {
        ensure::positive("the weight of a row to score", x.weight(i))?;
        Ok(self.predictive(x, i)?.0.log_density(y))
    }

    pub fn effects(&self, level: f64) -> Result<Vec<Effect>> {
        let (population, belief) = (&*self.population, self.belief()?);
        let effects = contrasts(&population.scaling, population.schema.as_ref()).map(|contrast| {
            let found = Predictive::new(population, belief, &contrast.weights, Extras::NONE)
                .standard_summary(level);
            let user = |value: f64| contrast.offset + population.scaling.y_unit * value;
            let error = (found[1] > 0.0).then(|| {
                (found[1].sqrt() * population.scaling.y_unit, [user(found[2]), user(found[3])])
            });
            Effect::new(contrast.name, user(found[0]), error)
        });
        Ok(effects.collect())
    }

    /// The same task, with its coefficients known to be one draw from this posterior.
    pub fn sample(&self, rng: &mut dyn Rng) -> Result<Self> {
        let (population, states) = (&*self.population, self.belief()?.states().collect::<Vec<_>>());
        let weights: Vec<f64> = states.iter().map(|state| state.2).collect();
        let (conditional, noise, _) = states[linalg::draw(&weights, rng)];
        let shift = match &population.uncertainty {
            Some(uncertainty) => {
                gaussian(uncertainty.mean_root.nrows(), rng).dot(&uncertainty.mean_root)
            }
            None => Array1::zeros(population.scaling.coefficients()),
        };
        let drawn = Arc::new(Population {
            parameters: Parameters::fixed(
                conditional.draw(noise, &shift, |count| gaussian(count, rng)),
                noise,
            ),
            guard: Guard::even(noise, population.guard.wide),
            guarded: false,
            uncertainty: None,
            ..population.clone()
        });
        Ok(Self::new(&drawn, self.history.clone()))
    }
}

/// Each row's residual from its task's fit, in standard deviations of its noise.
pub fn residuals(population: &Population, rows: &TaskRows) -> Vec<f64> {
    let settled = belief::settle(
        population,
        &population.parameters,
        rows,
        belief::first_sites(population, rows),
    );
    let each = rows.marks.iter().zip(settled.predictors);
    each.map(|(mark, fit)| {
        (mark.target - fit.mean) * (mark.weight / population.parameters.noise).sqrt()
    })
    .collect()
}

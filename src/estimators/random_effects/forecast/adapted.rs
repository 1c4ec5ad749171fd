//! One task's posterior with its population, as a task's model holds it.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayRef1, s};
use rand::Rng;

use super::population::Population;
use super::posterior::Posterior;
use super::questions::Asked;
use crate::data::{Batch, Family};
use crate::error::Result;
use crate::estimators::Effect;

#[derive(Clone, Debug)]
pub struct Adapted {
    pub population: Arc<Population>,
    pub posterior: Posterior,
}

impl Adapted {
    pub fn family(&self) -> Family {
        self.population.family.family()
    }

    /// The intercept and the slopes.
    pub fn coefficients(&self) -> Result<(f64, Array1<f64>)> {
        let (all, offset) =
            (self.posterior.coefficients(&self.population)?, self.population.scaling().offset());
        Ok((all.slice(s![..offset]).sum(), all.slice(s![offset..]).to_owned()))
    }

    pub fn ask<'a>(&'a self, x: Batch<'a>) -> Result<Asked<'a>> {
        Asked::new(&self.population, x, move |question| {
            let answers = self.posterior.answer(
                &self.population,
                (x, &Vec::from_iter(0..x.len())),
                question,
            )?;
            Ok(Array2::from_shape_vec((x.len(), question.width()), answers)
                .expect("an answer for each row"))
        })
    }

    pub fn effects(&self, probability: f64) -> Result<Vec<Effect>> {
        self.posterior.effects(&self.population, probability)
    }

    pub fn sample(&self, rng: &mut dyn Rng) -> Result<Self> {
        let (population, posterior) = self.posterior.sample(&self.population, rng)?;
        Ok(Self { population: Arc::new(population), posterior })
    }

    pub fn update(&mut self, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<()> {
        self.posterior.update(&self.population, x, y)
    }
}

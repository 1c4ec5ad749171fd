//! The questions that a user can ask of rows, checked once for a fit and for one task's model.

use ndarray::{Array1, Array2, Axis};

use super::population::Population;
use super::posterior::Question;
use crate::data::{AsRow, Batch, column_of};
use crate::error::{Error, Result, ensure};
use crate::estimators::Forecast;
use crate::estimators::forecast::check_probability;

type Answer<'a> = Box<dyn Fn(Question<'_>) -> Result<Array2<f64>> + 'a>;

/// Checked rows, and whoever answers for them.
pub struct Asked<'a> {
    population: &'a Population,
    x: Batch<'a>,
    answer: Answer<'a>,
}

impl<'a> Asked<'a> {
    pub fn new(
        population: &'a Population,
        x: Batch<'a>,
        answer: impl Fn(Question<'_>) -> Result<Array2<f64>> + 'a,
    ) -> Result<Self> {
        population.check(x).map(|()| Self { population, x, answer: Box::new(answer) })
    }

    fn finite(&self, question: Question<'_>, otherwise: &'static str) -> Result<Array2<f64>> {
        (self.answer)(question)
            .and_then(|answers| ensure::finite(otherwise, &answers).map(|()| answers))
    }

    pub fn means(&self) -> Result<Array1<f64>> {
        Ok(self
            .finite(Question::Mean, "a prediction overflowed; rescale the data")?
            .remove_axis(Axis(1)))
    }

    pub fn forecast(&self, probability: f64) -> Result<Forecast> {
        check_probability(probability)?;
        let answers = self
            .finite(Question::Forecast(probability), "a forecast overflowed; rescale the data")?;
        let [mean, variance, lower, upper] = [0, 1, 2, 3].map(|j| answers.column(j).to_owned());
        let [known, unseen_level] = [4, 5].map(|j| answers.column(j).mapv(|flag| flag > 0.0));
        Ok(Forecast { mean, variance, lower, upper, known, unseen_level })
    }

    pub fn quantiles(&self, probabilities: &[f64]) -> Result<Array2<f64>> {
        let is_inside =
            |&p: &f64| ensure::range("a probability", p, p > 0.0 && p < 1.0, "between 0 and 1");
        probabilities.iter().try_for_each(is_inside)?;
        self.finite(Question::Quantiles(probabilities), "a quantile overflowed; rescale the data")
    }

    pub fn log_density(&self, y: impl AsRow) -> Result<Array1<f64>> {
        let y = self.population.targets(self.x, &column_of(&y, "targets", self.x.len())?)?;
        let logs = self
            .finite(Question::LogDensity(&y), "a target is too far from its forecast to score")?;
        Ok(logs.remove_axis(Axis(1)))
    }

    pub fn chances(&self) -> Result<Array2<f64>> {
        let values = self.population.family.traits().values;
        if values.is_empty() {
            return Err(Error::Unavailable {
                what: "only ordered answers have a chance for each value",
                alternative: "use `predict` or `log_density`",
            });
        }
        self.finite(Question::Chances(&values), "a chance overflowed; rescale the data")
    }
}

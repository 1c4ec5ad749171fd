//! The learner that standardises.

use ndarray::Array1;
use rand::Rng;

use super::sensor::{Sensor, SpikeRule};
use crate::data::Row;
use crate::error::{Result, ensure};
use crate::geometry::{Residuals, Subspace};
use crate::online::OnlineLearner;

/// Gives any learner rows that are centred and scaled, column by column, by past rows only.
///
/// Losses, residuals and the subspace are in standard units, so no sensor's unit matters; filled
/// rows are in the user's units. Until a column has had its warm-up, its entries count as missing:
/// the first rows cost 0 and have no score, and gaps are filled with the mean so far, or 0.
///
/// A value more than about 8 standard deviations out is scored as it is, but learned as if it were at
/// that limit, so a spike blinds nothing. Several in a row widen the limit. A spike among a column's
/// first values is found and dropped 64 values later. A column that is constant but for rounding
/// scores 0.
///
/// It reports no regret bound, since that of
/// [`inner`](Self::inner) is against the standardised rows.
///
/// ```
/// use subspaces::{online::Standardized, prelude::*};
///
/// let mut monitor = Standardized::new(Portfolio::new(2, 1)?);
/// for t in 0..200 {
///     let load = f64::from(t).sin();
///     monitor.observe(&[20.0 + load, 101_000.0 + 500.0 * load])?;
/// }
/// assert!((monitor.fill(Row::with_gaps(&[20.5, f64::NAN])?)?[1] - 101_250.0).abs() < 1.0);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Standardized<L = crate::online::Portfolio> {
    pub(super) inner: L,
    pub(super) sensors: Vec<Sensor>,
    pub(super) rule: SpikeRule,
    pub(super) warm_up: usize,
}

impl<L: OnlineLearner> Standardized<L> {
    /// With a warm-up of 20 values a column.
    pub fn new(learner: L) -> Self {
        Self {
            sensors: vec![Sensor::default(); learner.dimension()],
            rule: SpikeRule::DEFAULT,
            inner: learner,
            warm_up: 20,
        }
    }

    /// With another warm-up. A short one lets a poor scale inflate the first rows.
    ///
    /// # Errors
    /// If it is below 2.
    pub fn with_warm_up(self, warm_up: usize) -> Result<Self> {
        ensure::at_least("values in the warm-up", 2, warm_up)?;
        Ok(Self { warm_up, ..self })
    }

    /// The wrapped learner.
    pub fn inner(&self) -> &L {
        &self.inner
    }

    /// Each column's mean so far.
    pub fn mean(&self) -> Array1<f64> {
        self.sensors.iter().map(|sensor| sensor.column.mean).collect()
    }

    /// Each column's standard deviation so far.
    pub fn scale(&self) -> Array1<f64> {
        self.sensors.iter().map(|sensor| sensor.column.sd()).collect()
    }

    /// The row's standard scores, with NaN where there is none; `None` if there is none at all.
    fn standardize(&self, row: Row<'_>) -> Result<Option<Vec<f64>>> {
        row.require_dimension(self.sensors.len())?;
        let score = |(j, sensor): (usize, &Sensor)| {
            row.get(j)
                .filter(|_| sensor.column.count >= self.warm_up as u64)
                .map_or(f64::NAN, |value| sensor.score(value))
        };
        Ok(Some(self.sensors.iter().enumerate().map(score).collect::<Vec<f64>>())
            .filter(|scores| !scores.iter().all(|score| score.is_nan())))
    }

    /// Charges the inner learner for the scores, and teaches it those within their limits.
    fn teach(&mut self, row: Row<'_>, scores: &[f64]) -> Result<f64> {
        let limits = || self.sensors.iter().map(|sensor| sensor.limit(&self.rule));
        let is_wild = |(score, limit): (&f64, f64)| score.abs() > limit;
        if scores.iter().all(|score| score.is_nan() || score.abs() <= self.rule.reach)
            || !scores.iter().zip(limits()).any(is_wild)
        {
            return self.inner.observe_row(row.with_values(scores));
        }
        let tame: Vec<f64> =
            scores.iter().zip(limits()).map(|(score, limit)| score.clamp(-limit, limit)).collect();
        self.inner.check(row.with_values(scores))?;
        let loss = self.inner.expected_loss(row.with_values(scores))?;
        self.inner.learn(row.with_values(&tame)).map(|()| loss)
    }
}

impl<L: OnlineLearner> OnlineLearner for Standardized<L> {
    fn dimension(&self) -> usize {
        self.sensors.len()
    }

    fn rank(&self) -> usize {
        self.inner.rank()
    }

    fn subspace(&self) -> Subspace {
        self.inner.subspace()
    }

    fn learn(&mut self, row: Row<'_>) -> Result<()> {
        self.observe_row(row).map(drop)
    }

    fn sample(&self, rng: &mut dyn Rng) -> Subspace {
        self.inner.sample(rng)
    }

    fn expected_loss(&self, row: Row<'_>) -> Result<f64> {
        self.standardize(row)?
            .map_or(Ok(0.0), |scores| self.inner.expected_loss(row.with_values(&scores)))
    }

    fn check(&self, row: Row<'_>) -> Result<()> {
        self.standardize(row)?.map_or(Ok(()), |scores| self.inner.check(row.with_values(&scores)))
    }

    fn observe_row(&mut self, row: Row<'_>) -> Result<f64> {
        let loss = self.standardize(row)?.map_or(Ok(0.0), |scores| self.teach(row, &scores))?;
        for (j, sensor) in self.sensors.iter_mut().enumerate() {
            if let Some(value) = row.get(j).filter(|_| row.weight_of(j) > 0.0) {
                sensor.add(value, row.weight_of(j), &self.rule);
            }
        }
        Ok(loss)
    }

    fn score_row(&self, row: Row<'_>) -> Result<Option<Residuals>> {
        self.standardize(row)?
            .map_or(Ok(None), |scores| self.inner.score_row(row.with_values(&scores)))
    }

    fn fill_row(&self, row: Row<'_>) -> Result<Array1<f64>> {
        let Some(scores) = self.standardize(row)? else { return Ok(row.filled_from(self.mean())) };
        let mut standard = row.with_values(&scores);
        standard.is_standard = true;
        Ok(row.filled_from(self.inner.fill_row(standard)? * self.scale() + self.mean()))
    }
}

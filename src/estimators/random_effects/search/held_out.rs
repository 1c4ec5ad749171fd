//! Forecasts of training rows that were not used for them.

use super::sweep::Depth;
use super::training::Training;
use crate::error::Result;
use crate::estimators::random_effects::design::scale::{Scale, Transform};
use crate::estimators::random_effects::family::mixture::Normal;
use crate::estimators::random_effects::own::parameters::Shape;
use crate::estimators::random_effects::rows::{Marginal, Mark};
use crate::estimators::random_effects::shared::local::Local;

pub struct Forecast {
    /// Its task among the members, and its target in the user's units.
    pub task: usize,
    pub target: f64,
    pub mark: Mark,
    /// Of its predictor, and the variance of its noise.
    pub predictor: Marginal,
    pub noise: f64,
}

impl Training<'_> {
    /// Each row from all others. With `ahead`, each task's rows in that last stretch of time, up to a
    /// third of them, from those before.
    pub fn forecasts(&self, shape: Shape, ahead: Option<f64>) -> Result<Vec<Forecast>> {
        /// A row with this much more variance than the noise says nothing.
        const HIDDEN: f64 = 1e30;
        let (mut trial, mut firsts) = (self.clone(), vec![0; self.members.len()]);
        for (k, first) in firsts.iter_mut().enumerate().filter(|_| ahead.is_some()) {
            let rows = self.rows(&[k]);
            let (n, time) = (rows.len(), |i: usize| rows.marks[i].time);
            let start = time(n - 1 - n / 3).max(time(n - 1) - ahead.unwrap_or(0.0));
            *first = rows.marks.partition_point(|mark| mark.time <= start);
            trial.states[k].standings = self.standings(k, &rows.marks).collect();
            trial.states[k].standings[*first..]
                .iter_mut()
                .for_each(|row| row.doubt = HIDDEN * self.parameters.noise);
        }
        let solved = trial.solve(shape, Depth::Round, None)?;
        let of_run = |local: &Local| {
            let (predictors, mut all) = (trial.predictors(local, &solved), Vec::new());
            for (k, span) in trial.spans(&local.tasks) {
                let (member, rules) = (&self.members[k], trial.rules(k, false));
                let (marks, predictors) = (&local.marks[span.clone()], &predictors[span]);
                let targets = self.tasks.task(member.number).targets();
                all.extend(trial.standings(k, marks).enumerate().skip(firsts[k]).map(
                    |(i, standing)| Forecast {
                        task: k,
                        target: targets[member.rows.as_ref().map_or(i, |rows| rows[i])],
                        mark: marks[i],
                        predictor: rules.cavity(&marks[i], &standing, predictors[i]),
                        noise: rules.noise * rules.scale / marks[i].weight,
                    },
                ));
            }
            all
        };
        Ok(solved.map(200, of_run).into_iter().flatten().collect())
    }

    /// A forecast of a family with noise, on the transformed scale.
    pub fn normal(&self, forecast: &Forecast) -> [Normal; 1] {
        let (scaling, Marginal { mean, variance }) = (&self.design.scaling, forecast.predictor);
        let sd = scaling.y_unit * (variance + forecast.noise).sqrt();
        [Normal { weight: 1.0, mean: scaling.y_center + scaling.y_unit * mean, sd }]
    }

    /// The negative logarithm of its probability or density. A row that is far out counts as under
    /// Student's t, so that no one row decides.
    pub fn log_loss(&self, forecast: &Forecast) -> f64 {
        const FREEDOM: f64 = 6.0;
        let (Marginal { mean, variance }, mark) = (forecast.predictor, forecast.mark);
        if let Some(family) = self.family.discrete() {
            let part = Normal { weight: 1.0, mean, sd: variance.sqrt() };
            return -mark.weight * family.log_probability(&[part], mark.size, mark.target);
        }
        let ([Normal { mean, sd, .. }], transform) =
            (self.normal(forecast), self.design.transform.unwrap_or(Transform::NONE));
        let square = ((transform.forward(forecast.target) - mean) / sd).powi(2);
        sd.ln() + (FREEDOM + 1.0) / 2.0 * (square / (FREEDOM - 2.0)).ln_1p()
            - transform.log_slope(forecast.target)
    }

    /// The forecast's mean in the user's units.
    pub fn expected(&self, forecast: &Forecast, transform: &Transform) -> f64 {
        let noise =
            forecast.noise.min(transform.loudest(self.parameters.noise) / forecast.mark.weight);
        transform.moments(&self.normal(&Forecast { noise, ..*forecast }))[0]
    }

    /// The factor on the standard deviation of forecasts ahead at which nine in ten of the latest rows would
    /// have been covered, as far as that is more than chance. A path's settings are those of one step.
    pub fn widening(&self, shape: Shape, ahead: f64) -> Result<f64> {
        /// Nine in ten normal values lie within this. A task's rows say about as much of it as two would.
        const NORMAL: f64 = 1.645;
        const CHANCE: f64 = 0.85;
        let mut forecasts = self.forecasts(shape, Some(ahead))?;
        forecasts.retain(|each| !self.states[each.task].is_tied);
        let tasks = forecasts.chunk_by(|a, b| a.task == b.task).count();
        let distance = |each: &Forecast| {
            (each.mark.target - each.predictor.mean).abs()
                / (each.predictor.variance + each.noise).sqrt()
        };
        let mut distances = Vec::from_iter(forecasts.iter().map(distance));
        distances.sort_unstable_by(f64::total_cmp);
        let [tasks] = self.peers.totals([tasks as f64])?;
        if tasks == 0.0 {
            return Ok(1.0);
        }
        let log = (self.peers.quantiles(&distances, &[0.9])?[0] / NORMAL).clamp(0.3, 3.0).ln();
        Ok((log * (1.0 - CHANCE / tasks / (log * log)).max(0.0)).exp())
    }

    /// Sets the [smearing](Transform::smearing) at which the forecasts are right on average, as shares of themselves.
    pub fn calibrate(&mut self, forecasts: &[Forecast]) -> Result<()> {
        let Some(transform) =
            self.design.transform.filter(|transform| transform.scale == Scale::Log)
        else {
            return Ok(());
        };
        let (mut ends, mut found) = ([0.0, 1.5], transform);
        for _ in 0..8 {
            found.smearing = (ends[0] + ends[1]) / 2.0;
            let excess = |each: &Forecast| self.expected(each, &found) - each.target;
            let [excess] = self.peers.totals([forecasts.iter().map(excess).sum()])?;
            ends[usize::from(excess > 0.0)] = found.smearing;
        }
        self.design.transform = Some(found);
        Ok(())
    }
}

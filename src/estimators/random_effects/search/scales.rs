//! Choosing the target's scale by forecasts of training rows.

use super::held_out::Forecast;
use super::training::Training;
use super::tuning::{SCALE_ERRORS, SCALE_WORTH};
use crate::error::Result;
use crate::estimators::random_effects::design::scale::{Scale, Transform};
use crate::estimators::random_effects::own::parameters::Shape;
use crate::shards::Peers;

/// A training on one scale, with the losses of its forecasts.
pub struct Scored<'a> {
    pub training: Training<'a>,
    forecasts: Vec<Forecast>,
    /// Of each row, or ahead in time of each task.
    losses: Vec<Losses>,
    is_ahead: bool,
}

#[derive(Clone, Copy, Default)]
struct Losses {
    log: f64,
    square: f64,
    absolute: f64,
}

/// The mean of all workers' terms, and that in standard errors.
fn mean_and_errors(terms: impl Iterator<Item = f64>, peers: Peers<'_>) -> Result<[f64; 2]> {
    let [count, sum, squares] = peers
        .totals(terms.fold([0.0; 3], |sums, x| [sums[0] + 1.0, sums[1] + x, sums[2] + x * x]))?;
    Ok([sum / count.max(1.0), sum / squares.sqrt().max(f64::MIN_POSITIVE)])
}

impl<'a> Scored<'a> {
    /// See [`Training::forecasts`].
    pub fn new(mut training: Training<'a>, shape: Shape, ahead: Option<f64>) -> Result<Self> {
        let forecasts = training.forecasts(shape, ahead)?;
        if ahead.is_none() {
            training.calibrate(&forecasts)?;
        }
        let transform = training.design.transform.unwrap_or(Transform::NONE);
        let mut losses = vec![
            Losses::default();
            if ahead.is_some() { training.members.len() } else { forecasts.len() }
        ];
        for (i, each) in forecasts.iter().enumerate() {
            let (error, sums) = (
                training.expected(each, &transform) - each.target,
                &mut losses[if ahead.is_some() { each.task } else { i }],
            );
            sums.log += training.log_loss(each);
            sums.square += each.mark.weight * error * error;
            sums.absolute += error.abs();
        }
        Ok(Self { training, forecasts, losses, is_ahead: ahead.is_some() })
    }

    /// Whether plain forecasts would clearly be likelier on a power above 1, so that no root is worth a trial.
    /// It is the score test of "An Analysis of Transformations".
    pub fn leans_upward(&self) -> Result<bool> {
        let (Training { design, peers, .. }, all) = (&self.training, self.forecasts.iter());
        let log = Transform { scale: Scale::Log, ..design.transform.unwrap_or(Transform::NONE) };
        let [center, _] =
            mean_and_errors(all.clone().map(|each| log.forward(each.target)), *peers)?;
        let bent = |y: f64| (y + log.shift) * (log.forward(y) - center - 1.0);
        let score = |each: &Forecast| {
            let [normal] = self.training.normal(each);
            (normal.mean - each.target) * (bent(each.target) - bent(normal.mean.max(0.0)))
                / (normal.sd * normal.sd)
        };
        Ok(mean_and_errors(all.map(score), *peers)?[1] > SCALE_ERRORS)
    }

    fn gain(&self, old: &Self, of: fn(&Losses, &Losses) -> f64) -> Result<[f64; 2]> {
        mean_and_errors(
            old.losses.iter().zip(&self.losses).map(|(old, new)| of(old, new)),
            self.training.peers,
        )
    }

    /// Whether its forecasts are so much likelier that a scale further on is worth a trial.
    pub fn is_promising(&self, old: &Self) -> Result<bool> {
        Ok(self.is_ahead || self.gain(old, |old, new| old.log - new.log)?[0] > SCALE_WORTH)
    }

    /// Whether its forecasts are likelier, and their means not clearly worse. Ahead in time, tasks may be of
    /// very different sizes, and each one's absolute error counts beside its own under the other scale. The
    /// plainer scale wins all near ties.
    pub fn beats(&self, old: &Self) -> Result<bool> {
        let is_plain =
            old.training.design.transform.is_some_and(|transform| transform.scale == Scale::Plain);
        let [margin, worth] = if is_plain || self.is_ahead {
            [SCALE_ERRORS, SCALE_WORTH]
        } else {
            [SCALE_ERRORS / 2.0, 0.0]
        };
        let [gain, errors] = self.gain(old, |old, new| old.log - new.log)?;
        let [_, in_squares] = self.gain(old, |old, new| old.square - new.square)?;
        let [_, in_shares] = self.gain(old, |old, new| {
            (old.absolute - new.absolute) / (old.absolute + new.absolute).max(f64::MIN_POSITIVE)
        })?;
        Ok(match self.is_ahead {
            true => in_shares > margin || (is_plain && errors > margin && in_shares > 0.0),
            false => errors > margin && in_squares > if gain > worth { -1.0 } else { 1.0 },
        })
    }
}

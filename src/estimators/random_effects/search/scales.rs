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

    /// Whether the root of the target is worth a trial, judging by the roots of these plain forecasts. Those
    /// show how the noise would gain. Where effects bend, the means may gain too.
    pub fn asks_for_a_root(&self) -> Result<bool> {
        let Training { design, peers, .. } = &self.training;
        let root = Transform { scale: Scale::Root, ..design.transform.unwrap_or(Transform::NONE) };
        let mut sums = [0.0; 4];
        for each in &self.forecasts {
            let [normal] = self.training.normal(each);
            let [plain, bent] = [
                each.target - normal.mean,
                root.forward(each.target) - root.forward(normal.mean.max(each.target / 4.0)),
            ]
            .map(|error| (error / normal.sd).powi(2));
            sums = [
                sums[0] + 1.0,
                sums[1] + plain,
                sums[2] + bent,
                sums[3] + root.log_slope(each.target),
            ];
        }
        let [rows, plain, bent, slopes] = peers.totals(sums)?;
        let needed = if design.bases.is_empty() && !self.training.is_uneven {
            SCALE_WORTH / 1.5
        } else {
            -SCALE_WORTH / 2.0
        };
        // Chance moves that gain by up to two over the root of the rows.
        Ok(self.is_ahead || (plain / bent).ln() / 2.0 + slopes / rows + 2.0 / rows.sqrt() > needed)
    }

    fn gain(&self, old: &Self, of: fn(&Losses, &Losses) -> f64) -> Result<[f64; 2]> {
        mean_and_errors(
            old.losses.iter().zip(&self.losses).map(|(old, new)| of(old, new)),
            self.training.peers,
        )
    }

    /// Whether its forecasts are so much likelier that a scale further on is worth a trial.
    pub fn is_promising(&self, old: &Self) -> Result<bool> {
        Ok(!self.is_ahead && self.gain(old, |old, new| old.log - new.log)?[0] > SCALE_WORTH)
    }

    /// Whether its forecasts are likelier, and their means not clearly worse. Ahead in time, tasks may be of
    /// very different sizes, and each one's absolute error counts beside its own under the other scale.
    pub fn beats(&self, old: &Self) -> Result<bool> {
        let is_plain =
            old.training.design.transform.is_some_and(|transform| transform.scale == Scale::Plain);
        let [gain, errors] = self.gain(old, |old, new| old.log - new.log)?;
        let [_, in_means] = match self.is_ahead {
            true => self.gain(old, |old, new| {
                (old.absolute - new.absolute) / (old.absolute + new.absolute).max(f64::MIN_POSITIVE)
            })?,
            false => self.gain(old, |old, new| old.square - new.square)?,
        };
        Ok(match (is_plain, self.is_ahead) {
            (true, false) => {
                errors > SCALE_ERRORS && in_means > if gain > SCALE_WORTH { -1.0 } else { 1.0 }
            }
            (false, false) => errors > SCALE_ERRORS / 2.0 && in_means > -1.0,
            // Few tasks say little, and the root is never far wrong. A trend in the logarithm can run far.
            (true, true) => errors + in_means > 0.0,
            (false, true) => errors.min(in_means) > 1.2 * SCALE_ERRORS,
        })
    }
}

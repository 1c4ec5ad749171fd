//! The *level* view: how far each sensor is from its anchor, beyond what the others' distances explain.
//!
//! A slow sensor that goes astray makes no error from one row to the next. Its anchor is an average of
//! its readings over a long time, so a true wanderer takes it along, and stays about as near to it as
//! it did while trusted. All anchors move alike, which keeps the relations between the sensors.

use std::sync::Arc;

use super::dynamics::{Precision, smooth};
use super::limits::raise;
use super::relations::Relations;
use super::tuning::Tuning;
use crate::error::Result;
use crate::linalg::kernels::{self, vectorized};

/// What has been learned of the distances. Copies of a monitor share it.
#[derive(Debug)]
pub(super) struct Leash {
    pub relations: Relations,
    /// The largest squared error of each sensor, under relations that had not seen it.
    pub peaks: Vec<f64>,
    pub precision: Box<dyn Precision>,
    /// For each sensor, one over the squared pull at which it is an alarm; 0 for context.
    pub shares: Vec<f64>,
}

impl Leash {
    pub(super) fn new(
        relations: Relations,
        peaks: Vec<f64>,
        context: &[usize],
        tuning: &Tuning,
    ) -> Result<Arc<Self>> {
        let precision = relations.solve(tuning)?;
        // Few rows have seen little of where the sensors go. With none, there is no limit.
        let rows = relations.weight();
        let doubt = (1.0 + tuning.youth / rows) * (1.0 + (tuning.anchor / rows).powi(2));
        let share = |(peak, own): (&f64, &f64)| {
            ((tuning.leash / own).max(tuning.leash_peak * peak) * doubt * own * own).recip()
        };
        let mut shares = Vec::from_iter(peaks.iter().zip(precision.diagonal()).map(share));
        context.iter().for_each(|&j| shares[j] = 0.0);
        Ok(Arc::new(Self { relations, peaks, precision, shares }))
    }

    /// Whether it still learns. Going on for ever would let a slow drift lengthen its own leash.
    pub(super) fn is_young(&self, tuning: &Tuning) -> bool {
        self.relations.weight() < 2.0 * tuning.anchor.max(tuning.youth)
    }

    /// After samples of the distances, one from each stretch of rows.
    pub(super) fn taught(
        &self,
        samples: &[&[f64]],
        context: &[usize],
        tuning: &Tuning,
    ) -> Result<Arc<Self>> {
        let (mut relations, mut peaks) = (self.relations.clone(), self.peaks.clone());
        for sample in samples {
            note(&mut peaks, &self.precision.times(sample), &*self.precision);
        }
        relations.add(samples, tuning.echo as f64)?;
        Self::new(relations, peaks, context, tuning)
    }
}

/// Raises the peaks to the squared errors of a pull.
pub(super) fn note(peaks: &mut [f64], pull: &[f64], precision: &dyn Precision) {
    raise(peaks, pull.iter().zip(precision.diagonal()).map(|(pull, own)| (pull / own).powi(2)));
}

#[derive(Clone, Debug)]
pub(super) struct Anchors {
    /// In the units of plain rows.
    pub places: Vec<f64>,
    /// The sensors whose anchors never move, in order.
    pub steady: Vec<usize>,
    /// The rows averaged so far.
    pub rows: f64,
    /// The smoothed distance of each sensor, in standard units.
    pub distances: Vec<f64>,
}

impl Anchors {
    pub(super) fn new(places: Vec<f64>, steady: Vec<usize>) -> Self {
        Self { distances: vec![0.0; places.len()], places, steady, rows: 0.0 }
    }

    /// Takes in a row. A gap keeps its distance.
    pub(super) fn measure(&mut self, row: &[f64], scales: &[f64], tuning: &Tuning) {
        /// A distance is never this much further out than the row, so an alarm ends with its fault.
        const LAG: f64 = 2.0;
        let (d, kept, wild) = (row.len(), tuning.smoothing, tuning.wild);
        let (distances, places) = (&mut self.distances[..d], &self.places[..d]);
        let scales = &scales[..d];
        vectorized(
            #[inline(always)]
            || {
                for j in 0..d {
                    let now = ((row[j] - places[j]) / scales[j]).max(-wild).min(wild);
                    let (mut next, reach) = (distances[j], now.abs() + LAG);
                    smooth(&mut next, kept, (1.0 - kept) * now);
                    let is_seen = (scales[j] > 0.0) & !row[j].is_nan();
                    distances[j] = if is_seen { next.max(-reach).min(reach) } else { distances[j] };
                }
            },
        );
    }

    /// The precision times the distances, and 0 in the `gaps`. Those are first put where the others
    /// imply, by a few steps of conjugate gradients from where they were.
    pub(super) fn pull(&mut self, gaps: &[usize], precision: &dyn Precision) -> Vec<f64> {
        const STEPS: usize = 2;
        let (mut pull, own) = (precision.times(&self.distances), precision.diagonal());
        let (mut direction, mut last) = (Vec::new(), f64::INFINITY);
        for _ in 0..gaps.len().min(STEPS) {
            let size: f64 = gaps.iter().map(|&j| pull[j] * pull[j] / own[j]).sum();
            direction.resize(pull.len(), 0.0);
            for &j in gaps {
                direction[j] = size / last * direction[j] - pull[j] / own[j];
            }
            let change = precision.times(&direction);
            let curvature = kernels::dot(&direction, &change);
            if size < 1e-6 || curvature <= 0.0 {
                break;
            }
            kernels::add_scaled(&mut self.distances, size / curvature, &direction);
            kernels::add_scaled(&mut pull, size / curvature, &change);
            last = size;
        }
        gaps.iter().for_each(|&j| pull[j] = 0.0);
        pull
    }

    /// Moves the anchors towards the row, and the less the further its level's `score` is past 1.
    pub(super) fn follow(&mut self, scales: &[f64], score: f64, tuning: &Tuning) {
        self.rows = (self.rows + 1.0).min(tuning.anchor);
        let rate = (self.rows * score.max(1.0).powi(2)).recip();
        let pinned = Vec::from_iter(self.steady.iter().map(|&j| self.places[j]));
        for ((place, distance), scale) in self.places.iter_mut().zip(&self.distances).zip(scales) {
            *place += rate * distance * scale;
        }
        self.steady.iter().zip(pinned).for_each(|(&j, place)| self.places[j] = place);
    }
}

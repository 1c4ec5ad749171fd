//! A task's path through time: a sum of parts that each have a small Markov state.
//!
//! | part | covariance at lag s | state |
//! |---|---|---|
//! | smooth | (1 + r) exp(-r), with r = sqrt(3) s / memory: Matern 3/2 | a level and its rate |
//! | rough | exp(-s / memory), which for a long memory is a random walk | a level |
//! | a season | exp(-s / memory) sum of h^-decay cos(2 pi h s / period) | two weights for each harmonic h |
//!
//! Variances here are in units of the noise's.

use std::sync::Arc;

use super::state::Move;
use crate::estimators::random_effects::design::basis::harmonics;
use crate::linalg::packs::LANES;

/// Past this variance, a filter's covariance loses the noise to rounding.
pub const LARGEST_VARIANCE: f64 = 1e9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    pub variance: f64,
    /// The time over which it changes.
    pub memory: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Season {
    pub part: Part,
    pub period: f64,
    pub harmonics: usize,
    pub decay: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    pub smooth: Part,
    pub rough: Part,
    pub seasons: Vec<Season>,
    /// The usual gap between a task's times.
    pub step: f64,
}

/// Factors on the variances of the smooth part, the rough one and the seasons.
pub type Stretch = [f64; 3];

/// Some times in order, with the vector that the state is multiplied by to give the path at each.
pub struct Clock {
    pub times: Vec<f64>,
    pub readings: Arc<[f64]>,
}

impl Path {
    pub fn states(&self) -> usize {
        3 + self.seasons.iter().map(|season| 2 * season.harmonics).sum::<usize>()
    }

    /// The length of a vector of the [state](super::state).
    pub fn width(&self) -> usize {
        self.states().next_multiple_of(LANES)
    }

    pub fn stretched(&self, [smooth, rough, seasons]: Stretch) -> Self {
        let by = |part: Part, factor: f64| Part {
            variance: (part.variance * factor).min(LARGEST_VARIANCE),
            ..part
        };
        let season = |season: &Season| Season { part: by(season.part, seasons), ..*season };
        Self {
            smooth: by(self.smooth, smooth),
            rough: by(self.rough, rough),
            seasons: self.seasons.iter().map(season).collect(),
            step: self.step,
        }
    }

    /// It depends on the periods and their harmonics alone.
    pub fn clock(&self, times: impl Iterator<Item = f64>) -> Clock {
        let (times, width): (Vec<f64>, _) = (times.collect(), self.width());
        let mut readings = vec![0.0; times.len() * width];
        for (i, out) in readings.chunks_exact_mut(width).enumerate() {
            (out[0], out[width - 2]) = (1.0, 1.0);
            let mut rest = &mut out[1..];
            for season in &self.seasons {
                let own = rest.split_off_mut(..2 * season.harmonics).expect("room for each season");
                harmonics(times[i], season.period, own);
            }
        }
        Clock { times, readings: readings.into() }
    }

    /// A vector with a number for the rough part, and for each harmonic of every season.
    fn fading(&self, rough: f64, of_season: impl Fn(&Season, &mut [[f64; 2]])) -> Vec<f64> {
        let mut out = vec![0.0; self.width()];
        out[0] = rough;
        let mut rest = out[1..].as_chunks_mut().0;
        for season in &self.seasons {
            of_season(
                season,
                rest.split_off_mut(..season.harmonics).expect("room for each season"),
            );
        }
        out
    }

    /// The variances of the fading entries, before any row.
    pub fn prior(&self) -> Vec<f64> {
        self.fading(self.rough.variance, |season, out| {
            (1..).zip(&mut *out).for_each(|(h, out)| *out = [f64::from(h).powf(-season.decay); 2]);
            let unit = season.part.variance / out.iter().map(|pair| pair[0]).sum::<f64>();
            out.as_flattened_mut().iter_mut().for_each(|share| *share *= unit);
        })
    }

    /// After an infinite gap, what is gained is the prior.
    pub fn over(&self, gap: f64) -> Move {
        /// By here nothing is remembered.
        const FORGOTTEN: f64 = 100.0;
        let r = (3f64.sqrt() * gap / self.smooth.memory).min(FORGOTTEN);
        let [a, b, c, d] = [1.0 + r, r, -r, 1.0 - r].map(|entry| entry * (-r).exp());
        let mixed =
            [(1.0 - a * a - b * b).max(0.0), -a * c - b * d, (1.0 - c * c - d * d).max(0.0)];
        let decay = |part: Part| (-(gap / part.memory).min(FORGOTTEN)).exp();
        Move {
            gap,
            mixing: [a, b, c, d],
            mixed: mixed.map(|entry| entry * self.smooth.variance),
            decays: self.fading(decay(self.rough), |season, out| out.fill([decay(season.part); 2])),
        }
    }
}

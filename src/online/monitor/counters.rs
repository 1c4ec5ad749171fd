//! Meters that only count up. Their readings say nothing but the time, so they are watched by their gains.

use super::tuning::FEWEST_RISES;

#[derive(Clone, Debug)]
pub(super) struct Counter {
    pub sensor: usize,
    /// Its last reading, and the latest gain a row that was no fall.
    pub last: f64,
    pub gain: f64,
    /// The rows since then, and the sum of the gains that were estimated for them, with its doubt.
    pub absent: u64,
    pub unseen: f64,
    pub doubt: f64,
}

impl Counter {
    /// One for a sensor whose trusted entries keep rising. They may fall once, as at a reset.
    /// It stands before the first of them.
    pub(super) fn of(sensor: usize, entries: &[f64]) -> Option<Self> {
        let readings = Vec::from_iter(entries.iter().copied().filter(|entry| !entry.is_nan()));
        let steps = || readings.windows(2).map(|pair| pair[1] - pair[0]);
        let mut rises = Vec::from_iter(steps().filter(|&step| step > 0.0));
        if rises.len() < FEWEST_RISES || steps().filter(|&step| step < 0.0).count() > 1 {
            return None;
        }
        // Its first reading has no gain, so it is given a usual one.
        let zeros = readings.len() - 1 - rises.len();
        let middle = ((readings.len() - 1) / 2).checked_sub(zeros);
        let gain = middle.map_or(0.0, |i| *rises.select_nth_unstable_by(i, f64::total_cmp).1);
        let ahead = entries.iter().take_while(|entry| entry.is_nan()).count() + 1;
        let last = readings[0] - gain * ahead as f64;
        Some(Self { sensor, last, gain, absent: 0, unseen: 0.0, doubt: 0.0 })
    }

    /// What it has gained in each row since its last reading.
    pub(super) fn gain_to(&self, reading: f64) -> f64 {
        let gain = (reading - self.last) / (self.absent + 1) as f64;
        // A clock's gains differ only by the rounding of its readings, which grows with them.
        let rounding = (4.0 * f64::EPSILON * reading.abs()).max(1e-9 * self.gain.abs());
        if (gain - self.gain).abs() <= rounding { self.gain } else { gain }
    }

    /// The reading that goes with a gain, and its doubt. Errors of gains may all lean one way, so
    /// their standard deviations add.
    pub(super) fn reading(&self, gain: f64, sd: f64) -> (f64, f64) {
        (self.last + self.unseen + gain, self.doubt + sd)
    }

    /// Moves on by a row, which has a reading or else an estimated gain and its standard deviation.
    pub(super) fn advance(&mut self, reading: f64, (gain, sd): (f64, f64)) {
        if reading.is_nan() {
            self.absent += 1;
            self.unseen += gain;
            self.doubt += sd;
        } else {
            let gain = if reading < self.last { self.gain } else { self.gain_to(reading) };
            *self = Self { last: reading, gain, absent: 0, unseen: 0.0, doubt: 0.0, ..*self };
        }
    }
}

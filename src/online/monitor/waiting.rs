//! The rows that have been scored and not yet learned. By the time that a row's turn comes, it is
//! plain whether it was part of a fault.

use std::collections::VecDeque;

use super::limits::Peaks;
use super::scorer::Measures;
use super::tuning::Tuning;

#[derive(Clone, Debug)]
pub(super) struct Scored {
    /// Plain, with NaN in each gap.
    pub raw: Vec<f64>,
    pub score: f64,
    /// As the thresholds' history holds them; `None` if nothing was seen.
    pub measures: Option<Measures>,
    /// If it ends one. A fault is shunned for at least a stretch after its last alarm, so if this row
    /// is learned the whole stretch is fit to be.
    pub stretch: Option<Box<Stretch>>,
}

/// What the sensors' limits learn from some rows.
#[derive(Clone, Debug)]
pub(super) struct Stretch {
    pub peaks: Peaks,
    /// From the anchors, at the last row.
    pub distances: Vec<f64>,
}

#[derive(Clone, Debug)]
pub(super) struct Waiting {
    /// Oldest first.
    pub rows: VecDeque<Scored>,
    pub delay: usize,
    pub block: usize,
    /// How many of the oldest belong to a fault that began before them.
    pub shunned: usize,
}

impl Waiting {
    pub(super) fn new(delay: usize, block: usize) -> Self {
        Self { rows: VecDeque::new(), delay, block, shunned: 0 }
    }

    pub(super) fn is_full(&self) -> bool {
        self.rows.len() >= self.delay + self.block
    }

    fn alarms(&self, i: usize) -> f64 {
        f64::from(self.rows.get(i).is_some_and(|row| row.score > 1.0))
    }

    /// The weights of the oldest block, and `shunned` after it. A fault has none: that is a window
    /// in which more than a `troubled` share are alarms, or a gross row and its echo. Any other
    /// alarm counts as much as a row at the threshold.
    pub(super) fn weights(&self, troubled: f64, tuning: &Tuning) -> (Vec<f64>, usize) {
        let mut alarms: f64 = (0..tuning.window).map(|i| self.alarms(i)).sum();
        let (mut weights, mut shunned) = (Vec::with_capacity(self.block), self.shunned);
        for (i, row) in self.rows.iter().take(self.block).enumerate() {
            if alarms > troubled * tuning.window as f64 {
                shunned = shunned.max(tuning.window);
            }
            if row.score > tuning.gross {
                shunned = shunned.max(tuning.echo);
            }
            weights.push(if shunned > 0 { 0.0 } else { row.score.max(1.0).recip() });
            shunned = shunned.saturating_sub(1);
            alarms += self.alarms(i + tuning.window) - self.alarms(i);
        }
        (weights, shunned)
    }

    /// How many of the latest rows have nothing in them.
    pub(super) fn blanks(&self) -> usize {
        self.rows.iter().rev().take_while(|row| row.measures.is_none()).count()
    }

    /// How many of the latest rows belong to a change that is still going on. It began where the
    /// alarms since are furthest above a `troubled` share. A quiet or a blank window ends the search.
    pub(super) fn changed(&self, troubled: f64, tuning: &Tuning) -> usize {
        let (mut excess, mut most, mut count, mut blanks) = (0.0, 0.0, 0, 0);
        for (i, row) in self.rows.iter().rev().enumerate() {
            blanks = if row.measures.is_some() { 0 } else { blanks + 1 };
            if blanks == 0 {
                excess += f64::from(row.score > 1.0) - troubled;
            }
            if excess > most {
                (most, count) = (excess, i + 1);
            } else if excess < most - troubled * tuning.window as f64 || blanks >= tuning.window {
                break;
            }
        }
        count
    }
}

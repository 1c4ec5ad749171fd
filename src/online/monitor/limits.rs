//! A limit of its own on each sensor's errors.
//!
//! A switch, a rain gauge or a bursty server errs far more now and then than its variance says. Under
//! shared thresholds it would raise them for every sensor. So each sensor's errors are first divided
//! by how far its own largest ones pass those of a normal variable.

use std::collections::VecDeque;

use ndarray::{Array1, Array2};

use super::dynamics::{Dynamics, Persistence, inverse_root};
use super::tuning::{SPANS, Tuning};
use crate::error::Result;
use crate::linalg::kernels::flat_mut;

/// The rows of [`Peaks`], after one for each [`Persistence`].
pub(super) const ALONE: usize = 2;
pub(super) const SCATTER: usize = 3;
pub(super) const KINDS: usize = 4;

/// Each sensor's largest squared errors over some rows, in standard units: of one row and smoothed,
/// given the other sensors; of one row, given the past alone; and its scatter.
#[derive(Clone, Debug)]
pub(super) struct Peaks {
    pub rows: usize,
    pub squares: Array2<f64>,
}

impl Peaks {
    pub(super) fn new(dimension: usize) -> Self {
        Self { rows: 0, squares: Array2::zeros((KINDS, dimension)) }
    }

    pub(super) fn of_kind(&mut self, kind: usize) -> &mut [f64] {
        let d = self.squares.ncols();
        &mut flat_mut(&mut self.squares)[kind * d..][..d]
    }

    /// These, leaving those of no rows in their place.
    pub(super) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.squares.ncols()))
    }
}

#[inline(always)]
pub(super) fn raise(peaks: &mut [f64], squares: impl Iterator<Item = f64>) {
    for (peak, square) in peaks.iter_mut().zip(squares) {
        *peak = if square > *peak { square } else { *peak };
    }
}

/// The peaks of the latest normal rows, oldest first, in at most [`SPANS`] spans.
#[derive(Clone, Debug)]
pub(super) struct Record {
    pub spans: VecDeque<Peaks>,
    /// The rows of a full span.
    pub span: usize,
}

impl Record {
    /// An empty one that will hold this many rows.
    pub(super) fn for_rows(rows: usize) -> Self {
        Self { spans: VecDeque::new(), span: rows.div_ceil(SPANS) }
    }

    pub(super) fn rows(&self) -> usize {
        self.spans.iter().map(|peaks| peaks.rows).sum()
    }

    pub(super) fn add(&mut self, peaks: &Peaks) {
        match self.spans.back_mut().filter(|last| last.rows < self.span) {
            Some(last) => {
                last.rows += peaks.rows;
                last.squares.zip_mut_with(&peaks.squares, |a, b| *a = a.max(*b));
            }
            None => self.spans.push_back(peaks.clone()),
        }
        if self.spans.len() > SPANS {
            self.spans.pop_front();
        }
    }

    /// Takes in another's scatter, and none of its rows.
    pub(super) fn allow_scatter(&mut self, other: &Self, dimension: usize) {
        let mut peaks = Peaks::new(dimension);
        peaks.of_kind(SCATTER).copy_from_slice(&other.highest(SCATTER, 1, dimension)[0]);
        self.add(&peaks);
    }

    /// Each sensor's highest peak among the spans, its second highest, and so on; 0 if they are too few.
    fn highest(&self, kind: usize, count: usize, dimension: usize) -> Vec<Vec<f64>> {
        let mut highest = vec![vec![0.0; dimension]; count];
        for span in &self.spans {
            let mut sinking = span.squares.row(kind).to_vec();
            for place in &mut highest {
                for (high, new) in place.iter_mut().zip(&mut sinking) {
                    (*high, *new) = if *new > *high { (*new, *high) } else { (*high, *new) };
                }
            }
        }
        highest
    }

    /// The share of each sensor's squared errors that counts. One or two peaks may be glitches, so
    /// it goes by the third highest, or by a lower one among many rows. A switch has no glitches:
    /// even one move shows its nature.
    fn shares(&self, kind: usize, precisions: &[f64], roles: &Roles, tuning: &Tuning) -> Vec<f64> {
        let (rows, d) = (self.rows(), precisions.len());
        let rank = (rows / 1000).clamp(3, 5);
        // About what a squared normal passes `rank` times in these rows.
        let normal = (1.8 * (rows as f64 / rank as f64).ln() - 1.6).max(3.0);
        let peaks = self.highest(kind, rank, d);
        let excess = |j: usize, rank: usize| peaks[rank - 1][j] * precisions[j] / normal;
        // A young model errs more than it says in every sensor, which the thresholds allow for.
        let mut all = Vec::from_iter((0..d).map(|j| excess(j, rank)));
        let common = all.select_nth_unstable_by((d - 1) / 2, f64::total_cmp).1.clamp(1.0, 3.0);
        let share = |excess: f64, power: f64| {
            let beyond = excess / common - tuning.heavy;
            if beyond > 0.0 { (1.0 + 2.0 * beyond).powf(-power) } else { 1.0 }
        };
        let mut shares = Vec::from_iter((0..d).map(|j| share(excess(j, rank), tuning.taming)));
        roles.switches.iter().for_each(|&j| shares[j] = share(excess(j, 1), 1.0));
        roles.context.iter().for_each(|&j| shares[j] = 0.0);
        shares
    }
}

/// The columns that are no ordinary sensors, each list in order.
#[derive(Clone, Debug, Default)]
pub(super) struct Roles {
    pub context: Vec<usize>,
    /// Those that nearly always repeat their last reading, as a rain gauge does too.
    pub switches: Vec<usize>,
}

/// What a record says under one model. Context has 0 in every list.
#[derive(Clone, Debug)]
pub(super) struct Limits {
    /// For each pace, the share of each sensor's blame that counts. It is 1 for normal errors.
    pub shares: [Vec<f64>; 2],
    /// For each sensor, one over the scatter at which it is an alarm.
    pub scatter: Vec<f64>,
    context: Vec<usize>,
    /// The precision of each sensor's error by itself, and the share of that error that counts.
    alone: Vec<(f64, f64)>,
    /// For each pace, the inverse root of the covariance of the context's errors.
    roots: Vec<Array2<f64>>,
}

impl Limits {
    pub(super) fn new(
        record: &Record,
        model: &dyn Dynamics,
        roles: &Roles,
        tuning: &Tuning,
    ) -> Result<Self> {
        let paces = [Persistence::Sudden, Persistence::Lasting];
        let shares =
            paces.map(|pace| record.shares(pace as usize, model.precisions(pace), roles, tuning));
        let own = model.precisions_alone();
        let mut alone =
            Vec::from_iter(own.iter().copied().zip(record.shares(ALONE, own, roles, tuning)));

        let doubt = 1.0 + tuning.scatter_youth / record.rows() as f64;
        let limit = |(peak, precision): (f64, &f64)| {
            let usual = precision.recip().max(tuning.least_scatter);
            ((tuning.scatter * usual).max(tuning.scatter_peak * peak) * doubt).recip()
        };
        let peaks = record.highest(SCATTER, 1, own.len()).swap_remove(0).into_iter();
        let mut scatter = Vec::from_iter(peaks.zip(model.precisions(paces[0])).map(limit));

        let context = &roles.context;
        context.iter().for_each(|&j| (alone[j].0, scatter[j]) = (0.0, 0.0));
        let root = |pace| inverse_root(model.covariance(pace, context)?.view());
        let roots = paces.into_iter().filter(|_| !context.is_empty()).map(root);
        let roots = roots.collect::<Result<_>>()?;
        Ok(Self { shares, scatter, context: context.to_vec(), alone, roots })
    }

    /// What counts of an error's `size`, which is e' Q^-1 e. The context's own part goes, which
    /// leaves the size of the other errors given it. That shrinks as those errors do, each taken
    /// alone: two sensors that switch together would explain each other.
    pub(super) fn whole(&self, pace: Persistence, size: f64, error: &[f64]) -> f64 {
        let of_context = self.roots.get(pace as usize).map_or(0.0, |root| {
            let whitened = root.dot(&Array1::from_iter(self.context.iter().map(|&j| error[j])));
            whitened.dot(&whitened)
        });
        let (mut kept, mut all) = (0.0, 0.0);
        for (error, (precision, share)) in error.iter().zip(&self.alone) {
            let square = error * error * precision;
            (kept, all) = (kept + share * square, all + square);
        }
        (size - of_context) * if all > 0.0 { kept / all } else { 1.0 }
    }
}

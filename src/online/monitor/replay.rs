//! A run through stored rows, to see how a model would have done on them.

use super::dynamics::Dynamics;
use super::filter::Tracker;
use super::limits::{Limits, Record};
use super::normal::Normal;
use super::scorer::{Measures, Scorer, Sizes, score};
use super::thresholds::Thresholds;
use super::tuning::Tuning;
use super::units::{Units, entries};
use crate::data::Batch;
use crate::error::Result;

/// It scores each row from the second on.
#[derive(Debug)]
pub(super) struct Replay<'a> {
    rows: Batch<'a>,
    tuning: &'a Tuning,
    pub filter: Tracker,
    pub scorer: Scorer,
    /// For each row so far; `None` for the first, and for one with nothing in it.
    sizes: Vec<Option<Sizes>>,
    /// Each sensor's sum of squared surprises.
    pub squares: Vec<f64>,
    pub record: Record,
}

impl<'a> Replay<'a> {
    pub(super) fn new(
        rows: Batch<'a>,
        units: &Units,
        model: &dyn Dynamics,
        tuning: &'a Tuning,
    ) -> Self {
        let d = rows.dimension();
        Self {
            rows,
            tuning,
            filter: Tracker::start(units.clone(), &entries(rows.row(0)), model, tuning),
            scorer: Scorer::new(d),
            sizes: vec![None],
            squares: vec![0.0; d],
            record: Record::for_rows(rows.len()),
        }
    }

    /// Through all the rows.
    pub(super) fn under(
        normal: &Normal,
        rows: Batch<'a>,
        units: &Units,
        tuning: &'a Tuning,
    ) -> Result<Self> {
        let (model, thresholds) = (&*normal.model, normal.thresholds().at(1.0));
        Self::new(rows, units, model, tuning).until(
            rows.len(),
            (model, &normal.limits),
            &thresholds,
        )
    }

    /// Goes on to just before row `end`.
    pub(super) fn until(
        mut self,
        end: usize,
        (model, limits): (&dyn Dynamics, &Limits),
        thresholds: &Measures,
    ) -> Result<Self> {
        for i in self.sizes.len()..end {
            let raw = entries(self.rows.row(i));
            let step = self.filter.step(&raw, model, self.tuning)?;
            let scales = &self.filter.units.scales;
            let evidence =
                self.scorer.measure(&step, scales, (model, limits), thresholds, self.tuning);
            self.sizes.push(evidence.map(|evidence| evidence.sizes));
            self.squares.iter_mut().zip(&step.surprise).for_each(|(sum, r)| *sum += r * r);
            self.filter.advance(&raw, step.belief, model, self.tuning);
            if self.scorer.peaks.rows >= self.record.span || i + 1 == self.rows.len() {
                self.record.add(&self.scorer.peaks.take());
            }
        }
        Ok(self)
    }

    pub(super) fn scored(&self) -> Vec<Sizes> {
        self.sizes.iter().flatten().copied().collect()
    }

    pub(super) fn alarms(&self, thresholds: &Thresholds) -> usize {
        self.sizes.iter().flatten().filter(|sizes| thresholds.score(sizes) > 1.0).count()
    }

    /// The score of a row's own error, or 1 if that is more.
    fn sudden(&self, i: usize, thresholds: &Measures) -> f64 {
        self.sizes[i].map_or(1.0, |sizes| score(&sizes.measures[..2], thresholds).max(1.0))
    }

    /// Weights under which no row counts for more than one at the thresholds, whether as a row or
    /// as the last one.
    pub(super) fn weights(&self, thresholds: &Measures) -> Vec<f64> {
        let score = |i: usize| self.sudden(i, thresholds);
        (0..self.sizes.len()).map(|i| score(i).max(score(i.saturating_sub(1))).recip()).collect()
    }

    /// The rows whose own errors are gross.
    pub(super) fn wild_rows(&self, thresholds: &Measures) -> Vec<usize> {
        (0..self.sizes.len()).filter(|&i| self.sudden(i, thresholds) > self.tuning.gross).collect()
    }
}

//! Fitting a model to trusted rows, and finding how large its errors are on rows that it has not seen.

use std::ops::Range;
use std::sync::Arc;

use super::dynamics::{Dynamics, Persistence};
use super::factored::Factored;
use super::filter::Tracker;
use super::scorer::{Measures, Scorer, Sizes, score};
use super::sums::{Model, RowSums};
use super::thresholds::Thresholds;
use super::tuning::{FOLDS, MOST_PASSES, SETTLED, Tuning};
use super::units::{Units, Wanderer, entries};
use crate::data::Batch;
use crate::error::Result;

/// A run through some rows, which scores each from the second on.
#[derive(Debug)]
pub(super) struct Replay<'a> {
    rows: Batch<'a>,
    tuning: &'a Tuning,
    pub filter: Tracker,
    pub scorer: Scorer,
    /// For each row so far; `None` for the first, and for one with nothing in it.
    sizes: Vec<Option<Sizes>>,
    /// Each sensor's sum of squared surprises.
    squares: Vec<f64>,
}

impl<'a> Replay<'a> {
    pub(super) fn new(
        rows: Batch<'a>,
        units: &Units,
        model: &dyn Dynamics,
        tuning: &'a Tuning,
    ) -> Self {
        let (d, filter) =
            (rows.dimension(), Tracker::start(units.clone(), &entries(rows.row(0)), model, tuning));
        Self {
            rows,
            tuning,
            filter,
            scorer: Scorer::new(d),
            sizes: vec![None],
            squares: vec![0.0; d],
        }
    }

    /// Goes on to just before row `end`.
    pub(super) fn until(
        mut self,
        end: usize,
        model: &dyn Dynamics,
        thresholds: &Measures,
    ) -> Result<Self> {
        for i in self.sizes.len()..end {
            let raw = entries(self.rows.row(i));
            let step = self.filter.step(&raw, model, self.tuning)?;
            let evidence = self.scorer.measure(
                &step,
                &self.filter.units.scales,
                model,
                thresholds,
                self.tuning,
            );
            self.sizes.push(evidence.map(|evidence| evidence.sizes));
            self.squares.iter_mut().zip(&step.surprise).for_each(|(sum, r)| *sum += r * r);
            self.filter.advance(&raw, step.belief, model, self.tuning);
        }
        Ok(self)
    }

    pub(super) fn scored(&self) -> Vec<Sizes> {
        self.sizes.iter().flatten().copied().collect()
    }

    /// Weights under which no row counts for more than one at the thresholds, whether as a row or
    /// as the last one.
    pub(super) fn weights(&self, thresholds: &Measures) -> Vec<f64> {
        let score = |i: usize| {
            self.sizes[i].map_or(1.0, |sizes| score(&sizes.measures[..2], thresholds).max(1.0))
        };
        (0..self.sizes.len()).map(|i| score(i).max(score(i.saturating_sub(1))).recip()).collect()
    }
}

/// All that trusted rows give a monitor.
#[derive(Debug)]
pub(super) struct Trained {
    pub sums: RowSums,
    pub model: Model,
    pub thresholds: Thresholds,
    pub filter: Tracker,
    pub scorer: Scorer,
}

/// The sums of each fold and of all, and the model of all.
struct FoldSums {
    folds: Vec<RowSums>,
    all: RowSums,
    model: Model,
}

pub(super) struct Training<'a> {
    pub rows: Batch<'a>,
    /// Sums of no rows, in the form to fit.
    pub empty: RowSums,
    pub rate: f64,
    pub tuning: &'a Tuning,
}

impl<'a> Training<'a> {
    pub(super) fn run(&self) -> Result<Trained> {
        let (n, unknown) = (self.rows.len(), [f64::INFINITY; 4]);
        let equal = vec![1.0; n];
        let trial = |units: &Units, start: Model| {
            let fit = self.fit(units, &equal, start, None)?;
            self.held_out(units, &fit, None, &unknown).map(|replay| (fit.model, replay))
        };
        let (mut units, moving, suspicions) = Units::of(self.rows)?;
        let (mut model, mut held_out) =
            trial(&units, Arc::new(Factored::unrelated(units.dimension())?))?;
        // A slow sensor that the others explain keeps its fixed level, against which a drift is a fault.
        if !moving.wanderers.is_empty() {
            let squares = trial(&moving, model.clone())?.1.squares;
            let follows = |&Wanderer { sensor: j, .. }: &Wanderer| {
                suspicions[j].is_some_and(|it| it.stands(n, held_out.squares[j], squares[j]))
            };
            units = moving.wandering_if(follows, &units);
            if !units.wanderers.is_empty() {
                (model, held_out) = trial(&units, model)?;
            }
        }

        // Trusted rows have spikes too, and are weighted as later ones will be.
        let scored = held_out.scored();
        let mut rough = Thresholds::new(self.rate, &scored, &scored, n as f64, self.tuning);
        rough.refresh(n as f64, units.varying(), self.tuning);
        let rough = rough.at(1.0);
        let weights = held_out.weights(&rough);
        let fit = self.fit(&units, &weights, model, None)?;
        let held_out = self.held_out(&units, &fit, Some(&weights), &rough)?.scored();
        let FoldSums { all: sums, model, .. } = fit;
        let fitted =
            Replay::new(self.rows, &units, &*model, self.tuning).until(n, &*model, &rough)?;

        let others = sums.spare_rows(1.0 - 1.0 / FOLDS as f64);
        let mut thresholds =
            Thresholds::new(self.rate, &held_out, &fitted.scored(), others, self.tuning);
        thresholds.refresh(sums.spare_rows(1.0), units.varying(), self.tuning);
        Ok(Trained { sums, model, thresholds, filter: fitted.filter, scorer: fitted.scorer })
    }

    /// Even shares of the rows that have anything in them. The first row is only a last row.
    fn folds(&self) -> Vec<Range<usize>> {
        let seen: Vec<usize> = (1..self.rows.len()).filter(|&i| !is_blank(self.rows, i)).collect();
        let start = |fold: usize| match fold {
            0 => 1,
            FOLDS => self.rows.len(),
            _ => seen[fold * seen.len() / FOLDS],
        };
        (0..FOLDS).map(|fold| start(fold)..start(fold + 1)).collect()
    }

    /// The sums of each fold but one, with the gaps filled under a model.
    fn gather(
        &self,
        units: &Units,
        weights: &[f64],
        model: &dyn Dynamics,
        left_out: Option<usize>,
    ) -> Result<Vec<RowSums>> {
        let mut filter =
            Tracker::start(units.clone(), &entries(self.rows.row(0)), model, self.tuning);
        let gather = |(i, fold): (usize, Range<usize>)| {
            let (mut sums, counted) = (self.empty.clone(), f64::from(Some(i) != left_out));
            let rows = fold.map(|i| (entries(self.rows.row(i)), counted * weights[i]));
            filter.teach(&mut sums, rows, model, self.tuning).map(|()| sums)
        };
        self.folds().into_iter().enumerate().map(gather).collect()
    }

    fn total<'s>(&self, mut folds: impl Iterator<Item = &'s RowSums>) -> Result<RowSums> {
        let mut all = self.empty.clone();
        folds.try_for_each(|sums| all.merge(sums)).map(|()| all)
    }

    /// Fills the gaps under a model and solves for the next, in turn, until they agree.
    fn fit(
        &self,
        units: &Units,
        weights: &[f64],
        mut model: Model,
        left_out: Option<usize>,
    ) -> Result<FoldSums> {
        let mut passes = 0;
        loop {
            let folds = self.gather(units, weights, &*model, left_out)?;
            let all = self.total(folds.iter())?;
            let next = all.solve(self.tuning)?;
            passes += 1;
            if self.rows.is_complete() || passes == MOST_PASSES || change(&*model, &*next) < SETTLED
            {
                return Ok(FoldSums { folds, all, model: next });
            }
            model = next;
        }
    }

    /// Scores each fold under a model of the others. Their gaps were filled by a model that had seen
    /// that fold, and so give it away; given `weights`, they are filled again without it.
    fn held_out(
        &self,
        units: &Units,
        fit: &FoldSums,
        weights: Option<&[f64]>,
        thresholds: &Measures,
    ) -> Result<Replay<'a>> {
        let mut replay = Replay::new(self.rows, units, &*fit.model, self.tuning);
        for (left_out, fold) in self.folds().into_iter().enumerate() {
            let others = fit.folds.iter().enumerate().filter(|(i, _)| *i != left_out);
            let mut model = self.total(others.map(|(_, sums)| sums))?.solve(self.tuning)?;
            if let Some(weights) = weights.filter(|_| !self.rows.is_complete()) {
                model = self.fit(units, weights, model, Some(left_out))?.model;
            }
            replay = replay.until(fold.end, &*model, thresholds)?;
        }
        Ok(replay)
    }
}

pub(super) fn is_blank(rows: Batch<'_>, i: usize) -> bool {
    (0..rows.dimension()).all(|j| rows.row(i).get(j).is_none())
}

/// The mean relative change in the sensors' precisions.
fn change(old: &dyn Dynamics, new: &dyn Dynamics) -> f64 {
    let (old, new) = (old.precisions(Persistence::Sudden), new.precisions(Persistence::Sudden));
    old.iter().zip(new).map(|(old, new)| (new / old).ln().abs()).sum::<f64>() / old.len() as f64
}

//! Fitting a model to trusted rows, and finding how large its errors are on rows that it has not seen.

use std::ops::Range;
use std::sync::Arc;

use super::dynamics::{Dynamics, Persistence, gaps_in};
use super::factored::Factored;
use super::filter::Tracker;
use super::level::{Anchors, Leash, note};
use super::limits::{Limits, Record, Roles};
use super::normal::{Learned, Normal};
use super::relations::Relations;
use super::replay::Replay;
use super::scorer::{Measures, Scorer};
use super::sums::{Model, RowSums};
use super::thresholds::Thresholds;
use super::tuning::{FOLDS, MOST_PASSES, SETTLED, SPANS, Tuning};
use super::units::{Units, Wanderer, center_and_spread, entries, readings, start};
use crate::data::Batch;
use crate::error::Result;

/// All that trusted rows give a monitor.
#[derive(Debug)]
pub(super) struct Trained {
    pub normal: Normal,
    pub filter: Tracker,
    pub scorer: Scorer,
    pub anchors: Anchors,
    pub wild_rows: Vec<usize>,
}

/// The sums of each fold and of all, and the model of all.
struct FoldSums {
    folds: Vec<RowSums>,
    all: RowSums,
    model: Model,
}

pub(super) struct Training<'a> {
    /// Plain.
    pub rows: Batch<'a>,
    /// Sums of no rows, in the form to fit.
    pub empty: RowSums,
    pub rate: f64,
    pub roles: &'a Roles,
    pub steady: &'a [usize],
    pub tuning: &'a Tuning,
}

impl<'a> Training<'a> {
    pub(super) fn run(&self) -> Result<Trained> {
        let (n, tuning, unknown) = (self.rows.len(), self.tuning, [f64::INFINITY; 4]);
        let (units, model, models, record) = self.first_fit()?;
        let watched = units.varying(&self.roles.context);

        // Trusted rows have spikes too, and are weighted as later ones will be.
        let held_out = self.held_out(&units, &models, &record, &unknown)?;
        let scored = held_out.scored();
        let mut rough = Thresholds::new(self.rate, &scored, &scored, n as f64, tuning);
        rough.refresh(n as f64, watched, n, tuning);
        let rough = rough.at(1.0);
        let (weights, wild_rows) = (held_out.weights(&rough), held_out.wild_rows(&rough));
        drop(models);

        let fit = self.fit(&units, &weights, model, None)?;
        let models = self.fold_models(&units, &fit, Some(&weights))?;
        let FoldSums { all: sums, model, .. } = fit;
        let mut record = self.held_out(&units, &models, &record, &rough)?.record;
        let held_out = self.held_out(&units, &models, &record, &rough)?.scored();
        drop(models);
        let limits = Limits::new(&record, &*model, self.roles, tuning)?;
        let fitted =
            Replay::new(self.rows, &units, &*model, tuning).until(n, (&*model, &limits), &rough)?;
        let others = sums.spare_rows(1.0 - 1.0 / FOLDS as f64);
        let thresholds = Thresholds::new(self.rate, &held_out, &fitted.scored(), others, tuning);

        let (leash, anchors) = self.levels(&units.scales, &wild_rows)?;
        record.span = tuning.history.max(n) / SPANS;
        let learned = Learned { sums, record, thresholds, leash, roles: self.roles.clone() };
        let (filter, mut scorer) = (fitted.filter, fitted.scorer);
        scorer.peaks.take();
        Ok(Trained { normal: learned.solve(&units, tuning)?, filter, scorer, anchors, wild_rows })
    }

    /// With all rows alike: the units, the model of all folds, each fold's model of the others, and
    /// the peaks of those models' errors.
    fn first_fit(&self) -> Result<(Units, Model, Vec<Model>, Record)> {
        let (n, unknown) = (self.rows.len(), [f64::INFINITY; 4]);
        let trial = |units: &Units, start: Model| {
            let fit = self.fit(units, &vec![1.0; n], start, None)?;
            let models = self.fold_models(units, &fit, None)?;
            let replay = self.held_out(units, &models, &Record::for_rows(n), &unknown)?;
            Ok::<_, crate::Error>((fit.model, models, replay))
        };
        // Context is what the others' levels are judged by, so its own does not follow it.
        let (mut units, moving, suspicions) = Units::of(
            self.rows,
            [&self.roles.context, self.steady],
            matches!(self.empty, RowSums::Dense(_)),
        );
        let (mut model, mut models, mut held_out) =
            trial(&units, Arc::new(Factored::unrelated(units.dimension())?))?;
        // A slow sensor that the others explain keeps its fixed level, against which a drift is a fault.
        if !moving.wanderers.is_empty() {
            let (fixed, squares) = (units.clone(), trial(&moving, model.clone())?.2.squares);
            // Those that explained it may have turned out to wander, so the rest are asked once more.
            for _ in 0..2 {
                let known = Vec::from_iter(units.wanderers.iter().map(|wanderer| wanderer.sensor));
                let follows = |&Wanderer { sensor: j, .. }: &Wanderer| {
                    known.binary_search(&j).is_ok()
                        || suspicions[j]
                            .is_some_and(|it| it.stands(n, held_out.squares[j], squares[j]))
                };
                units = moving.clone().wandering_if(follows, &fixed);
                if units.wanderers.len() == known.len() {
                    break;
                }
                (model, models, held_out) = trial(&units, model)?;
            }
        }
        Ok((units, model, models, held_out.record))
    }

    /// Learns how the distances from the anchors go together, and the peaks of
    /// what each fold's are left with by the other folds' relations.
    fn levels(&self, scales: &[f64], wild_rows: &[usize]) -> Result<(Arc<Leash>, Anchors)> {
        /// Smoothed distances this many rows apart say nearly all that every one would.
        const STRIDE: usize = 4;
        let (tuning, empty) = (self.tuning, Relations::like(&self.empty));
        let place = |j: usize| {
            let readings = readings(self.rows, j);
            if self.steady.contains(&j) { center_and_spread(readings).0 } else { start(&readings) }
        };
        let first = Anchors::new((0..scales.len()).map(place).collect(), self.steady.to_vec());
        let advance = |anchors: &mut Anchors, i: usize| {
            let row = entries(self.rows.row(i));
            anchors.follow(scales, 0.0, tuning);
            if wild_rows.binary_search(&i).is_err() {
                anchors.measure(&row, scales, tuning);
            }
            gaps_in(&row)
        };

        let (mut anchors, mut folds) = (first.clone(), Vec::new());
        for fold in self.folds() {
            let (mut relations, mut samples) = (empty.clone(), Vec::new());
            for i in fold.clone() {
                if advance(&mut anchors, i).len() < scales.len() && i % STRIDE == 0 {
                    samples.push(anchors.distances.clone());
                }
                if samples.len() >= self.empty.block() / 2 || i + 1 == fold.end {
                    relations
                        .add(&Vec::from_iter(samples.iter().map(Vec::as_slice)), STRIDE as f64)?;
                    samples.clear();
                }
            }
            folds.push(relations);
        }
        let total = |left_out: usize| {
            let (mut all, mut others) = (empty.clone(), (0..FOLDS).filter(|&i| i != left_out));
            others.try_for_each(|i| all.merge(&folds[i])).map(|()| all)
        };

        let (mut anchors, mut peaks) = (first, vec![0.0; scales.len()]);
        for (left_out, fold) in self.folds().into_iter().enumerate() {
            let precision = total(left_out)?.solve(tuning)?;
            for i in fold {
                let gaps = advance(&mut anchors, i);
                note(&mut peaks, &anchors.pull(&gaps, &*precision), &*precision);
            }
        }
        Ok((Leash::new(total(FOLDS)?, peaks, &self.roles.context, tuning)?, anchors))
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

    /// For each fold, a model of the others. Their gaps were filled by a model that had seen that
    /// fold, and so give it away; given `weights`, they are filled again without it.
    fn fold_models(
        &self,
        units: &Units,
        fit: &FoldSums,
        weights: Option<&[f64]>,
    ) -> Result<Vec<Model>> {
        let without = |left_out: usize| {
            let others = fit.folds.iter().enumerate().filter(|(i, _)| *i != left_out);
            let model = self.total(others.map(|(_, sums)| sums))?.solve(self.tuning)?;
            match weights.filter(|_| !self.rows.is_complete()) {
                Some(weights) => Ok(self.fit(units, weights, model, Some(left_out))?.model),
                None => Ok(model),
            }
        };
        (0..FOLDS).map(without).collect()
    }

    /// Scores each fold under its model, and within the limits that a record sets.
    fn held_out(
        &self,
        units: &Units,
        models: &[Model],
        record: &Record,
        thresholds: &Measures,
    ) -> Result<Replay<'a>> {
        let mut replay = Replay::new(self.rows, units, &*models[0], self.tuning);
        for (fold, model) in self.folds().into_iter().zip(models) {
            let limits = Limits::new(record, &**model, self.roles, self.tuning)?;
            replay = replay.until(fold.end, (&**model, &limits), thresholds)?;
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

//! The monitor: it scores each row at once, and learns it later.

use ndarray::Array2;

use super::dynamics::{Expectation, Persistence};
use super::filter::Tracker;
use super::reading::Reading;
use super::scorer::{Evidence, Scorer, largest, whole};
use super::sums::{Model, RowSums};
use super::thresholds::{Thresholds, median};
use super::training::Replay;
use super::tuning::Tuning;
use super::units::entries;
use super::waiting::{Scored, Waiting};
use crate::data::{AsRow, Batch, Row};
use crate::error::{Error, Result};

/// Watches a stream of sensor readings. For each row it says how strange it is, which sensors are
/// to blame, and what the missing ones probably read.
///
/// From rows that you trust, it learns to forecast each row from the one before, and how the
/// forecast's errors go together. A row is an alarm if its error is too large, or if the errors of
/// the last dozen rows lean the same way. Rows must come in order and at a steady pace; give a lost
/// one as a row of gaps. Units do not matter.
///
/// It goes on learning, 1000 rows late, and leaves out the faults that have shown themselves by
/// then. Alarms that last longer than that are taken for a lasting change, and
/// [accepted](Self::accept).
///
/// For d sensors a complete row costs O(d^2), and one with m gaps O(m d^2). Past the budget, or with
/// fewer than 4 d trusted rows, the sensors are related only through k common factors. Memory and a
/// complete row then cost O(d k), and a row with gaps O(d k^2).
///
/// The [guide](crate::guides::monitor) has more, with results on public benchmarks.
///
/// ```
/// use subspaces::online::Monitor;
///
/// // A pump's current and flow follow its load.
/// let read = |t: f64| {
///     let load = (t / 7.0).sin();
///     [2.0 + 0.1 * load + 0.002 * (t * t).sin(), 40.0 + 8.0 * load + 0.2 * (t * t).cos()]
/// };
/// let trusted: Vec<_> = (0..400).map(|t| read(f64::from(t))).collect();
/// let mut monitor = Monitor::fit(&trusted)?;
/// assert!(!monitor.observe(read(400.0))?.is_alarm());
///
/// // A flow that is ordinary in itself, but not at this current.
/// let [current, flow] = read(401.0);
/// let reading = monitor.observe([current, flow - 4.0])?;
/// assert!(reading.is_alarm() && reading.suspect() == Some(1));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Monitor {
    pub(super) tuning: Tuning,
    pub(super) sums: RowSums,
    /// The rows over which the sums are forgotten.
    pub(super) memory: f64,
    /// The fewest rows that a model of this form should rest on.
    pub(super) support: f64,
    pub(super) model: Model,
    pub(super) thresholds: Thresholds,
    /// At the newest row.
    pub(super) filter: Tracker,
    pub(super) scorer: Scorer,
    pub(super) waiting: Waiting,
    /// At the last row that has left `waiting`.
    pub(super) learner: Tracker,
    pub(super) frozen: bool,
    pub(super) changes: u64,
}

pub(super) const WEIGHTED: Error = Error::Unsupported {
    what: "a monitor takes no weights",
    alternative: "mark a reading that you do not believe as a gap",
};

pub(super) fn is_weighted(row: Row<'_>) -> bool {
    let odd = |j: usize| row.get(j).is_some() && row.weight_of(j) != 1.0;
    row.weight() != 1.0 || (!row.is_complete() && (0..row.dimension()).any(odd))
}

impl Monitor {
    /// Scores the next row, and fills its gaps. To mark gaps, pass [`Row::with_gaps`].
    ///
    /// # Errors
    /// If the length is wrong, an entry is not finite, or the row has weights. It is then as if
    /// the row had never come.
    pub fn observe(&mut self, row: impl AsRow) -> Result<Reading> {
        self.observe_row(row.as_row()?)
    }

    fn observe_row(&mut self, row: Row<'_>) -> Result<Reading> {
        row.require_dimension(self.dimension())?;
        if is_weighted(row) {
            return Err(WEIGHTED);
        }
        if self.waiting.is_full() {
            self.make_room()?;
        }
        let (raw, model, tuning) = (entries(row), &*self.model, &self.tuning);
        let step = self.filter.step(&raw, model, tuning)?;
        let (scales, thresholds) = (&self.filter.units.scales, &self.thresholds);
        let evidence = self.scorer.measure(&step, scales, model, &thresholds.at(1.0), tuning);
        let measures = evidence.as_ref().map(|evidence| thresholds.deflated(&evidence.sizes));
        let reading = self.reading(&raw, &step.belief, evidence);
        self.filter.advance(&raw, step.belief, model, tuning);
        self.waiting.rows.push_back(Scored { raw, score: reading.score, measures });
        Ok(reading)
    }

    fn reading(&self, raw: &[f64], belief: &Expectation, evidence: Option<Evidence>) -> Reading {
        let (mut filled, mut sd) = (raw.to_vec(), vec![0.0; raw.len()]);
        // A model errs more on new rows than Q says, and more again when the rest of a row is strange.
        let sudden = whole(Persistence::Sudden);
        let mut widening = self.thresholds.inflation(1.0)[sudden];
        let (score, blame) = match evidence {
            Some(Evidence { sizes, blame: [mut blame, lasting] }) => {
                let thresholds = self.thresholds.at(sizes.exposure);
                let [a, b] = [Persistence::Sudden, Persistence::Lasting]
                    .map(|pace| thresholds[largest(pace)].recip());
                blame
                    .iter_mut()
                    .zip(lasting)
                    .for_each(|(blame, lasting)| *blame = (a * *blame).max(b * lasting));
                widening *= (sizes.measures[sudden] / thresholds[sudden]).max(1.0);
                (self.thresholds.score(&sizes), blame)
            }
            None => (0.0, sd.clone()),
        };
        for (&j, variance) in belief.gaps.iter().zip(belief.variances()) {
            (filled[j], sd[j]) = self.filter.units.estimate(j, belief.row[j], widening * variance);
        }
        Reading { score, blame, filled, sd }
    }

    fn troubled(&self) -> f64 {
        self.tuning.troubled(self.thresholds.rate)
    }

    /// Learns the oldest block, unless all that waits is one change.
    fn make_room(&mut self) -> Result<()> {
        let tuning = &self.tuning;
        if !self.frozen && self.waiting.changed(self.troubled(), tuning) >= self.waiting.delay {
            return self.accept().map(drop);
        }
        let (mut weights, shunned) = self.waiting.weights(self.troubled(), tuning);
        if self.frozen {
            weights.fill(0.0);
        }
        let block = || self.waiting.rows.iter().zip(weights.iter().copied());
        let learned = || {
            block().filter_map(|(row, weight)| row.measures.zip((weight > 0.0).then_some(weight)))
        };
        let added: f64 = learned().map(|(_, weight)| weight).sum();
        let (mut sums, mut learner) = (self.sums.clone(), self.learner.clone());
        sums.fade((-added / self.memory).exp());
        learner.teach(
            &mut sums,
            block().map(|(row, weight)| (&row.raw, weight)),
            &*self.model,
            tuning,
        )?;
        if added > 0.0 {
            self.model = sums.solve(tuning)?;
            learned().for_each(|(measures, _)| self.thresholds.record(measures, tuning));
            self.thresholds.refresh(sums.spare_rows(1.0), learner.units.varying(), tuning);
            self.sums = sums;
        }
        self.waiting.rows.drain(..weights.len());
        (self.learner, self.waiting.shunned) = (learner, shunned);
        Ok(())
    }

    /// Takes the alarms that are going on for the new normal, as after a repair or a new set point.
    /// Returns how many rows the change has lasted. With no such alarms it returns 0 and does nothing.
    ///
    /// Each sensor's level moves to where it is now. If that does not explain the alarms, the
    /// relations between the sensors are learned again, with these rows counting for much. A few
    /// dozen rows are enough for a new level; new relations may need another call once there are more.
    /// It works on a frozen monitor too.
    ///
    /// # Errors
    /// If the new model cannot be solved. The monitor is then as it was.
    pub fn accept(&mut self) -> Result<usize> {
        let (tuning, troubled) = (&self.tuning, self.troubled());
        let changed = self.waiting.changed(troubled, tuning);
        if changed == 0 {
            return Ok(0);
        }
        // The first half may hold rows from before the change, or from the way there.
        let n = changed - (changed - self.waiting.blanks()) / 2;
        let first = self.waiting.rows.len() - n;
        let recent = Array2::from_shape_fn((n, self.dimension()), |(i, j)| {
            self.waiting.rows[first + i].raw[j]
        });
        let rows = Batch::with_gaps(&recent)?;
        let units = self.filter.units.moved_to(rows, self.model.usual(), tuning);
        let replay = |model: &Model, thresholds: &Thresholds| {
            let replay = Replay::new(rows, &units, &**model, tuning).until(
                n,
                &**model,
                &thresholds.at(1.0),
            )?;
            let scored = replay.scored();
            let alarms = scored.iter().filter(|sizes| thresholds.score(sizes) > 1.0).count();
            // Fewer rows than the smoothed error spans show nothing of relations.
            let unexplained = 2 * scored.len() >= tuning.echo
                && alarms as f64 > troubled * scored.len() as f64 / 2.0;
            Ok::<_, Error>((replay, unexplained))
        };

        let (mut latest, unexplained) = replay(&self.model, &self.thresholds)?;
        if unexplained {
            let (mut sums, mut thresholds) = (self.sums.clone(), self.thresholds.clone());
            sums.fade((self.support.max(n as f64) / sums.weight()).min(1.0));
            // These rows are strange by the old thresholds, so a spike is judged against them.
            let mut scores: Vec<f64> =
                latest.scored().iter().map(|sizes| thresholds.score(sizes)).collect();
            let spike = (tuning.gross * median(&mut scores)).max(1.0);
            let weights = latest.weights(&thresholds.at(1.0).map(|threshold| threshold * spike));
            let mut learner =
                Tracker::start(units.clone(), &entries(rows.row(0)), &*self.model, tuning);
            learner.teach(
                &mut sums,
                rows.rows().map(entries).zip(weights).skip(1),
                &*self.model,
                tuning,
            )?;
            let model = sums.solve(tuning)?;
            thresholds.refresh(sums.spare_rows(1.0), units.varying(), tuning);
            let unexplained;
            (latest, unexplained) = replay(&model, &thresholds)?;
            if unexplained {
                thresholds.history.clear();
                latest
                    .scored()
                    .into_iter()
                    .for_each(|sizes| thresholds.record(thresholds.deflated(&sizes), tuning));
                thresholds.refresh(sums.spare_rows(1.0), units.varying(), tuning);
            }
            (self.sums, self.model, self.thresholds) = (sums, model, thresholds);
        }
        self.thresholds.refresh(self.sums.spare_rows(1.0), units.varying(), tuning);
        (self.filter, self.scorer) = (latest.filter, latest.scorer);
        self.filter.units.settling = Some(n as f64).filter(|&rows| rows < self.tuning.settling);
        self.learner = self.filter.clone();
        self.waiting = Waiting::new(self.waiting.delay, self.waiting.block);
        self.changes += 1;
        Ok(changed)
    }

    /// Stops learning, or starts again. A frozen monitor keeps its model and its thresholds, and
    /// accepts no change by itself, so that slow wear shows in the end.
    pub fn set_frozen(&mut self, frozen: bool) {
        self.frozen = frozen;
    }

    /// Whether it has stopped learning.
    pub fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// How many changes it has accepted, by itself or on request.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// The number of sensors.
    pub fn dimension(&self) -> usize {
        self.filter.units.dimension()
    }

    /// The most common factors of its low-rank form; `None` if it relates every sensor to every other.
    pub fn rank(&self) -> Option<usize> {
        matches!(self.sums, RowSums::LowRank(_)).then(|| self.sums.coefficients().div_ceil(2))
    }

    /// The rows that a row waits before it is learned.
    pub fn delay(&self) -> usize {
        self.waiting.delay
    }

    /// The sensors that had no fixed level in the trusted rows. Each is measured from its own recent
    /// readings, so a step in it is an alarm and a slow drift is not.
    pub fn wandering(&self) -> Vec<usize> {
        self.filter.units.wanderers.iter().map(|wanderer| wanderer.sensor).collect()
    }
}

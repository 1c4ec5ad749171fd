//! Learning late, accepting a change, and going back on one.

use ndarray::{Array2, aview1};

use super::dynamics::Persistence;
use super::engine::{Former, Monitor};
use super::filter::Tracker;
use super::level::Leash;
use super::normal::Normal;
use super::relations::Relations;
use super::replay::Replay;
use super::scorer::whole;
use super::thresholds::median;
use super::units::{Units, center_and_spread, entries, readings};
use super::waiting::Waiting;
use crate::data::Batch;
use crate::error::Result;

impl Monitor {
    /// Does what is due before the next row.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        let (rows, window) = (self.rows(), self.tuning.window as u64);
        if !self.frozen && rows.is_multiple_of(window) {
            self.reconsider()?;
            self.excuse(self.waiting.delay as u64);
        }
        if self.waiting.is_full() {
            self.make_room()?;
        }
        Ok(())
    }

    fn troubled(&self) -> f64 {
        self.tuning.troubled(self.normal.thresholds().rate)
    }

    /// Learns the oldest block, unless all that waits is one change.
    fn make_room(&mut self) -> Result<()> {
        let tuning = &self.tuning;
        if !self.frozen && self.waiting.changed(self.troubled(), tuning) >= self.waiting.delay {
            return self.accept_change().map(drop);
        }
        let (mut weights, shunned) = self.waiting.weights(self.troubled(), tuning);
        if self.frozen {
            weights.fill(0.0);
        }
        let block = || self.waiting.rows.iter().zip(weights.iter().copied());
        let fit = || block().filter(|(row, weight)| *weight > 0.0 && row.measures.is_some());
        let added: f64 = fit().map(|(_, weight)| weight).sum();
        let (mut learned, mut learner) = (self.normal.learned.clone(), self.learner.clone());
        learned.sums.fade((-added / self.memory).exp());
        let rows = block().map(|(row, weight)| (&row.raw, weight));
        learner.teach(&mut learned.sums, rows, &*self.normal.model, tuning)?;
        if added > 0.0 {
            let measures = fit().filter_map(|(row, _)| row.measures);
            measures.for_each(|measures| learned.thresholds.record(measures, tuning));
            let stretches = || fit().filter_map(|(row, _)| row.stretch.as_deref());
            stretches().for_each(|stretch| learned.record.add(&stretch.peaks));
            if learned.leash.is_young(tuning) {
                let samples = Vec::from_iter(stretches().map(|stretch| &stretch.distances[..]));
                learned.leash = learned.leash.taught(&samples, &learned.roles.context, tuning)?;
            }
            self.normal = learned.solve(&learner.units, tuning)?;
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
    /// A sensor that is stuck or dead is no alarm any more, until it has come back to life.
    /// It works on a frozen monitor too.
    ///
    /// # Errors
    /// If the new model cannot be solved. The monitor is then as it was.
    pub fn accept(&mut self) -> Result<usize> {
        let (changes, changed) = (self.changes, self.accept_change()?);
        let still = self.excuse(1);
        self.changes = self.changes.min(changes + 1);
        Ok(changed.max(still as usize))
    }

    /// Accepts the sensors that have been too still for at least this many rows.
    fn excuse(&mut self, rows: u64) -> u64 {
        let lasted = self.stillness.excuse(rows, &self.normal.learned.roles.context, &self.tuning);
        if lasted > 0 {
            self.events.accept(&self.tuning);
            self.changes += 1;
        }
        lasted
    }

    fn accept_change(&mut self) -> Result<usize> {
        let changed = self.waiting.changed(self.troubled(), &self.tuning);
        if changed == 0 {
            return Ok(0);
        }
        // The first half may hold rows from before the change, or from the way there.
        let n = changed - (changed - self.waiting.blanks()) / 2;
        let (recent, tuning) = (self.latest(n), self.tuning);
        let rows = Batch::with_gaps(&recent)?;
        let units = self.filter.units.moved_to(rows, self.normal.model.usual(), &tuning);
        let normal = self.explaining(rows, &units)?;
        let mut replay = Replay::under(&normal, rows, &units, &tuning)?;
        let mut learned = normal.learned;
        learned.record.allow_scatter(&replay.record, self.dimension());
        let normal = learned.solve(&units, &tuning)?;
        replay.filter.units.settling = Some(n as f64).filter(|&rows| rows < tuning.settling);

        // A normal that never settled was a stage of the same fault, and the one before it is kept.
        let (since, brief) = (self.rows(), 2 * (self.waiting.delay + self.waiting.block) as u64);
        self.former = Some(match self.former.take() {
            Some(former) if since - former.since <= brief => Former { since, ..former },
            _ => Former { normal: self.normal.clone(), filter: self.filter.clone(), since },
        });
        self.start_again(normal, replay, rows);
        self.changes += 1;
        Ok(changed)
    }

    /// What is normal, changed as little as will make these rows calm in these units.
    fn explaining(&self, rows: Batch<'_>, units: &Units) -> Result<Normal> {
        let (tuning, old) = (&self.tuning, &self.normal);
        let unexplained = |replay: &Replay<'_>, normal: &Normal| {
            // Fewer rows than the smoothed error spans show nothing of relations.
            let count = replay.scored().len();
            2 * count >= tuning.echo
                && replay.alarms(normal.thresholds()) as f64 > self.troubled() * count as f64 / 2.0
        };
        let (replay, mut learned) = (Replay::under(old, rows, units, tuning)?, old.learned.clone());
        if !unexplained(&replay, old) {
            return learned.solve(units, tuning);
        }

        let sums = &mut learned.sums;
        sums.fade((self.support.max(rows.len() as f64) / sums.weight()).min(1.0));
        // These rows are strange by the old thresholds, so a spike is judged against them.
        let mut scores =
            Vec::from_iter(replay.scored().iter().map(|it| old.thresholds().score(it)));
        let spike = (tuning.gross * median(&mut scores)).max(1.0);
        let weights = replay.weights(&old.thresholds().at(1.0).map(|threshold| threshold * spike));
        let mut learner = Tracker::start(units.clone(), &entries(rows.row(0)), &*old.model, tuning);
        learner.teach(sums, rows.rows().map(entries).zip(weights).skip(1), &*old.model, tuning)?;
        let (relations, peaks) = (Relations::like(sums), vec![0.0; self.dimension()]);
        learned.leash = Leash::new(relations, peaks, &learned.roles.context, tuning)?;
        let mut normal = learned.solve(units, tuning)?;

        // The limits of the sensors that are to blame give way before the thresholds of all do.
        for raise_all in [false, true] {
            let replay = Replay::under(&normal, rows, units, tuning)?;
            if !unexplained(&replay, &normal) {
                break;
            }
            let mut learned = normal.learned.clone();
            if raise_all {
                learned.thresholds.history.clear();
                for sizes in replay.scored() {
                    learned.thresholds.record(normal.thresholds().deflated(&sizes), tuning);
                }
            } else {
                learned.record.spans = replay.record.spans;
            }
            normal = learned.solve(units, tuning)?;
        }
        Ok(normal)
    }

    /// Goes back to what was normal before the last change, if the latest rows are calm under that,
    /// and it forecasts them clearly better. If it does not, nothing is left to go back to.
    fn reconsider(&mut self) -> Result<()> {
        let (tuning, n) = (self.tuning, (2 * self.tuning.window).min(self.waiting.delay));
        let Some(former) = self.former.as_ref().filter(|_| self.waiting.rows.len() >= n) else {
            return Ok(());
        };
        let recent = self.latest(n);
        let rows = Batch::with_gaps(&recent)?;
        let (old, units) = (&former.normal, former.filter.units.resumed(rows));
        let (judge, thresholds) = ((&*old.model, &old.limits), old.thresholds().at(1.0));
        let (mut replay, allowed) =
            (Replay::new(rows, &units, &*old.model, &tuning), self.troubled() * n as f64 / 4.0);
        // Most often the change goes on, which the first few rows show.
        for end in [n / 8, n] {
            replay = replay.until(end, judge, &thresholds)?;
            if replay.alarms(old.thresholds()) as f64 > allowed {
                return Ok(());
            }
        }
        let present = Replay::under(&self.normal, rows, &self.filter.units.resumed(rows), &tuning)?;
        if 2 * replay.scored().len() < n {
            return Ok(());
        }
        if gain([(old, &replay), (&self.normal, &present)]) > 1.0 {
            let normal = old.learned.clone().solve(&units, &tuning)?;
            self.start_again(normal, replay, rows);
            self.recoveries += 1;
        }
        self.former = None;
        Ok(())
    }

    fn latest(&self, count: usize) -> Array2<f64> {
        let (rows, first) = (&self.waiting.rows, self.waiting.rows.len() - count);
        let mut latest = Array2::zeros((count, self.dimension()));
        for (mut out, row) in latest.rows_mut().into_iter().zip(rows.range(first..)) {
            out.assign(&aview1(&row.raw));
        }
        latest
    }

    /// Takes a new normal, from the end of a replay of the latest `rows` under it.
    fn start_again(&mut self, normal: Normal, replay: Replay<'_>, rows: Batch<'_>) {
        (self.normal, self.filter, self.scorer) = (normal, replay.filter, replay.scorer);
        self.learner = self.filter.clone();
        self.waiting = Waiting::new(self.waiting.delay, self.waiting.block);
        for j in 0..self.dimension() {
            let mut readings = readings(rows, j);
            readings.drain(..readings.len().saturating_sub(self.tuning.anchor as usize));
            if !readings.is_empty() {
                self.anchors.places[j] = center_and_spread(readings).0;
            }
        }
        for list in [&mut self.anchors.distances, &mut self.lately.missed, &mut self.lately.moved] {
            list.fill(0.0);
        }
        self.events.accept(&self.tuning);
    }
}

/// About twice the logarithm of how much likelier a row is under the first normal than under the
/// second. Each sensor's variance given the others stands in for a determinant.
fn gain(both: [(&Normal, &Replay<'_>); 2]) -> f64 {
    /// So that a sensor that was constant counts as finite.
    const MOST: f64 = 1e6;
    let [first, second] = both.map(|(normal, replay)| {
        let (scored, pace) = (replay.scored(), Persistence::Sudden);
        // The last few rows of a fault must not outweigh all that follow them.
        let most = normal.thresholds().at(1.0)[whole(pace)];
        let size = scored.iter().map(|sizes| sizes.measures[whole(pace)].min(most)).sum::<f64>();
        let sensors = replay.filter.units.scales.iter().zip(normal.model.precisions(pace));
        let spreads = Vec::from_iter(sensors.map(|(scale, precision)| scale / precision.sqrt()));
        (size / scored.len() as f64, spreads)
    });
    let widened = first.1.iter().zip(&second.1).filter(|(a, b)| a != b);
    let widening: f64 = widened.map(|(a, b)| 2.0 * (b / a).clamp(MOST.recip(), MOST).ln()).sum();
    second.0 - first.0 + widening
}

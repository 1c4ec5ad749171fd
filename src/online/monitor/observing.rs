//! One row's way through the views, to a reading.

use super::blame::{greatest, redirect};
use super::dynamics::Persistence;
use super::engine::Monitor;
use super::events::{Alarms, EventKind};
use super::filter::Step;
use super::reading::Reading;
use super::scorer::{Evidence, largest, whole};
use super::units::entries;
use super::waiting::{Scored, Stretch};
use crate::data::{AsRow, Row};
use crate::error::{Error, Result};
use crate::linalg::kernels::vectorized;

pub(super) const WEIGHTED: Error = Error::Unsupported {
    what: "a monitor takes no weights",
    alternative: "mark a reading that you do not believe as a gap",
};

pub(super) fn is_weighted(row: Row<'_>) -> bool {
    let odd = |j: usize| row.get(j).is_some() && row.weight_of(j) != 1.0;
    row.weight() != 1.0 || (!row.is_complete() && (0..row.dimension()).any(odd))
}

/// The greatest score of the views so far, and each sensor's greatest blame.
struct Verdict {
    score: f64,
    view: EventKind,
    blame: Vec<f64>,
}

impl Verdict {
    fn hear(&mut self, view: EventKind, score: f64) {
        if score > self.score {
            (self.score, self.view) = (score, view);
        }
    }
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
        self.catch_up()?;
        let raw = entries(row);
        let mut plain = self.inputs.plain(&raw);
        // A stuck sensor says no more than a dead one, and would bring blame on those that it follows.
        let mut still = self.stillness.overdue(&raw, &self.tuning);
        still.retain(|(j, _)| !self.normal.learned.roles.context.contains(j));
        still.iter().for_each(|&(j, _)| plain.row[j] = f64::NAN);
        let step = self.filter.step(&plain.row, &*self.normal.model, &self.tuning)?;

        let (normal, scales) = (&self.normal, &self.filter.units.scales);
        let (judge, thresholds) = ((&*normal.model, &normal.limits), normal.thresholds());
        let evidence = self.scorer.measure(&step, scales, judge, &thresholds.at(1.0), &self.tuning);
        let measures = evidence.as_ref().map(|evidence| thresholds.deflated(&evidence.sizes));
        let (mut expected, sd) = self.estimates(&plain.row, &step, evidence.as_ref());
        let mut verdict = self.judge_errors(evidence, &step.belief.gaps);
        if measures.is_some() {
            self.judge_level(&plain.row, &step.belief.gaps, &mut verdict, &mut expected);
        }
        // The other sensors are still worth learning from while one is still.
        let score = verdict.score;
        if raw.iter().any(|entry| !entry.is_nan()) {
            self.judge_stillness(&still, &mut verdict);
            self.stillness.advance(&raw, !self.frozen, &self.tuning);
        }

        let (time, tuning, blame) = (self.rows(), &self.tuning, verdict.blame);
        let alarm = (verdict.score > 1.0)
            .then(|| Alarms::one(time, verdict.score, verdict.view, &blame, tuning));
        let closed = self.events.advance(time, alarm, tuning);
        let mut reading =
            Reading { score: verdict.score, blame, filled: raw, sd, expected, closed };
        // The cycles move together or not at all, and a still sensor's estimate may have followed its fault.
        let teaches = !self.frozen && !reading.is_alarm();
        self.inputs.advance(&plain, &step.belief.gaps, &mut reading, teaches);
        self.filter.advance(&plain.row, step.belief, &*self.normal.model, tuning);
        let stretch = (self.scorer.peaks.rows >= tuning.echo).then(|| {
            let distances = self.anchors.distances.clone();
            Box::new(Stretch { peaks: self.scorer.peaks.take(), distances })
        });
        self.waiting.rows.push_back(Scored { raw: plain.row, score, measures, stretch });
        Ok(reading)
    }

    /// The jump, with the scatter, and the shift.
    fn judge_errors(&self, evidence: Option<Evidence>, gaps: &[usize]) -> Verdict {
        let (d, score, view) = (self.dimension(), 0.0, EventKind::Jump);
        let Some(Evidence { sizes, blame: [mut blame, mut other] }) = evidence else {
            return Verdict { score, view, blame: vec![0.0; d] };
        };
        let thresholds = self.normal.thresholds().at(sizes.exposure);
        let paces = [Persistence::Sudden, Persistence::Lasting];
        let [a, b] = paces.map(|pace| thresholds[largest(pace)].recip());
        let (scatter, shares) = (&self.scorer.scatter.squares, &self.normal.limits.scatter);
        let noisiest = vectorized(
            #[inline(always)]
            || {
                blame
                    .iter_mut()
                    .zip(&other)
                    .for_each(|(x, lasting)| *x = (a * *x).max(b * lasting));
                // Squared, so that ordinary scatter ranks below ordinary errors.
                for ((noise, scatter), share) in other.iter_mut().zip(scatter).zip(shares) {
                    *noise = (scatter * share).powi(2);
                }
                gaps.iter().for_each(|&j| other[j] = 0.0);
                blame.iter_mut().zip(&other).for_each(|(x, noise)| *x = x.max(*noise));
                greatest(&other)
            },
        );
        let mut verdict = Verdict { score: noisiest, view, blame };
        for (pace, view) in paces.into_iter().zip([EventKind::Jump, EventKind::Shift]) {
            for c in [whole(pace), largest(pace)] {
                verdict.hear(view, sizes.measures[c] / thresholds[c]);
            }
        }
        verdict
    }

    /// Where the level is an alarm, it is also the level that says what was `expected`.
    fn judge_level(
        &mut self,
        row: &[f64],
        gaps: &[usize],
        verdict: &mut Verdict,
        expected: &mut [f64],
    ) {
        let (scales, leash) = (&self.filter.units.scales, &self.normal.learned.leash);
        self.anchors.measure(row, scales, &self.tuning);
        let (pull, own) = (self.anchors.pull(gaps, &*leash.precision), leash.precision.diagonal());
        let mut blame =
            Vec::from_iter(pull.iter().zip(&leash.shares).map(|(x, share)| x * x * share));
        let score = vectorized(
            #[inline(always)]
            || greatest(&blame),
        );
        if score > 0.5 {
            redirect(&mut blame, &pull, own, |x| leash.precision.times(x));
            for j in (0..row.len()).filter(|&j| blame[j] > 1.0) {
                expected[j] = row[j] - scales[j] * pull[j] / own[j];
            }
        }
        verdict.blame.iter_mut().zip(blame).for_each(|(most, blame)| *most = most.max(blame));
        verdict.hear(EventKind::Drift, score);
        self.anchors.follow(scales, score, &self.tuning);
    }

    /// The score stops growing where it is urgent, so that a new fault elsewhere still comes first.
    fn judge_stillness(&self, still: &[(usize, f64)], verdict: &mut Verdict) {
        for &(j, overrun) in still.iter().filter(|(j, _)| !self.stillness.habits[*j].excused) {
            verdict.blame[j] = (overrun * overrun).min(self.tuning.urgent);
            verdict.hear(EventKind::Still, verdict.blame[j]);
        }
    }

    /// What each entry of a plain row should be by the past and the others, and each gap's doubt.
    fn estimates(
        &mut self,
        row: &[f64],
        step: &Step,
        evidence: Option<&Evidence>,
    ) -> (Vec<f64>, Vec<f64>) {
        let (d, units, belief) = (row.len(), &self.filter.units, &step.belief);
        let (thresholds, sudden) = (self.normal.thresholds(), whole(Persistence::Sudden));
        let precisions = &self.normal.model.precisions(Persistence::Sudden)[..d];
        let information = step.gapped.as_ref().map_or(precisions, |it| &it.information[..d]);
        let (levels, scales, pull) = (&units.levels[..d], &units.scales[..d], &step.pull[..d]);
        let (mut expected, mut sd) = (belief.row.clone(), vec![0.0; d]);
        vectorized(
            #[inline(always)]
            || {
                for (j, expected) in (0..d).zip(&mut expected) {
                    let error = pull[j] / information[j].max(f64::EPSILON * precisions[j]);
                    *expected = levels[j] + scales[j] * (*expected - error);
                }
            },
        );
        if !belief.gaps.is_empty() {
            // A model errs more on new rows than Q says, and more again when the rest of a row is strange.
            let inflation = thresholds.inflation(1.0)[sudden];
            let strangeness = evidence.map_or(1.0, |Evidence { sizes, .. }| {
                (sizes.measures[sudden] / thresholds.at(sizes.exposure)[sudden]).max(1.0)
            });
            for (&j, variance) in belief.gaps.iter().zip(belief.variances()) {
                let variance = inflation * strangeness * variance;
                (expected[j], sd[j]) = units.estimate(j, belief.row[j], variance, &self.tuning);
                if self.stillness.trust.to_come == 0 {
                    let (estimate, usual) =
                        ((expected[j], sd[j]), [inflation / precisions[j], strangeness]);
                    (expected[j], sd[j]) = self.lately.estimate(j, estimate, scales[j], usual);
                }
            }
        }
        self.lately.advance([row, &expected, scales], [information, precisions], &self.tuning);
        (expected, sd)
    }
}

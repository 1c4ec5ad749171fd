//! The stored forms of the sensors' limits, and of where each view stands.

use serde::{Deserialize, Serialize};

use super::checks::*;
use super::model::PairSumsV1;
use crate::error::{Error, Result};
use crate::online::monitor::engine::Monitor;
use crate::online::monitor::fills::Lately;
use crate::online::monitor::level::{Anchors, Leash};
use crate::online::monitor::limits::{KINDS, Peaks, Record};
use crate::online::monitor::normal::Learned;
use crate::online::monitor::relations::Relations;
use crate::online::monitor::scatter::Scatter;
use crate::online::monitor::stillness::{Habit, Run, Stillness, Trust};
use crate::online::monitor::sums::RowSums;
use crate::online::monitor::tuning::{SPANS, Tuning};
use crate::online::monitor::waiting::Stretch;
use crate::saved::{self, Matrix, Real, Vector, require, stored_forms};

/// The form of the constants that version 1 lacked, from the range of each.
macro_rules! view_tuning {
    ($($name:ident: $low:literal..=$high:literal,)+) => {
        stored_forms! {
            pub(super) struct ViewTuningV1 { still: u16, persistent: u16, $($name: Real),+ }
        }

        impl ViewTuningV1 {
            pub(super) fn of(tuning: &Tuning) -> Self {
                let (still, persistent) = (tuning.still as u16, tuning.persistent as u16);
                Self { still, persistent, $($name: Real(tuning.$name)),+ }
            }

            pub(super) fn restore_into(self, tuning: &mut Tuning) -> Result<()> {
                require(self.still > 0, "a monitor's counts above 0")?;
                (tuning.still, tuning.persistent) = (self.still.into(), self.persistent.into());
                $(tuning.$name = within(self.$name, $low, $high)?;)+
                Ok(())
            }
        }
    };
}

view_tuning! {
    anchor: 1.0..=1e15,
    patience: 1.0..=1e6,
    urgent: 1.0..=1e6,
    caution: 0.0..=1e6,
    least_normal: 0.0..=1e6,
    sudden_share: 1e-6..=1.0,
    moods: 0.0..=1e6,
    most_moods: 1.0..=1e6,
    heavy: 1.0..=1e6,
    taming: 0.0..=1.0,
    youth: 1.0..=1e9,
    scatter_youth: 1.0..=1e9,
    scatter: 1.0..=1e6,
    scatter_peak: 1.0..=1e6,
    least_scatter: 1e-12..=1.0,
    leash: 1.0..=1e6,
    leash_peak: 1.0..=1e6,
    loose: 0.0..=1.0,
}

stored_forms! {
    struct PeaksV1 { rows: u32, squares: Matrix }

    enum RelationsV1 {
        Dense { weight: Real, squares: Vector },
        LowRank(PairSumsV1),
    }

    pub(super) struct LimitsV1 { spans: Vec<PeaksV1>, span: u32, relations: RelationsV1, peaks: Vector }

    /// Each run is its length, the longest, and the total.
    struct HabitV1 { last: Option<Real>, runs: [[u64; 3]; 2], excused: bool }

    struct AnchorsV1 { places: Vector, steady: Vec<usize>, rows: Real, distances: Vector }

    struct LatelyV1 { last: Vector, absent: Vector, missed: Vector, moved: Vector }

    /// With the place of its last row among those that wait.
    struct StretchV1 { row: usize, peaks: PeaksV1, distances: Vector }

    pub(super) struct ViewsV1 {
        errors: Vector,
        scatter: Vector,
        peaks: PeaksV1,
        stretches: Vec<StretchV1>,
        anchors: AnchorsV1,
        habits: Vec<HabitV1>,
        trusted: u64,
        to_come: u64,
        lately: LatelyV1,
    }
}

const SHAPES: &str = "matrices whose shapes agree";

fn squares(values: Vector, d: usize) -> Result<Vec<f64>> {
    all_within(values, d, 0.0, STANDARD)
}

impl PeaksV1 {
    fn of(peaks: &Peaks) -> Self {
        Self { rows: peaks.rows as u32, squares: Matrix::of(&peaks.squares) }
    }

    fn restore(self, d: usize) -> Result<Peaks> {
        require(self.squares.rows == KINDS, SHAPES)?;
        Ok(Peaks { rows: self.rows as usize, squares: standard_matrix(self.squares, d)? })
    }
}

impl LimitsV1 {
    pub(super) fn of(Learned { record, leash, .. }: &Learned) -> Self {
        let relations = match &leash.relations {
            Relations::Dense { weight, squares } => {
                RelationsV1::Dense { weight: Real(*weight), squares: lower_triangle(squares) }
            }
            Relations::LowRank(sums) => {
                RelationsV1::LowRank(PairSumsV1::of(&RowSums::LowRank(sums.clone())))
            }
        };
        let spans = record.spans.iter().map(PeaksV1::of).collect();
        Self { spans, span: record.span as u32, relations, peaks: Vector::of(&leash.peaks) }
    }

    pub(super) fn restore_into(
        self,
        learned: &mut Learned,
        d: usize,
        tuning: &Tuning,
    ) -> Result<()> {
        require(self.spans.len() <= SPANS, "no more spans than a monitor keeps")?;
        let spans = self.spans.into_iter().map(|peaks| peaks.restore(d)).collect::<Result<_>>()?;
        learned.record = Record { spans, span: self.span as usize };
        let relations = match self.relations {
            RelationsV1::Dense { weight, squares } => Relations::Dense {
                weight: within(weight, 0.0, STANDARD)?,
                squares: symmetric(squares, d)?,
            },
            RelationsV1::LowRank(sums) => match sums.restore(d)? {
                RowSums::LowRank(sums) => Relations::LowRank(sums),
                RowSums::Dense(_) => return Err(Error::Saved { expected: SHAPES }),
            },
        };
        learned.leash =
            Leash::new(relations, squares(self.peaks, d)?, &learned.roles.context, tuning)?;
        Ok(())
    }
}

impl HabitV1 {
    fn of(&Habit { last, runs, excused }: &Habit) -> Self {
        let runs = runs.map(|Run { length, longest, total }| [length, longest, total]);
        Self { last: (!last.is_nan()).then_some(Real(last)), runs, excused }
    }

    fn restore(self) -> Result<Habit> {
        self.runs.as_flattened().iter().try_for_each(|&rows| saved::count(rows).map(drop))?;
        let runs = self.runs.map(|[length, longest, total]| Run { length, longest, total });
        Ok(Habit { last: self.last.map_or(f64::NAN, |last| last.0), runs, excused: self.excused })
    }
}

impl ViewsV1 {
    pub(super) fn of(
        Monitor { scorer, waiting, anchors, stillness, lately, .. }: &Monitor,
    ) -> Self {
        let stretches = waiting.rows.iter().enumerate().filter_map(|(row, scored)| {
            let Stretch { peaks, distances } = scored.stretch.as_deref()?;
            Some(StretchV1 { row, peaks: PeaksV1::of(peaks), distances: Vector::of(distances) })
        });
        Self {
            errors: Vector::of(&scorer.scatter.last),
            scatter: Vector::of(&scorer.scatter.squares),
            peaks: PeaksV1::of(&scorer.peaks),
            stretches: stretches.collect(),
            anchors: AnchorsV1 {
                places: Vector::of(&anchors.places),
                steady: anchors.steady.clone(),
                rows: Real(anchors.rows),
                distances: Vector::of(&anchors.distances),
            },
            habits: stillness.habits.iter().map(HabitV1::of).collect(),
            trusted: stillness.trust.rows,
            to_come: stillness.trust.to_come,
            lately: LatelyV1 {
                last: Vector::of(&lately.last),
                absent: Vector::of(&lately.absent),
                missed: Vector::of(&lately.missed),
                moved: Vector::of(&lately.moved),
            },
        }
    }

    pub(super) fn restore_into(self, monitor: &mut Monitor) -> Result<()> {
        let (d, anchors, lately) = (monitor.dimension(), self.anchors, self.lately);
        monitor.scorer.scatter =
            Scatter { last: standard(self.errors, d)?, squares: squares(self.scatter, d)? };
        monitor.scorer.peaks = self.peaks.restore(d)?;
        for StretchV1 { row, peaks, distances } in self.stretches {
            require(row < monitor.waiting.rows.len(), "stretches among the rows that wait")?;
            let stretch = Stretch { peaks: peaks.restore(d)?, distances: standard(distances, d)? };
            monitor.waiting.rows[row].stretch = Some(Box::new(stretch));
        }
        require_sensors(&anchors.steady, d)?;
        monitor.anchors = Anchors {
            places: all_within(anchors.places, d, -RAW, RAW)?,
            steady: anchors.steady,
            rows: within(anchors.rows, 0.0, STANDARD)?,
            distances: standard(anchors.distances, d)?,
        };
        require(self.habits.len() == d && self.trusted > 0, "a habit for each sensor")?;
        monitor.stillness = Stillness {
            habits: self.habits.into_iter().map(HabitV1::restore).collect::<Result<_>>()?,
            trust: Trust { rows: self.trusted, to_come: self.to_come },
        };
        monitor.lately = Lately {
            last: all_within(lately.last, d, -RAW, RAW)?,
            absent: squares(lately.absent, d)?,
            missed: squares(lately.missed, d)?,
            moved: squares(lately.moved, d)?,
        };
        Ok(())
    }
}

//! The stored form of the forecast and its learning, which is all that version 1 had.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::checks::*;
use crate::error::Result;
use crate::online::monitor::dense::PairSquares;
use crate::online::monitor::dynamics::{Expectation, gaps_in};
use crate::online::monitor::engine::Monitor;
use crate::online::monitor::events::Events;
use crate::online::monitor::factored::PairSketch;
use crate::online::monitor::fills::Lately;
use crate::online::monitor::filter::Tracker;
use crate::online::monitor::inputs::Inputs;
use crate::online::monitor::level::{Anchors, Leash};
use crate::online::monitor::limits::{Record, Roles};
use crate::online::monitor::normal::Learned;
use crate::online::monitor::relations::Relations;
use crate::online::monitor::scorer::{Measures, Scorer};
use crate::online::monitor::stillness::Stillness;
use crate::online::monitor::sums::RowSums;
use crate::online::monitor::thresholds::Thresholds;
use crate::online::monitor::tuning::{TUNING, Tuning};
use crate::online::monitor::units::{Units, Wanderer};
use crate::online::monitor::waiting::{Scored, Waiting};
use crate::saved::{self, Matrix, Real, Vector, require, stored_forms};

stored_forms! {
    struct TuningV1 {
        smoothing: Real,
        ridge: Real,
        floor: Real,
        wild: Real,
        level_rate: Real,
        settling: Real,
        outgrown: Real,
        gross: Real,
        echo: u16,
        window: u16,
        fault_share: Real,
        history: u32,
        tail: u16,
        margin: Real,
    }

    pub(super) enum PairSumsV1 {
        Dense { sudden: Vector, lasting: Vector, trail: Vector },
        LowRank { weight: Real, mean: Vector, own: Matrix, axes: Matrix },
    }

    pub(super) struct ThresholdsV1 { rate: Real, overfit: Vector, fewest_rows: Real, history: Matrix }

    struct WandererV1 { sensor: usize, drift: Real, absent: u64 }

    pub(super) struct FilterV1 {
        levels: Vector,
        scales: Vector,
        wanderers: Vec<WandererV1>,
        settling: Option<Real>,
        row: Vector,
        gaps: Vec<usize>,
        own: Vector,
        shared: Vec<Vector>,
    }

    struct ScorerV1 { error: Vector, freedom: Vector, information: Vector }

    /// The entries that were seen, and the places of the others.
    struct ScoredV1 { seen: Vector, gaps: Vec<usize>, score: Real, measures: Option<Vector> }

    pub(crate) struct MonitorV1 {
        tuning: TuningV1,
        sums: PairSumsV1,
        memory: Real,
        support: Real,
        thresholds: ThresholdsV1,
        filter: FilterV1,
        scorer: ScorerV1,
        waiting: Vec<ScoredV1>,
        delay: usize,
        block: usize,
        shunned: u16,
        learner: FilterV1,
        frozen: bool,
        changes: u64,
    }
}

fn measures(values: Vector) -> Result<Measures> {
    all_within(values, 4, 0.0, RAW).map(|values| std::array::from_fn(|c| values[c]))
}

impl TuningV1 {
    fn of(tuning: &Tuning) -> Self {
        Self {
            smoothing: Real(tuning.smoothing),
            ridge: Real(tuning.ridge),
            floor: Real(tuning.floor),
            wild: Real(tuning.wild),
            level_rate: Real(tuning.level_rate),
            settling: Real(tuning.settling),
            outgrown: Real(tuning.outgrown),
            gross: Real(tuning.gross),
            echo: tuning.echo as u16,
            window: tuning.window as u16,
            fault_share: Real(tuning.fault_share),
            history: tuning.history as u32,
            tail: tuning.tail as u16,
            margin: Real(tuning.margin),
        }
    }

    fn restore(self) -> Result<Tuning> {
        require(
            self.echo > 0 && self.window > 0 && self.history > 0,
            "a monitor's counts above 0",
        )?;
        Ok(Tuning {
            smoothing: within(self.smoothing, 0.0, 0.999)?,
            ridge: within(self.ridge, 1e-6, 1e6)?,
            floor: within(self.floor, 1e-12, 1.0)?,
            wild: within(self.wild, 1.0, 1e6)?,
            level_rate: within(self.level_rate, 0.0, 1.0)?,
            settling: within(self.settling, 0.0, 1e9)?,
            outgrown: within(self.outgrown, 1.0, 1e6)?,
            gross: within(self.gross, 1.0, 1e6)?,
            echo: self.echo.into(),
            window: self.window.into(),
            fault_share: within(self.fault_share, 0.0, 1.0)?,
            history: self.history as usize,
            tail: self.tail.into(),
            margin: within(self.margin, 1.0, 1e6)?,
            // Version 1 had none of these.
            caution: 0.0,
            least_normal: 0.0,
            sudden_share: 1.0,
            ..TUNING
        })
    }
}

impl PairSumsV1 {
    pub(super) fn of(sums: &RowSums) -> Self {
        match sums {
            RowSums::Dense(sums) => Self::Dense {
                sudden: lower_triangle(&sums.sudden),
                lasting: lower_triangle(&sums.lasting),
                trail: Vector::of(&sums.trail),
            },
            RowSums::LowRank(sums) => Self::LowRank {
                weight: Real(sums.weight),
                mean: Vector::of(&sums.mean),
                own: Matrix::of(&sums.own),
                axes: Matrix::of(&sums.axes),
            },
        }
    }

    pub(super) fn restore(self, d: usize) -> Result<RowSums> {
        let sums = match self {
            Self::Dense { sudden, lasting, trail } => RowSums::Dense(PairSquares {
                trail: standard(trail, 2 * d + 1)?,
                sudden: symmetric(sudden, 2 * d + 1)?,
                lasting: symmetric(lasting, 2 * d + 1)?,
            }),
            Self::LowRank { weight, mean, own, axes } => {
                require(
                    own.rows == 3 && (1..=2 * d).contains(&axes.rows),
                    "matrices whose shapes agree",
                )?;
                RowSums::LowRank(PairSketch {
                    weight: weight.0,
                    mean: standard(mean, 2 * d)?.into(),
                    own: standard_matrix(own, d)?,
                    axes: standard_matrix(axes, 2 * d)?,
                })
            }
        };
        within(Real(sums.weight()), 0.0, STANDARD).map(|_| sums)
    }
}

impl ThresholdsV1 {
    pub(super) fn of(thresholds: &Thresholds) -> Self {
        let history: Vec<f64> = thresholds.history.iter().flatten().copied().collect();
        Self {
            rate: Real(thresholds.rate),
            overfit: Vector::of(&thresholds.overfit),
            fewest_rows: Real(thresholds.fewest_rows),
            history: Matrix::of_rows(&history, 4),
        }
    }

    pub(super) fn restore(self) -> Result<Thresholds> {
        let history = self.history.into_rows(4)?;
        require(!history.is_empty(), "a history of scores")?;
        Ok(Thresholds::from_parts(
            within(self.rate, f64::from_bits(1), 0.25)?,
            measures(self.overfit)?,
            within(self.fewest_rows, 1e-9, STANDARD)?,
            history
                .chunks_exact(4)
                .map(|sizes| measures(Vector::of(sizes)))
                .collect::<Result<_>>()?,
        ))
    }
}

impl FilterV1 {
    pub(super) fn of(Tracker { units, last }: &Tracker) -> Self {
        let wanderer =
            |&Wanderer { sensor, drift, absent }| WandererV1 { sensor, drift: Real(drift), absent };
        Self {
            levels: Vector::of(&units.levels),
            scales: Vector::of(&units.scales),
            wanderers: units.wanderers.iter().map(wanderer).collect(),
            settling: units.settling.map(Real),
            row: Vector::of(&last.row),
            gaps: last.gaps.clone(),
            own: Vector::of(&last.own),
            shared: last.shared.rows().into_iter().map(Vector::of).collect(),
        }
    }

    pub(super) fn restore(self, d: usize) -> Result<Tracker> {
        require_sensors(
            &self.wanderers.iter().map(|wanderer| wanderer.sensor).collect::<Vec<_>>(),
            d,
        )?;
        require_sensors(&self.gaps, d)?;
        let wanderer = |WandererV1 { sensor, drift, absent }| {
            Ok(Wanderer {
                sensor,
                drift: within(drift, 0.0, STANDARD)?,
                absent: saved::count(absent)?,
            })
        };
        let units = Units {
            levels: all_within(self.levels, d, -RAW, RAW)?,
            scales: all_within(self.scales, d, 0.0, RAW)?,
            wanderers: self.wanderers.into_iter().map(wanderer).collect::<Result<_>>()?,
            settling: self.settling.map(|rows| within(rows, 0.0, STANDARD)).transpose()?,
        };
        let m = self.gaps.len();
        require(self.shared.len() <= m, "matrices whose shapes agree")?;
        let shared =
            self.shared.into_iter().map(|row| standard(row, m)).collect::<Result<Vec<_>>>()?;
        let last = Expectation {
            row: standard(self.row, d)?,
            gaps: self.gaps,
            own: all_within(self.own, m, 0.0, STANDARD)?,
            shared: Array2::from_shape_fn((shared.len(), m), |(i, j)| shared[i][j]),
        };
        Ok(Tracker { units, last })
    }
}

impl ScoredV1 {
    fn of(row: &Scored) -> Self {
        Self {
            seen: Vector::of(row.raw.iter().filter(|entry| !entry.is_nan())),
            gaps: gaps_in(&row.raw),
            score: Real(row.score),
            measures: row.measures.as_ref().map(Vector::of),
        }
    }

    fn restore(self, d: usize) -> Result<Scored> {
        require_sensors(&self.gaps, d)?;
        require(
            self.measures.is_none() == (self.gaps.len() == d),
            "a score for each row with a reading",
        )?;
        let largest = crate::error::ensure::LARGEST;
        let mut seen = all_within(self.seen, d - self.gaps.len(), -largest, largest)?.into_iter();
        let mut gaps = self.gaps.into_iter().peekable();
        let entry = |j: usize| if gaps.next_if_eq(&j).is_some() { None } else { seen.next() };
        Ok(Scored {
            raw: (0..d).map(entry).map(|entry| entry.unwrap_or(f64::NAN)).collect(),
            score: within(self.score, 0.0, RAW)?,
            measures: self.measures.map(measures).transpose()?,
            stretch: None,
        })
    }
}

impl MonitorV1 {
    pub(super) fn of(monitor: &Monitor) -> Self {
        let Monitor { normal, scorer, waiting, .. } = monitor;
        Self {
            tuning: TuningV1::of(&monitor.tuning),
            sums: PairSumsV1::of(&normal.learned.sums),
            memory: Real(monitor.memory),
            support: Real(monitor.support),
            thresholds: ThresholdsV1::of(normal.thresholds()),
            filter: FilterV1::of(&monitor.filter),
            scorer: ScorerV1 {
                error: Vector::of(&scorer.error),
                freedom: Vector::of(&scorer.freedom),
                information: Vector::of(&scorer.information),
            },
            waiting: waiting.rows.iter().map(ScoredV1::of).collect(),
            delay: waiting.delay,
            block: waiting.block,
            shunned: waiting.shunned as u16,
            learner: FilterV1::of(&monitor.learner),
            frozen: monitor.frozen,
            changes: monitor.changes,
        }
    }

    /// A monitor whose limits, levels and habits know nothing. They raise no alarm and change no score
    /// until they have learned from the rows to come.
    pub(super) fn restore(self) -> Result<Monitor> {
        let (d, delay, block) = (self.filter.levels.len(), self.delay, self.block);
        require(d > 0, "at least one sensor")?;
        let room = saved::count(delay as u64).map(|_| delay.saturating_add(block))?;
        require(
            (1..=delay).contains(&block) && self.waiting.len() <= room,
            "no more waiting rows than the delay",
        )?;
        let (tuning, sums) = (self.tuning.restore()?, self.sums.restore(d)?);
        within(Real(sums.weight()), 1e-9, STANDARD)?;
        let (filter, learner) = (self.filter.restore(d)?, self.learner.restore(d)?);
        let learned = Learned {
            leash: Leash::new(Relations::like(&sums), vec![0.0; d], &[], &tuning)?,
            sums,
            record: Record::for_rows(tuning.history),
            thresholds: self.thresholds.restore()?,
            roles: Roles::default(),
        };
        let rows = self.waiting.into_iter().map(|row| row.restore(d)).collect::<Result<_>>()?;
        Ok(Monitor {
            tuning,
            memory: within(self.memory, 1.0, STANDARD)?,
            support: within(self.support, 1.0, STANDARD)?,
            normal: learned.solve(&learner.units, &tuning)?,
            former: None,
            inputs: Inputs::default(),
            stillness: Stillness::new(d, 2 * tuning.anchor as u64),
            scorer: Scorer {
                error: standard(self.scorer.error, d)?,
                freedom: standard(self.scorer.freedom, d)?,
                information: standard(self.scorer.information, d)?,
                ..Scorer::new(d)
            },
            anchors: Anchors::new(filter.units.levels.clone(), Vec::new()),
            lately: Lately::at(filter.units.levels.clone()),
            filter,
            events: Events::default(),
            waiting: Waiting { rows, delay, block, shunned: self.shunned.into() },
            learner,
            frozen: self.frozen,
            changes: saved::count(self.changes)?,
            recoveries: 0,
            wild_rows: Vec::new(),
        })
    }
}

//! Standard units, and the levels that they are measured from.

use ndarray::aview1;

use super::tuning::{FEWEST_READINGS, GLITCH, Tuning};
use super::wandering::Suspicion;
use crate::centering::{Columns, is_rounding};
use crate::data::{Batch, Row};
use crate::error::{Error, Result};
use crate::linalg::kernels::vectorized;

/// A row's entries, with NaN in each gap.
pub(super) fn entries(row: Row<'_>) -> Vec<f64> {
    if row.is_complete() {
        return row.to_vec();
    }
    (0..row.dimension()).map(|j| row.get(j).unwrap_or(f64::NAN)).collect()
}

/// A sensor that has no fixed level, such as a temperature that creeps. It is measured from its own
/// recent readings, so a step in it is an alarm and a slow drift is not.
#[derive(Clone, Debug)]
pub(super) struct Wanderer {
    pub sensor: usize,
    /// The variance that its level gains in a row, in standard units.
    pub drift: f64,
    /// The rows since it was last seen.
    pub absent: u64,
}

/// A walk of n steps has a variance of n / 6 steps about its mean.
const STEPS_PER_VARIANCE: f64 = 6.0;

impl Wanderer {
    /// One whose level made up this share of its variance over some rows.
    fn new(sensor: usize, share: f64, rows: usize) -> Self {
        Self { sensor, drift: STEPS_PER_VARIANCE * share / rows as f64, absent: 0 }
    }

    /// The variance of where its level has gone unseen. One row's is part of the ordinary error.
    fn doubt(&self) -> f64 {
        self.drift * self.absent.saturating_sub(1) as f64
    }
}

#[derive(Clone, Debug)]
pub(super) struct Units {
    pub levels: Vec<f64>,
    /// 0 for a sensor that has been constant.
    pub scales: Vec<f64>,
    /// In the order of their sensors.
    pub wanderers: Vec<Wanderer>,
    /// While the levels of an accepted change are still being averaged, the rows so far.
    pub settling: Option<f64>,
}

impl Units {
    /// Fixed units from trusted rows, the same with the sensors that may be wandering, and what
    /// speaks for that in each sensor.
    pub(super) fn of(rows: Batch<'_>) -> Result<(Self, Self, Vec<Option<Suspicion>>)> {
        let mut fixed = Self { levels: vec![], scales: vec![], wanderers: vec![], settling: None };
        let (mut wanderers, mut starts, mut suspicions) = (Vec::new(), Vec::new(), Vec::new());
        for sensor in 0..rows.dimension() {
            let mut readings = readings(rows, sensor);
            if readings.len() < FEWEST_READINGS {
                let (needed, found) = (FEWEST_READINGS, readings.len());
                return Err(Error::Unseen { column: sensor, needed, found });
            }
            drop_glitches(&mut readings);
            let (level, scale) = Columns::of_one(aview1(&readings), None, true);
            let standard = || Vec::from_iter(readings.iter().map(|x| (x - level) / scale));
            let suspicion = if scale > 0.0 { Suspicion::of(&standard()) } else { None };
            suspicions.push(suspicion);
            if let Some(Suspicion { share, .. }) = suspicion {
                wanderers.push(Wanderer::new(sensor, share, rows.len()));
                starts.push(start(&readings));
            }
            fixed.levels.push(level);
            fixed.scales.push(scale);
        }
        let mut moving = Self { wanderers, ..fixed.clone() };
        moving.wanderers.iter().zip(starts).for_each(|(w, start)| moving.levels[w.sensor] = start);
        Ok((fixed, moving, suspicions))
    }

    /// These units, with only the wanderers that pass a test, and `fixed` levels for the others.
    pub(super) fn wandering_if(mut self, test: impl Fn(&Wanderer) -> bool, fixed: &Self) -> Self {
        for wanderer in self.wanderers.extract_if(.., |wanderer| !test(wanderer)) {
            self.levels[wanderer.sensor] = fixed.levels[wanderer.sensor];
        }
        self
    }

    /// Units in which these rows, read from the first, have the `usual` mean.
    pub(super) fn moved_to(&self, rows: Batch<'_>, usual: &[f64], tuning: &Tuning) -> Self {
        let mut units = Self { settling: None, ..self.clone() };
        let mut wanderers = units.wanderers.iter_mut().peekable();
        for (j, usual) in usual.iter().enumerate() {
            let wanderer = wanderers.next_if(|wanderer| wanderer.sensor == j);
            let mut readings = readings(rows, j);
            if readings.is_empty() {
                continue;
            }
            drop_glitches(&mut readings);
            let (mean, spread) = Columns::of_one(aview1(&readings), None, true);
            if spread > tuning.outgrown * units.scales[j] {
                units.scales[j] = spread;
            }
            units.levels[j] = match wanderer {
                Some(wanderer) => {
                    wanderer.absent = 0;
                    start(&readings)
                }
                None => mean - usual * units.scales[j],
            };
        }
        units
    }

    pub(super) fn dimension(&self) -> usize {
        self.levels.len()
    }

    /// How many sensors are not constant.
    pub(super) fn varying(&self) -> usize {
        self.scales.iter().filter(|&&scale| scale > 0.0).count()
    }

    /// A row in standard units, each entry within `wild` of its `usual` value. Gaps stay NaN. Any
    /// move of a constant sensor is wild.
    pub(super) fn standardize(&self, raw: &[f64], usual: &[f64], tuning: &Tuning) -> Vec<f64> {
        let one = |raw: f64, level: f64, scale: f64, usual: f64| {
            let still = scale == 0.0 && is_rounding(raw - level, level);
            let value = if still { usual } else { (raw - level) / scale };
            let (low, high) = (usual - tuning.wild, usual + tuning.wild);
            // Comparisons, unlike `max` and `min`, let NaN through.
            let value = if value < low { low } else { value };
            if value > high { high } else { value }
        };
        let (d, mut row) = (raw.len(), raw.to_vec());
        let (levels, scales, usual) = (&self.levels[..d], &self.scales[..d], &usual[..d]);
        vectorized(
            #[inline(always)]
            || (0..d).for_each(|j| row[j] = one(raw[j], levels[j], scales[j], usual[j])),
        );
        for wanderer in self.wanderers.iter().filter(|wanderer| wanderer.absent > 1) {
            let j = wanderer.sensor;
            row[j] =
                one(raw[j], self.level_on_return(wanderer, raw[j], tuning), scales[j], usual[j]);
        }
        row
    }

    /// Where a level would be had the sensor read `raw` all through its absence, as far as it can
    /// have drifted in that time.
    fn level_on_return(&self, wanderer: &Wanderer, raw: f64, tuning: &Tuning) -> f64 {
        let (level, scale) = (self.levels[wanderer.sensor], self.scales[wanderer.sensor]);
        if wanderer.absent <= 1 {
            return level;
        }
        let share = 1.0 - (1.0 - tuning.level_rate).powf(wanderer.absent as f64 - 1.0);
        let reach = 3.0 * scale * wanderer.doubt().sqrt();
        level + (share * (raw - level)).clamp(-reach, reach)
    }

    /// Moves the levels after a row, given `raw` and in these units. A level goes at most one standard
    /// deviation further than the `last` row bears out, so a lone spike hardly moves it.
    pub(super) fn follow(
        &mut self,
        raw: &[f64],
        [last, row]: [&[f64]; 2],
        usual: &[f64],
        tuning: &Tuning,
    ) {
        let borne_out = |j: usize, center: f64| {
            let reach = 1.0 + (last[j] - center).abs();
            (row[j] - center).clamp(-reach, reach)
        };
        for i in 0..self.wanderers.len() {
            let j = self.wanderers[i].sensor;
            if raw[j].is_nan() {
                self.wanderers[i].absent += 1;
            } else {
                self.levels[j] = self.level_on_return(&self.wanderers[i], raw[j], tuning)
                    + self.scales[j] * tuning.level_rate * borne_out(j, 0.0);
                self.wanderers[i].absent = 0;
            }
        }
        if let Some(rows) = self.settling.map(|rows| rows + 1.0) {
            for j in (0..raw.len()).filter(|&j| !raw[j].is_nan()) {
                self.levels[j] += self.scales[j] * borne_out(j, usual[j]) / rows;
            }
            self.settling = (rows < tuning.settling).then_some(rows);
        }
    }

    /// An estimate and its standard deviation in the sensor's own unit, from its mean and variance.
    pub(super) fn estimate(&self, sensor: usize, mean: f64, variance: f64) -> (f64, f64) {
        let wanderer = self.wanderers.binary_search_by_key(&sensor, |wanderer| wanderer.sensor);
        let drift = wanderer.map_or(0.0, |i| self.wanderers[i].doubt());
        let scale = self.scales[sensor];
        (self.levels[sensor] + scale * mean, scale * (variance + drift).sqrt())
    }
}

/// What one sensor read, in order.
fn readings(rows: Batch<'_>, sensor: usize) -> Vec<f64> {
    rows.rows().filter_map(|row| row.get(sensor)).collect()
}

/// The first level of a wandering sensor: the median of its first readings.
fn start(readings: &[f64]) -> f64 {
    let mut first = readings[..readings.len().min(FEWEST_READINGS)].to_vec();
    first.sort_by(f64::total_cmp);
    first[first.len() / 2]
}

/// Where the middle readings are all alike, there is no telling a glitch from a rare event.
fn drop_glitches(readings: &mut Vec<f64>) {
    if readings.len() < FEWEST_READINGS {
        return;
    }
    let (mut copy, trimmed) = (readings.clone(), readings.len().div_ceil(100));
    let upper = copy.select_nth_unstable_by(trimmed - 1, f64::total_cmp).2;
    let middle = upper.select_nth_unstable_by(upper.len() - trimmed, f64::total_cmp).0;
    let (center, spread) = Columns::of_one(aview1(middle), None, true);
    if spread > 0.0 {
        readings.retain(|reading| (reading - center).abs() <= GLITCH * spread);
    }
}

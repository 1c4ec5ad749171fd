//! Standard units, and the levels that they are measured from.

use ndarray::{Array1, ArrayView1, aview1};

use super::tuning::{FEWEST_READINGS, GLITCH, MOST_STRAYS, STRAY, Tuning};
use super::wandering::Suspicion;
use crate::centering::{Columns, is_rounding};
use crate::data::{Batch, Row};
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
    /// speaks for that in each sensor. Context and `steady` sensors keep their levels.
    pub(super) fn of(
        rows: Batch<'_>,
        [context, steady]: [&[usize]; 2],
        is_dense: bool,
    ) -> (Self, Self, Vec<Option<Suspicion>>) {
        let mut fixed = Self { levels: vec![], scales: vec![], wanderers: vec![], settling: None };
        let (mut wanderers, mut starts, mut suspicions) = (Vec::new(), Vec::new(), Vec::new());
        for sensor in 0..rows.dimension() {
            let mut readings = readings(rows, sensor);
            drop_glitches(&mut readings);
            let (level, scale) = Columns::of_one(aview1(&readings), None, true);
            let standard = || match context {
                [] => Vec::from_iter(readings.iter().map(|x| (x - level) / scale)),
                _ => unexplained(rows, sensor, context),
            };
            let is_free = scale > 0.0 && !context.contains(&sensor) && !steady.contains(&sensor);
            let suspicion = if is_free { Suspicion::of(&standard(), is_dense) } else { None };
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
        (fixed, moving, suspicions)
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
            let readings = readings(rows, j);
            if readings.is_empty() {
                continue;
            }
            let (mean, spread) = center_and_spread(readings.clone());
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

    /// These units from long ago, for rows that come now: only the wanderers' levels are new.
    pub(super) fn resumed(&self, rows: Batch<'_>) -> Self {
        let mut units = Self { settling: None, ..self.clone() };
        for wanderer in &mut units.wanderers {
            let readings = readings(rows, wanderer.sensor);
            if !readings.is_empty() {
                (units.levels[wanderer.sensor], wanderer.absent) = (start(&readings), 0);
            }
        }
        units
    }

    pub(super) fn dimension(&self) -> usize {
        self.levels.len()
    }

    /// How many sensors are neither constant nor `context`.
    pub(super) fn varying(&self, context: &[usize]) -> usize {
        (0..self.dimension()).filter(|j| self.scales[*j] > 0.0 && !context.contains(j)).count()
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
                // It moves as the levels of the sensors that it follows do.
                self.levels[j] += self.scales[j] * tuning.level_rate * (row[j] - usual[j]);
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
    pub(super) fn estimate(
        &self,
        sensor: usize,
        mean: f64,
        variance: f64,
        tuning: &Tuning,
    ) -> (f64, f64) {
        let wanderer = self.wanderers.binary_search_by_key(&sensor, |wanderer| wanderer.sensor);
        // Its level has also followed the estimates, and taken on some of their errors.
        let drift = wanderer.map_or(0.0, |i| {
            let rows = self.wanderers[i].absent.min(tuning.echo as u64) as f64;
            self.wanderers[i].doubt() + variance * rows / tuning.echo as f64
        });
        let scale = self.scales[sensor];
        (self.levels[sensor] + scale * mean, scale * (variance + drift).sqrt())
    }
}

/// What one sensor read, in order.
pub(super) fn readings(rows: Batch<'_>, sensor: usize) -> Vec<f64> {
    rows.rows().filter_map(|row| row.get(sensor)).collect()
}

/// What a regression on the context leaves of a sensor's readings, in standard units. One that obeys
/// a set point would otherwise seem to wander.
fn unexplained(rows: Batch<'_>, sensor: usize, context: &[usize]) -> Vec<f64> {
    let column = |j: usize| {
        let (center, spread) = center_and_spread(readings(rows, j));
        let standard = |x: f64| Some((x - center) / spread).filter(|x| x.abs() <= GLITCH);
        let seen = rows.rows().filter(|row| row.get(sensor).is_some());
        let column =
            Array1::from_iter(seen.map(|row| row.get(j).and_then(standard).unwrap_or(0.0)));
        &column - column.mean().unwrap_or(0.0)
    };
    // Gram and Schmidt's process, with the sensor last. What is only rounding becomes 0.
    let mut done: Vec<Array1<f64>> = Vec::new();
    for mut next in context.iter().chain([&sensor]).map(|&j| column(j)) {
        let n = next.len() as f64;
        for axis in &done {
            let along = axis.dot(&next) / n;
            next.scaled_add(-along, axis);
        }
        let spread = (next.dot(&next) / n).sqrt();
        done.push(next * if spread > 1e-6 { spread.recip() } else { 0.0 });
    }
    done[context.len()].to_vec()
}

/// The first level of a wandering sensor: the median of its first readings.
pub(super) fn start(readings: &[f64]) -> f64 {
    let mut first = readings[..readings.len().min(FEWEST_READINGS)].to_vec();
    first.sort_by(f64::total_cmp);
    first[first.len() / 2]
}

/// Of some readings, without their glitches.
pub(super) fn center_and_spread(mut readings: Vec<f64>) -> (f64, f64) {
    drop_glitches(&mut readings);
    Columns::of_one(aview1(&readings), None, true)
}

/// The rows in which a sensor reads what it otherwise never comes near, as a dropout to 0 does.
pub(super) fn stray_rows(column: ArrayView1<'_, f64>) -> Vec<usize> {
    let readings = Vec::from_iter(column.iter().copied().filter(|entry| !entry.is_nan()));
    let (center, spread) = middle(&readings, MOST_STRAYS.min(readings.len() / 20));
    let is_far = |i: &usize| spread > 0.0 && (column[*i] - center).abs() > STRAY * spread;
    let far = Vec::from_iter((0..column.len()).filter(is_far));
    // Bursts that come in all sizes are the sensor's nature.
    let near = column.iter().filter(|x| (*x - center).abs() > STRAY / 3.0 * spread).count();
    if near == far.len() && near <= MOST_STRAYS { far } else { Vec::new() }
}

/// The mean and spread of the readings, without so many at either end.
fn middle(readings: &[f64], trimmed: usize) -> (f64, f64) {
    let mut copy = readings.to_vec();
    let mut middle = &mut copy[..];
    if trimmed > 0 {
        middle = middle.select_nth_unstable_by(trimmed - 1, f64::total_cmp).2;
        middle = middle.select_nth_unstable_by(middle.len() - trimmed, f64::total_cmp).0;
    }
    Columns::of_one(aview1(middle), None, true)
}

/// Where the middle readings are all alike, there is no telling a glitch from a rare event.
fn drop_glitches(readings: &mut Vec<f64>) {
    if readings.len() < FEWEST_READINGS {
        return;
    }
    let (center, spread) = middle(readings, readings.len().div_ceil(100));
    if spread > 0.0 {
        readings.retain(|reading| (reading - center).abs() <= GLITCH * spread);
    }
}

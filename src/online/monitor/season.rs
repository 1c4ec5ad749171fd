//! Daily and weekly cycles, as a few harmonics whose sizes follow the stream.

use std::cmp::Reverse;
use std::f64::consts::TAU;

use ndarray::{Array2, ArrayView1, ArrayView2, aview1};

use super::tuning::HARMONICS;
use super::units::center_and_spread;
use crate::linalg::kernels::{self, flat, flat_mut};
use crate::periods::{self, CUSTOMARY, are_alike};

/// An error counts for at most this many of its sensor's standard deviations.
const REACH: f64 = 4.0;
/// A cycle is kept if it leaves at most this share of some sensor's squared errors.
const WORTHWHILE: f64 = 0.8;

#[derive(Clone, Debug)]
pub(super) struct Season {
    /// In rows.
    pub periods: Vec<f64>,
    /// Of the harmonics, in cycles a row.
    pub frequencies: Vec<f64>,
    /// The rows over which the sizes are averaged.
    pub memory: f64,
    /// 0 for a sensor that has no cycle.
    pub scales: Vec<f64>,
    /// What each sensor has lately read, less its cycle.
    pub centers: Vec<f64>,
    /// A row for the sine and for the cosine of each harmonic, in the sensors' own units.
    pub sizes: Array2<f64>,
}

impl Season {
    /// The cycles of the `given` periods, or of those that the rows show and that forecast them
    /// better. It stands before the first row.
    pub(super) fn of(
        rows: ArrayView2<'_, f64>,
        context: &[usize],
        given: Option<&[f64]>,
    ) -> Option<Self> {
        let candidates = given.map_or_else(|| candidates(rows), <[f64]>::to_vec);
        let (mut best, mut left): (Option<Self>, Option<Array2<f64>>) = (None, None);
        for period in candidates {
            let known = best.iter().flat_map(|best| best.periods.iter().copied());
            let mut season = Self::fitted(rows, known.chain([period]).collect());
            let rest = season.clone().remove_from(rows);
            // One row ahead a smooth cycle hardly matters, so forecasts look an eighth of it ahead.
            let lag = (period / 8.0).ceil() as usize;
            let errors = |rows: ArrayView2<'_, f64>, j: usize| {
                forecast_error(rows.column(j), season.scales[j], lag)
            };
            let before = left.as_ref().map_or(rows, |left| left.view());
            // Fitted harmonics explain a little of anything.
            let needed = WORTHWHILE - (4 * HARMONICS) as f64 / rows.nrows() as f64;
            let sensors = 0..rows.ncols();
            if given.is_none()
                && !sensors.clone().any(|j| errors(rest.view(), j) < needed * errors(before, j))
            {
                continue;
            }
            // A sensor that gains nothing keeps its harmonics, so that its relations to the others hold.
            // One that mostly rests would be stirred by them, and must gain.
            let allowed = |j: usize| if mostly_rests(rows.column(j)) { needed } else { 1.1 };
            let is_harmed = |&j: &usize| errors(rest.view(), j) > allowed(j) * errors(rows, j);
            let harmed = sensors.filter(|j| !context.contains(j)).filter(is_harmed);
            for j in harmed.collect::<Vec<_>>() {
                season.scales[j] = 0.0;
                season.sizes.column_mut(j).fill(0.0);
            }
            (best, left) = (Some(season), Some(rest));
        }
        best
    }

    /// Follows the rows back and forth until the sizes have settled on those at their start.
    fn fitted(rows: ArrayView2<'_, f64>, periods: Vec<f64>) -> Self {
        let mut frequencies: Vec<f64> = Vec::new();
        for period in &periods {
            for frequency in (1..=HARMONICS).map(|h| h as f64 / period) {
                let is_new = |known: &f64| (known - frequency).abs() * rows.nrows() as f64 > 1.0;
                if frequency < 0.5 && frequencies.iter().all(is_new) {
                    frequencies.push(frequency);
                }
            }
        }
        let units = |column: ArrayView1<'_, f64>| {
            center_and_spread(column.iter().copied().filter(|x| !x.is_nan()).collect())
        };
        let (centers, scales) = rows.columns().into_iter().map(units).unzip();
        let longest = periods.iter().copied().fold(0.0, f64::max);
        // Following adds about harmonics / memory to the errors' variance.
        let least = (2.0 * longest).max(40.0 * frequencies.len() as f64);
        let memory = least.max(rows.nrows() as f64 / 4.0);
        let sizes = Array2::zeros((2 * frequencies.len(), rows.ncols()));
        let mut season = Self { periods, frequencies, memory, scales, centers, sizes };
        for _ in 0..(3.0 * memory / rows.nrows() as f64).ceil() as usize {
            for t in (0..rows.nrows()).chain((0..rows.nrows()).rev()) {
                season.take(t as u64, &mut rows.row(t).to_vec());
            }
        }
        season
    }

    /// The first rows of the stream, without their cycles.
    pub(super) fn remove_from(&mut self, rows: ArrayView2<'_, f64>) -> Array2<f64> {
        let mut rest = rows.as_standard_layout().into_owned();
        for (t, row) in flat_mut(&mut rest).chunks_exact_mut(rows.ncols()).enumerate() {
            self.take(t as u64, row);
        }
        rest
    }

    fn take(&mut self, time: u64, row: &mut [f64]) {
        let waves = self.waves(time);
        self.add(row, -1.0, &waves);
        self.follow(row, &waves);
    }

    /// Each harmonic's sine and cosine at a row.
    pub(super) fn waves(&self, time: u64) -> Vec<f64> {
        let wave = |frequency: &f64| (TAU * (frequency * time as f64).fract()).sin_cos();
        self.frequencies.iter().flat_map(|frequency| <[f64; 2]>::from(wave(frequency))).collect()
    }

    /// Adds a multiple of the cycles to a row.
    pub(super) fn add(&self, row: &mut [f64], factor: f64, waves: &[f64]) {
        kernels::add_rows(row, factor, waves, flat(&self.sizes));
    }

    /// One step of least mean squares (Widrow and Hoff), from a row without its cycles.
    pub(super) fn follow(&mut self, rest: &[f64], waves: &[f64]) {
        let longest = self.periods.iter().copied().fold(0.0, f64::max);
        let error = |((rest, center), scale): ((&f64, &f64), &f64)| {
            if rest.is_nan() { 0.0 } else { (rest - center).clamp(-REACH * scale, REACH * scale) }
        };
        let errors: Vec<f64> =
            rest.iter().zip(&self.centers).zip(&self.scales).map(error).collect();
        kernels::add_scaled(&mut self.centers, longest.recip(), &errors);
        kernels::add_outer(flat_mut(&mut self.sizes), 2.0 / self.memory, waves, &errors);
    }
}

fn mostly_rests(column: ArrayView1<'_, f64>) -> bool {
    let readings = Vec::from_iter(column.iter().filter(|x| !x.is_nan()));
    4 * readings.windows(2).filter(|pair| pair[0] != pair[1]).count() < readings.len()
}

/// The periods that an even sample of the sensors shows together, and then the days and weeks that
/// most of them show alone. One sensor's cycle would be lost among many that have none.
fn candidates(rows: ArrayView2<'_, f64>) -> Vec<f64> {
    const SAMPLE: usize = 64;
    const MOST: usize = 3;
    let times = Vec::from_iter((0..rows.nrows()).map(|t| t as f64));
    let sensors = (0..rows.ncols()).step_by(rows.ncols().div_ceil(SAMPLE));
    let columns = Vec::from_iter(sensors.map(|j| rows.column(j).to_vec()));
    let series = Vec::from_iter(columns.iter().map(|column| (&times[..], &column[..])));
    let alone = series.chunks(1).filter(|_| series.len() > 1).flat_map(periods::candidates);
    let alone = Vec::from_iter(alone.filter(|period| CUSTOMARY.contains(period)));
    let mut popular = alone.clone();
    popular.sort_by_key(|&period| Reverse(alone.iter().filter(|&&it| it == period).count()));
    let mut found: Vec<f64> = Vec::new();
    for period in periods::candidates(&series).into_iter().chain(popular) {
        let is_harmonic =
            |&known: &f64| (1..=HARMONICS).any(|h| are_alike(known, period * h as f64));
        if period >= 4.0 && found.len() < MOST && !found.iter().any(is_harmonic) {
            found.push(period);
        }
    }
    found
}

/// The mean square of what a regression on the reading `lag` rows earlier leaves, in units of `scale`.
fn forecast_error(column: ArrayView1<'_, f64>, scale: f64, lag: usize) -> f64 {
    if scale == 0.0 {
        return 0.0;
    }
    let center = center_and_spread(column.iter().copied().filter(|x| !x.is_nan()).collect()).0;
    let values = column.iter().map(|x| ((x - center) / scale).clamp(-REACH, REACH));
    let pairs = values.clone().zip(values.skip(lag)).filter(|(a, b)| !(a + b).is_nan());
    let (then, now): (Vec<f64>, Vec<f64>) = pairs.unzip();
    let (then, now) = (aview1(&then), aview1(&now));
    let explained = then.dot(&now).powi(2) / then.dot(&then).max(f64::MIN_POSITIVE);
    (now.dot(&now) - explained) / now.len().max(1) as f64
}

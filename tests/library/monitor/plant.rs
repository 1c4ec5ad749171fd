//! A simulated plant, whose distribution is known.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, s};
use rand::RngExt;
use subspaces::online::{Event, Monitor, MonitorBuilder, Reading};
use subspaces::prelude::*;

use crate::common::*;

/// The standard deviation of each sensor's own noise, where that of its signal is 1.
pub const NOISE: f64 = 0.3;

/// Sensors in mixed units, which follow three slow factors.
pub struct Plant {
    pub loadings: Array2<f64>,
    pub units: Array1<f64>,
    /// What the factors keep of themselves at each row.
    pub persistence: f64,
    factors: Array1<f64>,
    pub rng: Generator,
}

impl Plant {
    pub fn new(sensors: usize, seed: u64) -> Self {
        let mut rng = rng(seed);
        Self {
            loadings: unit_rows(normal((sensors, 3), &mut rng)),
            units: Array1::from_shape_fn(sensors, |j| 10f64.powi(j as i32 % 7 - 3)),
            persistence: 0.8,
            factors: normal(3, &mut rng),
            rng,
        }
    }

    pub fn row(&mut self) -> Array1<f64> {
        let new = (1.0 - self.persistence.powi(2)).sqrt();
        self.factors = &self.factors * self.persistence + normal(3, &mut self.rng) * new;
        let noise = normal(self.units.len(), &mut self.rng) * NOISE;
        (self.loadings.dot(&self.factors) + noise + 50.0) * &self.units
    }

    /// A row in which one sensor is off by this many times its noise.
    pub fn faulty(&mut self, sensor: usize, size: f64) -> Array1<f64> {
        let mut row = self.row();
        row[sensor] += size * NOISE * self.units[sensor];
        row
    }

    pub fn hide(&mut self, row: ArrayView1<'_, f64>, share: f64) -> Array1<f64> {
        row.mapv(|entry| if self.rng.random_bool(share) { f64::NAN } else { entry })
    }

    /// Rows with this share of gaps.
    pub fn rows(&mut self, count: usize, gaps: f64) -> Array2<f64> {
        let mut rows = Array2::zeros((count, self.units.len()));
        for mut out in rows.rows_mut() {
            let row = self.row();
            out.assign(&self.hide(row.view(), gaps));
        }
        rows
    }

    pub fn monitor(&mut self, settings: &MonitorBuilder, trusted: usize) -> Monitor {
        settings.fit(self.rows(trusted, 0.0)).unwrap()
    }
}

/// The dense form and the low-rank one.
pub fn forms() -> [MonitorBuilder; 2] {
    [Monitor::builder(), Monitor::builder().rank(4)]
}

pub fn observe(monitor: &mut Monitor, row: ArrayView1<'_, f64>) -> Reading {
    let reading = monitor.observe(Row::with_gaps(&row).unwrap()).unwrap();
    let parts = [reading.blame(), reading.filled(), reading.sd(), reading.expected()];
    assert!(reading.score().is_finite() && parts.iter().flatten().all(|value| value.is_finite()));
    reading
}

/// The share of alarms among the next rows.
pub fn alarm_rate(
    monitor: &mut Monitor,
    count: usize,
    mut next: impl FnMut() -> Array1<f64>,
) -> f64 {
    (0..count).filter(|_| observe(monitor, next().view()).is_alarm()).count() as f64 / count as f64
}

/// A monitor after some rows, and its readings of those past the trusted ones.
pub struct Run {
    pub monitor: Monitor,
    readings: Vec<Reading>,
    trusted: usize,
}

impl Run {
    pub fn of(settings: &MonitorBuilder, rows: &Array2<f64>, trusted: usize) -> Self {
        let first = rows.slice(s![..trusted, ..]);
        let mut monitor = settings.fit(Batch::with_gaps(&first).unwrap()).unwrap();
        let readings =
            (trusted..rows.nrows()).map(|t| observe(&mut monitor, rows.row(t))).collect();
        Self { monitor, readings, trusted }
    }

    pub fn at(&self, row: usize) -> &Reading {
        &self.readings[row - self.trusted]
    }

    fn share(&self, rows: Range<usize>, test: impl Fn(&Reading) -> bool) -> f64 {
        rows.clone().filter(|&t| test(self.at(t))).count() as f64 / rows.len() as f64
    }

    pub fn alarms(&self, rows: Range<usize>) -> f64 {
        self.share(rows, Reading::is_alarm)
    }

    /// The share of these rows that are alarms and blame a sensor most.
    pub fn blaming(&self, sensor: usize, rows: Range<usize>) -> f64 {
        self.share(rows, |reading| reading.is_alarm() && reading.suspect() == Some(sensor))
    }

    /// The last may be open.
    pub fn events(&self) -> Vec<Event> {
        let closed = self.readings.iter().filter_map(Reading::closed_event).cloned();
        closed.chain(self.monitor.open_event()).collect()
    }
}

//! The scores and labels to plot, in bounded memory.

use serde::{Deserialize, Serialize};

use crate::support::plot::{Panel, Series};

/// More than a plot has pixels across, even when halved.
pub const MOST_POINTS: usize = 1200;

/// For each stretch of `stride` rows, the largest score and whether any is labelled an anomaly.
#[derive(Serialize, Deserialize)]
pub struct Trace {
    first_row: u64,
    rows: u64,
    stride: u64,
    stretches: Vec<(f64, bool)>,
}

fn join(a: (f64, bool), b: (f64, bool)) -> (f64, bool) {
    (a.0.max(b.0), a.1 || b.1)
}

impl Trace {
    pub fn new(first_row: u64) -> Self {
        Self { first_row, rows: 0, stride: 1, stretches: Vec::new() }
    }

    pub fn add(&mut self, score: f64, is_anomaly: bool) {
        match self.stretches.last_mut() {
            Some(last) if !self.rows.is_multiple_of(self.stride) => {
                *last = join(*last, (score, is_anomaly))
            }
            _ => self.stretches.push((score, is_anomaly)),
        }
        self.rows += 1;
        if self.rows == self.stride * MOST_POINTS as u64 {
            self.stretches = self.stretches.chunks(2).map(|pair| join(pair[0], pair[1])).collect();
            self.stride *= 2;
        }
    }

    /// The events, each from its first row to its last, are shaded. The labels run along the bottom.
    pub fn panel(&self, events: &[[u64; 2]]) -> Panel {
        let x = |i: usize| (self.first_row + self.stride * i as u64) as f64;
        let heights: Vec<f64> =
            self.stretches.iter().map(|(score, _)| score.max(0.01).log10()).collect();
        let (low, high) =
            heights.iter().fold((-0.5f64, 0.5f64), |(low, high), &y| (low.min(y), high.max(y)));
        let mut series = vec![
            Series::new("score", heights.iter().enumerate().map(|(i, &y)| [x(i), y])),
            Series::new("threshold", [[x(0), 0.0], [x(heights.len()), 0.0]]),
        ];
        // The shortest event is still a pixel or two wide.
        let least = (self.rows as f64 / 300.0).max(1.0);
        let shade = events.iter().flat_map(|span| {
            let [start, end] = span.map(|row| row as f64);
            let end = (end + 1.0).max(start + least);
            [(start, low), (start, high), (end, high), (end, low)]
                .map(|(x, top)| [x, low, low, top])
        });
        series.extend((!events.is_empty()).then(|| Series::new("event", shade)));
        let (floor, mut start, mut labels) = (low - 0.08 * (high - low), 0, Vec::new());
        for run in self.stretches.chunk_by(|a, b| a.1 == b.1) {
            let top = if run[0].1 { low } else { floor };
            labels.extend([start, start + run.len()].map(|i| [x(i), floor, floor, top]));
            start += run.len();
        }
        if self.stretches.iter().any(|stretch| stretch.1) {
            series.push(Series::new("labelled anomaly", labels));
        }
        let y_label = if self.stride == 1 {
            "log10 of the score"
        } else {
            "log10 of the largest score nearby"
        };
        Panel { y: y_label.into(), series, ..Panel::default() }
    }
}

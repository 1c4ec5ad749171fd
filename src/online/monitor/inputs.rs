//! From a row as it came to the *plain* row that the model sees, and back: counters become their
//! gains, and cycles are taken out.

use std::borrow::Cow;

use ndarray::{Array2, ArrayView2};

use super::counters::Counter;
use super::reading::Reading;
use super::season::Season;
use crate::error::ensure::LARGEST;

#[derive(Clone, Debug, Default)]
pub(super) struct Inputs {
    /// The rows so far, the trusted ones included.
    pub rows: u64,
    /// In the order of their sensors.
    pub counters: Vec<Counter>,
    pub season: Option<Season>,
}

/// A plain row, and the season's waves at its time.
pub(super) struct Plain {
    pub row: Vec<f64>,
    waves: Vec<f64>,
}

impl Inputs {
    /// From the trusted rows, which it makes plain. A `steady` sensor is no counter.
    pub(super) fn of(
        rows: &mut Array2<f64>,
        [steady, context]: [&[usize]; 2],
        periods: Option<&[f64]>,
    ) -> Self {
        let mut counters = Vec::new();
        for (j, mut column) in rows.columns_mut().into_iter().enumerate() {
            let counter = Counter::of(j, &column.to_vec()).filter(|_| !steady.contains(&j));
            if let Some(mut counter) = counter {
                for entry in &mut column {
                    let reading = std::mem::replace(entry, bounded(counter.gain_to(*entry)));
                    counter.advance(reading, (counter.gain, counter.gain.abs()));
                }
                counters.push(counter);
            }
        }
        let mut season = Season::of(ArrayView2::from(&*rows), context, periods);
        if let Some(season) = &mut season {
            *rows = season.remove_from(rows.view()).mapv_into(bounded);
        }
        Self { rows: rows.nrows() as u64, counters, season }
    }

    /// Looks at the next row, and changes nothing.
    pub(super) fn plain(&self, raw: &[f64]) -> Plain {
        let (mut row, mut waves) = (raw.to_vec(), Vec::new());
        for counter in &self.counters {
            row[counter.sensor] = bounded(counter.gain_to(raw[counter.sensor]));
        }
        if let Some(season) = &self.season {
            waves = season.waves(self.rows);
            season.add(&mut row, -1.0, &waves);
            row.iter_mut().for_each(|entry| *entry = bounded(*entry));
        }
        Plain { row, waves }
    }

    /// Turns what a reading expects of a plain row into the sensors' own terms, fills the `gaps`
    /// with it, and moves on. The cycles `learn` only from a row that is fit to teach.
    pub(super) fn advance(
        &mut self,
        plain: &Plain,
        gaps: &[usize],
        reading: &mut Reading,
        learn: bool,
    ) {
        let Reading { filled, expected, sd, .. } = reading;
        if let Some(season) = &mut self.season {
            // A gap's cycle follows its estimate, or it would fall out of step with its neighbours'.
            let whole = learn.then(|| {
                let mut whole = Cow::from(&plain.row);
                gaps.iter().for_each(|&j| whole.to_mut()[j] = expected[j]);
                whole
            });
            season.add(expected, 1.0, &plain.waves);
            if let Some(whole) = whole {
                season.follow(&whole, &plain.waves);
            }
        }
        for counter in &mut self.counters {
            let j = counter.sensor;
            let gain = (expected[j].max(0.0), sd[j]);
            let (reading, doubt) = counter.reading(gain.0, gain.1);
            (expected[j], sd[j]) = (reading, if filled[j].is_nan() { doubt } else { 0.0 });
            counter.advance(filled[j], gain);
        }
        // A stuck sensor is a gap to the model, and keeps its reading.
        for &j in gaps {
            (filled[j], sd[j]) =
                if filled[j].is_nan() { (expected[j], sd[j]) } else { (filled[j], 0.0) };
        }
        self.rows += 1;
    }
}

/// What is made of entries stays in their range. NaN stays NaN.
fn bounded(entry: f64) -> f64 {
    entry.clamp(-LARGEST, LARGEST)
}

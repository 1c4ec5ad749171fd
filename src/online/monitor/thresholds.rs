//! The sizes at which errors are alarms.

use std::collections::VecDeque;
use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use ndarray::aview1;

use super::dynamics::Persistence;
use super::scorer::{Measures, Sizes, largest, score, whole};
use super::tuning::Tuning;
use crate::linalg::kernels;

/// The measures of rows that the model had not learned, and the thresholds that follow from them.
///
/// A model errs more on new rows than a perfect one would, by a factor of about
/// 1 + exposure * overfit / rows. That falls as it learns, and in rows with gaps. The history has the
/// factor taken out, so that it holds for later models and other gaps too.
#[derive(Clone, Debug)]
pub(super) struct Thresholds {
    pub rate: f64,
    pub overfit: Measures,
    /// The rows at which `overfit` was measured. It is not trusted for fewer.
    pub fewest_rows: f64,
    pub history: VecDeque<Measures>,
    /// Those of the present model.
    rows: f64,
    /// For a perfect model.
    values: Measures,
}

impl Thresholds {
    /// From the sizes of the same errors under fits to `rows` others, and under a fit to them all.
    /// [`refresh`](Self::refresh) it before use.
    pub(super) fn new(
        rate: f64,
        held_out: &[Sizes],
        fitted: &[Sizes],
        rows: f64,
        tuning: &Tuning,
    ) -> Self {
        /// Rows that show less of the model than this say little of the rest.
        const LEAST_EXPOSURE: f64 = 0.1;
        let usual = |sizes: &[Sizes], of: &dyn Fn(&Sizes) -> f64| {
            median(&mut sizes.iter().map(of).collect::<Vec<_>>())
        };
        let exposure = usual(held_out, &|sizes| sizes.exposure).max(LEAST_EXPOSURE);
        let overfit = std::array::from_fn(|c| {
            // Errors that are all below the floor say nothing of overfitting.
            let [new, known] =
                [held_out, fitted].map(|sizes| usual(sizes, &|sizes| sizes.measures[c]).max(1.0));
            rows * (new / known - 1.0).max(0.0) / exposure
        });
        let mut thresholds = Self::from_parts(rate, overfit, rows, VecDeque::new());
        let count = held_out.len().min(tuning.history);
        for i in 0..count {
            thresholds.record(thresholds.deflated(&held_out[i * held_out.len() / count]), tuning);
        }
        thresholds
    }

    /// [`refresh`](Self::refresh) it before use.
    pub(super) fn from_parts(
        rate: f64,
        overfit: Measures,
        fewest_rows: f64,
        history: VecDeque<Measures>,
    ) -> Self {
        Self { rate, overfit, fewest_rows, history, rows: fewest_rows, values: [f64::INFINITY; 4] }
    }

    /// The factor by which the present model's errors exceed a perfect one's.
    pub(super) fn inflation(&self, exposure: f64) -> Measures {
        self.overfit.map(|overfit| 1.0 + exposure * overfit / self.rows)
    }

    /// The thresholds for a row.
    pub(super) fn at(&self, exposure: f64) -> Measures {
        let inflation = self.inflation(exposure);
        std::array::from_fn(|c| self.values[c] * inflation[c])
    }

    pub(super) fn score(&self, sizes: &Sizes) -> f64 {
        score(&sizes.measures, &self.at(sizes.exposure))
    }

    /// A row's measures as the history holds them.
    pub(super) fn deflated(&self, sizes: &Sizes) -> Measures {
        let inflation = self.inflation(sizes.exposure);
        std::array::from_fn(|c| sizes.measures[c] / inflation[c])
    }

    pub(super) fn record(&mut self, deflated: Measures, tuning: &Tuning) {
        if self.history.len() >= tuning.history {
            self.history.pop_front();
        }
        self.history.push_back(deflated);
    }

    /// Sets the thresholds for a model of this many rows, and of this many sensors that vary. Each
    /// measure gets its own quantile, and then all are raised together, until their greatest alarms at
    /// the rate asked for. They rise further if the `recent` rows of the history were uneven.
    pub(super) fn refresh(&mut self, rows: f64, sensors: usize, recent: usize, tuning: &Tuning) {
        self.rows = rows.max(self.fewest_rows);
        let inflation = self.inflation(1.0);
        let (history, rate) = (&*self.history.make_contiguous(), self.rate);
        let mut sizes: [Vec<f64>; 4] = std::array::from_fn(|c| column(history, c));
        // A short history may by chance hold no large error. Real errors are seldom tamer than normal
        // ones, and the smoothed error is no smaller than a row's, with those of the fitted mean and
        // persistence on top.
        let short = rate * (history.len() as f64) < tuning.tail as f64;
        let normal = if short { normal_sizes(sensors, rate / 2.0) } else { [(0.0, 0.0); 2] };
        let (mut least, mut caution) = ([0.0; 4], [1.0; 4]);
        let kinds = [(whole as fn(Persistence) -> usize, tuning.margin), (largest, 0.0)];
        for ((of, margin), (middle, ratio)) in kinds.into_iter().zip(normal) {
            let (sudden, lasting) = (of(Persistence::Sudden), of(Persistence::Lasting));
            if ratio.max(margin) == 0.0 {
                continue;
            }
            let usual = median(&mut sizes[sudden]);
            let implied =
                usual * (1.0 + 2.0 * tuning.span() / rows) * inflation[sudden] / inflation[lasting];
            let usual_lasting = median(&mut sizes[lasting]).max(implied);
            for (c, usual) in [(sudden, usual), (lasting, usual_lasting)] {
                least[c] = (ratio.max(margin) * usual).max(tuning.least_normal * ratio * middle);
                // It widens only the part of a threshold that lies above the median.
                caution[c] +=
                    tuning.caution / history.len() as f64 * (1.0 - ratio.max(1.0).recip());
            }
        }
        let resolved = tuning.tail as f64 / 4.0 / history.len() as f64;
        let sudden_rate = resolved.max(tuning.sudden_share * rate).min(rate);
        let own: Measures = std::array::from_fn(|c| {
            // Large smoothed errors come in runs.
            let is_sudden = c < whole(Persistence::Lasting);
            let (run, rate) = if is_sudden { (1.0, sudden_rate) } else { (tuning.span(), rate) };
            // A size of 1 is one standard deviation of one sensor, even where errors are 0.
            upper_quantile(&mut sizes[c], rate, tuning.tail, run).max(least[c]).max(1.0)
        });
        let mut scores: Vec<f64> = history.iter().map(|measures| score(measures, &own)).collect();
        let uneven = unevenness(&scores[scores.len().saturating_sub(recent)..], tuning);
        let together = upper_quantile(&mut scores, rate, tuning.tail, 1.0).max(1.0)
            * (tuning.moods * uneven).exp().min(tuning.most_moods);
        self.values = std::array::from_fn(|c| own[c] * together * caution[c]);
    }
}

/// For the sum and for the largest of this many squared normals, its median, and the multiple of
/// that which it passes at this rate.
fn normal_sizes(count: usize, rate: f64) -> [(f64, f64); 2] {
    // What one normal passes in magnitude with this chance, by bisection.
    let passed = |chance: f64| {
        let step =
            |z: f64, k: i32| z + 2f64.powi(k).copysign(libm::erfc(z * FRAC_1_SQRT_2) - chance);
        (-12..5).rev().fold(32.0, step)
    };
    let n = count.max(1) as f64;
    let (variance, largest) = (2.0 / (9.0 * n), passed(1.0 - 0.5f64.powf(n.recip())));
    let ratio = (1.0 + passed(2.0 * rate) * variance.sqrt() / (1.0 - variance)).powi(3);
    [(n * (1.0 - variance).powi(3), ratio), (largest.powi(2), (passed(rate / n) / largest).powi(2))]
}

/// The standard deviation of the logarithm of the usual score from one stretch to another, beyond what
/// chance gives a steady stream. A plant that has had such moods will have ones that it has not shown.
fn unevenness(scores: &[f64], tuning: &Tuning) -> f64 {
    const STRETCHES: usize = 8;
    let length = scores.len() / STRETCHES;
    if length < tuning.echo {
        return 0.0;
    }
    // A number's bits rise as its logarithm does, to within 0.06, and are much cheaper.
    let log =
        |score: &f64| (score.max(1e-3).to_bits() >> 21) as i64 as f64 * (LN_2 / 2f64.powi(31));
    let logs = Vec::from_iter(scores.iter().map(|score| log(score) - log(&1.0)));
    let mean = |values: &[f64]| aview1(values).sum() / values.len() as f64;
    let variance = |values: &[f64]| {
        let n = values.len() as f64;
        (kernels::square(values) - n * mean(values).powi(2)) / (n - 1.0)
    };
    let means = Vec::from_iter(logs.chunks_exact(length).map(mean));
    // Scores come in runs of about a third of the span, and chance may well double their variance.
    let chance = 2.0 * variance(&logs) * tuning.span() / 3.0 / length as f64;
    (variance(&means) - chance).max(0.0).sqrt()
}

fn column(history: &[Measures], c: usize) -> Vec<f64> {
    history.iter().map(|measures| measures[c]).collect()
}

/// Numbers of one sign are in the order of their bits, which compare faster.
fn key(size: &f64) -> u64 {
    size.abs().to_bits()
}

pub(super) fn median(sizes: &mut [f64]) -> f64 {
    *sizes.select_nth_unstable_by_key(sizes.len() / 2, key).1
}

/// What a new size passes at this rate. Few of the sizes may lie that high, or none, so it is read
/// from an exponential tail through the largest, widened for how few they are: `run` of them count as
/// one. The very largest count only as large, so a spike among them does not move it.
pub(super) fn upper_quantile(sizes: &mut [f64], rate: f64, tail: usize, run: f64) -> f64 {
    let n = sizes.len();
    let expected = rate * (n + 1) as f64;
    let count = (expected.ceil() as usize).max(tail.min(n / 5)).max(2).min(n);
    // The largest are among the few that pass as many of a sample.
    let sample = (n / 8).max(count);
    let least = key(sizes[..sample].select_nth_unstable_by_key(sample - count, key).1);
    let mut large = Vec::from_iter(sizes.iter().copied().filter(|size| key(size) >= least));
    let smaller = large.len() - count;
    let (_, &mut base, above) = large.select_nth_unstable_by_key(smaller, key);
    if above.is_empty() {
        return base;
    }
    let exact = above.len() - count / 16;
    let cap = *above.select_nth_unstable_by_key(exact - 1, key).1;
    let mean_excess = above.iter().map(|size| size.min(cap) - base).sum::<f64>() / exact as f64;
    let independent = (exact as f64 / run).max(1.5);
    base + mean_excess
        * independent
        * ((count as f64 / expected).ln().max(0.0) / independent).exp_m1()
}

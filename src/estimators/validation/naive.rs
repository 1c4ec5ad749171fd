//! The naive forecasts: a task's last value, and its last season.

use ndarray::Array1;

use crate::data::{Batch, Task};

/// A task's different times in order, and its mean target at each, for one trial or unit of exposure.
pub(super) struct Course {
    times: Vec<f64>,
    rates: Vec<f64>,
}

#[derive(Clone, Copy)]
pub(super) struct Season {
    pub steps: usize,
    /// The usual gap between a task's times.
    step: f64,
}

impl Season {
    /// The named one, or else the candidate whose changes repeat best, if they clearly do.
    pub fn of(courses: &[Course], named: Option<usize>) -> Option<Self> {
        /// Months of 28 to 31 days are all the usual step.
        const NEAR: f64 = 0.25;
        /// In standard errors. A candidate is the best of many frequencies, so two would be too few.
        const CLEAR: f64 = 4.0;
        let gaps = courses.iter().flat_map(|of| of.times.windows(2).map(|pair| pair[1] - pair[0]));
        let mut gaps: Vec<f64> = gaps.collect();
        gaps.sort_unstable_by(f64::total_cmp);
        let median = *gaps.get(gaps.len() / 2)?;
        gaps.retain(|gap| (gap / median - 1.0).abs() < NEAR);
        let step = Array1::from(gaps).mean()?;
        let season = |steps: usize| (steps > 1).then_some(Self { steps, step });
        if let Some(steps) = named {
            return season(steps);
        }
        let series: Vec<_> = courses.iter().map(|of| (&of.times[..], &of.rates[..])).collect();
        // A few cycles may show only a harmonic, so a multiple wins if it repeats clearly better.
        let judge = |(period, times): (f64, usize)| {
            let season = season((period * times as f64 / step).round() as usize)?;
            let signs: Array1<f64> = courses.iter().flat_map(|of| of.agreements(season)).collect();
            let (mean, error) = (signs.mean()?, (signs.len() as f64).sqrt().recip());
            let doubt = if times > 1 { CLEAR * error } else { 0.0 };
            (mean > CLEAR * error).then_some((season, mean - doubt))
        };
        let candidates = crate::periods::seasons(&series).into_iter();
        let judged =
            candidates.flat_map(|period| [1, 2, 3].map(|times| (period, times))).filter_map(judge);
        judged.max_by(|a, b| a.1.total_cmp(&b.1)).map(|best| best.0)
    }

    fn period(self) -> f64 {
        self.steps as f64 * self.step
    }
}

impl Course {
    /// There is none without times.
    pub fn of(task: Task<'_>) -> Option<Self> {
        let (times, x) = (task.times()?, task.batch());
        let mut order: Vec<usize> = (0..task.rows()).collect();
        order.sort_by(|&a, &b| times[a].total_cmp(&times[b]));
        let point = |rows: &[usize]| {
            let total: f64 = rows.iter().map(|&i| x.weight(i) * x.roles.size(i)).sum();
            let part = |&i: &usize| x.weight(i) / total.max(f64::MIN_POSITIVE) * task.targets()[i];
            (times[rows[0]], rows.iter().map(part).filter(|each| each.is_finite()).sum::<f64>())
        };
        let (times, rates) = order.chunk_by(|&a, &b| times[a] == times[b]).map(point).unzip();
        Some(Self { times, rates })
    }

    /// The place of the time within half a step of this one.
    fn near(&self, time: f64, Season { step, .. }: Season) -> Option<usize> {
        let next = self.times.partition_point(|&other| other < time);
        let distance = |&k: &usize| (self.times[k] - time).abs();
        let around = next.saturating_sub(1)..self.times.len().min(next + 1);
        around
            .min_by(|a, b| distance(a).total_cmp(&distance(b)))
            .filter(|k| distance(k) < step / 2.0)
    }

    /// For each change from one time to the next, 1 if that of a season before lies on the same side of
    /// the median change, and -1 if on the other.
    fn agreements(&self, season: Season) -> Vec<f64> {
        let changes: Vec<f64> = self.rates.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let mut sorted = changes.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        let side = |k: usize| changes[k].total_cmp(&sorted[sorted.len() / 2]) as i8;
        let agreement = |k: usize| {
            let earlier = self.near(self.times[k] - season.period(), season)?;
            Some(f64::from(side(k) * side(earlier)))
        };
        (0..changes.len()).filter_map(agreement).collect()
    }

    /// Each row's target at the same point of the last season, or for want of that the last one.
    pub fn forecast(&self, x: Batch<'_>, season: Option<Season>) -> Array1<f64> {
        let last = self.times.len() - 1;
        Array1::from_shape_fn(x.len(), |i| {
            let repeated = season.zip(x.roles.time(i)).and_then(|(season, time)| {
                let cycles =
                    ((time - self.times[last] - season.step / 2.0) / season.period()).ceil();
                self.near(time - cycles.max(1.0) * season.period(), season)
            });
            self.rates[repeated.unwrap_or(last)] * x.roles.size(i)
        })
    }

    /// The mean absolute error of that forecast within the task's own rows, or NaN if they are too few.
    pub fn usual_error(&self, task: Task<'_>, season: Option<Season>) -> f64 {
        let (x, mut sums) = (task.batch(), [0.0; 2]);
        for (i, &time) in task.times().into_iter().flatten().enumerate() {
            let earlier = match season {
                Some(season) => self.near(time - season.period(), season),
                None => self.times.partition_point(|&other| other < time).checked_sub(1),
            };
            if let Some(k) = earlier {
                sums[0] +=
                    x.weight(i) * (task.targets()[i] - self.rates[k] * x.roles.size(i)).abs();
                sums[1] += x.weight(i);
            }
        }
        sums[0] / sums[1]
    }
}

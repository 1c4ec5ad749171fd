//! The sizes of a row's error and of the smoothed error.

use super::blame::{blame, greatest, redirect};
use super::dynamics::{Dynamics, Persistence, smooth};
use super::filter::Step;
use super::limits::{ALONE, Limits, Peaks, SCATTER, raise};
use super::scatter::Scatter;
use super::tuning::Tuning;
use crate::linalg::kernels::{self, vectorized};

/// One number for each of four measures: for each [`Persistence`], the whole error's e' Q^-1 e, and the
/// largest blame. The whole finds a fault that many sensors share, and the largest one that a
/// single sensor among many has.
pub(super) type Measures = [f64; 4];

pub(super) const fn whole(pace: Persistence) -> usize {
    2 * pace as usize
}

pub(super) const fn largest(pace: Persistence) -> usize {
    2 * pace as usize + 1
}

/// The greatest of the measures, each over its threshold.
pub(super) fn score(measures: &[f64], thresholds: &[f64]) -> f64 {
    measures
        .iter()
        .zip(thresholds)
        .fold(0.0, |score, (size, threshold)| score.max(size / threshold))
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    /// On the scale of a complete row.
    pub measures: Measures,
    /// The share of the sensors seen, in this row and lately. The errors of a model's coefficients
    /// show about in proportion to it.
    pub exposure: f64,
}

#[derive(Debug)]
pub(super) struct Evidence {
    pub sizes: Sizes,
    /// For each pace and sensor, (Q^-1 e)_i^2 / (Q^-1)_ii: what correcting that sensor alone would
    /// take from the whole. Only the share within its limit counts.
    pub blame: [Vec<f64>; 2],
}

/// Gaps make an error smaller. So beside the smoothed error, this smooths what share of its usual
/// variance it has.
#[derive(Clone, Debug)]
pub(super) struct Scorer {
    pub error: Vec<f64>,
    /// Each sensor's share of a degree of freedom in the whole.
    pub freedom: Vec<f64>,
    /// The share of its variance that each entry of Q^-1 e has.
    pub information: Vec<f64>,
    pub scatter: Scatter,
    /// Of the rows since they were last taken.
    pub peaks: Peaks,
}

impl Scorer {
    pub(super) fn new(dimension: usize) -> Self {
        let zeros = vec![0.0; dimension];
        let (scatter, peaks) = (Scatter::new(dimension), Peaks::new(dimension));
        Self { error: zeros.clone(), freedom: zeros.clone(), information: zeros, scatter, peaks }
    }

    /// Takes in a step. Returns `None` if nothing was seen. A sensor whose scale is 0 is constant,
    /// and has no freedom. Nor has context.
    pub(super) fn measure(
        &mut self,
        step: &Step,
        scales: &[f64],
        (model, limits): (&dyn Dynamics, &Limits),
        thresholds: &Measures,
        tuning: &Tuning,
    ) -> Option<Evidence> {
        /// A share of information below this is too rough to divide by.
        const LEAST_SHARE: f64 = 0.25;
        let (d, gaps) = (scales.len(), &step.belief.gaps);
        let counted = &limits.shares[0][..d];
        let watched = |j: &usize| (scales[*j] > 0.0) & (counted[*j] > 0.0);
        let all = (0..d).filter(watched).count() as f64;
        let seen = all - gaps.iter().copied().filter(watched).count() as f64;
        let precisions = model.precisions(Persistence::Sudden);
        let information = step.gapped.as_ref().map_or(precisions, |gapped| &gapped.information);
        let rarity = if seen < all { largest_of(all) / largest_of(seen) } else { 1.0 };

        let pace = Persistence::Sudden;
        let mut sudden = blame(&step.pull, rarity, gaps, |j| information[j]);
        let worst = self.limit(pace, &mut sudden, model, limits);
        if worst > thresholds[largest(pace)] / 2.0 {
            redirect(&mut sudden, &step.pull, information, |x| model.weigh(pace, x));
        }
        let size = limits.whole(pace, kernels::dot(&step.pull, &step.surprise), &step.error);
        let size = as_if_complete(size, seen, all);
        let gross = score(&[size, worst], thresholds) / tuning.gross;
        self.smooth_in(step, [scales, counted], precisions, gross.max(1.0).sqrt().recip(), tuning);
        if gaps.len() == d {
            return None;
        }
        self.scatter.advance(&step.pull, information, [precisions, &limits.scatter], tuning);
        raise(self.peaks.of_kind(SCATTER), self.scatter.squares.iter().copied());
        raise(self.peaks.of_kind(ALONE), step.error.iter().map(|error| error * error));
        self.peaks.rows += 1;

        let pace = Persistence::Lasting;
        let (pull, precisions) = (model.weigh(pace, &self.error), &model.precisions(pace)[..d]);
        let shares = &self.information[..d];
        let mut lasting =
            blame(&pull, rarity, gaps, |j| precisions[j] * shares[j].max(LEAST_SHARE));
        let worst_lasting = self.limit(pace, &mut lasting, model, limits);
        if worst_lasting > thresholds[largest(pace)] / 2.0 {
            redirect(&mut lasting, &pull, precisions, |x| model.weigh(pace, x));
        }
        let lasting_size = limits.whole(pace, kernels::dot(&pull, &self.error), &self.error);
        // A sum of squares of unequal variances is nearly a multiple of a chi-square (Satterthwaite).
        let (mean, squares) =
            (ndarray::aview1(&self.freedom).sum(), kernels::square(&self.freedom));
        let (factor, freedom) =
            if squares > 0.0 { (mean / squares, mean * mean / squares) } else { (1.0, all) };
        let lasting_size = as_if_complete(factor * lasting_size, freedom, all);
        Some(Evidence {
            sizes: Sizes {
                measures: [size, worst, lasting_size, worst_lasting],
                exposure: (seen * mean).sqrt() / all.max(1.0),
            },
            blame: [sudden, lasting],
        })
    }

    /// Notes the peaks of an error's `blame`, puts the sensors' limits on it, and returns its largest.
    fn limit(
        &mut self,
        pace: Persistence,
        blame: &mut [f64],
        model: &dyn Dynamics,
        limits: &Limits,
    ) -> f64 {
        let (precisions, shares) = (model.precisions(pace), &limits.shares[pace as usize]);
        let peaks = self.peaks.of_kind(pace as usize);
        vectorized(
            #[inline(always)]
            || {
                raise(peaks, blame.iter().zip(precisions).map(|(blame, own)| blame / own));
                blame.iter_mut().zip(shares).for_each(|(blame, share)| *blame *= share);
                greatest(blame)
            },
        )
    }

    /// Smooths in this `part` of a step's error.
    fn smooth_in(
        &mut self,
        step: &Step,
        [scales, counted]: [&[f64]; 2],
        precisions: &[f64],
        part: f64,
        tuning: &Tuning,
    ) {
        let (d, gaps) = (scales.len(), &step.belief.gaps);
        let (kept, gain) = (tuning.smoothing, part * tuning.smoothing_gain());
        let (information, freedom) = match &step.gapped {
            Some(gapped) => {
                (&gapped.information[..], gapped.freedom / (d - gaps.len()).max(1) as f64)
            }
            None => (precisions, 1.0),
        };
        let (kept_variance, added) = (kept * kept, 1.0 - kept * kept);
        let (errors, freedoms, shares) =
            (&mut self.error[..d], &mut self.freedom[..d], &mut self.information[..d]);
        let (error, information, precisions, counted) =
            (&step.error[..d], &information[..d], &precisions[..d], &counted[..d]);
        vectorized(
            #[inline(always)]
            || {
                for j in 0..d {
                    let free = (scales[j] > 0.0) & (counted[j] > 0.0) & (information[j] > 0.0);
                    smooth(&mut errors[j], kept, gain * error[j]);
                    smooth(
                        &mut freedoms[j],
                        kept_variance,
                        if free { added * freedom } else { 0.0 },
                    );
                    smooth(
                        &mut shares[j],
                        kept_variance,
                        added * (information[j] / precisions[j]).max(0.0),
                    );
                }
            },
        );
    }
}

/// In proportion to what the largest of this many squared normals passes one time in a hundred.
fn largest_of(count: f64) -> f64 {
    (30.0 * count.max(1.0)).ln()
}

/// The chi-square with `all` degrees of freedom that is as rare as this one with `freedom`. Their
/// cube roots are nearly normal (Wilson and Hilferty). A small one is only scaled, so 0 stays 0.
fn as_if_complete(square: f64, freedom: f64, all: f64) -> f64 {
    let (square, freedom) = (square.max(0.0), freedom.max(1.0));
    if freedom >= all * (1.0 - 1e-9) {
        return square;
    }
    let center = |freedom: f64| 1.0 - 2.0 / (9.0 * freedom);
    let root = center(all) + ((square / freedom).cbrt() - center(freedom)) * (freedom / all).sqrt();
    all * root.powi(3).min(square / freedom)
}

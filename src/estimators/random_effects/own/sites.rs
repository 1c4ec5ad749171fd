//! Refitting the Gaussian rows that stand for a task's own.

use ndarray::{Array2, s};

use super::parameters::{Parameters, Root};
use super::path::Path;
use super::solve::Own;
use crate::estimators::random_effects::family::Likelihood;
use crate::estimators::random_effects::rows::{Marginal, Mark, Site};

/// The standard deviations from its cavity at which a row begins to count for less. Normal noise
/// goes so far twice in a billion rows.
pub const WILD: f64 = 6.0;

/// How a row stands now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Standing {
    /// On the row's whole predictor.
    pub site: Site,
    /// The variance that is added to that predictor, if the row is wild.
    pub doubt: f64,
}

impl Standing {
    pub fn first(family: &dyn Likelihood, mark: &Mark) -> Self {
        Self { site: family.first_site(mark), doubt: 0.0 }
    }

    /// Its site on the rest of the predictor, for a task with `scale` times the noise variance.
    pub fn outer(&self, mark: &Mark, noise: f64, scale: f64) -> Site {
        let Site { target, weight } = self.site;
        let apart = weight * (mark.apart.variance + self.doubt) / noise;
        Site { target: target - mark.apart.mean, weight: weight / (scale + apart) }
    }
}

/// How far sites move toward their refits. All of a task's move at once. Whole steps are the fastest
/// but can swing for ever, so they are shortened at each setback.
#[derive(Clone, Copy)]
pub struct Stride(f64);

impl Stride {
    pub const WHOLE: Self = Self(1.0);

    pub fn shorten(&mut self) {
        const SHORTENING: f64 = 0.85;
        const SHORTEST: f64 = 0.3;
        self.0 = (self.0 * SHORTENING).max(SHORTEST);
    }

    fn step(self, old: Site, new: Site) -> Site {
        let (kept, added) = ((1.0 - self.0) * old.weight, self.0 * new.weight);
        Site {
            target: new.target + (old.target - new.target) * kept / (kept + added),
            weight: kept + added,
        }
    }
}

/// How the rows of a task are refitted.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub family: &'a dyn Likelihood,
    pub noise: f64,
    /// The task's own factor on the noise variance.
    pub scale: f64,
    pub stride: Stride,
    /// Whether wild rows are looked for, and whether the rows are neighbours in time.
    pub doubts: bool,
    pub is_in_order: bool,
}

/// Sums over refitted rows.
#[derive(Clone)]
pub struct Tally {
    /// The rows' log-likelihood, less that of their old sites.
    pub correction: f64,
    pub scores: Vec<f64>,
    /// The most that a site moved its predictor, in standard deviations.
    pub change: f64,
}

impl Tally {
    pub fn new(family: &dyn Likelihood) -> Self {
        Self { correction: 0.0, scores: vec![0.0; family.scores()], change: 0.0 }
    }
}

/// The variance that tames a row this far from a cavity, beside the `spread` that is expected. It
/// grows steeply from 0, up to where the row is one standard deviation out.
pub fn doubt(distance: f64, spread: f64) -> f64 {
    let excess = distance * distance / (spread * WILD * WILD);
    (spread * (excess.powi(4) - 1.0)).max(0.0).min(distance * distance)
}

impl Rules<'_> {
    /// What the other rows say of a row's whole predictor, from the posterior of its shared part.
    pub fn cavity(&self, mark: &Mark, standing: &Standing, predictor: Marginal) -> Marginal {
        let Site { target, weight } = standing.outer(mark, self.noise, self.scale);
        let precision = weight / self.noise;
        let variance = predictor.variance / (1.0 - precision * predictor.variance).max(1e-14);
        let mean = predictor.mean - variance * precision * (target - predictor.mean);
        Marginal { mean: mean + mark.apart.mean, variance: variance + mark.apart.variance }
    }

    /// How far a row lies from its cavity, and the variance that is expected of that.
    pub fn surprise(&self, mark: &Mark, cavity: Marginal) -> (f64, f64) {
        // Such a family's weight counts copies of the row, and a copy is no stranger for having others.
        let weight = self.family.discrete().map_or(mark.weight, |_| mark.weight.min(1.0));
        let alone = self.family.first_site(&Mark { weight, ..*mark });
        (alone.target - cavity.mean, cavity.variance + self.noise * self.scale / alone.weight)
    }

    /// A smooth series has kinks that are far from their cavities, and are no spikes. So a row is judged
    /// by at least this spread, at which it is wild only if it also stands out of the whole series.
    pub fn least_spread(&self, marks: &[Mark]) -> f64 {
        let targets = ndarray::Array1::from_iter(
            marks.iter().map(|mark| self.family.first_site(mark).target),
        );
        targets.var(0.0) / (WILD * WILD)
    }

    /// Only a few of a task's rows can be wild. It may just be noisy, so they are judged beside its others.
    fn doubts(&self, marks: &[Mark], cavities: &[Marginal]) -> Vec<f64> {
        /// Fewer rows say too little of their own noise. Of more, this share may be wild, or beside one.
        const FEWEST: usize = 8;
        const SET_ASIDE: f64 = 0.05;
        let (n, has_noise) = (marks.len(), self.family.discrete().is_none());
        let each = marks.iter().zip(cavities).map(|(mark, &cavity)| self.surprise(mark, cavity));
        let surprises: Vec<(f64, f64)> = each.collect();
        let square = |i: usize| surprises.get(i).map_or(0.0, |(far, spread)| far * far / spread);
        let mut squares: Vec<f64> = (0..n).map(square).collect();
        let kept = n - ((SET_ASIDE * n as f64) as usize).max(3).min((n - 1) / 2);
        if kept == n {
            return vec![0.0; n];
        }
        squares.select_nth_unstable_by(kept, f64::total_cmp);
        // Trimming takes about this much off the mean of normal squares.
        let usual =
            squares[..kept].iter().sum::<f64>() * (n as f64).powi(4) / (kept.max(1) as f64).powi(5);
        let usual = match has_noise {
            true if n < FEWEST || usual < 1e-12 * squares[kept] => return vec![0.0; n],
            true => usual,
            false => 1.0,
        };
        let least = if self.is_in_order { self.least_spread(marks) } else { 0.0 };
        let is_peak =
            |i: usize| square(i) > square(i.wrapping_sub(1)) && square(i) >= square(i + 1);
        let doubt = |(i, &(far, spread)): (usize, &(f64, f64))| {
            if square(i) < squares[kept] || (self.is_in_order && !is_peak(i)) {
                0.0
            } else {
                doubt(far, (spread * usual).max(least))
            }
        };
        surprises.iter().enumerate().map(doubt).collect()
    }

    /// Refits a task's rows, from the posterior of their predictors under their present standings.
    pub fn refit(
        &self,
        marks: &[Mark],
        standings: &mut [Standing],
        predictors: &[Marginal],
        tally: &mut Tally,
    ) {
        let each = marks.iter().zip(&*standings).zip(predictors);
        let cavities: Vec<_> = each.map(|((mark, own), &at)| self.cavity(mark, own, at)).collect();
        let doubts = if self.doubts { self.doubts(marks, &cavities) } else { Vec::new() };
        for (i, (mark, standing)) in marks.iter().zip(standings).enumerate() {
            let (old, noise) = (*standing, self.noise * self.scale);
            let cavity = Marginal { variance: cavities[i].variance + old.doubt, ..cavities[i] };
            let (site, correction) =
                self.family.refit(mark, old.site, cavity, noise, &mut tally.scores);
            *standing = Standing { site, doubt: doubts.get(i).copied().unwrap_or(old.doubt) };
            let [before, after] =
                [old, *standing].map(|each| each.outer(mark, self.noise, self.scale));
            let Marginal { mean, variance } = predictors[i];
            let pull = |site: Site| site.weight * (site.target - mean);
            let moves = (pull(after) - pull(before)).abs() * variance.sqrt();
            let change = (moves + (after.weight - before.weight).abs() * variance) / self.noise;
            (tally.correction, tally.change) =
                (tally.correction + correction, tally.change.max(change));
            standing.site = self.stride.step(old.site, site);
        }
    }
}

/// A task's factor on the noise variance, from its [scatter](Own::scatters) under the `old` factor. The
/// factors' logarithms have the variance `spread` between tasks.
pub fn shrunk_scale(old: f64, [squares, freedom]: [f64; 2], efficiency: f64, spread: f64) -> f64 {
    let information = efficiency * freedom / 2.0;
    let own = (old * squares / freedom).clamp(1e-12, 1e30).ln();
    if freedom > 0.5 {
        (own * spread * information / (1.0 + spread * information)).exp()
    } else {
        1.0
    }
}

/// One task's sites under one prior.
#[derive(Clone)]
pub struct Settled {
    pub standings: Vec<Standing>,
    pub scale: f64,
    pub predictors: Vec<Marginal>,
    /// The rows' log-likelihood, less that of their sites.
    pub correction: f64,
}

impl Settled {
    pub fn first(family: &dyn Likelihood, marks: &[Mark]) -> Self {
        let standings = marks.iter().map(|mark| Standing::first(family, mark)).collect();
        Self { standings, scale: 1.0, predictors: Vec::new(), correction: 0.0 }
    }

    /// The sites, with weights that leave out the task's own scale.
    pub fn sites(&self, marks: &[Mark], noise: f64) -> Vec<Site> {
        let outer = |(own, mark): (&Standing, _)| own.outer(mark, noise * self.scale, 1.0);
        self.standings.iter().zip(marks).map(outer).collect()
    }

    /// Refits until no site would move its row's predictor by a noticeable part of its standard
    /// deviation. `rows` has a spare last column. With `has_scale`, the task finds its own noise.
    pub fn settle(
        &mut self,
        (rows, marks): (&Array2<f64>, &[Mark]),
        (prior, path): (&Parameters, Option<&Path>),
        mut rules: Rules<'_>,
        has_scale: bool,
    ) {
        const TOLERANCE: f64 = 1e-4;
        const MOST_SWEEPS: usize = 200;
        /// Two neighbours can take turns at being the wild one for ever.
        const SWEEPS_WITH_DOUBTS: usize = 8;
        /// A variance of the logarithm of tasks' scales that hardly shrinks any.
        const ANY_SCALE: f64 = 16.0;
        if marks.is_empty() {
            return;
        }
        let (z, root, mut last) = (rows.slice(s![.., ..-1]), Root::of(prior), f64::INFINITY);
        let means = z.dot(&prior.mean);
        for sweep in 1..=MOST_SWEEPS {
            let sites = self.sites(marks, prior.noise);
            let weights = sites.iter().map(|site| site.weight).collect();
            let times: &mut dyn Iterator<Item = f64> = &mut marks.iter().map(|mark| mark.time);
            let noise = prior.noise * self.scale;
            let own =
                Own::new((z, &root), (weights, noise), path.map(|path| (path.clone(), times)));
            let residuals =
                Array2::from_shape_fn((sites.len(), 1), |(i, _)| sites[i].target - means[i]);
            self.predictors = own.marginals(sites.iter().map(|site| site.target), &residuals);
            let (mut next, mut tally) = (self.standings.clone(), Tally::new(rules.family));
            (rules.scale, rules.doubts) = (self.scale, rules.doubts && sweep <= SWEEPS_WITH_DOUBTS);
            rules.refit(marks, &mut next, &self.predictors, &mut tally);
            self.correction = tally.correction;
            let efficiency = rules.family.efficiencies()[1];
            let scale = match has_scale {
                true => {
                    shrunk_scale(self.scale, own.scatters(&residuals)[0], efficiency, ANY_SCALE)
                }
                false => self.scale,
            };
            // A scale matters only to sites that depend on it, which the next sweep will show.
            let depends = !rules.family.is_exact()
                || next.iter().zip(marks).any(|(row, mark)| row.doubt + mark.apart.variance > 0.0);
            let scale = if depends { scale } else { self.scale };
            let change = tally.change.max((scale / self.scale).ln().abs() * 10.0 * TOLERANCE);
            if change <= TOLERANCE || sweep == MOST_SWEEPS {
                break;
            }
            (self.standings, self.scale) = (next, scale);
            if change > 0.8 * std::mem::replace(&mut last, change) {
                rules.stride.shorten();
            }
        }
    }
}

//! A cell's variance: its squared error bar, plus a fitted part that is its column's.

use super::solver::LogSum;
use crate::completion::input::Entry;

/// Squared errors are differences of sums near 1, so smaller variances would be rounding.
pub(super) const LEAST_NOISE: f64 = 1e-10;

/// The common variance counts as so many cells where it is only a rough guide.
const FEW_CELLS: f64 = 4.0;

#[derive(Clone, Debug)]
pub(crate) struct Noise {
    /// Each column's fitted part.
    pub variances: Vec<f64>,
    /// They are shrunk to this, which counts as so many cells.
    pub common: f64,
    pub strength: f64,
    pub robust: Option<Tails>,
}

/// The robust option's t distribution.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tails {
    pub degrees: f64,
    /// A cell is wild if its squared error is so many times its variance.
    pub wild: f64,
    /// The variance of the other cells, over the t's squared scale.
    pub inflation: f64,
}

impl Tails {
    const START: Self = Self { degrees: 4.0, wild: 36.0, inflation: 1.0 };

    /// The weight of a cell whose squared error is so many variances.
    #[inline(always)]
    fn weight(&self, square: f64) -> f64 {
        (self.degrees + 1.0) / (self.degrees + square)
    }
}

/// One column's sums over its cells. A cell's share is the fitted part of its variance.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// The shares, and those times the fitted part of the squared errors.
    pub information: f64,
    pub excess: f64,
    /// The cells' expected log density, less a constant for each.
    pub density: f64,
    /// The cells that are not wild, and their squared errors over their variances.
    pub tame: f64,
    pub tame_squares: f64,
    /// The shares of the cells that lie just at their column's centre.
    pub tied: f64,
}

impl Tally {
    pub const WIDTH: usize = 6;

    pub fn add_to(self, out: &mut [f64]) {
        let terms =
            [self.information, self.excess, self.density, self.tame, self.tame_squares, self.tied];
        out.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    }

    /// The least variance that its column may have.
    fn least(&self) -> f64 {
        /// Where most values tie, a t would take all others for wild, and claim to be certain. Such a
        /// column keeps this share of its variance as noise.
        const OF_TIES: f64 = 0.5;
        if 2.0 * self.tied > self.information { OF_TIES } else { LEAST_NOISE }
    }

    pub fn read(sums: &[f64]) -> Self {
        Self {
            information: sums[0],
            excess: sums[1],
            density: sums[2],
            tame: sums[3],
            tame_squares: sums[4],
            tied: sums[5],
        }
    }
}

impl Noise {
    pub fn new(columns: usize, variance: f64, robust: bool) -> Self {
        Self {
            variances: vec![variance; columns],
            common: variance,
            strength: 1.0,
            robust: robust.then_some(Tails::START),
        }
    }

    /// For a column that is solved alone. In its own units, it may be unlike all that the fit has seen.
    pub fn for_column(&self, is_standardized: bool) -> Self {
        let strength = if is_standardized { self.strength.min(FEW_CELLS) } else { self.strength };
        Self { variances: Vec::new(), strength, ..*self }
    }

    /// A cell's precision under a fitted variance. Only the robust option reads its squared error.
    #[inline(always)]
    pub fn precision(&self, entry: Entry, variance: f64, error: f64) -> f64 {
        let plain = entry.weight / (entry.bar + variance);
        self.robust.as_ref().map_or(plain, |tails| plain * tails.weight(plain * error))
    }

    pub fn is_wild(&self, entry: Entry, variance: f64, error: f64) -> bool {
        self.robust.is_some_and(|tails| entry.weight * error > tails.wild * (entry.bar + variance))
    }

    /// The variance of a new cell's noise.
    pub fn fresh(&self, column: usize) -> f64 {
        self.variances[column] * self.robust.map_or(1.0, |tails| tails.inflation)
    }

    /// What [`Tally::density`] leaves out of each cell.
    pub(super) fn log_constant(&self) -> f64 {
        use std::f64::consts::{PI, TAU};
        match self.robust {
            None => -TAU.ln() / 2.0,
            Some(Tails { degrees, .. }) => {
                libm::lgamma((degrees + 1.0) / 2.0)
                    - libm::lgamma(degrees / 2.0)
                    - (degrees * PI).ln() / 2.0
            }
        }
    }

    /// From some of a column's cells, each with its expected squared error.
    pub(super) fn tally(&self, variance: f64, cells: impl Iterator<Item = (Entry, f64)>) -> Tally {
        let (mut tally, mut variances, mut tails) = (Tally::default(), LogSum::ZERO, LogSum::ZERO);
        for (entry, error) in cells {
            let total = entry.bar + variance;
            let (share, square) = (variance / total, entry.weight * error / total);
            let mut counted = square;
            variances.add(total);
            if let Some(t) = &self.robust {
                counted *= t.weight(square);
                tails.add(1.0 + square / t.degrees);
                tally.tame += f64::from(square <= t.wild);
                tally.tied += share * f64::from(entry.value.powi(2) < LEAST_NOISE);
                tally.tame_squares += if square <= t.wild { square } else { 0.0 };
            } else {
                tally.density -= square / 2.0;
            }
            tally.information += share;
            tally.excess += share * counted * variance;
        }
        let power = self.robust.map_or(0.0, |t| t.degrees + 1.0);
        tally.density -= (variances.total() + power * tails.total()) / 2.0;
        tally
    }

    /// A column's next variance. With error bars, this is one step toward the best.
    pub(super) fn shrunk(&self, tally: &Tally) -> f64 {
        ((tally.excess + self.strength * self.common) / (tally.information + self.strength))
            .max(tally.least())
    }

    /// Refits all variances. `varies` says which columns are not constant.
    ///
    /// Columns on one scale may by chance hold only equal values, as when all gave a film five stars.
    /// Their noise must not fall to 0 and draw the others' after it, so there the common variance is
    /// a plain mean, and never counts for little.
    ///
    /// Each variance moves on by the share `overshoot` of its step, in logarithms, and by no more
    /// than a factor of two.
    pub(super) fn update(
        &mut self,
        tallies: &[Tally],
        varies: &[bool],
        is_standardized: bool,
        overshoot: f64,
    ) {
        let seen = || {
            let all = tallies.iter().zip(&self.variances).zip(varies);
            all.filter(|((tally, _), varies)| **varies && tally.information > 0.0)
                .map(|pair| pair.0)
        };
        let strength =
            strength(seen().map(|pair| pair.0)).max(if is_standardized { 0.0 } else { FEW_CELLS });
        let (mut excess, mut information) = (0.0, 0.0);
        for (tally, old) in seen() {
            let weight =
                ((tally.information + strength) * if is_standardized { *old } else { 1.0 }).recip();
            excess += weight * tally.excess;
            information += weight * tally.information;
        }
        if information > 0.0 {
            (self.common, self.strength) = ((excess / information).max(LEAST_NOISE), strength);
        }
        let (tame, squares) = seen()
            .fold((1.0, 1.0), |sum, (tally, _)| (sum.0 + tally.tame, sum.1 + tally.tame_squares));
        self.robust = self.robust.map(|tails| Tails { inflation: squares / tame, ..tails });
        for j in (0..tallies.len()).filter(|&j| varies[j]) {
            let next = self.shrunk(&tallies[j]);
            let further = (next / self.variances[j]).powf(overshoot).clamp(0.5, 2.0);
            self.variances[j] = (next * further).max(tallies[j].least());
        }
    }
}

/// How many cells the common variance is worth: the fewer, the more the columns' own estimates
/// differ beyond what their sampling explains.
fn strength<'a>(columns: impl Iterator<Item = &'a Tally>) -> f64 {
    /// The logarithm of a variance from fewer cells is far from normal.
    const FEWEST: f64 = 8.0;
    const STRONGEST: f64 = 1e6;
    let logarithm = |tally: &Tally| {
        let own = (tally.excess / tally.information).max(LEAST_NOISE);
        (own.ln(), 2.0 / (tally.information - 1.0))
    };
    let logarithms: Vec<(f64, f64)> =
        columns.filter(|tally| tally.information >= FEWEST).map(logarithm).collect();
    if logarithms.len() < 2 {
        return STRONGEST;
    }
    let (mut between, count) = (0.0, logarithms.len() as f64);
    for _ in 0..3 {
        let mean = |power: i32, of: &dyn Fn(f64, f64) -> f64| {
            let terms = logarithms
                .iter()
                .map(|&(own, within)| (f64::powi(within + between, -power), of(own, within)));
            let (weight, sum) = terms
                .fold((0.0, 0.0), |sum, (weight, term)| (sum.0 + weight, sum.1 + weight * term));
            sum / weight
        };
        let center = mean(1, &|own, _| own);
        between = mean(2, &|own, within| (own - center).powi(2) * count / (count - 1.0) - within)
            .max(2.0 / STRONGEST);
    }
    2.0 / between
}

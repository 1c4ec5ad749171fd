//! Ordered answers: the chance of one up to the k-th is logistic(cut k - predictor).

use std::sync::Arc;

use ndarray::{Array1, Array2};

use super::logistic::softplus;
use super::logistic::softpluses;
use super::mixture::Normal;
use super::quadrature::{Kernel, Nodes, site_with};
use super::traits::{Discrete, Likelihood, Refit, Response, Traits};
use crate::data::{Family, Tasks};
use crate::error::{Result, ensure};
use crate::estimators::random_effects::rows::{Marginal, Mark, Site};
use crate::linalg;
use crate::linalg::packs::Pack;
use crate::shards::Peers;

/// With more answers than this, a target is better taken as a number.
const MOST_VALUES: usize = 101;

#[derive(Clone, Debug)]
pub struct Ordinal {
    values: Vec<f64>,
    cuts: Vec<f64>,
    /// Whether an intercept moves all cuts alike, so that they need not move so themselves.
    intercept: bool,
}

/// The likelihood of an answer between two cuts, to the power `weight`.
struct Between {
    low: f64,
    high: f64,
    weight: f64,
}

impl Between {
    /// The constant of its logarithm, and that constant's slope in the upper cut.
    fn constant(&self) -> (f64, f64) {
        let gap = self.high - self.low;
        (self.weight * (-(-gap).exp_m1()).ln(), self.weight / gap.exp_m1())
    }
}

impl Kernel for Between {
    /// Its terms are its slopes in the two cuts.
    #[inline(always)]
    fn at(&self, predictors: Pack) -> Nodes {
        let (below, above) = (
            softpluses(Pack::splat(self.low) - predictors),
            softpluses(predictors - Pack::splat(self.high)),
        );
        let (plus, minus) = (Pack::splat(self.weight), Pack::splat(-self.weight));
        let terms = [minus * below.1, plus * above.1];
        Nodes { value: minus * (below.0 + above.0), slope: plus * (below.1 - above.1), terms }
    }

    fn derivatives(&self, predictor: f64) -> (f64, f64) {
        let [below, above] = [self.low - predictor, predictor - self.high].map(|t| softplus(t).1);
        let curvature = below * (1.0 - below) + above * (1.0 - above);
        (self.weight * (below - above), self.weight * curvature)
    }

    fn slopes(&self) -> [f64; 2] {
        [-self.weight, self.weight]
    }

    fn widest_spacing(&self) -> f64 {
        if self.weight <= 1.0 { 1.2 } else { 0.7 }
    }
}

impl Ordinal {
    /// The cuts begin where the shares of all answers put them.
    pub fn start(tasks: &Tasks, intercept: bool, peers: Peers<'_>) -> Result<Self> {
        let distinct = |mut values: Vec<f64>| {
            values.sort_by(f64::total_cmp);
            values.dedup();
            values.truncate(MOST_VALUES + 1);
            values
        };
        let all = tasks.pooled();
        let values = distinct(peers.gather(distinct(all.targets().to_vec()))?);
        ensure::at_least("different values of an ordinal target", 2, values.len())?;
        let count = values.len() as f64;
        let name = "the number of values of an ordinal target";
        ensure::range(name, count, values.len() <= MOST_VALUES, "at most 101")?;
        let mut family = Self { cuts: Vec::new(), values, intercept };
        let mut totals = vec![0.0; family.values.len()];
        (0..all.rows()).for_each(|i| totals[family.place(all.targets()[i])] += all.weight(i));
        peers.sum(&mut [&mut totals])?;
        let cut =
            |k: usize| (totals[..k].iter().sum::<f64>() / totals[k..].iter().sum::<f64>()).ln();
        for k in 1..totals.len() {
            family.cuts.push(cut(k).max(family.cuts.last().map_or(f64::MIN, |last| last + 1e-9)));
        }
        Ok(family)
    }

    #[cfg(feature = "serde")]
    pub fn restore(numbers: &[f64]) -> Option<Self> {
        let (values, cuts) = numbers.split_at(numbers.len().div_ceil(2));
        let is_sound = [values, cuts].iter().all(|list| list.is_sorted_by(|a, b| a < b));
        (is_sound && !cuts.is_empty() && values.len() == cuts.len() + 1).then(|| Self {
            values: values.to_vec(),
            cuts: cuts.to_vec(),
            intercept: true,
        })
    }

    fn place(&self, y: f64) -> usize {
        self.values.partition_point(|&value| value < y).min(self.values.len() - 1)
    }

    fn between(&self, k: usize, weight: f64) -> Between {
        let low = k.checked_sub(1).map_or(f64::NEG_INFINITY, |k| self.cuts[k]);
        Between { low, high: self.cuts.get(k).copied().unwrap_or(f64::INFINITY), weight }
    }

    /// Each value with its chance.
    fn chances(&self, parts: &[Normal]) -> Vec<(f64, f64)> {
        let chances = self.values.iter().map(|&y| self.log_probability(parts, 1.0, y).exp());
        let chances: Vec<f64> = chances.collect();
        let total: f64 = chances.iter().sum();
        self.values.iter().zip(chances).map(|(&y, chance)| (y, chance / total)).collect()
    }
}

impl Likelihood for Ordinal {
    fn family(&self) -> Family {
        Family::Ordinal
    }

    fn discrete(&self) -> Option<&dyn Discrete> {
        Some(self)
    }

    fn first_site(&self, mark: &Mark) -> Site {
        let kernel = self.between(self.place(mark.target), mark.weight);
        let tilted = kernel.tilt(Marginal { mean: 0.0, variance: 1.0 }, 0.0);
        site_with(tilted.mean, tilted.slope, tilted.curvature)
    }

    /// Each cut has three scores: the sums of its slope, of that slope's square, and of its product
    /// with the next cut's.
    fn refit(&self, mark: &Mark, old: Site, cavity: Marginal, _: f64, scores: &mut [f64]) -> Refit {
        let k = self.place(mark.target);
        let kernel = self.between(k, mark.weight);
        let (constant, widening) = kernel.constant();
        let (refit, tilted) = kernel.propagate(constant, old, cavity);
        let (low, high) = (tilted.terms[0] - widening, tilted.terms[1] + widening);
        let terms = [(k.wrapping_sub(1), low, high), (k, high, 0.0)];
        for (cut, slope, next) in terms.into_iter().filter(|term| term.0 < self.cuts.len()) {
            let terms = [slope, slope * slope / mark.weight, slope * next / mark.weight];
            scores[3 * cut..].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        refit
    }

    fn scores(&self) -> usize {
        3 * self.cuts.len()
    }

    /// A step of scoring, shortened until no two cuts come much nearer.
    fn stepped(&self, scores: &[f64]) -> Option<Response> {
        let count = self.cuts.len();
        let information = Array2::from_shape_fn((count, count), |(a, b)| match a.abs_diff(b) {
            0 => scores[3 * a + 1] + 1.0,
            1 => scores[3 * a.min(b) + 2],
            _ => 0.0,
        });
        let root = linalg::inverse_cholesky(information.view())?;
        let mut step = root.dot(&Array1::from_shape_fn(count, |a| scores[3 * a])).dot(&root);
        if self.intercept {
            let weights = information.sum_axis(ndarray::Axis(0));
            step -= weights.dot(&step) / weights.sum();
        }
        let closing = |a: usize| 2.0 * (step[a - 1] - step[a]) / (self.cuts[a] - self.cuts[a - 1]);
        let shortening = (1..count).map(closing).fold(linalg::max_abs(&step).max(1.0), f64::max);
        let cuts = self.cuts.iter().zip(&step).map(|(cut, step)| cut + step / shortening).collect();
        Some(Arc::new(Self { cuts, ..self.clone() }))
    }

    fn traits(&self) -> Traits {
        Traits { values: self.values.clone(), cuts: self.cuts.clone(), ..Traits::default() }
    }

    #[cfg(feature = "serde")]
    fn numbers(&self) -> Vec<f64> {
        [&self.values[..], &self.cuts].concat()
    }
}

impl Discrete for Ordinal {
    fn center(&self) -> f64 {
        0.0
    }

    fn wide(&self) -> f64 {
        4.0
    }

    fn log_probability(&self, parts: &[Normal], _: f64, y: f64) -> f64 {
        let kernel = self.between(self.place(y), 1.0);
        (kernel.log_mass(parts) + kernel.constant().0).min(0.0)
    }

    fn mean(&self, parts: &[Normal], _: f64) -> f64 {
        self.chances(parts).iter().map(|(y, chance)| y * chance).sum()
    }

    fn variance(&self, parts: &[Normal], _: f64) -> f64 {
        let chances = self.chances(parts);
        let mean: f64 = chances.iter().map(|(y, chance)| y * chance).sum();
        chances.iter().map(|(y, chance)| (y - mean).powi(2) * chance).sum()
    }

    fn quantile(&self, parts: &[Normal], _: f64, probability: f64) -> f64 {
        let mut below = 0.0;
        let found = self.chances(parts).into_iter().find(|(_, chance)| {
            below += chance;
            below >= probability
        });
        found.map_or(self.values[self.cuts.len()], |(y, _)| y)
    }
}

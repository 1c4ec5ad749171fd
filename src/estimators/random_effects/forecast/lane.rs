//! A task's rows under one of the kinds that it may be of.

use ndarray::Array2;

use crate::error::Result;
use crate::estimators::random_effects::own::block::Block;
use crate::estimators::random_effects::own::filter::Filter;
use crate::estimators::random_effects::own::parameters::Parameters;
use crate::estimators::random_effects::own::path::Clock;
use crate::estimators::random_effects::own::solve::log_sum;
use crate::estimators::random_effects::own::spectral::Conditional;
use crate::estimators::random_effects::rows::{Site, scale_rows, with_targets};

#[derive(Clone)]
pub struct Lane {
    /// On all coefficients of a whole row.
    pub prior: Parameters,
    /// The logarithm of the kind's weight, and of all in the rows' likelihood but the block's.
    pub log_weight: f64,
    pub block: Block,
    pub filter: Option<Filter>,
}

/// A lane that is still likely, with the noise variances under which it is, and their probabilities.
#[derive(Clone)]
pub struct Component {
    pub lane: usize,
    pub conditional: Conditional,
    pub noises: Vec<(f64, f64)>,
    pub filter: Option<Filter>,
}

impl Lane {
    /// Takes in whole rows with their sites. With a path, none is before the last.
    pub fn absorb(&mut self, rows: &Array2<f64>, sites: &[Site], clock: Option<&Clock>) {
        if sites.is_empty() {
            return;
        }
        let mut rows = with_targets(rows.clone(), sites);
        let mut weights: Vec<f64> = sites.iter().map(|site| site.weight).collect();
        if let Some((filter, clock)) = self.filter.as_mut().zip(clock) {
            weights = filter.absorb(clock, &weights, &mut rows).precisions().collect();
        }
        scale_rows(&mut rows, weights.iter().map(|weight| weight.sqrt()));
        self.log_weight += log_sum(weights.into_iter()) / 2.0;
        self.block = self.block.extended(rows);
    }
}

/// The lanes and noises that are not `negligible` beside the likeliest. There are none if all are impossible.
pub fn weigh(
    lanes: &[Lane],
    (noises, shares): (&[f64], &[f64]),
    negligible: f64,
) -> Result<Vec<Component>> {
    let conditionals =
        Conditional::of_each(&Vec::from_iter(lanes.iter().map(|lane| (&lane.block, &lane.prior))))?;
    let mut weights = Vec::with_capacity(lanes.len() * noises.len());
    for (lane, conditional) in lanes.iter().zip(&conditionals) {
        let own = |(&noise, share): (&f64, &f64)| {
            lane.log_weight + share.ln() + conditional.log_likelihood(noise)
        };
        weights.extend(noises.iter().zip(shares).map(own));
    }
    if !crate::linalg::normalize_log_weights(&mut weights).is_finite() {
        return Ok(Vec::new());
    }
    let least = negligible * crate::linalg::max_abs(&weights);
    let total: f64 = weights.iter().filter(|&&weight| weight >= least).sum();
    let component = |(lane, (conditional, weights)): (usize, (Conditional, &[f64]))| {
        let likely = noises.iter().zip(weights).filter(|(_, weight)| **weight >= least);
        let noises: Vec<_> = likely.map(|(&noise, weight)| (noise, weight / total)).collect();
        (!noises.is_empty()).then(|| Component {
            lane,
            conditional,
            noises,
            filter: lanes[lane].filter.clone(),
        })
    };
    Ok(conditionals
        .into_iter()
        .zip(weights.chunks(noises.len()))
        .enumerate()
        .filter_map(component)
        .collect())
}

/// The place of the likeliest component, and its likeliest noise.
pub fn likeliest(components: &[Component]) -> (usize, f64) {
    let all = components
        .iter()
        .enumerate()
        .flat_map(|(k, each)| each.noises.iter().map(move |&(noise, weight)| (k, noise, weight)));
    all.reduce(|best, next| if next.2 > best.2 { next } else { best })
        .map_or((0, 1.0), |best| (best.0, best.1))
}

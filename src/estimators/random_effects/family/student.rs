//! The predictor plus noise from Student's t.
//!
//! That is not log-concave, so expectation propagation could give it negative sites. But it is a
//! mixture of normals over their precision, and a site's weight is that precision's mean.

use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use libm::lgamma;

use super::mixture;
use super::traits::{Likelihood, Refit, Response, Traits};
use crate::data::{Family, Tasks};
use crate::error::Result;
use crate::estimators::random_effects::rows::{Marginal, Mark, Site};
use crate::shards::Peers;

/// The t keeps a variance, and is normal for all purposes at the upper end.
const FREEDOMS: [f64; 2] = [2.5, 100.0];

#[derive(Clone, Copy, Debug)]
pub struct Student {
    freedom: f64,
    least_freedom: f64,
}

impl Student {
    /// If a share f of the targets are tied, the likeliest scale is 0 on fewer than f / (1 - f)
    /// degrees of freedom. So they stay well above that.
    pub fn start(tasks: &Tasks, peers: Peers<'_>) -> Result<Self> {
        const CLEARANCE: f64 = 4.0;
        let mut counts = [0.0; 2];
        for task in tasks.iter() {
            let mut targets = task.targets().to_vec();
            targets.sort_by(f64::total_cmp);
            let tied = targets.chunk_by(|a, b| a == b).map(<[f64]>::len).max().unwrap_or(1);
            counts = [counts[0] + (tied - 1) as f64, counts[1] + (targets.len() - tied) as f64];
        }
        let [tied, others] = peers.totals(counts)?;
        let least_freedom = (CLEARANCE * tied / others.max(1.0)).clamp(FREEDOMS[0], FREEDOMS[1]);
        Ok(Self { freedom: least_freedom.max(4.0), least_freedom })
    }

    #[cfg(feature = "serde")]
    pub fn restore(numbers: &[f64]) -> Option<Self> {
        let &[freedom] = numbers else { return None };
        (2.0..=2.0 * FREEDOMS[1]).contains(&freedom).then_some(Self { freedom, least_freedom: 2.0 })
    }
}

/// The log density at a point with this square.
fn log_density(freedom: f64, square: f64) -> f64 {
    let half = (freedom + 1.0) / 2.0;
    lgamma(half)
        - lgamma(freedom / 2.0)
        - (freedom * PI).ln() / 2.0
        - half * (square / freedom).ln_1p()
}

impl Likelihood for Student {
    fn family(&self) -> Family {
        Family::Robust
    }

    fn has_heavy_tails(&self) -> bool {
        true
    }

    /// A target thousands of units out would swamp the first fit, and leave nothing to judge it by.
    fn first_site(&self, mark: &Mark) -> Site {
        Site { target: mark.target, weight: mark.weight / (1.0 + (mark.target / 1e3).powi(2)) }
    }

    fn refit(
        &self,
        mark: &Mark,
        old: Site,
        cavity: Marginal,
        noise: f64,
        scores: &mut [f64],
    ) -> Refit {
        const STEP: f64 = 1e-4;
        let kept = (1.0 + cavity.variance * old.weight / noise).recip();
        let misfit = kept * (kept * (mark.target - cavity.mean).powi(2) + cavity.variance);
        let (freedom, square) = (self.freedom, mark.weight * misfit / noise);
        let (own, here) = (old.weight / mark.weight, log_density(freedom, square));
        let score = (log_density(freedom * (1.0 - STEP), square) - here) / STEP;
        (scores[0], scores[1]) = (scores[0] + score, scores[1] + score * score);
        let weight = mark.weight * (freedom + 1.0) / (freedom + square);
        (Site { target: mark.target, weight }, here + ((TAU / own).ln() + own * square) / 2.0)
    }

    fn scores(&self) -> usize {
        2
    }

    fn stepped(&self, scores: &[f64]) -> Option<Response> {
        let factor = (1.0 + scores[0] / scores[1]).clamp(0.1, 3.0);
        let freedom = (self.freedom / factor).clamp(self.least_freedom, FREEDOMS[1]);
        freedom.is_finite().then(|| Arc::new(Self { freedom, ..*self }) as Response)
    }

    fn efficiencies(&self) -> [f64; 2] {
        [self.freedom + 1.0, self.freedom].map(|top| top / (self.freedom + 3.0))
    }

    /// They have to reach far outliers.
    fn noise_parts(&self) -> Vec<(f64, f64)> {
        mixture::student(self.freedom, 1e-12)
    }

    fn traits(&self) -> Traits {
        Traits { degrees_of_freedom: Some(self.freedom), ..Traits::default() }
    }

    #[cfg(feature = "serde")]
    fn numbers(&self) -> Vec<f64> {
        vec![self.freedom]
    }
}

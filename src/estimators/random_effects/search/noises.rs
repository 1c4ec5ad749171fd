//! Each task's own *scale*: its factor on the noise variance while it trains.

use super::climb::Climber;
use super::plan::Plan;
use super::rounds::Effort;
use super::sweep::Depth;
use super::training::Training;
use super::tuning::{QUIETEST, SIZE_BY_CHANCE, UNEVEN_NOISES};
use crate::error::Result;
use crate::estimators::random_effects::own::sites::shrunk_scale;
use crate::estimators::random_effects::shared::solve::Solved;

impl Training<'_> {
    pub fn scatters(solved: &Solved<'_>) -> Vec<[f64; 2]> {
        solved.map(200, |local| local.own.scatters(&local.residuals())).concat()
    }

    /// From each task's scatter under its present scale. Their logarithms are shrunk
    /// toward their mean, as far as chance explains their spread. Returns the exponential of that mean, and
    /// the variance that is left.
    pub fn set_scales(&mut self, scatters: &[[f64; 2]]) -> Result<[f64; 2]> {
        let (efficiency, mut sums) = (self.family.efficiencies()[1], [0.0; 5]);
        for (state, &[squares, freedom]) in
            self.states.iter().zip(scatters).filter(|of| of.1[1] > 2.0 && !of.0.is_tied)
        {
            let own = (state.scale * squares / freedom).clamp(1e-12, 1e30).ln() + 1.0 / freedom;
            let terms = [
                1.0,
                own,
                own * own,
                2.0 / (efficiency * (freedom - 1.0)),
                state.scale * squares / freedom,
            ];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        let sums = self.peers.totals(sums)?;
        let [_, mean, square, chance, plain] = sums.map(|sum| sum / sums[0].max(1.0));
        // One very loud task hardly shows in the logarithms, but lifts the plain mean far above theirs.
        let spread = (square - mean * mean - chance).max(2.0 * (plain.ln() - mean) - 1.0).max(0.0);
        for (state, &scatter) in self.states.iter_mut().zip(scatters) {
            state.scale = if state.is_tied {
                1.0
            } else {
                shrunk_scale(state.scale / mean.exp(), scatter, efficiency, spread)
            };
        }
        // Where sizes differ, small tasks need their true weights, or shared effects would swamp them.
        if self.peers.largest(self.states.iter().fold(0.0, |most, state| state.size.max(most)))?
            == 1.0
        {
            let scales = self.lift_scales(self.states.iter().map(|state| state.scale).collect())?;
            self.states.iter_mut().zip(scales).for_each(|(state, scale)| state.scale = scale);
        }
        Ok([mean.exp(), spread])
    }

    /// Tasks that are all but noiseless would decide the fit, and gain the least by it. So none counts as
    /// much quieter, for its size, than they are on average. The loudest few are left out of that.
    pub fn lift_scales(&self, scales: Vec<f64>) -> Result<Vec<f64>> {
        const COUNTED: f64 = 0.95;
        let mut shares = Vec::from_iter(
            scales
                .iter()
                .zip(&self.states)
                .filter(|of| of.1.size > 0.0)
                .map(|(scale, state)| scale / state.size),
        );
        shares.sort_unstable_by(f64::total_cmp);
        let [count] = self.peers.totals([shares.len() as f64])?;
        if count == 0.0 {
            return Ok(scales);
        }
        let most = self.peers.quantiles(&shares, &[COUNTED.min(1.0 - 1.5 / count).max(0.0)])?[0];
        let least = QUIETEST
            * self.peers.totals([shares.iter().map(|share| share.min(most)).sum()])?[0]
            / count;
        Ok(scales
            .iter()
            .zip(&self.states)
            .map(|(scale, state)| scale.max(least * state.size))
            .collect())
    }

    /// A task's size is the variance of its targets. Their logarithms are shrunk by as much as chance makes
    /// them differ.
    pub fn measure_sizes(&mut self) -> Result<()> {
        let log_variance = |k: usize| {
            let sites = self.sites(&[k], &self.rows(&[k]));
            let mean = |of: &dyn Fn(f64) -> f64| {
                sites.iter().map(|site| site.weight * of(site.target)).sum::<f64>()
                    / sites.iter().map(|site| site.weight).sum::<f64>()
            };
            let center = mean(&|target| target);
            (sites.len() > 2 && !self.states[k].is_tied)
                .then(|| mean(&|target| (target - center).powi(2)).max(1e-100).ln())
        };
        let logs = Vec::from_iter((0..self.members.len()).map(log_variance));
        let sums = self.peers.totals(
            logs.iter()
                .flatten()
                .fold([0.0; 3], |sums, x| [sums[0] + 1.0, sums[1] + x, sums[2] + x * x]),
        )?;
        let [_, mean, square] = sums.map(|sum| sum / sums[0].max(1.0));
        let kept = 1.0 - SIZE_BY_CHANCE / (square - mean * mean).max(SIZE_BY_CHANCE);
        self.states.iter_mut().zip(logs).for_each(|(state, own)| {
            state.size = own.map_or(0.0, |own| (kept * (own - mean)).exp())
        });
        Ok(())
    }

    /// Under one noise for all, a few loud tasks would choose the terms and the scale. So where tasks clearly
    /// differ in their noise, each gets its own.
    pub fn look_at_noises(&mut self, plan: &Plan<'_>, climber: &mut Climber<'_, '_>) -> Result<()> {
        if !self.is_started {
            self.settle(plan.simple(), Effort::Adapting, climber)?;
        }
        let mut uneven = Self { is_uneven: true, ..self.clone() };
        if uneven.has_own_scales() && !self.has_own_scales() {
            uneven.measure_sizes()?;
            let scatters = Self::scatters(&uneven.solve(plan.simple(), Depth::Round, None)?);
            let [factor, spread] = uneven.set_scales(&scatters)?;
            if spread > UNEVEN_NOISES {
                uneven.parameters.noise *= factor;
                uneven.settle(plan.simple(), Effort::Adapting, climber)?;
                *self = uneven;
            }
        }
        Ok(())
    }

    /// Goes back to one noise for all.
    pub fn even_out(&mut self, plan: &Plan<'_>, climber: &mut Climber<'_, '_>) -> Result<()> {
        if std::mem::take(&mut self.is_uneven) {
            self.states.iter_mut().for_each(|state| state.scale = 1.0);
            self.settle(plan.simple(), Effort::Adapting, climber)?;
        }
        Ok(())
    }
}

//! The training rows, with the parts that make them Gaussian.

use std::sync::Arc;

use super::cells::{Cells, Joint};
use super::crossing::Crossing;
use super::drift::{Drift, Filter};
use super::level_sums::LevelSums;
use super::response::{RATE_POWER, Response, Stride};
use crate::data::{Family, Tasks};
use crate::error::{Result, ensure};
use crate::estimators::random_effects::data::design::{Axes, Design, GaussianRows};
use crate::estimators::random_effects::data::scaling::Scaling;
use crate::estimators::random_effects::data::shards::Peers;
use crate::estimators::random_effects::data::task_rows::{Mark, Site, TaskRows, weigh};
use crate::estimators::random_effects::model::marginals::Predictors;
use crate::estimators::random_effects::model::parameters::{Parameters, Penalty, Root};
use crate::linalg::kernels::{flat, flat_mut};
use crate::linalg::parallel;

pub struct Working<'a> {
    pub tasks: &'a Tasks,
    /// The user's number of each of the design's tasks.
    pub order: Vec<usize>,
    pub peers: Peers<'a>,
    pub scaling: Scaling,
    pub axes: Option<Arc<Axes>>,
    pub response: Response,
    pub crossing: Option<Crossing>,
    pub drift: Option<Drift>,
    pub stride: Stride,
    /// Each task's sites, once they differ from the first.
    sites: Vec<Vec<Site>>,
}

/// What a sweep finds in one task.
struct Swept {
    sites: Vec<Site>,
    /// With a second factor: [`Joint::fitted`] and [`Joint::messages`].
    fitted: Vec<f64>,
    messages: Vec<Site>,
    /// The sums of the rows' corrections, of their scores, and of those scores' squares.
    sums: [f64; 3],
}

/// The family's start, from the sums of all workers' targets.
pub fn first_response(
    tasks: &Tasks,
    family: Family,
    intercept: bool,
    peers: Peers<'_>,
) -> Result<Response> {
    let (all, mut sums) = (tasks.pooled(), [0.0; 4]);
    let x = all.batch();
    tasks.check(family)?;
    for (i, y) in all.targets().iter().enumerate().filter(|_| family.is_discrete()) {
        let size = x.roles.size(i);
        sums.iter_mut()
            .zip([
                *y,
                size,
                y * y,
                (y / size.max(f64::MIN_POSITIVE)).powi(RATE_POWER) / all.weight(i),
            ])
            .for_each(|(sum, term)| *sum += all.weight(i) * term);
    }
    Ok(Response::start(family, peers.totals(sums)?, intercept))
}

impl<'a> Working<'a> {
    pub fn new(
        tasks: &'a Tasks,
        order: Vec<usize>,
        scaling: Scaling,
        response: Response,
        peers: Peers<'a>,
    ) -> Self {
        Self {
            tasks,
            order,
            peers,
            scaling,
            axes: None,
            response,
            crossing: None,
            drift: None,
            stride: Stride::WHOLE,
            sites: Vec::new(),
        }
    }

    /// Whether a [`sweep`](Self::sweep) changes the rows.
    pub fn is_refitted(&self) -> bool {
        self.response.has_sites() || self.crossing.is_some()
    }

    pub fn rows(&self, k: usize) -> TaskRows {
        let task = self.tasks.task(self.order[k]);
        TaskRows::of_dense(&self.scaling, self.response.family, task.batch(), task.targets())
    }

    fn sites(&self, k: usize, marks: &[Mark]) -> Vec<Site> {
        let first = || marks.iter().map(|mark| self.response.first_site(mark)).collect();
        self.sites.get(k).map_or_else(first, Vec::clone)
    }

    fn cells(&self, k: usize, sites: &[Site]) -> Option<Cells<'_>> {
        let j = self.order[k];
        self.crossing.as_ref().map(|crossing| crossing.cells(j, self.tasks.range(j), sites))
    }

    fn gaussian(&self, k: usize, mut rows: TaskRows) -> GaussianRows {
        let width = rows.features.ncols();
        if let Some(drift) = self.drift {
            let (rows, log_weight) = Filter::new(drift, width).whiten(rows.in_time_order());
            return GaussianRows { rows, log_weight };
        }
        let mut sites = self.sites(k, &rows.marks);
        let weighted = sites.iter().filter(|site| site.weight != 1.0);
        let mut log_weight = weighted.map(|site| site.weight.ln()).sum();
        if let Some(cells) = self.cells(k, &sites) {
            cells.whiten(flat_mut(&mut rows.features), width);
            (sites, log_weight) = (cells.own_sites(&sites), log_weight + cells.log_weight());
        }
        GaussianRows { rows: weigh(rows.features, sites), log_weight }
    }

    /// The Gaussian rows as they now are; see [`Design::new`].
    pub fn design(&self, rotate: bool) -> Result<Design<'a>> {
        self.design_of_past(rotate, 0)
    }

    /// The same without each task's latest rows: `ahead` of them, but at most a third, and all
    /// others of their times. Only Gaussian targets may lose any.
    pub fn design_of_past(&self, rotate: bool, ahead: usize) -> Result<Design<'a>> {
        let size = |&j: &usize| {
            let task = self.tasks.task(j);
            let latest = ahead.min(task.rows() / 3);
            let Some(mut times) = task.times().filter(|_| latest > 0).map(|times| times.to_vec())
            else {
                return task.rows();
            };
            times.sort_by(f64::total_cmp);
            let earlier = times.partition_point(|&time| time < times[task.rows() - latest]);
            if earlier > 0 { earlier } else { task.rows() }
        };
        let sizes: Vec<usize> = self.order.iter().map(size).collect();
        let rows_of = |k: usize| {
            let mut rows = self.rows(k);
            if ahead > 0 {
                rows = rows.in_time_order();
                rows.truncate(sizes[k]);
            }
            self.gaussian(k, rows)
        };
        let mut design = Design::new(&self.scaling, &sizes, &rows_of, rotate, self.peers)?;
        design.axes = self.axes.clone();
        Ok(design)
    }

    fn sweep_task(&self, k: usize, parameters: &Parameters, root: &Root) -> Swept {
        let rows = self.rows(k);
        let mut sites = self.sites(k, &rows.marks);
        let (prior, noise) =
            (Predictors::new(&rows.features, &parameters.mean, root), parameters.noise);
        let Joint { predictors, fitted, messages } = match self.cells(k, &sites) {
            Some(cells) => cells.joint(&prior, &sites, noise),
            None => {
                Joint { predictors: prior.given(&sites, noise).marginals(), ..Joint::default() }
            }
        };
        let mut sums = [0.0; 3];
        for ((site, mark), predictor) in sites.iter_mut().zip(&rows.marks).zip(predictors) {
            let refit = self.response.refit(mark, *site, predictor, noise);
            sums = [
                sums[0] + refit.correction,
                sums[1] + refit.score,
                sums[2] + refit.score * refit.score,
            ];
            *site = self.stride.step(*site, refit.site);
        }
        Swept { sites, fitted, messages, sums }
    }

    fn level_sums(
        &self,
        levels: usize,
        swept: &[Swept],
        noise: f64,
        penalty: Penalty,
    ) -> Result<LevelSums> {
        LevelSums::of((levels, self.tasks.rows()), (&self.scaling, penalty), |add| {
            for (k, task) in swept.iter().enumerate() {
                let rows = self.rows(k);
                for (i, z) in flat(&rows.features).chunks_exact(rows.features.ncols()).enumerate() {
                    let Site { target, weight } = task.sites[i];
                    let residual = Site { target: target - task.fitted[i], weight: weight / noise };
                    add((rows.marks[i].level, z, residual));
                }
            }
        })
    }

    /// The derivative of what [`sweep`](Self::sweep) returns, in the logarithm of the noise.
    pub fn noise_score(&self, noise: f64) -> f64 {
        self.crossing.as_ref().map_or(0.0, |crossing| crossing.noise_score(noise))
    }

    /// Refits the sites, the tail and the second factor under these parameters, whose mean may move
    /// too. Returns what must be added to the Gaussian log-likelihood of the rows *as they were* to
    /// give the whole model's.
    pub fn sweep(&mut self, parameters: &mut Parameters, penalty: Penalty) -> Result<f64> {
        let (root, p) = (Root::of(parameters), parameters.mean.len());
        let pieces = parallel::pieces_for(self.tasks.rows() * (p + 400));
        let swept =
            parallel::map(self.order.len(), pieces, |k| self.sweep_task(k, parameters, &root));
        let sums = [0, 1, 2].map(|i| swept.iter().map(|task| task.sums[i]).sum());
        let [mut correction, score, squares] = self.peers.totals(sums)?;
        ensure::finite("the likelihood of a target is not finite", &[correction, squares])?;
        self.response.step_tail([score, squares]);
        if let Some(mut crossing) = self.crossing.take() {
            correction += crossing.correction(parameters.noise);
            let sums =
                self.level_sums(crossing.level_count(), &swept, parameters.noise, penalty)?;
            let messages = self.order.iter().zip(&swept).map(|(&j, task)| (j, &task.messages[..]));
            crossing.refit(messages, sums, &mut parameters.mean, parameters.noise)?;
            self.crossing = Some(crossing);
        }
        if self.response.has_sites() {
            self.sites = swept.into_iter().map(|task| task.sites).collect();
        }
        Ok(correction)
    }
}

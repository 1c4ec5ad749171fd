//! One pass over the rows: the shared posterior, and then a step on all that is not climbed.

use ndarray::{Array1, Array2, Axis, s};

use super::training::Training;
use crate::error::{Result, ensure};
use crate::estimators::random_effects::evidence::allowance::Allowance;
use crate::estimators::random_effects::evidence::compressed::Compressed;
use crate::estimators::random_effects::own::parameters::{Root, Shape, Spread};
use crate::estimators::random_effects::own::sites::{Rules, Tally};
use crate::estimators::random_effects::own::solve::Own;
use crate::estimators::random_effects::rows::{Marginal, TaskRows};
use crate::estimators::random_effects::shared::dense::Block;

use crate::estimators::random_effects::shared::levels::Levels;
use crate::estimators::random_effects::shared::local::Local;
use crate::estimators::random_effects::shared::solve::{Locals, Priors, Solved};
use crate::linalg::kernels::{self, flat, flat_mut};
use crate::linalg::{parallel, scale_short};

/// How much of the shared posterior a solve is to give.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// What a round needs.
    Round,
    /// The errors of all means too.
    Errors,
}

pub struct Swept {
    /// What the rounds minimise, and the negative log-likelihood, as the sweep found them.
    pub objective: f64,
    pub loss: f64,
    pub allowance: Option<Allowance>,
    /// The most by which the logarithm of a grouping's variance rose.
    pub rise: f64,
}

/// Some columns of a matrix.
fn columns(rows: &Array2<f64>, chosen: &[usize]) -> Array2<f64> {
    let mut entries = Vec::with_capacity(rows.nrows() * chosen.len());
    flat(rows)
        .chunks_exact(rows.ncols())
        .for_each(|row| entries.extend(chosen.iter().map(|&j| row[j])));
    Array2::from_shape_vec((rows.nrows(), chosen.len()), entries).expect("whole rows")
}

impl<'a> Training<'a> {
    fn has_shared_errors(&self) -> bool {
        self.is_restricted
            || self.levels.is_some()
            || !self.design.bases.is_empty()
            || !self.rare.is_empty()
    }

    /// The coefficients that vary between tasks, or of wide rows the intercept alone.
    pub fn watched(&self, shape: Shape) -> Vec<usize> {
        let scaling = &self.design.scaling;
        let count = if self.axes.is_some() { scaling.offset() } else { scaling.coefficients() };
        let can_vary = shape.rank > 0 || shape.spread != Spread::None;
        (0..count).filter(|&j| can_vary && scaling.varies[j] > 0.0).collect()
    }

    /// The compressed rows, if they are these rows for good, and are quicker to read.
    fn shortened<'c>(&self, compressed: Option<&'c Compressed<'a>>) -> Option<&'c Compressed<'a>> {
        compressed.filter(|rows| rows.is_much_shorter && self.has_fixed_rows())
    }

    /// Some tasks, with their columns from `first` on. A task with a path must be alone.
    fn local(
        &self,
        tasks: Vec<usize>,
        (first, watched): (usize, &[usize]),
        (root, present): (&Root, &[f64]),
        compressed: Option<&Compressed<'_>>,
    ) -> Local {
        let (p, noise) =
            (self.design.own(), |k: usize| self.parameters.noise * self.states[k].scale);
        let mut sizes = Vec::from_iter(self.spans(&tasks).map(|of| of.1.len()));
        let (mut whole, own, (incidence, marks, sites)) = match compressed {
            Some(compressed) => {
                let (whole, noise) = (compressed.stacked(&tasks), self.parameters.noise);
                let lost = sizes.iter().sum::<usize>() - whole.nrows();
                sizes.iter_mut().for_each(|size| *size = whole.ncols().min(*size));
                let mut own = Own::of_tasks(
                    (whole.slice(s![.., ..p]), root),
                    &sizes,
                    vec![noise.recip(); whole.nrows()],
                );
                own.log_determinant += lost as f64 * noise.ln();
                (whole, own, Default::default())
            }
            None => {
                let rows = self.rows(&tasks);
                let incidence = self.levels.as_ref().map(|levels| levels.incidence(&tasks, &rows));
                let (sites, TaskRows { features, marks, .. }) = (self.sites(&tasks, &rows), rows);
                let whole = self.whole(&tasks, features, &sites, self.coefficients.len());
                let (z, mut weights) = (
                    (whole.slice(s![.., ..p]), root),
                    Vec::from_iter(sites.iter().map(|site| site.weight)),
                );
                let own = if let Some(path) = &self.path {
                    let (path, times) = (
                        path.stretched(self.states[tasks[0]].stretch),
                        &mut marks.iter().map(|mark| mark.time),
                    );
                    Own::new(z, (weights, noise(tasks[0])), Some((path, times)))
                } else {
                    self.spans(&tasks)
                        .for_each(|(k, span)| scale_short(&mut weights[span], noise(k).recip()));
                    Own::of_tasks(z, &sizes, weights)
                };
                (whole, own, (incidence.unwrap_or_default(), marks, sites))
            }
        };
        let (mut residuals, width) = (vec![0.0; whole.nrows()], whole.ncols());
        kernels::dots(&mut residuals, flat(&whole), present);
        let rows = flat_mut(&mut whole).chunks_exact_mut(width).zip(residuals);
        rows.for_each(|(row, own)| row[width - 1] = -own);
        let z = columns(&whole, watched);
        let x = if first == 0 { whole } else { columns(&whole, &Vec::from_iter(first..width)) };
        let (pathless, whitened) = (own.without_path(incidence.slots.len()), Array2::zeros((0, 0)));
        Local { tasks, marks, sites, own, pathless, x, whitened, z, incidence }
    }

    /// All tasks, in runs.
    fn locals<'c>(
        &self,
        (first, watched): (usize, Vec<usize>),
        present: Vec<f64>,
        compressed: Option<&'c Compressed<'a>>,
    ) -> Locals<'c>
    where
        'a: 'c,
    {
        /// Fixed rows of more entries than this are not held once more.
        const MOST_HELD: usize = 1 << 21;
        let runs = self.batches(if self.path.is_some() { 1 } else { self.rows_together() });
        let (count, entries, root) =
            (runs.len(), self.row_count() * present.len(), Root::of(&self.parameters));
        let pieces = parallel::pieces_for((entries + 16 * self.row_count()) * (root.len() + 4));
        let make = move |of: &Self, run: usize| {
            of.local(runs[run].clone().collect(), (first, &watched), (&root, &present), compressed)
        };
        if self.has_fixed_rows() && entries > MOST_HELD {
            let frozen = self.clone();
            return Locals::Remade(count, Box::new(move |run| make(&frozen, run)));
        }
        Locals::Held(parallel::map(count, pieces, |run| make(self, run)))
    }

    /// Moves the mean, the bases' coefficients and the levels to their posterior means, and fits the
    /// blocks' variances. The mean of wide rows is left to the climb.
    pub fn solve<'c>(
        &mut self,
        shape: Shape,
        depth: Depth,
        compressed: Option<&'c Compressed<'a>>,
    ) -> Result<Solved<'c>>
    where
        'a: 'c,
    {
        /// A block's variance over the noise's: one that stands for 0, that of a category with rare
        /// levels, under which its full ones are hardly shrunk, and one that is as good as flat.
        const VARIANCES: [f64; 3] = [1e-9, 0.05, 1e12];
        let (p, noise, compressed) =
            (self.design.own(), self.parameters.noise, self.shortened(compressed));
        let is_needed = depth == Depth::Errors || self.has_shared_errors();
        let first =
            if depth == Depth::Errors || (is_needed && self.axes.is_none()) { 0 } else { p };
        let watched = if is_needed { self.watched(shape) } else { Vec::new() };
        let present = [flat(&self.parameters.mean), flat(&self.coefficients), &[-1.0]].concat();
        let sizes = [self.row_count(), watched.len()];
        let locals = self.locals((first, watched), present.clone(), compressed);

        let block = |columns: std::ops::Range<usize>, variance: f64, least: f64| {
            let bounds = [least * noise, (VARIANCES[2] * noise).max(1e3)];
            Block {
                columns: columns.start - first..columns.end - first,
                variance: variance.max(bounds[0]),
                bounds,
            }
        };
        let bases = self.design.blocks().zip(&self.variances);
        let bases = bases
            .map(|((_, of), &variance)| block(p + of.start..p + of.end, variance, VARIANCES[0]));
        let rare = self
            .rare
            .iter()
            .filter(|_| first == 0)
            .map(|(of, variance)| block(of.clone(), *variance, VARIANCES[1]));
        let ridge = self.design.scaling.slopes() * shape.penalty.mean + self.ridge();
        let priors = Priors {
            present: present[first..present.len() - 1].to_vec().into(),
            mean: (first..p).filter(|&j| self.design.scaling.has_mean[j] > 0.0).collect(),
            ridge: ridge
                .iter()
                .copied()
                .chain(self.coefficients.iter().map(|_| 0.0))
                .skip(first)
                .collect(),
            blocks: bases.chain(rare).collect(),
            is_restricted: self.is_restricted,
        };
        let solved = Solved::new((locals, sizes), priors, self.levels.as_mut(), self.peers)?;
        let all = self.parameters.mean.iter_mut().chain(&mut self.coefficients).skip(first);
        all.zip(&solved.dense.step).for_each(|(own, step)| *own += step);
        let variances =
            self.variances.iter_mut().chain(self.rare.iter_mut().map(|rare| &mut rare.1));
        variances.zip(&solved.priors.blocks).for_each(|(own, block)| *own = block.variance);
        Ok(solved)
    }

    /// What turns a solve's value into the negative log-likelihood of the sites in the user's units.
    pub fn constant(&self, compressed: Option<&Compressed<'a>>) -> Result<f64> {
        if let Some(compressed) = self.shortened(compressed) {
            return Ok(compressed.constant);
        }
        let per_row = std::f64::consts::TAU.ln() / 2.0 + self.design.scaling.y_unit.ln();
        Ok(self.peers.totals([self.row_count() as f64 * per_row])?[0])
    }

    /// With `adapts`, wild rows are looked for anew.
    pub fn rules(&self, k: usize, adapts: bool) -> Rules<'_> {
        let is_refitted = !self.family.is_exact() || self.path.is_some();
        Rules {
            family: &*self.family,
            noise: self.parameters.noise,
            scale: self.states[k].scale,
            stride: self.stride,
            doubts: adapts && self.is_careful && is_refitted && !self.family.has_heavy_tails(),
            is_in_order: self.path.is_some(),
        }
    }

    /// The posterior of the predictors in some tasks' rows.
    pub fn predictors(&self, local: &Local, solved: &Solved<'_>) -> Vec<Marginal> {
        local.marginals(&solved.padded, self.levels.as_ref().map(Levels::errors))
    }

    /// Refits the sites and the family, and with `adapts` the wild rows and the tasks' scales. Returns
    /// the rows' log-likelihood, less that of the sites as they were.
    fn refit_rows(&mut self, solved: &Solved<'_>, adapts: bool) -> Result<f64> {
        let scales = adapts && self.has_own_scales();
        if self.family.is_exact() && !(adapts && self.is_careful && self.path.is_some()) {
            if scales {
                self.set_scales(&Self::scatters(solved))?;
            }
            return Ok(0.0);
        }
        let refit = |local: &Local| {
            let (predictors, mut tally) =
                (self.predictors(local, solved), Tally::new(&*self.family));
            let of_task = |(k, span): (usize, std::ops::Range<usize>)| {
                let marks = &local.marks[span.clone()];
                let mut standings = Vec::from_iter(self.standings(k, marks));
                self.rules(k, adapts).refit(marks, &mut standings, &predictors[span], &mut tally);
                standings
            };
            (Vec::from_iter(self.spans(&local.tasks).map(of_task)), tally)
        };
        let found = solved.map(400, refit);
        let Tally { correction, mut scores, .. } = Tally::new(&*self.family);
        let mut correction = [found.iter().fold(correction, |sum, task| sum + task.1.correction)];
        found.iter().for_each(|task| {
            scores.iter_mut().zip(&task.1.scores).for_each(|(sum, own)| *sum += own)
        });
        self.peers.sum(&mut [&mut correction, &mut scores])?;
        ensure::finite(
            "the likelihood of a target is not finite",
            correction.iter().chain(&scores),
        )?;
        if scales {
            self.set_scales(&Self::scatters(solved))?;
        }
        self.family = self.family.stepped(&scores).unwrap_or_else(|| self.family.clone());
        let standings = found.into_iter().flat_map(|run| run.0);
        self.states.iter_mut().zip(standings).for_each(|(state, own)| state.standings = own);
        Ok(correction[0])
    }

    /// Each gap's variance, for a task of the population.
    pub fn refit_gaps(&mut self) {
        let root = Root::of(&self.parameters);
        let square = |z: &[f64]| {
            kernels::dot(z, flat(&self.parameters.mean)).powi(2) + kernels::square(&root.times(z))
        };
        for (&feature, variance) in &mut self.gaps {
            *variance = self.design.gap_variance(feature, &square, &self.coefficients);
        }
    }

    pub fn sweep(
        &mut self,
        shape: Shape,
        adapts: bool,
        compressed: Option<&Compressed<'a>>,
    ) -> Result<Swept> {
        let solved = self.solve(shape, Depth::Round, compressed)?;
        let mut allowance = None;
        if self.has_shared_errors() {
            let (watched, levels) = (self.watched(shape), self.levels.as_ref());
            let errors = solved.errors(levels, self.peers)?;
            let counts = (
                solved.used(solved.root(), levels),
                self.peers.totals([self.row_count() as f64])?[0],
            );
            allowance = Some(Allowance::new(watched, errors, counts, &self.parameters)?);
        }
        let priors = self.unsolved_priors(shape, &solved);
        let rest = self.constant(compressed)? - self.refit_rows(&solved, adapts)?;
        let noise = self.parameters.noise;
        let rise =
            self.levels.as_mut().map_or(Ok(0.0), |levels| levels.refit(solved.root(), noise))?;
        self.refit_gaps();
        Ok(Swept {
            objective: solved.objective() + priors + rest,
            loss: solved.value() + rest,
            allowance,
            rise,
        })
    }

    /// The penalties that a solve leaves out: on the covariance, and on a mean that it did not solve for.
    pub fn unsolved_priors(&self, shape: Shape, solved: &Solved<'_>) -> f64 {
        let (scaling, at) = (&self.design.scaling, &self.parameters);
        let ridge: Array1<f64> = scaling.slopes() * shape.penalty.mean + self.ridge();
        let of_mean = if solved.priors.present.len() > self.coefficients.len() {
            0.0
        } else {
            ridge.dot(&at.mean.pow2())
        };
        let of_factor = at.factor.pow2().sum_axis(Axis(0)).dot(&shape.penalty.on_factor(scaling));
        (of_mean + of_factor + shape.penalty.weak * at.spread.sum()) / 2.0
            + shape.on_noise(at.noise)[0]
    }
}

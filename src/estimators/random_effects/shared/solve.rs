//! One solve for everything that is shared.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, s};

use super::dense::{Block, Dense};
use super::levels::Levels;
use super::local::{Local, take_step};
use crate::error::{Result, ensure};

use crate::linalg::kernels::{flat, flat_mut};
use crate::linalg::{self, GramBuffer, parallel, product};
use crate::shards::Peers;

/// The dense columns' priors; see [`Dense::new`].
pub struct Priors {
    pub present: Array1<f64>,
    pub mean: Vec<usize>,
    pub ridge: Array1<f64>,
    pub blocks: Vec<Block>,
    pub is_restricted: bool,
}

/// All tasks, in runs.
pub enum Locals<'a> {
    Held(Vec<Local>),
    /// So many runs, which have no levels and are made whenever they are needed.
    Remade(usize, Box<dyn Fn(usize) -> Local + Sync + 'a>),
}

impl Locals<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Held(locals) => locals.len(),
            Self::Remade(count, _) => *count,
        }
    }

    /// Looks at one run, after the `step` that the held ones have taken.
    fn with<T>(&self, run: usize, step: &[f64], look: impl FnOnce(&Local) -> T) -> T {
        match self {
            Self::Held(locals) => look(&locals[run]),
            Self::Remade(_, make) => {
                let mut local = make(run);
                take_step(&mut local.x, step);
                local.whiten();
                look(&local)
            }
        }
    }
}

pub struct Solved<'a> {
    /// Their columns are now what the levels leave of them, and their residuals the posterior mean's.
    locals: Locals<'a>,
    /// How many rows they have, and how many features that may vary.
    rows: usize,
    pub watched: usize,
    pub priors: Priors,
    pub dense: Dense,
    /// Its step and its [`root`](Self::root), with a 0 in the residuals' place.
    step: Vec<f64>,
    pub padded: Array2<f64>,
    /// The dense columns' information, and the part of that which is the levels' prior.
    pub gram: Array2<f64>,
    of_levels: Array2<f64>,
    /// Of the tasks' covariances, and of the levels' precision.
    log_determinant: f64,
}

/// With one more column, of zeros.
pub fn padded(root: ArrayView2<'_, f64>) -> Array2<f64> {
    let mut padded = Array2::zeros((root.nrows(), root.ncols() + 1));
    padded.slice_mut(s![.., ..-1]).assign(&root);
    padded
}

impl<'a> Solved<'a> {
    pub fn new(
        (mut locals, [rows, watched]): (Locals<'a>, [usize; 2]),
        mut priors: Priors,
        mut levels: Option<&mut Levels>,
        peers: Peers<'_>,
    ) -> Result<Self> {
        let width = priors.present.len() + 1;
        let (mut log_determinant, mut of_levels) = (0.0, Array2::zeros((width, width)));
        let is_large = parallel::pieces_for(8 * rows * width) > 1;
        if let Locals::Held(locals) = &mut locals {
            if let Some(levels) = &mut levels {
                log_determinant = levels.solve(locals, width, peers)?;
                of_levels = linalg::gram(levels.effects.view());
            }
            parallel::map_mut(locals, is_large, &|local: &mut Local| {
                levels
                    .iter()
                    .for_each(|of| local.incidence.add_to(&mut local.x, -1.0, &of.effects));
                local.whiten();
            });
        }
        let piece = |part: Range<usize>| {
            let (mut sum, mut buffer) =
                (Array2::zeros((width, width)), GramBuffer::new(width, rows));
            let mut add = |local: &Local| {
                (buffer.push(&mut sum, flat(&local.whitened)), local.own.log_determinant).1
            };
            let logs: f64 = part.map(|run| locals.with(run, &[], &mut add)).sum();
            buffer.flush(&mut sum);
            (sum, [logs])
        };
        let (pieces, add) =
            (linalg::gram_pieces(rows, width), |a: (_, [f64; 1]), b: (_, [f64; 1])| {
                (a.0 + b.0, [a.1[0] + b.1[0]])
            });
        let (mut gram, mut logs) = parallel::reduce(0..locals.len(), pieces, &piece, &add);
        linalg::mirror(&mut gram);
        peers.sum(&mut [flat_mut(&mut gram), &mut logs])?;
        gram += &of_levels;
        ensure::finite("the information of the shared effects is not finite", &gram)?;
        let Priors { present, mean, ridge, blocks, is_restricted } = &mut priors;
        let dense = Dense::new(&gram, present, (mean, ridge), (blocks, *is_restricted))?;
        let (step, padded) =
            ([flat(&dense.step), &[0.0]].concat(), padded(dense.counted(*is_restricted)));
        if let Locals::Held(locals) = &mut locals {
            parallel::map_mut(locals, is_large, &|local: &mut Local| local.take_step(&step));
        }
        levels.into_iter().for_each(|levels| take_step(&mut levels.effects, &step));
        log_determinant += logs[0];
        Ok(Self {
            locals,
            rows,
            watched,
            priors,
            dense,
            step,
            padded,
            gram,
            of_levels,
            log_determinant,
        })
    }

    /// Something of each run, which takes about `work` multiplications for each row.
    pub fn map<T: Send>(&self, work: usize, look: impl Fn(&Local) -> T + Sync) -> Vec<T> {
        let pieces = parallel::pieces_for(self.rows * (work + self.step.len()));
        parallel::map(self.locals.len(), pieces, |run| self.locals.with(run, &self.step, &look))
    }

    /// The negative log-likelihood of the sites, without constants, with all that has a variance
    /// integrated out.
    pub fn value(&self) -> f64 {
        (self.log_determinant + self.dense.squares[0] + self.dense.log_determinants[0]) / 2.0
    }

    /// What the rounds minimise: that with the mean's prior, and integrated over the mean if restricted.
    pub fn objective(&self) -> f64 {
        let of_mean = if self.priors.is_restricted { self.dense.log_determinants[1] } else { 0.0 };
        self.value() + (self.dense.squares[1] + of_mean) / 2.0
    }

    pub fn root(&self) -> ArrayView2<'_, f64> {
        self.dense.counted(self.priors.is_restricted)
    }

    /// The degrees of freedom that the shared effects use, where the dense errors have this root.
    pub fn used(&self, root: ArrayView2<'_, f64>, levels: Option<&Levels>) -> f64 {
        let of_rows = &self.gram.slice(s![..-1, ..-1]) - &self.of_levels.slice(s![..-1, ..-1]);
        (product(root, of_rows.view()) * root).sum() + levels.map_or(0.0, Levels::used)
    }

    /// Among the features that may vary: a task's mean Z' C^-1 Z, and the sum of Z' C^-1 E C^-1 Z for
    /// the shared effects' covariance E.
    pub fn errors(&self, levels: Option<&Levels>, peers: Peers<'_>) -> Result<[Array2<f64>; 2]> {
        let (k, levels) = (self.watched, levels.map(Levels::errors));
        let piece = |part: Range<usize>| {
            let (mut sums, mut tasks) = ([0, 1].map(|_| Array2::zeros((k, k))), [0.0]);
            for run in part.filter(|_| k > 0) {
                self.locals.with(run, &self.step, |local| {
                    local.add_errors(&mut sums, &self.padded, levels);
                    tasks[0] += local.tasks.len() as f64;
                });
            }
            (sums, tasks)
        };
        let pieces = parallel::pieces_for(self.rows * self.step.len() * (k + 8));
        type Sums = ([Array2<f64>; 2], [f64; 1]);
        let add = |([a, b], [m]): Sums, ([c, d], [n]): Sums| ([a + c, b + d], [m + n]);
        let ([mut information, mut errors], mut tasks) =
            parallel::reduce(0..self.locals.len(), pieces, &piece, &add);
        peers.sum(&mut [flat_mut(&mut information), flat_mut(&mut errors), &mut tasks])?;
        Ok([information / tasks[0], errors])
    }
}

//! One solve for everything that is shared, and what follows from it for each task.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, s};

use super::dense::{Block, Dense};
use super::incidence::Local;
use super::levels::Levels;
use crate::error::{Result, ensure};
use crate::estimators::random_effects::rows::Marginal;
use crate::linalg::kernels::{self, flat, flat_mut};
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

pub struct Solved {
    /// Their columns are now what the levels leave of them, and their residuals the posterior mean's.
    pub locals: Vec<Local>,
    /// Those columns, whitened.
    pub whitened: Vec<Array2<f64>>,
    pub priors: Priors,
    pub dense: Dense,
    /// The dense columns' information, and the part of that which is the levels' prior.
    pub gram: Array2<f64>,
    of_levels: Array2<f64>,
    /// Of the tasks' covariances, and of the levels' precision.
    log_determinant: f64,
}

/// Takes from the last column the others times `step`.
fn take_step(x: &mut Array2<f64>, step: &Array1<f64>) {
    if !step.is_empty() {
        let (mut taken, padded) = (vec![0.0; x.nrows()], [flat(step), &[0.0]].concat());
        kernels::dots(&mut taken, flat(x), &padded);
        x.column_mut(step.len()).iter_mut().zip(taken).for_each(|(out, taken)| *out -= taken);
    }
}

impl Solved {
    pub fn new(
        mut locals: Vec<Local>,
        mut priors: Priors,
        mut levels: Option<&mut Levels>,
        peers: Peers<'_>,
    ) -> Result<Self> {
        let (width, mut logs) = (priors.present.len() + 1, [0.0]);
        let (mut log_determinant, mut of_levels) = (0.0, Array2::zeros((width, width)));
        let rows: usize = locals.iter().map(|local| local.x.nrows()).sum();
        let is_large = parallel::pieces_for(8 * rows * width) > 1;
        if let Some(levels) = &mut levels {
            log_determinant = levels.solve(&locals, width, peers)?;
            of_levels = linalg::gram(levels.effects.view());
            locals
                .iter_mut()
                .for_each(|Local { incidence, x, .. }| incidence.add_to(x, -1.0, &levels.effects));
        }
        let whiten = |k: usize| locals[k].own.whiten(locals[k].x.clone());
        let mut whitened = parallel::map(locals.len(), if is_large { 16 } else { 1 }, whiten);
        let piece = |part: Range<usize>| {
            let (mut sum, mut buffer) =
                (Array2::zeros((width, width)), GramBuffer::new(width, rows));
            whitened[part].iter().for_each(|rows| buffer.push(&mut sum, flat(rows)));
            buffer.flush(&mut sum);
            sum
        };
        let pieces = linalg::gram_pieces(rows, width);
        let mut gram = parallel::reduce(0..locals.len(), pieces, &piece, &|a, b| a + b);
        linalg::mirror(&mut gram);
        logs[0] = locals.iter().map(|local| local.own.log_determinant).sum();
        peers.sum(&mut [flat_mut(&mut gram), &mut logs])?;
        gram += &of_levels;
        ensure::finite("the information of the shared effects is not finite", &gram)?;
        let Priors { present, mean, ridge, blocks, is_restricted } = &mut priors;
        let dense = Dense::new(&gram, present, (mean, ridge), (blocks, *is_restricted))?;
        let all = locals.iter_mut().map(|local| &mut local.x).chain(&mut whitened);
        all.chain(levels.map(|levels| &mut levels.effects)).for_each(|x| take_step(x, &dense.step));
        Ok(Self {
            locals,
            whitened,
            priors,
            dense,
            gram,
            of_levels,
            log_determinant: log_determinant + logs[0],
        })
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

    /// Task k's residuals from the shared posterior mean.
    pub fn residuals(&self, k: usize) -> Array2<f64> {
        let x = &self.locals[k].x;
        Array2::from_shape_fn((x.nrows(), 1), |(i, _)| x[(i, x.ncols() - 1)])
    }

    /// The posterior of the predictor in each of task k's rows, whose sites have these targets.
    pub fn marginals(
        &self,
        k: usize,
        targets: impl Iterator<Item = f64>,
        levels: Option<&Levels>,
    ) -> Vec<Marginal> {
        let (local, root) = (&self.locals[k], self.root());
        let mut found = local.own.marginals(targets, &self.residuals(k));
        if !root.is_empty() {
            let mut errors = product(local.x.slice(s![.., ..-1]), root.t());
            errors -= &local.own.fitted(&errors);
            let each = found.iter_mut().zip(flat(&errors).chunks_exact(root.nrows()));
            each.for_each(|(found, row)| found.variance += kernels::square(row));
        }
        if let Some(levels) = levels {
            let shares = local
                .sparse()
                .precisions()
                .zip(local.own.precisions())
                .map(|(left, all)| left / all);
            let each =
                local.incidence.variances(local.sparse(), levels.errors()).into_iter().zip(shares);
            found
                .iter_mut()
                .zip(each)
                .for_each(|(found, (more, share))| found.variance += more * share * share);
        }
        found
    }

    /// For task k's features that may vary: Z' C^-1 Z; the levels' errors along them; and the rows
    /// Z' C^-1 W R' for this root R of the dense errors.
    pub fn along(
        &self,
        k: usize,
        root: ArrayView2<'_, f64>,
        levels: Option<&Levels>,
    ) -> [Array2<f64>; 3] {
        let (local, columns) = (&self.locals[k], self.whitened[k].slice(s![.., ..-1]));
        let z = local.own.whiten(local.z.clone());
        let dense = match z.nrows() < z.ncols() {
            true => product(z.t(), product(columns, root.t()).view()),
            false => product(product(z.t(), columns).view(), root.t()),
        };
        let of_levels = match levels {
            Some(levels) => local.incidence.errors_along(local.sparse(), levels.errors(), &local.z),
            None => Array2::zeros((z.ncols(), z.ncols())),
        };
        [product(z.t(), z.view()), of_levels, dense]
    }

    /// The degrees of freedom that the shared effects use, where the dense errors have this root.
    pub fn used(&self, root: ArrayView2<'_, f64>, levels: Option<&Levels>) -> f64 {
        let of_rows = &self.gram.slice(s![..-1, ..-1]) - &self.of_levels.slice(s![..-1, ..-1]);
        (product(root, of_rows.view()) * root).sum() + levels.map_or(0.0, Levels::used)
    }

    /// Among `count` features that may vary: a task's mean Z' C^-1 Z, and the sum of Z' C^-1 E C^-1 Z for
    /// the shared effects' covariance E.
    pub fn errors(
        &self,
        count: usize,
        levels: Option<&Levels>,
        peers: Peers<'_>,
    ) -> Result<[Array2<f64>; 2]> {
        let piece = |part: Range<usize>| {
            let mut sums = [0, 1].map(|_| Array2::zeros((count, count)));
            for k in part.filter(|_| count > 0) {
                let [information, of_levels, dense] = self.along(k, self.root(), levels);
                sums[0] += &information;
                sums[1] += &of_levels;
                linalg::add_product(sums[1].view_mut(), 1.0, dense.view(), dense.t());
            }
            sums
        };
        let work: usize = self.whitened.iter().map(|rows| rows.len() * (count + 8)).sum();
        let add = |[a, b]: [Array2<f64>; 2], [c, d]: [Array2<f64>; 2]| [a + c, b + d];
        let [mut information, mut errors] =
            parallel::reduce(0..self.locals.len(), parallel::pieces_for(work), &piece, &add);
        let mut tasks = [self.locals.len() as f64];
        peers.sum(&mut [flat_mut(&mut information), flat_mut(&mut errors), &mut tasks])?;
        Ok([information / tasks[0], errors])
    }
}

//! The posteriors of a few tasks, each on its own rows.
//!
//! A task's rows have the covariance C = A'A + K + D^-1, where A holds their loadings on standard normal
//! coordinates, K is the path's, and D has their precisions. A filter whitens them for K. Then comes the QR
//! factorisation of I above the whitened A', which squares nothing: a task's effects may be a billion
//! times the noise. Any columns can be solved for, so shared blocks and levels need no more than this.
//!
//! Short tasks lie one after another in the same arrays, or allocating would be most of their cost.

use std::ops::Range;
use std::sync::OnceLock;

use ndarray::{Array2, ArrayView2, aview1, s};

use super::filter::{Filter, Gains};
use super::parameters::Root;
use super::path::Path;
use crate::estimators::random_effects::rows::{Marginal, scale_rows};
use crate::linalg::kernels::{self, flat, flat_mut};
use crate::linalg::{self, Left, add_small_product};

/// One task's rows, and its place in the lists that have a line of them for each of its k coordinates.
#[derive(Clone)]
struct Span {
    rows: Range<usize>,
    k: usize,
    lines: Range<usize>,
    /// Where its k x k factor begins.
    corner: usize,
}

pub struct Own {
    tasks: Vec<Span>,
    /// Each row's precision, and the root of its innovation's.
    precisions: Vec<f64>,
    roots: Vec<f64>,
    /// The filter of a lone task that has a path, and the noise variance that is its unit.
    path: Option<(Gains, f64)>,
    /// A, and the Householder vectors V that it became, with the triangular factor R.
    loadings: Vec<f64>,
    reflectors: Vec<f64>,
    upper: Vec<f64>,
    /// U, such that all reflections together are I - V'U.
    mixers: OnceLock<Vec<f64>>,
    /// B = R^-T (A less its path), so that B'B is what the coordinates add to the predictors' variance; and B D.
    posterior: OnceLock<[Vec<f64>; 2]>,
    pub log_determinant: f64,
}

/// Consecutive lines of n entries, as the columns of a matrix.
fn as_columns(lines: &[f64], n: usize) -> Array2<f64> {
    Array2::from_shape_fn((n, lines.len() / n), |(i, c)| lines[c * n + i])
}

/// A sum of logarithms, at one logarithm for every few terms.
pub fn log_sum(values: impl Iterator<Item = f64>) -> f64 {
    let (mut sum, mut product) = (0.0, 1.0);
    for value in values {
        product *= value;
        if !(1e-100..1e100).contains(&product) {
            sum += std::mem::replace(&mut product, 1.0).ln();
        }
    }
    sum + product.ln()
}

/// Each task's loadings. One that has far more coordinates than rows gets as many as rows.
fn arranged(z: ArrayView2<'_, f64>, root: &Root, sizes: &[usize]) -> (Vec<Span>, Vec<f64>) {
    /// Longer tasks are left to the back end's QR.
    const SHORT: usize = 32;
    let (all, mut corner, mut end) = (root.loadings(z), 0, 0);
    let (count, stride) = all.dim();
    let (mut loadings, mut scratch) =
        (Vec::with_capacity(all.len().min(stride * SHORT)), Vec::new());
    let span = |&n: &usize| {
        let (rows, first) = (end..end + n, loadings.len());
        let k = if count > n + n / 2 + 2 { n } else { count };
        if k == count {
            flat(&all).chunks_exact(stride).for_each(|line| loadings.extend(&line[rows.clone()]));
        } else if n <= SHORT {
            scratch.clear();
            rows.clone().for_each(|i| scratch.extend(flat(&all)[i..].iter().step_by(stride)));
            loadings.resize(first + n * n, 0.0);
            linalg::triangle_of_rows(&mut loadings[first..], &mut scratch, n);
        } else {
            loadings.extend(&linalg::triangular_factor(all.slice(s![.., rows.clone()])));
        }
        (end, corner) = (rows.end, corner + k * k);
        Span { rows, k, lines: first..first + k * n, corner: corner - k * k }
    };
    (sizes.iter().map(span).collect(), loadings)
}

impl Own {
    /// For one task of at least one row z, with these weights. A path comes with the rows' times, in order.
    pub fn new(
        (z, root): (ArrayView2<'_, f64>, &Root),
        (mut weights, noise): (Vec<f64>, f64),
        path: Option<(Path, &mut dyn Iterator<Item = f64>)>,
    ) -> Self {
        let path = path.map(|(path, times)| {
            let clock = path.clock(times);
            (Filter::new(path, 0).gains(&clock, &weights), noise)
        });
        kernels::scale(&mut weights, noise.recip());
        Self::of(arranged(z, root, &[weights.len()]), weights, path)
    }

    /// For tasks of these sizes, which have no path.
    pub fn of_tasks(
        (z, root): (ArrayView2<'_, f64>, &Root),
        sizes: &[usize],
        precisions: Vec<f64>,
    ) -> Self {
        Self::of(arranged(z, root, sizes), precisions, None)
    }

    fn of(
        (tasks, loadings): (Vec<Span>, Vec<f64>),
        precisions: Vec<f64>,
        path: Option<(Gains, f64)>,
    ) -> Self {
        let (mut roots, mut reflectors) = match &path {
            None => (precisions.clone(), loadings.clone()),
            Some((gains, noise)) => {
                let mut rows = as_columns(&loadings, precisions.len());
                gains.innovate(&mut rows);
                (
                    gains.precisions().map(|own| own / noise).collect(),
                    rows.t().iter().copied().collect(),
                )
            }
        };
        let mut log_determinant = -log_sum(roots.iter().copied());
        roots.iter_mut().for_each(|entry| *entry = entry.sqrt());
        let mut upper = vec![0.0; tasks.last().map_or(0, |last| last.corner + last.k * last.k)];
        for Span { rows, k, lines, corner } in tasks.iter().cloned() {
            let (n, lines) = (rows.len(), &mut reflectors[lines]);
            for c in 0..k {
                let each = lines[c * n..][..n].iter_mut().zip(&roots[rows.clone()]);
                each.for_each(|(entry, root)| *entry *= root);
            }
            for c in 0..k {
                let row = &mut upper[corner + c * (k + 1)..][..k - c];
                kernels::dots(row, &lines[c * n..], &lines[c * n..][..n]);
                let (length, (own, later)) =
                    ((1.0 + row[0]).sqrt(), lines[c * n..].split_at_mut(n));
                let factor = -1.0 / (length * (1.0 + length));
                add_small_product(later, factor, Left::Rows(&row[1..]), own, [k - c - 1, 1, n]);
                row.iter_mut().for_each(|entry| *entry /= length);
                row[0] = length;
            }
        }
        log_determinant += 2.0 * log_sum(tasks.iter().flat_map(|task| task.diagonal(&upper)));
        let (mixers, posterior) = Default::default();
        Self {
            tasks,
            precisions,
            roots,
            path,
            loadings,
            reflectors,
            upper,
            mixers,
            posterior,
            log_determinant,
        }
    }

    pub fn has_path(&self) -> bool {
        self.path.is_some()
    }

    /// Each task's rows.
    pub fn rows(&self) -> impl Iterator<Item = Range<usize>> {
        self.tasks.iter().map(|task| task.rows.clone())
    }

    /// A path makes sparse `columns` dense. If there are too many for that, this is the same task without
    /// its path, in which each row weighs what the path leaves of it.
    pub fn without_path(&self, columns: usize) -> Option<Self> {
        const MOST_COLUMNS: usize = 64;
        let (gains, noise) = self.path.as_ref().filter(|_| columns > MOST_COLUMNS)?;
        let left = |(own, variance): (&f64, f64)| own * (1.0 - own * noise * variance).max(1e-12);
        let precisions = self.precisions.iter().zip(gains.variances()).map(left).collect();
        Some(Self::of((self.tasks.clone(), self.loadings.clone()), precisions, None))
    }

    /// Each row's precision, were the task known.
    pub fn precisions(&self) -> &[f64] {
        &self.precisions
    }

    /// out += factor left' right x, for each task with its own lines. Without an `x`, that is `out` itself.
    fn add_through(
        &self,
        out: &mut Array2<f64>,
        factor: f64,
        [left, right]: [&[f64]; 2],
        x: Option<&Array2<f64>>,
    ) {
        let (width, out, x, mut along) =
            (out.ncols(), flat_mut(out), x.map(|x| flat(x)), Vec::new());
        for Span { rows, k, lines, .. } in self.tasks.iter().cloned() {
            let (n, first) = (rows.len(), rows.start * width);
            along.clear();
            along.resize(k * width, 0.0);
            let own = &x.unwrap_or(out)[first..];
            match width {
                1 => kernels::dots(&mut along, &right[lines.clone()], &own[..n]),
                _ => add_small_product(
                    &mut along,
                    1.0,
                    Left::Rows(&right[lines.clone()]),
                    own,
                    [k, n, width],
                ),
            }
            add_small_product(
                &mut out[first..],
                factor,
                Left::Columns(&left[lines]),
                &along,
                [n, k, width],
            );
        }
    }

    fn mixers(&self) -> &[f64] {
        self.mixers.get_or_init(|| {
            let (mut mixers, mut overlaps) = (self.reflectors.clone(), Vec::new());
            for task in &self.tasks {
                let (n, lines) = (task.rows.len(), &self.reflectors[task.lines.clone()]);
                for (c, length) in task.diagonal(&self.upper).enumerate() {
                    let (earlier, own) =
                        mixers[task.lines.start..][..(c + 1) * n].split_at_mut(c * n);
                    if c > 0 {
                        overlaps.resize(c, 0.0);
                        kernels::dots(&mut overlaps, lines, own);
                        add_small_product(own, -1.0, Left::Rows(&overlaps), earlier, [1, c, n]);
                    }
                    let factor = (length * (1.0 + length)).recip();
                    own.iter_mut().for_each(|entry| *entry *= factor);
                }
            }
            mixers
        })
    }

    /// F X, where F'F is the inverse of C.
    pub fn whiten(&self, mut x: Array2<f64>) -> Array2<f64> {
        self.path.iter().for_each(|(gains, _)| gains.innovate(&mut x));
        scale_rows(&mut x, self.roots.iter().copied());
        self.add_through(&mut x, -1.0, [&self.reflectors, self.mixers()], None);
        x
    }

    fn solved_loadings(&self) -> &[Vec<f64>; 2] {
        self.posterior.get_or_init(|| {
            let (mut solved, mut weighted) =
                (self.loadings.clone(), Vec::with_capacity(self.loadings.len()));
            if let Some((gains, _)) = &self.path {
                let path = gains.smooth(&as_columns(&solved, self.roots.len()));
                solved.iter_mut().zip(path.t()).for_each(|(entry, path)| *entry -= path);
            }
            for Span { rows, k, lines, corner } in self.tasks.iter().cloned() {
                let (n, lines) = (rows.len(), &mut solved[lines]);
                for c in 0..k {
                    let row = &self.upper[corner + c * (k + 1)..][..k - c];
                    let ((own, later), unit) = (lines[c * n..].split_at_mut(n), row[0].recip());
                    own.iter_mut().for_each(|entry| *entry *= unit);
                    add_small_product(later, -1.0, Left::Rows(&row[1..]), own, [k - c - 1, 1, n]);
                    weighted
                        .extend(own.iter().zip(&self.precisions[rows.clone()]).map(|(b, d)| b * d));
                }
            }
            [solved, weighted]
        })
    }

    /// B', with a column for each coordinate. Zeros pad the tasks that have fewer.
    pub fn posterior(&self) -> Array2<f64> {
        let width = self.tasks.iter().map(|task| task.k).max().unwrap_or(0);
        let (mut all, solved) =
            (Array2::zeros((self.roots.len(), width)), &self.solved_loadings()[0]);
        let out = flat_mut(&mut all);
        for Span { rows, k, lines, .. } in self.tasks.iter().cloned() {
            for c in 0..k {
                let line = &solved[lines.start + c * rows.len()..];
                rows.clone().zip(line).for_each(|(i, &entry)| out[i * width + c] = entry);
            }
        }
        all
    }

    /// The posterior mean of the predictors, were each column the rows' residuals from the prior's.
    pub fn fitted(&self, x: &Array2<f64>) -> Array2<f64> {
        let mut out =
            self.path.as_ref().map_or_else(|| Array2::zeros(x.dim()), |path| path.0.smooth(x));
        self.add_through(
            &mut out,
            1.0,
            self.solved_loadings().each_ref().map(Vec::as_slice),
            Some(x),
        );
        out
    }

    /// X, less what is [fitted](Self::fitted) of it.
    pub fn left(&self, mut x: Array2<f64>) -> Array2<f64> {
        if self.has_path() {
            return &x - self.fitted(&x);
        }
        self.add_through(&mut x, -1.0, self.solved_loadings().each_ref().map(Vec::as_slice), None);
        x
    }

    /// The inverse of C times X.
    pub fn solve(&self, x: Array2<f64>) -> Array2<f64> {
        let mut left = self.left(x);
        scale_rows(&mut left, self.precisions.iter().copied());
        left
    }

    /// The posterior variance of each row's predictor.
    fn variances(&self) -> Vec<f64> {
        let mut variances = match &self.path {
            Some((gains, noise)) => gains.variances().into_iter().map(|own| own * noise).collect(),
            None => vec![0.0; self.roots.len()],
        };
        for Span { rows, k, lines, .. } in self.tasks.iter().cloned() {
            for c in 0..k {
                let line = &self.solved_loadings()[0][lines.start + c * rows.len()..];
                variances[rows.clone()]
                    .iter_mut()
                    .zip(line)
                    .for_each(|(sum, entry)| *sum += entry * entry);
            }
        }
        variances
    }

    /// The posterior of each row's predictor, where the sites' `targets` lie `residuals` from its prior mean.
    pub fn marginals(
        &self,
        targets: impl Iterator<Item = f64>,
        residuals: &Array2<f64>,
    ) -> Vec<Marginal> {
        let fitted = self.fitted(residuals);
        let each = targets.zip(flat(residuals)).zip(flat(&fitted)).zip(self.variances());
        each.map(|(((target, own), fit), variance)| Marginal { mean: target - own + fit, variance })
            .collect()
    }

    /// What one column of residuals says of each task's noise and path together: their squares, in units
    /// of their variance, and the degrees of freedom that the coordinates leave them.
    pub fn scatters(&self, residuals: &Array2<f64>) -> Vec<[f64; 2]> {
        let (whitened, solved) = (self.whiten(residuals.clone()), self.solve(residuals.clone()));
        let scatter = |task: &Span| {
            let (n, solved) = (task.rows.len(), aview1(&flat(&solved)[task.rows.clone()]));
            let lines = self.loadings[task.lines.clone()].chunks_exact(n);
            let of_coordinates: f64 = lines.map(|line| aview1(line).dot(&solved).powi(2)).sum();
            // A coordinate uses the share of its variance that the rows take away.
            let used: f64 = task.diagonal(&self.upper).map(|length| 1.0 - length.powi(-2)).sum();
            let all = kernels::square(&flat(&whitened)[task.rows.clone()]);
            [(all - of_coordinates).max(f64::EPSILON * all), (n as f64 - used).max(0.0)]
        };
        self.tasks.iter().map(scatter).collect()
    }
}

impl Span {
    /// That of its triangular factor.
    fn diagonal<'a>(&self, upper: &'a [f64]) -> impl Iterator<Item = f64> + use<'a> {
        upper[self.corner..][..self.k * self.k].iter().step_by(self.k + 1).copied()
    }
}

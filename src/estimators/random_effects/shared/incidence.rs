//! The sparse columns that one task's rows have for the slots of their levels.

use ndarray::{Array2, Axis};

use super::clusters::Clusters;
use crate::estimators::random_effects::own::solve::Own;
use crate::linalg::kernels::{flat, flat_mut, vectorized};
use crate::linalg::{self, product};

#[derive(Default)]
pub struct Incidence {
    /// The slots that the task touches, in order.
    pub slots: Vec<u32>,
    /// So many for each row: a place among those slots, and the row's loading on it.
    pub entries: Vec<(u32, f64)>,
    pub per_row: usize,
}

#[inline(always)]
fn add(out: &mut [f64], factor: f64, x: &[f64]) {
    out.iter_mut().zip(x).for_each(|(out, x)| *out += factor * x);
}

#[inline(always)]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Incidence {
    #[inline(always)]
    fn rows(&self) -> std::slice::ChunksExact<'_, (u32, f64)> {
        self.entries.chunks_exact(self.per_row.max(1))
    }

    /// x += factor Z U, where U has a row for every slot of all tasks, and x takes its last columns.
    pub fn add_to(&self, x: &mut Array2<f64>, factor: f64, effects: &Array2<f64>) {
        let (width, stride, effects) = (x.ncols(), effects.ncols(), flat(effects));
        vectorized(
            #[inline(always)]
            || {
                for (row, entries) in flat_mut(x).chunks_exact_mut(width).zip(self.rows()) {
                    for &(place, loading) in entries {
                        let end = (self.slots[place as usize] as usize + 1) * stride;
                        add(row, factor * loading, &effects[end - width..end]);
                    }
                }
            },
        );
    }

    /// out += Z' x, in the rows that `row_of` gives for the task's slots.
    #[inline(always)]
    fn scatter_by(&self, out: &mut [f64], x: &Array2<f64>, row_of: impl Fn(usize) -> usize) {
        let width = x.ncols();
        vectorized(
            #[inline(always)]
            || {
                for (row, entries) in flat(x).chunks_exact(width.max(1)).zip(self.rows()) {
                    for &(place, loading) in entries {
                        add(&mut out[row_of(place as usize) * width..][..width], loading, row);
                    }
                }
            },
        );
    }

    /// Adds Z' x to a matrix with a row for every slot of all tasks.
    pub fn scatter(&self, out: &mut Array2<f64>, x: &Array2<f64>) {
        self.scatter_by(flat_mut(out), x, |place| self.slots[place] as usize);
    }

    /// Z' x, with a row for each of the task's own slots.
    fn gathered(&self, x: &Array2<f64>) -> Array2<f64> {
        let mut out = Array2::zeros((self.slots.len(), x.ncols()));
        self.scatter_by(flat_mut(&mut out), x, |place| place);
        out
    }

    /// Z, with a column for each of the task's slots.
    fn dense(&self, own: &Own) -> Array2<f64> {
        let mut z = Array2::zeros((own.precisions().count(), self.slots.len()));
        for (i, row) in self.rows().enumerate() {
            row.iter().for_each(|&(place, loading)| z[(i, place as usize)] += loading);
        }
        z
    }

    /// T = Z' D B', such that Z' C^-1 Z = Z' D Z - T T' for a task without a path.
    fn explained(&self, own: &Own) -> Array2<f64> {
        let (posterior, precisions) = (own.posterior(), Vec::from_iter(own.precisions()));
        self.gathered(&Array2::from_shape_fn(posterior.t().dim(), |(i, c)| {
            posterior[(c, i)] * precisions[i]
        }))
    }

    /// Visits each pair of the task's slots that are in one cluster, with the place of their entry.
    #[inline(always)]
    fn pairs(&self, clusters: &Clusters, mut visit: impl FnMut(usize, usize, usize)) {
        let mut first = 0;
        for run in self.slots.chunk_by(|&a, &b| clusters.of(a) == clusters.of(b)) {
            for (a, &slot) in run.iter().enumerate() {
                let start = clusters.entry(slot, run[0]).expect("one cluster");
                for (b, &other) in run.iter().enumerate() {
                    visit(first + a, first + b, start + (other - run[0]) as usize);
                }
            }
            first += run.len();
        }
    }

    /// Visits each pair of one row's entries that are in one cluster, with the product of their loadings.
    #[inline(always)]
    fn row_pairs(
        &self,
        row: &[(u32, f64)],
        clusters: &Clusters,
        mut visit: impl FnMut(usize, f64),
    ) {
        for &(a, own) in row {
            for &(b, other) in row {
                let entry = clusters.entry(self.slots[a as usize], self.slots[b as usize]);
                entry.into_iter().for_each(|entry| visit(entry, own * other));
            }
        }
    }

    /// Adds Z' C^-1 Z within each cluster.
    pub fn add_information(&self, out: &mut [f64], own: &Own, clusters: &Clusters) {
        if own.has_path() {
            let information = linalg::gram(own.whiten(self.dense(own)).view());
            return self.pairs(clusters, |a, b, entry| out[entry] += information[(a, b)]);
        }
        for (row, precision) in self.rows().zip(own.precisions()) {
            self.row_pairs(row, clusters, |entry, product| out[entry] += precision * product);
        }
        let explained = self.explained(own);
        let row = |a: usize| &flat(&explained)[a * explained.ncols()..][..explained.ncols()];
        self.pairs(clusters, |a, b, entry| out[entry] -= dot(row(a), row(b)));
    }

    /// V x, for the slots' covariance V and a row of x for each of the task's slots.
    fn times(&self, (clusters, covariance): (&Clusters, &[f64]), x: &Array2<f64>) -> Array2<f64> {
        let (mut out, width) = (Array2::zeros(x.dim()), x.ncols());
        let (to, from) = (flat_mut(&mut out), flat(x));
        self.pairs(clusters, |a, b, entry| {
            add(&mut to[a * width..][..width], covariance[entry], &from[b * width..][..width]);
        });
        out
    }

    /// N' V N, for N = Z' C^-1 x.
    pub fn errors_along(
        &self,
        own: &Own,
        errors: (&Clusters, &[f64]),
        x: &Array2<f64>,
    ) -> Array2<f64> {
        let along = self.gathered(&own.solve(x));
        product(along.t(), self.times(errors, &along).view())
    }

    /// What the slots' errors add to the posterior variance of each row's predictor.
    pub fn variances(&self, own: &Own, errors: (&Clusters, &[f64])) -> Vec<f64> {
        if own.has_path() {
            let z = self.dense(own);
            let left = (&z - own.fitted(&z)).t().as_standard_layout().into_owned();
            return (self.times(errors, &left) * left).sum_axis(Axis(0)).to_vec();
        }
        let (explained, posterior) = (self.explained(own), own.posterior());
        let (spread, k) = (self.times(errors, &explained), posterior.nrows());
        let both = product(product(explained.t(), spread.view()).view(), posterior.view());
        let variance = |(i, row): (usize, &[(u32, f64)])| {
            let mut sum = 0.0;
            self.row_pairs(row, errors.0, |entry, product| sum += errors.1[entry] * product);
            for c in 0..k {
                let linked: f64 =
                    row.iter().map(|&(a, loading)| loading * spread[(a as usize, c)]).sum();
                sum += posterior[(c, i)] * (both[(c, i)] - 2.0 * linked);
            }
            sum.max(0.0)
        };
        self.rows().enumerate().map(variance).collect()
    }
}

/// One task, ready for the shared solve.
pub struct Local {
    pub own: Own,
    /// See [`Own::without_path`].
    pub pathless: Option<Own>,
    /// The dense columns that are solved for, and last the residuals of the present coefficients.
    pub x: Array2<f64>,
    /// The features whose coefficients may vary, as far as they are needed.
    pub z: Array2<f64>,
    pub incidence: Incidence,
}

impl Local {
    /// The task as the levels' errors are worked out for it.
    pub fn sparse(&self) -> &Own {
        self.pathless.as_ref().unwrap_or(&self.own)
    }
}

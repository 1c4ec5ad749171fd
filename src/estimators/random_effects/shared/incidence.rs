//! The sparse columns that some tasks' rows have for the slots of their levels.

use std::ops::Range;

use ndarray::{Array2, Axis};

use super::clusters::Clusters;
use crate::estimators::random_effects::own::solve::Own;
use crate::estimators::random_effects::rows::scale_rows;
use crate::linalg::kernels::{flat, flat_mut, vectorized};
use crate::linalg::{self, Left, add_short as add, add_small_product};

#[derive(Default)]
pub struct Incidence {
    /// The slots that each task touches, in order, and where each task's end.
    pub slots: Vec<u32>,
    pub ends: Vec<usize>,
    /// So many for each row: a place among those slots, and the row's loading on it.
    pub entries: Vec<(u32, f64)>,
    pub per_row: usize,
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
        let mut z = Array2::zeros((own.precisions().len(), self.slots.len()));
        for (i, row) in self.rows().enumerate() {
            row.iter().for_each(|&(place, loading)| z[(i, place as usize)] += loading);
        }
        z
    }

    /// T = Z' D B', such that Z' C^-1 Z = Z' D Z - T T' for a task without a path.
    fn explained(&self, own: &Own) -> Array2<f64> {
        let mut weighted = own.posterior();
        scale_rows(&mut weighted, own.precisions().iter().copied());
        self.gathered(&weighted)
    }

    /// Each task's places among the slots.
    pub fn places(&self) -> impl Iterator<Item = Range<usize>> {
        self.ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end)..end))
    }

    /// Visits each pair of a task's slots that are in one cluster, with the place of their entry.
    #[inline(always)]
    fn pairs(&self, clusters: &Clusters, mut visit: impl FnMut(usize, usize, usize)) {
        for places in self.places() {
            let mut first = places.start;
            for run in self.slots[places].chunk_by(|&a, &b| clusters.of(a) == clusters.of(b)) {
                for (a, &slot) in run.iter().enumerate() {
                    let start = clusters.entry(slot, run[0]).expect("one cluster");
                    for (b, &other) in run.iter().enumerate() {
                        visit(first + a, first + b, start + (other - run[0]) as usize);
                    }
                }
                first += run.len();
            }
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

    /// N = Z' C^-1 x and V N, with a row for each task's slots. Their product is the slots' errors along x.
    pub fn errors_along(
        &self,
        own: &Own,
        errors: (&Clusters, &[f64]),
        x: &Array2<f64>,
    ) -> [Array2<f64>; 2] {
        let along = self.gathered(&own.solve(x.clone()));
        let spread = self.times(errors, &along);
        [along, spread]
    }

    /// What the slots' errors add to the posterior variance of each row's predictor.
    pub fn variances(&self, own: &Own, errors: (&Clusters, &[f64])) -> Vec<f64> {
        if self.slots.is_empty() {
            return vec![0.0; own.precisions().len()];
        }
        if own.has_path() {
            let left = own.left(self.dense(own)).t().as_standard_layout().into_owned();
            return (self.times(errors, &left) * left).sum_axis(Axis(0)).to_vec();
        }
        let (explained, posterior) = (self.explained(own), own.posterior());
        let (spread, k) = (self.times(errors, &explained), posterior.ncols());
        let (explained, spread, posterior) = (flat(&explained), flat(&spread), flat(&posterior));
        let (mut inner, mut both) = (vec![0.0; k * k], vec![0.0; posterior.len()]);
        for (places, rows) in self.places().zip(own.rows()) {
            let (left, first) =
                (Left::Columns(&explained[places.start * k..places.end * k]), rows.start * k);
            inner.fill(0.0);
            add_small_product(
                &mut inner,
                1.0,
                left,
                &spread[places.start * k..],
                [k, places.len(), k],
            );
            let left = Left::Rows(&posterior[first..rows.end * k]);
            add_small_product(&mut both[first..], 1.0, left, &inner, [rows.len(), k, k]);
        }
        let variance = |(i, row): (usize, &[(u32, f64)])| {
            let own = &posterior[i * k..][..k];
            let mut sum = dot(own, &both[i * k..]);
            self.row_pairs(row, errors.0, |entry, product| sum += errors.1[entry] * product);
            let linked =
                row.iter().map(|&(a, loading)| loading * dot(own, &spread[a as usize * k..]));
            (sum - 2.0 * linked.sum::<f64>()).max(0.0)
        };
        self.rows().enumerate().map(variance).collect()
    }
}

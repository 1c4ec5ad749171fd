//! Where the sweeps begin: at offsets alone, or at an earlier fit.

use ndarray::{Array2, ArrayView2, s};

use super::moments::Layout;
use super::noise::{LEAST_NOISE, Noise};
use super::prior::{Prior, Side};
use super::problem::{Model, Problem};
use crate::error::Result;
use crate::linalg::kernels::{flat, flat_mut};
use crate::linalg::product;
use crate::shards::Peers;

pub(super) fn cold(problem: &Problem<'_>, robust: bool) -> Result<Model> {
    let (layout, d) = (Layout { rank: 0 }, problem.counts.len());
    let mut table = layout.table(d);
    for record in flat_mut(&mut table).chunks_mut(layout.stride()) {
        record[0] = 1.0;
        layout.make_certain(record);
    }
    Ok(Model {
        table,
        rows: Prior::of_offset(&problem.rows)?,
        columns: Prior::of_offset(&problem.columns)?,
        noise: Noise::new(d, 1.0, robust),
    })
}

/// An earlier fit, and where it holds the present lines.
pub(crate) struct Earlier<'a> {
    pub model: &'a Model,
    pub heads: ArrayView2<'a, f64>,
    pub rows: Vec<Option<usize>>,
    /// Each column's number then, and the factor and the shift from its units then to those now.
    pub columns: Vec<(usize, f64, f64)>,
}

impl Earlier<'_> {
    /// The covariates are not those of the earlier fit, so the priors' means are regressed afresh.
    pub(super) fn model(&self, problem: &Problem<'_>, robust: bool) -> Result<Model> {
        let (old, layout, d) = (self.model, self.model.layout(), problem.counts.len());
        let (k, stride) = (layout.rank, layout.stride());
        let (mut table, mut noise) = (layout.table(d), Noise::new(d, old.noise.common, robust));
        let records = flat_mut(&mut table).chunks_mut(stride).zip(&mut noise.variances);
        for ((record, variance), &(j, factor, shift)) in records.zip(&self.columns) {
            let then = &flat(&old.table)[j * stride..][..stride];
            let scale = |slot: usize| if slot == k { 1.0 } else { factor };
            (0..layout.slots()).for_each(|a| record[a] = scale(a) * then[a]);
            record[k + 1] += shift;
            layout.make_certain(record);
            for (a, b) in (0..layout.slots()).flat_map(|a| (0..=a).map(move |b| (a, b))) {
                record[layout.at(a, b)] +=
                    scale(a) * scale(b) * (then[layout.at(a, b)] - then[a] * then[b]);
            }
            *variance = if factor > 0.0 {
                (old.noise.variances[j] * factor * factor).max(LEAST_NOISE)
            } else {
                1.0
            };
        }
        let unknown =
            |heads: ArrayView2<'_, f64>, line: usize, a: usize| heads[(line, layout.slot(a))];
        let rows = Array2::from_shape_fn((self.rows.len(), k + 1), |(i, a)| {
            self.rows[i].map_or(old.rows.coefficients[(0, a)], |i| unknown(self.heads, i, a))
        });
        let columns =
            Array2::from_shape_fn((d, k + 1), |(j, a)| unknown(table.slice(s![.., ..]), j, a));
        let prior = |side: &Side, means: Array2<f64>, old: &Prior, peers: Peers<'_>| {
            let cross = peers.matrix(product(side.covariates.t(), means.view()))?;
            Prior::new(side.regress(cross.view()), old.covariance.clone())
        };
        Ok(Model {
            rows: prior(&problem.rows, rows, &old.rows, problem.peers)?,
            columns: prior(&problem.columns, columns, &old.columns, Peers::NONE)?,
            table,
            noise,
        })
    }
}

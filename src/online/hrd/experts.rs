//! The exact learner's experts: every ordered k-tuple of leaves.

use std::collections::HashMap;

use super::{Partition, Split};
use crate::data::Row;
use crate::error::{Error, Result, ensure};
use crate::geometry::{Subspace, span_loss};
use crate::linalg::kernels;
use crate::online::{LearningRate, MassTree};

#[derive(Clone, Debug)]
pub(super) struct Experts {
    pub rank: usize,
    pub dimension: usize,
    /// k leaves for each expert.
    pub tuples: Vec<usize>,
    /// k rows for each: an orthonormal basis of its centroids' span, then zeros.
    bases: Vec<f64>,
    pub weights: MassTree,
}

const NO_LEAF: Error = Error::Mismatch {
    what: "a partition's leaves do not match the splits that it reported",
    alternative: "number new leaves as `Split` describes",
};

/// Every way to take one (leaf, share) from each list, with the product of the shares. The first
/// way takes the first of each.
fn combinations(choices: &[&[(usize, f64)]]) -> (Vec<usize>, Vec<f64>) {
    let (mut tuples, mut shares) = (Vec::new(), Vec::new());
    for mut code in 0..choices.iter().map(|parts| parts.len()).product() {
        let mut share = 1.0;
        for parts in choices {
            let (leaf, part) = parts[code % parts.len()];
            tuples.push(leaf);
            share *= part;
            code /= parts.len();
        }
        shares.push(share);
    }
    (tuples, shares)
}

impl Experts {
    pub(super) fn new(partition: &dyn Partition, rank: usize, rate: LearningRate) -> Result<Self> {
        let leaves = (0..partition.leaves())
            .map(|leaf| Some((leaf, partition.mass(leaf)?)))
            .collect::<Option<Vec<_>>>()
            .ok_or(NO_LEAF)?;
        let (tuples, masses) = combinations(&vec![&leaves[..]; rank]);
        Self::from_tuples(partition, rank, tuples, MassTree::new(&masses, rate)?)
    }

    pub(super) fn from_tuples(
        partition: &dyn Partition,
        rank: usize,
        tuples: Vec<usize>,
        weights: MassTree,
    ) -> Result<Self> {
        let mut experts =
            Self { rank, dimension: partition.dimension(), tuples, bases: Vec::new(), weights };
        experts.place_bases(partition, 0..experts.weights.losses().len())?;
        Ok(experts)
    }

    fn place_bases(
        &mut self,
        partition: &dyn Partition,
        experts: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let (k, d) = (self.rank, self.dimension);
        self.bases.resize(self.tuples.len() * d, 0.0);
        for expert in experts {
            let basis = &mut self.bases[expert * k * d..][..k * d];
            for (row, &leaf) in basis.chunks_exact_mut(d).zip(&self.tuples[expert * k..]) {
                let centroid = partition.centroid(leaf).ok_or(NO_LEAF)?;
                ensure::length("entries in a centroid", d, centroid.len())?;
                row.copy_from_slice(centroid);
            }
            let rank = kernels::orthonormalize_rows(basis, d);
            basis[rank * d..].fill(0.0);
        }
        Ok(())
    }

    /// Splits every expert that holds a split leaf. `leaves` is their number before the splits.
    pub(super) fn split(
        &mut self,
        partition: &dyn Partition,
        mut leaves: usize,
        splits: &[Split],
    ) -> Result<()> {
        let (mut parts, mut is_split) = (HashMap::new(), vec![false; leaves]);
        for Split { leaf, shares } in splits {
            *is_split.get_mut(*leaf).ok_or(NO_LEAF)? = true;
            let total: f64 = shares.iter().sum();
            let numbers = [*leaf].into_iter().chain(leaves..);
            parts.insert(
                *leaf,
                numbers.zip(shares.iter().map(|share| share / total)).collect::<Vec<_>>(),
            );
            leaves += shares.len().saturating_sub(1);
        }
        let k = self.rank;
        for expert in 0..self.weights.losses().len() {
            let tuple = &self.tuples[expert * k..][..k];
            if tuple.iter().any(|&leaf| is_split[leaf]) {
                let whole: Vec<[(usize, f64); 1]> =
                    tuple.iter().map(|&leaf| [(leaf, 1.0)]).collect();
                let choices: Vec<&[(usize, f64)]> = whole
                    .iter()
                    .map(|own| parts.get(&own[0].0).map_or(&own[..], Vec::as_slice))
                    .collect();
                let (tuples, shares) = combinations(&choices);
                let added = self.weights.split(expert, &shares)?;
                self.tuples.extend(&tuples[k..]);
                self.place_bases(partition, [expert].into_iter().chain(added))?;
            }
        }
        Ok(())
    }

    /// Repeated and opposite leaves make its rank lower than k.
    pub(super) fn subspace(&self, expert: usize) -> Subspace {
        let (k, d) = (self.rank, self.dimension);
        let rows = self.bases[expert * k * d..][..k * d]
            .chunks_exact(d)
            .filter(|row| row.iter().any(|&entry| entry != 0.0));
        Subspace::from_axes(rows.flatten().copied().collect(), d)
    }

    pub(super) fn losses(&self, row: Row<'_>) -> Vec<f64> {
        let (bases, mut scratch) =
            (self.bases.chunks_exact(self.rank * self.dimension), Vec::new());
        if !row.is_complete() {
            return bases.map(|basis| span_loss(basis, row, &mut scratch)).collect();
        }
        // These rows are too short for the vector kernels to pay.
        let x = row.to_vec();
        let loss = |basis: &[f64]| {
            scratch.clone_from(&x);
            for axis in basis.chunks_exact(x.len()) {
                let along: f64 = axis.iter().zip(&x).map(|(a, x)| a * x).sum();
                scratch.iter_mut().zip(axis).for_each(|(rest, a)| *rest -= along * a);
            }
            row.weight() * scratch.iter().map(|rest| rest * rest).sum::<f64>()
        };
        bases.map(loss).collect()
    }
}

//! Many sparse rows through a low-rank sketch.
//!
//! They go in by the same small blocks as dense rows. But a block needs only products of rows with
//! rows, so the axes are held as combinations of the first axes and the rows since, and are formed
//! once, at the end. For n rows that is O(non-zeros l + n l (l + n) + d l^2), besides the products of
//! rows that share a column.

use std::ops::Range;

use ndarray::{Array2, s};

use super::engine::LowRank;
use super::rotation::Rotation;
use crate::data::Batch;
use crate::error::Result;
use crate::linalg::kernels::{flat, flat_mut};
use crate::linalg::{self, RowProducts, ShiftedSparse, parallel, product};

impl LowRank {
    /// How many sparse rows to gather, so that forming the axes costs as much as holding them as
    /// combinations; or `None` if these rows are faster taken as dense.
    pub(super) fn gathering(&self, rows: &Batch<'_>) -> Option<usize> {
        let (d, l) = (self.tally.dimension(), self.spectrum.directions());
        let filled = rows.sparse(0..0)?.matrix.values.len() as f64 / (rows.len() * d) as f64;
        // Rows share a column in filled^2 d of their pairs' products.
        let size = (8 * d * l).isqrt().min((l as f64 / (2.0 * filled * filled)) as usize);
        (d >= 512.max(32 * l) && size >= 4 * l).then_some(size)
    }

    /// Returns whether the rows could be added with their accuracy kept. If not, the state is spoilt.
    pub(super) fn add_gathered(&mut self, rows: &Batch<'_>, range: Range<usize>) -> Result<bool> {
        let (weights, mut later) = self.tally.count(rows, range.clone());
        let Some(mut sparse) = rows.sparse(range).filter(|_| later.weight > 0.0) else {
            return Ok(later.rows == 0);
        };
        sparse.weights = weights;
        let columns = sparse.columns(self.tally.center);
        later.set_moments(&columns);
        let before = self.tally.factors();
        let (decay, between) = self.tally.merge(&later);
        self.fade(decay);
        let factors =
            self.restandardize(before)?.unwrap_or_else(|| ndarray::Array1::ones(between.len()));

        let mut z = sparse.deviations(flat(&columns.center), flat(&(columns.varying() * &factors)));
        z.matrix.push_row(between.iter().zip(&factors).map(|(z, factor)| z * factor).enumerate());
        z.left.push(0.0);
        let spreads = columns.spread * factors;
        let least = spreads.iter().filter(|&&spread| spread > 0.0).fold(f64::MAX, |a, &b| a.min(b));
        self.add_sparse(&z, least * least * later.weight)
    }

    /// `least_energy` is that of the faintest column.
    fn add_sparse(&mut self, z: &ShiftedSparse, least_energy: f64) -> Result<bool> {
        /// Beside the largest, an eigenvalue this small is 0 but for rounding.
        const ZERO: f64 = 1e-13;
        let (n, l, transposed) = (z.left.len(), self.spectrum.directions(), z.transposed());
        let products = RowProducts::new(z, &transposed);
        let first = (self.spectrum.energies[0] > 0.0).then(|| z.apply(self.spectrum.formed_axes()));
        // A row for each of the first axes and each sparse row, and a column for each axis.
        let (mut combinations, mut resolved) = (Array2::zeros((l + n, l)), l);
        combinations.diag_mut().fill(1.0);
        for block in parallel::blocks(0..n, self.small_block()) {
            let (known, width) = (l + block.start, l + block.end);
            let mut kernel = Array2::zeros((block.len(), width));
            let pieces = parallel::pieces_for(4 * kernel.len());
            parallel::for_rows(flat_mut(&mut kernel), width, pieces, &|part, out| {
                for (i, out) in part.zip(out.chunks_exact_mut(width)) {
                    products.write(block.start + i, &mut out[l..]);
                }
            });
            if let Some(first) = &first {
                kernel.slice_mut(s![.., ..l]).assign(&first.slice(s![.., block.clone()]).t());
            }
            let along = linalg::cross_rows(kernel.view(), combinations.slice(s![..width, ..]).t());
            let rotation = Rotation::new(
                &self.spectrum.energies,
                along.view(),
                kernel.slice(s![.., known..]),
            )?;
            let (energies, zero) = (&rotation.energies, ZERO * rotation.energies[0]);
            resolved = rotation.resolved;
            // Too few directions are exact, but faint ones would be lost.
            if resolved < l
                && (energies.get(resolved).is_some_and(|&next| next > zero)
                    || zero > 1e-4 * least_energy)
            {
                return Ok(false);
            }
            let turned = product(combinations.slice(s![..known, ..]), rotation.from_axes.t());
            combinations.slice_mut(s![..known, ..]).assign(&turned);
            combinations.slice_mut(s![known..width, ..]).assign(&rotation.from_rows.t());
            let kept = if resolved < l { resolved } else { energies.len() };
            let dropped = self.spectrum.set_energies(&flat(energies)[..kept]);
            self.shrink(dropped);
        }
        let mut axes = transposed.apply(combinations.slice(s![l.., ..resolved]).t());
        if first.is_some() {
            let weights = combinations.slice(s![..l, ..resolved]);
            linalg::mix_rows(axes.view_mut(), true, weights.t(), self.spectrum.formed_axes());
        }
        self.spectrum.set_axes(axes);
        Ok(true)
    }
}

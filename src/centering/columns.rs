//! The centres and spreads of a matrix's columns.

use std::ops::Range;

use ndarray::{Array1, ArrayView1, ArrayView2, Axis};

use super::rounding::is_rounding;
use crate::linalg::kernels::vectorized;
use crate::linalg::packs::{LANES, Pack};
use crate::linalg::{binary_scale, parallel};

/// Each column's weighted centre, and its root mean square about that.
#[derive(Clone, Debug)]
pub(crate) struct Columns {
    /// The mean, exact for a constant column; or zeros if not centred.
    pub center: Array1<f64>,
    /// Exactly 0 for a column that is constant but for rounding.
    pub spread: Array1<f64>,
}

/// For each column: the weighted means of the scaled offsets and of their squares, and the largest.
struct Offsets {
    first: Vec<f64>,
    second: Vec<f64>,
    extent: Vec<f64>,
}

impl Columns {
    /// One pass over n x d rows of any layout and scale. Some weight must be positive.
    pub(crate) fn of(
        x: ArrayView2<'_, f64>,
        weights: Option<ArrayView1<'_, f64>>,
        centered: bool,
    ) -> Self {
        let (n, d) = x.dim();
        let weight = |i: usize| weights.map_or(1.0, |weights| weights[i]);
        let entries = x.to_slice();
        let write = |i: usize, out: &mut [f64]| match entries
            .map(|all| &all[i * d..][..d])
            .or_else(|| x.row(i).to_slice())
        {
            Some(&[only]) => out[0] = only,
            Some(row) => out.copy_from_slice(row),
            None => out.iter_mut().zip(x.row(i)).for_each(|(out, &value)| *out = value),
        };
        Self::of_rows((n, d), &write, &weight, centered)
    }

    /// The centre and spread of one column.
    pub(crate) fn of_one(
        values: ArrayView1<'_, f64>,
        weights: Option<ArrayView1<'_, f64>>,
        centered: bool,
    ) -> (f64, f64) {
        let Self { center, spread } = Self::of(values.insert_axis(Axis(1)), weights, centered);
        (center[0], spread[0])
    }

    /// As [`of`](Self::of), for rows that `write` gives one at a time.
    pub(crate) fn of_rows(
        (n, d): (usize, usize),
        write: &(impl Fn(usize, &mut [f64]) + Sync),
        weight: &(impl Fn(usize) -> f64 + Sync),
        centered: bool,
    ) -> Self {
        /// Offsets of this size have squares that neither overflow nor underflow.
        const SAFE: Range<f64> = 1e-120..1e120;
        /// So many entries stay in the nearest cache.
        const BLOCK: usize = 2048;
        // The heaviest row lies within sqrt(n) spreads of the mean, so offsets from it lose few
        // digits when the mean's square is taken from the mean square.
        let padded = d.next_multiple_of(LANES);
        let mut origin = vec![0.0; padded];
        if centered {
            write(
                (0..n).fold(0, |best, i| if weight(i) > weight(best) { i } else { best }),
                &mut origin[..d],
            );
        }
        let total: f64 = (0..n).map(weight).sum();
        let sweep = |factors: &[f64]| {
            let piece = |part: Range<usize>| {
                let size = (BLOCK / padded.max(1)).clamp(1, part.len().max(1));
                let (mut sums, mut rows, mut shares) =
                    (Offsets::new(padded), vec![0.0; size * padded], Vec::with_capacity(size));
                for block in parallel::blocks(part, size) {
                    shares.clear();
                    for i in block.filter(|&i| weight(i) > 0.0) {
                        write(i, &mut rows[shares.len() * padded..][..d]);
                        shares.push(weight(i) / total);
                    }
                    vectorized(
                        #[inline(always)]
                        || sums.add(&rows, &origin, factors, &shares),
                    );
                }
                sums
            };
            parallel::reduce(0..n, parallel::pieces_for(n * d), &piece, &Offsets::join)
        };
        let mut factors = vec![1.0; padded];
        let mut sums = sweep(&factors);
        if sums.extent.iter().any(|extent| *extent > 0.0 && !SAFE.contains(extent)) {
            factors = sums.extent.iter().map(|&extent| binary_scale(extent).recip()).collect();
            sums = sweep(&factors);
        }
        let shift = |j: usize| if centered { sums.first[j] } else { 0.0 };
        let center = Array1::from_shape_fn(d, |j| origin[j] + shift(j) / factors[j]);
        let spread = |j: usize| (sums.second[j] - shift(j) * shift(j)).max(0.0).sqrt() / factors[j];
        Self::from_moments(center, Array1::from_shape_fn(d, spread))
    }

    /// Applies the rule for constant columns.
    pub(crate) fn from_moments(center: Array1<f64>, mut spread: Array1<f64>) -> Self {
        spread.zip_mut_with(&center, |spread, &center| {
            *spread *= f64::from(!is_rounding(*spread, center))
        });
        Self { center, spread }
    }

    /// One over each spread, and 0 for a column that has none.
    pub(crate) fn factors(&self) -> Array1<f64> {
        self.spread.mapv(|spread| if spread > 0.0 { spread.recip() } else { 0.0 })
    }

    /// 1 for each column that varies, and 0 for the others.
    pub(crate) fn varying(&self) -> Array1<f64> {
        self.spread.mapv(|spread| f64::from(spread > 0.0))
    }
}

impl Offsets {
    fn new(d: usize) -> Self {
        Self { first: vec![0.0; d], second: vec![0.0; d], extent: vec![0.0; d] }
    }

    /// A row for each share. All lists are whole packs long.
    #[inline(always)]
    fn add(&mut self, rows: &[f64], origin: &[f64], factors: &[f64], shares: &[f64]) {
        for j in (0..origin.len()).step_by(LANES) {
            let (from, factor) = (Pack::load(&origin[j..]), Pack::load(&factors[j..]));
            let (mut first, mut second, mut extent) = (
                Pack::load(&self.first[j..]),
                Pack::load(&self.second[j..]),
                Pack::load(&self.extent[j..]),
            );
            for (i, &share) in shares.iter().enumerate() {
                let offset = (Pack::load(&rows[i * origin.len() + j..]) - from) * factor;
                let weighted = Pack::splat(share) * offset;
                (first, second, extent) = (
                    first + weighted,
                    second + weighted * offset,
                    extent.max(offset.map(f64::abs)),
                );
            }
            first.store(&mut self.first[j..]);
            second.store(&mut self.second[j..]);
            extent.store(&mut self.extent[j..]);
        }
    }

    fn join(mut self, other: Self) -> Self {
        for j in 0..self.first.len() {
            self.first[j] += other.first[j];
            self.second[j] += other.second[j];
            self.extent[j] = self.extent[j].max(other.extent[j]);
        }
        self
    }
}

//! Products of one sparse row with a dense table, whose rows are whole [packs](super::packs).

use pulp::{Simd, WithSimd};

use super::kernels::{in_groups, instructions};

/// Some rows of a table. Row i begins at entry i * `stride`, which is a multiple of eight.
#[derive(Clone, Copy)]
pub(crate) struct Picked<'a> {
    pub table: &'a [f64],
    pub stride: usize,
    pub rows: &'a [u32],
}

impl<'a> Picked<'a> {
    /// The same rows without their first entries, of which there is a multiple of eight.
    pub(crate) fn skip(self, entries: usize) -> Self {
        Self { table: &self.table[entries..], ..self }
    }

    /// Adds the rows' first `out.len()` entries, a multiple of eight, each row times its weight.
    pub(crate) fn add_to(self, out: &mut [f64], weights: &[f64]) {
        instructions().dispatch(Add(self, out, weights));
    }

    /// Writes each row's product with `x`, whose length is a multiple of eight.
    pub(crate) fn dots(self, out: &mut [f64], x: &[f64]) {
        instructions().dispatch(Dots(self, out, x));
    }

    /// Keeps N vectors of the sum in registers for all the rows.
    #[inline(always)]
    fn add_tile<S: Simd, const N: usize>(
        self,
        simd: S,
        out: &mut [S::f64s],
        first: usize,
        weights: &[f64],
    ) {
        let (table, stride) = (&S::as_simd_f64s(self.table).0[first..], self.stride / S::F64_LANES);
        let out: &mut [S::f64s; N] = out[first..].first_chunk_mut().expect("a whole tile");
        let mut sums = *out;
        for (&i, &weight) in self.rows.iter().zip(weights) {
            let row = &table[(i as usize).wrapping_mul(stride)..][..N];
            let weight = simd.splat_f64s(weight);
            for c in 0..N {
                sums[c] = simd.mul_add_e_f64s(row[c], weight, sums[c]);
            }
        }
        *out = sums;
    }

    /// N of the rows, from number `first`, and their products with `x`.
    #[inline(always)]
    pub(super) fn group<S: Simd, const N: usize>(
        self,
        simd: S,
        first: usize,
        x: &[S::f64s],
    ) -> ([&'a [S::f64s]; N], [f64; N]) {
        let (table, stride) = (S::as_simd_f64s(self.table).0, self.stride / S::F64_LANES);
        let mut rows = [&table[..0]; N];
        for a in 0..N {
            rows[a] = &table[(self.rows[first + a] as usize).wrapping_mul(stride)..][..x.len()];
        }
        let mut sums = [simd.splat_f64s(0.0); N];
        for c in 0..x.len() {
            for a in 0..N {
                sums[a] = simd.mul_add_e_f64s(rows[a][c], x[c], sums[a]);
            }
        }
        let mut products = [0.0; N];
        for a in 0..N {
            products[a] = simd.reduce_sum_f64s(sums[a]);
        }
        (rows, products)
    }
}

struct Add<'a>(Picked<'a>, &'a mut [f64], &'a [f64]);

impl WithSimd for Add<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        /// With the weight, so many sums fit the sixteen registers of the narrower processors.
        const WIDEST: usize = 12;
        let Self(picked, out, weights) = self;
        let (out, mut first) = (S::as_mut_simd_f64s(out).0, 0);
        while first < out.len() {
            let left = out.len() - first;
            // A narrow last tile would wait for its own sums.
            let size = if left > WIDEST && left < 2 * WIDEST { left / 2 } else { left.min(WIDEST) };
            macro_rules! tile {
                ($($n:literal)+) => {
                    match size {
                        $($n => picked.add_tile::<S, $n>(simd, out, first, weights),)+
                        _ => picked.add_tile::<S, WIDEST>(simd, out, first, weights),
                    }
                };
            }
            tile!(1 2 3 4 5 6 7 8 9 10 11);
            first += size;
        }
    }
}

struct Dots<'a>(Picked<'a>, &'a mut [f64], &'a [f64]);

impl WithSimd for Dots<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(picked, out, x) = self;
        let x = S::as_simd_f64s(x).0;
        in_groups!(picked.rows.len(), |first, N| out[first..][..N]
            .copy_from_slice(&picked.group::<S, N>(simd, first, x).1));
    }
}

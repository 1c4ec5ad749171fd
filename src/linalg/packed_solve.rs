//! Eight small positive definite systems at once, by Cholesky's method.

use pulp::{Simd, WithSimd};

use super::kernels::instructions;
use super::packs::{LANES, Pack, load, store};

/// Entries of a row that are summed side by side.
const TILE: usize = 4;

/// Where row `i` begins in a lower triangle that is held row by row.
#[inline(always)]
pub(crate) const fn triangle(i: usize) -> usize {
    i * (i + 1) / 2
}

/// The Gaussians with precision A and mean A^-1 b, for an A and a b in each lane.
pub(crate) struct PackedSystems {
    size: usize,
    width: usize,
    /// U of A = U'U, then U'^-1 b, in rows of `width`.
    factor: Vec<Pack>,
    /// U'^-1, likewise.
    inverse: Vec<Pack>,
    /// The lower triangle of A, row by row. `solve` leaves that of A^-1 + mean mean'.
    pub matrix: Vec<Pack>,
    /// b. `solve` leaves the mean.
    pub vector: Vec<Pack>,
    /// Their product is the root of the determinant of A^-1. They are not finite if A is indefinite.
    pub pivots: Vec<Pack>,
}

impl PackedSystems {
    pub(crate) fn new(size: usize) -> Self {
        let (width, zeros) = (size + TILE, |count| vec![Pack::ZERO; count]);
        Self {
            size,
            width,
            factor: zeros(size * width),
            inverse: zeros(size * width),
            matrix: zeros(triangle(size) + TILE),
            vector: zeros(width),
            pivots: zeros(size),
        }
    }

    pub(crate) fn solve(&mut self) {
        instructions().dispatch(self);
    }

    /// Each row of U, and of its inverse, from the rows above it.
    #[inline(always)]
    fn factorize<S: Simd>(&mut self, simd: S, part: usize) {
        let (size, width) = (self.size, self.width);
        let mut start = 0;
        for i in 0..size {
            for (row, entry) in
                self.factor[i..].iter_mut().step_by(width).zip(&self.matrix[start..=start + i])
            {
                store::<S>(row, part, load::<S>(entry, part));
            }
            store::<S>(&mut self.factor[i * width + size], part, load::<S>(&self.vector[i], part));
            start += i + 1;
        }
        let zero = simd.splat_f64s(0.0);
        for j in 0..size {
            let (above, row) = self.factor.split_at_mut(j * width);
            let (mut pivot, mut first) = (zero, j);
            while first <= size {
                let sums = combine(simd, part, (above, j), (above, first), width);
                let out = &mut row[first..][..TILE];
                if first == j {
                    let square = simd.sub_f64s(load::<S>(&out[0], part), sums[0]);
                    pivot = simd.div_f64s(simd.splat_f64s(1.0), simd.sqrt_f64s(square));
                }
                for c in 0..TILE {
                    let left = simd.sub_f64s(load::<S>(&out[c], part), sums[c]);
                    store::<S>(&mut out[c], part, simd.mul_f64s(left, pivot));
                }
                first += TILE;
            }
            store::<S>(&mut self.pivots[j], part, pivot);
            let (earlier, row) = self.inverse.split_at_mut(j * width);
            let (negated, mut first) = (simd.sub_f64s(zero, pivot), 0);
            while first < j {
                let skip = first * width;
                let sums =
                    combine(simd, part, (&above[skip..], j), (&earlier[skip..], first), width);
                let out = &mut row[first..][..TILE];
                for c in 0..TILE {
                    store::<S>(&mut out[c], part, simd.mul_f64s(sums[c], negated));
                }
                first += TILE;
            }
            store::<S>(&mut row[j], part, pivot);
        }
    }

    /// A tile may run past the end of a row of the triangle, where the next row then overwrites it.
    #[inline(always)]
    fn multiply_out<S: Simd>(&mut self, simd: S, part: usize) {
        let (size, width) = (self.size, self.width);
        for first in (0..size).step_by(TILE) {
            let (factor, inverse) = (&self.factor[first * width..], &self.inverse[first * width..]);
            let sums = combine(simd, part, (factor, size), (inverse, first), width);
            for c in 0..TILE {
                store::<S>(&mut self.vector[first + c], part, sums[c]);
            }
        }
        let mut start = 0;
        for i in 0..size {
            let (below, own) = (&self.inverse[i * width..], load::<S>(&self.vector[i], part));
            let mut first = 0;
            while first <= i {
                let sums = combine(simd, part, (below, i), (below, first), width);
                let (out, mean) =
                    (&mut self.matrix[start + first..][..TILE], &self.vector[first..][..TILE]);
                for c in 0..TILE {
                    let moment = simd.mul_add_e_f64s(own, load::<S>(&mean[c], part), sums[c]);
                    store::<S>(&mut out[c], part, moment);
                }
                first += TILE;
            }
            start += i + 1;
        }
    }
}

/// The products of one column of `left` with a tile of columns of `right`.
#[inline(always)]
fn combine<S: Simd>(
    simd: S,
    part: usize,
    (mut left, column): (&[Pack], usize),
    (mut right, first): (&[Pack], usize),
    width: usize,
) -> [S::f64s; TILE] {
    let mut sums = [simd.splat_f64s(0.0); TILE];
    while let (Some(a), Some(b)) = (left.split_at_checked(width), right.split_at_checked(width)) {
        let (factor, tile) = (load::<S>(&a.0[column], part), &b.0[first..][..TILE]);
        for c in 0..TILE {
            sums[c] = simd.mul_add_e_f64s(factor, load::<S>(&tile[c], part), sums[c]);
        }
        (left, right) = (a.1, b.1);
    }
    sums
}

impl WithSimd for &mut PackedSystems {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        for part in 0..LANES / S::F64_LANES {
            self.factorize(simd, part);
            self.multiply_out(simd, part);
        }
    }
}

/// Puts eight consecutive rows, each as long as `packs`, side by side. That is a multiple of eight.
pub(crate) fn into_lanes(rows: &[f64], packs: &mut [Pack]) {
    let (rows, blocks) = (rows.as_chunks::<LANES>().0, packs.as_chunks_mut::<LANES>().0);
    let count = blocks.len();
    transposing(
        #[inline(always)]
        |transposer| {
            for (b, block) in blocks.iter_mut().enumerate() {
                let mut square = [[0.0; LANES]; LANES];
                for lane in 0..LANES {
                    square[lane] = rows[lane * count + b];
                }
                let square = transposer.apply(square);
                for c in 0..LANES {
                    block[c].0 = square[c];
                }
            }
        },
    );
}

/// The reverse of [`into_lanes`].
pub(crate) fn out_of_lanes(packs: &[Pack], rows: &mut [f64]) {
    let (rows, blocks) = (rows.as_chunks_mut::<LANES>().0, packs.as_chunks::<LANES>().0);
    transposing(
        #[inline(always)]
        |transposer| {
            for (b, block) in blocks.iter().enumerate() {
                let mut square = [[0.0; LANES]; LANES];
                for c in 0..LANES {
                    square[c] = block[c].0;
                }
                let square = transposer.apply(square);
                for lane in 0..LANES {
                    rows[lane * blocks.len() + b] = square[lane];
                }
            }
        },
    );
}

type Square = [[f64; LANES]; LANES];

#[derive(Clone, Copy)]
enum Transposer {
    Entries,
    #[cfg(target_arch = "x86_64")]
    Shuffles(pulp::x86::V4),
    #[cfg(target_arch = "x86_64")]
    Quarters(pulp::x86::V3),
}

#[inline(always)]
fn transposing(mut work: impl FnMut(Transposer)) {
    #[cfg(target_arch = "x86_64")]
    match instructions() {
        pulp::Arch::V4(simd) => {
            return simd.vectorize(
                #[inline(always)]
                || work(Transposer::Shuffles(simd)),
            );
        }
        pulp::Arch::V3(simd) => {
            return simd.vectorize(
                #[inline(always)]
                || work(Transposer::Quarters(simd)),
            );
        }
        _ => {}
    }
    work(Transposer::Entries);
}

impl Transposer {
    #[inline(always)]
    fn apply(self, square: Square) -> Square {
        match self {
            Self::Entries => std::array::from_fn(|i| std::array::from_fn(|j| square[j][i])),
            #[cfg(target_arch = "x86_64")]
            Self::Shuffles(simd) => {
                let (avx, mut a) =
                    (simd.avx512f, pulp::cast::<_, [std::arch::x86_64::__m512d; LANES]>(square));
                let mut b = a;
                for i in 0..4 {
                    b[i] = avx._mm512_unpacklo_pd(a[2 * i], a[2 * i + 1]);
                    b[i + 4] = avx._mm512_unpackhi_pd(a[2 * i], a[2 * i + 1]);
                }
                for _ in 0..2 {
                    for i in 0..4 {
                        a[i] = avx._mm512_shuffle_f64x2::<0b10_00_10_00>(b[2 * i], b[2 * i + 1]);
                        a[i + 4] =
                            avx._mm512_shuffle_f64x2::<0b11_01_11_01>(b[2 * i], b[2 * i + 1]);
                    }
                    b = a;
                }
                pulp::cast(a)
            }
            #[cfg(target_arch = "x86_64")]
            Self::Quarters(simd) => {
                let (avx, a) =
                    (simd.avx, pulp::cast::<_, [[std::arch::x86_64::__m256d; 2]; LANES]>(square));
                let mut out = a;
                for (down, across) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                    let (p, q) = (a[4 * down][across], a[4 * down + 1][across]);
                    let (r, s) = (a[4 * down + 2][across], a[4 * down + 3][across]);
                    let evens = (avx._mm256_unpacklo_pd(p, q), avx._mm256_unpacklo_pd(r, s));
                    let odds = (avx._mm256_unpackhi_pd(p, q), avx._mm256_unpackhi_pd(r, s));
                    out[4 * across][down] = avx._mm256_permute2f128_pd::<0x20>(evens.0, evens.1);
                    out[4 * across + 1][down] = avx._mm256_permute2f128_pd::<0x20>(odds.0, odds.1);
                    out[4 * across + 2][down] =
                        avx._mm256_permute2f128_pd::<0x31>(evens.0, evens.1);
                    out[4 * across + 3][down] = avx._mm256_permute2f128_pd::<0x31>(odds.0, odds.1);
                }
                pulp::cast(out)
            }
        }
    }
}

//! Eight small problems at once, one in each lane of a vector.
//!
//! Small matrices leave vector registers half empty and spend their time on sums across lanes. Side
//! by side, eight of them follow the scalar algorithm at full width. A matrix here is a slice of
//! consecutive rows of [`Pack`]s.

use std::ops::{Add, Div, Mul, Sub};

use pulp::{Arch, Simd, WithSimd};

pub(crate) const LANES: usize = 8;

/// One number of each problem. Its arithmetic is fast inside [`vectorized`](super::kernels::vectorized).
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub(crate) struct Pack(pub [f64; LANES]);

macro_rules! lane_by_lane {
    ($($operator:ident, $method:ident;)+) => {$(
        impl $operator for Pack {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                // Without this barrier, a loop over packs is vectorised across them, by gathers.
                std::hint::black_box(());
                for lane in 0..LANES {
                    self.0[lane] = self.0[lane].$method(other.0[lane]);
                }
                self
            }
        }
    )+};
}

lane_by_lane! { Add, add; Sub, sub; Mul, mul; Div, div; }

impl Pack {
    pub(crate) const ZERO: Self = Self([0.0; LANES]);
    pub(crate) const ONE: Self = Self([1.0; LANES]);

    #[inline(always)]
    pub(crate) fn splat(value: f64) -> Self {
        Self([value; LANES])
    }

    /// The first entries of a list.
    #[inline(always)]
    pub(crate) fn load(values: &[f64]) -> Self {
        Self(*values.first_chunk().expect("a whole pack"))
    }

    #[inline(always)]
    pub(crate) fn store(self, values: &mut [f64]) {
        values[..LANES].copy_from_slice(&self.0);
    }

    #[inline(always)]
    pub(crate) fn max(mut self, other: Self) -> Self {
        for lane in 0..LANES {
            self.0[lane] = if other.0[lane] > self.0[lane] { other.0[lane] } else { self.0[lane] };
        }
        self
    }

    #[inline(always)]
    pub(crate) fn map(mut self, map: impl Fn(f64) -> f64) -> Self {
        for lane in 0..LANES {
            self.0[lane] = map(self.0[lane]);
        }
        self
    }

    #[inline(always)]
    pub(crate) fn inverse_root(self) -> Self {
        self.map(|value| value.sqrt().recip())
    }

    /// 1 in each lane where it is above `other`, and else 0.
    #[inline(always)]
    pub(crate) fn above(mut self, other: Self) -> Self {
        for lane in 0..LANES {
            self.0[lane] = if self.0[lane] > other.0[lane] { 1.0 } else { 0.0 };
        }
        self
    }

    /// The sum of `terms[k]` times its k-th power. Even and odd terms run side by side.
    #[inline(always)]
    fn series<const N: usize>(self, terms: [f64; N]) -> Self {
        let (square, mut sums) = (self * self, [Self::ZERO; 2]);
        for k in (0..N).rev() {
            sums[k % 2] = sums[k % 2] * square + Self::splat(terms[k]);
        }
        sums[0] + sums[1] * self
    }

    /// Good to a few roundings. It is 0 below -708, and stops growing at 709.
    #[inline(always)]
    pub(crate) fn exp(self) -> Self {
        /// Adding this leaves a whole number in the last bits.
        const SHIFT: f64 = (3u64 << 51) as f64;
        /// ln 2, as a part whose multiples are exact and the rest.
        const LN_2: [f64; 2] = [0.693_359_375, -2.121_944_400_546_905_8e-4];
        const TERMS: [f64; 14] = {
            let (mut terms, mut k) = ([1.0; 14], 1);
            while k < 14 {
                (terms[k], k) = (terms[k - 1] / k as f64, k + 1);
            }
            terms
        };
        let x = self.map(|x| x.clamp(-708.0, 709.0));
        let shifted = x * Self::splat(std::f64::consts::LOG2_E) + Self::splat(SHIFT);
        let whole = shifted - Self::splat(SHIFT);
        let rest = x - whole * Self::splat(LN_2[0]) - whole * Self::splat(LN_2[1]);
        let power = shifted.map(|k| f64::from_bits(k.to_bits().wrapping_add(1023) << 52));
        rest.series(TERMS) * power * x.above(Self::splat(-708.0))
    }

    /// A positive normal number as a factor from 1 to 2, and the exponent of a power of two.
    #[inline(always)]
    pub(crate) fn split(self) -> (Self, Self) {
        const WHOLE: f64 = (1u64 << 52) as f64;
        let factor = self.map(|x| f64::from_bits(x.to_bits() & ((1 << 52) - 1) | 1f64.to_bits()));
        (
            factor,
            self.map(|x| f64::from_bits(x.to_bits() >> 52 | WHOLE.to_bits()) - (WHOLE + 1023.0)),
        )
    }

    /// ln(1 + x) for x from 0 to 1, as 2 atanh(x / (2 + x)).
    #[inline(always)]
    pub(crate) fn ln_1p(self) -> Self {
        const TERMS: [f64; 16] = {
            let (mut terms, mut k) = ([0.0; 16], 0);
            while k < 16 {
                (terms[k], k) = (2.0 / (2 * k + 1) as f64, k + 1);
            }
            terms
        };
        let ratio = self / (self + Self::splat(2.0));
        ratio * (ratio * ratio).series(TERMS)
    }

    #[inline(always)]
    pub(crate) fn sum(self) -> f64 {
        self.0.iter().sum()
    }
}

/// The entries of one problem.
pub(crate) fn lane(packs: &[Pack], lane: usize) -> impl Iterator<Item = f64> {
    packs.iter().map(move |pack| pack.0[lane])
}

#[inline(always)]
pub(crate) fn dot(a: &[Pack], b: &[Pack]) -> Pack {
    let mut sum = Pack::ZERO;
    for (&a, &b) in a.iter().zip(b) {
        sum = sum + a * b;
    }
    sum
}

/// out -= factor * x.
#[inline(always)]
pub(crate) fn subtract(out: &mut [Pack], factor: Pack, x: &[Pack]) {
    for (out, &x) in out.iter_mut().zip(x) {
        *out = *out - factor * x;
    }
}

#[inline(always)]
pub(crate) fn scale(values: &mut [Pack], factor: Pack) {
    for value in values {
        *value = *value * factor;
    }
}

/// The right operand of a product.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub entries: &'a [Pack],
    pub width: usize,
    /// Whether row i begins with i zeros, which are then skipped.
    pub triangular: bool,
}

/// A tile takes this many of those rows, and up to three of the other operand's.
const TILE: usize = 4;

impl<'a> Rows<'a> {
    pub(crate) fn dense(entries: &'a [Pack], width: usize) -> Self {
        Self { entries, width, triangular: false }
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len() / self.width
    }

    /// Writes `left` times the transpose of these rows.
    pub(crate) fn dots(self, out: &mut [Pack], left: &[Pack]) {
        Arch::new().dispatch(Product::<true>(out, left, self));
    }

    /// Adds `weights` times these rows to `out`.
    pub(crate) fn add_to(self, out: &mut [Pack], weights: &[Pack]) {
        Arch::new().dispatch(Product::<false>(out, weights, self));
    }

    /// The columns to skip, and the rest of the rows from `first`. Past the end, the last repeats.
    #[inline(always)]
    fn tile(&self, first: usize, count: usize) -> (usize, [&'a [Pack]; TILE]) {
        let skip = if self.triangular { first } else { 0 };
        let mut rows: [&[Pack]; TILE] = [&[]; TILE];
        for (b, row) in rows.iter_mut().enumerate() {
            *row = &self.entries[(first + b).min(count - 1) * self.width + skip..]
                [..self.width - skip];
        }
        (skip, rows)
    }
}

/// A pack is one vector or several, and the kernels take one such `part` at a time.
#[inline(always)]
pub(super) fn load<S: Simd>(pack: &Pack, part: usize) -> S::f64s {
    S::as_simd_f64s(&pack.0).0[part]
}

/// Each tile's first row, with each part. The parts share cache lines, so they follow each other.
#[inline(always)]
fn tiles<S: Simd>(count: usize) -> impl Iterator<Item = (usize, usize)> {
    let parts = LANES / S::F64_LANES;
    (0..count.div_ceil(TILE) * parts).map(move |i| (i / parts * TILE, i % parts))
}

#[inline(always)]
pub(super) fn store<S: Simd>(pack: &mut Pack, part: usize, value: S::f64s) {
    S::as_mut_simd_f64s(&mut pack.0).0[part] = value;
}

#[inline(always)]
fn dot_tiles<S: Simd, const N: usize>(
    simd: S,
    out: &mut [Pack],
    left: &[Pack],
    right: Rows<'_>,
    count: usize,
) {
    for (first, part) in tiles::<S>(count) {
        let (skip, rows) = right.tile(first, count);
        let (length, mut own) = (right.width - skip, [&left[..0]; N]);
        for a in 0..N {
            own[a] = &left[a * right.width + skip..][..length];
        }
        let mut sums = [[simd.splat_f64s(0.0); TILE]; N];
        for j in 0..length {
            for b in 0..TILE {
                for a in 0..N {
                    sums[a][b] = simd.mul_add_e_f64s(
                        load::<S>(&own[a][j], part),
                        load::<S>(&rows[b][j], part),
                        sums[a][b],
                    );
                }
            }
        }
        for a in 0..N {
            for b in 0..TILE {
                store::<S>(&mut out[a * count + (first + b).min(count - 1)], part, sums[a][b]);
            }
        }
    }
}

#[inline(always)]
fn add_tiles<S: Simd, const N: usize>(
    simd: S,
    out: &mut [Pack],
    weights: &[Pack],
    right: Rows<'_>,
    count: usize,
) {
    for (first, part) in tiles::<S>(count) {
        let (skip, rows) = right.tile(first, count);
        let length = right.width - skip;
        let mut factors = [[simd.splat_f64s(0.0); TILE]; N];
        let (mut rest, mut own): (_, [&mut [Pack]; N]) =
            (&mut *out, std::array::from_fn(|_| Default::default()));
        for a in 0..N {
            let (row, later) = rest.split_at_mut(right.width);
            (own[a], rest) = (&mut row[skip..][..length], later);
            for b in 0..TILE {
                if first + b < count {
                    factors[a][b] = load::<S>(&weights[a * count + first + b], part);
                }
            }
        }
        for j in 0..length {
            let mut entries = [simd.splat_f64s(0.0); TILE];
            for b in 0..TILE {
                entries[b] = load::<S>(&rows[b][j], part);
            }
            for a in 0..N {
                let mut sum = load::<S>(&own[a][j], part);
                for b in 0..TILE {
                    sum = simd.mul_add_e_f64s(factors[a][b], entries[b], sum);
                }
                store::<S>(&mut own[a][j], part, sum);
            }
        }
    }
}

struct Product<'a, const DOTS: bool>(&'a mut [Pack], &'a [Pack], Rows<'a>);

impl<const DOTS: bool> WithSimd for Product<'_, DOTS> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(out, left, right) = self;
        let count = right.len();
        if count == 0 {
            return;
        }
        let (out_width, left_width) =
            if DOTS { (count, right.width) } else { (right.width, count) };
        let (total, mut done) = (left.len() / left_width, 0);
        while done < total {
            let size = if total - done == 4 { 2 } else { (total - done).min(3) };
            let (out, left) = (&mut out[done * out_width..], &left[done * left_width..]);
            match (DOTS, size) {
                (true, 3) => dot_tiles::<S, 3>(simd, out, left, right, count),
                (true, 2) => dot_tiles::<S, 2>(simd, out, left, right, count),
                (true, _) => dot_tiles::<S, 1>(simd, out, left, right, count),
                (false, 3) => add_tiles::<S, 3>(simd, out, left, right, count),
                (false, 2) => add_tiles::<S, 2>(simd, out, left, right, count),
                (false, _) => add_tiles::<S, 1>(simd, out, left, right, count),
            }
            done += size;
        }
    }
}

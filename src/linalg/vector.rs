//! One of the processor's vectors, with arithmetic, for loops that the compiler does not vectorise itself.

use std::ops::{Add, Mul, Sub};

pub(crate) use pulp::{Arch, Simd, WithSimd};

/// It is only fast inside [`WithSimd::with_simd`].
#[derive(Clone, Copy)]
pub(crate) struct Vector<S: Simd>(pub S, pub S::f64s);

macro_rules! operators {
    ($($operator:ident, $method:ident, $call:ident;)+) => {$(
        impl<S: Simd> $operator for Vector<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$call(self.1, other.1))
            }
        }

        impl<S: Simd> $operator<f64> for Vector<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                Self(self.0, self.0.$call(self.1, self.0.splat_f64s(other)))
            }
        }
    )+};
}

operators! { Add, add, add_f64s; Sub, sub, sub_f64s; Mul, mul, mul_f64s; }

impl<S: Simd> Vector<S> {
    #[inline(always)]
    pub(crate) fn zero(simd: S) -> Self {
        Self(simd, simd.splat_f64s(0.0))
    }

    /// Vector number `j` of a list.
    #[inline(always)]
    pub(crate) fn at(simd: S, values: &[f64], j: usize) -> Self {
        Self(simd, S::as_simd_f64s(values).0[j])
    }

    #[inline(always)]
    pub(crate) fn store(self, values: &mut [f64], j: usize) {
        S::as_mut_simd_f64s(values).0[j] = self.1;
    }

    /// The same, where the list may end within that vector.
    #[inline(always)]
    pub(crate) fn part(simd: S, values: &[f64], j: usize) -> Self {
        match S::as_simd_f64s(values) {
            (whole, _) if j < whole.len() => Self(simd, whole[j]),
            (_, rest) => Self(simd, simd.partial_load_f64s(rest)),
        }
    }

    #[inline(always)]
    pub(crate) fn store_part(self, values: &mut [f64], j: usize) {
        match S::as_mut_simd_f64s(values) {
            (whole, _) if j < whole.len() => whole[j] = self.1,
            (_, rest) => self.0.partial_store_f64s(rest, self.1),
        }
    }

    /// This, plus `factor` times another.
    #[inline(always)]
    pub(crate) fn plus(self, factor: f64, other: Self) -> Self {
        Self(self.0, self.0.mul_add_e_f64s(self.0.splat_f64s(factor), other.1, self.1))
    }

    #[inline(always)]
    pub(crate) fn sum(self) -> f64 {
        self.0.reduce_sum_f64s(self.1)
    }
}

//! Conjugate gradients for a row that should score 1 against some rows of a table, and be short.

use pulp::{Simd, WithSimd};

use super::gather::Picked;
use super::kernels::{in_groups, instructions};

/// Minimises |x|^2 + the sum over picked rows y of (1 + extra) (1 - x.y)^2 - (x.y)^2, whose matrix is
/// I + the sum of extra y y'.
pub(crate) struct Gradients {
    /// The residual, the direction and its image.
    room: Vec<f64>,
}

impl Gradients {
    /// For vectors of this length, a multiple of eight.
    pub(crate) fn new(width: usize) -> Self {
        Self { room: vec![0.0; 3 * width] }
    }

    /// Takes up to so many steps from `x`, and returns the objective where they end.
    pub(crate) fn improve(
        &mut self,
        x: &mut [f64],
        picked: Picked<'_>,
        extras: &[f64],
        steps: usize,
    ) -> f64 {
        instructions().dispatch(Improve { room: &mut self.room, x, picked, extras, steps })
    }
}

struct Improve<'a> {
    room: &'a mut [f64],
    x: &'a mut [f64],
    picked: Picked<'a>,
    extras: &'a [f64],
    steps: usize,
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[S::f64s], b: &[S::f64s]) -> f64 {
    let mut sum = simd.splat_f64s(0.0);
    for (&a, &b) in a.iter().zip(b) {
        sum = simd.mul_add_e_f64s(a, b, sum);
    }
    simd.reduce_sum_f64s(sum)
}

/// out = own * out + factor * x.
#[inline(always)]
fn mix<S: Simd>(simd: S, out: &mut [S::f64s], own: f64, factor: f64, x: &[S::f64s]) {
    let (own, factor) = (simd.splat_f64s(own), simd.splat_f64s(factor));
    for (out, &x) in out.iter_mut().zip(x) {
        *out = simd.mul_add_e_f64s(factor, x, simd.mul_f64s(own, *out));
    }
}

/// Adds N rows to `out`, each times what `weigh` makes of its number and its product with `x`. They
/// are still in the nearest cache from that product.
#[inline(always)]
fn add_group<S: Simd, const N: usize>(
    simd: S,
    picked: Picked<'_>,
    first: usize,
    (x, out): (&[S::f64s], &mut [S::f64s]),
    weigh: &mut impl FnMut(usize, f64) -> f64,
) {
    let (rows, products) = picked.group::<S, N>(simd, first, x);
    let mut weights = [simd.splat_f64s(0.0); N];
    for a in 0..N {
        weights[a] = simd.splat_f64s(weigh(first + a, products[a]));
    }
    let out = &mut out[..x.len()];
    for c in 0..x.len() {
        for a in 0..N {
            out[c] = simd.mul_add_e_f64s(rows[a][c], weights[a], out[c]);
        }
    }
}

impl WithSimd for Improve<'_> {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        /// A residual this much smaller than the first is rounding.
        const SOLVED: f64 = 1e-24;
        let Self { room, x, picked, extras, steps } = self;
        let (x, room) = (S::as_mut_simd_f64s(x).0, S::as_mut_simd_f64s(room).0);
        let (residual, rest) = room.split_at_mut(x.len());
        let (direction, image) = rest.split_at_mut(x.len());
        let mut objective = dot(simd, x, x);
        mix(simd, residual, 0.0, -1.0, x);
        let mut misfit = |cell: usize, score: f64| {
            objective += (1.0 + extras[cell]) * (1.0 - score) * (1.0 - score) - score * score;
            1.0 + extras[cell] * (1.0 - score)
        };
        in_groups!(extras.len(), |first, N| add_group::<S, N>(
            simd,
            picked,
            first,
            (x, residual),
            &mut misfit
        ));
        direction.copy_from_slice(residual);
        let mut square = dot(simd, residual, residual);
        let least = (SOLVED * square).max(1e-200);
        for _ in 0..steps {
            if square <= least {
                break;
            }
            image.copy_from_slice(direction);
            let mut curvature = |cell: usize, score: f64| extras[cell] * score;
            in_groups!(extras.len(), |first, N| add_group::<S, N>(
                simd,
                picked,
                first,
                (direction, image),
                &mut curvature
            ));
            let length = square / dot(simd, direction, image);
            objective -= length * square;
            mix(simd, x, 1.0, length, direction);
            mix(simd, residual, 1.0, -length, image);
            let before = std::mem::replace(&mut square, dot(simd, residual, residual));
            mix(simd, direction, square / before, 1.0, residual);
        }
        objective
    }
}

//! A few leading eigenpairs, from products with vectors alone.

use ndarray::{Array1, Array2, ArrayView2, s};
use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::kernels::{self, flat};
use super::{Eigen, binary_scale, eigen, length, max_abs, product};
use crate::error::{Result, ensure};

/// Writes a symmetric matrix times a vector.
pub(crate) type Operator<'a> = dyn Fn(&[f64], &mut [f64]) -> Result<()> + 'a;

pub(crate) struct Ritz {
    pub eigen: Eigen,
    /// The longest of the vectors A v - value * v.
    pub residual: f64,
    pub converged: bool,
}

/// The `count` largest eigenpairs of a symmetric operator, by Lanczos' method with full
/// reorthogonalisation. `tolerance` is on the residual, relative to the operator's norm.
pub(crate) fn lanczos(
    dimension: usize,
    count: usize,
    most_steps: usize,
    tolerance: f64,
    apply: &Operator<'_>,
    rng: &mut dyn Rng,
) -> Result<Ritz> {
    const STEPS_BETWEEN_CHECKS: usize = 12;
    let most = most_steps.max(count).min(dimension);
    let (mut basis, mut projected) = (Vec::new(), Array2::zeros((most, most)));
    let (mut next, mut coupling, mut norm) = (vec![0.0; dimension], 0.0, 0.0f64);
    for step in 1.. {
        let mut overlap = vec![0.0; step];
        if coupling <= f64::EPSILON * norm {
            // At the start, and when the vectors so far span an invariant subspace.
            next.fill_with(|| StandardNormal.sample(rng));
            (0..2).for_each(|_| kernels::deflate(&mut next, &mut overlap[1..], &basis));
        }
        let size = length(&next);
        basis.extend(next.iter().map(|entry| entry / size));
        apply(&basis[(step - 1) * dimension..], &mut next)?;
        ensure::finite("a product with a matrix overflowed", &next)?;
        norm = norm.max(length(&next));
        kernels::deflate(&mut next, &mut overlap, &basis);
        projected.slice_mut(s![step - 1, ..step]).assign(&Array1::from(overlap.clone()));
        kernels::deflate(&mut next, &mut overlap, &basis);
        coupling = length(&next);
        if step == most || (step >= 2 * count && step % STEPS_BETWEEN_CHECKS == 0) {
            let small = eigen(projected.slice(s![..step, ..step]))?;
            let residual = coupling * max_abs(small.vectors.slice(s![step - 1, ..count]));
            let converged = residual <= tolerance * norm;
            if converged || step == most {
                let basis = ArrayView2::from_shape((step, dimension), &basis).expect("whole rows");
                let eigen = Eigen {
                    values: small.values.slice(s![..count]).to_owned(),
                    vectors: product(basis.t(), small.leading(count).view()),
                };
                return Ok(Ritz { eigen, residual, converged });
            }
        }
    }
    unreachable!("the last step returns")
}

/// The `count` largest eigenpairs of a symmetric matrix, which must be filled in on both sides.
pub(crate) fn leading_eigen(a: ArrayView2<'_, f64>, count: usize) -> Result<Eigen> {
    if let Some(found) = certified_lanczos(a, count) {
        return Ok(found);
    }
    let all = eigen(a)?;
    Ok(Eigen { values: all.values.slice(s![..count]).to_owned(), vectors: all.leading(count) })
}

/// Lanczos' method can miss a repeated eigenvalue, so its answer counts only if a Cholesky
/// factorisation proves that nothing larger is left.
fn certified_lanczos(a: ArrayView2<'_, f64>, count: usize) -> Option<Eigen> {
    /// Below this, the full decomposition takes a few milliseconds.
    const SMALLEST_SIDE: usize = 200;
    const TOLERANCE: f64 = 1e-14;
    let n = a.nrows();
    if n < SMALLEST_SIDE || count == 0 || count > n / 12 {
        return None;
    }
    let scale = binary_scale(max_abs(a));
    let mut rest = a.as_standard_layout().mapv(|value| value / scale);
    let apply = |x: &[f64], out: &mut [f64]| {
        kernels::dots(out, flat(&rest), x);
        Ok(())
    };
    let mut found =
        lanczos(n, count, n / 3, TOLERANCE, &apply, &mut Xoshiro256PlusPlus::seed_from_u64(0))
            .ok()
            .filter(|ritz| ritz.converged)?
            .eigen;
    // least * I - (A - V diag(values) V') is positive definite only if no eigenvalue was missed.
    let least = found.values[count - 1];
    rest *= -1.0;
    super::add_product(
        rest.view_mut(),
        1.0,
        (&found.vectors * &found.values).view(),
        found.vectors.t(),
    );
    rest.diag_mut().mapv_inplace(|value| value + least);
    super::faer_backend::cholesky(rest.view_mut().reversed_axes()).then_some(())?;
    found.values *= scale;
    Some(found)
}

//! The routines for small matrices, against the general ones.

use approx::assert_abs_diff_eq;
use ndarray::{Array1, Array2};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::kernels::{flat, flat_mut};
use super::packs::Pack;
use super::*;
use crate::geometry::gaussian;

fn rng() -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(0)
}

#[test]
fn small_products_are_the_plain_ones_at_every_size() {
    let rng = &mut rng();
    for size @ [rows, inner, width] in
        (0..9).flat_map(|rows| [[rows, 3, 1], [rows, 0, 2], [rows, 7, 15], [rows, 40, 70]])
    {
        let [left, right, before]: [Array2<f64>; 3] =
            [(rows, inner), (inner, width), (rows, width)].map(|shape| gaussian(shape, rng));
        let transposed = Vec::from_iter(left.t().iter().copied());
        for side in [Left::Rows(flat(&left)), Left::Columns(&transposed)] {
            let mut out = before.clone();
            add_small_product(flat_mut(&mut out), -2.0, side, flat(&right), size);
            assert_abs_diff_eq!(out, &before - left.dot(&right) * 2.0, epsilon = 1e-12);
        }
    }
}

#[test]
fn small_factors_give_back_their_matrices() {
    let rng = &mut rng();
    for n in 1..15 {
        let mut rows: Array2<f64> = gaussian((n, 20), rng);
        let gram = rows.dot(&rows.t());
        let root = inverse_cholesky(gram.view()).unwrap();
        assert_abs_diff_eq!(root.dot(&gram).dot(&root.t()), Array2::eye(n), epsilon = 1e-11);
        assert!(inverse_cholesky((-&gram).view()).is_none());

        rows.row_mut(n / 2).fill(0.0);
        let (gram, mut upper) = (rows.dot(&rows.t()), Array2::zeros((n, n)));
        triangle_of_rows(flat_mut(&mut upper), flat_mut(&mut rows), n);
        assert_abs_diff_eq!(upper.t().dot(&upper), gram, epsilon = 1e-11);
    }
}

#[test]
fn decompositions_side_by_side_are_those_of_each_alone() {
    let rng = &mut rng();
    for (count, k, m, rank) in [
        (10, 5, 9, 5),
        (3, 25, 7, 7),
        (8, 12, 12, 3),
        (1, 60, 25, 25),
        (1, 60, 25, 4),
        (2, 4, 3, 0),
    ] {
        let draw = |i: usize| {
            let [left, right]: [Array2<f64>; 2] =
                [(k + i % 2, rank), (rank, m)].map(|shape| gaussian(shape, rng));
            left.dot(&right) * 1e60_f64.powi(i as i32 % 5 - 2)
        };
        let matrices = Vec::from_iter((0..count).map(draw));
        for (found, matrix) in svds(&matrices).unwrap().iter().zip(&matrices) {
            let (plain, unit) = (svd(matrix.view()).unwrap(), max_abs(matrix).max(1e-300));
            let leading = |values: &Array1<f64>| {
                Array1::from_iter(values.iter().take(rank).map(|value| value / unit))
            };
            assert_abs_diff_eq!(leading(&found.values), leading(&plain.values), epsilon = 1e-11);
            assert_abs_diff_eq!(
                (&found.u * &found.values).dot(&found.v.t()) / unit,
                matrix / unit,
                epsilon = 1e-11
            );
            for side in [&found.u, &found.v] {
                assert!(orthonormality_error(side.slice(ndarray::s![.., ..rank])) < 1e-10);
            }
        }
    }
}

#[test]
fn functions_of_eight_numbers_are_those_of_each() {
    for x in (-7000..7000).map(|k| f64::from(k) / 9.9) {
        let (power, small) = (Pack::splat(x).exp().0[3], (-x.abs()).exp());
        assert!((power / x.exp() - 1.0).abs() < 1e-15, "{x}");
        assert!((Pack::splat(small).ln_1p().0[3] / small.ln_1p() - 1.0).abs() < 1e-15, "{x}");
        let (factor, exponent) = Pack::splat(power).split();
        assert!((1.0..2.0).contains(&factor.0[3]) && factor.0[3] * exponent.0[3].exp2() == power);
    }
    assert_eq!(Pack::splat(f64::NEG_INFINITY).exp().0[0], 0.0);
    assert!(Pack::splat(f64::NAN).exp().0[0].is_nan());
}

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, FRAC_PI_8};

use approx::{assert_abs_diff_eq, assert_relative_eq};
use ndarray::{Array2, array};
use proptest::prelude::{any, prop_assert, proptest};
use rand::RngExt;
use subspaces::geometry::{UniformSubspace, procrustes};
use subspaces::prelude::*;

use crate::common::*;

#[test]
fn tiny_and_large_angles_are_both_accurate() {
    let plane = Subspace::first_axes(4, 2).unwrap();
    let other = span(&[[1.0, 0.0, 1e-10, 0.0], [0.0, 1.2f64.cos(), 0.0, 1.2f64.sin()]]);
    let angles = plane.principal_angles(&other).unwrap();
    assert_relative_eq!(angles, array![1e-10, 1.2], epsilon = 0.0, max_relative = 1e-6);
}

#[test]
fn dependent_columns_count_once() {
    let line = Subspace::from_columns([[1.0, 2.0], [1.0, 2.0], [0.0, 0.0]]).unwrap();
    assert_close(
        &line.principal_angles(&span(&[[1.0, 0.0, 0.0], [0.0, 0.0, 1.0]])).unwrap(),
        &[FRAC_PI_4],
        1e-14,
    );
    assert_eq!(Subspace::from_columns(Array2::<f64>::zeros((3, 2))).unwrap().rank(), 0);
}

#[test]
fn log_is_finite_at_a_right_angle() {
    let (a, b) =
        (span(&[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]), span(&[[1.0, 0.0, 0.0], [0.0, 0.0, 1.0]]));
    assert_abs_diff_eq!(a.geodesic_distance(&b).unwrap(), FRAC_PI_2, epsilon = 1e-14);
    assert!(a.exp(a.log(&b).unwrap()).unwrap().sin_theta(&b).unwrap() < 1e-14);
}

#[test]
fn the_sign_and_length_of_a_spanning_vector_do_not_matter() {
    assert!(
        span(&[[2.0, 1.0, 2.0]]).geodesic_distance(&span(&[[-4.0, -2.0, -4.0]])).unwrap() < 1e-15
    );
    assert!(span(&[[2e-200, 1e-200]]).geodesic_distance(&span(&[[2e99, 1e99]])).unwrap() < 1e-15);
    let (ends, middle) =
        ([span(&[[1.0, 0.0]]), span(&[[-1.0, -1.0]])], span(&[[FRAC_PI_8.cos(), FRAC_PI_8.sin()]]));
    for found in
        [ends[0].geodesic(&ends[1], 0.5), Subspace::mean(&ends), Subspace::chordal_mean(&ends)]
    {
        assert!(found.unwrap().sin_theta(&middle).unwrap() < 1e-14);
    }
}

#[test]
fn the_karcher_mean_of_lines_in_a_plane_is_at_their_mean_angle() {
    let line = |angle: f64| span(&[[angle.cos(), angle.sin()]]);
    assert!(
        Subspace::mean(&[0.0, 0.1, 0.8].map(line)).unwrap().sin_theta(&line(0.3)).unwrap() < 1e-10
    );
}

#[test]
fn random_frames_and_subspaces_are_unbiased() {
    let (rng, mut frames, mut projectors) =
        (&mut rng(1), Array2::zeros((4, 2)), Array2::zeros((4, 4)));
    for _ in 0..10_000 {
        frames += &frame(4, 2, rng);
        projectors += &rng.sample(UniformSubspace::new(4, 2).unwrap()).projector().unwrap();
    }
    assert_abs_diff_eq!(frames / 10_000.0, Array2::zeros((4, 2)), epsilon = 0.02);
    assert_abs_diff_eq!(projectors / 10_000.0, Array2::eye(4) * 0.5, epsilon = 0.02);
}

#[test]
fn a_row_with_gaps_is_fitted_on_the_entries_that_it_has() {
    let line = span(&[[1.0, 2.0, 2.0]]);
    let row = Row::with_gaps(&[f64::NAN, 3.0, 5.0]).unwrap();
    assert_close(&line.project(row).unwrap(), &[2.0, 4.0, 4.0], 1e-14);
    let residuals = line.score(row).unwrap().unwrap();
    assert_close(
        residuals.values().iter().chain([&residuals.score()]),
        &[0.0, -1.0, 1.0, 2.0],
        1e-14,
    );
    assert_eq!(line.score(Row::with_gaps(&[f64::NAN, 3.0, f64::NAN]).unwrap()), Ok(None));
}

#[test]
fn only_the_projector_and_the_complement_cost_d_by_d() {
    let rng = &mut rng(2);
    let a = Subspace::random(100_000, 2, rng).unwrap();
    let b = a.random_at_angles([0.1, 0.4], rng).unwrap();
    assert_close(
        &a.principal_angles(&Subspace::mean(&[a.clone(), b]).unwrap()).unwrap(),
        &[0.05, 0.2],
        1e-9,
    );
    assert!(
        message(a.projector()).contains("`project`")
            && message(a.complement()).contains("`residual`")
    );
}

#[test]
fn errors_give_the_offending_value() {
    let plane = Subspace::first_axes(3, 2).unwrap();
    assert_eq!(message(Subspace::first_axes(3, 4)), "rank 4 is out of range: must be from 0 to 3");
    assert_eq!(
        message(plane.project([1.0, 2.0])),
        "wrong number of entries in the row: expected 3, found 2"
    );
    assert!(
        message(Subspace::from_rows([[1.0, 2.0], [f64::INFINITY, 0.0]]))
            .contains("inf at row 1, column 0")
    );
    assert!(message(plane.loss([0.0, 1e150, 0.0])).contains("1e150 at row 0, column 1"));
    assert!(
        message(plane.random_at_angles([0.1, 0.2], &mut rng(0)))
            .contains("needs at least 4, found 3")
    );
    assert!(message(plane.geodesic(&plane, f64::NAN)).contains("time is NaN"));
    assert!(message(Subspace::from_orthonormal([[1.0], [1.0]])).contains("B'B - I is 1.0"));
    assert!(
        message(Row::new(&[1.0]).unwrap().with_entry_weights(&[-1.0])).contains("weights: -1e0")
    );
}

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn distances_are_metrics_that_ignore_the_basis(seed in any::<u64>(), d in 1..8usize) {
        let rng = &mut rng(seed);
        let [a, b, c] = [(); 3].map(|()| Subspace::random(d, rng.random_range(d / 3..=d / 2 + 1).min(d), rng).unwrap());
        let again = Subspace::from_columns(a.basis().dot(&normal((a.rank(), a.rank() + 2), rng))).unwrap();
        for distance in [Subspace::sin_theta, Subspace::chordal_distance, Subspace::geodesic_distance] {
            let between = |x, y| distance(x, y).unwrap();
            prop_assert!(between(&a, &again) < 1e-12);
            prop_assert!((between(&a, &b) - between(&b, &again)).abs() < 1e-12);
            prop_assert!(between(&a, &c) <= between(&a, &b) + between(&b, &c) + 1e-12);
            prop_assert!(between(&a, &b) > 1e-6 || (a.rank() == b.rank() && a.rank() % d == 0));
        }
    }

    #[test]
    fn exp_inverts_log_and_geodesics_have_constant_speed(seed in any::<u64>(), d in 1..9usize, time in 0.0..1.0f64) {
        let rng = &mut rng(seed);
        let k = rng.random_range(0..=d);
        let [a, b] = [(); 2].map(|()| Subspace::random(d, k, rng).unwrap());
        let (tangent, distance) = (a.log(&b).unwrap(), a.geodesic_distance(&b).unwrap());
        prop_assert!((norm(&tangent) - distance).abs() < 1e-12);
        prop_assert!(a.exp(&tangent).unwrap().sin_theta(&b).unwrap() < 1e-12);
        prop_assert!((a.geodesic(&b, time).unwrap().geodesic_distance(&a).unwrap() - time * distance).abs() < 1e-12);
    }

    #[test]
    fn chosen_angles_are_recovered_with_their_vectors(seed in any::<u64>(), k in 1..6usize, extra in 0..3usize) {
        let rng = &mut rng(seed);
        let choices = [0.0, 1e-12, 1e-9, 1e-4, 0.3, FRAC_PI_4, 1.2, FRAC_PI_2 - 1e-9, FRAC_PI_2];
        let mut angles: Vec<f64> = (0..k).map(|_| choices[rng.random_range(0..choices.len())]).collect();
        let a = Subspace::random(2 * k + extra, k, rng).unwrap();
        let b = a.random_at_angles(&angles, rng).unwrap();
        angles.sort_by(f64::total_cmp);
        // More axes, orthogonal to both, add no angle.
        let both = Subspace::from_columns(ndarray::concatenate![ndarray::Axis(1), a.basis(), b.basis()]).unwrap();
        let wider = Subspace::from_columns(ndarray::concatenate![ndarray::Axis(1), b.basis(), both.complement().unwrap().basis()]).unwrap();
        for (first, second) in [(&a, &b), (&a, &wider), (&wider, &a)] {
            let pairs = first.principal_vectors(second).unwrap();
            assert_close(&pairs.angles, &angles, 2e-14);
            assert_abs_diff_eq!(pairs.left.t().dot(&pairs.right), Array2::from_diag(&pairs.angles.cos()), epsilon = 1e-13);
            assert_abs_diff_eq!(gram(&pairs.left), Array2::eye(k), epsilon = 1e-13);
            prop_assert!(first.total_loss(pairs.left.t()).unwrap() + second.total_loss(pairs.right.t()).unwrap() < 1e-26);
        }
    }

    #[test]
    fn a_subspace_and_its_complement_split_every_row(seed in any::<u64>(), d in 1..9usize) {
        let rng = &mut rng(seed);
        let (a, x) = (Subspace::random(d, rng.random_range(0..=d), rng).unwrap(), normal(d, rng));
        assert_abs_diff_eq!(a.complement().unwrap().project(&x).unwrap(), a.residual(&x).unwrap(), epsilon = 1e-13);
        assert_abs_diff_eq!(a.projector().unwrap().dot(&x), a.project(&x).unwrap(), epsilon = 1e-13);
        let rows = x.view().insert_axis(ndarray::Axis(0));
        assert_abs_diff_eq!(a.inverse_transform(a.transform(rows).unwrap()).unwrap().row(0), a.project(&x).unwrap(), epsilon = 1e-13);
    }

    #[test]
    fn procrustes_recovers_a_rotation(seed in any::<u64>(), k in 1..6usize) {
        let rng = &mut rng(seed);
        let (source, rotation) = (normal((k + 3, k), rng), frame(k, k, rng));
        assert_abs_diff_eq!(procrustes(&source, source.dot(&rotation)).unwrap(), rotation, epsilon = 1e-11);
    }
}

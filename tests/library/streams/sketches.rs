use approx::assert_abs_diff_eq;
use ndarray::{Array1, Array2, Axis, s};
use proptest::prelude::{any, prop_assert, proptest};
use rand::RngExt;
use subspaces::control::MergeQuality;
use subspaces::online::*;
use subspaces::prelude::*;

use crate::common::*;

/// The sum of squares by its definition, with each row's weight faded by its age.
fn scatter(rows: &Array2<f64>, weights: &Array1<f64>, center: bool, memory: f64) -> Array2<f64> {
    let weights = Array1::from_shape_fn(weights.len(), |i| {
        weights[i] * memory.powi((weights.len() - 1 - i) as i32)
    });
    let deviations = rows - &(weights.dot(rows) / weights.sum() * f64::from(center));
    (&deviations.t() * &weights).dot(&deviations)
}

/// Cuts the rows at random, feeds the parts in random batches, and merges them in a random tree.
fn merged<S: Sketch + Merge + Clone>(
    empty: &S,
    rows: &Array2<f64>,
    weights: &Array1<f64>,
    quality: MergeQuality,
    rng: &mut Generator,
) -> S {
    let (mut parts, mut done) = (vec![empty.clone()], 0);
    while done < rows.nrows() {
        let end = rows.nrows().min(done + [1, 3, 20][rng.random_range(0..3)]);
        let (x, w) = (rows.slice(s![done..end, ..]), weights.slice(s![done..end]));
        parts
            .last_mut()
            .unwrap()
            .update(Batch::new(&x).unwrap().with_weights(&w).unwrap())
            .unwrap();
        parts.extend(rng.random_bool(0.4).then(|| empty.clone()));
        done = end;
    }
    while parts.len() > 1 {
        let i = rng.random_range(1..parts.len());
        let later = parts.remove(i);
        assert_eq!(parts[i - 1].merge(&later), Ok(quality));
    }
    parts.remove(0)
}

fn held(pca: &Pca, less: f64) -> Array2<f64> {
    (&pca.components().t() * &(&pca.energies() - less)).dot(&pca.components())
}

proptest! {
    #![proptest_config(cases(150))]

    #[test]
    fn merged_exact_sketches_equal_one_pass(seed in any::<u64>(), center in any::<bool>(), forget in any::<bool>()) {
        let (rng, memory) = (&mut rng(seed), if forget { 0.95 } else { 1.0 });
        // With the offset, these rows span four directions, which rank 2 and two spare ones hold.
        let (rows, weights) = (normal((60, 3), rng).dot(&normal((3, 7), rng)) + 5.0, normal(60, rng).exp());
        let expected = scatter(&rows, &weights, center, memory);
        let exact = merged(&Covariance::builder(7).center(center).memory(memory).build().unwrap(), &rows, &weights, MergeQuality::Exact, rng);
        let low_rank = merged(&IncrementalSvd::builder(7, 2).center(center).memory(memory).build().unwrap(), &rows, &weights, MergeQuality::Heuristic, rng);
        for pca in [exact.pca(7).unwrap(), low_rank.pca(4).unwrap()] {
            assert_abs_diff_eq!(held(&pca, 0.0), expected, epsilon = 1e-11 * norm(&expected));
            prop_assert!((pca.variance_ratios().sum() - 1.0).abs() < 1e-11);
        }
    }

    #[test]
    fn frequent_directions_stays_within_its_bound_after_any_merges(seed in any::<u64>(), center in any::<bool>(), forget in any::<bool>(), l in 1..5usize, orders in 0..=6i32) {
        let (rng, memory) = (&mut rng(seed), if forget { 0.95 } else { 1.0 });
        let lengths = Array2::from_shape_fn((80, 1), |_| 10f64.powi(rng.random_range(-orders..=orders)));
        let (rows, weights) = (normal((80, 8), rng) * lengths, normal(80, rng).exp());
        let empty = FrequentDirections::builder(8, l).spare(0).center(center).memory(memory).build().unwrap();
        let (sketch, truth) = (merged(&empty, &rows, &weights, MergeQuality::Bounded, rng), scatter(&rows, &weights, center, memory));
        let (bound, rounding, values) = (sketch.error_bound().unwrap(), 1e-12 * truth.diag().sum(), eigen(&truth).0);
        let errors = eigen(&(truth - held(&sketch.pca(l).unwrap(), bound))).0;
        prop_assert!(errors[7] >= -rounding && errors[0] <= bound + rounding);
        prop_assert!((0..=l).all(|k| bound <= values.slice(s![k..]).sum() / (l + 1 - k) as f64 + rounding));
    }

    #[test]
    fn frequent_directions_keeps_its_bound_against_the_direction_that_it_covers_least(seed in any::<u64>()) {
        let (rng, mut truth) = (&mut rng(seed), Array2::zeros((6, 6)));
        let mut sketch = FrequentDirections::builder(6, 1).center(false).build().unwrap();
        for _ in 0..40 {
            let row = sketch.pca(3).unwrap().subspace().residual(normal(6, rng)).unwrap().insert_axis(Axis(0));
            truth += &gram(&row);
            sketch.update(row).unwrap();
        }
        let bound = sketch.error_bound().unwrap();
        prop_assert!(eigen(&(&truth - held(&sketch.pca(3).unwrap(), bound))).0[0] <= bound + 1e-10 && bound <= truth.diag().sum() / 4.0 + 1e-10);
    }
}

#[test]
fn covariance_agrees_with_the_decomposition_of_the_centred_data() {
    let rng = &mut rng(1);
    // Enough rows to be shared among threads.
    let rows = normal((20_000, 12), rng).dot(&normal((12, 12), rng)) + 1e6;
    let mut sketch = Covariance::new(12).unwrap();
    sketch.update(&rows).unwrap();
    let centered = &rows - 1e6;
    let centered = &centered - &centered.mean_axis(Axis(0)).unwrap();
    let (pca, expected) = (sketch.pca(4).unwrap(), gram(&centered) / 19_999.0);
    assert_close(&pca.variances(), &eigen(&expected).0.to_vec()[..4], 1e-11);
    assert!(pca.subspace().sin_theta(&top(&expected, 4)).unwrap() < 1e-10);
    let (first, back) = (
        rows.slice(s![..1, ..]),
        pca.inverse_transform(pca.transform(rows.slice(s![..1, ..])).unwrap()).unwrap(),
    );
    assert_close(
        pca.score(rows.row(0)).unwrap().unwrap().values(),
        &(&first - &back).row(0).to_vec(),
        1e-8,
    );
}

#[test]
fn a_few_components_of_a_large_matrix_are_found_even_when_they_tie() {
    let rng = &mut rng(2);
    let axes = frame(240, 240, rng);
    for leading in [[9.0, 7.0, 5.0, 3.0], [9.0, 9.0, 9.0, 3.0]] {
        let roots =
            Array1::from_shape_fn(
                240,
                |i| if i < 4 { f64::sqrt(leading[i]) } else { 1.0 / i as f64 },
            );
        let mut sketch = Covariance::builder(240).center(false).build().unwrap();
        sketch.update((&axes * &roots).t()).unwrap();
        let pca = sketch.pca(4).unwrap();
        assert_close(pca.energies(), &leading, 1e-12);
        assert!(pca.subspace().total_loss(axes.slice(s![.., ..4]).t()).unwrap() < 1e-24);
    }
}

#[test]
fn a_whole_weight_counts_as_that_many_rows_and_small_ones_have_no_scale() {
    let variance = |rows: &[[f64; 1]], weights: &[f64]| {
        let mut sketch = Covariance::new(1).unwrap();
        sketch.update(Batch::new(rows).unwrap().with_weights(weights).unwrap()).unwrap();
        sketch.pca(1).unwrap().variances()[0]
    };
    assert_close(
        &[
            variance(&[[0.0], [3.0], [99.0]], &[2.0, 1.0, 0.0]),
            variance(&[[0.0], [3.0]], &[0.5, 0.5]),
        ],
        &[3.0, 4.5],
        1e-14,
    );
}

#[test]
fn large_batches_stay_near_the_optimum_and_notice_a_new_direction() {
    let rng = &mut rng(3);
    let scales = Array1::from_shape_fn(60, |j| if j == 59 { 0.0 } else { 1.0 / (1.0 + j as f64) });
    let (steady, mut late) = (normal((6000, 60), rng) * scales, Array2::zeros((600, 60)));
    late.column_mut(59).fill(5.0);
    let mut sketch = IncrementalSvd::builder(60, 4).center(false).build().unwrap();
    for (batch, so_far) in
        [(&steady, steady.clone()), (&late, ndarray::concatenate![Axis(0), steady, late])]
    {
        sketch.update(batch).unwrap();
        assert!(
            sketch.pca(4).unwrap().subspace().total_loss(&so_far).unwrap()
                < 1.0001 * best_loss(&so_far, 4)
        );
    }
}

#[test]
fn the_basis_is_orthonormal_after_a_million_single_rows() {
    let rng = &mut rng(4);
    let rows = near_subspace(5000, 12, 2, 0.01, rng);
    for (memory, rounds) in [(1.0, 1_000_000), (0.8, 100_000)] {
        let mut sketch = IncrementalSvd::builder(12, 2).memory(memory).build().unwrap();
        (0..rounds).for_each(|_| sketch.update_row(rows.row(rng.random_range(0..5000))).unwrap());
        assert_abs_diff_eq!(
            gram(&sketch.pca(4).unwrap().subspace().basis()),
            Array2::eye(4),
            epsilon = 1e-12
        );
    }
}

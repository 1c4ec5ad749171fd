//! Guarantees and threads at widths where d x d is dear.

use ndarray::{Array1, Array2, Axis, s};
use proptest::prelude::{any, prop_assert, proptest};
use rand::RngExt;
use subspaces::control::Budget;
use subspaces::geometry::SparseBatch;
use subspaces::online::*;
use subspaces::prelude::*;

use crate::common::*;

#[test]
fn the_portfolio_has_a_guarantee_at_every_width_and_says_whose() {
    let guarantor = |d| {
        let learner = Portfolio::builder(d, 1).budget(Budget::from_mebibytes(1)).build().unwrap();
        assert_eq!(learner.regret_bound().unwrap().regret(0.0), 0.0);
        learner.guarantor().unwrap().name()
    };
    assert_eq!([20, 200].map(guarantor), ["fantope", "sketched-fantope"]);
    let mut learner = Portfolio::new(3, 1).unwrap();
    learner.observe(Row::with_gaps(&[1.0, f64::NAN, 2.0]).unwrap()).unwrap();
    assert!(learner.guarantor().is_none());
}

proptest! {
    #![proptest_config(cases(24))]

    #[test]
    fn the_sketched_bound_has_the_papers_form_on_hostile_unit_rows(seed in any::<u64>(), k in 1..4usize, halvings in 0..3i32, hostile in any::<bool>()) {
        let (rng, epsilon, d) = (&mut rng(seed), 0.5f64.powi(halvings), 20);
        let mut learner = SketchedFantope::builder(d, k).epsilon(epsilon).build().unwrap();
        let (mut rows, mut loss) = (near_subspace(1500, d, k, 0.05, rng), 0.0);
        for mut row in rows.rows_mut() {
            if hostile && rng.random_bool(0.7) {
                // Of k + 1 axes, the one that it plays least.
                let axis = |j| Array1::from_shape_fn(d, |i| f64::from(i == j));
                let cost = |j| learner.expected_loss(Row::new(&axis(j)).unwrap()).unwrap();
                row.assign(&axis((0..=k).max_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap()));
            }
            loss += learner.observe(&row).unwrap();
        }
        let (best, bound) = (best_loss(&rows, k), learner.regret_bound().unwrap().regret(0.0));
        prop_assert!(loss - best <= bound);
        prop_assert!(bound <= epsilon * best + 2.0 * (1500.0 * k as f64).sqrt() + 4.0, "{bound} {best}");
    }
}

#[test]
fn the_factor_on_the_best_loss_is_real() {
    let rows = Array2::from_shape_fn((1001, 2), |(i, j)| {
        if i == 0 { [0.7, 0.0][j] } else { f64::from(i % 2 == j) }
    });
    let played = |epsilon| {
        run(&mut SketchedFantope::builder(2, 1).epsilon(epsilon).build().unwrap(), &rows).unwrap()
    };
    let (cramped, roomy) = (played(2.0), played(1.0));
    assert_close(&[cramped.loss], &[1000.0], 1e-12);
    assert!(cramped.regret.unwrap() <= cramped.bound.unwrap() && roomy.bound.unwrap() < 50.0);
}

#[test]
fn long_blocks_keep_the_bound_against_rows_that_the_play_misses() {
    let (rng, d) = (&mut rng(1), 40);
    for spread in [0.0, 0.3] {
        let mut learner = Fantope::builder(d, 2).refresh_every(256).build().unwrap();
        let (mut rows, mut loss) = (normal((3000, d), rng) * spread / 6.0, 0.0);
        for mut row in rows.rows_mut() {
            let axis = |j| Array1::from_shape_fn(d, |i| f64::from(i == j));
            let cost = |j| learner.expected_loss(Row::new(&axis(j)).unwrap()).unwrap();
            row += &axis((5..9).max_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap());
            loss += learner.observe(&row).unwrap();
        }
        let bound = learner.regret_bound().unwrap().regret(0.0);
        assert!(
            loss - best_loss(&rows, 2) <= bound && bound < 2.0 * (256.0f64 * 3000.0).sqrt(),
            "{bound}"
        );
    }
    // While the rows are fewer than the columns, it decomposes them and not their Gram matrix.
    let (mut learner, rows) =
        (Fantope::builder(d, 2).refresh_every(256).build().unwrap(), normal((18, d), rng));
    run(&mut learner, &rows).unwrap();
    assert!(learner.subspace().sin_theta(&top(&gram(&rows), 2)).unwrap() < 1e-10);
}

#[test]
fn a_wide_fantope_keeps_its_bound_from_the_leading_axes_alone() {
    let rng = &mut rng(4);
    let rows = normal((1100, 256), rng) * Array1::from_shape_fn(256, |j| 1.0 / (1.0 + j as f64));
    let mut learner = Fantope::new(256, 3).unwrap();
    let played = run(&mut learner, &rows).unwrap();
    assert!(
        played.regret.unwrap() <= played.bound.unwrap()
            && played.bound.unwrap() < 0.1 * norm(&rows).powi(2)
    );
    // Its blocks end at 9, 18 and so on to 288, and then every 256 rows.
    let best = best_fixed_subspace(rows.slice(s![..1056, ..]), 3).unwrap();
    assert!(learner.subspace().sin_theta(&best).unwrap() < 1e-10);
}

#[test]
fn threads_change_no_result_on_wide_rows() {
    let rng = &mut rng(2);
    let (wide, narrow) =
        (near_subspace(700, 6000, 4, 0.003, rng), near_subspace(4000, 300, 4, 0.01, rng));
    let results = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let mut found = run(&mut Portfolio::new(6000, 20).unwrap(), wide.slice(s![..30, ..]))
                .unwrap()
                .losses
                .to_vec();
            for rows in [&wide, &narrow] {
                let d = rows.ncols();
                let sketches: [Box<dyn Sketch>; 2] = [
                    Box::new(IncrementalSvd::new(d, 10).unwrap()),
                    Box::new(FrequentDirections::new(d, 16).unwrap()),
                ];
                for mut sketch in sketches {
                    sketch.update(rows).unwrap();
                    found.extend(sketch.pca(4).unwrap().transform(rows).unwrap());
                }
            }
            found
        })
    };
    assert!(results(1) == results(3));
}

#[test]
fn wide_blocks_of_low_rank_are_summed_exactly() {
    let rng = &mut rng(3);
    let (small, weights, axes) =
        (normal((90, 3), rng) + 4.0, normal(90, rng).mapv(|w| w.max(0.0)), frame(5000, 3, rng));
    let wide = small.dot(&axes.t());
    for center in [true, false] {
        let mut exact = Covariance::builder(3).center(center).memory(0.97).build().unwrap();
        let mut sketch =
            IncrementalSvd::builder(5000, 2).center(center).memory(0.97).build().unwrap();
        exact.update(Batch::new(&small).unwrap().with_weights(&weights).unwrap()).unwrap();
        sketch.update(Batch::new(&wide).unwrap().with_weights(&weights).unwrap()).unwrap();
        let (expected, found) = (exact.pca(3).unwrap(), sketch.pca(3).unwrap());
        assert_close(&found.variances(), &expected.variances().to_vec(), 1e-10);
        assert_close(&[found.total_variance()], &[expected.total_variance()], 1e-10);
    }
}

#[test]
fn a_block_in_any_layout_has_the_mean_and_variance_of_its_columns() {
    let rng = &mut rng(5);
    // Strips of columns end inside these rows, and only the wider are shared among threads.
    for (n, d) in [(21, 1100), (21, 4133)] {
        let rows = normal((n, d), rng).mapv(|entry| entry.max(0.0));
        let entries = rows.indexed_iter().filter(|entry| *entry.1 > 0.0);
        let sparse = SparseBatch::from_triplets(n, d, entries.map(|((i, j), &x)| (i, j, x)));
        let (sparse, by_columns) = (sparse.unwrap(), rows.t().as_standard_layout().into_owned());
        let by_columns = by_columns.t();
        for batch in [Batch::new(&rows), Batch::new(&by_columns), Batch::new(&sparse)] {
            let mut sketch = IncrementalSvd::new(d, 2).unwrap();
            sketch.update(batch.unwrap()).unwrap();
            let pca = sketch.pca(2).unwrap();
            assert_close(pca.mean(), &rows.mean_axis(Axis(0)).unwrap().to_vec(), 1e-13);
            assert_close(&[pca.total_variance()], &[rows.var_axis(Axis(0), 1.0).sum()], 1e-12);
        }
    }
}

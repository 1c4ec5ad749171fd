//! Bad input, and input that is small, flat or extreme.

use ndarray::{Array2, s};
use proptest::prelude::{any, proptest};
use rand::RngExt;
use subspaces::completion::*;
use subspaces::control::Budget;
use subspaces::geometry::SparseBatch;
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

#[test]
fn bad_input_is_an_error_that_names_its_place() {
    let (fit, nan) = (|cells: &Cells| Completion::new().fit(cells), f64::NAN);
    let three = || cells(&[(0, 0, 1.0), (0, 1, 2.0), (1, 0, 3.0)]);
    let table = Batch::with_gaps(&[[1.0, f64::NAN], [3.0, 4.0]]).unwrap();
    for (found, expected) in [
        (message(fit(&cells(&[]))), "too few cells"),
        (message(Completion::new().fit([[nan, nan]])), "too few cells"),
        (message(fit(&three().with_weights([0.0; 3]).unwrap())), "too few cells"),
        (
            message(Completion::new().fit([[1.0, nan], [2.0, f64::INFINITY]])),
            "inf at row 1, column 1",
        ),
        (message(Cells::from_triplets([1, 2], [1, 2], [1.0, nan])), "NaN at row 1"),
        (message(Cells::from_triplets([1, 2, 3], [1, 2], [1, 2])), "row ids: expected 2, found 3"),
        (message(Cells::from_triplets([1], 0.., [1])), "column ids: expected 1"),
        (message(three().with_sds([1.0, 0.0, 1.0])), "error bars: 0e0 at row 1"),
        (message(three().with_sds([1.0])), "error bars: expected 3, found 1"),
        (message(three().with_weights([1.0, 1.0, -1.0])), "weights: -1e0 at row 2"),
        (
            message(table.with_sds(&[[1.0, nan], [-2.0, 1.0]])),
            "error bars: -2e0 at row 1, column 0",
        ),
        (message(table.with_sds(&[[1.0, 1.0], [1.0, nan]])), "error bars: NaN at row 1, column 1"),
        (message(table.with_sds(&[[1.0, 1.0]])), "rows of error bars: expected 2, found 1"),
        (message(table.with_sds(&[[1.0], [1.0]])), "columns of error bars: expected 2, found 1"),
        (
            message(table.with_sds(&[[1.0; 2]; 2]).unwrap().with_entry_weights(&[[1.0; 2]; 2])),
            "both",
        ),
        (message(three().with_row_features([1, 1], [[1.0], [2.0]])), "the id 1 has two rows"),
        (message(three().with_column_ids(["a", "a"])), "occurs twice"),
        (message(Completion::new().rank(3).fit(&three())), "rank 3 is out of range"),
        (message(Completion::new().tolerance(nan).fit(&three())), "tolerance"),
        (message(Completion::new().budget(Budget::from_bytes(99)).fit(&three())), "over budget"),
        (message(fit(&three()).unwrap().adapt([(0, 1.0), (1, nan)])), "NaN at row 1"),
        (message(fit(&three()).unwrap().fill([[1.0]])), "columns: expected 2, found 1"),
    ] {
        assert!(found.contains(expected), "{found}");
    }
}

#[test]
fn the_absent_entries_of_sparse_rows_are_unknown_or_refused_but_never_zeros() {
    let all = triplets(&ratings(60, 30, 1).1);
    let sparse = SparseBatch::from_triplets(60, 30, all.clone()).unwrap();
    let expected = Completion::new().fit(&cells(&all)).unwrap().predict(0, 0);
    assert_eq!(Completion::new().fit(&sparse).unwrap().predict(0, 0), expected);
    assert!(message(Batch::with_gaps(&sparse)).contains("Completion"));
    assert!(Row::with_gaps(&Batch::new(&sparse).unwrap().get(0).unwrap()).is_err());
}

#[test]
fn constant_and_empty_columns_leave_the_others_alone() {
    let rng = &mut rng(2);
    let truth = low_rank(200, 12, 2, rng);
    let mut seen = with_gaps(&(&truth + normal(truth.dim(), rng) * 0.1), 0.2, rng);
    seen.column_mut(10).mapv_inplace(|value| value * 0.0 + 7.0);
    seen.column_mut(11).fill(f64::NAN);
    seen.row_mut(0).fill(f64::NAN);
    let fit = Completion::new().fit(&seen).unwrap();
    assert_eq!(fit.rank(), 2);
    let filled = fit.fill(&seen).unwrap();
    assert!(rms((&filled - &truth).slice(s![1.., ..10]).to_owned()) < 0.15);
    assert!(filled.column(10).iter().all(|&value| value == 7.0));
    assert!(
        fit.predict(1, 11).unwrap().sd > 1.0
            && fit.predict(0, 1).unwrap().sd > 5.0 * fit.predict(1, 1).unwrap().signal_sd
    );
}

#[test]
fn the_search_for_the_rank_stays_within_the_budget() {
    let table = low_rank(200, 60, 12, &mut rng(3));
    let fit = Completion::new().budget(Budget::from_bytes(200_000)).fit(&table).unwrap();
    assert!((6..12).contains(&fit.rank()), "{fit:?}");
}

#[test]
fn the_types_cross_threads() {
    fn check<T: Send + Sync + Clone + std::fmt::Debug>() {}
    check::<(
        Cells,
        Completion,
        CompletionFit,
        CompletionRow<'_>,
        Estimate,
        Clicks,
        ClicksFit,
        ClicksRow<'_>,
    )>();
}

proptest! {
    #![proptest_config(cases(400))]

    #[test]
    fn any_small_matrix_gets_finite_answers(seed in any::<u64>(), n in 1..12usize, d in 1..8usize, kind in 0..7usize) {
        let rng = &mut rng(seed);
        let mut table: Array2<f64> = match kind {
            0 => Array2::from_elem((n, d), 3.0),
            1 => low_rank(n, d, 1, rng).round(),
            2 => normal((n, d), rng) * 1e99,
            3 => normal((n, d), rng) * 1e-300,
            4 => normal((n, d), rng).mapv(|value| 10_f64.powf((30.0 * value).min(99.0))),
            5 => low_rank(n, d, 2, rng) + 1e12,
            _ => normal((n, d), rng),
        };
        table.iter_mut().skip(1).for_each(|value| *value = if rng.random_bool(0.3) { f64::NAN } else { *value });
        let mut given = if rng.random() { Cells::from_matrix(&table).unwrap() } else { cells(&triplets(&table)) };
        let spread = |rng: &mut Generator| 10_f64.powf(rng.random_range(-12.0..1.0));
        if rng.random_bool(0.3) {
            let weights: Vec<f64> = given.iter().map(|_| spread(rng)).collect();
            given = given.with_weights(weights).unwrap();
        }
        if rng.random_bool(0.3) {
            let sds: Vec<f64> = given.iter().map(|cell| (cell.value.abs() * spread(rng)).clamp(1e-100, 1e100)).collect();
            given = given.with_sds(sds).unwrap();
        }
        let mut settings = Completion::new().robust(rng.random());
        if rng.random_bool(0.3) {
            settings = settings.rank(given.row_ids().len().min(given.column_ids().len()));
        }
        let mut fit = settings.fit(&given).unwrap();
        fit.update(&cells(&[(0, d, 1.0), (n, 0, 2.0)])).unwrap();
        for (i, j) in (0..=n + 1).flat_map(|i| (0..=d + 1).map(move |j| (i, j))) {
            let estimate = fit.predict(i, j).unwrap();
            assert!(estimate.value.is_finite() && estimate.sd.is_finite(), "{estimate:?}");
        }
        assert!(fit.log_likelihood().is_finite());
        for standardize in [false, true] {
            let pca = fit.pca_at(1, standardize).unwrap();
            assert!(pca.total_variance().is_finite() && pca.mean().iter().all(|mean| mean.is_finite()));
        }
    }
}

#[test]
fn columns_whose_ratings_all_tie_by_chance_keep_their_noise() {
    // Nearly everyone gives five stars, so most columns have nothing else.
    let rng = &mut rng(4);
    let draw = |cell: usize| {
        let column = (1500.0 * rng.random::<f64>().powi(3)) as usize;
        (cell % 300, column, if rng.random_bool(0.03) { 1.0 } else { 5.0 })
    };
    let all: Vec<_> = (0..6000).map(draw).collect();
    let fit = Completion::new().fit(&cells(&all)).unwrap();
    assert!(fit.report().converged() && fit.rank() == 0, "{fit:?}");
    // The true noise is 4 sqrt(0.03 * 0.97) = 0.68.
    assert!(
        fit.noise_sd().iter().all(|&noise| noise > 0.1) && fit.noise_sd().mean().unwrap() > 0.5
    );
}

#[test]
fn noiseless_cells_of_few_values_are_fitted() {
    for seed in 0..12 {
        let rng = &mut rng(seed);
        let [u, v] = [60, 90]
            .map(|count| Array2::from_shape_fn((count, 1), |_| f64::from(rng.random_range(0..3))));
        let truth = match seed % 3 {
            0 => u.dot(&v.t()),
            1 => &u + &v.t(),
            _ => Array2::from_shape_fn((60, 90), |(i, j)| f64::from(j == i * i % 90)),
        };
        let seen = with_gaps(&truth, 0.1, rng);
        for given in [Cells::from_matrix(&seen).unwrap(), cells(&triplets(&seen))] {
            let fit = Completion::new().fit(&given).unwrap();
            // No model can tell where a row's single 1 is.
            assert!(error(&fit, &seen, &truth) < if seed % 3 == 2 { 0.2 } else { 0.01 }, "{seed}");
        }
    }
}

#[test]
fn a_regular_design_whose_columns_look_alike_is_told_apart() {
    let truth = Array2::from_shape_fn((32, 8), |(i, j)| if i % 2 == j / 4 { 5.0 } else { 1.0 });
    let seen =
        Array2::from_shape_fn(
            (32, 8),
            |(i, j)| if i / 2 % 4 == j % 4 { f64::NAN } else { truth[(i, j)] },
        );
    assert!(error(&Completion::new().fit(&seen).unwrap(), &seen, &truth) < 0.01);
    let liked =
        triplets(&seen).into_iter().filter(|cell| cell.2 == 5.0).map(|(i, j, _)| (i, j, 1.0));
    let clicks = Clicks::new().fit(&cells(&Vec::from_iter(liked))).unwrap();
    assert_eq!(*clicks.row(1).top(1)[0].0, 4.into());
}

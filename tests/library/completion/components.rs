//! PCA from a fit, `Pca` on rows with gaps, and the plain weighted problem.

use ndarray::{Array1, Array2, s};
use rand::RngExt;
use subspaces::completion::{Cells, Completion};
use subspaces::online::{Covariance, Krylov, WeightedLowRank, approximate};
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

#[test]
fn with_no_gaps_it_is_plain_pca() {
    for (d, standardize) in [(12, false), (12, true), (130, false), (130, true)] {
        let rng = &mut rng(1);
        let table = (low_rank(150, d, 3, rng) + normal((150, d), rng)) * normal(d, rng).exp()
            + normal(d, rng) * 50.0;
        let mut sketch = Covariance::builder(d).standardize(standardize).build().unwrap();
        sketch.update(&table).unwrap();
        let (expected, found) = (
            sketch.pca(5).unwrap(),
            Completion::new().fit(&table).unwrap().pca_at(5, standardize).unwrap(),
        );
        assert_close(&found.variances(), &expected.variances().to_vec(), 1e-8);
        assert_close(&found.variance_ratios(), &expected.variance_ratios().to_vec(), 1e-8);
        assert!(rms(found.transform(&table).unwrap() - expected.transform(&table).unwrap()) < 1e-3);
    }
}

#[test]
fn gaps_do_not_shrink_the_variances_and_error_bars_do_not_swell_them() {
    for d in [15, 110] {
        let rng = &mut rng(2);
        let table = low_rank(1200, d, 2, rng) + normal((1200, d), rng) * 2.0;
        let expected = Krylov::new(2).fit(&table).unwrap();
        let (gappy, sds) =
            (with_gaps(&table, 0.5, rng), table.mapv(|_| rng.random_range(0.5..4.0)));
        let blurred = &table + normal(table.dim(), rng) * &sds;
        for batch in [
            Batch::with_gaps(&gappy).unwrap(),
            Batch::new(&blurred).unwrap().with_sds(&sds).unwrap(),
        ] {
            let found = Completion::new().fit(batch).unwrap().pca().unwrap();
            assert_close(&(found.variances() / expected.variances()), &[1.0; 2], 0.08);
            assert_close([&found.total_variance()], &[expected.total_variance()], 0.03);
        }
    }
}

#[test]
fn rows_offsets_are_a_direction_and_names_come_along() {
    let given = cells(&triplets(&ratings(300, 60, 3).1));
    let pca = Completion::new().fit(&given).unwrap().pca().unwrap();
    assert_eq!((pca.rank(), pca.names()), (4, None));
    let named = Cells::from_matrix(normal((9, 2), &mut rng(4)))
        .unwrap()
        .with_column_ids(["width", "age"])
        .unwrap();
    assert_eq!(
        Completion::new().fit(&named).unwrap().pca().unwrap().names().unwrap(),
        ["width", "age"]
    );
}

#[test]
fn a_row_with_few_cells_gets_its_expected_coordinates() {
    let rng = &mut rng(5);
    let table = low_rank(600, 30, 5, rng) + normal((600, 30), rng) * 0.5;
    let pca = Krylov::new(5).fit(&table).unwrap();
    let (whole, mut few) = (pca.transform(&table).unwrap(), table.clone());
    few.slice_mut(s![.., 5..]).fill(f64::NAN);
    let found = pca.transform(Batch::with_gaps(&few).unwrap()).unwrap();
    assert!(rms(&found - &whole) < 0.6 * rms(whole.clone()));
    // An expectation's errors are uncorrelated with it.
    assert!(((&whole - &found) * &found).sum().abs() < 0.05 * found.pow2().sum());

    // A huge error bar is a gap, and a tiny one is none.
    let sds = few.mapv(|value| if value.is_nan() { 1e9 } else { 1e-9 });
    assert!(
        rms(pca.transform(Batch::new(&table).unwrap().with_sds(&sds).unwrap()).unwrap() - found)
            < 1e-9
    );
}

#[test]
fn whitened_rows_have_a_way_back() {
    let table = normal((40, 3), &mut rng(6)) * ndarray::array![1.0, 50.0, 0.1] + 7.0;
    for standardize in [false, true] {
        let pca = Krylov::new(3).standardize(standardize).fit(&table).unwrap();
        assert!(rms(pca.unwhiten(pca.whiten(&table).unwrap()).unwrap() - &table) < 1e-9);
    }
}

#[test]
fn weights_of_rank_one_have_the_optimum_of_a_rescaled_svd() {
    let rng = &mut rng(7);
    let table = low_rank(60, 9, 3, rng) + normal((60, 9), rng) * 0.5;
    let roots = normal((60, 1), rng).exp().dot(&normal((1, 9), rng).exp());
    let weights = roots.pow2();
    let fit = WeightedLowRank::new(2)
        .fit(Batch::new(&table).unwrap().with_entry_weights(&weights).unwrap())
        .unwrap();
    assert!(fit.report.converged());
    assert_close([&fit.report.objective], &[best_loss(&(&table * &roots), 2)], 1e-6);
}

#[test]
fn the_direct_solution_recovers_gaps_and_is_no_worse_than_a_learner() {
    let rng = &mut rng(8);
    let truth = low_rank(80, 20, 3, rng) * Array1::linspace(1.0, 5.0, 20);
    let (exact, noisy) =
        (with_gaps(&truth, 0.5, rng), with_gaps(&(&truth + normal(truth.dim(), rng)), 0.5, rng));
    let fit = WeightedLowRank::new(3).fit(Batch::with_gaps(&exact).unwrap()).unwrap();
    assert!(fit.subspace.total_loss(&truth).unwrap() < 1e-9 * truth.pow2().sum());
    let rows = Batch::with_gaps(&noisy).unwrap();
    let online = approximate(Portfolio::new(20, 3).unwrap(), rows, 300, rng).unwrap();
    assert!(WeightedLowRank::new(3).fit(rows).unwrap().report.objective < online.cost);
    for awkward in [
        Array2::zeros((2, 4)),
        Array2::from_elem((2, 4), f64::NAN),
        Array2::from_elem((9, 4), 1e100),
    ] {
        let fit = WeightedLowRank::new(3).fit(Batch::with_gaps(&awkward).unwrap()).unwrap();
        assert!(fit.subspace.rank() == 3 && fit.report.objective < 1e180);
    }
}

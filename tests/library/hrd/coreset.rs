use approx::assert_abs_diff_eq;
use ndarray::{Array2, ArrayRef2, aview1, s};
use proptest::prelude::{any, prop_assert, prop_assert_eq, proptest};
use subspaces::online::{Coreset, RowSampler};
use subspaces::prelude::*;

use crate::common::*;

fn filled(rows: &ArrayRef2<f64>, rank: usize, oversampling: f64, seed: u64) -> Coreset {
    let mut coreset =
        Coreset::builder(rows.ncols(), rank).oversampling(oversampling).seed(seed).build().unwrap();
    rows.rows().into_iter().for_each(|row| _ = coreset.offer(row).unwrap());
    coreset
}

/// The largest relative error in the cost of any rank-k subspace, by Dinkelbach's iteration.
fn distortion(truth: &Array2<f64>, found: &ArrayRef2<f64>, rank: usize) -> f64 {
    let worst = |error: Array2<f64>| {
        (0..8).fold(0.0, |ratio: f64, _| {
            let v =
                eigen(&(&error - truth * ratio)).1.slice(s![.., ..truth.nrows() - rank]).to_owned();
            v.t().dot(&error).dot(&v).diag().sum() / v.t().dot(truth).dot(&v).diag().sum()
        })
    };
    worst(found.to_owned() - truth).max(worst(truth.to_owned() - found))
}

proptest! {
    #![proptest_config(cases(30))]

    /// Invariant 21. A `Coreset` only ever adds rows, each weighted by 1 over its chance of being
    /// kept. Its `gram` is their weighted sum, and its `ridge` never falls. At an oversampling of 1
    /// or more, it keeps the first row that is not 0.
    #[test]
    fn i21_the_coreset_only_appends_rows_weighted_by_their_probability(seed in any::<u64>(), oversampling in 1.0..4.0f64, lazy in any::<bool>()) {
        let rows = near_subspace(150, 4, 2, 0.2, &mut rng(seed));
        let mut coreset = Coreset::builder(4, 2).oversampling(oversampling).staleness(if lazy { 0.3 } else { 0.0 }).seed(seed).build().unwrap();
        prop_assert!(!coreset.offer([0.0; 4]).unwrap());
        for row in rows.rows() {
            let (before, probability) = (coreset.clone(), coreset.probability(row).unwrap());
            let kept = coreset.offer(row).unwrap();
            prop_assert!(kept == before.would_keep(Row::new(&row).unwrap()).unwrap() && (kept || !before.is_empty()));
            prop_assert!(probability > 0.0 && probability <= 1.0 && coreset.ridge() >= before.ridge() * (1.0 - 1e-9));
            prop_assert!(coreset.kept().slice(s![..before.len(), ..]) == before.kept() && coreset.weights().starts_with(before.weights()));
            prop_assert_eq!(coreset.weights().get(before.len()).copied(), kept.then_some(probability.recip()));
        }
        assert_abs_diff_eq!((&coreset.kept().t() * &aview1(coreset.weights())).dot(&coreset.kept()), coreset.gram(), epsilon = 1e-9);
    }

    /// Invariant 22. Scaling a stream by a power of two changes none of a coreset's choices. If the
    /// rows have rank k, the coreset's best subspace fits them all exactly.
    #[test]
    fn i22_scale_changes_no_choice_and_exact_rank_is_recovered(seed in any::<u64>(), power in -200..200i32) {
        let rows = near_subspace(300, 5, 2, 0.0, &mut rng(seed));
        let (plain, scaled) = (filled(&rows, 2, 4.0, seed), filled(&(&rows * 2f64.powi(power)), 2, 4.0, seed));
        prop_assert_eq!(plain.weights(), scaled.weights());
        prop_assert!(plain.len() < 200 && top(&plain.gram(), 2).total_loss(&rows).unwrap() < 1e-9);
    }
}

/// Invariant 23. At an oversampling of 16, on 2000 rows, a coreset has every subspace's loss right
/// to within half. Averaged over 100 seeds, its weights sum to the number of rows, within 5%. This
/// is measured, and not proved.
#[test]
fn i23_costs_are_kept_and_the_weights_are_unbiased() {
    let mut total = 0.0;
    for seed in 0..100 {
        let rows = near_subspace(2000, 6, 2, 0.05, &mut rng(seed));
        let coreset = filled(&rows, 2, 16.0, seed);
        assert!(distortion(&gram(&rows), &coreset.gram(), 2) <= 0.5 && coreset.len() < 700);
        total += coreset.weights().iter().sum::<f64>() / 2000.0;
    }
    assert_abs_diff_eq!(total / 100.0, 1.0, epsilon = 0.05);
}

//! The two HRD learners, end to end.

use std::f64::consts::LN_2;

use ndarray::Array2;
use proptest::prelude::{any, prop_assert, proptest};
use subspaces::online::hrd::*;
use subspaces::online::{self, Coreset, RowSampler};
use subspaces::prelude::*;

use crate::common::*;

/// The loss of the path of the expert whose leaves hold the optimum's axes.
fn optimums_path(learner: &ExactHrd, rows: &Array2<f64>) -> f64 {
    let optimum = eigen(&gram(rows)).1;
    let leaves: Vec<usize> = (0..learner.rank())
        .map(|i| learner.partition().locate(optimum.column(i)).unwrap())
        .collect();
    let expert = (0..).find(|&expert| learner.tuple(expert).unwrap() == leaves).unwrap();
    learner.experts().losses()[expert] * learner.loss_scale()
}

fn floored(dimension: usize, floor: f64) -> SphericalTree {
    SphericalTree::builder(dimension)
        .epsilon(1.0)
        .schedule(Diameters::new().with_floor(floor))
        .build()
        .unwrap()
}

proptest! {
    #![proptest_config(cases(16))]

    /// Invariant 17. At rank 1, `ExactHrd` keeps its first bound. The path of the best line keeps
    /// it without the term B.
    #[test]
    fn i17_rank_one_has_a_multiplicative_bound(seed in any::<u64>(), epsilon in 0.1..1.0f64, rounds in 1..60usize, noise in 0.0..0.5f64) {
        let rows = near_subspace(rounds, 2, 1, noise, &mut rng(seed));
        let tree = SphericalTree::builder(2).epsilon(epsilon).build().unwrap();
        let depth = tree.depth_limit(Some(rounds)) as f64;
        let mut learner = ExactHrd::builder(2, 1).partition(tree).horizon(rounds).build().unwrap();
        let (run, best) = (online::run(&mut learner, &rows).unwrap(), best_loss(&rows, 1));
        let geometry = (1.0 + epsilon / 2.0).powi(2) * best + depth + 0.51 * epsilon;
        prop_assert!(optimums_path(&learner, &rows) <= geometry + 1e-9 && run.regret.unwrap() <= run.bound.unwrap());
        prop_assert!(best + run.bound.unwrap() <= (geometry + (rounds as f64 * depth * LN_2 / 2.0).sqrt()) * (1.0 + 1e-5));
    }

    /// Invariant 18. At any rank it keeps the third bound, also when a coreset chooses the rows
    /// that refine. The best subspace's path again needs no B.
    #[test]
    fn i18_any_rank_has_an_additive_bound_with_or_without_the_coreset(seed in any::<u64>(), gated in any::<bool>()) {
        let (rows, builder) = (near_subspace(40, 3, 2, 0.1, &mut rng(seed)), ExactHrd::builder(3, 2).partition(floored(3, 0.6)));
        let mut learner = if gated { builder.coreset(Coreset::builder(3, 2).oversampling(0.5).seed(seed).build().unwrap()) } else { builder }.build().unwrap();
        let (mut loss, mut drift) = (0.0, 0.0);
        for row in rows.rows() {
            drift += (2.0 * learner.partition().diameter().powi(2)).min(1.0);
            loss += learner.observe(row).unwrap();
        }
        let (best, experts) = (best_loss(&rows, 2), learner.experts());
        prop_assert!(optimums_path(&learner, &rows).sqrt() <= best.sqrt() + drift.sqrt() + 1e-6);
        prop_assert!(loss - best <= learner.regret_bound().unwrap().regret(best));
        for (expert, log_mass) in experts.log_masses().iter().enumerate() {
            let product: f64 = learner.tuple(expert).unwrap().iter().map(|&leaf| learner.partition().mass(leaf).unwrap()).product();
            prop_assert!((log_mass - product.ln()).abs() < 1e-9);
        }
        prop_assert!(experts.losses().len() == learner.partition().leaves().pow(2));
    }

    #[test]
    fn i19_a_fixed_grid_has_a_plain_regret_bound(seed in any::<u64>(), k in 1..3usize) {
        let rows = near_subspace(50, 3, k, 0.1, &mut rng(seed));
        let mut learner = ExactHrd::builder(3, k).partition(SphericalTree::builder(3).uniform_grid(0.6).build().unwrap()).build().unwrap();
        let run = online::run(&mut learner, &rows).unwrap();
        prop_assert!(optimums_path(&learner, &rows) <= best_loss(&rows, k) + 50.0 * 0.6f64.sin().powi(2) && run.regret.unwrap() <= run.bound.unwrap());
        prop_assert!(learner.regret_bound().is_some_and(|bound| bound.multiplier == 1.0 && bound.root == 0.0));
    }

    /// Invariant 13. No learner sees a row before it is charged. Give d copies of a learner one
    /// vector each of an orthonormal basis: their losses sum to d less the expected rank of its
    /// play. `conformance::check_losses` tests this on any learner.
    #[test]
    fn i13_the_exact_learner_is_charged_before_it_refines(seed in any::<u64>(), rounds in 0..6usize) {
        let (rng, mut learner) = (&mut rng(seed), ExactHrd::builder(3, 2).partition(floored(3, 0.7)).build().unwrap());
        unit_rows(normal((rounds, 3), rng)).rows().into_iter().for_each(|row| _ = learner.observe(row).unwrap());
        let rank = |expert: usize| {
            let centroids: Vec<Vec<f64>> = learner.tuple(expert).unwrap().iter().map(|&leaf| learner.partition().centroid(leaf).unwrap().to_vec()).collect();
            if norm(&(ndarray::arr1(&centroids[0]).abs() - ndarray::arr1(&centroids[1]).abs())) < 1e-9 && angle_between(&centroids[0], &centroids[1]).unwrap().sin() < 1e-9 { 1.0 } else { 2.0 }
        };
        let mean_rank: f64 = learner.experts().probabilities().iter().enumerate().map(|(expert, p)| p * rank(expert)).sum();
        let total: f64 = frame(3, 3, rng).rows().into_iter().map(|axis| learner.clone().observe(axis).unwrap()).sum();
        prop_assert!((total - (3.0 - mean_rank)).abs() < 1e-9);
    }
}

#[test]
fn the_exact_learner_runs_long_streams_within_its_bound() {
    let rng = &mut rng(1);
    let gated = ExactHrd::builder(2, 1)
        .coreset(Coreset::builder(2, 1).oversampling(2.0).build().unwrap())
        .horizon(10_000);
    let coarse = ExactHrd::builder(3, 2).partition(floored(3, 0.5)).horizon(1000);
    for (builder, rows) in [
        (gated, near_subspace(10_000, 2, 1, 0.2, rng)),
        (coarse, near_subspace(1000, 3, 2, 0.1, rng)),
    ] {
        let run = online::run(&mut builder.build().unwrap(), &rows).unwrap();
        assert!(
            run.regret.unwrap() <= run.bound.unwrap() && run.regret.unwrap() < 40.0,
            "{:?}",
            (run.regret, run.bound)
        );
    }
}

#[test]
fn past_its_budget_the_exact_learner_refuses_and_keeps_its_state() {
    let mut learner = ExactHrd::builder(3, 1)
        .coreset(Coreset::new(3, 1).unwrap())
        .max_experts(100)
        .build()
        .unwrap();
    let before = format!("{learner:?}");
    assert!(
        message(learner.observe([0.6, 0.0, 0.8])).contains("`Hrd`")
            && learner.check(Row::new(&[0.6, 0.0, 0.8]).unwrap()).is_err()
    );
    assert!(message(learner.observe([2.0, 0.0, 0.0])).contains("length is 2.0"));
    assert_eq!((learner.observe([0.0; 3]), format!("{learner:?}")), (Ok(0.0), before));
}

#[derive(Debug)]
struct Halving;

impl Schedule for Halving {
    fn floor(&self, round: u64, _: f64) -> f64 {
        0.5f64.powi(round.min(5) as i32)
    }
}

#[derive(Debug)]
struct EveryOther(bool);

impl RowSampler for EveryOther {
    fn would_keep(&self, _: Row<'_>) -> subspaces::Result<bool> {
        Ok(!self.0)
    }

    fn offer_row(&mut self, _: Row<'_>) -> subspaces::Result<bool> {
        self.0 = !self.0;
        Ok(self.0)
    }
}

#[test]
fn a_users_schedule_and_sampler_plug_in() {
    let tree = SphericalTree::builder(2).schedule(Halving).build().unwrap();
    let mut learner =
        ExactHrd::builder(2, 1).partition(tree).sampler(EveryOther(false)).build().unwrap();
    (0..10).for_each(|round| {
        _ = learner.observe(if round % 2 == 0 { [1.0, 0.0] } else { [0.0, 1.0] }).unwrap()
    });
    let diameter = |x: [f64; 2]| {
        learner.partition().region(learner.partition().locate(x).unwrap()).unwrap().diameter()
    };
    assert!(
        (1.0 / 64.0..=1.0 / 32.0).contains(&diameter([1.0, 0.0])) && diameter([0.0, 1.0]) > 0.1
    );
    assert_eq!(learner.regret_bound().unwrap().multiplier, 1.0);
}

#[test]
fn the_practical_learner_finds_any_plane_in_two_rows_and_keeps_its_caps() {
    let rng = &mut rng(2);
    let run =
        online::run(&mut Hrd::new(5, 2).unwrap(), near_subspace(1000, 5, 2, 0.0, rng)).unwrap();
    assert!(run.loss < 3.0, "{}", run.loss);
    let mut learner = Hrd::builder(6, 2).max_leaves(40).build().unwrap();
    online::run(&mut learner, normal((3000, 6), rng)).unwrap();
    assert_eq!((learner.centroids().nrows(), learner.weights().len()), (40, 16));
    assert_close(
        &[learner.weights().iter().sum(), norm(&learner.centroids()).powi(2)],
        &[1.0, 40.0],
        1e-12,
    );
}

#[test]
fn a_row_repeated_a_million_times_leaves_the_practical_tree_one_leaf() {
    let mut learner = Hrd::new(3, 1).unwrap();
    let loss: f64 = (0..1_000_000).map(|_| learner.observe([0.0, 2.0, 0.0]).unwrap()).sum();
    assert!(learner.centroids().nrows() == 1 && learner.coreset().len() < 600 && loss < 12.0);
}

//! Multiplicative weights, entry weights and the reduction.

use ndarray::{Array1, Array2};
use proptest::prelude::{any, prop_assert, proptest};
use rand::RngExt;
use subspaces::online::hrd::SphericalTree;
use subspaces::online::*;
use subspaces::prelude::*;

use crate::common::*;

fn potential(tree: &MassTree, rate: f64) -> f64 {
    tree.log_masses()
        .iter()
        .zip(tree.losses())
        .map(|(mass, loss)| (mass - rate * loss).exp())
        .sum::<f64>()
        .ln()
}

proptest! {
    #![proptest_config(cases(100))]

    /// Invariant 14. Splitting an expert changes no play. Its parts share its probability, and the
    /// sum of mass × exp(−rate × loss) stays the same.
    ///
    /// Invariant 15. After every round, the expected loss is within the `MassTree`'s bound of every
    /// path's loss.
    ///
    /// Invariant 16. A `MassTree` plays just as `Hedge` would have, had it been given the final
    /// paths and their masses at the start.
    #[test]
    fn i14_i15_i16_a_mass_tree_is_hedge_over_its_final_paths(seed in any::<u64>(), scale in 0.05..4.0f64, anytime in any::<bool>()) {
        let (rng, rate) = (&mut rng(seed), if anytime { LearningRate::Anytime(scale) } else { LearningRate::Fixed(scale) });
        let rate_at = |round: usize| if anytime { scale / (round as f64).sqrt() } else { scale };
        let mut tree = MassTree::new(&[1.0, 3.0], rate).unwrap();
        // For each path, the expert that it was in each round; and each round's play and losses.
        let mut paths: Vec<Vec<usize>> = vec![vec![]; 2];
        let mut rounds: Vec<(Vec<f64>, Vec<f64>)> = vec![];
        for round in 1..=40 {
            let play = tree.probabilities().to_vec();
            let losses: Vec<f64> = play.iter().map(|&p| if p * play.len() as f64 > 1.0 { 1.0 } else { rng.random::<f64>().powi(2) }).collect();
            paths.iter_mut().enumerate().for_each(|(expert, path)| path.push(expert));
            tree.update(&losses).unwrap();
            rounds.push((play, losses));
            if rng.random_bool(0.3) {
                let expert = rng.random_range(0..paths.len());
                let before = (potential(&tree, scale), tree.probabilities()[expert]);
                let added = tree.split(expert, &normal(3, rng).exp().to_vec()).unwrap();
                let shared: f64 = tree.probabilities()[expert] + tree.probabilities()[added].iter().sum::<f64>();
                assert_close(&[potential(&tree, scale), shared, tree.probabilities().iter().sum()], &[before.0, before.1, 1.0], 1e-9);
                paths.extend(vec![paths[expert].clone(); 2]);
            }
            for (expert, path) in paths.iter().enumerate() {
                let own: f64 = path.iter().zip(&rounds).map(|(&was, round)| round.1[was]).sum();
                let bound = -tree.log_masses()[expert] / rate_at(round) + (1..=round).map(rate_at).sum::<f64>() / 8.0;
                assert_close(&[tree.losses()[expert], tree.regret_bound(expert).unwrap()], &[own, bound], 1e-12);
                prop_assert!(tree.loss() <= own + bound + 1e-9);
            }
        }
        let mut totals = Array1::<f64>::zeros(paths.len());
        for (t, (play, losses)) in rounds.iter().enumerate() {
            let weights = (Array1::from(tree.log_masses().to_vec()) - &totals * rate_at(t + 1)).exp();
            let mut replayed = vec![0.0; play.len()];
            for (p, path) in paths.iter().enumerate() {
                replayed[path[t]] += weights[p] / weights.sum();
                totals[p] += losses[path[t]];
            }
            assert_close(play, &replayed, 1e-10);
        }
    }

    /// Invariant 24. With entry weights, a loss lies between the plain loss times the least weight
    /// and times the largest. It is at most the weighted error of the plain projection. It equals
    /// the plain loss once the row and the basis are scaled by the weights' roots. Invariant 12
    /// holds for an orthonormal basis, with the largest weight over the root of the least in place
    /// of 1 / σ.
    #[test]
    fn i24_the_weighted_loss_lies_between_its_bounds(seed in any::<u64>(), k in 1..4usize, size in 0.0..0.3f64) {
        let rng = &mut rng(seed);
        let (u, x, w) = (frame(5, k, rng), unit(normal(5, rng)), Array1::from_shape_fn(5, |_| 10f64.powf(rng.random_range(-2.0..1.0))));
        let (row, subspace) = (Row::new(&x).unwrap().with_entry_weights(&w).unwrap(), Subspace::from_orthonormal(&u).unwrap());
        let (least, most) = (w.fold(f64::MAX, |a, &b| a.min(b)), w.fold(0.0, |a: f64, &b| a.max(b)));
        let (weighted, plain, projected) = (subspace.loss(row).unwrap(), subspace.loss(&x).unwrap(), subspace.residual(&x).unwrap().pow2().dot(&w));
        prop_assert!(least * plain <= weighted + 1e-9 && weighted <= projected + 1e-9 && projected <= most * plain + 1e-9);
        let rescaled = Subspace::from_rows(&u.t() * &w.sqrt()).unwrap().loss(&x * &w.sqrt()).unwrap();
        assert_close(&[rescaled, subspace.residual(row).unwrap().pow2().dot(&w)], &[weighted; 2], 1e-9);
        let change = normal((5, k), rng) * size;
        prop_assert!(Subspace::from_columns(&u + &change).unwrap().loss(row).unwrap().sqrt() <= weighted.sqrt() + most / least.sqrt() * norm(&change) + 1e-9);
    }

    /// Invariant 25. `approximate` returns the best subspace that its learner played. So its cost
    /// is at most their mean cost, and at least C. Averaged over seeds, that mean exceeds the
    /// optimum by no more than the reported bound.
    #[test]
    fn i25_the_reduction_returns_its_best_iterate(seed in any::<u64>(), k in 1..3usize) {
        let rng = &mut rng(seed);
        let rows = normal((12, 4), rng) * 30.0;
        let found = approximate(Fantope::new(4, k).unwrap(), &rows, 20, rng).unwrap();
        prop_assert!(found.cost == found.subspace.total_loss(&rows).unwrap());
        prop_assert!(best_loss(&rows, k) - 1e-7 <= found.cost && found.cost <= found.mean_cost + 1e-7);
    }
}

#[test]
fn plain_hedge_is_algorithm_3() {
    let mut hedge = Hedge::new(2, LearningRate::Fixed(3f64.ln())).unwrap();
    assert_close(
        &[
            hedge.update(&[1.0, 0.0]).unwrap(),
            hedge.update(&[1.0, 0.0]).unwrap(),
            hedge.probabilities()[0],
        ],
        &[0.5, 0.25, 0.1],
        1e-14,
    );
    assert!(message(hedge.update(&[0.0, 1.5])).contains("1.5") && hedge.rounds() == 2);
}

/// The least weighted cost of any of 2000 lines in the plane.
fn best_line(rows: Batch<'_>) -> f64 {
    (0..2000)
        .map(|i| f64::from(i) * std::f64::consts::PI / 2000.0)
        .map(|a| span(&[[a.cos(), a.sin()]]).total_loss(rows).unwrap())
        .fold(f64::MAX, f64::min)
}

#[test]
fn i25_the_reduction_solves_weighted_approximation_within_its_bound() {
    let rng = &mut rng(1);
    let (x, w) = (near_subspace(20, 2, 1, 0.3, rng) * 5.0, normal((20, 2), rng).exp());
    let rows = Batch::new(&x).unwrap().with_entry_weights(&w).unwrap();
    let (best, mut mean, mut bound) = (best_line(rows), 0.0, 0.0);
    for _ in 0..10 {
        let learner = ExactHrd::builder(2, 1)
            .partition(SphericalTree::builder(2).uniform_grid(0.02).build().unwrap())
            .build()
            .unwrap();
        let found = approximate(learner, rows, 500, rng).unwrap();
        assert!(found.cost < 1.02 * best);
        (mean, bound) = (mean + found.mean_cost, bound + found.bound.unwrap().regret(best));
    }
    assert!(mean / 10.0 - best <= bound / 10.0);
}

#[test]
fn both_hrd_learners_charge_and_learn_from_entry_weights() {
    let rng = &mut rng(2);
    let (x, w) = (
        near_subspace(600, 2, 1, 0.1, rng),
        Array2::from_shape_fn((600, 2), |_| rng.random_range(1.0..4.0)),
    );
    let rows = Batch::new(&x).unwrap().with_entry_weights(&w).unwrap();
    let (best, mut exact) = (
        best_line(rows),
        ExactHrd::builder(2, 1)
            .max_weight(4.0)
            .coreset(Coreset::new(2, 1).unwrap())
            .build()
            .unwrap(),
    );
    let played = run(&mut exact, rows).unwrap();
    assert!(
        played.regret.is_none() && played.loss <= best + exact.regret_bound().unwrap().regret(best)
    );
    assert!(
        exact.subspace().total_loss(rows).unwrap() < 1.5 * best
            && run(&mut Hrd::new(2, 1).unwrap(), rows).unwrap().loss < 1.5 * best
    );
    assert!(
        message(exact.observe(Row::new(&[1.0, 0.0]).unwrap().with_weight(5.0).unwrap()))
            .contains("weight is 5.0")
    );
    exact.observe(Row::with_gaps(&[1.0, f64::NAN]).unwrap()).unwrap();
    assert_eq!(exact.regret_bound(), None);
}

//! Statements of the online paper that fail as printed, each beside its repair.

use std::f64::consts::PI;

use ndarray::{Array1, array};
use subspaces::online::hrd::*;
use subspaces::online::{LearningRate, MassTree};
use subspaces::prelude::*;

use super::tree::line_loss;
use crate::common::*;

fn centroid_near(tree: &SphericalTree, x: &Array1<f64>) -> Array1<f64> {
    tree.centroid(tree.locate(x).unwrap()).unwrap().to_vec().into()
}

fn at(angle: f64) -> Array1<f64> {
    array![angle.cos(), angle.sin()]
}

#[test]
fn the_printed_loss_is_not_a_projection() {
    let (v, x) = (array![[1.0, 1.0, 1.0], [0.0, 0.0, 0.0], [0.0, 0.0, 0.0]], array![1.0, 0.0, 0.0]);
    assert_eq!(norm(&(&x - &v.dot(&v.t().dot(&x)))).powi(2), 4.0);
    assert!(Subspace::from_columns(v).unwrap().loss(x).unwrap() < 1e-30);
}

#[test]
fn distance_to_the_point_leaves_the_opposite_leaf_coarse() {
    let loss = |distance| {
        let mut tree = SphericalTree::builder(2).epsilon(0.1).distance(distance).build().unwrap();
        (1..=11).for_each(|round| drop(tree.insert(at(1.0), round).unwrap()));
        line_loss(&centroid_near(&tree, &-at(1.0)), &at(1.0))
    };
    assert!(loss(Distance::Point) > 9e-4 && loss(Distance::Line) < 1e-9);
}

#[test]
fn the_factor_between_two_lines_of_a_leaf_exceeds_one_plus_epsilon() {
    let mut tree = SphericalTree::builder(2).epsilon(1.0).build().unwrap();
    tree.insert(at(0.0), 10).unwrap();
    // The leaf sits exactly on the criterion, so rounding may have halved it.
    let (low, high) = (PI / 8.0, 3.0 * PI / 16.0);
    assert!(
        high - low <= low / 2.0 + 1e-15
            && tree.region(tree.locate(at(0.45)).unwrap()).unwrap().diameter()
                >= (high - low) / 2.0 - 1e-15
    );
    let ratio = line_loss(&at(high), &at(0.0)) / line_loss(&at(low), &at(0.0));
    assert!(ratio > 2.1 && ratio <= 2.25);
}

#[test]
fn from_rank_two_on_only_the_additive_lemma_holds() {
    let (rng, mut violations) = (&mut rng(1), 0);
    for _ in 0..10 {
        let u = frame(3, 2, rng);
        let (x, mut tree) = (unit(u.sum_axis(ndarray::Axis(1))), SphericalTree::new(3).unwrap());
        tree.insert(&x, 10).unwrap();
        let centroids = ndarray::stack![
            ndarray::Axis(1),
            centroid_near(&tree, &u.column(0).to_owned()),
            centroid_near(&tree, &u.column(1).to_owned())
        ];
        let loss = Subspace::from_columns(&centroids).unwrap().loss(&x).unwrap();
        violations += usize::from(loss > 5e-6);
        assert!(loss.sqrt() <= norm(&(centroids - u)));
    }
    assert!(violations >= 7);
}

#[test]
fn one_learning_rate_does_not_give_the_printed_bound() {
    let mut tree = MassTree::new(&[1.0, 1.0], LearningRate::Fixed(0.5)).unwrap();
    (0..10_000).for_each(|round| {
        _ = tree.update(&if round % 2 == 0 { [1.0, 0.0] } else { [0.0, 1.0] }).unwrap()
    });
    let regret = tree.loss() - tree.losses()[0];
    assert!(
        regret > 7.0 * (10_000.0 * 2f64.ln()).sqrt() && regret <= tree.regret_bound(0).unwrap()
    );
}

#[test]
fn the_weighted_loss_is_least_squares_and_jumps_at_a_zero_weight() {
    let loss = |u: [f64; 2], weights: [f64; 2]| {
        span(&[u])
            .loss(Row::new(&[1.0, 0.0]).unwrap().with_entry_weights(&weights).unwrap())
            .unwrap()
    };
    // Orthogonal projection would cost 0.2525; and weights of 0.5 halve the loss, not quarter it.
    assert_close(
        &[loss([1.0, 1.0], [1.0, 0.01]), loss([1.0, 1.0], [0.5, 0.5])],
        &[0.01 / 1.01, 0.25],
        1e-14,
    );
    assert_eq!((loss([1e-9, 1.0], [1.0, 0.0]), loss([0.0, 1.0], [1.0, 0.0])), (0.0, 1.0));
}

#[test]
fn halving_all_angles_blows_up_at_a_pole() {
    let leaves = |rule, round| {
        let mut tree = SphericalTree::builder(3)
            .epsilon(1.0)
            .distance(Distance::Point)
            .split_rule(rule)
            .build()
            .unwrap();
        tree.insert([1.0, 0.0, 0.0], round).map(|_| tree.leaves())
    };
    let (early, late) =
        (leaves(SplitRule::AllAngles, 4).unwrap(), leaves(SplitRule::AllAngles, 8).unwrap());
    assert!(
        late > 7 * early
            && late > 30_000
            && message(leaves(SplitRule::AllAngles, 1000)).contains("over budget")
    );
    assert!(leaves(SplitRule::LongSides, 1000).unwrap() < 6000);
}

#[test]
fn the_printed_diameter_bound_fails_from_fifteen_dimensions() {
    for (d, holds) in [(14, true), (15, false)] {
        let equator = Array1::from_shape_fn(d, |j| f64::from(j == d - 1));
        let region = (0..8).fold(PolarBox::sphere(d).unwrap(), |region, _| {
            region
                .split(SplitRule::AllAngles)
                .unwrap()
                .into_iter()
                .rfind(|child| child.contains(&equator).unwrap())
                .unwrap()
        });
        let (low, high): (Vec<f64>, Vec<f64>) =
            region.intervals().map(|ends| (ends.start, ends.end)).unzip();
        assert_eq!(
            angle_between(from_polar(low).unwrap(), from_polar(high).unwrap()).unwrap()
                <= 4.0 * PI / 256.0,
            holds
        );
    }
}

//! Recommending from clicks.

use ndarray::{Array1, Array2};
use rand::RngExt;
use subspaces::completion::{Cells, Clicks, ClicksFit, Id};

use super::made::*;
use crate::common::*;

const TASTES: usize = 6;

/// Each of 360 people clicks mostly within the ten columns of their own taste.
fn events(seed: u64) -> Vec<(usize, usize, f64)> {
    let rng = &mut rng(seed);
    let chance = |i: usize, j: usize| if i % TASTES == j % TASTES { 0.5 } else { 0.02 };
    triplets(&Array2::from_shape_fn((360, 60), |(i, j)| {
        if rng.random_bool(chance(i, j)) { 1.0 } else { f64::NAN }
    }))
}

fn share_to_taste(fit: &ClicksFit) -> f64 {
    let suits = |i: usize| {
        fit.row(i).top(1)[0].0.to_string().parse::<usize>().unwrap() % TASTES == i % TASTES
    };
    (0..360).filter(|&i| suits(i)).count() as f64 / 360.0
}

#[test]
fn with_no_settings_it_finds_the_tastes_that_popularity_misses() {
    let given = cells(&events(1));
    let fit = Clicks::new().fit(&given).unwrap();
    assert!(
        fit.report().converged() && share_to_taste(&fit) > 0.93,
        "{fit:?} {}",
        share_to_taste(&fit)
    );
    assert!(share_to_taste(&Clicks::popular().fit(&given).unwrap()) < 0.25);
    let is_first_taste =
        |top: &(&Id, f64)| top.0.to_string().parse::<usize>().unwrap() % TASTES == 0;
    assert!(fit.similar(0, 5).unwrap().iter().all(is_first_taste));
    assert!(fit.adapt([6, 12, 999]).top(5).iter().all(is_first_taste));
    assert_eq!(Clicks::new().warm_start(&fit).fit(&given).unwrap().report(), fit.report());
}

#[test]
fn with_equal_weights_it_is_a_shrunken_svd() {
    let (all, mut dense) = (events(2), Array2::zeros((360, 60)));
    all.iter().for_each(|&(i, j, _)| dense[(i, j)] = 1.0);
    let fit =
        Clicks::new().rank(6).weight(1.0).penalty(3.0).tolerance(1e-13).fit(&cells(&all)).unwrap();
    let (squares, axes) = eigen(&gram(&dense));
    let shares =
        Array1::from_shape_fn(60, |c| if c < 6 { 1.0 - 3.0 / squares[c].sqrt() } else { 0.0 });
    let expected = (dense.dot(&axes) * &shares).dot(&axes.t());
    assert!(rms((0..60).map(|j| fit.row(9).score(j) - expected[(9, j)])) < 1e-5);
    assert_close([&fit.report().objective], &[dense.sum() - (shares.pow2() * squares).sum()], 1e-8);
}

#[test]
fn repeats_are_counts_and_weigh_more() {
    let (settings, mut repeated) = (Clicks::new().rank(6).weight(4.0).penalty(5.0), events(3));
    let (mut counted, (i, j, _)) = (repeated.clone(), repeated[0]);
    let once = settings.fit(&cells(&counted)).unwrap().row(i).score(j);
    repeated.extend([(i, j, 1.0); 9]);
    repeated.push((5, 5, 0.0));
    counted[0].2 = 10.0;
    let scores = [repeated, counted].map(|all| settings.fit(&cells(&all)).unwrap().row(i).score(j));
    assert!(scores[0] == scores[1] && scores[0] > once);
}

#[test]
fn a_new_column_finds_its_audience() {
    let mut fit = Clicks::new().rank(6).weight(4.0).penalty(5.0).fit(&cells(&events(4))).unwrap();
    fit.update(&Cells::from_events((0..120).step_by(TASTES), ["new"; 20]).unwrap()).unwrap();
    assert!(
        (300..360).step_by(TASTES).all(|i| fit.row(i).score("new") > fit.row(i + 1).score("new"))
    );
    fit.forget([0]);
    assert_eq!(fit.row(0).top(3), fit.row("nobody").top(3));
}

#[test]
fn bad_clicks_are_refused_and_few_are_fitted() {
    assert!(
        message(Clicks::new().fit(&cells(&[(0, 0, 1.0), (1, 0, -1.0)]))).contains("-1e0 at row 1")
    );
    assert!(message(Clicks::new().fit(&cells(&[(0, 0, 0.0)]))).contains("too few clicks"));
    assert!(message(Clicks::new().weight(0.5).fit([[1.0]])).contains("weight"));
    assert!(Clicks::new().rank(usize::MAX).fit([[1.0]]).is_err());
    for few in [&[(0, 0, 1.0)][..], &[(0, 0, 1e100), (1, 1, 1e-300), (1, 0, 2.0)]] {
        assert!(Clicks::new().fit(&cells(few)).unwrap().row(0).score(0).is_finite());
    }
}

#[test]
fn the_gain_of_a_ranking_is_that_of_its_definition() {
    // By popularity, a newcomer gets a, b, c, and row 1 gets b, c.
    let events = Cells::from_events([1, 2, 2, 3, 3, 3], ["a", "a", "b", "a", "b", "c"]).unwrap();
    let fit = Clicks::popular().fit(&events).unwrap();
    let held = Cells::from_events([1, 1, 2, 9, 9], ["a", "c", "a", "a", "unseen"]).unwrap();
    let second = 3_f64.log2().recip();
    assert_close([&fit.ndcg(&held, 2).unwrap()], &[(second + 1.0 / (1.0 + second)) / 2.0], 1e-12);
    assert!(message(fit.ndcg(&events, 2)).contains("held-out clicks"));
}

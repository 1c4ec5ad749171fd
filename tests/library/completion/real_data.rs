//! Ratings and tables, against the figures of other packages.

use ndarray::{Array2, Axis};
use rand::RngExt;
use subspaces::completion::{Cells, Clicks, Completion};
use subspaces::io::Reader;

use super::made::*;
use crate::common::*;

type Triplets = Vec<(usize, usize, f64)>;

/// The cells to fit, and those to score.
fn split(file: &str, [row, column, value]: [usize; 3]) -> (Triplets, Triplets) {
    let all = Reader::new().open(data(file)).unwrap().read_all().unwrap().x;
    let is_scored = |line: usize| {
        if all.ncols() == 4 {
            all[(line, 3)] == 1.0
        } else {
            (7919 * line % 1009).is_multiple_of(5)
        }
    };
    let part = |scored: bool| {
        let lines = (0..all.nrows()).filter(|&line| is_scored(line) == scored);
        lines
            .map(|line| {
                (all[(line, row)] as usize, all[(line, column)] as usize, all[(line, value)])
            })
            .collect()
    };
    (part(false), part(true))
}

#[test]
#[ignore = "needs SUBSPACES_DATA"]
fn ratings_beat_gibbs_sampling_with_honest_intervals() {
    for (file, columns, most) in [
        ("matrices/filmtrust.csv", [0, 1, 2], 0.778),
        ("matrices/jester.csv.gz", [0, 1, 2], 3.975),
        ("insteval.csv", [0, 2, 1], 1.2),
    ] {
        let (shown, scored) = split(file, columns);
        let estimates = Completion::new().fit(&cells(&shown)).unwrap().forecast(&cells(&scored));
        let found: Vec<_> =
            estimates.unwrap().into_iter().zip(scored.iter().map(|cell| cell.2)).collect();
        let error = rms(found.iter().map(|(estimate, value)| estimate.value - value));
        let covered = found
            .iter()
            .filter(|(estimate, value)| (estimate.value - value).abs() <= 1.645 * estimate.sd);
        let coverage = covered.count() as f64 / found.len() as f64;
        assert!(error <= most && (0.87..=0.93).contains(&coverage), "{file}: {error}, {coverage}");
    }
}

#[test]
#[ignore = "needs SUBSPACES_DATA"]
fn clicks_are_ranked_as_by_the_best_tuned_peer() {
    let (shown, scored) = split("matrices/filmtrust.csv", [0, 1, 2]);
    let [shown, scored] = [shown, scored].map(|part| {
        Cells::from_events(part.iter().map(|cell| cell.0), part.iter().map(|cell| cell.1)).unwrap()
    });
    assert!(Clicks::new().fit(&shown).unwrap().ndcg(&scored, 10).unwrap() >= 0.58);
}

/// With a fifth of the cells hidden, scikit-learn's `IterativeImputer` has 0.857, 0.054, 1.064 and 0.421.
#[test]
#[ignore = "needs SUBSPACES_DATA"]
fn tables_are_filled_better_than_by_chained_regressions() {
    let tables: [(&str, &[&str], isize, f64); 4] = [
        ("matrices/bfi.csv", &[], 1, 0.857),
        ("matrices/stars.csv", &["star", "type"], 1, 0.046),
        ("matrices/stlouis.csv", &["Date"], 1, 0.9),
        ("airquality.csv", &[], 3, 0.405),
    ];
    for (file, ignored, step, most) in tables {
        let all = Reader::new()
            .ignore(ignored)
            .empty_rows(true)
            .open(data(file))
            .unwrap()
            .read_all()
            .unwrap()
            .x;
        let (table, rng): (Array2<f64>, _) =
            (all.slice(ndarray::s![..;step, ..]).to_owned(), &mut rng(1));
        let sds = table.map_axis(Axis(0), |column| {
            ndarray::Array1::from_iter(column.iter().copied().filter(|x| !x.is_nan())).std(0.0)
        });
        // One draw of the hidden cells differs from the next by a few per cent.
        let errors = (0..4).flat_map(|_| {
            let seen = table.mapv(|value| if rng.random_bool(0.2) { f64::NAN } else { value });
            let errors =
                (Completion::new().fit(&seen).unwrap().fill(&seen).unwrap() - &table) / &sds;
            errors
                .into_iter()
                .zip(seen)
                .filter(|(error, seen)| seen.is_nan() && !error.is_nan())
                .map(|pair| pair.0)
        });
        let error = rms(errors);
        assert!(error < most, "{file}: {error}");
    }
}

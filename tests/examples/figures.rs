//! The two papers' figures.

use crate::common::*;

/// Every mean is within four standard errors of the published one, or within 0.01.
fn assert_published(ours: &Table, reps: f64) {
    let published = Table::parse(&std::fs::read_to_string(data("published_figures.csv")).unwrap());
    let mut compared = 0;
    for line in &ours.lines {
        let same = |theirs: &&std::collections::HashMap<String, String>| {
            ["tasks", "rows", "shots", "method"]
                .iter()
                .all(|&column| theirs[column] == line[column])
        };
        for (theirs, measure) in published
            .lines
            .iter()
            .filter(same)
            .flat_map(|theirs| [(theirs, "sin_theta"), (theirs, "error")])
        {
            let Ok(expected) = theirs[measure].parse::<f64>() else { continue };
            let number = |cell: &String| cell.parse::<f64>().unwrap();
            let sd = format!("{measure}_sd");
            let error = (number(&line[&sd]).powi(2) / reps
                + number(&theirs[&sd]).powi(2) / number(&theirs["reps"]))
            .sqrt();
            assert!(
                (number(&line[measure]) - expected).abs() <= (4.0 * error).max(0.01),
                "{line:?} and {theirs:?}"
            );
            compared += 1;
        }
    }
    assert!(compared >= 5);
}

#[test]
#[ignore = "needs SUBSPACES_DATA"]
fn one_point_of_each_figure_is_as_published() {
    for point in [
        "--tasks 400 --rows 5 --shots 2500",
        "--tasks 200 --rows 25 --shots 25",
        "--tasks 20 --rows 800 --shots 50",
    ] {
        assert_published(
            &Folder::new().table(&format!("meta_figures {point} --method alone,moments,landscape")),
            30.0,
        );
    }
}

#[test]
#[ignore = "needs SUBSPACES_DATA, and takes minutes"]
fn slow_all_figures_are_as_published_and_random_effects_beats_them() {
    for figure in 1..=3 {
        let table = Folder::new().table(&format!("meta_figures --figure {figure}"));
        assert_published(&table, 30.0);
        let of = |method: &str, column: &str| table.only("method", method).numbers(column);
        let (angles, errors) = (of("random-effects", "sin_theta"), of("random-effects", "error"));
        let within = |ours: &[f64], theirs: Vec<f64>, factor: f64| {
            assert!(
                ours.iter().zip(&theirs).all(|(a, b)| *a <= factor * b),
                "{ours:?} and {theirs:?}"
            );
        };
        if figure == 1 {
            assert!(angles[5] <= 0.48 && angles[6] <= 0.32 && errors[6] <= 0.17);
            within(&errors, of("alone", "error"), 1.05);
        } else {
            within(&angles, of("landscape", "sin_theta"), 1.03);
            within(&errors, of("landscape", "error"), 1.15);
        }
        if figure == 2 {
            assert!(
                angles[1] <= 0.53
                    && errors.iter().sum::<f64>() < of("landscape", "error").iter().sum()
            );
        }
    }
}

#[test]
fn random_effects_transfers_no_harm_where_the_papers_estimators_do() {
    let folder = Folder::new();
    let table =
        folder.table("meta_figures --tasks 100 --rows 5 --shots 2500 --reps 4 --plot p.svg");
    let alone = table.get("alone", "error");
    assert!(
        table.get("random-effects", "error") <= 1.05 * alone
            && table.get("moments", "error") > 2.0 * alone
    );
    assert!(folder.read("p.svg").contains("sin theta"));
}

#[test]
fn hrd_improves_on_the_papers_baseline() {
    let table = Folder::new().table("online_figures --rank 2");
    for stream in ["planar", "clustered"].map(|name| table.only("stream", name)) {
        let improvement = 1.0 - stream.get("hrd", "loss") / stream.get("fixed", "loss");
        assert_close(&[stream.get("hrd", "improvement")], &[improvement], 1e-12);
        assert!(improvement > 0.1);
    }
}

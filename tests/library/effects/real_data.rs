//! The tables and panels of `docs/data.md`, against lmerTest, `clmm` and the best tuned peers.

use ndarray::Array1;
use subspaces::estimators::*;
use subspaces::io::{Reader, Sheet};
use subspaces::models::{Family, Table};
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

struct File {
    sheet: Sheet,
    y: Array1<f64>,
    ids: Vec<usize>,
    factor: &'static str,
}

impl File {
    fn new(name: &str, factor: &'static str) -> Self {
        let sheet = Reader::new().open(data(&format!("{name}.csv"))).unwrap().sheet().unwrap();
        let (y, tasks) = (sheet.numbers("y").unwrap().into(), sheet.ids("task").unwrap());
        let mut numbers = std::collections::HashMap::new();
        let number = |task: &str| {
            let next = numbers.len();
            *numbers.entry(task.to_owned()).or_insert(next)
        };
        Self { ids: tasks.into_iter().map(number).collect(), y, sheet, factor }
    }

    fn tables(&self) -> impl Fn(&[usize]) -> Table {
        |rows| {
            let add = |table: Table, name: String| {
                let numbers = |all: Vec<f64>| each(rows, |i| all[i]);
                match &name[..] {
                    "task" | "y" | "fold" => table,
                    "time" => table
                        .number("time", numbers(self.sheet.times("time").unwrap()))
                        .time_column("time")
                        .unwrap(),
                    "n" => table.trials(numbers(self.sheet.numbers("n").unwrap())),
                    _ if name != self.factor && self.sheet.numbers(&name).is_ok() => {
                        table.number(&name, numbers(self.sheet.numbers(&name).unwrap()))
                    }
                    _ => {
                        let texts = self.sheet.texts(&name).unwrap();
                        let texts = rows.iter().map(|&i| texts[i]);
                        if name == self.factor {
                            table.factor(&name, texts)
                        } else {
                            table.category(&name, texts)
                        }
                    }
                }
            };
            self.sheet.names().into_iter().fold(Table::with_rows(rows.len()), add)
        }
    }

    fn summary(&self, settings: RandomEffects) -> Summary {
        let tasks =
            Tasks::from_table(&self.tables()(&Vec::from_iter(0..self.y.len())), &self.y, &self.ids)
                .unwrap();
        settings.guard(false).fit(&tasks).unwrap().summary()
    }

    /// The RMSE, coverage and log loss over its folds, and the lowest bound.
    fn folds(&self, family: Family) -> [f64; 4] {
        let (folds, mut sums, mut lowest) =
            (self.sheet.numbers("fold").unwrap(), [0.0; 4], f64::INFINITY);
        for fold in 1..=folds.iter().fold(0.0, |a, b| b.max(a)) as u32 {
            let settings = RandomEffects::new().family(family);
            let (fit, found, rows) =
                split_fit(&settings, &self.tables(), (&self.y, &self.ids), |i| {
                    folds[i] != f64::from(fold)
                });
            let (y, n, x) = (
                pick(&self.y, &rows),
                rows.len() as f64,
                fit.encode(&self.tables()(&rows)).unwrap(),
            );
            let density = fit.log_density(x, &y, rows.iter().map(|&i| self.ids[i])).unwrap().sum();
            let terms = [(&found.mean - &y).pow2().sum(), covered(&found, &y) * n, -density, n];
            (sums, lowest) = (
                std::array::from_fn(|k| sums[k] + terms[k]),
                found.lower.fold(lowest, |a, b| b.min(a)),
            );
        }
        [(sums[0] / sums[3]).sqrt(), sums[1] / sums[3], sums[2] / sums[3], lowest]
    }
}

#[track_caller]
fn agrees(summary: &Summary, likelihood: f64, sds: &[(Option<f64>, f64)], freedom: (&Effect, f64)) {
    assert!((summary.log_likelihood - likelihood).abs() < 1e-3, "{}", summary.log_likelihood);
    assert!(
        sds.iter().all(|(found, expected)| (found.unwrap() / expected - 1.0).abs() < 0.005),
        "{summary}"
    );
    assert!((freedom.0.degrees_of_freedom.unwrap() / freedom.1 - 1.0).abs() < 0.1, "{summary}");
}

#[test]
#[ignore = "needs SUBSPACES_DATA"]
fn restricted_fits_agree_with_lmertest() {
    let full = || RandomEffects::new().rank(2).spread(Spread::None).reml(true);
    let s = File::new("sleepstudy", "").summary(full());
    agrees(
        &s,
        -871.8141,
        &[(s.effects[0].standard_error, 6.824597), (s.effects[1].standard_error, 1.545790)],
        (&s.effects[1], 17.0),
    );

    let s = File::new("tables/penicillin", "sample").summary(random_intercept(0).reml(true));
    let sds = [
        (s.effects[0].task_sd, 0.846703),
        (Some(s.groupings[0].sd), 1.931614),
        (s.noise_sd, 0.549923),
        (s.effects[0].standard_error, 0.808595),
    ];
    agrees(&s, -165.4303, &sds, (&s.effects[0], 5.49));

    let pupils = File::new("tables/egsingle", "schoolid");
    let s = pupils.summary(random_intercept(6).reml(true));
    agrees(&s, -2792.65626, &[(s.effects[5].standard_error, 0.132256)], (&s.effects[5], 106.5));
    assert!((s.effects[5].p_value.unwrap() / 0.003654 - 1.0).abs() < 0.03);
    let s = pupils.summary(full().shared_only(1..6).slope("schoolid", "year"));
    let sds = [
        (s.effects[1].standard_error, 0.026781),
        (s.effects[1].task_sd, 0.12006),
        (Some(s.groupings[0].slopes[0].1), 0.10515),
    ];
    agrees(&s, -2726.62311, &sds, (&s.effects[1], 18.6));
}

#[test]
#[ignore = "needs SUBSPACES_DATA"]
fn ordered_answers_and_loose_trials_match_their_peers() {
    let soup = File::new("tables/soup", "");
    let summary = soup.summary(
        random_intercept(0).shared_columns(["PRODID", "DAY", "SOUPTYPE"]).family(Family::Ordinal),
    );
    assert!(
        (summary.log_likelihood + 2652.692).abs() < 1.0
            && (summary.effects[0].task_sd.unwrap() - 0.5651).abs() < 0.01,
        "{summary}"
    );
    let (answers, deaths) =
        (soup.folds(Family::Ordinal), File::new("tables/alcohol", "").folds(Family::Binary));
    assert!(answers[2] < 1.41 && deaths[2] < 4.95 && deaths[1] > 0.87, "{answers:?}, {deaths:?}");
}

#[test]
#[ignore = "needs SUBSPACES_DATA"]
fn bent_tables_beat_the_best_tuned_peers() {
    let peers = [
        ("chick", "", 5.13),
        ("theoph", "", 1.166),
        ("co2", "", 2.52),
        ("dialyzer", "", 3.075),
        ("diamonds", "", 623.0),
        ("wages", "", 2.004),
        ("pbc", "", 3.082),
        ("chem97", "lea", 2.251),
        ("egsingle", "schoolid", 0.645),
        ("flights", "dest", 11.68),
    ];
    let found = peers.map(|(name, factor, peer)| {
        let [rmse, coverage, _, lowest] =
            File::new(&format!("tables/{name}"), factor).folds(Family::Gaussian);
        assert!(
            rmse < 1.04 * peer && coverage >= 0.84 && (lowest >= 0.0 || name == "egsingle"),
            "{name}: {rmse}, {coverage}, {lowest}"
        );
        [(rmse / peer).ln(), coverage]
    });
    let [ratio, coverage] = [0, 1].map(|k| found.iter().map(|of| of[k]).sum::<f64>() / 10.0);
    assert!(ratio.exp() <= 0.96 && (0.87..=0.94).contains(&coverage), "{found:?}");
}

#[test]
#[ignore = "needs SUBSPACES_DATA"]
fn monthly_panels_beat_exponential_smoothing() {
    let (normal, counts) = (Family::Gaussian, Family::Count);
    for (name, family, ahead, most) in [
        ("tourism_monthly", normal, 24, 1.4),
        ("hospital", normal, 12, 0.765),
        ("hospital", counts, 12, 1.03 * 0.765),
        ("employ", normal, 12, 0.35),
    ] {
        let file = File::new(&format!("panels/{name}"), "");
        let (y, ids) = (&file.y, &file.ids);
        let is_known = |i: usize| ids.get(i + ahead) == Some(&ids[i]);
        let (fit, found, rows) =
            split_fit(&RandomEffects::new().family(family), &file.tables(), (y, ids), is_known);
        let mut naive = vec![[0.0; 2]; ids[ids.len() - 1] + 1];
        for i in (12..y.len()).filter(|&i| is_known(i) && ids[i - 12] == ids[i]) {
            naive[ids[i]] = [naive[ids[i]][0] + (y[i] - y[i - 12]).abs(), naive[ids[i]][1] + 1.0];
        }
        let scaled = (&found.mean - pick(y, &rows)).abs()
            * Array1::from(each(&rows, |i| naive[ids[i]][1] / naive[ids[i]][0]));
        let (mase, coverage, summary) =
            (scaled.mean().unwrap(), covered(&found, &pick(y, &rows)), fit.summary());
        assert!(
            mase <= most
                && (0.85..=0.96).contains(&coverage)
                && summary.seasons[0].steps.round() == 12.0,
            "{name}: {mase}, {coverage}, {summary}"
        );
    }
}

//! Named columns, categories and gaps.

use ndarray::Array1;
use rand::RngExt;
use subspaces::estimators::*;
use subspaces::models::Table;
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

/// A price, and a region whose three levels add 0, 2 and -4.
struct Shop {
    price: Vec<f64>,
    region: Vec<&'static str>,
    y: Array1<f64>,
    ids: Vec<usize>,
}

fn shop(names: [&'static str; 3], seed: u64) -> Shop {
    let rng = &mut rng(seed);
    let data = made(40, 15, &[1.0, 0.3], rng);
    let levels: Vec<usize> = (0..600).map(|_| rng.random_range(0..3)).collect();
    Shop {
        price: data.x.column(0).to_vec(),
        region: levels.iter().map(|&level| names[level]).collect(),
        y: data.y + Array1::from_iter(levels.iter().map(|&level| [0.0, 2.0, -4.0][level])),
        ids: data.ids,
    }
}

impl Shop {
    fn table(&self) -> Table {
        Table::new().number("price", &self.price).category("region", &self.region)
    }

    fn tasks(&self) -> Tasks {
        Tasks::from_table(&self.table(), &self.y, &self.ids).unwrap()
    }

    fn forecasts(&self) -> Forecast {
        let fit = RandomEffects::new().fit(&self.tasks()).unwrap();
        fit.forecast(fit.encode(&self.table()).unwrap(), &self.ids, 0.9).unwrap()
    }
}

#[test]
fn the_summary_compares_levels_with_the_first_and_holds_the_truth() {
    let summary = RandomEffects::new().fit(&shop(["a", "b", "c"], 1).tasks()).unwrap().summary();
    let names: Vec<&str> = summary.effects.iter().map(|effect| &effect.name[..]).collect();
    assert_eq!(names, ["(intercept)", "price", "region=a", "region=b", "region=c"]);
    assert_eq!((summary.effects[2].mean, summary.effects[2].standard_error), (0.0, None));
    for (k, truth) in [(0, 1.0), (1, 1.0), (3, 2.0), (4, -4.0)] {
        let error = summary.effects[k].standard_error.unwrap();
        assert!(error < 0.25 && (summary.effects[k].mean - truth).abs() < 3.0 * error, "{summary}");
    }
    let text = summary.to_string();
    assert!(
        summary.warnings.is_empty() && text.contains("region=c") && text.contains("noise: sd"),
        "{text}"
    );
}

#[test]
fn forecasts_do_not_depend_on_which_level_comes_first() {
    let [a, b] = [["a", "b", "c"], ["z", "y", "x"]].map(|names| shop(names, 2).forecasts());
    assert!(largest(&(a.mean - b.mean)) < 0.01 && largest(&(a.upper - b.upper)) < 0.01);
}

#[test]
fn new_tables_are_read_by_name_and_an_unseen_level_is_the_average() {
    let data = shop(["a", "b", "c"], 3);
    let fit = RandomEffects::new().fit(&data.tasks()).unwrap();
    let new = Table::new()
        .number("unused", [9.0; 4])
        .category("region", &["a", "b", "c", "d"])
        .number("price", [0.5; 4]);
    let rows = fit.encode(&new).unwrap();
    let found = fit.forecast(&rows, [7; 4], 0.9).unwrap();
    let shares = ["a", "b", "c"]
        .map(|name| data.region.iter().filter(|&&own| own == name).count() as f64 / 600.0);
    let mean: f64 = (0..3).map(|k| shares[k] * found.mean[k]).sum();
    let spread: f64 = (0..3).map(|k| shares[k] * (found.mean[k] - mean).powi(2)).sum();
    assert_close(&[found.mean[3]], &[mean], 1e-9);
    assert!((found.variance[3] - found.variance[0] - spread).abs() < 0.15, "{found:?}");
    assert_eq!(found.unseen_level.to_vec(), [false, false, false, true]);
    assert_eq!((rows.unseen().len(), &rows.unseen()[0].column[..]), (1, "region"));
}

#[test]
fn gaps_get_their_own_effect_and_cost_the_other_rows_little() {
    let (whole, mut gappy) = (shop(["a", "b", "c"], 4), shop(["a", "b", "c"], 4));
    for i in (0..600).step_by(10) {
        // A price is missing where it is high.
        gappy.y[i] += 3.0 - gappy.price[i];
        gappy.price[i] = f64::NAN;
        gappy.region[i + 1] = "";
    }
    let errors = [&whole, &gappy].map(|data| data.forecasts().mean - &data.y);
    let of = |errors: &Array1<f64>, keep: fn(usize) -> bool| {
        rms(&(0..600).filter(|&i| keep(i % 10)).map(|i| errors[i]).collect())
    };
    assert!(of(&errors[1], |k| k > 1) < 1.1 * of(&errors[0], |k| k > 1));
    assert!(of(&errors[1], |k| k == 0) < 1.5);
}

#[test]
fn a_column_that_is_constant_within_tasks_is_shared_unasked() {
    let rng = &mut rng(5);
    let data = made(60, 8, &[1.0, 1.0, 1.0], rng);
    let ages = normal(60, rng);
    let tasks = data.with_column(data.ids.iter().map(|&id| ages[id]).collect()).tasks();
    let variance =
        |settings: RandomEffects| settings.fit(&tasks).unwrap().prior().spread_variances()[3];
    assert!(
        variance(RandomEffects::new()) == 0.0
            && variance(RandomEffects::new().rank(0).spread(Spread::Isotropic)) > 0.1
    );
}

#[test]
fn every_estimator_takes_a_table() {
    let data = shop(["a", "b", "c"], 6);
    let (tasks, rows) =
        (data.tasks(), data.tasks().schema().unwrap().encode(&data.table()).unwrap());
    let estimators = [
        Pooled::new().intercept(true).boxed(),
        Landscape::new(2).intercept(true).whiten(true).boxed(),
        CrossMoments::new(2).intercept(true).whiten(true).boxed(),
    ];
    for estimator in estimators {
        let predictions =
            estimator.fit(&tasks).unwrap().adapt(&rows, &data.y).unwrap().predict(&rows).unwrap();
        assert!(rms(&(predictions - &data.y)) < 1.7);
    }
}

#[test]
fn bad_tables_are_refused_by_the_columns_name() {
    let learn = |table: Table| message(Tasks::from_table(&table, [1.0, 2.0], [0, 1]));
    let two = || Table::new().number("a", [1.0, 2.0]);
    assert!(learn(two().category("a", &["x", "y"])).contains("\"a\": two columns"));
    assert!(learn(two().number("b", [1.0])).contains("\"b\": has 1 rows, expected 2"));
    assert!(
        learn(two().number("b", [f64::NAN; 2])).contains("\"b\": every training row has a gap")
    );
    assert!(learn(two().number("b", [1.0, f64::INFINITY])).contains("\"b\": row 1"));
    assert!(
        learn(two().number("b=x", [1.0, 0.0]).category("b", &["x", "y"]))
            .contains("\"b=x\": two features")
    );
    assert!(learn(two().times([1.0, f64::NAN])).contains("times: NaN at row 1"));

    let fit = RandomEffects::new().fit(&shop(["a", "b", "c"], 7).tasks()).unwrap();
    let price = || Table::new().number("price", [1.0]);
    assert!(message(fit.encode(&price())).contains("\"region\": the table lacks it"));
    assert!(
        message(fit.encode(&price().number("region", [1.0]))).contains("\"region\": held levels")
    );
}

#[test]
fn a_category_of_one_level_changes_nothing() {
    let data = shop(["a", "b", "c"], 8);
    let table = data.table().category("country", &["here"; 600]);
    let fit =
        RandomEffects::new().fit(&Tasks::from_table(&table, &data.y, &data.ids).unwrap()).unwrap();
    let found = fit.predict(fit.encode(&table).unwrap(), &data.ids).unwrap();
    assert!(largest(&(found - data.forecasts().mean)) < 1e-3);
}

#[test]
fn columns_are_shared_by_name_and_a_matrix_is_sent_to_encode() {
    let data = made(40, 12, &[1.0, 1.0], &mut rng(9));
    let table =
        Table::new().category("kind", (0..480).map(|i| i % 3)).number("x", data.x.column(0));
    let tasks = Tasks::from_table(&table, &data.y, &data.ids).unwrap();
    let settings = RandomEffects::new().rank(1).spread(Spread::Diagonal).guard(false);
    for (name, features) in [("kind", 0..3), ("x", 3..4)] {
        let by_name = settings.clone().shared_columns([name]).fit(&tasks).unwrap();
        let variances = by_name.covariance().unwrap().into_diag();
        assert!(features.clone().all(|j| variances[1 + j] == 0.0), "{name}: {variances}");
        let by_number = settings.clone().shared_only(features).fit(&tasks).unwrap();
        assert_eq!(by_name.log_likelihood(), by_number.log_likelihood());
        assert!(message(by_name.predict([[0.0, 1.0]], [0])).contains("`encode`"));
    }
    let settings = settings.shared_columns(["size"]);
    assert!(message(settings.fit(&tasks)).contains("size"));
    assert!(message(settings.fit(&data.tasks())).contains("came from a matrix"));
}

/// Such a column is constant in one fold's tasks, and its few rows say nothing of how tasks differ.
#[test]
fn a_level_seen_in_a_few_rows_spoils_neither_the_choice_of_model_nor_its_own_forecasts() {
    for seen in 1..=4 {
        let rng = &mut rng(seen as u64);
        let (traits, x) = (normal(60, rng) * 4.0, normal((480, 2), rng));
        let ids: Vec<usize> = (0..480).map(|i| i / 8).collect();
        let mean = Array1::from_shape_fn(480, |i| traits[i / 8] * (1.0 + x[(i, 0)] - x[(i, 1)]));
        let table = |is_rare: &dyn Fn(usize) -> bool| {
            let kind: Vec<&str> =
                (0..480).map(|i| if is_rare(i) { "rare" } else { "usual" }).collect();
            Table::new().number("a", x.column(0)).number("b", x.column(1)).category("kind", &kind)
        };
        let (known, y) = (table(&|i| i % 8 == 3 && i / 8 < seen), &mean + normal(480, rng));
        let fit = RandomEffects::new().fit(&Tasks::from_table(&known, &y, &ids).unwrap()).unwrap();
        assert_eq!(fit.rank(), 1, "{seen}");
        // The level has no effect. Its estimate is off by the mean noise of its rows, for all alike.
        let errors = fit.predict(fit.encode(&table(&|_| true)).unwrap(), &ids).unwrap() - mean;
        assert!(errors.std(0.0) < 0.6, "{seen}: {}", errors.std(0.0));
    }
}

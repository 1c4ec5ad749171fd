//! A fit that keeps running.

use ndarray::{Array1, Array2, Axis};
use subspaces::control::{Budget, Control};
use subspaces::estimators::*;
use subspaces::models::{Family, Table};
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

#[test]
fn a_refused_update_leaves_the_fit_as_it_was_and_a_copy_is_not_changed() {
    let data = made(10, 6, &[1.0, 0.5], &mut rng(1));
    let mut fit = RandomEffects::new().fit(&data.tasks()).unwrap();
    let (copy, before) = (fit.clone(), postcard::to_stdvec(&fit).unwrap());
    for id in [3, 99] {
        assert!(message(fit.update(id, [[1.0, 2.0]], [1.0])).contains("columns"));
        assert!(message(fit.update(id, [[1.0]], [f64::NAN])).contains("targets"));
        fit.update(id, [[0.0; 1]; 0], [0.0; 0]).unwrap();
    }
    assert!(postcard::to_stdvec(&fit).unwrap() == before && !fit.knows(99));
    fit.update(99, [[1.0]], [5.0]).unwrap();
    assert!(fit.knows(99) && !copy.knows(99) && fit.ids().last() == Some(&99.into()));
}

#[test]
fn forecasts_say_which_ids_were_known() {
    let fit = RandomEffects::new().fit(&made(10, 6, &[1.0, 0.5], &mut rng(2)).tasks()).unwrap();
    let ids = [subspaces::models::TaskId::from(9), "9".into()];
    assert_eq!(fit.forecast([[0.0]; 2], &ids, 0.9).unwrap().known.to_vec(), [true, true]);
    assert!(fit.knows(9) && fit.knows("9") && !fit.knows("09"));
}

#[test]
fn forecasts_are_the_same_once_the_budget_for_posteriors_is_spent() {
    let data = made(200, 6, &[1.0, 0.5, 0.5], &mut rng(3));
    let [ample, scarce] = [1 << 30, 4000].map(|bytes| {
        RandomEffects::new().budget(Budget::from_bytes(bytes)).fit(&data.tasks()).unwrap()
    });
    for _ in 0..2 {
        assert_eq!(
            scarce.forecast(&data.x, &data.ids, 0.9).unwrap(),
            ample.forecast(&data.x, &data.ids, 0.9).unwrap()
        );
    }
}

#[test]
fn draws_have_the_posteriors_mean_and_covariance() {
    let (rng, factor) = (&mut rng(4), ndarray::array![[1.0, 0.0], [0.5, 2.0]]);
    let (x, y) =
        (ndarray::array![[1.0, 1.0], [2.0, -1.0], [0.5, 0.0]], ndarray::array![1.0, 3.0, -1.0]);
    let model =
        Prior::new([1.0, 0.0], &factor, 2.0).unwrap().with_guard(false).adapt(&x, &y).unwrap();
    let mut draws = Array2::zeros((4000, 2));
    draws
        .rows_mut()
        .into_iter()
        .for_each(|mut row| row.assign(&model.sample(rng).unwrap().slopes()));
    let expected = inverse(&(inverse(&factor.dot(&factor.t())) + gram(&x) / 2.0));
    assert!(norm(&(draws.mean_axis(Axis(0)).unwrap() - model.slopes())) < 0.05);
    assert!(
        norm(&(gram(&(&draws - &model.slopes())) / 4000.0 - &expected)) < 0.07 * norm(&expected)
    );
    assert!(message(TaskModel::new([1.0], 0.0).unwrap().sample(rng)).contains("no posterior"));
}

#[test]
fn a_warm_start_reaches_the_cold_optimum_in_a_fraction_of_the_steps() {
    let rng = &mut rng(5);
    let tasks = draw(&population(10, 2, rng), 210, 12, rng).tasks;
    let first = RandomEffects::new().fit(&tasks.filter(|j| j < 200).unwrap()).unwrap();
    let count = |settings: RandomEffects| {
        let mut steps = 0;
        let count = |_: &_| (steps += 1, std::ops::ControlFlow::Continue(())).1;
        let fit = settings.fit_with(&tasks, &mut Control::new().on_progress(count)).unwrap();
        (fit, steps)
    };
    let ((warm, few), (_, many)) =
        (count(RandomEffects::new().reml(true).warm_start(&first)), count(RandomEffects::new()));
    let cold = RandomEffects::new()
        .rank(first.rank())
        .spread(first.spread())
        .reml(true)
        .fit(&tasks)
        .unwrap();
    assert!(
        5 * few < many && (warm.log_likelihood() - cold.log_likelihood()).abs() < 1e-3,
        "{few} of {many}"
    );
    assert!(warm.knows(205) && warm.candidates() == first.candidates());
    assert!(
        message(RandomEffects::new().family(Family::Robust).warm_start(&first).fit(&tasks))
            .contains("another family")
    );
    assert!(
        message(RandomEffects::new().warm_start(&first).fit(&made(5, 5, &[1.0], rng).tasks()))
            .contains("columns")
    );
}

#[test]
fn a_warm_start_follows_columns_by_name_and_takes_a_new_level() {
    let data = made(40, 10, &[1.0, 0.5], &mut rng(6));
    let levels =
        |names: &[&'static str]| (0..400).map(|i| names[i % names.len()]).collect::<Vec<_>>();
    let before = Table::new().number("x", data.x.column(0)).category("c", &levels(&["b", "c"]));
    let after = Table::new().category("c", &levels(&["a", "b", "c"])).number("x", data.x.column(0));
    let [before, after] =
        [before, after].map(|table| Tasks::from_table(&table, &data.y, &data.ids).unwrap());
    let first = RandomEffects::new().fit(&before).unwrap();
    let warm = RandomEffects::new().reml(true).warm_start(&first).fit(&after).unwrap();
    let cold = RandomEffects::new()
        .rank(first.rank())
        .spread(first.spread())
        .reml(true)
        .fit(&after)
        .unwrap();
    assert_close(&[warm.log_likelihood()], &[cold.log_likelihood()], 1e-6);
}

#[test]
fn validation_scores_each_task_and_names_the_odd_ones() {
    let mut data = made(40, 10, &[0.5, 0.2], &mut rng(7));
    let odd: Array1<f64> = data.ids.iter().map(|&id| f64::from(id == 13 || id == 27)).collect();
    data.y = &data.y + &(odd * data.x.column(0) * 8.0);
    let score =
        CrossValidation::new().shots(5).run(&RandomEffects::new(), &data.tasks()).unwrap().score;
    let mut worst: Vec<String> =
        score.worst_tasks(2).iter().map(|task| task.id.to_string()).collect();
    worst.sort();
    assert_eq!(worst, ["13", "27"]);
    let mean = |of: fn(&TaskScore) -> f64| score.tasks.iter().map(of).sum::<f64>() / 40.0;
    assert_close(
        &[mean(|task| task.rmse.powi(2)).sqrt(), mean(|task| task.log_loss.unwrap())],
        &[score.rmse, score.log_loss.unwrap()],
        1e-12,
    );
}

#[test]
fn a_warm_start_from_tasks_of_one_row_is_as_good_as_a_cold_one() {
    let data = made(60, 12, &[2.0, 1.0], &mut rng(8));
    let firsts = Vec::from_iter((0..720).step_by(12));
    let early =
        Tasks::from_rows(data.x.select(Axis(0), &firsts), pick(&data.y, &firsts), 0..60).unwrap();
    let warm = RandomEffects::new()
        .warm_start(&RandomEffects::new().fit(&early).unwrap())
        .fit(&data.tasks())
        .unwrap();
    assert_close(&warm.predict(&data.x, &data.ids).unwrap(), &data.forecasts().mean.to_vec(), 1e-3);
}

#[test]
fn a_new_task_fifteen_deviations_out_is_no_worse_than_alone() {
    let rng = &mut rng(9);
    let fit = RandomEffects::new().fit(&made(40, 10, &[1.0, 0.3], rng).tasks()).unwrap();
    let errors = [0; 200].map(|_| {
        let new = made(1, 2, &[0.0, 0.3], rng);
        fit.adapt(&new.x, &new.y + 15.0).unwrap().intercept() - 16.0
    });
    // Even with its slope known, two rows would leave the task alone an error of 0.71.
    let error = rms(&Array1::from(errors.to_vec()));
    assert!(error < 1.2, "{error}");
}

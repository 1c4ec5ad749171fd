//! The naive forecasts, and what the plain estimators refuse.

use ndarray::Array1;
use subspaces::estimators::*;
use subspaces::models::{Family, Table};
use subspaces::prelude::*;

use crate::common::*;

/// Six tasks of 48 times. `y` takes the task and the step.
fn panel(time: impl Fn(usize) -> f64, y: impl Fn(usize, usize) -> f64) -> Tasks {
    let table = Table::new().times(Vec::from_iter((0..288).map(|i| time(i % 48))));
    let y = Vec::from_iter((0..288).map(|i| y(i / 48, i % 48)));
    Tasks::from_table(&table, y, (0..288).map(|i| i / 48)).unwrap()
}

#[test]
fn the_last_season_is_found_and_repeated_on_a_calendar_too() {
    const MONTHS: [f64; 12] = [0., 31., 59., 90., 120., 151., 181., 212., 243., 273., 304., 334.];
    const PATTERN: [f64; 12] = [9., 2., 4., 1., 7., 12., 15., 14., 6., 3., 5., 20.];
    // Task j gains j + 1 a year. So the last year misses the next by that, and the one after by twice.
    let y = |j: usize, t: usize| (j + 1) as f64 * (PATTERN[t % 12] + t as f64 / 12.0);
    let days = |t: usize| 365.0 * (t / 12) as f64 + MONTHS[t % 12];
    for tasks in [panel(|t| t as f64, y), panel(days, y)] {
        let run = |of: ForwardValidation| of.run(&Alone::new().intercept(true), &tasks).unwrap();
        let found = run(ForwardValidation::new().ahead(6));
        let naive = &found.seasonal_naive.as_ref().unwrap().score;
        assert_close(&[naive.rmse, naive.mase.unwrap()], &[(91f64 / 6.0).sqrt(), 1.0], 1e-12);
        assert!(found.season == Some(12) && found.to_string().contains("season of 12 steps"));
        let far = run(ForwardValidation::new().ahead(24).season(12)).seasonal_naive.unwrap();
        assert_close(&[far.score.mase.unwrap()], &[1.5], 1e-12);
        assert_eq!(run(ForwardValidation::new().season(1)).seasonal_naive, None);
    }
}

#[test]
fn without_a_season_errors_are_scaled_by_the_steps_and_flat_tasks_are_left_out() {
    let run = |tasks: &Tasks, of: ForwardValidation| of.run(&Alone::new().intercept(true), tasks);
    let lines = panel(|t| t as f64, |j, t| (j * t) as f64);
    let found = run(&lines, ForwardValidation::new().ahead(3)).unwrap();
    // The past's mean is at step 22, and the future's at 46.
    assert_close(
        &[found.last_value.score.mase.unwrap(), found.score.mase.unwrap()],
        &[2.0, 24.0],
        1e-12,
    );
    assert!(message(run(&lines, ForwardValidation::new().season(0))).contains("season"));
    for seed in 0..10 {
        let noise = normal((6, 48), &mut rng(seed));
        let walk = |j: usize, t: usize| noise.row(j).iter().take(t + 1).sum();
        for tasks in [panel(|t| t as f64, walk), panel(|t| t as f64, |j, t| noise[(j, t)])] {
            assert_eq!(run(&tasks, ForwardValidation::new()).unwrap().season, None);
        }
    }
}

#[test]
fn plain_estimators_refuse_exposures_and_trials_and_validation_takes_rates() {
    // Task j has the rate j + 1, whatever its feature.
    let (x, ids) = (normal((60, 2), &mut rng(1)), Array1::from_iter((0..60).map(|i| i / 6)));
    let sizes = Array1::from_iter((0..60).map(|i| 100.0 * f64::from(1 + i % 4)));
    let y = &sizes / 100.0 * ids.mapv(|j| f64::from(j + 1));
    let plain = Batch::new(&x).unwrap();
    for (rows, family) in
        [(plain.with_exposures(&sizes), Family::Count), (plain.with_trials(&sizes), Family::Binary)]
    {
        let rows = rows.unwrap();
        let tasks = Tasks::from_rows(rows, &y, &ids).unwrap();
        let all = [
            Alone::new().boxed(),
            Pooled::new().boxed(),
            Landscape::new(1).boxed(),
            MethodOfMoments::new(1).boxed(),
            CrossMoments::new(1).boxed(),
        ];
        for estimator in all {
            assert!(message(estimator.fit(&tasks)).contains("exposures or trials"));
            assert!(
                estimator
                    .fit(&Tasks::from_rows(&x, &y, &ids).unwrap())
                    .unwrap()
                    .adapt(rows, &y)
                    .is_err()
            );
        }
        let pooled = Pooled::new().intercept(true).family(family);
        let found = CrossValidation::new().shots(4).run(&pooled, &tasks).unwrap();
        assert!(found.alone.score.rmse < 1e-9 && found.pooled.score.rmse > 1.0);
    }
}

#[test]
fn debug_prints_no_row() {
    let (x, y) = ([[7654.5], [2.0], [3.0], [1.0]], [3.0, 4321.0, 1.0, 2.0]);
    let tasks = Tasks::from_rows(&x, y, ["a", "a", "b", "b"]).unwrap();
    let fit = RandomEffects::new().family(Family::Count).fit(&tasks).unwrap();
    let shown = format!("{tasks:?} {:?} {:?}", tasks.get("a"), fit.task("a"));
    assert!(!shown.contains("7654.5") && !shown.contains("4321.0") && shown.len() < 500, "{shown}");
}

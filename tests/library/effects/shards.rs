//! One fit across several workers.

use std::sync::{Barrier, Mutex};

use subspaces::control::Control;
use subspaces::estimators::*;
use subspaces::models::Family;
use subspaces::prelude::*;

use super::made::*;
use crate::common::*;

struct Worker<'a> {
    index: usize,
    slots: &'a Mutex<Vec<Vec<f64>>>,
    barrier: &'a Barrier,
}

impl Shards for Worker<'_> {
    fn sum(&self, values: &mut [f64]) -> subspaces::Result<()> {
        self.slots.lock().unwrap()[self.index] = values.to_vec();
        self.barrier.wait();
        let slots = self.slots.lock().unwrap().clone();
        values
            .iter_mut()
            .enumerate()
            .for_each(|(i, value)| *value = slots.iter().map(|slot| slot[i]).sum());
        self.barrier.wait();
        Ok(())
    }
}

fn fit_across(
    settings: &RandomEffects,
    tasks: &Tasks,
    home: fn(usize) -> usize,
) -> Vec<RandomEffectsFit> {
    let count = (0..tasks.len()).map(home).max().unwrap() + 1;
    let (slots, barrier) = (&Mutex::new(vec![Vec::new(); count]), &Barrier::new(count));
    std::thread::scope(|scope| {
        let work = |index: usize| {
            let own = tasks.filter(|j| home(j) == index).unwrap();
            scope.spawn(move || {
                settings
                    .fit_shard(&own, &Worker { index, slots, barrier }, &mut Control::new())
                    .unwrap()
            })
        };
        (0..count)
            .map(work)
            .collect::<Vec<_>>()
            .into_iter()
            .map(|worker| worker.join().unwrap())
            .collect()
    })
}

#[test]
fn workers_agree_with_each_other_and_with_one_machine_for_every_family() {
    let rng = &mut rng(1);
    for family in [Family::Gaussian, Family::Binary, Family::Count, Family::Robust] {
        let tasks = draw(&population(4, 1, rng).family(family), 60, 12, rng).tasks;
        let settings = RandomEffects::new().family(family).rank(1).spread(Spread::Isotropic);
        let whole = settings.fit(&tasks).unwrap();
        // The second split gives one worker a single task.
        for home in [|j| j % 2, |j: usize| j.min(1) + j / 25] {
            let fits = fit_across(&settings, &tasks, home);
            assert!(fits.iter().all(
                |fit| postcard::to_stdvec(fit.prior()) == postcard::to_stdvec(fits[0].prior())
            ));
            assert_close(&[fits[0].log_likelihood()], &[whole.log_likelihood()], 1e-6);
            assert_eq!(
                (fits[0].summary().tasks, fits.iter().map(|fit| fit.ids().len()).sum()),
                (60, 60)
            );
        }
    }
}

#[test]
fn workers_choose_the_rank_and_drop_a_rounded_copy_together() {
    let rng = &mut rng(2);
    let (x, y, ids) = table(&draw(&population(6, 2, rng).noise_sd(0.3), 90, 12, rng));
    let data = Made { mean: y.clone(), x, y, ids };
    let fits = fit_across(
        &RandomEffects::new(),
        &data.with_column((&data.x.column(0) * 1e4).round()).tasks(),
        |j| j % 3,
    );
    assert!(fits.iter().all(|fit| fit.rank() == 2 && fit.mean()[7] == 0.0), "{:?}", fits[0]);
}

#[test]
fn a_lost_worker_ends_the_fit_with_its_error() {
    struct Failing(std::sync::atomic::AtomicIsize);
    impl Shards for Failing {
        fn sum(&self, _: &mut [f64]) -> subspaces::Result<()> {
            let is_alive = self.0.fetch_sub(1, std::sync::atomic::Ordering::Relaxed) > 0;
            if is_alive { Ok(()) } else { Err(subspaces::Error::Custom("lost".into())) }
        }
    }
    let tasks = made(20, 8, &[1.0, 0.5], &mut rng(3)).tasks();
    for calls in 0..25 {
        assert_eq!(
            message(random_intercept(0).fit_shard(
                &tasks,
                &Failing(calls.into()),
                &mut Control::new()
            )),
            "lost"
        );
    }
}

#[test]
fn groupings_curves_a_scale_and_a_season_run_across_workers() {
    let rng = &mut rng(4);
    let data = made(18, 48, &[0.5, 0.0], rng);
    let (items, mut walks) = (normal(5, rng), normal((18, 48), rng) * 0.3);
    walks.accumulate_axis_inplace(ndarray::Axis(1), |last, next| *next += last);
    let predictor = |i: usize| {
        items[i * i % 7 % 5]
            + data.x[(i, 0)].abs() * 2.0
            + 2.0 * f64::from(i % 4 == 1)
            + walks[(i / 48, i % 48)]
    };
    let y =
        ((&data.y - &data.mean) * 0.1 + ndarray::Array1::from_shape_fn(864, predictor) / 3.0).exp();
    let table = data
        .table()
        .factor("item", (0..864).map(|i| i * i % 7 % 5))
        .number("t", Vec::from_iter((0..864).map(|i| f64::from(i % 48))));
    let tasks = Tasks::from_table(&table.time_column("t").unwrap(), y, &data.ids).unwrap();
    let whole = RandomEffects::new().fit(&tasks).unwrap().summary();
    assert!(
        whole.scale != Scale::Plain && whole.seasons.len() == 1 && whole.curves[0].name == "x0",
        "{whole}"
    );
    let spread = fit_across(&RandomEffects::new(), &tasks, |j| j % 3)[0].summary();
    assert_eq!(
        (spread.scale, spread.rank, spread.spread, spread.curves.len()),
        (whole.scale, whole.rank, whole.spread, whole.curves.len())
    );
    assert_close(&[spread.log_likelihood], &[whole.log_likelihood], 1e-5);
}

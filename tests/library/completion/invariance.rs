//! What must not change a fit: the cells' order, names, units, threads and workers.

use std::sync::{Barrier, Mutex};

use ndarray::Array1;
use rand::seq::SliceRandom;
use subspaces::completion::{Cells, Clicks, Completion, CompletionFit};
use subspaces::control::Control;
use subspaces::estimators::Shards;

use super::made::*;
use crate::common::*;

#[test]
fn neither_the_order_of_cells_nor_the_threads_change_a_bit() {
    let mut all = triplets(&ratings(1100, 90, 1).1);
    all.push((all[0].0, all[0].1, 1.5));
    let answers = |all: &[(usize, usize, f64)], threads: usize| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let sds: Vec<f64> = all.iter().map(|cell| 0.1 + cell.2.sin().abs()).collect();
        let events =
            Cells::from_events(all.iter().map(|cell| cell.0), all.iter().map(|cell| cell.1))
                .unwrap();
        pool.install(|| {
            let plain = Completion::new().rank(14).max_iterations(12).fit(&cells(all)).unwrap();
            let robust =
                Completion::new().robust(true).fit(&cells(all).with_sds(sds).unwrap()).unwrap();
            let clicks = Clicks::new().rank(16).weight(3.0).max_iterations(3).fit(&events).unwrap();
            (forecasts(&plain, (20, 90)), robust.pca().unwrap().variances(), clicks.row(5).score(7))
        })
    };
    let expected = answers(&all, 1);
    all.shuffle(&mut rng(2));
    assert_eq!(answers(&all, 3), expected);
}

#[test]
fn names_do_not_change_a_fit() {
    let all = triplets(&ratings(200, 60, 3).1);
    let name = |number: usize| format!("n{}", number * 7919 % 1009);
    let renamed = Cells::from_triplets(
        all.iter().map(|c| name(c.0)),
        all.iter().map(|c| name(c.1)),
        all.iter().map(|c| c.2),
    );
    let [numbered, named] =
        [cells(&all), renamed.unwrap()].map(|cells| Completion::new().fit(&cells).unwrap());
    assert_close([&named.log_likelihood()], &[numbered.log_likelihood()], 1e-9);
    assert_close(
        [&named.predict(name(3), name(4)).unwrap().value],
        &[numbered.predict(3, 4).unwrap().value],
        1e-7,
    );
    assert_eq!(numbered.predict("3", "4"), numbered.predict(3, 4));
    assert_ne!(numbered.predict("03", 4), numbered.predict(3, 4));
}

#[test]
fn a_table_is_filled_alike_in_any_units_and_as_a_long_table() {
    let rng = &mut rng(4);
    let seen = with_gaps(&(low_rank(150, 12, 2, rng) + normal((150, 12), rng) * 0.3), 0.2, rng);
    let scales = Array1::from_shape_fn(12, |j| 10_f64.powi(15 * j as i32 - 90));
    let shifts = &scales * &normal(12, rng) * 1000.0;
    let (plain, mixed) = (Completion::new().fit(&seen).unwrap(), &seen * &scales + &shifts);
    for fit in [Completion::new().fit(&mixed), Completion::new().fit(&cells(&triplets(&mixed)))] {
        let filled = (fit.unwrap().fill(&mixed).unwrap() - &shifts) / &scales;
        assert!(rms(filled - plain.fill(&seen).unwrap()) < 1e-7);
    }
}

struct Worker<'a>(usize, &'a Mutex<Vec<Vec<f64>>>, &'a Barrier);

impl Shards for Worker<'_> {
    fn sum(&self, values: &mut [f64]) -> subspaces::Result<()> {
        self.1.lock().unwrap()[self.0] = values.to_vec();
        self.2.wait();
        let all = self.1.lock().unwrap().clone();
        (0..values.len()).for_each(|i| values[i] = all.iter().map(|own| own[i]).sum());
        self.2.wait();
        Ok(())
    }
}

fn together(settings: &Completion, parts: &[Cells]) -> Vec<subspaces::Result<CompletionFit>> {
    let (slots, barrier) = (&Mutex::new(vec![Vec::new(); parts.len()]), &Barrier::new(parts.len()));
    std::thread::scope(|scope| {
        let start = |(number, part)| {
            // Workers that wait for each other must not share a pool.
            let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
            scope.spawn(move || {
                pool.install(|| {
                    settings.fit_shard(part, &Worker(number, slots, barrier), &mut Control::new())
                })
            })
        };
        let workers: Vec<_> = parts.iter().enumerate().map(start).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).collect()
    })
}

#[test]
fn workers_with_some_rows_each_reach_the_fit_of_all() {
    let all = triplets(&ratings(300, 50, 5).1);
    for robust in [false, true] {
        let settings = Completion::new().robust(robust);
        let whole = settings.fit(&cells(&all)).unwrap();
        // The third has no row at all.
        let part = |rows: std::ops::Range<usize>| {
            let own: Vec<_> = all.iter().copied().filter(|cell| rows.contains(&cell.0)).collect();
            cells(&own).with_columns(0..50)
        };
        let fits = together(&settings, &[part(0..3), part(3..300), part(0..0)]);
        for fit in fits.iter().map(|fit| fit.as_ref().unwrap()) {
            assert_eq!(
                (fit.rank(), fit.report().iterations),
                (whole.rank(), whole.report().iterations)
            );
            assert_close([&fit.log_likelihood()], &[whole.log_likelihood()], 1e-9);
        }
        assert!(
            rms(forecasts(fits[0].as_ref().unwrap(), (3, 50)) - forecasts(&whole, (3, 50))) < 1e-7
        );
    }
    for outcome in together(&Completion::new(), &[cells(&all[..5]), cells(&all[40..])]) {
        assert!(message(outcome).contains("columns differ"));
    }
}

#[test]
fn summing_a_full_table_by_its_gaps_changes_nothing() {
    // Weights that differ, however little, make it sum cell by cell.
    let rng = &mut rng(6);
    let seen = with_gaps(&(low_rank(700, 14, 3, rng) + normal((700, 14), rng) * 0.3), 0.3, rng);
    let plain = Cells::from_matrix(&seen).unwrap();
    let weights = Array1::from_shape_fn(plain.len(), |cell| 1.0 + 1e-13 * (cell % 2) as f64);
    let [quick, slow] = [plain.clone(), plain.with_weights(weights).unwrap()]
        .map(|cells| Completion::new().fit(&cells).unwrap().fill(&seen).unwrap());
    assert!(rms(quick - slow) < 1e-8);
}

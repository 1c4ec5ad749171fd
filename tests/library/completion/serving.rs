//! New rows and columns, more cells, rankings and warm refits.

use std::ops::ControlFlow;

use ndarray::s;
use subspaces::completion::{Cells, Completion, Estimate, Id};
use subspaces::control::{Control, Termination};

use super::made::*;
use crate::common::*;

#[test]
fn an_adapted_row_forecasts_as_well_as_one_in_the_fit() {
    let (truth, seen) = ratings(1500, 60, 1);
    let all = triplets(&seen);
    let (newcomers, others): (Vec<_>, Vec<_>) = all.iter().partition(|cell| cell.0 < 100);
    let [whole, mut partial] =
        [&all, &others].map(|all| Completion::new().fit(&cells(all)).unwrap());
    let own =
        |i: usize| newcomers.iter().filter(move |cell| cell.0 == i).map(|cell| (cell.1, cell.2));
    let mut stepwise = partial.adapt(own(7).take(2)).unwrap();
    assert!(stepwise.predict(0).sd > partial.adapt(own(7)).unwrap().predict(0).sd);
    stepwise.update(own(7).skip(2)).unwrap();
    let adapted = stepwise.values();
    assert_eq!(adapted, partial.adapt_dense(seen.row(7)).unwrap().values());

    partial.update(&cells(&newcomers)).unwrap();
    assert_eq!(partial.row(7).unwrap().values(), adapted);
    let (seen, truth) =
        (seen.slice(s![..100, ..]).to_owned(), truth.slice(s![..100, ..]).to_owned());
    assert!(
        error(&partial, &seen, &truth).hypot(0.5) < 1.01 * error(&whole, &seen, &truth).hypot(0.5)
    );
}

#[test]
fn a_new_column_adapts_and_a_known_one_takes_more_cells() {
    let (truth, seen) = ratings(600, 60, 2);
    let (column, others): (Vec<_>, Vec<_>) =
        triplets(&seen).into_iter().partition(|cell| cell.1 == 59);
    let mut fit = Completion::new().fit(&cells(&others)).unwrap();
    let error = |fit: &_| rms((forecasts(fit, truth.dim()) - &truth).column(59).to_owned());
    let (unknown, elsewhere) = (error(&fit), fit.predict(599, 3).unwrap());
    fit.update(&cells(&column[..12])).unwrap();
    let few = error(&fit);
    assert_eq!(fit.predict(599, 3).unwrap(), elsewhere);
    fit.update(&cells(&column[12..])).unwrap();
    fit.adapt_columns([59]).unwrap();
    let refit = error(&Completion::new().fit(&cells(&triplets(&seen))).unwrap());
    assert!(
        few < 0.5 * unknown && error(&fit) < few.min(1.1 * refit),
        "{unknown} {few} {} {refit}",
        error(&fit)
    );

    let lacking = (0..600).filter(|&i| seen[(i, 59)].is_nan());
    let best = lacking.max_by(|&a, &b| {
        fit.predict(a, 59).unwrap().value.total_cmp(&fit.predict(b, 59).unwrap().value)
    });
    assert_eq!(fit.top_rows(59, 1).unwrap()[0].0, &Id::from(best.unwrap()));
}

#[test]
fn added_cells_replace_those_in_their_places_and_a_row_can_be_forgotten() {
    let all = triplets(&ratings(100, 40, 3).1);
    let mut fit = Completion::new().fit(&cells(&all)).unwrap();
    let before = forecasts(&fit, (100, 40));
    fit.update(&cells(&all)).unwrap();
    assert_eq!(forecasts(&fit, (100, 40)), before);
    fit.forget([5]);
    assert_eq!((fit.row_ids().len(), fit.row(5).unwrap().cells()), (99, 0));
    assert_eq!(fit.predict(6, 0).unwrap().value, before[(6, 0)]);
    assert!(!format!("{fit:?} {:?}", fit.row(6)).contains(&format!("{:.3}", all[0].2)));
}

#[test]
fn rankings_leave_out_what_a_row_has_and_find_a_twin() {
    let (_, mut seen) = ratings(300, 50, 4);
    let (truth, rng) = (ratings(300, 50, 4).0, &mut rng(5));
    seen.column_mut(49).assign(&(&truth.column(20) + normal(300, rng) * 0.5 + 1.0));
    let fit = Completion::new().fit(&cells(&triplets(&seen))).unwrap();
    let similar = fit.similar(49, 100).unwrap();
    assert!(
        similar.len() == 49 && *similar[0].0 == 20.into() && (0.95..1.0).contains(&similar[0].1)
    );

    let row = fit.row(0).unwrap();
    let mut expected: Vec<_> = (0..50)
        .filter(|&j| seen[(0, j)].is_nan())
        .map(|j| (Id::from(j), row.predict(j).value))
        .collect();
    expected.sort_by(|a, b| b.1.total_cmp(&a.1));
    for count in [0, 3, usize::MAX] {
        assert!(
            row.top(count)
                .iter()
                .map(|top| top.0)
                .eq(expected.iter().take(count).map(|top| &top.0))
        );
    }
    assert!(message(fit.similar("Dune", 1)).contains("Dune"));
}

#[test]
fn a_warm_refit_is_as_good_in_fewer_sweeps_and_finds_what_is_new() {
    let (truth, seen) = ratings(500, 80, 6);
    let all = cells(&triplets(&seen));
    let earlier = Completion::new().fit(&all.filter(|cell| cell % 20 > 0)).unwrap();
    let [cold, warm] = [Completion::new(), Completion::new().warm_start(&earlier)]
        .map(|settings| settings.fit(&all).unwrap());
    assert!(2 * warm.report().iterations <= cold.report().iterations, "{warm:?} {cold:?}");
    assert!(error(&warm, &seen, &truth) < 1.01 * error(&cold, &seen, &truth));

    let changed = &seen + low_rank(500, 80, 2, &mut rng(7));
    assert_eq!(
        Completion::new().warm_start(&earlier).fit(&cells(&triplets(&changed))).unwrap().rank(),
        5
    );
    let strangers = Cells::from_triplets([1, 2, 3], ["a", "b", "c"], [1, 2, 3]).unwrap();
    assert_eq!(Completion::new().warm_start(&earlier).fit(&strangers).unwrap().rank(), 0);
}

#[test]
fn a_fit_that_stops_early_says_so_and_still_forecasts() {
    let given = cells(&triplets(&ratings(100, 40, 8).1));
    for stop in 1..9 {
        let mut control = Control::new().on_progress(|step| {
            if step.done < stop { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        let cancelled = Completion::new().fit_with(&given, &mut control).unwrap();
        let limited = Completion::new().max_iterations(stop + 1).fit(&given).unwrap();
        for (fit, cause) in
            [(cancelled, Termination::Cancelled), (limited, Termination::IterationLimit)]
        {
            assert_eq!(fit.report().termination, cause);
            assert!(
                fit.report().iterations <= stop + 1
                    && fit.log_likelihood().is_finite()
                    && fit.predict(0, 0).unwrap().sd > 0.0
            );
        }
    }
}

#[test]
fn an_estimate_has_normal_quantiles_and_takes_a_weight() {
    let given = cells(&triplets(&ratings(100, 40, 9).1));
    let estimate = Completion::new()
        .fit(&given.clone().with_weights(vec![4.0; given.len()]).unwrap())
        .unwrap()
        .predict(0, 0)
        .unwrap();
    for (probability, z) in [(1e-9, 1.2533141373e-9), (0.9, 1.6448536270), (0.999999, 4.8916384757)]
    {
        assert_close(
            [&estimate.interval(probability).unwrap()[1]],
            &[estimate.value + z * estimate.sd],
            1e-9,
        );
    }
    let noise = |estimate: Estimate| estimate.sd.powi(2) - estimate.signal_sd.powi(2);
    assert_close([&noise(estimate.with_weight(1.0).unwrap())], &[4.0 * noise(estimate)], 1e-9);
    assert!(estimate.interval(1.0).is_err() && estimate.with_sd(-1.0).is_err());
}

#[test]
fn parts_join_into_the_whole_and_are_forecast_in_their_order() {
    let mut all = triplets(&ratings(100, 40, 10).1);
    all.rotate_left(333);
    let whole = cells(&all);
    let joined = Cells::concat(all.chunks(300).map(cells)).unwrap();
    assert!(joined.iter().eq(whole.iter()) && joined.row_ids() == whole.row_ids());
    let barred =
        cells(&[(7, 3, 0.0), (500, 2, 0.0), (7, 99, 0.0)]).with_sds([1.0, 2.0, 3.0]).unwrap();
    assert!(message(Cells::concat([joined, barred.clone()])).contains("error bars"));

    let fit = Completion::new().fit(&whole).unwrap();
    for asked in [whole, barred] {
        let each = asked.iter().map(|cell| {
            fit.predict(cell.row, cell.column).unwrap().with_sd(cell.sd.unwrap_or(0.0)).unwrap()
        });
        let numbers =
            |all: Vec<Estimate>| Vec::from_iter(all.iter().flat_map(|one| [one.value, one.sd]));
        assert_close(&numbers(fit.forecast(&asked).unwrap()), &numbers(each.collect()), 1e-10);
    }
}

//! The learners' own estimates of gaps, beside the running mean.

use ndarray::{Array1, Array2, Axis, s};
use subspaces::online::*;
use subspaces::prelude::*;

use crate::common::*;

/// The mean absolute errors of the learner and of the running mean, in standard deviations of the
/// first `trusted` rows. After those, a tenth of each `wanted` row is hidden.
fn errors(
    mut learner: impl OnlineLearner,
    rows: &Array2<f64>,
    trusted: usize,
    wanted: impl Fn(usize) -> bool,
) -> Array1<f64> {
    let first = rows.slice(s![..trusted, ..]);
    let (sd, mut sum) = (first.std_axis(Axis(0), 0.0), first.sum_axis(Axis(0)));
    run(&mut learner, first).unwrap();
    let (mut seen, mut errors, mut count) = (vec![trusted as f64; sd.len()], Array1::zeros(2), 0.0);
    for t in (trusted..rows.nrows()).filter(|&t| wanted(t)) {
        let gappy = Array1::from_shape_fn(sd.len(), |j| {
            if (7 * t + 3 * j) % 10 == 0 { f64::NAN } else { rows[(t, j)] }
        });
        let filled = learner.fill(Row::with_gaps(&gappy).unwrap()).unwrap();
        for j in (0..sd.len()).filter(|&j| sd[j] > 0.0) {
            if gappy[j].is_nan() {
                errors +=
                    &((ndarray::array![filled[j], sum[j] / seen[j]] - rows[(t, j)]).abs() / sd[j]);
                count += 1.0;
            } else {
                (sum[j], seen[j]) = (sum[j] + gappy[j], seen[j] + 1.0);
            }
        }
        learner.observe(Row::with_gaps(&gappy).unwrap()).unwrap();
    }
    errors / count
}

#[test]
fn a_direction_that_the_seen_entries_barely_show_is_not_amplified() {
    // Each of the widest directions is nearly one sensor, so hiding that sensor hides it.
    let rng = &mut rng(1);
    let mut rows = normal((900, 10), rng) * 0.3 + normal((900, 1), rng) * 0.1;
    rows.slice_mut(s![.., ..3]).mapv_inplace(|value| 10.0 * value);
    let forgetful = IncrementalSvd::builder(10, 3).memory(0.95).build().unwrap();
    let learners: [Box<dyn OnlineLearner>; 7] = [
        Box::new(Portfolio::new(10, 3).unwrap()),
        Box::new(Standardized::new(Portfolio::new(10, 3).unwrap())),
        Box::new(Fantope::new(10, 3).unwrap()),
        Box::new(SketchedFantope::new(10, 3).unwrap()),
        Box::new(Hrd::new(10, 3).unwrap()),
        Box::new(SketchLearner::new(forgetful, 3).unwrap()),
        Box::new(Fixed::new(top(&gram(&rows), 3))),
    ];
    for (i, learner) in learners.into_iter().enumerate() {
        let errors = errors(learner, &rows, 300, |_| true);
        assert!(errors[0] < 1.3 * errors[1], "learner {i}: {errors}");
    }
}

#[test]
fn in_mixed_units_the_portfolio_is_no_worse_than_the_running_mean() {
    for (seed, rank, shared) in [(1, 1, 0.0), (2, 2, 0.0), (3, 3, 1.0), (4, 5, 1.0)] {
        let rng = &mut rng(seed);
        let scales = (normal(12, rng) * 3.0).exp();
        let rows =
            (normal((900, 12), rng) + normal((900, 1), rng) * shared + normal(12, rng) * 30.0)
                * scales;
        let errors = errors(Portfolio::new(12, rank).unwrap(), &rows, 300, |_| true);
        assert!(errors[0] < 1.06 * errors[1], "at rank {rank}: {errors}");
    }
}

#[test]
fn noiseless_rows_are_filled_exactly() {
    let rows = near_subspace(200, 10, 3, 0.0, &mut rng(2));
    assert!(errors(Portfolio::new(10, 3).unwrap(), &rows, 100, |_| true)[0] < 1e-9);
    assert!(errors(Fixed::new(top(&gram(&rows), 3)), &rows, 100, |_| true)[0] < 1e-9);
}

/// `--nocapture` shows the table of docs/guides/papers.md.
#[test]
#[ignore = "needs SUBSPACES_DATA"]
fn on_real_sensors_filling_beats_the_running_mean() {
    for (set, trusted) in [("tep", 500), ("skab", 400), ("asd", 4000)] {
        let files = std::fs::read_dir(data("monitor")).unwrap().map(|entry| entry.unwrap());
        let files = files.filter(|entry| entry.file_name().to_string_lossy().starts_with(set));
        let series: Vec<Array2<f32>> =
            files.map(|entry| ndarray_npy::read_npy(entry.path()).unwrap()).collect();
        for rank in [1, 2, 3, 5] {
            let (mut standardized, mut plain) = (Array1::zeros(2), Array1::zeros(2));
            for all in &series {
                let (rows, labels) =
                    (all.slice(s![.., ..-1]).mapv(f64::from), all.column(all.ncols() - 1));
                let (learner, wanted) =
                    (Portfolio::new(rows.ncols(), rank).unwrap(), |t: usize| {
                        labels[t] == 0.0 && t < trusted + 1000
                    });
                standardized +=
                    &(errors(Standardized::new(learner.clone()), &rows, trusted, wanted)
                        / series.len() as f64);
                plain += &(errors(learner, &rows, trusted, wanted) / series.len() as f64);
            }
            assert!(standardized[0] < 0.85 * standardized[1], "{set} at rank {rank}");
            assert!(plain[0] < 1.03 * plain[1], "{set} at rank {rank}, in raw units: {plain}");
            println!(
                "| `{set}*` | {rank} | {:.2} | {:.2} | {:.2} |",
                standardized[0], plain[0], plain[1]
            );
        }
    }
}

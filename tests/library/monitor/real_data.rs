//! The benchmarks with labelled faults. `docs/guides/monitor.md` describes them.

use ndarray::{Array2, Axis, s};
use subspaces::{geometry::Batch, online::Monitor};

use super::plant::observe;
use crate::common::*;

/// The AUC, the false-alarm rate, and the errors in gaps of the monitor and of the last value.
fn measure(series: &Array2<f64>, trusted: usize) -> [f64; 4] {
    let (rows, labels) = (series.slice(s![.., ..-1]), series.slice(s![.., -1]));
    let first = rows.slice(s![..trusted, ..]);
    let spreads = first.map_axis(Axis(0), |column| {
        column.iter().copied().filter(|x| !x.is_nan()).collect::<ndarray::Array1<f64>>().std(0.0)
    });
    let mut scorer = Monitor::fit(Batch::with_gaps(&first).unwrap()).unwrap();
    let (mut filler, mut last) = (scorer.clone(), rows.row(trusted - 1).to_owned());
    let (mut scores, mut errors, mut gaps) = ([vec![], vec![]], [0.0; 2], 0.0);
    for t in trusted..rows.nrows() {
        let (row, normal) = (rows.row(t), labels[t] == 0.0);
        scores[usize::from(normal)].push(observe(&mut scorer, row).score());
        let hidden = |j: usize| normal && (7 * t + 3 * j).is_multiple_of(10);
        let shown =
            ndarray::Array1::from_shape_fn(
                row.len(),
                |j| if hidden(j) { f64::NAN } else { row[j] },
            );
        let reading = observe(&mut filler, shown.view());
        for j in (0..row.len()).filter(|&j| spreads[j] > 0.0 && !row[j].is_nan()) {
            if hidden(j) {
                errors[0] += (reading.filled()[j] - row[j]).abs() / spreads[j];
                errors[1] += (last[j] - row[j]).abs() / spreads[j];
                gaps += 1.0;
            } else {
                last[j] = row[j];
            }
        }
    }
    let [faulty, mut normal] = scores;
    normal.sort_by(f64::total_cmp);
    let wins: usize = faulty.iter().map(|a| normal.partition_point(|b| b < a)).sum();
    let alarms = normal.iter().filter(|&&score| score > 1.0).count();
    let share = |count: usize, of: usize| count as f64 / of as f64;
    [
        share(wins, faulty.len() * normal.len()),
        share(alarms, normal.len()),
        errors[0] / gaps,
        errors[1] / gaps,
    ]
}

#[test]
#[ignore = "needs SUBSPACES_DATA"]
fn the_defaults_find_labelled_faults_and_fill_gaps() {
    let mut misses = Vec::new();
    for (set, trusted, least_auc, most_alarms, most_error) in [
        ("tep", 500, 0.95, 0.026, 0.68),
        ("skab", 400, 0.876, 0.145, 0.80),
        ("asd", 4000, 0.862, 0.048, 0.76),
        ("smd", 10_000, 0.88, 0.045, 0.52),
        // Its readings mostly repeat, so the last value is hard to beat.
        ("gecco", 16_000, 0.985, 0.049, 1.2),
    ] {
        let mut results = Array2::zeros((0, 4));
        let folders =
            ["monitor", "monitor_more"].map(|name| std::fs::read_dir(data(name)).unwrap());
        for file in folders.into_iter().flatten().map(Result::unwrap) {
            if file.file_name().to_string_lossy().starts_with(set) {
                let series: Array2<f32> = ndarray_npy::read_npy(file.path()).unwrap();
                results
                    .push_row(ndarray::aview1(&measure(&series.mapv(f64::from), trusted)))
                    .unwrap();
            }
        }
        let mean = results.mean_axis(Axis(0)).expect("some series");
        let (auc, alarms, error) = (mean[0], mean[1], mean[2] / mean[3]);
        println!(
            "{set}: AUC {auc:.3}, false alarms {alarms:.3}, error in gaps {error:.3} of the last value's"
        );
        if !(auc >= least_auc && alarms <= most_alarms && error <= most_error) {
            misses.push(set);
        }
    }
    assert!(misses.is_empty(), "{misses:?}");
}

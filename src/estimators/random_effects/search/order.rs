//! An order of the tasks that depends on their contents alone.
//!
//! Folds are dealt and samples are drawn in this order. So a fit depends on neither the order of the
//! rows, the names of the tasks nor the workers that hold them. Nor does the order change when a column
//! is shifted or rescaled.

use crate::data::{Task, Tasks};
use crate::error::Result;
use crate::estimators::random_effects::design::scaling::Scaling;
use crate::shards::Peers;

const KEY: usize = 5;

/// Each task's rank among those of all workers: by size, then by its targets, and then by its features.
pub fn ranks(tasks: &Tasks, scaling: &Scaling, peers: Peers<'_>) -> Result<Vec<usize>> {
    let own: Vec<[f64; KEY]> = tasks.iter().map(|task| key(task, scaling)).collect();
    let mut all = peers.gather(own.concat())?;
    let by_entries = |a: &[f64; KEY], b: &[f64; KEY]| a.map(f64::to_bits).cmp(&b.map(f64::to_bits));
    let all = all.as_chunks_mut::<KEY>().0;
    all.sort_unstable_by(by_entries);
    // Tasks of equal contents take their places in turn.
    let mut taken = vec![0; all.len()];
    let rank = |key: &[f64; KEY]| {
        let first = all.partition_point(|other| by_entries(other, key).is_lt());
        taken[first] += 1;
        first + taken[first] - 1
    };
    Ok(own.iter().map(rank).collect())
}

/// Sums that are not negative, so that their bits are in order, and rounded, so that the order of their
/// terms does not matter. Those of the features ignore their signs.
fn key(task: Task<'_>, scaling: &Scaling) -> [f64; KEY] {
    const STEPS: f64 = 1e6;
    let mut z = vec![0.0; scaling.linear()];
    let (mut sums, mut own) = (vec![[0.0; 3]; z.len()], [0.0; 2]);
    for (i, y) in task.targets().iter().enumerate() {
        scaling.write(task.row(i), &mut z);
        let y = (y - scaling.y_center) / scaling.y_unit;
        own = [own[0] + y, own[1] + y * y];
        for (sums, z) in sums.iter_mut().zip(&z) {
            *sums = [sums[0] + z * y, sums[1] + z * z, sums[2] + z];
        }
    }
    let rounded = |sum: f64| (sum.abs() * STEPS).round();
    let total = |k: usize| sums.iter().map(|sums| sums[k].abs()).sum::<f64>();
    // A mean that is negative comes before all that are not.
    let mean = rounded(2.0 + (own[0] / task.rows() as f64).atan());
    [task.rows() as f64, mean, rounded(own[1]), rounded(total(0)), rounded(total(1) + total(2))]
}

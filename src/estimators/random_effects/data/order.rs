//! An order of the tasks that depends on their contents alone.
//!
//! Folds are dealt in this order, so a fit does not depend on the order of the rows or on the names
//! of the tasks. Nor does the order change when a column is shifted or rescaled.

use super::scaling::Scaling;
use crate::data::{Task, Tasks};

/// The tasks' numbers: by size, then by their sorted targets, and then by their features.
pub fn canonical(tasks: &Tasks, scaling: &Scaling) -> Vec<usize> {
    let sorted = |task: Task<'_>| {
        // These integers are in the order of the numbers.
        let rank = |y: &f64| ((y + 0.0).to_bits() as i64) ^ if *y < 0.0 { i64::MAX } else { 0 };
        let mut targets: Vec<i64> = task.targets().iter().map(rank).collect();
        targets.sort_unstable();
        (task.rows(), targets)
    };
    let keys: Vec<_> = tasks.iter().map(sorted).collect();
    let mut order: Vec<usize> = (0..tasks.len()).collect();
    order.sort_unstable_by_key(|&j| &keys[j]);
    for tied in order.chunk_by_mut(|&a, &b| keys[a] == keys[b]) {
        tied.sort_by_cached_key(|&j| signature(tasks.task(j), scaling));
    }
    order
}

/// Sums of each standard feature that ignore its sign, rounded so that the order of their terms
/// does not matter. The rows' digest settles what they leave tied.
fn signature(task: Task<'_>, scaling: &Scaling) -> (Vec<[u64; 3]>, u64) {
    const STEPS: f64 = 1e6;
    let (mut z, mut digest) = (vec![0.0; scaling.coefficients()], 0u64);
    let mut sums = vec![[0.0; 3]; z.len()];
    for (i, y) in task.targets().iter().enumerate() {
        scaling.write(task.row(i), &mut z);
        let y = (y - scaling.y_center) / scaling.y_unit;
        for (sums, z) in sums.iter_mut().zip(&z) {
            *sums = [sums[0] + z * y, sums[1] + z * z, sums[2] + z];
        }
        digest = digest.wrapping_add(task.digest(i));
    }
    let rounded = |sums: [f64; 3]| sums.map(|sum| (sum.abs() * STEPS).round() as u64);
    (sums.into_iter().map(rounded).collect(), digest)
}

//! Rows that lie far from their task's fit.

use super::predict::population::Population;
use super::predict::posterior::residuals;
use crate::data::{Family, Tasks};
use crate::error::Result;
use crate::linalg::parallel;

/// A row that lies far from its task's fit; see [`outliers`](super::RandomEffectsFit::outliers).
///
/// ```
/// use subspaces::{models::Table, prelude::*};
///
/// let mut y: Vec<f64> = (0..60).map(|i| f64::from(i / 10) + f64::from(i * i).sin()).collect();
/// y[17] = 9999.0;
/// let tasks = Tasks::from_table(&Table::with_rows(60), &y, (0..60).map(|i| i / 10))?;
/// assert_eq!(RandomEffects::new().fit(&tasks)?.outliers(&tasks)?[0].row, 17);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outlier {
    /// Its place in the rows that the tasks were made from, counted from 0.
    pub row: usize,
    /// Its residual, in standard deviations of the other rows' noise. It is at least 6 in size.
    pub residual: f64,
}

/// Normal noise goes this many standard deviations about twice in a billion rows. An outlier is also
/// this many times its task's median residual, since a task may just be noisy.
const FAR: f64 = 6.0;

pub(super) fn outliers(population: &Population, tasks: &Tasks) -> Result<Vec<Outlier>> {
    let family = population.response.family;
    let of_task = |j: usize| -> Result<Vec<Outlier>> {
        let task = tasks.task(j);
        let rows = population.rows(task.batch(), &task.y())?;
        if family.is_discrete() || population.drift.is_some() {
            return Ok(Vec::new());
        }
        let residuals = residuals(population, &rows);
        let mut sizes: Vec<f64> = residuals.iter().map(|residual| residual.abs()).collect();
        sizes.sort_by(f64::total_cmp);
        let least = if sizes.len() > 3 { FAR * sizes[sizes.len() / 2] } else { 0.0 };
        let outlier = |(i, residual): (usize, f64)| {
            // A Gaussian fit's noise holds this row's own square, which would hide it.
            let own = if family == Family::Gaussian {
                residual * residual / tasks.rows() as f64
            } else {
                0.0
            };
            let outlier =
                Outlier { row: task.origin(i), residual: residual / (1.0 - own).max(0.01).sqrt() };
            (residual.abs() >= least && outlier.residual.abs() >= FAR).then_some(outlier)
        };
        Ok(residuals.into_iter().enumerate().filter_map(outlier).collect())
    };
    let each = parallel::map(tasks.len(), tasks.len() / 16, of_task)
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    let mut found = each.concat();
    found.sort_by(|a, b| b.residual.abs().total_cmp(&a.residual.abs()));
    Ok(found)
}

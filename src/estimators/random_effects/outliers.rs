//! Rows that lie far from their task's fit.

use super::forecast::history::History;
use super::forecast::population::Population;
use super::forecast::posterior::Posterior;
use crate::data::Tasks;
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
    let is_judged = population.path.is_some() || population.family.discrete().is_some();
    // A fit of normal noise holds a row's own square in that noise, which would hide it.
    let hiding = if population.family.is_exact() { (tasks.rows() as f64).recip() } else { 0.0 };
    let of_task = |j: usize| -> Result<Vec<Outlier>> {
        let task = tasks.task(j);
        let history = History {
            kept: population.rows(task.batch(), &task.y())?,
            ..History::empty(population)
        };
        let residuals = Posterior::new(history).residuals(population)?;
        let mut sizes: Vec<f64> = residuals.iter().map(|residual| residual.0.abs()).collect();
        sizes.sort_by(f64::total_cmp);
        let least = if sizes.len() > 3 { FAR * sizes[sizes.len() / 2] } else { 0.0 };
        let outlier = |(i, (own, is_wild)): (usize, (f64, bool))| {
            let residual =
                if is_judged { own } else { own / (1.0 - hiding * own * own).max(0.01).sqrt() };
            let is_far = if is_judged { is_wild } else { own.abs() >= least };
            (is_far && residual.abs() >= FAR).then_some(Outlier { row: task.origin(i), residual })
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

//! Sums over tasks that are held in several places.

use crate::data::{Schema, Tasks};
use crate::error::{Error, Result};

/// The link between workers that each hold some of the tasks; see
/// [`RandomEffects::fit_shard`](crate::estimators::RandomEffects::fit_shard).
///
/// ```
/// use std::sync::{Barrier, Mutex};
/// use subspaces::{estimators::Shards, prelude::*};
///
/// /// One of two threads, which leave their numbers in shared slots.
/// struct Worker<'a>(usize, &'a Mutex<[Vec<f64>; 2]>, &'a Barrier);
///
/// impl Shards for Worker<'_> {
///     fn sum(&self, values: &mut [f64]) -> subspaces::Result<()> {
///         self.1.lock().unwrap()[self.0] = values.to_vec();
///         self.2.wait();
///         let [a, b] = self.1.lock().unwrap().clone();
///         (0..values.len()).for_each(|i| values[i] = a[i] + b[i]);
///         self.2.wait();
///         Ok(())
///     }
/// }
///
/// let x: Vec<[f64; 1]> = (0..72).map(|i| [f64::from(i % 6)]).collect();
/// let y: Vec<f64> = (0..72).map(|i| f64::from(i / 6 * (i % 6)) + f64::from(i * i).sin()).collect();
/// let tasks = Tasks::from_rows(&x, &y, (0..72).map(|i| i / 6))?;
/// let (settings, slots, barrier) = (RandomEffects::new().rank(1), Mutex::default(), Barrier::new(2));
/// let fit_half = |half: usize| {
///     let control = &mut subspaces::control::Control::new();
///     settings.fit_shard(&tasks.filter(|j| j % 2 == half)?, &Worker(half, &slots, &barrier), control)
/// };
/// let fit = std::thread::scope(|scope| {
///     scope.spawn(|| fit_half(1));
///     fit_half(0)
/// })?;
/// assert!((fit.log_likelihood() - settings.fit(&tasks)?.log_likelihood()).abs() < 1e-3);
/// # Ok::<(), subspaces::Error>(())
/// ```
pub trait Shards: Sync {
    /// Replaces each value by its sum over all workers, who make the same calls with the same
    /// lengths. All must get the very same numbers, so add in a fixed order.
    ///
    /// # Errors
    /// If a worker is lost. Every later call must then fail too.
    fn sum(&self, values: &mut [f64]) -> Result<()>;
}

/// The other workers, if there are any.
#[derive(Clone, Copy)]
pub struct Peers<'a>(pub Option<&'a dyn Shards>);

impl Peers<'_> {
    pub fn exist(self) -> bool {
        self.0.is_some()
    }

    /// Sums all these lists in one exchange.
    pub fn sum(self, lists: &mut [&mut [f64]]) -> Result<()> {
        let Some(shards) = self.0 else { return Ok(()) };
        let mut all = lists.concat();
        shards.sum(&mut all)?;
        lists
            .iter_mut()
            .flat_map(|list| list.iter_mut())
            .zip(all)
            .for_each(|(out, sum)| *out = sum);
        Ok(())
    }

    pub fn totals<const N: usize>(self, mut values: [f64; N]) -> Result<[f64; N]> {
        self.sum(&mut [&mut values]).map(|()| values)
    }

    /// Refuses features that mean one thing here and another elsewhere, as they may when each
    /// worker learns a schema from its own rows alone.
    pub fn check_features(self, tasks: &Tasks) -> Result<()> {
        const DIFFERENT: Error = Error::Unsupported {
            what: "the workers' features differ in number, names, levels or fill values",
            alternative: "encode all rows by one `Schema`",
        };
        if !self.exist() {
            return Ok(());
        }
        let names = tasks.schema().map_or(String::new(), |schema| schema.names().join("\n"));
        let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let own = f64::from(names.bytes().fold(tasks.dimension() as u32, mix));
        let [workers, sum] = self.totals([1.0, own])?;
        if sum != workers * own {
            return Err(DIFFERENT);
        }
        let spans = tasks.schema().into_iter().flat_map(Schema::spans);
        for span in spans.filter(|span| !span.is_category && span.features.len() == 2) {
            let (j, all) = (span.features.start, tasks.pooled());
            let fill = (0..all.rows()).map(|i| all.row(i)).find(|x| x[j + 1] > 0.0).map(|x| x[j]);
            let [count, sum, size] =
                self.totals([f64::from(fill.is_some()), fill.unwrap_or(0.0), tasks.extents()[j]])?;
            if fill.is_some_and(|fill| (fill - sum / count).abs() > 1e-12 * size) {
                return Err(DIFFERENT);
            }
        }
        Ok(())
    }
}

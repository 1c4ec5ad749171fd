//! Sums over rows that are held in several places.

use std::hash::{BuildHasher, RandomState};

use crate::error::Result;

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
pub(crate) struct Peers<'a>(pub Option<&'a dyn Shards>);

impl Peers<'_> {
    pub(crate) fn exist(self) -> bool {
        self.0.is_some()
    }

    /// Sums all these lists in one exchange.
    pub(crate) fn sum(self, lists: &mut [&mut [f64]]) -> Result<()> {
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

    pub(crate) fn totals<const N: usize>(self, mut values: [f64; N]) -> Result<[f64; N]> {
        self.sum(&mut [&mut values]).map(|()| values)
    }

    /// Where this worker's `count` items begin among those of all, and how many all have. Workers
    /// have no numbers, so they draw lots for their order: no result may depend on it.
    pub(crate) fn place(self, count: usize) -> Result<(usize, usize)> {
        if !self.exist() {
            return Ok((0, count));
        }
        let [workers] = self.totals([1.0])?;
        let slots = 4 * (workers * workers) as usize;
        loop {
            let own = RandomState::new().hash_one(count) as usize % slots.max(1);
            let [mut taken, mut counts] = [0, 1].map(|_| vec![0.0; slots.max(1)]);
            (taken[own], counts[own]) = (1.0, count as f64);
            self.sum(&mut [&mut taken, &mut counts])?;
            if taken.iter().all(|&takers| takers <= 1.0) {
                let [before, all] = [&counts[..own], &counts].map(|part| part.iter().sum::<f64>());
                return Ok((before as usize, all as usize));
            }
        }
    }

    /// The lists of all workers, one after another in no particular order.
    pub(crate) fn gather(self, own: Vec<f64>) -> Result<Vec<f64>> {
        if !self.exist() {
            return Ok(own);
        }
        let (start, total) = self.place(own.len())?;
        let mut all = vec![0.0; total];
        all[start..][..own.len()].copy_from_slice(&own);
        self.sum(&mut [&mut all]).map(|()| all)
    }

    /// The largest of all workers' values.
    pub(crate) fn largest(self, own: f64) -> Result<f64> {
        Ok(self.gather(vec![own])?.into_iter().fold(f64::NEG_INFINITY, f64::max))
    }

    /// For each share, the least of all workers' `sorted` values that so many are at or below. There
    /// must be a value somewhere. It bisects on the values' bits, so only counts are sent.
    pub(crate) fn quantiles(self, sorted: &[f64], shares: &[f64]) -> Result<Vec<f64>> {
        let [total] = self.totals([sorted.len() as f64])?;
        let wanted = shares.iter().map(|share| (share * total).ceil().clamp(1.0, total));
        if !self.exist() {
            return Ok(wanted.map(|rank| sorted[rank as usize - 1]).collect());
        }
        // These integers are in the order of the numbers.
        let flip = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
        let number = |key: i128| f64::from_bits(flip(key as i64) as u64);
        let ends = [f64::MIN, f64::MAX].map(|end| i128::from(flip(end.to_bits() as i64)));
        let mut brackets = vec![ends; shares.len()];
        for _ in 0..64 {
            let middle = |[low, high]: [i128; 2]| (low + high) >> 1;
            let below = |&ends: &_| sorted.partition_point(|&x| x <= number(middle(ends))) as f64;
            let mut counts: Vec<f64> = brackets.iter().map(below).collect();
            self.sum(&mut [&mut counts])?;
            for ((ends, count), rank) in brackets.iter_mut().zip(counts).zip(wanted.clone()) {
                *ends =
                    if count >= rank { [ends[0], middle(*ends)] } else { [middle(*ends), ends[1]] };
            }
        }
        Ok(brackets.into_iter().map(|ends| number(ends[1]) + 0.0).collect())
    }
}

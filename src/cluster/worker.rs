//! The steps that all workers take together.

use std::collections::VecDeque;
use std::fmt;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::relay::{Label, Letter, Post};
use super::settings::{Cluster, failure};
use super::terms;
use crate::control::Merge;
use crate::error::Result;
use crate::shards::Shards;

const OUT_OF_STEP: &str =
    "the workers are out of step; all must run the same program, and take the same steps";

/// The kinds of step. Workers that take different ones are out of step.
#[derive(Clone, Copy)]
enum Step {
    Exchange,
    Share,
    Reduce,
    Sum,
    End,
}

struct Inbox {
    letters: Receiver<Letter>,
    /// From each worker, those that came before their turn.
    early: Vec<VecDeque<(u8, Vec<u8>)>>,
    failure: Option<String>,
    sent: u64,
}

/// One of a cluster's workers. All make the same calls in the same order, and each call waits for
/// the others. Once one has failed, every later one does.
///
/// ```
/// use subspaces::{cluster::Cluster, control::Control, prelude::*};
///
/// let x: Vec<[f64; 1]> = (0..72).map(|i| [f64::from(i % 6)]).collect();
/// let y: Vec<f64> = (0..72).map(|i| f64::from(i / 6 * (i % 6)) + f64::from(i * i).sin()).collect();
/// let (tasks, settings) = (Tasks::from_rows(&x, &y, (0..72).map(|i| i / 6))?, RandomEffects::new().rank(1));
/// let fits = Cluster::new().workers(2).run(|worker| {
///     let own = tasks.filter(|j| j % worker.count() == worker.index())?;
///     settings.fit_shard(&own, worker, &mut Control::new())
/// })?;
/// assert!((fits[0].log_likelihood() - settings.fit(&tasks)?.log_likelihood()).abs() < 1e-3);
/// # Ok::<(), subspaces::Error>(())
/// ```
pub struct Worker<'a> {
    /// Those who take part, by their numbers in the whole cluster, and this one's place among them.
    members: Vec<usize>,
    index: usize,
    in_each_process: usize,
    post: &'a Post,
    inbox: Arc<Mutex<Inbox>>,
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(failure)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| failure(OUT_OF_STEP))
}

impl<'a> Worker<'a> {
    pub(super) fn new(
        cluster: &Cluster,
        index: usize,
        post: &'a Post,
        letters: Receiver<Letter>,
    ) -> Self {
        let count = cluster.workers * cluster.hosts.len();
        let inbox = Inbox { letters, early: vec![VecDeque::new(); count], failure: None, sent: 0 };
        Self {
            members: (0..count).collect(),
            index,
            in_each_process: cluster.workers,
            post,
            inbox: Arc::new(inbox.into()),
        }
    }

    /// Its number, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The number of workers in all processes.
    pub fn count(&self) -> usize {
        self.members.len()
    }

    /// The process that a worker is in.
    ///
    /// # Panics
    /// If there is no such worker.
    pub fn process_of(&self, worker: usize) -> usize {
        self.members[worker] / self.in_each_process
    }

    /// The bytes that it has sent to other workers so far, without the transport's own.
    pub fn bytes_sent(&self) -> u64 {
        self.inbox().sent
    }

    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn has_heard_of_failure(&self) -> bool {
        self.inbox().failure.is_some()
    }

    /// Sends each worker its bytes, and returns what each has sent to this one.
    fn round(&self, step: Step, outgoing: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let (inbox, from) = (&mut *self.inbox(), self.members[self.index]);
        for (&to, bytes) in self.members.iter().zip(outgoing).filter(|_| inbox.failure.is_none()) {
            inbox.sent += if to == from { 0 } else { bytes.len() as u64 };
            self.post.send(Letter(Label::Step { from, to, kind: step as u8 }, bytes));
        }
        let mut arrived = Vec::new();
        while inbox.failure.is_none() {
            let Some(&next) = self.members.get(arrived.len()) else { return Ok(arrived) };
            match inbox.early[next].pop_front() {
                Some((kind, bytes)) if kind == step as u8 => arrived.push(bytes),
                Some(_) => inbox.failure = Some(OUT_OF_STEP.to_owned()),
                None => match inbox.letters.recv().map_err(failure)? {
                    Letter(Label::Step { from, kind, .. }, bytes) => {
                        if let Some(early) = inbox.early.get_mut(from) {
                            early.push_back((kind, bytes));
                        }
                    }
                    Letter(Label::Failure(cause), _) => inbox.failure = Some(cause),
                    Letter(Label::Beat, _) => {}
                },
            }
        }
        Err(failure(inbox.failure.as_deref().unwrap_or_default()))
    }

    /// Waits until all have succeeded.
    pub(super) fn finish(&self) -> Result<()> {
        self.round(Step::End, vec![Vec::new(); self.count()]).map(drop)
    }

    /// Every worker's value, in their order.
    ///
    /// # Errors
    /// [`Error::Cluster`](crate::Error::Cluster) if any worker has failed, as from every step.
    pub fn share<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        self.round(Step::Share, vec![encode(value)?; self.count()])?
            .iter()
            .map(|bytes| decode(bytes))
            .collect()
    }

    /// Sends a value to each worker in turn, and returns those for this one.
    ///
    /// # Errors
    /// Also if there is not one value for each.
    pub(super) fn exchange<T: Serialize + DeserializeOwned>(
        &self,
        values: impl IntoIterator<Item = T>,
    ) -> Result<Vec<T>> {
        let outgoing = values
            .into_iter()
            .take(self.count() + 1)
            .map(|value| encode(&value))
            .collect::<Result<Vec<_>>>()?;
        crate::error::ensure::length("values to exchange", self.count(), outgoing.len())?;
        self.round(Step::Exchange, outgoing)?.into_iter().map(|bytes| decode(&bytes)).collect()
    }

    /// Checks that all workers have the same settings, given as named texts.
    ///
    /// # Errors
    /// Also if two differ, with the first such setting.
    pub fn agree(
        &self,
        settings: impl IntoIterator<Item = (impl ToString, impl ToString)>,
    ) -> Result<()> {
        let own: Vec<_> = settings
            .into_iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect();
        let all = self.share(&own)?;
        let Some(worker) = all.iter().position(|other| *other != all[0]) else { return Ok(()) };
        let [first, process] = [0, worker].map(|worker| self.process_of(worker));
        Err(failure(match all[0].iter().zip(&all[worker]).find(|(a, b)| a != b) {
            Some(((name, ours), (_, theirs))) => format!(
                "the processes' settings differ: {name} is {ours} in process {first}, and {theirs} in process {process}"
            ),
            None => OUT_OF_STEP.to_owned(),
        }))
    }

    /// Combines the workers' values up a binary tree, so that none receives more than log2 of them.
    /// Worker 0 gets the result.
    ///
    /// # Errors
    /// Also those of `combine`.
    pub fn reduce<T: Serialize + DeserializeOwned>(
        &self,
        value: T,
        combine: impl Fn(&mut T, &T) -> Result<()>,
    ) -> Result<Option<T>> {
        let (mut value, mut stride) = (Some(value), 1);
        while stride < self.count() {
            let mut outgoing = vec![Vec::new(); self.count()];
            if let Some(own) = value.take_if(|_| self.index % (2 * stride) == stride) {
                outgoing[self.index - stride] = encode(&own)?;
            }
            if let Some((own, bytes)) =
                value.as_mut().zip(self.round(Step::Reduce, outgoing)?.get(self.index + stride))
            {
                combine(own, &decode(bytes)?)?;
            }
            stride *= 2;
        }
        Ok(value)
    }

    /// The merge of all workers' summaries, which is the same on each.
    ///
    /// # Errors
    /// Also those of [`Merge::merge`].
    pub fn merge<T: Merge + Serialize + DeserializeOwned>(&self, value: T) -> Result<T> {
        let merged = self.reduce(value, |ours, theirs| ours.merge(theirs).map(drop))?;
        self.share(&merged)?.swap_remove(0).ok_or_else(|| failure(OUT_OF_STEP))
    }

    /// This worker as one of those that take part, such as those that hold any task. The others get
    /// `None`, and their next step waits until these are back.
    ///
    /// # Errors
    /// As every step.
    pub fn among(&self, takes_part: bool) -> Result<Option<Self>> {
        let parts = self.share(&takes_part)?;
        let members = self
            .members
            .iter()
            .zip(&parts)
            .filter(|(_, takes)| **takes)
            .map(|(&member, _)| member)
            .collect();
        let index = parts[..self.index].iter().filter(|&&takes| takes).count();
        Ok(takes_part.then(|| Self { members, index, inbox: self.inbox.clone(), ..*self }))
    }
}

impl Shards for Worker<'_> {
    /// Each worker adds up one slice, in the order of the senders, and hands it to all. So all get
    /// the same bits, and each sends less than twice the values however many the workers are.
    fn sum(&self, values: &mut [f64]) -> Result<()> {
        let start = |k: usize| values.len() * k / self.count();
        let bytes = |values: &[f64]| {
            values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>()
        };
        let numbers = |bytes: &[u8]| {
            bytes.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect::<Vec<_>>()
        };
        let parts = self.round(
            Step::Sum,
            (0..self.count()).map(|k| terms::to_bytes(&values[start(k)..start(k + 1)])).collect(),
        )?;
        let mut sum = vec![0.0; start(self.index + 1) - start(self.index)];
        let mut is_in_step = parts.iter().all(|part| terms::add_to(&mut sum, part).is_some());
        // A slice of the wrong length tells all the others too.
        sum.extend((!is_in_step).then_some([0.0; 2]).into_iter().flatten());
        let slices = self.round(Step::Sum, vec![bytes(&sum); self.count()])?;
        is_in_step &=
            (0..).zip(&slices).all(|(k, slice)| slice.len() == 8 * (start(k + 1) - start(k)));
        if !is_in_step {
            return Err(failure(self.inbox().failure.insert(OUT_OF_STEP.to_owned())));
        }
        values.copy_from_slice(&numbers(&slices.concat()));
        Ok(())
    }
}

impl fmt::Debug for Worker<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("index", &self.index).field("count", &self.count()).finish()
    }
}

//! Running the workers of one process.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;

use super::relay::{Label, Letter, Post};
use super::settings::{Cluster, failure};
use super::worker::Worker;
use crate::error::Error;

impl Cluster {
    /// Connects to the other processes, runs `work` on each of this one's workers, and returns
    /// their results.
    ///
    /// # Errors
    /// No process succeeds unless all do. An error on any worker reaches every other in its next
    /// step, as an [`Error::Cluster`] with the same text. So does a process that dies, falls silent,
    /// never starts, or has another job, `-n` or `-w`.
    ///
    /// # Panics
    /// If `work` does. The other processes then get an error.
    pub fn run<T: Send, E: From<Error> + Display + Send>(
        &self,
        work: impl Fn(&Worker<'_>) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        self.check()?;
        let (post, boxes) = Post::open(self)?;
        let fail = |cause: String| post.send(Letter(Label::Failure(cause), Vec::new()));
        let run = |index: usize, letters| {
            let worker = Worker::new(self, index, &post, letters);
            let outcome =
                catch_unwind(AssertUnwindSafe(|| work(&worker))).unwrap_or_else(|panic| {
                    fail(format!("worker {index} panicked"));
                    resume_unwind(panic)
                });
            let outcome = outcome.and_then(|value| Ok(worker.finish().map(|()| value)?));
            // Its own error says more than another's copy of it.
            (worker.has_heard_of_failure(), outcome.inspect_err(|error| fail(error.to_string())))
        };
        let outcomes = thread::scope(|scope| {
            let start = |(index, letters)| {
                let thread = thread::Builder::new()
                    .stack_size(8 << 20)
                    .spawn_scoped(scope, move || run(index, letters));
                thread.map_err(failure).inspect_err(|error| fail(error.to_string()))
            };
            let threads: Result<Vec<_>, _> =
                (self.process * self.workers..).zip(boxes).map(start).collect();
            let join = |thread: thread::ScopedJoinHandle<'_, _>| {
                thread.join().unwrap_or_else(|panic| resume_unwind(panic))
            };
            threads.map(|threads| threads.into_iter().map(join).collect::<Vec<_>>())
        });
        let mut outcomes: Vec<(bool, Result<T, E>)> = outcomes?;
        outcomes.sort_by_key(|(is_second_hand, outcome)| *is_second_hand && outcome.is_err());
        outcomes.into_iter().map(|outcome| outcome.1).collect()
    }
}

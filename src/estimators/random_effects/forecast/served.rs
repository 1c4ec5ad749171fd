//! The posteriors of all tasks that a fit knows.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndarray::{Array2, ArrayRef1};

use super::history::History;
use super::levels::Messages;
use super::population::Population;
use super::posterior::{Posterior, Question};
use crate::data::{Batch, TaskId, TaskIndex};
use crate::error::Result;
use crate::linalg::{kernels::flat_mut, parallel};

/// Each is worked out when it is first asked for, and kept for the next time as long as the budget lasts.
pub struct Served {
    pub index: TaskIndex,
    pub tasks: Vec<Posterior>,
    stranger: Posterior,
    kept_bytes: AtomicUsize,
}

impl Served {
    pub fn new(population: &Population, index: TaskIndex, histories: Vec<History>) -> Self {
        let (tasks, stranger) = (
            histories.into_iter().map(Posterior::new).collect(),
            Posterior::new(History::empty(population)),
        );
        Self { index, tasks, stranger, kept_bytes: 0.into() }
    }

    pub fn posterior(
        &self,
        population: &Population,
        task: Option<usize>,
    ) -> Result<Cow<'_, Posterior>> {
        let posterior = task.map_or(&self.stranger, |j| &self.tasks[j]);
        if posterior.belief_bytes().is_none() {
            if self.kept_bytes.load(Relaxed) > population.budget.bytes() {
                return Ok(Cow::Owned(posterior.clone()));
            }
            posterior.coefficients(population)?;
            self.kept_bytes.fetch_add(posterior.belief_bytes().unwrap_or(0), Relaxed);
        }
        Ok(Cow::Borrowed(posterior))
    }

    /// Replaces one task's messages on new levels. The tasks that have those levels must think again.
    fn tell(&mut self, population: &mut Arc<Population>, before: &Messages, now: &Messages) {
        if before.is_empty() && now.is_empty() {
            return;
        }
        Arc::make_mut(population)
            .levels
            .iter_mut()
            .for_each(|levels| Arc::make_mut(levels).hear(before, now));
        let is_changed =
            |level: &super::levels::Level| before.contains_key(level) || now.contains_key(level);
        let stale: usize =
            (self.tasks.iter_mut().filter(|task| task.history.told.keys().any(is_changed)))
                .map(|task| (task.belief_bytes().unwrap_or(0), task.forget_belief()).0)
                .sum();
        self.kept_bytes = self.kept_bytes.get_mut().saturating_sub(stale).into();
    }

    pub fn update(
        &mut self,
        population: &mut Arc<Population>,
        id: &TaskId,
        x: Batch<'_>,
        y: &ArrayRef1<f64>,
    ) -> Result<()> {
        let (mut new, known) = (self.stranger.clone(), self.index.find(id));
        let posterior = known.map_or(&mut new, |j| &mut self.tasks[j]);
        let before = known.and(posterior.belief_bytes()).unwrap_or(0);
        posterior.update(population, x, y)?;
        let now = posterior.messages(population)?;
        let told = std::mem::replace(&mut posterior.history.told, now.clone());
        let others = self.kept_bytes.get_mut().saturating_sub(before);
        if others > population.budget.bytes() {
            posterior.forget_belief();
        }
        self.kept_bytes = (others + posterior.belief_bytes().unwrap_or(0)).into();
        if known.is_none() && new.history.len() > 0 {
            self.index.insert(id);
            self.tasks.push(new);
        }
        self.tell(population, &told, &now);
        Ok(())
    }

    pub fn forget(&mut self, population: &mut Arc<Population>, task: usize) {
        let gone = self.tasks.remove(task);
        self.index.remove(task);
        self.kept_bytes =
            self.kept_bytes.get_mut().saturating_sub(gone.belief_bytes().unwrap_or(0)).into();
        self.tell(population, &gone.history.told, &Messages::new());
    }

    /// A row of answers for each row, under its task's posterior.
    pub fn answer(
        &self,
        population: &Population,
        (x, ids): (Batch<'_>, &[TaskId]),
        question: Question<'_>,
    ) -> Result<Array2<f64>> {
        let mut order: Vec<(Option<usize>, usize)> =
            ids.iter().enumerate().map(|(i, id)| (self.index.find(id), i)).collect();
        order.sort_unstable();
        let groups: Vec<_> = order.chunk_by(|a, b| a.0 == b.0).collect();
        let of_group = |g: usize| {
            let rows = Vec::from_iter(groups[g].iter().map(|row| row.1));
            self.posterior(population, groups[g][0].0)?.answer(population, (x, &rows), question)
        };
        let found = parallel::map(groups.len(), groups.len() / 4, of_group)
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let (width, mut answers) = (question.width(), Array2::zeros((x.len(), question.width())));
        for (&(_, i), own) in
            order.iter().zip(found.iter().flat_map(|own| own.chunks_exact(width.max(1))))
        {
            flat_mut(&mut answers)[i * width..][..width].copy_from_slice(own);
        }
        Ok(answers)
    }
}

impl Clone for Served {
    fn clone(&self) -> Self {
        let (index, tasks, stranger) =
            (self.index.clone(), self.tasks.clone(), self.stranger.clone());
        Self { index, tasks, stranger, kept_bytes: self.kept_bytes.load(Relaxed).into() }
    }
}

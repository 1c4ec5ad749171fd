//! The loop of sweeps, with the changes of rank between them.

use ndarray::Array2;

use super::moments::Layout;
use super::problem::{Model, Problem};
use super::rank::Spectrum;
use super::start::{self, Earlier};
use super::sweep::State;
use super::tuning::*;
use crate::control::{Budget, Control, FitReport, Progress, Termination};
use crate::error::Result;

#[derive(Clone, Copy)]
pub(crate) struct Search {
    pub rank: Option<usize>,
    pub robust: bool,
    pub tolerance: f64,
    pub max_sweeps: usize,
    pub budget: Budget,
}

pub(crate) struct Found {
    pub model: Model,
    pub heads: Array2<f64>,
    /// The covariance of the rows' components.
    pub spread: Array2<f64>,
    pub rank: usize,
    pub offsets_live: bool,
    pub report: FitReport,
}

impl Search {
    /// The columns' records twice over, a block of rows' records, and a solver's eight matrices.
    fn admit(&self, problem: &Problem<'_>, rank: usize) -> Result<()> {
        let lines = 2 * problem.counts.len() + problem.blocks.size + 64;
        self.budget.admit(&[lines, Layout { rank }.stride()], "raise the budget, or lower the rank")
    }

    /// The greatest rank that may be tried.
    fn ceiling(&self, problem: &Problem<'_>) -> Result<usize> {
        let sides = problem.seen_columns().min(problem.seen_rows as usize);
        let wanted = self.rank.unwrap_or(sides.saturating_sub(1).min(MOST_RANK));
        let least = self.rank.unwrap_or(wanted.min(LEAST_RANK));
        self.admit(problem, least)?;
        // Workers' blocks differ, and so may their budgets.
        let fitting =
            (least..=wanted).rfind(|&rank| self.admit(problem, rank).is_ok()).unwrap_or(least);
        Ok(-problem.peers.largest(-(fitting as f64))? as usize)
    }

    pub fn run(
        &self,
        problem: &Problem<'_>,
        earlier: Option<Earlier<'_>>,
        control: &mut Control<'_>,
    ) -> Result<Found> {
        let ceiling = self.ceiling(problem)?;
        let earlier = earlier.filter(|earlier| earlier.model.layout().rank <= ceiling);
        let model = match &earlier {
            Some(earlier) => earlier.model(problem, self.robust)?,
            None => start::cold(problem, self.robust)?,
        };
        let mut run = Run {
            search: self,
            problem,
            control,
            state: State::new(problem, model),
            bound: None,
            gain: f64::INFINITY,
            overshoots: true,
            sweeps: 0,
            stopped: None,
        };
        match self.rank {
            Some(rank) => run.at_rank(rank)?,
            None => run.find_rank(ceiling, earlier.is_some())?,
        }
        let spectrum = run.state.spectrum(problem)?;
        let bound =
            run.bound.expect("the sweeps stop only where it is known") + problem.log_jacobian;
        Ok(Found {
            rank: if self.rank.is_some() { spectrum.strengths.len() } else { spectrum.above(LIVE) },
            offsets_live: spectrum.offsets_live,
            spread: spectrum.spread,
            report: FitReport::new(
                -bound,
                run.sweeps,
                run.stopped.unwrap_or(Termination::Converged),
            ),
            model: run.state.model,
            heads: run.state.heads,
        })
    }
}

struct Run<'a, 'c> {
    search: &'a Search,
    problem: &'a Problem<'a>,
    control: &'a mut Control<'c>,
    state: State,
    /// The bound after the last sweep, and how much that changed it for each cell and unknown.
    bound: Option<f64>,
    gain: f64,
    /// Whether the variances' steps are lengthened, as they are until the bound first falls.
    overshoots: bool,
    sweeps: usize,
    stopped: Option<Termination>,
}

impl Run<'_, '_> {
    fn rank(&self) -> usize {
        self.state.model.layout().rank
    }

    /// Sweeps up to `most` times, until one gains no more than `enough`. The first after a change of
    /// rank has no bound, so another always follows it.
    fn sweep(&mut self, most: usize, enough: f64) -> Result<()> {
        // The variances of weak components sink for ever, and move the bound but not the forecasts.
        let lines = self.problem.seen_rows + self.problem.seen_columns() as f64;
        let size = self.problem.cells + lines * self.rank() as f64;
        let end = self.sweeps.saturating_add(most);
        while self.bound.is_none()
            || (self.stopped.is_none() && self.sweeps < end && self.gain > enough)
        {
            let bound = self.state.sweep(self.problem, self.overshoots)?;
            self.overshoots &= bound.zip(self.bound).is_none_or(|(now, last)| now >= last);
            self.gain = bound
                .zip(self.bound)
                .map_or(f64::INFINITY, |(now, last)| (now - last).abs() / size);
            (self.bound, self.sweeps) = (bound, self.sweeps + 1);
            let mut progress = Progress::new("sweeps", self.sweeps, self.search.max_sweeps);
            progress.objective = bound.map(|bound| -bound - self.problem.log_jacobian);
            let cancelled = self.control.report(progress).is_break();
            if self.problem.peers.totals([f64::from(cancelled)])?[0] > 0.0 {
                self.stopped = Some(Termination::Cancelled);
            } else if self.sweeps >= self.search.max_sweeps {
                self.stopped = Some(Termination::IterationLimit);
            }
        }
        Ok(())
    }

    /// Whether there is time for the two sweeps that must follow a change of rank.
    fn may_change(&mut self) -> bool {
        if self.sweeps + 2 > self.search.max_sweeps {
            self.stopped.get_or_insert(Termination::IterationLimit);
        }
        self.stopped.is_none()
    }

    /// Says whether any component was added.
    fn grow(&mut self, rank: usize) -> Result<bool> {
        let more = rank.saturating_sub(self.rank());
        let grown = more > 0 && self.may_change() && self.state.grow(self.problem, more)? > 0;
        if grown {
            self.bound = None;
        }
        Ok(grown)
    }

    /// Says whether any component was dropped.
    fn prune(&mut self, spectrum: &Spectrum, rank: usize) -> Result<bool> {
        let prunes = rank < self.rank() && self.may_change();
        if prunes {
            self.state.prune(spectrum, rank)?;
            self.bound = None;
            self.sweep(0, 0.0)?;
        }
        Ok(prunes)
    }

    fn at_rank(&mut self, rank: usize) -> Result<()> {
        self.sweep(0, 0.0)?;
        while self.grow(next_rank(self.rank()).min(rank))? {
            self.sweep(2 * STRIDE, CALM)?;
        }
        self.sweep(usize::MAX, self.search.tolerance)
    }

    /// Adds components while all live, or while the noise falls so far that it may have hidden some.
    fn find_rank(&mut self, ceiling: usize, is_warm: bool) -> Result<()> {
        self.sweep(0, 0.0)?;
        let (mut noise, tolerance) = (self.state.model.noise.common, self.search.tolerance);
        // Once some were dropped, the others' being alive is no sign of more.
        let mut is_whole =
            (self.rank() == 0 || !is_warm) && self.grow(next_rank(0).min(ceiling))?;
        // An earlier fit that does not settle at once may lack something that the new cells have.
        let mut is_stale = is_warm && !is_whole;
        loop {
            self.sweep(STRIDE, tolerance)?;
            let (spectrum, rank) = (self.state.spectrum(self.problem)?, self.rank());
            let (is_calm, now) = (self.gain < CALM.max(tolerance), self.state.model.noise.common);
            let alive = spectrum.above(DEAD);
            if is_calm && (rank - alive) * WORTH_DROPPING >= rank && self.prune(&spectrum, alive)? {
                is_whole = false;
                continue;
            }
            let is_crowded =
                spectrum.above(CROWDED) == rank && spectrum.above(LIVE) >= rank - rank / 5;
            let wanted = match () {
                () if is_whole && is_crowded => next_rank(rank),
                () if is_calm && (now < noise / FALL || (is_stale && self.sweeps > STRIDE)) => {
                    rank + RETRIED
                }
                () => rank,
            };
            if self.grow(wanted.min(ceiling))? {
                (noise, is_whole, is_stale) = (now, true, false);
            } else if self.gain <= tolerance || self.stopped.is_some() {
                return Ok(());
            }
        }
    }
}

/// These ranks fill their heads' packs.
fn next_rank(rank: usize) -> usize {
    (rank + (rank / 3).max(3) + 2).next_multiple_of(8) - 2
}

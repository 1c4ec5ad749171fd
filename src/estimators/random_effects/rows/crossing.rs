//! A second factor while it is fitted: the messages that pass between tasks and levels.
//!
//! This is Gaussian belief propagation, with a message for each [cell](super::cells). A sweep costs
//! O(rows). Once it settles, the effects' means are exact. So are their variances and the likelihood
//! where the groups are nested, either way round; where they cross, that is Bethe's approximation.
//! Variances here are in units of the noise's.

use std::ops::Range;

use ndarray::{Array1, Array2};

use super::cells::Cells;
use super::factor::{Factor, Level};
use super::level_sums::LevelSums;
use super::response::Stride;
use crate::data::Tasks;
use crate::error::{Error, Result, ensure};
use crate::estimators::random_effects::data::task_rows::Site;
use crate::estimators::random_effects::model::marginals::Marginal;

/// The levels' numbers index arrays.
const MOST_LEVELS: usize = 1 << 24;

/// The sum of a level's messages: of their weights, and of their weighted targets.
#[derive(Clone, Copy, Default)]
struct Total {
    weight: f64,
    pull: f64,
}

pub struct Crossing {
    /// Each row's cell among those of its task, and where each task's cells begin.
    places: Vec<usize>,
    starts: Vec<usize>,
    /// Each cell's level, and its message.
    levels: Vec<usize>,
    messages: Vec<Site>,
    totals: Vec<Total>,
    /// How far messages move, and the way that the effects last went.
    stride: Stride,
    way: Array1<f64>,
    /// The effects' variance.
    ratio: f64,
    /// What the levels add to the tasks' log-determinants, and to their squared residuals.
    log_determinant: f64,
    squares: f64,
    /// The last sweep's sums, and its noise variance.
    last: Option<(LevelSums, f64)>,
}

impl Crossing {
    /// Before the first sweep, no level has an effect. There is none if the rows have no levels.
    pub fn of(tasks: &Tasks) -> Result<Option<Self>> {
        let roles = tasks.pooled().batch().roles;
        ensure::range("groupings", roles.groupings() as f64, roles.groupings() < 2, "at most 1")?;
        if roles.groupings() == 0 {
            return Ok(None);
        }
        let of_rows: Vec<usize> = (0..tasks.rows()).map(|i| roles.level(i, 0) as usize).collect();
        let largest = of_rows.iter().copied().max().unwrap_or(0);
        ensure::range("a level's number", largest as f64, largest < MOST_LEVELS, "below 2^24")?;
        let (mut places, mut starts, mut levels) = (Vec::new(), vec![0], Vec::new());
        let mut latest_cells: Vec<Option<usize>> = vec![None; largest + 1];
        for j in 0..tasks.len() {
            for &level in &of_rows[tasks.range(j)] {
                let cell = latest_cells[level].filter(|&cell| cell >= starts[j]);
                let cell = *latest_cells[level].insert(cell.unwrap_or(levels.len()));
                if cell == levels.len() {
                    levels.push(level);
                }
                places.push(cell - starts[j]);
            }
            starts.push(levels.len());
        }
        if [latest_cells.iter().flatten().count(), levels.len()] == [tasks.len(); 2] {
            return Err(Error::Unsupported {
                what: "the second factor groups the rows just as the tasks do",
                alternative: "leave it out, since every task has its own intercept",
            });
        }
        Ok(Some(Self {
            messages: vec![Site { target: 0.0, weight: 0.0 }; levels.len()],
            totals: vec![Total::default(); largest + 1],
            stride: Stride::WHOLE,
            way: Array1::zeros(largest + 1),
            ratio: 0.0,
            log_determinant: 0.0,
            squares: 0.0,
            last: None,
            places,
            starts,
            levels,
        }))
    }

    pub fn level_count(&self) -> usize {
        self.totals.len()
    }

    fn posterior(&self, Total { weight, pull }: Total) -> Marginal {
        let variance = self.ratio / (1.0 + self.ratio * weight);
        Marginal { mean: variance * pull, variance }
    }

    fn cavity(&self, cell: usize) -> Marginal {
        let (all, own) = (self.totals[self.levels[cell]], self.messages[cell]);
        let weight = (all.weight - own.weight).max(0.0);
        self.posterior(Total { weight, pull: all.pull - own.weight * own.target })
    }

    /// Those of task `j`, which has these rows and sites.
    pub fn cells(&self, j: usize, rows: Range<usize>, sites: &[Site]) -> Cells<'_> {
        let cavities = (self.starts[j]..self.starts[j + 1]).map(|cell| self.cavity(cell));
        Cells::new(cavities, &self.places[rows], sites)
    }

    /// What must be added to the log-likelihood of the whitened tasks to give the whole model's.
    pub fn correction(&self, noise: f64) -> f64 {
        -(self.log_determinant + self.squares / noise) / 2.0
    }

    /// That correction's derivative in the logarithm of the noise.
    pub fn noise_score(&self, noise: f64) -> f64 {
        self.squares / noise / 2.0
    }

    /// Takes each task's new messages, and fits the effects' variance. `mean` moves with the effects.
    pub fn refit<'m>(
        &mut self,
        messages: impl Iterator<Item = (usize, &'m [Site])>,
        sums: LevelSums,
        mean: &mut Array1<f64>,
        noise: f64,
    ) -> Result<()> {
        let before = self.effects();
        for (j, own) in messages {
            for (old, &new) in self.messages[self.starts[j]..].iter_mut().zip(own) {
                *old = self.stride.step(*old, new);
            }
        }
        self.fit_ratio(noise);
        let shifts = sums.move_mean(mean, self.ratio * noise)?;
        for (message, &level) in self.messages.iter_mut().zip(&self.levels) {
            message.target -= shifts[level];
        }
        self.fit_ratio(noise);
        // Where a task has few levels, each of them takes the whole of their difference, and they swing.
        let way = self.effects() - before;
        if way.dot(&self.way) < -0.5 * self.way.dot(&self.way) {
            self.stride.shorten();
        }
        (self.way, self.last) = (way, Some((sums, noise)));
        self.find_correction();
        Ok(())
    }

    fn effects(&self) -> Array1<f64> {
        self.totals.iter().map(|&total| self.posterior(total).mean).collect()
    }

    /// Each level counts once, but its tasks have counted it once for every cell.
    fn find_correction(&mut self) {
        (self.log_determinant, self.squares) = (0.0, 0.0);
        for total in &self.totals {
            let grown = 1.0 + self.ratio * total.weight;
            self.log_determinant += grown.ln();
            self.squares += self.ratio * (total.pull / grown).powi(2);
        }
        for cell in 0..self.levels.len() {
            let (Marginal { mean, variance }, own) = (self.cavity(cell), self.messages[cell]);
            let grown = 1.0 + variance * own.weight;
            self.log_determinant -= grown.ln();
            self.squares -= variance * (own.weight * (own.target - mean) / grown).powi(2);
        }
    }

    /// Sums the messages, and maximises their likelihood by Fisher scoring. Unlike the fixed-point
    /// rule, this reaches 0 and leaves it in one step.
    fn fit_ratio(&mut self, noise: f64) {
        const MOST_STEPS: usize = 20;
        self.totals.fill(Total::default());
        for (message, &level) in self.messages.iter().zip(&self.levels) {
            self.totals[level].weight += message.weight;
            self.totals[level].pull += message.weight * message.target;
        }
        for _ in 0..MOST_STEPS {
            let (mut score, mut information) = (0.0, 0.0);
            for Total { weight, pull } in &self.totals {
                let kept = (1.0 + self.ratio * weight).recip();
                score += (kept * pull).powi(2) / noise - kept * weight;
                information += (kept * weight).powi(2);
            }
            let (before, step) = (self.ratio, score / information.max(f64::MIN_POSITIVE));
            self.ratio = (before + step).max(0.0);
            if (self.ratio - before).abs() <= 1e-6 * self.ratio {
                break;
            }
        }
    }

    /// What has been learned, for tasks of this many coefficients.
    pub fn factor(&self, coefficients: usize) -> Result<Factor> {
        let mut factor = Factor {
            variance: 0.0,
            levels: vec![None; self.totals.len()],
            mean_root: Array2::zeros((0, coefficients)),
        };
        let Some((sums, noise)) = &self.last else { return Ok(factor) };
        let variance = self.ratio * noise;
        let mut counts = vec![0.0; self.totals.len()];
        self.levels.iter().for_each(|&level| counts[level] += 1.0);
        for (level, out) in factor.levels.iter_mut().enumerate() {
            let posterior = self.posterior(self.totals[level]);
            *out = (counts[level] > 0.0).then(|| Level {
                effect: Marginal { variance: noise * posterior.variance, ..posterior },
                own_variance: variance / (1.0 + variance * sums.precision(level)),
            });
        }
        // The whitened tasks already count the mean of a level's cavities' errors, which is all of
        // its variance if it lies within one task.
        let (mut counted, mut total) = (0.0, f64::MIN_POSITIVE);
        for (cell, (message, &level)) in self.messages.iter().zip(&self.levels).enumerate() {
            let cavity = self.cavity(cell).variance;
            let weight = message.weight / (1.0 + cavity * message.weight);
            (counted, total) = (counted + weight * cavity / counts[level], total + weight);
        }
        let uncounted = (self.ratio - counted / total).max(0.0);
        factor.mean_root = sums.mean_root(noise * uncounted, coefficients)?;
        Ok(Factor { variance, ..factor })
    }
}

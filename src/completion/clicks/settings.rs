//! The settings of a fit to clicks.

use std::sync::Arc;

use ndarray::{Array2, s};

use super::alternation::{Clicked, Factors};
use super::choice::{Fixed, choose};
use super::fit::{ClicksFit, counted};
use crate::completion::input::AsCells;
use crate::control::{Budget, Control, FitReport, Progress, Termination};
use crate::error::{Result, ensure};
use crate::shards::Peers;

/// Recommends from clicks, plays or purchases, where a cell says yes and no one ever says no.
///
/// Every absent cell counts as a weak no. Each row and column gets a vector, whose products should be
/// 1 where there is a click and 0 elsewhere, in weighted least squares with a penalty on their lengths.
/// A sweep costs only the clicks. The rank, the weight and the penalty are chosen by how well they rank
/// held-out clicks, unless you fix them.
///
/// The model is that of Hu, Koren and Volinsky, "Collaborative Filtering for Implicit Feedback Datasets".
///
/// ```
/// use subspaces::completion::{Cells, Clicks};
///
/// // Each shopper buys three of the four goods of one aisle.
/// let goods = [["flour", "yeast", "salt", "butter"], ["nails", "glue", "paint", "brush"]];
/// let bought = (0..200).flat_map(|i| (1..4).map(move |j| (i, goods[i % 2][(i / 2 + j) % 4])));
/// let (shoppers, bought): (Vec<_>, Vec<_>) = bought.unzip();
/// let fit = Clicks::new().fit(&Cells::from_events(shoppers, bought)?)?;
/// assert_eq!(fit.row(1).top(1)[0].0.to_string(), "nails");
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Clicks {
    fixed: Fixed,
    tolerance: f64,
    max_sweeps: usize,
    budget: Budget,
}

impl Default for Clicks {
    fn default() -> Self {
        Self::new()
    }
}

impl Clicks {
    /// The defaults, which choose all three settings.
    pub fn new() -> Self {
        Self {
            fixed: Fixed::default(),
            tolerance: 3e-4,
            max_sweeps: 100,
            budget: Budget::default(),
        }
    }

    /// The baseline to beat: everyone gets the columns that most rows have clicked.
    pub fn popular() -> Self {
        Self::new().rank(0)
    }

    /// Fixes the length of the vectors.
    #[must_use]
    pub fn rank(self, rank: usize) -> Self {
        Self { fixed: Fixed { rank: Some(rank), ..self.fixed }, ..self }
    }

    /// Fixes the weight of a click, from 1 to 1e6, where an absent cell has 1. A cell of n clicks has
    /// 1 + (weight - 1) log2(1 + n).
    #[must_use]
    pub fn weight(self, weight: f64) -> Self {
        Self { fixed: Fixed { weight: Some(weight), ..self.fixed }, ..self }
    }

    /// Fixes the penalty on each vector's squared length, from 1e-6 to 1e12.
    #[must_use]
    pub fn penalty(self, penalty: f64) -> Self {
        Self { fixed: Fixed { penalty: Some(penalty), ..self.fixed }, ..self }
    }

    /// Takes an earlier fit's three settings, and so skips their search, which is most of the work.
    #[must_use]
    pub fn warm_start(self, fit: &ClicksFit) -> Self {
        self.rank(fit.rank()).weight(fit.weight()).penalty(fit.penalty())
    }

    /// It stops once a sweep lowers the objective by less than this share. The default is 3e-4.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The most sweeps of the final fit. The default is 100.
    #[must_use]
    pub fn max_iterations(self, max_sweeps: usize) -> Self {
        Self { max_sweeps, ..self }
    }

    /// The cap on the vectors, which take 8 k bytes each. The search for the rank stays within it.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Fits cells whose values count clicks. Those of one place are added, each times its weight.
    ///
    /// # Errors
    /// If there is no click, a count is negative, the cells have error bars or features, a setting is
    /// out of range or the budget is too small.
    pub fn fit(&self, cells: impl AsCells) -> Result<ClicksFit> {
        self.fit_with(cells, &mut Control::new())
    }

    /// [`fit`](Self::fit), reporting each trial and sweep to `control`, which may cancel.
    ///
    /// # Errors
    /// As [`fit`](Self::fit), and [`Error::Cancelled`](crate::Error::Cancelled) during the search.
    pub fn fit_with(&self, cells: impl AsCells, control: &mut Control<'_>) -> Result<ClicksFit> {
        let (cells, Fixed { rank, weight, penalty }) = (cells.as_cells()?, self.fixed);
        let (weight, penalty) = (weight.unwrap_or(1.0), penalty.unwrap_or(1.0));
        ensure::range("weight", weight, (1.0..=1e6).contains(&weight), "from 1 to 1e6")?;
        ensure::range("penalty", penalty, (1e-6..=1e12).contains(&penalty), "from 1e-6 to 1e12")?;
        ensure::non_negative("tolerance", self.tolerance)?;
        ensure::at_least("iterations", 1, self.max_sweeps)?;
        let (lines, d) = (counted(&cells)?, cells.column_ids().len());
        ensure::at_least("clicks", 1, lines.places.len())?;
        let admit = |rank: usize| {
            self.budget.admit(
                &[rank, (lines.len() + d).saturating_add(rank.saturating_mul(8))],
                "raise the budget, or lower the rank",
            )
        };
        admit(rank.unwrap_or(8))?;
        ensure::rank(rank.unwrap_or(0), 0, d.min(lines.len()))?;
        let most_rank =
            [256, 128, 64, 32, 16].into_iter().find(|&rank| admit(rank).is_ok()).unwrap_or(8);
        let counts = lines.counts(d, Peers::NONE)?;
        let keys = lines.column_keys(&counts, Peers::NONE)?;
        let chosen = choose(&lines, &keys, self.fixed, most_rank.min(d).min(lines.len()), control)?;
        let mut fit = ClicksFit {
            row_ids: cells.row_ids.clone(),
            column_ids: cells.column_ids.clone(),
            popularity: counts.iter().map(|count| count / lines.len() as f64).collect(),
            lines: Arc::new(lines),
            chosen,
            vectors: Array2::zeros((d, 0)),
            row_gram: Array2::zeros((0, 0)),
            column_penalty: Array2::zeros((0, 0)),
            report: FitReport::new(0.0, 0, Termination::Converged),
        };
        if chosen.rank > 0 {
            let clicked = Clicked::new(&fit.lines, &keys);
            let mut factors = Factors::start(&clicked, chosen);
            fit.report = self.alternate(&mut factors, &clicked, control)?;
            factors.whiten_for(0)?;
            fit.row_gram = factors.row_gram();
            fit.column_penalty =
                factors.penalties[1].slice(s![..chosen.rank, ..chosen.rank]).to_owned();
            [_, fit.vectors] = factors.vectors;
        }
        Ok(fit)
    }

    fn alternate(
        &self,
        factors: &mut Factors,
        clicked: &Clicked<'_>,
        control: &mut Control<'_>,
    ) -> Result<FitReport> {
        let mut report = FitReport::new(f64::INFINITY, 0, Termination::IterationLimit);
        while report.iterations < self.max_sweeps
            && report.termination == Termination::IterationLimit
        {
            let before = std::mem::replace(&mut report.objective, factors.sweep(clicked)?);
            ensure::finite("a sweep over the clicks overflowed", [&report.objective])?;
            report.iterations += 1;
            let progress = Progress::new("sweeps", report.iterations, self.max_sweeps)
                .with_objective(report.objective);
            if control.report(progress).is_break() {
                report.termination = Termination::Cancelled;
            } else if before - report.objective < self.tolerance * report.objective {
                report.termination = Termination::Converged;
            }
        }
        Ok(report)
    }
}

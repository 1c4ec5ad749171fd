//! The settings.

use std::sync::Arc;

use super::fit::RandomEffectsFit;
use super::model::parameters::{Shape, Spread};
use super::predict::population::Population;
use super::search::selection::Candidate;
use crate::control::Budget;
use crate::data::{Family, Tasks};
use crate::error::{Error, Result, ensure};

/// The default estimator: a linear mixed model whose covariance is low rank plus a [`Spread`].
///
/// Each task's coefficients are drawn from N(mu, L L' + Psi), and the likelihood is maximised with
/// them integrated out, which is why five rows a task can be enough. With no settings it picks the
/// rank, which may be 0, and the spread by the likelihood of held-out training tasks. It
/// standardises inside and reports in the user's units; collinear columns need no care. A column
/// that never varies in training has a slope of 0 in every new task too. A row of weight w has
/// 1 / w of the noise variance.
///
/// The same model takes [yes/no, count and heavy-tailed targets](Self::family), a
/// [second factor](crate::geometry::Batch::with_levels) and [drift](Self::drift).
///
/// Past 200 features, the slopes' mean and L get normal priors whose widths held-out tasks choose,
/// as they do between a unit for each column and one for all. Time and memory are then linear in d.
/// Tables with under three rows a column are shrunk too, unless the rank and the spread are fixed.
/// A fit with both fixed and its guard off stays plain maximum likelihood.
///
/// With m = min(rows, d) for a task, one evaluation costs O(sum m d r), or O(sum m^2 d) with a
/// diagonal spread. The result is deterministic, and depends on neither the order of the rows nor
/// the names of the tasks.
///
/// ```
/// use subspaces::prelude::*;
///
/// // Twelve tasks with slopes from 1 to 3.2, and a little noise.
/// let x: Vec<[f64; 1]> = (0..72).map(|i| [f64::from(i % 6)]).collect();
/// let y: Vec<f64> = (0..72).map(|i| (1.0 + 0.2 * f64::from(i / 6)) * x[i as usize][0] + 0.1 * f64::from(i * i).sin()).collect();
/// let shared = RandomEffects::new().fit(&Tasks::from_rows(&x, &y, (0..72).map(|i| i / 6))?)?;
///
/// let forecast = shared.adapt(&[[2.0]], &[5.0])?.forecast(&[[4.0]], 0.9)?;
/// assert!(forecast.lower[0] < 10.0 && 10.0 < forecast.upper[0]);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct RandomEffects {
    pub(super) rank: Option<usize>,
    pub(super) spread: Option<Spread>,
    pub(super) intercept: bool,
    pub(super) mean: bool,
    shared_only: Vec<usize>,
    shared_columns: Vec<String>,
    pub(super) guard: bool,
    pub(super) restarts: Option<usize>,
    pub(super) max_iterations: usize,
    pub(super) budget: Budget,
    pub(super) family: Family,
    pub(super) drift: bool,
    /// Whether the rows' levels count, if they have any.
    pub(super) factor: bool,
    pub(super) earlier: Option<Earlier>,
}

/// What a refit takes from an earlier fit.
#[derive(Clone, Debug)]
pub(super) struct Earlier {
    pub population: Arc<Population>,
    pub shape: Shape,
    pub candidates: Vec<Candidate>,
    pub noise_at_floor: bool,
}

impl PartialEq for Earlier {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.population, &other.population)
    }
}

impl Default for RandomEffects {
    fn default() -> Self {
        Self {
            rank: None,
            spread: None,
            intercept: true,
            mean: true,
            shared_only: Vec::new(),
            shared_columns: Vec::new(),
            guard: true,
            restarts: None,
            max_iterations: 1000,
            budget: Budget::default(),
            family: Family::Gaussian,
            drift: false,
            factor: true,
            earlier: None,
        }
    }
}

impl RandomEffects {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// One regression of this family for all tasks.
    pub(crate) fn pooled(family: Family, intercept: bool) -> Self {
        Self { family, intercept, factor: false, ..Self::new() }
            .rank(0)
            .spread(Spread::None)
            .guard(false)
    }

    /// The kind of target. Default Gaussian.
    #[must_use]
    pub fn family(self, family: Family) -> Self {
        Self { family, ..self }
    }

    /// Whether each task's level may drift smoothly through its rows'
    /// [times](crate::geometry::Batch::with_times). Default off. It is kept only if it forecasts the
    /// tasks' latest rows better. It needs Gaussian targets and no second factor.
    #[must_use]
    pub fn drift(self, drift: bool) -> Self {
        Self { drift, ..self }
    }

    /// Sets out from an earlier fit, to refit on more rows. What that fit chose is kept, unless the
    /// settings fix it otherwise: the rank, the spread, the shared columns, the drift and the guard's
    /// weights. Fit afresh now and then, to choose them again.
    ///
    /// Columns from tables are matched by name, so levels may come and go.
    #[must_use]
    pub fn warm_start(self, fit: &RandomEffectsFit) -> Self {
        let earlier = Earlier {
            population: fit.prior.population.clone(),
            shape: fit.shape,
            candidates: fit.candidates.clone(),
            noise_at_floor: fit.notes.noise_at_floor,
        };
        Self { earlier: Some(earlier), ..self }
    }

    /// Fixes the rank, from 0 to d, or to d + 1 with an intercept. At the greatest rank this is
    /// lme4's full covariance.
    #[must_use]
    pub fn rank(self, rank: usize) -> Self {
        Self { rank: Some(rank), ..self }
    }

    /// Fixes the spread.
    #[must_use]
    pub fn spread(self, spread: Spread) -> Self {
        Self { spread: Some(spread), ..self }
    }

    /// Whether every task has its own intercept. Default on.
    #[must_use]
    pub fn intercept(self, intercept: bool) -> Self {
        Self { intercept, ..self }
    }

    /// Whether the slopes have a shared mean. Default on; off fixes it at 0.
    #[must_use]
    pub fn mean(self, mean: bool) -> Self {
        Self { mean, ..self }
    }

    /// Features, counted from 0, with one slope for all tasks, such as a customer's age.
    /// `0..tasks.dimension()` is all of them. A table's column can be several features, so name those
    /// with [`shared_columns`](Self::shared_columns). If neither rank nor spread is fixed, the features
    /// that vary within few tasks or none are tried as such anyway.
    #[must_use]
    pub fn shared_only(self, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { shared_only: columns.into_iter().collect(), ..self }
    }

    /// The same for a table's columns, by name. It adds to [`shared_only`](Self::shared_only).
    #[must_use]
    pub fn shared_columns(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { shared_columns: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Whether adapting is guarded against negative transfer; see [`Prior`](super::Prior). Default on. With the
    /// guard off and the rank and spread fixed, no task is held out and the fit is much faster.
    #[must_use]
    pub fn guard(self, guard: bool) -> Self {
        Self { guard, ..self }
    }

    /// How many more starts to try against local optima. By default small problems get up to 24,
    /// until they stop gaining, and large ones, where local optima are rare, get none.
    #[must_use]
    pub fn restarts(self, restarts: usize) -> Self {
        Self { restarts: Some(restarts), ..self }
    }

    /// The most L-BFGS iterations from each start. Default 1000.
    #[must_use]
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// The cap on the memory that steers the search. The fit keeps it for adapting, and for the
    /// posteriors that it remembers.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// For each feature, whether it has one slope for all tasks.
    pub(super) fn shared_features(&self, tasks: &Tasks) -> Result<Vec<bool>> {
        const NO_NAMES: Error = Error::Unsupported {
            what: "`shared_columns` needs names, and these tasks came from a matrix",
            alternative: "use `shared_only`, or `Tasks::from_table`",
        };
        let mut is_shared = vec![false; tasks.dimension()];
        for &j in &self.shared_only {
            let is_valid = j < is_shared.len();
            ensure::range(
                "a shared-only column",
                j as f64,
                is_valid,
                "below the number of features",
            )?;
            is_shared[j] = true;
        }
        for name in &self.shared_columns {
            is_shared[tasks.schema().ok_or(NO_NAMES)?.features_of(name)?].fill(true);
        }
        Ok(is_shared)
    }

    pub(super) fn check(&self, tasks: &Tasks) -> Result<()> {
        let dimension = tasks.dimension();
        ensure::at_least(
            "features, without an intercept",
            usize::from(!self.intercept),
            dimension,
        )?;
        ensure::rank(self.rank.unwrap_or(0), 0, dimension + usize::from(self.intercept))?;
        self.shared_features(tasks)?;
        let restarts = self.restarts.unwrap_or(0);
        ensure::range("restarts", restarts as f64, restarts <= 10_000, "at most 10000")?;
        let roles = tasks.pooled().batch().roles;
        let (what, alternative) = match self.drift {
            true if roles.times.is_none() => {
                ("drift needs the rows' times", "give them through the `Table` or the `Batch`")
            }
            true if self.family != Family::Gaussian => {
                ("drift is for Gaussian targets only", "turn drift off")
            }
            true if roles.levels.is_some() => {
                ("drift does not go with a second factor", "leave out one of the two")
            }
            _ => return Ok(()),
        };
        Err(Error::Unsupported { what, alternative })
    }
}

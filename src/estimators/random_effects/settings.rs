//! The settings.

use std::sync::Arc;

use super::design::scale::Scale;
use super::fit::RandomEffectsFit;
use super::forecast::population::Population;
use super::own::parameters::{Shape, Spread};
use super::search::selection::Candidate;
use super::summary::Notes;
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
/// The same model takes every [`family`](Self::family) of target, any number of
/// [groupings](crate::models::Table::factor), and [drift and seasons](Self::drift), in any combination.
/// On a [`Table`](crate::models::Table) it also finds [`curves`](Self::curves), interactions and the
/// target's [`scale`](Self::scale), where the evidence supports them. A plain matrix stays linear unless asked.
///
/// With both its rank and its spread fixed, it is the *textbook* model: straight lines on the plain
/// scale, by maximum likelihood unless [`reml`](Self::reml) is asked for. Otherwise it chooses, under the
/// restricted likelihood.
///
/// Where rows are few for the columns, the slopes' mean and L get normal priors whose widths held-out tasks
/// choose. Time and memory are then linear in d. A textbook fit with its guard off is never shrunk.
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
///
/// # How it fits
///
/// 1. Each task is standardised and compressed to at most d + 2 rows.
/// 2. L-BFGS climbs the likelihood from the cross moments, in coordinates that even out its
///    curvature. It finds a local optimum, so small problems also get [restarts](Self::restarts).
/// 3. The rank and the spread are picked for the least loss on new tasks. That loss is estimated
///    twice, from held-out tasks and by Akaike's criterion, and the two are averaged.
/// 4. Where tasks are too short for the rank, maximum likelihood drives the noise to 0. The fit
///    then holds it where held-out tasks are likeliest, and [says
///    so](RandomEffectsFit::noise_at_floor).
///
/// With hundreds of columns, maximum likelihood overfits L, and standardising blows up quiet
/// columns. So where rows are few for the columns, held-out tasks also choose between a unit for
/// each column and one for all. A prior on L leaves it too short, so they set its length and the
/// noise as well.
///
/// It forms no d x d matrix where that would pass the [budget](Self::budget), or where there are
/// over 600 columns and they are three times the rows. Its means then have no standard errors.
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
    pub(super) reml: Option<bool>,
    /// Each grouping, with a column whose slope varies with it.
    slopes: Vec<(String, String)>,
    curves: Option<bool>,
    surface: Option<bool>,
    pub(super) scale: Option<Scale>,
    drift: Option<bool>,
    pub(super) seasons: Option<Vec<f64>>,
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
    pub notes: Notes,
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
            reml: None,
            slopes: Vec::new(),
            curves: None,
            surface: None,
            scale: None,
            drift: None,
            seasons: None,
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
            .drift(false)
    }

    /// The kind of target. Default Gaussian.
    #[must_use]
    pub fn family(self, family: Family) -> Self {
        Self { family, ..self }
    }

    /// Whether the variances maximise the restricted likelihood, which allows for the fitted means, and
    /// [`log_likelihood`](RandomEffectsFit::log_likelihood) is that one: lme4's `REML = TRUE`. By default
    /// only a fit that chooses its rank or spread does so, and it reports the plain likelihood.
    #[must_use]
    pub fn reml(self, reml: bool) -> Self {
        Self { reml: Some(reml), ..self }
    }

    /// Lets a column's slope vary with a [grouping](crate::models::Table::factor) too: lme4's
    /// `(1 + column | grouping)`. Call it once for each pair. A grouping's effects may be correlated.
    #[must_use]
    pub fn slope(mut self, grouping: &str, column: &str) -> Self {
        self.slopes.push((grouping.to_owned(), column.to_owned()));
        self
    }

    /// Whether a column may have a curve in place of a straight line, and tasks their own curves. Each is
    /// kept only if the evidence supports it. Default on for a table, unless the rank and spread are fixed.
    ///
    /// A curve is a penalised cubic spline: a block of shared columns with one fitted variance. Its
    /// smoothest columns may also be a task's own features, so the prior finds the shapes in which
    /// tasks differ as it finds any direction. At most 16 columns are tried.
    #[must_use]
    pub fn curves(self, curves: bool) -> Self {
        Self { curves: Some(curves), ..self }
    }

    /// The same for the smooth surface in all columns that catches their interactions. By default it
    /// follows [`curves`](Self::curves).
    ///
    /// The surface is a Matérn 3/2 kernel on the ranks of up to 64 inputs.
    #[must_use]
    pub fn surface(self, surface: bool) -> Self {
        Self { surface: Some(surface), ..self }
    }

    /// The scale of a target that is never negative, under the Gaussian and the robust family. Default
    /// `Auto` for a table, unless the rank and spread are fixed, and otherwise `Plain`.
    #[must_use]
    pub fn scale(self, scale: Scale) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Whether each task may follow a path through its rows' [times](crate::geometry::Batch::with_times):
    /// a smooth level, a rough one, and seasons. Each is kept only if the likelihood and forecasts of the
    /// tasks' latest rows support it. Default on for a table with a [`time_column`](crate::models::Table::time_column), and off
    /// otherwise. A textbook fit has the smooth level alone, and the seasons that are named.
    ///
    /// The path is a Gaussian process: a near random walk, a Matérn 3/2 part, and harmonics whose
    /// weights change slowly. Each task has its own noise, and may have each part stronger or
    /// weaker than usual. A task takes its latest row at a cost that does not grow with its
    /// history. An earlier row costs a pass over all its rows.
    #[must_use]
    pub fn drift(self, drift: bool) -> Self {
        Self { drift: Some(drift), ..self }
    }

    /// The periods of the seasons, in the usual steps between a task's rows: 12 for months, or 24 and 168 for
    /// hours. Naming any turns drift on, and an empty list allows none. By default they are found.
    ///
    /// There may be up to 4, each from 2 usual steps to the length of the longest task.
    #[must_use]
    pub fn seasons(self, periods: impl IntoIterator<Item = f64>) -> Self {
        Self { seasons: Some(periods.into_iter().collect()), ..self }
    }

    /// Sets out from an earlier fit, to refit on more rows. What that fit chose is kept, unless the
    /// settings fix it otherwise: the rank, the spread, the shared columns, the curves, the scale, the
    /// path and the guard's weights. Fit afresh now and then, to choose them again. That happens anyway if
    /// the rows have doubled, in all or in a task.
    ///
    /// Columns from tables are matched by name, so levels may come and go.
    #[must_use]
    pub fn warm_start(self, fit: &RandomEffectsFit) -> Self {
        let earlier = Earlier {
            population: fit.prior.population.clone(),
            shape: fit.shape,
            candidates: fit.candidates.clone(),
            notes: fit.notes,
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

    pub(super) fn is_textbook(&self) -> bool {
        self.rank.is_some() && self.spread.is_some()
    }

    /// Whether any task is held out: to choose the shape, or for the guard.
    pub(super) fn holds_out(&self) -> bool {
        !self.is_textbook() || self.guard
    }

    /// Whether curves and a scale are chosen unasked.
    pub(super) fn chooses_terms(&self, tasks: &Tasks) -> bool {
        tasks.schema().is_some() && !self.is_textbook()
    }

    pub(super) fn has_curves(&self, tasks: &Tasks) -> bool {
        self.curves.unwrap_or(self.chooses_terms(tasks))
    }

    pub(super) fn has_surface(&self, tasks: &Tasks) -> bool {
        self.surface.unwrap_or(self.has_curves(tasks))
    }

    fn names_a_season(&self) -> bool {
        self.seasons.as_ref().is_some_and(|periods| !periods.is_empty())
    }

    pub(super) fn drifts(&self, tasks: &Tasks) -> bool {
        let has_column = tasks.schema().is_some_and(|schema| schema.time_column().is_some());
        self.drift.unwrap_or(has_column || self.names_a_season())
    }

    /// Each grouping's number with each feature whose slope varies with it.
    pub(super) fn slopes_by_grouping(&self, tasks: &Tasks) -> Result<Vec<(usize, usize)>> {
        let mut slopes = Vec::new();
        for (grouping, column) in &self.slopes {
            let refuse = |name: &String, problem: &str| Error::Column {
                name: name.clone(),
                problem: problem.to_owned(),
            };
            let schema = tasks.schema().ok_or_else(|| {
                refuse(column, "these tasks came from a matrix, and have no names")
            })?;
            let number = schema.groupings().position(|of| of.0 == grouping);
            let number = number.ok_or_else(|| {
                refuse(grouping, "is no grouping of the table, so no slope can vary with it")
            })?;
            let features = schema.features_of(column)?;
            if features.is_empty() {
                return Err(refuse(column, "is a grouping, and has no slope"));
            }
            slopes.extend(features.map(|j| (number, j)));
        }
        slopes.sort_unstable();
        slopes.dedup();
        Ok(slopes)
    }

    /// For each feature, whether it has one slope for all tasks.
    pub(super) fn shared_features(&self, tasks: &Tasks) -> Result<Vec<bool>> {
        const NO_NAMES: Error = Error::Missing {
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
        self.slopes_by_grouping(tasks)?;
        for &period in self.seasons.iter().flatten() {
            ensure::positive("a period", period)?;
            ensure::range(
                "a period",
                period,
                period >= 2.0,
                "at least 2 usual steps, or the times cannot show it",
            )?;
        }
        ensure::range(
            "the number of periods",
            self.seasons.iter().flatten().count() as f64,
            self.seasons.iter().flatten().count() <= 4,
            "at most 4",
        )?;
        match self.drifts(tasks) {
            true if tasks.pooled().times().is_none() => Err(Error::Missing {
                what: "drift and seasons need the rows' times",
                alternative: "give them through the `Table` or the `Batch`",
            }),
            false if self.names_a_season() => Err(Error::Conflict {
                what: "a season is a part of the drift, which is off",
                alternative: "leave out one of the two settings",
            }),
            _ => Ok(()),
        }
    }
}

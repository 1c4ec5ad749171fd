//! The result of fitting random effects.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayRef1};

use super::comparison::LikelihoodRatio;
use super::forecast::adapted::Adapted;
use super::forecast::questions::Asked;
use super::forecast::served::Served;
use super::outliers::{Outlier, outliers};
use super::own::parameters::{Shape, Spread};
use super::prior::Prior;
use super::search::selection::Candidate;
use super::summary::{Notes, Summary};
use crate::control::FitReport;
use crate::data::{AsBatch, AsRow, Batch, Encoded, Table, TaskId, Tasks, collect_ids, column_of};
use crate::error::{Error, Result};
use crate::estimators::{Forecast, TaskModel, Transfer};
use crate::geometry::Subspace;

/// The result of [`RandomEffects`](super::RandomEffects): a [`Prior`], and what is known of each
/// task. It can be [read](Self::summary), and [served](Self::update).
///
/// It keeps each task's rows, or for a plain Gaussian model up to d + 2 transformed ones. So does its
/// saved form. [`forget`](Self::forget) removes a task. To ship a small model that holds no training
/// rows, take [`prior`](Self::prior).
///
/// ```
/// use subspaces::{models::Table, prelude::*};
///
/// let y: Vec<f64> = (0..40).map(|i| f64::from(i / 5) + 0.3 * f64::from(i * i).sin()).collect();
/// let mut fit = RandomEffects::new().fit(&Tasks::from_table(&Table::with_rows(40), &y, (0..40).map(|i| i / 5))?)?;
///
/// let row = fit.encode(&Table::with_rows(1))?;
/// assert!(!fit.forecast(&row, ["new"], 0.9)?.known[0]);
/// fit.update("new", &row, &[6.0])?;
/// assert!((fit.predict(&row, ["new"])?[0] - 6.0).abs() < 0.1);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone)]
pub struct RandomEffectsFit {
    pub(super) prior: Prior,
    pub(super) shape: Shape,
    pub(super) report: FitReport,
    pub(super) candidates: Vec<Candidate>,
    pub(super) notes: Notes,
    pub(super) served: Arc<Served>,
}

impl RandomEffectsFit {
    /// The fitted distribution of coefficients.
    pub fn prior(&self) -> &Prior {
        &self.prior
    }

    /// The subspace in which the slopes differ between tasks; see [`Prior::subspace`].
    pub fn subspace(&self) -> &Subspace {
        self.prior.subspace()
    }

    /// The coefficients' mean, the intercept first if there is one.
    pub fn mean(&self) -> Array1<f64> {
        self.prior.mean()
    }

    /// The coefficients' covariance, the intercept first if there is one.
    ///
    /// # Errors
    /// As [`Prior::covariance`].
    pub fn covariance(&self) -> Result<Array2<f64>> {
        self.prior.covariance()
    }

    /// The noise variance, on the fit's scale: the likeliest, unless that is [on its floor](Self::noise_at_floor).
    pub fn noise_variance(&self) -> f64 {
        self.prior.noise_variance()
    }

    /// Whether the rows fail to determine the noise variance.
    ///
    /// Maximum likelihood drives it to its floor, 1e-10 of what simple fits leave, on exact data and
    /// on tasks too short for the rank. For those, the fit holds the noise where held-out tasks are
    /// likeliest, unless the settings hold out no task. And where every task has one row, it cannot
    /// be told from the intercept's variance.
    pub fn noise_at_floor(&self) -> bool {
        self.notes.noise_at_floor || self.notes.noise_is_confounded
    }

    /// The rank that was set or chosen.
    pub fn rank(&self) -> usize {
        self.shape.rank
    }

    /// How many of L's directions have a variance that is not negligible. Below
    /// [`rank`](Self::rank), the fit is on the boundary, which lme4 calls singular.
    pub fn effective_rank(&self) -> usize {
        self.prior.population.parameters.factor.nrows()
    }

    /// The spread that was set or chosen.
    pub fn spread(&self) -> Spread {
        self.shape.spread
    }

    /// The models that were scored on held-out tasks, in the order tried.
    pub fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    /// The marginal log-likelihood of the training tasks, in the user's units, constants included.
    /// With [`reml`](super::RandomEffects::reml) it is the restricted one. It is approximate for the
    /// discrete families. For Student's t, and for hundreds of crossed levels, it is a lower bound.
    pub fn log_likelihood(&self) -> f64 {
        -self.report.objective
    }

    /// Tests the richer of two fits against the poorer, which it must hold as a special case. Both need
    /// a fixed rank and spread, and the same rows.
    ///
    /// # Errors
    /// If they do not, if they have as many parameters, or if their restricted likelihoods are of
    /// different columns.
    pub fn compare(&self, other: &Self) -> Result<LikelihoodRatio> {
        let targets = |fit: &Self| {
            let (population, scaling) = (&fit.prior.population, fit.prior.population.scaling());
            ((population.family.family(), population.scale()), scaling.y_unit)
        };
        let (own, theirs) = (targets(self), targets(other));
        let has_one_form = self.prior.has_intercept() == other.prior.has_intercept();
        let are_alike =
            own.0 == theirs.0 && (!has_one_form || (own.1 / theirs.1 - 1.0).abs() < 1e-9);
        LikelihoodRatio::of([self, other].map(|fit| (fit.notes, fit.log_likelihood())), are_alike)
    }

    /// How the best start ended. Its objective is the negative log-likelihood.
    pub fn report(&self) -> &FitReport {
        &self.report
    }

    /// The fit as a table to read: the effects, how much tasks differ, and any warning. O(d^2).
    pub fn summary(&self) -> Summary {
        Summary::of(&self.prior.population, self.shape, self.notes, &self.report)
    }

    /// The rows of these tasks that lie far from their task's fit, the farthest first. Among counts,
    /// trials and the rows of a drifting task, they are those that the fit counted for less.
    ///
    /// # Errors
    /// If the tasks have other features than the fit.
    pub fn outliers(&self, tasks: &Tasks) -> Result<Vec<Outlier>> {
        outliers(&self.prior.population, tasks)
    }

    /// See [`Prior::encode`].
    ///
    /// # Errors
    /// As that.
    pub fn encode(&self, table: &Table) -> Result<Encoded> {
        self.prior.encode(table)
    }

    /// The ids of the training tasks in order of first appearance, and then any that
    /// [`update`](Self::update) added.
    pub fn ids(&self) -> &[TaskId] {
        self.served.index.ids()
    }

    /// Whether this id is among them. The integer 9 and the text `"9"` are one id.
    pub fn knows(&self, id: impl Into<TaskId>) -> bool {
        self.served.index.find(&id.into()).is_some()
    }

    /// The posterior of a known task, with its coefficients. There is none where
    /// [`try_task`](Self::try_task) gives an error.
    pub fn task(&self, id: impl Into<TaskId>) -> Option<TaskModel> {
        self.try_task(id).ok()
    }

    /// The same, with the reason if there is none.
    ///
    /// # Errors
    /// If the id is not known, or the task's rows are too large to work with.
    pub fn try_task(&self, id: impl Into<TaskId>) -> Result<TaskModel> {
        let (id, population) = (id.into(), self.prior.population.clone());
        let task = self
            .served
            .index
            .find(&id)
            .ok_or_else(|| Error::Custom(format!("no task has the id {id}")))?;
        let posterior = self.served.posterior(&population, Some(task))?.into_owned();
        TaskModel::of(Adapted { population, posterior })
    }

    /// Gives a known or a new task more rows. They teach its own effects, and those of its levels. A
    /// level that training did not have is learned for all tasks. All else stays as it is, until a
    /// [refit](super::RandomEffects::warm_start).
    ///
    /// # Errors
    /// As [`TaskModel::update`], whose cost this has.
    pub fn update(&mut self, id: impl Into<TaskId>, x: impl AsBatch, y: impl AsRow) -> Result<()> {
        let x = x.as_batch()?;
        let y = column_of(&y, "targets", x.len())?;
        Arc::make_mut(&mut self.served).update(&mut self.prior.population, &id.into(), x, &y)
    }

    /// Removes a task's id and rows, and returns whether it was known. It is then forecast as a stranger.
    /// What it added to the prior in training stays there until a refit.
    pub fn forget(&mut self, id: impl Into<TaskId>) -> bool {
        let task = self.served.index.find(&id.into());
        task.inspect(|&task| {
            Arc::make_mut(&mut self.served).forget(&mut self.prior.population, task)
        })
        .is_some()
    }

    fn ask<'a>(
        &'a self,
        x: Batch<'a>,
        ids: impl IntoIterator<Item: Into<TaskId>>,
    ) -> Result<Asked<'a>> {
        let (ids, population) = (collect_ids(ids, x.len())?, &*self.prior.population);
        Asked::new(population, x, move |question| {
            self.served.answer(population, (x, &ids), question)
        })
    }

    /// Predicts n x d rows with their n ids: from the posterior for a [known](Self::knows) task,
    /// and from the prior for any other.
    ///
    /// # Errors
    /// If the shapes are wrong, an entry is missing or not finite, or the rows lack the times or the
    /// exposures that the training rows had.
    pub fn predict(
        &self,
        x: impl AsBatch,
        ids: impl IntoIterator<Item: Into<TaskId>>,
    ) -> Result<Array1<f64>> {
        self.ask(x.as_batch()?, ids)?.means()
    }

    /// As [`predict`](Self::predict), with variances and intervals; see [`TaskModel::forecast`].
    ///
    /// # Errors
    /// As [`predict`](Self::predict), or if the probability is not between 0 and 1.
    pub fn forecast(
        &self,
        x: impl AsBatch,
        ids: impl IntoIterator<Item: Into<TaskId>>,
        probability: f64,
    ) -> Result<Forecast> {
        self.ask(x.as_batch()?, ids)?.forecast(probability)
    }

    /// [`TaskModel::quantiles`], for rows with their ids.
    ///
    /// # Errors
    /// As that and [`predict`](Self::predict).
    pub fn quantiles(
        &self,
        x: impl AsBatch,
        ids: impl IntoIterator<Item: Into<TaskId>>,
        probabilities: &[f64],
    ) -> Result<Array2<f64>> {
        self.ask(x.as_batch()?, ids)?.quantiles(probabilities)
    }

    /// [`TaskModel::log_density`], for rows with their targets and ids.
    ///
    /// # Errors
    /// As that and [`predict`](Self::predict).
    pub fn log_density(
        &self,
        x: impl AsBatch,
        y: impl AsRow,
        ids: impl IntoIterator<Item: Into<TaskId>>,
    ) -> Result<Array1<f64>> {
        self.ask(x.as_batch()?, ids)?.log_density(y)
    }

    /// [`TaskModel::chances`], for rows with their ids.
    ///
    /// # Errors
    /// As that and [`predict`](Self::predict).
    pub fn chances(
        &self,
        x: impl AsBatch,
        ids: impl IntoIterator<Item: Into<TaskId>>,
    ) -> Result<Array2<f64>> {
        self.ask(x.as_batch()?, ids)?.chances()
    }
}

impl Transfer for RandomEffectsFit {
    fn adapt_batch(&self, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<TaskModel> {
        self.prior.adapt_batch(x, y)
    }

    fn subspace(&self) -> Option<&Subspace> {
        Some(self.prior.subspace())
    }

    fn report(&self) -> Option<&FitReport> {
        Some(&self.report)
    }
}

/// Leaves out the training rows.
impl std::fmt::Debug for RandomEffectsFit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RandomEffectsFit")
            .field("rank", &self.rank())
            .field("spread", &self.spread())
            .field("mean", &self.mean())
            .field("noise_variance", &self.noise_variance())
            .field("report", &self.report)
            .field("tasks", &self.ids().len())
            .finish_non_exhaustive()
    }
}

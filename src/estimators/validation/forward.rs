//! Holding out each task's latest rows.

use std::fmt;

use super::naive::{Course, Season};
use super::score::{Comparison, Outcome, Score, stranger};
use crate::control::Control;
use crate::data::Tasks;
use crate::error::{Error, Result, ensure};
use crate::estimators::digits::short;
use crate::estimators::{Estimator, Transfer};
use crate::linalg::parallel;

/// How a fit forecast the future of its tasks. It prints as a verdict; see [`ForwardValidation`].
///
/// ```
/// use subspaces::estimators::{Alone, ForwardValidation};
/// use subspaces::{models::Table, prelude::*};
///
/// // Three tasks rise by 2 a week. A line follows that, and the last value lags by 2.
/// let week: Vec<_> = (0..15).map(|i| f64::from(i % 5)).collect();
/// let y: Vec<_> = week.iter().map(|week| 2.0 * week).collect();
/// let table = Table::new().number("week", &week).times(&week);
/// let tasks = Tasks::from_table(&table, &y, (0..15).map(|i| i / 5))?;
/// let outlook = ForwardValidation::new().run(&Alone::new(), &tasks)?;
/// assert!(outlook.score.rmse < 1e-9 && (outlook.last_value.score.rmse - 2.0).abs() < 1e-9);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outlook {
    /// The fit's score.
    pub score: Score,
    /// Against repeating each task's last target.
    pub last_value: Comparison,
    /// The season's length, in the usual steps between a task's rows, if one was named or found.
    pub season: Option<usize>,
    /// Against repeating each task's last season, if there is one.
    pub seasonal_naive: Option<Comparison>,
    /// Whether the fit met its stopping rule, if it has one.
    pub converged: bool,
}

impl fmt::Display for Outlook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.last_value.verdict("repeating the last value", &self.score))?;
        if let Some((naive, steps)) = self.seasonal_naive.as_ref().zip(self.season) {
            write!(
                f,
                "; {}",
                naive.verdict(&format!("repeating the last season of {steps} steps"), &self.score)
            )?;
        }
        self.score.mase.map_or(Ok(()), |mase| write!(f, "; MASE {}", short(mase)))
    }
}

/// Forward validation: does an estimator forecast known tasks better than their last values do?
///
/// The latest rows of each task are held out, and the estimator is fitted on all others. If those show
/// a season, it is also compared with repeating the last one: the *seasonal naive* forecast.
///
/// ```
/// use subspaces::{estimators::ForwardValidation, models::Table, prelude::*};
///
/// // Each shop's sales follow a slow wave of their own.
/// let week: Vec<f64> = (0..400).map(|i| f64::from(i % 40)).collect();
/// let sales: Vec<f64> = (0..400).map(|i| (0.2 * f64::from(i)).sin() + 0.01 * f64::from(i * i).sin()).collect();
/// let tasks = Tasks::from_table(&Table::new().times(&week), &sales, (0..400).map(|i| i / 40))?;
///
/// let validation = ForwardValidation::new().ahead(2);
/// assert!(validation.run(&RandomEffects::new().drift(true), &tasks)?.last_value.is_beaten());
/// assert!(validation.run(&RandomEffects::new(), &tasks)?.to_string().starts_with("worse than"));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ForwardValidation {
    ahead: usize,
    season: Option<usize>,
}

impl Default for ForwardValidation {
    fn default() -> Self {
        Self { ahead: 1, season: None }
    }
}

impl ForwardValidation {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many rows are held out of each task that has more. Default 1.
    #[must_use]
    pub fn ahead(self, ahead: usize) -> Self {
        Self { ahead, ..self }
    }

    /// The season of the naive forecast and of the MASE, in the usual steps between a task's rows: 12
    /// for months, or 1 for none. By default it is found from the rows, whatever the estimator.
    #[must_use]
    pub fn season(self, steps: usize) -> Self {
        Self { season: Some(steps), ..self }
    }

    /// Fits the estimator once, and scores it beside the naive forecasts.
    ///
    /// # Errors
    /// As [`Tasks::split_latest`], or if the fit fails.
    pub fn run<E: Estimator + ?Sized>(&self, estimator: &E, tasks: &Tasks) -> Result<Outlook> {
        self.run_with(estimator, tasks, &mut Control::new())
    }

    /// [`run`](Self::run), reporting the fit's progress to `control`.
    ///
    /// # Errors
    /// As [`run`](Self::run), or if it is cancelled.
    pub fn run_with<E: Estimator + ?Sized>(
        &self,
        estimator: &E,
        tasks: &Tasks,
        control: &mut Control<'_>,
    ) -> Result<Outlook> {
        let (past, future) = tasks.split_latest(self.ahead)?;
        let fit = estimator.fit_with(&past, control)?;
        control.step("fits", 1, 1)?;
        self.score(&fit, &past, &future)
    }

    /// Scores a fit on the `future` rows of tasks, each adapted to its `past` ones; see
    /// [`Tasks::split_latest`].
    ///
    /// # Errors
    /// If a task has no past with times, the fit cannot adapt to it, or the season is 0.
    pub fn score<T: Transfer + ?Sized>(
        &self,
        fit: &T,
        past: &Tasks,
        future: &Tasks,
    ) -> Result<Outlook> {
        const NO_PAST: Error = Error::Missing {
            what: "a task has no past rows with times",
            alternative: "split the tasks with `Tasks::split_latest`",
        };
        ensure::at_least("steps in a season", 1, self.season.unwrap_or(1))?;
        let stranger = stranger(fit, past.dimension());
        stranger.iter().try_for_each(|stranger| future.check(stranger.family()))?;
        let courses: Vec<Course> =
            past.iter().map(Course::of).collect::<Option<_>>().ok_or(NO_PAST)?;
        let season = Season::of(&courses, self.season);
        let score = |j: usize| -> Result<_> {
            let task = future.task(j);
            let (x, y, id) = (task.batch(), task.y(), task.id());
            let known = past.index().find(id).ok_or(NO_PAST)?;
            let (before, course) = (past.task(known), &courses[known]);
            let model = fit.adapt_batch(before.batch(), &before.y())?;
            let naive = |season| Outcome::of_predictions(id, &course.forecast(x, season), x, y);
            let ours = Outcome::of_model(id, (&model, stranger.as_ref()), x, y)?;
            Ok((ours, naive(None), naive(season), course.usual_error(before, season)))
        };
        let outcomes = parallel::map(future.len(), future.len() / 4, score);
        let (ours, last, seasonal, scales): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            outcomes.into_iter().collect::<Result<_>>()?;
        let mase = |outcomes: &[Outcome]| {
            let ratios = outcomes.iter().zip(&scales).map(|(of, scale)| of.absolute / scale);
            ratios.filter(|ratio| ratio.is_finite()).collect::<ndarray::Array1<f64>>().mean()
        };
        let against = |naive: &[Outcome]| {
            let mut found = Comparison::new(&ours, naive)?;
            found.score.mase = mase(naive);
            Ok(found)
        };
        Ok(Outlook {
            score: Score { mase: mase(&ours), ..Score::of(&ours)? },
            last_value: against(&last)?,
            season: season.map(|season| season.steps),
            seasonal_naive: season.map(|_| against(&seasonal)).transpose()?,
            converged: fit.report().is_none_or(|report| report.converged()),
        })
    }
}

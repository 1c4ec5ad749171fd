//! The settings of a monitor, and the choice of its form.

use super::dense::PairSquares;
use super::engine::{Monitor, WEIGHTED, is_weighted};
use super::factored::PairSketch;
use super::sums::RowSums;
use super::training::{Trained, Training, is_blank};
use super::tuning::{
    BLOCK, DELAY, FEWEST_ROWS, MEMORY, RANK, ROWS_PER_COEFFICIENT, TUNING, Tuning,
};
use super::waiting::Waiting;
use crate::control::Budget;
use crate::data::{AsBatch, Batch};
use crate::error::{Result, ensure};

/// The settings of a [`Monitor`]. None needs tuning.
///
/// ```
/// use subspaces::online::Monitor;
///
/// let trusted: Vec<_> = (0..200).map(|t| [f64::from(t * t).sin(), f64::from(t * t).cos()]).collect();
/// let monitor = Monitor::builder().false_alarm_rate(0.001).delay(3600).fit(&trusted)?;
/// assert_eq!((monitor.dimension(), monitor.delay()), (2, 3600));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MonitorBuilder {
    false_alarm_rate: f64,
    delay: Option<usize>,
    rank: Option<usize>,
    budget: Budget,
}

impl Monitor {
    /// A monitor for the stream that goes on from these trusted rows, with the default settings.
    ///
    /// # Errors
    /// As [`MonitorBuilder::fit`].
    pub fn fit(trusted: impl AsBatch) -> Result<Self> {
        Self::builder().fit(trusted)
    }

    /// The settings, to change before fitting.
    pub fn builder() -> MonitorBuilder {
        MonitorBuilder {
            false_alarm_rate: 0.01,
            delay: None,
            rank: None,
            budget: Budget::default(),
        }
    }
}

/// The d x d matrices that the dense form holds while it is fitted: two sums of side 2 d for each
/// fold and three totals, two models, and a solver's work.
const DENSE_SQUARES: usize = 88;
/// The rows of d that the low-rank form then holds for each direction: the same sums and models,
/// and a sketch's work.
const ROWS_PER_DIRECTION: usize = 48;

impl MonitorBuilder {
    /// The share of normal rows that may be alarms, up to 0.25. Default 0.01. A rate below one in
    /// the number of trusted rows, or in 5000, is an extrapolation.
    #[must_use]
    pub fn false_alarm_rate(self, rate: f64) -> Self {
        Self { false_alarm_rate: rate, ..self }
    }

    /// The rows that a row waits before it is learned, at least 64. A fault that lasts longer is
    /// accepted as a change. Default 1000, or as many as half of the budget holds.
    #[must_use]
    pub fn delay(self, rows: usize) -> Self {
        Self { delay: Some(rows), ..self }
    }

    /// Relates the sensors through at most this many common factors, even where the dense form would
    /// fit. Where it would not, the default is 16. Factors that do not stand out from the noise go unused.
    #[must_use]
    pub fn rank(self, rank: usize) -> Self {
        Self { rank: Some(rank), ..self }
    }

    /// The cap on working memory. Half is for the model, and half for the rows that wait. The default
    /// holds the dense form up to 617 sensors.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// A monitor for the stream that goes on from these n x d rows. They should be consecutive, and
    /// cover the ordinary ways in which the system runs. To mark gaps, pass [`Batch::with_gaps`].
    ///
    /// # Errors
    /// If there are fewer than 40 rows with anything in them, a sensor has fewer than 5 readings,
    /// an entry is not finite, the rows have weights, a setting is out of range, or the budget
    /// holds no model.
    pub fn fit(&self, trusted: impl AsBatch) -> Result<Monitor> {
        self.fit_batch(trusted.as_batch()?)
    }

    fn fit_batch(&self, rows: Batch<'_>) -> Result<Monitor> {
        let (rate, d) = (self.false_alarm_rate, rows.dimension());
        ensure::range(
            "the false-alarm rate",
            rate,
            rate > 0.0 && rate <= 0.25,
            "above 0 and at most 0.25",
        )?;
        ensure::at_least("trusted rows", FEWEST_ROWS, rows.len())?;
        ensure::at_least("sensors", 1, d)?;
        let n = (0..rows.len()).filter(|&i| !is_blank(rows, i)).count();
        ensure::at_least("trusted rows with a reading", FEWEST_ROWS, n)?;
        if rows.rows().any(is_weighted) {
            return Err(WEIGHTED);
        }
        let (waiting, empty) = (self.waiting(d)?, self.form(n, d)?);
        let support = ROWS_PER_COEFFICIENT * empty.coefficients();
        let tuning = Tuning::for_rows(n);
        let Trained { sums, model, thresholds, filter, scorer } =
            Training { rows, empty, rate, tuning: &tuning }.run()?;
        Ok(Monitor {
            tuning,
            sums,
            memory: MEMORY.max(n) as f64,
            support: support.max(FEWEST_ROWS) as f64,
            model,
            thresholds,
            learner: filter.clone(),
            filter,
            scorer,
            waiting,
            frozen: false,
            changes: 0,
        })
    }

    fn waiting(&self, d: usize) -> Result<Waiting> {
        /// The numbers that a waiting row holds beside its entries.
        const OVERHEAD: usize = 10;
        let room = self.budget.bytes() / 2 / size_of::<f64>() / (d + OVERHEAD);
        let delay = self.delay.unwrap_or((room / 5 * 4).clamp(TUNING.window, DELAY));
        ensure::at_least("rows of delay", TUNING.window, delay)?;
        let block = BLOCK.min(delay / 4);
        let sides = [2, delay.saturating_add(block), d + OVERHEAD];
        self.budget.admit(&sides, "raise the budget, or shorten the delay")?;
        Ok(Waiting::new(delay, block))
    }

    /// Empty sums of the richest form that n rows and the budget bear.
    fn form(&self, n: usize, d: usize) -> Result<RowSums> {
        let dense_fits = self.budget.admit(&[2, DENSE_SQUARES, d, d], "").is_ok();
        if self.rank.is_none() && dense_fits && n >= ROWS_PER_COEFFICIENT * d {
            return Ok(RowSums::Dense(PairSquares::new(d)));
        }
        // A factor has a value in each row of a pair, and so takes two directions.
        let room = self.budget.bytes() / 2 / size_of::<f64>() / (2 * ROWS_PER_DIRECTION) / d;
        let rank =
            self.rank.unwrap_or(RANK.min(room).min(n / (2 * ROWS_PER_COEFFICIENT)).clamp(1, d));
        ensure::rank(rank, 1, d)?;
        self.budget
            .admit(&[2, ROWS_PER_DIRECTION, 2 * rank, d], "raise the budget, or lower the rank")?;
        Ok(RowSums::LowRank(PairSketch::new(d, 2 * rank)))
    }
}

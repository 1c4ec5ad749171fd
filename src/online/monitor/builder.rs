//! The settings of a monitor, and the choice of its form.

use std::collections::BTreeSet;

use ndarray::{Array2, ArrayView1, aview1};

use super::dense::PairSquares;
use super::engine::Monitor;
use super::events::Events;
use super::factored::PairSketch;
use super::fills::Lately;
use super::inputs::Inputs;
use super::limits::Roles;
use super::observing::{WEIGHTED, is_weighted};
use super::stillness::Stillness;
use super::sums::RowSums;
use super::training::{Trained, Training, is_blank};
use super::tuning::{
    BLOCK, DELAY, FEWEST_READINGS, FEWEST_ROWS, MEMORY, RANK, ROWS_PER_COEFFICIENT, TUNING, Tuning,
};
use super::units::{entries, stray_rows};
use super::waiting::Waiting;
use crate::control::Budget;
use crate::data::{AsBatch, Batch};
use crate::error::{Error, Result, ensure};
use crate::linalg::kernels::flat;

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
    context: Vec<usize>,
    steady: Vec<usize>,
    periods: Option<Vec<f64>>,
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
            context: Vec::new(),
            steady: Vec::new(),
            periods: None,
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

    /// Columns that say how the system is being run, such as a set point or a shift. They help to
    /// forecast the sensors, and are never alarms themselves.
    #[must_use]
    pub fn context(self, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { context: columns.into_iter().collect(), ..self }
    }

    /// Sensors that must keep the level that they had in the trusted rows, even if they seemed to
    /// [wander](Monitor::wandering) there. However slowly one leaves it, that is an alarm in the end.
    #[must_use]
    pub fn steady(self, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { steady: columns.into_iter().collect(), ..self }
    }

    /// The periods of the sensors' cycles, in rows: 24 and 168 for a day and a week of hourly rows.
    /// An empty list means none. By default they are found in the trusted rows, which must span each twice.
    #[must_use]
    pub fn seasons(self, periods: impl IntoIterator<Item = f64>) -> Self {
        Self { periods: Some(periods.into_iter().collect()), ..self }
    }

    /// A monitor for the stream that goes on from these n x d rows. They should be consecutive, and
    /// cover the ordinary ways in which the system runs. To mark gaps, pass [`Batch::with_gaps`].
    ///
    /// # Errors
    /// If there are fewer than 40 rows with anything in them, a sensor has fewer than 5 readings,
    /// an entry is not finite, the rows have weights, a setting is out of range or names a column
    /// that is not there, every column is context, or the budget holds no model.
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
        self.check_columns(d)?;
        for &period in self.periods.iter().flatten() {
            let spanned = period > 2.0 && 2.0 * period <= rows.len() as f64;
            ensure::range(
                "a period",
                period,
                spanned,
                "above 2 and at most half the trusted rows",
            )?;
        }
        let (waiting, empty) = (self.waiting(d)?, self.form(n, d)?);
        let support = ROWS_PER_COEFFICIENT * empty.coefficients();
        let tuning = Tuning::for_rows(n);

        let (mut plain, mut stillness) = (table_of(rows)?, Stillness::new(d, n as u64));
        for i in (0..rows.len()).filter(|&i| !is_blank(rows, i)) {
            stillness.advance(&flat(&plain)[i * d..][..d], true, &tuning);
        }
        let (context, steady) = (&in_order(&self.context), &in_order(&self.steady));
        let roles = &Roles { context: context.clone(), switches: stillness.switches() };
        let inputs = Inputs::of(&mut plain, [steady, context], self.periods.as_deref());
        let train = |plain: &Array2<f64>| {
            let (rows, empty) = (Batch::with_gaps(plain)?, empty.clone());
            Training { rows, empty, rate, roles, steady, tuning: &tuning }.run()
        };
        // Strays would spoil the units, and with them the search for other wild rows.
        let sensors = (0..d).filter(|j| !context.contains(j));
        let strays = in_order(&Vec::from_iter(sensors.flat_map(|j| stray_rows(plain.column(j)))));
        let mut wild_rows = blank_out(&mut plain, strays);
        let mut trained = train(&plain)?;
        let found = blank_out(&mut plain, trained.wild_rows.clone());
        if !found.is_empty() {
            (trained, wild_rows) = (train(&plain)?, in_order(&[wild_rows, found].concat()));
        }
        let Trained { normal, filter, scorer, anchors, .. } = trained;
        Ok(Monitor {
            tuning,
            memory: MEMORY.max(n) as f64,
            support: support.max(FEWEST_ROWS) as f64,
            normal,
            former: None,
            inputs,
            stillness,
            learner: filter.clone(),
            filter,
            scorer,
            anchors,
            lately: Lately::after(plain.view()),
            events: Events::default(),
            waiting,
            frozen: false,
            changes: 0,
            recoveries: 0,
            wild_rows,
        })
    }

    fn check_columns(&self, d: usize) -> Result<()> {
        let refuse = |column: &usize, problem: String| {
            Err(Error::Column { name: column.to_string(), problem })
        };
        for (role, columns) in [("context", &self.context), ("steady", &self.steady)] {
            if let Some(column) = columns.iter().find(|&&column| column >= d) {
                return refuse(
                    column,
                    format!("it is named as {role}, and the columns are 0 to {}", d - 1),
                );
            }
        }
        if let Some(column) = self.steady.iter().find(|column| self.context.contains(column)) {
            return refuse(column, "it is named as both context and steady".to_owned());
        }
        ensure::at_least(
            "sensors to watch beside the context",
            1,
            d - in_order(&self.context).len(),
        )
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

fn in_order(columns: &[usize]) -> Vec<usize> {
    BTreeSet::from_iter(columns).into_iter().copied().collect()
}

/// The rows, with NaN in each gap. Each column must have some readings.
fn table_of(rows: Batch<'_>) -> Result<Array2<f64>> {
    rows.require_dense_room()?;
    let mut table = Array2::zeros((rows.len(), rows.dimension()));
    for (mut out, row) in table.rows_mut().into_iter().zip(rows.rows()) {
        out.assign(&aview1(&entries(row)));
    }
    for (column, entries) in table.columns().into_iter().enumerate() {
        let found = entries.iter().filter(|entry| !entry.is_nan()).take(FEWEST_READINGS).count();
        if found < FEWEST_READINGS {
            return Err(Error::Unseen { column, needed: FEWEST_READINGS, found });
        }
    }
    Ok(table)
}

/// Makes gaps of some rows, and returns them. It leaves them all if they are too many to be accidents,
/// or hold readings that a sensor cannot spare.
fn blank_out(table: &mut Array2<f64>, rows: Vec<usize>) -> Vec<usize> {
    let can_spare = |column: ArrayView1<'_, f64>| {
        let readings = column.iter().filter(|entry| !entry.is_nan()).count();
        20 * rows.iter().filter(|&&i| !column[i].is_nan()).count() <= readings
    };
    if rows.is_empty() || !table.columns().into_iter().all(can_spare) {
        return Vec::new();
    }
    rows.iter().for_each(|&i| table.row_mut(i).fill(f64::NAN));
    rows
}

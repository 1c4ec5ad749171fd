//! The monitor's state, and what it tells of itself.

use std::fmt;

use super::events::{Event, Events};
use super::fills::Lately;
use super::filter::Tracker;
use super::inputs::Inputs;
use super::level::Anchors;
use super::normal::Normal;
use super::scorer::Scorer;
use super::stillness::Stillness;
use super::sums::RowSums;
use super::tuning::Tuning;
use super::waiting::Waiting;

/// Watches a stream of sensor readings. For each row it says how strange it is, which sensors are
/// to blame, and what the missing ones probably read.
///
/// From rows that you trust, it learns to forecast each row from the one before, and how the
/// forecast's errors go together. A row is an alarm if its error is too large, or if the errors of
/// the last dozen rows lean the same way. It is one too if a sensor has drifted further than the
/// others explain, or is stuck or dead. Each sensor has its own limits, so a switch or a rain gauge
/// hides nothing in the others. Alarms that belong together make an [`Event`].
///
/// Rows must come in order and at a steady pace; give a lost one as a row of gaps. Units do not
/// matter, and counters and daily or weekly cycles are found.
///
/// It goes on learning, 1000 rows late, and leaves out the faults that have shown themselves by
/// then. Alarms that last longer than that are taken for a lasting change, and
/// [accepted](Self::accept). If the change is undone, it goes back to what it knew before.
///
/// For d sensors a complete row costs O(d^2), and one with m gaps O(m d^2). Past the budget, or with
/// fewer than 4 d trusted rows, the sensors are related only through k common factors. Memory and a
/// complete row then cost O(d k), and a row with gaps O(d k^2).
///
/// The [guide](crate::guides::monitor) has more, with results on public benchmarks.
///
/// ```
/// use subspaces::online::Monitor;
///
/// // A pump's current and flow follow its load.
/// let read = |t: f64| {
///     let load = (t / 7.0).sin();
///     [2.0 + 0.1 * load + 0.002 * (t * t).sin(), 40.0 + 8.0 * load + 0.2 * (t * t).cos()]
/// };
/// let trusted: Vec<_> = (0..400).map(|t| read(f64::from(t))).collect();
/// let mut monitor = Monitor::fit(&trusted)?;
/// assert!(!monitor.observe(read(400.0))?.is_alarm());
///
/// // A flow that is ordinary in itself, but not at this current.
/// let [current, flow] = read(401.0);
/// let reading = monitor.observe([current, flow - 4.0])?;
/// assert!(reading.is_alarm() && reading.suspect() == Some(1));
/// # Ok::<(), subspaces::Error>(())
/// ```
///
/// # Limits and thresholds
///
/// Each sensor's errors are first divided by its own limit, which is wider the further its largest
/// ones pass those of a normal variable. The [jump and the shift](super::EventKind) are then
/// measured as a whole, and at their worst sensor, against thresholds that give the rate asked for.
/// The other views have limits that should hardly ever be passed. The score is the largest of all.
/// A Kalman filter on the same model fills the gaps.
///
/// A model flatters the rows that it was fitted to. So the limits and thresholds come from each
/// fifth of the trusted period under a fit to the rest, and later from the last 5000 rows that were
/// no fault. They are up to three times higher for a plant whose usual score has varied from
/// stretch to stretch.
///
/// A reading counts as at most 30 standard deviations from its usual value. No relation between
/// sensors is relied on to better than 1% of their spread. A sensor that was constant is an alarm
/// as soon as it moves.
///
/// A sensor is stuck or dead after 12 rows at the soonest, and after 2.5 times its longest run, or
/// later if it mostly rests. One that rested for a quarter of the trusted rows, as a rain gauge
/// may, is free to rest for ever. A row with nothing in it is an outage, and no sensor's fault. It
/// is never an alarm.
///
/// # Learning
///
/// | when | the monitor |
/// |---|---|
/// | a row is [`delay`](Self::delay) rows old | learns it, unless it was a spike or lay among many alarms. It forgets over 10000 rows, or the trusted ones if they are more |
/// | alarms last longer than that | accepts them as a change. A stuck or dead sensor is then left out until it comes back to life |
/// | after a change, 128 rows fit the old model better again | goes back to that one, and counts it in [`recoveries`](Self::recoveries) |
///
/// It keeps the form, the periods, and the lists of wanderers and counters that its trusted rows
/// gave it.
///
/// # Size
///
/// Under the default budget, it relates more than 617 sensors through 16 factors, and more than
/// about 21000 through fewer. Past about 26000 its delay shortens, and past about 349000 it
/// refuses.
#[derive(Clone)]
pub struct Monitor {
    pub(super) tuning: Tuning,
    /// The rows over which the sums are forgotten.
    pub(super) memory: f64,
    /// The fewest rows that a model of this form should rest on.
    pub(super) support: f64,
    pub(super) normal: Normal,
    pub(super) former: Option<Former>,
    /// These seven are at the newest row.
    pub(super) inputs: Inputs,
    pub(super) stillness: Stillness,
    pub(super) filter: Tracker,
    pub(super) scorer: Scorer,
    pub(super) anchors: Anchors,
    pub(super) lately: Lately,
    pub(super) events: Events,
    pub(super) waiting: Waiting,
    /// At the last row that has left `waiting`.
    pub(super) learner: Tracker,
    pub(super) frozen: bool,
    pub(super) changes: u64,
    pub(super) recoveries: u64,
    pub(super) wild_rows: Vec<usize>,
}

/// What was normal before a change was accepted.
#[derive(Clone, Debug)]
pub(super) struct Former {
    pub normal: Normal,
    /// At the last row before that.
    pub filter: Tracker,
    /// The row at which the latest change was accepted.
    pub since: u64,
}

/// It shows no reading, and nothing that was learned from them.
impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor")
            .field("dimension", &self.dimension())
            .field("rank", &self.rank())
            .field("delay", &self.delay())
            .field("rows", &self.rows())
            .field("changes", &self.changes)
            .field("frozen", &self.frozen)
            .finish_non_exhaustive()
    }
}

impl Monitor {
    /// The event that is going on. When it closes, a [`Reading`](super::Reading::closed_event) tells of it.
    pub fn open_event(&self) -> Option<Event> {
        self.events.open.as_ref().map(|alarms| alarms.event(&self.tuning))
    }

    /// The rows so far, the trusted ones included. It is the number that events give the next row.
    /// A monitor that was saved before there were events counts from where it was first opened.
    pub fn rows(&self) -> u64 {
        self.inputs.rows
    }

    /// Stops learning, or starts again. A frozen monitor keeps its model and its thresholds, and
    /// accepts no change by itself, so that slow wear shows in the end.
    pub fn set_frozen(&mut self, frozen: bool) {
        self.frozen = frozen;
    }

    /// Whether it has stopped learning.
    pub fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// How many changes it has accepted, by itself or on request.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// How many times it has gone back to what it knew before a change, because that fitted again.
    pub fn recoveries(&self) -> u64 {
        self.recoveries
    }

    /// The number of columns, context included.
    pub fn dimension(&self) -> usize {
        self.filter.units.dimension()
    }

    /// The most common factors of its low-rank form; `None` if it relates every sensor to every other.
    pub fn rank(&self) -> Option<usize> {
        let sums = &self.normal.learned.sums;
        matches!(sums, RowSums::LowRank(_)).then(|| sums.coefficients().div_ceil(2))
    }

    /// The rows that a row waits before it is learned.
    pub fn delay(&self) -> usize {
        self.waiting.delay
    }

    /// The sensors that had no fixed level in the trusted rows. Each is measured from its own recent
    /// readings, so a drift in it is an alarm only once it goes further than its wandering would.
    ///
    /// A slow sensor keeps a fixed level only if its readings are plainly pulled back to it, by
    /// Dickey and Fuller's test, or if the other sensors then forecast it clearly better. A walk
    /// that happens to stay near its mean while trusted passes for steady, the more easily under
    /// noise.
    pub fn wandering(&self) -> Vec<usize> {
        self.filter.units.wanderers.iter().map(|wanderer| wanderer.sensor).collect()
    }

    /// The sensors that only counted up in the trusted rows: they rose at least 20 times, and fell
    /// at most once. Each is watched by its gains.
    pub fn counters(&self) -> Vec<usize> {
        self.inputs.counters.iter().map(|counter| counter.sensor).collect()
    }

    /// The periods, in rows, of the cycles that it allows for. It takes four harmonics of each out.
    pub fn periods(&self) -> &[f64] {
        self.inputs.season.as_ref().map_or(&[], |season| &season.periods)
    }

    /// The trusted rows, from 0, that were so far from their forecasts that the fit all but left them out.
    pub fn wild_rows(&self) -> &[usize] {
        &self.wild_rows
    }
}

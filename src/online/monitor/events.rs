//! From alarms, row by row, to the events that an operator acts on.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use super::blame::greatest;
use super::tuning::Tuning;

/// What an [`Event`] was: the view of the sensors that raised most of it, or its acceptance.
///
/// It prints as its name in lower case.
///
/// ```
/// assert_eq!(subspaces::online::EventKind::Still.to_string(), "still");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// Readings were far from their forecasts, as in a spike or under noise.
    Jump,
    /// The errors of a dozen rows leaned the same way, as under a small bias.
    Shift,
    /// A sensor had gone further from its long-run average than the others explain.
    Drift,
    /// A sensor was stuck at one reading, or gave none.
    Still,
    /// The event ended by being taken for the new normal.
    Accepted,
}

/// In the order of their discriminants.
pub(super) const KINDS: [EventKind; 5] =
    [EventKind::Jump, EventKind::Shift, EventKind::Drift, EventKind::Still, EventKind::Accepted];

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["jump", "shift", "drift", "still", "accepted"][*self as usize])
    }
}

/// A stretch of alarms that belong together.
///
/// It opens when 10 of the last 32 rows are alarms, or one scores over 4, and closes after 24 calm rows.
/// Rows count from 0, at the first trusted one.
///
/// ```
/// use subspaces::online::{EventKind, Monitor};
///
/// // Three thermometers in one room. The second sticks for 100 rows.
/// let read = |t: f64| [1.0, 2.0, 3.0].map(|k| 20.0 + 0.1 * (k * t * t).sin());
/// let trusted: Vec<_> = (0..500).map(|t| read(f64::from(t))).collect();
/// let (mut monitor, mut events) = (Monitor::fit(&trusted)?, Vec::new());
/// for t in 500..800 {
///     let mut row = read(f64::from(t));
///     if (600..700).contains(&t) {
///         row[1] = 20.0;
///     }
///     events.extend(monitor.observe(row)?.closed_event().cloned());
/// }
/// let [event] = &events[..] else { panic!("one event") };
/// assert_eq!((event.kind(), event.suspects(), event.end()), (EventKind::Still, &[1][..], 699));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) peak: f64,
    pub(super) suspects: Vec<usize>,
    pub(super) kind: EventKind,
}

impl Event {
    /// The row of its first alarm.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// The row of its last alarm, so far.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// The rows from its start to its end, both included.
    pub fn rows(&self) -> u64 {
        self.end - self.start + 1
    }

    /// Its highest score.
    pub fn peak(&self) -> f64 {
        self.peak
    }

    /// The sensors that bear a fair part of its blame, most first.
    pub fn suspects(&self) -> &[usize] {
        &self.suspects
    }

    /// What it was.
    pub fn kind(&self) -> EventKind {
        self.kind
    }
}

/// Sensors that bear this share of a row's greatest blame are as much to blame.
const TIE: f64 = 0.8;

/// One alarm, or the sum of several.
#[derive(Clone, Debug)]
pub(super) struct Alarms {
    pub start: u64,
    pub end: u64,
    pub peak: f64,
    /// The sum of the scores that each view raised, and that each sensor was most to blame for.
    /// None counts for more than a gross one, so that a spike does not speak for a long event.
    pub views: [f64; 4],
    pub blame: BTreeMap<usize, f64>,
}

impl Alarms {
    pub(super) fn one(
        row: u64,
        score: f64,
        view: EventKind,
        blame: &[f64],
        tuning: &Tuning,
    ) -> Self {
        let (weight, least) = (score.min(tuning.gross), TIE * greatest(blame));
        let views = std::array::from_fn(|i| if KINDS[i] == view { weight } else { 0.0 });
        let blamed = blame.iter().enumerate().filter(|(_, blame)| **blame > least);
        let blame = blamed.map(|(j, blame)| (j, weight * (TIE * blame / least))).collect();
        Self { start: row, end: row, peak: score, views, blame }
    }

    fn and(mut self, later: Self) -> Self {
        (self.end, self.peak) = (later.end, self.peak.max(later.peak));
        self.views.iter_mut().zip(later.views).for_each(|(sum, score)| *sum += score);
        later.blame.into_iter().for_each(|(j, blame)| *self.blame.entry(j).or_default() += blame);
        self
    }

    pub(super) fn event(&self, tuning: &Tuning) -> Event {
        /// A suspect has this share of the first one's blame, or enough for an event of its own.
        const FAIR_PART: f64 = 0.2;
        let most = self.blame.values().copied().fold(0.0, f64::max);
        let mut suspects = Vec::from_iter(self.blame.keys().copied());
        let least = (FAIR_PART * most).min(TIE * tuning.gross);
        suspects.retain(|j| self.blame[j] >= least);
        suspects.sort_by(|i, j| self.blame[j].total_cmp(&self.blame[i]));
        let view =
            (1..4).fold(0, |most, i| if self.views[i] > self.views[most] { i } else { most });
        Event { start: self.start, end: self.end, peak: self.peak, suspects, kind: KINDS[view] }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Events {
    /// The latest alarms, while they are no event.
    pub stray: VecDeque<Alarms>,
    pub open: Option<Alarms>,
    /// One that has closed and not yet been told.
    pub closed: Option<Event>,
}

impl Events {
    /// Takes in a row, and returns the event that has just closed.
    pub(super) fn advance(
        &mut self,
        row: u64,
        alarm: Option<Alarms>,
        tuning: &Tuning,
    ) -> Option<Event> {
        self.stray.retain(|earlier| row - earlier.end < tuning.window as u64 / 2);
        match (self.open.take(), alarm) {
            (Some(open), Some(alarm)) => self.open = Some(open.and(alarm)),
            (Some(open), None) if row - open.end < tuning.echo as u64 => self.open = Some(open),
            (Some(open), None) => return Some(open.event(tuning)),
            (None, Some(alarm)) => {
                let urgent = alarm.peak > tuning.urgent;
                self.stray.push_back(alarm);
                if urgent || self.stray.len() >= tuning.persistent {
                    self.open = self.gathered(tuning);
                }
            }
            (None, None) => {}
        }
        self.closed.take()
    }

    /// The stray alarms since they began to come thickly. An earlier one was chance.
    fn gathered(&mut self, tuning: &Tuning) -> Option<Alarms> {
        let (count, last) = (self.stray.len(), self.stray.back()?.end);
        let excess =
            |i: usize| (count - i) as f64 - tuning.fault_share * (last - self.stray[i].end) as f64;
        let first = (0..count).fold(0, |best, i| if excess(i) > excess(best) { i } else { best });
        self.stray.drain(..).skip(first).reduce(Alarms::and)
    }

    /// Ends what is going on as the new normal.
    pub(super) fn accept(&mut self, tuning: &Tuning) {
        if let Some(alarms) = self.open.take().or_else(|| self.gathered(tuning)) {
            self.closed = Some(Event { kind: EventKind::Accepted, ..alarms.event(tuning) });
        }
    }
}

//! The stored forms of an event, and of the alarms that may yet become one.

use serde::{Deserialize, Serialize};

use super::checks::{RAW, all_within, require_sensors, within};
use crate::error::{Error, Result};
use crate::online::monitor::events::{Alarms, Event, Events, KINDS};
use crate::saved::{self, Real, Stored, Vector, require, stored_forms};

stored_forms! {
    /// The kind is its name.
    pub(crate) struct EventV1 { start: u64, end: u64, peak: Real, suspects: Vec<usize>, kind: String }

    struct AlarmsV1 { start: u64, end: u64, peak: Real, views: Vector, sensors: Vec<usize>, blame: Vector }

    pub(super) struct EventsV1 { stray: Vec<AlarmsV1>, open: Option<AlarmsV1>, closed: Option<EventV1> }
}

impl Stored for Event {
    const NAME: &'static str = "Event";
    type Form = EventV1;

    fn store(&self) -> EventV1 {
        let Self { start, end, peak, ref suspects, kind } = *self;
        EventV1 { start, end, peak: Real(peak), suspects: suspects.clone(), kind: kind.to_string() }
    }

    fn restore(EventV1 { start, end, peak, suspects, kind }: EventV1) -> Result<Self> {
        require(start <= saved::count(end)?, "an event that starts before it ends")?;
        let kind = KINDS.into_iter().find(|known| known.to_string() == kind);
        let kind = kind.ok_or(Error::Saved { expected: "a known kind of event" })?;
        Ok(Self { start, end, peak: peak.non_negative()?, suspects, kind })
    }
}

impl AlarmsV1 {
    fn of(alarms: &Alarms) -> Self {
        Self {
            start: alarms.start,
            end: alarms.end,
            peak: Real(alarms.peak),
            views: Vector::of(&alarms.views),
            sensors: alarms.blame.keys().copied().collect(),
            blame: Vector::of(alarms.blame.values()),
        }
    }

    fn restore(self, d: usize, rows: u64) -> Result<Alarms> {
        require(self.start <= self.end && self.end < rows, "alarms among the rows so far")?;
        require_sensors(&self.sensors, d)?;
        let views = all_within(self.views, 4, 0.0, RAW)?;
        let blame = all_within(self.blame, self.sensors.len(), 0.0, RAW)?;
        Ok(Alarms {
            start: self.start,
            end: self.end,
            peak: within(self.peak, 0.0, RAW)?,
            views: std::array::from_fn(|i| views[i]),
            blame: self.sensors.into_iter().zip(blame).collect(),
        })
    }
}

impl EventsV1 {
    pub(super) fn of(events: &Events) -> Self {
        Self {
            stray: events.stray.iter().map(AlarmsV1::of).collect(),
            open: events.open.as_ref().map(AlarmsV1::of),
            closed: events.closed.as_ref().map(Event::store),
        }
    }

    pub(super) fn restore(self, d: usize, rows: u64) -> Result<Events> {
        require(self.stray.is_sorted_by(|a, b| a.end < b.start), "alarms in their order")?;
        let mut suspects = self.closed.iter().flat_map(|event| &event.suspects);
        require(suspects.all(|&j| j < d), "suspects that exist")?;
        Ok(Events {
            stray: self.stray.into_iter().map(|it| it.restore(d, rows)).collect::<Result<_>>()?,
            open: self.open.map(|it| it.restore(d, rows)).transpose()?,
            closed: self.closed.map(Event::restore).transpose()?,
        })
    }
}

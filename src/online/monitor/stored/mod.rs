//! The stored form of a monitor. Its model, limits and thresholds are solved again from what is here.

mod checks;
mod events;
mod inputs;
mod model;
mod views;

use serde::{Deserialize, Serialize};

use super::engine::{Former, Monitor};
use super::events::Event;
use super::limits::Roles;
use crate::error::Result;
use crate::saved::{self, Migrate, Real, Stored, require, serde_via_stored, stored_forms};
use checks::{STANDARD, require_sensors, within};
use events::EventsV1;
use inputs::InputsV1;
use model::{FilterV1, MonitorV1, PairSumsV1, ThresholdsV1};
use views::{LimitsV1, ViewTuningV1, ViewsV1};

stored_forms! {
    struct FormerV1 {
        sums: PairSumsV1,
        thresholds: ThresholdsV1,
        limits: LimitsV1,
        filter: FilterV1,
        since: u64,
    }

    pub(crate) struct MonitorV2 {
        model: MonitorV1,
        tuning: ViewTuningV1,
        context: Vec<usize>,
        switches: Vec<usize>,
        limits: LimitsV1,
        former: Option<FormerV1>,
        inputs: InputsV1,
        views: ViewsV1,
        events: EventsV1,
        recoveries: u64,
        wild_rows: Vec<usize>,
    }
}

impl FormerV1 {
    fn of(Former { normal, filter, since }: &Former) -> Self {
        Self {
            sums: PairSumsV1::of(&normal.learned.sums),
            thresholds: ThresholdsV1::of(normal.thresholds()),
            limits: LimitsV1::of(&normal.learned),
            filter: FilterV1::of(filter),
            since: *since,
        }
    }

    fn restore(self, monitor: &Monitor) -> Result<Former> {
        let (d, tuning) = (monitor.dimension(), &monitor.tuning);
        require(self.since <= monitor.rows(), "a change among the rows so far")?;
        let (mut learned, filter) = (monitor.normal.learned.clone(), self.filter.restore(d)?);
        (learned.sums, learned.thresholds) = (self.sums.restore(d)?, self.thresholds.restore()?);
        within(Real(learned.sums.weight()), 1e-9, STANDARD)?;
        self.limits.restore_into(&mut learned, d, tuning)?;
        Ok(Former { normal: learned.solve(&filter.units, tuning)?, filter, since: self.since })
    }
}

impl Stored for Monitor {
    const NAME: &'static str = "Monitor";
    type Form = MonitorV2;

    fn store(&self) -> MonitorV2 {
        MonitorV2 {
            model: MonitorV1::of(self),
            tuning: ViewTuningV1::of(&self.tuning),
            context: self.normal.learned.roles.context.clone(),
            switches: self.normal.learned.roles.switches.clone(),
            limits: LimitsV1::of(&self.normal.learned),
            former: self.former.as_ref().map(FormerV1::of),
            inputs: InputsV1::of(&self.inputs),
            views: ViewsV1::of(self),
            events: EventsV1::of(&self.events),
            recoveries: self.recoveries,
            wild_rows: self.wild_rows.clone(),
        }
    }

    fn restore(stored: MonitorV2) -> Result<Self> {
        let mut monitor = stored.model.restore()?;
        let d = monitor.dimension();
        stored.tuning.restore_into(&mut monitor.tuning)?;
        require_sensors(&stored.context, d)?;
        require_sensors(&stored.switches, d)?;
        let (mut learned, tuning) = (monitor.normal.learned, &monitor.tuning);
        learned.roles = Roles { context: stored.context, switches: stored.switches };
        stored.limits.restore_into(&mut learned, d, tuning)?;
        monitor.normal = learned.solve(&monitor.learner.units, tuning)?;
        monitor.inputs = stored.inputs.restore(d)?;
        monitor.former = stored.former.map(|former| former.restore(&monitor)).transpose()?;
        stored.views.restore_into(&mut monitor)?;
        monitor.events = stored.events.restore(d, monitor.rows())?;
        Ok(Self {
            recoveries: saved::count(stored.recoveries)?,
            wild_rows: stored.wild_rows,
            ..monitor
        })
    }
}

impl Migrate<MonitorV2> for MonitorV1 {
    fn migrate(self) -> Result<MonitorV2> {
        Ok(self.restore()?.store())
    }
}

serde_via_stored!(Monitor after [MonitorV1], Event);

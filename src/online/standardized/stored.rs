//! The stored forms of [`Standardized`].

use serde::{Deserialize, Serialize};

use super::learner::Standardized;
use super::sensor::{Sensor, SpikeRule};
use crate::centering::RunningColumn;
use crate::error::Result;
use crate::online::OnlineLearner;
use crate::saved::{self, Migrate, Real, Stored, require, serde_via_stored, stored_forms};

stored_forms! {
    struct ColumnV1 { count: u64, weight: Real, mean: Real, deviation: Real }

    pub(crate) struct StandardizedV1<L> { inner: L, columns: Vec<ColumnV1>, warm_up: usize }

    struct SensorV2 { column: ColumnV1, streak: u32, trial: Option<ColumnV1> }

    struct SpikeRuleV2 { reach: Real, settled: u64, trial: u64, inflated: Real }

    pub(crate) struct StandardizedV2<L> { inner: L, sensors: Vec<SensorV2>, warm_up: usize, rule: SpikeRuleV2 }
}

serde_via_stored!(Standardized<L: OnlineLearner> after [StandardizedV1<L>]);

/// Version 1 took in every spike, so each of its scales is put on trial.
impl<L> Migrate<StandardizedV2<L>> for StandardizedV1<L> {
    fn migrate(self) -> Result<StandardizedV2<L>> {
        let sensor = |column| SensorV2 {
            column,
            streak: 0,
            trial: Some(ColumnV1::of(&RunningColumn::default())),
        };
        Ok(StandardizedV2 {
            inner: self.inner,
            sensors: self.columns.into_iter().map(sensor).collect(),
            warm_up: self.warm_up,
            rule: SpikeRuleV2 { reach: Real(8.0), settled: 16, trial: 64, inflated: Real(3.0) },
        })
    }
}

impl ColumnV1 {
    fn of(column: &RunningColumn) -> Self {
        let RunningColumn { count, weight, mean, deviation } = *column;
        Self { count, weight: Real(weight), mean: Real(mean), deviation: Real(deviation) }
    }

    fn restore(self) -> Result<RunningColumn> {
        require((self.count == 0) == (self.weight.0 == 0.0), "a weight for the values counted")?;
        Ok(RunningColumn {
            count: saved::count(self.count)?,
            weight: self.weight.non_negative()?,
            mean: self.mean.0,
            deviation: self.deviation.non_negative()?,
        })
    }
}

impl<L: OnlineLearner + Clone> Stored for Standardized<L> {
    const NAME: &'static str = "Standardized";
    type Form = StandardizedV2<L>;

    fn store(&self) -> Self::Form {
        let sensor = |sensor: &Sensor| SensorV2 {
            column: ColumnV1::of(&sensor.column),
            streak: sensor.streak,
            trial: sensor.trial.as_ref().map(ColumnV1::of),
        };
        let SpikeRule { reach, settled, trial, inflated } = self.rule;
        StandardizedV2 {
            inner: self.inner.clone(),
            sensors: self.sensors.iter().map(sensor).collect(),
            warm_up: self.warm_up,
            rule: SpikeRuleV2 { reach: Real(reach), settled, trial, inflated: Real(inflated) },
        }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        let SpikeRuleV2 { reach: Real(reach), settled, trial, inflated: Real(inflated) } =
            stored.rule;
        require(
            stored.sensors.len() == stored.inner.dimension(),
            "a mean and scale for each column",
        )?;
        require(reach >= 1.0 && inflated >= 1.0, "limits on spikes of at least 1")?;
        let sensor = |stored: SensorV2| {
            let trial = stored.trial.map(ColumnV1::restore).transpose()?;
            Ok(Sensor { column: stored.column.restore()?, streak: stored.streak, trial })
        };
        Ok(Self {
            sensors: stored.sensors.into_iter().map(sensor).collect::<Result<_>>()?,
            rule: SpikeRule { reach, settled, trial, inflated },
            ..Self::new(stored.inner).with_warm_up(stored.warm_up)?
        })
    }
}

//! The stored forms of the counters and the season.

use serde::{Deserialize, Serialize};

use super::checks::{RAW, STANDARD, all_within, require_sensors, within};
use crate::error::Result;
use crate::online::monitor::counters::Counter;
use crate::online::monitor::inputs::Inputs;
use crate::online::monitor::season::Season;
use crate::saved::{self, Matrix, Real, Vector, require, stored_forms};

stored_forms! {
    struct CounterV1 { sensor: usize, last: Real, gain: Real, absent: u64, unseen: Real, doubt: Real }

    struct SeasonV1 {
        periods: Vector,
        frequencies: Vector,
        memory: Real,
        scales: Vector,
        centers: Vector,
        sizes: Matrix,
    }

    pub(super) struct InputsV1 { rows: u64, counters: Vec<CounterV1>, season: Option<SeasonV1> }
}

impl CounterV1 {
    fn of(&Counter { sensor, last, gain, absent, unseen, doubt }: &Counter) -> Self {
        let [last, gain, unseen, doubt] = [last, gain, unseen, doubt].map(Real);
        Self { sensor, last, gain, absent, unseen, doubt }
    }

    fn restore(self) -> Result<Counter> {
        Ok(Counter {
            sensor: self.sensor,
            last: within(self.last, -RAW, RAW)?,
            gain: within(self.gain, -RAW, RAW)?,
            absent: saved::count(self.absent)?,
            unseen: within(self.unseen, -RAW, RAW)?,
            doubt: within(self.doubt, 0.0, RAW)?,
        })
    }
}

impl SeasonV1 {
    fn of(season: &Season) -> Self {
        Self {
            periods: Vector::of(&season.periods),
            frequencies: Vector::of(&season.frequencies),
            memory: Real(season.memory),
            scales: Vector::of(&season.scales),
            centers: Vector::of(&season.centers),
            sizes: Matrix::of(&season.sizes),
        }
    }

    fn restore(self, d: usize) -> Result<Season> {
        let (periods, harmonics) = (self.periods.len(), self.frequencies.len());
        require(periods > 0 && self.sizes.rows == 2 * harmonics, "two sizes for each harmonic")?;
        let sizes = self.sizes.with_columns(d)?;
        sizes.iter().try_for_each(|&size| within(Real(size), -RAW, RAW).map(drop))?;
        Ok(Season {
            periods: all_within(self.periods, periods, 2.0, STANDARD)?,
            frequencies: all_within(self.frequencies, harmonics, 0.0, 0.5)?,
            memory: within(self.memory, 2.0, STANDARD)?,
            scales: all_within(self.scales, d, 0.0, RAW)?,
            centers: all_within(self.centers, d, -RAW, RAW)?,
            sizes,
        })
    }
}

impl InputsV1 {
    pub(super) fn of(inputs: &Inputs) -> Self {
        Self {
            rows: inputs.rows,
            counters: inputs.counters.iter().map(CounterV1::of).collect(),
            season: inputs.season.as_ref().map(SeasonV1::of),
        }
    }

    pub(super) fn restore(self, d: usize) -> Result<Inputs> {
        require_sensors(&Vec::from_iter(self.counters.iter().map(|counter| counter.sensor)), d)?;
        Ok(Inputs {
            rows: saved::count(self.rows)?,
            counters: self.counters.into_iter().map(CounterV1::restore).collect::<Result<_>>()?,
            season: self.season.map(|season| season.restore(d)).transpose()?,
        })
    }
}

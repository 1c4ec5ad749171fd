//! A plot's axis, at any magnitude or over dates.

use jiff::{Timestamp, civil::Date, tz::TimeZone};

#[derive(Clone, Debug, Default)]
pub struct Axis {
    pub label: String,
    /// Values that it must reach beside the points, such as 0.
    pub covers: Vec<f64>,
    /// Ticks in place of round numbers.
    pub ticks: Option<Vec<(f64, String)>>,
    /// Whether values are the days since 1970 began.
    pub dates: bool,
}

impl From<&str> for Axis {
    fn from(label: &str) -> Self {
        Self { label: label.to_owned(), ..Self::default() }
    }
}

pub struct Scale {
    low: f64,
    high: f64,
    pub ticks: Vec<(f64, String)>,
}

impl Scale {
    /// How far along the axis a value lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }
}

/// The multiples in a range of the first of these steps that has at most `most` of them there.
fn multiples(low: f64, high: f64, steps: &[f64], most: f64) -> impl Iterator<Item = f64> + use<> {
    let unit = 10f64.powf(((high - low) / most).log10().floor());
    let round = [1.0, 2.0, 5.0, 10.0].map(|step| step * unit);
    let step = steps
        .iter()
        .chain(&round)
        .copied()
        .find(|step| high - low <= most * step)
        .unwrap_or(round[3]);
    (0..)
        .map(move |i| ((low / step).ceil() + f64::from(i)) * step)
        .take(12)
        .filter(move |&x| x <= high)
}

/// Each has as many digits as tell it from its neighbours.
fn number_ticks(low: f64, high: f64) -> Vec<(f64, String)> {
    let size = low.abs().max(high.abs());
    let digits = (size / (high - low)).log10().max(0.0) as usize + 3;
    let tick = |value: f64| {
        let rounded = format!("{value:.digits$e}").parse().unwrap_or(value) + 0.0;
        (
            value,
            if rounded == 0.0 || (1e-3..1e6).contains(&size) {
                format!("{rounded}")
            } else {
                format!("{rounded:e}")
            },
        )
    };
    multiples(low, high, &[], if digits > 6 { 4.0 } else { 7.0 }).map(tick).collect()
}

fn date_ticks(low: f64, high: f64) -> Option<Vec<(f64, String)>> {
    const MONTH: f64 = 365.2425 / 12.0;
    let shown = |days: f64, form: &str| {
        Some((
            days,
            Timestamp::from_second((days * 86_400.0).round() as i64)
                .ok()?
                .strftime(form)
                .to_string(),
        ))
    };
    if high - low < 75.0 {
        let steps = [1.0 / 96.0, 1.0 / 24.0, 0.125, 0.25, 0.5, 1.0, 2.0, 7.0, 14.0, 21.0];
        let form = if high - low <= 2.5 { "%m-%d %H:%M" } else { "%Y-%m-%d" };
        return multiples(low, high, &steps, 5.0).map(|days| shown(days, form)).collect();
    }
    let first_of = |months: f64| {
        let (year, month) =
            (1970 + months.div_euclid(12.0) as i16, 1 + months.rem_euclid(12.0) as i8);
        let start =
            Date::new(year, month, 1).ok()?.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp();
        shown(start.as_second() as f64 / 86_400.0, if high - low > 1100.0 { "%Y" } else { "%Y-%m" })
    };
    let steps = [1.0, 2.0, 3.0, 6.0, 12.0, 24.0, 60.0, 120.0, 240.0, 600.0, 1200.0, 12_000.0];
    multiples(low / MONTH, high / MONTH, &steps, 6.0).map(first_of).collect()
}

impl Axis {
    pub fn scale(&self, values: impl Iterator<Item = f64>) -> Scale {
        let ends =
            values.chain(self.covers.iter().copied()).filter(|x| x.is_finite()).map(|x| (x, x));
        let (low, high) = ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
        let size = low.abs().max(high.abs());
        // It ends at a value that it was told to reach, and has a margin past a point.
        let margin = |end: f64| if self.covers.contains(&end) { 0.0 } else { 0.05 * (high - low) };
        let (low, high) = match high - low {
            _ if size < 1e-300 => (0.0, 1.0),
            span if span < 1e-12 * size => (low - size / 2.0, high + size / 2.0),
            _ => (low - margin(low), high + margin(high)),
        };
        let ticks = self
            .ticks
            .clone()
            .or_else(|| (self.dates && size < 1e6).then(|| date_ticks(low, high))?);
        Scale { low, high, ticks: ticks.unwrap_or_else(|| number_ticks(low, high)) }
    }
}

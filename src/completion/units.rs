//! Each column's centre, scale and bounds.

use super::input::{Entry, Lines};
use crate::centering::is_rounding;
use crate::error::Result;
use crate::linalg::binary_scale;
use crate::shards::Peers;

/// The way from a column's values to standard units, and back.
#[derive(Clone, Copy, Debug)]
pub(super) struct Unit {
    pub center: f64,
    /// 0 for a constant column.
    pub scale: f64,
    /// The ends of a bounded scale, or infinities.
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Units {
    pub columns: Vec<Unit>,
    /// Whether each column has its own.
    pub standardized: bool,
    /// The mean of the cells' weights.
    pub weight: f64,
}

/// Standard values past this are cut, so that squares times precisions stay in range.
const FARTHEST: f64 = 1e50;

impl Unit {
    pub fn bounded(&self, value: f64) -> f64 {
        value.clamp(self.low, self.high)
    }

    #[inline]
    pub fn standard(&self, entry: Entry, weight: f64) -> Entry {
        let factor = if self.scale > 0.0 { self.scale.recip() } else { 0.0 };
        Entry {
            place: entry.place,
            value: ((entry.value - self.center) * factor).clamp(-FARTHEST, FARTHEST),
            weight: entry.weight / weight,
            bar: (entry.bar * factor * factor).min(FARTHEST * FARTHEST),
        }
    }
}

/// What is known of the values of a column, or of all.
#[derive(Clone, Copy, Default)]
struct Summary {
    count: f64,
    center: f64,
    scale: f64,
    low: f64,
    high: f64,
    /// How many values lie at either end.
    ties: [f64; 2],
}

/// How cells count toward a centre and a scale.
#[derive(Clone, Copy)]
pub(super) struct Survey<'a> {
    pub lines: &'a Lines,
    /// How many rows the matrix has beside those.
    pub other_rows: usize,
    pub robust: bool,
    pub peers: Peers<'a>,
}

impl Survey<'_> {
    /// The units of so many columns. Unless told, it standardises tables whose columns are long
    /// enough to measure, and whatever plainly has mixed units.
    pub fn units(self, columns: usize, standardize: Option<bool>, is_table: bool) -> Result<Units> {
        let (own, all) = (self.summaries(columns, |j| j as usize)?, self.summaries(1, |_| 0)?[0]);
        let lines = self.lines;
        let weight =
            lines.weights.as_ref().map_or(lines.values.len() as f64, |all| all.iter().sum());
        let [weight, rows] = self.peers.totals([weight, (lines.len() + self.other_rows) as f64])?;
        let standardized =
            standardize.unwrap_or_else(|| (is_table && are_long(&own, rows)) || are_mixed(&own));
        let mut common = all.unit(rows);
        if all.count < FEWEST && common.scale == 0.0 {
            common.scale = if all.center == 0.0 { 1.0 } else { all.center.abs() };
        }
        let unit = |own: &Summary| match own.unit(rows) {
            _ if !standardized || own.count == 0.0 => common,
            unit if unit.scale == 0.0 && own.count < FEWEST => Unit { scale: common.scale, ..unit },
            unit => unit,
        };
        Ok(Units {
            columns: own.iter().map(unit).collect(),
            standardized,
            weight: weight / all.count,
        })
    }

    fn summaries(self, count: usize, group: impl Fn(u32) -> usize) -> Result<Vec<Summary>> {
        /// The robust centre and scale are those of the values within so many scales.
        const TRIM: f64 = 3.0;
        const MOST_PASSES: usize = 40;
        let (lines, mut ends) = (self.lines, vec![[f64::MIN; 2]; count]);
        for (&j, &value) in lines.places.iter().zip(&lines.values) {
            let ends = &mut ends[group(j)];
            *ends = [ends[0].max(-value), ends[1].max(value)];
        }
        self.peers.largest_each(ends.as_flattened_mut())?;
        let start = |&[low, high]: &[f64; 2]| {
            let (low, high) = if high < -low { (0.0, 0.0) } else { (-low, high) };
            Summary {
                center: (low + high) / 2.0,
                scale: high - low,
                low,
                high,
                ..Summary::default()
            }
        };
        let mut all: Vec<Summary> = ends.iter().map(start).collect();
        let reweighs = self.robust || lines.bars.is_some();
        for _ in 0..if reweighs { MOST_PASSES } else { 1 } {
            let factors: Vec<f64> = all.iter().map(|own| binary_scale(own.scale).recip()).collect();
            let mut sums = vec![[0.0; 6]; count];
            for entry in (0..lines.values.len()).map(|cell| lines.entry(cell)) {
                let j = group(entry.place);
                let (own, factor) = (&all[j], factors[j]);
                let mut weight = entry.weight;
                if entry.bar > 0.0 && own.scale > 0.0 {
                    weight /= 1.0 + (entry.bar / own.scale / own.scale).min(FARTHEST);
                }
                if self.robust && (entry.value - own.center).abs() > TRIM * own.scale {
                    weight = 0.0;
                }
                let (z, at) =
                    ((entry.value - own.center) * factor, |end: f64| f64::from(entry.value == end));
                let terms = [weight, weight * z, weight * z * z, 1.0, at(own.low), at(own.high)];
                sums[j].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            }
            self.peers.sum(&mut [sums.as_flattened_mut()])?;
            let mut settled = true;
            for ((own, factor), [weight, sum, square, count, low, high]) in
                all.iter_mut().zip(factors).zip(sums)
            {
                (own.count, own.ties) = (count, [low, high]);
                let variance = square / weight - (sum / weight).powi(2);
                // Trimming may leave only the commonest value, which has no scale.
                if variance > 1e-12 * square / weight {
                    let scale = variance.sqrt() / factor;
                    settled &= scale > 0.9 * own.scale;
                    (own.center, own.scale) = (own.center + sum / weight / factor, scale);
                } else if weight > 0.0 && sum != 0.0 {
                    // The spread is lost in the rounding of a centre that a wild value drew away.
                    own.center += sum / weight / factor;
                    settled = false;
                }
            }
            if settled {
                break;
            }
        }
        Ok(all)
    }
}

/// Fewer equal values than this are a coincidence.
const FEWEST: f64 = 3.0;

impl Summary {
    /// The scale, or 0 for a column that is constant but for rounding.
    fn true_scale(&self) -> f64 {
        if is_rounding(self.scale, self.center) { 0.0 } else { self.scale }
    }

    /// An end is a bound if values pile up at it. So is 0, if none is negative in a column that 70% of
    /// these rows have. One that few have may be seen only when it is high.
    fn unit(&self, rows: f64) -> Unit {
        const PILE: f64 = 0.01;
        const MANY: f64 = 20.0;
        let floor = if self.low >= 0.0 && self.count >= MANY.max(0.7 * rows) {
            0.0
        } else {
            f64::NEG_INFINITY
        };
        let end = |ties: f64, end: f64, none: f64| {
            if ties >= FEWEST.max(PILE * self.count) { end } else { none }
        };
        Unit {
            center: self.center,
            scale: self.true_scale(),
            low: end(self.ties[0], self.low, floor),
            high: end(self.ties[1], self.high, f64::INFINITY),
        }
    }
}

/// Whether most columns have enough cells to give their own scale, or all that they could have.
fn are_long(columns: &[Summary], rows: f64) -> bool {
    const ENOUGH: f64 = 30.0;
    let with = |least: f64| columns.iter().filter(|own| own.count >= least).count();
    4 * with(ENOUGH.min(rows / 3.0)) >= 3 * with(1.0)
}

/// Whether the columns' scales or centres lie too far apart for one unit.
fn are_mixed(columns: &[Summary]) -> bool {
    /// The standard deviation of the scales' logarithms, and the centres' in typical scales.
    const OF_SCALES: f64 = 0.6;
    const OF_CENTERS: f64 = 5.0;
    /// Shorter columns measure their scale too roughly.
    const LEAST: f64 = 8.0;
    let long = || columns.iter().filter(|own| own.count >= LEAST && own.true_scale() > 0.0);
    let logarithms: ndarray::Array1<f64> = long().map(|own| own.scale.ln()).collect();
    let Some(typical) = logarithms.mean().map(f64::exp) else { return false };
    let centers: ndarray::Array1<f64> = long().map(|own| own.center / typical).collect();
    // One column may differ among hundreds that agree.
    let strays = long()
        .any(|own| own.count >= 4.0 * LEAST && !(0.05..20.0).contains(&(own.scale / typical)));
    strays || logarithms.std(0.0) > OF_SCALES || centers.std(0.0) > OF_CENTERS
}

impl Units {
    pub fn standard(&self, entry: Entry) -> Entry {
        self.columns[entry.place as usize].standard(entry, self.weight)
    }

    pub fn apply(&self, lines: &mut Lines) {
        for cell in 0..lines.values.len() {
            let entry = self.standard(lines.entry(cell));
            lines.values[cell] = entry.value;
            lines.weights.iter_mut().for_each(|weights| weights[cell] = entry.weight);
            lines.bars.iter_mut().for_each(|bars| bars[cell] = entry.bar);
        }
    }
}

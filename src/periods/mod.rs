//! The periods that some series share: the lines that stand out of their pooled spectrum.
//!
//! | file | job |
//! |---|---|
//! | `grid` | uneven times become whole steps |
//! | `spectrum` | each series is whitened, and their periodograms are added |
//! | `lines` | the peaks that the smooth background cannot explain |
//! | `comb` | a period whose harmonics stand out only together |
//! | `phases` | a customary period in a few short series |
//! | this one | harmonics are folded into their fundamentals |

mod comb;
mod grid;
mod lines;
mod phases;
mod spectrum;
#[cfg(test)]
mod tests;

use lines::{FINEST, Line};
use spectrum::Spectrum;

/// Times, in any order, and a value for each. A pair that is not finite is left out.
pub(crate) type Series<'a> = (&'a [f64], &'a [f64]);

/// The most periods that are offered.
const MOST: usize = 3;
/// A cycle inside another repeats at least this often in it, as a day does in a working week.
const FEWEST_REPEATS: f64 = 5.0;
/// It also has this many times the power of the harmonics around it. A daily cycle that stops for the
/// weekend has 8 times.
const APART: f64 = 4.0;
/// A line further up may be some harmonic by chance, and so says nothing of the fundamental.
const SURE_HARMONIC: f64 = 7.0;
/// Real cycles keep time only to this share, however many of them there are.
const UNEVEN: f64 = 0.003;
/// The steps in a day, a week or a year, at the paces at which people keep records. A few cycles
/// cannot tell 1440 from 1437, and the first is far more likely.
pub(crate) const CUSTOMARY: [f64; 17] = [
    4.0, 7.0, 12.0, 24.0, 48.0, 52.0, 96.0, 144.0, 168.0, 288.0, 336.0, 365.25, 672.0, 1008.0,
    1440.0, 2016.0, 10080.0,
];

/// The few fundamental periods that the series support, strongest first, in the unit of their times.
///
/// Each is spanned at least twice by some series, and is a whole number of the usual steps where
/// that fits. A cycle inside another, as a day in a week, is given too. Scales and trends do not matter.
/// These are candidates: keep one only if it forecasts better. O(n log n) for series of n rows.
pub(crate) fn candidates(series: &[Series<'_>]) -> Vec<f64> {
    let series: Vec<_> = series.iter().map(grid::in_order).collect();
    let Some(step) = grid::usual_step(&series) else { return Vec::new() };
    let stretches = series.iter().flat_map(|points| grid::stretches(points, step));
    let Some(spectrum) = Spectrum::of(stretches) else { return Vec::new() };
    let mut cycles = fold(&lines::of(&spectrum), &spectrum);
    cycles.sort_by(|a, b| b.strength.total_cmp(&a.strength));
    let mut periods: Vec<f64> = Vec::new();
    for steps in cycles.iter().map(Cycle::period) {
        let is_new = periods.iter().all(|known| !are_alike(steps * step, *known));
        if 2.0 * steps <= spectrum.longest && is_new {
            periods.push(steps * step);
        }
    }
    periods.truncate(MOST);
    periods
}

/// The same for series that people have kept, which may be few and short. There a customary period is tested
/// by itself. It stands in for a line that is near it, or at a small multiple of it.
pub(crate) fn seasons(series: &[Series<'_>]) -> Vec<f64> {
    /// With more rows than this, the spectrum misses nothing that the test would find.
    const FEW_ROWS: usize = 1000;
    let mut periods = candidates(series);
    if series.iter().map(|own| own.0.len()).sum::<usize>() > FEW_ROWS {
        return periods;
    }
    let series: Vec<_> = series.iter().map(grid::in_order).collect();
    let Some(step) = grid::usual_step(&series) else { return periods };
    if let Some(steps) =
        phases::best(series.iter().flat_map(|points| grid::stretches(points, step)))
    {
        let own = steps * step;
        let is_replaced =
            |period: &f64| [1.0, 2.0, 3.0].iter().any(|times| are_alike(*period, times * own));
        let place = periods.iter().position(is_replaced).unwrap_or(periods.len());
        periods.retain(|period| !is_replaced(period));
        periods.insert(place, own);
    }
    periods
}

/// Whether two periods are too close to be two.
pub(crate) fn are_alike(a: f64, b: f64) -> bool {
    (a / b - 1.0).abs() < 10.0 * UNEVEN
}

/// A fundamental and the harmonics found so far. Frequencies are in cycles a step.
struct Cycle {
    frequency: f64,
    /// How far off the frequency may be.
    doubt: f64,
    strength: f64,
    /// The height of its strongest harmonic past the second.
    overtone: f64,
}

impl Cycle {
    /// Which harmonic of this frequency over `parts` a line is, if any.
    fn harmonic(&self, line: &Line, parts: f64) -> Option<f64> {
        let multiple = (parts * line.frequency / self.frequency).round() / parts;
        let miss = (line.frequency - multiple * self.frequency).abs();
        let doubt = line.doubt + multiple * self.doubt + UNEVEN * line.frequency;
        (multiple > 0.0 && miss <= doubt.min(self.frequency / parts / 4.0))
            .then_some((multiple * parts).round())
    }

    /// A high harmonic fixes the frequency more finely than the fundamental does.
    fn take(&mut self, line: &Line, harmonic: f64) {
        if line.doubt / harmonic < self.doubt && harmonic <= SURE_HARMONIC {
            (self.frequency, self.doubt) = (line.frequency / harmonic, line.doubt / harmonic);
        }
        self.strength += line.height;
        if harmonic > 2.0 {
            self.overtone = self.overtone.max(line.height);
        }
    }

    /// Whether a harmonic is rather a cycle of its own inside this one.
    fn holds(&self, line: &Line, harmonic: f64, spectrum: &Spectrum) -> bool {
        let beside = |by: f64| spectrum.at(line.frequency + by * self.frequency);
        harmonic >= FEWEST_REPEATS
            && line.frequency < 0.3
            && line.height > self.overtone
            && [-2.0, -1.0, 1.0, 2.0].iter().all(|&by| line.power > APART * beside(by))
    }

    /// In steps.
    fn period(&self) -> f64 {
        let exact = self.frequency.recip();
        let miss = |period: f64| (period.recip() - self.frequency).abs() - self.doubt;
        let near = |&period: &f64| miss(period) <= UNEVEN / period && are_alike(period, exact);
        let customary = CUSTOMARY.into_iter().find(near);
        customary.unwrap_or(if miss(exact.round()) <= 0.0 { exact.round() } else { exact })
    }
}

/// From lines in the order of their frequencies.
fn fold(lines: &[Line], spectrum: &Spectrum) -> Vec<Cycle> {
    let whole = |(period, strength): (f64, f64)| {
        let doubt = FINEST / spectrum.typical / FEWEST_REPEATS;
        Cycle { frequency: period.recip(), doubt, strength, overtone: 0.0 }
    };
    let mut cycles = Vec::from_iter(comb::best(spectrum).map(whole));
    for line in lines {
        // The fundamental itself may be too weak to show: lines at 2 f and 3 f mean f.
        cycles.sort_by(|a, b| b.frequency.total_cmp(&a.frequency));
        let home = [1.0, 2.0, 3.0].into_iter().find_map(|parts| {
            cycles.iter().enumerate().find_map(|(i, cycle)| {
                let harmonic = cycle.harmonic(line, parts)?;
                let spanned = cycle.frequency / parts * spectrum.longest >= 2.0;
                (parts == 1.0 || (spanned && harmonic <= SURE_HARMONIC))
                    .then_some((i, parts, harmonic))
            })
        });
        if let Some((i, parts, harmonic)) = home {
            cycles[i].frequency /= parts;
            cycles[i].doubt /= parts;
            if !cycles[i].holds(line, harmonic, spectrum) {
                cycles[i].take(line, harmonic);
                continue;
            }
        }
        let Line { frequency, doubt, height, .. } = *line;
        cycles.push(Cycle { frequency, doubt, strength: height, overtone: 0.0 });
    }
    cycles
}

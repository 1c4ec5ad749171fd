//! The peaks of a spectrum that its smooth background cannot explain.
//!
//! A *bin* is one cycle over a typical stretch. Powers a bin apart are nearly independent.

use std::ops::Range;

use super::spectrum::Spectrum;

/// About the chance of a false line between one frequency and e times it.
const CHANCE: f64 = 0.002;
/// The bins of the lowest band. Each later one is as wide as all before it.
const FIRST_BAND: f64 = 10.0;
/// Among hundreds of series chance hardly moves the power, and the background's own error is larger.
const LEAST_HEIGHT: f64 = 2.0;
/// The tallest lines that are looked at. A sawtooth has hundreds.
const MOST_LINES: usize = 64;
/// However tall a line is, real cycles are too uneven to place it more finely than this, in bins.
pub(super) const FINEST: f64 = 0.1;

#[derive(Clone, Copy)]
pub(super) struct Line {
    /// In cycles a step.
    pub frequency: f64,
    /// How far off that may be.
    pub doubt: f64,
    pub power: f64,
    /// Its power over the background's.
    pub height: f64,
}

/// In the order of their frequencies.
pub(super) fn of(spectrum: &Spectrum) -> Vec<Line> {
    let (power, spacing, n) = (&spectrum.power, spectrum.spacing(), spectrum.typical);
    let bands = bands(spectrum);
    let background = background(power, &bands);
    let heights: Vec<f64> =
        power.iter().zip(background).map(|(power, usual)| power / usual).collect();
    let everywhere = scatter(&heights[bands[0].start..]);

    let mut peaks = Vec::new();
    for band in bands {
        // Series that move together count as one, and may do so at some frequencies only.
        let scatter = scatter(&heights[band.clone()]).max(everywhere);
        let series = (3.0 * scatter).powi(-2).clamp(1.0, spectrum.stretches);
        let bins = band.len() as f64 * spacing * n;
        for k in band {
            // The spectrum is mirrored at its end.
            let (before, after) = (power[k - 1], *power.get(k + 1).unwrap_or(&power[k - 1]));
            let cycles = k as f64 * spacing * spectrum.longest;
            if power[k] > before && power[k] >= after && heights[k] > needed(cycles, series, bins) {
                let [a, b, c] = [before, power[k], after].map(f64::sqrt);
                peaks.push(Line {
                    frequency: (k as f64 + 0.5 * (a - c) / (a - 2.0 * b + c)) * spacing,
                    // Three standard errors of a sinusoid's frequency (Rife and Boorstyn).
                    doubt: (1.2 / (heights[k] * series.sqrt()).sqrt()).max(FINEST) / n,
                    power: power[k],
                    height: heights[k],
                });
            }
        }
    }
    peaks.sort_by(|a, b| b.power.total_cmp(&a.power));
    let mut lines: Vec<Line> = Vec::new();
    for peak in peaks {
        // A line has side lobes, and more of them if its size changes from cycle to cycle.
        let leak =
            |line: &Line| line.power * (1.5 / (n * (line.frequency - peak.frequency))).powi(2);
        if lines.len() < MOST_LINES && lines.iter().all(|line| peak.power > leak(line)) {
            lines.push(peak);
        }
    }
    lines.sort_by(|a, b| a.frequency.total_cmp(&b.frequency));
    lines
}

/// Ranges of the spectrum's entries, from one cycle over the longest stretch on.
fn bands(spectrum: &Spectrum) -> Vec<Range<usize>> {
    let (count, spacing) = (spectrum.power.len(), spectrum.spacing());
    let mut start = (spectrum.longest * spacing).recip() as usize;
    let mut end = (FIRST_BAND / (spectrum.typical * spacing)) as usize;
    let mut bands = Vec::new();
    while 3 * end <= 2 * count {
        bands.push(start..end);
        (start, end) = (end, 2 * end);
    }
    bands.push(start..count);
    bands
}

fn median(values: &[f64]) -> f64 {
    *values.to_vec().select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

/// Power laws through the bands' medians. Below the first it may go on rising, as a walk's does.
fn background(power: &[f64], bands: &[Range<usize>]) -> Vec<f64> {
    let knot = |band: &Range<usize>| {
        let level = median(&power[band.clone()]).max(f64::MIN_POSITIVE);
        (((band.start + band.end) as f64 / 2.0).ln(), level.ln())
    };
    let knots: Vec<(f64, f64)> = bands.iter().map(knot).collect();
    let at = |k: usize| {
        let x = (k.max(1) as f64).ln();
        let above = knots.partition_point(|knot| knot.0 < x).max(1).min(knots.len() - 1);
        let ((x0, y0), (x1, y1)) = (knots[above.saturating_sub(1)], knots[above]);
        let line = if above == 0 { y0 } else { y0 + (y1 - y0) * (x - x0) / (x1 - x0) };
        match x {
            _ if x < x0 => line.max(y0),
            _ if x > x1 => line.max(y1),
            _ => line,
        }
    };
    (0..power.len()).map(|k| at(k).exp()).collect()
}

/// The standard deviation of the heights' cube roots, from those below 1, where no line is. For a
/// sum of m independent periodograms it is 1 / (3 sqrt(m)) (Wilson and Hilferty).
fn scatter(heights: &[f64]) -> f64 {
    let below = || heights.iter().filter(|&&height| height < 1.0);
    (below().map(|height| (1.0 - height.cbrt()).powi(2)).sum::<f64>()
        / below().count().max(1) as f64)
        .sqrt()
}

/// The height that chance seldom gives, at this many cycles over the longest stretch, to a sum of so
/// many independent series, over a median of so many bins.
fn needed(cycles: f64, series: f64, bins: f64) -> f64 {
    let rarity = (cycles / CHANCE).ln();
    // A median of b bins is about as sure as a mean of b / 2.
    let rarity = bins / 2.0 * (rarity / (bins / 2.0)).exp_m1();
    let variance = (9.0 * series).recip();
    let deviate = (2.0 * rarity - (4.0 * std::f64::consts::PI * rarity).ln()).sqrt();
    (1.0 + deviate * variance.sqrt() / (1.0 - variance)).powi(3).max(LEAST_HEIGHT)
}

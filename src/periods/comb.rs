//! A whole period whose harmonics stand out together, though none does alone.
//!
//! Over two or three cycles the harmonics fill the spectrum, and leave no background to measure a line
//! against. So each is compared with the troughs halfway to its neighbours.

use std::f64::consts::PI;

use super::spectrum::Spectrum;

/// Shorter periods have too few harmonics, and longer ones too seldom have sharp ones.
const PERIODS: std::ops::RangeInclusive<usize> = 6..=60;
const MOST_HARMONICS: usize = 12;
/// Over more cycles than this, the lines stand clear of each other.
const MOST_CYCLES: f64 = 10.0;
/// The standard errors by which the harmonics must pass the troughs, were those errors known.
const CLEARLY: f64 = 3.4;

/// The period in steps, and the sum of its harmonics' heights.
pub(super) fn best(spectrum: &Spectrum) -> Option<(f64, f64)> {
    let few =
        |period: &f64| (spectrum.typical / MOST_CYCLES..=spectrum.longest / 2.0).contains(period);
    let spanned = PERIODS.map(|period| period as f64).filter(few);
    let passing = spanned.filter_map(|period| Some((period, contrasts(spectrum, period)?)));
    let total = |contrasts: &[f64]| contrasts.iter().sum::<f64>();
    let (period, contrasts) = passing.max_by(|a, b| total(&a.1).total_cmp(&total(&b.1)))?;
    Some((period, contrasts.iter().map(|contrast| contrast.exp()).sum()))
}

/// The logarithm of each harmonic's power over its troughs', if together they are more than chance.
fn contrasts(spectrum: &Spectrum, period: f64) -> Option<Vec<f64>> {
    let count = (period as usize / 2).min(MOST_HARMONICS);
    let level = |harmonic: f64| spectrum.at((harmonic / period).min(1.0 - harmonic / period)).ln();
    // The first trough is among the trends, so the fundamental has only the second.
    let troughs: Vec<f64> = (0..=count).map(|h| level(h.max(1) as f64 + 0.5)).collect();
    let contrasts: Vec<f64> =
        (1..=count).map(|h| level(h as f64) - (troughs[h - 1] + troughs[h]) / 2.0).collect();
    let mean = contrasts.iter().sum::<f64>() / count as f64;

    // The variance of a logarithm is known for one series, and for many lies between two bounds.
    let (one, freedom) = (PI * PI / 6.0, count as f64 - 2.0);
    let rough = troughs[1..count].windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum::<f64>();
    let widened = rough / (2.0 * freedom) * (1.0 + 4.0 / freedom).powi(2);
    let variance = widened.clamp(one / spectrum.stretches, one);
    // Twice the true period has every other harmonic in a trough.
    let strong = contrasts.iter().filter(|&&contrast| contrast > mean / 4.0).count();
    let clear = mean > CLEARLY * (2.0 * variance / count as f64).sqrt();
    (clear && 4 * strong > 3 * count).then_some(contrasts)
}

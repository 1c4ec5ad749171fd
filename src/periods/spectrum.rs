//! The pooled periodogram of whitened series.

use std::collections::BTreeMap;
use std::f64::consts::{PI, TAU};

/// A shorter stretch has too few frequencies to show a line among them.
const SHORTEST: usize = 8;
/// The share of a stretch that fades in, and out, so that its ends leak no power.
const TAPER: f64 = 0.1;
/// What is left of a series below this share of its size is rounding.
const ROUNDING: f64 = 1e-11;

pub(super) struct Spectrum {
    /// At even frequencies from 0 to half a cycle a step. Each row of each series adds about 1.
    pub power: Vec<f64>,
    /// The steps of the longest stretch, and of the one that a typical row is in.
    pub longest: f64,
    pub typical: f64,
    pub stretches: f64,
}

impl Spectrum {
    /// `None` if no stretch is long enough and varies.
    pub(super) fn of(stretches: impl Iterator<Item = Vec<f64>>) -> Option<Self> {
        let mut by_size: BTreeMap<usize, Vec<Vec<f64>>> = BTreeMap::new();
        for stretch in stretches.filter_map(whitened) {
            // Padding puts a few frequencies on each peak.
            by_size.entry((2 * stretch.len()).next_power_of_two()).or_default().push(stretch);
        }
        let lengths = || by_size.values().flatten().map(|stretch| stretch.len() as f64 + 1.0);
        let mut power = vec![0.0; by_size.last_key_value()?.0 / 2 + 1];
        let spacing = 0.5 / (power.len() - 1) as f64;
        for (&size, stretches) in &by_size {
            let part = summed_power(stretches, size);
            for (k, power) in power.iter_mut().enumerate() {
                *power += between(&part, k as f64 * spacing);
            }
        }
        Some(Self {
            power,
            longest: lengths().fold(0.0, f64::max),
            typical: lengths().map(|n| n * n).sum::<f64>() / lengths().sum::<f64>(),
            stretches: lengths().count() as f64,
        })
    }

    /// The cycles a step between two entries of `power`.
    pub(super) fn spacing(&self) -> f64 {
        0.5 / (self.power.len() - 1) as f64
    }

    /// The power at a frequency, or 0 past the last.
    pub(super) fn at(&self, frequency: f64) -> f64 {
        if frequency > 0.5 { 0.0 } else { between(&self.power, frequency) }
    }
}

fn between(power: &[f64], frequency: f64) -> f64 {
    let place = 2.0 * frequency * (power.len() - 1) as f64;
    let below = (place as usize).min(power.len() - 2);
    power[below] + (power[below + 1] - power[below]) * (place - below as f64)
}

/// A stretch without its glitches, its trend, or what each value keeps of the last; tapered, and with a
/// sum of squares of its length. Series of any scale and persistence then have an equal say.
pub(super) fn whitened(mut values: Vec<f64>) -> Option<Vec<f64>> {
    if values.len() < SHORTEST {
        return None;
    }
    let (n, mut sorted) = (values.len(), values.clone());
    let [low, high] = [n / 100, n - 1 - n / 100]
        .map(|place| *sorted.select_nth_unstable_by(place, f64::total_cmp).1);
    let size = low.abs().max(high.abs());
    if !size.is_normal() {
        return None;
    }
    let (low, high) = (low / size, high / size);
    values.iter_mut().for_each(|x| *x = (*x / size).clamp(low - (high - low), high + (high - low)));

    let time = |i: usize| i as f64 - (n - 1) as f64 / 2.0;
    let mean = values.iter().sum::<f64>() / n as f64;
    let slope = values.iter().enumerate().map(|(i, x)| time(i) * (x - mean)).sum::<f64>() * 12.0
        / ((n as f64).powi(3) - n as f64);
    values.iter_mut().enumerate().for_each(|(i, x)| *x -= mean + slope * time(i));

    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let kept = (dot(&values, &values[1..]) / dot(&values, &values)).max(0.0);
    let mut news: Vec<f64> = values.windows(2).map(|pair| pair[1] - kept * pair[0]).collect();
    let fading = (TAPER * n as f64) as usize;
    for i in 0..fading {
        let share = 0.5 - 0.5 * (PI * (i as f64 + 0.5) / fading as f64).cos();
        news[i] *= share;
        news[n - 2 - i] *= share;
    }
    let spread = (dot(&news, &news) / n as f64).sqrt();
    (spread > ROUNDING).then(|| news.iter().map(|x| x / spread).collect())
}

/// The sum of the stretches' periodograms. Two at a time are the real and imaginary parts of one
/// transform Z, and their powers add up to the mean of |Z(f)|^2 and |Z(-f)|^2.
fn summed_power(stretches: &[Vec<f64>], size: usize) -> Vec<f64> {
    let (sines, cosines): (Vec<f64>, Vec<f64>) =
        (0..size / 2).map(|k| (-TAU * k as f64 / size as f64).sin_cos()).unzip();
    let mut squares = vec![0.0; size];
    for pair in stretches.chunks(2) {
        let [mut real, mut imaginary] = [0, 1].map(|i| pair.get(i).cloned().unwrap_or_default());
        real.resize(size, 0.0);
        imaginary.resize(size, 0.0);
        transform(&mut real, &mut imaginary, &cosines, &sines);
        for ((sum, a), b) in squares.iter_mut().zip(real).zip(imaginary) {
            *sum += a * a + b * b;
        }
    }
    let at = |k: usize| squares[(k % size).reverse_bits() >> (usize::BITS - size.ilog2())];
    (0..=size / 2).map(|k| (at(k) + at(size - k)) / 2.0).collect()
}

/// Fourier's transform by halving, in place. Frequency k ends at the place with k's bits reversed.
fn transform(real: &mut [f64], imaginary: &mut [f64], cosines: &[f64], sines: &[f64]) {
    let size = real.len();
    for half in (0..size.ilog2()).rev().map(|bits| 1 << bits) {
        let stride = size / (2 * half);
        for (x, y) in real.chunks_exact_mut(2 * half).zip(imaginary.chunks_exact_mut(2 * half)) {
            let ((a, c), (b, d)) = (x.split_at_mut(half), y.split_at_mut(half));
            for i in 0..half {
                let (x, y) = (a[i] - c[i], b[i] - d[i]);
                let (cosine, sine) = (cosines[i * stride], sines[i * stride]);
                (a[i], b[i]) = (a[i] + c[i], b[i] + d[i]);
                (c[i], d[i]) = (x * cosine - y * sine, x * sine + y * cosine);
            }
        }
    }
}

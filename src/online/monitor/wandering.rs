//! Whether a sensor's trusted readings show that it has a level to come back to.
//!
//! A regression on a random walk always finds a slight pull towards the walk's mean, and relations
//! to other walks. Both are chance, and err more the further the walk goes, until every row is an
//! alarm. So the burden of proof is on the fixed level.

use super::tuning::{ADRIFT, CLEARLY, DOUBT, FEW, FOLDS, PULL, SLOW, STILL, TREND, WEAK_PULL};

/// What a sensor's own readings say of its level, if it may have none.
#[derive(Clone, Copy, Debug)]
pub(super) struct Suspicion {
    /// The share of their variance that lies between the means of their folds.
    pub share: f64,
    /// The gain that a fixed level must show, for the sensor to keep it.
    needed: f64,
}

impl Suspicion {
    /// From readings in standard units. The low-rank form gives the benefit of a small doubt, since
    /// a factor that moves both kinds of sensor takes up two of its few.
    pub(super) fn of(readings: &[f64], is_dense: bool) -> Option<Self> {
        let (share, means) = (slow_share(readings), stretch_means(readings));
        let is_slow = means.iter().map(|mean| mean * mean).sum::<f64>() / means.len() as f64 > SLOW;
        let is_walk =
            (share > STILL && pull(readings) < PULL) || (is_slow && pull(&means) < WEAK_PULL);
        let needed = if share > TREND {
            f64::INFINITY
        } else if share > ADRIFT || is_walk {
            CLEARLY
        } else if is_slow && is_dense && readings.len() < FEW {
            // Only the forecasts can tell, and the fewer they are the plainer they must be.
            DOUBT / readings.len() as f64
        } else {
            return None;
        };
        Some(Self { share, needed })
    }

    /// Whether it stands, given the sensor's squared errors on held-out rows under a fixed level and
    /// under one that follows it. The gain is twice the logarithm of their likelihood ratio.
    pub(super) fn stands(&self, rows: usize, fixed: f64, followed: f64) -> bool {
        rows as f64 * (followed / fixed).ln() < self.needed
    }
}

fn slow_share(readings: &[f64]) -> f64 {
    let between = |fold: &[f64]| fold.iter().sum::<f64>().powi(2) / fold.len() as f64;
    readings.chunks(readings.len().div_ceil(FOLDS)).map(between).sum::<f64>()
        / readings.len() as f64
}

/// Noise on a walk looks like a pull, and these hardly show it.
fn stretch_means(readings: &[f64]) -> Vec<f64> {
    const STRETCHES: usize = 40;
    let stretches = readings.chunks(readings.len().div_ceil(STRETCHES));
    stretches.map(|stretch| stretch.iter().sum::<f64>() / stretch.len() as f64).collect()
}

/// By how many standard errors the steps lead back to the mean: Dickey and Fuller's statistic,
/// with its sign turned.
fn pull(readings: &[f64]) -> f64 {
    let (mut places, mut products, mut steps) = (0.0, 0.0, 0.0);
    for pair in readings.windows(2) {
        let (place, step) = (pair[0], pair[1] - pair[0]);
        places += place * place;
        products += place * step;
        steps += step * step;
    }
    -products * (readings.len() as f64 / (places * steps - products * products)).sqrt()
}

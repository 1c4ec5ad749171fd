//! A customary period whose phases differ, in rows too few for a spectrum to show it.
//!
//! Over a few cycles, a season's harmonics leave no background to measure them against. But few periods are
//! customary, and for a given one the analysis of variance is the sharpest test.

use super::CUSTOMARY;
use super::spectrum::whitened;

/// The standard deviations by which phases must differ. Noise reaches it about once in 300 for each period.
const CLEARLY: f64 = 2.7;

/// The one that shows most clearly, in steps.
pub(super) fn best(stretches: impl Iterator<Item = Vec<f64>>) -> Option<f64> {
    let stretches = Vec::from_iter(stretches.filter_map(whitened));
    let whole = CUSTOMARY.into_iter().filter(|period| period.fract() == 0.0);
    let scores = whole.map(|period| (period, score(&stretches, period as usize)));
    // A multiple has all that its part has, so it must show by a standard deviation more.
    let better = |old: (f64, f64), new: (f64, f64)| {
        if new.1 > old.1 + f64::from(new.0 % old.0 == 0.0) { new } else { old }
    };
    scores.filter(|of| of.1 > CLEARLY).reduce(better).map(|of| of.0)
}

/// Fisher's ratio for each stretch's own phases, as a standard normal score (Paulson). It is NaN if no
/// stretch spans the period twice.
fn score(stretches: &[Vec<f64>], period: usize) -> f64 {
    // The squares and the degrees of freedom, between the phases and within them.
    let (mut between, mut within) = ([0.0; 2], [0.0; 2]);
    for values in stretches.iter().filter(|values| values.len() >= 2 * period) {
        let explained = |own: &mut dyn Iterator<Item = &f64>| {
            let [count, sum] = own.fold([0.0; 2], |sums, x| [sums[0] + 1.0, sums[1] + x]);
            sum * sum / count
        };
        let of_phases: f64 =
            (0..period).map(|phase| explained(&mut values[phase..].iter().step_by(period))).sum();
        let all: f64 = values.iter().map(|x| x * x).sum();
        between = [
            between[0] + of_phases - explained(&mut values.iter()),
            between[1] + (period - 1) as f64,
        ];
        within = [
            within[0] + (all - of_phases).max(1e-12 * all),
            within[1] + (values.len() - period) as f64,
        ];
    }
    let ratio = (between[0] / between[1] / (within[0] / within[1])).cbrt();
    let [above, below] = [between[1], within[1]].map(|freedom| 2.0 / (9.0 * freedom));
    ((1.0 - below) * ratio - (1.0 - above)) / (above + below * ratio * ratio).sqrt()
}

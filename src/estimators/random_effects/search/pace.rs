//! How far the parameters move between rounds.
//!
//! Sites give the likelihood's gradient but not its curvature. Mostly they make it look sharper than
//! it is, so each climb stops short, and Nesterov's momentum makes up for that. With rare outcomes they
//! make it look flatter, and climbs swing from side to side. Then only a part of each is taken.

use ndarray::Array1;

use crate::estimators::random_effects::own::parameters::Parameters;

pub struct Pace {
    /// Where the last climb ended, and the way that it went.
    last: Option<(Parameters, Array1<f64>)>,
    /// How many climbs in a row have gone the same way.
    steady: f64,
    /// The part of a climb that is taken.
    pub part: f64,
}

/// The parameters in the units in which they are extrapolated.
fn flattened(parameters: &Parameters) -> Array1<f64> {
    let sds = parameters.spread.iter().map(|variance| variance.sqrt());
    parameters.mean.iter().chain(&parameters.factor).copied().chain(sds).collect()
}

/// `to`, moved on by `share` of the way that it came `from`.
fn extrapolated(from: &Parameters, to: &Parameters, share: f64) -> Parameters {
    let sds = to.spread.sqrt() * (1.0 + share) - from.spread.sqrt() * share;
    Parameters {
        mean: &to.mean * (1.0 + share) - &from.mean * share,
        factor: &to.factor * (1.0 + share) - &from.factor * share,
        spread: sds.mapv(|sd| sd.max(0.0).powi(2)),
        noise: to.noise,
    }
}

impl Pace {
    pub const FIRST: Self = Self { last: None, steady: 0.0, part: 1.0 };

    /// Where to refit the sites after a climb from `start` to `top`, and whether it swung back.
    pub fn next(&mut self, start: &Parameters, top: &Parameters) -> (Parameters, bool) {
        const LEAST_PART: f64 = 0.03;
        const RECOVERY: f64 = 1.3;
        /// A climb that took no step still moves by rounding, whose direction must decide nothing.
        const ROUNDING: f64 = 1e-11;
        let (mut way, from) = (flattened(top), flattened(start));
        way -= &from;
        way *= f64::from(way.dot(&way) > ROUNDING * ROUNDING * from.dot(&from));
        let Some((before, earlier_way)) = self.last.replace((top.clone(), way.clone())) else {
            return (top.clone(), false);
        };
        // A swing undoes more than half of the climb before it.
        let agreement = way.dot(&earlier_way);
        let has_swung = agreement < -0.5 * earlier_way.dot(&earlier_way);
        if has_swung {
            self.part = (self.part / 2.0).max(LEAST_PART);
        } else if agreement > 0.0 {
            self.part = (self.part * RECOVERY).min(1.0);
        }
        let goes_on = self.part == 1.0 && way.dot(&(flattened(top) - flattened(&before))) > 0.0;
        self.steady = if goes_on { self.steady + 1.0 } else { 0.0 };
        let next = match goes_on {
            true => extrapolated(&before, top, self.steady / (self.steady + 3.0)),
            false => extrapolated(start, top, self.part - 1.0),
        };
        (next, has_swung)
    }
}

//! The way back from a search that has run away.
//!
//! f has valleys that lead to infinity: V turns to a direction that some task's rows hardly show,
//! and that task's coordinates grow without end. Adding w (|U|^2 + |V|^2) closes them. The weight w
//! then falls to 0, and each search sets out where the last one ended.

use super::{Factors, LandscapeObjective, profile};
use crate::control::{Control, FitReport, Termination};
use crate::error::Result;
use crate::estimators::{Objective, Optimizer};
use crate::linalg::kernels;

struct Damped<'a> {
    objective: &'a LandscapeObjective<'a>,
    weight: f64,
}

impl Objective for Damped<'_> {
    fn dimension(&self) -> usize {
        self.objective.dimension()
    }

    fn evaluate(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let value = self.objective.evaluate(point, gradient)?;
        kernels::add_scaled(gradient, 2.0 * self.weight, point);
        Ok(value + self.weight * kernels::square(point))
    }
}

/// One search under this weight. It returns balanced factors, and reports their squared error.
pub(super) fn descend(
    objective: &LandscapeObjective<'_>,
    weight: f64,
    start: &[f64],
    optimizer: &Optimizer,
    control: &mut Control<'_>,
) -> Result<(Factors, FitReport)> {
    let minimum = match weight > 0.0 {
        true => optimizer.minimize_with(&Damped { objective, weight }, start, control)?,
        false => optimizer.minimize_with(objective, start, control)?,
    };
    // Balancing keeps U V' and zeroes the paper's penalty, which leaves the squared error.
    let balanced = objective.unpack(&minimum.point)?.balanced()?;
    let error = objective.value(&objective.pack(&balanced)?)?;
    Ok((balanced, FitReport { objective: error, ..minimum.report }))
}

/// Whether the slopes are far too large, and no exact fit calls for that.
pub(super) fn is_lost(
    objective: &LandscapeObjective<'_>,
    (factors, report): &(Factors, FitReport),
) -> bool {
    /// Of the error of predicting 0, which is about twice the number of tasks.
    const EXACT: f64 = 1e-8;
    report.objective > EXACT * objective.blocks.len() as f64
        && profile::has_run_away(objective, factors)
}

/// A bounded minimum of f. Where there is none, the least damped one that is bounded, as stalled.
pub(super) fn minimize(
    objective: &LandscapeObjective<'_>,
    start: &[f64],
    optimizer: &Optimizer,
    control: &mut Control<'_>,
) -> Result<(Factors, FitReport)> {
    /// A weight w takes w / 2 off each singular value of U V'. These are shares of a typical one.
    const WEIGHTS: [f64; 5] = [0.1, 0.02, 4e-3, 8e-4, 0.0];
    let typical = (objective.blocks.len() as f64 / objective.rank as f64).sqrt();
    let mut last = descend(objective, WEIGHTS[0] * typical, start, optimizer, control)?;
    for weight in &WEIGHTS[1..] {
        if control.is_cancelled() {
            break;
        }
        let mut next =
            descend(objective, weight * typical, &objective.pack(&last.0)?, optimizer, control)?;
        next.1.iterations += last.1.iterations;
        if is_lost(objective, &next) && !control.is_cancelled() {
            return Ok((
                last.0,
                FitReport {
                    objective: last.1.objective,
                    termination: Termination::Stalled,
                    ..next.1
                },
            ));
        }
        last = next;
    }
    Ok(last)
}

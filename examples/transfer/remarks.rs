//! What a user should know before relying on a fit.

use subspaces::estimators::{RandomEffectsFit, Score};
use subspaces::models::{Family, Tasks};

use crate::arguments::Arguments;
use crate::data::Data;
use crate::support::cli::{Result, remark};

/// Says so if levels were meant to drift, and do not.
pub fn on_drift(fit: &RandomEffectsFit, tasks: &Tasks, arguments: &Arguments) {
    if arguments.model.time.is_some() && !arguments.model.no_drift && fit.summary().drift.is_none()
    {
        remark(format!(
            "random-effects: drift was tried and left out of the fit to {} rows, since they did not support it",
            tasks.rows()
        ));
    }
}

/// Says which categories had too many levels to be features.
pub fn on_groupings(Data { tasks, file, .. }: &Data<'_>, arguments: &Arguments) {
    let Some((schema, file)) = tasks.schema().zip(file.as_ref()) else { return };
    let is_named = |name: &str| {
        arguments.model.factor.iter().any(|of| file.sheet.name(of).is_ok_and(|of| of == name))
    };
    for (name, levels) in schema.groupings().filter(|of| !is_named(of.0)) {
        remark(format!(
            "column {name:?} has {} levels, so it is a grouping, which only random-effects and reduced-rank use",
            levels.len()
        ));
    }
}

/// The coverage, if intervals missed twice the tenth of the rows that they may, and that is more
/// than three standard errors too many.
fn low_coverage(score: &Score) -> Option<f64> {
    let standard_error = (0.9 * 0.1 / score.rows as f64).sqrt();
    score.coverage90.filter(|&coverage| coverage < (0.9 - 3.0 * standard_error).min(0.8))
}

pub fn on_coverage<'a>(scores: impl Iterator<Item = (&'a str, &'a Score)>, arguments: &Arguments) {
    for (name, score) in scores {
        let Some(coverage) = low_coverage(score) else { continue };
        let advice = match arguments.model.time {
            Some(_) => "; the latest rows may break with their past",
            None => "",
        };
        remark(format!(
            "{name}: its 90% intervals held only {:.0}% of the {} scored rows, so do not rely on them{advice}",
            100.0 * coverage,
            score.rows
        ));
    }
}

pub fn on_outliers(fit: &RandomEffectsFit, data: &Data<'_>) -> Result<()> {
    let outliers = fit.outliers(&data.tasks)?;
    if let Some((worst, file)) = outliers.first().zip(data.file.as_ref()) {
        let advice = match fit.prior().family() {
            Family::Gaussian if fit.summary().drift.is_none() => {
                "check them, or use --family robust"
            }
            _ => "they count for little",
        };
        remark(format!(
            "{}: the target is {:.0} standard deviations from its task's fit; rows so far out: {}; {advice}",
            file.sheet.place(file.known[worst.row]),
            worst.residual.abs(),
            outliers.len(),
        ));
    }
    Ok(())
}

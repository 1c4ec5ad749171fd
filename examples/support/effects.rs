//! What the examples that fit random effects share: flags, remarks and the summary's table.

use std::path::Path;

use subspaces::Error;
use subspaces::control::FitReport;
use subspaces::estimators::{RandomEffectsFit, Spread, Warning};
use subspaces::models::Family;

use super::cli::{self, Result, number, remark, say};

/// `--family`.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    Gaussian,
    Binary,
    Count,
    Robust,
}

impl Kind {
    pub fn family(self) -> Family {
        match self {
            Self::Gaussian => Family::Gaussian,
            Self::Binary => Family::Binary,
            Self::Count => Family::Count,
            Self::Robust => Family::Robust,
        }
    }

    /// Refuses the flags that belong to another family.
    pub fn check(
        self,
        exposure: Option<&str>,
        trials: Option<&str>,
    ) -> std::result::Result<(), &'static str> {
        match (exposure, trials) {
            (Some(_), _) if self != Self::Count => Err("--exposure needs --family count"),
            (_, Some(_)) if self != Self::Binary => Err("--trials needs --family binary"),
            _ => Ok(()),
        }
    }
}

/// `--spread`.
#[derive(Clone, Copy, Debug, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
pub enum Form {
    None,
    Isotropic,
    Diagonal,
}

impl Form {
    pub fn spread(self) -> Spread {
        match self {
            Self::None => Spread::None,
            Self::Isotropic => Spread::Isotropic,
            Self::Diagonal => Spread::Diagonal,
        }
    }
}

/// The row and the cause, if the library's error is about one row.
pub fn bad_row(error: &Error) -> Option<(usize, String)> {
    let Error::Entry { what, row, value, allowed, .. } = error else { return None };
    Some((*row, format!("{what} must each be {allowed}, and this is {value}")))
}

pub fn remark_on_gaps(name: &str, gaps: usize, is_empty: bool, is_text: bool) {
    remark(match gaps {
        0 => return,
        _ if is_empty => {
            format!("column {name:?} is left out: it is empty in every row that has a target")
        }
        _ if is_text => {
            format!("column {name:?} has {gaps} missing cells, which count as one more level")
        }
        _ => format!(
            "column {name:?} has {gaps} missing cells, which get its mean and an effect of their own"
        ),
    });
}

pub fn say_if_unfinished(method: &str, report: &FitReport) {
    if !report.converged() {
        say(format!("{method}: {} after {} iterations", report.termination, report.iterations));
    }
}

/// The warnings that matter even to someone who has not asked for the summary.
pub fn remark_on_fit(method: &str, fit: &RandomEffectsFit, has_factor: bool) {
    if !fit.noise_at_floor() && !has_factor && fit.prior().family() == Family::Gaussian {
        return;
    }
    for warning in fit.summary().warnings {
        if matches!(
            warning,
            Warning::NoiseAtFloor | Warning::NoiseConfounded | Warning::Separation(_)
        ) {
            remark(format!("{method}: {warning}"));
        }
    }
}

/// Writes `--summary`, and prints the whole summary on stderr.
pub fn save_summary(path: &Path, fit: &RandomEffectsFit) -> Result<()> {
    let summary = fit.summary();
    let line = |term: &str, numbers: [Option<f64>; 3]| {
        [term.to_owned()].into_iter().chain(numbers.map(number)).collect()
    };
    let effects = summary
        .effects
        .iter()
        .map(|each| line(&each.name, [Some(each.mean), each.standard_error, each.task_sd]));
    let factor = summary.factor.iter().map(|each| line(&each.name, [None, None, Some(each.sd)]));
    // Where a family has no noise of its own, the row stays, so that the table keeps its shape.
    let noise =
        line("(noise)", [None, None, summary.noise_sd.or(summary.dispersion.map(f64::sqrt))]);
    cli::write_table(
        Some(path),
        "term,mean,se,sd".split(','),
        effects.chain(factor).chain([noise]),
    )?;
    say(summary.to_string());
    Ok(())
}

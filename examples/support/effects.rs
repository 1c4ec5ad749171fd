//! What the examples that fit random effects share: flags, remarks and the summary's table.

use std::path::Path;

use subspaces::Error;
use subspaces::estimators::{FactorSummary, RandomEffectsFit, Scale, Spread, Warning};
use subspaces::models::Family;

use super::cli::{self, Result, number, remark, say};

/// `--family`.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, serde::Serialize)]
pub enum Kind {
    Gaussian,
    Binary,
    Count,
    Robust,
    Ordinal,
}

impl Kind {
    pub fn family(self) -> Family {
        match self {
            Self::Gaussian => Family::Gaussian,
            Self::Binary => Family::Binary,
            Self::Count => Family::Count,
            Self::Robust => Family::Robust,
            Self::Ordinal => Family::Ordinal,
        }
    }
}

/// `--spread`.
#[derive(Clone, Copy, Debug, clap::ValueEnum, serde::Serialize)]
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

/// `--curves`.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, serde::Serialize)]
pub enum Curves {
    Auto,
    None,
}

/// `--scale`.
#[derive(Clone, Copy, Debug, clap::ValueEnum, serde::Serialize)]
pub enum Scaling {
    Auto,
    Plain,
    Root,
    Log,
}

impl Scaling {
    pub fn scale(self) -> Scale {
        match self {
            Self::Auto => Scale::Auto,
            Self::Plain => Scale::Plain,
            Self::Root => Scale::Root,
            Self::Log => Scale::Log,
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

/// The warnings that matter even to someone who has not asked for the summary.
pub fn remark_on_fit(method: &str, fit: &RandomEffectsFit) {
    let has_groupings = fit.prior().schema().is_some_and(|of| of.groupings().next().is_some());
    if !fit.noise_at_floor() && !has_groupings && fit.prior().family() == Family::Gaussian {
        return;
    }
    let summary = fit.summary();
    for grouping in summary.groupings.iter().filter(|grouping| grouping.is_nested) {
        let name = &grouping.name;
        remark(format!(
            "{method}: the levels of {name:?} have effects of their own in each task, as if nested"
        ));
    }
    for warning in summary.warnings {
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
    let line = |term: &str, numbers: &[Option<f64>]| -> Vec<String> {
        let cells = (0..5).map(|k| number(numbers.get(k).copied().flatten()));
        [term.to_owned()].into_iter().chain(cells).collect()
    };
    let spread = |term: &str, sd: Option<f64>| line(term, &[None, None, sd]);
    let mut lines = Vec::from_iter(summary.effects.iter().map(|of| {
        line(
            &of.name,
            &[Some(of.mean), of.standard_error, of.task_sd, of.degrees_of_freedom, of.p_value],
        )
    }));
    for (pair, &cut) in summary.values.windows(2).zip(&summary.cuts) {
        lines.push(line(&format!("(cut {}|{})", pair[0], pair[1]), &[Some(cut)]));
    }
    for FactorSummary { name, sd, slopes, is_nested, .. } in &summary.groupings {
        let is_twice = summary.groupings.iter().filter(|other| other.name == *name).count() > 1;
        let within = if *is_nested && is_twice { " (within tasks)" } else { "" };
        lines.push(spread(&format!("{name}{within}"), Some(*sd)));
        lines.extend(
            slopes.iter().map(|(column, sd)| spread(&format!("{name}:{column}"), Some(*sd))),
        );
    }
    // Where a family has no noise of its own, the row stays, so that the table keeps its shape.
    lines.push(spread("(noise)", summary.noise_sd.or(summary.dispersion.map(f64::sqrt))));
    cli::write_table(Some(path), "term,mean,se,sd,df,p".split(','), lines)?;
    say(summary.to_string());
    Ok(())
}

//! What the examples share: reading files, writing tables and plots, and choosing methods.

// Each example uses a part.
#![allow(dead_code)]

mod cells;
mod csv_file;
mod layout;
pub mod learners;
pub mod methods;
mod npy_file;
pub mod output;
pub mod plot;
pub mod sketches;
pub mod source;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use clap::Parser;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

static REMARKS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Says how a file was read, once the run has succeeded: a failure prints its own line alone.
pub fn remark(text: String) {
    REMARKS.lock().unwrap_or_else(PoisonError::into_inner).insert(text);
}

/// Runs an example. Any failure is one line on stderr, and exit code 1.
pub fn main<A: Parser>(run: impl FnOnce(A) -> Result<()>) -> ExitCode {
    let outcome = match A::try_parse() {
        Ok(arguments) => run(arguments),
        Err(help) if !help.use_stderr() => help.print().map_err(Into::into),
        Err(error) => {
            let text = error.to_string();
            let cause: Vec<&str> =
                text.lines().take_while(|line| !line.is_empty()).map(str::trim).collect();
            Err(format!("{}; see --help", cause.join(" ").trim_start_matches("error: ")).into())
        }
    };
    if let Err(error) = outcome {
        return fail(&error);
    }
    REMARKS
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .iter()
        .for_each(|text| eprintln!("{text}"));
    ExitCode::SUCCESS
}

pub fn fail(error: &dyn std::fmt::Display) -> ExitCode {
    eprintln!("error: {}", error.to_string().replace(['\n', '\r'], " "));
    ExitCode::FAILURE
}

pub fn rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

pub fn default_rank(dimension: usize) -> usize {
    dimension.saturating_sub(1).clamp(1, 5)
}

/// Prefixes an error with the file that it concerns.
pub fn in_file<T, E: std::fmt::Display>(
    path: &Path,
    result: std::result::Result<T, E>,
) -> Result<T> {
    result.map_err(|error| format!("{}: {error}", path.display()).into())
}

/// Refuses, before any work, an output that has no folder or would replace an input.
pub fn check_outputs<'a>(
    inputs: impl IntoIterator<Item = &'a std::path::PathBuf>,
    outputs: &[&Option<std::path::PathBuf>],
) -> Result<()> {
    let mut taken: Vec<_> =
        inputs.into_iter().filter_map(|input| input.canonicalize().ok()).collect();
    for output in outputs.iter().copied().flatten() {
        let full = in_file(output, std::path::absolute(output))?;
        in_file(output, full.parent().unwrap_or(&full).read_dir())?;
        let full = full.canonicalize().unwrap_or(full);
        if taken.contains(&full) {
            return in_file(output, Err("this output would overwrite the input or another output"));
        }
        taken.push(full);
    }
    Ok(())
}

//! How every example reports: its table, its remarks, its errors and its exit code.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
use subspaces::{control::Budget, io::Output};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The flags of every example.
#[derive(clap::Args, Clone, Copy, Debug)]
pub struct Common {
    /// The working memory that each method may take. Above the default, it also raises the limits
    /// on a file's lines, columns and rows
    #[arg(long, value_name = "MIB", default_value = "512", value_parser = positive)]
    budget: usize,
    /// The seed of the generated data, and of any method that draws
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

impl Common {
    pub fn budget(self) -> Budget {
        Budget::from_mebibytes(self.budget)
    }
}

pub fn positive(text: &str) -> Result<usize> {
    Ok(text.parse::<std::num::NonZeroUsize>()?.get())
}

pub fn rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

/// Writes a line to stderr now, with a setting such as `Reader::day_first` as its flag. Unlike
/// `eprintln!`, it lets the run go on if stderr is closed or full.
pub fn say(text: impl Display) {
    let text =
        text.to_string().replace("`Reader::aside` or ", "").replace("::max_rows`", "::rows`");
    let mut parts = text.split("`Reader::");
    let start = parts.next().unwrap_or_default().to_owned();
    let flags = parts.filter_map(|part| part.split_once('`'));
    let text = flags.fold(start, |text, (name, rest)| {
        let is_choice = ["header", "decimal_comma", "day_first", "keep_total"].contains(&name);
        format!(
            "{text}--{}{}{rest}",
            name.replace('_', "-"),
            if is_choice { " yes|no" } else { "" }
        )
    });
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// What has been remarked, and whether it has been said too.
static REMARKS: Mutex<(Vec<String>, bool)> = Mutex::new((Vec::new(), false));

/// Says something once. It is held until the run has succeeded: a failure prints its own line alone.
pub fn remark(text: impl Display) {
    let text = text.to_string();
    let (remarks, are_said) = &mut *REMARKS.lock().unwrap_or_else(PoisonError::into_inner);
    if !remarks.contains(&text) {
        are_said.then(|| say(&text));
        remarks.push(text);
    }
}

/// Says the remarks that are held, and later ones as they come.
pub fn release_remarks() {
    let (remarks, are_said) = &mut *REMARKS.lock().unwrap_or_else(PoisonError::into_inner);
    if !std::mem::replace(are_said, true) {
        remarks.iter().for_each(say);
    }
}

/// The shortest text that reads back as the same number, or nothing.
pub fn number(value: impl Into<Option<f64>>) -> String {
    value.into().map_or(String::new(), |value| format!("{value:?}"))
}

/// A spreadsheet would run a cell that looks like a formula.
pub fn guarded(cell: String) -> String {
    let is_formula =
        cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<f64>().is_err();
    if is_formula { format!("'{cell}") } else { cell }
}

/// Writes a table to a file, whole or not at all, or without one to standard output.
pub fn write_table(
    path: Option<&Path>,
    header: impl IntoIterator<Item: Display>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> Result<()> {
    let header = header.into_iter().map(|name| name.to_string()).collect();
    let write = |out: &mut dyn Write| -> csv::Result<()> {
        let mut writer = csv::Writer::from_writer(out);
        [header]
            .into_iter()
            .chain(rows)
            .try_for_each(|row| writer.write_record(row.into_iter().map(guarded)))?;
        Ok(writer.flush()?)
    };
    let Some(path) = path else {
        return Ok(write(&mut std::io::stdout().lock())
            .map_err(|error| format!("standard output: {error}"))?);
    };
    let mut file = Output::create(path)?;
    write(&mut file)?;
    Ok(file.commit()?)
}

/// Runs an example. Any failure is one line on stderr, and exit code 1.
pub fn main<A: clap::Parser>(run: impl FnOnce(A) -> Result<()>) -> ExitCode {
    // With a handler, a write past `ulimit -f` fails like any other and does not kill the process.
    #[cfg(unix)]
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default());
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
        say(format_args!("error: {}", error.to_string().replace(['\n', '\r'], " ")));
        return ExitCode::FAILURE;
    }
    release_remarks();
    ExitCode::SUCCESS
}

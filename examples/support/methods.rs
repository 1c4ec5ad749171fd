//! The `--method` list.

use clap::ValueEnum;

use super::cli::{Result, say};

pub fn name(method: &impl ValueEnum) -> String {
    method.to_possible_value().map_or(String::new(), |value| value.get_name().to_owned())
}

/// The methods that were named, each once, or all of them.
pub fn chosen<M: ValueEnum + PartialEq>(named: &[M]) -> Vec<M> {
    let all = if named.is_empty() { M::value_variants() } else { named };
    (0..all.len()).filter(|&i| !all[..i].contains(&all[i])).map(|i| all[i].clone()).collect()
}

/// Runs each chosen method. One that refuses fails the run if it was named, and is skipped if not.
pub fn run_each<M: ValueEnum + PartialEq, T>(
    named: &[M],
    mut run: impl FnMut(&M) -> Result<T>,
) -> Result<Vec<(String, T)>> {
    let mut results = Vec::new();
    for method in chosen(named) {
        match run(&method) {
            Ok(result) => results.push((name(&method), result)),
            Err(error) if named.is_empty() => say(format!("skipped {}: {error}", name(&method))),
            Err(error) => return Err(format!("{}: {error}", name(&method)).into()),
        }
    }
    if results.is_empty() { Err("every method refused the input".into()) } else { Ok(results) }
}

//! The command line.

use std::path::PathBuf;

use clap::Parser;
use serde_json::{Map, Value};

use crate::low_rank;
use crate::support::cli::Result;
use crate::support::model::Model;
use crate::support::reading::Reading;
use crate::support::{methods, sketches};

/// Merges sketches or cross moments, or fits random effects or a low-rank matrix, over files that
/// several processes read. Process 0 prints
#[derive(Parser)]
#[command(name = "cluster")]
pub struct Arguments {
    /// All the files, or this process's own; - is its standard input. Each is read once, by the
    /// least loaded worker that can see it. Two processes' files count as one if they are one on
    /// disk, or have the same name and contents [default: generated data]
    pub files: Vec<PathBuf>,
    /// The sketches to merge, low-rank, or with --task, random-effects [default: all sketches; with --task, cross moments]
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    method: Vec<Method>,
    /// A name that all processes must have, so that two jobs on the same hosts cannot mix
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
    pub job: String,
    /// How long to wait for the other processes to start, and for one that has stopped answering
    #[arg(long, value_name = "SECONDS", default_value_t = 20)]
    pub timeout: u32,
    /// Process 0 writes each effect here, and prints the summary on stderr
    #[arg(long, value_name = "OUT.csv")]
    pub summary: Option<PathBuf>,
    /// Process 0 saves the fitted prior here
    #[arg(long, value_name = "OUT.json")]
    pub prior: Option<PathBuf>,
    #[command(flatten)]
    pub reading: Reading,
    /// timely's flags: -n processes, -p this one's number, -w workers in each, -h a file of hosts
    #[arg(last = true, value_name = "TIMELY")]
    pub timely: Vec<String>,
    #[command(flatten, next_help_heading = "The model, as in transfer")]
    pub model: Model,
    #[command(flatten, next_help_heading = "For low-rank, as in complete")]
    pub low_rank: low_rank::Flags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Method {
    Covariance,
    IncrementalSvd,
    FrequentDirections,
    RandomEffects,
    LowRank,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    Sketches,
    CrossMoments,
    RandomEffects,
    LowRank,
}

/// Each flag of a group with its value.
fn flags(group: &impl serde::Serialize) -> Result<impl Iterator<Item = (String, String)>> {
    let values: Map<String, Value> = serde_json::from_value(serde_json::to_value(group)?)?;
    let shown = |value: Value| {
        if value.is_null() { "not given".to_owned() } else { value.to_string().to_lowercase() }
    };
    Ok(values
        .into_iter()
        .map(move |(name, value)| (format!("--{}", name.replace('_', "-")), shown(value))))
}

impl Arguments {
    /// The sketches that were named.
    pub fn sketches(&self) -> Vec<sketches::Method> {
        self.method
            .iter()
            .filter_map(|method| clap::ValueEnum::from_str(&methods::name(method), false).ok())
            .collect()
    }

    pub fn outputs(&self) -> [(&'static str, &Option<PathBuf>); 5] {
        let low_rank::Flags { outputs, save, .. } = &self.low_rank;
        [
            ("--summary", &self.summary),
            ("--prior", &self.prior),
            ("--fill", &outputs.fill),
            ("--recommend", &outputs.recommend),
            ("--save", save),
        ]
    }

    /// What the flags ask for, if they go together.
    pub fn job(&self) -> Result<Job> {
        let is_low_rank =
            self.low_rank.check(self.method.contains(&Method::LowRank), self.method.len())?;
        let job = match (&self.model.task, self.method.contains(&Method::RandomEffects)) {
            _ if is_low_rank => Job::LowRank,
            (Some(_), _) if !self.sketches().is_empty() => {
                return Err("with --task, the only --method is random-effects".into());
            }
            (Some(_), true) => return self.model.check().map(|()| Job::RandomEffects),
            (None, true) => return Err("--method random-effects needs --task".into()),
            (Some(_), false) => Job::CrossMoments,
            (None, false) => Job::Sketches,
        };
        let used: &[&str] = match job {
            Job::CrossMoments => &["--rank", "--task", "--target"],
            Job::LowRank => &["--rank", "--fill", "--recommend", "--save"],
            _ => &["--rank"],
        };
        let defaults = Self::parse_from(["cluster"]);
        let given = flags(&self.model)?
            .zip(flags(&defaults.model)?)
            .filter(|(ours, default)| ours != default);
        let outputs = self.outputs().into_iter().filter(|output| output.1.is_some());
        let mut given =
            given.map(|(ours, _)| ours.0).chain(outputs.map(|output| output.0.to_owned()));
        match given.find(|flag| !used.contains(&&flag[..])) {
            Some(flag) => Err(format!("{flag} needs --method random-effects").into()),
            None => Ok(job),
        }
    }

    /// What all processes must agree on.
    pub fn settings(&self) -> Result<Vec<(String, String)>> {
        let Reading { rows, common, .. } = self.reading;
        let methods: Vec<String> = self.method.iter().map(methods::name).collect();
        let own = serde_json::json!({ "method": methods, "rows": rows, "seed": common.seed, "budget": common.budget().bytes() >> 20 });
        Ok(flags(&own)?.chain(flags(&self.model)?).chain(flags(&self.low_rank.roles)?).collect())
    }
}

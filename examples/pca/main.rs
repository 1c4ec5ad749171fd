//! Principal components of a file that may be larger than memory, be sparse, or have gaps.

mod data;
mod job;
mod matrix;
mod outputs;
mod resume;
#[path = "../support"]
mod support {
    pub mod axis;
    pub mod bars;
    pub mod cli;
    pub mod methods;
    pub mod plot;
    pub mod progress;
    pub mod rank;
    pub mod reading;
    pub mod sketches;
    pub mod watch;
    pub mod wide_bars;
}

use std::path::PathBuf;
use std::process::ExitCode;

use subspaces::io;
use subspaces::online::Pca;

use data::Data;
use job::Job;
use support::cli::{self, Result};
use support::methods;
use support::reading::{self, Reading};
use support::sketches::{self, Components};

/// Centred PCA of a file: by sketches, in one pass and a batch at a time, or in memory
#[derive(clap::Parser)]
#[command(name = "pca")]
struct Arguments {
    /// A CSV, NPY or Matrix Market file, or - for standard input
    /// [default: generated data]
    file: Option<PathBuf>,
    /// The number of components; auto keeps those that stand out from the noise
    /// [default: min(5, columns - 1)]
    #[arg(long, value_name = "K|auto", value_parser = rank)]
    rank: Option<Rank>,
    /// The rows read at once [default: up to 8192, in 16 MiB; 16384 of a sparse file]
    #[arg(long, value_name = "N", value_parser = cli::positive)]
    batch: Option<usize>,
    /// The methods to compare [default: low-rank with gaps, --sd or --rank auto; krylov for a sparse
    /// file; and otherwise the three sketches]
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    method: Vec<Method>,
    /// Divide each column by its standard deviation
    #[arg(long)]
    standardize: bool,
    /// Multiply in single precision, which is faster and gives about six digits
    #[arg(long)]
    single: bool,
    /// Write the components, one a row. Needs a single method
    #[arg(long, value_name = "OUT.npy|OUT.csv")]
    components: Option<PathBuf>,
    /// Write each row's coordinates, by the first method, as NPY or as CSV with the header
    /// pc1,pc2,...
    #[arg(long, value_name = "OUT.npy|OUT.csv")]
    scores: Option<PathBuf>,
    /// Save progress here, and resume from here. Needs a single sketch, and a file that is no pipe.
    /// A checkpoint of other data or settings is refused
    #[arg(long, value_name = "F")]
    checkpoint: Option<PathBuf>,
    /// Each cell's error bar, in a file of the same shape
    #[arg(long, value_name = "FILE", requires = "file")]
    sd: Option<PathBuf>,
    /// A column that is no feature. It is carried into --scores, and colours the plot
    #[arg(long, value_name = "COL", requires = "file")]
    label: Option<String>,
    /// Save the components, by the first method, with the columns' names
    #[arg(long, value_name = "F")]
    save: Option<PathBuf>,
    /// Take these saved components, and learn none. Their columns are found by name
    #[arg(long, value_name = "F", requires = "file")]
    #[arg(conflicts_with_all = ["rank", "method", "standardize", "checkpoint", "save"])]
    model: Option<PathBuf>,
    /// Draw each component's share of the variance, and the rows' first two coordinates
    #[arg(long, value_name = "F.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Method {
    Covariance,
    IncrementalSvd,
    FrequentDirections,
    /// Holds the rows in memory
    Krylov,
    /// Does so too, takes gaps and error bars, and finds the rank
    LowRank,
}

impl Method {
    fn sketch(self) -> Option<sketches::Method> {
        match self {
            Self::Covariance => Some(sketches::Method::Covariance),
            Self::IncrementalSvd => Some(sketches::Method::IncrementalSvd),
            Self::FrequentDirections => Some(sketches::Method::FrequentDirections),
            Self::Krylov | Self::LowRank => None,
        }
    }
}

/// `--rank`.
#[derive(Clone, Copy, PartialEq)]
enum Rank {
    Auto,
    Fixed(usize),
}

fn rank(text: &str) -> Result<Rank> {
    if text.eq_ignore_ascii_case("auto") {
        return Ok(Rank::Auto);
    }
    Ok(Rank::Fixed(text.parse().map_err(|_| "it must be a whole number, or auto")?))
}

impl Arguments {
    /// The methods that the flags ask for, or none for the default.
    fn methods(&self) -> Result<Vec<Method>> {
        let named = if self.method.is_empty() { Vec::new() } else { methods::chosen(&self.method) };
        if self.model.is_some() || (self.sd.is_none() && self.rank != Some(Rank::Auto)) {
            return Ok(named);
        }
        match named[..] {
            [] | [Method::LowRank] => Ok(vec![Method::LowRank]),
            _ => Err("with --sd or --rank auto, the only --method is low-rank".into()),
        }
    }

    fn open(&self, methods: &[Method]) -> Result<Data> {
        let Some(path) = &self.file else { return Data::generate(&self.reading) };
        let sketches = methods.iter().filter(|method| method.sketch().is_some()).count();
        let is_held = sketches < methods.len();
        let again =
            if is_held { sketches > 0 } else { self.scores.is_some() || self.plot.is_some() };
        let reader = self.reading.reader().aside(&self.label);
        Data::of(reader.rewindable(again).open(path)?, self.label.clone())
    }
}

fn run(arguments: Arguments) -> Result<()> {
    let Arguments { file, sd, model, components, scores, checkpoint, plot, save, .. } = &arguments;
    let written = [components, scores, checkpoint, plot, save];
    io::check_outputs([file, sd, model].into_iter().flatten(), written.into_iter().flatten())?;
    scores.iter().chain(components).try_for_each(|path| matrix::is_npy(path, true).map(drop))?;
    let (title, methods) = (reading::title(file.as_deref()), arguments.methods()?);
    let mut job = Job::new(&arguments, arguments.open(&methods)?)?;
    let results = match model {
        Some(path) => vec![job.saved(io::load(path)?)?],
        None => job.results(methods)?,
    };
    let (snapshots, results): (Vec<Pca>, Vec<Components>) = results.into_iter().unzip();
    let (pca, names) = (&snapshots[0], job.data.names());
    if pca.rank() == 0 {
        cli::remark(
            "no component stands out from the noise; --rank K gives the first K all the same",
        );
    }

    let sample = outputs::coordinates(&mut job, pca)?;
    if let Some(path) = scores {
        cli::remark(format!("{}: the coordinates by {}", path.display(), results[0].method));
    }
    if let Some(path) = components {
        outputs::save_components(path, pca, names.clone())?;
    }
    if let Some(path) = save {
        io::save(path, &names.into_iter().try_fold(pca.clone(), Pca::with_names)?)?;
    }
    if let Some(path) = plot {
        outputs::draw(path, title, &results, sample)?;
    }
    sketches::print_components(&results)
}

fn main() -> ExitCode {
    cli::main(run)
}

//! Principal components of a file that may be larger than memory, or sparse.

mod data;
mod matrix;
mod resume;
#[path = "../support"]
mod support {
    pub mod axis;
    pub mod cli;
    pub mod methods;
    pub mod plot;
    pub mod progress;
    pub mod rank;
    pub mod reading;
    pub mod sketches;
    pub mod watch;
}

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use subspaces::io;
use subspaces::online::{Krylov, Pca};

use data::{Block, Data};
use resume::Resumption;
use support::cli::{self, Result};
use support::plot::{self, Axis, Panel, Series};
use support::reading::{self, Reading};
use support::sketches::{self, AnySketch, Components};
use support::{methods, progress, rank, watch};

/// Centred PCA of a file: by sketches, in one pass and a batch at a time, or in memory
#[derive(clap::Parser)]
#[command(name = "pca")]
struct Arguments {
    /// A CSV, NPY or Matrix Market file with no missing entry, or - for standard input
    /// [default: generated data]
    file: Option<PathBuf>,
    /// The number of components [default: min(5, columns - 1)]
    #[arg(long, value_name = "K")]
    rank: Option<usize>,
    /// The rows read at once [default: up to 8192, in 16 MiB; 16384 of a sparse file]
    #[arg(long, value_name = "N", value_parser = cli::positive)]
    batch: Option<usize>,
    /// The methods to compare [default: krylov for a sparse file, and otherwise the other three]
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
    /// Write each row's coordinates, by the first method, as NPY or CSV
    #[arg(long, value_name = "OUT.npy|OUT.csv")]
    scores: Option<PathBuf>,
    /// Save progress here, and resume from here. Needs a single sketch
    #[arg(long, value_name = "F")]
    checkpoint: Option<PathBuf>,
    /// Draw each component's share of the variance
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
}

impl Method {
    fn sketch(self) -> Option<sketches::Method> {
        match self {
            Self::Covariance => Some(sketches::Method::Covariance),
            Self::IncrementalSvd => Some(sketches::Method::IncrementalSvd),
            Self::FrequentDirections => Some(sketches::Method::FrequentDirections),
            Self::Krylov => None,
        }
    }
}

/// The flags, with their defaults filled in.
struct Job<'a> {
    arguments: &'a Arguments,
    data: Data,
    rank: usize,
    batch: usize,
    /// The number of rows, once a pass has counted them.
    rows: usize,
    /// All of them, if `krylov` has run.
    held: Option<Block>,
}

impl Job<'_> {
    /// What a checkpoint must have been made with. A flag that is off adds nothing, so older
    /// checkpoints still match.
    fn settings(&self, method: &str) -> String {
        let Arguments { reading, file, standardize, single, .. } = self.arguments;
        format!(
            "--method {method} --rank {} --batch {} --rows {} --ignore [{}] --header {} --seed {}{}{}{}",
            self.rank,
            self.batch,
            reading.rows.map_or("all".to_owned(), |rows| rows.to_string()),
            reading.ignore.join(",").to_lowercase(),
            reading.header.map_or("auto", |yes| if yes { "yes" } else { "no" }),
            if file.is_some() { 0 } else { reading.common.seed },
            if *standardize { " --standardize" } else { "" },
            if *single { " --single" } else { "" },
            reading.decimal_comma.map_or(String::new(), |yes| format!(" --decimal-comma {yes}")),
        )
    }

    /// One pass, side by side, of these sketches, or of all that fit the budget if none is named.
    fn sketch(&mut self, named: &[sketches::Method]) -> Result<Vec<(Pca, Components)>> {
        let Arguments { reading, file, standardize, single, checkpoint, .. } = self.arguments;
        let ((total, dimension), budget) = (self.data.shape(), reading.common.budget());
        let mut running = methods::run_each(named, |&method| {
            Ok((AnySketch::new(method, dimension, self.rank, budget, *standardize)?, 0.0))
        })?;
        let mut checkpoint = checkpoint
            .as_ref()
            .map(|path| Resumption::new(path, file.as_deref(), self.settings(&running[0].0)))
            .transpose()?;
        if let Some((rows, sketch)) =
            checkpoint.as_ref().map(Resumption::load).transpose()?.flatten()
        {
            cli::say(format!("resuming after row {rows}"));
            self.data.skip(rows)?;
            (self.rows, running[0].1.0) = (rows, sketch);
        }
        let bar = progress::bar("rows", total);
        while let Some(block) = self.data.read(self.batch)? {
            let rows = block.batch(*single)?;
            for (_, (sketch, seconds)) in &mut running {
                let start = Instant::now();
                sketch.get().update_batch(rows)?;
                *seconds += start.elapsed().as_secs_f64();
            }
            self.rows += rows.len();
            bar.set_position(self.rows as u64);
            if let Some(checkpoint) = checkpoint.as_mut().filter(|checkpoint| checkpoint.is_due()) {
                checkpoint.save(self.rows, &running[0].1.0)?;
            }
        }
        if let Some(checkpoint) = &mut checkpoint {
            checkpoint.save(self.rows, &running[0].1.0)?;
        }
        let finish = |(name, (mut sketch, seconds)): (String, (AnySketch, f64))| {
            let start = Instant::now();
            let pca = sketch.get().pca(self.rank)?;
            let seconds = seconds + start.elapsed().as_secs_f64();
            let components = Components::of(name, &pca, sketch.get().error_bound(), seconds);
            Ok((pca, components))
        };
        running.into_iter().map(finish).collect()
    }

    fn krylov(&mut self) -> Result<(Pca, Components)> {
        let Arguments { reading, standardize, single, .. } = self.arguments;
        if self.rows > 0 {
            self.data.rewind()?;
        }
        let block = self.data.read(usize::MAX)?.ok_or("there are no rows")?;
        let (name, rows, start) =
            (methods::name(&Method::Krylov), block.batch(*single)?, Instant::now());
        let settings =
            Krylov::new(self.rank).standardize(*standardize).budget(reading.common.budget());
        let pca = settings
            .fit_with(rows, &mut watch::steps(&name))
            .map_err(|error| format!("{name}: {error}"))?;
        let components = Components::of(name, &pca, None, start.elapsed().as_secs_f64());
        (self.rows, self.held) = (rows.len(), Some(block));
        Ok((pca, components))
    }

    /// Each method's result, in the order in which they were named.
    fn results(&mut self) -> Result<Vec<(Pca, Components)>> {
        let named = match &self.arguments.method[..] {
            [] if self.data.is_sparse() => vec![Method::Krylov],
            [] => Vec::new(),
            named => methods::chosen(named),
        };
        let Arguments { components, checkpoint, .. } = self.arguments;
        if (components.is_some() || checkpoint.is_some()) && named.len() != 1 {
            return Err("--components and --checkpoint need a single --method".into());
        }
        if checkpoint.is_some() && named == [Method::Krylov] {
            return Err("--checkpoint needs a sketch as its --method; krylov cannot resume".into());
        }
        let sketches: Vec<_> = named.iter().filter_map(|method| method.sketch()).collect();
        let mut results =
            if named == [Method::Krylov] { Vec::new() } else { self.sketch(&sketches)? };
        if let Some(place) = named.iter().position(|&method| method == Method::Krylov) {
            results.insert(place, self.krylov()?);
        }
        Ok(results)
    }

    /// A sketch needs a second pass for this.
    fn save_scores(mut self, path: &Path, pca: &Pca) -> Result<()> {
        let is_held = self.held.is_some();
        if !is_held {
            self.data.rewind()?;
        }
        let bar = progress::bar("scores", Some(self.rows));
        matrix::save(
            path,
            matrix::is_npy(path, false)?,
            (self.rows, pca.rank()),
            (1..=pca.rank()).map(|i| format!("pc{i}")),
            || {
                let block = if is_held { self.held.take() } else { self.data.read(self.batch)? };
                let Some(block) = block else { return Ok(None) };
                let coordinates = pca.transform(block.batch(self.arguments.single)?)?;
                bar.inc(coordinates.nrows() as u64);
                Ok(Some(coordinates))
            },
        )
    }
}

fn draw(path: &Path, title: String, results: &[Components], rank: usize) -> Result<()> {
    let shares = |result: &Components| {
        let points =
            (1..).zip(result.ratios.iter().flatten()).map(|(i, &ratio)| [f64::from(i), ratio]);
        Series { dots: true, ..Series::new(&result.method, points) }
    };
    let ticks = (1..=rank).step_by(rank.div_ceil(10)).map(|i| (i as f64, i.to_string())).collect();
    let x = Axis { ticks: Some(ticks), ..("component".into()) };
    let y = Axis { covers: vec![0.0], ..("share of the variance".into()) };
    plot::save(
        path,
        &[Panel { title, x, y, series: results.iter().map(shares).collect(), ..Panel::default() }],
    )
}

fn run(arguments: Arguments) -> Result<()> {
    let Arguments { file, reading, method, components, scores, checkpoint, plot, .. } = &arguments;
    io::check_outputs(file, [components, scores, checkpoint, plot].into_iter().flatten())?;
    scores.iter().chain(components).try_for_each(|path| matrix::is_npy(path, true).map(drop))?;
    let title = reading::title(file.as_deref());
    let again = if method.contains(&Method::Krylov) { method.len() > 1 } else { scores.is_some() };
    let data = match file {
        Some(path) => Data::File(reading.reader().rewindable(again).open(path)?.into()),
        None => Data::generate(reading)?,
    };
    let (rank, names) = (rank::checked(arguments.rank, data.shape().1)?, data.names());
    let batch = arguments.batch.unwrap_or(data.default_batch());
    let mut job = Job { arguments: &arguments, data, rank, batch, rows: 0, held: None };
    let (snapshots, results): (Vec<Pca>, Vec<Components>) = job.results()?.into_iter().unzip();

    if let Some(path) = scores {
        job.save_scores(path, &snapshots[0])?;
        cli::remark(format!("{}: the coordinates by {}", path.display(), results[0].method));
    }
    if let Some(path) = components {
        let mut rows = Some(snapshots[0].components().to_owned());
        matrix::save(path, matrix::is_npy(path, true)?, (rank, names.len()), names, || {
            Ok(rows.take())
        })?;
    }
    if let Some(path) = plot {
        draw(path, title, &results, rank)?;
    }
    sketches::print_components(&results)
}

fn main() -> ExitCode {
    cli::main(run)
}

//! The figures of "Provable Meta-Learning of Linear Representations".

mod support {
    pub mod axis;
    pub mod cli;
    pub mod methods;
    pub mod plot;
    pub mod progress;
}

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use clap::builder::RangedU64ValueParser;
use ndarray::Array1;
use rand::Rng;
use subspaces::control::Budget;
use subspaces::estimators::{
    Alone, BoxedEstimator, CrossMoments, Landscape, MethodOfMoments, Start,
};
use subspaces::models::{GaussianTasks, TaskSizes};
use subspaces::{io, prelude::*};

use support::cli::{self, Common, Result, number};
use support::plot::{self, Axis, Panel, Series};
use support::{methods, progress};

const DIMENSION: usize = 100;
const RANK: usize = 5;
const SIZES: [usize; 7] = [100, 200, 400, 800, 1600, 3200, 6400];

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=100_000_000)
}

/// Simulates tasks with 100 features and rank 5, as the paper does, and fits one new task
#[derive(clap::Parser)]
#[command(name = "meta_figures")]
struct Arguments {
    /// One of the paper's figures [default: the one point that the next three flags give]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=3), conflicts_with_all = ["tasks", "rows", "shots"])]
    figure: Option<u8>,
    /// The number of training tasks
    #[arg(long, value_name = "T", default_value_t = 200, value_parser = positive())]
    tasks: usize,
    /// The rows of each
    #[arg(long, value_name = "N", default_value_t = 25, value_parser = positive())]
    rows: usize,
    /// The rows of the new task
    #[arg(long, value_name = "M", default_value_t = 25)]
    shots: usize,
    /// The repetitions of each point
    #[arg(long, value_name = "R", default_value_t = 30, value_parser = positive())]
    reps: usize,
    /// The methods to compare [default: all]
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    method: Vec<Method>,
    /// Draw both panels, with bars of one standard deviation
    #[arg(long, value_name = "F.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Method {
    Alone,
    Moments,
    Landscape,
    CrossMoments,
    RandomEffects,
}

impl Method {
    fn estimator(self, seed: u64, budget: Budget) -> BoxedEstimator {
        match self {
            Self::Alone => Alone::new().boxed(),
            Self::Moments => MethodOfMoments::new(RANK).budget(budget).boxed(),
            Self::Landscape => {
                Landscape::new(RANK).start(Start::Random { seed }).budget(budget).boxed()
            }
            Self::CrossMoments => CrossMoments::new(RANK).budget(budget).boxed(),
            Self::RandomEffects => {
                RandomEffects::new().rank(RANK).intercept(false).mean(false).budget(budget).boxed()
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Point {
    tasks: usize,
    rows: usize,
    shots: usize,
}

#[derive(Clone, Copy)]
struct Outcome {
    sin_theta: Option<f64>,
    error: f64,
    seconds: f64,
    converged: bool,
}

/// One draw, and what each method makes of it.
fn repetition(
    point: Point,
    seed: u64,
    methods: &[Method],
    budget: Budget,
) -> Result<Vec<subspaces::Result<Outcome>>> {
    let rows = point.tasks.saturating_mul(point.rows).saturating_add(point.shots);
    io::check_room(budget, rows, 8 * DIMENSION)?;
    let rng = &mut cli::rng(seed);
    let population = GaussianTasks::new(Subspace::random(DIMENSION, RANK, rng)?);
    let tasks =
        population.sample(TaskSizes::Equal { tasks: point.tasks, rows: point.rows }, rng)?.tasks;
    let truth = population.sample_coefficients(rng)?;
    let ((x, y), start_seed) = (population.sample_rows(&truth, point.shots, rng)?, rng.next_u64());
    let outcome = |method: &Method| {
        let start = Instant::now();
        let fit = method.estimator(start_seed, budget).fit(&tasks)?;
        let model = fit.adapt(&x, &y)?;
        Ok(Outcome {
            seconds: start.elapsed().as_secs_f64(),
            sin_theta: fit
                .subspace()
                .map(|found| found.sin_theta(population.subspace()))
                .transpose()?,
            error: (&model.slopes() - &truth).pow2().sum().sqrt(),
            converged: fit.report().is_none_or(|report| report.converged()),
        })
    };
    Ok(methods.iter().map(outcome).collect())
}

/// `job` for each number below `count`. The threads are shared out, so that a job's time is its own.
fn in_parallel<T: Send>(count: usize, job: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let (threads, next) = (rayon::current_num_threads(), AtomicUsize::new(0));
    let workers = threads.min(count);
    let work = || -> Result<Vec<(usize, T)>> {
        let jobs = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|&i| i < count);
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads / workers)
            .build()?
            .install(|| jobs.map(|i| Ok((i, job(i)?))).collect())
    };
    let mut done = Vec::new();
    std::thread::scope(|scope| -> Result<()> {
        for worker in (0..workers).map(|_| scope.spawn(work)).collect::<Vec<_>>() {
            done.extend(worker.join().map_err(|_| "a worker panicked")??);
        }
        Ok(())
    })?;
    done.sort_by_key(|job| job.0);
    Ok(done.into_iter().map(|job| job.1).collect())
}

/// The mean, and the standard deviation if there are two values or more.
fn summary(values: impl Iterator<Item = Option<f64>>) -> (Option<f64>, Option<f64>) {
    let values: Array1<f64> = values.flatten().collect();
    (values.mean(), (values.len() > 1).then(|| values.std(1.0)))
}

fn run(arguments: Arguments) -> Result<()> {
    io::check_outputs(None::<PathBuf>, &arguments.plot)?;
    let (points, title) = match arguments.figure {
        Some(1) => (
            SIZES.map(|tasks| Point { tasks, rows: 5, shots: 2500 }).to_vec(),
            "5 rows a task, 2500 shots".to_owned(),
        ),
        Some(2) => (
            SIZES.map(|tasks| Point { tasks, rows: 25, shots: 25 }).to_vec(),
            "25 rows a task, 25 shots".to_owned(),
        ),
        Some(_) => (
            SIZES.map(|rows| Point { tasks: 20, rows, shots: 50 }).to_vec(),
            "20 tasks, 50 shots".to_owned(),
        ),
        None => (
            vec![Point { tasks: arguments.tasks, rows: arguments.rows, shots: arguments.shots }],
            format!("{} rows a task, {} shots", arguments.rows, arguments.shots),
        ),
    };
    let (chosen, reps, by_rows) =
        (methods::chosen(&arguments.method), arguments.reps, arguments.figure == Some(3));
    let bar = progress::bar("draws", Some(points.len() * reps));
    let base = cli::rng(arguments.common.seed).next_u64();
    let draws = in_parallel(points.len() * reps, |job| {
        // A point's draws depend on its sizes, not on the figure or the methods.
        let point = points[job / reps];
        let seed = [point.tasks, point.rows, job % reps]
            .into_iter()
            .fold(base, |seed, part| cli::rng(seed ^ part as u64).next_u64());
        repetition(point, seed, &chosen, arguments.common.budget()).inspect(|_| bar.inc(1))
    })?;
    drop(bar);

    let (mut lines, mut angles, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    let results = methods::run_each(&arguments.method, |method| {
        let place = chosen.iter().position(|other| other == method).unwrap_or(0);
        Ok(draws.iter().map(|draw| draw[place].clone()).collect::<subspaces::Result<Vec<_>>>()?)
    })?;
    let size = |point: &Point| if by_rows { point.rows } else { point.tasks };
    for (name, outcomes) in results {
        let short = outcomes.iter().filter(|outcome| !outcome.converged).count();
        if short > 0 {
            cli::remark(format!(
                "{name}: {short} of {} fits stopped short of convergence",
                outcomes.len()
            ));
        }
        let (mut angle_points, mut error_points) = (Vec::new(), Vec::new());
        for (point, outcomes) in points.iter().zip(outcomes.chunks(reps)) {
            let of = |measure: fn(&Outcome) -> Option<f64>| summary(outcomes.iter().map(measure));
            let (angle, error, seconds) = (
                of(|outcome| outcome.sin_theta),
                of(|outcome| Some(outcome.error)),
                of(|outcome| Some(outcome.seconds)),
            );
            let cells = [point.tasks, point.rows, point.shots]
                .map(|size| size.to_string())
                .into_iter()
                .chain([name.clone()]);
            lines.push(
                cells.chain([angle.0, angle.1, error.0, error.1, seconds.0].map(number)).collect(),
            );
            let x = (size(point) as f64).log2();
            for (points, (mean, sd)) in [(&mut angle_points, angle), (&mut error_points, error)] {
                let sd = sd.unwrap_or(0.0);
                points.extend(mean.map(|mean| [x, mean, (mean - sd).max(0.0), mean + sd]));
            }
        }
        angles.push(Series { dots: true, ..Series::new(&name, angle_points) });
        errors.push(Series { dots: true, ..Series::new(&name, error_points) });
    }
    if let Some(path) = &arguments.plot {
        let x_label = if by_rows { "rows of each training task" } else { "training tasks" };
        let ticks =
            points.iter().map(|point| ((size(point) as f64).log2(), size(point).to_string()));
        let x = Axis { ticks: Some(ticks.collect()), ..x_label.into() };
        let panel = |y_label: &str, series| {
            let y = Axis { covers: vec![0.0], ..y_label.into() };
            Panel { title: title.clone(), x: x.clone(), y, series, ..Panel::default() }
        };
        plot::save(path, &[panel("sin theta", angles), panel("error on the new task", errors)])?;
    }
    let header = "tasks,rows,shots,method,sin_theta,sin_theta_sd,error,error_sd,seconds";
    cli::write_table(None, header.split(','), lines)
}

fn main() -> ExitCode {
    cli::main(run)
}

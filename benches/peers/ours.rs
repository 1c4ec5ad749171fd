//! This crate's side of the comparison that `benches/peers/run` drives.
//!
//! `ours JOB RANK FOLDER` reads `x.npy`, and `y.npy` and `task.npy` if the job needs them; a sparse
//! job reads `offsets.npy`, `indices.npy` and `values.npy`. A job on a table reads `known.csv` and
//! `hidden.csv`. It writes its answer to `answer.npy`, and prints the seconds of its fastest run.

use std::path::Path;
use std::time::{Duration, Instant};

use ndarray::{Array1, Array2, Axis, array, concatenate, s};
use ndarray_npy::{read_npy, write_npy};
use subspaces::estimators::{Landscape, MethodOfMoments, Spread};
use subspaces::geometry::{AsBatch, SparseBatch};
use subspaces::io;
use subspaces::online::{
    Covariance, FrequentDirections, Hrd, IncrementalSvd, Krylov, Pca, SketchLearner,
};
use subspaces::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The last answer and the least time of as many runs as fit in a second, and at least one.
fn fastest(work: impl Fn() -> subspaces::Result<Array2<f64>>) -> Result<(Array2<f64>, Duration)> {
    let (begin, mut least) = (Instant::now(), Duration::MAX);
    loop {
        let start = Instant::now();
        let answer = work()?;
        least = least.min(start.elapsed());
        if begin.elapsed() > Duration::from_secs(1) {
            return Ok((answer, least));
        }
    }
}

fn read_tasks(x: &Array2<f64>, folder: &Path) -> Result<Tasks> {
    let y: Array1<f64> = read_npy(folder.join("y.npy"))?;
    let ids: Array1<i64> = read_npy(folder.join("task.npy"))?;
    Ok(Tasks::from_rows(x, y, ids)?)
}

fn components(
    mut sketch: impl Sketch,
    x: impl AsBatch,
    rank: usize,
) -> subspaces::Result<Array2<f64>> {
    sketch.update(x)?;
    Ok(sketch.pca(rank)?.components().to_owned())
}

/// The total loss, each row scored against the subspace of all rows before it.
fn play(mut learner: impl OnlineLearner, x: &Array2<f64>) -> subspaces::Result<Array2<f64>> {
    let losses = x.rows().into_iter().map(|row| learner.observe(row));
    Ok(array![[losses.sum::<subspaces::Result<f64>>()?]])
}

fn variances(
    mut sketch: impl Sketch,
    x: impl AsBatch,
    rank: usize,
) -> subspaces::Result<Array2<f64>> {
    sketch.update(x)?;
    Ok(sketch.pca(rank)?.variances().insert_axis(Axis(0)))
}

/// Checking the three arrays is timed with the sparse rows. Filling them in is not with the dense.
fn run_sparse(job: &str, rank: usize, folder: &Path) -> Result<(Array2<f64>, Duration)> {
    let offsets = read_npy::<_, Array1<i32>>(folder.join("offsets.npy"))?.to_vec();
    let indices = read_npy::<_, Array1<i32>>(folder.join("indices.npy"))?.to_vec();
    let values = read_npy::<_, Array1<f64>>(folder.join("values.npy"))?.to_vec();
    let d = indices.iter().max().map_or(0, |&last| last as usize + 1);
    let rows = || SparseBatch::from_csr(d, &offsets, &indices, &values);
    match job {
        "krylov" => {
            fastest(|| Ok(Krylov::new(rank).fit(rows()?)?.variances().insert_axis(Axis(0))))
        }
        "incremental-svd" => fastest(|| variances(IncrementalSvd::new(d, rank)?, rows()?, rank)),
        "frequent-directions" => {
            fastest(|| variances(FrequentDirections::new(d, rank)?, rows()?, rank))
        }
        "as-dense" => {
            let x = Batch::new(&rows()?)?.to_array();
            fastest(|| variances(IncrementalSvd::new(d, rank)?, &x, rank))
        }
        _ => Err(format!("there is no sparse job named {job}").into()),
    }
}

fn single_precision_pca(x: &impl AsBatch, rank: usize) -> subspaces::Result<Pca> {
    let rows = Batch::new(x)?.in_single_precision();
    let mut sketch = Covariance::new(rows.dimension())?;
    sketch.update(rows)?;
    sketch.pca(rank)
}

fn run_single(job: &str, rank: usize, folder: &Path) -> Result<(Array2<f64>, Duration)> {
    let x: Array2<f32> = read_npy(folder.join("x.npy"))?;
    match job {
        "fit" => fastest(|| Ok(single_precision_pca(&x, rank)?.components().to_owned())),
        "transform" => {
            let pca = single_precision_pca(&x, rank)?;
            fastest(|| pca.transform(Batch::new(&x)?.in_single_precision()))
        }
        _ => Err(format!("there is no single-precision job named {job}").into()),
    }
}

/// The forecasts of the hidden rows. Reading is not timed, and encoding is.
fn run_table(job: &str, folder: &Path) -> Result<(Array2<f64>, Duration)> {
    let sheet = io::Reader::new().open(folder.join("known.csv"))?.sheet()?;
    let (mut known, hidden) = (sheet.table()?, io::read_table(folder.join("hidden.csv"))?);
    for name in sheet.names().iter().filter(|name| name.starts_with("g_")) {
        known = known.factor_column(name)?;
    }
    if job == "time" {
        known = known.time_column("time")?;
    }
    fastest(|| {
        let (tasks, mut settings) =
            (Tasks::from_columns(&known, "y", "task")?, RandomEffects::new());
        if job == "reml" {
            settings = settings.rank(0).spread(Spread::Diagonal).shared_only(0..tasks.dimension());
            settings = settings.reml(true).guard(false);
        }
        let fit = settings.fit(&tasks)?;
        Ok(fit.predict(fit.encode(&hidden)?, hidden.texts("task")?)?.insert_axis(Axis(0)))
    })
}

/// The column `x9`, after all have been read.
fn run_read(job: &str, folder: &Path) -> Result<(Array2<f64>, Duration)> {
    let path = folder.join("known.csv");
    let column = || match job {
        "rows" => Ok(io::Reader::new().open(&path)?.read_all()?.x.column(9).to_owned()),
        _ => io::read_table(&path)?.numbers("x9").map(|x| Array1::from(x.to_vec())),
    };
    fastest(|| Ok(column()?.insert_axis(Axis(0))))
}

fn run(job: &str, rank: usize, folder: &Path) -> Result<(Array2<f64>, Duration)> {
    match job.split_once('/') {
        Some(("sparse", job)) => return run_sparse(job, rank, folder),
        Some(("single", job)) => return run_single(job, rank, folder),
        Some(("table", job)) => return run_table(job, folder),
        Some(("read", job)) => return run_read(job, folder),
        _ => {}
    }
    let x: Array2<f64> = read_npy(folder.join("x.npy"))?;
    let d = x.ncols();
    match job {
        "moments" => {
            let tasks = read_tasks(&x, folder)?;
            fastest(|| Ok(MethodOfMoments::new(rank).fit(&tasks)?.subspace().basis().to_owned()))
        }
        "landscape" => {
            let tasks = read_tasks(&x, folder)?;
            fastest(|| Ok(array![[Landscape::new(rank).fit(&tasks)?.report().objective]]))
        }
        "reduced-rank" => {
            let tasks = read_tasks(&x, folder)?;
            let settings = RandomEffects::new().rank(rank).spread(Spread::None).guard(false);
            fastest(|| Ok(array![[settings.fit(&tasks)?.log_likelihood()]]))
        }
        "covariance" => fastest(|| components(Covariance::new(d)?, &x, rank)),
        "top-components" => fastest(|| {
            let pca = single_precision_pca(&x, rank)?;
            Ok(concatenate![Axis(1), pca.variances().insert_axis(Axis(1)), pca.components()])
        }),
        "incremental-svd" => fastest(|| components(IncrementalSvd::new(d, rank)?, &x, rank)),
        "frequent-directions" => {
            fastest(|| components(FrequentDirections::new(d, rank)?, &x, rank))
        }
        "krylov" => fastest(|| Ok(Krylov::new(rank).fit(&x)?.components().to_owned())),
        "rows" => fastest(|| play(SketchLearner::new(IncrementalSvd::new(d, rank)?, rank)?, &x)),
        "portfolio" => fastest(|| play(Portfolio::new(d, rank)?, &x)),
        "hrd" => fastest(|| play(Hrd::new(d, rank)?, &x)),
        "leader" => fastest(|| play(SketchLearner::leader(d, rank)?, &x)),
        "angles" => {
            let (a, b) = (x.slice(s![.., ..rank]).to_owned(), x.slice(s![.., rank..]).to_owned());
            fastest(|| {
                let angles =
                    Subspace::from_columns(&a)?.principal_angles(&Subspace::from_columns(&b)?)?;
                Ok(angles.insert_axis(Axis(0)))
            })
        }
        _ => Err(format!("there is no job named {job}").into()),
    }
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|a| a != "--bench").collect();
    let [job, rank, folder] = &arguments[..] else {
        eprintln!("benches/peers/run drives this program");
        return Ok(());
    };
    let (answer, time) = run(job, rank.parse()?, Path::new(folder))?;
    write_npy(Path::new(folder).join("answer.npy"), &answer)?;
    println!("{}", time.as_secs_f64());
    Ok(())
}

//! How the time and memory of completion grow with the cells and the threads. It prints tables;
//! `cargo bench --bench completion -- cells threads` picks some.
//!
//! `completion JOB FOLDER` is this crate's side of `benches/peers/completion.py`. It writes its answer
//! to `answer.npy`, and prints the seconds of its fastest run.

#[path = "support/measure.rs"]
mod measure;

use std::path::Path;
use std::time::Instant;

use ndarray::{Array1, Array2, Axis, array};
use ndarray_npy::{read_npy, write_npy};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use subspaces::completion::{Cells, Clicks, Completion};

use measure::{header, peak, seconds};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A hundred cells in each row, among 5000 columns, of rank 10 and with noise.
fn ratings(cells: usize) -> subspaces::Result<Cells> {
    const RANK: usize = 10;
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let [u, v] = [cells / 100, 5000].map(|count| -> Vec<[f64; RANK]> {
        (0..count).map(|_| [0; RANK].map(|_| rng.random_range(-1.0..1.0))).collect()
    });
    let columns: Vec<usize> =
        (0..cells).map(|cell| cell % 100 * 50 + rng.random_range(0..50)).collect();
    let value = |(cell, &j): (usize, &usize)| {
        u[cell / 100].iter().zip(&v[j]).map(|(a, b)| a * b).sum::<f64>()
            + rng.random_range(-1.0..1.0)
    };
    Cells::from_triplets(
        (0..cells).map(|cell| cell / 100),
        &columns,
        columns.iter().enumerate().map(value),
    )
}

fn cells() -> Result<()> {
    header(&[
        "cells",
        "rank",
        "sweeps",
        "one thread, s",
        "ns a cell and sweep",
        "peak with the cells, MB",
    ]);
    for count in [1_000_000, 10_000_000] {
        let mut line = String::new();
        let bytes = peak(|| {
            let (cells, start) = (ratings(count)?, Instant::now());
            let (fit, time) = (Completion::new().fit(&cells)?, start.elapsed().as_secs_f64());
            let (rank, sweeps) = (fit.rank(), fit.report().iterations);
            line = format!(
                "{rank} | {sweeps} | {time:.2} | {:.0}",
                time * 1e9 / (count * sweeps) as f64
            );
            Ok(())
        })?;
        println!("| {count} | {line} | {:.0} |", bytes / 1e6);
    }
    Ok(())
}

fn threads() -> Result<()> {
    header(&["two million cells", "one thread, s", "two, s", "ratio (target 1.6)"]);
    let cells = ratings(2_000_000)?;
    let events = Cells::from_events(
        cells.iter().map(|cell| cell.row),
        cells.iter().map(|cell| cell.column),
    )?;
    let line = |name: &str, work: &(dyn Fn() -> subspaces::Result<()> + Sync)| {
        let (one, two) = (seconds(1, work)?, seconds(2, work)?);
        println!("| {name} | {one:.2} | {two:.2} | {:.2} |", one / two);
        Ok::<(), subspaces::Error>(())
    };
    line("ratings", &|| Completion::new().fit(&cells).map(drop))?;
    let clicks = Clicks::new().rank(32).weight(5.0).penalty(20.0).tolerance(0.0).max_iterations(10);
    Ok(line("clicks, at fixed settings", &|| clicks.fit(&events).map(drop))?)
}

/// A row, a column and a value on each line.
fn read_cells(path: &Path) -> Result<Cells> {
    let all: Array2<f64> = read_npy(path)?;
    let ids = |j: usize| all.column(j).mapv(|id| id as u32);
    Ok(Cells::from_triplets(ids(0), ids(1), all.column(2))?)
}

fn serve(job: &str, folder: &Path) -> Result<()> {
    let split = || {
        Ok::<_, Box<dyn std::error::Error>>((
            read_cells(&folder.join("shown.npy"))?,
            read_cells(&folder.join("held.npy"))?,
        ))
    };
    let (time, answer) = match job {
        "ratings" => {
            let ((shown, held), settings) = (split()?, Completion::new());
            let values = Array1::from_iter(
                settings.fit(&shown)?.forecast(&held)?.iter().map(|cell| cell.value),
            );
            (seconds(1, || settings.fit(&shown))?, values.insert_axis(Axis(0)))
        }
        "clicks" => {
            let ((shown, held), fixed): (_, Array1<f64>) =
                (split()?, read_npy(folder.join("settings.npy"))?);
            let settings = Clicks::new().rank(fixed[0] as usize).weight(fixed[1]).penalty(fixed[2]);
            let settings = settings.tolerance(0.0).max_iterations(fixed[3] as usize);
            (seconds(1, || settings.fit(&shown))?, array![[settings.fit(&shown)?.ndcg(&held, 10)?]])
        }
        _ => {
            let table: Array2<f64> = read_npy(folder.join("x.npy"))?;
            let fill = || Completion::new().fit(&table)?.fill(&table);
            (seconds(1, fill)?, fill()?)
        }
    };
    write_npy(folder.join("answer.npy"), &answer)?;
    println!("{time}");
    Ok(())
}

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [job, folder] = &words[..]
        && ["ratings", "clicks", "table"].contains(&&job[..])
    {
        return serve(job, Path::new(folder));
    }
    for (name, table) in [("cells", cells as fn() -> Result<()>), ("threads", threads)] {
        if words.is_empty() || words.iter().any(|word| word == name) {
            table()?;
        }
    }
    Ok(())
}

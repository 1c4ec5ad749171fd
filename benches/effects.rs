//! Random effects: serving, refitting, and growth with width and with rows.
//!
//! `cargo bench --bench effects -- serving width rows` picks some of the tables. `effects peer MODEL
//! FAMILY FOLDER` is this crate's side of a comparison that `benches/peers/run` drives.

#[path = "support/measure.rs"]
mod measure;

use std::path::Path;

use ndarray::{Array1, Array2, Axis, s};
use ndarray_npy::{read_npy, write_npy};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use subspaces::estimators::Spread;
use subspaces::models::Family;
use subspaces::prelude::*;

use measure::{header, peak, seconds};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn normal(shape: (usize, usize), rng: &mut Xoshiro256PlusPlus) -> Array2<f64> {
    Array2::from_shape_simple_fn(shape, || rng.sample(rand_distr::StandardNormal))
}

/// Rows that mix up to 20 hidden features, in two of which the tasks' slopes differ.
fn table(tasks: usize, rows: usize, dimension: usize) -> (Array2<f64>, Array1<f64>, Vec<usize>) {
    let (rng, n, hidden) =
        (&mut Xoshiro256PlusPlus::seed_from_u64(0), tasks * rows, dimension.min(20));
    let (slopes, features, noise) =
        (normal((tasks, 3), rng), normal((n, hidden), rng), normal((n, 1), rng));
    let ids: Vec<usize> = (0..n).map(|i| i / rows).collect();
    let target = |i: usize| {
        slopes.slice(s![ids[i], ..2]).dot(&features.slice(s![i, ..2]))
            + slopes[(ids[i], 2)]
            + noise[(i, 0)]
    };
    (
        features.dot(&normal((hidden, dimension), rng)) + normal((n, dimension), rng),
        Array1::from_shape_fn(n, target),
        ids,
    )
}

fn serving() -> Result<()> {
    header(&["work", "seconds", "beside", "its seconds", "ratio", "target"]);
    let line = |work: &str, own: f64, other: &str, theirs: f64, target: &str| {
        println!(
            "| {work} | {own:.2e} | {other} | {theirs:.2e} | {:.2} | {target} |",
            own / theirs
        );
    };
    let (x, y, ids) = table(300, 21, 15);
    let old: Vec<usize> = (0..y.len()).filter(|i| i % 21 > 0).collect();
    let before = Tasks::from_rows(
        x.select(Axis(0), &old),
        y.select(Axis(0), &old),
        old.iter().map(|&i| ids[i]),
    )?;
    let (fit, after) = (RandomEffects::new().fit(&before)?, Tasks::from_rows(&x, &y, &ids)?);
    let (warm, cold) = (RandomEffects::new().warm_start(&fit), RandomEffects::new());
    line(
        "refit after 5% more rows",
        seconds(1, || warm.fit(&after))?,
        "a cold fit",
        seconds(1, || cold.fit(&after))?,
        "0.33",
    );
    let (row, model) = (x.slice(s![..1, ..]), fit.task(7).ok_or("task 7 is known")?);
    let in_hand = seconds(1, || model.forecast(row, 0.9))?;
    line(
        "forecast by id",
        seconds(1, || fit.forecast(row, [7], 0.9))?,
        "from a model in hand",
        in_hand,
        "2",
    );
    let first = seconds(1, || fit.adapt(x.slice(s![..20, ..]), y.slice(s![..20])))?;
    line("a task's posterior, once before its first forecast", first, "that forecast", in_hand, "");

    let fit = RandomEffects::new().drift(true).fit(&drifting(100)?)?;
    let next_row = |history: usize| -> Result<f64> {
        let (times, mut time) = (Array1::range(0.0, history as f64, 1.0), history as f64);
        let x = Array2::<f64>::ones((history, 2));
        let mut model = fit.adapt(Batch::new(&x)?.with_times(&times)?, (&times / 5.0).sin())?;
        Ok(seconds(1, || {
            time += 1.0;
            model.update(Batch::new(&[[0.5, 0.5]])?.with_times(&[time])?, [(time / 5.0).sin()])
        })?)
    };
    line(
        "a drifting task's next row, after a million",
        next_row(1_000_000)?,
        "after ten",
        next_row(10)?,
        "about 1",
    );
    Ok(())
}

fn drifting(tasks: usize) -> subspaces::Result<Tasks> {
    let (x, y, ids) = table(tasks, 40, 2);
    let times = Array1::from_shape_fn(y.len(), |i| (i % 40) as f64);
    let wave = Array1::from_shape_fn(y.len(), |i| 3.0 * (i as f64 / 5.0).sin());
    Tasks::from_rows(Batch::new(&x)?.with_times(&times)?, y + wave, ids)
}

fn crossed(tasks: usize) -> subspaces::Result<Tasks> {
    let ((x, y, ids), rng) = (table(tasks, 20, 2), &mut Xoshiro256PlusPlus::seed_from_u64(1));
    let (effects, levels) =
        (normal((tasks, 1), rng), Vec::from_iter(ids.iter().map(|_| rng.random_range(0..tasks))));
    Tasks::from_rows(
        Batch::new(&x)?.with_levels(&levels)?,
        y + effects.column(0).select(Axis(0), &levels),
        ids,
    )
}

/// The seconds of one fit, and the most megabytes that it held.
fn cost(settings: &RandomEffects, tasks: &Tasks) -> Result<[f64; 2]> {
    let start = std::time::Instant::now();
    let bytes = peak(|| settings.fit(tasks))?;
    Ok([start.elapsed().as_secs_f64(), bytes / 1e6])
}

fn width() -> Result<()> {
    header(&["tasks of 10 rows", "columns", "seconds", "ms a column", "MB", "kB a column"]);
    for (tasks, dimension) in [(20, 500), (20, 2000), (20, 20_000), (6, 20_000)] {
        let (x, y, ids) = table(tasks, 10, dimension);
        let [time, memory] = cost(&RandomEffects::new(), &Tasks::from_rows(x, y, ids)?)?;
        let each = |total: f64| 1e3 * total / dimension as f64;
        println!(
            "| {tasks} | {dimension} | {time:.2} | {:.2} | {memory:.0} | {:.1} |",
            each(time),
            each(memory)
        );
    }
    Ok(())
}

fn rows() -> Result<()> {
    header(&["model", "rows", "seconds", "MB", "ten times the rows: time", "memory (target 12)"]);
    let settings = RandomEffects::new();
    for (name, settings, make, tasks) in [
        ("a grouping", settings.clone(), crossed as fn(usize) -> _, 3000),
        ("drift", settings.drift(true), drifting, 500),
    ] {
        let (small, large) = (make(tasks)?, make(10 * tasks)?);
        let ([time, memory], [more_time, more_memory]) =
            (cost(&settings, &small)?, cost(&settings, &large)?);
        println!(
            "| {name} | {} | {time:.2} | {memory:.1} | {:.1} | {:.1} |",
            small.rows(),
            more_time / time,
            more_memory / memory
        );
    }
    Ok(())
}

/// Reads `x`, `y`, `task` and `level`, fits the rows that `known` marks, and prints the seconds. The
/// answer is the log-likelihood, and then the predictions of the other rows.
fn peer(model: &str, family: &str, folder: &Path) -> Result<()> {
    let (x, y): (Array2<f64>, Array1<f64>) =
        (read_npy(folder.join("x.npy"))?, read_npy(folder.join("y.npy"))?);
    let [ids, levels, known] = ["task", "level", "known"]
        .map(|name| read_npy::<_, Array1<i64>>(folder.join(format!("{name}.npy"))));
    let (ids, levels, known) =
        (ids?, levels?.mapv(|level| level as usize).to_vec(), known?.mapv(|known| known as f64));
    let fixed = RandomEffects::new().rank(0).spread(Spread::Diagonal).guard(false);
    let settings = match model {
        "default" => RandomEffects::new(),
        "slopes" => fixed,
        _ => fixed.shared_only(0..x.ncols()),
    };
    let settings = settings.family(match family {
        "binary" => Family::Binary,
        "count" => Family::Count,
        _ => Family::Gaussian,
    });
    let rows =
        if model == "crossed" { Batch::new(&x)?.with_levels(&levels)? } else { Batch::new(&x)? };
    let tasks = Tasks::from_rows(rows.with_weights(&known)?, y, &ids)?;
    let fit = settings.fit(&tasks)?;
    let hidden = fit
        .predict(rows, &ids)?
        .into_iter()
        .zip(&known)
        .filter(|row| *row.1 == 0.0)
        .map(|row| row.0);
    write_npy(
        folder.join("answer.npy"),
        &Array1::from_iter([fit.log_likelihood()].into_iter().chain(hidden)),
    )?;
    println!("{}", seconds(1, || settings.fit(&tasks))?);
    Ok(())
}

fn main() -> Result<()> {
    let named: Vec<String> = std::env::args().skip(1).filter(|name| name != "--bench").collect();
    if let [mode, model, family, folder] = &named[..]
        && mode == "peer"
    {
        return peer(model, family, Path::new(folder));
    }
    let parts = [("serving", serving as fn() -> Result<()>), ("width", width), ("rows", rows)];
    let is_wanted = |name: &str| named.is_empty() || named.iter().any(|wanted| wanted == name);
    parts.into_iter().filter(|(name, _)| is_wanted(name)).try_for_each(|(_, part)| part())
}

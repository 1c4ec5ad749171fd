//! The cost of a row of `Monitor`, on one thread. It prints tables; `cargo bench --bench monitor --
//! rows wide memory` picks some.

use std::hint::black_box;
use std::time::Instant;

use ndarray::{Array1, Array2, Axis, s};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use subspaces::Result;
use subspaces::online::Monitor;
use subspaces::prelude::*;

/// Sensors that follow five slow factors, under noise.
struct Plant {
    loadings: Array2<f64>,
    factors: Array1<f64>,
    /// The size of a cycle of 64 rows in the first factor, and the rows so far.
    cycle: f64,
    time: f64,
    rng: Xoshiro256PlusPlus,
}

impl Plant {
    fn new(sensors: usize) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let loadings = Array2::from_shape_simple_fn((sensors, 5), || rng.random_range(-1.0..1.0));
        Self { loadings, factors: Array1::zeros(5), cycle: 0.0, time: 0.0, rng }
    }

    fn rows(&mut self, count: usize, gaps: f64) -> Array2<f64> {
        let mut rows = Array2::zeros((count, self.loadings.nrows()));
        for mut row in rows.rows_mut() {
            let noise =
                |rng: &mut Xoshiro256PlusPlus| rng.sample::<f64, _>(rand_distr::StandardNormal);
            self.factors.mapv_inplace(|factor| 0.8 * factor + 0.6 * noise(&mut self.rng));
            self.time += 1.0;
            self.factors[0] += self.cycle * (std::f64::consts::TAU * self.time / 64.0).sin();
            row.assign(&self.loadings.dot(&self.factors));
            row.mapv_inplace(|signal| {
                if self.rng.random_bool(gaps) {
                    f64::NAN
                } else {
                    signal + 0.3 * noise(&mut self.rng)
                }
            });
        }
        rows
    }
}

/// The seconds that a row takes, and the share of alarms.
fn watch(monitor: &mut Monitor, rows: &Array2<f64>) -> Result<(f64, f64)> {
    let (start, mut alarms) = (Instant::now(), 0.0);
    for row in rows.rows() {
        alarms += f64::from(monitor.observe(Row::with_gaps(&row)?)?.is_alarm());
    }
    Ok((start.elapsed().as_secs_f64() / rows.nrows() as f64, alarms / rows.nrows() as f64))
}

/// The seconds of a d x d matrix times a vector, by the faster of faer and ndarray, with all in cache.
fn product_seconds(d: usize) -> f64 {
    let count = 1 + 20_000_000 / (d * d + 200);
    let time = |work: &mut dyn FnMut()| {
        let start = Instant::now();
        (0..count).for_each(|_| work());
        start.elapsed().as_secs_f64() / count as f64
    };
    let (a, x, mut y) =
        (faer::Mat::full(d, d, 0.5), faer::Mat::full(d, 1, 0.5), faer::Mat::zeros(d, 1));
    let by_faer = time(&mut || {
        faer::linalg::matmul::matmul(
            black_box(&mut y),
            faer::Accum::Replace,
            black_box(&a),
            &x,
            1.0,
            faer::Par::Seq,
        )
    });
    let (a, x, mut y) =
        (Array2::from_elem((d, d), 0.5), Array1::from_elem(d, 0.5), Array1::zeros(d));
    by_faer.min(time(&mut || {
        ndarray::linalg::general_mat_vec_mul(1.0, black_box(&a), &x, 0.0, black_box(&mut y))
    }))
}

fn rows() -> Result<()> {
    println!(
        "| sensors | gaps | a cycle | a row with learning, us | a matrix-vector product, us | ratio |\n|---|---|---|---|---|---|"
    );
    for (d, gaps, has_cycle, count) in [
        (8, 0.0, false, 25_600),
        (8, 0.0, true, 25_600),
        (52, 0.0, false, 25_600),
        (52, 0.0, true, 25_600),
        (52, 0.1, false, 5120),
        (200, 0.0, false, 5120),
    ] {
        let mut plant = Plant { cycle: f64::from(has_cycle), ..Plant::new(d) };
        let (mut monitor, rows) = (Monitor::fit(plant.rows(5000, 0.0))?, plant.rows(count, gaps));
        // From the second pass on, every row is also learned.
        watch(&mut monitor, &rows)?;
        let (mut row, mut product) = (f64::INFINITY, f64::INFINITY);
        for _ in 0..9 {
            (row, product) =
                (row.min(watch(&mut monitor, &rows)?.0), product.min(product_seconds(d)));
        }
        println!(
            "| {d} | {gaps} | {has_cycle} | {:.2} | {:.3} | {:.1} |",
            row * 1e6,
            product * 1e6,
            row / product
        );
    }
    Ok(())
}

/// The most bytes that `work` holds at once, and those that it keeps, in MB.
fn megabytes(work: impl FnOnce() -> Result<()>) -> Result<(f64, f64)> {
    let mut outcome = Ok(());
    let counts = allocation_counter::measure(|| outcome = work());
    outcome.map(|()| (counts.bytes_max as f64 / 1e6, counts.bytes_current as f64 / 1e6))
}

fn wide() -> Result<()> {
    println!(
        "| sensors | fit to 500 rows, s | a row, ms | with 10% of gaps | alarms | peak with the data, MB |\n|---|---|---|---|---|---|"
    );
    for d in [2000, 20_000] {
        let (peak, _) = megabytes(|| {
            let mut plant = Plant::new(d);
            let (trusted, start) = (plant.rows(500, 0.0), Instant::now());
            let (mut monitor, fit) = (Monitor::fit(&trusted)?, start.elapsed().as_secs_f64());
            let mut blocks = |count: usize, gaps: f64| {
                let mut results = Array2::zeros((count, 2));
                for mut result in results.rows_mut() {
                    (result[0], result[1]) = watch(&mut monitor, &plant.rows(256, gaps))?;
                }
                // The first five blocks are still waiting, or follow other rows than these.
                let learning = results.slice(s![5.., 0]).mean().unwrap_or_default();
                Ok::<_, subspaces::Error>((
                    learning * 1e3,
                    results.sum_axis(Axis(0))[1] / count as f64,
                ))
            };
            let ((complete, alarms), (gapped, _)) = (blocks(12, 0.0)?, blocks(7, 0.1)?);
            print!("| {d} | {fit:.1} | {complete:.2} | {gapped:.2} | {alarms:.3} ");
            Ok(())
        })?;
        println!("| {peak:.0} |");
    }
    Ok(())
}

fn memory() -> Result<()> {
    println!("| rows of 52 sensors | held, MB | peak, MB |\n|---|---|---|");
    let mut plant = Plant::new(52);
    let (trusted, rows) = (plant.rows(500, 0.0), plant.rows(10_240, 0.0));
    for passes in [1, 10, 100] {
        let mut kept = None;
        let (peak, held) = megabytes(|| {
            let monitor = kept.insert(Monitor::fit(&trusted)?);
            (0..passes).try_for_each(|_| watch(monitor, &rows).map(drop))
        })?;
        println!("| {} | {held:.2} | {peak:.2} |", passes * rows.nrows());
    }
    Ok(())
}

fn main() -> Result<()> {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().expect("a thread can start");
    for (name, table) in [("rows", rows as fn() -> Result<()>), ("wide", wide), ("memory", memory)]
    {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            pool.install(table)?;
            println!();
        }
    }
    Ok(())
}

//! The time of each fast path, for comparing two versions of the crate. An argument
//! keeps those whose names hold it.

mod support;

use std::hint::black_box;
use std::time::{Duration, Instant};

use subspaces::Result;
use subspaces::estimators::{CrossMoments, Landscape, MethodOfMoments, Objective, Spread};
use subspaces::online::{Covariance, FrequentDirections, Hrd, IncrementalSvd, SketchLearner};
use subspaces::prelude::*;

/// Prints the mean and the least time of at least ten runs, which take two seconds or more.
fn bench<T>(name: &str, mut work: impl FnMut() -> Result<T>) -> Result<()> {
    if std::env::args().skip(1).any(|word| !word.starts_with("--") && !name.contains(&word)) {
        return Ok(());
    }
    let (begin, mut times) = (Instant::now(), Vec::new());
    while times.len() < 10 || begin.elapsed() < Duration::from_secs(2) {
        let start = Instant::now();
        black_box(work()?);
        times.push(start.elapsed());
    }
    times.sort();
    let mean = begin.elapsed() / times.len() as u32;
    println!("| {name} | {mean:.3?} | {:.3?} |", times[0]);
    Ok(())
}

fn estimators() -> Result<()> {
    let (many, wide) = (support::tasks(1600, 25, 100)?, support::tasks(200, 25, 784)?);
    bench("moments/40000x100", || MethodOfMoments::new(5).fit(&many))?;
    bench("moments/5000x784", || MethodOfMoments::new(5).fit(&wide))?;
    bench("cross moments/40000x100", || CrossMoments::new(5).fit(&many))?;

    let tall = support::tasks(20, 6400, 100)?;
    bench("landscape/compress 20x6400", || Landscape::new(5).objective(&tall))?;
    for (name, tasks) in [("1600x25", &many), ("20x6400", &tall)] {
        let objective = Landscape::new(5).objective(tasks)?;
        let point = vec![0.1; objective.dimension()];
        let mut gradient = point.clone();
        bench(&format!("landscape/evaluate {name}"), || objective.evaluate(&point, &mut gradient))?;
    }
    bench("landscape/fit 1600x25", || Landscape::new(5).fit(&many))?;

    let (small, fixed) = (support::tasks(200, 20, 15)?, RandomEffects::new().rank(5).guard(false));
    bench("random effects/defaults 200x20", || RandomEffects::new().fit(&small))?;
    bench("random effects/reduced rank 1600x25", || fixed.clone().spread(Spread::None).fit(&many))?;
    Ok(())
}

fn streams() -> Result<()> {
    let (rows, narrow) = (support::stream(4000, 784)?, support::stream(1000, 50)?);
    bench("covariance/4000x784", || Covariance::new(784)?.update(&rows))?;
    bench("incremental svd/4000x784", || IncrementalSvd::new(784, 20)?.update(&rows))?;
    bench("frequent directions/4000x784", || FrequentDirections::new(784, 20)?.update(&rows))?;

    let learners: [(&str, Box<dyn OnlineLearner>, _); 3] = [
        ("incremental svd/row of 784", Box::new(SketchLearner::incremental_svd(784, 20)?), &rows),
        ("portfolio/row of 784", Box::new(Portfolio::new(784, 20)?), &rows),
        ("hrd/row of 50", Box::new(Hrd::new(50, 10)?), &narrow),
    ];
    for (name, mut learner, rows) in learners {
        let mut round = 0;
        bench(name, || {
            round += 1;
            learner.observe(rows.row(round % rows.nrows()))
        })?;
    }

    let rng = &mut support::rng();
    let (a, b) = (Subspace::random(10_000, 50, rng)?, Subspace::random(10_000, 50, rng)?);
    bench("principal angles/10000x50", || a.principal_angles(&b))?;
    Ok(())
}

fn main() -> Result<()> {
    println!("| work | mean | least |\n|---|---|---|");
    estimators()?;
    streams()
}

//! Criterion benchmarks of each fast path, for comparing two versions of the crate.

mod support;

use criterion::Criterion;
use subspaces::Result;
use subspaces::estimators::{CrossMoments, Landscape, MethodOfMoments, Objective, Spread};
use subspaces::online::{Covariance, FrequentDirections, Hrd, IncrementalSvd, SketchLearner};
use subspaces::prelude::*;

fn bench<T>(criterion: &mut Criterion, name: &str, mut work: impl FnMut() -> Result<T>) {
    criterion.bench_function(name, |bencher| bencher.iter(|| work().expect("valid input")));
}

fn estimators(c: &mut Criterion) -> Result<()> {
    let (many, wide) = (support::tasks(1600, 25, 100)?, support::tasks(200, 25, 784)?);
    bench(c, "moments/40000x100", || MethodOfMoments::new(5).fit(&many));
    bench(c, "moments/5000x784", || MethodOfMoments::new(5).fit(&wide));
    bench(c, "cross moments/40000x100", || CrossMoments::new(5).fit(&many));

    let tall = support::tasks(20, 6400, 100)?;
    bench(c, "landscape/compress 20x6400", || Landscape::new(5).objective(&tall));
    for (name, tasks) in [("1600x25", &many), ("20x6400", &tall)] {
        let objective = Landscape::new(5).objective(tasks)?;
        let point = vec![0.1; objective.dimension()];
        let mut gradient = point.clone();
        bench(c, &format!("landscape/evaluate {name}"), || {
            objective.evaluate(&point, &mut gradient)
        });
    }
    bench(c, "landscape/fit 1600x25", || Landscape::new(5).fit(&many));

    let (small, fixed) = (support::tasks(200, 20, 15)?, RandomEffects::new().rank(5).guard(false));
    bench(c, "random effects/defaults 200x20", || RandomEffects::new().fit(&small));
    bench(c, "random effects/reduced rank 1600x25", || {
        fixed.clone().spread(Spread::None).fit(&many)
    });
    Ok(())
}

fn streams(c: &mut Criterion) -> Result<()> {
    let (rows, narrow) = (support::stream(4000, 784)?, support::stream(1000, 50)?);
    bench(c, "covariance/4000x784", || Covariance::new(784)?.update(&rows));
    bench(c, "incremental svd/4000x784", || IncrementalSvd::new(784, 20)?.update(&rows));
    bench(c, "frequent directions/4000x784", || FrequentDirections::new(784, 20)?.update(&rows));

    let learners: [(&str, Box<dyn OnlineLearner>, _); 3] = [
        ("incremental svd/row of 784", Box::new(SketchLearner::incremental_svd(784, 20)?), &rows),
        ("portfolio/row of 784", Box::new(Portfolio::new(784, 20)?), &rows),
        ("hrd/row of 50", Box::new(Hrd::new(50, 10)?), &narrow),
    ];
    for (name, mut learner, rows) in learners {
        let mut round = 0;
        bench(c, name, || {
            round += 1;
            learner.observe(rows.row(round % rows.nrows()))
        });
    }

    let rng = &mut support::rng();
    let (a, b) = (Subspace::random(10_000, 50, rng)?, Subspace::random(10_000, 50, rng)?);
    bench(c, "principal angles/10000x50", || a.principal_angles(&b));
    Ok(())
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    estimators(&mut criterion)?;
    streams(&mut criterion)?;
    criterion.final_summary();
    Ok(())
}

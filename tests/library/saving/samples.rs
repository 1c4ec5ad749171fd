//! One value of every type that can be saved, with the answers by which it is judged.

use ndarray::{Array2, array};
use serde::Serialize;
use serde::de::DeserializeOwned;
use subspaces::Result;
use subspaces::estimators::*;
use subspaces::online::hrd::{Diameters, Partition, SphericalTree};
use subspaces::online::*;
use subspaces::prelude::*;

use crate::conformance::LEARNERS;

/// What to do with each sample.
pub trait Visitor {
    fn visit<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        value: T,
        answers: fn(T) -> Result<Vec<f64>>,
    );
}

/// Rows shorter than 1 from integer arithmetic, so that no generator's version matters.
fn rows(first: usize, count: usize) -> Array2<f64> {
    Array2::from_shape_fn((count, 3), |(i, j)| {
        (((first + i) * (first + i + 3 * j + 1) * (j + 2) + j) % 23) as f64 / 25.0 - 0.44
    })
}

fn model(model: TaskModel) -> Result<Vec<f64>> {
    let upper = model.has_posterior().then(|| model.forecast(rows(50, 2), 0.9)).transpose()?;
    Ok(model
        .predict(rows(50, 2))?
        .into_iter()
        .chain(upper.into_iter().flat_map(|forecast| forecast.upper))
        .collect())
}

fn transfer(fit: impl Transfer) -> Result<Vec<f64>> {
    model(fit.adapt(rows(60, 4), [1.0, -0.5, 0.25, 2.0])?)
}

fn learner(mut learner: impl OnlineLearner) -> Result<Vec<f64>> {
    let losses = run(&mut learner, rows(70, 12))?.losses;
    Ok(losses.into_iter().chain(learner.regret_bound().map(|bound| bound.regret(1.0))).collect())
}

fn pca(pca: Pca) -> Result<Vec<f64>> {
    Ok(pca.variances().into_iter().chain(pca.whiten(rows(80, 2))?).collect())
}

fn sketch(mut sketch: impl Sketch) -> Result<Vec<f64>> {
    sketch.update(rows(70, 3))?;
    Ok(pca(sketch.pca(1)?)?.into_iter().chain(sketch.error_bound()).collect())
}

fn trained<L: OnlineLearner>(learner: Result<L>) -> Result<L> {
    let mut learner = learner?;
    run(&mut learner, rows(0, 27)).map(|_| learner)
}

fn filled<S: Sketch>(sketch: Result<S>) -> Result<S> {
    let mut sketch = sketch?;
    sketch.update(rows(0, 20))?;
    sketch.update(rows(20, 3)).map(|()| sketch)
}

pub fn visit_all(visitor: &mut impl Visitor) -> Result<()> {
    visit_estimators(visitor)?;
    visit_online(visitor)
}

fn visit_estimators(visitor: &mut impl Visitor) -> Result<()> {
    let x = rows(0, 48);
    let y = ndarray::Array1::from_shape_fn(48, |i| {
        (i / 6) as f64 * (x[(i, 0)] - 0.5 * x[(i, 2)] + 0.1) + (i * i % 7) as f64 / 20.0
    });
    let id = |i: usize| {
        if i < 6 {
            subspaces::models::TaskId::from("Zoë")
        } else {
            (u64::MAX - (i / 6) as u64).into()
        }
    };
    let tasks = Tasks::from_rows(&x, &y, (0..48).map(id))?;
    let plane = Subspace::from_rows([[1.0, 2.0, 2.0], [0.0, 1.0, -3.0]])?;
    visitor.visit("subspace", plane.clone(), |subspace| {
        Ok(subspace.project([1.0, 0.0, 0.0])?.to_vec())
    });
    visitor.visit("projected_ols", ProjectedOls::new(plane).intercept(true), transfer);
    visitor.visit("alone", Alone::new().fit(&tasks)?, transfer);
    let pooled = Pooled::new().intercept(true).fit(&tasks)?;
    visitor.visit("task_model", pooled.model().clone(), model);
    visitor.visit("pooled_fit", pooled, transfer);
    visitor.visit("moments_fit", MethodOfMoments::new(2).intercept(true).fit(&tasks)?, transfer);
    visitor.visit("landscape_fit", Landscape::new(1).intercept(true).fit(&tasks)?, |fit| {
        let own = fit.task("Zoë").map(model).transpose()?.unwrap_or_default();
        Ok([own, vec![fit.report().objective], transfer(fit)?].concat())
    });
    let random = RandomEffects::new().fit(&tasks)?;
    visitor.visit("prior", random.prior().clone(), transfer);
    visitor.visit("posterior", random.adapt(rows(55, 2), [0.5, 1.5])?, |mut posterior| {
        posterior.update_row([0.1, 0.2, 0.3], 1.0).and_then(|()| model(posterior))
    });
    visitor.visit("random_effects_fit", random, |fit| {
        Ok([
            fit.forecast(rows(50, 2), [u64::MAX - 3, 0], 0.9)?.lower.to_vec(),
            vec![fit.log_likelihood()],
            transfer(fit)?,
        ]
        .concat())
    });

    let (mut plain, mut cross) = (
        MethodOfMoments::new(2).whiten(true).accumulator(3)?,
        CrossMoments::new(2).accumulator(3)?,
    );
    plain.update(&x, &y)?;
    cross.update(&x, &y, (0..48).map(id))?;
    visitor.visit("moment_accumulator", plain, |mut sums| {
        sums.update([[3.0, 1.0, 2.0]], [9.0]).and_then(|()| transfer(sums.fit()?))
    });
    visitor.visit("cross_moment_accumulator", cross, |mut sums| {
        sums.update([[3.0, 1.0, 2.0]], [9.0], ["Zoë"])
            .and_then(|()| Ok(sums.fit()?.eigenvalues().to_vec()))
    });
    Ok(())
}

fn visit_online(visitor: &mut impl Visitor) -> Result<()> {
    visitor.visit("covariance", filled(Covariance::builder(3).memory(0.9).build())?, sketch);
    visitor.visit(
        "incremental_svd",
        filled(IncrementalSvd::builder(3, 1).spare(1).build())?,
        sketch,
    );
    visitor.visit(
        "frequent_directions",
        filled(FrequentDirections::builder(3, 1).spare(1).build())?,
        sketch,
    );
    visitor.visit("pca", filled(Covariance::new(3))?.pca(2)?, pca);
    // Each of these holds the stored form of its own learner type.
    for make in [0, 1, 2, 4, 6, 7, 8].map(|i| LEARNERS[i]) {
        let member = trained(make(3, 1))?;
        visitor.visit(&format!("learner_{}", member.name().replace('-', "_")), member, learner);
    }
    visitor.visit("portfolio", trained(Portfolio::new(3, 1))?, learner);
    visitor.visit("standardized", trained(Fantope::new(3, 2).map(Standardized::new))?, learner);

    visitor.visit(
        "learner_sketched_fantope",
        trained(SketchedFantope::builder(3, 1).build().map(BuiltinLearner::from))?,
        learner,
    );
    let standardizing = || FrequentDirections::builder(3, 1).spare(1).standardize(true).build();
    visitor.visit("standardizing_sketch", filled(standardizing())?, sketch);
    let mut single = Covariance::builder(3).standardize(true).build()?;
    single.update(Batch::new(&rows(0, 40))?.in_single_precision())?;
    visitor.visit(
        "aligned_pca",
        single.pca(2)?.aligned_with(&filled(standardizing())?.pca(2)?)?,
        pca,
    );
    visitor.visit("single_covariance", single, sketch);

    for (name, settings) in
        [("monitor", Monitor::builder()), ("low_rank_monitor", Monitor::builder().rank(1))]
    {
        let mut monitor = settings.delay(64).fit(rows(0, 40))?;
        monitor.observe(Row::with_gaps(&[0.1, f64::NAN, 0.2])?)?;
        visitor.visit(name, monitor, |mut monitor| {
            rows(50, 90).rows().into_iter().try_for_each(|row| monitor.observe(row).map(drop))?;
            let reading = monitor.observe(Row::with_gaps(&[f64::NAN, 0.3, -0.2])?)?;
            Ok(vec![reading.score(), reading.filled()[0], reading.sd()[0]])
        });
    }

    // With a counter, a cycle, context, an accepted change, and an event that is going on.
    let eventful = |t: usize| {
        let [a, b, c] = [0, 1, 2].map(|j| rows(t, 1)[(0, j)]);
        [a + if t >= 70 { 9.0 } else { 0.0 }, t as f64 + b, if t >= 84 { 0.1 } else { c }, a * c]
    };
    let settings = Monitor::builder().context([3]).steady([0]).seasons([23.0]).delay(64);
    let mut monitor = settings.fit(Vec::from_iter((0..60).map(eventful)))?;
    for t in 60..110 {
        monitor.observe(eventful(t))?;
        if t == 80 {
            monitor.accept()?;
        }
    }
    visitor.visit("event", monitor.open_event().unwrap(), |event| {
        Ok(vec![event.rows() as f64, event.peak(), event.suspects().len() as f64])
    });
    visitor.visit("eventful_monitor", monitor, |mut monitor| {
        let mut answers = Vec::new();
        for (t, row) in (110..).zip(rows(110, 50).rows()) {
            let row = [row[0] + 9.0, f64::from(t) + row[1], row[2], row[0] * row[2]];
            let reading = monitor.observe(row)?;
            answers.extend([reading.score(), reading.expected()[1]]);
            answers.extend(reading.closed_event().map(Event::peak));
        }
        Ok(answers)
    });

    let mut coreset = Coreset::builder(3, 1).oversampling(1.0).seed(7).build()?;
    rows(0, 30).rows().into_iter().try_for_each(|row| coreset.offer(row).map(drop))?;
    visitor.visit("coreset", coreset, |mut coreset| {
        rows(70, 20)
            .rows()
            .into_iter()
            .try_for_each(|row| coreset.offer(row).map(drop))
            .map(|()| coreset.weights().to_vec())
    });
    let mut hedge = Hedge::new(2, LearningRate::Anytime(1.5))?;
    hedge.update(&[0.25, 1.0])?;
    let mut tree = MassTree::clone(&hedge);
    tree.split(0, &[1.0, 2.0])?;
    visitor.visit("hedge", hedge, |mut hedge| Ok(vec![hedge.update(&[1.0, 0.0])?, hedge.loss()]));
    visitor.visit("mass_tree", tree, |mut tree| {
        Ok(vec![tree.update(&[1.0, 0.0, 0.5])?, tree.regret_bound(2).unwrap_or(0.0)])
    });
    let mut tree = SphericalTree::builder(2)
        .schedule(Diameters::new().with_floor(0.01).with_cap(0.5))
        .max_leaves(500)
        .build()?;
    tree.insert(array![0.3, 0.9], 3)?;
    visitor.visit("spherical_tree", tree, |mut tree| {
        tree.insert([-0.7, 0.2], 4)
            .and_then(|_| Ok(vec![tree.leaves() as f64, tree.locate([0.31, 0.9])? as f64]))
    });
    Ok(())
}

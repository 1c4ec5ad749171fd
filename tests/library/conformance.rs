use subspaces::conformance::{check_estimator, check_learner, check_losses};
use subspaces::control::Budget;
use subspaces::estimators::*;
use subspaces::online::hrd::{Diameters, SphericalTree};
use subspaces::online::*;
use subspaces::prelude::*;
use subspaces::{Error, Result};

use crate::common::*;

#[test]
fn every_estimator_conforms() {
    let mut all = vec![
        Landscape::new(2)
            .start(Start::Random { seed: 1 })
            .optimizer(Optimizer::perturbed_descent(1).max_iterations(300))
            .boxed(),
    ];
    for on in [false, true] {
        all.extend([
            Alone::new().intercept(on).boxed(),
            Pooled::new().intercept(on).boxed(),
            RandomEffects::new().intercept(on).boxed(),
        ]);
        all.push(
            RandomEffects::new()
                .rank(1)
                .spread(Spread::None)
                .intercept(on)
                .mean(on)
                .guard(false)
                .boxed(),
        );
        all.push(MethodOfMoments::new(1).intercept(on).whiten(on).boxed());
        all.push(CrossMoments::new(1).intercept(on).whiten(on).boxed());
        all.push(Landscape::new(1).intercept(on).whiten(on).boxed());
    }
    for (i, estimator) in all.iter().enumerate() {
        assert_eq!(check_estimator(estimator), Ok(()), "estimator {i}");
    }
}

pub type Make = fn(usize, usize) -> Result<BuiltinLearner>;

pub const LEARNERS: [Make; 10] = [
    |d, k| Fixed::paper_baseline(d, k, &mut rng(1)).map(Into::into),
    |d, k| SketchLearner::leader(d, k).map(Into::into),
    |d, k| SketchLearner::incremental_svd(d, k).map(Into::into),
    |d, k| {
        SketchLearner::new(
            IncrementalSvd::builder(d, k).center(false).spare(0).memory(0.9).build()?,
            k,
        )
        .map(Into::into)
    },
    |d, k| SketchLearner::frequent_directions(d, k).map(Into::into),
    |d, k| Fantope::new(d, k).map(Into::into),
    |d, k| Fantope::builder(d, k).refresh_every(4).build().map(Into::into),
    |d, k| Hrd::builder(d, k).leaf_points(3, 6).oversampling(1.0).build().map(Into::into),
    |d, k| {
        let tree = SphericalTree::builder(d).schedule(Diameters::new().with_floor(0.9)).build()?;
        ExactHrd::builder(d, k)
            .partition(tree)
            .coreset(Coreset::builder(d, k).oversampling(1.0).build()?)
            .max_experts(10_000)
            .build()
            .map(Into::into)
    },
    |d, k| SketchedFantope::new(d, k).map(Into::into),
];

#[test]
fn every_learner_conforms() {
    for (i, make) in LEARNERS.iter().enumerate() {
        assert_eq!(check_learner(make), Ok(()), "learner {i}");
    }
    check_learner(Portfolio::new).unwrap();
    check_learner(|d, k| {
        SketchLearner::new(IncrementalSvd::builder(d, k).standardize(true).build()?, k)
    })
    .unwrap();
    check_learner(|d, k| Standardized::new(Portfolio::new(d, k)?).with_warm_up(3)).unwrap();
    check_learner(|d, k| SketchLearner::new(IncrementalSvd::new(d, k)?, k)).unwrap();
    check_learner(|d, k| SketchLearner::new(Covariance::builder(d).memory(0.5).build()?, k))
        .unwrap();
}

#[test]
fn i13_no_learner_looks_ahead() {
    for (i, make) in LEARNERS.iter().enumerate() {
        assert_eq!(check_losses(make), Ok(()), "learner {i}");
    }
    check_losses(Portfolio::new).unwrap();
}

#[derive(Debug)]
struct Peeking(SketchLearner<Covariance>);

impl OnlineLearner for Peeking {
    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn subspace(&self) -> Subspace {
        self.0.subspace()
    }

    fn learn(&mut self, row: Row<'_>) -> Result<()> {
        self.0.learn(row)
    }

    fn observe_row(&mut self, row: Row<'_>) -> Result<f64> {
        self.learn(row).and_then(|()| self.expected_loss(row))
    }
}

#[test]
fn every_sketch_conforms() {
    subspaces::conformance::check_sketch(|d, _| Covariance::new(d)).unwrap();
    subspaces::conformance::check_sketch(IncrementalSvd::new).unwrap();
    subspaces::conformance::check_sketch(FrequentDirections::new).unwrap();
    subspaces::conformance::check_sketch(|d, _| Covariance::builder(d).standardize(true).build())
        .unwrap();
    subspaces::conformance::check_sketch(|d, k| {
        FrequentDirections::builder(d, k).standardize(true).memory(0.9).build()
    })
    .unwrap();
}

#[test]
fn built_in_fits_check_their_targets_even_when_called_directly() {
    let tasks = draw(&population(3, 2, &mut rng(1)), 12, 8, &mut rng(2)).tasks;
    let x = Batch::new(&[[1.0, 2.0, 3.0]]).unwrap();
    for estimator in [
        Alone::new().boxed(),
        Pooled::new().boxed(),
        Landscape::new(1).boxed(),
        RandomEffects::new().boxed(),
    ] {
        let fit = estimator.fit(&tasks).unwrap();
        assert!(message(fit.adapt_batch(x, &ndarray::array![1.0, 2.0])).contains("targets"));
        assert!(message(fit.adapt_batch(x, &ndarray::array![f64::NAN])).contains("NaN"));
        assert!(
            message(fit.adapt(x, Row::new(&[1.0]).unwrap().with_weight(2.0).unwrap()))
                .contains("weight")
        );
    }
}

#[test]
fn a_users_snapshot_may_have_huge_variances_and_gets_the_sign_rule() {
    let line = Subspace::from_orthonormal([[-1.0], [0.0]]).unwrap();
    let pca = Pca::new(line.clone(), [0.0; 2], [1e120], 2e120).unwrap();
    assert_eq!((pca.components()[(0, 0)], pca.variance_ratios()[0]), (1.0, 0.5));
    assert!(Pca::new(line, [0.0; 2], [f64::NAN], 1.0).is_err());
}

/// Never learns, and claims to have no regret.
#[derive(Debug)]
struct Boastful(Subspace, f64);

impl OnlineLearner for Boastful {
    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn subspace(&self) -> Subspace {
        self.0.clone()
    }

    fn learn(&mut self, row: Row<'_>) -> Result<()> {
        self.check(row)
    }

    fn regret_bound(&self) -> Option<RegretBound> {
        RegretBound::new(1.0, 0.0, self.1).ok()
    }
}

#[test]
fn the_suites_catch_faulty_types() {
    let peeking = |d, k| SketchLearner::leader(d, k).map(Peeking);
    assert!(message(check_losses(peeking)).contains("do not sum"));
    assert!(message(check_learner(peeking)).contains("another loss"));

    for claim in [0.0, 30.0, 1e9] {
        let idle = |d, k| Subspace::first_axes(d, k).map(|axes| Boastful(axes, claim));
        assert!(message(check_losses(idle)).contains("its bound"), "{claim}");
    }

    let vague = |d, k| Fantope::new(d, k).map_err(|_| Error::Numerical { what: "something" });
    assert!(message(check_learner(vague)).contains("wrong cause"));

    struct Careless;
    impl Estimator for Careless {
        type Fit = Alone;
        fn fit_with(&self, _: &Tasks, _: &mut subspaces::control::Control<'_>) -> Result<Alone> {
            Ok(Alone::new())
        }
    }
    assert!(message(check_estimator(&Careless)).contains("wrong width"));
}

#[test]
fn impossible_ranks_are_named_and_the_greatest_works() {
    let rng = &mut rng(1);
    let tasks = draw(&population(3, 2, rng), 12, 8, rng).tasks;
    let kinds: [fn(usize) -> BoxedEstimator; 3] = [
        |r| MethodOfMoments::new(r).boxed(),
        |r| CrossMoments::new(r).boxed(),
        |r| Landscape::new(r).boxed(),
    ];
    for kind in kinds {
        assert_eq!(kind(3).fit(&tasks).unwrap().subspace().unwrap().rank(), 3);
        for rank in [0, 4, usize::MAX] {
            assert_eq!(kind(rank).fit(&tasks).err(), Some(Error::Rank { rank, min: 1, max: 3 }));
        }
    }
    assert!([0, 4].iter().all(|&rank| RandomEffects::new().rank(rank).fit(&tasks).is_ok()));
    assert_eq!(
        RandomEffects::new().rank(5).fit(&tasks).err(),
        Some(Error::Rank { rank: 5, min: 0, max: 4 })
    );
}

#[test]
fn settings_that_are_nan_or_out_of_range_are_named() {
    let tasks = Tasks::from_rows([[1.0], [2.0]], [1.0, 3.0], [0, 1]).unwrap();
    for bad in [f64::NAN, -1.0, f64::INFINITY] {
        let failures = [
            ("memory", message(Covariance::builder(2).memory(bad).build())),
            ("memory", message(FrequentDirections::builder(2, 1).memory(bad).build())),
            ("oversampling", message(Coreset::builder(2, 1).oversampling(bad).build())),
            ("epsilon", message(SketchedFantope::builder(2, 1).epsilon(bad).build())),
            ("tolerance", message(Krylov::new(1).tolerance(bad).fit([[1.0]]))),
            ("staleness", message(Coreset::builder(2, 1).staleness(bad).build())),
            ("epsilon", message(Hrd::builder(2, 1).epsilon(bad).build())),
            ("learning_rate", message(Hrd::builder(2, 1).learning_rate(bad).build())),
            ("epsilon", message(SphericalTree::builder(2).epsilon(bad).build())),
            (
                "the floor",
                message(
                    SphericalTree::builder(2).schedule(Diameters::new().with_floor(bad)).build(),
                ),
            ),
            ("the grid's diameter", message(SphericalTree::builder(2).uniform_grid(bad).build())),
            ("max_weight", message(ExactHrd::builder(2, 1).max_weight(bad).build())),
            ("the learning rate", message(Hedge::new(2, LearningRate::Fixed(bad)))),
            (
                "tolerance",
                message(Landscape::new(1).optimizer(Optimizer::lbfgs().tolerance(bad)).fit(&tasks)),
            ),
            ("noise_variance", message(Prior::new([0.0], [[1.0]], bad))),
        ];
        for (name, text) in failures {
            assert!(text.starts_with(&format!("{name} is {bad:?}")), "{text}");
        }
    }
    assert!(
        message(RandomEffects::new().shared_only([1]).fit(&tasks))
            .contains("shared-only column is 1")
    );
    assert!(
        message(Landscape::new(1).whiten(true).budget(Budget::from_bytes(8)).fit(&tasks))
            .contains("limit is 8")
    );
}

#[test]
fn public_types_are_debug_clone_send_and_sync() {
    fn assert<T: std::fmt::Debug + Clone + Send + Sync>() {}
    assert::<(
        Error,
        Subspace,
        Row<'_>,
        Batch<'_>,
        Tasks,
        TaskModel,
        Forecast,
        Validation,
        CrossValidation,
        Budget,
    )>();
    assert::<(
        RandomEffects,
        RandomEffectsFit,
        Prior,
        Landscape,
        LandscapeFit,
        LandscapeObjective<'_>,
        Optimizer,
    )>();
    assert::<(
        MethodOfMoments,
        CrossMoments,
        MomentsFit,
        MomentAccumulator,
        CrossMomentAccumulator,
        ProjectedOls,
    )>();
    assert::<(
        Portfolio,
        Standardized,
        BuiltinLearner,
        Pca,
        Coreset,
        MassTree,
        Hedge,
        SphericalTree,
        Run,
        Approximation,
    )>();
    assert::<(SketchedFantope, SketchedFantopeBuilder, Krylov, subspaces::geometry::SparseBatch)>();
}

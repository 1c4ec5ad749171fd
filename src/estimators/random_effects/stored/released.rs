//! The forms of versions 1 and 2, and how they map onto today's model.
//!
//! The guard's priors become kinds, the second factor a grouping whose levels are each a cluster, and the
//! drift the smooth part of a path. The numbers here are those that each version had in its code.

use serde::{Deserialize, Serialize};

use super::design::{BasisV3, DesignV3, TransformV3};
use super::fit::{CandidateV1, FitV3, SpreadV1};
use super::levels::{GroupingV3, LevelsV3, halves};
use super::prior::{InferenceV3, KindV3, KindsV3, PathV3, PriorV3, UncertaintyV3};
use super::task::{HistoryV3, PosteriorV3};
use crate::data::{NO_LEVEL, Schema};
use crate::error::Result;
use crate::estimators::random_effects::design::contrasts::contrasts;
use crate::estimators::random_effects::design::scale::Transform;
use crate::estimators::random_effects::forecast::levels::Messages;
use crate::estimators::random_effects::prior::Prior;
use crate::estimators::stored::{ReportV1, TaskIdV1};
use crate::saved::{Matrix, Migrate, Real, Stored, Vector, require, stored_forms};

stored_forms! {
    pub(crate) struct PriorV1 {
        intercept: bool,
        x_center: Vector,
        x_factor: Vector,
        y_center: Real,
        y_unit: Real,
        weight_unit: Real,
        varies: Vec<bool>,
        mean: Vector,
        factor: Matrix,
        spread: Vector,
        noise: Real,
        guarded: bool,
        prior_weights: Vector,
        noises: Vector,
        noise_weights: Vector,
        wide_variance: Real,
    }

    pub(crate) struct PriorV2 {
        gaussian: PriorV1,
        has_mean: Vec<bool>,
        remainders: Vec<(Vector, Real)>,
        blurs: Vector,
        mean_error: Real,
        wide_intercept: Real,
        negligible: Real,
        family: FamilyV2,
        has_sizes: bool,
        factor: Option<FactorV2>,
        drift: Option<DriftV2>,
        uncertainty: Option<UncertaintyV2>,
        schema: Option<Schema>,
        budget: u64,
    }

    enum FamilyV2 {
        Gaussian,
        Binary,
        Count { dispersion: Real, poisson: Real, ceiling: Real },
        Robust { inverse_freedom: Real },
    }

    struct FactorV2 {
        variance: Real,
        seen: Vec<bool>,
        /// These three have an entry for each level that was seen.
        means: Vector,
        variances: Vector,
        own_variances: Vector,
        mean_root: Matrix,
    }

    struct DriftV2 { ratio: Real, scale: Real }

    struct UncertaintyV2 {
        mean_root: Matrix,
        estimable: Vec<bool>,
        held_back: Vec<bool>,
        between: Vector,
        freedom: Real,
        task_factor: Real,
        noise_factor: Real,
    }

    struct BlockV1 { rows: Matrix, count: usize }

    pub struct PosteriorV1 { prior: Prior, block: BlockV1 }

    /// An unseen level has no number.
    struct MarkV2 { target: Real, weight: Real, size: Real, time: Real, level: Option<u32> }

    struct KeptV2 { features: Matrix, marks: Vec<MarkV2> }

    struct HistoryV2 { block: BlockV1, kept: Option<KeptV2> }

    pub struct PosteriorV2 { prior: Prior, history: HistoryV2 }

    pub(crate) struct FitV1 {
        prior: Prior,
        rank: usize,
        spread: SpreadV1,
        noise_is_held: bool,
        report: ReportV1,
        candidates: Vec<CandidateV1>,
        ids: Vec<TaskIdV1>,
        blocks: Vec<BlockV1>,
    }

    pub(crate) struct FitV2 {
        prior: Prior,
        rank: usize,
        spread: SpreadV1,
        noise_is_held: bool,
        /// On the slopes' mean, on their part of L, and on everything.
        penalty: [Real; 3],
        /// On L, and on the noise.
        calibration: [Real; 2],
        report: ReportV1,
        candidates: Vec<CandidateV1>,
        training_tasks: usize,
        training_rows: usize,
        noise_at_floor: bool,
        noise_is_confounded: bool,
        ids: Vec<TaskIdV1>,
        tasks: Vec<HistoryV2>,
    }
}

impl Migrate<PriorV3> for PriorV1 {
    fn migrate(self) -> Result<PriorV3> {
        PriorV2 {
            has_mean: vec![true; self.varies.len()],
            remainders: Vec::new(),
            blurs: Vector::of(&[0.0, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0]),
            mean_error: Real(0.0),
            wide_intercept: self.wide_variance,
            negligible: Real(1e-6),
            family: FamilyV2::Gaussian,
            has_sizes: false,
            factor: None,
            drift: None,
            uncertainty: None,
            schema: None,
            budget: 512 << 20,
            gaussian: self,
        }
        .migrate()
    }
}

impl FactorV2 {
    /// A level's variance is that given the tasks' coefficients, which is what known tasks were forecast
    /// with. `named` levels come before the blank one, whose effect is returned.
    fn migrate(self, named: usize, errors: usize) -> Result<(LevelsV3, Option<f64>)> {
        let (count, variance) =
            (self.seen.iter().filter(|&&seen| seen).count(), self.variance.non_negative()?);
        let (mut means, mut variances) =
            (self.means.sized(count)?, self.own_variances.non_negative(count)?);
        let blank = self
            .seen
            .get(named)
            .filter(|&&seen| seen)
            .and_then(|_| variances.pop().and(means.pop()));
        let mut next = 0..;
        let slots = self
            .seen
            .iter()
            .take(named)
            .map(|&seen| if seen { next.next() } else { None })
            .collect();
        let per = |value: f64, unit: f64| if unit > 0.0 { value / unit } else { 0.0 };
        let effect =
            |&mean: &f64| std::iter::repeat_n(0.0, errors).chain([per(mean, variance.sqrt())]);
        let root = Matrix::of_rows(&[variance.sqrt()], 1);
        let levels = LevelsV3 {
            groupings: vec![GroupingV3 {
                source: 0,
                is_nested: false,
                slopes: Vec::new(),
                root,
                doubt: Real(1.0),
                slots,
            }],
            cluster_sizes: vec![1; means.len()],
            covariance: Vector::of(&Vec::from_iter(
                variances.iter().map(|&own| per(own, variance)),
            )),
            effects: Matrix::of_rows(&Vec::from_iter(means.iter().flat_map(effect)), errors + 1),
            learned: Vec::new(),
        };
        Ok((levels, blank))
    }
}

impl UncertaintyV2 {
    /// `of_levels` is the root of what a second factor added to the means' errors.
    fn migrate(self, prior: &Prior, of_levels: Option<Matrix>) -> Result<UncertaintyV3> {
        let (design, p) = (&prior.population.design, prior.population.design.own());
        require(
            self.estimable.len() == p && self.held_back.len() == p,
            "a mark for each coefficient",
        )?;
        let (root, between) = (self.mean_root.with_columns(p)?, self.between.non_negative(p)?);
        let of_levels = of_levels.map(|root| root.with_columns(p)).transpose()?;
        let [freedom, task_factor, noise_factor] =
            [self.freedom.0, self.task_factor.0, self.noise_factor.0];
        let inference = |(i, weights): (usize, ndarray::Array1<f64>)| {
            let variance: f64 =
                of_levels.iter().chain([&root]).map(|root| root.dot(&weights).pow2().sum()).sum();
            // The noise's degrees of freedom show in its factor.
            let (share, rest) = (between[i], 1.0 - between[i]);
            let doubt =
                share * share / freedom + rest * rest * (noise_factor - 1.0) / (p + 2) as f64;
            self.estimable[i].then(|| InferenceV3 {
                error: Real(variance.sqrt()),
                freedom: Real(doubt.recip().clamp(1.0, 1e12)),
                widening: Real((share * task_factor + rest * noise_factor).max(1.0).sqrt()),
                is_held_back: self.held_back[i],
            })
        };
        let all = contrasts(&design.scaling, design.schema.as_ref())
            .map(|contrast| contrast.weights.into());
        Ok(UncertaintyV3 {
            effects: all
                .enumerate()
                .take(if root.is_empty() { 0 } else { p })
                .map(inference)
                .collect(),
            root: Matrix::of(&padded(&root, p, design.shared())),
            freedom: self.freedom,
            task_factor: self.task_factor,
            noise_factor: self.noise_factor,
            ahead_factor: Real(1.0),
            hidden: Vector::of(&[0.0; 0]),
        })
    }
}

/// With `count` columns of zeros before column `at`.
fn padded(rows: &ndarray::Array2<f64>, at: usize, count: usize) -> ndarray::Array2<f64> {
    let entry = |(i, j): (usize, usize)| {
        if j < at {
            rows[(i, j)]
        } else if j < at + count {
            0.0
        } else {
            rows[(i, j - count)]
        }
    };
    ndarray::Array2::from_shape_fn((rows.nrows(), rows.ncols() + count), entry)
}

impl Migrate<PriorV3> for PriorV2 {
    fn migrate(self) -> Result<PriorV3> {
        /// A dispersion of trials that no count can show.
        const BINOMIAL: f64 = 1e-24;
        let (old, mut factor) = (self.gaussian, self.factor);
        let (name, numbers) = match self.family {
            FamilyV2::Gaussian => ("gaussian", vec![]),
            FamilyV2::Binary => ("binary", vec![old.y_center.0, BINOMIAL, BINOMIAL]),
            FamilyV2::Count { dispersion, poisson, ceiling } => {
                ("count", vec![old.y_center.0, dispersion.0, poisson.0, ceiling.0])
            }
            FamilyV2::Robust { inverse_freedom } => {
                ("robust", vec![inverse_freedom.0.max(1e-3).recip()])
            }
        };
        let kind = |blur: f64, wide| KindV3 {
            blur: Real(blur),
            wide,
            shift: Real(0.0),
            stretch: [Real(1.0); 3],
        };
        let blurs = self.blurs.whole();
        let wide = blurs.last().map(|&blur| kind(blur, [old.wide_variance, self.wide_intercept]));
        let of_levels = factor
            .as_mut()
            .map(|factor| std::mem::replace(&mut factor.mean_root, Matrix::of_rows(&[], 1)));
        let named = self
            .schema
            .as_ref()
            .and_then(|schema| schema.groupings().next())
            .map_or(usize::MAX, |of| of.1.len());
        let errors =
            self.uncertainty.as_ref().map_or(0, |of| of.mean_root.rows.min(old.varies.len()));
        let (levels, blank) =
            factor.map(|factor| factor.migrate(named, errors)).transpose()?.unzip();
        let blank = Vec::from_iter(blank.flatten());
        let path = |drift: DriftV2| PathV3 {
            smooth: [drift.ratio, drift.scale],
            rough: [Real(0.0), drift.scale],
            seasons: Vec::new(),
            step: drift.scale,
        };
        let prior = Prior::restore(PriorV3 {
            design: DesignV3 {
                intercept: old.intercept,
                x_center: old.x_center,
                x_factor: old.x_factor,
                remainders: self.remainders,
                y_center: old.y_center,
                y_unit: old.y_unit,
                weight_unit: old.weight_unit,
                varies: old.varies,
                has_mean: self.has_mean,
                transform: ["gaussian", "robust"]
                    .contains(&name)
                    .then(|| TransformV3::of(&Transform::NONE)),
                bases: blank.iter().map(|_| BasisV3::Blank(0)).collect(),
                shapes: Vec::new(),
                groupings: usize::from(levels.is_some()),
                schema: self.schema,
            },
            family: (name.to_owned(), Vector::of(&numbers)),
            mean: old.mean,
            factor: old.factor,
            spread: old.spread,
            noise: old.noise,
            coefficients: Vector::of(&blank),
            freedoms: Vector::of(blank.iter().map(|_| &1.0)),
            levels,
            path: self.drift.map(path),
            kinds: KindsV3 {
                list: blurs.iter().map(|&blur| kind(blur, [Real(0.0); 2])).chain(wide).collect(),
                weights: old.prior_weights,
                mean_error: self.mean_error,
                noises: old.noises,
                noise_weights: old.noise_weights,
                negligible: self.negligible,
            },
            guarded: old.guarded,
            is_careful: false,
            has_sizes: self.has_sizes,
            uncertainty: None,
            budget: self.budget,
        })?;
        Ok(PriorV3 {
            uncertainty: self.uncertainty.map(|of| of.migrate(&prior, of_levels)).transpose()?,
            ..prior.store()
        })
    }
}

impl HistoryV2 {
    /// A kept row took its level's effect as known, and that effect's error as noise. So it becomes a row
    /// without a level, which has both apart, less what every such row gets.
    fn migrate(self, prior: &Prior) -> Result<HistoryV3> {
        let (population, p) = (&prior.population, prior.population.design.own());
        let KeptV2 { features, marks } = self
            .kept
            .unwrap_or(KeptV2 { features: Matrix::of_rows(&[], p + 1), marks: Vec::new() });
        let apart = |level: Option<u32>| {
            let Some((levels, key)) = population
                .levels
                .as_ref()
                .map(|levels| (levels, level.map_or(NO_LEVEL, u64::from)))
            else {
                return [0.0; 2];
            };
            let is_blank = population
                .design
                .schema
                .iter()
                .flat_map(Schema::groupings)
                .any(|of| of.1.len() as u64 == key);
            let ((mean, covariance), sd) = (
                levels.posterior((0, key), &Messages::new()),
                levels.groupings.first().map_or(0.0, |of| of.root.sum()),
            );
            [
                sd * mean.sum() - if is_blank { 0.0 } else { population.coefficients.sum() },
                sd * sd * (covariance.sum() - 1.0),
            ]
        };
        let mark = |of: &MarkV2| {
            [of.target.0, of.weight.0, of.size.0, of.time.0].into_iter().chain(apart(of.level))
        };
        let is_sound = population.levels.as_ref().is_none_or(|levels| !levels.groupings.is_empty());
        require(
            is_sound && self.block.rows.rows == self.block.count.min(p + 1),
            "as many rows of a task as its count implies",
        )?;
        // A drifting task was kept twice, as its rows and compressed.
        let (block, count) = match population.path {
            Some(_) => (ndarray::Array2::zeros((0, p + 1)), 0),
            None => (self.block.rows.with_columns(p + 1)?, self.block.count),
        };
        Ok(HistoryV3 {
            block: Matrix::of(&padded(&block, p, population.design.shared())),
            count,
            features,
            marks: Matrix::of_rows(&Vec::from_iter(marks.iter().flat_map(mark)), 6),
            keys: vec![halves(NO_LEVEL); marks.len() * population.design.groupings],
            gaps: Vec::new(),
            trained: None,
            told: Vec::new(),
        })
    }
}

impl Migrate<PosteriorV3> for PosteriorV1 {
    fn migrate(self) -> Result<PosteriorV3> {
        PosteriorV2 { prior: self.prior, history: HistoryV2 { block: self.block, kept: None } }
            .migrate()
    }
}

impl Migrate<PosteriorV3> for PosteriorV2 {
    fn migrate(self) -> Result<PosteriorV3> {
        Ok(PosteriorV3 { history: self.history.migrate(&self.prior)?, prior: self.prior })
    }
}

impl Migrate<FitV3> for FitV1 {
    fn migrate(self) -> Result<FitV3> {
        /// Version 1 had this one floor, in standard units.
        const FLOOR: f64 = 1e-10;
        let Self { prior, rank, spread, noise_is_held, report, candidates, ids, blocks } = self;
        let counts = || blocks.iter().map(|block| block.count);
        FitV2 {
            training_tasks: blocks.len(),
            training_rows: counts().fold(0, usize::saturating_add),
            noise_at_floor: noise_is_held || prior.population.parameters.noise <= 1.001 * FLOOR,
            noise_is_confounded: prior.has_intercept() && counts().all(|count| count == 1),
            penalty: [Real(0.0); 3],
            calibration: [Real(1.0); 2],
            tasks: blocks.into_iter().map(|block| HistoryV2 { block, kept: None }).collect(),
            prior,
            rank,
            spread,
            noise_is_held,
            report,
            candidates,
            ids,
        }
        .migrate()
    }
}

impl Migrate<FitV3> for FitV2 {
    fn migrate(self) -> Result<FitV3> {
        Ok(FitV3 {
            tasks: self
                .tasks
                .into_iter()
                .map(|task| task.migrate(&self.prior))
                .collect::<Result<_>>()?,
            prior: self.prior,
            rank: self.rank,
            spread: self.spread,
            noise_is_held: self.noise_is_held,
            penalty: self.penalty,
            calibration: self.calibration,
            report: self.report,
            candidates: self.candidates,
            training_tasks: self.training_tasks,
            training_rows: self.training_rows,
            noise_at_floor: self.noise_at_floor,
            noise_is_confounded: self.noise_is_confounded,
            is_restricted: false,
            counts: None,
            ids: self.ids,
        })
    }
}

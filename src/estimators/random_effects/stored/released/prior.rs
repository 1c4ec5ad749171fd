//! How a released prior maps onto today's.
//!
//! The guard's priors become kinds, the second factor a grouping whose levels are each a cluster, and the
//! drift the smooth part of a path. The numbers here are those that each version had in its code.

use super::forms::{DriftV2, FactorV2, FamilyV2, PriorV1, PriorV2, UncertaintyV2};
use crate::error::Result;
use crate::estimators::random_effects::design::contrasts::contrasts;
use crate::estimators::random_effects::design::scale::Transform;
use crate::estimators::random_effects::prior::Prior;
use crate::estimators::random_effects::stored::design::{BasisV3, DesignV3, TransformV3};
use crate::estimators::random_effects::stored::levels::{GroupingV3, LevelsV3};
use crate::estimators::random_effects::stored::prior::{
    InferenceV3, KindV3, KindsV3, PathV3, PriorV3, UncertaintyV3,
};
use crate::saved::{Matrix, Migrate, Real, Stored, Vector, require};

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
pub(super) fn padded(rows: &ndarray::Array2<f64>, at: usize, count: usize) -> ndarray::Array2<f64> {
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

//! The stored forms of a prior.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::control::Budget;
use crate::data::{Family, Schema};
use crate::error::Result;
use crate::estimators::random_effects::data::scaling::{Remainder, Scaling};
use crate::estimators::random_effects::model::marginals::Marginal;
use crate::estimators::random_effects::model::parameters::Parameters;
use crate::estimators::random_effects::predict::guard::Guard;
use crate::estimators::random_effects::predict::population::Population;
use crate::estimators::random_effects::predict::uncertainty::Uncertainty;
use crate::estimators::random_effects::prior::Prior;
use crate::estimators::random_effects::rows::drift::{Drift, LARGEST_RATIO};
use crate::estimators::random_effects::rows::factor::{Factor, Level};
use crate::estimators::random_effects::rows::response::Response;
use crate::saved::{
    Matrix, Migrate, Real, Stored, Vector, require, serde_via_stored, stored_forms,
};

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
}

serde_via_stored!(Prior after [PriorV1]);

/// The numbers here are those that version 1 had in its code. They never change.
impl Migrate<PriorV2> for PriorV1 {
    fn migrate(self) -> Result<PriorV2> {
        Ok(PriorV2 {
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
        })
    }
}

fn flags(mask: &ndarray::Array1<f64>) -> Vec<bool> {
    mask.iter().map(|&entry| entry > 0.0).collect()
}

impl PriorV1 {
    fn of(Population { scaling, parameters, guard, guarded, .. }: &Population) -> Self {
        Self {
            intercept: scaling.intercept,
            x_center: Vector::of(&scaling.x_center),
            x_factor: Vector::of(&scaling.x_factor),
            y_center: Real(scaling.y_center),
            y_unit: Real(scaling.y_unit),
            weight_unit: Real(scaling.weight_unit),
            varies: flags(&scaling.varies),
            mean: Vector::of(&parameters.mean),
            factor: Matrix::of(&parameters.factor),
            spread: Vector::of(&parameters.spread),
            noise: Real(parameters.noise),
            guarded: *guarded,
            prior_weights: Vector::of(&guard.prior_weights),
            noises: Vector::of(&guard.noises),
            noise_weights: Vector::of(&guard.noise_weights),
            wide_variance: Real(guard.wide[0]),
        }
    }

    /// With `blurs` in the guard, and all else that version 2 adds left as for known parameters.
    fn restore(self, blurs: Vec<f64>) -> Result<Population> {
        let (d, levels) = (self.x_center.len(), self.noises.len());
        let (p, noises) = (d + usize::from(self.intercept), self.noises.sized(levels)?);
        require(p > 0 && self.varies.len() == p, "at least one coefficient, and a mark for each")?;
        let positive = noises
            .iter()
            .chain([&self.y_unit.0, &self.weight_unit.0, &self.noise.0])
            .all(|&value| value > 0.0);
        require(positive, "positive units and noise variances")?;
        require(
            noises.first() == Some(&self.noise.0),
            "the fitted noise variance first among the guard's",
        )?;
        let scaling = Scaling {
            x_center: self.x_center.array(d)?,
            x_factor: self.x_factor.non_negative(d)?.into(),
            y_center: self.y_center.0,
            y_unit: self.y_unit.0,
            weight_unit: self.weight_unit.0,
            varies: self.varies.into_iter().map(f64::from).collect(),
            ..Scaling::identity(d, self.intercept)
        };
        let is_plain =
            scaling.x_center.iter().chain([&scaling.y_center]).all(|&center| center == 0.0);
        require(scaling.intercept || is_plain, "no centring without an intercept")?;
        let parameters = Parameters {
            mean: self.mean.array(p)?,
            factor: self.factor.with_columns(p)?,
            spread: self.spread.non_negative(p)?.into(),
            noise: self.noise.0,
        };
        require(!blurs.is_empty() && blurs.iter().all(|&blur| blur <= 1.0), "blurs from 0 to 1")?;
        let guard = Guard {
            prior_weights: self.prior_weights.distribution(blurs.len() + 1)?,
            blurs,
            noises,
            noise_weights: self.noise_weights.distribution(levels)?,
            ..Guard::even(self.noise.0, [self.wide_variance.non_negative()?; 2])
        };
        Ok(Population { guarded: self.guarded, ..Population::known(scaling, parameters, guard) })
    }
}

impl FamilyV2 {
    fn of(response: &Response) -> Self {
        match response.family {
            Family::Gaussian => Self::Gaussian,
            Family::Binary => Self::Binary,
            Family::Count => Self::Count {
                dispersion: Real(response.tail),
                poisson: Real(response.least_tail),
                ceiling: Real(response.ceiling),
            },
            Family::Robust => Self::Robust { inverse_freedom: Real(response.tail) },
        }
    }

    fn restore(self, population: &Population) -> Result<Response> {
        let ceiling = if let Self::Count { ceiling, .. } = &self { ceiling.0 } else { 0.0 };
        let (family, tail, least_tail) = match self {
            Self::Gaussian => (Family::Gaussian, 0.0, 0.0),
            Self::Binary => (Family::Binary, 0.0, 0.0),
            Self::Count { dispersion, poisson, .. } => {
                (Family::Count, dispersion.0, poisson.non_negative()?)
            }
            Self::Robust { inverse_freedom } => (Family::Robust, inverse_freedom.0, 0.0),
        };
        let Population { scaling, guard, .. } = population;
        let center = if family.is_discrete() { scaling.y_center } else { 0.0 };
        let response = Response { family, tail, least_tail, center, ceiling };
        require(response.is_valid(), "a dispersion or degrees of freedom in range")?;
        require(
            family == Family::Gaussian || guard.noises.len() == 1,
            "one noise variance in this family",
        )?;
        let units = [scaling.y_unit, scaling.weight_unit, guard.noises[0]];
        require(
            !family.is_discrete() || units == [1.0; 3],
            "units of 1 for yes/no targets and counts",
        )
        .map(|()| response)
    }
}

impl FactorV2 {
    fn of(factor: &Factor) -> Self {
        let seen = || factor.levels.iter().flatten();
        Self {
            variance: Real(factor.variance),
            seen: factor.levels.iter().map(Option::is_some).collect(),
            means: Vector::of(seen().map(|level| &level.effect.mean)),
            variances: Vector::of(seen().map(|level| &level.effect.variance)),
            own_variances: Vector::of(seen().map(|level| &level.own_variance)),
            mean_root: Matrix::of(&factor.mean_root),
        }
    }

    fn restore(self, p: usize) -> Result<Factor> {
        let count = self.seen.iter().filter(|&&seen| seen).count();
        let effects = self.means.sized(count)?.into_iter().zip(self.variances.non_negative(count)?);
        let mut levels = effects.zip(self.own_variances.non_negative(count)?).map(
            |((mean, variance), own_variance)| Level {
                effect: Marginal { mean, variance },
                own_variance,
            },
        );
        Ok(Factor {
            variance: self.variance.non_negative()?,
            levels: self.seen.iter().map(|&seen| if seen { levels.next() } else { None }).collect(),
            mean_root: self.mean_root.with_columns(p)?,
        })
    }
}

impl UncertaintyV2 {
    fn of(uncertainty: &Uncertainty) -> Self {
        Self {
            mean_root: Matrix::of(&uncertainty.mean_root),
            estimable: uncertainty.estimable.clone(),
            held_back: uncertainty.held_back.clone(),
            between: Vector::of(&uncertainty.between),
            freedom: Real(uncertainty.freedom),
            task_factor: Real(uncertainty.task_factor),
            noise_factor: Real(uncertainty.noise_factor),
        }
    }

    fn restore(self, p: usize) -> Result<Uncertainty> {
        let Self { mean_root, estimable, held_back, between, freedom, task_factor, noise_factor } =
            self;
        let between = between.non_negative(p)?;
        require(between.iter().all(|&share| share <= 1.0), "shares up to 1")?;
        let [freedom, task_factor, noise_factor] = [freedom.0, task_factor.0, noise_factor.0];
        require(estimable.len() == p && held_back.len() == p, "a mark for each coefficient")?;
        require(
            (1.0..1e15).contains(&freedom) && task_factor.min(noise_factor) >= 1.0,
            "degrees of freedom and factors from 1",
        )?;
        Ok(Uncertainty {
            mean_root: mean_root.with_columns(p)?,
            estimable,
            held_back,
            between,
            freedom,
            task_factor,
            noise_factor,
        })
    }
}

impl Stored for Prior {
    const NAME: &'static str = "Prior";
    type Form = PriorV2;

    fn store(&self) -> PriorV2 {
        let population @ Population { scaling, guard, .. } = &*self.population;
        PriorV2 {
            gaussian: PriorV1::of(population),
            has_mean: flags(&scaling.has_mean),
            remainders: scaling
                .remainders
                .iter()
                .map(|each| (Vector::of(&each.weights), Real(each.factor)))
                .collect(),
            blurs: Vector::of(&guard.blurs),
            mean_error: Real(guard.mean_error),
            wide_intercept: Real(guard.wide[1]),
            negligible: Real(guard.negligible),
            family: FamilyV2::of(&population.response),
            has_sizes: population.has_sizes,
            factor: population.factor.as_deref().map(FactorV2::of),
            drift: population
                .drift
                .map(|drift| DriftV2 { ratio: Real(drift.ratio), scale: Real(drift.scale) }),
            uncertainty: population.uncertainty.as_deref().map(UncertaintyV2::of),
            schema: population.schema.clone(),
            budget: population.budget.bytes() as u64,
        }
    }

    fn restore(stored: PriorV2) -> Result<Self> {
        let blurs = stored.blurs.len();
        let mut population = stored.gaussian.restore(stored.blurs.non_negative(blurs)?)?;
        let Population { scaling, guard, .. } = &mut population;
        let (d, p) = (scaling.dimension(), scaling.coefficients());
        require(stored.has_mean.len() == p, "a mark for each coefficient")?;
        scaling.has_mean = stored.has_mean.into_iter().map(f64::from).collect();
        for (weights, factor) in stored.remainders {
            let (length, first) =
                (weights.len(), scaling.remainders.last().map_or(0, |last| last.weights.len()));
            require((first + 1..=d).contains(&length), "remainders in the order of their columns")?;
            scaling.remainders.push(Remainder {
                weights: weights.sized(length)?,
                factor: factor.non_negative()?,
            });
        }
        require(
            stored.negligible.0 > 0.0 && stored.negligible.0 < 1.0,
            "a negligible weight between 0 and 1",
        )?;
        guard.mean_error = stored.mean_error.non_negative()?;
        (guard.wide[1], guard.negligible) =
            (stored.wide_intercept.non_negative()?, stored.negligible.0);
        require(
            stored.schema.as_ref().is_none_or(|schema| schema.dimension() == d),
            "a schema of the prior's width",
        )?;
        let response = stored.family.restore(&population)?;
        let drift = stored.drift.map(|drift| Drift { ratio: drift.ratio.0, scale: drift.scale.0 });
        let is_alone = !response.has_sites() && stored.factor.is_none();
        let is_sound = |drift: Drift| {
            is_alone && drift.scale > 0.0 && drift.ratio > 0.0 && drift.ratio <= LARGEST_RATIO
        };
        require(
            drift.is_none_or(is_sound),
            "a drift in range, on Gaussian targets without a second factor",
        )?;
        Self::of(Population {
            response,
            has_sizes: stored.has_sizes,
            factor: stored.factor.map(|factor| factor.restore(p).map(Arc::new)).transpose()?,
            drift,
            uncertainty: stored
                .uncertainty
                .map(|each| each.restore(p).map(Arc::new))
                .transpose()?,
            schema: stored.schema,
            budget: Budget::from_bytes(stored.budget.try_into().unwrap_or(usize::MAX)),
            ..population
        })
    }
}

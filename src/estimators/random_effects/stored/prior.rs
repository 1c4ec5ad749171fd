//! The stored form of a prior.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::design::{DesignV3, MOST};
use super::levels::LevelsV3;
use crate::control::Budget;
use crate::data::Family;
use crate::error::{Error, Result};
use crate::estimators::random_effects::family;
use crate::estimators::random_effects::forecast::population::{Inference, Population, Uncertainty};
use crate::estimators::random_effects::own::kinds::{Kind, Kinds};
use crate::estimators::random_effects::own::parameters::Parameters;
use crate::estimators::random_effects::own::path::{LARGEST_VARIANCE, Part, Path, Season};
use crate::estimators::random_effects::prior::Prior;
use crate::saved::{Matrix, Real, Stored, Vector, require, stored_forms};

stored_forms! {
    pub(crate) struct PriorV3 {
        pub(super) design: DesignV3,
        /// Its name, and its own numbers.
        pub(super) family: (String, Vector),
        pub(super) mean: Vector,
        pub(super) factor: Matrix,
        pub(super) spread: Vector,
        pub(super) noise: Real,
        pub(super) coefficients: Vector,
        pub(super) freedoms: Vector,
        pub(super) levels: Option<LevelsV3>,
        pub(super) path: Option<PathV3>,
        pub(super) kinds: KindsV3,
        pub(super) guarded: bool,
        pub(super) is_careful: bool,
        pub(super) has_sizes: bool,
        pub(super) uncertainty: Option<UncertaintyV3>,
        pub(super) budget: u64,
    }

    /// A part is its variance and its memory.
    pub struct SeasonV3 { part: [Real; 2], period: Real, harmonics: usize, decay: Real }

    pub struct PathV3 { pub smooth: [Real; 2], pub rough: [Real; 2], pub seasons: Vec<SeasonV3>, pub step: Real }

    pub struct KindV3 { pub blur: Real, pub wide: [Real; 2], pub shift: Real, pub stretch: [Real; 3] }

    pub struct KindsV3 {
        pub list: Vec<KindV3>,
        pub weights: Vector,
        pub mean_error: Real,
        pub noises: Vector,
        pub noise_weights: Vector,
        pub negligible: Real,
    }

    pub struct InferenceV3 { pub error: Real, pub freedom: Real, pub widening: Real, pub is_held_back: bool }

    pub struct UncertaintyV3 {
        pub root: Matrix,
        pub effects: Vec<Option<InferenceV3>>,
        pub freedom: Real,
        pub task_factor: Real,
        pub noise_factor: Real,
        pub ahead_factor: Real,
        pub hidden: Vector,
    }
}

pub fn stretch([a, b, c]: [Real; 3]) -> Result<[f64; 3]> {
    Ok([a.non_negative()?, b.non_negative()?, c.non_negative()?])
}

impl PathV3 {
    fn of(path: &Path) -> Self {
        let part = |part: Part| [part.variance, part.memory].map(Real);
        let season = |of: &Season| SeasonV3 {
            part: part(of.part),
            period: Real(of.period),
            harmonics: of.harmonics,
            decay: Real(of.decay),
        };
        Self {
            smooth: part(path.smooth),
            rough: part(path.rough),
            seasons: path.seasons.iter().map(season).collect(),
            step: Real(path.step),
        }
    }

    fn restore(self) -> Result<Path> {
        let part = |[Real(variance), Real(memory)]: [Real; 2]| {
            let is_sound = (0.0..=LARGEST_VARIANCE).contains(&variance) && memory > 0.0;
            require(is_sound, "a path's variances and memories in range")
                .map(|()| Part { variance, memory })
        };
        let season = |of: SeasonV3| {
            require(
                of.period.0 > 0.0 && (1..MOST / 16).contains(&of.harmonics),
                "a positive period with a few harmonics",
            )?;
            Ok(Season {
                part: part(of.part)?,
                period: of.period.0,
                harmonics: of.harmonics,
                decay: of.decay.non_negative()?,
            })
        };
        require(
            self.step.0 > 0.0 && self.seasons.len() <= 8,
            "a positive step, and a few seasons",
        )?;
        let seasons = self.seasons.into_iter().map(season).collect::<Result<_>>()?;
        Ok(Path {
            smooth: part(self.smooth)?,
            rough: part(self.rough)?,
            seasons,
            step: self.step.0,
        })
    }
}

impl KindsV3 {
    fn of(kinds: &Kinds) -> Self {
        let kind = |of: &Kind| KindV3 {
            blur: Real(of.blur),
            wide: of.wide.map(Real),
            shift: Real(of.shift),
            stretch: of.stretch.map(Real),
        };
        Self {
            list: kinds.list.iter().map(kind).collect(),
            weights: Vector::of(kinds.list.iter().map(|kind| &kind.weight)),
            mean_error: Real(kinds.mean_error),
            noises: Vector::of(&kinds.noises),
            noise_weights: Vector::of(&kinds.noise_weights),
            negligible: Real(kinds.negligible),
        }
    }

    fn restore(self, noise: f64) -> Result<Kinds> {
        let kind = |(KindV3 { blur, wide: [slopes, intercept], shift, stretch: parts }, weight)| {
            require((0.0..=1.0).contains(&blur.0), "blurs from 0 to 1")?;
            let wide = [slopes.non_negative()?, intercept.non_negative()?];
            Ok(Kind { weight, blur: blur.0, wide, shift: shift.0, stretch: stretch(parts)? })
        };
        let (noises, weights) = (self.noises.whole(), self.weights.distribution(self.list.len())?);
        require(
            noises.first() == Some(&noise) && noises.iter().all(|&each| each > 0.0),
            "positive noise variances, the fitted one first",
        )?;
        require(
            self.negligible.0 > 0.0 && self.negligible.0 < 1.0,
            "a negligible weight between 0 and 1",
        )?;
        Ok(Kinds {
            list: self.list.into_iter().zip(weights).map(kind).collect::<Result<_>>()?,
            mean_error: self.mean_error.non_negative()?,
            noise_weights: self.noise_weights.distribution(noises.len())?,
            negligible: self.negligible.0,
            noises,
        })
    }
}

impl UncertaintyV3 {
    fn of(of: &Uncertainty) -> Self {
        let inference = |of: Inference| InferenceV3 {
            error: Real(of.error),
            freedom: Real(of.freedom),
            widening: Real(of.widening),
            is_held_back: of.is_held_back,
        };
        let [freedom, task_factor, noise_factor] =
            [of.freedom, of.task_factor, of.noise_factor].map(Real);
        let effects = of.effects.iter().map(|each| each.map(inference)).collect();
        Self {
            root: Matrix::of(&of.root),
            effects,
            freedom,
            task_factor,
            noise_factor,
            ahead_factor: Real(of.ahead_factor),
            hidden: Vector::of(&of.hidden),
        }
    }

    /// For so many effects, and dense coefficients.
    fn restore(self, effects: usize, width: usize) -> Result<Uncertainty> {
        let checked = |freedom: Real, factor: f64| {
            require(
                (1.0..1e15).contains(&freedom.0) && factor >= 1.0,
                "degrees of freedom and factors from 1",
            )
            .map(|()| freedom.0)
        };
        let inference = |of: InferenceV3| {
            Ok(Inference {
                error: of.error.non_negative()?,
                freedom: checked(of.freedom, of.widening.0)?,
                widening: of.widening.0,
                is_held_back: of.is_held_back,
            })
        };
        require([0, effects].contains(&self.effects.len()), "an error for each effect, or none")?;
        require(
            (0.1..10.0).contains(&self.ahead_factor.0),
            "a factor on forecasts ahead from 0.1 to 10",
        )?;
        let count = self.hidden.len().min(width);
        Ok(Uncertainty {
            root: self.root.with_columns(width)?,
            effects: self
                .effects
                .into_iter()
                .map(|each| each.map(inference).transpose())
                .collect::<Result<_>>()?,
            freedom: checked(self.freedom, self.task_factor.0.min(self.noise_factor.0))?,
            task_factor: self.task_factor.0,
            noise_factor: self.noise_factor.0,
            ahead_factor: self.ahead_factor.0,
            hidden: self.hidden.non_negative(count)?,
        })
    }
}

impl Stored for Prior {
    const NAME: &'static str = "Prior";
    type Form = PriorV3;

    fn store(&self) -> PriorV3 {
        let population @ Population { parameters, family, .. } = &*self.population;
        PriorV3 {
            design: DesignV3::of(&population.design),
            family: (family.family().to_string(), Vector::of(&family.numbers())),
            mean: Vector::of(&parameters.mean),
            factor: Matrix::of(&parameters.factor),
            spread: Vector::of(&parameters.spread),
            noise: Real(parameters.noise),
            coefficients: Vector::of(&population.coefficients),
            freedoms: Vector::of(&population.freedoms),
            levels: population.levels.as_deref().map(LevelsV3::of),
            path: population.path.as_ref().map(PathV3::of),
            kinds: KindsV3::of(&population.kinds),
            guarded: population.guarded,
            is_careful: population.is_careful,
            has_sizes: population.has_sizes,
            uncertainty: population.uncertainty.as_deref().map(UncertaintyV3::of),
            budget: population.budget.bytes() as u64,
        }
    }

    fn restore(stored: PriorV3) -> Result<Self> {
        let (design, numbers) = (stored.design.restore()?, stored.family.1.whole());
        let (p, q, scaling) = (design.own(), design.shared(), &design.scaling);
        let family = Family::ALL.into_iter().find(|family| family.to_string() == stored.family.0);
        let family = family.and_then(|family| family::restore(family, &numbers));
        let family =
            family.ok_or(Error::Saved { expected: "a family, with its own numbers in range" })?;
        let kinds = stored.kinds.restore(stored.noise.0)?;
        let has_no_units =
            [scaling.y_unit, scaling.weight_unit] == [1.0; 2] && kinds.noises == [1.0];
        let suits = if family.discrete().is_some() {
            has_no_units && design.transform.is_none()
        } else {
            design.transform.is_some()
        };
        require(suits, "units and noises that suit the family")?;
        let parameters = Parameters {
            mean: stored.mean.array(p)?,
            factor: stored.factor.with_columns(p)?,
            spread: stored.spread.non_negative(p)?.into(),
            noise: stored.noise.0,
        };
        let uncertainty =
            stored.uncertainty.map(|each| each.restore(scaling.linear(), p + q)).transpose()?;
        let levels = stored.levels.map(|levels| levels.restore(&design)).transpose()?;
        let ranks = levels
            .as_ref()
            .map(|levels| levels.errors())
            .zip(uncertainty.as_ref().map(|of| of.root.nrows()));
        require(
            ranks.is_none_or(|(own, all)| own == all),
            "levels that know of every dense error",
        )?;
        Self::of(Population {
            family,
            coefficients: stored.coefficients.array(q)?,
            freedoms: stored.freedoms.sized(design.bases.len())?,
            levels: levels.map(Arc::new),
            path: stored.path.map(PathV3::restore).transpose()?,
            guarded: stored.guarded,
            is_careful: stored.is_careful,
            has_sizes: stored.has_sizes,
            uncertainty: uncertainty.map(Arc::new),
            budget: Budget::from_bytes(stored.budget.try_into().unwrap_or(usize::MAX)),
            ..Population::known(design, parameters, kinds)
        })
    }
}

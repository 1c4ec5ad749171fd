//! What a summary says of the groupings, the curves and the path.

use crate::estimators::random_effects::design::basis::Basis;
use crate::estimators::random_effects::design::contrasts::{contrasts, feature_names};
use crate::estimators::random_effects::forecast::population::Population;
use crate::estimators::random_effects::own::path::Season;
use crate::estimators::random_effects::shared::clusters::NO_SLOT;
use crate::estimators::random_effects::shared::grouping::Grouping;

/// The name that the surface has among the curves.
pub(super) const SURFACE: &str = "(surface)";

/// A grouping, in a [`Summary`](super::Summary). [`Prior::level_effects`](crate::estimators::Prior::level_effects)
/// has each level's effect.
///
/// ```
/// use subspaces::{models::Table, prelude::*};
///
/// // Ten raters score the same two wines, and the second is better by 4.
/// let scores: Vec<f64> = (0..20).map(|i| f64::from(i % 2 * 4) + 0.1 * f64::from(i * i).sin()).collect();
/// let table = Table::new().factor("wine", (0..20).map(|i| i % 2));
/// let fit = RandomEffects::new().fit(&Tasks::from_table(&table, &scores, (0..20).map(|i| i / 2))?)?;
/// let factor = fit.summary().factor.unwrap();
/// assert!(factor.name == "wine" && (factor.sd - 8_f64.sqrt()).abs() < 0.1);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FactorSummary {
    /// Its column's name, or `(factor)` if it has none.
    pub name: String,
    /// The standard deviation between its levels, where the columns of its slopes are 0.
    pub sd: f64,
    /// Each feature whose slope varies with it, and the standard deviation of that slope.
    pub slopes: Vec<(String, f64)>,
    /// Whether its labels were found to mean something else in each task.
    pub is_nested: bool,
    /// How many levels training had. A nested reading does not count them.
    pub levels: usize,
}

/// How each task's level [drifts](crate::estimators::RandomEffects::drift), in a [`Summary`](super::Summary).
///
/// ```
/// use subspaces::{models::Table, prelude::*};
///
/// // Eight tasks of 30 rows, each at its own place on a slow wave.
/// let y: Vec<f64> = (0..240).map(|i| (f64::from(i) / 6.0).sin() + 0.02 * f64::from(i * i).sin()).collect();
/// let table = Table::new().times(Vec::from_iter((0..240).map(|i| f64::from(i % 30))));
/// let fit = RandomEffects::new().drift(true).fit(&Tasks::from_table(&table, &y, (0..240).map(|i| i / 30))?)?;
/// assert!(fit.summary().drift.unwrap().half_life > 5.0);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct DriftSummary {
    /// The standard deviation of its smooth part, for a usual task.
    pub sd: f64,
    /// The time over which that part's correlation falls to a half.
    pub half_life: f64,
    /// The standard deviation by which its rough part moves in one unit of time, as a random walk does.
    pub step_sd: f64,
}

/// A season, in a [`Summary`](super::Summary).
///
/// ```
/// use subspaces::{models::Table, prelude::*};
///
/// // Six shops sell more on every seventh day.
/// let day: Vec<f64> = (0..420).map(|i| f64::from(i % 70)).collect();
/// let sales: Vec<f64> = (0..420).map(|i| f64::from(i / 70 + 3 * i32::from(i % 7 == 5)) + 0.3 * f64::from(i * i).sin()).collect();
/// let table = Table::new().number("day", &day).time_column("day")?;
/// let fit = RandomEffects::new().fit(&Tasks::from_table(&table, &sales, (0..420).map(|i| i / 70))?)?;
/// assert_eq!(fit.summary().seasons[0].period, 7.0);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct SeasonSummary {
    /// Its length, in the unit of the times.
    pub period: f64,
    /// The same in the usual steps between a task's rows, such as 12 for months.
    pub steps: f64,
    /// The standard deviation, over one cycle, of the season that all tasks share.
    pub common_sd: f64,
    /// That of a usual task's own season, beside the common one.
    pub own_sd: f64,
}

/// A curve or the surface, in a [`Summary`](super::Summary). [`Curve`](super::Curve) has an example.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CurveSummary {
    /// Its column's name, or `(surface)` for the interactions of all columns.
    pub name: String,
    /// How many numbers it is worth, beside the straight line.
    pub degrees_of_freedom: f64,
    /// Whether tasks also bend in their own ways.
    pub is_own: bool,
}

impl FactorSummary {
    pub(super) fn all(population: &Population) -> Vec<Self> {
        let (Some(levels), scaling) = (&population.levels, population.scaling()) else {
            return Vec::new();
        };
        let schema = population.design.schema.as_ref();
        let effects: Vec<_> = contrasts(scaling, schema).collect();
        let summary = |(grouping, slots): (&Grouping, &Vec<u32>)| {
            let sd = |level: f64, z: &[f64]| scaling.y_unit * grouping.variance(level, z).sqrt();
            let slopes =
                grouping.slopes.iter().map(|&j| &effects[j]).filter(|effect| !effect.is_reference);
            let none = vec![0.0; scaling.linear()];
            Self {
                name: population.design.grouping_name(grouping.source).to_owned(),
                sd: sd(1.0, if scaling.intercept { &effects[0].weights } else { &none }),
                slopes: slopes
                    .map(|effect| (effect.name.clone(), sd(0.0, &effect.weights)))
                    .collect(),
                is_nested: grouping.is_nested,
                levels: slots.iter().filter(|&&slot| slot != NO_SLOT).count(),
            }
        };
        levels.groupings.iter().zip(&levels.slots).map(summary).collect()
    }
}

impl DriftSummary {
    pub(super) fn of(population: &Population) -> Option<Self> {
        /// The Matern correlation is a half at this many of its memories.
        const HALVING: f64 = 0.969;
        let (path, unit) = (
            population.path.as_ref()?,
            population.scaling().y_unit * population.parameters.noise.sqrt(),
        );
        Some(Self {
            sd: unit * path.smooth.variance.sqrt(),
            half_life: HALVING * path.smooth.memory,
            step_sd: unit * (2.0 * path.rough.variance / path.rough.memory).sqrt(),
        })
    }
}

impl SeasonSummary {
    pub(super) fn all(population: &Population) -> Vec<Self> {
        let (Some(path), unit) = (&population.path, population.scaling().y_unit) else {
            return Vec::new();
        };
        let summary = |season: &Season| {
            let is_common = |basis: &Basis| matches!(basis, Basis::Season { period, .. } if *period == season.period);
            let columns = population
                .design
                .blocks()
                .filter(|of| is_common(of.0))
                .flat_map(|of| of.1.enumerate());
            let squares: f64 = columns
                .map(|(k, j)| (population.coefficients[j] / (k / 2 + 1) as f64).powi(2) / 2.0)
                .sum();
            let own_sd = unit * (season.part.variance * population.parameters.noise).sqrt();
            Self {
                period: season.period,
                steps: season.period / path.step,
                common_sd: unit * squares.sqrt(),
                own_sd,
            }
        };
        path.seasons.iter().map(summary).collect()
    }
}

impl CurveSummary {
    pub(super) fn all(population: &Population) -> Vec<Self> {
        let (design, scaling) = (&population.design, population.scaling());
        let names = feature_names(scaling.dimension(), design.schema.as_ref());
        let summary =
            |((basis, columns), &degrees_of_freedom): ((&Basis, std::ops::Range<usize>), _)| {
                let name = match basis {
                    Basis::Curve(spline) => names[spline.feature - scaling.offset()].clone(),
                    Basis::Surface(_) => SURFACE.to_owned(),
                    _ => return None,
                };
                Some(Self {
                    name,
                    degrees_of_freedom,
                    is_own: design.shapes.iter().any(|shape| columns.contains(&shape.0)),
                })
            };
        design.blocks().zip(&population.freedoms).filter_map(summary).collect()
    }
}

//! The numbers of a summary.

use ndarray::{Array1, aview1};

use super::warning::{Notes, Warning};
use crate::control::FitReport;
use crate::data::Family;
use crate::estimators::Effect;
use crate::estimators::random_effects::model::parameters::{Root, Shape, Spread};
use crate::estimators::random_effects::predict::contrasts::{
    Contrast, INTERCEPT, contrasts, feature_names,
};
use crate::estimators::random_effects::predict::mixture::{self, Normal};
use crate::estimators::random_effects::predict::population::Population;
use crate::estimators::random_effects::predict::uncertainty::Uncertainty;
use crate::linalg::{self, kernels};

/// A fit of [random effects](crate::estimators::RandomEffects) as a table. Print it, or read its fields.
///
/// Effects are on the linear predictor: the target itself, its log odds, or its log count.
///
/// ```
/// use subspaces::{models::Table, prelude::*};
///
/// let hours: Vec<f64> = (0..72).map(|i| f64::from(i % 6)).collect();
/// let score: Vec<f64> = (0..72).map(|i| f64::from(i / 6 + 2 * (i % 6)) + f64::from(i * i).sin()).collect();
/// let tasks = Tasks::from_table(&Table::new().number("hours", &hours), &score, (0..72).map(|i| i / 6))?;
/// let summary = RandomEffects::new().fit(&tasks)?.summary();
/// println!("{summary}");
///
/// let (effect, [lower, upper]) = (&summary.effects[1], summary.effects[1].interval.unwrap());
/// assert!(effect.name == "hours" && lower < 2.0 && 2.0 < upper);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The kind of target.
    pub family: Family,
    /// The number of training tasks.
    pub tasks: usize,
    /// The number of their rows.
    pub rows: usize,
    /// As [`RandomEffectsFit::log_likelihood`](crate::estimators::RandomEffectsFit::log_likelihood).
    pub log_likelihood: f64,
    /// The rank that was set or chosen.
    pub rank: usize,
    /// The spread that was set or chosen.
    pub spread: Spread,
    /// The mean of the intercept and of each slope, with its 95% interval and how much tasks differ
    /// in it. Past 200 features the means are shrunk, and have no standard error.
    pub effects: Vec<Effect>,
    /// The shared directions in which tasks differ, widest first.
    pub directions: Vec<Direction>,
    /// The noise's standard deviation, or the scale of Student's t. Yes/no targets and counts have none.
    pub noise_sd: Option<f64>,
    /// The degrees of freedom of Student's t.
    pub degrees_of_freedom: Option<f64>,
    /// A count of mean m has variance m + this * m^2. It is 0 for Poisson.
    pub dispersion: Option<f64>,
    /// The second factor, if the rows had levels.
    pub factor: Option<FactorSummary>,
    /// The tasks' drift, if it was asked for and kept.
    pub drift: Option<DriftSummary>,
    /// Reasons to read the fit with care.
    pub warnings: Vec<Warning>,
}

/// A second factor, in a [`Summary`]. [`Prior::level_effects`](crate::estimators::Prior::level_effects)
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
/// assert!(factor.name == "wine" && (factor.sd - 2.0).abs() < 0.1);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FactorSummary {
    /// Its column's name, or `(factor)` if it has none.
    pub name: String,
    /// The standard deviation between its levels.
    pub sd: f64,
}

/// How each task's level [drifts](crate::estimators::RandomEffects::drift), in a [`Summary`].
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
    /// The drift's standard deviation.
    pub sd: f64,
    /// The time over which its correlation falls to a half.
    pub half_life: f64,
}

/// A direction in which several effects move together from task to task; see [`Summary`].
///
/// ```
/// use subspaces::models::{GaussianTasks, TaskSizes};
/// use subspaces::prelude::*;
/// use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
///
/// let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
/// let together = Subspace::from_rows(&[[1.0, 1.0, 0.0, 0.0]])?; // The first two slopes.
/// let sizes = TaskSizes::Equal { tasks: 60, rows: 10 };
/// let tasks = GaussianTasks::new(together).noise_sd(0.1).sample(sizes, rng)?.tasks;
/// let summary = RandomEffects::new().rank(1).fit(&tasks)?.summary();
/// let mut names: Vec<_> = summary.directions[0].loadings.iter().map(|(name, _)| name).collect();
/// names.sort();
/// assert_eq!(names, ["x0", "x1"]);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Direction {
    /// The tasks' standard deviation along it, in the predictor's units, for standardised features.
    pub sd: f64,
    /// The features that carry nine tenths of it, the largest first, as entries of a unit vector.
    pub loadings: Vec<(String, f64)>,
}

impl Direction {
    fn of(row: Array1<f64>, names: &[String], unit: f64) -> Self {
        let (length, mut order): (f64, Vec<usize>) =
            (linalg::length(&row), (0..row.len()).collect());
        order.sort_by(|&a, &b| row[b].abs().total_cmp(&row[a].abs()));
        let (entries, mut carried) = (&row / length.copysign(row[order[0]]), 0.0);
        let mut loadings = Vec::new();
        for j in order {
            if carried < 0.9 {
                loadings.push((names[j].clone(), entries[j]));
            }
            carried += entries[j] * entries[j];
        }
        Self { sd: length * unit, loadings }
    }
}

/// The half-width of a 95% interval, in standard errors, where this share of the variance comes from
/// the differences between tasks. It is Student's t, on Satterthwaite's degrees of freedom.
fn half_width(uncertainty: &Uncertainty, between: f64, rows: usize) -> f64 {
    let freedom = (between.powi(2) / uncertainty.freedom
        + (1.0 - between).powi(2) / rows.max(2) as f64)
        .recip();
    let factor = between * uncertainty.task_factor + (1.0 - between) * uncertainty.noise_factor;
    let part = |(weight, variance): (f64, f64)| Normal {
        weight,
        mean: 0.0,
        sd: (variance * factor).sqrt(),
    };
    mixture::summary(
        &mixture::student(freedom, 1e-9).into_iter().map(part).collect::<Vec<_>>(),
        0.95,
    )[3]
}

impl Summary {
    pub(in crate::estimators::random_effects) fn of(
        population: &Population,
        shape: Shape,
        notes: Notes,
        report: &FitReport,
    ) -> Self {
        /// Below this many tasks, a standard deviation is uncertain by more than a quarter.
        const FEW_TASKS: usize = 8;
        /// The Matern correlation is a half at this many of its scales.
        const HALVING: f64 = 0.969;
        let Population { scaling, parameters, response, schema, uncertainty, factor, .. } =
            population;
        let (unit, root) = (scaling.y_unit, Root::of(parameters));
        let (mut effects, mut aliased, mut held_back) = (Vec::new(), Vec::new(), Vec::new());
        let units = scaling.units();
        let known = uncertainty.as_ref().filter(|each| !each.mean_root.is_empty());
        for (i, Contrast { name, weights, offset, is_reference }) in
            contrasts(scaling, schema.as_ref()).enumerate()
        {
            let mean = offset + unit * parameters.mean.dot(&aview1(&weights));
            let error = known.filter(|each| each.estimable[i]).map(|each| {
                let from_levels = factor
                    .as_ref()
                    .map_or(0.0, |factor| factor.mean_root.dot(&aview1(&weights)).pow2().sum());
                let error = unit * (each.variance(&weights) + from_levels).sqrt();
                let reach = error * half_width(each, each.between[i], notes.rows);
                (error, [mean - reach, mean + reach])
            });
            let is_fitted = scaling.has_mean[i] > 0.0 || units[i] == 0.0;
            if known.is_some() && error.is_none() && !is_reference && is_fitted {
                aliased.push(name.clone());
            }
            held_back.extend(known.is_some_and(|each| each.held_back[i]).then(|| name.clone()));
            let task_sd = Some(unit * kernels::square(&root.times(&weights)).sqrt());
            effects.push(Effect { task_sd, ..Effect::new(name, mean, error) });
        }
        let names = scaling.intercept.then(|| INTERCEPT.to_owned()).into_iter();
        let names: Vec<String> =
            names.chain(feature_names(scaling.dimension(), schema.as_ref())).collect();
        let (family, rank, noise_sd) =
            (response.family, parameters.factor.nrows(), population.user_noise().sqrt());
        let warnings = [
            (!report.converged()).then_some(Warning::NotConverged(report.termination)),
            (notes.noise_at_floor && !notes.noise_is_confounded).then_some(Warning::NoiseAtFloor),
            notes.noise_is_confounded.then_some(Warning::NoiseConfounded),
            (rank < shape.rank).then_some(Warning::Singular(rank)),
            (!aliased.is_empty()).then_some(Warning::Aliased(aliased)),
            (!held_back.is_empty() && shape.penalty.factor == 0.0)
                .then_some(Warning::Separation(held_back)),
            (notes.tasks < FEW_TASKS).then_some(Warning::FewTasks(notes.tasks)),
        ];
        let factor_name = || {
            schema
                .as_ref()
                .and_then(|schema| schema.groupings().next())
                .map_or("(factor)", |factor| factor.0)
                .to_owned()
        };
        Self {
            family,
            tasks: notes.tasks,
            rows: notes.rows,
            log_likelihood: -report.objective,
            rank: shape.rank,
            spread: shape.spread,
            effects,
            directions: parameters
                .factor
                .rows()
                .into_iter()
                .map(|row| Direction::of(row.to_owned(), &names, unit))
                .collect(),
            noise_sd: (!family.is_discrete()).then_some(noise_sd),
            degrees_of_freedom: (family == Family::Robust).then(|| response.tail.recip()),
            dispersion: (family == Family::Count)
                .then_some(if response.tail > response.least_tail { response.tail } else { 0.0 }),
            factor: factor.as_ref().map(|factor| FactorSummary {
                name: factor_name(),
                sd: unit * factor.variance.sqrt(),
            }),
            drift: population.drift.map(|drift| DriftSummary {
                sd: unit * (drift.ratio * parameters.noise).sqrt(),
                half_life: HALVING * drift.scale,
            }),
            warnings: warnings.into_iter().flatten().collect(),
        }
    }
}

//! The numbers of a summary.

use ndarray::{Array1, aview1};

use super::terms::{CurveSummary, DriftSummary, FactorSummary, SeasonSummary};
use super::warning::{Notes, Warning};
use crate::control::FitReport;
use crate::data::Family;
use crate::estimators::Effect;
use crate::estimators::random_effects::design::contrasts::{
    Contrast, INTERCEPT, contrasts, feature_names,
};
use crate::estimators::random_effects::design::scale::Scale;
use crate::estimators::random_effects::family::{Traits, mixture};
use crate::estimators::random_effects::forecast::population::{Inference, Population};
use crate::estimators::random_effects::own::parameters::{Root, Shape, Spread};
use crate::linalg::{self, kernels};

/// A fit of [random effects](crate::estimators::RandomEffects) as a table. Print it, or read its fields.
///
/// Effects are on the linear predictor: the target on the fit's [`scale`](Self::scale), its log odds,
/// or its log count.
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
    /// Whether that is the restricted one.
    pub is_restricted: bool,
    /// The scale that the effects are on.
    pub scale: Scale,
    /// The rank that was set or chosen.
    pub rank: usize,
    /// The spread that was set or chosen.
    pub spread: Spread,
    /// The mean of the intercept and of each slope, with its 95% interval, its p-value, and how much
    /// tasks differ in it. Where a column has a curve, its slope is that of the curve's best line.
    pub effects: Vec<Effect>,
    /// The shared directions in which tasks differ, widest first.
    pub directions: Vec<Direction>,
    /// The noise's standard deviation, or the scale of Student's t. Yes/no targets and counts have none.
    pub noise_sd: Option<f64>,
    /// The degrees of freedom of Student's t.
    pub degrees_of_freedom: Option<f64>,
    /// A count of mean m has variance m + this * m^2, so it is 0 for Poisson. Trials have one only if
    /// their chances vary from row to row: it is one over the beta distribution's precision.
    pub dispersion: Option<f64>,
    /// The values of an ordinal target, in order.
    pub values: Vec<f64>,
    /// The cuts between them: the log odds of an answer up to one, where the predictor is 0.
    pub cuts: Vec<f64>,
    /// The first of the groupings, if the rows had levels.
    pub factor: Option<FactorSummary>,
    /// All groupings.
    pub groupings: Vec<FactorSummary>,
    /// The curves that the evidence supports, and the surface if it does.
    pub curves: Vec<CurveSummary>,
    /// The tasks' drift, if it was tried and kept.
    pub drift: Option<DriftSummary>,
    /// Their seasons, the shortest first.
    pub seasons: Vec<SeasonSummary>,
    /// Reasons to read the fit with care.
    pub warnings: Vec<Warning>,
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

/// An effect with this mean, in the user's units, and Student's t for its error.
fn effect(name: String, mean: f64, inference: Option<Inference>, unit: f64) -> Effect {
    let Some(Inference { error, freedom, widening, .. }) = inference else {
        return Effect::new(name, mean, None);
    };
    let width = unit * error * widening;
    let reach = width * mixture::quantile(&mixture::student_parts(freedom), 0.975);
    Effect {
        degrees_of_freedom: Some(freedom),
        p_value: Some(mixture::student_tails(freedom, mean / width.max(f64::MIN_POSITIVE))),
        ..Effect::new(name, mean, Some((unit * error, [mean - reach, mean + reach])))
    }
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
        let (scaling, schema, parameters) =
            (population.scaling(), population.design.schema.as_ref(), &population.parameters);
        let (unit, root, units) = (scaling.y_unit, Root::of(parameters), scaling.units());
        let (mut effects, mut aliased, mut held_back) = (Vec::new(), Vec::new(), Vec::new());
        let known = population.uncertainty.as_ref().map_or(&[][..], |each| &each.effects);
        for (i, Contrast { name, weights, offset, is_reference }) in
            contrasts(scaling, schema).enumerate()
        {
            let (mean, inference) = (
                offset + unit * parameters.mean.dot(&aview1(&weights)),
                known.get(i).copied().flatten(),
            );
            let is_fitted = scaling.has_mean[i] > 0.0 || units[i] == 0.0;
            aliased.extend(
                (!known.is_empty() && inference.is_none() && !is_reference && is_fitted)
                    .then(|| name.clone()),
            );
            held_back.extend(inference.is_some_and(|each| each.is_held_back).then(|| name.clone()));
            let task_sd = Some(unit * kernels::square(&root.times(&weights)).sqrt());
            effects.push(Effect { task_sd, ..effect(name, mean, inference, unit) });
        }
        let mut names = Vec::from_iter(scaling.intercept.then(|| INTERCEPT.to_owned()));
        names.extend(feature_names(scaling.dimension(), schema));
        for (basis, columns) in population.design.blocks() {
            let shapes = population.design.shapes.iter().filter(|shape| columns.contains(&shape.0));
            let column =
                basis.spline().map_or(String::new(), |spline| names[spline.feature].clone());
            names.extend(
                shapes.map(|shape| format!("{column} (shape {})", shape.0 - columns.start + 1)),
            );
        }
        let rank = parameters.factor.nrows();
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
        let (Traits { degrees_of_freedom, dispersion, values, cuts }, groupings) =
            (population.family.traits(), FactorSummary::all(population));
        let directions = parameters
            .factor
            .rows()
            .into_iter()
            .map(|row| Direction::of(row.to_owned(), &names, unit));
        Self {
            family: population.family.family(),
            tasks: notes.tasks,
            rows: notes.rows,
            log_likelihood: -report.objective,
            is_restricted: notes.is_restricted,
            scale: population.scale(),
            rank: shape.rank,
            spread: shape.spread,
            effects,
            directions: directions.collect(),
            noise_sd: population
                .family
                .discrete()
                .is_none()
                .then(|| population.user_noise().sqrt()),
            degrees_of_freedom,
            dispersion,
            values,
            cuts,
            factor: groupings.first().cloned(),
            groupings,
            curves: CurveSummary::all(population),
            drift: DriftSummary::of(population),
            seasons: SeasonSummary::all(population),
            warnings: warnings.into_iter().flatten().collect(),
        }
    }
}

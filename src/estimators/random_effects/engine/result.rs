//! From the optimum to the fit that the user gets.

use std::sync::Arc;

use super::plan::Plan;
use super::stage::Fitted;
use crate::control::{FitReport, Termination};
use crate::data::Family;
use crate::error::Result;
use crate::estimators::random_effects::fit::{RandomEffectsFit, Served};
use crate::estimators::random_effects::model::evidence::Sample;
use crate::estimators::random_effects::model::parameters::{
    Calibration, NOISE_FLOOR, Parameters, Shape, Spread,
};
use crate::estimators::random_effects::predict::guard::Guard;
use crate::estimators::random_effects::predict::history::History;
use crate::estimators::random_effects::predict::population::Population;
use crate::estimators::random_effects::predict::posterior::Posterior;
use crate::estimators::random_effects::predict::uncertainty::Uncertainty;
use crate::estimators::random_effects::prior::Prior;
use crate::estimators::random_effects::search::climb::rough_tolerance;
use crate::estimators::random_effects::search::selection::Candidate;
use crate::estimators::random_effects::summary::Notes;
use crate::linalg::parallel;

fn is_confounded(fitted: &Fitted<'_>) -> bool {
    fitted.design.scaling.intercept && fitted.design.scatter.within().is_none()
}

/// The last changes to the optimum. A shrunk fit is calibrated. And where every task has one row, only
/// the sum of the noise and the intercept's variance is known: an even split is least wrong.
pub fn adjusted(mut fitted: Fitted<'_>, shape: Shape) -> Result<Fitted<'_>> {
    if shape.calibration != Calibration::NONE {
        let (sample, parameters) = (Sample::all(&fitted.design)?, &mut fitted.optimum.parameters);
        let before = std::mem::replace(parameters, shape.calibration.apply(parameters));
        fitted.objective += sample.value(parameters)? - sample.value(&before)?;
    }
    // A search only nears a variance of 0.
    let Parameters { spread, noise, .. } = &mut fitted.optimum.parameters;
    spread.mapv_inplace(|variance| if variance > NOISE_FLOOR * *noise { variance } else { 0.0 });
    if is_confounded(&fitted) && shape.noise.is_none() && shape.spread != Spread::None {
        let (sample, mut even) = (Sample::all(&fitted.design)?, fitted.optimum.parameters.clone());
        even.noise = ((even.noise + even.spread[0]) / 2.0).max(shape.noise_floor());
        even.spread[0] = even.noise;
        if sample.value(&even)?
            <= sample.value(&fitted.optimum.parameters)? + rough_tolerance(&sample) / 1e3
        {
            fitted.optimum.parameters = even;
        }
    }
    Ok(fitted)
}

pub fn assemble(
    plan: Plan<'_>,
    fitted: Fitted<'_>,
    guard: Guard,
    candidates: Vec<Candidate>,
    is_cancelled: bool,
) -> Result<RandomEffectsFit> {
    let Plan { settings, working, shape, task_level, .. } = plan;
    let (tasks, is_continuous) = (working.tasks, !settings.family.is_discrete());
    let noise_is_confounded = is_continuous && is_confounded(&fitted);
    let Fitted { design, optimum, objective } = fitted;
    let (sample, parameters) = (Sample::all(&design)?, optimum.parameters);
    let uncertainty =
        Uncertainty::of(&sample, (&parameters, shape.penalty), tasks.schema(), &task_level)?;
    // Student's t on tied targets creeps toward a scale of 0, and takes its unit along.
    let creeps =
        settings.family == Family::Robust && optimum.termination == Termination::IterationLimit;
    let floor = if creeps { NOISE_FLOOR } else { shape.noise_floor() };
    let notes = Notes {
        tasks: sample.tasks,
        rows: sample.rows,
        noise_at_floor: is_continuous
            && (shape.noise.is_some() || parameters.noise <= 1.001 * floor),
        noise_is_confounded,
    };
    let roles = tasks.pooled().batch().roles;
    let factor = working.crossing.as_ref().map(|crossing| crossing.factor(parameters.mean.len()));
    let prior = Prior::of(Population {
        guarded: settings.guard,
        response: working.response,
        has_sizes: roles.has_sizes(),
        factor: factor.transpose()?.map(Arc::new),
        drift: working.drift,
        uncertainty: Some(Arc::new(uncertainty)),
        schema: tasks.schema().cloned(),
        budget: settings.budget,
        ..Population::known(working.scaling.clone(), parameters.pruned(shape.noise_unit)?, guard)
    })?;

    let population = &prior.population;
    let mut posteriors = vec![Posterior::empty(population); tasks.len()];
    if population.is_linear() && !population.response.has_sites() {
        design
            .into_blocks()
            .for_each(|(k, block)| posteriors[working.order[k]].history.block = block);
    } else {
        drop(design);
        let history = |k: usize| {
            let mut history = History::empty(population);
            history.extend(population, working.rows(k));
            history
        };
        let pieces = parallel::pieces_for(8 * tasks.rows() * (tasks.dimension() + 2));
        for (history, &j) in
            parallel::map(tasks.len(), pieces, history).into_iter().zip(&working.order)
        {
            posteriors[j].history = history;
        }
    }
    let termination = if is_cancelled { Termination::Cancelled } else { optimum.termination };
    let carried = settings.earlier.iter().flat_map(|earlier| earlier.candidates.clone());
    Ok(RandomEffectsFit {
        served: Served::new(&prior, tasks.index().clone(), posteriors),
        report: FitReport::new(objective, optimum.iterations, termination),
        candidates: if candidates.is_empty() { carried.collect() } else { candidates },
        prior,
        shape,
        notes,
    })
}

//! From the optimum to the fit that the user gets.

use std::sync::Arc;

use super::climb::{Climber, rough_tolerance};
use super::plan::{Plan, admit_dense};
use super::rounds::Outcome;
use super::selection::Choice;
use super::sweep::Depth;
use super::training::Training;
use super::tuning::DENSE_WIDTH;
use super::warm::Carry;
use super::{guard, inference};
use crate::control::{FitReport, Termination};
use crate::error::Result;
use crate::estimators::random_effects::design::scale::Scale;
use crate::estimators::random_effects::evidence::compressed::Compressed;
use crate::estimators::random_effects::evidence::sample::Sample;
use crate::estimators::random_effects::fit::RandomEffectsFit;
use crate::estimators::random_effects::forecast::history::{History, Trained};
use crate::estimators::random_effects::forecast::levels::KnownLevels;
use crate::estimators::random_effects::forecast::population::Population;
use crate::estimators::random_effects::forecast::served::Served;
use crate::estimators::random_effects::own::parameters::{
    Calibration, NOISE_FLOOR, Parameters, Shape, Spread,
};
use crate::estimators::random_effects::prior::Prior;
use crate::estimators::random_effects::rows::Site;
use crate::estimators::random_effects::summary::Notes;
use crate::linalg::parallel;

/// An optimum, and the rows that it was climbed on.
pub struct Fitted<'a> {
    pub training: Training<'a>,
    pub compressed: Compressed<'a>,
    pub shape: Shape,
    pub outcome: Outcome,
}

impl Fitted<'_> {
    fn is_confounded(&self) -> bool {
        let has_noise = self.training.family.discrete().is_none();
        has_noise && self.compressed.scaling.intercept && self.compressed.scatter.within().is_none()
    }

    /// The last changes to the optimum. A shrunk fit is calibrated. And where every task has one row, only
    /// the sum of the noise and the intercept's variance is known: an even split is least wrong.
    fn adjust(&mut self) -> Result<()> {
        let (shape, is_confounded) = (self.shape, self.is_confounded());
        let (sample, parameters) = (Sample::all(&self.compressed)?, &mut self.training.parameters);
        if shape.calibration != Calibration::NONE {
            let before = std::mem::replace(parameters, shape.calibration.apply(parameters));
            self.outcome.loss += sample.value(parameters)? - sample.value(&before)?;
        }
        // A search only nears a variance of 0.
        let Parameters { spread, noise, .. } = parameters;
        spread
            .mapv_inplace(|variance| if variance > NOISE_FLOOR * *noise { variance } else { 0.0 });
        if is_confounded && shape.noise.is_none() && shape.spread != Spread::None {
            let mut even = parameters.clone();
            even.noise = ((even.noise + even.spread[0]) / 2.0).max(shape.noise_floor());
            even.spread[0] = even.noise;
            if sample.value(&even)? <= sample.value(parameters)? + rough_tolerance(&sample) / 1e3 {
                *parameters = even;
            }
        }
        *parameters = parameters.clone().pruned(shape.noise_unit)?;
        Ok(())
    }

    /// How many numbers the covariances and the path have.
    fn variances(&self) -> usize {
        let Training { design, levels, path, .. } = &self.training;
        let varying = design.scaling.varies.sum();
        let of_levels = levels
            .iter()
            .flat_map(|levels| &levels.groupings)
            .map(|of| of.width() * (of.width() + 1) / 2);
        let of_path = path.as_ref().map_or(0, |path| 2 + 4 * path.seasons.len());
        self.shape.variances(&design.scaling).min(varying * (varying + 1.0) / 2.0) as usize
            + of_levels.sum::<usize>()
            + of_path
    }
}

/// What task k remembers of its training rows.
fn history(training: &Training<'_>, population: &Population, k: usize) -> History {
    let (member, state, mut history) =
        (&training.members[k], &training.states[k], History::empty(population));
    let task = training.tasks.task(member.number);
    history.extend(population, population.standard(task.batch(), task.targets()));
    if population.levels.is_some() {
        let mut sites = vec![Site { target: 0.0, weight: 0.0 }; task.rows()];
        for (i, site) in training.sites(&[k], &training.rows(&[k])).into_iter().enumerate() {
            sites[member.rows.as_ref().map_or(i, |rows| rows[i])] = site;
        }
        history.trained = Some(Trained { sites, scale: state.scale, stretch: state.stretch });
    }
    history
}

pub fn assemble(
    plan: &Plan<'_>,
    mut fitted: Fitted<'_>,
    (choice, carry): (Choice, Option<&Carry<'_>>),
    climber: &mut Climber<'_, '_>,
) -> Result<RandomEffectsFit> {
    let (settings, [tasks, rows]) = (plan.settings, plan.counts);
    fitted.adjust()?;
    let (noise_is_confounded, variances) = (fitted.is_confounded(), fitted.variances());
    let Fitted { mut training, compressed, shape, outcome } = fitted;
    if training.path.is_none()
        && training.design.transform.is_some_and(|transform| transform.scale == Scale::Log)
    {
        training.calibrate(&training.forecasts(shape, None)?)?;
    }
    let width = training.design.own() + training.design.shared();
    // Far fewer rows than columns determine no mean, and finding that out would cost the columns' cube.
    let has_errors = admit_dense(settings, width).is_ok() && width <= 3 * rows.max(DENSE_WIDTH);
    let depth = if has_errors { Depth::Errors } else { Depth::Round };
    let solved = training.solve(shape, depth, Some(&compressed))?;
    let (uncertainty, doubts) =
        inference::uncertainty((plan, &training), (shape, &solved), climber)?;
    let is_restricted = settings.reml == Some(true) && training.is_restricted;
    let transform = training.design.transform;
    let slopes =
        plan.tasks.pooled().targets().iter().filter_map(|&y| Some(transform?.log_slope(y)));
    // Of a likelihood that the sites only approach, the rounds know more. Only their whole objective stands
    // still at the optimum, so the restricted one is taken from that.
    let of_mean = || solved.objective() - solved.value() + training.unsolved_priors(shape, &solved);
    let loss = match training.family.is_exact() {
        true => solved.value() + training.constant(Some(&compressed))?,
        false if is_restricted => outcome.objective - of_mean(),
        false => outcome.loss,
    };
    let loss = loss + if is_restricted { inference::restriction(&training, &solved) } else { 0.0 }
        - plan.peers.totals([slopes.sum()])?[0];
    let levels = training.levels.as_ref();
    let left = 1.0 - solved.used(solved.dense.counted(false), levels) / rows as f64;
    let worth =
        |block| solved.dense.worth(block, &solved.priors.present, training.is_restricted)[1];
    let freedoms = solved.priors.blocks[..training.design.bases.len()].iter().map(worth).collect();
    let levels = levels.map(|levels| Arc::new(KnownLevels::of(levels, &solved.dense.root, doubts)));
    let means = solved.dense.columns.len() - solved.dense.of_blocks;
    drop(solved);

    let is_cancelled = climber.control.is_cancelled();
    let mut kinds = guard::unweighed(&training, &compressed, rows);
    match carry.filter(|_| choice.trial.is_none()) {
        _ if !settings.guard || is_cancelled => {}
        Some(carry) => carry.weigh(&mut kinds, &training.design.scaling),
        None => {
            guard::weigh(&mut kinds, (&training, &compressed), (&choice, shape), left.max(0.1))?
        }
    }
    let is_at_floor =
        shape.noise.is_some() || training.parameters.noise <= 1.001 * shape.noise_floor();
    let notes = Notes {
        tasks,
        rows,
        noise_at_floor: training.family.discrete().is_none() && is_at_floor,
        noise_is_confounded,
        is_restricted,
        counts: settings.is_textbook().then_some([means, variances]),
    };
    let prior = Prior::of(Population {
        family: training.family.clone(),
        coefficients: training.coefficients.clone(),
        freedoms,
        levels,
        path: training.path.clone(),
        guarded: settings.guard,
        is_careful: training.is_careful,
        has_sizes: plan.tasks.pooled().batch().roles.has_sizes(),
        uncertainty: Some(Arc::new(uncertainty)),
        budget: settings.budget,
        ..Population::known(training.design.clone(), training.parameters.clone(), kinds)
    })?;

    let population = &*prior.population;
    let mut histories = vec![History::empty(population); plan.tasks.len()];
    if training.has_fixed_rows() {
        compressed
            .into_blocks()
            .for_each(|(k, block)| histories[training.members[k].number].block = block);
    } else {
        drop(compressed);
        let pieces = parallel::pieces_for(8 * plan.tasks.rows() * (plan.tasks.dimension() + 2));
        let all = parallel::map(histories.len(), pieces, |k| history(&training, population, k));
        all.into_iter()
            .zip(&*training.members)
            .for_each(|(own, member)| histories[member.number] = own);
    }
    let termination = if is_cancelled { Termination::Cancelled } else { outcome.termination };
    let carried = carry.iter().flat_map(|carry| carry.earlier.candidates.clone());
    Ok(RandomEffectsFit {
        served: Arc::new(Served::new(population, plan.tasks.index().clone(), histories)),
        report: FitReport::new(loss, outcome.iterations, termination),
        candidates: if choice.candidates.is_empty() {
            carried.collect()
        } else {
            choice.candidates
        },
        prior,
        shape,
        notes,
    })
}

//! How well the training tasks determine the fitted means.

use ndarray::{Array1, Array2, Axis, s};

use super::climb::Climber;
use super::plan::Plan;
use super::rounds::Effort;
use super::sweep::Depth;
use super::training::Training;
use super::tuning::*;
use crate::error::Result;
use crate::estimators::random_effects::design::contrasts::contrasts;
use crate::estimators::random_effects::forecast::population::{Inference, Uncertainty};
use crate::estimators::random_effects::own::parameters::{Shape, Spread};
use crate::estimators::random_effects::shared::dense::independent;
use crate::estimators::random_effects::shared::freedom::{Stratum, of_combination};
use crate::estimators::random_effects::shared::local::Local;
use crate::estimators::random_effects::shared::solve::Solved;
use crate::estimators::transform::whitener;
use crate::linalg::{self, length, product};

/// The strata of a solve, with the noise's degrees of freedom and its factor of bias.
struct Strata {
    tasks: Option<Stratum>,
    groupings: Vec<Option<Stratum>>,
    noise: [f64; 2],
}

impl Strata {
    fn of(plan: &Plan<'_>, training: &Training<'_>, solved: &Solved<'_>) -> Result<Self> {
        let (levels, ranks) = (
            training.levels.as_ref(),
            Vec::from_iter(training.members.iter().map(|member| member.rank)),
        );
        let tasks = Stratum::of_tasks(solved, levels, (&ranks, plan.counts[0]), plan.peers)?;
        let groupings = levels.iter().flat_map(|levels| {
            (0..levels.groupings.len()).map(|g| Stratum::of_grouping(solved, levels, g))
        });
        let rows = plan.counts[1] as f64;
        let left = (rows - solved.used(solved.dense.root.view(), None)).max(1.0);
        let own = tasks.as_ref().map_or(0.0, Stratum::freedom)
            + levels.map_or(0.0, |levels| levels.used());
        let noise = match training.family.discrete() {
            Some(_) => [f64::INFINITY, 1.0],
            None => [(left - own).max(left / 2.0), (rows / left).max(1.0)],
        };
        Ok(Self { tasks, groupings: groupings.collect::<Result<_>>()?, noise })
    }
}

/// The error of each effect that the rows determine.
fn inferences(
    training: &Training<'_>,
    solved: &Solved<'_>,
    strata: &Strata,
) -> Result<Vec<Option<Inference>>> {
    let (scaling, p, root) = (&training.design.scaling, training.design.own(), &solved.dense.root);
    let information = &solved.gram.slice(s![..p, ..p])
        * &scaling.has_mean
        * scaling.has_mean.view().insert_axis(Axis(1));
    let mean = &solved.priors.mean;
    let is_aliased = independent(information.view(), &Array1::zeros(p), mean).len() < mean.len();
    let seen = if is_aliased { Some(whitener(information.view())?) } else { None };
    let scales = information.diag().mapv(|own| if own > 0.0 { own.sqrt().recip() } else { 0.0 });
    let pull = root.dot(&(&solved.priors.ridge * (&solved.priors.present + &solved.dense.step)));
    let all: Vec<&Stratum> = strata.tasks.iter().chain(strata.groupings.iter().flatten()).collect();
    let weights = contrasts(scaling, training.design.schema.as_ref()).flat_map(|of| of.weights);
    let weights: Vec<f64> = weights.collect();
    let weights =
        Array2::from_shape_vec((weights.len() / p.max(1), p), weights).expect("whole rows");
    // A contrast c is determined if it lies in the information's span: G G^+ c = c.
    let missed = seen.map(|seen| {
        let back = product(seen.t(), information.view());
        (product(product(weights.view(), seen.view()).view(), back.view()) - &weights) * &scales
    });
    let alongs = product(weights.view(), root.slice(s![.., ..p]).t());
    let infer = |k: usize| {
        let (size, along) = (length(&(&weights.row(k) * &scales)), alongs.row(k).to_owned());
        let is_determined =
            missed.as_ref().is_none_or(|missed| length(missed.row(k)) <= 1e-4 * size);
        (size > 0.0 && is_determined).then(|| {
            let [freedom, bias] = of_combination(&all, &along, strata.noise);
            Inference {
                error: length(&along),
                freedom: freedom.clamp(1.0, 1e12),
                widening: if training.is_restricted { 1.0 } else { bias.max(1.0).sqrt() },
                is_held_back: training.rare.is_empty()
                    && along.dot(&pull).abs() > 0.4 * length(&along),
            }
        })
    };
    Ok((0..weights.nrows()).map(infer).collect())
}

/// The same under the model that errors are taken from, if that is another.
///
/// A variance that selection set to 0, or evened out, must not narrow them. So they come from a model in
/// which each slope that can vary does. Nor are the weights of Student's t known numbers.
fn wider(
    plan: &Plan<'_>,
    training: &Training<'_>,
    mut shape: Shape,
    climber: &mut Climber<'_, '_>,
) -> Result<Option<Vec<Option<Inference>>>> {
    let (slopes, efficiency) =
        (training.design.scaling.varying_slopes().sum(), training.family.efficiencies()[0]);
    let is_narrow = match shape.spread {
        Spread::Diagonal => false,
        Spread::Isotropic => slopes > 1.0,
        _ => true,
    };
    let widens = plan.settings.spread.is_none()
        && is_narrow
        && training.is_restricted
        && slopes <= FEW_SLOPES
        && plan.counts[0] <= MANY_TASKS;
    if !widens && efficiency == 1.0 {
        return Ok(None);
    }
    let mut other = training.clone();
    if widens {
        shape =
            other.settle(Shape { spread: Spread::Diagonal, ..shape }, Effort::Rough, climber)?.0;
    }
    other
        .states
        .iter_mut()
        .flat_map(|state| &mut state.standings)
        .for_each(|row| row.site.weight *= efficiency);
    let solved = other.solve(shape, Depth::Errors, None)?;
    inferences(&other, &solved, &Strata::of(plan, &other, &solved)?).map(Some)
}

/// Yes and no say so little that a variance is often fitted as 0 where it is not. This is what its
/// mean, under a flat prior, adds to the fitted one. The slopes share that, as under an isotropic spread.
fn hidden(
    plan: &Plan<'_>,
    training: &Training<'_>,
    (shape, solved): (Shape, &Solved<'_>),
) -> Result<Vec<f64>> {
    let (most, scaling) = (
        training.family.discrete().map_or(0.0, |family| family.hidden_variance()),
        &training.design.scaling,
    );
    let watched = training.watched(shape);
    if most == 0.0 || solved.watched != watched.len() {
        return Ok(Vec::new());
    }
    let told = |local: &Local| {
        let squares = local.own.whiten(local.z.clone()).pow2();
        let of_task =
            |rows| squares.slice_axis(Axis(0), ndarray::Slice::from(rows)).sum_axis(Axis(0)).pow2();
        local.own.rows().fold(Array1::<f64>::zeros(watched.len()), |sum, rows| sum + of_task(rows))
    };
    let mut squares = solved
        .map(20, told)
        .into_iter()
        .fold(Array1::<f64>::zeros(watched.len()), |sum, own| sum + own);
    plan.peers.sum(&mut [linalg::kernels::flat_mut(&mut squares)])?;
    let (fitted, slopes, mut hidden) = (
        training.parameters.variances(),
        scaling.varying_slopes().sum(),
        vec![0.0; scaling.coefficients()],
    );
    for (&j, squares) in watched.iter().zip(squares) {
        let error = (2.0 / squares.max(f64::MIN_POSITIVE)).sqrt();
        let z = fitted[j] / error;
        let added = error * (-z * z / 2.0).exp()
            / std::f64::consts::TAU.sqrt()
            / libm::erfc(-z / std::f64::consts::SQRT_2);
        hidden[j] =
            (2.0 * added).min(most) / if j < scaling.offset() { 1.0 } else { slopes.sqrt() };
    }
    // With one answer from each task, nothing tells the intercept's variance from the link's own.
    if plan.counts[0] == plan.counts[1] && !plan.tasks.pooled().batch().roles.has_sizes() {
        hidden.iter_mut().take(scaling.offset()).for_each(|own| *own = most);
    }
    Ok(hidden)
}

/// From the last solve. It also gives the factor on each grouping's variance for a new level.
pub fn uncertainty(
    (plan, training): (&Plan<'_>, &Training<'_>),
    (shape, solved): (Shape, &Solved<'_>),
    climber: &mut Climber<'_, '_>,
) -> Result<(Uncertainty, Vec<f64>)> {
    let (p, width) = (training.design.own(), training.design.own() + training.design.shared());
    let (strata, has_means) =
        (Strata::of(plan, training, solved)?, solved.priors.present.len() == width);
    let effects = match has_means {
        true => wider(plan, training, shape, climber)?
            .map_or_else(|| inferences(training, solved, &strata), Ok)?,
        false => Vec::new(),
    };
    let mut root = Array2::zeros((solved.dense.root.nrows(), width));
    root.slice_mut(s![.., if has_means { 0 } else { p }..]).assign(&solved.dense.root);
    // With fewer than two degrees of freedom, the tails would reach beyond any use.
    let bias = |units: f64, freedom: f64| {
        if training.is_restricted { 1.0 } else { (units / freedom).max(1.0) }
    };
    let tasks = plan.counts[0] as f64;
    let freedom = (tasks
        - strata.tasks.as_ref().map_or(1.0, |of| of.used.max(f64::from(!has_means))))
    .max(2.0);
    // Given some directions, what is left of a fitted covariance is too small, and its slopes on them are noisy.
    let spent = if training.is_careful {
        (training.parameters.factor.nrows().saturating_sub(1) as f64).min(freedom / 2.0)
    } else {
        0.0
    };
    let of_grouping = |stratum: &Option<Stratum>| {
        stratum.as_ref().map_or(1.0, |of| {
            bias(of.units, of.freedom().max(2.0)) * (1.0 + 2.0 / of.freedom().max(2.0))
        })
    };
    let uncertainty = Uncertainty {
        root,
        effects,
        freedom: (freedom - spent).max(2.0),
        task_factor: bias(tasks, freedom) * (freedom / (freedom - spent)).powi(2),
        // The second factor is about what Student's t adds to a normal variance.
        noise_factor: bias(strata.noise[1], 1.0) * (1.0 + 2.0 / strata.noise[0].max(2.0)),
        ahead_factor: plan
            .ahead
            .filter(|_| training.has_own_scales())
            .map_or(Ok(1.0), |ahead| training.widening(shape, ahead))?,
        hidden: hidden(plan, training, (shape, solved))?,
    };
    Ok((uncertainty, strata.groupings.iter().map(of_grouping).collect()))
}

/// What the negative log-likelihood gains by integrating over the mean, in the units of the user's effects.
pub fn restriction(training: &Training<'_>, solved: &Solved<'_>) -> f64 {
    let (scaling, p) = (&training.design.scaling, training.design.own());
    let all = contrasts(scaling, training.design.schema.as_ref())
        .filter(|contrast| !contrast.is_reference);
    let weights: Vec<f64> = all.flat_map(|contrast| contrast.weights).collect();
    let weights = Array2::from_shape_vec((weights.len() / p, p), weights).expect("whole rows");
    let covariance =
        linalg::gram(product(solved.dense.root.slice(s![.., ..p]), weights.t()).view());
    let kept = independent(
        covariance.view(),
        &Array1::zeros(weights.nrows()),
        &Vec::from_iter(0..weights.nrows()),
    );
    let root =
        linalg::inverse_cholesky(covariance.select(Axis(0), &kept).select(Axis(1), &kept).view());
    let per_effect = scaling.y_unit.ln() + std::f64::consts::TAU.ln() / 2.0;
    root.map_or(0.0, |root| root.diag().ln().sum() - kept.len() as f64 * per_effect)
}

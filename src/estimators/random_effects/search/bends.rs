//! Tasks that bend in their own ways, by *shapes*: columns of a curve that join their own coefficients.

use ndarray::Axis;

use super::climb::Climber;
use super::folds::Folds;
use super::plan::Plan;
use super::rounds::Stage;
use super::selection::{Candidate, Choice};
use super::training::Training;
use super::tuning::SHAPE_ERRORS;
use crate::error::Result;
use crate::estimators::random_effects::evidence::information::Information;
use crate::estimators::random_effects::evidence::sample::Sample;
use crate::estimators::random_effects::own::parameters::{Parameters, Shape, Spread};

/// The smoothest shapes of each curve whose column varies within tasks, as [`Design::shapes`](crate::estimators::random_effects::design::Design::shapes).
pub fn shapes(plan: &Plan<'_>, training: &Training<'_>, most: usize) -> Vec<(usize, f64)> {
    let (design, mut shapes) = (&training.design, Vec::new());
    for (basis, columns) in design.blocks().filter(|_| training.axes.is_none()) {
        let Some(spline) = basis.spline() else { continue };
        let is_steady = plan.task_level.contains(&(spline.feature - design.scaling.offset()));
        if design.scaling.varies[spline.feature] > 0.0 && !is_steady {
            // Each keeps the root of its share of the variance, so that rougher ones start smaller.
            let own = columns.zip(&spline.variances).take(most);
            shapes.extend(own.map(|(column, variance)| (column, variance.powf(-0.25) / 2.0)));
        }
    }
    shapes
}

/// The chosen model on the `bent` rows, unless tasks seem to differ in one of their further shapes by more
/// than that model could say. Then the model must be chosen anew.
pub fn following(
    plan: &Plan<'_>,
    (training, choice): (&Training<'_>, &Choice),
    (bent, stage): (&Training<'_>, &Stage<'_>),
    climber: &mut Climber<'_, '_>,
) -> Result<Option<Choice>> {
    let Some(chosen) = &choice.trial else { return Ok(None) };
    let (linear, known) = (bent.design.scaling.linear(), &training.design.shapes);
    // A new shape takes its entries from a last coefficient of zeros.
    let spare = linear + known.len();
    let place = |shape| linear + known.iter().position(|old| old == shape).unwrap_or(known.len());
    let places = Vec::from_iter((0..linear).chain(bent.design.shapes.iter().map(place)));
    let extended = |fit: &Parameters| {
        let Parameters { mean, factor, spread, noise } = fit.extended([(0.0, 0.0)].into_iter());
        let factor = ndarray::Array2::from_shape_fn((factor.nrows(), places.len()), |(i, j)| {
            factor[(i, places[j])]
        });
        Parameters {
            mean: mean.select(Axis(0), &places),
            factor,
            spread: spread.select(Axis(0), &places),
            noise,
        }
    };
    let fits = Vec::from_iter(chosen.fits.iter().map(extended));
    let scores = Information::at(&Sample::all(&stage.compressed)?, &fits[0])?.score_tests().1;
    if scores.iter().zip(&places).any(|(&score, &place)| place == spare && score > SHAPE_ERRORS) {
        return Ok(None);
    }
    let folds = Folds::of(&stage.compressed)?;
    let mut trials = vec![folds.trial(chosen.shape, &fits, climber)?];
    // One variance for all slopes would be forced on the shapes too.
    if plan.open.spread && chosen.shape.spread == Spread::Isotropic {
        trials.push(folds.trial(
            Shape { spread: Spread::Diagonal, ..chosen.shape },
            &trials[0].fits,
            climber,
        )?);
    }
    let mut found = Choice::among(&trials, &folds);
    let lead = found.trial.as_ref().map_or(0.0, |trial| chosen.loss - trial.loss);
    let is_other = |old: &&Candidate| {
        trials.iter().all(|new| (new.shape.rank, new.shape.spread) != (old.rank, old.spread))
    };
    found.candidates.extend(choice.candidates.iter().filter(is_other).map(|old| Candidate {
        relative_log_likelihood: old.relative_log_likelihood - lead,
        ..*old
    }));
    Ok(Some(found))
}

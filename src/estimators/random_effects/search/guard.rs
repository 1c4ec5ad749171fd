//! Learning the [kinds](Kinds) of task from held-out ones.

use ndarray::Array2;

use super::selection::Choice;
use super::training::Training;
use crate::error::Result;
use crate::estimators::random_effects::evidence::compressed::Compressed;
use crate::estimators::random_effects::evidence::compressed::FOLDS;
use crate::estimators::random_effects::evidence::scatter;
use crate::estimators::random_effects::own::block::Block;
use crate::estimators::random_effects::own::kinds::Kinds;
use crate::estimators::random_effects::own::parameters::{Parameters, Shape};
use crate::estimators::random_effects::own::spectral::log_likelihoods;
use crate::linalg::{normalize_log_weights, parallel};

/// The kinds before any is weighed. The wide one is about as wide as the targets' own scatter.
pub fn unweighed(training: &Training<'_>, compressed: &Compressed<'_>, rows: usize) -> Kinds {
    let (scaling, fitted) = (&training.design.scaling, &training.parameters);
    let within = compressed.scatter.within().filter(|&within| within > scatter::rounding(scaling));
    let wide = training
        .family
        .discrete()
        .map_or([within.unwrap_or(1.0).min(1.0), 1.0], |family| [family.wide(); 2]);
    let mut kinds =
        Kinds::even(fitted.noise, wide, training.path.as_ref().filter(|_| training.is_careful));
    let slopes = scaling.varying_slopes().sum();
    match training.family.discrete() {
        Some(family) if scaling.intercept => {
            let variance = fitted.variances().sum()
                + (&fitted.mean * &scaling.slopes()).pow2().sum().min(family.wide());
            let slopes = f64::from(slopes > 0.0);
            kinds.list.iter_mut().for_each(|kind| kind.wide[0] *= slopes);
            kinds.keep_the_mean(family, fitted.mean[0], variance);
        }
        Some(_) => {}
        None => {
            kinds.mean_error =
                if training.axes.is_none() { fitted.noise * slopes / rows as f64 } else { 0.0 };
            kinds.add_stray();
        }
    }
    kinds
}

/// Weighs the kinds by tasks that are each judged under a fit that did not see it. `left` is the share of
/// the noise that the shared effects' means have left in the rows.
pub fn weigh(
    kinds: &mut Kinds,
    (training, compressed): (&Training<'_>, &Compressed<'_>),
    (choice, shape): (&Choice, Shape),
    left: f64,
) -> Result<()> {
    /// More tasks would hardly move the weights. Those with a path cost far more.
    const MOST_TASKS: usize = 400;
    const MOST_ROWS_WITH_A_PATH: f64 = 4e4;
    let (peers, scaling) = (training.peers, &training.design.scaling);
    let fits: Vec<Parameters> = choice
        .trial
        .iter()
        .flat_map(|trial| &trial.fits)
        .map(|fit| shape.calibration.apply(fit))
        .collect();
    if training.family.discrete().is_none() {
        let scales = || training.states.iter().map(|state| state.scale);
        let [least, most] = [
            -peers.largest(-scales().fold(1.0, f64::min))?,
            peers.largest(scales().fold(1.0, f64::max))?,
        ];
        let [quietest, loudest] = compressed.scatter.extremes();
        let quietest =
            fits.iter().fold(quietest.min(kinds.noises[0]), |least, fit| least.min(fit.noise));
        let widest = kinds
            .list
            .iter()
            .fold(loudest.max(kinds.noises[0]), |most, kind| most.max(kind.wide[0]));
        kinds.add_noises([quietest * least, widest * most], shape.noise_floor());
    }
    let priors: Vec<_> = fits.iter().map(|fit| kinds.priors(fit, scaling)).collect();
    let cases: Vec<(usize, usize)> = (choice.held_out.iter().enumerate().take(fits.len()))
        .flat_map(|(fold, tasks)| tasks.iter().map(move |&task| (fold, task)))
        .collect();
    let rows: usize = cases.iter().map(|case| training.size(&training.members[case.1])).sum();
    let [count, rows] = peers.totals([cases.len() as f64, rows as f64])?;
    let of_rows = if training.path.is_some() {
        (rows / MOST_ROWS_WITH_A_PATH).ceil().min(count / 20.0)
    } else {
        1.0
    };
    let stride = (count as usize).div_ceil(MOST_TASKS).max(of_rows as usize).max(1);
    let is_taken =
        |case: &&(usize, usize)| (training.members[case.1].rank / FOLDS).is_multiple_of(stride);
    let cases: Vec<_> = cases.iter().filter(is_taken).collect();
    let table = |case: usize| -> Result<Array2<f64>> {
        let &(fold, k) = cases[case];
        let noises: Vec<f64> = [fits[fold].noise]
            .into_iter()
            .chain(kinds.noises[1..].iter().map(|noise| noise * left))
            .collect();
        let (mut table, mut row, mut rows) = (Vec::new(), Vec::new(), None);
        for (kind, prior) in kinds.list.iter().zip(&priors[fold]) {
            if let Some(prior) = prior {
                let (_, block, log_weight) =
                    match rows.take().filter(|(stretch, _, _)| *stretch == kind.stretch) {
                        Some(same) => rows.insert(same),
                        None if training.has_fixed_rows() => {
                            rows.insert((kind.stretch, compressed.block(k), 0.0))
                        }
                        None => {
                            let own = training.gaussian(&[k], |_| (1.0, kind.stretch));
                            rows.insert((kind.stretch, Block::new(own.rows), own.log_weight))
                        }
                    };
                row = log_likelihoods(block, prior, &noises)?
                    .into_iter()
                    .map(|own| own + *log_weight / 2.0)
                    .collect();
            }
            table.extend(&row);
        }
        normalize_log_weights(&mut table);
        Ok(Array2::from_shape_vec((kinds.list.len(), noises.len()), table).expect("whole rows"))
    };
    let tables = parallel::map(cases.len(), cases.len() / 4, table)
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    kinds.learn(&tables, peers)
}

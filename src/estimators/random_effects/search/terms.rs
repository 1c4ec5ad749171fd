//! Choosing the shared terms: curves, the surface, and the blanks of groupings.
//!
//! Each is fitted beside the pilot model, and dropped unless the evidence supports it.

use std::sync::Arc;

use ndarray::{Array2, s};

use super::climb::Climber;
use super::plan::{Plan, admit_dense};
use super::rounds::{Effort, pilot};
use super::sweep::Depth;
use super::training::Training;
use super::tuning::*;
use crate::data::NO_LEVEL;
use crate::error::Result;
use crate::estimators::random_effects::design::basis::Basis;
use crate::estimators::random_effects::design::spline::{Spline, less_their_line};
use crate::estimators::random_effects::design::surface::Surface;
use crate::estimators::random_effects::own::parameters::Shape;

use crate::estimators::random_effects::shared::solve::Solved;
use crate::linalg::{self, kernels::flat_mut, product};

impl Plan<'_> {
    /// The shape under which terms are judged.
    pub fn simple(&self) -> Shape {
        if self.settings.is_textbook() { self.shape } else { pilot(self.shape) }
    }

    /// The numbers that may bend. A path is better than a curve in the time, which cannot look ahead.
    fn bendable(&self, training: &Training<'_>) -> Result<Vec<usize>> {
        let (all, mut numbers) = (self.tasks.pooled(), self.numbers());
        if let Some(times) = all.times().filter(|_| training.path.is_some()) {
            let differs = |&j: &usize| f64::from(all.x().column(j) != times);
            let mut differing: Vec<f64> = numbers.iter().map(differs).collect();
            self.peers.sum(&mut [&mut differing])?;
            numbers =
                numbers.into_iter().zip(differing).filter(|of| of.1 > 0.0).map(|of| of.0).collect();
        }
        numbers.retain(|&j| self.scaling.has_mean[self.scaling.offset() + j] > 0.0);
        Ok(numbers)
    }
}

/// Of many columns, those whose squares and cubes say the most of the residuals, if that is more than
/// chance. It is a score test that allows for uneven noise, in time linear in the columns.
fn screened(
    plan: &Plan<'_>,
    training: &mut Training<'_>,
    columns: Vec<usize>,
    climber: &mut Climber<'_, '_>,
) -> Result<Vec<usize>> {
    /// Powers are taken within this many standard deviations.
    const REACH: f64 = 2.5;
    if columns.len() <= MOST_CURVES {
        return Ok(columns);
    }
    if !training.is_started {
        training.settle(plan.simple(), Effort::Rough, climber)?;
    }
    let solved = training.solve(plan.simple(), Depth::Round, None)?;
    // For each column: the powers' Gram matrix, that under the squared scores, and their scores.
    let mut sums = Array2::<f64>::zeros((columns.len(), 36));
    for (tasks, scores) in
        solved.map(20, |local| (local.tasks.clone(), local.own.solve(local.residuals())))
    {
        let rows = training.rows(&tasks);
        for (i, score) in scores.iter().enumerate() {
            let z = &rows.row(i)[plan.scaling.offset()..];
            for (sums, &j) in flat_mut(&mut sums).chunks_exact_mut(36).zip(&columns) {
                let near = z[j].clamp(-REACH, REACH);
                let powers = [near * near, near * near * near, 1.0, z[j]];
                for a in 0..4 {
                    sums[32 + a] += powers[a] * score;
                    for b in 0..4 {
                        sums[4 * a + b] += powers[a] * powers[b];
                        sums[16 + 4 * a + b] += powers[a] * powers[b] * score * score;
                    }
                }
            }
        }
    }
    plan.peers.sum(&mut [flat_mut(&mut sums)])?;
    let mut found = Vec::new();
    for (sums, &j) in sums.rows().into_iter().zip(&columns) {
        let [gram, spread] =
            [0, 16].map(|first| Array2::from_shape_fn((4, 4), |(a, b)| sums[first + 4 * a + b]));
        let (bent, left) = less_their_line(&gram, 2)?;
        let mut spread = product(product(bent.t(), spread.view()).view(), bent.view());
        // A column of two values has no bend, and only rounding is left of it.
        let floor = 1e-6 * sums[16 + 10] * gram[(0, 0)] / gram[(2, 2)];
        spread.diag_mut().mapv_inplace(|entry| entry + floor);
        let root =
            linalg::inverse_cholesky(spread.view()).filter(|_| left[(0, 0)] > 1e-6 * gram[(0, 0)]);
        let statistic =
            root.map_or(0.0, |root| root.dot(&sums.slice(s![32..]).dot(&bent)).pow2().sum());
        found.extend(
            (statistic / 2.0 > CURVE_MARGIN + (columns.len() as f64).ln())
                .then_some((statistic, j)),
        );
    }
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut kept: Vec<usize> = found.into_iter().take(MOST_CURVES).map(|of| of.1).collect();
    kept.sort_unstable();
    Ok(kept)
}

pub fn curve(plan: &Plan<'_>, column: usize) -> Result<Option<Arc<Basis>>> {
    let spline = Spline::new(plan.scaling.offset() + column, &plan.sorted(column), plan.peers)?;
    Ok(spline.map(|spline| Arc::new(Basis::Curve(spline))))
}

/// Whether a column has three values or more.
fn has_three_values(plan: &Plan<'_>, column: usize) -> Result<bool> {
    let mut seen: Vec<f64> = Vec::new();
    let add = |seen: &mut Vec<f64>, x: f64| {
        seen.extend((!seen.contains(&x)).then_some(x));
        seen.len() > 2
    };
    let _ = plan.tasks.pooled().x().column(column).iter().any(|&x| add(&mut seen, x));
    let all = plan.peers.gather(std::mem::take(&mut seen))?;
    Ok(all.into_iter().any(|x| add(&mut seen, x)))
}

/// The small blocks worth a trial: a curve in each column that can bend, and each grouping's blanks.
pub fn candidates(
    plan: &Plan<'_>,
    training: &mut Training<'_>,
    climber: &mut Climber<'_, '_>,
) -> Result<Vec<Arc<Basis>>> {
    let mut bases = Vec::new();
    if plan.settings.has_curves(plan.tasks) {
        let mut columns = Vec::new();
        for j in plan.bendable(training)? {
            columns.extend(has_three_values(plan, j)?.then_some(j));
        }
        for j in screened(plan, training, columns, climber)? {
            bases.extend(curve(plan, j)?);
        }
    }
    let roles = plan.tasks.pooled().batch().roles;
    for g in 0..if plan.settings.is_textbook() { 0 } else { training.design.groupings } {
        let blanks = (0..plan.tasks.rows()).filter(|&i| roles.level(i, g) == NO_LEVEL).count();
        let [blanks] = plan.peers.totals([blanks as f64])?;
        bases.extend((blanks > 0.0).then(|| Arc::new(Basis::Blank(g))));
    }
    let width: usize = bases.iter().map(|basis| basis.width()).sum();
    bases.retain(|_| plan.settings.budget.admit(&[plan.counts[1], width], "").is_ok());
    Ok(bases)
}

/// The score for tasks differing in one dense column's coefficient, in standard errors that allow for any noise.
fn own_bend(plan: &Plan<'_>, solved: &Solved<'_>, column: usize) -> Result<f64> {
    let excesses = solved.map(1, |local| {
        let products = &local.whitened.column(column) * &local.whitened.slice(s![.., -1]);
        let excess = |own: &[f64]| own.iter().sum::<f64>().powi(2) - linalg::kernels::square(own);
        Vec::from_iter(local.own.rows().map(|rows| excess(&linalg::kernels::flat(&products)[rows])))
    });
    let sums =
        excesses.iter().flatten().fold([0.0; 2], |sums, own| [sums[0] + own, sums[1] + own * own]);
    plan.peers.totals(sums).map(|[sum, squares]| sum / squares.sqrt().max(f64::MIN_POSITIVE))
}

/// Adds those of the bases that gain more than `margin`. A first look drops those that gain nothing.
pub fn try_bases(
    plan: &Plan<'_>,
    training: &mut Training<'_>,
    (bases, margin): (&[Arc<Basis>], f64),
    climber: &mut Climber<'_, '_>,
) -> Result<()> {
    if bases.is_empty() {
        return Ok(());
    }
    if !training.is_started {
        training.settle(plan.simple(), Effort::Adapting, climber)?;
    }
    let (mut trial, known) = (training.clone(), training.design.bases.len());
    trial.set_bases([&training.design.bases[..], bases].concat());
    for (look, least) in
        [(margin / 2.0).max(margin - SURFACE_MARGIN[0]), margin, margin].into_iter().enumerate()
    {
        let solved = trial.solve(plan.simple(), Depth::Round, None)?;
        let gain = |k: usize| {
            solved.dense.worth(
                &solved.priors.blocks[k],
                &solved.priors.present,
                trial.is_restricted,
            )[0]
        };
        let count = trial.design.bases.len();
        // Blocks that stand in for each other all gain little, so they go one at a time.
        let mut weak: Vec<(f64, usize)> =
            (known..count).map(|k| (gain(k), k)).filter(|of| of.0 < least).collect();
        weak.sort_by(|a, b| a.0.total_cmp(&b.0));
        let is_kept = |k: &usize| {
            !weak
                .iter()
                .any(|of| of.1 == *k && (look != 1 || of.0 < margin / 2.0 || of == &weak[0]))
        };
        let kept: Vec<_> =
            (0..count).filter(is_kept).map(|k| trial.design.bases[k].clone()).collect();
        let dropped =
            (known..count).filter(|k| !is_kept(k) && trial.design.bases[*k].spline().is_some());
        for k in dropped {
            let is_own =
                own_bend(plan, &solved, solved.priors.blocks[k].columns.start)? > OWN_BEND_ERRORS;
            trial.bends.extend(is_own.then(|| trial.design.bases[k].clone()));
        }
        drop(solved);
        if kept.len() == known {
            training.bends = trial.bends;
            return Ok(());
        }
        if kept.len() < count {
            trial.set_bases(kept);
        } else if look > 0 {
            break;
        }
        trial.settle(plan.simple(), Effort::Adapting, climber)?;
    }
    *training = trial;
    Ok(())
}

pub fn surface(plan: &Plan<'_>, training: &Training<'_>) -> Result<Option<Arc<Basis>>> {
    let (numbers, rows) = (plan.bendable(training)?, plan.counts[1]);
    let landmarks =
        LANDMARKS.min(rows / 4).min(plan.settings.budget.bytes() / size_of::<f64>() / rows / 2);
    let is_affordable = admit_dense(plan.settings, plan.tasks.dimension() + landmarks).is_ok();
    if plan.tasks.dimension() > MOST_INPUTS
        || landmarks < LANDMARKS / 10
        || !is_affordable
        || !plan.settings.mean
    {
        return Ok(None);
    }
    let numbers: Vec<_> =
        numbers.into_iter().map(|j| (plan.scaling.offset() + j, plan.sorted(j))).collect();
    let together = |tasks: std::ops::Range<usize>| training.rows(&Vec::from_iter(tasks));
    // A few thousand rows would give the line, but which ones would depend on the workers.
    let batches = &mut training.batches(512).into_iter().map(together);
    let found = Surface::new(
        &numbers,
        (&training.design.scaling, plan.tasks.schema()),
        landmarks,
        batches,
        plan.peers,
    )?;
    Ok(found.map(|surface| Arc::new(Basis::Surface(surface))))
}

/// The surface is the dearest term, so a long table first tries it on some of its tasks.
pub fn try_surface(
    plan: &Plan<'_>,
    training: &mut Training<'_>,
    climber: &mut Climber<'_, '_>,
) -> Result<()> {
    let margin = |rows: usize| SURFACE_MARGIN[0] + SURFACE_MARGIN[1] * rows as f64;
    let stride = (plan.counts[1] / ROWS_TO_SCREEN_ON).min(plan.counts[0] / 10);
    if stride > 1 && training.is_started {
        let mut few = training.thinned(stride)?;
        let Some(basis) = surface(plan, &few)? else { return Ok(()) };
        few.set_bases([&training.design.bases[..], &[basis]].concat());
        let solved = few.solve(plan.simple(), Depth::Round, None)?;
        let block = &solved.priors.blocks[training.design.bases.len()];
        if solved.dense.worth(block, &solved.priors.present, few.is_restricted)[0]
            < margin(plan.counts[1] / stride) / 20.0
        {
            return Ok(());
        }
    }
    let basis = Vec::from_iter(surface(plan, training)?);
    try_bases(plan, training, (&basis, margin(plan.counts[1])), climber)
}

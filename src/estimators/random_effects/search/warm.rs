//! Carrying an earlier fit over to new rows.

use std::collections::HashMap;

use ndarray::{Array1, Array2, ArrayView1};

use super::calendar::Calendar;
use super::plan::Plan;
use super::selection::Open;
use super::terms;
use super::training::Training;
use crate::data::Schema;
use crate::error::{Error, Result, ensure};
use crate::estimators::random_effects::design::basis::Basis;
use crate::estimators::random_effects::design::scale::{Scale, Transform};
use crate::estimators::random_effects::design::scaling::Scaling;
use crate::estimators::random_effects::forecast::population::Population;
use crate::estimators::random_effects::own::kinds::Kinds;
use crate::estimators::random_effects::own::parameters::Parameters;
use crate::estimators::random_effects::settings::Earlier;
use crate::estimators::random_effects::shared::grouping::Grouping;

pub struct Carry<'a> {
    pub earlier: &'a Earlier,
    /// For each new linear coefficient, its place among the old.
    places: Vec<Option<usize>>,
    transform: Option<Transform>,
}

impl<'a> Carry<'a> {
    /// There is none if the earlier fit saw too little of these rows for its choices to hold.
    pub fn new(plan: &Plan<'a>) -> Result<Option<Self>> {
        /// It must have had this share of the rows, and of the rows in a task.
        const ENOUGH: f64 = 0.5;
        let (settings, tasks) = (plan.settings, plan.tasks);
        let Some(earlier) = &settings.earlier else { return Ok(None) };
        let (old, offset) = (&earlier.population.design, usize::from(settings.intercept));
        if (earlier.population.family.family(), old.scaling.intercept)
            != (settings.family, settings.intercept)
        {
            return Err(Error::Mismatch {
                what: "the earlier fit has another family or intercept",
                alternative: "refit with the settings that made it",
            });
        }
        let slopes: Vec<Option<usize>> = match old.schema.as_ref().zip(tasks.schema()) {
            Some((old, new)) => {
                let places: HashMap<String, usize> =
                    old.names().into_iter().zip(offset..).collect();
                new.names().iter().map(|name| places.get(name).copied()).collect()
            }
            None => {
                ensure::length("columns", old.scaling.dimension(), tasks.dimension())?;
                (offset..old.scaling.linear()).map(Some).collect()
            }
        };
        let scale = |transform: &Option<Transform>| transform.map_or(Scale::Plain, |of| of.scale);
        let transform = plan.scales.iter().find(|new| scale(new) == scale(&old.transform));
        let rows = earlier.notes.rows as f64 / plan.counts[1] as f64;
        let is_enough =
            rows.min(rows * plan.counts[0] as f64 / earlier.notes.tasks as f64) > ENOUGH;
        let places = (0..offset).map(Some).chain(slopes).collect();
        let is_sound = is_enough && !earlier.notes.noise_is_confounded;
        Ok(transform.filter(|_| is_sound).map(|&transform| Self { earlier, places, transform }))
    }

    fn old(&self) -> &'a Population {
        &self.earlier.population
    }

    /// Whether the kinds have to be weighed anew.
    pub fn holds_out(&self, plan: &Plan<'_>) -> bool {
        let (new, old) = (plan.shape, self.earlier.shape);
        plan.settings.guard
            && !(self.old().guarded && (new.rank, new.spread) == (old.rank, old.spread))
    }

    /// The new rows under the earlier terms and parameters. The plan gets the earlier shape.
    pub fn resume(&self, plan: &mut Plan<'a>) -> Result<Training<'a>> {
        let (settings, old, shape) = (plan.settings, self.old(), self.earlier.shape);
        plan.scaling = self.scaling(plan.scaling.clone(), plan.tasks.schema());
        let path = old.path.clone().filter(|_| settings.drifts(plan.tasks));
        let calendar = if path.is_some() { Calendar::of(plan)? } else { None };
        let members = calendar.as_ref().map_or(&plan.members, |calendar| &calendar.members).clone();
        let mut training = plan.training(self.transform, members)?;
        training.path = path.filter(|_| calendar.is_some());
        plan.ahead = calendar.map(|calendar| calendar.ahead(&training));
        training.take(self.parameters(&training.design.scaling));
        let mut bases = Vec::new();
        for basis in &old.design.bases {
            bases.extend(match &**basis {
                Basis::Curve(spline) => {
                    let column =
                        self.places.iter().position(|&place| place == Some(spline.feature));
                    let column = column
                        .map(|j| j - plan.scaling.offset())
                        .filter(|&j| plan.scaling.is_plain(j));
                    column
                        .filter(|_| settings.has_curves(plan.tasks))
                        .map_or(Ok(None), |j| terms::curve(plan, j))?
                }
                Basis::Surface(_) if settings.has_surface(plan.tasks) => {
                    terms::surface(plan, &training)?
                }
                Basis::Season { .. } if training.path.is_some() => Some(basis.clone()),
                Basis::Blank(grouping) if *grouping < training.design.groupings => {
                    Some(basis.clone())
                }
                _ => None,
            });
        }
        training.set_bases(bases);
        if !old.design.shapes.is_empty() {
            let of_curve = |columns: std::ops::Range<usize>| {
                old.design.shapes.iter().filter(|shape| columns.contains(&shape.0)).count()
            };
            let most = old.design.blocks().map(|block| of_curve(block.1)).max().unwrap_or(0);
            training.design.set_shapes(super::bends::shapes(plan, &training, most));
            training.parameters = self.parameters(&training.design.scaling);
        }
        self.resume_groupings(&mut training)?;
        plan.shape.rank = settings.rank.unwrap_or(shape.rank.min(training.design.own()));
        plan.shape.spread = settings.spread.unwrap_or(shape.spread);
        if plan.is_shrunk() && shape.penalty.factor > 0.0 {
            (plan.shape.penalty, plan.shape.calibration) = (shape.penalty, shape.calibration);
        }
        if let Some(noise) = shape.noise.filter(|_| self.earlier.notes.noise_at_floor) {
            plan.shape.noise = Some(noise * self.noise_ratio(&training.design.scaling));
        }
        plan.open = Open { rank: false, spread: false };
        Ok(training)
    }

    /// Reads each grouping as before, if the rows have the same ones.
    fn resume_groupings(&self, training: &mut Training<'_>) -> Result<()> {
        let (Some(old), Some(new)) = (&self.old().levels, &training.levels) else { return Ok(()) };
        if self.old().design.groupings != training.design.groupings {
            return Ok(());
        }
        let unit = self.old().design.scaling.y_unit / training.design.scaling.y_unit;
        let carried = |old: &Grouping| match &new.groupings[old.source] {
            new if old.is_nested || new.slopes == old.slopes => {
                Grouping { root: &old.root * unit, ..old.clone() }
            }
            new => new.clone(),
        };
        training.set_groupings(old.groupings.iter().map(carried).collect())
    }

    /// Repeats the earlier choices of units, and of columns to share or leave out.
    fn scaling(&self, mut new: Scaling, schema: Option<&Schema>) -> Scaling {
        let (old, offset) = (&self.old().design.scaling, new.offset());
        let common = old.with_one_unit(self.old().design.schema.as_ref()).x_factor;
        if old.dimension() > 1
            && common.iter().zip(&old.x_factor).all(|(a, b)| (a - b).abs() <= 1e-9 * b)
            && old.remainders.is_empty()
        {
            new = new.with_one_unit(schema);
        }
        let (was_kept, was_used) =
            (old.units(), |i: usize| i < offset || old.x_factor[i - offset] > 0.0);
        for (j, i) in self
            .places
            .iter()
            .enumerate()
            .filter_map(|(j, &i)| Some((j, i.filter(|&i| was_used(i))?)))
        {
            match new.remainders.iter().position(|remainder| offset + remainder.column() == j) {
                Some(k) if was_kept[i] == 0.0 => new.leave_out(k),
                _ if was_kept[i] > 0.0 => new.varies[j] *= old.varies[i],
                _ => {}
            }
        }
        new
    }

    fn moved(&self, old: &Array1<f64>) -> Array1<f64> {
        self.places.iter().map(|place| place.map_or(0.0, |i| old[i])).collect()
    }

    /// What an old standard noise variance is multiplied by.
    fn noise_ratio(&self, new: &Scaling) -> f64 {
        let old = &self.old().design.scaling;
        (old.y_unit / new.y_unit).powi(2) * old.weight_unit / new.weight_unit
    }

    fn parameters(&self, new: &Scaling) -> Parameters {
        let old = &self.old().design.scaling;
        let parameters = self.old().parameters.leading(old.linear());
        let mut mean = self.moved(&old.mean_to_user(parameters.mean.view()));
        mean.iter_mut().take(new.offset()).for_each(|intercept| *intercept -= new.y_center);
        let direction = |row: ArrayView1<'_, f64>| new.to_standard(self.moved(&old.to_user(row)));
        let mut factor = Array2::zeros((parameters.factor.nrows(), new.linear()));
        factor
            .rows_mut()
            .into_iter()
            .zip(parameters.factor.rows())
            .for_each(|(mut out, row)| out.assign(&direction(row)));
        let mut spread = self.moved(&(parameters.spread.sqrt() * old.units()));
        spread.zip_mut_with(&new.units(), |sd, &unit| {
            *sd = if unit > 0.0 { (*sd / unit).powi(2) } else { 0.0 }
        });
        let noise = parameters.noise * self.noise_ratio(new);
        let shapes = (new.linear()..new.coefficients()).map(|_| (0.0, 0.0));
        Parameters { mean: new.to_standard(mean), factor, spread, noise }.extended(shapes)
    }

    /// Gives the new kinds the earlier weights, and the earlier noises.
    pub fn weigh(&self, kinds: &mut Kinds, new: &Scaling) {
        let (old, ratio) = (&self.old().kinds, self.noise_ratio(new));
        if old.list.len() == kinds.list.len() {
            kinds.list.iter_mut().zip(&old.list).for_each(|(new, old)| new.weight = old.weight);
        }
        kinds.noises.extend(old.noises[1..].iter().map(|noise| noise * ratio));
        kinds.noise_weights.clone_from(&old.noise_weights);
    }
}

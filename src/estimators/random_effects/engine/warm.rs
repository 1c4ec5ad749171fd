//! Carrying an earlier fit over into the standard units of new rows.

use std::collections::HashMap;

use ndarray::{Array1, Array2, ArrayView1};

use crate::data::{Schema, Tasks};
use crate::error::{Error, Result, ensure};
use crate::estimators::random_effects::data::scaling::Scaling;
use crate::estimators::random_effects::model::parameters::Parameters;
use crate::estimators::random_effects::predict::guard::Guard;
use crate::estimators::random_effects::predict::population::Population;
use crate::estimators::random_effects::settings::RandomEffects;

pub struct Carry<'a> {
    old: &'a Population,
    /// For each new coefficient, its place among the old.
    places: Vec<Option<usize>>,
}

impl<'a> Carry<'a> {
    pub fn new(old: &'a Population, settings: &RandomEffects, tasks: &Tasks) -> Result<Self> {
        if (old.response.family, old.scaling.intercept) != (settings.family, settings.intercept) {
            return Err(Error::Unsupported {
                what: "the earlier fit has another family or intercept",
                alternative: "refit with the settings that made it",
            });
        }
        let offset = old.scaling.offset();
        let slopes: Vec<Option<usize>> = match old.schema.as_ref().zip(tasks.schema()) {
            Some((old, new)) => {
                let places: HashMap<String, usize> =
                    old.names().into_iter().zip(offset..).collect();
                new.names().iter().map(|name| places.get(name).copied()).collect()
            }
            None => {
                ensure::length("columns", old.scaling.dimension(), tasks.dimension())?;
                (offset..old.scaling.coefficients()).map(Some).collect()
            }
        };
        Ok(Self { old, places: (0..offset).map(Some).chain(slopes).collect() })
    }

    /// Repeats the earlier choices of units, and of columns to share or leave out.
    pub fn scaling(&self, mut new: Scaling, schema: Option<&Schema>) -> Scaling {
        let (old, offset) = (&self.old.scaling, new.offset());
        let common = old.with_one_unit(self.old.schema.as_ref()).x_factor;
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
    pub fn noise_ratio(&self, new: &Scaling) -> f64 {
        let old = &self.old.scaling;
        (old.y_unit / new.y_unit).powi(2) * old.weight_unit / new.weight_unit
    }

    pub fn parameters(&self, new: &Scaling) -> Parameters {
        let Population { scaling: old, parameters, .. } = self.old;
        let mut mean = self.moved(&old.mean_to_user(parameters.mean.view()));
        mean.iter_mut().take(new.offset()).for_each(|intercept| *intercept -= new.y_center);
        let direction = |row: ArrayView1<'_, f64>| new.to_standard(self.moved(&old.to_user(row)));
        let mut factor = Array2::zeros((parameters.factor.nrows(), new.coefficients()));
        factor
            .rows_mut()
            .into_iter()
            .zip(parameters.factor.rows())
            .for_each(|(mut out, row)| out.assign(&direction(row)));
        let mut spread = self.moved(&(parameters.spread.sqrt() * old.units()));
        spread.zip_mut_with(&new.units(), |sd, &unit| {
            *sd = if unit > 0.0 { (*sd / unit).powi(2) } else { 0.0 }
        });
        Parameters {
            mean: new.to_standard(mean),
            factor,
            spread,
            noise: parameters.noise * self.noise_ratio(new),
        }
    }

    /// The earlier guard's weights, on the new `guard`, if they were learned.
    pub fn guard(&self, guard: Guard, new: &Scaling) -> Guard {
        let (old, ratio) = (&self.old.guard, self.noise_ratio(new));
        let ladder = old.noises[1..].iter().map(|noise| noise * ratio);
        Guard {
            noises: guard.noises.into_iter().chain(ladder).collect(),
            wide: guard.wide,
            mean_error: guard.mean_error,
            ..old.clone()
        }
    }
}

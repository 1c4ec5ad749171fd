//! Far more columns than rows, in as many coordinates as there are rows.
//!
//! A shrunk model treats all directions alike, among the slopes that play one role. So it is the same model
//! in any orthonormal basis of the span of the rows, and its optimum has nothing outside that span.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::rounds::Stage;
use super::start::Origin;
use super::tuning::AXES;
use crate::error::Result;
use crate::estimators::random_effects::design::scaling::Scaling;
use crate::estimators::random_effects::evidence::compressed::{Axes, Compressed, GaussianRows};
use crate::estimators::random_effects::own::parameters::{Parameters, Penalty, Shape, Spread};
use crate::linalg::{self, product};

pub struct Narrowing {
    /// Orthonormal columns, the intercept's first.
    basis: Array2<f64>,
    /// The factor on each coordinate. It gives slopes a variance of 1 on average, as standard features have.
    units: Array1<f64>,
    /// Of the wide and the narrow coefficients.
    scalings: [Scaling; 2],
}

impl Narrowing {
    /// With the stage in its coordinates, unless that would gain little or be another model.
    pub fn of<'a>(stage: &Stage<'a>) -> Result<Option<(Self, Stage<'a>)>> {
        let (Stage { compressed, origin, shape }, wide) = (stage, &stage.compressed.scaling);
        let (p, offset) = (wide.coefficients(), wide.offset());
        let mut members =
            Vec::from_iter(compressed.bundles.iter().flat_map(|bundle| &bundle.members));
        members.sort_unstable();
        let sizes = Vec::from_iter(members.iter().map(|member| member.1));
        let is_even =
            shape.spread != Spread::Diagonal && shape.penalty.weak + compressed.ridge.sum() == 0.0;
        let n: usize = sizes.iter().sum();
        if compressed.axes.is_none() || shape.penalty.factor == 0.0 || !is_even || 2 * n > p {
            return Ok(None);
        }
        let rows = compressed.stacked(&Vec::from_iter(0..sizes.len()));
        let role = |j: usize| [wide.varies[j], wide.has_mean[j]];
        let columns_of = |own: [f64; 2]| Vec::from_iter((offset..p).filter(|&j| role(j) == own));
        let classes = [[1.0, 1.0], [1.0, 0.0], [0.0, 1.0]].map(|own| (own, columns_of(own)));
        let width = offset + classes.iter().map(|class| n.min(class.1.len())).sum::<usize>();
        let (mut basis, mut roles) =
            (Array2::zeros((p, width)), Vec::from_iter((0..offset).map(role)));
        basis.diag_mut().slice_mut(s![..offset]).fill(1.0);
        for (own, columns) in classes {
            let (first, size) = (roles.len(), n.min(columns.len()));
            let features =
                Array2::from_shape_fn((n, columns.len()), |(i, j)| rows[(i, columns[j])]);
            let span = linalg::orthonormal_factor(features.t(), size);
            columns
                .iter()
                .zip(span.rows())
                .for_each(|(&j, row)| basis.slice_mut(s![j, first..first + size]).assign(&row));
            roles.resize(first + size, own);
        }
        let m = roles.len();
        if m == offset {
            return Ok(None);
        }
        let unit = (m as f64 / p as f64).sqrt();
        let narrow = Scaling {
            varies: roles.iter().map(|role| role[0]).collect(),
            has_mean: roles.iter().map(|role| role[1]).collect(),
            ..Scaling::identity(m - offset, wide.intercept)
        };
        let units = Array1::from_shape_fn(m, |j| if j < offset { 1.0 } else { unit });
        let features = product(rows.slice(s![.., ..p]), basis.view()) * &units;
        let starts = Vec::from_iter(
            sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size))),
        );
        let rows_of = |tasks: &[usize]| {
            let own = Vec::from_iter(tasks.iter().flat_map(|&k| starts[k]..starts[k] + sizes[k]));
            let entry = |(i, j): (usize, usize)| {
                if j < m { features[(own[i], j)] } else { rows[(own[i], p)] }
            };
            GaussianRows { rows: Array2::from_shape_fn((own.len(), m + 1), entry), log_weight: 0.0 }
        };
        let (folds, rotate) = (compressed.folds.clone(), shape.spread == Spread::Isotropic);
        let mut compressed =
            Compressed::new(&narrow, (&sizes, folds), &rows_of, rotate, compressed.peers)?;
        compressed.axes = Some(Arc::new(Axes::of(features, &narrow, AXES)?));
        let map = Self { basis, units, scalings: [wide.clone(), narrow] };
        let origin = Origin {
            pooled: map.narrowed(&origin.pooled),
            start: map.narrowed(&origin.start),
            ..*origin
        };
        let shape = scaled(*shape, unit * unit);
        Ok(Some((map, Stage { compressed, origin, shape })))
    }

    fn unit(&self) -> f64 {
        self.units[self.units.len() - 1]
    }

    /// From one of the scalings to the other, where `map` takes rows of coefficients, and `factor` a slope's variance.
    fn moved(
        &self,
        at: &Parameters,
        from: usize,
        map: impl Fn(ArrayView2<'_, f64>) -> Array2<f64>,
        factor: f64,
    ) -> Parameters {
        let [old, new] = [from, 1 - from].map(|k| self.scalings[k].varying_slopes());
        let (mut spread, offset) =
            (new * (factor * at.spread.dot(&old) / old.sum().max(1.0)), self.scalings[0].offset());
        spread.slice_mut(s![..offset]).assign(&at.spread.slice(s![..offset]));
        let mean = map(at.mean.view().insert_axis(Axis(0))).remove_axis(Axis(0));
        Parameters { mean, factor: map(at.factor.view()), spread, noise: at.noise }
    }

    pub fn narrowed(&self, wide: &Parameters) -> Parameters {
        self.moved(
            wide,
            0,
            |rows| product(rows, self.basis.view()) / &self.units,
            self.unit().powi(-2),
        )
    }

    pub fn widened(&self, narrow: &Parameters) -> Parameters {
        self.moved(
            narrow,
            1,
            |rows| product((&rows * &self.units).view(), self.basis.t()),
            self.unit().powi(2),
        )
    }

    pub fn wide_shape(&self, narrow: Shape) -> Shape {
        scaled(narrow, self.unit().powi(-2))
    }
}

/// With the penalties on slopes times `factor`.
fn scaled(shape: Shape, factor: f64) -> Shape {
    let Penalty { mean, factor: on_factor, weak } = shape.penalty;
    Shape { penalty: Penalty { mean: mean * factor, factor: on_factor * factor, weak }, ..shape }
}

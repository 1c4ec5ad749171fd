//! The stored form of a design.

use std::sync::Arc;

use ndarray::Array1;
use serde::{Deserialize, Serialize};

use crate::data::Schema;
use crate::error::Result;
use crate::estimators::random_effects::design::Design;
use crate::estimators::random_effects::design::basis::Basis;
use crate::estimators::random_effects::design::scale::{Scale, Transform};
use crate::estimators::random_effects::design::scaling::{Remainder, Scaling};
use crate::estimators::random_effects::design::spline::Spline;
use crate::estimators::random_effects::design::surface::{Input, Surface};
use crate::saved::{Matrix, Real, Vector, require, stored_forms};

/// No fit has nearly so many of anything that its file holds only as a count.
pub const MOST: usize = 1 << 10;

stored_forms! {
    pub struct DesignV3 {
        pub intercept: bool,
        pub x_center: Vector,
        pub x_factor: Vector,
        pub remainders: Vec<(Vector, Real)>,
        pub y_center: Real,
        pub y_unit: Real,
        pub weight_unit: Real,
        pub varies: Vec<bool>,
        pub has_mean: Vec<bool>,
        pub transform: Option<TransformV3>,
        pub bases: Vec<BasisV3>,
        pub shapes: Vec<(usize, Real)>,
        pub groupings: usize,
        pub schema: Option<Schema>,
    }

    enum ScaleV3 { Plain, Root, Log }

    pub struct TransformV3 { scale: ScaleV3, shift: Real, knee: Real, largest: Real, is_non_negative: bool, smearing: Real }

    pub struct InputV3 { feature: usize, values: Vector, coordinates: Vector }

    pub enum BasisV3 {
        Curve { feature: usize, knots: Vector, skew: Real, map: Matrix, variances: Vector },
        Surface { inputs: Vec<InputV3>, landmarks: Matrix, map: Matrix },
        Season { period: Real, harmonics: usize },
        Blank(usize),
    }
}

fn flags(mask: &Array1<f64>) -> Vec<bool> {
    mask.iter().map(|&entry| entry > 0.0).collect()
}

/// At least two numbers, each above the last.
fn rising(stored: Vector) -> Result<Vec<f64>> {
    let values = stored.whole();
    require(values.len() >= 2 && values.is_sorted_by(|a, b| a < b), "rising knots").map(|()| values)
}

impl TransformV3 {
    pub fn of(
        &Transform { scale, shift, knee, largest, is_non_negative, smearing }: &Transform,
    ) -> Self {
        let scale = match scale {
            Scale::Root => ScaleV3::Root,
            Scale::Log => ScaleV3::Log,
            _ => ScaleV3::Plain,
        };
        let [shift, knee, largest, smearing] = [shift, knee, largest, smearing].map(Real);
        Self { scale, shift, knee, largest, is_non_negative, smearing }
    }

    fn restore(self) -> Result<Transform> {
        require(self.knee.0 > 0.0 && self.largest.0 > 0.0, "a positive knee and largest target")?;
        Ok(Transform {
            scale: match self.scale {
                ScaleV3::Plain => Scale::Plain,
                ScaleV3::Root => Scale::Root,
                ScaleV3::Log => Scale::Log,
            },
            shift: self.shift.non_negative()?,
            knee: self.knee.0,
            largest: self.largest.0,
            is_non_negative: self.is_non_negative,
            smearing: self.smearing.non_negative()?,
        })
    }
}

impl BasisV3 {
    fn of(basis: &Basis) -> Self {
        let input = |of: &Input| InputV3 {
            feature: of.feature,
            values: Vector::of(&of.values),
            coordinates: Vector::of(&of.coordinates),
        };
        match basis {
            Basis::Curve(Spline { feature, knots, skew, map, variances }) => Self::Curve {
                feature: *feature,
                knots: Vector::of(knots),
                skew: Real(*skew),
                map: Matrix::of(map),
                variances: Vector::of(variances),
            },
            Basis::Surface(Surface { inputs, landmarks, map }) => Self::Surface {
                inputs: inputs.iter().map(input).collect(),
                landmarks: Matrix::of(landmarks),
                map: Matrix::of(map),
            },
            &Basis::Season { period, harmonics } => {
                Self::Season { period: Real(period), harmonics }
            }
            &Basis::Blank(grouping) => Self::Blank(grouping),
        }
    }

    fn restore(self, scaling: &Scaling, groupings: usize) -> Result<Basis> {
        let slope = |feature: usize| {
            require(
                (scaling.offset()..scaling.linear()).contains(&feature),
                "a basis in one of the features",
            )
            .map(|()| feature)
        };
        let input = |stored: InputV3| {
            let values = rising(stored.values)?;
            Ok(Input {
                feature: slope(stored.feature)?,
                coordinates: stored.coordinates.sized(values.len())?,
                values,
            })
        };
        Ok(match self {
            Self::Curve { feature, knots, skew, map, variances } => {
                let (knots, width) = (rising(knots)?, variances.len());
                require(
                    map.rows == knots.len() + 4 && width > 0,
                    "a row of the map for each B-spline",
                )?;
                require(skew.0.abs() < 100.0, "a skew within 100")?;
                Basis::Curve(Spline {
                    feature: slope(feature)?,
                    knots,
                    skew: skew.0,
                    map: map.with_columns(width)?,
                    variances: variances.non_negative(width)?,
                })
            }
            Self::Surface { inputs, landmarks, map } => {
                let count = landmarks.rows;
                let is_whole = count > 0
                    && !inputs.is_empty()
                    && map.rows.checked_sub(inputs.len() + 1) == Some(count);
                require(is_whole, "a row of the map for each landmark and input")?;
                let (landmarks, map) =
                    (landmarks.with_columns(inputs.len())?, map.with_columns(count)?);
                Basis::Surface(Surface {
                    inputs: inputs.into_iter().map(input).collect::<Result<_>>()?,
                    landmarks,
                    map,
                })
            }
            Self::Season { period, harmonics } => {
                require(
                    period.0 > 0.0 && (1..MOST).contains(&harmonics),
                    "a positive period with some harmonics",
                )?;
                Basis::Season { period: period.0, harmonics }
            }
            Self::Blank(grouping) => require(grouping < groupings, "the blanks of a grouping")
                .map(|()| Basis::Blank(grouping))?,
        })
    }
}

impl DesignV3 {
    pub fn of(Design { scaling, transform, bases, shapes, groupings, schema }: &Design) -> Self {
        Self {
            intercept: scaling.intercept,
            x_center: Vector::of(&scaling.x_center),
            x_factor: Vector::of(&scaling.x_factor),
            remainders: scaling
                .remainders
                .iter()
                .map(|each| (Vector::of(&each.weights), Real(each.factor)))
                .collect(),
            y_center: Real(scaling.y_center),
            y_unit: Real(scaling.y_unit),
            weight_unit: Real(scaling.weight_unit),
            varies: flags(&scaling.varies),
            has_mean: flags(&scaling.has_mean),
            transform: transform.as_ref().map(TransformV3::of),
            bases: bases.iter().map(|basis| BasisV3::of(basis)).collect(),
            shapes: shapes.iter().map(|&(column, factor)| (column, Real(factor))).collect(),
            groupings: *groupings,
            schema: schema.clone(),
        }
    }

    pub fn restore(self) -> Result<Design> {
        let d = self.x_center.len();
        let p = d + usize::from(self.intercept) + self.shapes.len();
        require(
            p > 0 && self.varies.len() == p && self.has_mean.len() == p,
            "at least one coefficient, and marks for each",
        )?;
        require(self.y_unit.0 > 0.0 && self.weight_unit.0 > 0.0, "positive units")?;
        let mut scaling = Scaling {
            x_center: self.x_center.array(d)?,
            x_factor: self.x_factor.non_negative(d)?.into(),
            y_center: self.y_center.0,
            y_unit: self.y_unit.0,
            weight_unit: self.weight_unit.0,
            varies: self.varies.into_iter().map(f64::from).collect(),
            has_mean: self.has_mean.into_iter().map(f64::from).collect(),
            ..Scaling::identity(d, self.intercept)
        };
        let is_plain =
            scaling.x_center.iter().chain([&scaling.y_center]).all(|&center| center == 0.0);
        require(scaling.intercept || is_plain, "no centring without an intercept")?;
        for (weights, factor) in self.remainders {
            let first = scaling.remainders.last().map_or(0, |last| last.weights.len());
            require(
                (first + 1..=d).contains(&weights.len()),
                "remainders in the order of their columns",
            )?;
            scaling
                .remainders
                .push(Remainder { weights: weights.whole(), factor: factor.non_negative()? });
        }
        let named = self
            .schema
            .as_ref()
            .map_or((d, 1), |schema| (schema.dimension(), schema.groupings().count()));
        require(named.0 == d && self.groupings <= named.1, "a schema of the prior's width")?;
        let bases = self
            .bases
            .into_iter()
            .map(|basis| basis.restore(&scaling, self.groupings).map(Arc::new));
        let design = Design {
            bases: bases.collect::<Result<_>>()?,
            transform: self.transform.map(TransformV3::restore).transpose()?,
            shapes: self.shapes.into_iter().map(|(column, factor)| (column, factor.0)).collect(),
            groupings: self.groupings,
            schema: self.schema,
            scaling,
        };
        let columns = design.shapes.iter().map(|shape| shape.0);
        require(
            columns.clone().is_sorted() && columns.max() < Some(design.shared()),
            "shapes among the bases' columns",
        )
        .map(|()| design)
    }
}

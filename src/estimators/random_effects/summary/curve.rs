//! A column's curve, as numbers to draw.

use ndarray::{Array1, Array2, s};

use crate::error::{Error, Result};
use crate::estimators::forecast::check_probability;
use crate::estimators::random_effects::design::contrasts::feature_names;
use crate::estimators::random_effects::family::mixture::{self, Normal};
use crate::estimators::random_effects::forecast::population::Population;
use crate::estimators::random_effects::own::parameters::Root;
use crate::linalg::{self, product};

/// How the predictor bends with one column; see [`Prior::curve`](crate::estimators::Prior::curve).
/// It is on the fit's [`Scale`](crate::estimators::Scale), and its mean over the training rows is 0.
///
/// ```
/// use subspaces::{models::Table, prelude::*};
///
/// // In each of twenty fields, the yield peaks at a dose of 3.
/// let dose: Vec<f64> = (0..200).map(|i| f64::from(i * 7 % 61) / 10.0).collect();
/// let gain: Vec<f64> = (0..200).map(|i| (i / 10) as f64 / 10.0 - (dose[i] - 3.0).powi(2) + 0.1 * ((i * i) as f64).sin()).collect();
/// let tasks = Tasks::from_table(&Table::new().number("dose", &dose), &gain, (0..200).map(|i| i / 10))?;
/// let curve = RandomEffects::new().fit(&tasks)?.prior().curve("dose", 0.9)?;
/// let peak = (0..curve.x.len()).max_by(|&a, &b| curve.mean[a].total_cmp(&curve.mean[b])).unwrap();
/// assert!((curve.x[peak] - 3.0).abs() < 0.2 && curve.lower[peak] < curve.upper[peak]);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Curve {
    /// The column's values, in even steps over its training range.
    pub x: Array1<f64>,
    /// The average task's curve at each, with its slope.
    pub mean: Array1<f64>,
    /// The lower ends of the band that holds each value with the probability asked for.
    pub lower: Array1<f64>,
    /// The upper ends.
    pub upper: Array1<f64>,
    /// The ways in which tasks' own curves differ from that, a row for each and the widest first. A
    /// task adds a standard normal multiple of each.
    pub shapes: Array2<f64>,
}

impl Curve {
    pub(in crate::estimators::random_effects) fn of(
        population: &Population,
        column: &str,
        probability: f64,
    ) -> Result<Self> {
        const POINTS: usize = 101;
        /// Shapes with less than this share of the widest one's standard deviation are left out.
        const FAINT: f64 = 0.02;
        check_probability(probability)?;
        let (design, scaling, parameters) =
            (&population.design, population.scaling(), &population.parameters);
        let names = feature_names(scaling.dimension(), design.schema.as_ref());
        let mut curves =
            design.blocks().filter_map(|(basis, columns)| Some((basis.spline()?, columns)));
        let (spline, columns) = curves
            .find(|of| names[of.0.feature - scaling.offset()] == column)
            .ok_or_else(|| Error::Column {
                name: column.to_owned(),
                problem: "has no curve in this fit; the summary lists those that have".into(),
            })?;
        let z = Array1::linspace(spline.knots[0], spline.knots[spline.knots.len() - 1], POINTS);
        let (p, bent) = (design.own(), spline.at(z.iter().map(|&z| Some(z))));
        let mut rows = Array2::zeros((POINTS, p + design.shared()));
        rows.column_mut(spline.feature).assign(&z);
        rows.slice_mut(s![.., p + columns.start..p + columns.end]).assign(&bent);
        for (k, &(j, factor)) in
            design.shapes.iter().enumerate().filter(|of| columns.contains(&of.1.0))
        {
            rows.column_mut(scaling.linear() + k)
                .assign(&(&bent.column(j - columns.start) * factor));
        }
        rows *= scaling.y_unit;
        let mean = rows.slice(s![.., ..p]).dot(&parameters.mean)
            + rows.slice(s![.., p..]).dot(&population.coefficients);
        let errors = population
            .uncertainty
            .as_ref()
            .map(|of| product(rows.view(), of.root.t()).pow2().sum_axis(ndarray::Axis(1)));
        let reach = mixture::quantile(
            &[Normal { weight: 1.0, mean: 0.0, sd: 1.0 }],
            (1.0 + probability) / 2.0,
        );
        let reach = errors.unwrap_or_else(|| Array1::zeros(POINTS)).sqrt() * reach;
        let svd = linalg::svd(Root::of(parameters).loadings(rows.slice(s![.., ..p])).view())?;
        let count = svd.values.iter().take_while(|&&value| value > FAINT * svd.values[0]).count();
        let mut shapes = &svd.v.slice(s![.., ..count]) * &svd.values.slice(s![..count]);
        linalg::fix_signs(shapes.view_mut());
        let j = spline.feature - scaling.offset();
        let x = z / scaling.x_factor[j] + scaling.x_center[j];
        Ok(Self {
            x,
            lower: &mean - &reach,
            upper: &mean + &reach,
            mean,
            shapes: shapes.reversed_axes(),
        })
    }
}

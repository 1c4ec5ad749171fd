//! The effects that a user reads, as combinations of the standard coefficients.

use super::scaling::Scaling;
use crate::data::Schema;

pub const INTERCEPT: &str = "(intercept)";

pub struct Contrast {
    pub name: String,
    pub weights: Vec<f64>,
    /// In the user's units, the effect is this plus the target's unit times the weighted sum.
    pub offset: f64,
    /// Whether it is a category's first level, which the others are compared with.
    pub is_reference: bool,
}

pub fn feature_names(dimension: usize, schema: Option<&Schema>) -> Vec<String> {
    schema.map_or_else(|| (0..dimension).map(|j| format!("x{j}")).collect(), Schema::names)
}

/// The intercept, where every number is 0 and every category at its first level; and then each
/// feature. Without an intercept, the first category's levels stand in for it.
pub fn contrasts<'a>(
    scaling: &'a Scaling,
    schema: Option<&Schema>,
) -> impl Iterator<Item = Contrast> + use<'a> {
    let d = scaling.dimension();
    let mut references = vec![None; d];
    let spans = schema.into_iter().flat_map(Schema::spans).filter(|span| span.is_category);
    let firsts: Vec<usize> = (spans.skip(usize::from(!scaling.intercept)))
        .map(|span| {
            references[span.features.clone()].fill(Some(span.features.start));
            span.features.start
        })
        .collect();
    let weights = move |level: f64, entries: &[(usize, f64)]| {
        let (mut x, mut weights) = (vec![0.0; d], vec![0.0; scaling.coefficients()]);
        entries.iter().for_each(|&(j, value)| x[j] += value);
        scaling.write_contrast(level, &x, &mut weights);
        weights
    };
    let intercept = scaling.intercept.then(|| Contrast {
        name: INTERCEPT.into(),
        weights: weights(1.0, &firsts.iter().map(|&j| (j, 1.0)).collect::<Vec<_>>()),
        offset: scaling.y_center,
        is_reference: false,
    });
    let slopes = feature_names(d, schema).into_iter().enumerate().map(move |(j, name)| {
        let entries: Vec<_> =
            [(j, 1.0)].into_iter().chain(references[j].map(|first| (first, -1.0))).collect();
        Contrast {
            name,
            weights: weights(0.0, &entries),
            offset: 0.0,
            is_reference: references[j] == Some(j),
        }
    });
    intercept.into_iter().chain(slopes)
}

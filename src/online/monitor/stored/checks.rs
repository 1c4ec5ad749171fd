//! The ranges and shapes of a saved monitor's numbers.

use ndarray::Array2;

use crate::error::Result;
use crate::saved::{self, Matrix, Real, Vector, require};

/// Far past anything in standard units, and small enough that no product of a few overflows.
pub(super) const STANDARD: f64 = 1e40;
/// The same for the sensors' own units.
pub(super) const RAW: f64 = 1e140;

pub(super) fn within(value: Real, low: f64, high: f64) -> Result<f64> {
    require((low..=high).contains(&value.0), "a monitor's numbers within their ranges")
        .map(|()| value.0)
}

pub(super) fn all_within(values: Vector, length: usize, low: f64, high: f64) -> Result<Vec<f64>> {
    values.sized(length)?.into_iter().map(|value| within(Real(value), low, high)).collect()
}

pub(super) fn standard(values: Vector, length: usize) -> Result<Vec<f64>> {
    all_within(values, length, -STANDARD, STANDARD)
}

pub(super) fn standard_matrix(matrix: Matrix, columns: usize) -> Result<Array2<f64>> {
    let matrix = matrix.with_columns(columns)?;
    matrix.iter().try_for_each(|&entry| within(Real(entry), -STANDARD, STANDARD).map(drop))?;
    Ok(matrix)
}

pub(super) fn require_sensors(sensors: &[usize], d: usize) -> Result<()> {
    let holds = sensors.is_sorted_by(|a, b| a < b) && sensors.last().is_none_or(|&last| last < d);
    require(holds, "sensors that exist, in increasing order")
}

pub(super) fn lower_triangle(matrix: &Array2<f64>) -> Vector {
    Vector::of(matrix.indexed_iter().filter(|((i, j), _)| j <= i).map(|(_, entry)| entry))
}

pub(super) fn symmetric(lower: Vector, side: usize) -> Result<Array2<f64>> {
    let lower = standard(lower, side.saturating_mul(side + 1) / 2)?;
    let matrix = Array2::from_shape_fn((side, side), |(i, j)| {
        lower[i.max(j) * (i.max(j) + 1) / 2 + i.min(j)]
    });
    saved::require_gram(&matrix).map(|()| matrix)
}

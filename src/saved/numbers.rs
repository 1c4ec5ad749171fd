//! Stored numbers, vectors and matrices, and the checks of their invariants.

use std::fmt;

use ndarray::{Array1, Array2, ArrayRef2};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize, Serializer};

use crate::error::{Error, Result};

pub(crate) fn require(holds: bool, expected: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Saved { expected }) }
}

/// Rows may drift this far from orthonormal in memory; any further is damage.
pub(crate) fn require_orthonormal_rows(rows: &ArrayRef2<f64>) -> Result<()> {
    let holds =
        rows.nrows() <= rows.ncols() && crate::linalg::orthonormality_error(rows.t()) <= 1e-7;
    require(holds, "orthonormal axes")
}

/// No entry of the lower triangle may exceed what the diagonal allows a sum of squares.
pub(crate) fn require_gram(matrix: &ArrayRef2<f64>) -> Result<()> {
    // The diagonal of a tiny column may have underflowed where its products with others did not.
    let roots = matrix.diag().mapv(|square| (square + 1e-290).sqrt());
    let fits = |((i, j), entry): ((usize, usize), &f64)| {
        j > i || entry.abs() <= 1.001 * roots[i] * roots[j]
    };
    require(
        matrix.is_square() && matrix.indexed_iter().all(fits),
        "a square matrix that is a sum of squares",
    )
}

/// Whether two sums of the same terms agree but for rounding and underflow.
pub(crate) fn agree(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-6 * a.abs().min(b.abs()) + 1e-290
}

/// A count that can still be added to.
pub(crate) fn count(value: u64) -> Result<u64> {
    require(value < 1 << 62, "a count below 2^62").map(|()| value)
}

/// A finite number. Text formats hold it as a string, since JSON readers may round a bare number.
#[derive(Clone, Copy)]
pub(crate) struct Real(pub f64);

impl Real {
    pub(crate) fn non_negative(self) -> Result<f64> {
        require(self.0 >= 0.0, "no negative variance, weight, energy or loss").map(|()| self.0)
    }
}

impl Serialize for Real {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(&format_args!("{:?}", self.0))
        } else {
            serializer.serialize_f64(self.0)
        }
    }
}

struct RealVisitor;

impl de::Visitor<'_> for RealVisitor {
    type Value = Real;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a finite number")
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Real, E> {
        if value.is_finite() {
            Ok(Real(value))
        } else {
            Err(E::invalid_value(de::Unexpected::Float(value), &self))
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Real, E> {
        let value = text.parse().map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))?;
        self.visit_f64(value)
    }
}

impl<'de> Deserialize<'de> for Real {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(RealVisitor)
        } else {
            deserializer.deserialize_f64(RealVisitor)
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Vector(Vec<Real>);

impl Vector {
    pub(crate) fn of<'a>(values: impl IntoIterator<Item = &'a f64>) -> Self {
        Self(values.into_iter().copied().map(Real).collect())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn whole(self) -> Vec<f64> {
        self.0.into_iter().map(|entry| entry.0).collect()
    }

    pub(crate) fn sized(self, length: usize) -> Result<Vec<f64>> {
        require(self.len() == length, "lists whose lengths agree")?;
        Ok(self.0.into_iter().map(|value| value.0).collect())
    }

    pub(crate) fn array(self, length: usize) -> Result<Array1<f64>> {
        self.sized(length).map(Array1::from)
    }

    pub(crate) fn non_negative(self, length: usize) -> Result<Vec<f64>> {
        self.0.iter().try_for_each(|value| value.non_negative().map(drop))?;
        self.sized(length)
    }

    /// Non-negative values, largest first.
    pub(crate) fn spectrum(self, length: usize) -> Result<Vec<f64>> {
        let values = self.non_negative(length)?;
        require(values.is_sorted_by(|a, b| a >= b), "variances in decreasing order")
            .map(|()| values)
    }

    /// Non-negative values with a sum of 1.
    pub(crate) fn distribution(self, length: usize) -> Result<Vec<f64>> {
        let values = self.non_negative(length)?;
        require((values.iter().sum::<f64>() - 1.0).abs() <= 1e-6, "probabilities that sum to 1")
            .map(|()| values)
    }
}

/// A matrix, row by row.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Matrix {
    pub rows: usize,
    pub columns: usize,
    values: Vector,
}

impl Matrix {
    pub(crate) fn of(matrix: &ArrayRef2<f64>) -> Self {
        Self { rows: matrix.nrows(), columns: matrix.ncols(), values: Vector::of(matrix) }
    }

    /// From consecutive rows of a positive width.
    pub(crate) fn of_rows(values: &[f64], columns: usize) -> Self {
        Self { rows: values.len() / columns, columns, values: Vector::of(values) }
    }

    /// Its consecutive rows, which must have this positive width.
    pub(crate) fn into_rows(self, columns: usize) -> Result<Vec<f64>> {
        require(self.columns == columns && columns > 0, "matrices whose shapes agree")?;
        self.values.sized(self.rows.saturating_mul(columns))
    }

    pub(crate) fn with_columns(self, columns: usize) -> Result<Array2<f64>> {
        let shape = (self.rows, columns);
        Array2::from_shape_vec(shape, self.into_rows(columns)?)
            .map_err(|_| Error::Saved { expected: "a matrix of a possible shape" })
    }

    pub(crate) fn gram(self, side: usize) -> Result<Array2<f64>> {
        let matrix = self.with_columns(side)?;
        require_gram(&matrix).map(|()| matrix)
    }

    pub(crate) fn orthonormal(self, columns: usize) -> Result<Array2<f64>> {
        let matrix = self.with_columns(columns)?;
        require_orthonormal_rows(&matrix).map(|()| matrix)
    }
}

/// The state of a Xoshiro256++ generator.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Generator([u8; 32]);

impl Generator {
    pub(crate) fn of(rng: &Xoshiro256PlusPlus) -> Self {
        Self(rng.state())
    }

    pub(crate) fn restore(self) -> Result<Xoshiro256PlusPlus> {
        require(self.0 != [0; 32], "a random state that is not all zeros")?;
        Ok(Xoshiro256PlusPlus::from_seed(self.0))
    }
}

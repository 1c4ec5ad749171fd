//! The entries of many rows, however they are held.

use std::ops::Range;

use ndarray::{Axis, Ix2};

use super::values::{Floats, Sealed, Values, View};
use crate::error::{Error, Result};
use crate::linalg::{SparseMatrix, parallel};

#[derive(Clone, Copy, Debug)]
pub(super) enum Entries<'a> {
    Matrix(Floats<View<'a, f64, Ix2>, View<'a, f32, Ix2>>),
    Nested(Floats<&'a [Vec<f64>], &'a [Vec<f32>]>),
    Sparse(&'a SparseMatrix),
    One(Values<'a>),
}

impl<'a> Entries<'a> {
    pub(super) fn shape(&self) -> (usize, usize) {
        match self {
            Self::Matrix(Floats::F64(view)) => view.dim(),
            Self::Matrix(Floats::F32(view)) => view.dim(),
            Self::Nested(Floats::F64(rows)) => (rows.len(), rows.first().map_or(0, Vec::len)),
            Self::Nested(Floats::F32(rows)) => (rows.len(), rows.first().map_or(0, Vec::len)),
            Self::Sparse(matrix) => (matrix.rows(), matrix.columns),
            Self::One(values) => (1, values.len()),
        }
    }

    pub(super) fn row(&self, i: usize) -> Values<'a> {
        match *self {
            Self::Matrix(Floats::F64(view)) => Values::F64(view.index_axis_move(Axis(0), i)),
            Self::Matrix(Floats::F32(view)) => Values::F32(view.index_axis_move(Axis(0), i)),
            Self::Nested(Floats::F64(rows)) => Values::F64(rows[i].as_slice().into()),
            Self::Nested(Floats::F32(rows)) => Values::F32(rows[i].as_slice().into()),
            Self::Sparse(matrix) => Values::Sparse(matrix.row(i)),
            Self::One(values) => values,
        }
    }

    /// Whether one sweep in memory order clears every entry, whichever way the rows run.
    pub(super) fn plainly_in_range(&self) -> bool {
        match self {
            Self::Matrix(Floats::F64(view)) => {
                view.as_slice_memory_order().is_some_and(all_in_range)
            }
            Self::Matrix(Floats::F32(view)) => {
                view.as_slice_memory_order().is_some_and(all_in_range)
            }
            Self::Nested(_) | Self::One(_) => false,
            Self::Sparse(_) => true,
        }
    }

    pub(super) fn each_row(
        &self,
        mut check: impl FnMut(usize, Values<'a>) -> Result<()>,
    ) -> Result<()> {
        let (rows, expected) = self.shape();
        (0..rows).try_for_each(|row| match self.row(row) {
            values if values.len() == expected => check(row, values),
            values => Err(Error::RowWidth { row, expected, found: values.len() }),
        })
    }
}

fn all_in_range<T: Sealed + Sync>(all: &[T]) -> bool {
    let piece = |part: Range<usize>| T::row(all[part].into()).in_range();
    parallel::reduce(0..all.len(), parallel::pieces_for(all.len()), &piece, &|a, b| a && b)
}

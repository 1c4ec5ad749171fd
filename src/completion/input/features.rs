//! What the user knows of rows or columns besides their cells.

use ndarray::Array2;

use super::ids::{Id, Ids};
use crate::data::{AsBatch, Batch};
use crate::error::{Error, Result, ensure};
use crate::linalg::kernels::flat;

/// A row of numbers for each of some ids, with NaN where one is not known.
#[derive(Clone, Default)]
pub(crate) struct Features {
    pub ids: Ids,
    pub values: Array2<f64>,
}

impl Features {
    pub fn new(ids: impl IntoIterator<Item: Into<Id>>, values: impl AsBatch) -> Result<Self> {
        let rows = Batch::with_gaps(&values).or_else(|error| values.as_batch().or(Err(error)))?;
        rows.require_dense_room()?;
        let ids = Ids::new(ids.into_iter().take(rows.len() + 1).map(Into::into).collect());
        ensure::length("ids of features", rows.len(), ids.len())?;
        if let Some(id) = ids.repeated() {
            return Err(Error::Custom(format!("the id {id} has two rows of features")));
        }
        let entry = |(i, j)| rows.row(i).get(j).unwrap_or(f64::NAN);
        Ok(Self { ids, values: Array2::from_shape_fn((rows.len(), rows.dimension()), entry) })
    }

    pub fn width(&self) -> usize {
        self.values.ncols()
    }

    pub fn of(&self, id: &Id) -> Option<&[f64]> {
        self.ids.find(id).map(|i| &flat(&self.values)[i * self.width()..][..self.width()])
    }

    /// A row for each of `count` lines, of which the first have these ids.
    pub fn table(&self, ids: &Ids, count: usize) -> Array2<f64> {
        let mut table = Array2::from_elem((count, self.width()), f64::NAN);
        for (mut out, id) in table.rows_mut().into_iter().zip(ids.all()) {
            self.of(id).into_iter().for_each(|own| out.assign(&ndarray::aview1(own)));
        }
        table
    }

    /// The features of `ids`: those in `newer`, or else these.
    pub fn updated(&self, newer: &Self, ids: &Ids) -> Result<Self> {
        if newer.width() > 0 {
            ensure::length("features", self.width(), newer.width())?;
        }
        Ok(self
            .gathered(ids, |id| newer.of(id).filter(|own| !own.is_empty()).or_else(|| self.of(id))))
    }

    pub fn only(&self, ids: &Ids) -> Self {
        self.gathered(ids, |id| self.of(id))
    }

    fn gathered<'a>(&self, ids: &Ids, of: impl Fn(&Id) -> Option<&'a [f64]>) -> Self {
        let (ids, rows): (Vec<Id>, Vec<&[f64]>) =
            ids.all().iter().filter_map(|id| Some((id.clone(), of(id)?))).unzip();
        let values = Array2::from_shape_fn((ids.len(), self.width()), |(i, j)| rows[i][j]);
        Self { ids: Ids::new(ids), values }
    }
}

//! Cells made from others: renamed, joined or filtered.

use std::sync::Arc;

use super::cells::{Cells, include};
use super::features::Features;
use super::ids::{Id, Ids, Numbering, check_count};
use crate::error::{Error, Result, ensure};

impl Cells {
    /// Adds columns that may have no cell here. Workers that
    /// [share a fit](crate::completion::Completion::fit_shard) must all have the same.
    #[must_use]
    pub fn with_columns(mut self, ids: impl IntoIterator<Item: Into<Id>>) -> Self {
        let mut numbering = Numbering::default();
        ids.into_iter().for_each(|id| numbering.push(id.into()));
        include(&mut self.column_ids, &mut self.columns, &numbering.finish().0);
        self
    }

    /// Gives the [rows](Self::row_ids) these ids in place of their own, such as a table's labels.
    ///
    /// # Errors
    /// If their number is wrong, or one repeats.
    pub fn with_row_ids(self, names: impl IntoIterator<Item: Into<Id>>) -> Result<Self> {
        let (row_ids, row_features) =
            renamed("row names", &self.row_ids, &self.row_features, names)?;
        Ok(Self { row_ids, row_features, ..self })
    }

    /// [`with_row_ids`](Self::with_row_ids) for columns, such as from a table's header.
    ///
    /// # Errors
    /// As that.
    pub fn with_column_ids(self, names: impl IntoIterator<Item: Into<Id>>) -> Result<Self> {
        let (column_ids, column_features) =
            renamed("column names", &self.column_ids, &self.column_features, names)?;
        Ok(Self { column_ids, column_features, ..self })
    }

    /// The cells of all the parts in turn, such as the batches of a long file.
    ///
    /// # Errors
    /// If only some parts have error bars, or any has features: add those afterwards.
    pub fn concat(parts: impl IntoIterator<Item = Self>) -> Result<Self> {
        let [mut rows, mut columns] = [0; 2].map(|_| Numbering::default());
        let (mut values, mut weights, mut sds) = (Vec::new(), Vec::new(), Vec::new());
        let mut is_table = true;
        for part in parts {
            if part.row_features.width() + part.column_features.width() > 0 {
                return Err(Error::Custom("add features after joining the cells".into()));
            }
            check_count("the number of cells", values.len() + part.len())?;
            rows.extend(&part.row_ids, &part.rows);
            columns.extend(&part.column_ids, &part.columns);
            if let Some(own) = part.weights {
                weights.resize(values.len(), 1.0);
                weights.extend(own);
            }
            sds.extend(part.sds.into_iter().flatten());
            values.extend(part.values);
            is_table &= part.is_table;
        }
        if !sds.is_empty() {
            ensure::length("error bars", values.len(), sds.len())?;
        }
        if !weights.is_empty() {
            weights.resize(values.len(), 1.0);
        }
        Ok(Self {
            weights: Some(weights).filter(|list| !list.is_empty()),
            sds: Some(sds).filter(|list| !list.is_empty()),
            is_table: is_table && !values.is_empty(),
            ..Self::new(rows.finish(), columns.finish(), values)
        })
    }

    /// The cells whose place in the list passes `keep`. All rows, columns and features stay.
    #[must_use]
    pub fn filter(&self, keep: impl FnMut(usize) -> bool) -> Self {
        fn kept<T: Copy>(list: &[T], keep: &[bool]) -> Vec<T> {
            list.iter().zip(keep).filter(|pair| *pair.1).map(|pair| *pair.0).collect()
        }
        let keep: Vec<bool> = (0..self.len()).map(keep).collect();
        Self {
            row_ids: self.row_ids.clone(),
            column_ids: self.column_ids.clone(),
            rows: kept(&self.rows, &keep),
            columns: kept(&self.columns, &keep),
            values: kept(&self.values, &keep),
            weights: self.weights.as_ref().map(|list| kept(list, &keep)),
            sds: self.sds.as_ref().map(|list| kept(list, &keep)),
            row_features: self.row_features.clone(),
            column_features: self.column_features.clone(),
            is_table: self.is_table,
        }
    }
}

fn renamed(
    what: &'static str,
    old: &Ids,
    features: &Features,
    names: impl IntoIterator<Item: Into<Id>>,
) -> Result<(Arc<Ids>, Arc<Features>)> {
    let ids = Ids::new(names.into_iter().take(old.len() + 1).map(Into::into).collect());
    ensure::length(what, old.len(), ids.len())?;
    if let Some(name) = ids.repeated() {
        return Err(Error::Custom(format!("{what}: {name} occurs twice")));
    }
    let described =
        features.ids.all().iter().filter_map(|id| Some(ids.all()[old.find(id)?].clone()));
    let features = Features { ids: Ids::new(described.collect()), values: features.values.clone() };
    Ok((Arc::new(ids), Arc::new(features)))
}

//! Rows on their way from the worker that read them to the one that keeps them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cells::{NoNumber, same_name, shown};
use super::column::{Cells, Written};
use super::limits::Pile;
use super::origin::Origin;
use super::reader::Reader;
use super::sheet::Sheet;
use crate::error::{Error, Result};

/// A file's columns, as other workers need to know them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Heading {
    file: String,
    names: Vec<String>,
    width: usize,
    features: Vec<usize>,
    categories: Vec<usize>,
}

impl Heading {
    pub(super) fn of(origin: &Origin) -> Self {
        let Origin { file, names, width, features, categories, .. } = origin;
        Self {
            file: file.clone(),
            names: names.clone(),
            width: *width,
            features: features.clone(),
            categories: categories.clone(),
        }
    }

    pub fn has_names(&self) -> bool {
        !self.names.is_empty()
    }

    pub fn dimension(&self) -> usize {
        self.features.len()
    }

    /// Refuses features that are not those of `first`.
    pub fn check(&self, first: &Self) -> Result<()> {
        let pairs = self.features.iter().zip(&first.features);
        let mut names =
            pairs.filter_map(|(&ours, &theirs)| self.names.get(ours).zip(first.names.get(theirs)));
        let (ours, theirs, file) = (self.dimension(), first.dimension(), &first.file);
        let problem = match names.find(|(a, b)| !same_name(a, b)) {
            _ if ours != theirs => format!("its {ours} columns are not the {theirs} of {file}"),
            Some((ours, theirs)) => format!(
                "its columns are not those of {file}: it has {ours:?} in the place of {theirs:?}"
            ),
            None => return Ok(()),
        };
        Err(Error::file(&self.file, problem))
    }
}

/// Some rows of one file, in a notation that is no file's own.
#[derive(Serialize, Deserialize)]
pub(crate) struct Parcel {
    /// What comes before a line's number in a message.
    prefix: String,
    lines: Vec<u64>,
    /// The features, and then the columns that are set aside.
    columns: Vec<Cells>,
}

/// The order of a parcel's columns. Files may differ in where they have those set aside.
fn in_order(origin: &Origin) -> Vec<usize> {
    let aside =
        origin.aside.iter().enumerate().filter(|(i, column)| !origin.aside[..*i].contains(column));
    origin.features.iter().chain(aside.map(|(_, column)| column)).copied().collect()
}

impl Sheet {
    /// Features that are numbers travel as such. Other cells stay text, since `007` may be an id.
    fn portable(&self, column: usize, is_id: bool) -> Result<Cells> {
        let found = &self.columns[self.columns.partition_point(|other| other.0 < column)];
        let notation = self.origin.notation;
        let Cells::Text(written) = &found.1 else { return Ok(found.1.clone()) };
        if is_id || self.origin.categories.contains(&column) {
            return Ok(found.1.clone());
        }
        if !self.origin.aside.contains(&column)
            && written.literal.is_empty()
            && let Some(numbers) = written.all_numbers(notation)
        {
            return Ok(Cells::of_numbers(numbers));
        }
        let mut plain = Written::default();
        for (row, cell) in written.iter().enumerate() {
            match notation.read(cell) {
                Ok(value) if !value.is_nan() && cell.parse() != Ok(value) => {
                    plain.push(&value.to_string(), false)
                }
                Err(NoNumber::Unfit(cause)) if cell.parse::<f64>().is_ok() => {
                    return Err(self.error_in(row, column, cause));
                }
                _ => plain.push(cell, written.is_literal(row)),
            }
        }
        Ok(Cells::Text(plain))
    }

    /// A parcel for each worker, with the rows whose ids it owns.
    pub(crate) fn parcels(
        &self,
        id: &str,
        workers: usize,
        owner: impl Fn(&str) -> usize,
    ) -> Result<Vec<Parcel>> {
        let (mut rows, id_column) = (vec![Vec::new(); workers], self.origin.find(id)?);
        if !self.origin.aside.contains(&id_column) {
            return Err(self
                .origin
                .error(format!("name the column of ids, {}, in `Reader::aside`", shown(id))));
        }
        self.ids(id)?.into_iter().enumerate().for_each(|(row, id)| rows[owner(id)].push(row));
        let columns = in_order(&self.origin)
            .into_iter()
            .map(|column| self.portable(column, column == id_column));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let parcel = |rows: Vec<usize>| Parcel {
            prefix: self.origin.prefix(),
            lines: rows.iter().map(|&row| self.lines[row]).collect(),
            columns: columns.iter().map(|cells| cells.select(&rows)).collect(),
        };
        Ok(rows.into_iter().map(parcel).collect())
    }
}

impl Cells {
    fn select(&self, rows: &[usize]) -> Self {
        match self {
            Self::Numbers(values, _) => {
                Self::of_numbers(rows.iter().map(|&row| values[row]).collect())
            }
            Self::Text(written) => {
                let mut part = Written::default();
                rows.iter().for_each(|&row| part.push(written.get(row), written.is_literal(row)));
                Self::Text(part)
            }
        }
    }
}

/// A sheet that parcels are added to.
#[derive(Clone)]
pub(crate) struct Gathering {
    pub sheet: Sheet,
    /// The sheet's column for each of a parcel's.
    places: Vec<usize>,
    pile: Pile,
}

impl Gathering {
    pub fn new(heading: &Heading, reader: &Reader) -> Result<Self> {
        let mut origin =
            Origin::new("the files", heading.names.clone(), heading.width, true, reader)?;
        (origin.features, origin.categories) =
            (heading.features.clone(), heading.categories.clone());
        origin.take_remarks();
        let (used, pile) = (origin.used(), Pile::for_table(origin.limits()));
        let places = in_order(&origin)
            .iter()
            .map(|column| used.partition_point(|other| other < column))
            .collect();
        let columns =
            used.into_iter().map(|column| (column, Cells::of_numbers(Vec::new()))).collect();
        Ok(Self { sheet: Sheet::new(Arc::new(origin), columns, Vec::new()), places, pile })
    }

    pub fn add(&mut self, Parcel { prefix, lines, columns }: Parcel) -> Result<()> {
        let sheet = &mut self.sheet;
        self.pile
            .add(16 * lines.len() * (columns.len() + 1))
            .map_err(|cause| sheet.origin.error(cause))?;
        if !lines.is_empty() {
            sheet.runs.push((sheet.len(), prefix));
            sheet.lines.extend(lines);
            self.places
                .iter()
                .zip(&columns)
                .for_each(|(&place, cells)| sheet.columns[place].1.append(cells));
        }
        Ok(())
    }
}

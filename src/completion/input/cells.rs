//! The known cells of a matrix.

use std::fmt;
use std::sync::Arc;

use super::features::Features;
use super::ids::{Id, Ids, Numbering, check_count};
use super::number::Number;
use crate::control::Budget;
use crate::data::{AsBatch, AsRow, Batch, Unchecked, check_sd, column_of};
use crate::error::{Error, Result, ensure};

/// The known cells of a matrix, each with its row, its column and its value. All others are unknown.
///
/// A cell may have a weight and an error bar, and rows and columns may have features. A cell that
/// occurs twice is two measurements. It takes 16 bytes a cell, and holds fewer than 2^32.
///
/// ```
/// use subspaces::completion::Cells;
///
/// let ratings = Cells::from_triplets(["ann", "ann", "bo"], ["Alien", "Heat", "Heat"], [5, 2, 3])?
///     .with_weights([1.0, 1.0, 0.5])?
///     .with_column_features(["Alien", "Heat", "Dune"], [[1979.0], [1995.0], [2021.0]])?;
/// assert_eq!((ratings.len(), ratings.row_ids().len(), ratings.column_ids().len()), (3, 2, 3));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone)]
pub struct Cells {
    pub(crate) row_ids: Arc<Ids>,
    pub(crate) column_ids: Arc<Ids>,
    pub(crate) rows: Vec<u32>,
    pub(crate) columns: Vec<u32>,
    pub(crate) values: Vec<f64>,
    pub(crate) weights: Option<Vec<f64>>,
    pub(crate) sds: Option<Vec<f64>>,
    pub(crate) row_features: Arc<Features>,
    pub(crate) column_features: Arc<Features>,
    /// Whether they came as dense rows, whose columns may each have their own units.
    pub(crate) is_table: bool,
}

/// One of some [`Cells`].
///
/// ```
/// let cells = subspaces::completion::Cells::from_matrix(&[[f64::NAN, 7.0]])?;
/// let cell = cells.iter().next().unwrap();
/// assert_eq!((cell.column, cell.value, cell.sd), (&1.into(), 7.0, None));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cell<'a> {
    /// Its row.
    pub row: &'a Id,
    /// Its column.
    pub column: &'a Id,
    /// Its value.
    pub value: f64,
    /// Its weight, if the cells have them.
    pub weight: Option<f64>,
    /// Its error bar, if the cells have them.
    pub sd: Option<f64>,
}

impl Cells {
    pub(super) fn new(rows: (Ids, Vec<u32>), columns: (Ids, Vec<u32>), values: Vec<f64>) -> Self {
        Self {
            row_ids: Arc::new(rows.0),
            column_ids: Arc::new(columns.0),
            rows: rows.1,
            columns: columns.1,
            values,
            weights: None,
            sds: None,
            row_features: Arc::default(),
            column_features: Arc::default(),
            is_table: false,
        }
    }

    /// From each cell's row, column and value, as in a long table. Ids are integers or texts.
    ///
    /// # Errors
    /// If the three lists differ in length, or a value is not finite or is past 1e100. The error's
    /// `row` is the cell's place in the lists.
    pub fn from_triplets(
        rows: impl IntoIterator<Item: Into<Id>>,
        columns: impl IntoIterator<Item: Into<Id>>,
        values: impl IntoIterator<Item: Number>,
    ) -> Result<Self> {
        let (mut rows, mut columns, mut values) =
            (rows.into_iter(), columns.into_iter(), values.into_iter());
        let (mut row_ids, mut column_ids, mut all) =
            (Numbering::default(), Numbering::default(), Vec::new());
        loop {
            match (rows.next(), columns.next(), values.next()) {
                (Some(row), Some(column), Some(value)) => {
                    check_count("the number of cells", all.len() + 1)?;
                    all.push(checked(value.value(), all.len())?);
                    row_ids.push(row.into());
                    column_ids.push(column.into());
                }
                (None, None, None) => {
                    return Ok(Self::new(row_ids.finish(), column_ids.finish(), all));
                }
                (row, column, value) => {
                    // An endless list is an error, not a hang.
                    let length = |more: bool, left: (usize, Option<usize>)| {
                        (all.len() + usize::from(more))
                            .saturating_add(left.1.filter(|_| more).unwrap_or(0))
                    };
                    let expected = length(value.is_some(), values.size_hint());
                    ensure::length("row ids", expected, length(row.is_some(), rows.size_hint()))?;
                    let found = length(column.is_some(), columns.size_hint());
                    return Err(Error::Length { what: "column ids", expected, found });
                }
            }
        }
    }

    /// From each event's row and column, such as a user and what they clicked. Each has the value 1.
    ///
    /// # Errors
    /// If the two lists differ in length.
    pub fn from_events(
        rows: impl IntoIterator<Item: Into<Id>>,
        columns: impl IntoIterator<Item: Into<Id>>,
    ) -> Result<Self> {
        let rows: Vec<Id> = rows.into_iter().map(Into::into).collect();
        let ones = std::iter::repeat_n(1.0, rows.len());
        Self::from_triplets(rows, columns, ones)
    }

    /// From dense rows with NaN in each gap, or from the non-zeros of a
    /// [`SparseBatch`](crate::geometry::SparseBatch), in the order of the rows. A
    /// [`Batch`] brings its weights and error bars. Where a known cell of a sparse matrix may be 0,
    /// use [`from_triplets`](Self::from_triplets).
    ///
    /// # Errors
    /// If an entry is infinite or past 1e100, or the rows differ in width.
    pub fn from_matrix(rows: impl AsBatch) -> Result<Self> {
        let unchecked = rows.unchecked().0;
        let batch = if unchecked.is_sparse() { unchecked } else { Batch::with_gaps(&rows)? };
        let (n, d) = (batch.len(), batch.dimension());
        if batch.is_sparse() {
            // An id takes as much as five numbers.
            Budget::default().admit(&[5, n + d], "use `Cells::from_triplets`")?;
        }
        let (mut rows, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let (mut weights, mut sds) = (Vec::new(), Vec::new());
        for (i, row) in batch.rows().enumerate() {
            row.for_each_held(|j, value| {
                let sd = row.sd_of(j);
                let weight = if sd.is_some() { row.weight() } else { row.weight_of(j) };
                if weight != 1.0 || !weights.is_empty() {
                    weights.resize(values.len(), 1.0);
                    weights.push(weight);
                }
                sds.extend(sd);
                rows.push(i as u32);
                columns.push(j as u32);
                values.push(value);
            });
        }
        check_count("the number of cells, rows or columns", values.len().max(n).max(d))?;
        let given = |list: Vec<f64>| Some(list).filter(|list| !list.is_empty());
        Ok(Self {
            weights: given(weights),
            sds: given(sds),
            is_table: !batch.is_sparse(),
            ..Self::new((Ids::numbered(n), rows), (Ids::numbered(d), columns), values)
        })
    }

    /// Gives each cell a weight, which divides its noise variance. A cell of weight 0 is unknown.
    ///
    /// # Errors
    /// If their number is wrong, or one is not from 0 to 1e30.
    pub fn with_weights(self, weights: impl AsRow) -> Result<Self> {
        let (what, allowed) = ("weights", "from 0 to 1e30");
        let weights = column_of(&weights, what, self.len())?.to_vec();
        match weights.iter().position(|weight| !(0.0..=1e30).contains(weight)) {
            Some(row) => Err(Error::Entry { what, row, column: 0, value: weights[row], allowed }),
            None => Ok(Self { weights: Some(weights), ..self }),
        }
    }

    /// Gives each cell an error bar: the standard deviation of its measurement, in its own units.
    /// The fit adds whatever noise the bars leave out.
    ///
    /// # Errors
    /// If their number is wrong, or one is not positive; see [`Batch::with_sds`].
    pub fn with_sds(self, sds: impl AsRow) -> Result<Self> {
        let sds = Unchecked::into_array(sds.unchecked()).to_vec();
        ensure::length("error bars", self.len(), sds.len())?;
        (0..sds.len()).try_for_each(|cell| check_sd(self.values[cell], sds[cell], (cell, 0)))?;
        Ok(Self { sds: Some(sds), ..self })
    }

    /// Describes rows by numbers, such as a user's age, with NaN where one is not known. A row with
    /// few cells or none is then forecast like others of its kind. Units do not matter.
    ///
    /// # Errors
    /// If an id repeats, there is not a row of features for each, or one is infinite.
    pub fn with_row_features(
        mut self,
        ids: impl IntoIterator<Item: Into<Id>>,
        features: impl AsBatch,
    ) -> Result<Self> {
        self.row_features = Arc::new(Features::new(ids, features)?);
        include(&mut self.row_ids, &mut self.rows, &self.row_features.ids);
        Ok(self)
    }

    /// [`with_row_features`](Self::with_row_features) for columns, such as a film's genres.
    ///
    /// # Errors
    /// As that.
    pub fn with_column_features(
        mut self,
        ids: impl IntoIterator<Item: Into<Id>>,
        features: impl AsBatch,
    ) -> Result<Self> {
        self.column_features = Arc::new(Features::new(ids, features)?);
        include(&mut self.column_ids, &mut self.columns, &self.column_features.ids);
        Ok(self)
    }

    /// The number of cells.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The rows' ids: in a matrix's own order, or else in increasing order.
    pub fn row_ids(&self) -> &[Id] {
        self.row_ids.all()
    }

    /// The columns' ids, likewise.
    pub fn column_ids(&self) -> &[Id] {
        self.column_ids.all()
    }

    /// The cells, in the order in which they were given.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Cell<'_>> {
        (0..self.len()).map(|cell| Cell {
            row: &self.row_ids()[self.rows[cell] as usize],
            column: &self.column_ids()[self.columns[cell] as usize],
            value: self.values[cell],
            weight: self.weights.as_ref().map(|weights| weights[cell]),
            sd: self.sds.as_ref().map(|sds| sds[cell]),
        })
    }
}

fn checked(value: f64, row: usize) -> Result<f64> {
    if value.abs() <= ensure::LARGEST {
        return Ok(value);
    }
    let allowed = "finite and at most 1e100 in magnitude; leave an unknown cell out";
    Err(Error::Entry { what: "values", row, column: 0, value, allowed })
}

pub(super) fn include(ids: &mut Arc<Ids>, numbers: &mut [u32], more: &Ids) {
    let joined = ids.joined(more).0;
    if joined.len() > ids.len() {
        let (sorted, renumbered) = joined.sorted();
        numbers.iter_mut().for_each(|number| *number = renumbered[*number as usize]);
        *ids = Arc::new(sorted);
    }
}

/// Shows sizes, and no one's cells.
impl fmt::Debug for Cells {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cells")
            .field("cells", &self.len())
            .field("rows", &self.row_ids().len())
            .field("columns", &self.column_ids().len())
            .finish_non_exhaustive()
    }
}

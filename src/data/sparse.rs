//! Checked sparse rows.

use super::batch::{AsBatch, Batch};
use super::row::Unchecked;
use super::values::{ALLOWED_ENTRY, Element};
use crate::control::Budget;
use crate::error::{Error, Result, ensure};
use crate::linalg::SparseMatrix;

/// Rows that are mostly zeros, such as counts of words, held as their non-zeros alone.
///
/// Pass a reference to it wherever a call takes rows. [`Krylov`](crate::online::Krylov), the
/// low-rank sketches, and the `transform` and losses of a [`Subspace`](crate::geometry::Subspace) or a
/// [`Pca`](crate::online::Pca) work on the non-zeros, and centre without filling the rows in. Other
/// calls treat the rows as dense. For row weights, wrap it in a [`Batch`].
///
/// A row's entries may come in any order. Those that repeat a column are added, as in scipy.
///
/// ```
/// use subspaces::geometry::{SparseBatch, Subspace};
///
/// // The rows (0, 3, 0), (0, 0, 0) and (1, 0, 2).
/// let rows = SparseBatch::from_csr(3, &[0, 1, 1, 3], &[1, 2, 0], &[3.0, 2.0, 1.0])?;
/// assert_eq!(rows, SparseBatch::from_triplets(3, 3, [(2, 0, 1.0), (0, 1, 3.0), (2, 2, 2.0)])?);
/// assert_eq!(Subspace::first_axes(3, 2)?.total_loss(&rows)?, 4.0);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct SparseBatch(SparseMatrix);

impl SparseBatch {
    /// From compressed sparse rows, as scipy, sprs and faer hold them: row i has the `indices` and
    /// `values` from `offsets[i]` up to `offsets[i + 1]`. It keeps a copy, of 12 bytes a non-zero.
    ///
    /// # Errors
    /// If the offsets do not rise from 0 to the number of values, an index is not below `columns`,
    /// an entry is not finite or is past 1e100, or a side is 2^32 or more.
    pub fn from_csr<O, I, T>(
        columns: usize,
        offsets: &[O],
        indices: &[I],
        values: &[T],
    ) -> Result<Self>
    where
        O: Copy + TryInto<i128>,
        I: Copy + TryInto<i128>,
        T: Element,
    {
        ensure::at_least("offsets", 1, offsets.len())?;
        ensure::length("column indices", values.len(), indices.len())?;
        let mut batch = Self::empty(offsets.len() - 1, columns)?;
        let (mut start, mut entries) = (0, Vec::new());
        for (i, &end) in offsets.iter().enumerate() {
            let (end, last) = (end.try_into().unwrap_or(i128::MAX), values.len() as i128);
            let least = if i + 1 == offsets.len() { last } else { start as i128 };
            if !(least..=if i == 0 { 0 } else { last }).contains(&end) {
                let allowed = "rising from 0 to the number of values";
                return Err(Error::Entry {
                    what: "offsets",
                    row: i,
                    column: 0,
                    value: end as f64,
                    allowed,
                });
            }
            if let Some(row) = i.checked_sub(1) {
                for place in start..end as usize {
                    let column = indices[place].try_into().unwrap_or(i128::MAX);
                    entries.push((index("a column index", column, columns)?, values[place].into()));
                }
                batch.push(row, &mut entries)?;
            }
            start = end as usize;
        }
        Ok(batch)
    }

    /// From (row, column, value) in any order, counting from 0, as in a Matrix Market file.
    ///
    /// # Errors
    /// If an index is out of range, an entry is not finite or is past 1e100, there are 2^32 columns
    /// or more, or an offset for each row would pass the default [`Budget`].
    pub fn from_triplets<T: Element>(
        rows: usize,
        columns: usize,
        triplets: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        Budget::default().admit(&[rows], "pass fewer rows at a time, or use `from_csr`")?;
        let mut batch = Self::empty(rows, columns)?;
        let checked = triplets.into_iter().map(|(i, j, value)| {
            let i = index("a row index", i as i128, rows)?;
            Ok((i as u32, index("a column index", j as i128, columns)? as u32, value.into()))
        });
        let mut all: Vec<(u32, u32, f64)> = checked.collect::<Result<_>>()?;
        all.sort_by_key(|triplet| triplet.0);
        let (mut all, mut entries) = (all.into_iter().peekable(), Vec::new());
        for row in 0..rows {
            while let Some((_, j, value)) = all.next_if(|triplet| triplet.0 as usize == row) {
                entries.push((j as usize, value));
            }
            batch.push(row, &mut entries)?;
        }
        Ok(batch)
    }

    fn empty(rows: usize, columns: usize) -> Result<Self> {
        for (name, side) in [("the number of rows", rows), ("the number of columns", columns)] {
            ensure::range(name, side as f64, u32::try_from(side).is_ok(), "below 2^32")?;
        }
        Ok(Self(SparseMatrix::empty(columns)))
    }

    /// Sorts a row's entries, adds those of one column, and moves them in.
    fn push(&mut self, row: usize, entries: &mut Vec<(usize, f64)>) -> Result<()> {
        entries.sort_by_key(|entry| entry.0);
        entries.dedup_by(|later, first| {
            let repeats = later.0 == first.0;
            first.1 += if repeats { later.1 } else { 0.0 };
            repeats
        });
        let is_bad = |entry: &&(usize, f64)| entry.1.is_nan() || entry.1.abs() > ensure::LARGEST;
        if let Some(&(column, value)) = entries.iter().find(is_bad) {
            return Err(Error::Entry { what: "data", row, column, value, allowed: ALLOWED_ENTRY });
        }
        self.0.push_row(entries.drain(..));
        Ok(())
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.0.rows()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of columns.
    pub fn dimension(&self) -> usize {
        self.0.columns
    }

    /// The number of entries that are not 0.
    pub fn non_zeros(&self) -> usize {
        self.0.values.len()
    }
}

fn index(name: &'static str, value: i128, side: usize) -> Result<usize> {
    let allowed = "at least 0 and below the size that was given";
    ensure::range(name, value as f64, (0..side as i128).contains(&value), allowed)?;
    Ok(value as usize)
}

impl AsBatch for SparseBatch {
    fn unchecked(&self) -> Unchecked<Batch<'_>> {
        Unchecked(Batch::of_sparse(&self.0))
    }
}

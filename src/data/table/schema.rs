//! What training learned of a table's columns.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, s};

use super::columns::{ColumnCells, Table, problem};
use super::encoded::Encoded;
use super::encoding::{Encoding, Usage};
use crate::control::{Budget, Merge, MergeQuality};
use crate::data::roles::NO_LEVEL;
use crate::error::{Result, ensure};

/// Each level of a category costs a feature. One with more is a grouping.
const MOST_INDICATORS: usize = 32;
const MISSING: &str = "(missing)";

/// The features that one column became.
#[derive(Clone, Debug)]
pub(crate) struct Span<'a> {
    pub name: &'a str,
    pub features: Range<usize>,
    pub is_category: bool,
}

/// What training learned of a [`Table`]'s columns: their names, levels and fill values. It encodes
/// later tables by name, whatever the order of their columns, and clones cheaply.
///
/// - A missing number gets its column's training mean, and an indicator that has its own effect.
/// - A category becomes an indicator for each level. A missing level is one more.
/// - A category of more than 32 levels is a grouping, as if given by [`Table::factor`]. So are the
///   largest, where all indicators together would pass 512 MiB.
/// - A level that training did not have gets the average effect.
/// - A gap or an unseen level widens its row's interval.
///
/// A [`RandomEffectsFit`](crate::estimators::RandomEffectsFit) keeps its schema. For any other
/// estimator, take it from the [`Tasks`](crate::models::Tasks) and save it beside the fit.
///
/// ```
/// use subspaces::{estimators::Pooled, models::Table, prelude::*};
///
/// let table = Table::new().number("area", &[1.0, 2.0, 3.0, 4.0]).category("view", &["no", "no", "sea", "sea"]);
/// let tasks = Tasks::from_table(&table, &[1.0, 2.0, 13.0, 14.0], [0, 0, 1, 1])?;
/// let fit = Pooled::new().intercept(true).fit(&tasks)?;
///
/// let flat = Table::new().category("view", &["sea"]).number("area", &[2.0]);
/// let price = fit.model().predict(tasks.schema().unwrap().encode(&flat)?)?;
/// assert!((price[0] - 12.0).abs() < 1e-9);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Schema {
    pub(super) columns: Arc<[(String, Encoding)]>,
    /// The column that holds the times, if one was named.
    pub(super) time: Option<String>,
    pub(super) rows: u64,
}

impl Schema {
    /// Learns from a table's rows of positive weight. Where the rows come in batches or lie on
    /// several workers, [merge](Merge) the schemas of all, and then use
    /// [`Tasks::with_schema`](crate::models::Tasks::with_schema).
    ///
    /// ```
    /// use subspaces::{models::{Schema, Table}, prelude::*};
    ///
    /// let mut schema = Schema::learn(&Table::new().category("size", ["small"]))?;
    /// schema.merge(&Schema::learn(&Table::new().category("size", ["large"]))?)?;
    /// assert_eq!(schema.names(), ["size=large", "size=small"]);
    /// # Ok::<(), subspaces::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`encode`](Self::encode), or if two features would have one name.
    pub fn learn(table: &Table) -> Result<Self> {
        let rows = table.checked()?;
        let weights = rows.weights.map_or_else(|| vec![1.0; rows.x.nrows()], |all| all.to_vec());
        let learn = |(name, cells): &(String, ColumnCells)| {
            (name.clone(), Encoding::learn(cells, &weights))
        };
        let counted = weights.iter().filter(|&&weight| weight > 0.0).count() as u64;
        Self::sized(table.columns.iter().map(learn).collect(), table.time.clone(), counted)
    }

    /// Decides which categories are too large for indicators.
    fn sized(
        mut columns: Vec<(String, Encoding)>,
        time: Option<String>,
        rows: u64,
    ) -> Result<Self> {
        let mut categories: Vec<_> = (columns.iter_mut())
            .filter_map(|(name, encoding)| match encoding {
                Encoding::Texts { levels, usage } if *usage != Usage::Factor => {
                    Some((levels.named(), name, usage))
                }
                _ => None,
            })
            .collect();
        categories.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        let mut room = (Budget::default().bytes() / size_of::<f64>()) as u64;
        for (count, _, usage) in categories {
            let cells = rows.saturating_mul(count as u64);
            let fits = count <= MOST_INDICATORS && cells <= room;
            *usage = if fits { Usage::Indicators } else { Usage::Crowded };
            room -= if fits { cells } else { 0 };
        }
        Self::of(columns, time, rows)
    }

    pub(super) fn of(
        columns: Vec<(String, Encoding)>,
        time: Option<String>,
        rows: u64,
    ) -> Result<Self> {
        let (schema, mut names) = (Self { columns: columns.into(), time, rows }, HashSet::new());
        match schema.names().into_iter().find(|name| !names.insert(name.clone())) {
            Some(name) => Err(problem(&name, "two features would have this name")),
            None => Ok(schema),
        }
    }

    /// Refuses a schema that has too little to fit on.
    pub(crate) fn check(&self) -> Result<()> {
        ensure::at_least("rows of positive weight", 1, self.rows.min(1) as usize)?;
        let is_empty = |column: &&(_, _)| matches!(column.1, Encoding::Number { seen: 0.0, .. });
        self.columns.iter().find(is_empty).map_or(Ok(()), |(name, _)| {
            Err(problem(name, "every training row has a gap here; leave it out"))
        })
    }

    /// The number of features that a row becomes.
    pub fn dimension(&self) -> usize {
        self.columns.iter().map(|column| column.1.width()).sum()
    }

    /// The features' names, in order: `column` for a number, and `column=level` for an indicator.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (name, encoding) in self.columns.iter() {
            let level =
                |text: &str| format!("{name}={}", if text.is_empty() { MISSING } else { text });
            match encoding {
                Encoding::Number { .. } => {
                    names.extend([name.clone(), level("")].into_iter().take(encoding.width()));
                }
                Encoding::Texts { levels, .. } => {
                    names.extend(levels.texts[..encoding.width()].iter().map(|text| level(text)));
                }
            }
        }
        names
    }

    /// The columns that a table must have, each with whether it holds numbers and not texts.
    pub fn columns(&self) -> impl Iterator<Item = (&str, bool)> {
        let columns = self.columns.iter();
        columns.map(|(name, encoding)| (&name[..], matches!(encoding, Encoding::Number { .. })))
    }

    /// The column that gives the rows' times, if [`Table::time_column`] named one.
    pub fn time_column(&self) -> Option<&str> {
        self.time.as_deref()
    }

    /// The table's rows as numbers. Columns that training did not have are left out.
    ///
    /// # Errors
    /// [`Error::Column`](crate::Error::Column) if a column is missing, repeated, of the other kind
    /// or of another length, or holds an infinity. As [`Batch`](crate::geometry::Batch) for a bad
    /// weight, exposure, number of trials or time.
    pub fn encode(&self, table: &Table) -> Result<Encoded> {
        let mut encoded = Encoded { rows: table.checked()?, unseen: Vec::new() };
        let (rows, groupings) = (encoded.rows.x.nrows(), self.groupings().count());
        let roles = &mut encoded.rows.roles;
        roles.levels = (groupings > 0).then(|| (vec![NO_LEVEL; rows * groupings], groupings));
        if let Some(name) = self.time.as_ref().filter(|_| roles.times.is_none()) {
            roles.times = Some(table.times_in(name)?.to_vec());
        }
        let (mut x, mut grouping) = (Array2::zeros((rows, self.dimension())), 0);
        let given: HashMap<&String, &ColumnCells> =
            table.columns.iter().map(|(name, cells)| (name, cells)).collect();
        for ((name, encoding), Span { features, .. }) in self.columns.iter().zip(self.spans()) {
            let cells = given.get(name).ok_or_else(|| problem(name, "the table lacks it"))?;
            let place = (features.start, grouping);
            encoding.write((name, cells), place, x.slice_mut(s![.., features]), &mut encoded)?;
            grouping += usize::from(encoding.grouping().is_some());
        }
        encoded.rows.x = x;
        Ok(encoded)
    }

    /// One for each column. That of a grouping has no feature.
    pub(crate) fn spans(&self) -> impl Iterator<Item = Span<'_>> {
        self.columns.iter().scan(0, |end, (name, encoding)| {
            let start = std::mem::replace(end, *end + encoding.width());
            let is_category = matches!(encoding, Encoding::Texts { usage: Usage::Indicators, .. });
            Some(Span { name, features: start..*end, is_category })
        })
    }

    /// The features that are 0 or 1 by construction.
    pub(crate) fn indicators(&self) -> impl Iterator<Item = usize> {
        self.spans().flat_map(|span| span.features.skip(usize::from(!span.is_category)))
    }

    /// For each feature, the share of the training rows that had it: as their level, or not as a gap.
    pub(crate) fn shares(&self) -> Vec<f64> {
        let shares = |encoding: &Encoding| match encoding {
            Encoding::Number { seen, missing, .. } => {
                [seen, missing].map(|part| part / (seen + missing)).to_vec()
            }
            Encoding::Texts { levels, .. } => levels.shares(),
        };
        self.columns.iter().flat_map(|(_, of)| shares(of).into_iter().take(of.width())).collect()
    }

    /// A number that differs between schemas that would encode a table differently.
    pub(crate) fn digest(&self) -> u32 {
        let fills = self.columns.iter().filter_map(|(_, encoding)| match encoding {
            Encoding::Number { fill, missing, .. } if *missing > 0.0 => Some(format!("{fill:.9e}")),
            _ => None,
        });
        let levels = self.groupings().flat_map(|(_, levels)| levels.iter().cloned());
        let texts = self.names().into_iter().chain(fills).chain(levels);
        let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        texts.fold(0, |hash, text| text.bytes().chain([0]).fold(hash, mix))
    }

    /// The features that the column of this name became.
    ///
    /// # Errors
    /// If there is no such column.
    pub fn features_of(&self, column: &str) -> Result<Range<usize>> {
        let found = self.spans().find(|span| span.name == column);
        found.map(|span| span.features).ok_or_else(|| problem(column, "the table lacks it"))
    }

    /// Each grouping's name, and its levels in the order of their numbers.
    pub fn groupings(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.columns.iter().filter_map(|(name, encoding)| {
            encoding.grouping().map(|levels| (&name[..], &levels.texts[..levels.named()]))
        })
    }
}

impl Merge for Schema {
    /// The columns are matched by name, and keep this schema's order.
    fn merge(&mut self, other: &Self) -> Result<MergeQuality> {
        let names = |schema: &Self| {
            let mut names: Vec<&str> = schema.columns().map(|column| column.0).collect();
            names.sort_unstable();
            names.join(", ")
        };
        ensure::same("the list of columns", names(self), names(other))?;
        let [ours, theirs] = [&*self, other].map(|schema| schema.time_column().unwrap_or("none"));
        ensure::same("the column of times", ours, theirs)?;
        let theirs: HashMap<_, _> = other.columns.iter().map(|(name, of)| (name, of)).collect();
        let merged = |(name, encoding): &(String, Encoding)| {
            Ok((name.clone(), encoding.merged(theirs[name], name)?))
        };
        let columns = self.columns.iter().map(merged).collect::<Result<_>>()?;
        *self = Self::sized(columns, self.time.clone(), self.rows.saturating_add(other.rows))?;
        Ok(MergeQuality::Exact)
    }
}

//! How each named column becomes features.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayViewMut2, s};

use super::columns::{ColumnCells, Labels, Table, problem};
use super::encoded::{Encoded, Unseen};
use crate::centering::Columns;
use crate::error::Result;

/// Each level costs a feature, and its effect is not shrunk. More belong in a second factor.
const MOST_LEVELS: usize = 32;
const MISSING: &str = "(missing)";

/// The texts of a column, in order, with the place of each.
#[derive(Clone, Debug)]
pub(super) struct Levels {
    pub texts: Vec<String>,
    places: HashMap<String, usize>,
}

impl Levels {
    pub(super) fn new(texts: Vec<String>) -> Self {
        Self { places: texts.iter().cloned().zip(0..).collect(), texts }
    }

    /// Those of the rows that have weight, with the weight of each: numbers by value, then texts,
    /// then the missing level. So the order of the rows does not matter.
    fn learn(labels: &Labels, weight: impl Fn(usize) -> f64) -> (Self, Vec<f64>) {
        let mut totals = vec![0.0; labels.distinct.len()];
        labels.codes.iter().enumerate().for_each(|(i, &code)| totals[code] += weight(i));
        let value = |text: &str| text.parse().unwrap_or(f64::INFINITY);
        let mut seen: Vec<(f64, &String, f64)> = (labels.distinct.iter().zip(totals))
            .filter(|(_, total)| *total > 0.0)
            .map(|(text, total)| (value(text), text, total))
            .collect();
        seen.sort_by(|a, b| {
            a.1.is_empty().cmp(&b.1.is_empty()).then(a.0.total_cmp(&b.0)).then(a.1.cmp(b.1))
        });
        let (texts, totals) = seen.into_iter().map(|level| (level.1.clone(), level.2)).unzip();
        (Self::new(texts), totals)
    }

    #[cfg(feature = "serde")]
    pub(super) fn are_distinct(&self) -> bool {
        self.places.len() == self.texts.len()
    }

    /// Each row's place, and `usize::MAX` for a level that is not here.
    fn find(&self, column: &str, labels: &Labels, unseen: &mut Vec<Unseen>) -> Vec<usize> {
        let places: Vec<_> = labels.distinct.iter().map(|text| self.places.get(text)).collect();
        let place = |(row, &code): (usize, &usize)| {
            places[code].copied().unwrap_or_else(|| {
                let value = labels.distinct[code].clone();
                unseen.push(Unseen { row, column: column.to_owned(), value });
                usize::MAX
            })
        };
        labels.codes.iter().enumerate().map(place).collect()
    }
}

#[derive(Clone, Debug)]
pub(super) enum Encoding {
    /// The number or its `fill`, and then an indicator of a gap if training had any.
    Number { fill: f64, has_gaps: bool },
    /// An indicator for every level, so that none is special. An unseen level gets the `shares`.
    Category { levels: Levels, shares: Vec<f64> },
    /// No feature, but the rows' levels.
    Factor { levels: Levels },
}

impl Encoding {
    fn learn(name: &str, cells: &ColumnCells, weight: impl Fn(usize) -> f64) -> Result<Self> {
        Ok(match cells {
            ColumnCells::Numbers(values) => {
                let counted = || (0..values.len()).filter(|&i| weight(i) > 0.0);
                let seen = counted().filter(|&i| !values[i].is_nan());
                let (seen, weights): (Vec<f64>, Vec<f64>) =
                    seen.map(|i| (values[i], weight(i))).unzip();
                if seen.is_empty() {
                    return Err(problem(name, "every training row has a gap here; leave it out"));
                }
                let (fill, _) = Columns::of_one((&seen).into(), Some((&weights).into()), true);
                Self::Number { fill, has_gaps: seen.len() < counted().count() }
            }
            ColumnCells::Category(labels) => {
                let (levels, totals) = Levels::learn(labels, weight);
                let count = levels.texts.iter().filter(|text| !text.is_empty()).count();
                if count > MOST_LEVELS {
                    let advice = "make it the second factor, or leave it out";
                    let text =
                        format!("has {count} levels, past the limit of {MOST_LEVELS}; {advice}");
                    return Err(problem(name, text));
                }
                let total: f64 = totals.iter().sum();
                Self::Category { levels, shares: totals.iter().map(|part| part / total).collect() }
            }
            ColumnCells::Factor(labels) => Self::Factor { levels: Levels::learn(labels, weight).0 },
        })
    }

    fn width(&self) -> usize {
        match self {
            Self::Number { has_gaps, .. } => 1 + usize::from(*has_gaps),
            Self::Category { shares, .. } => shares.len(),
            Self::Factor { .. } => 0,
        }
    }

    fn write(
        &self,
        (name, cells): (&str, &ColumnCells),
        mut out: ArrayViewMut2<'_, f64>,
        encoded: &mut Encoded,
    ) -> Result<()> {
        match (self, cells) {
            (&Self::Number { fill, has_gaps }, ColumnCells::Numbers(values)) => {
                for (row, value) in values.iter().enumerate() {
                    out[(row, 0)] = if value.is_nan() { fill } else { *value };
                    if has_gaps {
                        out[(row, 1)] = f64::from(value.is_nan());
                    } else if value.is_nan() {
                        let (column, value) = (name.to_owned(), String::new());
                        encoded.unseen.push(Unseen { row, column, value });
                    }
                }
            }
            (Self::Number { .. }, _) => {
                return Err(problem(name, "held numbers in training; give it with `number`"));
            }
            (_, ColumnCells::Numbers(_)) => {
                return Err(problem(
                    name,
                    "held levels in training; give it with `category` or `factor`",
                ));
            }
            (
                Self::Category { levels, shares },
                ColumnCells::Category(labels) | ColumnCells::Factor(labels),
            ) => {
                let places = levels.find(name, labels, &mut encoded.unseen);
                for (mut out, place) in out.rows_mut().into_iter().zip(places) {
                    match out.get_mut(place) {
                        Some(indicator) => *indicator = 1.0,
                        None => out.assign(&ndarray::aview1(shares)),
                    }
                }
            }
            (
                Self::Factor { levels },
                ColumnCells::Category(labels) | ColumnCells::Factor(labels),
            ) => {
                encoded.rows.roles.levels = Some(levels.find(name, labels, &mut encoded.unseen));
            }
        }
        Ok(())
    }
}

/// The features that one column became.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub features: Range<usize>,
    pub is_category: bool,
}

/// What training learned of a [`Table`]'s columns: their names, levels and fill values. It encodes
/// later tables by name, whatever the order of their columns, and clones cheaply.
///
/// - A missing number gets its column's training mean, and an indicator that has its own effect.
/// - A category becomes an indicator for each level. A missing level is one more.
/// - A level that training did not have gets the average effect, and a wider interval.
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
pub struct Schema(pub(super) Arc<[(String, Encoding)]>);

impl Schema {
    /// Learns from the rows that have weight.
    pub(crate) fn learn(table: &Table) -> Result<Self> {
        let rows = table.checked()?;
        let weights = rows.weights.unwrap_or_else(|| Array1::ones(rows.x.nrows()));
        let counted = weights.iter().filter(|&&weight| weight > 0.0).count();
        crate::error::ensure::at_least("rows of positive weight", 1, counted)?;
        let learn = |(name, cells): &(String, ColumnCells)| {
            Ok((name.clone(), Encoding::learn(name, cells, |i| weights[i])?))
        };
        Self::of(table.columns.iter().map(learn).collect::<Result<_>>()?)
    }

    pub(super) fn of(columns: Vec<(String, Encoding)>) -> Result<Self> {
        let mut factors =
            columns.iter().filter(|column| matches!(column.1, Encoding::Factor { .. }));
        if let Some((name, _)) = factors.nth(1) {
            return Err(problem(name, "a table has one second factor at most"));
        }
        let (schema, mut names) = (Self(columns.into()), HashSet::new());
        match schema.names().into_iter().find(|name| !names.insert(name.clone())) {
            Some(name) => Err(problem(&name, "two features would have this name")),
            None => Ok(schema),
        }
    }

    /// The number of features that a row becomes.
    pub fn dimension(&self) -> usize {
        self.0.iter().map(|column| column.1.width()).sum()
    }

    /// The features' names, in order: `column` for a number, and `column=level` for an indicator.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (name, encoding) in self.0.iter() {
            let level =
                |text: &str| format!("{name}={}", if text.is_empty() { MISSING } else { text });
            match encoding {
                Encoding::Number { has_gaps, .. } => {
                    names.extend([name.clone()].into_iter().chain(has_gaps.then(|| level(""))));
                }
                Encoding::Category { levels, .. } => {
                    names.extend(levels.texts.iter().map(|text| level(text)));
                }
                Encoding::Factor { .. } => {}
            }
        }
        names
    }

    /// The table's rows as numbers. Columns that training did not have are left out.
    ///
    /// # Errors
    /// [`Error::Column`](crate::Error::Column) if a column is missing, repeated, of the other kind
    /// or of another length, or holds an infinity. As [`Batch`](crate::geometry::Batch) for a bad
    /// weight, exposure, number of trials or time.
    pub fn encode(&self, table: &Table) -> Result<Encoded> {
        let mut encoded = Encoded { rows: table.checked()?, unseen: Vec::new() };
        let mut x = Array2::zeros((encoded.rows.x.nrows(), self.dimension()));
        let given: HashMap<&String, &ColumnCells> =
            table.columns.iter().map(|(name, cells)| (name, cells)).collect();
        for ((name, encoding), span) in self.0.iter().zip(self.spans()) {
            let cells = given.get(name).ok_or_else(|| problem(name, "the table lacks it"))?;
            encoding.write((name, cells), x.slice_mut(s![.., span.features]), &mut encoded)?;
        }
        encoded.rows.x = x;
        Ok(encoded)
    }

    pub(crate) fn spans(&self) -> impl Iterator<Item = Span> {
        self.0.iter().scan(0, |end, (_, encoding)| {
            let start = std::mem::replace(end, *end + encoding.width());
            let is_category = matches!(encoding, Encoding::Category { .. });
            Some(Span { features: start..*end, is_category })
        })
    }

    /// The features that are 0 or 1 by construction.
    pub(crate) fn indicators(&self) -> impl Iterator<Item = usize> {
        self.spans().flat_map(|span| span.features.skip(usize::from(!span.is_category)))
    }

    /// The features that the column of this name became.
    ///
    /// # Errors
    /// If there is no such column.
    pub fn features_of(&self, column: &str) -> Result<Range<usize>> {
        let found = self.0.iter().zip(self.spans()).find(|((name, _), _)| name == column);
        found.map(|(_, span)| span.features).ok_or_else(|| problem(column, "the table lacks it"))
    }

    /// The second factor's name, and its levels in the order of their numbers.
    pub fn factor(&self) -> Option<(&str, &[String])> {
        self.0.iter().find_map(|(name, encoding)| match encoding {
            Encoding::Factor { levels } => Some((&name[..], &levels.texts[..])),
            _ => None,
        })
    }
}

//! How one named column becomes features or levels.

use ndarray::{ArrayViewMut2, aview1};

use super::columns::{ColumnCells, Labels, problem};
use super::encoded::{Encoded, Unseen};
use super::levels::Levels;
use crate::centering::Columns;
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Usage {
    /// An indicator for every level, so that none is special.
    Indicators,
    /// A category with too many levels for that, which is a grouping.
    Crowded,
    /// A grouping by the user's wish.
    Factor,
}

#[derive(Clone, Debug)]
pub(super) enum Encoding {
    /// The number or its `fill`, and then an indicator of a gap if training had any. `seen` and
    /// `missing` are the weights of the training rows with and without a number.
    Number {
        fill: f64,
        seen: f64,
        missing: f64,
    },
    Texts {
        levels: Levels,
        usage: Usage,
    },
}

impl Encoding {
    pub(super) fn learn(cells: &ColumnCells, weights: &[f64]) -> Self {
        let texts = |labels: &Labels, usage| {
            let mut totals = vec![0.0; labels.distinct.len()];
            labels.codes.iter().zip(weights).for_each(|(&code, weight)| totals[code] += weight);
            let levels = Levels::of(labels.distinct.iter().map(String::as_str).zip(totals));
            Self::Texts { levels, usage }
        };
        match cells {
            ColumnCells::Numbers(values) => {
                let each = || values.iter().copied().zip(weights.iter().copied());
                let (seen, weights): (Vec<f64>, Vec<f64>) =
                    each().filter(|(value, weight)| !value.is_nan() && *weight > 0.0).unzip();
                let fill = match seen.is_empty() {
                    true => 0.0,
                    false => Columns::of_one(aview1(&seen), Some(aview1(&weights)), true).0,
                };
                let gaps = each().filter(|(value, _)| value.is_nan());
                let missing = gaps.fold(0.0, |sum, (_, weight)| sum + weight);
                Self::Number { fill, seen: weights.iter().sum(), missing }
            }
            ColumnCells::Category(labels) => texts(labels, Usage::Indicators),
            ColumnCells::Factor(labels) => texts(labels, Usage::Factor),
        }
    }

    /// That of both sets of rows. A column of gaps alone may have been taken for either kind.
    pub(super) fn merged(&self, other: &Self, name: &str) -> Result<Self> {
        Ok(match (self, other) {
            (
                &Self::Number { fill, seen, missing },
                &Self::Number { fill: theirs, seen: more, missing: more_missing },
            ) => Self::Number {
                fill: if more > 0.0 {
                    fill + (theirs - fill) * (more / (seen + more))
                } else {
                    fill
                },
                seen: seen + more,
                missing: missing + more_missing,
            },
            (Self::Texts { levels, usage }, Self::Texts { levels: more, usage: theirs }) => {
                Self::Texts {
                    levels: Levels::of(levels.weighted().chain(more.weighted())),
                    usage: if *theirs == Usage::Factor { Usage::Factor } else { *usage },
                }
            }
            (Self::Texts { levels, usage }, &Self::Number { seen: 0.0, missing, .. })
            | (&Self::Number { seen: 0.0, missing, .. }, Self::Texts { levels, usage }) => {
                let levels = Levels::of(levels.weighted().chain([("", missing)]));
                Self::Texts { levels, usage: *usage }
            }
            _ => return Err(problem(name, "holds numbers in some rows, and texts in others")),
        })
    }

    pub(super) fn width(&self) -> usize {
        match self {
            Self::Number { missing, .. } => 1 + usize::from(*missing > 0.0),
            Self::Texts { levels, usage: Usage::Indicators } => levels.texts.len(),
            Self::Texts { .. } => 0,
        }
    }

    pub(super) fn grouping(&self) -> Option<&Levels> {
        match self {
            Self::Texts { levels, usage: Usage::Crowded | Usage::Factor } => Some(levels),
            _ => None,
        }
    }

    /// Writes the column's features, which begin at number `first`, or its levels of `grouping`.
    pub(super) fn write(
        &self,
        (name, cells): (&str, &ColumnCells),
        (first, grouping): (usize, usize),
        mut out: ArrayViewMut2<'_, f64>,
        Encoded { rows, unseen }: &mut Encoded,
    ) -> Result<()> {
        let (roles, count) = (&mut rows.roles, out.nrows());
        let mut lacks = |row: usize| {
            roles.gaps.get_or_insert_with(|| vec![Vec::new(); count])[row].push(first);
        };
        let mut is_new = |row: usize, value: &str| {
            unseen.push(Unseen { row, column: name.to_owned(), value: value.to_owned() });
        };
        let (levels, labels) = match (self, cells) {
            (&Self::Number { fill, missing, .. }, ColumnCells::Numbers(values)) => {
                for (row, value) in values.iter().enumerate() {
                    out[(row, 0)] = if value.is_nan() { fill } else { *value };
                    if value.is_nan() {
                        lacks(row);
                        if missing > 0.0 { out[(row, 1)] = 1.0 } else { is_new(row, "") }
                    }
                }
                return Ok(());
            }
            (Self::Number { .. }, _) => {
                return Err(problem(name, "held numbers in training; give it with `number`"));
            }
            (Self::Texts { levels, .. }, cells) => {
                (levels, cells.labels_for(name, levels.are_numbers())?)
            }
        };
        let places: Vec<_> = labels.distinct.iter().map(|text| levels.place(text)).collect();
        let codes = || labels.codes.iter().copied().enumerate();
        for (row, code) in codes().filter(|&(_, code)| places[code].is_none()) {
            is_new(row, &labels.distinct[code]);
        }
        if self.grouping().is_some() {
            let keys: Vec<_> = labels.distinct.iter().map(|text| levels.key(text)).collect();
            let (all, groupings) = roles.levels.as_mut().expect("made for every grouping");
            codes().for_each(|(row, code)| all[row * *groupings + grouping] = keys[code]);
            return Ok(());
        }
        let shares = levels.shares();
        for (row, code) in codes() {
            match places[code] {
                Some(place) => out[(row, place)] = 1.0,
                None => out.row_mut(row).assign(&aview1(&shares)),
            }
            if places[code].is_none() || labels.distinct[code].is_empty() {
                lacks(row);
            }
        }
        Ok(())
    }
}

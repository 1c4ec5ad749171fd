//! The stored forms of a schema.

use serde::{Deserialize, Serialize};

use super::encoding::{Encoding, Usage};
use super::levels::Levels;
use super::schema::Schema;
use crate::error::{Result, ensure};
use crate::saved::{Migrate, Real, Stored, Vector, require, serde_via_stored, stored_forms};

stored_forms! {
    enum EncodingV1 {
        Number { fill: Real, has_gaps: bool },
        Category { levels: Vec<String>, shares: Vector },
        Factor { levels: Vec<String> },
    }

    pub(crate) struct SchemaV1 { columns: Vec<(String, EncodingV1)> }

    enum UsageV2 { Indicators, Crowded, Factor }

    enum EncodingV2 {
        Number { fill: Real, seen: Real, missing: Real },
        Texts { levels: Vec<String>, totals: Vector, usage: UsageV2 },
    }

    pub(crate) struct SchemaV2 { columns: Vec<(String, EncodingV2)>, time: Option<String>, rows: u64 }
}

serde_via_stored!(Schema after [SchemaV1]);

/// Version 1 kept no counts, so it weighs as one row in a merge.
impl Migrate<SchemaV2> for SchemaV1 {
    fn migrate(self) -> Result<SchemaV2> {
        let migrate = |stored: EncodingV1| match stored {
            EncodingV1::Number { fill, has_gaps } => {
                let missing = Real(if has_gaps { f64::EPSILON } else { 0.0 });
                EncodingV2::Number { fill, seen: Real(1.0), missing }
            }
            EncodingV1::Category { levels, shares } => {
                EncodingV2::Texts { levels, totals: shares, usage: UsageV2::Indicators }
            }
            EncodingV1::Factor { levels } => {
                let totals = Vector::of(&vec![(levels.len() as f64).recip(); levels.len()]);
                EncodingV2::Texts { levels, totals, usage: UsageV2::Factor }
            }
        };
        let columns = self.columns.into_iter().map(|(name, stored)| (name, migrate(stored)));
        Ok(SchemaV2 { columns: columns.collect(), time: None, rows: 1 })
    }
}

impl Stored for Schema {
    const NAME: &'static str = "Schema";
    type Form = SchemaV2;

    fn store(&self) -> SchemaV2 {
        let store = |encoding: &Encoding| match encoding {
            &Encoding::Number { fill, seen, missing } => {
                EncodingV2::Number { fill: Real(fill), seen: Real(seen), missing: Real(missing) }
            }
            Encoding::Texts { levels, usage } => EncodingV2::Texts {
                levels: levels.texts.clone(),
                totals: Vector::of(&levels.totals),
                usage: match usage {
                    Usage::Indicators => UsageV2::Indicators,
                    Usage::Crowded => UsageV2::Crowded,
                    Usage::Factor => UsageV2::Factor,
                },
            },
        };
        let columns = self.columns.iter().map(|column| (column.0.clone(), store(&column.1)));
        SchemaV2 { columns: columns.collect(), time: self.time.clone(), rows: self.rows }
    }

    fn restore(stored: SchemaV2) -> Result<Self> {
        let restore = |(name, stored): (String, EncodingV2)| {
            let encoding = match stored {
                EncodingV2::Number { fill, seen, missing } => {
                    ensure::bounded("a fill value", fill.0)?;
                    let (seen, missing) = (seen.non_negative()?, missing.non_negative()?);
                    Encoding::Number { fill: fill.0, seen, missing }
                }
                EncodingV2::Texts { levels, totals, usage } => {
                    let totals = totals.non_negative(levels.len())?;
                    require(totals.iter().all(|&total| total > 0.0), "levels that have weight")?;
                    let levels = Levels::new(levels, totals);
                    require(levels.are_distinct(), "distinct levels")?;
                    let usage = match usage {
                        UsageV2::Indicators => Usage::Indicators,
                        UsageV2::Crowded => Usage::Crowded,
                        UsageV2::Factor => Usage::Factor,
                    };
                    Encoding::Texts { levels, usage }
                }
            };
            Ok((name, encoding))
        };
        let columns = stored.columns.into_iter().map(restore).collect::<Result<_>>()?;
        Self::of(columns, stored.time, stored.rows)
    }
}

//! The stored form of a schema.

use serde::{Deserialize, Serialize};

use super::schema::{Encoding, Levels, Schema};
use crate::error::{Result, ensure};
use crate::saved::{Real, Stored, Vector, require, serde_via_stored, stored_forms};

stored_forms! {
    enum EncodingV1 {
        Number { fill: Real, has_gaps: bool },
        Category { levels: Vec<String>, shares: Vector },
        Factor { levels: Vec<String> },
    }

    pub(crate) struct SchemaV1 { columns: Vec<(String, EncodingV1)> }
}

serde_via_stored!(Schema);

fn levels(texts: Vec<String>) -> Result<Levels> {
    let levels = Levels::new(texts);
    require(levels.are_distinct(), "distinct levels").map(|()| levels)
}

impl Stored for Schema {
    const NAME: &'static str = "Schema";
    type Form = SchemaV1;

    fn store(&self) -> SchemaV1 {
        let store = |encoding: &Encoding| match encoding {
            &Encoding::Number { fill, has_gaps } => {
                EncodingV1::Number { fill: Real(fill), has_gaps }
            }
            Encoding::Category { levels, shares } => {
                EncodingV1::Category { levels: levels.texts.clone(), shares: Vector::of(shares) }
            }
            Encoding::Factor { levels } => EncodingV1::Factor { levels: levels.texts.clone() },
        };
        SchemaV1 {
            columns: self.0.iter().map(|column| (column.0.clone(), store(&column.1))).collect(),
        }
    }

    fn restore(stored: SchemaV1) -> Result<Self> {
        let restore = |(name, stored): (String, EncodingV1)| {
            let encoding = match stored {
                EncodingV1::Number { fill, has_gaps } => {
                    ensure::bounded("a fill value", fill.0)?;
                    Encoding::Number { fill: fill.0, has_gaps }
                }
                EncodingV1::Category { levels: texts, shares } => Encoding::Category {
                    shares: shares.distribution(texts.len())?,
                    levels: levels(texts)?,
                },
                EncodingV1::Factor { levels: texts } => Encoding::Factor { levels: levels(texts)? },
            };
            Ok((name, encoding))
        };
        Self::of(stored.columns.into_iter().map(restore).collect::<Result<_>>()?)
    }
}

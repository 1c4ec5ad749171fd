//! Checks across workers.

use crate::data::{Schema, Tasks};
use crate::error::{Error, Result};
pub(crate) use crate::shards::Peers;
pub use crate::shards::Shards;

impl Peers<'_> {
    /// Refuses features that mean one thing here and another elsewhere, as they may when each
    /// worker learns a schema from its own rows alone.
    pub(crate) fn check_features(self, tasks: &Tasks) -> Result<()> {
        const DIFFERENT: Error = Error::Unsupported {
            what: "the workers' features differ in number, names, levels or fill values",
            alternative: "encode all rows by one `Schema`",
        };
        if !self.exist() {
            return Ok(());
        }
        let names = tasks.schema().map_or(String::new(), |schema| schema.names().join("\n"));
        let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let own = f64::from(names.bytes().fold(tasks.dimension() as u32, mix));
        let [workers, sum] = self.totals([1.0, own])?;
        if sum != workers * own {
            return Err(DIFFERENT);
        }
        let spans = tasks.schema().into_iter().flat_map(Schema::spans);
        for span in spans.filter(|span| !span.is_category && span.features.len() == 2) {
            let (j, all) = (span.features.start, tasks.pooled());
            let fill = (0..all.rows()).map(|i| all.row(i)).find(|x| x[j + 1] > 0.0).map(|x| x[j]);
            let [count, sum, size] =
                self.totals([f64::from(fill.is_some()), fill.unwrap_or(0.0), tasks.extents()[j]])?;
            if fill.is_some_and(|fill| (fill - sum / count).abs() > 1e-12 * size) {
                return Err(DIFFERENT);
            }
        }
        Ok(())
    }
}

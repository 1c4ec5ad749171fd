//! The stored forms of one task's rows, and of its posterior.

use serde::{Deserialize, Serialize};

use super::levels::{MessageV3, halves, restore_messages, store_messages, whole};
use super::prior::stretch;
use crate::error::Result;
use crate::estimators::random_effects::forecast::adapted::Adapted;
use crate::estimators::random_effects::forecast::history::{History, Trained};
use crate::estimators::random_effects::forecast::population::Population;
use crate::estimators::random_effects::forecast::posterior::Posterior;
use crate::estimators::random_effects::own::block::Block;
use crate::estimators::random_effects::prior::Prior;
use crate::estimators::random_effects::rows::{Marginal, Mark, Site, TaskRows};
use crate::saved::{self, Matrix, Real, require, stored_forms};

stored_forms! {
    /// A row of `sites` is a target and a weight.
    pub struct TrainedV3 { sites: Matrix, scale: Real, stretch: [Real; 3] }

    pub struct HistoryV3 {
        pub block: Matrix,
        pub count: usize,
        pub features: Matrix,
        /// A row is a target, a weight, a size, a time, and the mean and variance of what is apart.
        pub marks: Matrix,
        pub keys: Vec<[u32; 2]>,
        pub gaps: Vec<Vec<usize>>,
        pub trained: Option<TrainedV3>,
        pub told: Vec<MessageV3>,
    }

    pub struct PosteriorV3 { pub(super) prior: Prior, pub(super) history: HistoryV3 }
}

impl HistoryV3 {
    pub fn of(History { block, kept, trained, told }: &History) -> Self {
        let mark =
            |of: &Mark| [of.target, of.weight, of.size, of.time, of.apart.mean, of.apart.variance];
        let trained = trained.as_ref().map(|of| TrainedV3 {
            sites: Matrix::of_rows(
                &Vec::from_iter(of.sites.iter().flat_map(|site| [site.target, site.weight])),
                2,
            ),
            scale: Real(of.scale),
            stretch: of.stretch.map(Real),
        });
        Self {
            block: Matrix::of(&block.rows),
            count: block.count,
            features: Matrix::of(&kept.features),
            marks: Matrix::of_rows(&Vec::from_iter(kept.marks.iter().flat_map(mark)), 6),
            keys: kept.keys.iter().copied().map(halves).collect(),
            gaps: kept.gaps.clone(),
            trained,
            told: store_messages(told),
        }
    }

    pub fn restore(self, population: &Population) -> Result<History> {
        let (design, family, n) =
            (&population.design, population.family.family(), self.features.rows);
        let width = design.own() + design.shared() + 1;
        saved::count(self.count as u64)?;
        require(
            self.block.rows <= self.count.min(width),
            "no more rows of a task than its count implies",
        )?;
        require(
            self.count == 0 || (population.family.is_exact() && population.path.is_none()),
            "the rows that this model keeps of a task",
        )?;
        let has_keys = n.checked_mul(design.groupings) == Some(self.keys.len());
        require(
            self.marks.rows == n && has_keys && self.gaps.len() <= n,
            "a mark and levels for each row",
        )?;
        let mark = |&[target, weight, size, time, mean, variance]: &[f64; 6]| {
            require(
                weight > 0.0 && family.allows(target, size),
                "rows of positive weight, with targets that suit the family",
            )?;
            Ok(Mark { target, weight, size, time, apart: Marginal { mean, variance } })
        };
        let trained = |of: TrainedV3| {
            let sites = of.sites.into_rows(2)?;
            let sites = Vec::from_iter(
                sites.chunks_exact(2).map(|site| Site { target: site[0], weight: site[1] }),
            );
            require(sites.len() <= n && of.scale.0 > 0.0, "a site for each training row")?;
            Ok(Trained { sites, scale: of.scale.0, stretch: stretch(of.stretch)? })
        };
        Ok(History {
            block: Block { rows: self.block.with_columns(width)?, count: self.count },
            kept: TaskRows {
                features: self.features.with_columns(design.scaling.linear() + 1)?,
                marks: self
                    .marks
                    .into_rows(6)?
                    .as_chunks()
                    .0
                    .iter()
                    .map(mark)
                    .collect::<Result<_>>()?,
                keys: self.keys.into_iter().map(whole).collect(),
                gaps: self.gaps,
            },
            trained: self.trained.map(trained).transpose()?,
            told: restore_messages(
                self.told,
                population.levels.as_ref().map_or(&[], |levels| &levels.groupings),
            )?,
        })
    }
}

impl PosteriorV3 {
    pub(in crate::estimators) fn of(Adapted { population, posterior }: &Adapted) -> Self {
        Self {
            prior: Prior { population: population.clone() },
            history: HistoryV3::of(&posterior.history),
        }
    }

    pub(in crate::estimators) fn restore(self) -> Result<Adapted> {
        let posterior = Posterior::new(self.history.restore(&self.prior.population)?);
        Ok(Adapted { population: self.prior.population, posterior })
    }
}

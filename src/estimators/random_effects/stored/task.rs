//! The stored forms of one task's rows, and of its posterior.

use serde::{Deserialize, Serialize};

use crate::data::{Family, is_count};
use crate::error::Result;
use crate::estimators::random_effects::data::block::Block;
use crate::estimators::random_effects::data::task_rows::{Mark, TaskRows};
use crate::estimators::random_effects::predict::history::History;
use crate::estimators::random_effects::predict::posterior::Posterior;
use crate::estimators::random_effects::prior::Prior;
use crate::saved::{self, Matrix, Real, require, stored_forms};

stored_forms! {
    pub(super) struct BlockV1 { rows: Matrix, pub count: usize }

    pub struct PosteriorV1 { prior: Prior, block: BlockV1 }

    /// An unseen level has no number.
    struct MarkV2 { target: Real, weight: Real, size: Real, time: Real, level: Option<u32> }

    struct KeptV2 { features: Matrix, marks: Vec<MarkV2> }

    pub(super) struct HistoryV2 { block: BlockV1, kept: Option<KeptV2> }

    pub struct PosteriorV2 { prior: Prior, history: HistoryV2 }
}

impl From<BlockV1> for HistoryV2 {
    fn from(block: BlockV1) -> Self {
        Self { block, kept: None }
    }
}

impl From<PosteriorV1> for PosteriorV2 {
    fn from(PosteriorV1 { prior, block }: PosteriorV1) -> Self {
        Self { prior, history: block.into() }
    }
}

impl MarkV2 {
    fn of(mark: &Mark) -> Self {
        let [target, weight, size, time] =
            [mark.target, mark.weight, mark.size, mark.time].map(Real);
        Self { target, weight, size, time, level: mark.level.try_into().ok() }
    }

    fn restore(self, family: Family) -> Result<Mark> {
        let [target, weight, size, time] = [self.target.0, self.weight.0, self.size.0, self.time.0];
        let suits = match family {
            Family::Binary => is_count(target) && is_count(size) && target <= size,
            Family::Count => is_count(target) && size > 0.0,
            _ => true,
        };
        require(
            weight > 0.0 && suits,
            "rows of positive weight, with targets that suit the family",
        )?;
        Ok(Mark {
            target,
            weight,
            size,
            time,
            level: self.level.map_or(usize::MAX, |level| level as usize),
        })
    }
}

impl HistoryV2 {
    pub(super) fn of(History { block, kept, .. }: &History) -> Self {
        Self {
            block: BlockV1 { rows: Matrix::of(&block.rows), count: block.count },
            kept: (kept.len() > 0).then(|| KeptV2 {
                features: Matrix::of(&kept.features),
                marks: kept.marks.iter().map(MarkV2::of).collect(),
            }),
        }
    }

    pub(super) fn restore(self, prior: &Prior) -> Result<Posterior> {
        let (population, BlockV1 { rows, count }) = (&prior.population, self.block);
        let (width, mut history) =
            (population.scaling.coefficients() + 1, History::empty(population));
        saved::count(count as u64)?;
        require(rows.rows == count.min(width), "as many rows of a task as its count implies")?;
        if let Some(KeptV2 { features, marks }) = self.kept {
            require(features.rows == marks.len(), "a mark for each row")?;
            let marks = marks.into_iter().map(|mark| mark.restore(population.response.family));
            history.extend(
                population,
                TaskRows {
                    features: features.with_columns(width)?,
                    marks: marks.collect::<Result<_>>()?,
                },
            );
        }
        let expected = match population.drift {
            _ if population.response.has_sites() => count == 0,
            Some(_) => count == history.kept.len(),
            None => history.len() == 0,
        };
        require(expected, "the rows that this model keeps of a task")?;
        history.block = Block { rows: rows.with_columns(width)?, count };
        Ok(Posterior::new(population, history))
    }
}

impl PosteriorV2 {
    pub(in crate::estimators) fn of(posterior: &Posterior) -> Self {
        Self {
            prior: Prior { population: posterior.population.clone() },
            history: HistoryV2::of(&posterior.history),
        }
    }

    pub(in crate::estimators) fn restore(self) -> Result<Posterior> {
        self.history.restore(&self.prior)
    }
}

//! How released tasks and fits map onto today's.

use super::forms::{FitV1, FitV2, HistoryV2, KeptV2, MarkV2, PosteriorV1, PosteriorV2};
use super::prior::padded;
use crate::data::{NO_LEVEL, Schema};
use crate::error::Result;
use crate::estimators::random_effects::forecast::levels::Messages;
use crate::estimators::random_effects::prior::Prior;
use crate::estimators::random_effects::stored::fit::FitV3;
use crate::estimators::random_effects::stored::levels::halves;
use crate::estimators::random_effects::stored::task::{HistoryV3, PosteriorV3};
use crate::saved::{Matrix, Migrate, Real, require};

impl HistoryV2 {
    /// A kept row took its level's effect as known, and that effect's error as noise. So it becomes a row
    /// without a level, which has both apart, less what every such row gets.
    fn migrate(self, prior: &Prior) -> Result<HistoryV3> {
        let (population, p) = (&prior.population, prior.population.design.own());
        let KeptV2 { features, marks } = self
            .kept
            .unwrap_or(KeptV2 { features: Matrix::of_rows(&[], p + 1), marks: Vec::new() });
        let apart = |level: Option<u32>| {
            let Some((levels, key)) = population
                .levels
                .as_ref()
                .map(|levels| (levels, level.map_or(NO_LEVEL, u64::from)))
            else {
                return [0.0; 2];
            };
            let is_blank = population
                .design
                .schema
                .iter()
                .flat_map(Schema::groupings)
                .any(|of| of.1.len() as u64 == key);
            let ((mean, covariance), sd) = (
                levels.posterior((0, key), &Messages::new()),
                levels.groupings.first().map_or(0.0, |of| of.root.sum()),
            );
            [
                sd * mean.sum() - if is_blank { 0.0 } else { population.coefficients.sum() },
                sd * sd * (covariance.sum() - 1.0),
            ]
        };
        let mark = |of: &MarkV2| {
            [of.target.0, of.weight.0, of.size.0, of.time.0].into_iter().chain(apart(of.level))
        };
        let is_sound = population.levels.as_ref().is_none_or(|levels| !levels.groupings.is_empty());
        require(
            is_sound && self.block.rows.rows == self.block.count.min(p + 1),
            "as many rows of a task as its count implies",
        )?;
        // A drifting task was kept twice, as its rows and compressed.
        let (block, count) = match population.path {
            Some(_) => (ndarray::Array2::zeros((0, p + 1)), 0),
            None => (self.block.rows.with_columns(p + 1)?, self.block.count),
        };
        Ok(HistoryV3 {
            block: Matrix::of(&padded(&block, p, population.design.shared())),
            count,
            features,
            marks: Matrix::of_rows(&Vec::from_iter(marks.iter().flat_map(mark)), 6),
            keys: vec![halves(NO_LEVEL); marks.len() * population.design.groupings],
            gaps: Vec::new(),
            trained: None,
            told: Vec::new(),
        })
    }
}

impl Migrate<PosteriorV3> for PosteriorV1 {
    fn migrate(self) -> Result<PosteriorV3> {
        PosteriorV2 { prior: self.prior, history: HistoryV2 { block: self.block, kept: None } }
            .migrate()
    }
}

impl Migrate<PosteriorV3> for PosteriorV2 {
    fn migrate(self) -> Result<PosteriorV3> {
        Ok(PosteriorV3 { history: self.history.migrate(&self.prior)?, prior: self.prior })
    }
}

impl Migrate<FitV3> for FitV1 {
    fn migrate(self) -> Result<FitV3> {
        /// Version 1 had this one floor, in standard units.
        const FLOOR: f64 = 1e-10;
        let Self { prior, rank, spread, noise_is_held, report, candidates, ids, blocks } = self;
        let counts = || blocks.iter().map(|block| block.count);
        FitV2 {
            training_tasks: blocks.len(),
            training_rows: counts().fold(0, usize::saturating_add),
            noise_at_floor: noise_is_held || prior.population.parameters.noise <= 1.001 * FLOOR,
            noise_is_confounded: prior.has_intercept() && counts().all(|count| count == 1),
            penalty: [Real(0.0); 3],
            calibration: [Real(1.0); 2],
            tasks: blocks.into_iter().map(|block| HistoryV2 { block, kept: None }).collect(),
            prior,
            rank,
            spread,
            noise_is_held,
            report,
            candidates,
            ids,
        }
        .migrate()
    }
}

impl Migrate<FitV3> for FitV2 {
    fn migrate(self) -> Result<FitV3> {
        Ok(FitV3 {
            tasks: self
                .tasks
                .into_iter()
                .map(|task| task.migrate(&self.prior))
                .collect::<Result<_>>()?,
            prior: self.prior,
            rank: self.rank,
            spread: self.spread,
            noise_is_held: self.noise_is_held,
            penalty: self.penalty,
            calibration: self.calibration,
            report: self.report,
            candidates: self.candidates,
            training_tasks: self.training_tasks,
            training_rows: self.training_rows,
            noise_at_floor: self.noise_at_floor,
            noise_is_confounded: self.noise_is_confounded,
            is_restricted: false,
            counts: None,
            ids: self.ids,
        })
    }
}

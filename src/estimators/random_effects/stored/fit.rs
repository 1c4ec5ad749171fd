//! The stored form of a fit.

use serde::{Deserialize, Serialize};

use super::task::HistoryV3;
use crate::error::Result;
use crate::estimators::random_effects::fit::RandomEffectsFit;
use crate::estimators::random_effects::forecast::served::Served;
use crate::estimators::random_effects::own::parameters::{Calibration, Penalty, Shape, Spread};
use crate::estimators::random_effects::prior::Prior;
use crate::estimators::random_effects::search::selection::Candidate;
use crate::estimators::random_effects::summary::Notes;
use crate::estimators::stored::{TaskIdV1, restore_ids, store_ids};
use crate::saved::{Real, ReportV1, Stored, require, stored_forms};

stored_forms! {
    pub enum SpreadV1 { None, Isotropic, Diagonal }

    pub struct CandidateV1 { rank: usize, spread: SpreadV1, relative_log_likelihood: Real }

    pub(crate) struct FitV3 {
        pub(super) prior: Prior,
        pub(super) rank: usize,
        pub(super) spread: SpreadV1,
        pub(super) noise_is_held: bool,
        /// On the slopes' mean, on their part of L, and on everything.
        pub(super) penalty: [Real; 3],
        /// On L, and on the noise.
        pub(super) calibration: [Real; 2],
        pub(super) report: ReportV1,
        pub(super) candidates: Vec<CandidateV1>,
        pub(super) training_tasks: usize,
        pub(super) training_rows: usize,
        pub(super) noise_at_floor: bool,
        pub(super) noise_is_confounded: bool,
        pub(super) is_restricted: bool,
        pub(super) counts: Option<[usize; 2]>,
        pub(super) ids: Vec<TaskIdV1>,
        pub(super) tasks: Vec<HistoryV3>,
    }
}

impl SpreadV1 {
    fn of(spread: Spread) -> Self {
        match spread {
            Spread::None => Self::None,
            Spread::Isotropic => Self::Isotropic,
            Spread::Diagonal => Self::Diagonal,
        }
    }

    fn restore(self) -> Spread {
        match self {
            Self::None => Spread::None,
            Self::Isotropic => Spread::Isotropic,
            Self::Diagonal => Spread::Diagonal,
        }
    }
}

impl Stored for RandomEffectsFit {
    const NAME: &'static str = "RandomEffectsFit";
    type Form = FitV3;

    fn store(&self) -> FitV3 {
        let candidate = |candidate: &Candidate| CandidateV1 {
            rank: candidate.rank,
            spread: SpreadV1::of(candidate.spread),
            relative_log_likelihood: Real(candidate.relative_log_likelihood),
        };
        let Penalty { mean, factor, weak } = self.shape.penalty;
        FitV3 {
            prior: self.prior.clone(),
            rank: self.shape.rank,
            spread: SpreadV1::of(self.shape.spread),
            noise_is_held: self.shape.noise.is_some(),
            penalty: [mean, factor, weak].map(Real),
            calibration: [self.shape.calibration.factor, self.shape.calibration.noise].map(Real),
            report: self.report.into(),
            candidates: self.candidates.iter().map(candidate).collect(),
            training_tasks: self.notes.tasks,
            training_rows: self.notes.rows,
            noise_at_floor: self.notes.noise_at_floor,
            noise_is_confounded: self.notes.noise_is_confounded,
            is_restricted: self.notes.is_restricted,
            counts: self.notes.counts,
            ids: store_ids(&self.served.index),
            tasks: self.served.tasks.iter().map(|task| HistoryV3::of(&task.history)).collect(),
        }
    }

    fn restore(stored: FitV3) -> Result<Self> {
        let (prior, parameters) = (&stored.prior, &stored.prior.population.parameters);
        let (rank, coefficients) = parameters.factor.dim();
        require((rank..=coefficients).contains(&stored.rank), "a rank that fits the factor")?;
        let candidate = |stored: CandidateV1| Candidate {
            rank: stored.rank,
            spread: stored.spread.restore(),
            relative_log_likelihood: stored.relative_log_likelihood.0,
        };
        let [mean, factor, weak] = stored.penalty.map(Real::non_negative);
        let [stretch, inflation] = stored.calibration;
        require(stretch.0 > 0.0 && inflation.0 > 0.0, "positive factors of calibration")?;
        let index = restore_ids(stored.ids, stored.tasks.len())?;
        let tasks = stored
            .tasks
            .into_iter()
            .map(|task| task.restore(&prior.population))
            .collect::<Result<_>>()?;
        Ok(Self {
            shape: Shape {
                rank: stored.rank,
                spread: stored.spread.restore(),
                noise: stored.noise_is_held.then_some(parameters.noise),
                // A refit finds its own.
                noise_unit: 1.0,
                calibration: Calibration { factor: stretch.0, noise: inflation.0 },
                penalty: Penalty { mean: mean?, factor: factor?, weak: weak? },
            },
            report: stored.report.into(),
            candidates: stored.candidates.into_iter().map(candidate).collect(),
            notes: Notes {
                tasks: stored.training_tasks,
                rows: stored.training_rows,
                noise_at_floor: stored.noise_at_floor,
                noise_is_confounded: stored.noise_is_confounded,
                is_restricted: stored.is_restricted,
                counts: stored.counts.filter(|counts| counts.iter().all(|&count| count < 1 << 31)),
            },
            served: Served::new(&prior.population, index, tasks).into(),
            prior: stored.prior,
        })
    }
}

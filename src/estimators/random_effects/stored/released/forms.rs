//! The forms that versions 1 and 2 wrote.

use serde::{Deserialize, Serialize};

use crate::data::Schema;
use crate::estimators::random_effects::prior::Prior;
use crate::estimators::random_effects::stored::fit::{CandidateV1, SpreadV1};
use crate::estimators::stored::TaskIdV1;
use crate::saved::{Matrix, Real, ReportV1, Vector, stored_forms};

stored_forms! {
    pub(crate) struct PriorV1 {
        pub(super) intercept: bool,
        pub(super) x_center: Vector,
        pub(super) x_factor: Vector,
        pub(super) y_center: Real,
        pub(super) y_unit: Real,
        pub(super) weight_unit: Real,
        pub(super) varies: Vec<bool>,
        pub(super) mean: Vector,
        pub(super) factor: Matrix,
        pub(super) spread: Vector,
        pub(super) noise: Real,
        pub(super) guarded: bool,
        pub(super) prior_weights: Vector,
        pub(super) noises: Vector,
        pub(super) noise_weights: Vector,
        pub(super) wide_variance: Real,
    }

    pub(crate) struct PriorV2 {
        pub(super) gaussian: PriorV1,
        pub(super) has_mean: Vec<bool>,
        pub(super) remainders: Vec<(Vector, Real)>,
        pub(super) blurs: Vector,
        pub(super) mean_error: Real,
        pub(super) wide_intercept: Real,
        pub(super) negligible: Real,
        pub(super) family: FamilyV2,
        pub(super) has_sizes: bool,
        pub(super) factor: Option<FactorV2>,
        pub(super) drift: Option<DriftV2>,
        pub(super) uncertainty: Option<UncertaintyV2>,
        pub(super) schema: Option<Schema>,
        pub(super) budget: u64,
    }

    pub(super) enum FamilyV2 {
        Gaussian,
        Binary,
        Count { dispersion: Real, poisson: Real, ceiling: Real },
        Robust { inverse_freedom: Real },
    }

    pub(super) struct FactorV2 {
        pub(super) variance: Real,
        pub(super) seen: Vec<bool>,
        /// These three have an entry for each level that was seen.
        pub(super) means: Vector,
        pub(super) variances: Vector,
        pub(super) own_variances: Vector,
        pub(super) mean_root: Matrix,
    }

    pub(super) struct DriftV2 { pub(super) ratio: Real, pub(super) scale: Real }

    pub(super) struct UncertaintyV2 {
        pub(super) mean_root: Matrix,
        pub(super) estimable: Vec<bool>,
        pub(super) held_back: Vec<bool>,
        pub(super) between: Vector,
        pub(super) freedom: Real,
        pub(super) task_factor: Real,
        pub(super) noise_factor: Real,
    }

    pub(super) struct BlockV1 { pub(super) rows: Matrix, pub(super) count: usize }

    pub struct PosteriorV1 { pub(super) prior: Prior, pub(super) block: BlockV1 }

    /// An unseen level has no number.
    pub(super) struct MarkV2 { pub(super) target: Real, pub(super) weight: Real, pub(super) size: Real, pub(super) time: Real, pub(super) level: Option<u32> }

    pub(super) struct KeptV2 { pub(super) features: Matrix, pub(super) marks: Vec<MarkV2> }

    pub(super) struct HistoryV2 { pub(super) block: BlockV1, pub(super) kept: Option<KeptV2> }

    pub struct PosteriorV2 { pub(super) prior: Prior, pub(super) history: HistoryV2 }

    pub(crate) struct FitV1 {
        pub(super) prior: Prior,
        pub(super) rank: usize,
        pub(super) spread: SpreadV1,
        pub(super) noise_is_held: bool,
        pub(super) report: ReportV1,
        pub(super) candidates: Vec<CandidateV1>,
        pub(super) ids: Vec<TaskIdV1>,
        pub(super) blocks: Vec<BlockV1>,
    }

    pub(crate) struct FitV2 {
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
        pub(super) ids: Vec<TaskIdV1>,
        pub(super) tasks: Vec<HistoryV2>,
    }
}

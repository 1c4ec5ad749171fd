//! The crate's own learners as one type.

use crate::data::Row;
use crate::error::Result;
use crate::online::learner::forward_learner;
use crate::online::{
    Covariance, ExactHrd, Fantope, Fixed, FrequentDirections, Hrd, IncrementalSvd, OnlineLearner,
    SketchLearner, SketchedFantope,
};

macro_rules! builtin_learners {
    ($($variant:ident($learner:ty), $name:literal;)+) => {
        /// Any of the crate's simple learners. Unlike a boxed one, it can be cloned and saved.
        ///
        /// Each converts into it with `into`.
        ///
        /// ```
        /// use subspaces::online::{BuiltinLearner, Fantope, Portfolio, SketchLearner};
        ///
        /// let members: Vec<BuiltinLearner> =
        ///     vec![SketchLearner::leader(4, 2)?.into(), Fantope::new(4, 2)?.into()];
        /// let portfolio = Portfolio::from_members(members)?;
        /// assert_eq!(portfolio.guarantor().map(BuiltinLearner::name), Some("fantope"));
        /// # Ok::<(), subspaces::Error>(())
        /// ```
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub enum BuiltinLearner {
            $(
                #[doc = concat!("Named `", $name, "`.")]
                $variant(Box<$learner>),
            )+
        }

        impl BuiltinLearner {
            /// Its kind, as the examples name it.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $name,)+
                }
            }

            fn inner(&self) -> &dyn OnlineLearner {
                match self {
                    $(Self::$variant(learner) => &**learner,)+
                }
            }

            fn inner_mut(&mut self) -> &mut dyn OnlineLearner {
                match self {
                    $(Self::$variant(learner) => &mut **learner,)+
                }
            }
        }

        $(impl From<$learner> for BuiltinLearner {
            fn from(learner: $learner) -> Self {
                Self::$variant(Box::new(learner))
            }
        })+
    };
}

builtin_learners! {
    Fixed(Fixed), "fixed";
    Leader(SketchLearner<Covariance>), "leader";
    IncrementalSvd(SketchLearner<IncrementalSvd>), "incremental-svd";
    FrequentDirections(SketchLearner<FrequentDirections>), "frequent-directions";
    Fantope(Fantope), "fantope";
    Hrd(Hrd), "hrd";
    ExactHrd(ExactHrd), "exact-hrd";
    SketchedFantope(SketchedFantope), "sketched-fantope";
}

impl OnlineLearner for BuiltinLearner {
    forward_learner!(|this| this.inner(), this.inner_mut());

    /// Their losses are finite for every checked row.
    fn check_loss(&self, row: Row<'_>) -> Result<()> {
        self.check(row)
    }
}

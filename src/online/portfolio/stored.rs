//! The stored forms of portfolios and their members.

use serde::{Deserialize, Serialize};

use super::filling::Filling;
use super::mixer::Temper;
use super::{BuiltinLearner, Portfolio};
use crate::error::Result;
use crate::online::{
    Covariance, ExactHrd, Fantope, Fixed, FrequentDirections, Hrd, IncrementalSvd, OnlineLearner,
    SketchLearner, SketchedFantope,
};
use crate::saved::{self, Migrate, Real, Stored, Vector, require, serde_via_stored, stored_forms};

stored_forms! {
    pub(crate) struct PortfolioV1<L> {
        members: Vec<L>,
        best: Real,
        behind: Vector,
        gap: Real,
        loss: Real,
        rounds: u64,
    }

    pub(crate) enum BuiltinV1 {
        Fixed(Box<Fixed>),
        Leader(Box<SketchLearner<Covariance>>),
        IncrementalSvd(Box<SketchLearner<IncrementalSvd>>),
        FrequentDirections(Box<SketchLearner<FrequentDirections>>),
        Fantope(Box<Fantope>),
        Hrd(Box<Hrd>),
        ExactHrd(Box<ExactHrd>),
    }

    struct TemperV2 { wild: Real, share: Real, faint: Real, stale: Real }

    pub(crate) struct PortfolioV2<L> {
        members: Vec<L>,
        behind: Vector,
        gap: Real,
        temper: TemperV2,
        rounds: u64,
        loss: Real,
        member_losses: Vector,
        unseen: Vector,
        spread: Real,
        counted: u64,
        window: u64,
        window_spread: Real,
    }

    struct FillingV3 { counts: Vector, means: Vector, products: Vector, squares: Vector }

    pub(crate) struct PortfolioV3<L> { mixture: PortfolioV2<L>, filling: Option<FillingV3> }

    pub(crate) enum BuiltinV2 {
        Earlier(BuiltinV1),
        SketchedFantope(Box<SketchedFantope>),
    }
}

serde_via_stored!(Portfolio<L: OnlineLearner> after [PortfolioV1<L>, PortfolioV2<L>], BuiltinLearner after [BuiltinV1]);

impl<L> Migrate<PortfolioV3<L>> for PortfolioV2<L> {
    fn migrate(self) -> Result<PortfolioV3<L>> {
        Ok(PortfolioV3 { mixture: self, filling: None })
    }
}

/// Version 1 showed the hedge every round whole. Its gap stands in for the spreads that it saw.
impl<L> Migrate<PortfolioV3<L>> for PortfolioV1<L> {
    fn migrate(self) -> Result<PortfolioV3<L>> {
        let Self { members, best, behind, gap, loss, rounds } = self;
        let behind = behind.non_negative(members.len())?;
        let member_losses: Vec<f64> = behind.iter().map(|behind| best.0 + behind).collect();
        PortfolioV2 {
            unseen: Vector::of(&vec![0.0; members.len()]),
            member_losses: Vector::of(&member_losses),
            behind: Vector::of(&behind),
            temper: TemperV2 {
                wild: Real(10.0),
                share: Real(0.25),
                faint: Real(1e-6),
                stale: Real(100.0),
            },
            spread: Real(gap.0.max(loss.0 / (rounds.max(1) as f64).sqrt())),
            counted: rounds,
            window: 64,
            window_spread: Real(0.0),
            members,
            gap,
            rounds,
            loss,
        }
        .migrate()
    }
}

impl<L: OnlineLearner + Clone> Stored for Portfolio<L> {
    const NAME: &'static str = "Portfolio";
    type Form = PortfolioV3<L>;

    fn store(&self) -> Self::Form {
        let mixer = &self.mixer;
        let Temper { wild, share, faint, stale } = mixer.temper;
        let mixture = PortfolioV2 {
            members: self.members.clone(),
            behind: Vector::of(&mixer.hedge.behind),
            gap: Real(mixer.hedge.gap),
            temper: TemperV2 {
                wild: Real(wild),
                share: Real(share),
                faint: Real(faint),
                stale: Real(stale),
            },
            rounds: mixer.rounds,
            loss: Real(mixer.loss),
            member_losses: Vector::of(&mixer.member_losses),
            unseen: Vector::of(&mixer.unseen),
            spread: Real(mixer.spread),
            counted: mixer.counted,
            window: mixer.window,
            window_spread: Real(mixer.window_spread),
        };
        let Filling { counts, means, products, squares } = &self.filling;
        let [counts, means, products, squares] = [counts, means, products, squares].map(Vector::of);
        PortfolioV3 { mixture, filling: Some(FillingV3 { counts, means, products, squares }) }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        let PortfolioV3 { mixture: stored, filling } = stored;
        let mut portfolio = Self::from_members(stored.members)?;
        if let Some(filling) = filling {
            let d = portfolio.dimension();
            portfolio.filling = Filling {
                counts: filling.counts.non_negative(d)?,
                means: filling.means.sized(d)?,
                products: filling.products.sized(d)?,
                squares: filling.squares.non_negative(d)?,
            };
        }
        let (count, mixer) = (portfolio.members.len(), &mut portfolio.mixer);
        mixer.hedge.behind = stored.behind.non_negative(count)?;
        require(mixer.hedge.behind.contains(&0.0), "a member that leads")?;
        mixer.hedge.gap = stored.gap.non_negative()?;
        mixer.hedge.reweigh();
        let TemperV2 { wild, share, faint, stale } = stored.temper;
        mixer.temper = Temper {
            wild: wild.non_negative()?,
            share: share.non_negative()?,
            faint: faint.non_negative()?,
            stale: stale.non_negative()?,
        };
        require(stored.window > 0, "a window of at least one round")?;
        (mixer.rounds, mixer.counted) =
            (saved::count(stored.rounds)?, saved::count(stored.counted)?);
        (mixer.loss, mixer.spread) = (stored.loss.non_negative()?, stored.spread.non_negative()?);
        (mixer.member_losses, mixer.unseen) =
            (stored.member_losses.non_negative(count)?, stored.unseen.sized(count)?);
        (mixer.window, mixer.window_spread) = (stored.window, stored.window_spread.non_negative()?);
        Ok(portfolio)
    }
}

impl Migrate<BuiltinV2> for BuiltinV1 {
    fn migrate(self) -> Result<BuiltinV2> {
        Ok(BuiltinV2::Earlier(self))
    }
}

/// Moves a learner between the enum and its stored form, given the variants of version 1.
macro_rules! store_builtin {
    ($($variant:ident),+) => {
        impl Stored for BuiltinLearner {
            const NAME: &'static str = "BuiltinLearner";
            type Form = BuiltinV2;

            fn store(&self) -> BuiltinV2 {
                match self.clone() {
                    $(Self::$variant(learner) => BuiltinV2::Earlier(BuiltinV1::$variant(learner)),)+
                    Self::SketchedFantope(learner) => BuiltinV2::SketchedFantope(learner),
                }
            }

            fn restore(stored: BuiltinV2) -> Result<Self> {
                Ok(match stored {
                    $(BuiltinV2::Earlier(BuiltinV1::$variant(learner)) => Self::$variant(learner),)+
                    BuiltinV2::SketchedFantope(learner) => Self::SketchedFantope(learner),
                })
            }
        }
    };
}

store_builtin!(Fixed, Leader, IncrementalSvd, FrequentDirections, Fantope, Hrd, ExactHrd);

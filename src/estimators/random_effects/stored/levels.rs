//! The stored form of the groupings' levels.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::estimators::random_effects::design::Design;
use crate::estimators::random_effects::forecast::levels::{KnownLevels, Messages};
use crate::estimators::random_effects::shared::clusters::{Clusters, NO_SLOT};
use crate::estimators::random_effects::shared::grouping::Grouping;
use crate::saved::{Matrix, Real, Vector, require, stored_forms};

stored_forms! {
    pub struct GroupingV3 {
        pub source: usize,
        pub is_nested: bool,
        pub slopes: Vec<usize>,
        pub root: Matrix,
        pub doubt: Real,
        /// Each level's first slot, if it had a row.
        pub slots: Vec<Option<u32>>,
    }

    /// A key is written as two halves, since JSON readers may round a large number.
    pub struct MessageV3 { grouping: usize, key: [u32; 2], message: Matrix }

    pub struct LevelsV3 {
        pub groupings: Vec<GroupingV3>,
        pub cluster_sizes: Vec<usize>,
        pub covariance: Vector,
        pub effects: Matrix,
        pub learned: Vec<MessageV3>,
    }
}

pub fn halves(key: u64) -> [u32; 2] {
    [(key >> 32) as u32, key as u32]
}

pub fn whole([high, low]: [u32; 2]) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

pub fn store_messages(messages: &Messages) -> Vec<MessageV3> {
    messages
        .iter()
        .map(|(&(grouping, key), message)| MessageV3 {
            grouping,
            key: halves(key),
            message: Matrix::of(message),
        })
        .collect()
}

pub fn restore_messages(stored: Vec<MessageV3>, groupings: &[Grouping]) -> Result<Messages> {
    let restore = |MessageV3 { grouping, key, message }| {
        let width = groupings.get(grouping).map(Grouping::width);
        require(width == Some(message.rows), "a message of its grouping's width")?;
        Ok(((grouping, whole(key)), message.with_columns(width.unwrap_or(0) + 1)?))
    };
    stored.into_iter().map(restore).collect()
}

impl LevelsV3 {
    pub fn of(levels: &KnownLevels) -> Self {
        let grouping = |((of, &doubt), slots): ((&Grouping, &f64), &Vec<u32>)| GroupingV3 {
            source: of.source,
            is_nested: of.is_nested,
            slopes: of.slopes.clone(),
            root: Matrix::of(&of.root),
            doubt: Real(doubt),
            slots: slots.iter().map(|&slot| Some(slot).filter(|&slot| slot != NO_SLOT)).collect(),
        };
        Self {
            groupings: levels
                .groupings
                .iter()
                .zip(&levels.doubts)
                .zip(&levels.slots)
                .map(grouping)
                .collect(),
            cluster_sizes: levels.clusters.iter().map(|(slots, _)| slots.len()).collect(),
            covariance: Vector::of(&levels.covariance),
            effects: Matrix::of(&levels.effects),
            learned: store_messages(&levels.learned),
        }
    }

    pub fn restore(self, design: &Design) -> Result<KnownLevels> {
        let (width, mut clusters) = (self.effects.columns.max(1), Clusters::default());
        let effects = self.effects.with_columns(width)?;
        for size in self.cluster_sizes {
            require(
                (1..=effects.nrows() - clusters.slots()).contains(&size),
                "clusters of the slots",
            )?;
            clusters.push(size);
        }
        require(clusters.slots() == effects.nrows(), "a cluster for each slot")?;
        let (mut groupings, mut doubts, mut slots) = (Vec::new(), Vec::new(), Vec::new());
        let (mut is_taken, features) =
            (vec![false; effects.nrows()], design.scaling.offset()..design.scaling.linear());
        for stored in self.groupings {
            let k = 1 + stored.slopes.len();
            let is_sound = stored.source < design.groupings
                && stored.slopes.iter().all(|j| features.contains(j));
            require(
                is_sound && stored.root.rows == k && stored.doubt.0 >= 1.0,
                "a grouping of the rows, with slopes of their features",
            )?;
            for first in stored.slots.iter().flatten().map(|&first| first as usize) {
                let own = is_taken.get_mut(first..first + k).filter(|own| !own.contains(&true));
                let is_whole = own.map(|own| own.fill(true)).is_some()
                    && clusters.entry(first as u32, (first + k - 1) as u32).is_some();
                require(is_whole, "slots of its own for each level, in one cluster")?;
            }
            groupings.push(Grouping {
                source: stored.source,
                is_nested: stored.is_nested,
                slopes: stored.slopes,
                root: stored.root.with_columns(k)?,
            });
            doubts.push(stored.doubt.0);
            slots.push(stored.slots.into_iter().map(|slot| slot.unwrap_or(NO_SLOT)).collect());
        }
        let (covariance, learned) = (
            self.covariance.sized(clusters.entries())?,
            restore_messages(self.learned, &groupings)?,
        );
        Ok(KnownLevels { groupings, doubts, slots, clusters, covariance, effects, learned })
    }
}

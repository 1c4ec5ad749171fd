//! What is known of the groupings' levels after a fit.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, s};

use crate::data::LevelKey;
use crate::estimators::random_effects::shared::clusters::{Clusters, NO_SLOT};
use crate::estimators::random_effects::shared::grouping::Grouping;
use crate::estimators::random_effects::shared::levels::Levels;
use crate::linalg::{self, product};

/// A grouping's number, and one of its levels.
pub type Level = (usize, LevelKey);

/// What some rows say of a level's slots: a precision, and in a last column that times a mean.
pub type Message = Array2<f64>;

/// Messages on levels that training did not have.
pub type Messages = BTreeMap<Level, Message>;

#[derive(Clone, Debug)]
pub struct KnownLevels {
    pub groupings: Vec<Grouping>,
    /// For each, the factor on a new level's variance that allows for that variance's own error.
    pub doubts: Vec<f64>,
    /// For each, the first slot of every level. A nested grouping has none: its levels are the tasks' own.
    pub slots: Vec<Vec<u32>>,
    pub clusters: Clusters,
    /// Given the dense coefficients.
    pub covariance: Vec<f64>,
    /// For each slot, how much it falls with each whitened error of those; and last its mean.
    pub effects: Array2<f64>,
    /// The sum of all tasks' messages since the fit.
    pub learned: Messages,
}

impl KnownLevels {
    /// `root` is that of the dense coefficients' errors.
    pub fn of(levels: &Levels, root: &Array2<f64>, doubts: Vec<f64>) -> Self {
        let (layout, mut places) = (&levels.layout, vec![NO_SLOT; levels.effects.nrows()]);
        for (g, grouping) in levels.groupings.iter().enumerate().filter(|of| !of.1.is_nested) {
            levels.firsts(g).for_each(|first| places[first..][..grouping.width()].fill(0));
        }
        let (mut clusters, mut covariance, mut kept) =
            (Clusters::default(), Vec::new(), Vec::new());
        for (slots, _) in layout.clusters.iter() {
            let own: Vec<usize> = slots.filter(|&slot| places[slot] != NO_SLOT).collect();
            let entry = |a: usize, b: usize| {
                layout.clusters.entry(a as u32, b as u32).map(|at| levels.covariance[at])
            };
            covariance
                .extend(own.iter().flat_map(|&a| own.iter().filter_map(move |&b| entry(a, b))));
            own.iter().zip(kept.len()..).for_each(|(&slot, place)| places[slot] = place as u32);
            if !own.is_empty() {
                clusters.push(own.len());
            }
            kept.extend(own);
        }
        let errors = product(levels.effects.slice(s![.., ..-1]), root.t());
        let last = levels.effects.ncols() - 1;
        let entry = |(i, j)| {
            if j < root.nrows() { errors[(kept[i], j)] } else { levels.effects[(kept[i], last)] }
        };
        let slots = |(grouping, own): (&Grouping, &std::ops::Range<usize>)| {
            let firsts = layout.slots[own.clone()].iter().filter(|_| !grouping.is_nested);
            firsts.map(|&first| places.get(first as usize).copied().unwrap_or(NO_SLOT)).collect()
        };
        Self {
            groupings: levels.groupings.clone(),
            doubts,
            slots: levels.groupings.iter().zip(&layout.levels).map(slots).collect(),
            clusters,
            covariance,
            effects: Array2::from_shape_fn((kept.len(), root.nrows() + 1), entry),
            learned: Messages::new(),
        }
    }

    /// How many errors of the dense coefficients the levels know of.
    pub fn errors(&self) -> usize {
        self.effects.ncols() - 1
    }

    /// A level's first slot, if training had it.
    pub fn slot(&self, (g, key): Level) -> Option<u32> {
        self.slots[g].get(usize::try_from(key).ok()?).copied().filter(|&slot| slot != NO_SLOT)
    }

    pub fn between(&self, a: u32, b: u32) -> f64 {
        self.clusters.entry(a, b).map_or(0.0, |entry| self.covariance[entry])
    }

    /// The mean and the covariance of a level's slots, without what one task has `told` of a new one.
    pub fn posterior(&self, level: Level, told: &Messages) -> (Array1<f64>, Array2<f64>) {
        let k = self.groupings[level.0].width();
        if let Some(first) = self.slot(level) {
            let mean = self.effects.slice(s![first as usize..first as usize + k, -1]).to_owned();
            return (
                mean,
                Array2::from_shape_fn((k, k), |(a, b)| {
                    self.between(first + a as u32, first + b as u32)
                }),
            );
        }
        let others = self
            .learned
            .get(&level)
            .map(|all| told.get(&level).map_or_else(|| all.clone(), |own| all - own));
        let found = others.and_then(|message| {
            let root = linalg::inverse_cholesky(
                (Array2::<f64>::eye(k) + message.slice(s![.., ..k])).view(),
            )?;
            let covariance = linalg::gram(root.view());
            Some((covariance.dot(&message.column(k)), covariance))
        });
        found.unwrap_or_else(|| (Array1::zeros(k), Array2::eye(k)))
    }

    /// Replaces one task's messages.
    pub fn hear(&mut self, before: &Messages, now: &Messages) {
        for (level, message) in now {
            *self.learned.entry(*level).or_insert_with(|| Array2::zeros(message.dim())) += message;
        }
        for (level, message) in before {
            let Some(all) = self.learned.get_mut(level) else { continue };
            *all -= message;
            // Only rounding is left of a level that no task speaks of any more.
            if linalg::max_abs(&*all) <= 1e-9 * linalg::max_abs(message) {
                self.learned.remove(level);
            }
        }
    }
}

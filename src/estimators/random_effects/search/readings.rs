//! How the groupings are read: which are refused, and which are nested in the tasks.

use std::collections::HashSet;
use std::ops::Range;

use super::climb::Climber;
use super::plan::Plan;
use super::rounds::Effort;
use super::training::Training;
use super::tuning::{MOST_NESTED, NESTED_MARGIN};
use crate::data::{NO_LEVEL, Schema};
use crate::error::{Error, Result};
use crate::estimators::random_effects::shared::grouping::Grouping;
use crate::estimators::random_effects::shared::levels::distinct;

impl Plan<'_> {
    /// How many different rows all workers have in the levels of these groupings, and of the tasks if asked.
    fn count_cells(&self, sources: &[usize], with_tasks: bool) -> Result<usize> {
        let roles = self.tasks.pooled().batch().roles;
        let level = |i: usize, k: usize| sources.get(k).map_or(0, |&g| roles.level(i, g));
        let cells = |rows: Range<usize>| {
            let mut cells: Vec<_> = rows
                .map(|i| [level(i, 0), level(i, 1)])
                .filter(|cell| !cell.contains(&NO_LEVEL))
                .collect();
            cells.sort_unstable();
            cells.dedup();
            cells
        };
        if with_tasks {
            let own: usize = (0..self.tasks.len()).map(|j| cells(self.tasks.range(j)).len()).sum();
            return Ok(self.peers.totals([own as f64])?[0] as usize);
        }
        let all = self.peers.gather(
            cells(0..self.tasks.rows()).iter().flatten().map(|&key| key as f64).collect(),
        )?;
        Ok(all
            .chunks_exact(2)
            .map(|cell| [cell[0].to_bits(), cell[1].to_bits()])
            .collect::<HashSet<_>>()
            .len())
    }

    /// Refuses a grouping that cannot be told from the tasks or from another.
    pub fn groupings(&self, count: usize) -> Result<Vec<Grouping>> {
        let names: Vec<&str> =
            self.tasks.schema().into_iter().flat_map(Schema::groupings).map(|of| of.0).collect();
        let refuse = |g: usize, problem: String| {
            Err(Error::Column { name: names.get(g).unwrap_or(&"(factor)").to_string(), problem })
        };
        let levels =
            (0..count).map(|g| self.count_cells(&[g], false)).collect::<Result<Vec<_>>>()?;
        for g in 0..count {
            if levels[g] == self.counts[0] && self.count_cells(&[g], true)? == levels[g] {
                return refuse(g, "groups the rows just as the tasks do; leave it out, since every task has its own intercept".into());
            }
            for other in (0..g).filter(|&other| levels[other] == levels[g] && levels[g] > 1) {
                if self.count_cells(&[other, g], false)? == levels[g] {
                    return refuse(
                        g,
                        format!(
                            "groups the rows just as {:?} does; leave out one of them",
                            names[other]
                        ),
                    );
                }
            }
        }
        let slopes = self.settings.slopes_by_grouping(self.tasks)?;
        let grouping = |g: usize| {
            let own = slopes.iter().filter(|slope| {
                slope.0 == g && self.scaling.units()[self.scaling.offset() + slope.1] > 0.0
            });
            Grouping::new(g, false, own.map(|slope| self.scaling.offset() + slope.1).collect(), 1.0)
        };
        Ok((0..count).map(grouping).collect())
    }
}

/// Labels that several tasks use may mean the same in all, something else in each, or both. The
/// nested reading is tried wherever tasks repeat their levels.
pub fn try_nested(
    plan: &Plan<'_>,
    training: &mut Training<'_>,
    climber: &mut Climber<'_, '_>,
) -> Result<()> {
    let (keys, sources, [tasks, rows]) = (training.keys(), training.design.groupings, plan.counts);
    for source in 0..sources {
        let (levels, cells) =
            (plan.count_cells(&[source], false)?, plan.count_cells(&[source], true)?);
        let own =
            keys.iter().map(|keys| distinct(keys[source..].iter().step_by(sources).copied()).len());
        let most = plan.peers.largest(own.max().unwrap_or(0) as f64)? as usize;
        if 2 * cells < 3 * levels.max(tasks) || 10 * cells > 9 * rows || most > MOST_NESTED {
            continue;
        }
        let mut best = (training.settle(plan.simple(), Effort::Rough, climber)?.1.objective, None);
        let mut groupings =
            training.levels.as_ref().map_or_else(Vec::new, |levels| levels.groupings.clone());
        groupings.push(Grouping::new(
            source,
            true,
            Vec::new(),
            training.parameters.noise.sqrt() / 2.0,
        ));
        for margin in [NESTED_MARGIN, -NESTED_MARGIN] {
            let mut trial = best.1.as_ref().unwrap_or(&*training).clone();
            trial.set_groupings(groupings)?;
            let objective = trial.settle(plan.simple(), Effort::Rough, climber)?.1.objective;
            if objective + margin > best.0 {
                break;
            }
            groupings =
                trial.levels.as_ref().map_or_else(Vec::new, |levels| levels.groupings.clone());
            // The crossed reading stays if it was given slopes.
            groupings.retain(|of| of.source != source || of.is_nested || !of.slopes.is_empty());
            best = (objective, Some(trial));
        }
        if let Some(trial) = best.1 {
            *training = trial;
        }
    }
    Ok(())
}

//! A first look at the times: their usual step, the periods to try, and a sample of the tasks to choose on.

use std::sync::Arc;

use super::plan::Plan;
use super::training::{Member, Training};
use super::tuning::*;
use crate::error::{Result, ensure};
use crate::estimators::random_effects::design::Design;

pub struct Calendar {
    /// The usual gap between a task's successive times, and the usual length of a task.
    pub step: f64,
    pub length: f64,
    /// The shortest first.
    pub periods: Vec<f64>,
    /// Every task with its rows in order of time, and the latest rows of some.
    pub members: Arc<[Member]>,
    pub sample: Arc<[Member]>,
}

/// An even share of the tasks, with about `rows` in all and at most `latest` from each.
fn sample(plan: &Plan<'_>, members: &[Member], rows: usize, latest: usize) -> Result<Vec<Member>> {
    let ordered = |member: &Member| member.rows.clone().unwrap_or_default();
    let own: usize = members.iter().map(|member| ordered(member).len().min(latest)).sum();
    let stride =
        (plan.peers.totals([own as f64])?[0] as usize).div_ceil(rows).clamp(1, plan.counts[0]);
    let shortened = |member: &Member| {
        let mut rows = ordered(member);
        rows.drain(..rows.len().saturating_sub(latest));
        Member { rows: Some(rows), rank: member.rank / stride, ..*member }
    };
    Ok(members.iter().filter(|member| member.rank % stride == stride / 2).map(shortened).collect())
}

/// The periods that stand out of the pooled spectrum of some tasks' first sites.
fn spectrum_periods(plan: &Plan<'_>, members: &[Member], design: &Design) -> Result<Vec<f64>> {
    let mut own = Vec::new();
    for member in sample(plan, members, 4 * TIMED_ROWS, TIMED_ROWS)? {
        let task = plan.tasks.task(member.number);
        let marks = design.rows(task.batch(), |i| task.targets()[i]).marks;
        let point = |&i: &usize| {
            [member.rank as f64, marks[i].time, plan.family.first_site(&marks[i]).target]
        };
        own.extend(member.rows.iter().flatten().flat_map(point));
    }
    let mut all = plan.peers.gather(own)?;
    let all = all.as_chunks_mut::<3>().0;
    all.sort_by(|a, b| a[0].total_cmp(&b[0]));
    let columns = |points: &[[f64; 3]]| points.iter().map(|point| (point[1], point[2])).unzip();
    let series: Vec<(Vec<f64>, Vec<f64>)> =
        all.chunk_by(|a, b| a[0] == b[0]).map(columns).collect();
    Ok(crate::periods::seasons(&Vec::from_iter(series.iter().map(|of| (&of.0[..], &of.1[..])))))
}

/// A few weeks or years hardly show in a spectrum. So where there is a day the week is tried too, and where
/// there is a week of days or a part of a year of months, the year.
fn outer_periods(periods: &[f64], step: f64) -> impl Iterator<Item = f64> {
    periods.iter().filter_map(move |period| match (period / step).round() as u32 {
        2 | 3 | 6 => Some(period / (period / step).round() * 12.0),
        7 => Some(period / 7.0 * 365.25),
        24 | 48 | 96 | 144 | 288 | 1440 => Some(7.0 * period),
        _ => None,
    })
}

impl Calendar {
    /// There is none if no task has two different times.
    pub fn of(plan: &Plan<'_>) -> Result<Option<Self>> {
        /// Months of 28 to 31 days are all the usual step.
        const NEAR: f64 = 0.25;
        /// Gaps far shorter than this quantile, by this factor, lie within a burst of rows, and are no steps.
        const BURST: [f64; 2] = [0.95, 1e-3];
        let (peers, is_careful) = (plan.peers, !plan.settings.is_textbook());
        let groupings = plan.tasks.pooled().batch().roles.groupings();
        let transform = plan.scales[plan.scales.len() / 2];
        let design = Design { groupings, ..Design::linear(plan.scaling.clone(), transform) };
        let (mut members, mut gaps, mut lengths, mut densities) =
            (Vec::new(), Vec::new(), Vec::new(), [0.0; 2]);
        for member in plan.members.iter() {
            let task = plan.tasks.task(member.number);
            let rows = design.rows(task.batch(), |i| task.targets()[i]);
            let order =
                if is_careful { rows.without_copies(rows.time_order()) } else { rows.time_order() };
            let mut times: Vec<f64> = order.iter().map(|&i| rows.marks[i].time).collect();
            times.dedup();
            gaps.extend(times.windows(2).map(|pair| pair[1] - pair[0]));
            lengths.extend((times.len() > 1).then(|| times[times.len() - 1] - times[0]));
            densities = [densities[0] + order.len() as f64, densities[1] + times.len() as f64];
            members.push(Member { rows: Some(order), ..*member });
        }
        let named = plan.settings.seasons.as_deref();
        if peers.totals([gaps.len() as f64])?[0] == 0.0 {
            ensure::at_least(
                "different times in a task, to show a period",
                2 * usize::from(named.is_some_and(|all| !all.is_empty())),
                1,
            )?;
            return Ok(None);
        }
        [&mut gaps, &mut lengths]
            .into_iter()
            .for_each(|list| list.sort_unstable_by(f64::total_cmp));
        let long = peers.quantiles(&gaps, &[BURST[0]])?[0];
        gaps.retain(|&gap| gap >= BURST[1] * long);
        let (median, lengths) =
            (peers.quantiles(&gaps, &[0.5])?[0], peers.quantiles(&lengths, &[0.5, 1.0])?);
        let near = gaps.iter().filter(|&gap| (gap / median - 1.0).abs() < NEAR);
        let [count, excess] = peers
            .totals(near.fold([0.0; 2], |sums, gap| [sums[0] + 1.0, sums[1] + (gap - median)]))?;
        let step = median + excess / count;
        for &period in named.unwrap_or_default() {
            let allowed = "no longer than the longest task, which could not show it";
            ensure::range(
                "a period, in usual steps,",
                period,
                (period - 1.0) * step <= lengths[1],
                allowed,
            )?;
        }
        let mut periods = match named {
            Some(named) => named.iter().map(|period| period * step).collect(),
            None if is_careful => spectrum_periods(plan, &members, &design)?,
            None => Vec::new(),
        };
        if named.is_none() {
            periods.extend(
                outer_periods(&periods, step)
                    .filter(|period| 2.0 * period <= lengths[1] + step)
                    .collect::<Vec<_>>(),
            );
        }
        periods.sort_by(f64::total_cmp);
        periods.dedup_by(|a, b| named.is_none() && *a < (1.0 + NEAR / 10.0) * *b || a == b);
        let [rows, times] = peers.totals(densities)?;
        let steps =
            (CYCLES_TO_CHOOSE_ON * periods.last().unwrap_or(&0.0) / step).max(STEPS_TO_CHOOSE_ON);
        let latest = (steps * rows / times) as usize;
        let sample = sample(plan, &members, TIMED_ROWS.max(2 * latest), latest)?.into();
        Ok(Some(Self { step, length: lengths[0], periods, members: members.into(), sample }))
    }

    /// How far ahead forecasts are compared: two cycles, or a few steps.
    pub fn ahead(&self, training: &Training<'_>) -> f64 {
        let periods =
            training.path.iter().flat_map(|path| &path.seasons).map(|season| 2.0 * season.period);
        periods.fold(STEPS_AHEAD * self.step, f64::max) + self.step / 2.0
    }

    /// How many harmonics a period can have, up to `most`.
    pub fn harmonics(&self, period: f64, most: usize) -> usize {
        ((period / self.step / 2.0 + 0.1) as usize).clamp(1, most)
    }
}

//! Some training tasks' rows, one task after another, in the forms that the steps of a round need.

use std::ops::Range;

use ndarray::{Array2, s};

use super::training::Training;
use crate::data::NO_LEVEL;
use crate::error::Result;
use crate::estimators::random_effects::evidence::compressed::{Compressed, FOLDS, GaussianRows};
use crate::estimators::random_effects::own::filter::Filter;
use crate::estimators::random_effects::own::path::Stretch;
use crate::estimators::random_effects::own::sites::Standing;
use crate::estimators::random_effects::own::solve::log_sum;
use crate::estimators::random_effects::rows::{Mark, Site, TaskRows, scale_rows, with_targets};
use crate::linalg::kernels::{self, flat, flat_mut};

impl<'a> Training<'a> {
    /// Each of these tasks, with its place among their rows.
    pub fn spans(&self, tasks: &[usize]) -> impl Iterator<Item = (usize, Range<usize>)> {
        tasks.iter().scan(0, |end, &k| {
            let start = std::mem::replace(end, *end + self.size(&self.members[k]));
            Some((k, start..*end))
        })
    }

    pub fn rows(&self, tasks: &[usize]) -> TaskRows {
        let (all, mut spans) =
            (self.tasks.pooled(), Vec::<Range<usize>>::with_capacity(tasks.len()));
        let mut add = |span: Range<usize>| match spans.last_mut() {
            Some(last) if last.end == span.start => last.end = span.end,
            _ => spans.push(span),
        };
        for member in tasks.iter().map(|&k| &self.members[k]) {
            let whole = self.tasks.range(member.number);
            match &member.rows {
                Some(taken) => taken.iter().for_each(|i| add(whole.start + i..whole.start + i + 1)),
                None => add(whole),
            }
        }
        let targets = all.targets();
        let mut rows = self.design.some_rows(all.batch(), |i| targets[i], &spans);
        let groupings = self.levels.as_ref().map_or(&[][..], |levels| &levels.groupings);
        let lacks_any = !rows.gaps.is_empty() || rows.keys.contains(&NO_LEVEL);
        for i in 0..if lacks_any { rows.len() } else { 0 } {
            let blank =
                groupings.iter().filter(|grouping| rows.key(i, grouping.source) == NO_LEVEL);
            let of_levels: f64 = blank.map(|grouping| grouping.variance(1.0, rows.row(i))).sum();
            let of_gaps: f64 =
                rows.gaps(i).iter().filter_map(|feature| self.gaps.get(feature)).sum();
            rows.marks[i].apart.variance = of_levels + of_gaps;
        }
        rows
    }

    /// Those of task k, whose rows have these marks.
    pub fn standings(&self, k: usize, marks: &[Mark]) -> impl Iterator<Item = Standing> {
        let own = &self.states[k].standings;
        let first = |mark: &Mark| Standing::first(&*self.family, mark);
        marks
            .iter()
            .enumerate()
            .map(move |(i, mark)| own.get(i).copied().unwrap_or_else(|| first(mark)))
    }

    /// Their weights leave out the task's own scale.
    pub fn sites(&self, tasks: &[usize], rows: &TaskRows) -> Vec<Site> {
        let mut sites = Vec::with_capacity(rows.len());
        for (k, span) in self.spans(tasks) {
            let (noise, marks) = (self.parameters.noise * self.states[k].scale, &rows.marks[span]);
            sites.extend(
                self.standings(k, marks).zip(marks).map(|(own, mark)| own.outer(mark, noise, 1.0)),
            );
        }
        sites
    }

    /// Rows of z, then `more` columns of w, and last their sites' targets.
    pub fn whole(
        &self,
        tasks: &[usize],
        features: Array2<f64>,
        sites: &[Site],
        more: usize,
    ) -> Array2<f64> {
        let shared = tasks.iter().map(|&k| &*self.states[k].shared);
        with_targets(self.design.joined(features, shared, more), sites)
    }

    /// Rows of z, with what the shared blocks and the levels leave of their sites' targets.
    pub fn own_rows(&self, tasks: &[usize], rows: TaskRows) -> (Array2<f64>, Vec<Site>) {
        let (mut sites, mut taken) = (self.sites(tasks, &rows), Array2::zeros((rows.len(), 1)));
        for (k, span) in self.spans(tasks).filter(|_| !self.coefficients.is_empty()) {
            kernels::dots(
                &mut flat_mut(&mut taken)[span],
                flat(&self.states[k].shared),
                flat(&self.coefficients),
            );
        }
        self.levels
            .iter()
            .for_each(|of| of.incidence(tasks, &rows).add_to(&mut taken, 1.0, &of.effects));
        sites.iter_mut().zip(flat(&taken)).for_each(|(site, taken)| site.target -= taken);
        (self.whole(tasks, rows.features, &sites, 0), sites)
    }

    /// Those as Gaussian rows of weight 1, where `stands` gives each task's scale and stretch.
    pub fn gaussian(
        &self,
        tasks: &[usize],
        stands: impl Fn(usize) -> (f64, Stretch),
    ) -> GaussianRows {
        let rows = self.rows(tasks);
        let times =
            Vec::from_iter(self.path.iter().flat_map(|_| &rows.marks).map(|mark| mark.time));
        let (mut rows, sites) = self.own_rows(tasks, rows);
        let mut weights: Vec<f64> = sites.iter().map(|site| site.weight).collect();
        for (k, span) in self.spans(tasks) {
            let ((scale, stretch), weights) = (stands(k), &mut weights[span.clone()]);
            if let Some(path) = &self.path {
                let mut own = rows.slice(s![span.clone(), ..]).to_owned();
                let clock = path.clock(times[span.clone()].iter().copied());
                let gains = Filter::new(path.stretched(stretch), own.ncols())
                    .absorb(&clock, weights, &mut own);
                weights.iter_mut().zip(gains.precisions()).for_each(|(out, own)| *out = own);
                rows.slice_mut(s![span, ..]).assign(&own);
            }
            weights.iter_mut().for_each(|weight| *weight /= scale);
        }
        if weights.iter().all(|&weight| weight == 1.0) {
            return GaussianRows { rows, log_weight: 0.0 };
        }
        scale_rows(&mut rows, weights.iter().map(|weight| weight.sqrt()));
        GaussianRows { rows, log_weight: log_sum(weights.into_iter()) }
    }

    /// The Gaussian rows as they now are; see [`Compressed::new`].
    pub fn compress(&self, rotate: bool) -> Result<Compressed<'a>> {
        let sizes: Vec<usize> = self.members.iter().map(|member| self.size(member)).collect();
        let folds = self.members.iter().map(|member| member.rank % FOLDS).collect();
        let rows_of = |tasks: &[usize]| {
            self.gaussian(tasks, |k| (self.states[k].scale, self.states[k].stretch))
        };
        let mut compressed =
            Compressed::new(&self.design.scaling, (&sizes, folds), &rows_of, rotate, self.peers)?;
        (compressed.axes, compressed.ridge) = (self.axes.clone(), self.ridge());
        Ok(compressed)
    }
}

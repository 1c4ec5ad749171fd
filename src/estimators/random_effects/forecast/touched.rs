//! The levels that one task's rows touch, as further coefficients of its own.
//!
//! Their prior is their *cavity*: what all other tasks say of them. For a new task that is their
//! posterior. A training task's rows are in that posterior already, and are first divided out of it.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, s};

use super::history::{History, Trained};
use super::levels::{KnownLevels, Level, Messages};
use super::population::Population;
use crate::data::NO_LEVEL;
use crate::error::Result;
use crate::estimators::random_effects::own::parameters::Root;
use crate::estimators::random_effects::own::solve::Own;
use crate::estimators::random_effects::rows::{Mark, TaskRows};
use crate::linalg::kernels::{self, flat, flat_mut};
use crate::linalg::{self, product};

/// A task's posterior costs the cube of its coordinates. The errors of levels past this many count as noise.
const MOST_SLOTS: usize = 256;

#[derive(Clone, Default)]
pub struct Touched {
    /// Each level's first place among the task's slots. Those that training had come first.
    pub places: BTreeMap<Level, usize>,
    /// Their slots in the population, in order.
    slots: Vec<u32>,
    /// The slots' posterior deviates from its mean by L s, for standard normal s. This is the inverse of L'.
    standard: Array2<f64>,
    /// That, times the root of the cavity's covariance of s.
    loadings: Array2<f64>,
    /// That, times what the cavity changes of the levels' [effects](KnownLevels::effects).
    shifts: Array2<f64>,
}

/// Rows of [z, w, t, e] and a spare place. Their marks hold all else of their levels.
pub struct Whole {
    pub rows: Array2<f64>,
    pub marks: Vec<Mark>,
    /// For each row, the variance that its new levels may have beyond the fitted one, if it has any.
    pub doubts: Vec<Option<f64>>,
}

fn levels_of<'a>(
    known: &'a KnownLevels,
    rows: &'a TaskRows,
    i: usize,
) -> impl Iterator<Item = Level> + 'a {
    known.groupings.iter().enumerate().map(move |(g, grouping)| (g, rows.key(i, grouping.source)))
}

impl Touched {
    pub fn new(population: &Population, history: &History) -> Result<Self> {
        let Some(known) = population.levels.as_deref() else { return Ok(Self::default()) };
        let (rows, mut counts) = (&history.kept, BTreeMap::<Level, f64>::new());
        let all = (0..rows.len()).flat_map(|i| levels_of(known, rows, i));
        all.filter(|level| level.1 != NO_LEVEL)
            .for_each(|level| *counts.entry(level).or_default() += 1.0);
        let uncertain = |(level, count): (Level, f64)| {
            let (root, covariance) =
                (&known.groupings[level.0].root, known.posterior(level, &history.told).1);
            (count * root.pow2().sum() * covariance.diag().sum(), level, covariance)
        };
        let mut levels: Vec<_> = counts.into_iter().map(uncertain).collect();
        levels.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut room = MOST_SLOTS;
        levels.retain(|level| {
            room.checked_sub(level.2.nrows()).inspect(|&left| room = left).is_some()
        });
        levels.sort_by_key(|level| (known.slot(level.1).unwrap_or(u32::MAX), level.1));
        let (mut touched, mut homes, mut new) = (Self::default(), Vec::new(), Vec::new());
        for (_, level, covariance) in levels {
            touched.places.insert(level, homes.len());
            let (first, k) = (known.slot(level), covariance.nrows() as u32);
            touched.slots.extend(first.into_iter().flat_map(|first| first..first + k));
            homes.extend((0..k).map(|_| first.map(|first| known.clusters.of(first))));
            new.extend(first.is_none().then_some(covariance));
        }
        let runs = touched.slots.chunk_by(|&a, &b| known.clusters.of(a) == known.clusters.of(b));
        let trained = runs.map(|run| {
            Array2::from_shape_fn((run.len(), run.len()), |(a, b)| known.between(run[a], run[b]))
        });
        let (mut standard, mut end) = (Array2::zeros((homes.len(), homes.len())), 0);
        for covariance in trained.chain(new) {
            let own = end..end + covariance.nrows();
            end = own.end;
            standard.slice_mut(s![own.clone(), own]).assign(&inverse_root(&covariance, 0.0)?);
        }
        (touched.loadings, touched.shifts) =
            (standard.clone(), Array2::zeros((homes.len(), known.effects.ncols())));
        touched.standard = standard;
        if let Some(trained) = history.trained.as_ref().filter(|_| !touched.slots.is_empty()) {
            touched.divide_out(population, (history, trained), &homes)?;
        }
        Ok(touched)
    }

    /// Each coordinate's home is its cluster, unless training did not have its level.
    fn divide_out(
        &mut self,
        population: &Population,
        (history, trained): (&History, &Trained),
        homes: &[Option<u32>],
    ) -> Result<()> {
        /// What rounding may leave of a prior, beside the posterior's precision.
        const LEAST: f64 = 1e-12;
        let mut order =
            Vec::from_iter((0..trained.sites.len()).filter(|&i| trained.sites[i].weight > 0.0));
        order.sort_by(|&a, &b| history.kept.marks[a].time.total_cmp(&history.kept.marks[b].time));
        let (Some(uncertainty), false) = (&population.uncertainty, order.is_empty()) else {
            return Ok(());
        };
        let Whole { rows, marks, .. } =
            self.whole(population, &history.told, &history.kept.select(&order));
        let (dense, r) = (uncertainty.root.ncols(), homes.len());
        let own = homes.iter().map(|home| (0.0, f64::from(home.is_none())));
        let prior = population
            .parameters
            .extended(population.coefficients.iter().map(|&b| (b, 0.0)).chain(own));
        let z = rows.slice(s![.., ..dense + r]);
        let times: &mut dyn Iterator<Item = f64> = &mut marks.iter().map(|mark| mark.time);
        let path = population.path.as_ref().map(|path| (path.stretched(trained.stretch), times));
        let weights = order.iter().map(|&i| trained.sites[i].weight).collect();
        let own = Own::new((z, &Root::of(&prior)), (weights, prior.noise * trained.scale), path);

        let mut x = rows.slice(s![.., dense + r..]).to_owned();
        x.slice_mut(s![.., ..-1])
            .scaled_add(1.0, &product(rows.slice(s![.., ..dense]), uncertainty.root.t()));
        let residuals = order.iter().zip(&marks).zip(z.dot(&prior.mean));
        let residuals =
            residuals.map(|((&i, mark), mean)| trained.sites[i].target - mark.apart.mean - mean);
        x.column_mut(self.shifts.ncols() - 1)
            .iter_mut()
            .zip(residuals)
            .for_each(|(out, own)| *out = own);
        let slots = Array2::from_shape_fn((order.len(), r), |(i, j)| {
            if homes[j].is_some() { z[(i, dense + j)] } else { 0.0 }
        });
        let pulls = product(slots.t(), own.solve(&x).view());
        let told = linalg::gram(own.without_path(r).as_ref().unwrap_or(&own).whiten(slots).view());
        let left =
            |(a, b)| f64::from(a == b) - if homes[a] == homes[b] { told[(a, b)] } else { 0.0 };
        let root = inverse_root(&Array2::from_shape_fn((r, r), left), LEAST)?;
        self.loadings = product(self.standard.view(), root.view());
        self.shifts = product(self.loadings.view(), product(root.t(), pulls.view()).view());
        Ok(())
    }

    /// How many coordinates t and errors e a whole row has.
    pub fn widths(&self) -> (usize, usize) {
        (self.loadings.ncols(), self.shifts.ncols().saturating_sub(1))
    }

    pub fn covers(&self, population: &Population, rows: &TaskRows) -> bool {
        let levels = |known| (0..rows.len()).flat_map(move |i| levels_of(known, rows, i));
        population
            .levels
            .as_deref()
            .into_iter()
            .flat_map(levels)
            .all(|level| level.1 == NO_LEVEL || self.places.contains_key(&level))
    }

    pub fn whole(&self, population: &Population, told: &Messages, rows: &TaskRows) -> Whole {
        let (design, (r, errors)) = (&population.design, self.widths());
        let (dense, shared) = (design.own() + design.shared(), design.shared_columns(rows));
        let mut whole = Whole {
            rows: design.joined(rows.features.clone(), &shared, shared.ncols() + r + errors),
            marks: rows.marks.clone(),
            doubts: vec![None; rows.len()],
        };
        let Some(known) = population.levels.as_deref() else { return whole };
        // The covariance of a row's part from its levels with each of the task's slots.
        let (mut links, mut entries, mut along) = (vec![0.0; r], Vec::new(), vec![0.0; r]);
        for (i, out) in
            flat_mut(&mut whole.rows).chunks_exact_mut(dense + r + errors + 1).enumerate()
        {
            let ((own, errors), mut variance) = (out[dense..].split_at_mut(r), 0.0);
            (_, _) = (links.fill(0.0), entries.clear());
            for level in levels_of(known, rows, i) {
                let loadings = known.groupings[level.0].loadings(1.0, rows.row(i));
                if let Some(first) = known.slot(level) {
                    entries.extend((first..).zip(loadings));
                    continue;
                }
                let (loadings, (mean, covariance)) =
                    (Array1::from_iter(loadings), known.posterior(level, told));
                let (spread, place) = (covariance.dot(&loadings), self.places.get(&level));
                *errors.last_mut().expect("the spare place") -= mean.dot(&loadings);
                variance += spread.dot(&loadings);
                place.into_iter().for_each(|&place| {
                    links[place..][..spread.len()].copy_from_slice(flat(&spread))
                });
                let is_new = place.is_none() && !known.learned.contains_key(&level);
                let doubt = if is_new {
                    (known.doubts[level.0] - 1.0) * spread.dot(&loadings)
                } else {
                    0.0
                };
                let is_read_twice = known.groupings[level.0].is_nested
                    && known
                        .groupings
                        .iter()
                        .any(|of| !of.is_nested && of.source == known.groupings[level.0].source);
                if is_new && !is_read_twice {
                    *whole.doubts[i].get_or_insert(0.0) += doubt;
                }
            }
            for &(slot, loading) in &entries {
                kernels::add_scaled(errors, -loading, flat(&known.effects.row(slot as usize)));
                variance += entries
                    .iter()
                    .map(|&(other, by)| loading * by * known.between(slot, other))
                    .sum::<f64>();
                let home = known.clusters.of(slot);
                let first = self.slots.partition_point(|&other| known.clusters.of(other) < home);
                for (link, &other) in links[first..]
                    .iter_mut()
                    .zip(&self.slots[first..])
                    .take_while(|of| known.clusters.of(*of.1) == home)
                {
                    *link += loading * known.between(slot, other);
                }
            }
            along.fill(0.0);
            for (a, &link) in links.iter().enumerate().filter(|of| *of.1 != 0.0) {
                kernels::add_scaled(&mut along, link, flat(&self.standard.row(a)));
                kernels::add_scaled(own, link, flat(&self.loadings.row(a)));
                kernels::add_scaled(errors, link, flat(&self.shifts.row(a)));
            }
            let apart = &mut whole.marks[i].apart;
            apart.mean -= std::mem::take(errors.last_mut().expect("the spare place"));
            apart.variance = (apart.variance + variance - kernels::square(&along)).max(0.0);
        }
        whole
    }

    /// The combinations of t that a new level's slots are, given their prior `covariance`.
    pub fn combinations(&self, level: Level, covariance: &Array2<f64>) -> Array2<f64> {
        let first = self.places[&level];
        product(covariance.view(), self.loadings.slice(s![first..first + covariance.nrows(), ..]))
    }
}

/// R with R R' the inverse of a covariance. Variances below `least` count as that, or if it is 0 as none.
fn inverse_root(covariance: &Array2<f64>, least: f64) -> Result<Array2<f64>> {
    let eigen = linalg::eigen(covariance.view())?;
    let cutoff = 8.0 * f64::EPSILON * linalg::max_abs(&eigen.values);
    let factor = |value: f64| {
        if value > cutoff || least > 0.0 { value.max(least).sqrt().recip() } else { 0.0 }
    };
    Ok(Array2::from_shape_fn(covariance.dim(), |(i, j)| {
        eigen.vectors[(i, j)] * factor(eigen.values[j])
    }))
}

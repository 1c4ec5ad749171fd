//! The levels that one task's rows touch, as further coefficients of its own.
//!
//! Their prior is their *cavity*: what all other tasks say of them. For a new task that is their
//! posterior. A training task's rows are in that posterior already, and are first divided out of it.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, ArrayView2, s};

use super::history::{History, Trained};
use super::levels::{KnownLevels, Level, Messages};
use super::population::Population;
use crate::data::NO_LEVEL;
use crate::error::Result;
use crate::estimators::random_effects::own::parameters::Root;
use crate::estimators::random_effects::own::solve::Own;
use crate::estimators::random_effects::rows::{Mark, TaskRows};
use crate::estimators::random_effects::shared::clusters::Clusters;
use crate::linalg::kernels::{self, flat, flat_mut};
use crate::linalg::{self, Left, add_short, add_small_product, product};

/// A task's posterior costs the cube of its coordinates. The errors of levels past this many count as noise.
const MOST_SLOTS: usize = 256;

#[derive(Clone, Default)]
pub struct Touched {
    /// Each level's first place among the task's slots. Those that training had come first.
    pub places: BTreeMap<Level, usize>,
    /// Their slots in the population, in order.
    slots: Vec<u32>,
    /// Its slots whose errors are related: those of one cluster, or of one new level.
    blocks: Clusters,
    /// The slots' posterior deviates from its mean by L s, for standard normal s. This is the inverse of L',
    /// in those blocks.
    standard: Vec<f64>,
    /// That, times the root of the cavity's covariance of s.
    loadings: Vec<f64>,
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
        let rows = &history.kept;
        let all = (0..rows.len()).flat_map(|i| levels_of(known, rows, i));
        let mut all = Vec::from_iter(all.filter(|level| level.1 != NO_LEVEL));
        all.sort_unstable();
        let uncertain = |same: &[Level]| {
            let (level, grouping) = (same[0], &known.groupings[same[0].0]);
            let variance = match known.slot(level) {
                Some(first) => {
                    (first..).take(grouping.width()).map(|slot| known.between(slot, slot)).sum()
                }
                None => known.posterior(level, &history.told).1.diag().sum(),
            };
            let squares: f64 = grouping.root.iter().map(|entry| entry * entry).sum();
            (same.len() as f64 * squares * variance, level, grouping.width())
        };
        let mut levels: Vec<_> = all.chunk_by(|a, b| a == b).map(uncertain).collect();
        levels.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut room = MOST_SLOTS;
        levels.retain(|level| room.checked_sub(level.2).inspect(|&left| room = left).is_some());
        levels.sort_by_key(|level| (known.slot(level.1).unwrap_or(u32::MAX), level.1));
        let (mut touched, mut places, mut new, mut count) =
            (Self::default(), Vec::new(), Vec::new(), 0);
        for (_, level, k) in levels {
            places.push((level, count));
            count += k;
            match known.slot(level) {
                Some(first) => touched.slots.extend((first..).take(k)),
                None => new.push(known.posterior(level, &history.told).1),
            }
        }
        touched.places = places.into_iter().collect();
        let runs = touched.slots.chunk_by(|&a, &b| known.clusters.of(a) == known.clusters.of(b));
        let trained = runs.map(|run| {
            Array2::from_shape_fn((run.len(), run.len()), |(a, b)| known.between(run[a], run[b]))
        });
        for covariance in trained.chain(new) {
            touched.blocks.push(covariance.nrows());
            touched.standard.extend(&inverse_root(&covariance, 0.0)?);
        }
        (touched.loadings, touched.shifts) =
            (touched.standard.clone(), Array2::zeros((count, known.effects.ncols())));
        if let Some(trained) = history.trained.as_ref().filter(|_| !touched.slots.is_empty()) {
            touched.divide_out(population, (history, trained))?;
        }
        Ok(touched)
    }

    fn divide_out(
        &mut self,
        population: &Population,
        (history, trained): (&History, &Trained),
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
        let (dense, r) = (uncertainty.root.ncols(), self.blocks.slots());
        let own = (0..r).map(|j| (0.0, f64::from(j >= self.slots.len())));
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
        let slots =
            z.slice(s![.., dense..dense + self.slots.len()]).as_standard_layout().into_owned();
        let (pulls, width) = (product(slots.t(), own.solve(x).view()), self.shifts.ncols());
        let whitened = own.without_path(r).as_ref().unwrap_or(&own).whiten(slots);
        let (told, mut turned) = (product(whitened.t(), whitened.view()), Vec::new());
        for (block, entries) in self.blocks.iter().take_while(|of| of.0.start < self.slots.len()) {
            let (k, first) = (block.len(), block.start);
            let left = |(a, b)| f64::from(a == b) - told[(first + a, first + b)];
            let root = Vec::from_iter(inverse_root(&Array2::from_shape_fn((k, k), left), LEAST)?);
            let loadings = &mut self.loadings[entries.clone()];
            loadings.fill(0.0);
            add_small_product(loadings, 1.0, Left::Rows(&self.standard[entries]), &root, [k, k, k]);
            turned.clear();
            turned.resize(k * width, 0.0);
            add_small_product(
                &mut turned,
                1.0,
                Left::Columns(&root),
                &flat(&pulls)[first * width..],
                [k, k, width],
            );
            let shifts = &mut flat_mut(&mut self.shifts)[first * width..];
            add_small_product(shifts, 1.0, Left::Rows(loadings), &turned, [k, k, width]);
        }
        Ok(())
    }

    /// How many coordinates t and errors e a whole row has.
    pub fn widths(&self) -> (usize, usize) {
        (self.blocks.slots(), self.shifts.ncols().saturating_sub(1))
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
            rows: design.joined(rows.features.clone(), [&shared], shared.ncols() + r + errors),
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
                add_short(errors, -loading, &flat(&known.effects)[slot as usize * errors.len()..]);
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
                let (block, row) = self.blocks.row(a as u32);
                add_short(&mut along[block.clone()], link, &self.standard[row.clone()]);
                add_short(&mut own[block], link, &self.loadings[row]);
                add_short(errors, link, &flat(&self.shifts)[a * errors.len()..]);
            }
            let apart = &mut whole.marks[i].apart;
            apart.mean -= std::mem::take(errors.last_mut().expect("the spare place"));
            apart.variance = (apart.variance + variance - kernels::square(&along)).max(0.0);
        }
        whole
    }

    /// The combinations of t that a new level's slots are, given their prior `covariance`.
    pub fn combinations(&self, level: Level, covariance: &Array2<f64>) -> Array2<f64> {
        let (block, row) = self.blocks.row(self.places[&level] as u32);
        let loadings = ArrayView2::from_shape(covariance.dim(), &self.loadings[row.start..])
            .expect("a square");
        let mut all = Array2::zeros((block.len(), self.blocks.slots()));
        all.slice_mut(s![.., block]).assign(&covariance.dot(&loadings));
        all
    }

    pub fn entries(&self) -> usize {
        2 * self.standard.len() + self.shifts.len()
    }
}

/// R with R R' the inverse of a covariance. Variances below `least` count as that, or if it is 0 as none.
fn inverse_root(covariance: &Array2<f64>, least: f64) -> Result<Array2<f64>> {
    /// No variance is near rounding, or near `least`, while the inverse stays below this many times that.
    const CLEAR: f64 = 1e-4;
    let floor = least.max(f64::EPSILON * covariance.diag().sum());
    let is_clear =
        |root: &Array2<f64>| root.iter().map(|entry| entry * entry).sum::<f64>() * floor < CLEAR;
    if let Some(root) = linalg::inverse_cholesky(covariance.view()).filter(is_clear) {
        return Ok(root.reversed_axes());
    }
    let eigen = linalg::eigen(covariance.view())?;
    let cutoff = 8.0 * f64::EPSILON * linalg::max_abs(&eigen.values);
    let factor = |value: f64| {
        if value > cutoff || least > 0.0 { value.max(least).sqrt().recip() } else { 0.0 }
    };
    Ok(Array2::from_shape_fn(covariance.dim(), |(i, j)| {
        eigen.vectors[(i, j)] * factor(eigen.values[j])
    }))
}

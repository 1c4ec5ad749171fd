//! The posterior of all groupings' levels, while they are fitted.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::clusters::{self, Arrangement, Clusters, NO_SLOT};
use super::grouping::Grouping;
use super::incidence::Incidence;
use super::local::Local;
use super::strides::Strides;
use crate::data::{LevelKey, NO_LEVEL};
use crate::error::{Error, Result, ensure};
use crate::estimators::random_effects::rows::TaskRows;
use crate::linalg::kernels::{self, flat, flat_mut};
use crate::linalg::{self, Left, add_small_product, parallel, product};
use crate::shards::Peers;

/// The levels' numbers index arrays.
const MOST_LEVELS: usize = 1 << 24;

/// Which slots each level and each task has.
#[derive(Debug)]
pub struct Layout {
    /// Each grouping's levels among those of all.
    pub levels: Vec<Range<usize>>,
    pub slots: Vec<u32>,
    pub clusters: Clusters,
    is_exact: bool,
    /// Each task's slots in order, and for each row and grouping the place of its first.
    tasks: Vec<(Vec<u32>, Vec<u32>)>,
}

#[derive(Clone)]
pub struct Levels {
    pub groupings: Vec<Grouping>,
    pub layout: Arc<Layout>,
    /// Each slot's posterior mean, were each dense column the residuals. The last is for those.
    pub effects: Array2<f64>,
    /// The slots' covariance within each cluster, given the dense coefficients.
    pub covariance: Vec<f64>,
    strides: Strides,
}

/// A task's different keys, in order.
pub fn distinct(keys: impl Iterator<Item = LevelKey>) -> Vec<LevelKey> {
    let mut keys: Vec<LevelKey> = keys.filter(|&key| key != NO_LEVEL).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

impl Levels {
    /// `keys` has every task's [keys](TaskRows::keys), of `sources` for each row.
    pub fn new(
        groupings: Vec<Grouping>,
        (keys, sources): (&[Vec<LevelKey>], usize),
        peers: Peers<'_>,
    ) -> Result<Self> {
        let (mut levels, count) = (Vec::<Range<usize>>::new(), groupings.len());
        let mut ids: Vec<Vec<u32>> =
            keys.iter().map(|own| vec![NO_SLOT; own.len() / sources * count]).collect();
        for (g, grouping) in groupings.iter().enumerate() {
            let of = |k: usize| keys[k][grouping.source..].iter().step_by(sources).copied();
            let own: Vec<Vec<LevelKey>> = (0..keys.len()).map(|k| distinct(of(k))).collect();
            let largest =
                own.iter().filter_map(|own| own.last()).max().map_or(-1.0, |&key| key as f64);
            let largest = peers.largest(largest)?;
            ensure::range("a level's number", largest, largest < MOST_LEVELS as f64, "below 2^24")?;
            let (mut next, total) = match grouping.is_nested {
                true => peers.place(own.iter().map(Vec::len).sum())?,
                false => (0, (largest + 1.0) as usize),
            };
            let first = levels.last().map_or(0, |last| last.end);
            for (k, ids) in ids.iter_mut().enumerate() {
                for (id, key) in
                    ids[g..].iter_mut().step_by(count).zip(of(k)).filter(|of| of.1 != NO_LEVEL)
                {
                    let nested = || next + own[k].partition_point(|&other| other < key);
                    *id = (first + if grouping.is_nested { nested() } else { key as usize }) as u32;
                }
                next += own[k].len();
            }
            levels.push(first..first + total);
        }
        let sizes: Vec<_> =
            levels.iter().cloned().zip(groupings.iter().map(Grouping::width)).collect();
        let Arrangement { slots, clusters, is_exact } = clusters::arrange(&sizes, &ids, peers)?;
        let of_task = |ids: Vec<u32>| {
            let firsts = ids.iter().map(|&id| slots.get(id as usize).copied().unwrap_or(NO_SLOT));
            let named = firsts.clone().zip(groupings.iter().cycle()).filter(|of| of.0 != NO_SLOT);
            let mut own: Vec<u32> =
                named.flat_map(|(first, of)| first..first + of.width() as u32).collect();
            own.sort_unstable();
            own.dedup();
            let place =
                |first: u32| own.binary_search(&first).map_or(NO_SLOT, |place| place as u32);
            let places = firsts.map(place).collect();
            (own, places)
        };
        let tasks = ids.into_iter().map(of_task).collect();
        Ok(Self {
            effects: Array2::zeros((clusters.slots(), 1)),
            covariance: Vec::new(),
            strides: Strides::new(count),
            layout: Arc::new(Layout { levels, slots, clusters, is_exact, tasks }),
            groupings,
        })
    }

    /// That of these tasks, which have these rows.
    pub fn incidence(&self, tasks: &[usize], rows: &TaskRows) -> Incidence {
        let (per_row, count) =
            (self.groupings.iter().map(Grouping::width).sum(), self.groupings.len());
        let (mut slots, mut ends) = (Vec::new(), Vec::with_capacity(tasks.len()));
        let (mut entries, mut row) = (vec![(0, 0.0); rows.len() * per_row], 0);
        for (own, places) in tasks.iter().map(|&k| &self.layout.tasks[k]) {
            let (first, size, mut column) = (slots.len() as u32, places.len() / count, 0);
            for (g, grouping) in self.groupings.iter().enumerate() {
                let (k, sd) = (grouping.width(), grouping.root[(0, 0)]);
                for i in (0..size).filter(|i| places[i * count + g] != NO_SLOT) {
                    let (out, place) = (
                        &mut entries[(row + i) * per_row + column..][..k],
                        first + places[i * count + g],
                    );
                    match out {
                        [only] => *only = (place, sd),
                        _ => out
                            .iter_mut()
                            .zip((place..).zip(grouping.loadings(1.0, rows.row(row + i))))
                            .for_each(|(out, own)| *out = own),
                    }
                }
                column += k;
            }
            slots.extend(own);
            ends.push(slots.len());
            row += size;
        }
        // A blank has the loading 0 on the first slot, so there must be one.
        if slots.is_empty() {
            Incidence::default()
        } else {
            Incidence { slots, ends, entries, per_row }
        }
    }

    pub fn errors(&self) -> (&Clusters, &[f64]) {
        (&self.layout.clusters, &self.covariance)
    }

    /// The first slot of each level of a grouping that has any row.
    pub fn firsts(&self, g: usize) -> impl Iterator<Item = usize> + Clone {
        let slots = self.layout.slots[self.layout.levels[g].clone()].iter();
        slots.filter(|&&slot| slot != NO_SLOT).map(|&slot| slot as usize)
    }

    /// What the rows took from the covariance of the level whose `k` slots begin here.
    pub fn told(&self, first: usize, k: usize) -> impl Iterator<Item = f64> {
        let entry = move |a: usize, b: usize| {
            self.layout.clusters.entry((first + a) as u32, (first + b) as u32)
        };
        let told =
            move |(a, b)| f64::from(a == b) - self.covariance[entry(a, b).expect("one level")];
        (0..k * k).map(move |i| told((i / k, i % k)))
    }

    /// The degrees of freedom that the levels use.
    pub fn used(&self) -> f64 {
        (0..self.effects.nrows()).flat_map(|slot| self.told(slot, 1)).sum()
    }

    /// Inverts the slots' precision in each cluster, and returns the logarithm of its determinant.
    fn find_covariance(&mut self, locals: &[Local], peers: Peers<'_>) -> Result<f64> {
        let (clusters, mut logs) = (&self.layout.clusters, 0.0);
        let mut all = vec![0.0; clusters.entries()];
        locals
            .iter()
            .for_each(|local| local.incidence.add_information(&mut all, local.sparse(), clusters));
        peers.sum(&mut [&mut all])?;
        for (slots, entries) in clusters.iter() {
            let (size, own) = (slots.len(), &mut all[entries]);
            // Rounding moves an entry by a little of the largest.
            let floor = 1.0 + 64.0 * f64::EPSILON * linalg::max_abs(&*own);
            own.iter_mut().step_by(size + 1).for_each(|entry| *entry = entry.max(0.0) + floor);
            if let [only] = own {
                (logs, *only) = (logs + only.ln(), only.recip());
                continue;
            }
            let root = linalg::inverse_cholesky(
                ArrayView2::from_shape((size, size), own).expect("a square"),
            );
            let root =
                root.ok_or(Error::Numerical { what: "the levels' precision is not positive" })?;
            logs -= 2.0 * root.diag().ln().sum();
            own.copy_from_slice(flat(&product(root.t(), root.view())));
        }
        self.covariance = all;
        Ok(logs)
    }

    /// The covariance times a row for each slot.
    fn times(&self, x: &Array2<f64>) -> Array2<f64> {
        let (mut out, width) = (Array2::zeros(x.dim()), x.ncols());
        for (slots, entries) in self.layout.clusters.iter() {
            let (own, first, size) =
                (Left::Rows(&self.covariance[entries]), slots.start * width, slots.len());
            add_small_product(
                &mut flat_mut(&mut out)[first..],
                1.0,
                own,
                &flat(x)[first..],
                [size, size, width],
            );
        }
        out
    }

    /// For X = x + sign Z U, with or without the tasks' own x: Z' C^-1 X, and each column's X' C^-1 X.
    fn pull(
        locals: &[Local],
        (effects, sign, with_own): (&Array2<f64>, f64, bool),
        peers: Peers<'_>,
    ) -> Result<(Array2<f64>, Array1<f64>)> {
        let piece = |part: Range<usize>| {
            let (mut sum, mut energy) =
                (Array2::zeros(effects.dim()), Array1::zeros(effects.ncols()));
            for local in &locals[part] {
                let mut x = if with_own { local.x.clone() } else { Array2::zeros(local.x.dim()) };
                local.incidence.add_to(&mut x, sign, effects);
                let before = with_own.then(|| x.clone());
                let solved = local.own.solve(x);
                local.incidence.scatter(&mut sum, &solved);
                before.into_iter().for_each(|x| energy += &column_dots(&x, &solved));
            }
            (sum, energy)
        };
        let entries: usize = locals.iter().map(|local| local.x.len()).sum();
        let pieces = parallel::pieces_for(8 * entries).min(entries / (4 * effects.len()).max(1));
        let (mut sum, mut energy) =
            parallel::reduce(0..locals.len(), pieces, &piece, &|a, b| (a.0 + b.0, a.1 + b.1));
        peers.sum(&mut [flat_mut(&mut sum), flat_mut(&mut energy)]).map(|()| (sum, energy))
    }

    /// Finds the effects by conjugate gradients, from the last ones. The clusters' covariance is the
    /// preconditioner, so where that is exact, one step is. Returns the log determinant of the precision.
    pub fn solve(&mut self, locals: &[Local], width: usize, peers: Peers<'_>) -> Result<f64> {
        /// The share of a column's squares that may be left to gain.
        const TOLERANCE: f64 = 1e-9;
        const MOST_STEPS: usize = 300;
        let logs = self.find_covariance(locals, peers)?;
        if self.effects.ncols() != width {
            let last = self.effects.column(self.effects.ncols() - 1).to_owned();
            self.effects = Array2::zeros((last.len(), width));
            self.effects.column_mut(width - 1).assign(&last);
        }
        let (mut left, mut energy) = Self::pull(locals, (&self.effects, -1.0, true), peers)?;
        left -= &self.effects;
        energy += &column_dots(&self.effects, &self.effects);
        let mut direction = self.times(&left);
        let [pathless] =
            peers.totals([f64::from(locals.iter().any(|local| local.pathless.is_some()))])?;
        if self.layout.is_exact && pathless == 0.0 {
            self.effects += &direction;
            return Ok(logs);
        }
        let ratios = |top: &Array1<f64>, bottom: &Array1<f64>| {
            Array1::from_shape_fn(width, |j| if bottom[j] > 0.0 { top[j] / bottom[j] } else { 0.0 })
        };
        let mut size = column_dots(&left, &direction);
        for _ in 0..MOST_STEPS {
            if size.iter().zip(&energy).all(|(size, energy)| *size <= TOLERANCE * energy.abs()) {
                break;
            }
            let moved = Self::pull(locals, (&direction, 1.0, false), peers)?.0 + &direction;
            let lengths = ratios(&size, &column_dots(&direction, &moved));
            self.effects += &(&direction * &lengths);
            (left, energy) = (left - moved * &lengths, energy - &lengths * &size);
            let next = self.times(&left);
            let before = std::mem::replace(&mut size, column_dots(&left, &next));
            direction = next + direction * ratios(&size, &before);
        }
        Ok(logs)
    }

    /// One step on each grouping's covariance. `root` is that of the dense coefficients' errors, as far
    /// as they count. Returns the most by which the logarithm of a variance rose.
    pub fn refit(&mut self, root: ArrayView2<'_, f64>, noise: f64) -> Result<f64> {
        /// A standard deviation this small beside the noise's stands for 0, and can grow again.
        const LEAST_SD: f64 = 1e-4;
        let (errors, mut steps) = (product(self.effects.slice(s![.., ..-1]), root.t()), Vec::new());
        let row = |slot: usize| &flat(&errors)[slot * errors.ncols()..][..errors.ncols()];
        for g in 0..self.groupings.len() {
            let (k, firsts) = (self.groupings[g].width(), Vec::from_iter(self.firsts(g)));
            let last = self.effects.ncols() - 1;
            let means = Array2::from_shape_fn((firsts.len(), k), |(l, a)| {
                self.effects[(firsts[l] + a, last)]
            });
            let told = firsts.iter().flat_map(|&first| {
                let less = move |(i, told): (usize, f64)| {
                    told - kernels::dot(row(first + i / k), row(first + i % k))
                };
                self.told(first, k).enumerate().map(less)
            });
            steps.push(self.groupings[g].step(&means, &Vec::from_iter(told))?);
        }
        let rise = steps.iter().flat_map(|step| &step.logs).fold(0.0, |most, &log| log.max(most));
        self.strides.adjust(&mut steps);
        for (g, step) in steps.into_iter().enumerate() {
            let (back, k) =
                (self.groupings[g].take(step, LEAST_SD * noise.sqrt())?, self.groupings[g].width());
            for first in Vec::from_iter(self.firsts(g)) {
                match k {
                    1 => self.effects.row_mut(first).mapv_inplace(|entry| entry * back[(0, 0)]),
                    _ => {
                        let mut own =
                            self.effects.slice_axis_mut(Axis(0), (first..first + k).into());
                        let moved = product(back.view(), own.view());
                        own.assign(&moved);
                    }
                }
            }
        }
        Ok(rise)
    }
}

fn column_dots(a: &Array2<f64>, b: &Array2<f64>) -> Array1<f64> {
    let mut sums = vec![0.0; a.ncols()];
    for (a, b) in flat(a).chunks_exact(sums.len()).zip(flat(b).chunks_exact(a.ncols())) {
        sums.iter_mut().zip(a).zip(b).for_each(|((sum, a), b)| *sum += a * b);
    }
    sums.into()
}

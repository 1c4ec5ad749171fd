//! The tasks in standard units, each compressed once.
//!
//! A row is [1, x, y] times the root of its weight, or [x, y] without an intercept. The p
//! coefficients go with all entries but the last.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::bundle::Bundle;
use super::likelihood::Parameters;
use super::selection::FOLDS;
use super::{RandomEffects, Spread};
use crate::error::{Result, ensure};
use crate::estimators::transform::{compressed, weighted_mean};
use crate::linalg::kernels::{flat, flat_mut};
use crate::linalg::packs::LANES;
use crate::linalg::{self, binary_scale, parallel};
use crate::models::{Task, Tasks};

/// The map from the user's units to standard ones.
#[derive(Clone, Debug)]
pub(super) struct Scaling {
    pub intercept: bool,
    pub x_center: Array1<f64>,
    /// One over each column's spread, or 0 for a column that has none.
    pub x_factor: Array1<f64>,
    pub y_center: f64,
    pub y_unit: f64,
    pub weight_unit: f64,
    /// For each coefficient, 1 if it may differ between tasks, or else 0.
    pub varies: Array1<f64>,
}

/// Each column's weighted centre, and its root mean square about that. `extents` bound the
/// columns' magnitudes, and keep the squares in range.
fn center_and_spread(
    x: ArrayView2<'_, f64>,
    all: &Task<'_>,
    extents: &[f64],
    centered: bool,
) -> (Array1<f64>, Array1<f64>) {
    let center = if centered { weighted_mean(x, all.weights()) } else { Array1::zeros(x.ncols()) };
    let factors: Array1<f64> = extents.iter().map(|&extent| binary_scale(extent).recip()).collect();
    let total = all.weights().map_or(x.nrows() as f64, |weights| weights.sum());
    let piece = |rows: Range<usize>| {
        let mut squares = Array1::zeros(x.ncols());
        for i in rows {
            let share = all.weight(i) / total;
            ndarray::Zip::from(&mut squares).and(x.row(i)).and(&center).and(&factors).for_each(
                |sum: &mut f64, &x, &center, &factor| {
                    *sum += share * ((x - center) * factor).powi(2)
                },
            );
        }
        squares
    };
    let mut spread =
        parallel::reduce(0..x.nrows(), parallel::pieces_for(x.len()), &piece, &|a, b| a + b).sqrt()
            / factors;
    // A column that varies only in its last bits is constant.
    spread.zip_mut_with(&center, |spread, center| {
        *spread *= f64::from(*spread > 2.0 * f64::EPSILON * center.abs())
    });
    (center, spread)
}

impl Scaling {
    fn new(tasks: &Tasks, settings: &RandomEffects) -> Result<Self> {
        let (all, intercept) = (tasks.pooled(), settings.intercept);
        let (x_center, x_spread) = center_and_spread(all.x(), &all, tasks.extents(), intercept);
        let y_extent = linalg::max_abs(all.y());
        let (y_center, y_spread) =
            center_and_spread(all.y().insert_axis(Axis(1)), &all, &[y_extent], intercept);
        let x_factor = x_spread.mapv(|spread| if spread > 0.0 { spread.recip() } else { 0.0 });
        let y_unit = [y_spread[0], y_extent].into_iter().find(|&unit| unit > 0.0).unwrap_or(1.0);
        ensure::finite(
            "a column varies too little to standardise; rescale the data",
            x_factor.iter().chain([&y_unit.recip()]),
        )?;
        let slopes = x_factor
            .iter()
            .enumerate()
            .map(|(j, &factor)| f64::from(factor > 0.0 && !settings.shared_only.contains(&j)));
        Ok(Self {
            varies: intercept.then_some(1.0).into_iter().chain(slopes).collect(),
            weight_unit: all.weights().map_or(1.0, |weights| weights.sum() / tasks.rows() as f64),
            y_center: y_center[0],
            intercept,
            x_center,
            x_factor,
            y_unit,
        })
    }

    pub(super) fn dimension(&self) -> usize {
        self.x_factor.len()
    }

    /// Where the slopes begin among the coefficients.
    pub(super) fn offset(&self) -> usize {
        usize::from(self.intercept)
    }

    pub(super) fn coefficients(&self) -> usize {
        self.varies.len()
    }

    /// 1 for each slope that may differ between tasks, and 0 for every other coefficient.
    pub(super) fn varying_slopes(&self) -> Array1<f64> {
        let mut mask = self.varies.clone();
        mask.slice_mut(s![..self.offset()]).fill(0.0);
        mask
    }

    /// Writes the p + 1 entries of a standard row.
    pub(super) fn write(&self, x: &[f64], y: f64, weight: f64, out: &mut [f64]) {
        let root = (weight / self.weight_unit).sqrt();
        out[0] = root;
        for (((out, x), center), factor) in out[self.offset()..]
            .iter_mut()
            .zip(x)
            .zip(flat(&self.x_center))
            .zip(flat(&self.x_factor))
        {
            *out = (x - center) * factor * root;
        }
        out[self.coefficients()] = (y - self.y_center) / self.y_unit * root;
    }

    /// What a standard coefficient of 1 is in the user's units, centring apart.
    pub(super) fn units(&self) -> Array1<f64> {
        self.intercept
            .then_some(&1.0)
            .into_iter()
            .chain(&self.x_factor)
            .map(|factor| factor * self.y_unit)
            .collect()
    }

    /// The linear part of the map from standard coefficients to the user's.
    pub(super) fn to_user(&self, standard: ndarray::ArrayView1<'_, f64>) -> Array1<f64> {
        let mut user = self.units() * standard;
        if self.intercept {
            user[0] -= user.slice(s![1..]).dot(&self.x_center);
        }
        user
    }

    /// The user's coefficients, the intercept first if there is one.
    pub(super) fn mean_to_user(&self, standard: ndarray::ArrayView1<'_, f64>) -> Array1<f64> {
        let mut user = self.to_user(standard);
        user.slice_mut(s![..self.offset()]).mapv_inplace(|intercept| intercept + self.y_center);
        user
    }
}

/// At most p + 1 rows that stand for all of a task's. Any rotation of them is as good.
#[derive(Clone, Debug)]
pub(super) struct Block {
    pub rows: Array2<f64>,
    /// How many rows they stand for.
    pub count: usize,
}

impl Block {
    /// How many rows the compression dropped. Each adds only the noise to the likelihood.
    pub(super) fn compressed_away(&self) -> f64 {
        (self.count - self.rows.nrows()) as f64
    }

    /// With Z the rows' features and S the prior's covariance: y - Z mean, Z S and Z S Z'.
    pub(super) fn under(&self, prior: &Parameters) -> (Array1<f64>, Array2<f64>, Array2<f64>) {
        let z = self.rows.slice(s![.., ..-1]).to_owned();
        let (loadings, mut gains) =
            (linalg::product(z.view(), prior.factor.t()), &z * &prior.spread);
        linalg::add_product(gains.view_mut(), 1.0, loadings.view(), prior.factor.view());
        let signal = linalg::product(gains.view(), z.t());
        (&self.rows.column(z.ncols()) - &z.dot(&prior.mean), gains, signal)
    }

    /// Rotates the rows until their varying slopes' entries are orthogonal, which turns an
    /// isotropic spread into noise on each row. Returns those entries' squared lengths.
    fn rotate(&mut self, varying_slopes: &Array1<f64>) -> Result<Vec<f64>> {
        let varying = &self.rows.slice(s![.., ..varying_slopes.len()]) * varying_slopes;
        let eigen = linalg::eigen(linalg::product(varying.view(), varying.t()).view())?;
        self.rows = linalg::product(eigen.vectors.t(), self.rows.view());
        Ok(eigen.values.iter().map(|value| value.max(0.0)).collect())
    }
}

pub(super) struct Design {
    pub scaling: Scaling,
    pub bundles: Vec<Bundle>,
    /// Each task's place among the lanes of all bundles.
    pub places: Vec<usize>,
    /// For each coefficient, 1 if its mean is fitted, or else 0.
    pub has_mean: Array1<f64>,
    /// Added to the standard objective of all tasks, this gives the user's negative log-likelihood.
    pub constant: f64,
}

impl Design {
    pub(super) fn new(tasks: &Tasks, settings: &RandomEffects) -> Result<Self> {
        let scaling = Scaling::new(tasks, settings)?;
        let (width, varying_slopes) = (scaling.coefficients() + 1, scaling.varying_slopes());
        let rotate = settings.spread.is_none_or(|spread| spread == Spread::Isotropic);
        let prepare = |j: usize| -> Result<(usize, Block, Vec<f64>)> {
            let task = tasks.task(j);
            let mut rows = Array2::zeros((task.rows(), width));
            for (i, out) in flat_mut(&mut rows).chunks_exact_mut(width).enumerate() {
                scaling.write(task.row(i), task.y()[i], task.weight(i), out);
            }
            let mut block = Block { rows: compressed(rows), count: task.rows() };
            let spectrum = if rotate { block.rotate(&varying_slopes)? } else { Vec::new() };
            Ok((j, block, spectrum))
        };
        // Tasks of one height need no padding, and those of one fold are skipped together.
        let mut order: Vec<usize> = (0..tasks.len()).collect();
        order.sort_by_key(|&j| (tasks.range(j).len().min(width), j % FOLDS));
        let mut places = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &j)| places[j] = place);
        let bundle = |b: usize| {
            let members = order[b * LANES..].iter().take(LANES).map(|&j| prepare(j));
            Ok(Bundle::new(&members.collect::<Result<Vec<_>>>()?))
        };
        let pieces = parallel::pieces_for(8 * tasks.rows() * width);
        let bundles = parallel::map(order.len().div_ceil(LANES), pieces, bundle)
            .into_iter()
            .collect::<Result<_>>()?;

        let shared = |j: usize| settings.mean || settings.shared_only.contains(&j);
        let has_mean = settings
            .intercept
            .then_some(1.0)
            .into_iter()
            .chain((0..tasks.dimension()).map(|j| f64::from(shared(j))))
            .collect();
        let log_weights: f64 = tasks
            .pooled()
            .weights()
            .map_or(0.0, |weights| weights.iter().map(|w| w.ln() - scaling.weight_unit.ln()).sum());
        let constant = tasks.rows() as f64
            * (std::f64::consts::TAU.ln() / 2.0 + scaling.y_unit.ln())
            - log_weights / 2.0;
        Ok(Self { scaling, bundles, places, has_mean, constant })
    }

    pub(super) fn block(&self, task: usize) -> Block {
        self.bundles[self.places[task] / LANES].block(self.places[task] % LANES)
    }

    /// Each bundle is freed as its blocks are made, so the rows are never held twice.
    pub(super) fn into_blocks(self) -> (Scaling, Vec<Block>) {
        let mut blocks = vec![Block { rows: Array2::zeros((0, 0)), count: 0 }; self.places.len()];
        for bundle in self.bundles {
            for (lane, &(task, _)) in bundle.members.iter().enumerate() {
                blocks[task] = bundle.block(lane);
            }
        }
        (self.scaling, blocks)
    }
}

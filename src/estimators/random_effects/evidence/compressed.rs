//! All tasks as Gaussian rows, compressed and bundled. It is built anew whenever the rows change.

use std::sync::Arc;

use ndarray::{Array1, Array2};

use super::allowance::Allowance;
use super::bundle::Bundle;
use super::scatter::Scatter;
use crate::error::Result;
use crate::estimators::random_effects::design::scaling::Scaling;
use crate::estimators::random_effects::own::block::Block;
use crate::estimators::random_effects::own::parameters::Penalty;
use crate::linalg::packs::LANES;
use crate::linalg::{self, parallel};
use crate::shards::Peers;

/// A task is held out in the fold that is its rank modulo this.
pub const FOLDS: usize = 5;

/// Some tasks' rows, one task after another, as the Gaussian model is to see them.
pub struct GaussianRows {
    /// Each has weight 1.
    pub rows: Array2<f64>,
    /// The sum of the logarithms of the weights that they had.
    pub log_weight: f64,
}

pub struct Compressed<'a> {
    pub scaling: Scaling,
    pub peers: Peers<'a>,
    pub bundles: Vec<Bundle>,
    /// Each task's place among the lanes of all bundles.
    places: Vec<usize>,
    pub scatter: Scatter,
    /// Added to the standard objective of all tasks, this gives the user's negative log-likelihood.
    pub constant: f64,
    /// Whether less than half of all rows are left.
    pub is_much_shorter: bool,
    /// Where p x p is too large: the slopes' leading axes, which steer the search in its place.
    pub axes: Option<Arc<Axes>>,
    /// Each task's fold.
    pub folds: Vec<usize>,
    /// The precision of each mean's prior, beside that of a shape's penalty.
    pub ridge: Array1<f64>,
    /// For the error of what was taken off the targets, if a climb is to allow for it.
    pub allowance: Option<Allowance>,
}

/// The directions in which the standard features vary most.
pub struct Axes {
    /// Orthonormal rows of p entries, with 0 for the intercept.
    pub directions: Array2<f64>,
    /// Each one's share of the variance of all features.
    pub shares: Vec<f64>,
}

impl<'a> Compressed<'a> {
    /// `sizes` counts each task's rows. Rotating them makes an isotropic spread cheap to fit, at
    /// the cost of some twenty evaluations without.
    pub fn new(
        scaling: &Scaling,
        (sizes, folds): (&[usize], Vec<usize>),
        rows_of: &(dyn Fn(&[usize]) -> GaussianRows + Sync),
        rotate: bool,
        peers: Peers<'a>,
    ) -> Result<Self> {
        let (width, varying_slopes) = (scaling.coefficients() + 1, scaling.varying_slopes());
        let rotate = rotate && varying_slopes.sum() > 0.0;
        // Tasks of one height need no padding, and those of one fold are skipped together.
        let mut order: Vec<usize> = (0..sizes.len()).collect();
        order.sort_by_key(|&k| (sizes[k].min(width), folds[k], sizes[k]));
        let mut places = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &k)| places[k] = place);
        let bundle = |b: usize| -> Result<_> {
            let numbers = &order[b * LANES..order.len().min((b + 1) * LANES)];
            let GaussianRows { rows, log_weight } = rows_of(numbers);
            let bundle = Bundle::new(numbers.iter().map(|&k| (k, sizes[k])).collect(), &rows);
            let scatter = Scatter::of(&bundle, scaling);
            let bundle = if rotate { bundle.rotated(&varying_slopes)? } else { bundle };
            Ok((bundle, scatter, log_weight))
        };
        let rows: usize = sizes.iter().sum();
        let mut bundles = Vec::new();
        let (mut scatter, mut log_weight) = (Scatter::default(), 0.0);
        let pieces = parallel::pieces_for(8 * rows * width);
        for made in parallel::map(order.len().div_ceil(LANES), pieces, bundle) {
            let made = made?;
            bundles.push(made.0);
            (scatter, log_weight) = (scatter.join(made.1), log_weight + made.2);
        }
        let per_row = std::f64::consts::TAU.ln() / 2.0 + scaling.y_unit.ln();
        let kept: usize = sizes.iter().map(|&size| size.min(width)).sum();
        let [constant, spared] = peers
            .totals([rows as f64 * per_row - log_weight / 2.0, rows as f64 - 2.0 * kept as f64])?;
        Ok(Self {
            scaling: scaling.clone(),
            scatter: scatter.merged(peers)?,
            axes: None,
            folds,
            ridge: Array1::zeros(width - 1),
            allowance: None,
            peers,
            bundles,
            places,
            constant,
            is_much_shorter: spared > 0.0,
        })
    }

    /// The precision of each mean's prior.
    pub fn on_mean(&self, penalty: Penalty) -> Array1<f64> {
        self.scaling.slopes() * penalty.mean + &self.ridge
    }

    pub fn block(&self, task: usize) -> Block {
        self.bundles[self.places[task] / LANES].block(self.places[task] % LANES)
    }

    /// These tasks' blocks, one after another.
    pub fn stacked(&self, tasks: &[usize]) -> Array2<f64> {
        let (width, mut entries) = (self.ridge.len() + 1, Vec::new());
        tasks
            .iter()
            .for_each(|&k| entries.extend_from_slice(linalg::kernels::flat(&self.block(k).rows)));
        Array2::from_shape_vec((entries.len() / width, width), entries).expect("whole rows")
    }

    /// Each task's number and block. A bundle is freed as its blocks are made, so the rows are
    /// never held twice.
    pub fn into_blocks(self) -> impl Iterator<Item = (usize, Block)> {
        /// The threads share so many bundles at a time.
        const TOGETHER: usize = 64;
        let (mut bundles, blocks) = (self.bundles.into_iter(), |bundle: &Bundle| {
            Vec::from_iter(
                (0..bundle.members.len()).map(|lane| (bundle.members[lane].0, bundle.block(lane))),
            )
        });
        let next = move || {
            let some = Vec::from_iter(bundles.by_ref().take(TOGETHER));
            let pieces =
                parallel::pieces_for(some.iter().map(|own| 4 * LANES * own.rows.len()).sum());
            (!some.is_empty()).then(|| parallel::map(some.len(), pieces, |b| blocks(&some[b])))
        };
        std::iter::from_fn(next).flatten().flatten()
    }
}

impl Axes {
    /// The `count` leading ones of these standard rows.
    pub fn of(mut rows: Array2<f64>, scaling: &Scaling, count: usize) -> Result<Self> {
        rows *= &scaling.slopes();
        let (directions, squares) = leading_rows(&rows, count)?;
        let total = linalg::length(&rows).powi(2).max(f64::MIN_POSITIVE);
        Ok(Self { directions, shares: squares.iter().map(|square| square / total).collect() })
    }
}

/// Roughly the leading right singular vectors, as rows, and their squared values. O(n p count).
pub fn leading_rows(rows: &Array2<f64>, count: usize) -> Result<(Array2<f64>, Vec<f64>)> {
    use rand::SeedableRng;
    const SPARE: usize = 10;
    const POWER_STEPS: usize = 2;
    let size = (count + SPARE).min(rows.nrows()).min(rows.ncols());
    let rng = &mut rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
    // The start mixes features and not rows, so the rows' order does not matter.
    let mut right: Array2<f64> = crate::geometry::gaussian((rows.ncols(), size), rng);
    for _ in 0..=POWER_STEPS {
        let left = linalg::product(rows.view(), right.view());
        right = linalg::product(rows.t(), linalg::orthonormal_factor(left.view(), size).view());
    }
    let svd = linalg::svd(right.view())?;
    let kept = count.min(svd.rank());
    let directions = Array2::from_shape_fn((kept, rows.ncols()), |(i, j)| svd.u[(j, i)]);
    Ok((directions, svd.values.iter().take(kept).map(|value| value * value).collect()))
}

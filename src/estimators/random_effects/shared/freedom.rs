//! Degrees of freedom, after "An Approximate Distribution of Estimates of Variance Components".
//!
//! A mean's variance is a sum over *strata*: the tasks, each grouping, and the noise. A stratum is
//! known as well as its units, tasks or levels, can tell: by their effective number, less what the dense
//! coefficients use of them. In a balanced design that gives the analysis of variance exactly.

use ndarray::{Array1, Array2, s};

use super::levels::Levels;
use super::solve::{Solved, padded};
use crate::error::Result;
use crate::estimators::random_effects::rows::scale_rows;
use crate::estimators::transform::whitener;
use crate::linalg::kernels::{self, flat, flat_mut};
use crate::linalg::{self, Left, add_small_product, product};
use crate::shards::Peers;

/// Past this many units, an even share of them tells as much. Wide ones are dear, and fewer are taken.
const MOST_UNITS: [usize; 2] = [40, 400];
const MOST_ENTRIES: usize = 1 << 18;

pub struct Stratum {
    /// For a combination y of the root's rows, y' this y is the stratum's part of its variance y'y.
    parts: Array2<f64>,
    /// The same, with each part over its degrees of freedom.
    doubts: Array2<f64>,
    pub units: f64,
    pub used: f64,
}

impl Stratum {
    /// From one in `stride` units. Each has the information on its own k effects, and their products
    /// with the `rank` whitened dense coefficients.
    fn new(
        units: Vec<[Array2<f64>; 2]>,
        (k, rank): (usize, usize),
        stride: usize,
        peers: Peers<'_>,
    ) -> Result<Option<Self>> {
        let mut total = units.iter().fold(Array2::zeros((k, k)), |sum, unit| sum + &unit[0]);
        peers.sum(&mut [flat_mut(&mut total)])?;
        total.diag_mut().mapv_inplace(|entry| entry.max(0.0));
        let axes = whitener(total.view())?;
        let mut squares = Array2::zeros((axes.ncols(), axes.ncols()));
        let m = axes.ncols();
        let (mut half, mut share) = (vec![0.0; k * m], vec![0.0; m * m]);
        let plain = axes.as_standard_layout();
        for [information, _] in &units {
            half.fill(0.0);
            share.fill(0.0);
            add_small_product(
                &mut half,
                1.0,
                Left::Rows(flat(information)),
                flat(&plain),
                [k, k, m],
            );
            add_small_product(&mut share, 1.0, Left::Columns(flat(&plain)), &half, [m, k, m]);
            add_small_product(flat_mut(&mut squares), 1.0, Left::Rows(&share), &share, [m, m, m]);
        }
        peers.sum(&mut [flat_mut(&mut squares)])?;
        if squares.is_empty() {
            return Ok(None);
        }
        // Along each of these axes, the units have an effective number of their own.
        let even = linalg::eigen(squares.view())?;
        let counts = even.values.mapv(|squares| stride as f64 / squares.max(f64::MIN_POSITIVE));
        let axes = product(axes.view(), even.vectors.view()) * counts.sqrt();
        let mut stacked = Array2::zeros((units.len() * counts.len(), rank));
        for ([_, products], out) in
            units.iter().zip(flat_mut(&mut stacked).chunks_exact_mut((m * rank).max(1)))
        {
            add_small_product(out, 1.0, Left::Columns(flat(&axes)), flat(products), [m, k, rank]);
        }
        let mut parts = linalg::gram(stacked.view());
        peers.sum(&mut [flat_mut(&mut parts)])?;
        let used = parts.diag().sum() / counts.len() as f64;
        scale_rows(
            &mut stacked,
            counts.iter().map(|count| (count - used).max(1.0).sqrt().recip()).cycle(),
        );
        let mut doubts = linalg::gram(stacked.view());
        peers.sum(&mut [flat_mut(&mut doubts)])?;
        Ok(Some(Self {
            parts,
            doubts,
            units: stride as f64 / even.values.mean().unwrap_or(1.0),
            used,
        }))
    }

    /// `ranks` are the tasks' among all workers' `count`.
    pub fn of_tasks(
        solved: &Solved<'_>,
        levels: Option<&Levels>,
        (ranks, count): (&[usize], usize),
        peers: Peers<'_>,
    ) -> Result<Option<Self>> {
        let (root, k) = (padded(solved.dense.root.view()), solved.watched);
        let most =
            (MOST_ENTRIES / (k * (k + root.nrows())).max(1)).clamp(MOST_UNITS[0], MOST_UNITS[1]);
        let stride = count.div_ceil(most);
        let (wanted, levels) =
            (|task: usize| ranks[task].is_multiple_of(stride), levels.map(Levels::errors));
        let units = solved.map(k * k / stride, |local| {
            match k > 0 && local.tasks.iter().any(|&task| wanted(task)) {
                true => local.along(&root, levels, wanted),
                false => Vec::new(),
            }
        });
        let units = units.into_iter().flatten().collect();
        Self::new(units, (k, root.nrows()), stride, peers)
    }

    pub fn of_grouping(solved: &Solved<'_>, levels: &Levels, g: usize) -> Result<Option<Self>> {
        let (root, k) = (&solved.dense.root, levels.groupings[g].width());
        let stride = levels.firsts(g).count().div_ceil(10 * MOST_UNITS[1]).max(1);
        let unit = |first: usize| {
            let told =
                Array2::from_shape_vec((k, k), levels.told(first, k).collect()).expect("a square");
            [told, product(levels.effects.slice(s![first..first + k, ..-1]), root.t())]
        };
        Self::new(
            levels.firsts(g).step_by(stride).map(unit).collect(),
            (k, root.nrows()),
            stride,
            Peers(None),
        )
    }

    pub fn freedom(&self) -> f64 {
        (self.units - self.used).max(1.0)
    }
}

/// The degrees of freedom of a combination of the root's rows, and the factor that would make its
/// variance unbiased under maximum likelihood. `noise` has those two for the noise.
pub fn of_combination(strata: &[&Stratum], along: &Array1<f64>, noise: [f64; 2]) -> [f64; 2] {
    let variance = kernels::square(flat(along));
    let (mut shares, mut doubt, mut factor) = (0.0, 0.0, 0.0);
    for stratum in strata {
        let [part, over_freedom] =
            [&stratum.parts, &stratum.doubts].map(|of| of.dot(along).dot(along));
        let share = (part / variance).min(1.0);
        shares += share;
        doubt += share * share * over_freedom / part.max(f64::MIN_POSITIVE);
        factor += share * (stratum.units / stratum.freedom()).max(1.0);
    }
    let rest = 1.0 - shares;
    [
        (doubt + rest * rest / noise[0]).recip(),
        (factor + rest.max(0.0) * noise[1]) / shares.max(1.0),
    ]
}

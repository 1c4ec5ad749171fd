//! What the lines of one side have in common: unknowns ~ N(G' covariates, S).

use ndarray::{Array1, Array2, ArrayView2, s};

use super::moments::Layout;
use super::solver::Solver;
use super::tuning::RIDGE;
use crate::error::{Error, Result};
use crate::linalg::kernels::flat_mut;
use crate::linalg::{self, product, triangle};
use crate::shards::Peers;

const INDEFINITE: Error =
    Error::Numerical { what: "a covariance of the low-rank model is not positive" };

/// The variance of an offset that is held at 0.
const PINNED: f64 = 1e-24;

/// What is known beforehand of one side's offsets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Offsets {
    /// Their prior is learned with that of the components.
    Learned,
    Absent,
    /// Those of columns in their own units. Each is the error of its column's centre, which the
    /// others say nothing of.
    Free,
}

impl Offsets {
    fn fixed_variance(self) -> Option<f64> {
        match self {
            Self::Learned => None,
            Self::Absent => Some(PINNED),
            Self::Free => Some(1.0),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Prior {
    /// G, with a row for each covariate. The first is the constant.
    pub coefficients: Array2<f64>,
    pub covariance: Array2<f64>,
    /// The lower triangle of S^-1, and G S^-1.
    precision: Vec<f64>,
    pulls: Array2<f64>,
    log_determinant: f64,
}

impl Prior {
    pub fn new(coefficients: Array2<f64>, covariance: Array2<f64>) -> Result<Self> {
        let root = linalg::inverse_cholesky(covariance.view()).ok_or(INDEFINITE)?;
        let inverse = product(root.t(), root.view());
        Ok(Self {
            precision: inverse
                .indexed_iter()
                .filter(|((a, b), _)| b <= a)
                .map(|entry| *entry.1)
                .collect(),
            pulls: product(coefficients.view(), inverse.view()),
            log_determinant: -2.0 * root.diag().ln().sum(),
            coefficients,
            covariance,
        })
    }

    /// That of an offset alone, at the start.
    pub fn of_offset(side: &Side) -> Result<Self> {
        /// The offsets' share of the variance, at first.
        const FIRST: f64 = 0.25;
        let variance = side.offsets.fixed_variance().unwrap_or(FIRST);
        Self::new(Array2::zeros((side.covariates.ncols(), 1)), Array2::from_elem((1, 1), variance))
    }

    pub fn layout(&self) -> Layout {
        Layout { rank: self.covariance.nrows() - 1 }
    }

    pub(super) fn solver(&self) -> Solver<'_> {
        Solver::new(self.layout(), &self.precision)
    }

    /// The precision times the mean, for each of some lines.
    pub fn pulls(&self, covariates: ArrayView2<'_, f64>) -> Array2<f64> {
        product(covariates, self.pulls.view())
    }

    /// Adds that to the heads of their sums.
    pub fn pull(&self, covariates: ArrayView2<'_, f64>, sums: &mut [f64]) {
        let pulls = self.pulls(covariates);
        let pulls = linalg::kernels::flat(&pulls).chunks_exact(self.pulls.ncols());
        for (sums, pull) in sums.chunks_exact_mut(self.layout().stride()).zip(pulls) {
            sums.iter_mut().zip(pull).for_each(|(sum, pull)| *sum += pull);
        }
    }

    /// The prior of the unknowns that a map of slots makes.
    pub fn mapped(&self, map: ArrayView2<'_, f64>) -> Result<Self> {
        let (old, new) = (self.layout(), Layout { rank: map.nrows() - 2 });
        let linear = Array2::from_shape_fn((new.unknowns(), old.unknowns()), |(a, b)| {
            map[(new.slot(a), old.slot(b))]
        });
        let mut coefficients = product(self.coefficients.view(), linear.t());
        (0..new.unknowns()).for_each(|a| coefficients[(0, a)] += map[(new.slot(a), old.rank)]);
        Self::new(
            coefficients,
            product(product(linear.view(), self.covariance.view()).view(), linear.t()),
        )
    }

    /// With the covariance moved on by this share of its step from the last, in logarithms. No
    /// variance moves by more than a factor of two.
    pub fn beyond(self, last: &Self, share: f64) -> Self {
        let moved = || {
            let whitening = linalg::inverse_cholesky(self.covariance.view())?;
            let before =
                product(product(whitening.view(), last.covariance.view()).view(), whitening.t());
            let eigen = linalg::eigen(before.view()).ok()?;
            let factors =
                eigen.values.mapv(|ratio| ratio.abs().powf(-share).clamp(0.5, 2.0).sqrt());
            let root = product(
                product(self.covariance.view(), whitening.t()).view(),
                (eigen.vectors * factors).view(),
            );
            Self::new(self.coefficients.clone(), product(root.view(), root.t())).ok()
        };
        moved().unwrap_or(self)
    }

    /// With further components of these variances.
    pub fn extended(&self, variances: &Array1<f64>) -> Result<Self> {
        let (k, size) = (self.layout().rank, self.covariance.nrows() + variances.len());
        let moved = |a: usize| if a < k { a } else { size - 1 };
        let mut coefficients = Array2::zeros((self.coefficients.nrows(), size));
        let mut covariance = Array2::zeros((size, size));
        self.coefficients
            .indexed_iter()
            .for_each(|((f, a), &entry)| coefficients[(f, moved(a))] = entry);
        self.covariance
            .indexed_iter()
            .for_each(|((a, b), &entry)| covariance[(moved(a), moved(b))] = entry);
        covariance.diag_mut().slice_mut(s![k..size - 1]).assign(variances);
        Self::new(coefficients, covariance)
    }
}

/// All that a prior needs of its lines' beliefs.
pub(super) struct Sums {
    /// The lower triangle of the unknowns' second moments.
    moments: Vec<f64>,
    /// The covariates times the unknowns' means.
    cross: Array2<f64>,
    log_determinant: f64,
}

impl Sums {
    pub fn zeros(layout: Layout, covariates: usize) -> Self {
        let size = layout.unknowns();
        Self {
            moments: vec![0.0; triangle(size)],
            cross: Array2::zeros((covariates, size)),
            log_determinant: 0.0,
        }
    }

    /// Of the lines that a solver has seen, given their covariates and their heads.
    pub fn of(
        solver: &Solver<'_>,
        layout: Layout,
        covariates: ArrayView2<'_, f64>,
        heads: ArrayView2<'_, f64>,
    ) -> Self {
        let (moments, log_determinant) = solver.totals();
        let cross = product(covariates.t(), heads);
        let cross = Array2::from_shape_fn((cross.nrows(), layout.unknowns()), |(f, a)| {
            cross[(f, layout.slot(a))]
        });
        Self { moments, cross, log_determinant }
    }

    pub fn plus(mut self, other: Self) -> Self {
        self.moments.iter_mut().zip(other.moments).for_each(|(sum, term)| *sum += term);
        self.cross += &other.cross;
        self.log_determinant += other.log_determinant;
        self
    }

    pub fn share(&mut self, peers: Peers<'_>) -> Result<()> {
        let determinant = std::slice::from_mut(&mut self.log_determinant);
        peers.sum(&mut [&mut self.moments, flat_mut(&mut self.cross), determinant])
    }
}

/// The ridge regression of one side's unknowns on its covariates.
pub(crate) struct Side {
    pub covariates: Array2<f64>,
    /// The number of lines, and their covariates' Gram matrix, over all workers.
    pub count: f64,
    pub gram: Array2<f64>,
    /// The inverse of that plus the ridge, and the log determinant by which it exceeds the ridge.
    inverse: Array2<f64>,
    log_gain: f64,
    pub offsets: Offsets,
}

impl Side {
    pub fn new(covariates: Array2<f64>, offsets: Offsets, peers: Peers<'_>) -> Result<Self> {
        let gram = peers.matrix(product(covariates.t(), covariates.view()))?;
        // The signs and scales of columns in their own units are arbitrary too, so they share no mean.
        let (width, of_constant) =
            (gram.nrows(), if offsets == Offsets::Free { 1e18 } else { 1.0 });
        let ridge = Array1::from_shape_fn(width, |f| {
            if f == 0 { of_constant } else { RIDGE * (width - 1) as f64 }
        });
        let root = linalg::inverse_cholesky((&gram + &Array2::from_diag(&ridge)).view())
            .ok_or(INDEFINITE)?;
        let log_gain = -2.0 * root.diag().ln().sum() - ridge.ln().sum();
        let inverse = product(root.t(), root.view());
        Ok(Self { covariates, count: gram[(0, 0)], gram, inverse, log_gain, offsets })
    }

    /// The best prior for these beliefs, and their part of the bound under it.
    pub(super) fn fit(&self, sums: &Sums) -> Result<(Prior, f64)> {
        /// Keeps a variance that dies out from reaching 0.
        const LEAST: f64 = 1e-14;
        let size = sums.cross.ncols();
        let mut coefficients = self.regress(sums.cross.view());
        let explained = product(coefficients.t(), sums.cross.view());
        let mut covariance = Array2::from_shape_fn((size, size), |(a, b)| {
            let (a, b) = (a.max(b), a.min(b));
            (sums.moments[triangle(a) + b] - explained[(a, b)]) / self.count
        });
        // The difference has the rounding of the moments, however little is left of them.
        (0..size).for_each(|a| {
            covariance[(a, a)] += 1e-12 * sums.moments[triangle(a) + a] / self.count + LEAST
        });
        if let Some(variance) = self.offsets.fixed_variance() {
            coefficients.column_mut(size - 1).fill(0.0);
            covariance.row_mut(size - 1).fill(0.0);
            covariance.column_mut(size - 1).fill(0.0);
            covariance[(size - 1, size - 1)] = variance;
        }
        let prior = Prior::new(coefficients, covariance)?;
        let learned = (size - usize::from(self.offsets != Offsets::Learned)) as f64;
        let mut bound =
            sums.log_determinant - self.count * prior.log_determinant - learned * self.log_gain;
        if self.offsets == Offsets::Free {
            bound += self.count - sums.moments[triangle(size) - 1];
        }
        Ok((prior, bound / 2.0))
    }

    /// The coefficients, from the covariates' products with the unknowns.
    pub fn regress(&self, cross: ArrayView2<'_, f64>) -> Array2<f64> {
        product(self.inverse.view(), cross)
    }

    /// The second moments of the unknowns about a point, as a prior has them.
    pub fn spread(&self, prior: &Prior, point: &Array1<f64>) -> Array2<f64> {
        let mut shifted = prior.coefficients.clone();
        shifted.row_mut(0).scaled_add(-1.0, point);
        product(shifted.t(), product(self.gram.view(), shifted.view()).view()) / self.count
            + &prior.covariance
    }
}

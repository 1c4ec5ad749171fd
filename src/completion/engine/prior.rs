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

    /// That of an offset alone, which may be held at 0.
    pub fn of_offset(covariates: usize, variance: Option<f64>) -> Result<Self> {
        Self::new(
            Array2::zeros((covariates, 1)),
            Array2::from_elem((1, 1), variance.unwrap_or(PINNED)),
        )
    }

    pub fn layout(&self) -> Layout {
        Layout { rank: self.covariance.nrows() - 1 }
    }

    pub(super) fn solver(&self) -> Solver<'_> {
        Solver::new(self.layout(), &self.precision)
    }

    /// Adds the precision times the mean to the heads of these lines' sums.
    pub fn pull(&self, covariates: ArrayView2<'_, f64>, sums: &mut [f64]) {
        let pulls = product(covariates, self.pulls.view());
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
    pub has_offsets: bool,
}

impl Side {
    pub fn new(covariates: Array2<f64>, has_offsets: bool, peers: Peers<'_>) -> Result<Self> {
        let gram = peers.matrix(product(covariates.t(), covariates.view()))?;
        let width = gram.nrows();
        let ridge =
            Array1::from_shape_fn(width, |f| if f == 0 { 1.0 } else { RIDGE * (width - 1) as f64 });
        let root = linalg::inverse_cholesky((&gram + &Array2::from_diag(&ridge)).view())
            .ok_or(INDEFINITE)?;
        let log_gain = -2.0 * root.diag().ln().sum() - ridge.ln().sum();
        let inverse = product(root.t(), root.view());
        Ok(Self { covariates, count: gram[(0, 0)], gram, inverse, log_gain, has_offsets })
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
        covariance.diag_mut().mapv_inplace(|variance| variance * (1.0 + 1e-12) + LEAST);
        if !self.has_offsets {
            coefficients.column_mut(size - 1).fill(0.0);
            covariance.row_mut(size - 1).fill(0.0);
            covariance.column_mut(size - 1).fill(0.0);
            covariance[(size - 1, size - 1)] = PINNED;
        }
        let prior = Prior::new(coefficients, covariance)?;
        let free = (size - usize::from(!self.has_offsets)) as f64;
        let bound =
            (sums.log_determinant - self.count * prior.log_determinant - free * self.log_gain)
                / 2.0;
        Ok((prior, bound))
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

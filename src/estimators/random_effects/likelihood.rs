//! The negative log-likelihood and its gradient, in standard units and without constants.
//!
//! A task's rows Z have covariance C = Z S Z' + noise * I, with S = L'L + diag(spread). With
//! W = Z' C^-1 Z and u = Z' C^-1 (y - Z mean), the gradient is -u in the mean and (W - u u') / 2
//! in S.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis, s};

use super::Spread;
use super::design::{Block, Design};
use crate::error::Result;
use crate::linalg::kernels::{self, flat, flat_mut, vectorized};
use crate::linalg::{self, parallel};

/// The least noise variance, as a share of the target's. The likelihood of an exact fit has no
/// maximum, and below this C is too ill-conditioned to factorise.
pub(super) const NOISE_FLOOR: f64 = 1e-10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub rank: usize,
    pub spread: Spread,
}

#[derive(Clone, Debug)]
pub(super) struct Parameters {
    pub mean: Array1<f64>,
    /// L, with a direction in each row.
    pub factor: Array2<f64>,
    pub spread: Array1<f64>,
    pub noise: f64,
}

impl Parameters {
    /// The rows of L and then (-mean, 1), each as wide as a row of the design.
    pub(super) fn directions(&self) -> Array2<f64> {
        let (rank, p) = self.factor.dim();
        let mut directions = Array2::zeros((rank + 1, p + 1));
        directions.slice_mut(s![..rank, ..p]).assign(&self.factor);
        directions.slice_mut(s![rank, ..p]).assign(&-&self.mean);
        directions[(rank, p)] = 1.0;
        directions
    }

    /// Each coefficient's variance.
    pub(super) fn variances(&self) -> Array1<f64> {
        self.factor.pow2().sum_axis(Axis(0)) + &self.spread
    }

    /// A variance this small beside the noise or the `largest` is what a search leaves of a zero.
    pub(super) fn is_negligible(&self, variance: f64, largest: f64) -> bool {
        variance <= 1e-6 * self.noise + 1e-10 * largest
    }

    /// The same covariance from orthogonal rows, longest first, less those that are negligible.
    pub(super) fn pruned(self) -> Result<Self> {
        let svd = linalg::svd(self.factor.view())?;
        let rank = svd
            .values
            .iter()
            .take_while(|value| !self.is_negligible(value.powi(2), svd.values[0].powi(2)))
            .count();
        Ok(Self {
            factor: linalg::product(svd.u.slice(s![.., ..rank]).t(), self.factor.view()),
            ..self
        })
    }
}

pub(super) struct Gradient {
    pub value: f64,
    pub mean: Array1<f64>,
    pub factor: Array2<f64>,
    /// Under an isotropic spread, all varying slopes hold equal parts of their sum.
    pub spread: Array1<f64>,
    pub log_noise: f64,
}

/// Some of a design's tasks.
pub(super) struct Sample<'a> {
    pub design: &'a Design,
    pub tasks: Vec<usize>,
    /// Their rows before compression, and their entries after it.
    pub rows: usize,
    pub entries: usize,
}

/// Sums over tasks.
struct Totals {
    log_determinant: f64,
    quadratic: f64,
    /// The gradient in each of [`Parameters::directions`].
    directions: Array2<f64>,
    /// Twice the gradient in each coefficient's spread, or in the one isotropic variance.
    diagonal: Array1<f64>,
    isotropic: f64,
}

impl Totals {
    fn add(self, other: Self) -> Self {
        Self {
            log_determinant: self.log_determinant + other.log_determinant,
            quadratic: self.quadratic + other.quadratic,
            directions: self.directions + other.directions,
            diagonal: self.diagonal + other.diagonal,
            isotropic: self.isotropic + other.isotropic,
        }
    }

    /// From A = Z times the directions, whose last column is the residual e, and B = C^-1 A:
    /// the gradient is Z' C^-1 e in the last direction and Z' (B - C^-1 e e' B) in the others.
    fn add_directions(&mut self, rows: &[f64], projected: &[f64], solved: &mut [f64], m: usize) {
        let (loadings, residual) = solved.split_at_mut(solved.len() - m);
        for (projected, solved) in projected.chunks_exact(m).zip(loadings.chunks_exact_mut(m)) {
            kernels::add_scaled(solved, -kernels::dot(projected, residual), residual);
        }
        for (out, weights) in flat_mut(&mut self.directions)
            .chunks_exact_mut(rows.len() / m)
            .zip(solved.chunks_exact(m))
        {
            kernels::add_rows(out, 1.0, weights, rows);
        }
    }
}

#[derive(Default)]
pub(super) struct Scratch {
    projected: Vec<f64>,
    solved: Vec<f64>,
    steps: Vec<f64>,
    small: Vec<f64>,
    roots: Vec<f64>,
    pub whitened: Vec<f64>,
}

/// Rows of `out`: the block's rows times each direction.
fn project(out: &mut Vec<f64>, rows: &[f64], directions: &Array2<f64>) {
    let m = rows.len() / directions.ncols();
    out.resize(directions.nrows() * m, 0.0);
    for (out, direction) in
        out.chunks_exact_mut(m).zip(flat(directions).chunks_exact(directions.ncols()))
    {
        kernels::dots(out, rows, direction);
    }
}

/// The logarithm of a product of numbers from 1e-20 to 1e20, at one logarithm for every twelve.
pub(super) fn log_product(values: &[f64]) -> f64 {
    values.chunks(12).map(|chunk| chunk.iter().product::<f64>().ln()).sum()
}

impl Scratch {
    /// Leaves C^-1/2 Z in `whitened`, through a Cholesky factor, and returns ln det C. O(m^2 p).
    pub(super) fn whiten(
        &mut self,
        block: &Block,
        parameters: &Parameters,
        directions: &Array2<f64>,
    ) -> f64 {
        let ((m, width), rows, rank) =
            (block.rows.dim(), flat(&block.rows), parameters.factor.nrows());
        self.whitened.clear();
        self.whitened.extend_from_slice(rows);
        self.steps.resize(m * m, 0.0);
        self.roots.resize(m, 0.0);
        self.small.resize(rank, 0.0);
        self.solved.resize(width, 0.0);
        // Row j of `steps` holds row j of C from the diagonal on, and then column j of its factor.
        for (j, row) in rows.chunks_exact(width).enumerate() {
            self.solved[width - 1] = 0.0;
            self.solved
                .iter_mut()
                .zip(row)
                .zip(flat(&parameters.spread))
                .for_each(|((out, z), spread)| *out = z * spread);
            kernels::dots(&mut self.small, flat(directions), row);
            kernels::add_rows(&mut self.solved, 1.0, &self.small, flat(directions));
            let (earlier, column) = self.steps[..(j + 1) * m].split_at_mut(j * m);
            column[..j].fill(0.0);
            kernels::dots(&mut column[j..], &rows[j * width..], &self.solved);
            self.projected.clear();
            self.projected.extend(earlier.iter().skip(j).step_by(m));
            kernels::add_rows(column, -1.0, &self.projected, earlier);
            // No pivot is below the noise variance, but for rounding.
            let root = (column[j].max(0.0) + parameters.noise).sqrt();
            kernels::scale(column, root.recip());
            let (done, next) = self.whitened[..(j + 1) * width].split_at_mut(j * width);
            kernels::add_rows(next, -1.0, &self.projected, done);
            kernels::scale(next, root.recip());
            self.roots[j] = root;
        }
        2.0 * log_product(&self.roots)
    }

    /// After [`whiten`](Self::whiten), writes u and the diagonal of W, and returns the quadratic form.
    pub(super) fn scores(
        &mut self,
        directions: &Array2<f64>,
        u: &mut [f64],
        diagonal: &mut [f64],
    ) -> f64 {
        project(&mut self.projected, &self.whitened, directions);
        let residual = &self.projected[self.projected.len() - self.roots.len()..];
        u.fill(0.0);
        kernels::add_rows(u, 1.0, residual, &self.whitened);
        diagonal.fill(0.0);
        vectorized(
            #[inline(always)]
            || {
                for row in self.whitened.chunks_exact(u.len()) {
                    diagonal.iter_mut().zip(row).for_each(|(sum, z)| *sum += z * z);
                }
            },
        );
        kernels::square(residual)
    }

    fn add_dense(
        &mut self,
        block: &Block,
        parameters: &Parameters,
        directions: &Array2<f64>,
        totals: &mut Totals,
    ) {
        totals.log_determinant += self.whiten(block, parameters, directions);
        let (mut u, mut diagonal) = (vec![0.0; directions.ncols()], vec![0.0; directions.ncols()]);
        totals.quadratic += self.scores(directions, &mut u, &mut diagonal);
        flat_mut(&mut totals.diagonal)
            .iter_mut()
            .zip(diagonal)
            .zip(u)
            .for_each(|((sum, w), u)| *sum += w - u * u);
        self.solved.clone_from(&self.projected);
        totals.add_directions(
            &self.whitened,
            &self.projected,
            &mut self.solved,
            block.rows.nrows(),
        );
    }

    /// For C = D + A A' with D diagonal. O(m p r).
    ///
    /// C^-1 = F'F, where F is D^-1/2 followed by (I + a a')^-1/2 for each column a in turn. Unlike
    /// Woodbury's formula, this loses no digits when the noise is tiny.
    fn add_low_rank(
        &mut self,
        block: &Block,
        variances: &[f64],
        spectrum: &[f64],
        directions: &Array2<f64>,
        totals: &mut Totals,
    ) {
        let (m, rank) = (block.rows.nrows(), directions.nrows() - 1);
        project(&mut self.projected, flat(&block.rows), directions);
        let Self { projected, solved, steps, small, roots, .. } = self;
        roots.clear();
        roots.extend(variances.iter().map(|variance| variance.sqrt().recip()));
        solved.clone_from(projected);
        steps.resize(rank * m, 0.0);
        small.resize(rank + 1, 0.0);
        let rescale = |solved: &mut [f64]| {
            solved.chunks_exact_mut(m).for_each(|column| {
                column.iter_mut().zip(&*roots).for_each(|(value, root)| *value *= root)
            })
        };
        let mut reflect = |solved: &mut [f64], step: &[f64]| {
            kernels::dots(small, solved, step);
            kernels::add_outer(solved, -1.0, small, step);
        };
        rescale(solved);
        totals.log_determinant += log_product(variances);
        for (c, step) in steps.chunks_exact_mut(m).enumerate() {
            step.copy_from_slice(&solved[c * m..][..m]);
            let grown = 1.0 + kernels::square(step);
            totals.log_determinant += grown.ln();
            kernels::scale(step, (grown + grown.sqrt()).sqrt().recip());
            reflect(solved, step);
        }
        totals.quadratic += kernels::square(&solved[rank * m..]);
        steps.chunks_exact(m).rev().for_each(|step| reflect(solved, step));
        rescale(solved);
        for (i, &length) in spectrum.iter().enumerate() {
            let explained: f64 = (0..rank).map(|c| projected[c * m + i] * solved[c * m + i]).sum();
            totals.isotropic +=
                length * ((1.0 - explained) * roots[i] * roots[i] - solved[rank * m + i].powi(2));
        }
        totals.add_directions(flat(&block.rows), projected, solved, m);
    }
}

impl<'a> Sample<'a> {
    pub(super) fn new(design: &'a Design, keep: impl Fn(usize) -> bool) -> Self {
        let tasks: Vec<usize> = (0..design.blocks.len()).filter(|&j| keep(j)).collect();
        let blocks = || tasks.iter().map(|&j| &design.blocks[j]);
        Self {
            design,
            rows: blocks().map(|block| block.count).sum(),
            entries: blocks().map(|block| block.rows.len()).sum(),
            tasks,
        }
    }

    /// `parameters` must have the form that `spread` names.
    pub(super) fn gradient(&self, parameters: &Parameters, spread: Spread) -> Gradient {
        let (scaling, (rank, p)) = (&self.design.scaling, parameters.factor.dim());
        let slopes = scaling.varying_slopes();
        let isotropic = linalg::max_abs(&(&parameters.spread * &slopes));
        // The intercept's own variance is one more direction beside an isotropic spread.
        let own_intercept = spread == Spread::Isotropic && scaling.intercept;
        let intercept_sd = parameters.spread[0].sqrt().max(1e-100);
        let mut extended = parameters.clone();
        if own_intercept {
            extended
                .factor
                .push_row((linalg::axes(1, p) * intercept_sd).row(0))
                .expect("equal widths");
        }
        let directions = extended.directions();

        let piece = |part: Range<usize>| {
            let (mut scratch, mut variances) = (Scratch::default(), Vec::new());
            let mut totals = Totals {
                log_determinant: 0.0,
                quadratic: 0.0,
                directions: Array2::zeros(directions.dim()),
                diagonal: Array1::zeros(p),
                isotropic: 0.0,
            };
            for &j in &self.tasks[part] {
                let block = &self.design.blocks[j];
                if spread == Spread::Diagonal {
                    scratch.add_dense(block, parameters, &directions, &mut totals);
                } else {
                    let spectrum =
                        if spread == Spread::Isotropic { &self.design.spectra[j][..] } else { &[] };
                    variances.clear();
                    variances.extend(
                        spectrum.iter().map(|length| parameters.noise + isotropic * length),
                    );
                    variances.resize(block.rows.nrows(), parameters.noise);
                    scratch.add_low_rank(block, &variances, spectrum, &directions, &mut totals);
                }
            }
            totals
        };
        let totals = parallel::reduce(
            0..self.tasks.len(),
            parallel::pieces_for(4 * self.entries * (rank + 1)),
            &piece,
            &Totals::add,
        );

        let factor = totals.directions.slice(s![..rank, ..p]).to_owned();
        let mut in_spread =
            (totals.diagonal + &slopes * (totals.isotropic / slopes.sum().max(1.0))) / 2.0;
        if own_intercept {
            in_spread[0] = totals.directions[(rank, 0)] / (2.0 * intercept_sd);
        }
        let (rows, compressed_away) =
            (self.rows as f64, (self.rows - self.entries / (p + 1)) as f64);
        Gradient {
            value: (totals.log_determinant
                + compressed_away * parameters.noise.ln()
                + totals.quadratic)
                / 2.0,
            mean: -&totals.directions.slice(s![-1, ..p]),
            // Scaling every variance at once has the derivative (n - quadratic) / 2.
            log_noise: (rows - totals.quadratic - (&factor * &parameters.factor).sum()) / 2.0
                - in_spread.dot(&parameters.spread),
            factor,
            spread: in_spread,
        }
    }
}

//! The landscape's value and derivatives.
//!
//! With e_j = X_j V u_j - y_j, g_j = X_j' e_j, D = U'U - V'V and c = 2 t / n:
//! df/du_j = 2 c V' g_j + 2 D u_j, and df/dV = 2 c sum g_j u_j' - 2 V D.

use std::borrow::Cow;
use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::Factors;
use crate::data::{Task, Tasks};
use crate::error::{Result, ensure};
use crate::estimators::Objective;
use crate::estimators::transform::{TaskCenter, Whitening, compressed};
use crate::linalg::kernels::{self, Upcoming, flat, flat_mut};
use crate::linalg::{self, binary_scale, parallel, product};

/// One task's rows: the caller's own, or else centred, weighted and compressed.
#[derive(Clone, Debug)]
pub(super) struct PreparedRows<'a> {
    pub x: Cow<'a, [f64]>,
    pub y: Vec<f64>,
}

impl<'a> PreparedRows<'a> {
    fn new(task: Task<'a>, intercept: bool, mean_weight: f64) -> Self {
        let (n, d) = task.x().dim();
        if !intercept && task.weights().is_none() && n <= d + 1 {
            return Self {
                x: task.x().to_slice().expect("tasks are row-major").into(),
                y: task.y().to_vec(),
            };
        }
        let (center, units) = (TaskCenter::of(&task, intercept), vec![1.0; d]);
        let mut rows = Array2::zeros((n, d + 1));
        for (i, row) in flat_mut(&mut rows).chunks_exact_mut(d + 1).enumerate() {
            let root = (task.weight(i) / mean_weight).sqrt();
            center.write(task.row(i), &units, root, row);
            row[d] = (task.y()[i] - center.y) * root;
        }
        // The triangular factor's last row holds what no slopes can explain.
        let rows = compressed(rows);
        Self { x: rows.slice(s![.., ..d]).iter().copied().collect(), y: rows.column(d).to_vec() }
    }

    fn matrix(&self) -> ArrayView2<'_, f64> {
        ArrayView2::from_shape((self.y.len(), self.x.len() / self.y.len()), &self.x)
            .expect("whole rows")
    }
}

/// The function f of [`Landscape`](super::Landscape) on some tasks.
///
/// A point is U row by row, then V column by column; [`pack`](Self::pack) and
/// [`unpack`](Self::unpack) convert. The Hessian-vector product is exact.
///
/// ```
/// use subspaces::estimators::{Factors, Landscape, Objective};
/// use subspaces::models::Tasks;
///
/// let tasks = Tasks::from_rows(&[[1.0, 0.0]], &[3.0], [0])?;
/// let objective = Landscape::new(1).objective(&tasks)?;
/// let point = objective.pack(&Factors::new(&[[1.0]], &[[1.0], [0.0]])?)?;
/// let mut gradient = vec![0.0; objective.dimension()];
/// assert_eq!(objective.evaluate(&point, &mut gradient)?, 8.0);
/// assert_eq!(gradient, [-8.0, -8.0, 0.0]);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LandscapeObjective<'a> {
    pub(super) blocks: Vec<PreparedRows<'a>>,
    pub(super) features: usize,
    pub(super) rank: usize,
    /// What multiplies every feature, which saves scaling a copy of them.
    pub(super) x_factor: f64,
    pub(super) rows: usize,
    x_extents: Vec<f64>,
}

/// How the coordinates of a normalised objective relate to the user's.
pub(super) struct SearchUnits {
    x: f64,
    pub y: f64,
    /// The user's V is the first times the whitened V, which is the second times the user's.
    whitening: Option<(Array2<f64>, Array2<f64>)>,
}

impl SearchUnits {
    pub(super) fn to_user(&self, factors: &Factors) -> Result<Factors> {
        let v = self
            .whitening
            .as_ref()
            .map_or_else(|| factors.v.clone(), |(forward, _)| product(forward.view(), factors.v()));
        Factors::checked(&factors.u * self.y, v / self.x)?.balanced()
    }

    pub(super) fn to_internal(&self, factors: &Factors) -> Result<Factors> {
        let v = self
            .whitening
            .as_ref()
            .map_or_else(|| factors.v.clone(), |(_, back)| product(back.view(), factors.v()));
        let root = self.x.sqrt() / self.y.sqrt();
        let factors = Factors::checked(&factors.u * root, v * root)?;
        if self.whitening.is_some() { factors.balanced() } else { Ok(factors) }
    }
}

/// The power of two nearest to a magnitude, so that data of unit size is left as it is.
fn nearest_unit(magnitude: f64) -> f64 {
    binary_scale(magnitude * std::f64::consts::SQRT_2)
}

impl<'a> LandscapeObjective<'a> {
    pub(super) fn new(tasks: &'a Tasks, rank: usize, intercept: bool) -> Self {
        let (rows, features) = (tasks.rows(), tasks.dimension());
        let mean_weight =
            tasks.pooled().weights().map_or(1.0, |weights| weights.sum() / rows as f64);
        let blocks = parallel::map(tasks.len(), parallel::pieces_for(rows * features), |j| {
            PreparedRows::new(tasks.task(j), intercept, mean_weight)
        });
        Self { blocks, features, rank, x_factor: 1.0, rows, x_extents: tasks.extents().to_vec() }
    }

    /// Scales the data to about unit size, and whitens it if asked.
    pub(super) fn normalize(&mut self, whiten: bool) -> Result<SearchUnits> {
        let root_rows = (self.rows as f64).sqrt();
        let y =
            nearest_unit(linalg::length(self.blocks.iter().flat_map(|block| &block.y)) / root_rows);
        self.blocks.iter_mut().for_each(|block| kernels::scale(&mut block.y, y.recip()));
        if whiten {
            return Ok(SearchUnits { x: 1.0, y, whitening: Some(self.whiten()?) });
        }
        let x = nearest_unit(self.typical_entry());
        self.x_factor = x.recip();
        Ok(SearchUnits { x, y, whitening: None })
    }

    /// The root mean square of the features, to within a small factor.
    fn typical_entry(&self) -> f64 {
        /// One task in so many is looked at first, if that leaves this many.
        const STRIDE: usize = 8;
        const ENOUGH: usize = 64;
        let (count, extent) =
            ((self.rows * self.features) as f64, linalg::max_abs(&self.x_extents));
        if extent < 1e-100 {
            return linalg::length(self.blocks.iter().flat_map(|block| block.x.iter()))
                / count.sqrt();
        }
        let of_every = |stride: usize| {
            let squares = |part: Range<usize>| {
                part.map(|j| kernels::square(&self.blocks[j * stride].x)).sum::<f64>()
            };
            let sum = parallel::reduce(
                0..self.blocks.len() / stride,
                self.pieces() / stride,
                &squares,
                &|a, b| a + b,
            );
            (sum * stride as f64 / count).sqrt()
        };
        // The truth is at most the largest entry, so a sample near that cannot be far too low.
        let sample = (self.blocks.len() >= STRIDE * ENOUGH).then(|| of_every(STRIDE));
        sample.filter(|sample| 8.0 * sample >= extent).unwrap_or_else(|| of_every(1))
    }

    /// Directions in which no task varies become zero columns, so that the shapes stay.
    fn whiten(&mut self) -> Result<(Array2<f64>, Array2<f64>)> {
        let d = self.features;
        let units: Array1<f64> =
            self.x_extents.iter().map(|&extent| binary_scale(extent)).collect();
        let gram_of = |map: &dyn Fn(Array2<f64>) -> Array2<f64>| {
            let mut gram = Array2::zeros((d, d));
            for block in &self.blocks {
                let rows = map(&block.matrix() / &units);
                linalg::add_gram(gram.view_mut(), (self.rows as f64).recip(), rows.view());
            }
            linalg::mirror(&mut gram);
            gram
        };
        let white = Whitening::new(gram_of(&|rows| rows).view(), &Array1::ones(d), |basis| {
            gram_of(&|rows| product(rows.view(), basis))
        })?;
        let (mut forward, mut back, m) =
            (Array2::zeros((d, d)), Array2::zeros((d, d)), white.back.nrows());
        forward.slice_mut(s![.., ..m]).assign(&white.forward);
        back.slice_mut(s![..m, ..]).assign(&(white.back * &units));
        forward /= &units.insert_axis(Axis(1));
        for block in &mut self.blocks {
            block.x = product(block.matrix(), forward.view()).into_raw_vec_and_offset().0.into();
        }
        Ok((forward, back))
    }

    /// c, which multiplies the squared error.
    pub(super) fn factor(&self) -> f64 {
        2.0 * self.blocks.len() as f64 / self.rows as f64
    }

    /// The rows of the task after task j, to fetch ahead.
    pub(super) fn rows_after(&self, j: usize) -> Upcoming<'_> {
        Upcoming::new(self.blocks.get(j + 1).map_or(&[], |next| &next.x))
    }

    /// Whether tasks are tall enough for their least squares coordinates to be stable.
    pub(super) fn determines_u(&self) -> bool {
        self.rows >= 3 * self.rank * self.blocks.len()
    }

    pub(super) fn pieces(&self) -> usize {
        let entries: usize = self.blocks.iter().map(|block| block.x.len()).sum();
        // Each piece has its own gradient of V, so wide data gets fewer.
        parallel::pieces_for(entries).min(entries / (8 * self.features * self.rank))
    }

    /// The factors as a point.
    ///
    /// # Errors
    /// If they are not t x r and d x r.
    pub fn pack(&self, factors: &Factors) -> Result<Vec<f64>> {
        self.check(factors)?;
        Ok(factors.u.iter().chain(factors.v.t()).copied().collect())
    }

    pub(super) fn check(&self, factors: &Factors) -> Result<()> {
        ensure::length("rows of U", self.blocks.len(), factors.u.nrows())?;
        ensure::length("rows of V", self.features, factors.v.nrows())?;
        ensure::length("columns of U and V", self.rank, factors.u.ncols())
    }

    /// The point as factors.
    ///
    /// # Errors
    /// If its length is not (t + d) r, or an entry is not finite.
    pub fn unpack(&self, point: &[f64]) -> Result<Factors> {
        let (u, vt) = self.split(point)?;
        Factors::new(u, vt.t())
    }

    /// U and V'.
    fn split<'p>(&self, point: &'p [f64]) -> Result<(ArrayView2<'p, f64>, ArrayView2<'p, f64>)> {
        ensure::length("entries in the point", self.dimension(), point.len())?;
        let (u, vt) = point.split_at(self.blocks.len() * self.rank);
        let view = |values, rows, columns| {
            ArrayView2::from_shape((rows, columns), values).expect("length checked")
        };
        Ok((view(u, self.blocks.len(), self.rank), view(vt, self.rank, self.features)))
    }

    /// Runs `task(j, scratch, out_u_j, out_vt)` for every task, which writes its row of the
    /// output's U and adds to its V'. Returns the sum of the results, and both outputs.
    fn sweep<'o>(
        &self,
        out: &'o mut [f64],
        task: impl Fn(usize, &mut [f64], &mut [f64], &mut [f64]) -> f64 + Sync,
    ) -> Result<(f64, ArrayViewMut2<'o, f64>, ArrayViewMut2<'o, f64>)> {
        ensure::length("entries in the output", self.dimension(), out.len())?;
        let (t, d, r) = (self.blocks.len(), self.features, self.rank);
        let (out_u, out_vt) = out.split_at_mut(t * r);
        let piece = |part: Range<usize>, out_u: &mut [f64]| {
            let (mut scratch, mut out_vt) = (vec![0.0; 3 * d], Array1::zeros(r * d));
            let sum: f64 = part
                .zip(out_u.chunks_exact_mut(r))
                .map(|(j, out_u)| task(j, &mut scratch, out_u, flat_mut(&mut out_vt)))
                .sum();
            (sum, out_vt)
        };
        let (sum, total) = parallel::reduce_into(0..t, out_u, r, self.pieces(), &piece, &|a, b| {
            (a.0 + b.0, a.1 + b.1)
        });
        out_vt.copy_from_slice(flat(&total));
        let view = |values, rows, columns| {
            ArrayViewMut2::from_shape((rows, columns), values).expect("length checked")
        };
        Ok((sum, view(out_u, t, r), view(out_vt, r, d)))
    }

    /// Writes 2 c X'(X slopes - y), or the same without y. Returns c times the squared error.
    fn pull_back(
        &self,
        block: &PreparedRows<'_>,
        slopes: &[f64],
        with_targets: bool,
        out: &mut [f64],
    ) -> f64 {
        /// Few enough rows that the second pass over them finds them in the nearest cache.
        const ROWS: usize = 16;
        let c = self.factor();
        let (mut errors, mut sum) = ([0.0; ROWS], 0.0);
        out.fill(0.0);
        for (x, y) in block.x.chunks(ROWS * self.features).zip(block.y.chunks(ROWS)) {
            let errors = &mut errors[..y.len()];
            kernels::dots_in_sweep(errors, x, slopes);
            for (error, y) in errors.iter_mut().zip(y) {
                *error = *error * self.x_factor - if with_targets { *y } else { 0.0 };
                sum += *error * *error;
            }
            kernels::add_rows(out, 2.0 * c * self.x_factor, errors, x);
        }
        c * sum
    }
}

/// Adds the penalty's terms 2 U D and -2 V D.
fn add_penalty(
    out_u: &mut ArrayViewMut2<'_, f64>,
    out_vt: &mut ArrayViewMut2<'_, f64>,
    u: ArrayView2<'_, f64>,
    vt: ArrayView2<'_, f64>,
    imbalance: &Array2<f64>,
) {
    linalg::add_product(out_u.view_mut(), 2.0, u, imbalance.view());
    linalg::add_product(out_vt.view_mut(), -2.0, imbalance.view(), vt);
}

const NOT_FINITE: &str = "the landscape is not finite at this point";

impl Objective for LandscapeObjective<'_> {
    fn dimension(&self) -> usize {
        (self.blocks.len() + self.features) * self.rank
    }

    fn evaluate(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let ((u, vt), d, r) = (self.split(point)?, self.features, self.rank);
        let (error, mut out_u, mut out_vt) =
            self.sweep(gradient, |j, scratch, out_u, out_vt| {
                let (u_j, (slopes, g)) =
                    (&flat(&u)[j * r..][..r], scratch[..2 * d].split_at_mut(d));
                slopes.fill(0.0);
                kernels::add_rows(slopes, 1.0, u_j, flat(&vt));
                let error = self.pull_back(&self.blocks[j], slopes, true, g);
                kernels::dots(out_u, flat(&vt), g);
                kernels::add_outer(out_vt, 1.0, u_j, g);
                error
            })?;
        let imbalance = product(u.t(), u) - product(vt, vt.t());
        add_penalty(&mut out_u, &mut out_vt, u, vt, &imbalance);
        let value = error + kernels::square(flat(&imbalance)) / 2.0;
        ensure::finite(NOT_FINITE, [&value])?;
        ensure::finite(NOT_FINITE, &*gradient).map(|()| value)
    }

    fn hessian_vector(
        &self,
        point: &[f64],
        direction: &[f64],
        product_out: &mut [f64],
    ) -> Result<()> {
        let ((u, vt), (du, dvt), d, r) =
            (self.split(point)?, self.split(direction)?, self.features, self.rank);
        let (_, mut out_u, mut out_vt) = self.sweep(product_out, |j, scratch, out_u, out_vt| {
            let (u_j, du_j) = (&flat(&u)[j * r..][..r], &flat(&du)[j * r..][..r]);
            let (slopes, rest) = scratch.split_at_mut(d);
            let (g, dg) = rest.split_at_mut(d);
            slopes.fill(0.0);
            kernels::add_rows(slopes, 1.0, u_j, flat(&vt));
            self.pull_back(&self.blocks[j], slopes, true, g);
            slopes.fill(0.0);
            kernels::add_rows(slopes, 1.0, du_j, flat(&vt));
            kernels::add_rows(slopes, 1.0, u_j, flat(&dvt));
            self.pull_back(&self.blocks[j], slopes, false, dg);
            kernels::dots(out_u, flat(&vt), dg);
            kernels::dots(&mut slopes[..r], flat(&dvt), g);
            kernels::add_scaled(out_u, 1.0, &slopes[..r]);
            kernels::add_outer(out_vt, 1.0, u_j, dg);
            kernels::add_outer(out_vt, 1.0, du_j, g);
            0.0
        })?;
        let change = product(du.t(), u) - product(dvt, vt.t());
        add_penalty(&mut out_u, &mut out_vt, du, dvt, &(product(u.t(), u) - product(vt, vt.t())));
        add_penalty(&mut out_u, &mut out_vt, u, vt, &(&change + &change.t()));
        ensure::finite(NOT_FINITE, &*product_out)
    }
}

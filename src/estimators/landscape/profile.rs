//! The landscape with U eliminated (variable projection).
//!
//! For a given V, each task's best coordinates are a small least squares problem, solved while its
//! rows are in cache. What is left has d r unknowns and is well conditioned, so it needs a fraction
//! of the passes over the data. Balanced, its minima are those of f.

use std::cell::RefCell;
use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2};

use super::{Factors, LandscapeObjective};
use crate::control::{Control, FitReport};
use crate::error::{Result, ensure};
use crate::estimators::{Objective, Optimizer};
use crate::linalg::kernels::{self, flat, flat_mut};
use crate::linalg::{self, parallel, product};

/// The squared error at one V, with the best U and the gradient in V'.
#[derive(Clone)]
struct Pass {
    vt: Array2<f64>,
    u: Array2<f64>,
    value: f64,
    gradient: Array2<f64>,
}

/// Least squares on the r columns that lie one after another in `columns`, by modified Gram-Schmidt.
/// The targets follow them, and are left as the residual.
fn solve(columns: &mut [f64], triangle: &mut [f64], out: &mut [f64]) {
    /// A column with less than this share of the squares outside those before it is left out.
    const DEPENDENT: f64 = 1e-14;
    let (r, m) = (out.len(), columns.len() / (out.len() + 1));
    let least = DEPENDENT * kernels::square(&columns[..r * m]) + f64::MIN_POSITIVE;
    for (c, row) in triangle.chunks_exact_mut(r + 1).enumerate() {
        let (rest, row) = (&mut columns[c * m..], &mut row[c..]);
        kernels::dots(row, rest, &rest[..m]);
        let inverse = if row[0] > least { row[0].recip() } else { 0.0 };
        row.iter_mut().for_each(|entry| *entry *= inverse);
        let (own, later) = rest.split_at_mut(m);
        kernels::add_outer(later, -1.0, &row[1..], own);
    }
    for (c, row) in triangle.chunks_exact(r + 1).enumerate().rev() {
        out[c] = row[r] - (c + 1..r).map(|later| row[later] * out[later]).sum::<f64>();
    }
}

impl Pass {
    fn at(objective: &LandscapeObjective<'_>, vt: Array2<f64>) -> Result<Self> {
        let (t, d, r) = (objective.blocks.len(), objective.features, objective.rank);
        let (scaled, mut u) = (&vt * objective.x_factor, Array2::zeros((t, r)));
        let piece = |part: Range<usize>, u: &mut [f64]| {
            let (mut columns, mut triangle) = (Vec::new(), vec![0.0; r * (r + 1)]);
            let (mut pulled, mut gradient, mut error) = (vec![0.0; d], Array2::zeros((r, d)), 0.0);
            for (block, u) in objective.blocks[part].iter().zip(u.chunks_exact_mut(r)) {
                let m = block.y.len();
                columns.resize(r * m, 0.0);
                kernels::cross_dots(&mut columns, &block.x, flat(&scaled), d);
                columns.extend_from_slice(&block.y);
                solve(&mut columns, &mut triangle, u);
                error += kernels::square(&columns[r * m..]);
                pulled.fill(0.0);
                kernels::add_rows(
                    &mut pulled,
                    -2.0 * objective.x_factor,
                    &columns[r * m..],
                    &block.x,
                );
                kernels::add_outer(flat_mut(&mut gradient), objective.factor(), u, &pulled);
            }
            (error * objective.factor(), gradient)
        };
        let (value, gradient) = parallel::reduce_into(
            0..t,
            flat_mut(&mut u),
            r,
            objective.pieces(),
            &piece,
            &|a, b| (a.0 + b.0, a.1 + b.1),
        );
        ensure::finite("the landscape is not finite at this point", [&value])?;
        Ok(Self { vt, u, value, gradient })
    }
}

/// Offsets from the first V', in coordinates in which the curvature is even.
struct Profile<'a> {
    objective: &'a LandscapeObjective<'a>,
    first: Pass,
    mixing: Array2<f64>,
    best: RefCell<Pass>,
}

impl Objective for Profile<'_> {
    fn dimension(&self) -> usize {
        self.first.vt.len()
    }

    fn evaluate(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let pass = if point.iter().all(|&offset| offset == 0.0) {
            self.first.clone()
        } else {
            let offset = ArrayView2::from_shape(self.first.vt.dim(), point)
                .expect("the optimiser keeps the length");
            Pass::at(self.objective, product(self.mixing.t(), offset) + &self.first.vt)?
        };
        gradient.copy_from_slice(flat(&product(self.mixing.view(), pass.gradient.view())));
        let value = pass.value;

        if value < self.best.borrow().value {
            self.best.replace(pass);
        }
        Ok(value)
    }
}

/// Minimises from orthonormal directions V, and returns balanced factors.
pub(super) fn minimize(
    objective: &LandscapeObjective<'_>,
    v: &Array2<f64>,
    optimizer: &Optimizer,
    control: &mut Control<'_>,
) -> Result<(Factors, FitReport)> {
    /// Keeps the curvature of a direction that no task uses from vanishing.
    const DAMPING: f64 = 1e-3;
    let first = Pass::at(objective, v.t().as_standard_layout().into_owned())?;

    // For features of unit variance, the curvature in V is 4 U'U, so the first step is Newton's.
    let mut curvature = linalg::gram(first.u.view()) * 4.0;
    let damping = DAMPING * curvature.diag().mean().unwrap_or(0.0);
    curvature += &Array2::from_diag(&Array1::from_elem(objective.rank, damping));
    let mixing =
        linalg::inverse_cholesky(curvature.view()).unwrap_or_else(|| Array2::eye(objective.rank));

    let profile = Profile { objective, best: first.clone().into(), first, mixing };
    let report =
        optimizer.minimize_with(&profile, &vec![0.0; profile.dimension()], control)?.report;
    let Pass { u, vt, .. } = profile.best.into_inner();
    Ok((Factors::checked(u, vt.reversed_axes())?.balanced()?, report))
}

/// Whether the tasks' slopes, applied to each other's rows, predict far beyond the targets, which
/// are of unit size.
pub(super) fn has_run_away(objective: &LandscapeObjective<'_>, factors: &Factors) -> bool {
    const MOST_SQUARE: f64 = 10.0;
    const ENOUGH_TASKS: usize = 100;
    let (t, r) = factors.u.dim();
    let vt = factors.v.t().as_standard_layout().into_owned() * objective.x_factor;
    let some = objective.blocks.iter().step_by(t.div_ceil(ENOUGH_TASKS));
    // These tasks hold about a t-th of this many rows, and U'U sums over t tasks.
    let (mut gram, count) = (Array2::zeros((r, r)), (some.len() * objective.rows) as f64);
    for block in some {
        let mut columns = Array2::zeros((r, block.y.len()));
        kernels::cross_dots(flat_mut(&mut columns), &block.x, flat(&vt), objective.features);
        linalg::add_product(gram.view_mut(), 1.0, columns.view(), columns.t());
    }
    (gram * linalg::gram(factors.u())).sum() > MOST_SQUARE * count
}

//! A few tasks in the shared solve, and what its errors mean for them.

use ndarray::{Array2, s};

use super::clusters::Clusters;
use super::incidence::Incidence;
use crate::estimators::random_effects::own::solve::Own;
use crate::estimators::random_effects::rows::{Marginal, Mark, Site};
use crate::linalg::kernels::{self, flat, flat_mut};
use crate::linalg::{Left, add_product, add_small_product, product};

/// The slots' covariance within their clusters, if there are levels.
pub type LevelErrors<'a> = Option<(&'a Clusters, &'a [f64])>;

/// Every `root` here is R, with R'R the covariance of the dense coefficients, and a 0 for the residuals.
pub struct Local {
    pub tasks: Vec<usize>,
    /// Each row's mark and its site, unless the rows are compressed.
    pub marks: Vec<Mark>,
    pub sites: Vec<Site>,
    pub own: Own,
    /// See [`Own::without_path`].
    pub pathless: Option<Own>,
    /// The dense columns W that are solved for, and last the residuals; and the same, whitened.
    pub x: Array2<f64>,
    pub whitened: Array2<f64>,
    /// The features whose coefficients may vary, as far as they are needed.
    pub z: Array2<f64>,
    pub incidence: Incidence,
}

impl Local {
    /// The tasks as the levels' errors are worked out for them.
    pub fn sparse(&self) -> &Own {
        self.pathless.as_ref().unwrap_or(&self.own)
    }

    pub fn whiten(&mut self) {
        self.whitened = self.own.whiten(self.x.clone());
    }

    /// Takes from the residuals the columns times `step`, which ends in a 0.
    pub fn take_step(&mut self, step: &[f64]) {
        [&mut self.x, &mut self.whitened].into_iter().for_each(|x| take_step(x, step));
    }

    pub fn residuals(&self) -> Array2<f64> {
        Array2::from_shape_fn((self.x.nrows(), 1), |(i, _)| self.x[(i, self.x.ncols() - 1)])
    }

    /// The posterior of the predictor in each row.
    pub fn marginals(&self, root: &Array2<f64>, levels: LevelErrors<'_>) -> Vec<Marginal> {
        let mut found =
            self.own.marginals(self.sites.iter().map(|site| site.target), &self.residuals());
        if !root.is_empty() {
            let errors = self.own.left(product(self.x.view(), root.t()));
            let each = found.iter_mut().zip(flat(&errors).chunks_exact(root.nrows()));
            each.for_each(|(found, row)| found.variance += kernels::square(row));
        }
        if let Some(errors) = levels {
            let shares = self.sparse().precisions().iter().zip(self.own.precisions());
            let each = self.incidence.variances(self.sparse(), errors).into_iter().zip(shares);
            for (found, (more, (left, all))) in found.iter_mut().zip(each) {
                found.variance += more * (left / all).powi(2);
            }
        }
        found
    }

    /// Z' C^-1 W R' for each task that is `wanted`, one after another, where Z whitened is `z`.
    fn dense_along(
        &self,
        z: &Array2<f64>,
        root: &Array2<f64>,
        wanted: impl Fn(usize) -> bool,
    ) -> Array2<f64> {
        let (k, width) = (z.ncols(), self.x.ncols());
        let spans = Vec::from_iter(
            self.own.rows().zip(&self.tasks).filter(|of| wanted(*of.1)).map(|of| of.0),
        );
        let mut products = Array2::zeros((spans.len() * k, width));
        for (rows, out) in
            spans.into_iter().zip(flat_mut(&mut products).chunks_exact_mut(k * width))
        {
            let (left, right) = (
                &flat(z)[rows.start * k..rows.end * k],
                &flat(&self.whitened)[rows.start * width..],
            );
            add_small_product(out, 1.0, Left::Columns(left), right, [k, rows.len(), width]);
        }
        product(products.view(), root.t())
    }

    /// For each task that is `wanted`: Z' C^-1 Z less the levels' errors along Z, and Z' C^-1 W R'.
    pub fn along(
        &self,
        root: &Array2<f64>,
        levels: LevelErrors<'_>,
        wanted: impl Fn(usize) -> bool,
    ) -> Vec<[Array2<f64>; 2]> {
        let (z, k) = (self.own.whiten(self.z.clone()), self.z.ncols());
        let (dense, places) =
            (self.dense_along(&z, root, &wanted), Vec::from_iter(self.incidence.places()));
        let of_levels =
            levels.map(|errors| self.incidence.errors_along(self.sparse(), errors, &self.z));
        let unit = |(unit, (task, rows)): (usize, (usize, std::ops::Range<usize>))| {
            let mut information = Array2::zeros((k, k));
            let mut add =
                |factor: f64, [left, right]: [&Array2<f64>; 2], rows: std::ops::Range<usize>| {
                    let [left, right] =
                        [left, right].map(|side| &flat(side)[rows.start * k..rows.end * k]);
                    add_small_product(
                        flat_mut(&mut information),
                        factor,
                        Left::Columns(left),
                        right,
                        [k, rows.len(), k],
                    );
                };
            add(1.0, [&z, &z], rows);
            if let Some((sides, places)) = of_levels.as_ref().zip(places.get(task)) {
                add(-1.0, sides.each_ref(), places.clone());
            }
            [information, dense.slice(s![unit * k..(unit + 1) * k, ..]).to_owned()]
        };
        self.own
            .rows()
            .enumerate()
            .filter(|of| wanted(self.tasks[of.0]))
            .enumerate()
            .map(unit)
            .collect()
    }

    /// Adds each task's Z' C^-1 Z, and its Z' C^-1 E C^-1 Z for the covariance E of all shared effects.
    pub fn add_errors(
        &self,
        [information, errors]: &mut [Array2<f64>; 2],
        root: &Array2<f64>,
        levels: LevelErrors<'_>,
    ) {
        let (z, k, rank) = (self.own.whiten(self.z.clone()), self.z.ncols(), root.nrows());
        add_product(information.view_mut(), 1.0, z.t(), z.view());
        if let Some(of_levels) = levels {
            let [along, spread] = self.incidence.errors_along(self.sparse(), of_levels, &self.z);
            add_product(errors.view_mut(), 1.0, along.t(), spread.view());
        }
        // The products of a task's rows, of `rank` entries each.
        let square = |out: &mut Vec<f64>, rows: &[f64], count: usize| {
            out.resize(count * count, 0.0);
            (0..count).for_each(|i| {
                kernels::dots(&mut out[i * count..][..count], rows, &rows[i * rank..][..rank])
            });
        };
        let own = &mut Vec::new();
        if z.nrows() >= self.tasks.len() * k {
            for dense in flat(&self.dense_along(&z, root, |_| true)).chunks_exact((k * rank).max(1))
            {
                square(own, dense, k);
                kernels::add_scaled(flat_mut(errors), 1.0, own);
            }
            return;
        }
        // Tasks with fewer rows than features are cheaper by their rows.
        let (dense, mut spread) = (product(self.whitened.view(), root.t()), Array2::zeros(z.dim()));
        for rows in self.own.rows() {
            let (n, first) = (rows.len(), rows.start * k);
            square(own, &flat(&dense)[rows.start * rank..], n);
            add_small_product(
                &mut flat_mut(&mut spread)[first..],
                1.0,
                Left::Rows(own),
                &flat(&z)[first..],
                [n, n, k],
            );
        }
        add_product(errors.view_mut(), 1.0, z.t(), spread.view());
    }
}

/// Takes from the last column all columns times `step`.
pub fn take_step(x: &mut Array2<f64>, step: &[f64]) {
    if step.len() > 1 {
        let mut taken = vec![0.0; x.nrows()];
        kernels::dots(&mut taken, flat(x), step);
        let rows = flat_mut(x).chunks_exact_mut(step.len()).zip(taken);
        rows.for_each(|(row, taken)| row[step.len() - 1] -= taken);
    }
}

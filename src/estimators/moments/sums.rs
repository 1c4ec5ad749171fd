//! The running sums behind both moment estimators.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::MomentsFit;
use crate::control::Budget;
use crate::data::{Batch, Tasks};
use crate::error::{Error, Result, ensure};
use crate::estimators::ProjectedOls;
use crate::estimators::transform::{TaskCenter, Whitening, whitener};
use crate::geometry::Subspace;
use crate::linalg::kernels::{flat, flat_mut, vectorized};
use crate::linalg::{self, binary_scale, parallel};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct MomentSettings {
    pub rank: usize,
    pub intercept: bool,
    pub whiten: bool,
    pub budget: Budget,
}

/// Fourth powers leave the range of `f64` early. So the sums are of features and targets divided
/// by powers of two, their units, which rise with the largest value seen.
#[derive(Clone, Debug)]
pub(super) struct MomentSums {
    pub settings: MomentSettings,
    pub x_units: Array1<f64>,
    pub y_unit: f64,
    /// The moment matrix times `count`.
    pub moments: Array2<f64>,
    pub count: f64,
    /// For whitening: the sum of w x x', and of w.
    pub features: Option<Array2<f64>>,
    pub weight: f64,
}

fn unit_of(magnitude: f64) -> f64 {
    binary_scale(magnitude.max(f64::MIN_POSITIVE))
}

impl MomentSums {
    pub(super) fn new(settings: MomentSettings, dimension: usize) -> Result<Self> {
        ensure::dimension_and_rank(dimension, settings.rank)?;
        settings.budget.admit_square(
            dimension,
            "raise the budget, or use `Landscape`, which forms no d x d matrix",
        )?;
        let moments = Array2::zeros((dimension, dimension));
        let features = settings.whiten.then(|| moments.clone());
        Ok(Self {
            settings,
            x_units: Array1::from_elem(dimension, unit_of(0.0)),
            y_unit: unit_of(0.0),
            moments,
            count: 0.0,
            features,
            weight: 0.0,
        })
    }

    pub(super) fn dimension(&self) -> usize {
        self.x_units.len()
    }

    /// Raises the units to cover these magnitudes. Returns the factor by which each entry of a
    /// sum of y x shrank.
    pub(super) fn cover(&mut self, x_extents: &[f64], y_extent: f64) -> Array1<f64> {
        let x_units: Array1<f64> = self
            .x_units
            .iter()
            .zip(x_extents)
            .map(|(unit, &extent)| unit.max(unit_of(extent)))
            .collect();
        let y_unit = self.y_unit.max(unit_of(y_extent));
        let x_ratios = &self.x_units / &x_units;
        let ratios = &x_ratios * (self.y_unit / y_unit);
        if self.weight > 0.0 && ratios.iter().any(|&ratio| ratio != 1.0) {
            scale_both_sides(&mut self.moments, &ratios);
            self.features.iter_mut().for_each(|features| scale_both_sides(features, &x_ratios));
        }
        (self.x_units, self.y_unit) = (x_units, y_unit);
        ratios
    }

    /// The units must cover the tasks.
    fn rows_of<'a>(&self, tasks: &'a Tasks) -> ScaledRows<'a> {
        let centers = self.settings.intercept.then(|| {
            parallel::map(
                tasks.len(),
                parallel::pieces_for(tasks.rows() * tasks.dimension()),
                |j| TaskCenter::of(&tasks.task(j), true),
            )
        });
        ScaledRows {
            tasks,
            centers,
            origin: TaskCenter::origin(self.dimension()),
            x_factors: self.x_units.recip(),
            y_factor: self.y_unit.recip(),
        }
    }

    /// Adds to the sums that whitening needs. The units must cover the tasks.
    pub(super) fn admit<'a>(&mut self, tasks: &'a Tasks) -> ScaledRows<'a> {
        let rows = self.rows_of(tasks);
        if let Some(features) = &mut self.features {
            *features += &rows.gram(|_, _, weight| weight.sqrt());
        }
        self.weight +=
            tasks.pooled().weights().map_or(tasks.rows() as f64, |weights| weights.sum());
        rows
    }

    pub(super) fn cover_tasks(&mut self, tasks: &Tasks) -> Result<Array1<f64>> {
        ensure::length("columns", self.dimension(), tasks.dimension())?;
        tasks.pooled().batch().roles.refuse_sizes()?;
        Ok(self.cover(tasks.extents(), linalg::max_abs(tasks.pooled().y())))
    }

    /// Rows that may be parts of tasks cannot be centred.
    pub(super) fn require_no_intercept(&self) -> Result<()> {
        if !self.settings.intercept {
            return Ok(());
        }
        Err(Error::Unsupported {
            what: "an intercept for each task needs the task whole",
            alternative: "pass whole tasks to `update_tasks`",
        })
    }

    /// Adds another's sums. Returns the factors of [`cover`](Self::cover) for this one and the other.
    pub(super) fn merge(&mut self, other: &Self) -> Result<(Array1<f64>, Array1<f64>)> {
        ensure::same("the dimension", self.dimension(), other.dimension())?;
        ensure::same("intercept", self.settings.intercept, other.settings.intercept)?;
        ensure::same("whiten", self.settings.whiten, other.settings.whiten)?;
        let mut other = other.clone();
        let ratios = (
            self.cover(flat(&other.x_units), other.y_unit),
            other.cover(flat(&self.x_units), self.y_unit),
        );
        self.moments += &other.moments;
        self.features.iter_mut().zip(&other.features).for_each(|(ours, theirs)| *ours += theirs);
        self.count += other.count;
        self.weight += other.weight;
        Ok(ratios)
    }

    /// The moment matrix in the user's units.
    pub(super) fn matrix(&self) -> Result<Array2<f64>> {
        let mut matrix = &self.moments / self.count;
        scale_both_sides(&mut matrix, &(&self.x_units * self.y_unit));
        ensure::finite("the moment matrix overflowed; rescale the data", &matrix)?;
        Ok(matrix)
    }

    /// Where the features are too nearly dependent for their sums to whiten them, `fit` of the
    /// tasks themselves in white coordinates, at a given rank. These sums must be of those tasks.
    pub(super) fn refit_whitened(
        &self,
        tasks: &Tasks,
        fit: impl FnOnce(&Tasks, usize) -> Result<MomentsFit>,
    ) -> Result<Option<MomentsFit>> {
        let Some(features) = &self.features else { return Ok(None) };
        let rows_under = |basis: ArrayView2<'_, f64>, factor: fn(f64) -> f64| {
            let mut x = Array2::zeros((tasks.rows(), self.dimension()));
            self.rows_of(tasks)
                .write(0..tasks.rows(), flat_mut(&mut x), |_, _, weight| factor(weight));
            linalg::product(x.view(), basis)
        };
        let white = Whitening::new(
            (features / self.weight).view(),
            &Array1::ones(self.dimension()),
            |basis| linalg::gram(rows_under(basis, f64::sqrt).view()) / self.weight,
        )?;
        if !white.is_refined || white.forward.is_empty() {
            return Ok(None);
        }
        let (x, all) = (rows_under(white.forward.view(), |_| 1.0), tasks.pooled());
        let ids = (0..tasks.len()).flat_map(|j| tasks.range(j).map(move |_| j));
        let white_tasks = Tasks::from_rows(Batch::trusted(x.view(), all.weights()), all.y(), ids)?;
        let found = fit(&white_tasks, self.settings.rank.min(x.ncols()))?;
        let directions = linalg::product(white.forward.view(), found.subspace().basis())
            / self.x_units.view().insert_axis(Axis(1));
        self.finish(directions, &found.eigenvalues, 1.0).map(Some)
    }

    pub(super) fn fit(&self) -> Result<MomentsFit> {
        let rank = self.settings.rank;
        let mut matrix = &self.moments / self.count;
        let (directions, values, unit) = if let Some(features) = &self.features {
            let basis = whitener((features / self.weight).view())?;
            let matrix =
                linalg::product(basis.t(), linalg::product(matrix.view(), basis.view()).view());
            let eigen = linalg::leading_eigen(matrix.view(), rank.min(basis.ncols()))?;
            let directions = linalg::product(basis.view(), eigen.vectors.view())
                / self.x_units.view().insert_axis(Axis(1));
            (directions, eigen.values, self.y_unit)
        } else {
            let largest = linalg::max_abs(&self.x_units);
            scale_both_sides(&mut matrix, &(&self.x_units / largest));
            let eigen = linalg::leading_eigen(matrix.view(), rank)?;
            (eigen.vectors, eigen.values, largest * self.y_unit)
        };
        self.finish(directions, &values, unit)
    }

    /// From directions in the user's units, and eigenvalues in the square of `unit`.
    fn finish(
        &self,
        directions: Array2<f64>,
        values: &Array1<f64>,
        unit: f64,
    ) -> Result<MomentsFit> {
        let MomentSettings { rank, intercept, .. } = self.settings;
        let eigenvalues =
            Array1::from_shape_fn(rank, |i| values.get(i).map_or(0.0, |value| value * unit * unit));
        ensure::finite(
            "the moment matrix overflowed; rescale the data",
            eigenvalues.iter().chain(&directions),
        )?;
        Ok(MomentsFit {
            ols: ProjectedOls::new(Subspace::from_directions(directions, rank))
                .intercept(intercept),
            eigenvalues,
        })
    }
}

fn scale_both_sides(matrix: &mut Array2<f64>, factors: &Array1<f64>) {
    *matrix *= factors;
    *matrix *= &factors.view().insert_axis(Axis(1));
}

/// The tasks' rows, centred if need be, and in the sums' units.
pub(super) struct ScaledRows<'a> {
    tasks: &'a Tasks,
    centers: Option<Vec<TaskCenter>>,
    origin: TaskCenter,
    x_factors: Array1<f64>,
    y_factor: f64,
}

impl ScaledRows<'_> {
    /// Writes each of the rows in `range` times `factor(task, target, weight)`.
    pub(super) fn write(
        &self,
        range: std::ops::Range<usize>,
        out: &mut [f64],
        factor: impl Fn(usize, f64, f64) -> f64,
    ) {
        let (all, starts) = (self.tasks.pooled(), self.tasks.starts());
        let (entries, d) = (all.x().to_slice().expect("tasks are row-major"), self.x_factors.len());
        let mut task = starts.partition_point(|&start| start <= range.start) - 1;
        vectorized(
            #[inline(always)]
            || {
                for (i, out) in range.zip(out.chunks_exact_mut(d)) {
                    task += usize::from(i == starts[task + 1]);
                    let center = self.centers.as_ref().map_or(&self.origin, |all| &all[task]);
                    let factor =
                        factor(task, (all.y()[i] - center.y) * self.y_factor, all.weight(i));
                    center.write(&entries[i * d..][..d], flat(&self.x_factors), factor, out);
                }
            },
        );
    }

    /// The sum of factor^2 x x'.
    pub(super) fn gram(&self, factor: impl Fn(usize, f64, f64) -> f64 + Sync) -> Array2<f64> {
        let source = self.tasks.pooled().x().to_slice().expect("tasks are row-major");
        linalg::blocked_gram(source, self.x_factors.len(), |range, out| {
            self.write(range, out, &factor)
        })
    }
}

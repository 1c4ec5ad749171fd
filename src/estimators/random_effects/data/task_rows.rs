//! One task's rows in standard units, before they are weighted or compressed.

use ndarray::{Array2, Axis};

use super::scaling::Scaling;
use crate::data::{Batch, Family, OwnedBatch};
use crate::linalg::kernels::{self, flat_mut};

/// All of a row but its features.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    /// In standard units, unless it is a count.
    pub target: f64,
    pub weight: f64,
    /// Its exposure or its trials.
    pub size: f64,
    pub time: f64,
    pub level: usize,
}

/// The Gaussian observation that stands for a row: its variance is the noise's over `weight`.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub target: f64,
    pub weight: f64,
}

#[derive(Clone, Debug)]
pub struct TaskRows {
    /// The p features of each row, and a 0 in the target's place.
    pub features: Array2<f64>,
    pub marks: Vec<Mark>,
}

impl TaskRows {
    /// From complete rows of the right width, less those of weight 0.
    pub fn new(scaling: &Scaling, family: Family, x: Batch<'_>, y: &[f64]) -> Self {
        if (0..x.len()).any(|i| x.weight(i) == 0.0)
            || x.memory_from(0).len() < x.len() * scaling.dimension()
        {
            let counted: Vec<usize> = (0..x.len()).filter(|&i| x.weight(i) > 0.0).collect();
            let y: Vec<f64> = counted.iter().map(|&i| y[i]).collect();
            return Self::of_dense(scaling, family, OwnedBatch::gather(x, &counted).view(), &y);
        }
        Self::of_dense(scaling, family, x, y)
    }

    /// From rows that all have weight and lie one after another, as those of tasks do.
    pub fn of_dense(scaling: &Scaling, family: Family, x: Batch<'_>, y: &[f64]) -> Self {
        let width = scaling.coefficients() + 1;
        let mut features = Array2::zeros((y.len(), width));
        scaling.write_all(x.memory_from(0), flat_mut(&mut features), width);
        let (center, unit) =
            if family.is_discrete() { (0.0, 1.0) } else { (scaling.y_center, scaling.y_unit) };
        let per_unit = scaling.weight_unit.recip();
        let mark = |(i, y): (usize, &f64)| Mark {
            target: (y - center) / unit,
            weight: x.weight(i) * per_unit,
            size: x.roles.size(i),
            time: x.roles.time(i).unwrap_or(0.0),
            level: x.roles.level(i, 0) as usize,
        };
        Self { features, marks: y.iter().enumerate().map(mark).collect() }
    }

    pub fn none(coefficients: usize) -> Self {
        Self { features: Array2::zeros((0, coefficients + 1)), marks: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.marks.len()
    }

    pub fn append(&mut self, other: &Self) {
        self.features.append(Axis(0), other.features.view()).expect("equal widths");
        self.marks.extend(&other.marks);
    }

    pub fn truncate(&mut self, rows: usize) {
        self.features.slice_axis_inplace(Axis(0), (..rows).into());
        self.marks.truncate(rows);
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        let width = self.features.ncols();
        let features =
            Array2::from_shape_fn((rows.len(), width), |(i, j)| self.features[(rows[i], j)]);
        Self { features, marks: rows.iter().map(|&i| self.marks[i]).collect() }
    }

    pub fn in_time_order(self) -> Self {
        if self.marks.is_sorted_by(|a, b| a.time <= b.time) {
            return self;
        }
        let mut order: Vec<usize> = (0..self.len()).collect();
        order.sort_by(|&a, &b| self.marks[a].time.total_cmp(&self.marks[b].time));
        self.select(&order)
    }
}

/// Turns features into Gaussian rows of weight 1.
pub fn weigh(mut features: Array2<f64>, sites: impl IntoIterator<Item = Site>) -> Array2<f64> {
    let width = features.ncols();
    kernels::vectorized(
        #[inline(always)]
        || {
            for (row, site) in flat_mut(&mut features).chunks_exact_mut(width).zip(sites) {
                row[width - 1] = site.target;
                if site.weight != 1.0 {
                    let root = site.weight.sqrt();
                    row.iter_mut().for_each(|entry| *entry *= root);
                }
            }
        },
    );
    features
}

//! One task's compressed rows.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, s};

use crate::error::Result;
use crate::estimators::transform::compressed;
use crate::linalg::{self, kernels::flat};

/// At most p + 1 rows that stand for all of a task's. Any rotation of them is as good.
#[derive(Clone)]
pub struct Block {
    pub rows: Array2<f64>,
    /// How many rows they stand for.
    pub count: usize,
}

impl Block {
    /// From Gaussian rows of weight 1. If it has to compress them, it leaves them triangular.
    pub fn new(rows: Array2<f64>) -> Self {
        Self { count: rows.nrows(), rows: compressed(rows) }
    }

    pub fn extended(&self, rows: Array2<f64>) -> Self {
        let shape = (self.rows.nrows() + rows.nrows(), rows.ncols());
        let all = Array2::from_shape_vec(shape, [flat(&self.rows), flat(&rows)].concat());
        Self { count: self.count + rows.nrows(), rows: compressed(all.expect("equal widths")) }
    }

    pub fn features(&self) -> ArrayView2<'_, f64> {
        self.rows.slice(s![.., ..-1])
    }

    pub fn targets(&self) -> ArrayView1<'_, f64> {
        self.rows.slice(s![.., -1])
    }

    /// Rotates the rows until their varying slopes' entries are orthogonal, which turns an
    /// isotropic spread into noise on each row. Returns those entries' squared lengths.
    pub fn rotate(&mut self, varying_slopes: &Array1<f64>) -> Result<Vec<f64>> {
        let varying = &self.features() * varying_slopes;
        let eigen = linalg::eigen(linalg::product(varying.view(), varying.t()).view())?;
        self.rows = linalg::product(eigen.vectors.t(), self.rows.view());
        // What rounding leaves of a zero would count as variance, where the noise is tiny.
        let cutoff = f64::EPSILON * eigen.values.len() as f64 * linalg::max_abs(&eigen.values);
        Ok(eigen.values.iter().map(|&value| if value > cutoff { value } else { 0.0 }).collect())
    }
}

/// Leaves out the rows.
impl std::fmt::Debug for Block {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} compressed rows", self.count)
    }
}

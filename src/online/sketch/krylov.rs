//! PCA of rows in memory, from products with them alone.

use std::cell::RefCell;
use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::covariance::Covariance;
use super::pca::Pca;
use super::tally::StreamTally;
use super::traits::Sketch;
use crate::centering::Columns;
use crate::control::{Budget, Control};
use crate::data::{AsBatch, Batch};
use crate::error::{Result, ensure};
use crate::geometry::{RowMap, Subspace, rows_in_cache};
use crate::linalg::kernels::{self, flat};
use crate::linalg::{self, LeadingSearch, Operator, parallel};

/// The leading principal components of rows that are held in memory, dense or
/// [sparse](crate::geometry::SparseBatch), to a stated tolerance.
///
/// It multiplies the rows by a few vectors at a time (the block Lanczos method), and centres them
/// without a copy. A pass costs O(non-zeros), about k + 15 passes are usual, and the memory is
/// O(d k). So it is the method for wide rows and few components. Rows so narrow that their
/// [`Covariance`] is cheaper go through that. The result is the same in every run.
///
/// ```
/// use subspaces::{geometry::SparseBatch, online::Krylov};
///
/// let counts = [(0, 7, 3.0), (1, 7, -3.0), (2, 90_000, 1.0), (3, 90_000, -1.0)];
/// let rows = SparseBatch::from_triplets(4, 100_000, counts)?;
/// let pca = Krylov::new(2).fit(&rows)?;
/// assert!((pca.variances()[0] - 6.0).abs() < 1e-9);
/// assert!((pca.transform(&rows)?[(1, 0)] + 3.0).abs() < 1e-9);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Krylov {
    rank: usize,
    center: bool,
    standardize: bool,
    tolerance: f64,
    budget: Budget,
}

/// Eigenvalues that are not 0, and an axis for each in a row.
type Pairs = (Vec<f64>, Array2<f64>);

const LOWER_THE_RANK: &str = "raise the budget, or lower the rank";

impl Krylov {
    /// Finds this many components, from 1 to d.
    pub fn new(rank: usize) -> Self {
        Self { rank, center: true, standardize: false, tolerance: 1e-6, budget: Budget::default() }
    }

    /// Whether to subtract the mean. Default on.
    #[must_use]
    pub fn center(self, center: bool) -> Self {
        Self { center, ..self }
    }

    /// Whether to divide each column by its standard deviation; see [`Pca::scale`]. Default off.
    #[must_use]
    pub fn standardize(self, standardize: bool) -> Self {
        Self { standardize, ..self }
    }

    /// It stops once |C v - variance v| is at most this share of the variance, for each component v
    /// of the covariance C. Each variance is then within that share of a true one, and usually far
    /// closer. From 1e-12 to 0.1; the default is 1e-6.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The cap on its working memory, apart from two copies of sparse rows.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// The components of n x d rows. For row weights, pass a [`Batch`].
    ///
    /// # Errors
    /// If there is no row of positive weight, an entry is missing or not finite, a setting is out of
    /// range, the budget is too small, or the iteration does not reach its tolerance.
    pub fn fit(&self, rows: impl AsBatch) -> Result<Pca> {
        self.fit_with(rows, &mut Control::new())
    }

    /// [`fit`](Self::fit), reporting each pass to `control`, which may cancel.
    ///
    /// # Errors
    /// As [`fit`](Self::fit), and [`Error::Cancelled`](crate::Error::Cancelled).
    pub fn fit_with(&self, rows: impl AsBatch, control: &mut Control<'_>) -> Result<Pca> {
        let rows = rows.as_batch()?;
        let (n, d, k) = (rows.len(), rows.dimension(), self.rank);
        ensure::at_least(
            "rows of positive weight",
            1,
            usize::from((0..n).any(|i| rows.weight(i) > 0.0)),
        )?;
        ensure::dimension_and_rank(d, k)?;
        let in_range = (1e-12..=0.1).contains(&self.tolerance);
        ensure::range("tolerance", self.tolerance, in_range, "from 1e-12 to 0.1")?;
        rows.require_complete(d)?;
        // The components and a copy, and the columns' moments.
        self.budget.admit(&[2 * k + 24, d], LOWER_THE_RANK)?;
        control.step("passes", 0, 1)?;
        let exact = Covariance::builder(d).center(self.center).standardize(self.standardize);
        if self.prefers_covariance(&rows)
            && let Ok(mut sketch) = exact.budget(self.budget).build()
        {
            sketch.update_batch(rows)?;
            return sketch.pca(k);
        }

        let (weights, mut tally) =
            StreamTally::new(d, self.center, 1.0, self.standardize).count(&rows, 0..n);
        let sparse = rows.sparse(0..n);
        let columns = sparse.as_ref().map_or_else(
            || {
                Columns::of_rows(
                    (n, d),
                    &|i, out| rows.row(i).copy_to(out),
                    &|i| weights[i],
                    self.center,
                )
            },
            |sparse| sparse.columns(self.center),
        );
        tally.set_moments(&columns);
        // Products of this size stay far inside the range of `f64`.
        let unit = linalg::binary_scale(tally.total().sqrt());
        let factors = tally.factors().unwrap_or_else(|| columns.varying()) / unit;
        let map = RowMap { center: columns.center.to_vec(), factors: factors.to_vec() };
        let (mut energies, axes) = match sparse {
            Some(sparse) => {
                self.of_sparse(&sparse.deviations(&map.center, &map.factors), control)?
            }
            None => self.search(d, if k <= 8 { 8 } else { 16 }, control, &|x, out| {
                dense_scatter(&rows, &map, x, out);
                Ok(())
            })?,
        };
        energies.resize(k, 0.0);
        let subspace = Subspace::from_basis(axes.reversed_axes()).resized(k);
        Ok(tally.snapshot(subspace, Array1::from(energies) * unit * unit))
    }

    /// Whether the d x d sum of squares and its decomposition cost less than the passes would.
    fn prefers_covariance(&self, rows: &Batch<'_>) -> bool {
        let (n, d) = (rows.len() as f64, rows.dimension() as f64);
        // For each entry and vector a pass takes as long as six operations of a Gram matrix, and
        // for each non-zero as long as forty.
        let pass = rows
            .sparse(0..0)
            .map_or(6.0 * n * d, |sparse| 40.0 * sparse.matrix.values.len() as f64);
        let vectors = (3 * self.rank + 150) as f64;
        d * d * (n + 8.0 * d) <= vectors * (pass + 8.0 * vectors * d.min(n))
    }

    fn search(
        &self,
        dimension: usize,
        block: usize,
        control: &mut Control<'_>,
        apply: &Operator<'_>,
    ) -> Result<Pairs> {
        let search = LeadingSearch {
            dimension,
            count: self.rank.min(dimension),
            block,
            tolerance: self.tolerance,
        };
        let room = search.room(block);
        self.budget.admit(&[2 * room, dimension + 3 * room], LOWER_THE_RANK)?;
        let progress = RefCell::new((control, 0));
        search.run(&|x, out| {
            let (control, passes) = &mut *progress.borrow_mut();
            *passes += 1;
            control.step(
                "passes",
                *passes,
                (*passes + 1).next_multiple_of(room.div_ceil(block)),
            )?;
            apply(x, out)
        })
    }

    /// The vectors are as long as the shorter side: Z Z' has the eigenvalues of Z'Z.
    fn of_sparse(&self, z: &linalg::ShiftedSparse, control: &mut Control<'_>) -> Result<Pairs> {
        let transposed = (z.left.len() < z.right.len()).then(|| z.transposed());
        let tall = transposed.as_ref().unwrap_or(z);
        let (energies, vectors) = self.search(tall.right.len(), 4, control, &|x, out| {
            tall.apply_gram(x, out);
            Ok(())
        })?;
        if transposed.is_none() {
            return Ok((energies, vectors));
        }
        let lengths = Array1::from(energies.clone()).sqrt().insert_axis(Axis(1));
        let mut axes = tall.apply((vectors / lengths).view());
        // Rounding leaves a little of the wider components in the narrower.
        if energies.last().is_some_and(|last| *last < 1e-3 * energies[0]) {
            axes = linalg::orthonormal_factor(axes.t(), energies.len()).reversed_axes();
        }
        Ok((energies, axes))
    }
}

/// Z'Z v for consecutive vectors, where Z holds the mapped rows times the roots of their weights.
fn dense_scatter(rows: &Batch<'_>, map: &RowMap, vectors: &[f64], out: &mut [f64]) {
    let d = rows.dimension();
    let vectors = ArrayView2::from_shape((vectors.len() / d, d), vectors).expect("whole rows");
    let piece = |part: Range<usize>| {
        let (mut sum, size) = (Array2::zeros(vectors.dim()), rows_in_cache(d).min(part.len()));
        let mut buffer = vec![0.0; size * d];
        for block in parallel::blocks(part, size) {
            let buffer = &mut buffer[..block.len() * d];
            for (i, out) in block.clone().zip(buffer.chunks_exact_mut(d)) {
                map.write(rows.row(i), out);
                if rows.weight(i) != 1.0 {
                    kernels::scale(out, rows.weight(i).sqrt());
                }
            }
            let z = ArrayView2::from_shape((block.len(), d), buffer).expect("whole rows");
            linalg::mix_rows(sum.view_mut(), true, linalg::cross_rows(z, vectors).t(), z);
        }
        sum
    };
    let pieces = parallel::pieces_for(rows.len() * d).min(rows.len() / 256).min(16);
    out.copy_from_slice(flat(&parallel::reduce(0..rows.len(), pieces, &piece, &|a, b| a + b)));
}

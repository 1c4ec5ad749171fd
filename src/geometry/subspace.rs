//! The subspace type and its constructors.

use ndarray::{Array2, ArrayView2, Axis, s};

use crate::control::Budget;
use crate::data::AsBatch;
use crate::error::{Result, ensure};
use crate::linalg::{self, kernels};

/// A linear subspace of R^d, of any rank from 0 to d, held as an orthonormal basis.
///
/// Many bases span one subspace, so there is no `==`: compare with
/// [`sin_theta`](Self::sin_theta). Where a fit orders its axes, the most important comes first,
/// and each axis has its largest entry positive.
///
/// ```
/// use subspaces::geometry::Subspace;
///
/// // The third row is the sum of the others, so they span a plane.
/// let plane = Subspace::from_rows(&[[1.0, 0.0, 0.0], [1.0, 1.0, 0.0], [2.0, 1.0, 0.0]])?;
/// assert_eq!((plane.dimension(), plane.rank()), (3, 2));
/// assert!(plane.sin_theta(&Subspace::first_axes(3, 2)?)? < 1e-12);
/// assert!((plane.loss([5.0, 6.0, 2.0])? - 4.0).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Subspace {
    /// An axis in each row, in row-major order.
    pub(super) axes: Array2<f64>,
}

impl Subspace {
    /// The span of the columns of a d x m matrix, which may be dependent. O(d m^2).
    ///
    /// Singular values below epsilon * max(d, m) * the largest count as zero.
    ///
    /// # Errors
    /// If d is 0, or an entry is not finite.
    pub fn from_columns(matrix: impl AsBatch) -> Result<Self> {
        Self::span(matrix.as_batch()?.matrix()?.view())
    }

    /// The span of the rows of an m x d matrix. Otherwise as [`from_columns`](Self::from_columns).
    ///
    /// # Errors
    /// If d is 0, or an entry is not finite.
    pub fn from_rows(matrix: impl AsBatch) -> Result<Self> {
        Self::span(matrix.as_batch()?.matrix()?.t())
    }

    fn span(columns: ArrayView2<'_, f64>) -> Result<Self> {
        ensure::at_least("dimensions", 1, columns.nrows())?;
        Ok(Self::from_basis(linalg::column_span(columns)?))
    }

    /// Takes the orthonormal columns of a d x k matrix as the basis, in their order and with
    /// their signs.
    ///
    /// # Errors
    /// If B'B is further than 1e-5 from the identity, which leaves room for `f32` input.
    pub fn from_orthonormal(basis: impl AsBatch) -> Result<Self> {
        let basis = basis.as_batch()?.matrix()?;
        ensure::at_least("dimensions", 1, basis.nrows())?;
        ensure::rank(basis.ncols(), 0, basis.nrows())?;
        let error = linalg::orthonormality_error(basis.view());
        ensure::range(
            "the largest entry of B'B - I",
            error,
            error <= 1e-5,
            "at most 1e-5; `from_columns` takes any matrix",
        )?;
        let mut axes = basis.t().as_standard_layout().into_owned();
        if error > 1e-14 {
            kernels::orthonormalize_rows(kernels::flat_mut(&mut axes), basis.nrows());
        }
        Ok(Self { axes })
    }

    /// The span of the first `rank` coordinate axes.
    ///
    /// # Errors
    /// If the dimension is 0, the rank exceeds it, or the basis would pass the default [`Budget`].
    pub fn first_axes(dimension: usize, rank: usize) -> Result<Self> {
        Self::check_shape(dimension, rank)?;
        Ok(Self::initial(dimension, rank))
    }

    pub(super) fn check_shape(dimension: usize, rank: usize) -> Result<()> {
        ensure::at_least("dimensions", 1, dimension)?;
        ensure::rank(rank, 0, dimension)?;
        Budget::default().admit(
            &[dimension, rank.max(1)],
            "build the basis yourself and call `Subspace::from_columns`",
        )
    }

    pub(crate) fn initial(dimension: usize, rank: usize) -> Self {
        Self { axes: linalg::axes(rank, dimension) }
    }

    /// From columns that are known to be orthonormal. Applies the sign rule.
    pub(crate) fn from_basis(basis: Array2<f64>) -> Self {
        let axes = basis.reversed_axes();
        let mut axes =
            if axes.is_standard_layout() { axes } else { axes.as_standard_layout().into_owned() };
        linalg::fix_signs(axes.view_mut().reversed_axes());
        Self { axes }
    }

    /// From consecutive rows that are known to be orthonormal.
    pub(crate) fn from_axes(axes: Vec<f64>, dimension: usize) -> Self {
        let axes =
            Array2::from_shape_vec((axes.len() / dimension, dimension), axes).expect("whole rows");
        Self::from_basis(axes.reversed_axes())
    }

    /// Orthonormalises ordered directions, and adds others until there are `rank`.
    pub(crate) fn from_directions(mut columns: Array2<f64>, rank: usize) -> Self {
        for mut column in columns.columns_mut() {
            column /= linalg::binary_scale(linalg::max_abs(&column));
        }
        Self::from_basis(linalg::orthonormal_factor(columns.view(), rank))
    }

    /// The first `rank` axes, with others added if there are too few.
    pub(crate) fn resized(mut self, rank: usize) -> Self {
        if rank > self.rank() {
            return Self::from_directions(self.axes.reversed_axes(), rank);
        }
        if rank < self.rank() {
            self.axes = self.axes.slice_axis(Axis(0), (..rank).into()).to_owned();
        }
        self
    }

    /// These of its axes in this order, each negated if so marked.
    pub(crate) fn rearranged(&self, order: &[(usize, bool)]) -> Self {
        let entry = |(i, j): (usize, usize)| match order[i] {
            (axis, true) => 0.0 - self.axes[(axis, j)],
            (axis, false) => self.axes[(axis, j)],
        };
        Self { axes: Array2::from_shape_fn((order.len(), self.dimension()), entry) }
    }

    /// d, the number of entries of a vector.
    pub fn dimension(&self) -> usize {
        self.axes.ncols()
    }

    /// k, the number of axes.
    pub fn rank(&self) -> usize {
        self.axes.nrows()
    }

    /// The d x k orthonormal basis, with an axis in each column.
    pub fn basis(&self) -> ArrayView2<'_, f64> {
        self.axes.t()
    }

    /// The axes as consecutive rows.
    pub(crate) fn flat(&self) -> &[f64] {
        kernels::flat(&self.axes)
    }

    /// The d x d orthogonal projector, B B'.
    ///
    /// # Errors
    /// If it would pass the default [`Budget`].
    pub fn projector(&self) -> Result<Array2<f64>> {
        self.projector_within(Budget::default())
    }

    /// [`projector`](Self::projector) under another budget.
    ///
    /// # Errors
    /// If it would pass `budget`.
    pub fn projector_within(&self, budget: Budget) -> Result<Array2<f64>> {
        budget.admit(
            &[self.dimension(), self.dimension()],
            "`project` applies it without forming it",
        )?;
        Ok(linalg::gram(self.axes.view()))
    }

    /// The orthogonal complement, of rank d - k. O(d^2 k).
    ///
    /// # Errors
    /// If it would pass the default [`Budget`].
    pub fn complement(&self) -> Result<Self> {
        self.complement_within(Budget::default())
    }

    /// [`complement`](Self::complement) under another budget.
    ///
    /// # Errors
    /// If it would pass `budget`.
    pub fn complement_within(&self, budget: Budget) -> Result<Self> {
        let d = self.dimension();
        budget.admit(&[2, d, d], "`residual` projects onto it without forming it")?;
        Ok(Self::from_basis(
            linalg::orthonormal_factor(self.basis(), d).slice(s![.., self.rank()..]).to_owned(),
        ))
    }
}

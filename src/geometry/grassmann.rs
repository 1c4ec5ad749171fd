//! Shortest paths between subspaces of one rank, and means.

use ndarray::{Array2, ArrayView2, Axis};

use super::Subspace;
use crate::data::AsBatch;
use crate::error::{Error, Result, ensure};
use crate::linalg::{self, product};

impl Subspace {
    /// Takes from each column its part inside the subspace.
    pub(super) fn deflate(&self, columns: &mut Array2<f64>) {
        let inside = product(self.axes.view(), columns.view());
        linalg::add_product(columns.view_mut(), -1.0, self.basis(), inside.view());
    }

    /// The d x k velocity of [`basis`](Self::basis) on a shortest path that reaches `target` at
    /// time 1. Its Frobenius norm is the geodesic distance. At a right angle there are several
    /// such paths, and this gives one.
    ///
    /// # Errors
    /// If the dimensions or ranks differ.
    pub fn log(&self, target: &Self) -> Result<Array2<f64>> {
        ensure::size("rank of the other subspace", self.rank(), target.rank())?;
        let pairs = self.principal_coordinates(target)?;
        let mut outward = product(target.basis(), pairs.right.view());
        self.deflate(&mut outward);
        outward *= &pairs.angles.mapv(|angle| if angle > 0.0 { angle / angle.sin() } else { 1.0 });
        Ok(product(outward.view(), pairs.left.t()))
    }

    /// Where a d x k velocity of [`basis`](Self::basis) leads at time 1: the inverse of
    /// [`log`](Self::log). Any part of it inside the subspace is ignored.
    ///
    /// # Errors
    /// If the shape is not d x k, or an entry is not finite.
    pub fn exp(&self, tangent: impl AsBatch) -> Result<Self> {
        let mut tangent = tangent.as_batch()?.matrix()?.as_standard_layout().into_owned();
        ensure::length("rows of the tangent", self.dimension(), tangent.nrows())?;
        ensure::length("columns of the tangent", self.rank(), tangent.ncols())?;
        self.deflate(&mut tangent);
        let svd = linalg::svd(tangent.view())?;
        let moved =
            product(self.basis(), svd.v.view()) * svd.values.cos() + svd.u * svd.values.sin();
        let basis =
            linalg::orthonormal_factor(product(moved.view(), svd.v.t()).view(), self.rank());
        Ok(Self { axes: basis.t().as_standard_layout().into_owned() })
    }

    /// The point at `time` on a shortest path: this subspace at 0, and `target` at 1.
    ///
    /// # Errors
    /// If the dimensions or ranks differ, or `time` is not finite.
    pub fn geodesic(&self, target: &Self, time: f64) -> Result<Self> {
        ensure::bounded("time", time)?;
        self.exp(self.log(target)? * time)
    }

    /// The subspace with the least sum of squared chordal distances to m subspaces of one rank.
    /// It takes one SVD of their d x m k stacked bases.
    ///
    /// # Errors
    /// If there are none, or their dimensions or ranks differ.
    pub fn chordal_mean(subspaces: &[Self]) -> Result<Self> {
        ensure::at_least("subspaces", 1, subspaces.len())?;
        for other in subspaces {
            ensure::size(
                "dimension of the other subspace",
                subspaces[0].dimension(),
                other.dimension(),
            )?;
            ensure::size("rank of the other subspace", subspaces[0].rank(), other.rank())?;
        }
        let axes: Vec<ArrayView2<'_, f64>> =
            subspaces.iter().map(|subspace| subspace.axes.view()).collect();
        let stacked = ndarray::concatenate(Axis(0), &axes).expect("equal widths");
        Ok(Self::from_basis(linalg::svd(stacked.view())?.v).resized(subspaces[0].rank()))
    }

    /// The Karcher mean: a subspace with the least sum of squared geodesic distances, found by
    /// descent from the [chordal mean](Self::chordal_mean). For subspaces that lie far apart, it
    /// may be only a stationary point.
    ///
    /// # Errors
    /// As the chordal mean, or if the descent does not settle in 10000 steps.
    pub fn mean(subspaces: &[Self]) -> Result<Self> {
        const MOST_STEPS: usize = 10_000;
        /// In radians, and well above the rounding of a logarithm.
        const SETTLED: f64 = 1e-11;
        let mut mean = Self::chordal_mean(subspaces)?;
        for _ in 0..MOST_STEPS {
            let mut step = Array2::zeros((mean.dimension(), mean.rank()));
            for subspace in subspaces {
                step.scaled_add((subspaces.len() as f64).recip(), &mean.log(subspace)?);
            }
            if linalg::length(&step) <= SETTLED {
                return Ok(Self::from_basis(mean.axes.reversed_axes()));
            }
            mean = mean.exp(step)?;
        }
        Err(Error::Numerical { what: "the Karcher mean did not settle; use `chordal_mean`" })
    }
}

//! Principal angles, the distances made of them, and Procrustes alignment.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2};

use ndarray::{Array1, Array2, s};

use super::Subspace;
use crate::data::AsBatch;
use crate::error::{Result, ensure};
use crate::linalg::{self, product};

/// Paired orthonormal vectors of two subspaces, with the angle of each pair.
///
/// ```
/// use subspaces::geometry::Subspace;
///
/// // Two planes that meet in the first axis.
/// let tilted = Subspace::from_rows(&[[1.0, 0.0, 0.0], [0.0, 1.0, 1.0]])?;
/// let pairs = Subspace::first_axes(3, 2)?.principal_vectors(&tilted)?;
/// assert!(pairs.angles[0] < 1e-12 && (pairs.left[(0, 0)].abs() - 1.0).abs() < 1e-12);
/// assert!((pairs.angles[1].to_degrees() - 45.0).abs() < 1e-9);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PrincipalVectors {
    /// The m angles in increasing order, where m is the smaller rank.
    pub angles: Array1<f64>,
    /// d x m: the vectors in the subspace that was asked.
    pub left: Array2<f64>,
    /// d x m: their partners in the other.
    pub right: Array2<f64>,
}

/// The principal angles, and the vectors' coordinates in the larger and the smaller subspace.
///
/// A cosine cannot tell a tiny angle from 0, nor a sine a large one from a right angle. So the
/// cosines sort the directions at 45 degrees, and those below are resolved again by their sines.
fn decompose(large: &Subspace, small: &Subspace) -> Result<PrincipalVectors> {
    let overlap = product(large.axes.view(), small.basis());
    let cosines = linalg::svd(overlap.view())?;
    let near = cosines.count_above(FRAC_1_SQRT_2);
    let mut angles = cosines.values.mapv(|cosine| cosine.min(1.0).acos());
    let (mut left, mut right) = (cosines.u, cosines.v);
    if near > 0 {
        let close = right.slice(s![.., ..near]).to_owned();
        let inside = product(overlap.view(), close.view());
        let mut outside = product(close.t(), small.axes.view());
        linalg::add_product(outside.view_mut(), -1.0, inside.t(), large.axes.view());
        let sines = linalg::svd(linalg::triangular_factor(outside.t()).view())?;
        let rotation = sines.v.slice(s![.., ..;-1]);
        let small_angles = sines.values.slice(s![..;-1]).mapv(f64::asin);
        right.slice_mut(s![.., ..near]).assign(&product(close.view(), rotation));
        left.slice_mut(s![.., ..near])
            .assign(&(product(inside.view(), rotation) / small_angles.cos()));
        angles.slice_mut(s![..near]).assign(&small_angles);
        // Angles that tie at 45 degrees may differ by rounding across the two methods.
        angles.slice_mut(s![near..]).mapv_inplace(|angle| angle.max(small_angles[near - 1]));
    }
    Ok(PrincipalVectors { angles, left, right })
}

impl Subspace {
    /// The principal vectors as coordinates in each basis.
    pub(super) fn principal_coordinates(&self, other: &Self) -> Result<PrincipalVectors> {
        ensure::size("dimension of the other subspace", self.dimension(), other.dimension())?;
        if self.rank() >= other.rank() {
            return decompose(self, other);
        }
        let PrincipalVectors { angles, left, right } = decompose(other, self)?;
        Ok(PrincipalVectors { angles, left: right, right: left })
    }

    /// The principal angles in radians, in increasing order, as many as the smaller rank.
    ///
    /// Each is accurate to about 1e-15, also when tiny and large angles occur together.
    ///
    /// # Errors
    /// This and the distances fail if the dimensions differ.
    pub fn principal_angles(&self, other: &Self) -> Result<Array1<f64>> {
        Ok(self.principal_coordinates(other)?.angles)
    }

    /// The principal angles with their vectors.
    ///
    /// # Errors
    /// If the dimensions differ.
    pub fn principal_vectors(&self, other: &Self) -> Result<PrincipalVectors> {
        let PrincipalVectors { angles, left, right } = self.principal_coordinates(other)?;
        Ok(PrincipalVectors {
            angles,
            left: product(self.basis(), left.view()),
            right: product(other.basis(), right.view()),
        })
    }

    /// With a right angle for each axis that has no partner, the distances are metrics across ranks.
    fn padded_angles(&self, other: &Self) -> Result<Array1<f64>> {
        let mut angles = self.principal_angles(other)?.to_vec();
        angles.resize(self.rank().max(other.rank()), FRAC_PI_2);
        Ok(angles.into())
    }

    /// The sine of the largest principal angle: the spectral norm of the difference of the
    /// projectors.
    ///
    /// In all three distances, an axis that has no partner counts as a right angle, so this is 1
    /// for unequal ranks. To ask whether one subspace lies inside another, use
    /// [`principal_angles`](Self::principal_angles).
    ///
    /// # Errors
    /// If the dimensions differ.
    pub fn sin_theta(&self, other: &Self) -> Result<f64> {
        Ok(self.padded_angles(other)?.last().map_or(0.0, |angle| angle.sin()))
    }

    /// The root of the sum of the squared sines of the principal angles.
    ///
    /// # Errors
    /// If the dimensions differ.
    pub fn chordal_distance(&self, other: &Self) -> Result<f64> {
        Ok(linalg::length(&self.padded_angles(other)?.sin()).abs())
    }

    /// The root of the sum of the squared principal angles: the length of the shortest path.
    ///
    /// # Errors
    /// If the dimensions differ.
    pub fn geodesic_distance(&self, other: &Self) -> Result<f64> {
        Ok(linalg::length(&self.padded_angles(other)?).abs())
    }
}

/// The orthogonal k x k matrix R that brings `source` R nearest to `target`, both n x k, in the
/// Frobenius norm. It may reflect. O(n k^2).
///
/// # Errors
/// If the shapes differ, an entry is not finite, or k x k would pass the default budget.
///
/// ```
/// let rotation = subspaces::geometry::procrustes(&[[1.0, 0.0], [0.0, 2.0]], &[[0.0, 1.0], [-2.0, 0.0]])?;
/// assert!((rotation[(0, 1)] - 1.0).abs() < 1e-12 && (rotation[(1, 0)] + 1.0).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
pub fn procrustes(source: impl AsBatch, target: impl AsBatch) -> Result<Array2<f64>> {
    let (source, target) = (source.as_batch()?.matrix()?, target.as_batch()?.matrix()?);
    ensure::length("rows of the target", source.nrows(), target.nrows())?;
    ensure::length("columns of the target", source.ncols(), target.ncols())?;
    crate::control::Budget::default()
        .admit_square(source.ncols(), "pass the matrices with a vector in each column")?;
    let source = &source / linalg::binary_scale(linalg::max_abs(&source));
    let svd = linalg::svd(product(source.t(), target.view()).view())?;
    Ok(product(svd.u.view(), svd.v.t()))
}

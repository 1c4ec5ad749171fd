//! Random subspaces and frames.

use std::f64::consts::FRAC_PI_2;

use ndarray::{Array, Array2, Axis, ShapeBuilder};
use rand::Rng;
use rand_distr::{Distribution, StandardNormal};

use super::Subspace;
use crate::data::{AsRow, column_of};
use crate::error::{Result, ensure};
use crate::linalg;

/// An array of independent standard normal entries.
pub(crate) fn gaussian<S: ShapeBuilder, R: Rng + ?Sized>(
    shape: S,
    rng: &mut R,
) -> Array<f64, S::Dim> {
    Array::from_shape_simple_fn(shape, || StandardNormal.sample(rng))
}

/// The uniform (Haar) distribution on d x k matrices with orthonormal columns. O(d k^2) a draw.
///
/// ```
/// use subspaces::rand::{SeedableRng, distr::Distribution, rngs::Xoshiro256PlusPlus};
/// use subspaces::{geometry::UniformFrame, ndarray::Array2};
///
/// let frame = UniformFrame::new(5, 2)?.sample(&mut Xoshiro256PlusPlus::seed_from_u64(1));
/// let error = frame.t().dot(&frame) - Array2::<f64>::eye(2);
/// assert!(error.iter().all(|entry| entry.abs() < 1e-12));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UniformFrame {
    dimension: usize,
    rank: usize,
}

impl UniformFrame {
    /// Frames of `rank` columns with `dimension` entries each.
    ///
    /// # Errors
    /// As [`Subspace::first_axes`].
    pub fn new(dimension: usize, rank: usize) -> Result<Self> {
        Subspace::check_shape(dimension, rank)?;
        Ok(Self { dimension, rank })
    }
}

impl Distribution<Array2<f64>> for UniformFrame {
    fn sample<R: Rng + ?Sized>(&self, rng: &mut R) -> Array2<f64> {
        // Q is uniform only because R's diagonal is made positive.
        linalg::orthonormal_factor(gaussian((self.dimension, self.rank), rng).view(), self.rank)
    }
}

/// The uniform distribution on the subspaces of one rank. O(d k^2) a draw.
///
/// ```
/// use subspaces::rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
/// use subspaces::geometry::UniformSubspace;
///
/// let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
/// let subspace = rng.sample(UniformSubspace::new(100, 5)?);
/// assert_eq!((subspace.dimension(), subspace.rank()), (100, 5));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UniformSubspace(UniformFrame);

impl UniformSubspace {
    /// Subspaces of this rank in this dimension.
    ///
    /// # Errors
    /// As [`Subspace::first_axes`].
    pub fn new(dimension: usize, rank: usize) -> Result<Self> {
        UniformFrame::new(dimension, rank).map(Self)
    }
}

impl Distribution<Subspace> for UniformSubspace {
    fn sample<R: Rng + ?Sized>(&self, rng: &mut R) -> Subspace {
        Subspace::from_basis(self.0.sample(rng))
    }
}

impl Subspace {
    /// One draw from [`UniformSubspace`].
    ///
    /// # Errors
    /// As [`first_axes`](Self::first_axes).
    pub fn random(dimension: usize, rank: usize, rng: &mut dyn Rng) -> Result<Self> {
        Ok(UniformSubspace::new(dimension, rank)?.sample(rng))
    }

    /// A subspace drawn uniformly from those at these k principal angles, in any order.
    ///
    /// # Errors
    /// If there are not k angles from 0 to pi/2, or more than d - k of them are positive.
    pub fn random_at_angles(&self, angles: impl AsRow, rng: &mut dyn Rng) -> Result<Self> {
        let (d, k) = (self.dimension(), self.rank());
        let angles = column_of(&angles, "angles", k)?;
        for &angle in &angles {
            ensure::range("an angle", angle, (0.0..=FRAC_PI_2).contains(&angle), "from 0 to pi/2")?;
        }
        let turning: Vec<usize> = (0..k).filter(|&i| angles[i] > 0.0).collect();
        ensure::at_least("dimensions for these angles", k + turning.len(), d)?;
        let rotation = UniformFrame { dimension: k, rank: k }.sample(rng);
        let mut basis = linalg::product(self.basis(), rotation.view()) * angles.cos();
        let seeds = ndarray::concatenate![Axis(1), self.basis(), gaussian((d, turning.len()), rng)];
        let frame = linalg::orthonormal_factor(seeds.view(), seeds.ncols());
        for (place, &i) in turning.iter().enumerate() {
            basis.column_mut(i).scaled_add(angles[i].sin(), &frame.column(k + place));
        }
        Ok(Self::from_basis(basis))
    }
}

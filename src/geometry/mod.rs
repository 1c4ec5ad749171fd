//! Subspaces, the angles and paths between them, and the checked views that carry input.
//!
//! With d the dimension and k the rank, everything here costs O(d k^2) or less, except
//! [`Subspace::complement`] and [`Subspace::projector`].
//!
//! ```
//! use subspaces::geometry::Subspace;
//!
//! let plane = Subspace::from_rows(&[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]])?;
//! let tilted = Subspace::from_rows(&[[1.0, 0.0, 0.0], [0.0, 1.0, 1.0]])?;
//! assert!((plane.geodesic_distance(&tilted)? - 45f64.to_radians()).abs() < 1e-12);
//! assert!((plane.loss(&[3.0, 4.0, 2.0])? - 4.0).abs() < 1e-12);
//! # Ok::<(), subspaces::Error>(())
//! ```

mod angles;
mod grassmann;
mod projection;
mod sampling;
#[cfg(feature = "serde")]
mod stored;
mod subspace;
mod transform;

pub use crate::data::{AsBatch, AsRow, Batch, Element, Row, SparseBatch};
pub use angles::{PrincipalVectors, procrustes};
pub use projection::Residuals;
pub use sampling::{UniformFrame, UniformSubspace};
pub use subspace::Subspace;

pub(crate) use projection::{clear_difference, span_loss};
pub(crate) use sampling::gaussian;
pub(crate) use transform::{RowMap, rows_in_cache};

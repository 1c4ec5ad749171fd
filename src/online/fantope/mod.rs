//! Lazy projected gradient ascent over the convex hull of rank-k projectors, on the whole sum of
//! squares or on a sketch of it.
//!
//! Each type's own page derives its bound.

mod exact;
mod play;
mod sketched;
#[cfg(feature = "serde")]
mod stored;

pub use exact::{Fantope, FantopeBuilder};
pub use sketched::{SketchedFantope, SketchedFantopeBuilder};

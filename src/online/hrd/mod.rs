//! The learners of
//! ["Online Low-Rank Approximation via Adaptive Spherical Partitioning"](https://openreview.net/forum?id=rCHZPRf6BH),
//! and their parts. HRD is its hierarchical region decomposition of the sphere.
//!
//! [`ExactHrd`] is the paper's Algorithm 1, with a guarantee and an exponential cost. Its
//! [`Partition`], that partition's [`Schedule`] and its [`RowSampler`](super::RowSampler) can each
//! be swapped for your own. [`Hrd`] is the variant of the paper's experiments, which runs at any
//! size and has no guarantee.
//!
//! # Terms
//!
//! - A *box* is a region of the sphere, with a range for each polar angle. A tree splits boxes, and
//!   its *leaves* cover the sphere.
//! - A row *refines* the tree: leaves split until they are small beside their distance from it, by
//!   a factor that ε sets. No row asks for a diameter under the round's *floor*, and none may stay
//!   over its *cap*.
//! - An *expert* is a choice of k leaves, and plays the span of their centres, or *centroids*. Its
//!   *mass* is its weight before any loss. Each loss multiplies its weight by exp(−rate × loss), a
//!   rule known as *Hedge*.
//! - When a leaf splits, its experts' parts share their mass and inherit their loss. An expert with
//!   all its ancestors is a *path*.
//! - A *coreset* is a small weighted sample of the rows, on which every subspace loses about what
//!   it does on them all.
//!
//! # Choices that the paper leaves open
//!
//! The paper's floor ε / (2 T³) is taken as ε / (2 t³) in round t, as in its proof. [`Hrd`] follows
//! Appendix G, which leaves out when a leaf splits and how tuples are drawn, so those choices are
//! this crate's. [The guide](crate::guides::papers#departures) lists the statements that had to be
//! repaired.

mod cells;
mod exact;
mod experts;
mod partition;
mod polar;
mod practical;
mod proposal;
#[cfg(feature = "serde")]
mod stored;
mod tree;

pub use exact::{ExactHrd, ExactHrdBuilder};
pub use partition::{Diameters, Partition, Schedule, Split};
pub use polar::{PolarBox, SplitRule, angle_between, from_polar, to_polar};
pub use practical::{Hrd, HrdBuilder};
pub use tree::{Distance, SphericalTree, SphericalTreeBuilder};

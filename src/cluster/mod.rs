//! Fits and merges across processes, over the transport of timely dataflow.
//!
//! Every process runs the same program, on one or more [`Worker`]s. A worker is
//! [`Shards`](crate::estimators::Shards), so it can be given to any `fit_shard`, and it
//! [merges](Worker::merge) any summary.
//!
//! ```
//! use subspaces::{cluster::Cluster, online::Covariance, prelude::*};
//!
//! // On several machines: Cluster::from_flags(std::env::args().skip(1))?
//! let sketches = Cluster::new().workers(3).run(|worker| {
//!     let mut sketch = Covariance::new(1)?;
//!     sketch.update([[worker.index() as f64]])?;
//!     worker.merge(sketch)
//! })?;
//! assert!((sketches[0].pca(1)?.mean()[0] - 1.0).abs() < 1e-12);
//! # Ok::<(), subspaces::Error>(())
//! ```
//!
//! [`Worker::open`] shares files out, and brings all of a task's rows to one worker. The
//! connections have no encryption or authentication, so keep them to a network that you trust.

mod connect;
mod files;
mod plan;
mod relay;
mod settings;
mod shield;
mod start;
mod terms;
mod worker;

pub use files::Files;
pub use settings::Cluster;
pub use worker::Worker;

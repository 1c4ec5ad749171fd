//! Data: your own [`Table`] or [`Tasks`], and generators of tasks and streams that know their ground truth.

mod diversity;
mod gaussian;
mod population;
mod streams;

pub use crate::data::{Encoded, Family, Schema, Table, Task, TaskId, Tasks, Unseen};
pub use diversity::Diversity;
pub use gaussian::{Features, GaussianTasks, Noise};
pub use population::{TaskPopulation, TaskSample, TaskSizes};
pub use streams::{ClusteredStream, DriftingStream, PlanarStream, StreamModel, SwitchingStream};

//! Data: your own [`Table`] or [`Tasks`], and generators of tasks and streams that know their ground truth.

mod diversity;
mod population;
mod streams;

pub use crate::data::{Encoded, Family, Schema, Table, Task, TaskId, Tasks, Unseen};
pub use diversity::Diversity;
pub use population::{Features, GaussianTasks, Noise, TaskPopulation, TaskSample, TaskSizes};
pub use streams::{ClusteredStream, DriftingStream, PlanarStream, StreamModel, SwitchingStream};

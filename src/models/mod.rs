//! Data: your own [`Tasks`], and generators of tasks and streams that know their ground truth.

mod diversity;
mod population;
mod streams;
mod task_id;
mod tasks;

pub use diversity::Diversity;
pub use population::{Features, GaussianTasks, Noise, TaskPopulation, TaskSample, TaskSizes};
pub use streams::{ClusteredStream, DriftingStream, PlanarStream, StreamModel, SwitchingStream};
pub use task_id::TaskId;
pub use tasks::{Task, Tasks};

pub(crate) use task_id::{TaskIndex, collect_ids};

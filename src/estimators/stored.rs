//! The stored form of tasks' ids.

use serde::{Deserialize, Serialize};

use crate::data::{TaskId, TaskIndex};
use crate::error::Result;
use crate::saved::{require, stored_forms};

stored_forms! {
    pub(super) enum TaskIdV1 {
        /// In decimal, since not every format has 128-bit integers.
        Integer(String),
        Text(String),
    }
}

pub(super) fn store_ids(index: &TaskIndex) -> Vec<TaskIdV1> {
    let store = |id: &TaskId| match id {
        TaskId::Integer(id) => TaskIdV1::Integer(id.to_string()),
        TaskId::Text(id) => TaskIdV1::Text(id.clone()),
    };
    index.ids().iter().map(store).collect()
}

pub(super) fn restore_ids(ids: Vec<TaskIdV1>, count: usize) -> Result<TaskIndex> {
    let mut index = TaskIndex::default();
    require(ids.len() == count, "an id for each task")?;
    for id in ids {
        match id {
            TaskIdV1::Integer(id) => id.parse().map(|id| index.push(TaskId::Integer(id))).ok(),
            TaskIdV1::Text(id) => Some(index.push(id.into())),
        };
    }
    require(index.ids().len() == count, "distinct, well-formed task ids").map(|()| index)
}

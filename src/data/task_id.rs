//! The names of tasks.

use std::collections::HashMap;
use std::fmt;

use crate::error::{Result, ensure};

/// The name of a task: an integer or a text. The integer 7 and the text `"7"` keep their kinds, but
/// name one task, so ids read from a file find those of a program.
///
/// Every integer type, `&str` and `String` converts into it, as do references to them.
///
/// ```
/// use subspaces::models::TaskId;
///
/// assert_eq!(TaskId::from(7_u8), TaskId::from(7_i64));
/// assert_ne!(TaskId::from(7), TaskId::from("7"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum TaskId {
    /// An integer of any type up to 64 bits.
    Integer(i128),
    /// A text.
    Text(String),
}

macro_rules! from_integer {
    ($($integer:ty),+) => {$(
        impl From<$integer> for TaskId {
            fn from(id: $integer) -> Self {
                Self::Integer(id as i128)
            }
        }
    )+};
}
from_integer!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

impl From<&str> for TaskId {
    fn from(id: &str) -> Self {
        Self::Text(id.to_owned())
    }
}

impl From<String> for TaskId {
    fn from(id: String) -> Self {
        Self::Text(id)
    }
}

impl<T: Clone + Into<TaskId>> From<&T> for TaskId {
    fn from(id: &T) -> Self {
        id.clone().into()
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(id) => id.fmt(f),
            Self::Text(id) => id.fmt(f),
        }
    }
}

/// One id for each of `rows` rows. An endless iterator is an error, not a hang.
pub(crate) fn collect_ids(
    ids: impl IntoIterator<Item: Into<TaskId>>,
    rows: usize,
) -> Result<Vec<TaskId>> {
    let mut ids = ids.into_iter();
    let found: Vec<TaskId> = ids.by_ref().take(rows + 1).map(Into::into).collect();
    let more = if found.len() > rows { ids.size_hint().1.unwrap_or(0) } else { 0 };
    ensure::length("task ids", rows, found.len().saturating_add(more))?;
    Ok(found)
}

/// Ids numbered in order of first appearance.
#[derive(Clone, Default)]
pub(crate) struct TaskIndex {
    ids: Vec<TaskId>,
    numbers: HashMap<TaskId, usize>,
}

impl TaskIndex {
    pub(crate) fn insert(&mut self, id: &TaskId) -> usize {
        self.find(id).unwrap_or_else(|| self.push(id.clone()))
    }

    /// As [`insert`](Self::insert), with no regard to an id that is spelled alike.
    pub(crate) fn push(&mut self, id: TaskId) -> usize {
        *self.numbers.entry(id).or_insert_with_key(|id| {
            self.ids.push(id.clone());
            self.ids.len() - 1
        })
    }

    pub(crate) fn find(&self, id: &TaskId) -> Option<usize> {
        let spelled_alike = || match id {
            TaskId::Integer(number) => Some(TaskId::Text(number.to_string())),
            TaskId::Text(text) => {
                text.parse().ok().filter(|n: &i128| n.to_string() == *text).map(TaskId::Integer)
            }
        };
        self.numbers.get(id).or_else(|| self.numbers.get(&spelled_alike()?)).copied()
    }

    /// Later ids move up.
    pub(crate) fn remove(&mut self, number: usize) {
        self.numbers.remove(&self.ids.remove(number));
        self.numbers.values_mut().filter(|other| **other > number).for_each(|other| *other -= 1);
    }

    pub(crate) fn ids(&self) -> &[TaskId] {
        &self.ids
    }
}

impl fmt::Debug for TaskIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ids.fmt(f)
    }
}

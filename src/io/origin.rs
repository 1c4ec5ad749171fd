//! What all parts of one file share: its name, its columns and its remarks.

use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

use super::cells::{Notation, same_name, visible};
use super::limits::Limits;
use super::reader::Reader;
use crate::error::{Error, Result};

/// Columns count from 0.
#[derive(Debug)]
pub(super) struct Origin {
    pub file: String,
    /// Whether places are lines of text, and not rows.
    pub has_lines: bool,
    /// The header's cells, or none.
    pub names: Vec<String>,
    pub width: usize,
    /// The columns that are not set aside, ignored or row names.
    pub features: Vec<usize>,
    /// In the order of the settings' names.
    pub aside: Vec<usize>,
    pub ignored: Vec<usize>,
    pub categories: Vec<usize>,
    pub notation: Notation,
    pub settings: Reader,
    remarks: Mutex<Vec<String>>,
}

/// pandas and readr give an index these names once it has been saved and read again.
pub(super) fn is_unnamed(name: &str) -> bool {
    ["", "Unnamed: 0", "...1"].contains(&name)
}

impl Origin {
    /// `has_index` is whether the first column's values all differ, should it have no name.
    pub fn new(
        file: &str,
        names: Vec<String>,
        width: usize,
        has_index: bool,
        settings: &Reader,
    ) -> Result<Self> {
        let mut origin = Self {
            file: file.to_owned(),
            has_lines: false,
            names,
            width,
            features: Vec::new(),
            aside: Vec::new(),
            ignored: Vec::new(),
            categories: Vec::new(),
            notation: Notation::POINT,
            settings: settings.clone(),
            remarks: Mutex::default(),
        };
        let find = |names: &[String]| {
            names.iter().map(|name| origin.find(name)).collect::<Result<Vec<_>>>()
        };
        (origin.aside, origin.ignored, origin.categories) =
            (find(&settings.aside)?, find(&settings.ignore)?, find(&settings.category)?);
        let mut is_free = vec![true; width];
        origin.aside.iter().chain(&origin.ignored).for_each(|&column| is_free[column] = false);
        if origin.names.first().is_some_and(|name| is_unnamed(name)) && is_free[0] {
            if !has_index {
                return Err(origin.error("column 1 has no name, so it may hold row numbers, but its values repeat; name it, or leave it out with `Reader::ignore` 1"));
            }
            origin.remark(origin.error("skipped column 1, which has no name and holds row names"));
            is_free[0] = false;
        }
        origin.features = (0..width).filter(|&column| is_free[column]).collect();
        Ok(origin)
    }

    pub fn limits(&self) -> Limits {
        Limits::of(self.settings.budget)
    }

    /// The features and the columns set aside, in the file's order.
    pub fn used(&self) -> Vec<usize> {
        let mut used = [&self.features[..], &self.aside].concat();
        used.sort_unstable();
        used.dedup();
        used
    }

    /// The column of this name, or else of this number from 1.
    pub fn find(&self, wanted: &str) -> Result<usize> {
        if let Some((_, &column)) =
            self.settings.aside.iter().zip(&self.aside).find(|(name, _)| *name == wanted)
        {
            return Ok(column);
        }
        let names = &self.names;
        let exact: Vec<usize> = (0..names.len()).filter(|&j| names[j] == wanted).collect();
        let matching = match exact[..] {
            [column] => return Ok(column),
            _ => (0..names.len()).filter(|&j| same_name(&names[j], wanted)).collect::<Vec<_>>(),
        };
        let number = wanted.trim().trim_start_matches("column ").parse::<usize>();
        Err(self.error(match (&matching[..], number) {
            (&[column], _) => return Ok(column),
            ([], Ok(number)) if (1..=self.width).contains(&number) => return Ok(number - 1),
            ([], _) if names.is_empty() => {
                format!("no column is named or numbered {wanted:?}, and there is no header")
            }
            ([], _) => format!(
                "no column is named {wanted:?}, and the header has {:?}",
                &names[..names.len().min(12)]
            ),
            _ => format!("{} columns are named {wanted:?}", matching.len()),
        }))
    }

    /// A column as a model names it.
    pub fn name(&self, column: usize) -> String {
        match self.names.get(column).filter(|name| !name.is_empty()) {
            Some(name) => visible(name).into_owned(),
            None => format!("column {}", column + 1),
        }
    }

    /// What comes before the number of a line or a row in a message.
    pub fn prefix(&self) -> String {
        format!("{}, {}", self.file, if self.has_lines { "line" } else { "row" })
    }

    fn place(&self, line: u64) -> String {
        format!("{} {line}", self.prefix())
    }

    pub fn error(&self, problem: impl Display) -> Error {
        Error::file(&self.file, problem)
    }

    pub fn error_at(&self, line: u64, problem: impl Display) -> Error {
        Error::file(self.place(line), problem)
    }

    pub fn error_in(&self, line: u64, column: usize, problem: impl Display) -> Error {
        Error::file(self.cell(&self.place(line), column), problem)
    }

    /// A cell as messages name it.
    pub fn cell(&self, place: &str, column: usize) -> String {
        let name = self.names.get(column).map_or(String::new(), |name| format!(" ({name:?})"));
        format!("{place}, column {}{name}", column + 1)
    }

    pub fn remark(&self, text: impl Display) {
        let (mut remarks, text) =
            (self.remarks.lock().unwrap_or_else(PoisonError::into_inner), text.to_string());
        if !remarks.contains(&text) {
            remarks.push(text);
        }
    }

    pub fn take_remarks(&self) -> Vec<String> {
        std::mem::take(&mut self.remarks.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

//! Tables of text: their layout, their records, and the rows that those become.

mod file;
mod layout;
mod plain;
mod records;
mod rows;
mod sample;

pub(super) use file::TextFile;

//! Reads tables and matrices as people save them, and keeps fitted values in files.
//!
//! From a CSV file to a saved model, and from there to a forecast:
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! # let line = |i: i32| format!("s{},{},{}\n", i % 9, i / 9, 50 + i % 9 - 2 * (i / 9) + i * i % 3);
//! # std::fs::write("sales.csv", "shop,price,units\n".to_owned() + &(0..72).map(line).collect::<String>())?;
//! # std::fs::write("plan.csv", "price\n3\n")?;
//! use subspaces::{estimators::RandomEffectsFit, io, prelude::*};
//! let table = io::read_table("sales.csv")?;
//! let tasks = Tasks::from_columns(&table, "units", "shop")?;
//! let fit = RandomEffects::new().fit(&tasks)?;
//! io::save("sales.model", &fit)?;
//!
//! let fit: RandomEffectsFit = io::load("sales.model")?;
//! let plan = fit.encode(&io::read_table("plan.csv")?)?;
//! let forecast = fit.forecast(&plan, ["s4"], 0.9)?;
//! # assert!((forecast.mean[0] - 49.0).abs() < 0.5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | read a whole [`Table`](crate::models::Table) | [`read_table`] |
//! | settle what a file leaves open, or read from a pipe or from memory | [`Reader`] |
//! | read rows of numbers a batch at a time, or sparse | [`Source`] |
//! | take columns as numbers, labels or times, with their lines | [`Sheet`] |
//! | keep a fit, a sketch or a monitor | [`save`], [`load`], [`Checkpoint`] |
//! | write any file whole or not at all | [`Output`] |
//!
//! [The guide](crate::guides::files) lists the formats and the limits.

#[cfg(feature = "arrow")]
mod arrow;
mod cells;
mod column;
mod input;
mod limits;
mod matrix_market;
mod npy;
mod opening;
mod origin;
mod output;
#[cfg(feature = "cluster")]
mod parcels;
mod reader;
mod saving;
mod sheet;
mod source;
mod text;

pub use column::Column;
pub use limits::check_room;
pub use opening::read_table;
pub use output::{Output, check_outputs};
#[cfg(feature = "cluster")]
pub(crate) use parcels::{Gathering, Heading, Parcel};
pub use reader::Reader;
pub use saving::{Checkpoint, load, load_with_note, save, save_with_note};
pub use sheet::{Rows, Sheet};
pub use source::{Source, Triplets};
#[cfg(feature = "arrow")]
pub use {arrow_array, opening::table_of_batches};

//! One guide for each job, with a program that is compiled and tested.
//!
//! Their pictures, and their links to the rest of the manual, work where these pages lie as files:
//! in the package's `docs/guides`.

#[doc = include_str!("../docs/guides/forecasts.md")]
pub mod forecasts {}

#[doc = include_str!("../docs/guides/curves.md")]
pub mod curves {}

#[doc = include_str!("../docs/guides/families.md")]
pub mod families {}

#[doc = include_str!("../docs/guides/structure.md")]
pub mod structure {}

#[doc = include_str!("../docs/guides/time.md")]
pub mod time {}

#[doc = include_str!("../docs/guides/monitor.md")]
pub mod monitor {}

#[doc = include_str!("../docs/guides/components.md")]
pub mod components {}

#[doc = include_str!("../docs/guides/completion.md")]
pub mod completion {}

#[doc = include_str!("../docs/guides/files.md")]
pub mod files {}

#[doc = include_str!("../docs/guides/machines.md")]
pub mod machines {}

#[doc = include_str!("../docs/guides/papers.md")]
pub mod papers {}

#[doc = include_str!("../docs/guides/extending.md")]
pub mod extending {}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}

//! The example `complete`.

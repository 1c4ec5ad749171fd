//! The periods of series.

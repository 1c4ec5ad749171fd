//! Weighted low rank: a matrix with gaps, error bars or clicks.

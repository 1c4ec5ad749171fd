//! Completion of matrices with gaps.

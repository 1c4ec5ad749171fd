//! `--rank`, for rows of numbers.

/// The rank that was asked for, or by default min(5, columns - 1).
pub fn checked(asked: Option<usize>, dimension: usize) -> subspaces::Result<usize> {
    match asked.unwrap_or(dimension.saturating_sub(1).clamp(1, 5)) {
        rank if (1..=dimension.max(1)).contains(&rank) => Ok(rank),
        rank => Err(subspaces::Error::Rank { rank, min: 1, max: dimension }),
    }
}

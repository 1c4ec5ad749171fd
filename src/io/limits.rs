//! The limits on reading, which rise with the budget.

use crate::control::Budget;
use crate::error::{Error, Result};

/// What a run needs beside the rows that it holds: buffers, stacks and a small model.
const HEADROOM: usize = 96 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    room: usize,
}

impl Limits {
    pub fn of(budget: Budget) -> Self {
        Self { room: budget.max(Budget::default()).bytes() }
    }

    /// The most bytes in a line of text.
    pub fn longest_line(self) -> usize {
        self.room / 16
    }

    pub fn admit_line(self, bytes: usize) -> Result<(), String> {
        if bytes <= self.longest_line() {
            return Ok(());
        }
        Err(format!(
            "the line is longer than the limit of {} MiB; look for a stray quote, or raise `Reader::budget`",
            self.longest_line() >> 20
        ))
    }

    pub fn admit_columns(self, columns: usize) -> Result<(), String> {
        let limit = self.room / 256;
        if columns <= limit {
            return Ok(());
        }
        Err(format!("there are more columns than the limit of {limit}; raise `Reader::budget`"))
    }

    /// See [`check_room`].
    pub fn admit(self, rows: usize, bytes_each: usize) -> Result<(), String> {
        self.admit_copies(rows, bytes_each, 1)
    }

    /// The system must have room for the rows this many times over.
    fn admit_copies(self, rows: usize, bytes_each: usize, copies: usize) -> Result<(), String> {
        let (bytes, limit) = (rows.saturating_mul(bytes_each), self.room.saturating_mul(4));
        let cause = if bytes > limit {
            format!("past the limit of {} MiB; raise `Reader::budget`, or", limit >> 20)
        } else if bytes < HEADROOM / 4 || is_available(bytes, copies) {
            return Ok(());
        } else {
            "too much for the system's limit on memory;".to_owned()
        };
        Err(format!(
            "the rows held at once need at least {} MiB, {cause} take fewer with `Reader::max_rows`, or smaller batches",
            bytes.div_ceil(1 << 20)
        ))
    }
}

/// Asks whether this many rows can be held at once, as the readers do before they allocate. A
/// failed allocation would abort the process.
///
/// # Errors
/// If they take over four times the budget, or the default one if that is larger, or more than the
/// system would give.
pub fn check_room(budget: Budget, rows: usize, bytes_each: usize) -> Result<()> {
    Limits::of(budget).admit(rows, bytes_each).map_err(Error::Custom)
}

/// It asks in pieces, as the copies will, since a system may refuse one huge request and grant those.
fn is_available(bytes: usize, copies: usize) -> bool {
    let probe = |size: usize| {
        let mut probe = Vec::<u8>::new();
        probe.try_reserve_exact(size).ok().map(|()| probe)
    };
    let probes: Option<Vec<_>> =
        std::iter::repeat_n(bytes, copies).chain([HEADROOM]).map(probe).collect();
    std::hint::black_box(probes).is_some()
}

/// Watches rows that pile up in vectors, whose number is not known ahead.
#[derive(Clone)]
pub(super) struct Pile {
    limits: Limits,
    bytes: usize,
    copies: usize,
    next_check: usize,
}

impl Pile {
    pub fn new(limits: Limits) -> Self {
        // Asking for as much again covers a vector that doubles.
        Self { limits, bytes: 0, copies: 1, next_check: 0 }
    }

    /// A sheet goes on to become a table, its encoding and its tasks, which exist side by side.
    pub fn for_table(limits: Limits) -> Self {
        Self { copies: 3, ..Self::new(limits) }
    }

    /// Call this before holding `bytes` more.
    pub fn add(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes < self.next_check {
            return Ok(());
        }
        self.next_check = self.bytes.saturating_add(HEADROOM / 16);
        self.limits.admit_copies(1, self.bytes, self.copies)
    }
}

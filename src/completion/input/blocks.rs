//! The cells of consecutive rows, sorted into their columns.
//!
//! A sweep solves a block of rows and adds them to the columns' sums while they are in cache. So no
//! more than a block of rows' covariances is ever held, and each sum has one order.

use std::ops::Range;

use super::lines::Lines;
use crate::linalg::packs::LANES;

pub(crate) struct Block {
    pub rows: Range<usize>,
    offsets: Vec<u32>,
    /// Each cell's row within the block, and its number among all cells.
    members: Vec<u32>,
    cells: Vec<u32>,
    /// Of the block's rows among all columns but the last, and of the columns among its rows.
    pub row_gaps: Gaps,
    pub column_gaps: Gaps,
}

/// What each mostly full line lacks. Its sums are quicker found as those of a full one, less these.
#[derive(Default)]
pub(crate) struct Gaps {
    lines: Vec<Option<Range<u32>>>,
    places: Vec<u32>,
}

impl Gaps {
    /// Each line's places rise, below `count`. One that repeats a place is left out.
    fn of<'a>(lines: impl Iterator<Item = &'a [u32]>, count: usize) -> Self {
        let mut gaps = Self::default();
        for (line, places) in lines.enumerate() {
            if 5 * places.len() > 3 * count && places.is_sorted_by(|a, b| a < b) {
                let (start, mut next) = (gaps.places.len() as u32, 0);
                for &place in places.iter().chain(&[count as u32]) {
                    gaps.places.extend(next..place);
                    next = place + 1;
                }
                gaps.lines.resize(line, None);
                gaps.lines.push(Some(start..gaps.places.len() as u32));
            }
        }
        gaps
    }

    pub fn any(&self) -> bool {
        !self.lines.is_empty()
    }

    #[inline]
    pub fn get(&self, line: usize) -> Option<&[u32]> {
        let span = self.lines.get(line)?.as_ref()?;
        Some(&self.places[span.start as usize..span.end as usize])
    }
}

pub(crate) struct Blocks {
    pub all: Vec<Block>,
    /// The most rows in one: a multiple of eight.
    pub size: usize,
}

impl Blocks {
    pub fn of(lines: &Lines, columns: usize) -> Self {
        /// A block should bring each column so many cells, to pay for loading its sums.
        const CELLS_A_COLUMN: f64 = 32.0;
        /// The fewest rows stay in a core's own cache, and the most bound the memory.
        const ROWS: Range<usize> = 512..32_768;
        let n = lines.len();
        let paying = CELLS_A_COLUMN * columns as f64 * n as f64 / lines.places.len().max(1) as f64;
        let wanted = (paying as usize).max(n / 64).clamp(ROWS.start, ROWS.end);
        Self::sized(lines, columns, n.div_ceil((n / wanted).max(1)))
    }

    fn sized(lines: &Lines, columns: usize, rows: usize) -> Self {
        let size = rows.max(1).next_multiple_of(LANES);
        let blocks = crate::linalg::parallel::blocks(0..lines.len(), size);
        Self { all: blocks.map(|rows| Block::of(lines, rows, columns)).collect(), size }
    }
}

impl Block {
    fn of(lines: &Lines, rows: Range<usize>, columns: usize) -> Self {
        let (span, mut offsets) = (lines.spans(&rows), vec![0_u32; columns + 1]);
        lines.places[span.clone()].iter().for_each(|&j| offsets[j as usize + 1] += 1);
        (0..columns).for_each(|j| offsets[j + 1] += offsets[j]);
        let (mut next, mut members, mut cells) =
            (offsets.clone(), vec![0; span.len()], vec![0; span.len()]);
        for i in rows.clone() {
            for cell in lines.span(i) {
                let next = &mut next[lines.places[cell] as usize];
                members[*next as usize] = (i - rows.start) as u32;
                cells[*next as usize] = cell as u32;
                *next += 1;
            }
        }
        let row_gaps = Gaps::of(rows.clone().map(|i| lines.places_of(i)), columns - 1);
        let each_column =
            offsets.windows(2).map(|ends| &members[ends[0] as usize..ends[1] as usize]);
        let column_gaps = Gaps::of(each_column, rows.len());
        Self { rows, offsets, members, cells, row_gaps, column_gaps }
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// A column's cells here: their rows within the block, and their numbers among all cells.
    #[inline]
    pub fn column(&self, j: usize) -> (&[u32], &[u32]) {
        let span = self.offsets[j] as usize..self.offsets[j + 1] as usize;
        (&self.members[span.clone()], &self.cells[span])
    }
}

/// Cuts lines into pieces for threads, at multiples of eight, by their multiplications alone.
pub(crate) fn cuts(lines: Range<usize>, work: usize) -> impl Iterator<Item = Range<usize>> {
    let pieces = 1 << (work >> 20).clamp(1, 64).ilog2();
    let size = lines.len().div_ceil(pieces).max(1).next_multiple_of(LANES);
    crate::linalg::parallel::blocks(lines, size)
}

//! Cells sorted into their rows.

use std::ops::Range;

use super::cells::Cells;
use crate::error::Result;
use crate::shards::Peers;

/// Line i holds the cells from `offsets[i]` up to `offsets[i + 1]`. Each line is a row.
#[derive(Clone)]
pub(crate) struct Lines {
    pub offsets: Vec<usize>,
    /// Each cell's place along its line.
    pub places: Vec<u32>,
    pub values: Vec<f64>,
    pub weights: Option<Vec<f64>>,
    /// The squared error bars.
    pub bars: Option<Vec<f64>>,
}

/// One cell of a line. Sorted entries have one order, whichever they came in.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Entry {
    pub place: u32,
    pub value: f64,
    pub weight: f64,
    pub bar: f64,
}

impl Entry {
    pub fn sort(entries: &mut [Self]) {
        entries.sort_unstable_by(|a, b| a.partial_cmp(b).expect("checked numbers"));
    }
}

impl Default for Lines {
    fn default() -> Self {
        Self { offsets: vec![0], places: Vec::new(), values: Vec::new(), weights: None, bars: None }
    }
}

impl Lines {
    /// The rows of the cells of positive weight.
    pub fn of(cells: &Cells) -> Self {
        let mut starts = vec![0; cells.row_ids().len() + 1];
        cells.rows.iter().for_each(|&i| starts[i as usize + 1] += 1);
        (1..starts.len()).for_each(|i| starts[i] += starts[i - 1]);
        let (mut next, mut order) = (starts.clone(), vec![0_u32; cells.len()]);
        for (cell, &i) in cells.rows.iter().enumerate() {
            order[next[i as usize]] = cell as u32;
            next[i as usize] += 1;
        }
        let (mut lines, mut entries) = (Self::default(), Vec::new());
        lines.places.reserve_exact(cells.len());
        lines.values.reserve_exact(cells.len());
        for span in starts.windows(2) {
            let entry = |&cell: &u32| Entry {
                place: cells.columns[cell as usize],
                value: cells.values[cell as usize],
                weight: cells.weights.as_ref().map_or(1.0, |weights| weights[cell as usize]),
                bar: cells.sds.as_ref().map_or(0.0, |sds| sds[cell as usize].powi(2)),
            };
            entries.clear();
            entries.extend(
                order[span[0]..span[1]].iter().map(entry).filter(|entry| entry.weight > 0.0),
            );
            lines.push(&mut entries);
        }
        lines
    }

    /// `count` lines: these, with the cells of `newer` in place of any at the same places. Its lines
    /// have these `numbers` here, and `convert` takes its entries to these places and units.
    pub fn overlaid(
        &self,
        count: usize,
        newer: &Self,
        numbers: &[u32],
        convert: impl Fn(Entry) -> Entry,
    ) -> Self {
        let mut sources = vec![None; count];
        numbers
            .iter()
            .enumerate()
            .for_each(|(source, &line)| sources[line as usize] = Some(source));
        let mut lines = Self::default();
        for (line, source) in sources.into_iter().enumerate() {
            let mut new: Vec<Entry> =
                source.into_iter().flat_map(|source| newer.entries(source)).map(&convert).collect();
            Entry::sort(&mut new);
            let stays =
                |old: &Entry| new.binary_search_by_key(&old.place, |entry| entry.place).is_err();
            let old = (line < self.len()).then(|| self.entries(line)).into_iter().flatten();
            lines.push(&mut old.filter(stays).chain(new.iter().copied()).collect::<Vec<_>>());
        }
        lines
    }

    /// The lines that `make` fills in, one for each of `sources`.
    pub fn made(
        sources: impl IntoIterator<Item = usize>,
        mut make: impl FnMut(usize, &mut Vec<Entry>),
    ) -> Self {
        let (mut lines, mut entries) = (Self::default(), Vec::new());
        for source in sources {
            entries.clear();
            make(source, &mut entries);
            lines.push(&mut entries);
        }
        lines
    }

    pub fn select(&self, lines: &[usize]) -> Self {
        Self::made(lines.iter().copied(), |line, entries| entries.extend(self.entries(line)))
    }

    /// The places and values by columns, of which there are `count`.
    pub fn transposed(&self, count: usize) -> Self {
        let mut offsets = vec![0; count + 1];
        self.places.iter().for_each(|&j| offsets[j as usize + 1] += 1);
        (0..count).for_each(|j| offsets[j + 1] += offsets[j]);
        let (mut next, mut places, mut values) =
            (offsets.clone(), vec![0; self.places.len()], vec![0.0; self.places.len()]);
        for line in 0..self.len() {
            for cell in self.span(line) {
                let next = &mut next[self.places[cell] as usize];
                (places[*next], values[*next]) = (line as u32, self.values[cell]);
                *next += 1;
            }
        }
        Self { offsets, places, values, weights: None, bars: None }
    }

    /// The cells of each of these rising columns, with their rows for places.
    pub fn columns(&self, wanted: &[usize]) -> Vec<Vec<Entry>> {
        let mut columns = vec![Vec::new(); wanted.len()];
        for line in (0..self.len()).filter(|_| !wanted.is_empty()) {
            for entry in self.entries(line) {
                if let Ok(place) = wanted.binary_search(&(entry.place as usize)) {
                    columns[place].push(Entry { place: line as u32, ..entry });
                }
            }
        }
        columns
    }

    /// Sorts the entries, and appends them as a line.
    pub fn push(&mut self, entries: &mut [Entry]) {
        Entry::sort(entries);
        let before = self.places.len();
        let extend = |list: &mut Option<Vec<f64>>, plain: f64, of: fn(&Entry) -> f64| {
            if list.is_some() || entries.iter().any(|entry| of(entry) != plain) {
                list.get_or_insert_with(|| vec![plain; before]).extend(entries.iter().map(of));
            }
        };
        extend(&mut self.weights, 1.0, |entry| entry.weight);
        extend(&mut self.bars, 0.0, |entry| entry.bar);
        self.places.extend(entries.iter().map(|entry| entry.place));
        self.values.extend(entries.iter().map(|entry| entry.value));
        self.offsets.push(self.places.len());
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn span(&self, line: usize) -> Range<usize> {
        self.offsets[line]..self.offsets[line + 1]
    }

    /// The cells of consecutive lines.
    pub fn spans(&self, lines: &Range<usize>) -> Range<usize> {
        self.offsets[lines.start]..self.offsets[lines.end]
    }

    #[inline]
    pub fn places_of(&self, line: usize) -> &[u32] {
        &self.places[self.span(line)]
    }

    #[inline]
    pub fn entry(&self, cell: usize) -> Entry {
        Entry {
            place: self.places[cell],
            value: self.values[cell],
            weight: self.weights.as_ref().map_or(1.0, |weights| weights[cell]),
            bar: self.bars.as_ref().map_or(0.0, |bars| bars[cell]),
        }
    }

    pub fn entries(&self, line: usize) -> impl Iterator<Item = Entry> {
        self.span(line).map(|cell| self.entry(cell))
    }

    /// How many cells each column has, over all workers.
    pub fn counts(&self, columns: usize, peers: Peers<'_>) -> Result<Vec<f64>> {
        let mut counts = vec![0.0; columns];
        self.places.iter().for_each(|&j| counts[j as usize] += 1.0);
        peers.sum(&mut [&mut counts]).map(|()| counts)
    }

    /// A hash of each column's contents, which stands in for a seed. So whatever is drawn depends on
    /// neither names, nor units, nor the split among workers. Values must be in standard units.
    pub fn column_keys(&self, counts: &[f64], peers: Peers<'_>) -> Result<Vec<u64>> {
        // The odd shift keeps round values away from the steps, where rounding would decide.
        let step = |cell: usize| (self.values[cell] * 16.0 + 1000.371) as i64 as u64;
        let mut sums = vec![0.0; counts.len()];
        for line in 0..self.len() {
            let own = |cell: usize| mix(step(cell) ^ counts[self.places[cell] as usize].to_bits());
            let key = self.span(line).map(own).fold(0, u64::wrapping_add);
            // Sums of so few bits are exact in any order.
            for cell in self.span(line) {
                sums[self.places[cell] as usize] += f64::from((mix(key ^ step(cell)) >> 44) as u32);
            }
        }
        peers.sum(&mut [&mut sums])?;
        // In a regular design, columns that differ can hash alike. Equal starts would never part.
        let mut seen = std::collections::HashMap::<u64, u64>::new();
        let key = |sum: f64| {
            let earlier = seen.entry(sum as u64).and_modify(|count| *count += 1).or_default();
            mix(sum as u64 ^ earlier.reverse_bits())
        };
        Ok(sums.into_iter().map(key).collect())
    }
}

/// The output function of SplitMix64.
#[inline]
pub(crate) fn mix(key: u64) -> u64 {
    let key = key.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let key = (key ^ (key >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let key = (key ^ (key >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    key ^ (key >> 31)
}

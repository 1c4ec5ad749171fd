//! How a line's belief is held: as the moments that the other side adds up.
//!
//! A line's *slots* are its k components, a 1, and its offset. Its *record* is their means, which are
//! the *head*, and then the lower triangle of their second moments, each padded to whole packs. A
//! cell's signal is the product of its row's and its column's slots, with the last two of one swapped.

use ndarray::{Array2, ArrayView2, s};

use crate::linalg::kernels::{flat, flat_mut};
use crate::linalg::packs::LANES;
use crate::linalg::{self, Picked, parallel, triangle};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Layout {
    pub rank: usize,
}

impl Layout {
    /// A line's unknowns: its components, and then its offset.
    pub fn unknowns(self) -> usize {
        self.rank + 1
    }

    pub fn slots(self) -> usize {
        self.rank + 2
    }

    /// The slot of an unknown.
    pub fn slot(self, unknown: usize) -> usize {
        unknown + usize::from(unknown == self.rank)
    }

    pub fn head(self) -> usize {
        self.slots().next_multiple_of(LANES)
    }

    pub fn stride(self) -> usize {
        self.head() + triangle(self.slots()).next_multiple_of(LANES)
    }

    /// Where a record holds the moment of two slots.
    #[inline]
    pub fn at(self, a: usize, b: usize) -> usize {
        self.head() + triangle(a.max(b)) + a.min(b)
    }

    /// Records of zeros for so many lines, and a few more to fill the last eight.
    pub fn table(self, lines: usize) -> Array2<f64> {
        linalg::aligned_zeros(lines.next_multiple_of(LANES), self.stride())
    }

    pub fn pick<'a>(self, table: &'a [f64], rows: &'a [u32]) -> Picked<'a> {
        Picked { table, stride: self.stride(), rows }
    }

    /// Adds a line's cells to its sums: the other side's heads times weight and value, and its
    /// second moments times weight.
    #[inline]
    pub fn gather(self, sums: &mut [f64], others: Picked<'_>, weights: &[f64], pulls: &[f64]) {
        let (head, squares) = sums.split_at_mut(self.head());
        others.add_to(head, pulls);
        others.skip(self.head()).add_to(squares, weights);
    }

    /// The second moments of the first lines of a table, each times its weight.
    pub fn total(self, table: &[f64], weights: &[f64]) -> Vec<f64> {
        let (mut total, lines) =
            (vec![0.0; self.stride() - self.head()], Vec::from_iter(0..weights.len() as u32));
        self.pick(table, &lines).skip(self.head()).add_to(&mut total, weights);
        total
    }

    /// Rearranges a record so that its product with one of the other side gives a cell's expected
    /// signal, over the head, and its expected square, over the rest.
    #[inline(always)]
    pub fn probe(self, record: &[f64], out: &mut [f64]) {
        let (k, head) = (self.rank, self.head());
        let (ones, offsets) = (self.at(k, 0), self.at(k + 1, 0));
        out[..head].copy_from_slice(&record[..head]);
        out.swap(k, k + 1);
        let mut double = |to: usize, from: usize, count: usize| {
            out[to..][..count]
                .iter_mut()
                .zip(&record[from..][..count])
                .for_each(|(out, x)| *out = x + x);
        };
        double(head, head, triangle(k));
        double(ones, offsets, k);
        double(offsets, ones, k);
        double(offsets + k, offsets + k, 1);
        let mut diagonal = head;
        for a in 0..k {
            out[diagonal] = record[diagonal];
            diagonal += a + 2;
        }
        (out[ones + k], out[offsets + k + 1]) = (record[offsets + k + 1], 1.0);
    }

    /// The records of the slots that `map` makes from these, with a row for each new slot.
    pub fn mapped(self, table: &Array2<f64>, map: ArrayView2<'_, f64>) -> Array2<f64> {
        /// So many lines' matrices are multiplied at once.
        const BATCH: usize = 32;
        let (new, old, slots) = (Self { rank: map.nrows() - 2 }, self.slots(), map.nrows());
        let mut out = new.table(table.nrows());
        let pieces = parallel::pieces_for(table.nrows() * old * old * slots / 4);
        parallel::for_rows(flat_mut(&mut out), new.stride(), pieces, &|part, out| {
            for (batch, out) in
                parallel::blocks(part, BATCH).zip(out.chunks_mut(BATCH * new.stride()))
            {
                // Slot by line by slot, so that both sides are plain products.
                let (count, mut stacked) = (batch.len(), vec![0.0; batch.len() * old * old]);
                for (line, record) in
                    flat(&table.slice(s![batch, ..])).chunks(self.stride()).enumerate()
                {
                    for a in 0..old {
                        for (b, &moment) in record[self.at(a, 0)..][..=a].iter().enumerate() {
                            stacked[(a * count + line) * old + b] = moment;
                            stacked[(b * count + line) * old + a] = moment;
                        }
                    }
                }
                let view = |entries, rows: usize, columns: usize| {
                    ArrayView2::from_shape((rows, columns), entries).expect("sized to fit")
                };
                let half = linalg::product(map, view(&stacked[..], old, count * old));
                let whole = linalg::product(view(flat(&half), slots * count, old), map.t());
                for (line, record) in out.chunks_mut(new.stride()).enumerate() {
                    for a in 0..slots {
                        let moments = &flat(&whole)[(a * count + line) * slots..][..=a];
                        record[new.at(a, 0)..][..=a].copy_from_slice(moments);
                    }
                    (0..slots).for_each(|a| record[a] = record[new.at(a, new.rank)]);
                }
            }
        });
        out
    }

    /// The records with further components, which are taken to be known exactly.
    pub fn extended(self, table: &Array2<f64>, more: ArrayView2<'_, f64>) -> Array2<f64> {
        let (k, new) = (self.rank, Self { rank: self.rank + more.ncols() });
        let mut out = new.table(table.nrows());
        let lines =
            flat_mut(&mut out).chunks_mut(new.stride()).zip(flat(table).chunks(self.stride()));
        for ((record, old), more) in lines.zip(more.rows()) {
            let means = old[..k].iter().chain(more).chain(&old[k..k + 2]);
            record.iter_mut().zip(means).for_each(|(out, &mean)| *out = mean);
            new.make_certain(record);
            let moved = |a: usize| if a < k { a } else { a - k + new.rank };
            for a in 0..self.slots() {
                (0..=a).for_each(|b| record[new.at(moved(a), moved(b))] = old[self.at(a, b)]);
            }
        }
        out
    }

    /// Sets a record's second moments to the products of its means.
    pub fn make_certain(self, record: &mut [f64]) {
        let (head, squares) = record.split_at_mut(self.head());
        for a in 0..self.slots() {
            squares[triangle(a)..][..=a]
                .iter_mut()
                .zip(&*head)
                .for_each(|(out, b)| *out = head[a] * b);
        }
    }
}

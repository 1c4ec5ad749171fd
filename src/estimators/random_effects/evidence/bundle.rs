//! Eight tasks side by side. Zero rows pad the shorter ones.

use ndarray::{Array1, Array2, ArrayView2};

use crate::error::Result;
use crate::estimators::random_effects::own::block::Block;

use crate::linalg::kernels::flat;
use crate::linalg::packs::{LANES, Pack, Rows};
use crate::linalg::{self, triangular_factors};

/// Up to this width, eight tasks' rows stay in cache, and are compressed faster together than apart.
const WIDEST_TOGETHER: usize = 64;

pub struct Bundle {
    /// The number of each lane's task, and of its rows before compression.
    pub members: Vec<(usize, usize)>,
    pub rows: Vec<Pack>,
    pub width: usize,
    triangular: bool,
    /// Each row's variance under an isotropic spread of 1; empty if the rows were not rotated.
    pub spectrum: Vec<Pack>,
}

/// Each list in its own lane.
fn side_by_side<'a>(lists: impl Iterator<Item = &'a [f64]> + Clone) -> Vec<Pack> {
    let mut packs = vec![Pack::ZERO; lists.clone().map(<[f64]>::len).max().unwrap_or(0)];
    for (lane, list) in lists.enumerate() {
        packs.iter_mut().zip(list).for_each(|(out, &entry)| out.0[lane] = entry);
    }
    packs
}

impl Bundle {
    /// From one to eight tasks, and their Gaussian rows of weight 1, one task after another. Those that it
    /// has to compress, it leaves triangular.
    pub fn new(members: Vec<(usize, usize)>, rows: &Array2<f64>) -> Self {
        let (width, mut rest) = (rows.ncols(), flat(rows));
        let next = |member: &(usize, usize)| rest.split_off(..member.1 * width).expect("all rows");
        let tasks: Vec<&[f64]> = members.iter().map(next).collect();
        // Together, every task takes as long as the longest.
        let suits =
            |&(_, count): &(usize, usize)| count >= width && count * LANES <= 3 * rows.nrows();
        let rows = if width <= WIDEST_TOGETHER && members.iter().all(suits) {
            triangular_factors(&tasks, width)
        } else {
            let factor = |task: &&[f64]| {
                let rows =
                    ArrayView2::from_shape((task.len() / width, width), task).expect("whole rows");
                (rows.nrows() > width).then(|| linalg::triangular_factor(rows))
            };
            let factors: Vec<_> = tasks.iter().map(factor).collect();
            side_by_side(
                factors
                    .iter()
                    .zip(&tasks)
                    .map(|(factor, task)| factor.as_ref().map_or(*task, |own| flat(own))),
            )
        };
        let triangular = rows
            .chunks_exact(width)
            .enumerate()
            .all(|(i, row)| row[..i].iter().all(|entry| entry.0 == [0.0; LANES]));
        Self { members, rows, width, triangular, spectrum: Vec::new() }
    }

    /// See [`Block::rotate`].
    pub fn rotated(mut self, varying_slopes: &Array1<f64>) -> Result<Self> {
        if self.rows.len() <= linalg::MOST_ROTATED {
            let varying =
                Vec::from_iter((0..varying_slopes.len()).filter(|&j| varying_slopes[j] > 0.0));
            let mut spectrum = linalg::orthogonalize(&mut self.rows, self.width, &varying);
            // What rounding leaves of a zero would count as variance, where the noise is tiny.
            let cutoff =
                spectrum.iter().fold(Pack::ZERO, |most, &own| most.max(own)) * Pack::splat(1e-24);
            spectrum.iter_mut().for_each(|own| *own = *own * own.above(cutoff));
            return Ok(Self { spectrum, triangular: false, ..self });
        }
        let mut blocks: Vec<_> = (0..self.members.len()).map(|lane| self.block(lane)).collect();
        let spectra = blocks.iter_mut().map(|block| block.rotate(varying_slopes));
        let spectra = spectra.collect::<Result<Vec<_>>>()?;
        Ok(Self {
            rows: side_by_side(blocks.iter().map(|block| flat(&block.rows))),
            spectrum: side_by_side(spectra.iter().map(Vec::as_slice)),
            triangular: false,
            ..self
        })
    }

    pub fn height(&self) -> usize {
        self.rows.len() / self.width
    }

    pub fn block(&self, lane: usize) -> Block {
        let count = self.members[lane].1;
        let shape = (count.min(self.width), self.width);
        let entries = self.rows[..shape.0 * shape.1].iter().map(|entry| entry.0[lane]).collect();
        Block { rows: Array2::from_shape_vec(shape, entries).expect("whole rows"), count }
    }

    /// Column `j` of that block, with its padding.
    pub fn column(&self, lane: usize, j: usize) -> impl Iterator<Item = f64> + Clone {
        self.rows.chunks_exact(self.width).map(move |row| row[j].0[lane])
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows { entries: &self.rows, width: self.width, triangular: self.triangular }
    }
}

//! The beliefs of eight lines at once, from their sums.

use super::moments::Layout;
use crate::linalg::kernels::vectorized;
use crate::linalg::packs::{LANES, Pack};
use crate::linalg::{self, PackedSystems, triangle};

/// The sum of many logarithms, most of which are never taken.
#[derive(Clone, Copy)]
pub(super) struct LogSum {
    product: f64,
    sum: f64,
}

impl LogSum {
    pub const ZERO: Self = Self { product: 1.0, sum: 0.0 };

    /// Takes a factor from 1e-200 to 1e200.
    #[inline(always)]
    pub fn add(&mut self, factor: f64) {
        self.product *= factor;
        if !(1e-100..1e100).contains(&self.product) {
            *self = Self { product: 1.0, sum: self.total() };
        }
    }

    pub fn total(self) -> f64 {
        self.sum + self.product.ln()
    }
}

pub(super) struct Solver<'a> {
    layout: Layout,
    /// The lower triangle of the prior's precision.
    prior: &'a [f64],
    systems: PackedSystems,
    lanes: Vec<Pack>,
    /// Over all lines so far: their unknowns' second moments, and half their covariances' log
    /// determinants.
    moments: Vec<Pack>,
    roots: LogSum,
}

impl<'a> Solver<'a> {
    pub fn new(layout: Layout, prior: &'a [f64]) -> Self {
        Self {
            layout,
            prior,
            systems: PackedSystems::new(layout.unknowns()),
            lanes: vec![Pack::ZERO; layout.stride()],
            moments: vec![Pack::ZERO; prior.len()],
            roots: LogSum::ZERO,
        }
    }

    /// Turns eight lines' sums into their records, in place. The first `count` are real. Their heads
    /// must include the prior's precision times its mean.
    pub fn solve(&mut self, lines: &mut [f64], count: usize) {
        /// The product of so many pivots stays in range.
        const PIVOTS: usize = 8;
        let Self { layout, prior, systems, lanes, moments, roots } = self;
        let (k, size) = (layout.rank, layout.unknowns());
        linalg::into_lanes(lines, lanes);
        let (head, squares) = lanes.split_at_mut(layout.head());
        vectorized(
            #[inline(always)]
            || {
                for ((out, &sum), &prior) in systems.matrix.iter_mut().zip(&*squares).zip(*prior) {
                    *out = sum + Pack::splat(prior);
                }
                let offsets = &squares[triangle(size)..][..size];
                for ((out, &pull), &offset) in systems.vector.iter_mut().zip(&*head).zip(offsets) {
                    *out = pull - offset;
                }
            },
        );
        systems.solve();
        let (mean, second) = (&systems.vector, &systems.matrix);
        let mask = Pack(std::array::from_fn(|lane| f64::from(lane < count)));
        vectorized(
            #[inline(always)]
            || {
                for (sum, &moment) in moments.iter_mut().zip(second) {
                    *sum = *sum + mask * moment;
                }
                for pivots in systems.pivots.chunks(PIVOTS) {
                    let mut product = Pack::ONE;
                    for &pivot in pivots {
                        product = product * pivot;
                    }
                    product.0[..count.min(LANES)].iter().for_each(|&factor| roots.add(factor));
                }
            },
        );
        head[..k].copy_from_slice(&mean[..k]);
        (head[k], head[k + 1]) = (Pack::ONE, mean[k]);
        let (components, rest) = squares.split_at_mut(triangle(k));
        components.copy_from_slice(&second[..triangle(k)]);
        rest[..=k].copy_from_slice(&head[..=k]);
        rest[size..][..k].copy_from_slice(&second[triangle(k)..][..k]);
        (rest[size + k], rest[size + k + 1]) = (mean[k], second[triangle(k) + k]);
        linalg::out_of_lanes(lanes, lines);
    }

    /// The lower triangle of the summed second moments, and the summed log determinants.
    pub fn totals(&self) -> (Vec<f64>, f64) {
        (self.moments.iter().map(|sum| sum.sum()).collect(), 2.0 * self.roots.total())
    }
}

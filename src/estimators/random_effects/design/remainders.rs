//! Finding the columns that earlier ones nearly explain.
//!
//! An end time beside a start time, a year's cube, or a rounded total differs from a combination of
//! other columns by a millionth of its spread or less. Every product of such columns loses that
//! difference. So it is taken first, from the rows themselves, and scaled up to be the column.

use ndarray::{Array1, Array2, s};

use super::scaling::{Remainder, Scaling};
use crate::data::{Schema, Tasks};
use crate::error::Result;
use crate::linalg::{self, kernels::flat, kernels::flat_mut};
use crate::shards::Peers;

/// The share of its spread below which what is left of a column becomes a remainder.
#[derive(Clone, Copy)]
pub struct Nearness {
    /// After all earlier columns.
    pub combination: f64,
    /// After any one of them. If this is positive, an exact copy is left out.
    pub copy: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Open,
    /// Exactly a combination of others, as a category's last level is. It stays as it came, so that
    /// the prior treats all of them alike.
    Dependent,
    Copy,
}

impl Scaling {
    /// Each round costs one Gram matrix, and gains about six digits. Ordinary data takes one.
    pub fn with_remainders(
        mut self,
        tasks: &Tasks,
        near: Nearness,
        peers: Peers<'_>,
    ) -> Result<Self> {
        const MOST_ROUNDS: usize = 4;
        let d = self.dimension();
        let (mut standings, mut copies) = (vec![Standing::Open; d], vec![false; d]);
        let mut indicator = vec![false; d];
        tasks.schema().into_iter().flat_map(Schema::indicators).for_each(|j| indicator[j] = true);
        let mut spreads = Array1::zeros(d);
        for round in 1..=if d > 1 { MOST_ROUNDS } else { 0 } {
            let mut gram = self.mean_squares(tasks, peers)?;
            spreads = gram.diag().sqrt();
            for remainder in &self.remainders {
                let j = remainder.column();
                if spreads[j] <= self.rounding_of(remainder) {
                    standings[j] = if copies[j] { Standing::Copy } else { Standing::Dependent };
                }
            }
            for j in (0..d).filter(|&j| standings[j] != Standing::Open) {
                gram.row_mut(j).fill(0.0);
                gram.column_mut(j).fill(0.0);
            }
            let mut explained = explain(&gram, near);
            explained.retain(|(slopes, _)| !indicator[slopes.len()]);
            if explained.is_empty() || round == MOST_ROUNDS {
                break;
            }
            for (slopes, is_copy) in explained {
                copies[slopes.len()] |= is_copy;
                self.subtract(&slopes);
            }
        }
        self.remainders.retain(|remainder| standings[remainder.column()] != Standing::Dependent);
        for k in 0..self.remainders.len() {
            match self.remainders[k].column() {
                j if standings[j] == Standing::Copy => self.leave_out(k),
                j => self.remainders[k].factor = spreads[j].recip(),
            }
        }
        Ok(self)
    }

    /// Gives remainder `k` a slope of 0.
    pub fn leave_out(&mut self, k: usize) {
        let coefficient = self.offset() + self.remainders[k].column();
        (self.remainders[k].factor, self.varies[coefficient], self.has_mean[coefficient]) =
            (0.0, 0.0, 0.0);
    }

    fn mean_squares(&self, tasks: &Tasks, peers: Peers<'_>) -> Result<Array2<f64>> {
        let (d, x) = (self.dimension(), tasks.pooled().x());
        let slopes_only = Self { intercept: false, varies: Array1::ones(d), ..self.clone() };
        let mut gram = linalg::blocked_gram(flat(&x), d, |rows, out| {
            slopes_only.write_all(&flat(&x)[rows.start * d..], out, d)
        });
        let mut count = [tasks.rows() as f64];
        peers.sum(&mut [flat_mut(&mut gram), &mut count])?;
        Ok(gram / count[0])
    }

    /// What arithmetic leaves of a remainder that is truly 0: some from solving for its weights,
    /// and some from the last bits of columns that lie far from 0.
    fn rounding_of(&self, remainder: &Remainder) -> f64 {
        let offsets = self.x_center.iter().zip(&self.x_factor).map(|(c, f)| (c * f).abs());
        let each =
            |(weight, offset): (&f64, f64)| weight.abs() * (2e-12 + 4.0 * f64::EPSILON * offset);
        remainder.weights.iter().zip(offsets).map(each).sum()
    }

    /// Takes these multiples of the earlier columns, as they now enter, from the next column.
    fn subtract(&mut self, slopes: &[f64]) {
        let j = slopes.len();
        let mut taken = slopes.to_vec();
        let place = self.remainders.partition_point(|remainder| remainder.column() < j);
        for earlier in &self.remainders[..place] {
            let i = earlier.column();
            linalg::kernels::add_scaled(&mut taken[..i], slopes[i], &earlier.weights[..i]);
        }
        if self.remainders.get(place).is_none_or(|remainder| remainder.column() > j) {
            let weights = (0..=j).map(|i| f64::from(i == j)).collect();
            self.remainders.insert(place, Remainder { weights, factor: 1.0 });
        }
        linalg::kernels::add_scaled(&mut self.remainders[place].weights[..j], -1.0, &taken);
    }
}

/// For each column that is nearly explained: its slopes on the columns before it, and whether one
/// of them was enough. This is Gram-Schmidt in the inner product of `gram`.
fn explain(gram: &Array2<f64>, near: Nearness) -> Vec<(Vec<f64>, bool)> {
    let (d, mut explained) = (gram.nrows(), Vec::new());
    // Orthonormal combinations of the columns that were kept, each in its last column's row.
    let mut basis = Array2::<f64>::zeros((d, d));
    for j in (0..d).filter(|&j| gram[(j, j)] > 0.0) {
        let (own, products) = (gram[(j, j)], gram.slice(s![j, ..j]));
        let is_copy_of = |&i: &usize| {
            basis[(i, i)] > 0.0
                && products[i] * (products[i] / gram[(i, i)]) > own * (1.0 - near.copy.powi(2))
        };
        if let Some(i) = (0..j).filter(|_| near.copy > 0.0).find(is_copy_of) {
            let slope = |k: usize| if k == i { products[i] / gram[(i, i)] } else { 0.0 };
            explained.push(((0..j).map(slope).collect(), true));
            continue;
        }
        let along = basis.slice(s![..j, ..j]).dot(&products);
        let (slopes, left) = (along.dot(&basis.slice(s![..j, ..j])), own - along.dot(&along));
        if left <= own * near.combination.powi(2) {
            explained.push((slopes.to_vec(), false));
        } else {
            basis.slice_mut(s![j, ..j]).assign(&(slopes / -left.sqrt()));
            basis[(j, j)] = left.sqrt().recip();
        }
    }
    explained
}

//! One line's cells: their weights, their errors, and the belief that they lead to.

use ndarray::ArrayView2;

use super::moments::Layout;
use super::noise::Noise;
use super::prior::Prior;
use crate::completion::input::{Entry, Lines};
use crate::error::{Result, ensure};
use crate::linalg::Picked;
use crate::linalg::kernels::{self, vectorized};
use crate::linalg::packs::LANES;

#[derive(Default)]
pub(super) struct Scratch {
    /// Each cell's precision, and that times its value.
    pub weights: Vec<f64>,
    pub pulls: Vec<f64>,
    probe: Vec<f64>,
    means: Vec<f64>,
}

impl Scratch {
    #[inline(always)]
    fn weigh(&mut self, cells: impl ExactSizeIterator<Item = (f64, f64)>) {
        self.weights.resize(cells.len(), 0.0);
        self.pulls.resize(cells.len(), 0.0);
        for ((weight, pull), (precision, value)) in
            self.weights.iter_mut().zip(&mut self.pulls).zip(cells)
        {
            (*weight, *pull) = (precision, precision * value);
        }
    }

    #[inline]
    pub fn weigh_row(&mut self, lines: &Lines, i: usize, noise: &Noise, errors: Option<&[f64]>) {
        let span = lines.span(i);
        if errors.is_none() && lines.weights.is_none() {
            let cells = lines.places[span.clone()].iter().zip(&lines.values[span]);
            return self
                .weigh(cells.map(|(&j, &value)| (noise.variances[j as usize].recip(), value)));
        }
        self.weigh(span.enumerate().map(|(c, cell)| {
            let (entry, error) = (lines.entry(cell), errors.map_or(0.0, |errors| errors[c]));
            (noise.precision(entry, noise.variances[entry.place as usize], error), entry.value)
        }));
    }

    /// Returns the weighted sum of the squared values. `errors` are those of all cells.
    #[inline]
    pub fn weigh_column(
        &mut self,
        lines: &Lines,
        cells: &[u32],
        noise: &Noise,
        variance: f64,
        errors: Option<&[f64]>,
    ) -> f64 {
        let cells = cells.iter().map(|&cell| cell as usize);
        if errors.is_none() && lines.weights.is_none() {
            let precision = variance.recip();
            self.weigh(cells.map(|cell| (precision, lines.values[cell])));
            return variance * kernels::square(&self.pulls);
        }
        self.weigh(cells.clone().map(|cell| {
            let (entry, error) = (lines.entry(cell), errors.map_or(0.0, |errors| errors[cell]));
            (noise.precision(entry, variance, error), entry.value)
        }));
        cells.zip(&self.pulls).map(|(cell, pull)| pull * lines.values[cell]).sum()
    }

    /// Writes the expected squared error of each of a line's cells.
    pub fn errors(
        &mut self,
        layout: Layout,
        record: &[f64],
        others: Picked<'_>,
        values: &[f64],
        out: &mut [f64],
    ) {
        self.probe.resize(layout.stride(), 0.0);
        self.means.resize(values.len(), 0.0);
        vectorized(
            #[inline(always)]
            || layout.probe(record, &mut self.probe),
        );
        let (head, squares) = self.probe.split_at(layout.head());
        others.dots(&mut self.means, head);
        others.skip(layout.head()).dots(out, squares);
        for ((out, mean), value) in out.iter_mut().zip(&self.means).zip(values) {
            *out = (value - mean).powi(2) + (*out - mean * mean).max(0.0);
        }
    }
}

/// A single line to be solved, with the other side held as it is.
pub(crate) struct Line<'a> {
    pub prior: &'a Prior,
    pub covariates: ArrayView2<'a, f64>,
    /// The other side's records, which the entries' places number.
    pub table: &'a [f64],
    pub entries: &'a [Entry],
    pub noise: &'a Noise,
}

/// A line's record, and its cells' expected squared errors if they were needed.
pub(crate) struct Solved {
    pub record: Vec<f64>,
    pub errors: Vec<f64>,
}

impl Line<'_> {
    pub fn solve_row(&self) -> Result<Solved> {
        self.solve(None)
    }

    /// A column finds its own noise too, from this start.
    pub fn solve_column(&self, variance: &mut f64) -> Result<Solved> {
        self.solve(Some(variance))
    }

    /// Robust weights start from the errors under the prior, where only the wildest cells stand out.
    fn solve(&self, mut own_variance: Option<&mut f64>) -> Result<Solved> {
        const MOST_STEPS: usize = 100;
        const SETTLED: f64 = 1e-3;
        let (layout, noise, entries) = (self.prior.layout(), self.noise, self.entries);
        let (places, values): (Vec<u32>, Vec<f64>) =
            entries.iter().map(|entry| (entry.place, entry.value)).unzip();
        let (others, stride) = (layout.pick(self.table, &places), layout.stride());
        let (mut solver, mut scratch) = (self.prior.solver(), Scratch::default());
        let (mut records, mut errors) =
            (vec![0.0; LANES * stride], vec![f64::INFINITY; entries.len()]);
        let mut before: Vec<f64> = Vec::new();
        for step in 0..MOST_STEPS {
            scratch.weigh(entries.iter().zip(&errors).map(|(&entry, &error)| {
                let variance = own_variance
                    .as_deref()
                    .unwrap_or_else(|| &noise.variances[entry.place as usize]);
                (noise.precision(entry, *variance, error), entry.value)
            }));
            if step > 0
                && before
                    .iter()
                    .zip(&scratch.weights)
                    .all(|(old, new)| (new - old).abs() <= SETTLED * new)
            {
                break;
            }
            records.fill(0.0);
            self.prior.pull(self.covariates, &mut records);
            layout.gather(&mut records[..stride], others, &scratch.weights, &scratch.pulls);
            solver.solve(&mut records, 1);
            if noise.robust.is_none() && own_variance.is_none() {
                break;
            }
            before.clone_from(&scratch.weights);
            scratch.errors(layout, &records[..stride], others, &values, &mut errors);
            if let Some(variance) = own_variance.as_deref_mut() {
                let tally =
                    noise.tally(*variance, entries.iter().copied().zip(errors.iter().copied()));
                *variance = noise.shrunk(&tally);
            }
        }
        let record = records[..stride].to_vec();
        ensure::finite("adapting to the cells overflowed", &record)
            .map(|()| Solved { record, errors })
    }
}

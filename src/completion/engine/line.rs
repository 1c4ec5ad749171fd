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

    /// As [`Layout::gather`], after weighing, for a line with every cell but those in `gaps`. A full
    /// one's second moments would be `factor` times `total`, with these weights of the other side.
    #[inline]
    pub fn gather_by_gaps(
        &mut self,
        sums: &mut [f64],
        (others, gaps): (Picked<'_>, &[u32]),
        (factor, total): (f64, &[f64]),
        weights: &[f64],
    ) {
        let (head, squares) = sums.split_at_mut(sums.len() - total.len());
        others.add_to(head, &self.pulls);
        for (out, &gap) in self.weights.iter_mut().zip(gaps) {
            *out = -factor * weights[gap as usize];
        }
        kernels::add_scaled(squares, factor, total);
        Picked { rows: gaps, ..others }.skip(head.len()).add_to(squares, &self.weights);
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

/// Some lines to be solved, with the other side held as it is.
pub(crate) struct Bundle<'a> {
    pub prior: &'a Prior,
    /// A row for each line.
    pub covariates: ArrayView2<'a, f64>,
    /// The other side's records, which the entries' places number.
    pub table: &'a [f64],
    pub lines: &'a [Vec<Entry>],
    pub noise: &'a Noise,
}

/// A line's record, and its cells' expected squared errors if they were needed.
pub(crate) struct Solved {
    pub record: Vec<f64>,
    pub errors: Vec<f64>,
}

/// A line on its way.
struct Lane {
    places: Vec<u32>,
    values: Vec<f64>,
    errors: Vec<f64>,
    weights: Vec<f64>,
    is_settled: bool,
}

impl Bundle<'_> {
    /// Columns bring a start for each one's own noise, and find that too. Robust weights start from
    /// the errors under the prior, where only the wildest cells stand out.
    pub fn solve(&self, mut variances: Option<&mut [f64]>) -> Result<Vec<Solved>> {
        const MOST_STEPS: usize = 100;
        const SETTLED: f64 = 1e-3;
        let (layout, noise) = (self.prior.layout(), self.noise);
        if noise.robust.is_none() && variances.is_none() {
            return self.solve_once();
        }
        let (stride, mut solver, mut scratch) =
            (layout.stride(), self.prior.solver(), Scratch::default());
        let lane = |entries: &Vec<Entry>| {
            let (places, values) = entries.iter().map(|entry| (entry.place, entry.value)).unzip();
            let errors = vec![f64::INFINITY; entries.len()];
            Lane { places, values, errors, weights: Vec::new(), is_settled: false }
        };
        let mut lanes: Vec<Lane> = self.lines.iter().map(lane).collect();
        let (mut records, mut found) = (Vec::new(), vec![Vec::new(); lanes.len()]);
        for step in 0..MOST_STEPS {
            records.clear();
            records.resize(lanes.len().next_multiple_of(LANES) * stride, 0.0);
            self.prior.pull(self.covariates, &mut records);
            for (l, lane) in lanes.iter_mut().enumerate().filter(|lane| !lane.1.is_settled) {
                let own = variances.as_deref().map(|variances| variances[l]);
                scratch.weigh(self.lines[l].iter().zip(&lane.errors).map(|(&entry, &error)| {
                    let variance = own.unwrap_or_else(|| noise.variances[entry.place as usize]);
                    (noise.precision(entry, variance, error), entry.value)
                }));
                let is_near = |(old, new): (&f64, &f64)| (new - old).abs() <= SETTLED * new;
                lane.is_settled =
                    step > 0 && lane.weights.iter().zip(&scratch.weights).all(is_near);
                let (sums, others) =
                    (&mut records[l * stride..][..stride], layout.pick(self.table, &lane.places));
                layout.gather(sums, others, &scratch.weights, &scratch.pulls);
                std::mem::swap(&mut lane.weights, &mut scratch.weights);
            }
            if lanes.iter().all(|lane| lane.is_settled) {
                break;
            }
            for (lanes, records) in lanes.chunks(LANES).zip(records.chunks_mut(LANES * stride)) {
                if !lanes.iter().all(|lane| lane.is_settled) {
                    solver.solve(records, lanes.len());
                }
            }
            for (l, lane) in lanes.iter_mut().enumerate().filter(|lane| !lane.1.is_settled) {
                found[l] = records[l * stride..][..stride].to_vec();
                let others = layout.pick(self.table, &lane.places);
                scratch.errors(layout, &found[l], others, &lane.values, &mut lane.errors);
                if let Some(variances) = variances.as_deref_mut() {
                    let cells = self.lines[l].iter().copied().zip(lane.errors.iter().copied());
                    variances[l] = noise.shrunk(&noise.tally(variances[l], cells));
                }
            }
        }
        found
            .into_iter()
            .zip(lanes)
            .map(|(record, lane)| self.checked(record, lane.errors))
            .collect()
    }

    /// Where the cells' weights are known beforehand.
    fn solve_once(&self) -> Result<Vec<Solved>> {
        let (layout, noise, count) = (self.prior.layout(), self.noise, self.lines.len());
        let (stride, mut solver, mut scratch) =
            (layout.stride(), self.prior.solver(), Scratch::default());
        let (mut table, mut places) = (layout.table(count), Vec::new());
        let records = kernels::flat_mut(&mut table);
        self.prior.pull(self.covariates, records);
        for (lines, records) in self.lines.chunks(LANES).zip(records.chunks_mut(LANES * stride)) {
            for (entries, sums) in lines.iter().zip(records.chunks_mut(stride)) {
                places.clear();
                places.extend(entries.iter().map(|entry| entry.place));
                scratch.weigh(entries.iter().map(|&entry| {
                    (
                        noise.precision(entry, noise.variances[entry.place as usize], 0.0),
                        entry.value,
                    )
                }));
                layout.gather(
                    sums,
                    layout.pick(self.table, &places),
                    &scratch.weights,
                    &scratch.pulls,
                );
            }
            solver.solve(records, lines.len());
        }
        let solved = |(record, entries): (&[f64], &Vec<Entry>)| {
            self.checked(record.to_vec(), vec![f64::INFINITY; entries.len()])
        };
        records.chunks(stride).zip(self.lines).map(solved).collect()
    }

    fn checked(&self, record: Vec<f64>, errors: Vec<f64>) -> Result<Solved> {
        ensure::finite("adapting to the cells overflowed", &record[..self.prior.layout().slots()])?;
        Ok(Solved { record, errors })
    }
}

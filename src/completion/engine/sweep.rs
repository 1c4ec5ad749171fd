//! One sweep: every row, the noise, every column, and the two priors.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, s};

use super::line::Scratch;
use super::noise::Tally;
use super::prior::Sums;
use super::problem::{Model, Problem};
use super::tuning::OVERSHOOT;
use crate::completion::input::{Block, cuts};
use crate::error::{Result, ensure};
use crate::linalg::kernels::{self, flat, flat_mut, vectorized};
use crate::linalg::packs::LANES;
use crate::linalg::{self, parallel};

pub(crate) struct State {
    pub model: Model,
    /// The heads of the rows' records. They lapse when the rank changes, until the next sweep.
    pub heads: Array2<f64>,
    /// The summed precisions of each row's cells, and of each column's.
    pub(super) row_masses: Vec<f64>,
    pub(super) column_masses: Vec<f64>,
    /// Each cell's expected squared error, if error bars or the robust option need it.
    pub(super) errors: Option<Vec<f64>>,
    /// The columns' part of the bound, unless they have changed since it was found.
    pub(super) column_bound: Option<f64>,
    /// Room for the columns' sums, and for a block of rows' records.
    room: [Array2<f64>; 2],
}

/// What one thread writes of a block of rows.
struct Piece<'a> {
    rows: Range<usize>,
    records: &'a mut [f64],
    heads: &'a mut [f64],
    masses: &'a mut [f64],
    errors: Option<&'a mut [f64]>,
}

/// The other side's weights, and its summed second moments under them: those of a line with no gap.
type Full = (Vec<f64>, Vec<f64>);

fn take<'a>(rest: &mut &'a mut [f64], count: usize) -> &'a mut [f64] {
    rest.split_off_mut(..count).expect("sized to fit")
}

impl State {
    pub(super) fn new(problem: &Problem<'_>, model: Model) -> Self {
        let (lines, each_cell) = (problem.lines, problem.has_bars || model.noise.robust.is_some());
        Self {
            heads: Array2::zeros((0, 0)),
            row_masses: vec![0.0; lines.len()],
            column_masses: vec![0.0; problem.counts.len()],
            errors: each_cell.then(|| lines.values.iter().map(|value| value * value).collect()),
            column_bound: None,
            room: Default::default(),
            model,
        }
    }

    /// Returns the variational bound in standard units, as it stood before the columns were solved.
    pub(super) fn sweep(&mut self, problem: &Problem<'_>, overshoots: bool) -> Result<Option<f64>> {
        let (layout, d) = (self.model.layout(), problem.counts.len());
        if self.room[0].ncols() != layout.stride() || self.heads.ncols() != layout.head() {
            (self.room, self.heads) = Default::default();
            self.room = [layout.table(d), layout.table(problem.blocks.size)];
            self.heads = linalg::aligned_zeros(problem.lines.len(), layout.head());
        }
        let [mut sums, mut records] = std::mem::take(&mut self.room);
        let mut tallies = vec![0.0; d * Tally::WIDTH];
        let mut of_rows = Sums::zeros(layout, problem.rows.covariates.ncols());
        if problem.blocks.all.is_empty() {
            sums.fill(0.0);
        }
        let full = self.full_row(problem);
        for block in &problem.blocks.all {
            of_rows = self
                .solve_rows(problem, block, full.as_ref(), flat_mut(&mut records))
                .into_iter()
                .fold(of_rows, Sums::plus);
            self.add_to_columns(problem, block, flat(&records), flat_mut(&mut sums), &mut tallies);
        }
        of_rows.share(problem.peers)?;
        problem.peers.sum(&mut [flat_mut(&mut sums), &mut tallies])?;
        let (of_columns, tallies) = self.solve_columns(problem, flat_mut(&mut sums), &tallies);
        self.room = [std::mem::replace(&mut self.model.table, sums), records];

        let varying = || (0..d).filter(|&j| problem.varies[j]);
        let constant = self.model.noise.log_constant();
        let data: f64 = varying().map(|j| tallies[j].density + constant * problem.counts[j]).sum();
        // Columns on one scale mostly share their noise, which then does not creep.
        let creeps = overshoots && self.column_bound.is_some() && problem.is_standardized;
        let overshoot = if creeps { OVERSHOOT } else { 0.0 };
        self.model.noise.update(&tallies, &problem.varies, problem.is_standardized, overshoot);
        let (rows, columns) = (problem.rows.fit(&of_rows)?, problem.columns.fit(&of_columns)?);
        let bound = self.column_bound.replace(columns.1).map(|columns| data + rows.1 + columns);
        ensure::finite("a sweep of the low-rank model overflowed", [&data, &rows.1, &columns.1])?;
        let Model { rows: old_rows, columns: old_columns, .. } = &self.model;
        (self.model.rows, self.model.columns) = match bound.is_some() && overshoots {
            true => (rows.0.beyond(old_rows, OVERSHOOT), columns.0.beyond(old_columns, OVERSHOOT)),
            false => (rows.0, columns.0),
        };
        Ok(bound)
    }

    /// Whether all of a column's cells have one precision.
    fn is_even(&self, problem: &Problem<'_>) -> bool {
        self.errors.is_none() && problem.lines.weights.is_none()
    }

    fn full_row(&self, problem: &Problem<'_>) -> Option<Full> {
        /// Taking away a column that is more precise than this would leave the others' rounding.
        const LEAST_NOISE: f64 = 1e-5;
        let variances = &self.model.noise.variances[..problem.counts.len() - 1];
        let is_useful =
            self.is_even(problem) && problem.blocks.all.iter().any(|block| block.row_gaps.any());
        (is_useful && variances.iter().all(|&variance| variance > LEAST_NOISE)).then(|| {
            let weights: Vec<f64> = variances.iter().map(|variance| variance.recip()).collect();
            let total = self.model.layout().total(flat(&self.model.table), &weights);
            (weights, total)
        })
    }

    fn solve_rows(
        &mut self,
        problem: &Problem<'_>,
        block: &Block,
        full: Option<&Full>,
        mut records: &mut [f64],
    ) -> Vec<Sums> {
        let (model, lines, layout) = (&self.model, problem.lines, self.model.layout());
        let (stride, head, first) = (layout.stride(), layout.head(), block.rows.start);
        let mut heads = &mut flat_mut(&mut self.heads)[first * head..];
        let mut masses = &mut self.row_masses[first..];
        let mut errors = self.errors.as_mut().map(|errors| &mut errors[lines.offsets[first]..]);
        let work = (block.len() + block.rows.len() * 2 * layout.slots()) * stride;
        let piece = |rows: Range<usize>| Piece {
            records: take(&mut records, rows.len().next_multiple_of(LANES) * stride),
            heads: take(&mut heads, rows.len() * head),
            masses: take(&mut masses, rows.len()),
            errors: errors.as_mut().map(|errors| take(errors, lines.spans(&rows).len())),
            rows,
        };
        let mut pieces: Vec<Piece<'_>> = cuts(block.rows.clone(), work).map(piece).collect();
        parallel::map_mut(&mut pieces, true, &|piece| piece.solve(problem, model, block, full))
    }

    fn add_to_columns(
        &self,
        problem: &Problem<'_>,
        block: &Block,
        records: &[f64],
        mut sums: &mut [f64],
        mut tallies: &mut [f64],
    ) {
        let (lines, noise, layout) = (problem.lines, &self.model.noise, self.model.layout());
        let (stride, errors) = (layout.stride(), self.errors.as_deref());
        let full: Option<Full> = (self.is_even(problem) && block.column_gaps.any()).then(|| {
            let ones = vec![1.0; block.rows.len()];
            let total = layout.total(records, &ones);
            (ones, total)
        });
        let mut pieces: Vec<_> = cuts(0..problem.counts.len(), block.len() * stride)
            .map(|part| {
                (
                    take(&mut sums, part.len() * stride),
                    take(&mut tallies, part.len() * Tally::WIDTH),
                    part,
                )
            })
            .collect();
        parallel::map_mut(&mut pieces, true, &|(sums, tallies, part)| {
            let mut scratch = Scratch::default();
            let outs = sums.chunks_exact_mut(stride).zip(tallies.chunks_exact_mut(Tally::WIDTH));
            for (j, (sums, tally)) in part.clone().zip(outs) {
                let ((rows, cells), variance) = (block.column(j), noise.variances[j]);
                if block.rows.start == 0 {
                    sums.fill(0.0);
                }
                if cells.is_empty() {
                    continue;
                }
                let squares = scratch.weigh_column(lines, cells, noise, variance, errors);
                let others = layout.pick(records, rows);
                match full.as_ref().zip(block.column_gaps.get(j)) {
                    Some(((ones, total), gaps)) => scratch.gather_by_gaps(
                        sums,
                        (others, gaps),
                        (variance.recip(), total),
                        ones,
                    ),
                    None => layout.gather(sums, others, &scratch.weights, &scratch.pulls),
                }
                let cell = |&cell: &u32| {
                    (lines.entry(cell as usize), errors.map_or(0.0, |errors| errors[cell as usize]))
                };
                match errors {
                    Some(_) => noise.tally(variance, cells.iter().map(cell)),
                    None => Tally { excess: squares, ..Tally::default() },
                }
                .add_to(tally);
            }
        });
    }

    /// Turns the columns' sums into their records. Without each cell's error, a column's tally holds
    /// only its weighted squared values, and is completed from its sums.
    fn solve_columns(
        &mut self,
        problem: &Problem<'_>,
        mut sums: &mut [f64],
        tallies: &[f64],
    ) -> (Sums, Vec<Tally>) {
        let (model, layout, d) = (&self.model, self.model.layout(), problem.counts.len());
        let (stride, head, each_cell) = (layout.stride(), layout.head(), self.errors.is_some());
        let mut masses = &mut self.column_masses[..];
        let mut pieces: Vec<_> = cuts(0..d, d * 2 * layout.slots() * stride)
            .map(|part| {
                (
                    take(&mut sums, part.len().next_multiple_of(LANES) * stride),
                    take(&mut masses, part.len()),
                    part,
                )
            })
            .collect();
        let solved = parallel::map_mut(&mut pieces, true, &|(sums, masses, part)| {
            let (mut probe, mut found) = (vec![0.0; stride], Vec::with_capacity(part.len()));
            for ((j, sums), mass) in
                part.clone().zip(sums.chunks_exact(stride)).zip(masses.iter_mut())
            {
                let (mut tally, variance) =
                    (Tally::read(&tallies[j * Tally::WIDTH..]), model.noise.variances[j]);
                *mass = sums[layout.at(layout.rank, layout.rank)];
                if !each_cell {
                    vectorized(
                        #[inline(always)]
                        || {
                            layout.probe(&flat(&model.table)[j * stride..][..stride], &mut probe);
                            probe[..head].iter_mut().for_each(|entry| *entry *= -2.0);
                        },
                    );
                    let (squares, count) =
                        ((tally.excess + kernels::dot(&probe, sums)).max(0.0), problem.counts[j]);
                    tally.information = count;
                    tally.excess = squares * variance;
                    tally.density = -(squares + count * variance.ln()) / 2.0;
                }
                found.push(tally);
            }
            sums[part.len() * stride..].fill(0.0);
            let covariates = problem.columns.covariates.slice(s![part.clone(), ..]);
            model.columns.pull(covariates, sums);
            let mut solver = model.columns.solver();
            for (first, lines) in (0..).step_by(LANES).zip(sums.chunks_exact_mut(LANES * stride)) {
                solver.solve(lines, part.len() - first);
            }
            let records =
                ArrayView2::from_shape((part.len(), stride), &sums[..part.len() * stride])
                    .expect("whole records");
            (
                Sums::of(
                    &solver,
                    layout,
                    covariates,
                    records.slice(s![.., ..head]).to_owned().view(),
                ),
                found,
            )
        });
        let (sums, tallies): (Vec<Sums>, Vec<Vec<Tally>>) = solved.into_iter().unzip();
        (sums.into_iter().reduce(Sums::plus).expect("one column at least"), tallies.concat())
    }
}

impl Piece<'_> {
    fn solve(
        &mut self,
        problem: &Problem<'_>,
        model: &Model,
        block: &Block,
        full: Option<&Full>,
    ) -> Sums {
        let (lines, layout, table) = (problem.lines, model.layout(), flat(&model.table));
        let (stride, head, first) = (layout.stride(), layout.head(), self.rows.start);
        let (mut solver, mut scratch) = (model.rows.solver(), Scratch::default());
        let covariates = problem.rows.covariates.slice(s![self.rows.clone(), ..]);
        let own = |i: usize| {
            lines.offsets[i] - lines.offsets[first]..lines.offsets[i + 1] - lines.offsets[first]
        };
        let (pulls, unknowns) = (model.rows.pulls(covariates), layout.unknowns());
        let flat_pulls = flat(&pulls);
        for (bundle, records) in parallel::blocks(self.rows.clone(), LANES)
            .zip(self.records.chunks_exact_mut(LANES * stride))
        {
            records.fill(0.0);
            for (i, sums) in bundle.clone().zip(records.chunks_exact_mut(stride)) {
                sums[..unknowns].copy_from_slice(&flat_pulls[(i - first) * unknowns..][..unknowns]);
                let errors = self.errors.as_deref().map(|errors| &errors[own(i)]);
                scratch.weigh_row(lines, i, &model.noise, errors);
                let others = layout.pick(table, lines.places_of(i));
                match full.zip(block.row_gaps.get(i - block.rows.start)) {
                    Some(((weights, total), gaps)) => {
                        scratch.gather_by_gaps(sums, (others, gaps), (1.0, total), weights)
                    }
                    None => layout.gather(sums, others, &scratch.weights, &scratch.pulls),
                }
                self.masses[i - first] = sums[layout.at(layout.rank, layout.rank)];
            }
            solver.solve(records, bundle.len());
            for (i, record) in bundle.zip(records.chunks_exact(stride)) {
                self.heads[(i - first) * head..][..head].copy_from_slice(&record[..head]);
                if let Some(errors) = &mut self.errors {
                    let others = layout.pick(table, lines.places_of(i));
                    scratch.errors(
                        layout,
                        record,
                        others,
                        &lines.values[lines.span(i)],
                        &mut errors[own(i)],
                    );
                }
            }
        }
        let heads =
            ArrayView2::from_shape((self.rows.len(), head), &*self.heads).expect("whole heads");
        Sums::of(&solver, layout, covariates, heads)
    }
}

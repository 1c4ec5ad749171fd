//! What the two low-rank sketches share.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::builder::SketchBuilder;
use super::condensed::Condensed;
use super::pca::Pca;
use super::spectrum::Spectrum;
use super::tally::{StreamTally, WIDE};
use crate::data::{Batch, Row};
use crate::error::{Result, ensure};
use crate::geometry::Subspace;
use crate::linalg::kernels::flat;
use crate::linalg::{self, parallel};

/// The spectrum and the shrinkage are in the tally's current standard units, if it has any.
#[derive(Clone, Debug)]
pub(in crate::online) struct LowRank {
    pub(super) tally: StreamTally,
    pub(super) spectrum: Spectrum,
    /// For Frequent Directions, what has been taken from every direction so far. Standardising
    /// rescales it column by column, so then there is one number for each. Otherwise it is empty.
    pub(super) shrinkage: Vec<f64>,
}

impl LowRank {
    pub(super) fn build<S>(settings: &SketchBuilder<S>, shrinks: bool) -> Result<Self> {
        let d = settings.dimension;
        ensure::dimension_and_rank(d, settings.rank)?;
        let directions =
            settings.rank.saturating_add(settings.spare.unwrap_or(settings.rank.max(2))).min(d);
        // The stored rows, a block of new ones, and a decomposition of both.
        settings
            .budget
            .admit(&[12, directions.saturating_add(2), d], "raise the budget, or lower the rank")?;
        let tally = settings.tally()?;
        let shrinkage = vec![0.0; Self::shrinkages(&tally, shrinks)];
        Ok(Self { tally, spectrum: Spectrum::new(d, directions), shrinkage })
    }

    /// How many numbers the shrinkage has.
    pub(super) fn shrinkages(tally: &StreamTally, shrinks: bool) -> usize {
        usize::from(shrinks) * tally.squares.as_ref().map_or(1, Vec::len)
    }

    pub(in crate::online) fn energy(&self) -> f64 {
        self.tally.energy
    }

    pub(in crate::online) fn energies(&self) -> &[f64] {
        &self.spectrum.energies
    }

    /// The first `count` axes, one a row.
    pub(in crate::online) fn axes(&self, count: usize) -> Array2<f64> {
        self.spectrum.axes(count)
    }

    /// Those of the last single row's innovation, along the axes as they were before it.
    pub(in crate::online) fn last_coordinates(&self) -> &[f64] {
        self.spectrum.last_coordinates()
    }

    /// Writes a complete row's first coordinates, and returns the square of what they leave.
    pub(in crate::online) fn split(&self, row: Row<'_>, along: &mut [f64]) -> f64 {
        let mut x = vec![0.0; row.dimension()];
        self.tally.deviation(row, &mut x);
        self.spectrum.split(&mut x, along)
    }

    /// Whether it sums the rows as they are, for ever.
    #[cfg(feature = "serde")]
    pub(in crate::online) fn is_plain(&self) -> bool {
        !self.tally.center && self.tally.memory == 1.0 && self.tally.squares.is_none()
    }

    pub(in crate::online) fn error_bound(&self) -> Option<f64> {
        self.shrinkage.iter().copied().reduce(f64::max)
    }

    pub(super) fn fade(&mut self, decay: f64) {
        self.spectrum.fade(decay);
        self.shrinkage.iter_mut().for_each(|shrinkage| *shrinkage *= decay);
    }

    pub(super) fn shrink(&mut self, dropped: f64) {
        if !self.shrinkage.is_empty() {
            self.shrinkage.iter_mut().for_each(|shrinkage| *shrinkage += dropped);
            let energies = self.spectrum.energies.iter_mut();
            energies.for_each(|energy| *energy = (*energy - dropped).max(0.0));
        }
    }

    /// Moves from the standard units that had these factors to the tally's, and returns theirs.
    pub(super) fn restandardize(
        &mut self,
        before: Option<Array1<f64>>,
    ) -> Result<Option<Array1<f64>>> {
        let Some((before, now)) = before.zip(self.tally.factors()) else { return Ok(None) };
        let ratios = self.convert_shrinkage(&before, &now);
        self.spectrum.replace((self.spectrum.scaled_axes() * ratios).view())?;
        Ok(Some(now))
    }

    /// Returns the ratio of each column's factors.
    fn convert_shrinkage(&mut self, before: &Array1<f64>, now: &Array1<f64>) -> Array1<f64> {
        /// A column's spread can fall further in one step only once its past has faded to nothing.
        const LARGEST: f64 = 1e100;
        let ratio = |(&before, now): (&f64, &f64)| {
            if before > 0.0 { LARGEST.min(now / before) } else { 0.0 }
        };
        let (ratios, total): (Array1<f64>, f64) =
            (before.iter().zip(now).map(ratio).collect(), self.tally.total());
        for (shrinkage, ratio) in self.shrinkage.iter_mut().zip(&ratios) {
            *shrinkage = (*shrinkage * ratio * ratio).min(total);
        }
        ratios
    }

    fn check(&self, row: Row<'_>, rank: usize) -> Result<()> {
        row.require_dimension(self.tally.dimension())?;
        ensure::rank(rank, 0, self.spectrum.directions())
    }

    pub(super) fn loss(&self, row: Row<'_>, rank: usize) -> Result<f64> {
        self.check(row, rank)?;
        if !row.is_complete() || self.tally.squares.is_some() {
            return self.pca(rank)?.loss(row);
        }
        Ok(row.weight() * self.split(row, &mut vec![0.0; rank]))
    }

    pub(super) fn loss_then_update(&mut self, row: Row<'_>, rank: usize) -> Result<f64> {
        self.check(row, rank)?;
        row.require_complete()?;
        if self.tally.squares.is_some() {
            let loss = self.loss(row, rank)?;
            return self.update(row.into()).map(|()| loss);
        }
        // The loss falls out of the update, unless centring shrinks the innovation to next to nothing.
        let early = self.tally.center && self.tally.weight * self.tally.memory < row.weight();
        let loss = early.then(|| self.loss(row, rank)).transpose()?;
        Ok(loss.unwrap_or(self.add_row(row, rank).0))
    }

    /// Returns the row's loss at this rank, and the energy that was dropped. It does not standardise.
    pub(in crate::online) fn add_row(&mut self, row: Row<'_>, rank: usize) -> (f64, f64) {
        if row.weight() == 0.0 {
            return (0.0, 0.0);
        }
        let gain = self.tally.absorb(row, self.spectrum.next_row());
        self.fade(self.tally.memory);
        let (loss, dropped) = self.spectrum.add_row(rank);
        self.shrink(dropped);
        (if gain > 0.0 { loss * (row.weight() / gain) } else { 0.0 }, dropped)
    }

    pub(super) fn update(&mut self, rows: Batch<'_>) -> Result<()> {
        rows.require_complete(self.tally.dimension())?;
        if rows.is_empty()
            || (rows.len() <= 4 + self.spectrum.directions() / 4 && self.tally.squares.is_none())
        {
            rows.rows().for_each(|row| _ = self.add_row(row, 0));
            return Ok(());
        }
        // A decomposition could fail, so the work is done on a copy.
        let mut next = self.clone();
        if let Some(size) = self.gathering(&rows) {
            let even = rows.len().div_ceil(rows.len().div_ceil(size));
            let added = parallel::blocks(0..rows.len(), even)
                .try_fold(true, |fine, range| Ok(fine && next.add_gathered(&rows, range)?));
            if added? {
                *self = next;
                return Ok(());
            }
            next = self.clone();
        }
        let (mut done, mut buffer) = (0, Vec::new());
        while done < rows.len() {
            let range = done..rows.len().min(done + next.large_block());
            done = range.end;
            if !next.add_condensed(&rows, range.clone(), &mut buffer)? {
                next.add_exactly(&rows, range, &mut buffer)?;
            }
        }
        *self = next;
        Ok(())
    }

    /// The rows of one decomposition.
    pub(super) fn small_block(&self) -> usize {
        (2 * self.spectrum.directions()).max(16)
    }

    /// The rows that may be condensed together: more, as the past comes to outweigh them.
    fn large_block(&self) -> usize {
        /// A block of wide rows stays below 32 MiB, if that leaves it two rows a direction.
        const BLOCK_ENTRIES: usize = 1 << 22;
        let (d, l) = (self.tally.dimension(), self.spectrum.directions());
        let least = (16 * l).max(512);
        if d >= WIDE {
            return least.min(BLOCK_ENTRIES / d).max(2 * l);
        }
        let past = (self.tally.rows as f64).min((1.0 - self.tally.memory).recip());
        ((past / 4.0) as usize).clamp(least, 4 * least)
    }

    /// The decomposition takes the lesser side, so narrow rows go in all at once.
    fn is_narrow(&self) -> bool {
        self.tally.dimension() <= 3 * self.spectrum.directions() + 16
    }

    fn add_exactly(
        &mut self,
        rows: &Batch<'_>,
        range: Range<usize>,
        buffer: &mut Vec<f64>,
    ) -> Result<()> {
        let (d, size) = (
            self.tally.dimension(),
            if self.is_narrow() { range.len() } else { self.small_block() },
        );
        linalg::make_room(buffer, size.min(range.len()) * d);
        for block in parallel::blocks(range, size) {
            let before = self.tally.factors();
            let (count, decay) = self.tally.absorb_block(rows, block, buffer);
            self.fade(decay);
            self.add_block(
                ArrayView2::from_shape((count, d), &buffer[..count * d]).expect("whole rows"),
                before,
            )?;
        }
        Ok(())
    }

    /// Adds a large block in [condensed](super::condensed) form if it holds no surprise, and says
    /// whether it did. Frequent Directions cannot, since it could not account for what is left out.
    fn add_condensed(
        &mut self,
        rows: &Batch<'_>,
        range: Range<usize>,
        buffer: &mut Vec<f64>,
    ) -> Result<bool> {
        /// How much more than in the past may lie outside the axes.
        const SURPRISE: f64 = 1.2;
        /// The past must have this share of the block's energy.
        const PAST: f64 = 0.8;
        /// A smaller share outside the axes cannot be told from rounding, so nor can a surprise.
        const MEASURABLE: f64 = 1e-11;
        let (before, held) = (self.tally.factors(), self.spectrum.energies.iter().sum::<f64>());
        let past = self.tally.energy_under(before.as_ref());
        let decay =
            self.tally.memory.powf(range.clone().filter(|&i| rows.weight(i) > 0.0).count() as f64);
        if !self.shrinkage.is_empty()
            || self.is_narrow()
            || range.len() <= self.small_block()
            || self.tally.rows as f64 * decay < PAST * range.len() as f64 / 2.0
            || past - held <= MEASURABLE * past
        {
            return Ok(false);
        }
        let axes = self.spectrum.formed_axes();
        let scaled: Option<Array2<f64>> = before.as_ref().map(|factors| &axes * factors);
        let sums = Condensed::of(
            rows,
            range,
            &self.tally,
            scaled.as_ref().map_or(axes, |scaled| scaled.view()),
            buffer,
        );
        let energy = sums.tally.energy_under(before.as_ref()) - past * decay;
        let has_woken = before.iter().zip(sums.tally.factors()).any(|(before, now)| {
            before.iter().zip(now).any(|(&before, now)| before == 0.0 && now > 0.0)
        });
        let is_calm = !has_woken
            && past * decay >= PAST * energy
            && energy > 0.0
            && 1.0 - sums.energy_along() / energy <= SURPRISE * (1.0 - held / past);
        let Some(condensed) = is_calm.then(|| sums.rows()).flatten() else { return Ok(false) };
        self.tally = sums.tally;
        self.fade(decay);
        self.add_block(condensed.view(), before).map(|()| true)
    }

    /// Adds innovations that the tally has counted since it had these factors.
    fn add_block(&mut self, block: ArrayView2<'_, f64>, before: Option<Array1<f64>>) -> Result<()> {
        let dropped = match before.zip(self.tally.factors()) {
            None => self.spectrum.add_block(block)?,
            Some((before, now)) => {
                let mut stack = self.spectrum.scaled_axes() * self.convert_shrinkage(&before, &now);
                stack.append(Axis(0), (&block * &now).view()).expect("equal widths");
                self.spectrum.replace(stack.view())?
            }
        };
        self.shrink(dropped);
        Ok(())
    }

    pub(super) fn pca(&self, rank: usize) -> Result<Pca> {
        /// Squared rounding, which single rows leave where there is no energy.
        const ROUNDING: f64 = 1e-26;
        ensure::rank(rank, 0, self.spectrum.directions())?;
        let (axes, bound) = (self.spectrum.axes(rank), self.error_bound().unwrap_or(0.0));
        let mut energies: Array1<f64> =
            self.spectrum.energies[..rank].iter().map(|energy| energy + bound).collect();
        let is_faint =
            |energy: &f64| *energy > 0.0 && *energy <= ROUNDING * self.spectrum.energies[0];
        // A faint direction is real if it lies in columns that are faint themselves.
        if let Some(first) = energies.iter().position(is_faint) {
            let mut sizes = self.spectrum.scaled_axes().map_axis(Axis(0), linalg::length);
            if self.tally.squares.is_none() {
                sizes.scaled_add(
                    self.tally.weight.sqrt(),
                    &ndarray::aview1(&self.tally.mean.main).abs(),
                );
            }
            let is_rounding =
                |&i: &usize| energies[i] <= ROUNDING * axes.row(i).abs().dot(&sizes).powi(2);
            let real = (first..rank).find(is_rounding).unwrap_or(rank);
            energies.slice_mut(ndarray::s![real..]).fill(0.0);
        }
        Ok(self.tally.snapshot(Subspace::from_basis(axes.reversed_axes()), energies))
    }

    pub(super) fn merge(&mut self, other: &Self) -> Result<()> {
        self.tally.check_merge(&other.tally)?;
        ensure::same(
            "rank plus spare directions",
            self.spectrum.directions(),
            other.spectrum.directions(),
        )?;
        let (mut next, before) = (self.clone(), self.tally.factors());
        let (decay, between) = next.tally.merge(&other.tally);
        next.fade(decay);
        let (mut block, mut shrinkage) =
            (other.spectrum.scaled_axes(), Array1::from(other.shrinkage.clone()));
        if let Some((theirs, now)) = other.tally.factors().zip(next.tally.factors()) {
            let scale = theirs.mapv(|factor| if factor > 0.0 { factor.recip() } else { 0.0 });
            block *= &scale;
            shrinkage.iter_mut().zip(scale * now).for_each(|(own, ratio)| *own *= ratio * ratio);
        }
        block.push_row(ndarray::aview1(&between)).expect("equal widths");
        next.add_block(block.view(), before)?;
        linalg::kernels::add_scaled(&mut next.shrinkage, 1.0, flat(&shrinkage));
        *self = next;
        Ok(())
    }
}

//! What a fit works on, and what it works out.

use ndarray::{Array2, s};

use super::covariates::{self, Covariates};
use super::directions::Pattern;
use super::moments::Layout;
use super::noise::Noise;
use super::prior::{Offsets, Prior, Side};
use super::tuning::{LINES_A_COVARIATE, PATTERN_COMPONENTS};
use crate::completion::input::{Blocks, Lines};
use crate::completion::units::Units;
use crate::error::Result;
use crate::shards::Peers;

/// The cells in standard units, with all that stays fixed during a fit. The last column has no cell,
/// and stands for any that is not known.
pub(crate) struct Problem<'a> {
    pub lines: &'a Lines,
    pub blocks: Blocks,
    pub peers: Peers<'a>,
    pub rows: Side,
    pub columns: Side,
    /// For each column: its cells, its seed, and whether it is not constant.
    pub counts: Vec<f64>,
    pub keys: Vec<u64>,
    pub varies: Vec<bool>,
    pub is_standardized: bool,
    /// Over all workers: the cells, the rows that have one, and whether any has an error bar.
    pub cells: f64,
    pub seen_rows: f64,
    pub has_bars: bool,
    /// What takes the bound from standard units and relative weights to the user's.
    pub log_jacobian: f64,
    pub loadings: Array2<f64>,
    pub row_covariates: Covariates,
    pub column_covariates: Covariates,
}

/// All that solving a row needs.
#[derive(Clone)]
pub(crate) struct Model {
    /// The columns' records.
    pub table: Array2<f64>,
    pub rows: Prior,
    pub columns: Prior,
    pub noise: Noise,
}

impl Model {
    pub fn layout(&self) -> Layout {
        self.rows.layout()
    }
}

impl<'a> Problem<'a> {
    /// `features` are the user's, of the rows and of the columns. The baseline has offsets on both
    /// sides, and reads no pattern.
    pub fn new(
        lines: &'a Lines,
        units: &Units,
        features: [Array2<f64>; 2],
        is_baseline: bool,
        peers: Peers<'a>,
    ) -> Result<Self> {
        let d = units.columns.len();
        let (blocks, counts) = (Blocks::of(lines, d), lines.counts(d, peers)?);
        let keys = lines.column_keys(&counts, peers)?;
        let [seen_rows, bars, log_weights] = peers.totals([
            (0..lines.len()).filter(|&i| !lines.span(i).is_empty()).count() as f64,
            f64::from(lines.bars.is_some()),
            lines.weights.iter().flatten().map(|weight| weight.ln()).sum(),
        ])?;
        let varies: Vec<bool> = units.columns.iter().map(|unit| unit.scale > 0.0).collect();
        let log_scales: f64 =
            (0..d).filter(|&j| varies[j]).map(|j| counts[j] * units.columns[j].scale.ln()).sum();

        let pattern = Pattern { lines, blocks: &blocks, keys: &keys, peers };
        let seen_columns = counts.iter().filter(|&&count| count > 0.0).count();
        let affordable = |lines: usize| (lines / LINES_A_COVARIATE).min(PATTERN_COMPONENTS);
        let mut loadings = Array2::zeros((d, 0));
        if !units.standardized && !is_baseline && affordable(seen_rows as usize) > 0 {
            let found =
                covariates::loadings(pattern, affordable(seen_rows as usize).min(seen_columns))?;
            loadings = Array2::zeros((d, found.ncols() + 1));
            loadings.slice_mut(s![.., ..found.ncols()]).assign(&found);
        }
        let [of_rows, mut of_columns] = covariates::patterns(pattern, &loadings, &counts)?;
        // Few columns bear few covariates: they keep the leading components, and the count.
        let (width, kept) = (of_columns.ncols(), affordable(seen_columns));
        let end = if kept == 0 { width } else { width.saturating_sub(1) };
        of_columns.slice_mut(s![.., kept.min(end)..end]).fill(0.0);
        let (row_covariates, rows) = Covariates::learn(of_rows.view(), features[0].view(), peers)?;
        let (column_covariates, columns) =
            Covariates::learn(of_columns.view(), features[1].view(), Peers::NONE)?;
        let offsets = match (units.standardized, is_baseline) {
            (false, _) => [Offsets::Learned; 2],
            (true, true) => [Offsets::Learned, Offsets::Free],
            (true, false) => [Offsets::Absent, Offsets::Free],
        };
        Ok(Self {
            lines,
            blocks,
            peers,
            rows: Side::new(rows, offsets[0], peers)?,
            columns: Side::new(columns, offsets[1], Peers::NONE)?,
            cells: counts.iter().sum(),
            counts,
            keys,
            varies,
            is_standardized: units.standardized,
            seen_rows,
            has_bars: bars > 0.0,
            log_jacobian: log_weights / 2.0 - log_scales,
            loadings,
            row_covariates,
            column_covariates,
        })
    }

    pub(super) fn pattern(&self) -> Pattern<'_> {
        Pattern { lines: self.lines, blocks: &self.blocks, keys: &self.keys, peers: self.peers }
    }

    /// The columns that have a cell and are not constant.
    pub fn seen_columns(&self) -> usize {
        self.counts
            .iter()
            .zip(&self.varies)
            .filter(|(count, varies)| **count > 0.0 && **varies)
            .count()
    }
}

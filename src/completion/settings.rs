//! The settings of a low-rank fit, and the way from cells to one.

use std::sync::Arc;

use super::engine::{Earlier, Problem, Search};
use super::fit::CompletionFit;
use super::input::{AsCells, Cells, Lines, mix};
use super::units::{Survey, Units};
use crate::control::{Budget, Control};
use crate::error::{Error, Result, ensure};
use crate::shards::Peers;
use crate::shards::Shards;

/// Fills the gaps of a matrix, such as ratings or a table with blanks, with a value and an interval
/// for each cell.
///
/// A cell is its row's offset, plus its column's, plus the product of their k *components*, plus
/// noise. Rows and columns each have a Gaussian prior, whose mean follows from which cells they have
/// and from their features. Variational Bayes learns the priors, the noise and k, so nothing needs
/// tuning. A sweep costs k^2 for each cell and k^3 for each row and column, and 10 to 40 are usual.
///
/// The method is that of Lim and Teh, "Variational Bayesian Approach to Movie Rating Prediction".
/// [The guide](crate::guides::completion) has more.
///
/// ```
/// use subspaces::completion::Completion;
/// use subspaces::ndarray::Array2;
///
/// // A multiplication table with one cell rubbed out.
/// let mut table = Array2::from_shape_fn((9, 9), |(i, j)| ((i + 1) * (j + 1)) as f64);
/// table[(5, 6)] = f64::NAN;
/// let fit = Completion::new().fit(&table)?;
/// assert_eq!(fit.rank(), 1);
/// assert!((fit.predict(5, 6)?.value - 42.0).abs() < 0.01);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Completion {
    rank: Option<usize>,
    robust: bool,
    standardize: Option<bool>,
    is_baseline: bool,
    tolerance: f64,
    max_sweeps: usize,
    budget: Budget,
    earlier: Option<Arc<CompletionFit>>,
}

impl Default for Completion {
    fn default() -> Self {
        Self::new()
    }
}

impl Completion {
    /// The defaults, which find the rank.
    pub fn new() -> Self {
        Self {
            rank: None,
            robust: false,
            standardize: None,
            is_baseline: false,
            tolerance: 4e-4,
            max_sweeps: 500,
            budget: Budget::default(),
            earlier: None,
        }
    }

    /// The baseline to beat: an offset for each row and for each column, and nothing else.
    pub fn offsets() -> Self {
        Self { is_baseline: true, ..Self::new().rank(0) }
    }

    /// Fixes the number of components, besides the offsets. It is at most the shorter side.
    #[must_use]
    pub fn rank(self, rank: usize) -> Self {
        Self { rank: Some(rank), ..self }
    }

    /// Whether the noise has the heavy tails of a t distribution, so that a wild cell counts for
    /// little. It takes about twice as long. Default off.
    #[must_use]
    pub fn robust(self, robust: bool) -> Self {
        Self { robust, ..self }
    }

    /// Whether each column has its own units. The fit then does not depend on them, and rows have no
    /// offset, since such columns have no constant in common.
    ///
    /// By default it does so for dense rows, unless their columns are mostly empty, and for any cells
    /// whose columns differ widely in centre or spread.
    #[must_use]
    pub fn standardize(self, standardize: bool) -> Self {
        Self { standardize: Some(standardize), ..self }
    }

    /// It stops once a sweep changes the [bound](CompletionFit::log_likelihood) by less than this
    /// for each cell and each component of a row or a column. The default is 4e-4.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The most sweeps, from 2. The default is 500.
    #[must_use]
    pub fn max_iterations(self, max_sweeps: usize) -> Self {
        Self { max_sweeps, ..self }
    }

    /// The cap on the columns' covariances, which take about 8 (k + 4)^2 bytes each. The search for
    /// the rank stays within it. Memory in proportion to the cells and the rows is not counted.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Starts from an earlier fit, whose rows and columns are matched by their ids. After a small
    /// change to the cells, a few sweeps are enough.
    #[must_use]
    pub fn warm_start(self, fit: &CompletionFit) -> Self {
        Self { earlier: Some(Arc::new(fit.clone())), ..self }
    }

    /// Fits [`Cells`], dense rows with NaN in each gap, or the non-zeros of a sparse matrix.
    ///
    /// # Errors
    /// If there is no cell, a value is infinite, a setting is out of range or the budget is too small.
    pub fn fit(&self, cells: impl AsCells) -> Result<CompletionFit> {
        self.fit_with(cells, &mut Control::new())
    }

    /// [`fit`](Self::fit), reporting each sweep to `control`. If that cancels, the fit so far is
    /// returned, and its report says so.
    ///
    /// # Errors
    /// As [`fit`](Self::fit).
    pub fn fit_with(
        &self,
        cells: impl AsCells,
        control: &mut Control<'_>,
    ) -> Result<CompletionFit> {
        self.run(&*cells.as_cells()?, Peers::NONE, control)
    }

    /// [`fit_with`](Self::fit_with) for one of several workers, each with all the cells of some rows.
    ///
    /// All make this call with the same settings and [the same columns](Cells::with_columns). Each
    /// gets the model of all the cells, and holds its own rows. A sweep exchanges about (k + 4)^2 / 2
    /// numbers for each column, however many rows there are. Cancelling one worker stops all.
    ///
    /// # Errors
    /// As [`fit`](Self::fit), and if the workers' columns or settings differ, or one is lost.
    pub fn fit_shard(
        &self,
        cells: impl AsCells,
        shards: &dyn Shards,
        control: &mut Control<'_>,
    ) -> Result<CompletionFit> {
        let (cells, peers) = (cells.as_cells()?, Peers(Some(shards)));
        self.check_workers(&cells, peers)?;
        self.run(&cells, peers, control)
    }

    fn check_workers(&self, cells: &Cells, peers: Peers<'_>) -> Result<()> {
        let earlier = self.earlier.as_ref().map(|fit| *fit.report());
        let shape = (cells.is_table, cells.row_features.width(), cells.column_features.width());
        let settings = (
            self.rank,
            self.robust,
            self.standardize,
            self.is_baseline,
            self.tolerance,
            self.max_sweeps,
        );
        let hash = |key: u64, text: String| {
            text.bytes().fold(mix(key), |key, byte| mix(key ^ u64::from(byte)))
        };
        let describe = |id| format!("{id:?} {:?}", cells.column_features.of(id));
        let own = [
            cells.column_ids().iter().map(describe).fold(0, hash),
            hash(0, format!("{settings:?} {shape:?} {earlier:?}")),
        ];
        // Of these numbers, the sums and the sums of squares are exact, so all workers agree.
        for (key, what, alternative) in [
            (
                own[0],
                "the workers' columns differ",
                "give each the same, through `Cells::with_columns`",
            ),
            (
                own[1],
                "the workers' settings, or their kinds of cells, differ",
                "make the same call on each",
            ),
        ] {
            let [a, b] = [key & 0xffff, key >> 48].map(|part| part as f64);
            let [workers, a, b, squares] = peers.totals([1.0, a, b, a * a + b * b])?;
            if workers * squares != a * a + b * b {
                return Err(Error::Mismatch { what, alternative });
            }
        }
        Ok(())
    }

    fn run(
        &self,
        cells: &Cells,
        peers: Peers<'_>,
        control: &mut Control<'_>,
    ) -> Result<CompletionFit> {
        ensure::positive("tolerance", self.tolerance)?;
        ensure::at_least("iterations", 2, self.max_sweeps)?;
        let (mut lines, d) = (Lines::of(cells), cells.column_ids().len());
        let [count, rows] = peers.totals([lines.values.len() as f64, lines.len() as f64])?;
        ensure::at_least("cells with a value and a positive weight", 1, count as usize)?;
        ensure::rank(self.rank.unwrap_or(0), 0, d.min(rows as usize))?;
        let features = [&cells.row_features, &cells.column_features];
        features
            .iter()
            .try_for_each(|own| self.budget.admit_square(own.width(), "use fewer features"))?;

        let survey = Survey { lines: &lines, other_rows: 0, robust: self.robust, peers };
        let units = survey.units(d + 1, self.standardize, cells.is_table)?;
        units.apply(&mut lines);
        let features = [
            features[0].table(&cells.row_ids, lines.len()),
            features[1].table(&cells.column_ids, d + 1),
        ];
        let problem = Problem::new(&lines, &units, features, self.is_baseline, peers)?;
        let Self { rank, robust, tolerance, max_sweeps, budget, .. } = *self;
        let earlier = self.earlier.as_ref().and_then(|fit| matched(fit, cells, &units));
        let found = Search { rank, robust, tolerance, max_sweeps, budget }
            .run(&problem, earlier, control)?;
        let Problem { loadings, row_covariates, column_covariates, .. } = problem;
        Ok(CompletionFit {
            row_ids: cells.row_ids.clone(),
            column_ids: cells.column_ids.clone(),
            row_features: cells.row_features.clone(),
            column_features: cells.column_features.clone(),
            lines: Arc::new(lines),
            heads: Arc::new(found.heads),
            model: found.model,
            units,
            loadings,
            row_covariates,
            column_covariates,
            spread: found.spread,
            rank: found.rank,
            offsets_live: found.offsets_live,
            report: found.report,
        })
    }
}

/// An earlier fit as a start, unless it has other columns or another kind of units.
fn matched<'a>(fit: &'a CompletionFit, cells: &Cells, units: &Units) -> Option<Earlier<'a>> {
    /// Units that changed by more than this are other units, in which the fit was the same.
    const RESCALED: std::ops::Range<f64> = 0.5..2.0;
    let numbers = cells.column_ids().iter().map(|id| fit.column_ids.find(id)).chain([None]);
    let known = numbers.clone().flatten().count();
    let column = |(number, now): (Option<usize>, &super::units::Unit)| {
        let j = number.unwrap_or(fit.column_ids().len());
        let then = fit.units.columns[j];
        match (then.scale / now.scale, (then.center - now.center) / now.scale) {
            _ if now.scale == 0.0 => (j, 0.0, 0.0),
            (factor, shift)
                if number.is_some() && RESCALED.contains(&factor) && shift.abs() < 1.0 =>
            {
                (j, factor, shift)
            }
            _ => (j, 1.0, 0.0),
        }
    };
    (fit.units.standardized == units.standardized && 2 * known > cells.column_ids().len()).then(
        || Earlier {
            model: &fit.model,
            heads: fit.heads.view(),
            rows: cells.row_ids().iter().map(|id| fit.row_ids.find(id)).collect(),
            columns: numbers.zip(&units.columns).map(column).collect(),
        },
    )
}

//! The online learners by name, and one pass of a learner over stored rows.

use std::time::Instant;

use ndarray::ArrayViewMut1;
use subspaces::online::{
    self, BuiltinLearner, Covariance, ExactHrd, Fantope, Fixed, FrequentDirections, Hrd,
    IncrementalSvd, SketchLearner, SketchedFantope, Standardized,
};
use subspaces::prelude::*;

use super::cli::{self, Common, Result, remark, say};
use super::plot::{Axis, Panel, Series};
use super::{methods, progress};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Method {
    Fixed,
    Leader,
    Hrd,
    ExactHrd,
    IncrementalSvd,
    FrequentDirections,
    Fantope,
    SketchedFantope,
    Portfolio,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub rank: usize,
    pub common: Common,
    pub standardize: bool,
}

pub struct Played {
    pub losses: Vec<f64>,
    pub bound: Option<online::RegretBound>,
    pub seconds: f64,
}

impl Played {
    pub fn loss(&self) -> f64 {
        self.losses.iter().sum()
    }
}

impl Method {
    fn learner(
        self,
        dimension: usize,
        settings: Settings,
    ) -> subspaces::Result<Box<dyn OnlineLearner>> {
        let (rank, seed, budget) = (settings.rank, settings.common.seed, settings.common.budget());
        let builtin: BuiltinLearner = match self {
            Self::Fixed => Fixed::paper_baseline(dimension, rank, &mut cli::rng(seed))?.into(),
            Self::Leader => {
                let sketch = Covariance::builder(dimension).center(false).budget(budget);
                SketchLearner::new(sketch.build()?, rank)?.into()
            }
            Self::Hrd => Hrd::builder(dimension, rank).seed(seed).budget(budget).build()?.into(),
            Self::ExactHrd => ExactHrd::new(dimension, rank)?.into(),
            Self::IncrementalSvd => {
                let sketch = IncrementalSvd::builder(dimension, rank).center(false).budget(budget);
                SketchLearner::new(sketch.build()?, rank)?.into()
            }
            Self::FrequentDirections => {
                let sketch =
                    FrequentDirections::builder(dimension, rank).center(false).budget(budget);
                SketchLearner::new(sketch.build()?, rank)?.into()
            }
            Self::Fantope => Fantope::builder(dimension, rank).budget(budget).build()?.into(),
            Self::SketchedFantope => {
                SketchedFantope::builder(dimension, rank).budget(budget).build()?.into()
            }
            Self::Portfolio => {
                let portfolio = Portfolio::builder(dimension, rank).budget(budget).build()?;
                if !matches!(portfolio.guarantor(), Some(BuiltinLearner::Fantope(_))) {
                    remark(format!(
                        "portfolio: {dimension} columns are past the budget of `fantope`, so it has the weaker guarantee of `sketched-fantope`; see --budget"
                    ));
                }
                return Ok(Box::new(portfolio));
            }
        };
        Ok(Box::new(builtin))
    }

    /// `locate` says where a row came from, should the learner refuse it.
    pub fn play(
        self,
        rows: Batch<'_>,
        settings: Settings,
        locate: impl Fn(usize) -> String,
    ) -> Result<Played> {
        let bar = progress::bar(&methods::name(&self), Some(rows.len()));
        let start = Instant::now();
        let mut learner = self.learner(rows.dimension(), settings)?;
        if settings.standardize {
            learner = Box::new(Standardized::new(learner));
        }
        let mut losses = Vec::with_capacity(rows.len());
        for (i, row) in rows.rows().enumerate() {
            losses.push(learner.observe(row).map_err(|error| format!("{}: {error}", locate(i)))?);
            bar.inc(1);
        }
        Ok(Played { losses, bound: learner.regret_bound(), seconds: start.elapsed().as_secs_f64() })
    }
}

/// The best fixed subspace's loss in each round, unless gaps or the size rule it out.
pub fn best_fixed_losses(rows: Batch<'_>, rank: usize) -> Option<Vec<f64>> {
    let losses = || {
        let best = online::best_fixed_subspace(rows, rank)?;
        rows.rows().map(|row| best.loss(row)).collect::<subspaces::Result<_>>()
    };
    rows.is_complete()
        .then(losses)?
        .inspect_err(|error| say(format!("no best fixed loss: {error}")))
        .ok()
}

/// Scales a row to length 1 over the entries that it has. A zero row stays.
pub fn make_unit(mut row: ArrayViewMut1<'_, f64>) {
    let filled = row.iter().filter(|value| !value.is_nan());
    let length = filled.fold(0.0, |length: f64, &value| length.hypot(value));
    if length > 0.0 {
        row /= length;
    }
}

/// The running totals of the losses, thinned to what a plot can show.
pub fn panel(title: String, results: &[(String, Played)], best: Option<&Vec<f64>>) -> Panel {
    let totals = |(name, losses): (&str, &Vec<f64>)| {
        let (stride, mut total) = (losses.len().div_ceil(300).max(1), 0.0);
        let points = losses.chunks(stride).enumerate().map(|(i, part)| {
            total += part.iter().sum::<f64>();
            [(i * stride + part.len()) as f64, total]
        });
        Series::new(name, [[0.0; 2]].into_iter().chain(points))
    };
    let all = results.iter().map(|(name, played)| (&name[..], &played.losses));
    let series = all.chain(best.map(|losses| ("best fixed", losses))).map(totals).collect();
    let [x, y] =
        ["round", "cumulative loss"].map(|label| Axis { covers: vec![0.0], ..label.into() });
    Panel { title, x, y, series, ..Panel::default() }
}

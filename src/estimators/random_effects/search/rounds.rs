//! The one loop that fits every variance: a sweep and a climb, in turn.

use super::climb::Climber;
use super::pace::Pace;
use super::start::{Origin, reshape};
use super::sweep::Swept;
use super::training::Training;
use super::tuning::*;
use crate::control::{Progress, Termination};
use crate::error::Result;
use crate::estimators::random_effects::evidence::compressed::Compressed;
use crate::estimators::random_effects::evidence::sample::Sample;
use crate::estimators::random_effects::own::parameters::{Parameters, Shape, Spread};
use crate::estimators::random_effects::own::sites::Stride;

/// The rows as they now are, ready for a search.
pub struct Stage<'a> {
    pub compressed: Compressed<'a>,
    pub origin: Origin,
    /// With the noise's unit set.
    pub shape: Shape,
}

fn compress<'a>(training: &Training<'a>, shape: Shape, is_long: bool) -> Result<Compressed<'a>> {
    let is_dear = is_long || training.design.scaling.dimension() > DENSE_WIDTH;
    training.compress(shape.spread == Spread::Isotropic && is_dear)
}

impl<'a> Stage<'a> {
    /// `is_long` says that many climbs will follow, which pays for rotating the rows.
    pub fn new(training: &Training<'a>, shape: Shape, is_long: bool) -> Result<Self> {
        let compressed = compress(training, shape, is_long)?;
        let known_noise = training.family.discrete().map(|_| 1.0);
        let origin = Origin::of(&Sample::all(&compressed)?, known_noise, shape.penalty)?;
        Ok(Self { shape: Shape { noise_unit: origin.noise_unit, ..shape }, compressed, origin })
    }

    /// Where a search sets out from.
    pub fn start<'b>(&'b self, training: &'b Training<'_>) -> &'b Parameters {
        if training.is_started { &training.parameters } else { &self.origin.start }
    }

    /// Whether one regression fits every row.
    pub fn is_exact(&self) -> bool {
        self.origin.pooled.noise <= self.shape.noise_floor()
    }
}

/// How far rounds go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Near enough to choose by, while wild rows and the tasks' scales are still found anew.
    Adapting,
    /// As near, with those held, so that objectives can be compared.
    Rough,
    Exact,
}

pub struct Outcome {
    pub objective: f64,
    /// The negative log-likelihood.
    pub loss: f64,
    pub iterations: usize,
    pub termination: Termination,
}

/// The simplest model that lets tasks differ. It is cheap, and enough to judge columns and rows by.
pub fn pilot(shape: Shape) -> Shape {
    Shape { rank: 0, spread: Spread::Isotropic, ..shape }
}

/// Whether the last of these objectives have only gone up and down, within the band of rough rounds and to no
/// new depth. With a long tail, sites and climbs can chase each other so for ever.
fn only_circles(objectives: &[f64], tolerance: f64) -> bool {
    objectives.last_chunk::<CIRCLING_ROUNDS>().is_some_and(|last| {
        let ends = |part: &[f64]| {
            part.iter()
                .fold([f64::MAX, f64::MIN], |[low, high], &own| [own.min(low), own.max(high)])
        };
        let (before, after) = last.split_at(CIRCLING_ROUNDS / 2);
        let ([low, high], [new_low, new_high]) = (ends(before), ends(after));
        high - low <= ROUGH_ROUNDS_FACTOR * tolerance
            && low - tolerance <= new_low
            && new_high <= high + tolerance
    })
}

impl<'a> Training<'a> {
    /// Takes these parameters. With the first ones, each grouping gets a good part of their variance.
    pub fn take(&mut self, parameters: Parameters) {
        const SHARE: f64 = 0.25;
        self.parameters = parameters;
        if !std::mem::replace(&mut self.is_started, true) {
            let variance =
                self.parameters.noise + self.parameters.variances().first().unwrap_or(&0.0);
            let groupings = self.levels.iter_mut().flat_map(|levels| &mut levels.groupings);
            groupings.for_each(|grouping| grouping.root *= (SHARE * variance).sqrt());
            self.rare.iter_mut().for_each(|rare| rare.1 = variance);
            self.refit_gaps();
        }
    }

    /// Fits this shape, from wherever the parameters are. Returns it with the noise's unit set.
    pub fn settle(
        &mut self,
        shape: Shape,
        effort: Effort,
        climber: &mut Climber<'_, '_>,
    ) -> Result<(Shape, Outcome)> {
        let stage = Stage::new(self, shape, false)?;
        let sample = Sample::all(&stage.compressed)?;
        let mut start = reshape(&sample, stage.start(self), stage.shape)?;
        if !self.is_started {
            start = climber.rough(&sample, stage.shape, start)?.parameters;
        }
        self.take(start);
        Ok((stage.shape, self.rounds(stage.shape, &mut Some(stage.compressed), effort, climber)?))
    }

    /// Sweeps and climbs in turn, until the objective stands still. `compressed` may have the rows as
    /// they are, and is left with those of the last climb.
    pub fn rounds(
        &mut self,
        shape: Shape,
        compressed: &mut Option<Compressed<'a>>,
        effort: Effort,
        climber: &mut Climber<'_, '_>,
    ) -> Result<Outcome> {
        let (mut last, mut change, mut iterations) = (f64::INFINITY, f64::INFINITY, 0);
        let (mut pace, mut is_cancelled, mut was_thorough) = (Pace::FIRST, false, false);
        let mut objectives = Vec::new();
        self.stride = Stride::WHOLE;
        let most_rounds = match effort {
            Effort::Exact => MOST_ROUNDS[2],
            Effort::Adapting if self.family.is_exact() && self.has_own_scales() => MOST_ROUNDS[0],
            _ => MOST_ROUNDS[1],
        };
        let most_rounds = most_rounds.min(climber.max_iterations).max(1);
        let [rows] = self.peers.totals([self.row_count() as f64])?;
        let looseness = match effort {
            Effort::Exact
                if self.is_careful
                    && self.family.is_exact()
                    && self.path.is_none()
                    && self.design.shared() > WIDE_BASES.0 =>
            {
                WIDE_BASES.1
            }
            Effort::Exact => 1.0,
            _ => ROUGH_ROUNDS_FACTOR,
        };
        let tolerance = (ROUND_TOLERANCE[0] + ROUND_TOLERANCE[1] * rows) * looseness;
        for round in 0.. {
            let _ = climber.control.report(Progress::new("rounds", round, most_rounds));
            let Swept { objective, loss, allowance, rise } =
                self.sweep(shape, effort == Effort::Adapting, compressed.as_ref())?;
            // Where sites move, the objective need not fall steadily, and one small change may be chance.
            let was_near = self.family.is_exact() || change <= 30.0 * tolerance;
            (change, last) = ((objective - last).abs() / pace.part, objective);
            let has_settled = was_near
                && was_thorough
                && change <= tolerance
                && rise <= LAST_RISE * looseness.sqrt();
            objectives.push(objective);
            let circles = effort == Effort::Exact && only_circles(&objectives, tolerance);
            let ending = match has_settled || circles {
                _ if is_cancelled || climber.control.is_cancelled() => Some(Termination::Cancelled),
                true => Some(Termination::Converged),
                false => (round == most_rounds).then_some(Termination::IterationLimit),
            };
            if let Some(termination) = ending {
                return Ok(Outcome { objective, loss, iterations, termination });
            }
            let mut rows = match compressed.take().filter(|_| self.has_fixed_rows()) {
                Some(rows) => rows,
                None => compress(self, shape, false)?,
            };
            (rows.allowance, rows.ridge) = (allowance, self.ridge());
            // While the rows still move, a climb need not go to the top.
            let enough = match self.has_fixed_rows() {
                true => tolerance / 100.0,
                false => (change / 300.0).clamp(tolerance / 10.0, tolerance.max(1.0)),
            };
            was_thorough = effort != Effort::Exact || enough <= tolerance;
            let steps = STEPS_IN_A_ROUND[usize::from(self.family.is_exact())];
            let top = climber.climb(
                &Sample::all(&rows)?,
                shape,
                self.parameters.clone(),
                enough,
                steps,
            )?;
            (iterations, is_cancelled) =
                (iterations + top.iterations, top.termination == Termination::Cancelled);
            let (next, has_swung) = pace.next(&self.parameters, &top.parameters);
            self.parameters = if self.has_fixed_rows() { top.parameters } else { next };
            if has_swung {
                self.stride.shorten();
            }
            rows.allowance = None;
            *compressed = Some(rows);
        }
        unreachable!("the last round returns")
    }
}

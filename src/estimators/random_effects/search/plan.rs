//! What a fit is to do, from its settings and a first look at the rows.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use ndarray::Array1;

use super::order;
use super::selection::Open;
use super::training::{Member, Training};
use super::tuning::*;
use crate::data::{Schema, Tasks};
use crate::error::{Error, Result};
use crate::estimators::random_effects::design::Design;
use crate::estimators::random_effects::design::remainders::Nearness;
use crate::estimators::random_effects::design::scale::{Scale, Transform};
use crate::estimators::random_effects::design::scaling::{Scaling, steady_columns};
use crate::estimators::random_effects::evidence::compressed::Axes;
use crate::estimators::random_effects::family::{self, Response};
use crate::estimators::random_effects::own::parameters::{
    Calibration, Parameters, Penalty, Shape, Spread,
};
use crate::estimators::random_effects::own::sites::Stride;
use crate::estimators::random_effects::settings::RandomEffects;
use crate::shards::Peers;

#[derive(Clone)]
pub struct Plan<'a> {
    pub settings: &'a RandomEffects,
    pub tasks: &'a Tasks,
    pub peers: Peers<'a>,
    /// How many tasks and rows all workers have.
    pub counts: [usize; 2],
    pub members: Arc<[Member]>,
    pub family: Response,
    /// How the features enter, and the axes that steer a wide search.
    pub scaling: Scaling,
    pub axes: Option<Arc<Axes>>,
    /// The scales to try, none for a discrete family.
    pub scales: Vec<Option<Transform>>,
    pub shape: Shape,
    pub open: Open,
    /// With a path, how far ahead its forecasts are judged.
    pub ahead: Option<f64>,
    /// The columns that never vary within a task, and those that vary within too few to show how tasks
    /// differ in them.
    pub task_level: Vec<usize>,
    pub rare: Vec<usize>,
}

/// Whether the budget has room for matrices of d x d.
pub fn admit_dense(settings: &RandomEffects, d: usize) -> Result<()> {
    // The information, the scores and two whiteners live beside an eigendecomposition.
    settings.budget.admit(
        &[12, d + 2, d + 2],
        "raise the budget, or use `Landscape`, which forms no d x d matrix",
    )
}

/// A wide search on one machine can be steered by axes, with no d x d matrix.
fn check_budget(settings: &RandomEffects, tasks: &Tasks, peers: Peers<'_>) -> Result<()> {
    let (budget, d) = (settings.budget, tasks.dimension());
    let dense = admit_dense(settings, d);
    if d <= DENSE_WIDTH || peers.exist() || dense.is_ok() {
        return dense;
    }
    let longest = tasks.iter().map(|task| task.rows()).max().unwrap_or(0);
    budget.admit_square(longest.min(d + 2), "raise the budget, or split the longest task")?;
    // The axes while they are found, and the eight lanes of a point, of its gradient and of its history.
    let copies = 3 * AXES + 40 * (settings.rank.unwrap_or(0) + 2);
    budget.admit(&[copies, d], "raise the budget, or use `Landscape`")
}

/// Refuses features that mean one thing here and another elsewhere, as they may when each worker
/// learns a schema from its own rows alone.
fn check_workers(tasks: &Tasks, peers: Peers<'_>) -> Result<()> {
    let own = f64::from(tasks.schema().map_or(0, Schema::digest) ^ tasks.dimension() as u32);
    let [workers, sum] = peers.totals([1.0, own])?;
    if sum == workers * own {
        return Ok(());
    }
    Err(Error::Mismatch {
        what: "the workers' features differ in number, names, levels or fill values",
        alternative: "merge the workers' `Schema`s, and use `Tasks::with_schema`",
    })
}

fn scales(
    settings: &RandomEffects,
    tasks: &Tasks,
    peers: Peers<'_>,
) -> Result<Vec<Option<Transform>>> {
    let asked = settings.scale.or(settings.chooses_terms(tasks).then_some(Scale::Auto));
    let plain = asked.map_or(Ok(None), |_| Transform::of_non_negative(tasks, peers))?;
    let on = |plain: Transform, scale| Some(Transform { scale, ..plain });
    match (asked, plain) {
        (Some(Scale::Auto), Some(plain)) => {
            Ok([Scale::Plain, Scale::Root, Scale::Log].map(|scale| on(plain, scale)).into())
        }
        (Some(Scale::Plain), Some(_)) if settings.is_textbook() => Ok(vec![Some(Transform::NONE)]),
        (Some(scale), Some(plain)) => Ok(vec![on(plain, scale)]),
        (Some(Scale::Root | Scale::Log), None) => Err(Error::Conflict {
            what: "a root or a logarithm needs targets that are never negative, and not all 0",
            alternative: "use the plain scale",
        }),
        _ => Ok(vec![Some(Transform::NONE)]),
    }
}

impl<'a> Plan<'a> {
    pub fn new(settings: &'a RandomEffects, tasks: &'a Tasks, peers: Peers<'a>) -> Result<Self> {
        settings.check(tasks)?;
        check_budget(settings, tasks, peers)?;
        if peers.exist() {
            check_workers(tasks, peers)?;
        }
        let family = family::start(settings.family, tasks, settings.intercept, peers)?;
        let counts = peers.totals([tasks.len() as f64, tasks.rows() as f64])?;
        let mut scaling = Scaling::of_features(tasks, settings.intercept, peers)?;
        let (offset, d) = (scaling.offset(), tasks.dimension());
        for (j, is_shared) in settings.shared_features(tasks)?.into_iter().enumerate() {
            scaling.varies[offset + j] *= f64::from(!is_shared);
            scaling.has_mean[offset + j] *= f64::from(settings.mean || is_shared);
        }
        let few = FEW_TASKS.0.min((counts[0] * FEW_TASKS.1) as usize);
        let (task_level, rare) = match settings.is_textbook() {
            true => Default::default(),
            false => steady_columns(tasks, &scaling, few, peers)?,
        };
        // The means alone could nearly fit the rows or the tasks, or L would be mostly noise.
        let crowds =
            |columns: usize, count: f64| columns >= CROWDED.0 && count < CROWDED.1 * columns as f64;
        let is_shrunk =
            (settings.holds_out() && d >= CROWDED.0 && counts[1] < CROWDED_SQUARE * (d * d) as f64)
                || (!settings.is_textbook()
                    && (crowds(d, counts[1]) || crowds(task_level.len(), counts[0])));
        let is_steered =
            d > DENSE_WIDTH && !peers.exist() && (is_shrunk || admit_dense(settings, d).is_err());
        if !is_steered && (d <= DENSE_WIDTH || !is_shrunk) {
            let near = match settings.is_textbook() {
                true => Nearness { combination: NEAR_IF_FIXED, copy: 0.0 },
                false => Nearness { combination: NEAR_IF_FREE[0], copy: NEAR_IF_FREE[1] },
            };
            scaling = scaling.with_remainders(tasks, near, peers)?;
        }
        let (discrete, factor) =
            (family.discrete(), if is_shrunk { FIRST_PENALTY * d as f64 } else { 0.0 });
        if discrete.is_some()
            && settings.scale.is_some_and(|scale| matches!(scale, Scale::Root | Scale::Log))
        {
            return Err(Error::Conflict {
                what: "this family has a scale of its own",
                alternative: "leave the scale unset, or use the gaussian or the robust family",
            });
        }
        let mut plan = Self {
            scales: if discrete.is_some() { vec![None] } else { scales(settings, tasks, peers)? },
            shape: Shape {
                rank: settings.rank.unwrap_or(0),
                spread: settings.spread.unwrap_or(Spread::Isotropic),
                noise: discrete.map(|_| 1.0),
                noise_unit: 1.0,
                calibration: Calibration::NONE,
                penalty: Penalty {
                    mean: factor,
                    factor,
                    weak: discrete.map_or(0.0, |_| WEAK_PRIOR_SDS[1].powi(-2)),
                },
            },
            open: Open { rank: settings.rank.is_none(), spread: settings.spread.is_none() },
            counts: counts.map(|count| count as usize),
            members: Arc::new([]),
            axes: None,
            ahead: None,
            settings,
            tasks,
            peers,
            family,
            scaling,
            task_level,
            rare,
        };
        let ranks = match settings.holds_out() || settings.drifts(tasks) {
            true => order::ranks(
                tasks,
                &plan.scaling_on(plan.scales[0].map(|_| Transform::NONE))?,
                peers,
            )?,
            false => (0..tasks.len()).collect(),
        };
        let mut members: Vec<_> =
            (0..).zip(ranks).map(|(number, rank)| Member { number, rank, rows: None }).collect();
        members.sort_unstable_by_key(|member| member.rank);
        plan.members = members.into();
        if is_steered {
            plan.find_axes()?;
        }
        Ok(plan)
    }

    pub fn is_shrunk(&self) -> bool {
        self.shape.penalty.factor > 0.0
    }

    /// Finds the axes that steer a wide search, from rows spread evenly over the tasks.
    pub fn find_axes(&mut self) -> Result<()> {
        let (tasks, p) = (self.tasks, self.scaling.linear());
        let most =
            ROWS_FOR_AXES.min(self.settings.budget.bytes() / (4 * size_of::<f64>() * p)).max(1);
        let all = self.members.iter().flat_map(|member| tasks.range(member.number));
        let chosen: Vec<usize> = all.step_by(tasks.rows().div_ceil(most)).collect();
        let mut rows = vec![0.0; chosen.len() * p];
        chosen
            .iter()
            .zip(rows.chunks_exact_mut(p))
            .for_each(|(&i, out)| self.scaling.write(tasks.pooled().row(i), out));
        let rows = ndarray::Array2::from_shape_vec((chosen.len(), p), rows).expect("whole rows");
        self.axes = Some(Arc::new(Axes::of(rows, &self.scaling, AXES)?));
        Ok(())
    }

    /// The scaling, with the units of the targets on this scale.
    fn scaling_on(&self, transform: Option<Transform>) -> Result<Scaling> {
        let (scaling, center) =
            (self.scaling.clone(), self.family.discrete().map_or(0.0, |family| family.center()));
        match transform {
            None => Ok(Scaling { y_center: center, ..scaling }),
            Some(transform) => scaling.with_targets(
                (self.tasks, &transform),
                self.family.has_heavy_tails(),
                self.peers,
            ),
        }
    }

    /// A standard feature's values in this worker's rows, in order and without its gaps.
    pub fn sorted(&self, column: usize) -> Vec<f64> {
        let (all, scaling) = (self.tasks.pooled(), &self.scaling);
        let (roles, x) = (all.batch().roles, all.x());
        let seen = x
            .column(column)
            .into_iter()
            .enumerate()
            .filter(|(i, _)| !roles.gaps(*i).contains(&column));
        let mut values: Vec<f64> =
            seen.map(|(_, x)| (x - scaling.x_center[column]) * scaling.x_factor[column]).collect();
        values.sort_unstable_by(f64::total_cmp);
        values
    }

    /// The columns that are numbers and enter as they are.
    pub fn numbers(&self) -> Vec<usize> {
        let indicators: HashSet<usize> =
            self.tasks.schema().into_iter().flat_map(Schema::indicators).collect();
        (0..self.tasks.dimension())
            .filter(|j| self.scaling.is_plain(*j) && !indicators.contains(j))
            .collect()
    }

    /// For each standard feature, the standard deviation that its quartiles suggest, or else 1.
    fn bulks(&self) -> Result<Array1<f64>> {
        /// The quartiles of a normal distribution lie this far apart.
        const NORMAL: f64 = 1.349;
        let mut bulks = Array1::ones(self.tasks.dimension());
        for j in self.numbers() {
            let quartiles = self.peers.quantiles(&self.sorted(j), &[0.25, 0.75])?;
            bulks[j] = Some((quartiles[1] - quartiles[0]) / NORMAL)
                .filter(|&sd| sd > 0.0)
                .map_or(1.0, |sd| sd.clamp(1e-4, 1.0));
        }
        Ok(bulks)
    }

    /// The standard features of each category that has a level of very few rows.
    fn rare_categories(&self) -> Vec<(Range<usize>, f64)> {
        let Some(schema) = self.tasks.schema().filter(|_| !self.settings.is_textbook()) else {
            return Vec::new();
        };
        let (shares, offset, rows) =
            (schema.shares(), self.scaling.offset(), self.counts[1] as f64);
        let is_rare = |features: &Range<usize>| {
            let has_means = features.clone().all(|j| self.scaling.has_mean[offset + j] > 0.0);
            has_means
                && offset > 0
                && shares[features.clone()].iter().any(|share| share * rows < RARE_LEVEL)
        };
        let categories = schema.spans().filter(|span| span.is_category).map(|span| span.features);
        categories.filter(is_rare).map(|of| (offset + of.start..offset + of.end, 1.0)).collect()
    }

    /// The columns that some row lacks, by their standard features.
    fn gaps(&self) -> Result<HashMap<usize, f64>> {
        let mut lacked = vec![0.0; self.tasks.dimension()];
        self.tasks
            .pooled()
            .batch()
            .roles
            .gaps
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|&j| lacked[j] = 1.0);
        self.peers.sum(&mut [&mut lacked])?;
        Ok((0..lacked.len())
            .filter(|&j| lacked[j] > 0.0)
            .map(|j| (self.scaling.offset() + j, 0.0))
            .collect())
    }

    /// Straight lines on this scale, for these tasks.
    pub fn training(
        &self,
        transform: Option<Transform>,
        members: Arc<[Member]>,
    ) -> Result<Training<'a>> {
        let (settings, scaling) = (self.settings, self.scaling_on(transform)?);
        let groupings =
            if settings.factor { self.tasks.pooled().batch().roles.groupings() } else { 0 };
        let mut training = Training {
            tasks: self.tasks,
            peers: self.peers,
            members: Arc::new([]),
            states: Vec::new(),
            parameters: Parameters::fixed(Array1::zeros(scaling.coefficients()), 1.0),
            is_started: false,
            design: Design {
                groupings,
                schema: self.tasks.schema().cloned(),
                ..Design::linear(scaling, transform)
            },
            axes: self.axes.clone(),
            family: self.family.clone(),
            path: None,
            coefficients: Array1::zeros(0),
            variances: Vec::new(),
            bends: Vec::new(),
            rare: self.rare_categories(),
            bulks: self.family.discrete().map(|_| self.bulks()).transpose()?,
            levels: None,
            gaps: self.gaps()?,
            stride: Stride::WHOLE,
            // Shrunk means have a prior, whose width and effect on the noise held-out tasks settle.
            is_restricted: settings.reml.unwrap_or(!settings.is_textbook())
                && !self.is_shrunk()
                && self.axes.is_none(),
            is_careful: !settings.is_textbook(),
            is_guarded: settings.guard,
            is_uneven: false,
        };
        training.set_members(members)?;
        training.set_groupings(self.groupings(groupings)?).map(|()| training)
    }
}

//! One task's posterior: a mixture over its kinds and noise variances.
//!
//! A task with a path takes a later row at a cost that does not grow. Only its *head* has sites that
//! are settled together, and each row after that gets its site from those before it. The head is renewed
//! whenever the task has grown by an eighth, so the posterior depends on the rows alone and not on how
//! they came.

use std::sync::Arc;

use ndarray::{Array1, Array2, s};

use super::history::History;
use super::lane::{self, Component, Lane};
use super::population::{Population, TOO_FAR};
use super::touched::{Touched, Whole};
use crate::error::{Error, Result, ensure};
use crate::estimators::random_effects::own::block::Block;
use crate::estimators::random_effects::own::filter::Filter;
use crate::estimators::random_effects::own::kinds::Kind;
use crate::estimators::random_effects::own::parameters::Parameters;
use crate::estimators::random_effects::own::sites::{Rules, Settled, Standing, Stride, doubt};
use crate::estimators::random_effects::own::spectral::Conditional;
use crate::estimators::random_effects::rows::{Marginal, Mark, Site, TaskRows, with_targets};
use crate::linalg::kernels::flat;

#[derive(Clone)]
pub struct Belief {
    pub components: Vec<Component>,
    pub touched: Arc<Touched>,
    /// The posterior mean in the user's units, the intercept first if there is one.
    pub coefficients: Array1<f64>,
    running: Option<Running>,
}

/// What a task with a path needs to take later rows.
#[derive(Clone)]
struct Running {
    lanes: Vec<Lane>,
    /// The likeliest posterior of the head with its noise, and that kind's filter through all rows.
    judge: (Conditional, f64),
    filter: Filter,
    /// How far the last row was from its forecast, if it was wild.
    surprise: f64,
    /// See [`Rules::least_spread`].
    least_spread: f64,
    rows: usize,
    /// Those at the last time.
    latest: TaskRows,
}

/// A task's kept rows as they were taken in.
pub struct Taken {
    /// Their numbers, in that order.
    pub order: Vec<usize>,
    pub whole: Whole,
    pub standings: Vec<Standing>,
    pub sites: Vec<Site>,
}

/// How many of a path's rows are its head.
fn head_of(rows: usize) -> usize {
    const ALL_UP_TO: usize = 64;
    if rows <= ALL_UP_TO { rows } else { rows >> (rows.ilog2() - 3) << (rows.ilog2() - 3) }
}

pub fn rules(population: &Population) -> Rules<'_> {
    let (family, is_in_order) = (&*population.family, population.path.is_some());
    let doubts =
        population.is_careful && !family.has_heavy_tails() && (is_in_order || !family.is_exact());
    Rules {
        family,
        noise: population.parameters.noise,
        scale: 1.0,
        stride: Stride::WHOLE,
        doubts,
        is_in_order,
    }
}

fn weigh(population: &Population, lanes: &[Lane]) -> Result<Vec<Component>> {
    let (noises, shares) = population.noises();
    let found = lane::weigh(lanes, (noises, shares), population.kinds.negligible)?;
    if found.is_empty() { Err(Error::Numerical { what: TOO_FAR }) } else { Ok(found) }
}

impl Running {
    /// Gives each of some later rows its site, and takes them in.
    fn absorb(
        &mut self,
        population: &Population,
        rows: &Array2<f64>,
        marks: &[Mark],
    ) -> Vec<(Standing, Site)> {
        /// A site that depends on its last value settles in this many steps.
        const STEPS: usize = 4;
        let ((conditional, noise), rules) = (&self.judge, rules(population));
        let rules = Rules { scale: noise / rules.noise, ..rules };
        let (mut found, mut scores) = (Vec::new(), vec![0.0; rules.family.scores()]);
        for (i, mark) in marks.iter().enumerate() {
            let (row, clock) = (
                rows.slice(s![i..=i, ..]).to_owned(),
                self.filter.path().clock([mark.time].into_iter()),
            );
            let mut left = row.clone();
            let ahead = self
                .filter
                .clone()
                .absorb(&clock, &[0.0], &mut left)
                .variances_ahead()
                .sum::<f64>();
            let (level, z) = flat(&left).split_last().expect("a row has a target");
            let own = conditional.estimate(&conditional.project(z), *noise);
            let variance = own.from_prior + own.from_noise + ahead * noise + mark.apart.variance;
            let cavity = Marginal { mean: own.mean - level + mark.apart.mean, variance };
            let (mut standing, (far, spread)) =
                (Standing::first(rules.family, mark), rules.surprise(mark, cavity));
            let wild = if rules.doubts { doubt(far, spread.max(self.least_spread)) } else { 0.0 };
            // A second row as far out on the same side shows a shift, and not a spike.
            standing.doubt = if far * self.surprise > 0.0 { 0.0 } else { wild };
            self.surprise = if wild > 0.0 { far } else { 0.0 };
            let cavity = Marginal { variance: variance + standing.doubt, ..cavity };
            (0..STEPS).for_each(|_| {
                standing.site =
                    rules.family.refit(mark, standing.site, cavity, *noise, &mut scores).0
            });
            let site = standing.outer(mark, *noise, 1.0);
            self.filter.absorb(&clock, &[site.weight], &mut with_targets(row, &[site]));
            found.push((standing, site));
        }
        let (clock, sites) = (
            self.filter.path().clock(marks.iter().map(|mark| mark.time)),
            Vec::from_iter(found.iter().map(|of| of.1)),
        );
        self.lanes.iter_mut().for_each(|lane| lane.absorb(rows, &sites, Some(&clock)));
        self.rows += marks.len();
        found
    }

    /// Remembers the last of these rows, which are in order.
    fn note(&mut self, rows: &TaskRows) {
        let is_last = |rows: &TaskRows| {
            Vec::from_iter((0..rows.len()).filter(|&i| rows.marks[i].time == self.filter.time))
        };
        self.latest = self.latest.select(&is_last(&self.latest));
        self.latest.append(&rows.select(&is_last(rows)));
    }
}

impl Belief {
    pub fn new(population: &Population, history: &History) -> Result<(Self, Taken)> {
        let (touched, kept, rules) =
            (Touched::new(population, history)?, &history.kept, rules(population));
        let order = match population.path {
            Some(_) if population.is_careful => kept.without_copies(kept.time_order()),
            Some(_) => kept.time_order(),
            None => (0..kept.len()).collect(),
        };
        let ordered = kept.select(&order);
        let whole = touched.whole(population, &history.told, &ordered);
        let head = if population.path.is_some() { head_of(order.len()) } else { order.len() };
        let (rows, marks) = (whole.rows.slice(s![..head, ..]).to_owned(), &whole.marks[..head]);
        let (mut settled, empty) =
            (Settled::first(rules.family, marks), Self::lanes(population, history, &touched));
        let has_scale = population.noises().0.len() > 1;
        let settle = |settled: &mut Settled, lane: &Lane| {
            if !rules.family.is_exact() || rules.doubts {
                settled.settle(
                    (&rows, marks),
                    (&lane.prior, lane.filter.as_ref().map(Filter::path)),
                    rules,
                    has_scale,
                );
            }
        };
        let clock =
            population.path.as_ref().map(|path| path.clock(marks.iter().map(|mark| mark.time)));
        let filled = |mut lane: Lane, settled: &Settled| {
            lane.absorb(&rows, &settled.sites(marks, rules.noise), clock.as_ref());
            Lane { log_weight: lane.log_weight + settled.correction, ..lane }
        };
        let mut lanes: Vec<Lane> = Vec::new();
        for (k, lane) in empty.iter().enumerate() {
            // Plain rows without a path are the same under every kind.
            if k > 0
                && population.path.is_none()
                && rules.family.is_exact()
                && empty[0].log_weight.is_finite()
            {
                let log_weight = lane.log_weight + (lanes[0].log_weight - empty[0].log_weight);
                lanes.push(Lane {
                    prior: lane.prior.clone(),
                    log_weight,
                    block: lanes[0].block.clone(),
                    filter: None,
                });
                continue;
            }
            // Settling under each of a path's many kinds would be slow. The likeliest is enough.
            if k == 0 || population.path.is_none() {
                settle(&mut settled, lane);
            }
            lanes.push(filled(lane.clone(), &settled));
        }
        let (mut components, mut running) = (weigh(population, &lanes)?, None);
        let best = components[lane::likeliest(&components).0].lane;
        let has_sites =
            !rules.family.is_exact() || settled.standings.iter().any(|row| row.doubt > 0.0);
        if population.path.is_some() && best > 0 && has_sites {
            settle(&mut settled, &empty[best]);
            lanes = empty.into_iter().map(|lane| filled(lane, &settled)).collect();
            components = weigh(population, &lanes)?;
        }
        let (mut sites, mut standings) = (settled.sites(marks, rules.noise), settled.standings);
        let (best, noise) = lane::likeliest(&components);
        if let Some(filter) = components[best].filter.clone() {
            let (judge, latest) = (
                (components[best].conditional.clone(), noise),
                TaskRows::none(kept.features.ncols() - 1),
            );
            let running = running.insert(Running {
                lanes,
                judge,
                filter,
                surprise: 0.0,
                least_spread: rules.least_spread(marks),
                rows: head,
                latest,
            });
            if head < order.len() {
                let later = running.absorb(
                    population,
                    &whole.rows.slice(s![head.., ..]).to_owned(),
                    &whole.marks[head..],
                );
                later.into_iter().for_each(|(standing, site)| {
                    (_, _) = (standings.push(standing), sites.push(site))
                });
                components = weigh(population, &running.lanes)?;
            }
            running.note(&ordered);
        }
        Ok((
            Self::of(population, components, Arc::new(touched), running)?,
            Taken { order, whole, standings, sites },
        ))
    }

    /// One for each kind, with the task's compressed rows alone.
    fn lanes(population: &Population, history: &History, touched: &Touched) -> Vec<Lane> {
        let ((own, errors), known) = (touched.widths(), &history.block);
        let others = population.coefficients.iter().map(|&b| (b, 0.0));
        let others = others.chain((0..own + errors).map(|j| (0.0, f64::from(j < own))));
        let (dense, width) = (known.rows.ncols() - 1, known.rows.ncols() + own + errors);
        let entry = |(i, j)| match j {
            _ if j < dense => known.rows[(i, j)],
            _ => {
                if j + 1 == width {
                    known.rows[(i, dense)]
                } else {
                    0.0
                }
            }
        };
        let block = Block {
            rows: Array2::from_shape_fn((known.rows.nrows(), width), entry),
            count: known.count,
        };
        let lane = |(kind, prior): (Kind, Parameters)| Lane {
            prior: prior.extended(others.clone()),
            log_weight: kind.weight.ln(),
            block: block.clone(),
            filter: population
                .path
                .as_ref()
                .map(|path| Filter::new(path.stretched(kind.stretch), width)),
        };
        population.priors().into_iter().map(lane).collect()
    }

    fn of(
        population: &Population,
        components: Vec<Component>,
        touched: Arc<Touched>,
        running: Option<Running>,
    ) -> Result<Self> {
        let means = components
            .iter()
            .map(|each| each.conditional.weighted_mean(each.noises.iter().copied()));
        let mean = means.reduce(|sum, own| sum + own).expect("some kind is likely");
        let coefficients = population.scaling().mean_to_user(mean.view());
        ensure::finite("a coefficient overflowed; rescale the data", &coefficients)?;
        Ok(Self { components, touched, coefficients, running })
    }

    /// The posterior after more rows, if they only go on from the last.
    pub fn extended(
        &self,
        population: &Population,
        history: &History,
        rows: &TaskRows,
    ) -> Option<Result<Self>> {
        let running = self.running.as_ref()?;
        let (mut recent, rows) = (running.latest.clone(), rows.select(&rows.time_order()));
        recent.append(&rows);
        let goes_on = recent.time_order().is_sorted()
            && (1..recent.len()).all(|i| !recent.are_alike(i - 1, (&recent, i)))
            && head_of(running.rows + rows.len()) == head_of(running.rows)
            && self.touched.covers(population, &rows);
        goes_on.then(|| {
            let (mut running, whole) =
                (running.clone(), self.touched.whole(population, &history.told, &rows));
            running.absorb(population, &whole.rows, &whole.marks);
            running.note(&rows);
            Self::of(
                population,
                weigh(population, &running.lanes)?,
                self.touched.clone(),
                Some(running),
            )
        })
    }

    /// The likeliest component, and its likeliest noise.
    pub fn likeliest(&self) -> (&Conditional, f64) {
        let (best, noise) = lane::likeliest(&self.components);
        (&self.components[best].conditional, noise)
    }

    /// The entries of a whole row, but for its target.
    pub fn width(&self, population: &Population) -> usize {
        population.design.own()
            + population.design.shared()
            + self.touched.widths().0
            + self.touched.widths().1
    }

    pub fn bytes(&self) -> usize {
        let filter = |filter: &Option<Filter>| filter.as_ref().map_or(0, Filter::bytes);
        let own = self
            .components
            .iter()
            .map(|each| each.conditional.entries() * size_of::<f64>() + filter(&each.filter));
        let lanes = self.running.iter().flat_map(|running| &running.lanes);

        own.chain(lanes.map(|lane| lane.block.rows.len() * size_of::<f64>() + filter(&lane.filter)))
            .sum::<usize>()
            + self.touched.entries() * size_of::<f64>()
    }
}

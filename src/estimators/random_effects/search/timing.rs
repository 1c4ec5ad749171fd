//! Fitting a path's settings, which all tasks share.

use ndarray::{Array1, Array2, s};

use super::calendar::Calendar;
use super::climb::Climber;
use super::plan::Plan;
use super::rounds::Effort;
use super::training::Training;
use super::tuning::*;
use crate::error::Result;
use crate::estimators::random_effects::own::block::Block;
use crate::estimators::random_effects::own::filter::Filter;
use crate::estimators::random_effects::own::kinds::STRETCHES;
use crate::estimators::random_effects::own::parameters::{Parameters, Root};
use crate::estimators::random_effects::own::path::{
    Clock, LARGEST_VARIANCE, Part, Path, Season, Stretch,
};
use crate::estimators::random_effects::own::solve::log_sum;
use crate::estimators::random_effects::own::spectral::Conditional;
use crate::estimators::random_effects::rows::scale_rows;
use crate::linalg::{self, parallel};

/// One task's rows, as their loadings on standard normal coordinates and their residuals.
struct Series {
    rows: Array2<f64>,
    weights: Vec<f64>,
    clock: Clock,
    /// The mean square of the residuals, and what the task's own effects would give.
    spreads: Option<[f64; 2]>,
}

/// A series under one path.
struct Whitened {
    conditional: Conditional,
    log_weight: f64,
    spreads: Option<[f64; 2]>,
    /// Those of the rough and the smooth part.
    variances: [f64; 2],
}

impl Series {
    /// Of task k, for paths with the periods of this one.
    fn of(training: &Training<'_>, k: usize, path: &Path) -> Self {
        let (rows, parameters) = (training.rows(&[k]), &training.parameters);
        let clock = path.clock(rows.marks.iter().map(|mark| mark.time));
        let (own, sites) = training.own_rows(&[k], rows);
        let z = own.slice(s![.., ..-1]);
        let mut loadings = Root::of(parameters).loadings(z);
        if loadings.nrows() > sites.len() {
            loadings = linalg::triangular_factor(loadings.view());
        }
        let (residuals, count) =
            (&own.slice(s![.., -1]) - &z.dot(&parameters.mean), loadings.nrows());
        let entry = |(i, j)| if j < count { loadings[(j, i)] } else { residuals[i] };
        let weights = sites.iter().map(|site| site.weight).collect();
        let spreads = [residuals.pow2().sum(), loadings.pow2().sum()]
            .map(|sum| sum / sites.len().max(1) as f64);
        // A count or an answer does not pin a level, so there the prior's width matters to forecasts.
        let spreads = training.family.discrete().is_none().then_some(spreads);
        Self {
            rows: Array2::from_shape_fn((sites.len(), count + 1), entry),
            weights,
            clock,
            spreads,
        }
    }

    fn under(&self, path: Path) -> Result<Whitened> {
        let (mut rows, count) = (self.rows.clone(), self.rows.ncols() - 1);
        let variances = [path.rough.variance, path.smooth.variance];
        let gains = Filter::new(path, count + 1).absorb(&self.clock, &self.weights, &mut rows);
        scale_rows(&mut rows, gains.precisions().map(f64::sqrt));
        let prior = Parameters {
            spread: Array1::ones(count),
            ..Parameters::fixed(Array1::zeros(count), 1.0)
        };
        Ok(Whitened {
            conditional: Conditional::new(&Block::new(rows), &prior)?,
            log_weight: log_sum(gains.precisions()),
            spreads: self.spreads,
            variances,
        })
    }
}

impl Whitened {
    /// A young walk has not yet spread as far as it will. It is not charged for that, or it would lose to
    /// trends that it does not have.
    fn log_likelihood(&self, noise: f64) -> f64 {
        let [rough, smooth] = self.variances.map(|of| of * noise);
        let credit = self.spreads.map_or(0.0, |[seen, own]| {
            let cost = |level: f64| (level.ln() + seen / level) / 2.0;
            cost(rough + smooth + own + noise) - cost(rough.min(seen) + smooth + own + noise)
        });
        self.conditional.log_likelihood(noise) + self.log_weight / 2.0 + credit
    }

    /// Its own likeliest noise, from near this one.
    fn noise(&self, mut noise: f64) -> f64 {
        let least = 1e-12 * noise;
        for _ in 0..NOISE_STEPS {
            let [squares, freedom] = self.conditional.scatter(noise);
            noise = if freedom > 0.5 { (squares / freedom).max(least) } else { noise };
        }
        noise
    }
}

impl Training<'_> {
    /// The log-likelihood of the series under a path, at the likeliest noise for all, and that noise.
    fn judge(&self, series: &[Series], path: &Path) -> Result<(f64, f64)> {
        let under = |k: usize| series[k].under(path.stretched(self.states[k].stretch));
        let pieces = parallel::pieces_for(self.row_count() * 40 * path.states());
        let all =
            parallel::map(series.len(), pieces, under).into_iter().collect::<Result<Vec<_>>>()?;
        let mut noise = self.parameters.noise;
        for _ in 0..if self.family.discrete().is_none() && !self.has_own_scales() {
            NOISE_STEPS
        } else {
            0
        } {
            let scatters = all.iter().map(|task| task.conditional.scatter(noise));
            let [squares, freedom] =
                self.peers.totals(scatters.fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]))?;
            noise = (squares / freedom.max(0.5)).max(1e-12 * self.parameters.noise);
        }
        let mut noises = vec![noise; all.len()];
        if self.has_own_scales() {
            noises = self.lift_scales(
                all.iter()
                    .zip(&self.states)
                    .map(|(task, state)| task.noise(noise * state.scale))
                    .collect(),
            )?;
        }
        Ok((
            self.peers.totals([all
                .iter()
                .zip(noises)
                .map(|(task, noise)| task.log_likelihood(noise))
                .sum()])?[0],
            noise,
        ))
    }

    /// That of all rows.
    pub fn likelihood_under(&self, path: &Path) -> Result<f64> {
        Ok(self
            .judge(
                &Vec::from_iter((0..self.members.len()).map(|k| Series::of(self, k, path))),
                path,
            )?
            .0)
    }

    /// Gives each task its scale under the path, and with `kinds` its likeliest stretch.
    pub fn assign(&mut self, kinds: bool) -> Result<()> {
        let Some(path) = self.path.clone() else { return Ok(()) };
        let (noise, has_scales) = (self.parameters.noise, self.has_own_scales());
        if has_scales {
            self.measure_sizes()?;
        }
        let parts = if kinds && self.is_careful && self.is_guarded {
            2 + usize::from(!path.seasons.is_empty())
        } else {
            0
        };
        let best = |k: usize| -> Result<(Stretch, [f64; 2])> {
            let (series, state) = (Series::of(self, k, &path), &self.states[k]);
            let scored = |stretch: Stretch| -> Result<_> {
                let task = series.under(path.stretched(stretch))?;
                let own = if has_scales { task.noise(noise * state.scale) } else { noise };
                let unusual = stretch.iter().filter(|&&factor| factor != 1.0).count() as f64;
                let (score, [squares, freedom]) = (
                    task.log_likelihood(own) - STRETCH_MARGIN * unusual,
                    task.conditional.scatter(own),
                );
                Ok((score, (stretch, [squares / (noise * state.scale), freedom])))
            };
            // One part at a time, the seasons first.
            let mut best = scored(state.stretch)?;
            for part in (0..parts).rev() {
                let before = best.1.0;
                for factor in STRETCHES.into_iter().filter(|&factor| factor != before[part]) {
                    let other =
                        scored(std::array::from_fn(
                            |j| if j == part { factor } else { before[j] },
                        ))?;
                    best = if other.0 > best.0 { other } else { best };
                }
            }
            Ok(best.1)
        };
        let pieces = parallel::pieces_for(self.row_count() * 400 * path.states());
        let found = parallel::map(self.members.len(), pieces, best)
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        self.states.iter_mut().zip(&found).for_each(|(state, own)| state.stretch = own.0);
        if has_scales {
            self.parameters.noise *=
                self.set_scales(&Vec::from_iter(found.iter().map(|own| own.1)))?[0];
        }
        Ok(())
    }
}

/// The ways in which a pattern search changes a path, by a step in logarithms. Some follow the ridges
/// along which a part looks the same from close by.
fn changed(path: &Path, way: usize, step: f64) -> Option<Path> {
    let mut path = path.clone();
    let by = |part: &mut Part, [variance, memory]: [f64; 2]| {
        *part = Part {
            variance: part.variance * (variance * step).exp(),
            memory: part.memory * (memory * step).exp(),
        };
    };
    match way {
        0..3 => by(&mut path.smooth, [[1.0, 0.0], [0.0, 0.5], [1.5, 0.5]][way]),
        3 => by(&mut path.rough, [1.0, 0.0]),
        4 => path = path.stretched([step.exp(); 3]),
        _ => match (path.seasons.get_mut((way - 5) / 3)?, (way - 5) % 3) {
            (season, 2) => season.decay += step / 2.0,
            (season, way) => by(&mut season.part, [1.0, way as f64]),
        },
    }
    Some(path)
}

impl Calendar {
    fn allows(&self, path: &Path) -> bool {
        let is_sound = |part: &Part| {
            (part.variance == 0.0 || (1e-6..LARGEST_VARIANCE).contains(&part.variance))
                && (0.5..1e7).contains(&(part.memory / self.step))
        };
        let is_lasting = |of: &Season| {
            is_sound(&of.part) && of.part.memory >= of.period && (0.0..=4.0).contains(&of.decay)
        };
        let change = path.over(self.step);
        let steps = [change.mixed[0], path.rough.variance * (1.0 - change.decays[0].powi(2))];
        steps.iter().all(|&step| step <= LARGEST_STEP)
            && is_sound(&path.smooth)
            && is_sound(&path.rough)
            && path.seasons.iter().all(is_lasting)
    }

    /// Fits a path's settings from the best of these starts, and then all else under it.
    pub fn fit(
        &self,
        (plan, training): (&Plan<'_>, &mut Training<'_>),
        starts: Vec<Path>,
        climber: &mut Climber<'_, '_>,
    ) -> Result<f64> {
        training.path = Some(starts[0].clone());
        if training.has_own_scales() {
            training.measure_sizes()?;
        }
        let series: Vec<_> =
            (0..training.members.len()).map(|k| Series::of(training, k, &starts[0])).collect();
        let judged = |path: Path| Ok((training.judge(&series, &path)?, path));
        let starts = starts.into_iter().map(judged).collect::<Result<Vec<_>>>()?;
        let mut best =
            starts.into_iter().max_by(|a, b| a.0.0.total_cmp(&b.0.0)).expect("there is a start");
        let (ways, [rows]) =
            (2 * (5 + 3 * best.1.seasons.len()), plan.peers.totals([training.row_count() as f64])?);
        let tolerance = PATH_TOLERANCE[0] + PATH_TOLERANCE[1] * rows;
        for step in PATH_STEPS {
            let (mut k, mut failures) = (0, 0);
            while failures < ways && !climber.control.is_cancelled() {
                let next = changed(&best.1, k % ways / 2, if k % 2 == 0 { step } else { -step });
                let next = next
                    .filter(|next| self.allows(next) && *next != best.1)
                    .map(judged)
                    .transpose()?;
                match next.filter(|next| next.0.0 > best.0.0 + tolerance) {
                    Some(next) => (best, failures) = (next, 0),
                    None => (k, failures) = (k + 1, failures + 1),
                }
            }
        }
        let ((likelihood, noise), path) = best;
        (training.path, training.parameters.noise) = (Some(path), noise);
        training.assign(false)?;
        training.settle(plan.simple(), Effort::Adapting, climber).map(|_| likelihood)
    }

    /// Fits the settings again, once each task has its kind.
    pub fn refine(
        &self,
        plan: &Plan<'_>,
        training: &mut Training<'_>,
        climber: &mut Climber<'_, '_>,
    ) -> Result<()> {
        training.assign(true)?;
        let starts = Vec::from_iter(training.path.clone());
        self.fit((plan, training), starts, climber).map(drop)
    }
}

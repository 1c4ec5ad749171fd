//! The training rows, with the present state of every part of the model.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, s};

use crate::data::{LevelKey, Tasks};
use crate::error::Result;
use crate::estimators::random_effects::design::Design;
use crate::estimators::random_effects::design::basis::Basis;
use crate::estimators::random_effects::evidence::compressed::Axes;
use crate::estimators::random_effects::family::Response;
use crate::estimators::random_effects::own::parameters::Parameters;
use crate::estimators::random_effects::own::path::{Path, Stretch};
use crate::estimators::random_effects::own::sites::{Standing, Stride};
use crate::estimators::random_effects::shared::grouping::Grouping;
use crate::estimators::random_effects::shared::levels::Levels;
use crate::linalg::parallel;
use crate::shards::Peers;

/// A task that takes part.
#[derive(Clone)]
pub struct Member {
    /// Its number among this worker's tasks, and its [rank](super::order) among those of all.
    pub number: usize,
    pub rank: usize,
    /// Its rows that take part, in order, unless those are all as they stand.
    pub rows: Option<Vec<usize>>,
}

/// What is known of one task, beside its coefficients.
#[derive(Clone)]
pub struct State {
    /// There are none until they differ from the first.
    pub standings: Vec<Standing>,
    /// Its factors on the noise variance, and on its path's parts.
    pub scale: f64,
    pub stretch: Stretch,
    /// How large its rows are beside other tasks'; see [`Training::lift_scales`].
    pub size: f64,
    /// Whether most of its targets are one value. Its likeliest scale would be 0, so it gets none of its own.
    pub is_tied: bool,
    /// Its rows' w.
    pub shared: Arc<Array2<f64>>,
}

#[derive(Clone)]
pub struct Training<'a> {
    pub tasks: &'a Tasks,
    pub peers: Peers<'a>,
    pub members: Arc<[Member]>,
    pub states: Vec<State>,
    pub design: Design,
    pub axes: Option<Arc<Axes>>,
    pub family: Response,
    pub parameters: Parameters,
    /// Whether those have been fitted yet.
    pub is_started: bool,
    pub path: Option<Path>,
    /// The bases' coefficients, and each one's variance.
    pub coefficients: Array1<f64>,
    pub variances: Vec<f64>,
    /// The curves that were dropped, though tasks seem to bend in their own ways.
    pub bends: Vec<Arc<Basis>>,
    /// The categories in the mean that have a variance, for the sake of their rare levels.
    pub rare: Vec<(Range<usize>, f64)>,
    /// For a discrete family, the usual size of each coefficient's feature; see [`ridge`](Self::ridge).
    pub bulks: Option<Array1<f64>>,
    pub levels: Option<Levels>,
    /// What a row's predictor gains in variance for each column that it may lack.
    pub gaps: HashMap<usize, f64>,
    pub stride: Stride,
    pub is_restricted: bool,
    /// Whether wild rows count for less, and whether tasks may have noises of their own.
    pub is_careful: bool,
    pub is_guarded: bool,
    /// Whether their noises differ so much that even plain Gaussian rows are weighed by them.
    pub is_uneven: bool,
}

/// Whether more than half of the values are equal, by the vote of Boyer and Moore.
fn has_majority(values: &[f64]) -> bool {
    let vote = |(leader, lead): (f64, usize), &value: &f64| match lead {
        0 => (value, 1),
        _ => (leader, if value == leader { lead + 1 } else { lead - 1 }),
    };
    let (leader, _) = values.iter().fold((0.0, 0), vote);
    2 * values.iter().filter(|&&value| value == leader).count() > values.len()
}

impl<'a> Training<'a> {
    /// Starts anew on other tasks, with the same design and parameters.
    pub fn set_members(&mut self, members: Arc<[Member]>) -> Result<()> {
        let shared = Arc::new(Array2::zeros((0, 0)));
        let state = |member: &Member| {
            let is_tied = self.is_careful && has_majority(self.tasks.task(member.number).targets());
            State {
                standings: Vec::new(),
                scale: 1.0,
                stretch: [1.0; 3],
                size: 0.0,
                is_tied,
                shared: shared.clone(),
            }
        };
        (self.states, self.members) = (members.iter().map(state).collect(), members);
        self.find_shared_columns();
        let groupings = self.levels.take().map_or_else(Vec::new, |levels| levels.groupings);
        self.set_groupings(groupings)
    }

    /// One task in `stride`, each as it stands.
    pub fn thinned(&self, stride: usize) -> Result<Self> {
        let each = self.members.iter().cloned().zip(self.states.iter().cloned());
        let (members, states): (Vec<_>, _) =
            each.filter(|(member, _)| member.rank % stride == 0).unzip();
        let mut few = Self { members: members.into(), states, ..self.clone() };
        few.set_groupings(
            self.levels.as_ref().map_or_else(Vec::new, |levels| levels.groupings.clone()),
        )
        .map(|()| few)
    }

    pub fn set_groupings(&mut self, groupings: Vec<Grouping>) -> Result<()> {
        let levels = |keys: Vec<_>| {
            Levels::new(groupings.clone(), (&keys, self.design.groupings), self.peers)
        };
        self.levels = (!groupings.is_empty()).then(|| levels(self.keys())).transpose()?;
        Ok(())
    }

    /// Every task's [keys](crate::estimators::random_effects::rows::TaskRows::keys).
    pub fn keys(&self) -> Vec<Vec<LevelKey>> {
        let keys = |member: &Member| {
            let (task, count) = (self.tasks.task(member.number), self.design.groupings);
            let (roles, rows) = (task.batch().roles, member.rows.as_ref());
            let of_row =
                |i: usize| (0..count).map(move |g| roles.level(rows.map_or(i, |rows| rows[i]), g));
            (0..self.size(member)).flat_map(of_row).collect()
        };
        self.members.iter().map(keys).collect()
    }

    /// Bases that were here before keep their coefficients and variances.
    pub fn set_bases(&mut self, bases: Vec<Arc<Basis>>) {
        /// A new block's variance starts at this share of the noise's.
        const FIRST_VARIANCE: f64 = 0.1;
        let old: Vec<_> =
            self.design.bases.iter().zip(self.design.blocks()).zip(&self.variances).collect();
        let (mut coefficients, mut variances) = (Vec::new(), Vec::new());
        for basis in &bases {
            let before = old.iter().find(|((other, _), _)| Arc::ptr_eq(basis, other));
            variances.push(before.map_or(FIRST_VARIANCE * self.parameters.noise, |of| *of.1));
            match before {
                Some(((_, (_, columns)), _)) => {
                    coefficients.extend(self.coefficients.slice(s![columns.clone()]))
                }
                None => coefficients.extend(std::iter::repeat_n(0.0, basis.width())),
            }
        }
        (self.coefficients, self.variances, self.design.bases) =
            (coefficients.into(), variances, bases);
        self.find_shared_columns();
    }

    fn find_shared_columns(&mut self) {
        let width = self.design.shared();
        let batch = |tasks: Range<usize>| {
            let all = self.rows(&Vec::from_iter(tasks.clone().filter(|_| width > 0)));
            let (columns, mut end) = (self.design.shared_columns(&all), 0);
            let own = |k: usize| {
                let size = if width > 0 { self.size(&self.members[k]) } else { 0 };
                end += size;
                Arc::new(columns.slice(s![end - size..end, ..]).to_owned())
            };
            tasks.map(own).collect::<Vec<_>>()
        };
        let batches = self.batches(self.rows_together());
        let pieces = parallel::pieces_for(self.row_count() * width * width);
        let all = parallel::map(batches.len(), pieces, |b| batch(batches[b].clone()));
        self.states
            .iter_mut()
            .zip(all.into_iter().flatten())
            .for_each(|(state, own)| state.shared = own);
    }

    /// Short tasks are worked on together, since each call has a cost of its own. So many rows stay in cache.
    pub fn rows_together(&self) -> usize {
        const ENTRIES: usize = 1 << 14;
        (ENTRIES / (self.design.own() + self.design.shared() + 1)).clamp(1, 512)
    }

    /// Runs of tasks that have about this many rows.
    pub fn batches(&self, rows: usize) -> Vec<Range<usize>> {
        let (mut batches, mut held) = (Vec::<Range<usize>>::new(), rows);
        for (k, member) in self.members.iter().enumerate() {
            if held >= rows {
                (held, _) = (0, batches.push(k..k));
            }
            held += self.size(member);
            batches.last_mut().expect("there is one").end = k + 1;
        }
        batches
    }

    pub fn size(&self, member: &Member) -> usize {
        member.rows.as_ref().map_or_else(|| self.tasks.range(member.number).len(), Vec::len)
    }

    /// This worker's.
    pub fn row_count(&self) -> usize {
        self.members.iter().map(|member| self.size(member)).sum()
    }

    /// Whether the Gaussian rows stay as they are, whatever the parameters.
    pub fn has_fixed_rows(&self) -> bool {
        self.family.is_exact()
            && self.levels.is_none()
            && self.path.is_none()
            && self.design.bases.is_empty()
            && self.gaps.is_empty()
            && !self.is_uneven
    }

    /// Whether one climb is all that a fit takes.
    pub fn needs_no_rounds(&self) -> bool {
        self.has_fixed_rows() && !self.is_restricted && self.rare.is_empty()
    }

    pub fn has_own_scales(&self) -> bool {
        let is_refitted = !self.family.is_exact() || self.path.is_some() || self.is_uneven;
        self.is_careful && self.is_guarded && self.family.discrete().is_none() && is_refitted
    }

    /// The precision of each mean's prior. Where a feature separates yes from no, the likeliest slope
    /// is infinite, so a discrete family has a weak prior. It is on the effects of the features' bulk, which
    /// a long tail does not change, and it is as wide as those effects turn out to be, within bounds.
    pub fn ridge(&self) -> Array1<f64> {
        let (scaling, [least, most]) = (&self.design.scaling, super::tuning::WEAK_PRIOR_SDS);
        let mut ridge = Array1::zeros(scaling.coefficients());
        if let Some(bulks) = &self.bulks {
            let slopes = s![scaling.offset()..scaling.linear()];
            let effects = &self.parameters.mean.slice(slopes) * bulks;
            let variance = effects.pow2().mean().unwrap_or(0.0).clamp(least * least, most * most);
            ridge.fill(most.powi(-2));
            // The intercept is that of the columns' means, which a long tail draws far from their bulk.
            ridge.iter_mut().take(scaling.offset()).for_each(|own| {
                *own = (most * most + self.parameters.mean.slice(slopes).pow2().sum()).recip()
            });
            ridge.slice_mut(slopes).assign(&(bulks.pow2() / variance));
        }
        self.rare.iter().for_each(|(columns, variance)| {
            ridge.slice_mut(s![columns.clone()]).fill(variance.recip())
        });
        ridge
    }
}

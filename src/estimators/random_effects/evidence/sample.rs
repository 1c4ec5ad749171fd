//! The negative log-likelihood of some tasks and its gradient, without constants.

use std::ops::Range;

use ndarray::{Array1, Axis, s};

use super::allowance::Gradient;
use super::bundle::Bundle;
use super::compressed::Compressed;
use super::terms::{Point, Terms};
use crate::error::Result;
use crate::estimators::random_effects::own::parameters::{Parameters, Shape, Spread};
use crate::linalg::kernels::flat_mut;
use crate::linalg::packs::Pack;
use crate::linalg::parallel;

/// Some of the compressed tasks. Every sum over them includes the other workers'.
pub struct Sample<'a> {
    pub compressed: &'a Compressed<'a>,
    /// The bundles that hold any, with 1 in the lane of each and 0 in the others.
    pub bundles: Vec<(&'a Bundle, Pack)>,
    /// This worker's tasks.
    pub members: Vec<usize>,
    /// How many tasks and rows there are, and how many entries after compression.
    pub tasks: usize,
    pub rows: usize,
    pub entries: usize,
    /// The rows that the bundles hold, padding included.
    held: f64,
}

impl<'a> Sample<'a> {
    pub fn all(compressed: &'a Compressed<'a>) -> Result<Self> {
        Self::new(compressed, |_| true)
    }

    pub fn new(compressed: &'a Compressed<'a>, keep: impl Fn(usize) -> bool) -> Result<Self> {
        let mask = |bundle: &Bundle| {
            Pack(std::array::from_fn(|lane| {
                f64::from(bundle.members.get(lane).is_some_and(|member| keep(member.0)))
            }))
        };
        let bundles = compressed.bundles.iter().map(|bundle| (bundle, mask(bundle)));
        Self::of_bundles(compressed, bundles.filter(|(_, mask)| mask.sum() > 0.0).collect())
    }

    pub fn of_bundles(
        compressed: &'a Compressed<'a>,
        bundles: Vec<(&'a Bundle, Pack)>,
    ) -> Result<Self> {
        let (mut members, mut counts) = (Vec::new(), [0; 3]);
        for (bundle, mask) in &bundles {
            let kept = bundle.members.iter().zip(mask.0).filter(|(_, kept)| *kept > 0.0);
            for (&(task, rows), _) in kept {
                members.push(task);
                let entries = rows.min(bundle.width) * bundle.width;
                counts = [counts[0] + rows, counts[1] + entries, counts[2] + bundle.height()];
            }
        }
        members.sort_unstable();
        let [rows, entries, held] = counts.map(|count| count as f64);
        let [tasks, rows, entries, held] =
            compressed.peers.totals([members.len() as f64, rows, entries, held])?;
        let [tasks, rows, entries] = [tasks, rows, entries].map(|count| count as usize);
        Ok(Self { compressed, bundles, members, tasks, rows, entries, held })
    }

    /// The value alone, for parameters of any form.
    pub fn value(&self, parameters: &Parameters) -> Result<f64> {
        Ok(self.gradient(parameters, parameters.form(&self.compressed.scaling))?.value)
    }

    /// What a search minimises: [`gradient`](Self::gradient) with the priors and the allowance.
    pub fn objective(&self, parameters: &Parameters, shape: Shape) -> Result<Gradient> {
        let (compressed, mut sum) = (self.compressed, self.gradient(parameters, shape.spread)?);
        if shape.penalty != Default::default() || compressed.ridge.sum() > 0.0 {
            let mean = compressed.on_mean(shape.penalty) * &parameters.mean;
            let factor = &parameters.factor * &shape.penalty.on_factor(&compressed.scaling);
            let spread = shape.penalty.weak * parameters.spread.sum();
            sum.value +=
                (mean.dot(&parameters.mean) + (&factor * &parameters.factor).sum() + spread) / 2.0;
            sum.mean += &mean;
            sum.factor += &factor;
            sum.spread += shape.penalty.weak / 2.0;
            let [value, slope] = shape.on_noise(parameters.noise);
            (sum.value, sum.log_noise) = (sum.value + value, sum.log_noise + slope);
        }
        if let Some(allowance) = &compressed.allowance {
            allowance.add_to(&mut sum, parameters)?;
        }
        Ok(sum)
    }

    /// `parameters` must have the form that `spread` names.
    pub fn gradient(&self, parameters: &Parameters, spread: Spread) -> Result<Gradient> {
        let (scaling, (rank, p)) = (&self.compressed.scaling, parameters.factor.dim());
        let point = Point::new(parameters, scaling, spread);
        let piece = |part: Range<usize>| {
            let mut terms = Terms::new(&point);
            self.bundles[part].iter().for_each(|&(bundle, mask)| terms.add(bundle, mask, &point));
            let packs = [&terms.quadratic, &terms.isotropic].into_iter();
            let sums = packs.chain(&terms.diagonal).chain(&terms.directions).map(|pack| pack.sum());
            [terms.log_determinant.total()].into_iter().chain(sums).collect::<Array1<f64>>()
        };
        let width =
            if spread == Spread::Diagonal { p.min(self.entries / self.tasks / (p + 1)) } else { 0 };
        let pieces = parallel::pieces_for((width / 2 + rank + 1) * self.entries)
            // A piece clears and adds its own sums, which is as much work as a short bundle.
            .min(self.bundles.len() / 4);
        let mut sums = parallel::reduce(0..self.bundles.len(), pieces, &piece, &|a, b| a + b);
        self.compressed.peers.sum(&mut [flat_mut(&mut sums)])?;

        let (numbers, rest) = sums.view().split_at(Axis(0), 3);
        let (diagonal, directions) = rest.split_at(Axis(0), p + 1);
        let directions = directions.into_shape_with_order((directions.len() / (p + 1), p + 1));
        let directions = directions.expect("whole rows");
        let quadratic = numbers[1];
        let (slopes, factor) =
            (scaling.varying_slopes(), directions.slice(s![..rank, ..p]).to_owned());
        let mut in_spread =
            (&diagonal.slice(s![..p]) + numbers[2] / slopes.sum().max(1.0)) * slopes / 2.0;
        if let Some(sd) = point.intercept_sd {
            in_spread[0] = directions[(rank, 0)] / (2.0 * sd);
        }
        let rows = self.rows as f64;
        Ok(Gradient {
            value: (numbers[0] + (rows - self.held) * parameters.noise.ln() + quadratic) / 2.0,
            mean: -&directions.slice(s![-1, ..p]),
            // Scaling every variance at once has the derivative (n - quadratic) / 2.
            log_noise: (rows - quadratic - (&factor * &parameters.factor).sum()) / 2.0
                - in_spread.dot(&parameters.spread),
            factor,
            spread: in_spread,
        })
    }
}

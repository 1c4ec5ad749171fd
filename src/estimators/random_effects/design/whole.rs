//! From a user's rows to whole standard ones.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, s};

use super::basis::Basis;
use super::scale::Transform;
use super::scaling::Scaling;
use crate::data::{Batch, OwnedBatch, Schema};
use crate::estimators::random_effects::rows::{Marginal, Mark, TaskRows};
use crate::linalg::kernels::{flat, flat_mut};

#[derive(Clone, Debug)]
pub struct Design {
    pub scaling: Scaling,
    /// How targets become standard ones, unless they are left as they are.
    pub transform: Option<Transform>,
    pub bases: Vec<Arc<Basis>>,
    /// The columns of w that join z too, each with its factor.
    pub shapes: Vec<(usize, f64)>,
    /// How many groupings the rows have.
    pub groupings: usize,
    pub schema: Option<Schema>,
}

impl Design {
    /// Straight lines in these units.
    pub fn linear(scaling: Scaling, transform: Option<Transform>) -> Self {
        Self {
            scaling,
            transform,
            bases: Vec::new(),
            shapes: Vec::new(),
            groupings: 0,
            schema: None,
        }
    }

    /// p.
    pub fn own(&self) -> usize {
        self.scaling.coefficients()
    }

    /// q.
    pub fn shared(&self) -> usize {
        self.bases.iter().map(|basis| basis.width()).sum()
    }

    /// Each basis, with its columns in w.
    pub fn blocks(&self) -> impl Iterator<Item = (&Basis, Range<usize>)> {
        self.bases.iter().scan(0, |end, basis| {
            let start = std::mem::replace(end, *end + basis.width());
            Some((&**basis, start..*end))
        })
    }

    pub fn set_shapes(&mut self, shapes: Vec<(usize, f64)>) {
        let linear = self.scaling.linear();
        for (mask, own) in [(&mut self.scaling.varies, 1.0), (&mut self.scaling.has_mean, 0.0)] {
            *mask = mask.iter().copied().take(linear).chain(shapes.iter().map(|_| own)).collect();
        }
        self.shapes = shapes;
    }

    /// From complete rows of the right width.
    pub fn rows(&self, x: Batch<'_>, y: impl Fn(usize) -> f64) -> TaskRows {
        self.some_rows(x, y, std::slice::from_ref(&(0..x.len())))
    }

    /// From these `spans` of them.
    pub fn some_rows(
        &self,
        x: Batch<'_>,
        y: impl Fn(usize) -> f64,
        spans: &[Range<usize>],
    ) -> TaskRows {
        let (n, scaling, roles) = (spans.iter().map(Range::len).sum(), &self.scaling, x.roles);
        let (d, width, mut copy) = (scaling.dimension(), scaling.linear() + 1, None);
        let entries = match x.memory_from(0) {
            entries if entries.len() >= x.len() * d => entries,
            _ => flat(&copy.insert(OwnedBatch::gather(x, &Vec::from_iter(0..x.len()))).x),
        };
        let (mut features, per_unit) = (Array2::zeros((n, width)), scaling.weight_unit.recip());
        let (mut marks, mut keys) = (Vec::with_capacity(n), Vec::with_capacity(n * self.groupings));
        for span in spans {
            let out = &mut flat_mut(&mut features)[marks.len() * width..][..span.len() * width];
            scaling.write_all(&entries[span.start * d..], out, width);
            marks.extend(span.clone().map(|i| Mark {
                target: self.target(y(i)),
                weight: x.weight(i) * per_unit,
                size: roles.size(i),
                time: roles.time(i).unwrap_or(0.0),
                apart: Marginal::default(),
            }));
            for i in span.clone().filter(|_| self.groupings > 0) {
                (0..self.groupings).for_each(|g| keys.push(roles.level(i, g)));
            }
        }
        let all = || spans.iter().cloned().flatten();
        let gaps = match roles.gaps.is_some() && all().any(|i| !roles.gaps(i).is_empty()) {
            true => all()
                .map(|i| roles.gaps(i).iter().map(|j| scaling.offset() + j).collect())
                .collect(),
            false => Vec::new(),
        };
        TaskRows { features, marks, keys, gaps }
    }

    /// A target in standard units.
    #[inline]
    pub fn target(&self, y: f64) -> f64 {
        let Scaling { y_center, y_unit, .. } = self.scaling;
        self.transform.as_ref().map_or(y, |transform| (transform.forward(y) - y_center) / y_unit)
    }

    /// Whether a row has a category's level that training did not, and so is a blend of the others.
    pub fn has_unseen_level(&self, x: Batch<'_>, i: usize) -> bool {
        let is_blend = |&j: &usize| x.row(i).to_vec()[j].fract() != 0.0;
        let categories = self.schema.iter().flat_map(Schema::spans).filter(|span| span.is_category);
        categories
            .map(|span| span.features.start)
            .filter(|j| x.roles.gaps(i).contains(j))
            .any(|j| is_blend(&j))
    }

    pub fn grouping_name(&self, source: usize) -> &str {
        self.schema
            .as_ref()
            .and_then(|schema| schema.groupings().nth(source))
            .map_or("(factor)", |of| of.0)
    }

    /// The rows' w.
    pub fn shared_columns(&self, rows: &TaskRows) -> Array2<f64> {
        let mut columns = Array2::zeros((rows.len(), self.shared()));
        for (basis, span) in self.blocks() {
            columns.slice_mut(s![.., span]).assign(&basis.columns(rows));
        }
        columns
    }

    /// Rows of z and a spare place, with `more` places between, of which w fills as many as it can. The
    /// rows' w come in consecutive parts.
    pub fn joined<'a>(
        &self,
        features: Array2<f64>,
        shared: impl IntoIterator<Item = &'a Array2<f64>>,
        more: usize,
    ) -> Array2<f64> {
        let (linear, p) = (self.scaling.linear(), self.own());
        if p + more == linear {
            return features;
        }
        let (mut whole, mut rows) = (
            Vec::with_capacity(features.nrows() * (p + more + 1)),
            flat(&features).chunks_exact(linear + 1),
        );
        for part in shared {
            let (q, entries) = (part.ncols(), flat(part));
            for (i, row) in (0..part.nrows()).zip(&mut rows) {
                let w = &entries[i * q..][..q];
                whole.extend_from_slice(&row[..linear]);
                whole.extend(self.shapes.iter().map(|&(j, by)| by * w[j]));
                whole.extend_from_slice(&w[..q.min(more)]);
                whole.extend(std::iter::repeat_n(0.0, more + 1 - q.min(more)));
            }
        }
        Array2::from_shape_vec((features.nrows(), p + more + 1), whole).expect("a w for each row")
    }

    /// The variance that row i's predictor gains past the ends of the curves. No row says how a bend goes
    /// on, so it is in doubt by half of its own size. The last two are as in [`Self::gap_variance`].
    pub fn doubt_beyond(
        &self,
        (rows, i): (&TaskRows, usize),
        square: &dyn Fn(&[f64]) -> f64,
        shared: &Array1<f64>,
    ) -> f64 {
        let of_curve = |(basis, columns): (&Basis, Range<usize>)| {
            let spline = basis.spline()?;
            let gain = spline.beyond(rows.value(i, spline.feature)?)?;
            let of_shape = |(k, &(j, by)): (usize, &(usize, f64))| {
                let mut z = vec![0.0; self.own()];
                z[self.scaling.linear() + k] = by * gain.get(j.checked_sub(columns.start)?)?;
                Some(square(&z))
            };
            let own: f64 = self.shapes.iter().enumerate().filter_map(of_shape).sum();
            Some((own + (gain * shared.slice(s![columns])).pow2().sum()) / 4.0)
        };
        self.blocks().filter_map(of_curve).sum()
    }

    /// The variance that a row's predictor gains where it lacks the column that begins at standard
    /// `feature`. `square` gives the mean square of a combination of the p own coefficients, and `shared`
    /// are the q others.
    pub fn gap_variance(
        &self,
        feature: usize,
        square: &dyn Fn(&[f64]) -> f64,
        shared: &Array1<f64>,
    ) -> f64 {
        let (scaling, Some(schema)) = (&self.scaling, &self.schema) else { return 0.0 };
        let first = feature.wrapping_sub(scaling.offset());
        let Some(span) = schema.spans().find(|span| span.features.contains(&first)) else {
            return 0.0;
        };
        let (shares, mut z) = (schema.shares(), vec![0.0; self.own()]);
        let mut square_of = |entry: &dyn Fn(usize) -> f64| {
            let x = (0..scaling.dimension())
                .map(|j| if span.features.contains(&j) { entry(j) } else { 0.0 });
            scaling.write_contrast(0.0, &x.collect::<Vec<_>>(), &mut z);
            square(&z)
        };
        if span.is_category {
            let of_level = |l: usize| shares[l] * square_of(&|j| f64::from(j == l) - shares[j]);
            return span.features.clone().map(of_level).sum();
        }
        // The standard unit is the spread of the column with its gaps filled.
        let factor = scaling.x_factor[first] * shares[first].sqrt();
        let sd = if factor > 0.0 { factor.recip() } else { 0.0 };
        let bent = self.blocks().filter_map(|(basis, columns)| {
            let spline = basis.spline().filter(|spline| spline.feature == feature)?;
            Some(shared.slice(s![columns]).pow2().dot(&ndarray::aview1(&spline.variances)))
        });
        square_of(&|j| if j == first { sd } else { 0.0 }) + bent.sum::<f64>()
    }
}

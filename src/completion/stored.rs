//! The stored forms of the fits.

use std::sync::Arc;

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

use super::clicks::{Chosen, ClicksFit};
use super::engine::{Covariates, Layout, Model, Noise, Prior, Tails, Whitening};
use super::fit::CompletionFit;
use super::input::{Features, Id, Ids, Lines};
use super::units::{Unit, Units};
use crate::error::{Result, ensure};
use crate::linalg::{self, triangle};
use crate::saved::{
    Matrix, Real, ReportV1, Stored, Vector, require, serde_via_stored, stored_forms,
};

stored_forms! {
    struct CellsV1 {
        rows: Vec<String>,
        columns: Vec<String>,
        counts: Vec<u32>,
        places: Vec<u32>,
        values: Vector,
        weights: Option<Vector>,
        bars: Option<Vector>,
    }

    struct FeaturesV1 { ids: Vec<String>, width: usize, values: Vec<Option<Real>> }

    struct WhiteningV1 { center: Vector, map: Matrix }

    struct SideV1 {
        features: FeaturesV1,
        of_pattern: WhiteningV1,
        of_features: WhiteningV1,
        reach: Real,
        coefficients: Matrix,
        covariance: Matrix,
    }

    struct ColumnV1 { center: Real, scale: Real, low: Option<Real>, high: Option<Real>, noise: Real }

    struct TailsV1 { degrees: Real, wild: Real, inflation: Real }

    pub(crate) struct CompletionFitV1 {
        cells: CellsV1,
        rows: SideV1,
        columns: SideV1,
        row_means: Matrix,
        column_moments: Matrix,
        units: Vec<ColumnV1>,
        standardized: bool,
        mean_weight: Real,
        common_noise: Real,
        noise_strength: Real,
        tails: Option<TailsV1>,
        loadings: Matrix,
        spread: Matrix,
        rank: usize,
        offsets_live: bool,
        report: ReportV1,
    }

    pub(crate) struct ClicksFitV1 {
        cells: CellsV1,
        weight: Real,
        penalty: Real,
        vectors: Matrix,
        popularity: Vector,
        row_gram: Matrix,
        column_penalty: Matrix,
        report: ReportV1,
    }
}

serde_via_stored!(CompletionFit, ClicksFit);

fn store_ids(ids: &Ids) -> Vec<String> {
    ids.all().iter().map(Id::to_string).collect()
}

fn restore_ids(ids: Vec<String>) -> Result<Ids> {
    let ids = Ids::new(ids.into_iter().map(Id::from).collect());
    require(ids.repeated().is_none(), "no id twice").map(|()| ids)
}

fn positive(value: Real) -> Result<f64> {
    require(value.0 > 0.0, "positive variances, weights and settings").map(|()| value.0)
}

/// A matrix that may have no columns.
fn shaped(matrix: Matrix, rows: usize, columns: usize) -> Result<Array2<f64>> {
    require((matrix.rows, matrix.columns) == (rows, columns), "matrices whose shapes agree")?;
    if columns == 0 { Ok(Array2::zeros((rows, 0))) } else { matrix.with_columns(columns) }
}

impl CellsV1 {
    fn of(rows: &Ids, columns: &Ids, lines: &Lines) -> Self {
        Self {
            rows: store_ids(rows),
            columns: store_ids(columns),
            counts: (0..lines.len()).map(|i| lines.span(i).len() as u32).collect(),
            places: lines.places.clone(),
            values: Vector::of(&lines.values),
            weights: lines.weights.as_ref().map(Vector::of),
            bars: lines.bars.as_ref().map(Vector::of),
        }
    }

    fn restore(self) -> Result<(Arc<Ids>, Arc<Ids>, Arc<Lines>)> {
        let (rows, columns, count) =
            (restore_ids(self.rows)?, restore_ids(self.columns)?, self.places.len());
        let mut offsets = vec![0_usize];
        self.counts
            .iter()
            .for_each(|&own| offsets.push(offsets[offsets.len() - 1].saturating_add(own as usize)));
        require(
            self.counts.len() == rows.len() && offsets[rows.len()] == count,
            "a count of cells for each row",
        )?;
        let list = |list: Option<Vector>| list.map(|list| list.non_negative(count)).transpose();
        let (values, weights, bars) =
            (self.values.sized(count)?, list(self.weights)?, list(self.bars)?);
        let lines = Lines { offsets, places: self.places, values, weights, bars };
        let is_sound = |i: usize| {
            lines.places_of(i).is_sorted()
                && lines.places_of(i).iter().all(|&j| (j as usize) < columns.len())
        };
        require(
            columns.len() > 0 && (0..lines.len()).all(is_sound),
            "cells in known columns, in order",
        )?;
        Ok((Arc::new(rows), Arc::new(columns), Arc::new(lines)))
    }
}

impl WhiteningV1 {
    fn of(whitening: &Whitening) -> Self {
        Self { center: Vector::of(&whitening.center), map: Matrix::of(&whitening.map) }
    }

    fn restore(self, width: usize) -> Result<Whitening> {
        let kept = self.map.columns.min(width);
        Ok(Whitening { center: self.center.array(width)?, map: shaped(self.map, width, kept)? })
    }
}

impl SideV1 {
    fn of(features: &Features, covariates: &Covariates, prior: &Prior) -> Self {
        let values =
            features.values.iter().map(|&value| (!value.is_nan()).then_some(Real(value))).collect();
        Self {
            features: FeaturesV1 { ids: store_ids(&features.ids), width: features.width(), values },
            of_pattern: WhiteningV1::of(&covariates.pattern),
            of_features: WhiteningV1::of(&covariates.features),
            reach: Real(covariates.reach),
            coefficients: Matrix::of(&prior.coefficients),
            covariance: Matrix::of(&prior.covariance),
        }
    }

    fn restore(
        self,
        pattern: usize,
        unknowns: usize,
    ) -> Result<(Arc<Features>, Covariates, Prior)> {
        let FeaturesV1 { ids, width, values } = self.features;
        let (pattern, features) =
            (self.of_pattern.restore(pattern)?, self.of_features.restore(width)?);
        let covariates = Covariates { pattern, features, reach: positive(self.reach)? };
        require(values.len() == ids.len().saturating_mul(width), "a row of features for each id")?;
        let values = Array2::from_shape_fn((ids.len(), width), |(i, j)| {
            values[i * width + j].map_or(f64::NAN, |value| value.0)
        });
        let coefficients = shaped(self.coefficients, covariates.width(), unknowns)?;
        let prior = Prior::new(coefficients, shaped(self.covariance, unknowns, unknowns)?)?;
        Ok((Arc::new(Features { ids: restore_ids(ids)?, values }), covariates, prior))
    }
}

impl Stored for CompletionFit {
    const NAME: &'static str = "CompletionFit";
    type Form = CompletionFitV1;

    fn store(&self) -> Self::Form {
        let (Model { table, rows, columns, noise }, layout) = (&self.model, self.model.layout());
        let bound = |end: f64| end.is_finite().then_some(Real(end));
        let column = |(unit, &noise): (&Unit, &f64)| ColumnV1 {
            center: Real(unit.center),
            scale: Real(unit.scale),
            low: bound(unit.low),
            high: bound(unit.high),
            noise: Real(noise),
        };
        let moments =
            s![..=self.column_ids().len(), layout.head()..layout.head() + triangle(layout.slots())];
        CompletionFitV1 {
            cells: CellsV1::of(&self.row_ids, &self.column_ids, &self.lines),
            rows: SideV1::of(&self.row_features, &self.row_covariates, rows),
            columns: SideV1::of(&self.column_features, &self.column_covariates, columns),
            row_means: Matrix::of(&self.heads.slice(s![.., ..layout.slots()])),
            column_moments: Matrix::of(&table.slice(moments)),
            units: self.units.columns.iter().zip(&noise.variances).map(column).collect(),
            standardized: self.units.standardized,
            mean_weight: Real(self.units.weight),
            common_noise: Real(noise.common),
            noise_strength: Real(noise.strength),
            tails: noise.robust.map(|t| TailsV1 {
                degrees: Real(t.degrees),
                wild: Real(t.wild),
                inflation: Real(t.inflation),
            }),
            loadings: Matrix::of(&self.loadings),
            spread: Matrix::of(&self.spread),
            rank: self.rank,
            offsets_live: self.offsets_live,
            report: self.report.into(),
        }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        let (row_ids, column_ids, lines) = stored.cells.restore()?;
        let (k, d, width) = (stored.spread.rows, column_ids.len() + 1, stored.loadings.columns);
        let (spread, loadings) = (shaped(stored.spread, k, k)?, shaped(stored.loadings, d, width)?);
        require(
            stored.rank <= k && stored.units.len() == d,
            "units for each column, and a rank that it has",
        )?;
        let (row_features, row_covariates, rows) = stored.rows.restore(width, k + 1)?;
        let (column_features, column_covariates, columns) = stored.columns.restore(width, k + 1)?;

        let layout = Layout { rank: k };
        let (slots, head) = (layout.slots(), layout.head());
        let (moments, means) = (
            shaped(stored.column_moments, d, triangle(slots))?,
            shaped(stored.row_means, lines.len(), slots)?,
        );
        let (mut table, mut heads) = (layout.table(d), Array2::zeros((lines.len(), head)));
        table.slice_mut(s![..d, head..head + triangle(slots)]).assign(&moments);
        (0..slots).for_each(|a| {
            table.slice_mut(s![..d, a]).assign(&moments.column(layout.at(a, k) - head))
        });
        heads.slice_mut(s![.., ..slots]).assign(&means);

        let unit = |column: &ColumnV1| {
            let (low, high) = (
                column.low.map_or(f64::NEG_INFINITY, |end| end.0),
                column.high.map_or(f64::INFINITY, |end| end.0),
            );
            require(low <= high, "bounds in order")?;
            ensure::bounded("a column's centre", column.center.0)?;
            Ok(Unit { center: column.center.0, scale: column.scale.non_negative()?, low, high })
        };
        let tails = |t: TailsV1| {
            Ok::<_, crate::Error>(Tails {
                degrees: positive(t.degrees)?,
                wild: positive(t.wild)?,
                inflation: positive(t.inflation)?,
            })
        };
        let noise = Noise {
            variances: stored
                .units
                .iter()
                .map(|column| positive(column.noise))
                .collect::<Result<_>>()?,
            common: positive(stored.common_noise)?,
            strength: positive(stored.noise_strength)?,
            robust: stored.tails.map(tails).transpose()?,
        };
        Ok(Self {
            row_ids,
            column_ids,
            row_features,
            column_features,
            lines,
            heads: Arc::new(heads),
            model: Model { table, rows, columns, noise },
            units: Units {
                columns: stored.units.iter().map(unit).collect::<Result<_>>()?,
                standardized: stored.standardized,
                weight: positive(stored.mean_weight)?,
            },
            loadings,
            row_covariates,
            column_covariates,
            spread,
            rank: stored.rank,
            offsets_live: stored.offsets_live,
            report: stored.report.into(),
        })
    }
}

impl Stored for ClicksFit {
    const NAME: &'static str = "ClicksFit";
    type Form = ClicksFitV1;

    fn store(&self) -> Self::Form {
        ClicksFitV1 {
            cells: CellsV1::of(&self.row_ids, &self.column_ids, &self.lines),
            weight: Real(self.chosen.weight),
            penalty: Real(self.chosen.penalty),
            vectors: Matrix::of(&self.vectors.slice(s![.., ..self.chosen.rank])),
            popularity: Vector::of(&self.popularity),
            row_gram: Matrix::of(&self.row_gram),
            column_penalty: Matrix::of(&self.column_penalty),
            report: self.report.into(),
        }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        let ((row_ids, column_ids, lines), rank) = (stored.cells.restore()?, stored.row_gram.rows);
        require(
            stored.weight.0 >= 1.0 && lines.values.iter().all(|&count| count > 0.0),
            "positive counts, and a weight from 1",
        )?;
        let (row_gram, d) = (shaped(stored.row_gram, rank, rank)?, column_ids.len());
        let own = shaped(stored.vectors, d, rank)?;
        let mut vectors = linalg::aligned_zeros(d, rank.next_multiple_of(linalg::packs::LANES));
        vectors.slice_mut(s![.., ..rank]).assign(&own);
        Ok(Self {
            row_ids,
            column_ids,
            lines,
            chosen: Chosen { rank, weight: stored.weight.0, penalty: positive(stored.penalty)? },
            vectors,
            popularity: stored.popularity.non_negative(d)?,
            row_gram,
            column_penalty: shaped(stored.column_penalty, rank, rank)?,
            report: stored.report.into(),
        })
    }
}

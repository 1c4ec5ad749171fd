//! What a task remembers of its rows.
//!
//! Plain Gaussian rows compress exactly, to as many as they have columns. Others are all kept: their
//! sites depend on each other, or they have times or levels.

use ndarray::Array2;

use super::levels::Messages;
use super::population::Population;
use crate::estimators::random_effects::own::block::Block;
use crate::estimators::random_effects::own::path::Stretch;
use crate::estimators::random_effects::own::sites::Settled;
use crate::estimators::random_effects::rows::{Site, TaskRows, scale_rows, with_targets};

/// How the first kept rows stood when the levels were fitted on them.
#[derive(Clone)]
pub struct Trained {
    pub sites: Vec<Site>,
    pub scale: f64,
    pub stretch: Stretch,
}

#[derive(Clone)]
pub struct History {
    /// Rows of [z, w, y].
    pub block: Block,
    pub kept: TaskRows,
    pub trained: Option<Trained>,
    /// What the task has told the population of new levels.
    pub told: Messages,
}

impl History {
    pub fn empty(population: &Population) -> Self {
        let design = &population.design;
        Self {
            block: Block::new(Array2::zeros((0, design.own() + design.shared() + 1))),
            kept: TaskRows::none(design.scaling.linear()),
            trained: None,
            told: Messages::new(),
        }
    }

    /// How many rows the task has had.
    pub fn len(&self) -> usize {
        self.block.count + self.kept.len()
    }

    /// Rows with bases are much wider compressed than kept, so a few of them stay as they are.
    pub fn extend(&mut self, population: &Population, rows: TaskRows) {
        self.kept.append(&rows);
        let (design, q) = (&population.design, population.design.shared());
        if population.is_compressible() && self.kept.len() * self.kept.features.ncols() >= q * q {
            let rows = std::mem::replace(&mut self.kept, TaskRows::none(design.scaling.linear()));
            let sites = Settled::first(&*population.family, &rows.marks)
                .sites(&rows.marks, population.parameters.noise);
            let shared = design.shared_columns(&rows);
            let mut whole = with_targets(design.joined(rows.features, [&shared], q), &sites);
            scale_rows(&mut whole, sites.iter().map(|site| site.weight.sqrt()));
            self.block = self.block.extended(whole);
        }
    }
}

/// Leaves out the rows.
impl std::fmt::Debug for History {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} rows", self.len())
    }
}

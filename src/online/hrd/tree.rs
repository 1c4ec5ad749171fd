//! The exact spherical HRD tree: the paper's Algorithm 2.

use std::f64::consts::{LN_2, PI};
use std::ops::Range;

use super::polar::{self, child_count};
use super::{Diameters, Partition, PolarBox, Schedule, Split, SplitRule};
use crate::data::AsRow;
use crate::error::{Error, Result, ensure};
use crate::online::RegretBound;

/// Smaller boxes are beyond what `f64` can place a point in.
const LEAST_DIAMETER: f64 = 1e-12;

pub(super) fn over_budget(what: &'static str, needed: usize, limit: usize) -> Error {
    Error::Budget {
        what,
        needed,
        limit,
        alternative: "the exact learner is exponential, so use the practical learner `Hrd`, or set a floor on the diameter",
    }
}

/// How far a leaf is from a point, in the refinement criterion.
///
/// ```
/// use subspaces::online::hrd::{Distance, SphericalTree};
///
/// let opposite_leaf = |distance| -> subspaces::Result<f64> {
///     let mut tree = SphericalTree::builder(2).distance(distance).build()?;
///     tree.insert([0.6, 0.8], 10)?;
///     Ok(tree.region(tree.locate([-0.6, -0.8])?).unwrap().diameter())
/// };
/// assert!(opposite_leaf(Distance::Line)? < 0.001 && opposite_leaf(Distance::Point)? > 0.1);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Distance {
    /// To the point, as in the paper. This leaves the leaf at -x coarse, although its loss is that
    /// of the leaf at x, and no multiplicative bound holds.
    Point,
    /// To the nearer of x and -x.
    #[default]
    Line,
}

/// The settings of a [`SphericalTree`].
///
/// ```
/// use subspaces::online::hrd::{Partition, SphericalTree};
///
/// // Halving the circle six times gives arcs of 0.098.
/// let grid = SphericalTree::builder(2).uniform_grid(0.1).build()?;
/// assert!(grid.leaves() == 64 && grid.diameter() <= 0.1);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SphericalTreeBuilder<D = Diameters> {
    pub(super) dimension: usize,
    pub(super) epsilon: f64,
    pub(super) distance: Distance,
    pub(super) split_rule: SplitRule,
    pub(super) schedule: D,
    pub(super) grid: Option<f64>,
    pub(super) max_leaves: usize,
}

impl<D: Schedule> SphericalTreeBuilder<D> {
    /// The accuracy, from above 0 to 1. Default 0.5.
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Default [`Distance::Line`].
    #[must_use]
    pub fn distance(self, distance: Distance) -> Self {
        Self { distance, ..self }
    }

    /// Default [`SplitRule::LongSides`].
    #[must_use]
    pub fn split_rule(self, split_rule: SplitRule) -> Self {
        Self { split_rule, ..self }
    }

    /// The floor and cap on diameters. Default [`Diameters::new`].
    pub fn schedule<E: Schedule>(self, schedule: E) -> SphericalTreeBuilder<E> {
        let Self { dimension, epsilon, distance, split_rule, grid, max_leaves, .. } = self;
        SphericalTreeBuilder {
            dimension,
            epsilon,
            distance,
            split_rule,
            schedule,
            grid,
            max_leaves,
        }
    }

    /// Splits every leaf down to this diameter at once, and never again. With T^(-1/4), regret
    /// after T rounds is of order sqrt(T) at every rank.
    #[must_use]
    pub fn uniform_grid(self, diameter: f64) -> Self {
        Self { grid: Some(diameter), ..self }
    }

    /// The most leaves. By default 2^20, or as many as fit in 256 MiB.
    #[must_use]
    pub fn max_leaves(self, max_leaves: usize) -> Self {
        Self { max_leaves, ..self }
    }

    /// The tree with its root split, since the whole sphere has no centroid.
    ///
    /// # Errors
    /// If the dimension is below 2, a setting is out of range, or there would be too many leaves.
    pub fn build(self) -> Result<SphericalTree<D>> {
        let mut tree = self.unsplit()?;
        let limit = tree.settings.grid.unwrap_or(PI).max(LEAST_DIAMETER);
        tree.refine_to(&|region| region.halvings() > 0 && region.diameter() <= limit, usize::MAX)?;
        Ok(tree)
    }

    pub(super) fn unsplit(self) -> Result<SphericalTree<D>> {
        ensure::fraction("epsilon", self.epsilon)?;
        ensure::positive("the grid's diameter", self.grid.unwrap_or(1.0))?;
        self.schedule.check()?;
        let first =
            2usize.saturating_pow(self.dimension.saturating_sub(1).try_into().unwrap_or(u32::MAX));
        if first > self.max_leaves || first == usize::MAX {
            return Err(over_budget("leaves", first, self.max_leaves));
        }
        let root =
            Node { region: PolarBox::sphere(self.dimension)?, children: 0..0, leaf: 0, depth: 0 };
        Ok(SphericalTree {
            centroids: vec![0.0; self.dimension],
            settings: self,
            nodes: vec![root],
            leaves: vec![0],
            history: Vec::new(),
            slack: 0.0,
            depth: 0,
        })
    }
}

#[derive(Clone, Debug)]
struct Node {
    region: PolarBox,
    children: Range<usize>,
    /// Its number, while it is a leaf.
    leaf: usize,
    depth: usize,
}

/// A tree of [`PolarBox`]es that is fine near the points given to it, and coarse elsewhere.
///
/// After a point x in round t, every leaf has
/// diameter <= min(cap(t), max(epsilon * distance(x, leaf) / 2, floor(t))).
/// One point costs of order (1 / epsilon)^(d - 1) ln(1 / floor) leaves.
///
/// It is Algorithm 2 of
/// ["Online Low-Rank Approximation via Adaptive Spherical Partitioning"](https://openreview.net/forum?id=rCHZPRf6BH).
///
/// ```
/// use subspaces::online::hrd::SphericalTree;
///
/// let mut tree = SphericalTree::new(3)?;
/// tree.insert(&[0.6, 0.0, 0.8], 2)?;
/// let leaf = tree.locate(&[0.6, 0.0, 0.8])?;
/// assert!(tree.region(leaf).is_some_and(|region| region.diameter() <= 0.5 / 16.0));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SphericalTree<D = Diameters> {
    pub(super) settings: SphericalTreeBuilder<D>,
    nodes: Vec<Node>,
    /// Each leaf's node, and its centroid.
    leaves: Vec<usize>,
    centroids: Vec<f64>,
    /// Each split's leaf, with a bit for each angle halved: enough to rebuild the tree.
    pub(super) history: Vec<(usize, u64)>,
    /// The sum of (1 + 1 / epsilon) floor^2 over the points inserted.
    pub(super) slack: f64,
    depth: usize,
}

type Criterion<'a> = dyn Fn(&PolarBox) -> bool + 'a;

impl SphericalTree {
    /// With the default settings, under which the rank-1 guarantee holds.
    ///
    /// # Errors
    /// As [`SphericalTreeBuilder::build`].
    pub fn new(dimension: usize) -> Result<Self> {
        Self::builder(dimension).build()
    }

    /// The settings, to change before building.
    pub fn builder(dimension: usize) -> SphericalTreeBuilder {
        let max_leaves =
            ((256 << 20) / dimension.saturating_mul(48).saturating_add(160)).min(1 << 20);
        SphericalTreeBuilder {
            dimension,
            epsilon: 0.5,
            distance: Distance::default(),
            split_rule: SplitRule::default(),
            schedule: Diameters::new(),
            grid: None,
            max_leaves,
        }
    }
}

impl<D: Schedule> SphericalTree<D> {
    /// Refines around a point's direction in a round, counted from 1.
    ///
    /// # Errors
    /// If the point is zero, not finite or of the wrong length, or there would be too many leaves.
    /// Nothing is then changed, or allocated.
    pub fn insert(&mut self, point: impl AsRow, round: u64) -> Result<Vec<Split>> {
        self.refine(Some(&point.as_row()?.to_vec()), round, usize::MAX)
    }

    /// The number of the one leaf that holds a point's direction.
    ///
    /// # Errors
    /// If the point is zero, not finite or of the wrong length.
    pub fn locate(&self, point: impl AsRow) -> Result<usize> {
        let angles = polar::angles(&polar::direction_of(point, Some(self.dimension()))?);
        let mut node = &self.nodes[0];
        while let Some(child) =
            self.nodes[node.children.clone()].iter().find(|child| child.region.holds(&angles))
        {
            node = child;
        }
        Ok(node.leaf)
    }

    /// A leaf's box, or `None` past the last.
    pub fn region(&self, leaf: usize) -> Option<&PolarBox> {
        self.leaves.get(leaf).map(|&node| &self.nodes[node].region)
    }

    /// The most splits between the root and a leaf.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// H: the greatest depth that the schedule allows within this many rounds, or ever.
    pub fn depth_limit(&self, horizon: Option<usize>) -> usize {
        let (round, d) =
            (horizon.map_or(u64::MAX, |rounds| rounds.max(1) as u64), self.dimension() as f64);
        let (floor, cap) = self.limits(round);
        let reach = if self.settings.split_rule == SplitRule::AllAngles {
            PI * (d + 2.0).sqrt()
        } else {
            4.0 * PI * (d - 1.0).sqrt()
        };
        (reach / self.settings.grid.unwrap_or(floor.min(cap))).log2().ceil().max(1.0) as usize
    }

    fn limits(&self, round: u64) -> (f64, f64) {
        let schedule = &self.settings.schedule;
        (
            schedule.floor(round, self.settings.epsilon).max(LEAST_DIAMETER),
            schedule.cap(round).max(LEAST_DIAMETER),
        )
    }

    fn criterion(
        &self,
        point: Option<&[f64]>,
        round: u64,
    ) -> Result<impl Fn(&PolarBox) -> bool + use<D>> {
        ensure::at_least("rounds", 1, usize::from(round > 0))?;
        let mut ends = Vec::from_iter(
            point.map(|point| polar::direction_of(point, Some(self.dimension()))).transpose()?,
        );
        if let (Some(point), Distance::Line) = (ends.first(), self.settings.distance) {
            ends.push(point.iter().map(|entry| -entry).collect());
        }
        let ((floor, cap), epsilon, frozen) =
            (self.limits(round), self.settings.epsilon, self.settings.grid.is_some());
        Ok(move |region: &PolarBox| {
            let diameter = region.diameter();
            frozen
                || (diameter <= cap
                    && (diameter <= floor
                        || ends
                            .iter()
                            .all(|end| diameter <= epsilon * region.distance_to(end) / 2.0)))
        })
    }

    /// The leaves that fail, once it is known that splitting them stays within the budget.
    fn plan(&self, passes: &Criterion<'_>, max_leaves: usize) -> Result<Vec<usize>> {
        let (mut failing, mut waiting) = (Vec::new(), vec![&self.nodes[0]]);
        // A child is smaller and no nearer than its parent, so all below a passing node pass.
        while let Some(node) = waiting.pop() {
            if !passes(&node.region) {
                waiting.extend(&self.nodes[node.children.clone()]);
                failing.extend(node.children.is_empty().then_some(node.leaf));
            }
        }
        let mut count = self.leaves.len();
        for &leaf in &failing {
            self.count_parts(
                &self.nodes[self.leaves[leaf]].region,
                passes,
                &mut count,
                max_leaves.min(self.settings.max_leaves),
            )?;
        }
        Ok(failing)
    }

    fn count_parts(
        &self,
        region: &PolarBox,
        passes: &Criterion<'_>,
        count: &mut usize,
        limit: usize,
    ) -> Result<()> {
        let halved = region.sides_to_halve(self.settings.split_rule);
        *count = count.saturating_add(child_count(&halved) - 1);
        if *count > limit {
            return Err(over_budget("leaves", *count, limit));
        }
        region
            .children(&halved)
            .filter(|child| !passes(child))
            .try_for_each(|child| self.count_parts(&child, passes, count, limit))
    }

    fn refine_to(&mut self, passes: &Criterion<'_>, max_leaves: usize) -> Result<Vec<Split>> {
        let mut splits = Vec::new();
        for leaf in self.plan(passes, max_leaves)? {
            let (first_new, mut waiting) = (self.leaves.len(), vec![leaf]);
            while let Some(next) = waiting.pop() {
                let halved =
                    self.nodes[self.leaves[next]].region.sides_to_halve(self.settings.split_rule);
                let children = self.split_leaf(next, &halved);
                waiting.extend(
                    self.nodes[children]
                        .iter()
                        .filter(|child| !passes(&child.region))
                        .map(|child| child.leaf),
                );
            }
            let parts = [leaf].into_iter().chain(first_new..self.leaves.len());
            splits
                .push(Split::new(leaf, parts.clone().filter_map(|part| self.mass(part)).collect()));
            self.place_centroids(parts);
        }
        Ok(splits)
    }

    /// Returns the new nodes. Their centroids are left for later.
    pub(super) fn split_leaf(&mut self, leaf: usize, halved: &[usize]) -> Range<usize> {
        let (parent, first) = (self.leaves[leaf], self.nodes.len());
        let (region, depth) = (self.nodes[parent].region.clone(), self.nodes[parent].depth + 1);
        self.leaves[leaf] = first;
        for (i, region) in region.children(halved).enumerate() {
            let number = if i == 0 { leaf } else { self.leaves.len() };
            self.leaves.extend((i > 0).then_some(first + i));
            self.nodes.push(Node { region, children: 0..0, leaf: number, depth });
        }
        self.history.push((leaf, halved.iter().map(|i| 1 << i).sum()));
        self.depth = self.depth.max(depth);
        self.nodes[parent].children = first..self.nodes.len();
        first..self.nodes.len()
    }

    pub(super) fn place_centroids(&mut self, leaves: impl Iterator<Item = usize>) {
        let d = self.dimension();
        self.centroids.resize(self.leaves.len() * d, 0.0);
        for leaf in leaves {
            self.centroids[leaf * d..][..d].copy_from_slice(crate::linalg::kernels::flat(
                &self.nodes[self.leaves[leaf]].region.centroid(),
            ));
        }
    }
}

impl<D: Schedule> Partition for SphericalTree<D> {
    fn dimension(&self) -> usize {
        self.settings.dimension
    }

    fn leaves(&self) -> usize {
        self.leaves.len()
    }

    fn centroid(&self, leaf: usize) -> Option<&[f64]> {
        self.centroids.chunks_exact(self.dimension()).nth(leaf)
    }

    fn mass(&self, leaf: usize) -> Option<f64> {
        self.region(leaf).map(PolarBox::mass)
    }

    fn diameter(&self) -> f64 {
        // A node bounds all below it, so most of the tree is never visited.
        let (mut largest, mut waiting) = (0.0, vec![&self.nodes[0]]);
        let mut next = 0;
        while let Some(&node) = waiting.get(next) {
            next += 1;
            let diameter = node.region.diameter();
            if diameter > largest {
                waiting.extend(&self.nodes[node.children.clone()]);
                largest = if node.children.is_empty() { diameter } else { largest };
            }
        }
        largest
    }

    fn complexity(&self, horizon: Option<usize>) -> f64 {
        ((self.dimension() - 1) * self.depth_limit(horizon)) as f64 * LN_2
    }

    fn check(&self, point: Option<&[f64]>, round: u64, max_leaves: usize) -> Result<()> {
        self.plan(&self.criterion(point, round)?, max_leaves).map(drop)
    }

    fn refine(
        &mut self,
        point: Option<&[f64]>,
        round: u64,
        max_leaves: usize,
    ) -> Result<Vec<Split>> {
        let splits = self.refine_to(&self.criterion(point, round)?, max_leaves)?;
        if point.is_some() {
            self.slack +=
                ((1.0 + 1.0 / self.settings.epsilon) * self.limits(round).0.powi(2)).min(1.0);
        }
        Ok(splits)
    }

    /// The line's leaf changes in at most `depth` rounds, each of which costs at most 1. In the
    /// others it was already as fine as that round's point asks.
    fn line_bound(&self) -> Option<RegretBound> {
        let holds = self.settings.distance == Distance::Line && self.settings.grid.is_none();
        holds.then(|| RegretBound {
            multiplier: (1.0 + self.settings.epsilon / 2.0).powi(2),
            root: 0.0,
            additive: self.depth as f64 + self.slack,
        })
    }
}

//! The stored forms of the HRD learners and the tree.

use serde::{Deserialize, Serialize};

use super::cells::{Cell, CellTree};
use super::exact::Record;
use super::experts::Experts;
use super::polar::child_count;
use super::practical::POOL;
use super::{Diameters, Distance, ExactHrd, Hrd, Partition, Schedule, SphericalTree, SplitRule};
use crate::data::Row;
use crate::error::{Result, ensure};
use crate::linalg::kernels::{self, flat};
use crate::online::{Coreset, MassTree, OnlineLearner, RowSampler};
use crate::saved::{
    self, Generator, Matrix, Real, Stored, Vector, require, serde_via_stored, stored_forms,
};

stored_forms! {
    pub(crate) struct DiametersV1 { floor: Option<Real>, cap: Option<Real>, shrinking_cap: bool }

    pub(crate) struct TreeV1<D> {
        dimension: usize,
        epsilon: Real,
        distance_to_line: bool,
        long_sides: bool,
        schedule: D,
        grid: Option<Real>,
        max_leaves: usize,
        splits: Vec<(usize, u64)>,
        slack: Real,
    }

    pub(crate) struct ExactV1<P, S> {
        partition: P,
        sampler: S,
        rank: usize,
        tuples: Vec<usize>,
        weights: MassTree,
        max_weight: Real,
        max_leaves: usize,
        drift: Real,
        all_refined: bool,
        ever_split: bool,
        all_complete: bool,
        no_zero_weight: bool,
    }

    enum NodeV1 {
        Leaf(usize),
        Branch { planes: Matrix, children: Vec<(u64, usize)> },
    }

    pub(crate) struct HrdV1 {
        learning_rate: Real,
        min_points: usize,
        max_points: usize,
        normals: usize,
        epsilon: Real,
        max_depth: usize,
        max_leaves: usize,
        nodes: Vec<NodeV1>,
        sums: Matrix,
        points: Vec<Matrix>,
        rng: Generator,
        coreset: Coreset,
        recent: Matrix,
        pool: Vec<Matrix>,
        weights: Vector,
        rounds: u64,
        energy: Real,
    }
}

serde_via_stored!(Diameters, SphericalTree<D: Schedule>, ExactHrd<P: Partition, S: RowSampler>, Hrd);

impl Stored for Diameters {
    const NAME: &'static str = "Diameters";
    type Form = DiametersV1;

    fn store(&self) -> Self::Form {
        DiametersV1 {
            floor: self.floor.map(Real),
            cap: self.cap.map(Real),
            shrinking_cap: self.shrinking_cap,
        }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        let schedule = Self {
            floor: stored.floor.map(|floor| floor.0),
            cap: stored.cap.map(|cap| cap.0),
            shrinking_cap: stored.shrinking_cap,
        };
        schedule.check().map(|()| schedule)
    }
}

impl<D: Schedule + Clone> Stored for SphericalTree<D> {
    const NAME: &'static str = "SphericalTree";
    type Form = TreeV1<D>;

    fn store(&self) -> Self::Form {
        let settings = &self.settings;
        TreeV1 {
            dimension: settings.dimension,
            epsilon: Real(settings.epsilon),
            distance_to_line: settings.distance == Distance::Line,
            long_sides: settings.split_rule == SplitRule::LongSides,
            schedule: settings.schedule.clone(),
            grid: settings.grid.map(Real),
            max_leaves: settings.max_leaves,
            splits: self.history.clone(),
            slack: Real(self.slack),
        }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        let mut settings = SphericalTree::builder(stored.dimension)
            .epsilon(stored.epsilon.0)
            .schedule(stored.schedule)
            .max_leaves(stored.max_leaves);
        settings.distance = if stored.distance_to_line { Distance::Line } else { Distance::Point };
        settings.split_rule =
            if stored.long_sides { SplitRule::LongSides } else { SplitRule::AllAngles };
        settings.grid = stored.grid.map(|grid| grid.0);
        let mut tree = settings.unsplit()?;
        require(
            stored.splits.first() == Some(&(0, (1 << (stored.dimension - 1)) - 1)),
            "a root split in every angle",
        )?;
        for (leaf, bits) in stored.splits {
            let halved: Vec<usize> = (0..64).filter(|bit| bits >> bit & 1 == 1).collect();
            require(
                bits != 0 && tree.region(leaf).is_some_and(|region| region.can_halve(&halved)),
                "splits of leaves that exist",
            )?;
            require(
                tree.leaves().saturating_add(child_count(&halved) - 1) <= stored.max_leaves,
                "no more leaves than the budget",
            )?;
            tree.split_leaf(leaf, &halved);
        }
        tree.place_centroids(0..tree.leaves());
        tree.slack = stored.slack.non_negative()?;
        Ok(tree)
    }
}

impl<P: Partition + Clone, S: RowSampler + Clone> Stored for ExactHrd<P, S> {
    const NAME: &'static str = "ExactHrd";
    type Form = ExactV1<P, S>;

    fn store(&self) -> Self::Form {
        let Record { drift, all_refined, ever_split, all_complete, no_zero_weight } = self.record;
        ExactV1 {
            partition: self.partition.clone(),
            sampler: self.sampler.clone(),
            rank: self.rank(),
            tuples: self.experts.tuples.clone(),
            weights: self.experts.weights.clone(),
            max_weight: Real(self.max_weight),
            max_leaves: self.max_leaves,
            drift: Real(drift),
            all_refined,
            ever_split,
            all_complete,
            no_zero_weight,
        }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        let ExactV1 {
            partition,
            sampler,
            rank,
            tuples,
            weights,
            max_leaves,
            all_refined,
            ever_split,
            all_complete,
            no_zero_weight,
            ..
        } = stored;
        ensure::dimension_and_rank(partition.dimension(), rank)?;
        ensure::positive("max_weight", stored.max_weight.0)?;
        sampler.would_keep(Row::trusted(&vec![0.0; partition.dimension()]))?;
        let experts = weights.losses().len();
        let distinct = tuples.chunks(rank).collect::<std::collections::HashSet<_>>().len();
        let complete = partition.leaves().checked_pow(rank as u32) == Some(experts)
            && tuples.len() == experts * rank
            && distinct == experts;
        require(
            complete
                && partition.leaves() <= max_leaves
                && tuples.iter().all(|&leaf| leaf < partition.leaves()),
            "one expert for each tuple of leaves",
        )?;
        let record = Record {
            drift: stored.drift.non_negative()?,
            all_refined,
            ever_split,
            all_complete,
            no_zero_weight,
        };
        Ok(Self {
            experts: Experts::from_tuples(&partition, rank, tuples, weights)?,
            diameter: partition.diameter(),
            partition,
            sampler,
            max_weight: stored.max_weight.0,
            max_leaves,
            record,
        })
    }
}

fn unit_rows(stored: Matrix, dimension: usize, most: usize) -> Result<Vec<f64>> {
    require(stored.rows <= most, "no more stored points than the settings allow")?;
    let rows = stored.into_rows(dimension)?;
    require(
        rows.chunks_exact(dimension).all(|row| saved::agree(kernels::square(row), 1.0)),
        "points of length 1",
    )
    .map(|()| rows)
}

/// Every node but the root has one parent, which comes before it, and every leaf has one node.
fn restore_nodes(stored: Vec<NodeV1>, dimension: usize, leaves: usize) -> Result<Vec<Cell>> {
    let (count, mut nodes, mut all_children, mut all_leaves) =
        (stored.len(), Vec::new(), Vec::new(), Vec::new());
    for (i, node) in stored.into_iter().enumerate() {
        nodes.push(match node {
            NodeV1::Leaf(leaf) => {
                all_leaves.push(leaf);
                Cell::Leaf(leaf)
            }
            NodeV1::Branch { planes, children } => {
                require(
                    (2..=65).contains(&planes.rows)
                        && !children.is_empty()
                        && children.iter().all(|child| child.1 > i),
                    "branches with planes and later children",
                )?;
                all_children.extend(children.iter().map(|child| child.1));
                Cell::Branch { planes: flat(&planes.orthonormal(dimension)?).to_vec(), children }
            }
        });
    }
    all_children.sort_unstable();
    all_leaves.sort_unstable();
    require(
        count > 0 && all_children.into_iter().eq(1..count) && all_leaves.into_iter().eq(0..leaves),
        "nodes that form a tree",
    )
    .map(|()| nodes)
}

impl Stored for Hrd {
    const NAME: &'static str = "Hrd";
    type Form = HrdV1;

    fn store(&self) -> Self::Form {
        let (limits, matrix) =
            (self.cells.limits, |rows: &Vec<f64>| Matrix::of_rows(rows, self.dimension()));
        let node = |node: &Cell| match node {
            Cell::Leaf(leaf) => NodeV1::Leaf(*leaf),
            Cell::Branch { planes, children } => {
                NodeV1::Branch { planes: matrix(planes), children: children.clone() }
            }
        };
        HrdV1 {
            learning_rate: Real(self.learning_rate),
            min_points: limits.min_points,
            max_points: limits.max_points,
            normals: limits.normals,
            epsilon: Real(limits.epsilon),
            max_depth: limits.max_depth,
            max_leaves: limits.max_leaves,
            nodes: self.cells.nodes.iter().map(node).collect(),
            sums: matrix(&self.cells.sums),
            points: self.cells.points.iter().map(matrix).collect(),
            rng: Generator::of(&self.cells.rng),
            coreset: self.coreset.clone(),
            recent: matrix(&self.recent),
            pool: self.pool.iter().map(matrix).collect(),
            weights: Vector::of(&self.weights),
            rounds: self.rounds,
            energy: Real(self.energy),
        }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        let (d, rank, leaves) =
            (stored.coreset.dimension(), stored.coreset.rank, stored.points.len());
        let settings = Self::builder(d, rank)
            .leaf_points(stored.min_points, stored.max_points)
            .normals(stored.normals)
            .epsilon(stored.epsilon.0);
        let settings = settings
            .max_depth(stored.max_depth)
            .max_leaves(stored.max_leaves)
            .learning_rate(stored.learning_rate.0);
        settings.check()?;
        require(stored.sums.rows == leaves && leaves <= stored.max_leaves, "a sum for each leaf")?;
        require(
            stored.pool.len() <= POOL && stored.pool.iter().all(|basis| basis.rows == rank),
            "a pool of subspaces of the learner's rank",
        )?;
        let cells = CellTree {
            limits: settings.limits,
            dimension: d,
            nodes: restore_nodes(stored.nodes, d, leaves)?,
            sums: stored.sums.into_rows(d)?,
            points: stored
                .points
                .into_iter()
                .map(|points| unit_rows(points, d, stored.max_points))
                .collect::<Result<_>>()?,
            rng: stored.rng.restore()?,
        };
        Ok(Self {
            rank,
            learning_rate: settings.learning_rate,
            cells,
            coreset: stored.coreset,
            recent: unit_rows(stored.recent, d, rank)?,
            weights: stored.weights.distribution(stored.pool.len())?,
            pool: stored
                .pool
                .into_iter()
                .map(|basis| Ok(flat(&basis.orthonormal(d)?).to_vec()))
                .collect::<Result<_>>()?,
            rounds: saved::count(stored.rounds)?,
            energy: stored.energy.non_negative()?,
        })
    }
}

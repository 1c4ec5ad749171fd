//! One task's rows in standard units.

use ndarray::{Array2, Axis};

use crate::data::{LevelKey, NO_LEVEL};
use crate::linalg::kernels::{self, flat, flat_mut};

/// A normal distribution.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Marginal {
    pub mean: f64,
    pub variance: f64,
}

/// All of a row but its features and levels.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    /// In standard units, unless the family is discrete.
    pub target: f64,
    pub weight: f64,
    /// Its exposure or its trials.
    pub size: f64,
    pub time: f64,
    /// A part of its predictor that no other row shares, such as the effect of a value that it lacks.
    pub apart: Marginal,
}

/// The Gaussian observation that stands for a row: its variance is the noise's over `weight`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Site {
    pub target: f64,
    pub weight: f64,
}

#[derive(Clone)]
pub struct TaskRows {
    /// The intercept's 1 and the standard features of each row, and a 0 in the target's place.
    pub features: Array2<f64>,
    pub marks: Vec<Mark>,
    /// Each row's level in every grouping.
    pub keys: Vec<LevelKey>,
    /// For each row, the first standard feature of each column that it lacks; unless no row lacks any.
    pub gaps: Vec<Vec<usize>>,
}

impl TaskRows {
    pub fn none(features: usize) -> Self {
        let features = Array2::zeros((0, features + 1));
        Self { features, marks: Vec::new(), keys: Vec::new(), gaps: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.marks.len()
    }

    pub fn row(&self, i: usize) -> &[f64] {
        let width = self.features.ncols();
        &flat(&self.features)[i * width..][..width - 1]
    }

    pub fn keys(&self, i: usize) -> &[LevelKey] {
        let groupings = self.keys.len() / self.len();
        &self.keys[i * groupings..][..groupings]
    }

    pub fn key(&self, i: usize, grouping: usize) -> LevelKey {
        self.keys(i).get(grouping).copied().unwrap_or(NO_LEVEL)
    }

    pub fn gaps(&self, i: usize) -> &[usize] {
        self.gaps.get(i).map_or(&[], Vec::as_slice)
    }

    /// A standard feature, unless it fills a gap.
    pub fn value(&self, i: usize, feature: usize) -> Option<f64> {
        (!self.gaps(i).contains(&feature)).then(|| self.row(i)[feature])
    }

    pub fn append(&mut self, other: &Self) {
        if !other.gaps.is_empty() {
            self.gaps.resize(self.len(), Vec::new());
            self.gaps.extend_from_slice(&other.gaps);
        }
        self.features.append(Axis(0), other.features.view()).expect("equal widths");
        self.marks.extend(&other.marks);
        self.keys.extend(&other.keys);
    }

    pub fn truncate(&mut self, rows: usize) {
        self.keys.truncate(self.keys.len() / self.len().max(1) * rows);
        self.features.slice_axis_inplace(Axis(0), (..rows).into());
        self.marks.truncate(rows);
        self.gaps.truncate(rows);
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        let width = self.features.ncols();
        let mut features = Vec::with_capacity(rows.len() * width);
        rows.iter().for_each(|&i| features.extend(&flat(&self.features)[i * width..][..width]));
        let with_gaps = if self.gaps.is_empty() { &[] } else { rows };
        Self {
            features: Array2::from_shape_vec((rows.len(), width), features).expect("whole rows"),
            marks: rows.iter().map(|&i| self.marks[i]).collect(),
            keys: rows.iter().flat_map(|&i| self.keys(i)).copied().collect(),
            gaps: with_gaps.iter().map(|&i| self.gaps(i).to_vec()).collect(),
        }
    }

    /// Whether two rows differ at most in their targets.
    pub fn are_alike(&self, i: usize, (other, j): (&Self, usize)) -> bool {
        let [own, theirs] = [self.marks[i], other.marks[j]].map(|mark| (mark.time, mark.size));
        own == theirs && self.keys(i) == other.keys(j) && self.row(i) == other.row(j)
    }

    /// The rows' numbers in order of time, and of their contents within one time.
    pub fn time_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.len()).collect();
        let contents =
            |i: usize| (self.keys(i), self.row(i), self.marks[i].size, self.marks[i].target);
        order.sort_by(|&a, &b| {
            let by_contents = || contents(a).partial_cmp(&contents(b)).expect("finite rows");
            self.marks[a].time.total_cmp(&self.marks[b].time).then_with(by_contents)
        });
        order
    }

    /// That order, without copies. Rows that are alike may be several readings or one reading
    /// repeated. They are copies if no such rows differ in their targets, where chance says that some would.
    pub fn without_copies(&self, order: Vec<usize>) -> Vec<usize> {
        const UNLIKELY: f64 = 1e-3;
        let groups = || order.chunk_by(|&a, &b| self.are_alike(a, (self, b)));
        let target = |&i: &usize| self.marks[i].target;
        let agree = |group: &[usize]| group.iter().all(|i| target(i) == target(&group[0]));
        let firsts: Vec<usize> = groups().map(|group| group[0]).collect();
        if firsts.len() == order.len() || !groups().all(agree) {
            return order;
        }
        let mut targets: Vec<f64> = firsts.iter().map(target).collect();
        targets.sort_by(f64::total_cmp);
        let share = |tied: &[f64]| (tied.len() as f64 / firsts.len() as f64).powi(2);
        let by_chance: f64 = targets.chunk_by(|a, b| a == b).map(share).sum();
        if by_chance.powf((order.len() - firsts.len()) as f64) < UNLIKELY { firsts } else { order }
    }
}

/// Leaves out the rows.
impl std::fmt::Debug for TaskRows {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} rows", self.len())
    }
}

/// Puts each site's target in the last place of its row.
pub fn with_targets(mut rows: Array2<f64>, sites: &[Site]) -> Array2<f64> {
    let width = rows.ncols();
    let each = flat_mut(&mut rows).chunks_exact_mut(width).zip(sites);
    each.for_each(|(row, site)| row[width - 1] = site.target);
    rows
}

/// Multiplies each row by its factor.
pub fn scale_rows(rows: &mut Array2<f64>, factors: impl IntoIterator<Item = f64>) {
    let width = rows.ncols().max(1);
    kernels::vectorized(
        #[inline(always)]
        || {
            for (row, factor) in flat_mut(rows).chunks_exact_mut(width).zip(factors) {
                crate::linalg::scale_short(row, factor);
            }
        },
    );
}

//! Choosing the rank, the weight and the penalty by how well they rank held-out clicks.

use ndarray::Axis;

use super::alternation::{Chosen, Clicked, Factors};
use crate::completion::input::{Lines, mix};
use crate::completion::ranking::ndcg;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::kernels::flat;
use crate::linalg::{self, parallel};

/// One click in so many is held out.
const HELD_OUT: u64 = 6;
/// A ranking is judged down to this place. Deeper than a page of results, it is less noisy.
const DEPTH: usize = 20;
/// No more rows are judged than this, nor than make so many scores, unless that leaves too few.
const JUDGED: std::ops::Range<usize> = 1000..8000;
const SCORES: usize = 1 << 27;
/// Sweeps for each trial, and the most trials.
const SWEEPS: usize = 6;
const MOST_TRIALS: usize = 40;
/// A change must gain this share, so that noise does not raise the rank.
const GAIN: f64 = 0.002;

/// The settings that the user has fixed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fixed {
    pub rank: Option<usize>,
    pub weight: Option<f64>,
    pub penalty: Option<f64>,
}

struct Trials<'a> {
    shown: Clicked<'a>,
    /// Some rows, each with its held-out columns.
    judged: Vec<(usize, Vec<u32>)>,
}

/// Climbs over a grid, one setting at a time.
pub(super) fn choose(
    lines: &Lines,
    keys: &[u64],
    fixed: Fixed,
    most_rank: usize,
    control: &mut Control<'_>,
) -> Result<Chosen> {
    // Components whose singular value is below the penalty vanish, and those of noise are about this.
    let (cells, n, d) = (lines.places.len() as f64, lines.len() as f64, keys.len() as f64);
    let noise = (cells / n).sqrt() + (cells / d).sqrt();
    let at = |[rank, weight, penalty]: [i32; 3]| {
        let weight = fixed.weight.unwrap_or(1.0 + 3.0 * 2.5_f64.powi(weight));
        Chosen {
            rank: fixed
                .rank
                .unwrap_or((16.0 * 2_f64.powi(rank)).clamp(1.0, most_rank as f64) as usize),
            penalty: fixed.penalty.unwrap_or(noise * weight.sqrt() * 2_f64.powi(penalty)),
            weight,
        }
    };
    if fixed.rank == Some(0)
        || (fixed.rank.is_some() && fixed.weight.is_some() && fixed.penalty.is_some())
    {
        return Ok(at([0; 3]));
    }
    let (shown, judged) = split(lines, keys);
    let trials = Trials { shown: Clicked::new(&shown, keys), judged };
    let mut tried = vec![at([0; 3])];
    let (mut here, mut best) = ([0; 3], trials.score(tried[0])?);
    loop {
        let start = here;
        for (axis, step) in [(2, 1), (2, -1), (1, 1), (1, -1), (0, 1), (0, -1)] {
            loop {
                let mut next = here;
                next[axis] += step;
                if tried.contains(&at(next)) || tried.len() >= MOST_TRIALS {
                    break;
                }
                control.step("trials", tried.len(), MOST_TRIALS)?;
                tried.push(at(next));
                let score = trials.score(at(next))?;
                if score <= best * (1.0 + GAIN) {
                    break;
                }
                (here, best) = (next, score);
            }
        }
        if here == start {
            return Ok(at(here));
        }
    }
}

/// Deals the clicks by their contents. A row that would show none shows all.
fn split(lines: &Lines, keys: &[u64]) -> (Lines, Vec<(usize, Vec<u32>)>) {
    let mut judged = Vec::new();
    let shown = Lines::made(0..lines.len(), |i, entries| {
        let key =
            lines.places_of(i).iter().fold(0, |key: u64, &j| key.wrapping_add(keys[j as usize]));
        let is_held = |j: u32| mix(mix(key) ^ keys[j as usize]).is_multiple_of(HELD_OUT);
        let held: Vec<u32> = lines.places_of(i).iter().copied().filter(|&j| is_held(j)).collect();
        let shows_all = held.is_empty() || held.len() == lines.span(i).len();
        entries.extend(lines.entries(i).filter(|entry| shows_all || !is_held(entry.place)));
        judged.extend((!shows_all).then_some((key, i, held)));
    });
    judged.sort_unstable();
    judged.truncate((SCORES / keys.len()).clamp(JUDGED.start, JUDGED.end));
    (shown, judged.into_iter().map(|(_, i, held)| (i, held)).collect())
}

impl Trials<'_> {
    /// The summed normalised discounted cumulative gain.
    fn score(&self, chosen: Chosen) -> Result<f64> {
        /// So many rows are scored by one product.
        const BATCH: usize = 24;
        let mut factors = Factors::start(&self.shown, chosen);
        (0..SWEEPS).try_for_each(|_| factors.sweep(&self.shown).map(drop))?;
        let [rows, columns] = &factors.vectors;
        let piece = |part: std::ops::Range<usize>| {
            let mut sum = 0.0;
            for batch in self.judged[part].chunks(BATCH) {
                let numbers: Vec<usize> = batch.iter().map(|row| row.0).collect();
                let scores = linalg::product(rows.select(Axis(0), &numbers).view(), columns.t());
                for ((i, held), scores) in batch.iter().zip(flat(&scores).chunks(columns.nrows())) {
                    sum += ndcg(scores, self.shown.rows.places_of(*i), held, 0, DEPTH);
                }
            }
            sum
        };
        Ok(parallel::reduce(
            0..self.judged.len(),
            self.judged.len() / (2 * BATCH),
            &piece,
            &|a, b| a + b,
        ))
    }
}

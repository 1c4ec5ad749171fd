//! The sets of levels whose errors are worked out together.
//!
//! Given the dense coefficients, two levels' errors are related only through a chain of tasks. Where
//! groupings nest, or cross in some hundreds of levels, each connected set is one cluster, and nothing is
//! approximate. A larger set is cut up, so that time and memory stay linear in the levels. The errors of
//! different clusters then count as independent, and the likelihood is a lower bound.

use std::ops::Range;

use crate::error::Result;
use crate::shards::Peers;

/// A cluster costs the cube of its slots in every round.
pub const LARGEST: usize = 400;
pub const NO_SLOT: u32 = u32::MAX;

/// Consecutive runs of slots, and the layout of a list that holds a square matrix for each.
#[derive(Clone, Debug, Default)]
pub struct Clusters {
    /// Each one's slots, and where its matrix begins.
    spans: Vec<(Range<usize>, usize)>,
    of_slot: Vec<u32>,
    entries: usize,
}

impl Clusters {
    pub fn push(&mut self, size: usize) {
        let first = self.of_slot.len();
        self.of_slot.resize(first + size, self.spans.len() as u32);
        self.spans.push((first..first + size, self.entries));
        self.entries += size * size;
    }

    pub fn slots(&self) -> usize {
        self.of_slot.len()
    }

    pub fn entries(&self) -> usize {
        self.entries
    }

    /// Each one's slots, and the place of its matrix.
    pub fn iter(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.spans.iter().map(|(slots, first)| (slots.clone(), *first..first + slots.len().pow(2)))
    }

    #[inline]
    pub fn of(&self, slot: u32) -> u32 {
        self.of_slot[slot as usize]
    }

    /// The slots of a slot's cluster, and the place of its own row in their matrix.
    #[inline]
    pub fn row(&self, slot: u32) -> (Range<usize>, Range<usize>) {
        let (slots, first) = &self.spans[self.of(slot) as usize];
        let start = first + (slot as usize - slots.start) * slots.len();
        (slots.clone(), start..start + slots.len())
    }

    /// The place of two slots' entry, if they are in one cluster.
    #[inline]
    pub fn entry(&self, a: u32, b: u32) -> Option<usize> {
        let (slots, first) = &self.spans[self.of(a) as usize];
        let [a, b] = [a, b].map(|slot| (slot as usize).wrapping_sub(slots.start));
        (b < slots.len()).then(|| first + a * slots.len() + b)
    }
}

/// Each level's set goes by its least member.
struct Sets(Vec<u32>);

impl Sets {
    fn find(&mut self, mut level: u32) -> u32 {
        while self.0[level as usize] != level {
            self.0[level as usize] = self.0[self.0[level as usize] as usize];
            level = self.0[level as usize];
        }
        level
    }

    fn join(&mut self, a: u32, b: u32) {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b) as usize] = a.min(b);
    }

    /// Joins the `open` levels that any worker has in one list.
    fn connected<'a>(
        open: &[bool],
        lists: impl Iterator<Item = &'a [u32]>,
        peers: Peers<'_>,
    ) -> Result<Self> {
        let mut sets = Self((0..open.len() as u32).collect());
        for levels in lists {
            let mut levels =
                levels.iter().filter(|&&level| open.get(level as usize) == Some(&true));
            if let Some(&first) = levels.next() {
                levels.for_each(|&other| sets.join(first, other));
            }
        }
        if peers.exist() {
            let links = (0..).zip(&sets.0).filter(|(level, parent)| level != *parent);
            let links = links.flat_map(|(level, &parent)| [level, parent].map(f64::from)).collect();
            peers
                .gather(links)?
                .chunks_exact(2)
                .for_each(|pair| sets.join(pair[0] as u32, pair[1] as u32));
        }
        Ok(sets)
    }
}

/// Where each level's slots begin, and whether no connected set had to be cut.
pub struct Arrangement {
    pub slots: Vec<u32>,
    pub clusters: Clusters,
    pub is_exact: bool,
}

/// Each grouping has a range of levels, and the slots of each. `tasks` has every row's level of
/// each grouping, or [`NO_SLOT`].
pub fn arrange(
    groupings: &[(Range<usize>, usize)],
    tasks: &[Vec<u32>],
    peers: Peers<'_>,
) -> Result<Arrangement> {
    let widths: Vec<usize> =
        groupings.iter().flat_map(|(levels, k)| levels.clone().map(|_| *k)).collect();
    let mut seen = vec![0.0; widths.len()];
    let named = tasks.iter().flatten().filter(|&&level| level != NO_SLOT);
    named.for_each(|&level| seen[level as usize] = 1.0);
    peers.sum(&mut [&mut seen])?;
    let mut open: Vec<bool> = seen.iter().map(|&seen| seen > 0.0).collect();
    let mut coarsest: Vec<_> = groupings.iter().map(|(levels, _)| levels.clone()).collect();
    coarsest.sort_by_key(|levels| open[levels.clone()].iter().filter(|&&open| open).count());
    let (mut homes, mut is_exact) = (Vec::new(), true);
    let take_small_sets = |open: &mut [bool], per_list: usize| -> Result<Vec<(usize, usize)>> {
        let lists = tasks.iter().flat_map(|levels| levels.chunks(per_list));
        let (mut sets, mut sizes) = (Sets::connected(open, lists, peers)?, vec![0; open.len()]);
        let mut members: Vec<_> = (0..open.len())
            .filter(|&l| open[l])
            .map(|l| (sets.find(l as u32) as usize, l))
            .collect();
        members.iter().for_each(|&(set, level)| sizes[set] += widths[level]);
        let is_alone =
            |set: usize, level: usize| per_list < usize::MAX && sizes[set] == widths[level];
        members.retain(|&(set, level)| sizes[set] <= LARGEST && !is_alone(set, level));
        members.iter().for_each(|&(_, level)| open[level] = false);
        Ok(members)
    };
    // What is too large to solve keeps together the levels that share rows, whose errors are related the most.
    // Failing that, it gives up its coarsest grouping, whose levels connect the most.
    for levels in coarsest {
        homes.extend(take_small_sets(&mut open, usize::MAX)?);
        is_exact &= !open.contains(&true);
        homes.extend(take_small_sets(&mut open, groupings.len())?);
        let left: Vec<usize> = levels.filter(|&level| std::mem::take(&mut open[level])).collect();
        let are_few = left.iter().map(|&level| widths[level]).sum::<usize>() <= LARGEST;
        homes.extend(left.iter().map(|&level| (if are_few { left[0] } else { level }, level)));
    }
    homes.sort_unstable();
    let (mut slots, mut clusters) = (vec![NO_SLOT; widths.len()], Clusters::default());
    for members in homes.chunk_by(|a, b| a.0 == b.0) {
        let mut size = 0;
        for &(_, level) in members {
            slots[level] = (clusters.slots() + size) as u32;
            size += widths[level];
        }
        clusters.push(size);
    }
    Ok(Arrangement { slots, clusters, is_exact })
}

//! The best few of many scores.

use super::input::{Id, Ids};

/// The `count` highest scores with their ids, best first, leaving out the lines in `skipped`. Ties go
/// to the earlier line.
pub(super) fn best<'a>(
    ids: &'a Ids,
    scores: &[f64],
    skipped: &[u32],
    count: usize,
) -> Vec<(&'a Id, f64)> {
    let lines = best_lines(&scores[..ids.len()], skipped, count);
    lines.into_iter().map(|line| (&ids.all()[line], scores[line])).collect()
}

/// The normalised discounted cumulative gain of a ranking, cut at `depth`. `wanted` is sorted, and
/// `absent` more are wanted that no ranking can hold.
pub(super) fn ndcg(
    scores: &[f64],
    skipped: &[u32],
    wanted: &[u32],
    absent: usize,
    depth: usize,
) -> f64 {
    let gain = |place: usize| (place as f64 + 2.0).log2().recip();
    let top = best_lines(scores, skipped, depth);
    let hits = (0..top.len()).filter(|&place| wanted.binary_search(&(top[place] as u32)).is_ok());
    hits.map(gain).sum::<f64>() / (0..(wanted.len() + absent).min(depth)).map(gain).sum::<f64>()
}

/// The numbers of the best lines. `skipped` is sorted.
fn best_lines(scores: &[f64], skipped: &[u32], count: usize) -> Vec<usize> {
    let order = |a: &usize, b: &usize| scores[*b].total_cmp(&scores[*a]).then(a.cmp(b));
    let (mut kept, mut least) = (Vec::new(), f64::NEG_INFINITY);
    for (line, &score) in scores.iter().enumerate() {
        if score > least && skipped.binary_search(&(line as u32)).is_err() {
            kept.push(line);
            if kept.len() > count.saturating_mul(2) {
                kept.select_nth_unstable_by(count, order);
                least = scores[kept[count]];
                kept.truncate(count);
            }
        }
    }
    kept.sort_unstable_by(order);
    kept.truncate(count);
    kept
}

//! Series at uneven times, as stretches of whole steps.

use super::Series;

/// The most steps that a series may cover for each of its rows. Office hours cover 4.2.
const SPARSEST: usize = 8;

/// The finite pairs of a time and a value, earliest first.
pub(super) fn in_order(&(times, values): &Series<'_>) -> Vec<(f64, f64)> {
    let mut points: Vec<_> = times.iter().copied().zip(values.iter().copied()).collect();
    points.retain(|(time, value)| time.is_finite() && value.is_finite());
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    points
}

fn gaps(points: &[(f64, f64)]) -> impl Iterator<Item = f64> {
    points.windows(2).map(|pair| pair[1].0 - pair[0].0)
}

/// The mean of the gaps that are near the median one, so that months of 28 to 31 days give 30.4.
pub(super) fn usual_step(series: &[Vec<(f64, f64)>]) -> Option<f64> {
    let mut gaps: Vec<f64> = series.iter().flat_map(|points| gaps(points)).collect();
    gaps.retain(|gap| gap.is_normal());
    let middle = gaps.len().checked_sub(1)? / 2;
    let median = *gaps.select_nth_unstable_by(middle, f64::total_cmp).1;
    gaps.retain(|gap| (gap / median - 1.0).abs() < 0.25);
    Some(median + gaps.iter().map(|gap| gap - median).sum::<f64>() / gaps.len() as f64)
}

/// A series with one value at each step. It is cut at its longest gaps, until the rest are few
/// enough to fill.
pub(super) fn stretches(points: &[(f64, f64)], step: f64) -> impl Iterator<Item = Vec<f64>> {
    let mut room = (SPARSEST * points.len()) as f64 * step;
    let mut longest = f64::INFINITY;
    if gaps(points).sum::<f64>() > room {
        let mut gaps: Vec<f64> = gaps(points).collect();
        gaps.sort_by(f64::total_cmp);
        let overflows = |gap: &f64| {
            room -= gap;
            room < 0.0
        };
        longest = gaps.into_iter().find(overflows).unwrap_or(longest);
    }
    points.chunk_by(move |a, b| b.0 - a.0 < longest).map(move |points| filled(points, step))
}

/// The mean of the values at each step, and a straight line through the steps that have none.
fn filled(points: &[(f64, f64)], step: f64) -> Vec<f64> {
    let (mut values, mut count) = (Vec::<f64>::with_capacity(points.len()), 0.0);
    for &(time, value) in points {
        let place = ((time - points[0].0) / step + 0.5) as usize;
        let (last, ahead) = (values.last().copied().unwrap_or(value), place + 1 - values.len());
        if ahead == 0 {
            count += 1.0;
            values[place] += (value - last) / count;
        } else {
            count = 1.0;
            values.extend((1..ahead).map(|i| last + (value - last) * (i as f64 / ahead as f64)));
            values.push(value);
        }
    }
    values
}

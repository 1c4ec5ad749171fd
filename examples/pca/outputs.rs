//! The rows' coordinates, the components, and the plot.

use std::collections::BTreeMap;
use std::path::Path;

use subspaces::online::Pca;

use crate::job::Job;
use crate::support::cli::{self, Result};
use crate::support::plot::{self, Axis, Panel, Series};
use crate::support::progress;
use crate::support::sketches::Components;
use crate::{Arguments, matrix};

/// Some rows' labels, and their first two coordinates.
pub type Sample = Vec<(String, [f64; 2])>;

/// Writes `--scores`, and returns the rows to draw. A sketch needs a second pass for either.
pub fn coordinates(job: &mut Job<'_>, pca: &Pca) -> Result<Sample> {
    const MOST_DRAWN: usize = 1500;
    let Arguments { scores, plot, label, single, .. } = job.arguments;
    let (is_held, is_drawn) = (job.held.is_some(), plot.is_some() && pca.rank() >= 2);
    if scores.is_none() && !is_drawn {
        return Ok(Vec::new());
    } else if !is_held {
        job.data.rewind()?;
    }
    let (rows, mut sample, mut done) = (job.rows, Vec::new(), 0);
    let bar = progress::bar("coordinates", Some(rows));
    let mut next = || -> Result<_> {
        let block = if is_held { job.held.take() } else { job.data.read(job.batch)? };
        let Some(block) = block.map(|block| job.data.matched(block)) else { return Ok(None) };
        let found = pca.transform(block.batch(*single)?)?;
        // Multiples of the golden ratio fall evenly, and in step with no period of the rows.
        let is_kept = |i: &usize| {
            ((done + i) as f64 * 0.618_033_988_749_895).fract() * rows as f64 <= MOST_DRAWN as f64
        };
        for i in (0..found.nrows()).filter(|_| is_drawn).filter(is_kept) {
            sample.push((
                block.labels.get(i).cloned().unwrap_or_default(),
                [found[(i, 0)], found[(i, 1)]],
            ));
        }
        done += found.nrows();
        bar.set_position(done as u64);
        Ok(Some((found, block.labels)))
    };
    match scores {
        Some(path) => {
            let is_npy = matrix::is_npy(path, false)?;
            if is_npy && label.is_some() {
                cli::remark("NPY holds no labels; name --scores as .csv to keep them");
            }
            let names = (1..=pca.rank()).map(|i| format!("pc{i}")).chain(label.clone());
            matrix::save(path, is_npy, (rows, pca.rank()), names, next)?;
        }
        None => while next()?.is_some() {},
    }
    Ok(sample)
}

pub fn save_components(path: &Path, pca: &Pca, names: Option<Vec<String>>) -> Result<()> {
    let (shape, mut rows) =
        (pca.components().dim(), Some((pca.components().to_owned(), Vec::new())));
    let numbered = || (1..=shape.1).map(|j| format!("x{j}")).collect();
    let names = pca.names().map(<[String]>::to_vec).or(names).unwrap_or_else(numbered);
    matrix::save(path, matrix::is_npy(path, true)?, shape, names, || Ok(rows.take()))
}

/// A series for each of the commonest labels, or for each quarter of the rows if they are many numbers.
fn groups(mut sample: Sample, unlabelled: &str) -> Vec<Series> {
    const MOST_LABELS: usize = 10;
    let mut groups = BTreeMap::<String, Vec<[f64; 2]>>::new();
    sample.iter().for_each(|(label, point)| groups.entry(label.clone()).or_default().push(*point));
    let mut groups = Vec::from_iter(groups);
    let number = |label: &str| label.parse::<f64>().unwrap_or(f64::INFINITY);
    if groups.len() > MOST_LABELS
        && groups.iter().all(|group| group.0.is_empty() || number(&group.0).is_finite())
    {
        groups.retain(|group| group.0.is_empty());
        sample.retain(|row| !row.0.is_empty());
        sample.sort_by(|a, b| number(&a.0).total_cmp(&number(&b.0)));
        groups.extend(sample.chunks(sample.len().div_ceil(4)).map(|rows| {
            let [low, high] = [0, rows.len() - 1].map(|i| format!("{:.2e}", number(&rows[i].0)));
            (
                format!("{} to {}", number(&low), number(&high)),
                rows.iter().map(|row| row.1).collect(),
            )
        }));
    } else if groups.len() > MOST_LABELS {
        groups.sort_by_key(|group| std::cmp::Reverse(group.1.len()));
        let others = groups.drain(MOST_LABELS..).flat_map(|group| group.1).collect();
        groups.insert(0, ("(others)".to_owned(), others));
    }
    let series = |(label, points): (String, Vec<[f64; 2]>)| {
        let name = if label.is_empty() { unlabelled } else { &label };
        Series { line: false, dots: true, ..Series::new(name, points) }
    };
    groups.into_iter().map(series).collect()
}

pub fn draw(path: &Path, title: String, results: &[Components], sample: Sample) -> Result<()> {
    let shares = |result: &Components| {
        let points =
            (1..).zip(result.ratios.iter().flatten()).map(|(i, &ratio)| [f64::from(i), ratio]);
        Series { dots: true, ..Series::new(&result.method, points) }
    };
    let rank = results[0].variances.len();
    let ticks = (1..=rank).step_by(rank.div_ceil(10).max(1)).map(|i| (i as f64, i.to_string()));
    let x = Axis { ticks: Some(ticks.collect()), ..("component".into()) };
    let y = Axis { covers: vec![0.0], ..("share of the variance".into()) };
    // The labels need the colours, so then only the first method is drawn.
    let has_labels = sample.iter().any(|row| !row.0.is_empty());
    let series = results.iter().take(if has_labels { 1 } else { usize::MAX }).map(shares).collect();
    let mut panels = vec![Panel { title, x, y, series, ..Panel::default() }];
    if !sample.is_empty() {
        let series = groups(sample, if has_labels { "(no label)" } else { &results[0].method });
        let (title, x, y) = ("the rows' coordinates".to_owned(), "pc1".into(), "pc2".into());
        panels.push(Panel { title, x, y, series, ..Panel::default() });
    }
    plot::save(path, &panels)
}

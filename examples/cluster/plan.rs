//! Which worker reads which file.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::network::Network;
use crate::support::Result;
use crate::support::source::{Purpose, Selection, Source};

/// A file as one worker sees it. Files that agree in all of this are one file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Seen {
    name: PathBuf,
    length: u64,
    head: u32,
    dimension: usize,
    columns: Vec<String>,
}

/// `None` if the file is not on this machine.
fn look(path: &Path, selection: &Selection, purpose: Purpose<'_>) -> Result<Option<Seen>> {
    if !path.exists() {
        return Ok(None);
    }
    let (source, mut head) = (Source::open(path, selection, purpose)?, Vec::new());
    std::fs::File::open(path)?.take(1 << 20).read_to_end(&mut head)?;
    let (length, head) = (path.metadata()?.len(), crc32fast::hash(&head));
    Ok(Some(Seen {
        name: path.to_owned(),
        length,
        head,
        dimension: source.dimension(),
        columns: source.feature_names(),
    }))
}

/// This worker's files, and the dimension of all. Every file that any process names is read once,
/// by the least loaded worker that can see it.
pub fn assign(
    network: &mut Network<'_>,
    files: &[PathBuf],
    selection: &Selection,
    purpose: Purpose<'_>,
) -> Result<(Vec<PathBuf>, usize)> {
    let own = files
        .iter()
        .map(|path| Ok((path.clone(), look(path, selection, purpose)?)))
        .collect::<Result<Vec<_>>>();
    let lists = network.share(own)?;
    let mut distinct: Vec<&Seen> = Vec::new();
    for seen in lists.iter().flatten().filter_map(|(_, seen)| seen.as_ref()) {
        distinct.extend((!distinct.contains(&seen)).then_some(seen));
    }
    if let Some((name, _)) =
        lists.iter().flatten().find(|(name, _)| distinct.iter().all(|seen| seen.name != *name))
    {
        return Err(format!("{}: no process can find this file", name.display()).into());
    }
    let (mut loads, mut mine) = (vec![0; lists.len()], Vec::new());
    for &seen in &distinct {
        let first = distinct.iter().find(|other| !other.columns.is_empty()).unwrap_or(&distinct[0]);
        if seen.dimension != first.dimension
            || (!seen.columns.is_empty() && seen.columns != first.columns)
        {
            return Err(format!(
                "{}: its {} columns are not the {} of {}, in that order",
                seen.name.display(),
                seen.dimension,
                first.dimension,
                first.name.display()
            )
            .into());
        }
        let holders = (0..lists.len())
            .filter(|&worker| lists[worker].iter().any(|(_, other)| other.as_ref() == Some(seen)));
        let worker = holders.min_by_key(|&worker| loads[worker]).unwrap_or(0);
        loads[worker] += seen.length;
        mine.extend((worker == network.index()).then(|| seen.name.clone()));
    }
    Ok((mine, distinct.first().ok_or("no process was given a file")?.dimension))
}

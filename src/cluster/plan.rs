//! Which worker reads which file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use same_file::Handle;
use serde::{Deserialize, Serialize};

use super::settings::failure;
use super::worker::Worker;
use crate::error::{Error, Result};
use crate::io::{Heading, Reader, Source};

/// What tells that the files of two processes, perhaps on two machines, are one.
#[derive(Clone, Serialize, Deserialize)]
struct Marks {
    length: u64,
    /// Its number on its disk, its last change and the CRC-32 of its start. All the names of a file
    /// share these, also over a network.
    identity: (String, Option<SystemTime>, u32),
    /// The CRC-32 of all of it, if another of its name and length may be a copy.
    contents: Option<u32>,
}

/// An input as one process sees it.
#[derive(Clone, Serialize, Deserialize)]
struct Seen {
    name: PathBuf,
    /// None for a pipe, which is its process's own.
    marks: Option<Marks>,
    heading: Heading,
}

impl Seen {
    /// Whether the two are one file, or `None` if only their whole contents can tell.
    fn is(&self, other: &Self) -> Option<bool> {
        let (Some(ours), Some(theirs)) = (&self.marks, &other.marks) else { return Some(false) };
        if ours.length != theirs.length || ours.identity.2 != theirs.identity.2 {
            Some(false)
        } else if ours.identity == theirs.identity || self.name != other.name {
            Some(ours.identity == theirs.identity)
        } else {
            Some(ours.contents? == theirs.contents?)
        }
    }
}

fn checksum(path: &Path, most: u64) -> io::Result<u32> {
    let (mut reader, mut hasher) =
        (BufReader::with_capacity(1 << 20, File::open(path)?.take(most)), crc32fast::Hasher::new());
    while let count @ 1.. = reader.fill_buf().inspect(|bytes| hasher.update(bytes))?.len() {
        reader.consume(count);
    }
    Ok(hasher.finalize())
}

fn marks(path: &Path) -> io::Result<Marks> {
    let about = path.metadata()?;
    #[cfg(unix)]
    let place = std::os::unix::fs::MetadataExt::ino(&about).to_string();
    #[cfg(not(unix))]
    let place = path.canonicalize()?.display().to_string();
    Ok(Marks {
        length: about.len(),
        identity: (place, about.modified().ok(), checksum(path, 1 << 20)?),
        contents: None,
    })
}

/// An input for a worker to read. A pipe cannot be opened twice, so it stays open.
pub(super) enum Assigned {
    File(PathBuf),
    Pipe(Box<Source>),
}

/// What a process can see of its list. Its pipes are added to `own`.
fn look(paths: &[PathBuf], reader: &Reader, own: &mut Vec<Assigned>) -> Result<Vec<Seen>> {
    let mut seen = Vec::<Seen>::new();
    for (i, path) in
        paths.iter().enumerate().filter(|(_, path)| path.exists() || path.as_os_str() == "-")
    {
        let failed = |error| Error::file(path.display(), error);
        let marks = path.is_file().then(|| marks(path).map_err(failed)).transpose()?;
        let is_same = |other: &Seen| {
            marks.as_ref().zip(other.marks.as_ref()).is_some_and(|(a, b)| a.identity == b.identity)
                && Handle::from_path(path).ok() == Handle::from_path(&other.name).ok()
        };
        if paths[i + 1..].contains(path) || seen.iter().any(is_same) {
            return Err(Error::file(path.display(), "this file is named twice"));
        }
        let source = reader.open(path)?;
        seen.push(Seen { name: path.clone(), marks, heading: source.heading() });
        own.extend(source.is_pipe().then(|| Assigned::Pipe(source.into())));
    }
    Ok(seen)
}

/// This worker's inputs, and the heading of all. Every file that any process names is read once, by
/// the least loaded worker that can see it.
pub(super) fn assign(
    worker: &Worker<'_>,
    paths: &[PathBuf],
    reader: &Reader,
) -> Result<(Vec<Assigned>, Heading)> {
    let leader = |k: usize| {
        (0..k)
            .rev()
            .take_while(|&j| worker.process_of(j) == worker.process_of(k))
            .last()
            .unwrap_or(k)
    };
    let (mut own, leads) = (Vec::new(), leader(worker.index()) == worker.index());
    let mut seen = if leads { look(paths, reader, &mut own)? } else { Vec::new() };
    let (first_look, named): (Vec<Vec<Seen>>, Vec<Vec<PathBuf>>) =
        worker.share(&(seen.clone(), paths.to_vec()))?.into_iter().unzip();
    for file in &mut seen {
        if first_look.iter().flatten().any(|other| file.is(other).is_none())
            && let Some(marks) = &mut file.marks
        {
            marks.contents = Some(
                checksum(&file.name, u64::MAX)
                    .map_err(|error| Error::file(file.name.display(), error))?,
            );
        }
    }
    let lists = worker.share(&seen)?;
    let all = || lists.iter().flatten();
    if let Some(name) = named.iter().flatten().find(|name| all().all(|seen| seen.name != **name)) {
        return Err(Error::file(name.display(), "no process can find this file"));
    }
    let first = all().find(|seen| seen.heading.has_names()).or(all().next());
    let first = first.ok_or_else(|| failure("no process was given a file"))?;
    let (mut distinct, mut loads): (Vec<&Seen>, _) = (Vec::new(), vec![0; lists.len()]);
    for seen in all() {
        seen.heading.check(&first.heading)?;
        let is_it = |other: &&Seen| other.is(seen) == Some(true);
        let Some(marks) = seen.marks.as_ref().filter(|_| !distinct.iter().any(is_it)) else {
            continue;
        };
        distinct.push(seen);
        let holders =
            (0..lists.len()).filter_map(|k| Some((k, lists[leader(k)].iter().find(is_it)?)));
        let (k, theirs) = holders.min_by_key(|&(k, _)| loads[k]).unwrap_or((0, seen));
        loads[k] += marks.length;
        own.extend((k == worker.index()).then(|| Assigned::File(theirs.name.clone())));
    }
    Ok((own, first.heading.clone()))
}

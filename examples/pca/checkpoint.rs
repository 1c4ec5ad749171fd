//! Saving a sketch as it goes, so that a killed run resumes with the same result.
//!
//! A checkpoint is the line `subspaces pca checkpoint 1`, a postcard record, and the CRC-32 of both.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::support::sketches::AnySketch;
use crate::support::{Result, in_file};

const MAGIC: &[u8] = b"subspaces pca checkpoint ";
const VERSION: &[u8] = b"1\n";

/// The data file's length and CRC-32, and the settings.
type Origin = ((u64, u32), String);

pub struct Checkpoint {
    path: PathBuf,
    origin: Origin,
    next_save: Instant,
}

fn fingerprint(path: &Path) -> std::io::Result<(u64, u32)> {
    let (mut reader, mut hasher, mut length) =
        (BufReader::with_capacity(1 << 20, File::open(path)?), crc32fast::Hasher::new(), 0);
    loop {
        let count = reader.fill_buf().inspect(|bytes| hasher.update(bytes))?.len();
        if count == 0 {
            return Ok((length, hasher.finalize()));
        }
        reader.consume(count);
        length += count as u64;
    }
}

impl Checkpoint {
    pub fn new(path: &Path, data: Option<&Path>, settings: String) -> Result<Self> {
        let data = data.map_or(Ok((0, 0)), |data| in_file(data, fingerprint(data)))?;
        Ok(Self { path: path.to_owned(), origin: (data, settings), next_save: Instant::now() })
    }

    /// The rows done and their sketch, or `None` if there is no checkpoint yet.
    pub fn load(&self) -> Result<Option<(usize, AnySketch)>> {
        match fs::read(&self.path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            bytes => {
                in_file(&self.path, bytes.map_err(Into::into).and_then(|bytes| self.parse(&bytes)))
                    .map(Some)
            }
        }
    }

    fn parse(&self, bytes: &[u8]) -> Result<(usize, AnySketch)> {
        if !bytes.starts_with(MAGIC) {
            return Err("this file is not a checkpoint; remove it, or choose another name".into());
        }
        let checked = bytes
            .split_last_chunk()
            .filter(|(body, sum)| crc32fast::hash(body) == u32::from_le_bytes(**sum));
        let (body, _) =
            checked.ok_or("the checkpoint is cut short or damaged; remove it to start again")?;
        let record = body
            .strip_prefix(&[MAGIC, VERSION].concat()[..])
            .ok_or("the checkpoint is from a newer version")?;
        let ((data, settings), rows, sketch) =
            postcard::from_bytes::<(Origin, usize, AnySketch)>(record)
                .map_err(|_| "the checkpoint's sketch is inconsistent, or from a newer version")?;
        if data != self.origin.0 {
            return Err("the checkpoint was made from other data; remove it to start again".into());
        }
        if settings != self.origin.1 {
            return Err(format!("the checkpoint was made with other settings: {settings}").into());
        }
        Ok((rows, sketch))
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next_save
    }

    /// Writes beside the checkpoint and then renames, so a kill leaves the old one or the new.
    pub fn save(&mut self, rows: usize, sketch: &AnySketch) -> Result<()> {
        let start = Instant::now();
        let bytes = [MAGIC, VERSION, &postcard::to_stdvec(&(&self.origin, rows, sketch))?].concat();
        let mut partial = self.path.clone().into_os_string();
        partial.push(".partial");
        let write = || {
            let mut file = File::create(&partial)?;
            file.write_all(&bytes)?;
            file.write_all(&crc32fast::hash(&bytes).to_le_bytes())?;
            file.sync_all()?;
            fs::rename(&partial, &self.path)
        };
        in_file(&self.path, write())?;
        // Saving takes at most a twentieth of the run.
        self.next_save = start + (20 * start.elapsed()).max(Duration::from_millis(100));
        Ok(())
    }
}

//! A checkpoint that belongs to one file and one set of settings.
//!
//! It is the line `subspaces pca checkpoint 1`, a postcard record, and a CRC-32 of both. The record
//! holds the data file's length and CRC-32, the settings, the rows done and the sketch.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use subspaces::{Error, io::Checkpoint};

use crate::support::cli::Result;
use crate::support::sketches::AnySketch;

/// The data file's length and CRC-32, and the settings.
type Origin = ((u64, u32), String);

pub struct Resumption {
    checkpoint: Checkpoint,
    origin: Origin,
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

impl Resumption {
    pub fn new(path: &Path, data: Option<&Path>, settings: String) -> Result<Self> {
        if data.is_some_and(|path| !path.is_file()) {
            return Err("--checkpoint needs a file, and not a pipe".into());
        }
        let data = data.map_or(Ok((0, 0)), |data| {
            fingerprint(data).map_err(|error| Error::file(data.display(), error))
        })?;
        Ok(Self { checkpoint: Checkpoint::new(path, "pca", 1), origin: (data, settings) })
    }

    /// The rows done and their sketch, or `None` if there is no checkpoint yet.
    pub fn load(&self) -> Result<Option<(usize, AnySketch)>> {
        let Some(((data, settings), rows, sketch)) =
            self.checkpoint.load::<(Origin, usize, AnySketch)>()?
        else {
            return Ok(None);
        };
        let outcome = if data != self.origin.0 {
            Err("the checkpoint was made from other data; remove it to start again".to_owned())
        } else if settings != self.origin.1 {
            Err(format!("the checkpoint was made with other settings: {settings}"))
        } else {
            Ok(Some((rows, sketch)))
        };
        Ok(outcome.map_err(|cause| Error::file(self.checkpoint.path().display(), cause))?)
    }

    pub fn is_due(&self) -> bool {
        self.checkpoint.is_due()
    }

    pub fn save(&mut self, rows: usize, sketch: &AnySketch) -> Result<()> {
        Ok(self.checkpoint.save(&(&self.origin, rows, sketch))?)
    }
}

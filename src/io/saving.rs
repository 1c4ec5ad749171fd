//! Values in files. A file is the line `subspaces KIND VERSION`, a postcard record, and the CRC-32
//! of both.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::limits::Limits;
use super::output::Output;
use crate::control::Budget;
use crate::error::{Error, Result};

/// What [`save`] writes. Its record is a note, and then the value.
const VALUE: &str = "subspaces value ";
const DAMAGED: &str = "it is cut short or damaged";

fn write(path: &Path, line: &str, record: &impl Serialize) -> Result<()> {
    let mut bytes = postcard::to_extend(record, line.as_bytes().to_vec())
        .map_err(|error| Error::file(path.display(), error))?;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    let mut file = Output::create(path)?;
    file.write_all(&bytes).map_err(|error| {
        error.downcast().unwrap_or_else(|error| Error::file(path.display(), error))
    })?;
    file.commit()
}

/// All of a file, if the system has room for it and for what it becomes.
fn contents(file: &File, bytes: &mut Vec<u8>) -> Result<(), String> {
    let length = file.metadata().map_or(0, |about| about.len());
    let room = Limits::of(Budget::UNLIMITED).admit(3, length.try_into().unwrap_or(usize::MAX));
    room.map_err(|_| {
        format!("its {} MiB are too much for the system's limit on memory", length >> 20)
    })?;
    { file }.read_to_end(bytes).map(drop).map_err(|error| error.to_string())
}

/// The version and the record of a file whose first line has this start.
fn unframe<'a>(bytes: &'a [u8], start: &str) -> Result<(u32, &'a [u8]), String> {
    let open = || {
        let (body, sum) = bytes.split_last_chunk()?;
        let rest = body
            .strip_prefix(start.as_bytes())
            .filter(|_| crc32fast::hash(body) == u32::from_le_bytes(*sum))?;
        let end = rest.iter().position(|&byte| byte == b'\n')?;
        Some((str::from_utf8(&rest[..end]).ok()?.parse().ok()?, &rest[end + 1..]))
    };
    open().ok_or_else(|| DAMAGED.to_owned())
}

/// postcard keeps no error's text, so a wrong type or version is found by asking the type again.
fn decode<T: DeserializeOwned>(record: &[u8]) -> Result<T, String> {
    if let Ok((value, [])) = postcard::take_from_bytes(record) {
        return Ok(value);
    }
    let format =
        postcard::from_bytes::<&str>(record).ok().filter(|name| name.starts_with("subspaces/"));
    let objection = format
        .and_then(|name| serde_json::from_value::<T>(serde_json::json!({ "format": name })).err());
    Err(match objection.map(|error| error.to_string()) {
        Some(cause) if !cause.starts_with("missing field") => cause,
        _ => format!("this is no saved value of that type and version, or {DAMAGED}"),
    })
}

/// Saves a fit, a sketch, a monitor, or any value of yours that holds them. The file is written
/// [whole or not at all](Output), with a checksum.
///
/// # Errors
/// [`Error::File`] if it cannot be written.
pub fn save(path: impl AsRef<Path>, value: &impl Serialize) -> Result<()> {
    save_with_note(path, value, "")
}

/// As [`save`], with a text beside the value, such as how it was made. [`load`] passes over it.
///
/// # Errors
/// As that.
pub fn save_with_note(path: impl AsRef<Path>, value: &impl Serialize, note: &str) -> Result<()> {
    write(path.as_ref(), &format!("{VALUE}1\n"), &(note, value))
}

/// Opens what [`save`] wrote, or a value in plain JSON or postcard, from this or any earlier release.
///
/// # Errors
/// [`Error::File`] if it is damaged, of another type, or from a newer version. In a file from
/// [`save`], the checksum finds any changed bit.
pub fn load<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<T> {
    Ok(load_with_note(path)?.0)
}

/// As [`load`], with the [note](save_with_note), which may be empty.
///
/// # Errors
/// As that.
pub fn load_with_note<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<(T, String)> {
    let open = || -> Result<_, String> {
        let mut bytes = Vec::new();
        contents(&File::open(&path).map_err(|error| error.to_string())?, &mut bytes)?;
        // A changed bit in the first line must not make it a file with no checksum.
        if bytes.iter().zip(VALUE.as_bytes()).filter(|(a, b)| a == b).count() + 1 >= VALUE.len() {
            let (1, record) = unframe(&bytes, VALUE)? else {
                return Err("it is from a newer version; upgrade subspaces".to_owned());
            };
            let (note, record) = postcard::take_from_bytes(record).map_err(|_| DAMAGED)?;
            return Ok((decode(record)?, note));
        }
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let value = match text.trim_ascii_start().first() {
            Some(b'{' | b'[') => serde_json::from_slice(text)
                .or_else(|error| decode(&bytes).map_err(|_| error.to_string())),
            _ => decode(&bytes),
        };
        Ok((value?, String::new()))
    };
    open().map_err(|cause| Error::file(path.as_ref().display(), cause))
}

/// A run's state, saved as it goes, so that a killed run can resume.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("state");
/// let mut checkpoint = subspaces::io::Checkpoint::new(&path, "count", 1);
/// let mut done: u64 = checkpoint.load()?.unwrap_or(0);
/// while done < 1000 {
///     done += 1;
///     if checkpoint.is_due() {
///         checkpoint.save(&done)?;
///     }
/// }
/// checkpoint.save(&done)?;
/// assert_eq!(checkpoint.load()?, Some(1000_u64));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Checkpoint {
    path: PathBuf,
    program: String,
    version: u32,
    next_save: Instant,
}

impl Checkpoint {
    /// For this program, whose record has this version.
    pub fn new(path: impl AsRef<Path>, program: &str, version: u32) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            program: program.to_owned(),
            version,
            next_save: Instant::now(),
        }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn start(&self) -> String {
        format!("subspaces {} checkpoint ", self.program)
    }

    fn with_record<T>(
        &self,
        take: impl FnOnce(u32, &[u8]) -> Result<T, String>,
    ) -> Result<Option<T>> {
        let open = || {
            let file = match File::open(&self.path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                file => file.map_err(|error| error.to_string())?,
            };
            let (start, mut bytes) = (self.start(), Vec::new());
            (&file)
                .take(start.len() as u64)
                .read_to_end(&mut bytes)
                .map_err(|error| error.to_string())?;
            if bytes != start.as_bytes() {
                let remedy = "remove it, or choose another name";
                return Err(format!("this file is not a checkpoint of {}; {remedy}", self.program));
            }
            contents(&file, &mut bytes)?;
            match unframe(&bytes, &start)
                .map_err(|cause| format!("{cause}; remove it to start again"))?
            {
                (version, _) if version > self.version => {
                    Err("the checkpoint is from a newer version".to_owned())
                }
                (version, record) => take(version, record).map(Some),
            }
        };
        open().map_err(|cause| Error::file(self.path.display(), cause))
    }

    /// The version of the saved record, which tells you the type to [`load`](Self::load).
    ///
    /// # Errors
    /// As that.
    pub fn saved_version(&self) -> Result<Option<u32>> {
        self.with_record(|version, _| Ok(version))
    }

    /// The saved record, or `None` if there is no checkpoint yet.
    ///
    /// # Errors
    /// [`Error::File`] if the file is something else, is damaged, or has a newer version.
    pub fn load<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.with_record(|_, record| decode(record))
    }

    /// Whether a save now keeps saving to a twentieth of the run, and to ten times a second.
    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next_save
    }

    /// A kill leaves the old checkpoint or the new.
    ///
    /// # Errors
    /// [`Error::File`] if it cannot be written.
    pub fn save(&mut self, record: &impl Serialize) -> Result<()> {
        let start = Instant::now();
        write(&self.path, &format!("{}{}\n", self.start(), self.version), record)?;
        self.next_save = start + (20 * start.elapsed()).max(Duration::from_millis(100));
        Ok(())
    }
}

//! Output files that never destroy an input, each other, or their own last version.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use same_file::Handle;

use super::input::is_standard_input;
use crate::error::{Error, Result};

/// Where writing to `path` would put the bytes, through any links, even to a file not yet there.
fn destination(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { break };
        let folder = folder.canonicalize()?;
        match fs::read_link(&path) {
            Ok(target) => path = folder.join(target),
            Err(_) => return Ok(folder.join(name)),
        }
    }
    Err(io::Error::other("this path leads to no file"))
}

/// A regular file's identity, which all its names share. Opening a pipe for it would block.
fn identity(path: &Path) -> Option<Handle> {
    if is_standard_input(path) {
        return regular(Handle::stdin());
    }
    path.is_file().then(|| Handle::from_path(path).ok())?
}

fn regular(handle: io::Result<Handle>) -> Option<Handle> {
    handle.ok().filter(|handle| handle.as_file().metadata().is_ok_and(|about| about.is_file()))
}

/// Whether this is a device or a pipe, which holds nothing to lose and cannot be renamed over.
fn is_special(path: &Path) -> bool {
    path.metadata().is_ok_and(|about| !about.is_file() && !about.is_dir())
}

/// Checks a program's outputs before it does any work.
///
/// # Errors
/// [`Error::File`] if one has no folder, or would replace an input, another output, or the file
/// that standard output goes to, under any name.
pub fn check_outputs(
    inputs: impl IntoIterator<Item: AsRef<Path>>,
    outputs: impl IntoIterator<Item: AsRef<Path>>,
) -> Result<()> {
    let mut files: Vec<Handle> =
        inputs.into_iter().filter_map(|input| identity(input.as_ref())).collect();
    files.extend(regular(Handle::stdout()));
    let mut places = Vec::new();
    for output in outputs.into_iter().filter(|output| !is_special(output.as_ref())) {
        let output = output.as_ref();
        let refuse = |problem: &str| Err(Error::file(output.display(), problem));
        if is_standard_input(output) {
            return refuse("an output needs a file's name; this one is for standard input");
        } else if output.is_dir() {
            return refuse("this output is a folder");
        }
        let place = destination(output).map_err(|error| Error::file(output.display(), error))?;
        let file = identity(output);
        if places.contains(&place) || file.as_ref().is_some_and(|file| files.contains(file)) {
            return refuse("this output would overwrite the input or another output");
        }
        places.push(place);
        files.extend(file);
    }
    Ok(())
}

/// A file that takes its name only when it is whole, with the last version's owner and permissions.
/// Dropped before [`commit`](Self::commit), it leaves no trace, and on Linux nor does a kill.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("report.txt");
/// use std::io::Write;
///
/// let mut file = subspaces::io::Output::create(&path)?;
/// writeln!(file, "all done")?;
/// assert!(!path.exists());
/// file.commit()?;
/// assert_eq!(std::fs::read_to_string(&path)?, "all done\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Output {
    path: PathBuf,
    writer: BufWriter<File>,
    /// Unless it is a device or a pipe.
    atomic: Option<AtomicWriteFile>,
}

impl Output {
    /// Starts the file. A link is followed.
    ///
    /// # Errors
    /// [`Error::File`] if its folder is missing, or it is protected from writing.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let open = || -> io::Result<_> {
            if is_special(path) {
                return Ok((File::create(path)?, None));
            } else if path.exists() {
                // Renaming would get round a file's write protection.
                File::options().write(true).open(path)?;
            }
            let atomic = AtomicWriteFile::open(destination(path)?)?;
            Ok((atomic.as_file().try_clone()?, Some(atomic)))
        };
        let (file, atomic) = open().map_err(|error| Error::file(path.display(), error))?;
        Ok(Self { path: path.to_owned(), writer: BufWriter::new(file), atomic })
    }

    /// Puts the file on disk, under its name.
    ///
    /// # Errors
    /// [`Error::File`] if that fails. The last version then stays.
    pub fn commit(mut self) -> Result<()> {
        let done =
            self.writer.flush().and_then(|()| self.atomic.map_or(Ok(()), AtomicWriteFile::commit));
        done.map_err(|error| Error::file(self.path.display(), error))
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), Error::file(self.path.display(), error))
    }
}

/// Its errors name the file.
impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).map_err(|error| self.named(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.named(error))
    }
}

//! Running an example, and reading its table.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use ndarray::Array2;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

/// A folder in which examples run.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn with(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.path(name), bytes).unwrap();
        self
    }

    pub fn with_npy(self, name: &str, array: &impl ndarray_npy::WriteNpyExt) -> Self {
        ndarray_npy::write_npy(self.path(name), array).unwrap();
        self
    }

    /// With a file of the folder that `SUBSPACES_DATA` names.
    pub fn with_data(self, name: &str) -> Self {
        self.with(name, std::fs::read(data(name)).unwrap())
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(program(words.next().unwrap()));
        command.args(words).current_dir(&self.0).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a shell script, in which the examples are commands.
    #[cfg(unix)]
    pub fn shell(&self, script: &str) -> Output {
        let folder = program("stream").with_file_name("");
        let script = format!("PATH='{}':$PATH; {script}", folder.display());
        Command::new("sh").args(["-c", &script]).current_dir(&self.0).output().unwrap()
    }

    /// Runs an example with a file of this folder written to its standard input.
    pub fn piped(&self, name: &str, line: &str) -> Output {
        let mut child = self.command(line).stdin(Stdio::piped()).spawn().unwrap();
        let (mut pipe, bytes) =
            (child.stdin.take().unwrap(), std::fs::read(self.path(name)).unwrap());
        // An example that refuses stops reading.
        std::thread::spawn(move || drop(pipe.write_all(&bytes)));
        child.wait_with_output().unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let entries = std::fs::read_dir(&self.0).unwrap();
        let mut names: Vec<String> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    #[track_caller]
    pub fn table(&self, line: &str) -> Table {
        Table::of(self.command(line).output().unwrap())
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, words: &[&str]) {
        assert_refused(&self.command(line).output().unwrap(), words);
    }
}

/// Whether this command's example is built with the features in use.
pub fn is_built(command: &str) -> bool {
    cfg!(feature = "cluster") || !command.contains("cluster ") && command != "cluster"
}

pub fn program(name: &str) -> PathBuf {
    let path =
        std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples").join(name);
    let path = path.with_extension(std::env::consts::EXE_EXTENSION);
    assert!(path.exists(), "run `cargo build --examples` first");
    path
}

pub fn data(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("SUBSPACES_DATA").expect("SUBSPACES_DATA names the data folder"))
        .join(name)
}

/// Exit code 1, no table, and one line that holds all of these words.
#[track_caller]
pub fn assert_refused(output: &Output, words: &[&str]) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(
        (output.status.code(), output.stdout.len(), message.lines().count()),
        (Some(1), 0, 1),
        "{message}"
    );
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} in {message}");
}

#[derive(Debug)]
pub struct Table {
    pub lines: Vec<HashMap<String, String>>,
    pub remarks: String,
}

/// The remarks may differ.
impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        self.lines == other.lines
    }
}

impl Table {
    #[track_caller]
    pub fn of(output: Output) -> Self {
        let remarks = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{remarks}");
        Self { remarks, ..Self::parse(&String::from_utf8(output.stdout).unwrap()) }
    }

    /// Drops the times, so that equal results compare equal.
    pub fn parse(text: &str) -> Self {
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let mut lines: Vec<HashMap<String, String>> =
            reader.deserialize().map(Result::unwrap).collect();
        lines.iter_mut().for_each(|line| drop(line.remove("seconds")));
        Self { lines, remarks: String::new() }
    }

    pub fn only(&self, column: &str, value: &str) -> Self {
        let lines = self.lines.iter().filter(|line| line[column] == value).cloned().collect();
        Self { lines, remarks: String::new() }
    }

    pub fn cells(&self, column: &str) -> Vec<&str> {
        self.lines.iter().map(|line| &line[column][..]).collect()
    }

    #[track_caller]
    pub fn numbers(&self, column: &str) -> Vec<f64> {
        assert!(!self.lines.is_empty());
        self.cells(column).iter().map(|cell| cell.parse().unwrap()).collect()
    }

    #[track_caller]
    pub fn get(&self, method: &str, column: &str) -> f64 {
        self.only("method", method).numbers(column)[0]
    }
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    approx::assert_relative_eq!(found, expected, epsilon = tolerance, max_relative = tolerance);
}

/// Columns of falling spread around a mean of 5.
pub fn random(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    Array2::from_shape_fn((rows, columns), |(_, j)| {
        5.0 + rng.random_range(-1.0..1.0) / (j + 1) as f64
    })
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes.as_ref()).unwrap();
    packer.finish().unwrap()
}

/// An NPY file of this type and shape, whatever the bytes.
pub fn npy(kind: &str, shape: &str, entries: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {kind}, 'fortran_order': False, 'shape': ({shape})}}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), entries]
        .concat()
}

pub fn csv_of(rows: &ndarray::ArrayRef2<f64>) -> String {
    let line = |row: ndarray::ArrayView1<'_, f64>| {
        row.iter().map(f64::to_string).collect::<Vec<_>>().join(",") + "\n"
    };
    rows.rows().into_iter().map(line).collect()
}

/// Ten interleaved tasks, in which task j has y = j + (j + 1) (a + 2 b) exactly.
pub fn exact_tasks(rows: usize, seed: u64) -> String {
    let x = random(rows, 3, seed) - 5.0;
    let line = |i: usize| {
        let (j, [a, b, c]) = ((i % 10) as f64, [0, 1, 2].map(|k| x[(i, k)]));
        format!("t{j},{},{a},{b},{c}\n", j + (j + 1.0) * (a + 2.0 * b))
    };
    "task,y,a,b,c\n".to_owned() + &(0..rows).map(line).collect::<String>()
}

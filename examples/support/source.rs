//! The examples' one reader: CSV or NPY, whole or a batch at a time.

use std::path::{Path, PathBuf};

use ndarray::{Array2, Axis};

use super::cells::{self, LARGEST, same_name};
use super::csv_file::{self, CsvFile};
use super::layout::Expected;
use super::npy_file::NpyFile;
use super::{Result, in_file};

/// Which part of a file to read.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct Selection {
    /// Take only the first N rows of a file
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    pub rows: Option<usize>,
    /// Leave these columns out, by name or by number from 1
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// Whether a CSV file has a header [default: judged from its first lines]
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new())]
    pub header: Option<bool>,
}

/// What the rows are for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Entries may be missing, and a line of separators alone is a row.
    Stream,
    /// No entry may be missing.
    Matrix,
    /// No feature or id may be missing, but a target may.
    Tasks { task: &'a str, target: &'a str },
}

/// Some rows, with NaN for what is missing.
#[derive(Default)]
pub struct Rows {
    pub x: Array2<f64>,
    pub y: Vec<f64>,
    pub ids: Vec<String>,
    /// Each row's place, for [`Source::locate`].
    pub places: Vec<u64>,
}

enum Format {
    Csv(Box<CsvFile>),
    Npy(NpyFile),
}

pub struct Source {
    pub path: PathBuf,
    format: Format,
    names: Vec<String>,
    features: Vec<usize>,
    /// The columns of the id and the target.
    roles: Option<(usize, usize)>,
    gaps: bool,
    done: usize,
    limit: usize,
}

fn find_column(names: &[String], width: usize, wanted: &str) -> std::result::Result<usize, String> {
    let matching: Vec<usize> = (0..names.len()).filter(|&j| same_name(&names[j], wanted)).collect();
    let exact: Vec<usize> = matching.iter().copied().filter(|&j| names[j] == wanted).collect();
    match (&matching[..], &exact[..], wanted.trim().parse::<usize>()) {
        (&[column], ..) | (_, &[column], _) => Ok(column),
        ([], _, Ok(number)) if (1..=width).contains(&number) => Ok(number - 1),
        ([], ..) => Err(format!("no column is named or numbered {wanted:?}")),
        _ => Err(format!("{} columns are named {wanted:?}", matching.len())),
    }
}

impl Source {
    pub fn open(path: &Path, selection: &Selection, purpose: Purpose<'_>) -> Result<Self> {
        let required = if let Purpose::Tasks { task, target } = purpose {
            vec![task, target]
        } else {
            Vec::new()
        };
        if !in_file(path, path.metadata())?.is_file() {
            return in_file(path, Err("not a regular file"));
        }
        let (format, names, width) = if path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
        {
            let file = in_file(path, NpyFile::open(path))?;
            if !required.is_empty() {
                return in_file(path, Err("tasks need a CSV file, whose header names the columns"));
            }
            let width = file.columns;
            (Format::Npy(file), Vec::new(), width)
        } else {
            let expected = Expected {
                required: required.clone(),
                ignored: &selection.ignore,
                header: selection.header,
            };
            let file = CsvFile::open(path, &expected)?;
            let (names, width) = (file.layout.names.clone(), file.layout.width);
            (Format::Csv(Box::new(file)), names, width)
        };
        let wanted = required.iter().copied().chain(selection.ignore.iter().map(String::as_str));
        let taken: Vec<usize> = in_file(
            path,
            wanted
                .map(|name| find_column(&names, width, name))
                .collect::<std::result::Result<_, _>>(),
        )?;
        let roles = (!required.is_empty()).then(|| (taken[0], taken[1]));
        let features: Vec<usize> = (0..width).filter(|j| !taken.contains(j)).collect();
        if roles.is_some_and(|(task, target)| task == target) {
            return in_file(path, Err("--task and --target name the same column"));
        }
        if features.is_empty() {
            return in_file(path, Err("no column is left as a feature"));
        }
        // pandas gives its index this name once it has been saved and read again.
        if names.first().is_some_and(|name| name.is_empty() || name == "Unnamed: 0")
            && features[0] == 0
        {
            return in_file(
                path,
                Err(
                    "column 1 has no name, so it may hold row numbers; name it, or leave it out with --ignore 1",
                ),
            );
        }
        let gaps = matches!(purpose, Purpose::Stream);
        Ok(Self {
            path: path.to_owned(),
            format,
            names,
            features,
            roles,
            gaps,
            done: 0,
            limit: selection.rows.unwrap_or(usize::MAX),
        })
    }

    pub fn dimension(&self) -> usize {
        self.features.len()
    }

    /// The features' names in lower case, or none if there is no header.
    pub fn feature_names(&self) -> Vec<String> {
        self.features
            .iter()
            .filter_map(|&j| self.names.get(j))
            .map(|name| name.to_lowercase())
            .collect()
    }

    /// The number of rows that will be read, if the file says.
    pub fn total_rows(&self) -> Option<usize> {
        if let Format::Npy(file) = &self.format { Some(file.rows.min(self.limit)) } else { None }
    }

    /// The file and line, or row, of a place.
    pub fn locate(&self, place: u64) -> String {
        match self.format {
            Format::Csv(_) => csv_file::locate(&self.path, place),
            Format::Npy(_) => format!("{}, row {}", self.path.display(), place + 1),
        }
    }

    fn bad_cell<T>(&self, place: u64, column: usize, cause: &str) -> Result<T> {
        let name = self.names.get(column).map_or(String::new(), |name| format!(" ({name:?})"));
        Err(format!("{}, column {}{name}: {cause}", self.locate(place), column + 1).into())
    }

    /// Passes over rows that an earlier run has read.
    pub fn skip(&mut self, rows: usize) -> Result<()> {
        if let Format::Csv(file) = &mut self.format {
            for _ in 0..rows {
                file.advance(self.gaps)?;
            }
        }
        self.done += rows;
        Ok(())
    }

    /// All remaining rows.
    pub fn read_all(&mut self) -> Result<Rows> {
        self.read(usize::MAX).map(Option::unwrap_or_default)
    }

    /// The next rows, at most `count`, or `None` at the end. A file with no row is an error.
    pub fn read(&mut self, count: usize) -> Result<Option<Rows>> {
        let count = count.min(self.limit.saturating_sub(self.done));
        let rows = if let Format::Npy(file) = &mut self.format {
            let range = self.done.min(file.rows)..file.rows.min(self.done.saturating_add(count));
            let x = in_file(&self.path, file.read(range.clone()))?;
            let x =
                if self.features.len() < x.ncols() { x.select(Axis(1), &self.features) } else { x };
            Rows { x, places: range.map(|row| row as u64).collect(), ..Rows::default() }
        } else {
            self.read_csv(count)?
        };
        let is_bad = |value: &f64| if value.is_nan() { !self.gaps } else { value.abs() > LARGEST };
        if let Some(at) = rows.x.iter().position(is_bad) {
            let (i, j) = (at / self.dimension(), at % self.dimension());
            let cause = if rows.x[(i, j)].is_nan() {
                "the value is missing; of the examples, only `stream` takes gaps"
            } else {
                "the value is infinite or past 1e100"
            };
            return self.bad_cell(rows.places[i], self.features[j], cause);
        }
        self.done += rows.places.len();
        if self.done == 0 {
            return in_file(&self.path, Err("there are no rows"));
        }
        Ok((!rows.places.is_empty()).then_some(rows))
    }

    fn read_csv(&mut self, count: usize) -> Result<Rows> {
        let (mut rows, mut entries) = (Rows::default(), Vec::new());
        while let (true, Format::Csv(file)) = (rows.places.len() < count, &mut self.format) {
            let Some(place) = file.advance(self.gaps)? else { break };
            let number =
                |column: usize| cells::number(file.cell(column)).map_err(|cause| (column, cause));
            let mut parse = || {
                if let Some((task, target)) = self.roles {
                    if cells::is_missing(file.cell(task)) {
                        return Err((
                            task,
                            format!("the task id {:?} counts as missing", file.cell(task)),
                        ));
                    }
                    if file.cell(task).contains(['\n', '\r']) {
                        return Err((
                            task,
                            "the task id runs over several lines; look for a stray quote"
                                .to_owned(),
                        ));
                    }
                    rows.ids.push(file.cell(task).to_owned());
                    rows.y.push(number(target)?);
                }
                self.features
                    .iter()
                    .try_for_each(|&column| number(column).map(|value| entries.push(value)))
            };
            if let Err((column, cause)) = parse() {
                return self.bad_cell(place, column, &cause);
            }
            rows.places.push(place);
        }
        rows.x = Array2::from_shape_vec((rows.places.len(), self.dimension()), entries)?;
        Ok(rows)
    }
}

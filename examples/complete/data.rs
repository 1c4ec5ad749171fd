//! The cells of a long table, a wide one or a Matrix Market file, or generated ones.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use ndarray::Array2;
use rand::RngExt;
use subspaces::completion::{Cell, Cells, Id};
use subspaces::geometry::Batch;
use subspaces::io::{self, Source, Triplets};

use crate::Arguments;
use crate::support::cells::{Matrix, NO_BAR};
use crate::support::cli::{self, Result};
use crate::support::reading::title;
use crate::support::{bars, wide_bars};

pub struct Data {
    pub matrix: Matrix,
    /// In a wide table, each column's number in the file. Its id is its name, if it has one.
    pub numbers: Option<HashMap<Id, usize>>,
}

impl Data {
    pub fn of(arguments: &Arguments) -> Result<Self> {
        let Arguments { file, roles, reading, .. } = arguments;
        let mut data = match file {
            None => Self { matrix: generated(reading.common.seed)?, numbers: None },
            Some(path) if roles.row.is_some() => {
                Self { matrix: long(roles.reader(reading).open(path)?, arguments)?, numbers: None }
            }
            Some(path) => match reading.reader().empty_rows(true).open(path)? {
                source if source.is_sparse() => {
                    Self { matrix: sparse(source, arguments)?, numbers: None }
                }
                source => wide(source, arguments)?,
            },
        };
        let Matrix { cells, marks, .. } = &mut data.matrix;
        if cells.is_empty() && arguments.model.is_none() {
            return Err(format!("{}: no cell has a value", title(file.as_deref())).into());
        } else if roles.test.is_none() {
            // By its place, so that neither the order of the lines nor a repeat leaks a scored cell.
            let is_drawn = |Cell { row, column, .. }| {
                let mut hasher = DefaultHasher::new();
                (reading.common.seed, row, column).hash(&mut hasher);
                hasher.finish().is_multiple_of(10)
            };
            *marks = cells.iter().map(is_drawn).collect();
            // A saved fit may have learned from any of them.
            if arguments.model.is_some() || !marks.contains(&false) {
                marks.fill(false);
            }
        } else if !marks.contains(&true) {
            return Err(
                "--test marks no line that has a value; it must be 1 on those to score".into()
            );
        } else if !marks.contains(&false) && arguments.model.is_none() {
            return Err(
                "--test marks every line that has a value, and leaves none to learn from".into()
            );
        }
        Ok(data)
    }

    /// A column as the outputs name it.
    pub fn shown(&self, column: &Id) -> String {
        let number = self.numbers.as_ref().and_then(|numbers| numbers.get(column));
        number.map_or_else(|| column.to_string(), usize::to_string)
    }
}

fn long(mut source: Source, arguments: &Arguments) -> Result<Matrix> {
    /// Text takes far more room than cells do, so only so many lines are held as text.
    const BATCH: usize = 1 << 18;
    let (Arguments { roles, reading, clicks, .. }, mut parts) = (arguments, Vec::<Matrix>::new());
    while let Some(sheet) = source.read_sheet(BATCH)? {
        if let Some(name) = roles.value.as_ref().filter(|_| *clicks)
            && let Some(line) = sheet.numbers(name)?.iter().position(|&count| count < 0.0)
        {
            return Err(sheet.error(line, name, "a count of clicks cannot be negative").into());
        }
        io::check_room(reading.common.budget(), parts.len() * BATCH + sheet.len(), 32)?;
        parts.push(roles.read(&sheet)?.0);
    }
    Matrix::concat(parts)
}

fn wide(mut source: Source, arguments: &Arguments) -> Result<Data> {
    const IF_LONG: &str = "for a long table, give --row, --column and --value";
    let hinted = |error: subspaces::Error| match error.to_string() {
        text if text.contains("holds text") => format!("{text}; or {IF_LONG}"),
        text => text,
    };
    let x = source.read_all().map_err(hinted)?.x;
    source.remarks().into_iter().for_each(cli::remark);
    if x.ncols() <= 4 && x.nrows() > 100 && !x.iter().any(|value| value.is_nan()) {
        cli::remark(format!("the file was read as a wide table, with no gap; {IF_LONG}"));
    }
    let names: Vec<String> = source.names().into_iter().map(Into::into).collect();
    let numbers = || source.columns().iter().map(|column| column + 1);
    let are_distinct = names.iter().collect::<HashSet<_>>().len() == x.ncols();
    let ids: Vec<Id> = if are_distinct {
        names.iter().map(Id::from).collect()
    } else {
        numbers().map(Id::from).collect()
    };
    let named = |rows: Batch<'_>| {
        Cells::from_matrix(rows)?.with_row_ids(1..=x.nrows())?.with_column_ids(&ids)
    };

    let reader = arguments.reading.reader().empty_rows(true);
    let sds = arguments
        .roles
        .sd
        .as_ref()
        .map(|path| wide_bars::read(&reader, Path::new(path), &names, &x))
        .transpose()?;
    let blanks = x.mapv(|value| if value.is_nan() { 0.0 } else { f64::NAN });
    let (known, gaps) = (Batch::with_gaps(&x)?, Batch::with_gaps(&blanks)?);
    let (cells, gaps) = match sds.map(|sds| sds.mapv_into(|sd| sd.max(NO_BAR))) {
        Some(sds) => (named(known.with_sds(&sds)?)?, named(gaps.with_sds(&sds)?)?),
        None => (named(known)?, named(gaps)?),
    };
    let numbers = Some(cells.column_ids().iter().cloned().zip(numbers()).collect());
    Ok(Data { matrix: Matrix { cells, marks: Vec::new(), gaps }, numbers })
}

/// Rows and columns are named by their numbers in the file.
fn sparse(mut source: Source, arguments: &Arguments) -> Result<Matrix> {
    let Arguments { roles, reading, outputs, .. } = arguments;
    let Triplets { shape: (n, d), entries, .. } =
        source.read_triplets(usize::MAX).ok_or("there are no rows")?;
    io::check_room(reading.common.budget(), n + d, 256)?;
    let (rows, columns) = (|i: usize| i + 1, |j: usize| source.columns()[j] + 1);
    let each = || entries.iter();
    let mut cells = Cells::from_triplets(
        each().map(|e| rows(e.0)),
        each().map(|e| columns(e.1)),
        each().map(|e| e.2),
    )?
    .with_columns((0..d).map(columns));
    if let Some(path) = &roles.sd {
        let bars = reading.reader().open(path)?.read_triplets(usize::MAX);
        let bars = bars.filter(|bars| bars.shape == (n, d));
        let bars = bars.ok_or_else(|| {
            format!("{path}: the error bars must be a Matrix Market file of the table's shape")
        })?;
        let bars: HashMap<_, _> = bars.entries.into_iter().map(|(i, j, sd)| ((i, j), sd)).collect();
        let bar = |&(i, j, _): &(usize, usize, f64)| {
            let place =
                || format!("{path}, row {}, column {}: {}", rows(i), columns(j), bars::BAD_BAR);
            bars.get(&(i, j)).copied().filter(|&sd| bars::is_bar(sd)).ok_or_else(place)
        };
        cells = cells.with_sds(each().map(bar).collect::<std::result::Result<Vec<_>, _>>()?)?;
    }
    let (mut listed, mut gaps) = (each().peekable(), Vec::new());
    if outputs.fill.is_some() {
        io::check_room(reading.common.budget(), n.saturating_mul(d), 160).map_err(|_| {
            format!("--fill would write up to {n} x {d} lines; list the cells to fill in a long table, or use --recommend")
        })?;
        let places = (0..n).flat_map(|i| (0..d).map(move |j| (i, j)));
        gaps.extend(places.filter(|&place| listed.next_if(|e| (e.0, e.1) == place).is_none()));
    } else if d > 0 {
        // One cell in each row, so that a row with no entry gets recommendations too.
        gaps.extend((0..n).map(|i| (i, 0)));
    }
    let gaps = Cells::from_events(
        gaps.iter().map(|gap| rows(gap.0)),
        gaps.iter().map(|gap| columns(gap.1)),
    )?;
    Ok(Matrix { cells, marks: Vec::new(), gaps })
}

/// Stars from people with three tastes, who have mostly seen the films that suit them.
fn generated(seed: u64) -> Result<Matrix> {
    let rng = &mut cli::rng(seed);
    let [people, films] =
        [600, 150].map(|count| Array2::from_shape_fn((count, 3), |_| rng.random_range(-1.0..1.0)));
    let (mut seen, mut gaps) = (Vec::new(), Vec::new());
    for ((i, j), &liking) in people.dot(&films.t()).indexed_iter() {
        let stars: f64 = 3.0 + 1.5 * liking + rng.random_range(-0.8..0.8);
        if rng.random_bool(if liking > 0.5 { 0.5 } else { 0.1 }) {
            seen.push((i + 1, j + 1, stars.round().clamp(1.0, 5.0)));
        } else if i < 3 {
            gaps.push((i + 1, j + 1, 0.0));
        }
    }
    let [cells, gaps] = [seen, gaps].map(|all| {
        Cells::from_triplets(
            all.iter().map(|c| c.0),
            all.iter().map(|c| c.1),
            all.iter().map(|c| c.2),
        )
    });
    Ok(Matrix { cells: cells?, marks: Vec::new(), gaps: gaps? })
}

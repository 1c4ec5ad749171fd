//! What the examples that complete a matrix share: flags, long tables, scores and outputs.

use std::path::{Path, PathBuf};

use subspaces::completion::{Cell, Cells, Completion, CompletionFit, Estimate, Id};
use subspaces::io::{Reader, Sheet};

use super::bars::{BAD_BAR, is_bar};
use super::cli::{self, Result, number};
use super::reading::Reading;

/// All processes of a cluster must agree on them.
#[derive(clap::Args, serde::Serialize)]
pub struct Roles {
    /// In a long table, the column that names each cell's row, such as a user
    #[arg(long, value_name = "COL", requires = "column")]
    pub row: Option<String>,
    /// In a long table, the column that names each cell's column, such as a film
    #[arg(long, value_name = "COL", requires = "row")]
    pub column: Option<String>,
    /// In a long table, the column of values. A line with none is a cell to fill
    #[arg(long, value_name = "COL", requires = "row")]
    pub value: Option<String>,
    /// Each cell's error bar: a column of a long table, or a file of a wide one's shape
    #[arg(long, value_name = "COL|FILE")]
    pub sd: Option<String>,
    /// In a long table, a column that is 1 on the lines to score
    #[arg(long, value_name = "COL", requires = "row")]
    pub test: Option<String>,
    /// Let wild cells count for little
    #[arg(long)]
    pub robust: bool,
    /// How many columns to recommend to each row [default: 10]
    #[arg(long, value_name = "N", value_parser = cli::positive)]
    pub top: Option<usize>,
}

#[derive(clap::Args)]
pub struct Outputs {
    /// Write row,column,value,sd for each cell to fill, in the file's order. The sd includes the
    /// noise, and the cell's error bar if it has one
    #[arg(long, value_name = "OUT.csv")]
    pub fill: Option<PathBuf>,
    /// Write row,column,score for each row's best columns among those that it lacks, best first
    #[arg(long, value_name = "OUT.csv")]
    pub recommend: Option<PathBuf>,
}

/// A file's cells, in its order.
pub struct Matrix {
    pub cells: Cells,
    /// Whether `--test` marks each of those.
    pub marks: Vec<bool>,
    /// The cells to fill.
    pub gaps: Cells,
}

/// Stands for no error bar, where only some cells to fill have one.
pub const NO_BAR: f64 = 1e-100;

impl Roles {
    fn names(&self) -> impl Iterator<Item = &String> {
        [&self.row, &self.column, &self.value, &self.sd, &self.test].into_iter().flatten()
    }

    pub fn top(&self) -> usize {
        self.top.unwrap_or(10)
    }

    /// The reader of a long table.
    pub fn reader(&self, reading: &Reading) -> Reader {
        reading.reader().aside(self.names())
    }

    pub fn settings(&self, rank: Option<usize>, reading: &Reading) -> Completion {
        let settings = Completion::new().robust(self.robust).budget(reading.common.budget());
        rank.into_iter().fold(settings, Completion::rank)
    }

    /// Some lines of a long table, and which of them are to be filled. With no `--value`, each has 1.
    pub fn read(&self, sheet: &Sheet) -> Result<(Matrix, Vec<usize>)> {
        let names =
            self.names().map(|name| sheet.name(name)).collect::<subspaces::Result<Vec<_>>>()?;
        if let Some(k) = (0..names.len()).find(|&k| names[..k].contains(&names[k])) {
            return Err(format!("two flags name the column {:?}", names[k]).into());
        }
        let ids = |name: &Option<String>| sheet.ids(name.as_deref().unwrap_or_default());
        let numbers =
            |name: &Option<String>| name.as_ref().map(|name| sheet.numbers(name)).transpose();
        let (rows, columns, sds) = (ids(&self.row)?, ids(&self.column)?, numbers(&self.sd)?);
        let values = numbers(&self.value)?.unwrap_or_else(|| vec![1.0; sheet.len()]);
        let (gaps, known): (Vec<usize>, Vec<usize>) =
            (0..sheet.len()).partition(|&line| values[line].is_nan());
        let cells_of = |lines: &[usize]| -> Result<Cells> {
            let each = || lines.iter().copied();
            let value = |line: usize| if values[line].is_nan() { 0.0 } else { values[line] };
            let cells = Cells::from_triplets(
                each().map(|i| rows[i]),
                each().map(|i| columns[i]),
                each().map(value),
            )?;
            let Some((name, sds)) = self.sd.as_ref().zip(sds.as_ref()) else { return Ok(cells) };
            if let Some(line) = each().find(|&i| !values[i].is_nan() && !is_bar(sds[i])) {
                return Err(sheet.error(line, name, BAD_BAR).into());
            }
            Ok(cells.with_sds(Vec::from_iter(each().map(|i| sds[i].max(NO_BAR))))?)
        };
        let marks = numbers(&self.test)?
            .map_or(Vec::new(), |marks| known.iter().map(|&line| marks[line] == 1.0).collect());
        sheet.remarks().into_iter().for_each(cli::remark);
        Ok((Matrix { cells: cells_of(&known)?, marks, gaps: cells_of(&gaps)? }, gaps))
    }
}

impl Matrix {
    pub fn concat(parts: Vec<Self>) -> Result<Self> {
        let marks = parts.iter().flat_map(|part| &part.marks).copied().collect();
        let (cells, gaps): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|part| (part.cells, part.gaps)).unzip();
        Ok(Self { cells: Cells::concat(cells)?, marks, gaps: Cells::concat(gaps)? })
    }

    /// Every row that the file names, in the order of their ids.
    pub fn row_ids(&self) -> Vec<&Id> {
        let mut ids: Vec<&Id> = self.cells.row_ids().iter().chain(self.gaps.row_ids()).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// The cells to fill, with their columns as `shown` names them.
    pub fn filled(
        &self,
        fit: &CompletionFit,
        shown: impl Fn(&Id) -> String,
    ) -> Result<impl Iterator<Item = Filled>> {
        Ok(self.gaps.iter().zip(fit.forecast(&self.gaps)?).map(move |(cell, estimate)| {
            (cell.row.to_string(), shown(cell.column), estimate.value, Some(estimate.sd))
        }))
    }

    /// Each row's `count` best columns, likewise.
    pub fn recommended(
        &self,
        fit: &CompletionFit,
        count: usize,
        shown: impl Fn(&Id) -> String,
    ) -> Result<impl Iterator<Item = Recommended>> {
        let top = |row| Ok((row, fit.row(row)?.top(count)));
        let tops = self.row_ids().into_iter().map(top).collect::<Result<Vec<_>>>()?;
        let each = tops.into_iter().flat_map(|(row, top)| top.into_iter().map(move |of| (row, of)));
        Ok(each.map(move |(row, (column, score))| (row.to_string(), shown(column), score)))
    }

    /// The cells to learn from, and the marked ones.
    pub fn split(&self) -> [Cells; 2] {
        [false, true].map(|marked| self.cells.filter(|cell| self.marks[cell] == marked))
    }
}

/// The number of these cells, their summed squared errors, and how many lie in their 90% intervals.
pub fn tally(cells: &Cells, estimates: &[Estimate]) -> Result<[f64; 3]> {
    let mut sums = [cells.len() as f64, 0.0, 0.0];
    for (Cell { value, .. }, estimate) in cells.iter().zip(estimates) {
        let [low, high] = estimate.interval(0.9)?;
        sums[1] += (value - estimate.value).powi(2);
        sums[2] += f64::from((low..=high).contains(&value));
    }
    Ok(sums)
}

/// `rmse` and `coverage90`, if any cell was scored.
pub fn accuracy([count, squares, covered]: [f64; 3]) -> [Option<f64>; 2] {
    [(squares / count).sqrt(), covered / count].map(|score| (count > 0.0).then_some(score))
}

/// A row, a column, a value and perhaps its standard deviation.
pub type Filled = (String, String, f64, Option<f64>);

/// A row, a column and its score.
pub type Recommended = (String, String, f64);

pub fn save_filled(path: &Path, lines: impl Iterator<Item = Filled>) -> Result<()> {
    let lines = lines.map(|(row, column, value, sd)| vec![row, column, number(value), number(sd)]);
    cli::write_table(Some(path), ["row", "column", "value", "sd"], lines)
}

pub fn save_recommended(path: &Path, lines: impl Iterator<Item = Recommended>) -> Result<()> {
    let lines = lines.map(|(row, column, score)| vec![row, column, number(score)]);
    cli::write_table(Some(path), ["row", "column", "score"], lines)
}

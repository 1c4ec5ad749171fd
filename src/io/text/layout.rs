//! What the cells at the top of a table mean: title, header or data.

use std::collections::HashSet;

use super::records::Record;
use crate::io::cells::{is_missing, is_numeric, same_name};
use crate::io::origin::is_unnamed;
use crate::io::reader::Reader;

fn filled(record: &Record) -> Vec<&str> {
    record.cells().filter(|cell| !is_missing(cell)).collect()
}

/// A title is text, perhaps with a date or a number after it in a few cells of many.
fn is_data(record: &Record) -> bool {
    let cells = filled(record);
    cells.first().is_some_and(|cell| is_numeric(cell))
        || (cells.iter().any(|cell| is_numeric(cell)) && 2 * cells.len() > record.len())
}

pub struct Layout {
    /// The header's cells, or none.
    pub names: Vec<String>,
    /// The number of columns, without any that only a separator at the end of each line makes.
    pub width: usize,
    /// The number of records before the data.
    pub skip: usize,
    /// The line on which the data begins.
    pub first_line: u64,
    /// Whether the first column has no name and distinct values, as R's and pandas' row names do.
    pub has_index: bool,
}

fn holds(record: &Record, name: &str) -> bool {
    record.cells().any(|cell| same_name(cell, name))
}

/// Mostly words. Times, limits such as `<0.1` and marks of a gap belong to rows.
fn looks_like_names(record: &Record) -> bool {
    let is_word =
        |cell: &&str| cell.starts_with(char::is_alphabetic) && !cell.eq_ignore_ascii_case("null");
    let words = filled(record).into_iter().filter(is_word).count();
    words > 1 && 2 * words > record.len()
}

/// The last line above the data that can name its columns. `text` ends with a filled line.
fn header_above(text: &[Record], data: &Record) -> Option<usize> {
    let (last, values) = (text.last()?, filled(data).len());
    let last_fits = if filled(last).len() == 1 {
        values == 1 && last.len() == data.len()
    } else {
        // A header is narrower than its rows only above row names or decimal commas.
        last.len() + 1 >= values || !data.has_point()
    };
    let names =
        text.iter().rposition(|record| record.len() == data.len() && looks_like_names(record));
    names.or(last_fits.then_some(text.len() - 1))
}

/// Whether the first cells of these rows all differ.
fn has_distinct_starts(rows: &[Record]) -> bool {
    let mut seen = HashSet::new();
    rows.iter().filter(|row| !row.is_blank()).all(|row| seen.insert(row.cell(0)))
}

/// Whether the rows begin with what can only be their names: distinct text, or a count from 0 or 1.
fn has_row_names(rows: &[Record]) -> bool {
    let starts = || rows.iter().filter(|row| !row.is_blank()).map(|row| row.cell(0));
    let counts = |first: usize| starts().zip(first..).all(|(cell, i)| cell.parse() == Ok(i));
    counts(0) || counts(1) || (has_distinct_starts(rows) && !starts().any(is_numeric))
}

/// The record that names the columns, if any, and the first that may be data.
fn find_header(records: &[Record], settings: &Reader) -> (Option<usize>, usize) {
    let wanted = [&settings.aside, &settings.ignore]
        .into_iter()
        .map(|names| names.iter().filter(|name| !is_numeric(name.trim())).collect::<Vec<_>>());
    let wanted = { wanted }.find(|names| !names.is_empty()).unwrap_or_default();
    let named = records
        .iter()
        .position(|record| !wanted.is_empty() && wanted.iter().all(|name| holds(record, name)));
    // From here on, all records are equally wide.
    let even =
        records.windows(2).rposition(|two| two[0].len() != two[1].len()).map_or(0, |i| i + 1);
    let first_data = (0..records.len())
        .find(|&i| is_data(&records[i]) && (filled(&records[i]).len() > 1 || i >= even))
        .unwrap_or(records.len());
    let last_text = records[..first_data].iter().rposition(|record| !filled(record).is_empty());
    let header = match (named, records.get(first_data)) {
        _ if settings.header == Some(false) => None,
        (Some(named), _) => Some(named),
        // Of text alone, the first line is the header.
        (None, None) => records.iter().position(|record| !filled(record).is_empty()),
        (None, Some(data)) => {
            // pandas numbers the columns of an array, and leaves the index's cell empty.
            let is_numbered = data.cell(0).is_empty()
                && numbers(data, data.len()).is_some_and(|labels| counts_from(0, &labels))
                && has_row_names(&records[first_data + 1..])
                && records.get(first_data + 1).is_some_and(|row| !row.cell(0).is_empty());
            last_text
                .and_then(|last| header_above(&records[..=last], data))
                .or((is_numbered || settings.header.is_some()).then_some(first_data))
        }
    };
    // Empty rows below a bare title are its margin, and not rounds.
    (header, header.map_or(last_text.map_or(0, |_| first_data), |i| i + 1))
}

/// Reads the layout from the first records. An error comes with the record that it concerns.
pub fn detect(
    records: &[Record],
    separator: u8,
    settings: &Reader,
) -> Result<Layout, (usize, &'static str)> {
    let (header, skip) = find_header(records, settings);
    let rows = &records[skip..];
    let Some(top) = header.or((skip..records.len()).find(|&i| is_data(&records[i]))) else {
        return Err((0, "there are no rows"));
    };
    let mut width = records[top].len();
    let mut names: Vec<String> =
        header.map_or(Vec::new(), |i| records[i].cells().map(str::to_owned).collect());
    // R's `write.table` gives its row names no cell in the header. Another separator, or decimal
    // points, rule out that the extra cell comes from a decimal comma.
    let is_wider =
        |row: &Record| row.is_blank() || (row.len() == width + 1 && !row.cell(width).is_empty());
    if header.is_some()
        && rows.iter().all(is_wider)
        && (separator != b',' || rows.iter().any(Record::has_point))
        && has_row_names(rows)
    {
        names.insert(0, String::new());
        width += 1;
    }
    let used = |record: &Record| record.cells().rposition(|cell| !cell.is_empty());
    let last_used = records[top.min(skip)..].iter().filter_map(used).max();
    width = width.min(last_used.map_or(1, |last| last + 1));
    names.truncate(width);
    if header.is_none() && settings.header.is_none() {
        check_headerless(&records[top..], width, skip > 0).map_err(|cause| (top, cause))?;
    }
    Ok(Layout {
        has_index: width > 1
            && names.first().is_some_and(|name| is_unnamed(name))
            && has_distinct_starts(rows),
        first_line: rows.first().unwrap_or(&records[top]).line,
        names,
        width,
        skip,
    })
}

/// The numbers that fill a record, perhaps after a label.
fn numbers(record: &Record, width: usize) -> Option<Vec<f64>> {
    let cells = record.cells().take(width).skip(usize::from(!is_numeric(record.cell(0))));
    let numbers: Option<Vec<f64>> = cells.map(|cell| cell.replace(',', ".").parse().ok()).collect();
    numbers.filter(|numbers| !numbers.is_empty())
}

fn counts_from(first: u32, numbers: &[f64]) -> bool {
    numbers.iter().zip(first..).all(|(&number, i)| number == f64::from(i))
}

fn is_monotone(numbers: &[f64]) -> bool {
    numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b)
}

/// The patterns that column numbers, years and wavelengths have, and that data seldom has by chance.
fn patterns(numbers: &[f64]) -> [bool; 3] {
    let (count, steps) = (numbers.len(), numbers.windows(2).map(|two| two[1] - two[0]));
    let is_even =
        steps.clone().zip(steps.skip(1)).all(|(a, b)| a != 0.0 && (a - b).abs() < 1e-6 * a.abs());
    [
        is_even && count >= 3,
        is_monotone(numbers) && count >= 8,
        count >= 2
            && numbers.iter().all(|year| (1800.0..2200.0).contains(year) && year.fract() == 0.0),
    ]
}

/// Whether most numbers of the first row lie far outside their columns' others.
fn is_outlying(first: &[f64], others: &[Vec<f64>]) -> bool {
    // The span of a few rows says little.
    let spans = if others.len() >= 8 { 1.0 } else { 100.0 };
    let is_far = |&(column, &value): &(usize, &f64)| {
        let values = others.iter().filter_map(|row| row.get(column));
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(a, b), &x| (a.min(x), b.max(x)));
        low < high && (low - value).max(value - high) > spans * (high - low)
    };
    2 * first.iter().enumerate().filter(is_far).count() > first.len()
}

/// Two files look like bare numbers and may not be.
fn check_headerless(data: &[Record], width: usize, has_title: bool) -> Result<(), &'static str> {
    if has_title && width == 2 && !data.iter().any(Record::has_point) {
        return Err(
            "this may be one column with decimal commas, or two below a title; use decimal points, or name both columns",
        );
    }
    let Some(first) = numbers(&data[0], width).filter(|_| data.len() > 1) else { return Ok(()) };
    let others: Vec<Vec<f64>> = data[1..].iter().filter_map(|row| numbers(row, width)).collect();
    let is_rare =
        |k: usize| 4 * others.iter().filter(|row| patterns(row)[k]).count() <= others.len();
    let ([is_even, is_long, is_years], count) = (patterns(&first), first.len());
    let is_count = counts_from(0, &first) || counts_from(1, &first);
    let alone_is_whole = data.len() > 3 && data[1..].iter().all(Record::has_point);
    // Three small numbers are often even by chance.
    if (is_even && (count > 3 || first[0] == 0.0 || first[0] >= 100.0) && is_rare(0))
        || (is_long && is_rare(1))
        || (is_years && is_rare(2))
        || (counts_from(0, &first) && count > 1 && alone_is_whole)
        || ((is_count || (count > 1 && is_monotone(&first))) && is_outlying(&first, &others))
    {
        return Err(
            "this line may be data or a header of numbers; say which with `Reader::header`",
        );
    }
    Ok(())
}

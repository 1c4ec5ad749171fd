//! What the cells at the top of a table mean: title, header or data.

use csv::StringRecord;

/// The largest magnitude that the library takes.
pub const LARGEST: f64 = 1e100;

/// A cell without the quotes that a space after the separator hides from the parser.
pub fn unquoted(cell: &str) -> &str {
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell).trim()
}

pub fn is_missing(cell: &str) -> bool {
    ["", "NA", "NaN", "N/A", "#N/A"].iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

pub fn same_name(a: &str, b: &str) -> bool {
    a.trim().to_lowercase() == b.trim().to_lowercase()
}

/// Digits with a comma, which may be a decimal or a thousands separator.
fn has_comma(cell: &str) -> bool {
    cell.contains(',') && cell.replace([',', '.'], "").parse::<f64>().is_ok()
}

fn is_numeric(cell: &str) -> bool {
    cell.parse::<f64>().is_ok() || has_comma(cell)
}

/// A cell's number, NaN if it is missing, or why it has none.
pub fn number(cell: &str) -> Result<f64, String> {
    match cell.parse::<f64>() {
        Ok(value) if value.abs() <= LARGEST => Ok(value),
        _ if is_missing(cell) => Ok(f64::NAN),
        Ok(_) => Err(format!("{cell:?} is infinite or past 1e100")),
        _ if has_comma(cell) => Err(format!(
            "{cell:?} has a decimal comma or a thousands separator; save numbers as in 1234.5"
        )),
        _ => Err(format!(
            "{:?} is not a number; if this column holds text or dates, leave it out with --ignore",
            cell.chars().take(40).collect::<String>()
        )),
    }
}

fn filled(record: &StringRecord) -> Vec<&str> {
    record.iter().map(unquoted).filter(|cell| !is_missing(cell)).collect()
}

/// A title is text, perhaps with a date or a number after it in a few cells of many.
fn is_data(record: &StringRecord) -> bool {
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
}

/// Reads the layout from the first records. A header must hold the `required` names, if any.
/// An error comes with the record that it concerns.
pub fn detect(records: &[StringRecord], required: &[&str]) -> Result<Layout, (usize, String)> {
    let holds = |record: &StringRecord, name: &str| {
        record.iter().any(|cell| same_name(unquoted(cell), name))
    };
    let named = records
        .iter()
        .position(|record| !required.is_empty() && required.iter().all(|name| holds(record, name)));
    let first_data = records.iter().enumerate().position(|(i, record)| {
        is_data(record) && filled(record).len() > 1
            || is_data(record) && records[i + 1..].iter().all(|later| later.len() == record.len())
    });
    let first_data = first_data.unwrap_or(records.len());
    let last_text = records[..first_data].iter().rposition(|record| !filled(record).is_empty());
    // One cell above a wider table is its title. Of text alone, the first line is the header.
    let header = match (named, records.get(first_data)) {
        (Some(named), _) => Some(named),
        (None, None) => records.iter().position(|record| !filled(record).is_empty()),
        (None, Some(data)) => last_text.filter(|&i| {
            // A header is narrower than its rows only above row names or decimal commas.
            let is_title =
                records[i].len() + 1 < filled(data).len() && data.as_slice().contains('.');
            filled(&records[i]).len() > 1 && !is_title
                || filled(data).len() == 1 && records[i].len() == data.len()
        }),
    };
    if let Some(name) = required
        .iter()
        .find(|name| named.is_none() && header.is_none_or(|i| !holds(&records[i], name)))
    {
        let found = header.map_or("there is no header".to_owned(), |i| {
            format!("the header has {:?}", filled(&records[i]).iter().take(12).collect::<Vec<_>>())
        });
        return Err((
            header.unwrap_or(0),
            format!(
                "no column is named {name:?}, and {found}; name the columns with --task and --target"
            ),
        ));
    }
    let skip = header.or(last_text).map_or(0, |i| i + 1);
    let names: Vec<String> = header
        .map_or(Vec::new(), |i| records[i].iter().map(|cell| unquoted(cell).to_owned()).collect());
    let Some(mut width) =
        header.or((first_data < records.len()).then_some(first_data)).map(|i| records[i].len())
    else {
        return Err((0, "there are no rows".to_owned()));
    };
    let is_padding = |j: usize| {
        records[header.unwrap_or(skip)..]
            .iter()
            .all(|record| record.get(j).is_none_or(str::is_empty))
    };
    while width > 1 && is_padding(width - 1) {
        width -= 1;
    }
    if header.is_none() {
        check_headerless(&records[first_data..], width, last_text.is_some())
            .map_err(|cause| (first_data, cause.to_owned()))?;
    }
    Ok(Layout { names: names.into_iter().take(width).collect(), width, skip })
}

/// Two files look like bare numbers and may not be.
fn check_headerless(
    data: &[StringRecord],
    width: usize,
    has_title: bool,
) -> Result<(), &'static str> {
    let is_whole = |record: &StringRecord| record.iter().all(|cell| !cell.contains('.'));
    if has_title && width == 2 && data.iter().all(is_whole) {
        return Err(
            "this may be one column with decimal commas, or two below a title; use decimal points, or name both columns",
        );
    }
    let counts_from_zero =
        width > 2 && data[0].iter().take(width).enumerate().all(|(j, cell)| cell == j.to_string());
    if counts_from_zero && data.len() > 1 && !data[1..].iter().any(is_whole) {
        return Err(
            "this line may be data or a header of column numbers; remove it, or give the columns names",
        );
    }
    Ok(())
}

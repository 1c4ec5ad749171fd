//! What the cells at the top of a table mean: title, header or data.

use csv::StringRecord;

use super::cells::{is_missing, is_numeric, same_name, unquoted};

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

/// What the flags say about the header.
pub struct Expected<'a> {
    /// Names that it must hold, and others that the flags use.
    pub required: Vec<&'a str>,
    pub ignored: &'a [String],
    /// Whether there is one, if the user has said.
    pub header: Option<bool>,
}

fn holds(record: &StringRecord, name: &str) -> bool {
    record.iter().any(|cell| same_name(unquoted(cell), name))
}

/// Mostly words. Times, limits such as `<0.1` and marks of a gap belong to rows.
fn looks_like_names(record: &StringRecord) -> bool {
    let is_word =
        |cell: &&str| cell.starts_with(char::is_alphabetic) && !cell.eq_ignore_ascii_case("null");
    let words = filled(record).into_iter().filter(is_word).count();
    words > 1 && 2 * words > record.len()
}

/// The last line above the data that can name its columns. `text` ends with a filled line.
fn header_above(text: &[StringRecord], data: &StringRecord) -> Option<usize> {
    let (last, values) = (text.last()?, filled(data).len());
    let last_fits = if filled(last).len() == 1 {
        values == 1 && last.len() == data.len()
    } else {
        // A header is narrower than its rows only above row names or decimal commas.
        last.len() + 1 >= values || !data.as_slice().contains('.')
    };
    let names =
        text.iter().rposition(|record| record.len() == data.len() && looks_like_names(record));
    names.or(last_fits.then_some(text.len() - 1))
}

/// Reads the layout from the first records. An error comes with the record that it concerns.
pub fn detect(
    records: &[StringRecord],
    expected: &Expected<'_>,
) -> Result<Layout, (usize, String)> {
    let required = &expected.required;
    let ignored =
        expected.ignored.iter().map(String::as_str).filter(|name| !is_numeric(name.trim()));
    let wanted: Vec<&str> = if required.is_empty() { ignored.collect() } else { required.clone() };
    let named = records
        .iter()
        .position(|record| !wanted.is_empty() && wanted.iter().all(|name| holds(record, name)));
    let first_data = records.iter().enumerate().position(|(i, record)| {
        is_data(record)
            && (filled(record).len() > 1
                || records[i + 1..].iter().all(|later| later.len() == record.len()))
    });
    let first_data = first_data.unwrap_or(records.len());
    let last_text = records[..first_data].iter().rposition(|record| !filled(record).is_empty());
    // Of text alone, the first line is the header.
    let header = match (named, records.get(first_data)) {
        _ if expected.header == Some(false) => None,
        (Some(named), _) => Some(named),
        (None, None) => records.iter().position(|record| !filled(record).is_empty()),
        (None, Some(data)) => last_text
            .and_then(|last| header_above(&records[..=last], data))
            .or(expected.header.map(|_| first_data)),
    };
    if let Some(name) =
        required.iter().find(|name| header.is_none_or(|i| !holds(&records[i], name)))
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
    // Empty rows below a bare title are its margin, and not rounds.
    let skip = header.map_or(last_text.map_or(0, |_| first_data), |i| i + 1);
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
    if header.is_none() && expected.header.is_none() {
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
    // Column numbers, years or wavelengths: evenly rising whole numbers, perhaps after a label.
    let first_of_series = |record: &StringRecord| {
        let cells = record.iter().take(width).skip(usize::from(!is_numeric(&record[0])));
        let numbers: Vec<i64> =
            cells.map(|cell| cell.parse::<u32>().ok().map(i64::from)).collect::<Option<_>>()?;
        let rises = |three: &[i64]| three[0] < three[1] && three[0] + three[2] == 2 * three[1];
        (numbers.len() > 2 && numbers.windows(3).all(rises)).then(|| numbers[0])
    };
    let stands_out = match first_of_series(&data[0]) {
        Some(0) => data[0][0].is_empty() || !data[1..].iter().any(is_whole),
        Some(100..) => {
            data[1..].iter().all(|row| first_of_series(row).is_none_or(|first| first < 100))
        }
        _ => false,
    };
    if stands_out && data.len() > 1 {
        return Err(
            "this line may be data or a header of numbers; say which with --header yes or --header no",
        );
    }
    Ok(())
}

//! What one cell of a table means.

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

pub fn is_numeric(cell: &str) -> bool {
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

//! Cells of text.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// A cell without its spaces, and without the quotes that a space after the separator hides from
/// the parser.
#[inline]
pub fn unquoted(cell: &str) -> &str {
    let is_bare = |byte: Option<&u8>| byte.is_none_or(|byte| (b'#'..=b'~').contains(byte));
    if is_bare(cell.as_bytes().first()) && is_bare(cell.as_bytes().last()) {
        return cell;
    }
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
}

#[inline]
pub fn is_missing(cell: &str) -> bool {
    ["", "NA", "NaN", "N/A", "#N/A"].iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

/// True as 1 and false as 0.
pub fn truth(cell: &str) -> Option<f64> {
    ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word)).map(|i| i as f64)
}

/// Text as it looks: a space that does not break is a space, padding is nothing, and an accent
/// is the same whether or not it was typed apart from its letter.
#[inline]
pub fn visible(text: &str) -> Cow<'_, str> {
    // A scan that cannot end early is a vector loop.
    let is_bare = text.bytes().fold(true, |all, byte| all & byte.is_ascii_graphic());
    if is_bare { text.into() } else { cleaned(text) }
}

fn cleaned(text: &str) -> Cow<'_, str> {
    let text = text.trim_matches(['\0', '\u{200b}', '\u{feff}']).trim();
    if text.is_ascii() {
        text.into()
    } else {
        text.replace(['\u{a0}', '\u{202f}'], " ").nfc().collect::<String>().into()
    }
}

/// What two spellings share if they differ only in case, width or a last period.
pub fn likeness(text: &str) -> String {
    let text = text.trim_end_matches('.');
    if text.is_ascii() {
        text.to_lowercase()
    } else {
        text.nfkc().collect::<String>().to_lowercase()
    }
}

/// Whether this is what a spreadsheet writes beside a row of sums.
#[inline]
pub fn is_total(cell: &str) -> bool {
    let is_word = |word: &&str| cell.trim_end_matches(':').eq_ignore_ascii_case(word);
    cell.as_bytes().first().is_some_and(u8::is_ascii_alphabetic)
        && ["total", "totals", "grand total", "sum"].iter().any(is_word)
}

/// In any letter case, and without the `# ` that `numpy.savetxt` puts before a header.
pub fn same_name(a: &str, b: &str) -> bool {
    let plain = |name: &str| visible(name).trim_start_matches("# ").to_lowercase();
    plain(a) == plain(b)
}

/// A cell as a message quotes it.
pub fn shown(cell: &str) -> String {
    format!("{:?}", cell.chars().take(40).collect::<String>())
}

//! Numbers as they are written: with either decimal mark, thousands, a currency or brackets.

use super::words::{is_missing, shown};
use crate::error::ensure::LARGEST;

/// Why a cell has no number.
pub enum NoNumber {
    /// It is meant as one, and cannot be used.
    Unfit(String),
    Text,
}

impl NoNumber {
    /// `remedy` is for a cell of text.
    pub fn cause(self, cell: &str, remedy: &str) -> String {
        match self {
            Self::Unfit(cause) => cause,
            Self::Text => format!("{} is not a number{remedy}", shown(cell)),
        }
    }
}

fn is_currency(sign: char) -> bool {
    "$¢£¤¥".contains(sign) || ('\u{20a0}'..='\u{20c0}').contains(&sign)
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The value of a cell such as `-12.5`, with at most 15 bytes past its sign. Its digits and its power
/// of ten are exact, so their quotient is rounded correctly. No branch depends on the sign.
#[inline]
fn short_decimal(cell: &[u8]) -> Option<f64> {
    const POWERS: [f64; 15] =
        [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
    let is_negative = *cell.first()? == b'-';
    let digits = &cell[usize::from(is_negative)..];
    if digits.len() > POWERS.len() || !digits.last()?.is_ascii_digit() {
        return None;
    }
    let (mut whole, mut decimals) = (0, 0);
    for (at, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => whole = 10 * whole + i64::from(byte - b'0'),
            b'.' if decimals == 0 => decimals = digits.len() - 1 - at,
            _ => return None,
        }
    }
    let size = whole as f64 / POWERS[decimals];
    Some(f64::from_bits(size.to_bits() | u64::from(is_negative) << 63))
}

/// The cell's value if `mark` is the decimal one. The other, a space or an apostrophe may then part
/// thousands.
fn value_under(mark: char, cell: &str) -> Option<f64> {
    let parts_thousands = |c: char| c != mark && ".,'’ \u{a0}\u{202f}".contains(c);
    let (whole, fraction) = cell.split_once(mark).unwrap_or((cell, ""));
    if let Some(parting) = whole.chars().find(|&c| parts_thousands(c)) {
        let mut groups = whole.trim_start_matches(['+', '-']).split(parting);
        let first = groups.next()?;
        let is_first =
            (1..=3).contains(&first.len()) && is_digits(first) && first.as_bytes()[0] > b'0';
        if !is_first || !groups.all(|group| group.len() == 3 && is_digits(group)) {
            return None;
        }
        return fast_float2::parse(format!("{}.{fraction}", whole.replace(parting, ""))).ok();
    }
    match mark {
        '.' => fast_float2::parse(cell).ok(),
        _ => fast_float2::parse(cell.replace(mark, ".")).ok(),
    }
}

/// A cell's values under a decimal point and under a decimal comma.
fn readings(cell: &str, currency: impl Fn(char) -> bool + Copy) -> [Option<f64>; 2] {
    let is_foreign = |byte: u8| {
        matches!(byte, b'/' | b':' | b'_') || (byte.is_ascii_alphabetic() && byte | 32 != b'e')
    };
    if cell.bytes().any(is_foreign) || !cell.bytes().any(|byte| byte.is_ascii_digit()) {
        return [None; 2];
    }
    let plain = cell.replace('−', "-").replace(currency, "");
    let plain = plain.trim();
    // Accountants write a loss so. Without a mark or a currency, `(1)` is as likely a label.
    let loss = plain.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let loss = loss.or(plain.strip_suffix('-')).filter(|rest| !rest.starts_with(['-', '+']));
    let (sign, digits) = match loss {
        Some(rest) if cell.contains(['.', ',']) || cell.contains(currency) => (-1.0, rest.trim()),
        _ => (1.0, plain),
    };
    ['.', ','].map(|mark| value_under(mark, digits).map(|value| sign * value))
}

/// Whether the cell is a number in any notation.
pub fn is_numeric(cell: &str) -> bool {
    cell.parse::<f64>().is_ok() || readings(cell, is_currency) != [None; 2]
}

/// What keeps a cell that a person would call a number from being one.
fn decoration(cell: &str) -> Option<&'static str> {
    const CODES: [&str; 13] =
        ["US$", "R$", "USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD", "AUD", "kr", "zł"];
    // Most labels end here, at a letter that is in no number and no currency.
    let is_stray = |byte: u8| {
        byte.is_ascii_alphabetic()
            && byte != b'e'
            && !CODES.iter().any(|code| code.as_bytes().contains(&byte))
    };
    if !cell.bytes().any(|byte| byte.is_ascii_digit()) || cell.bytes().any(is_stray) {
        return None;
    }
    let unsigned = CODES.iter().fold(cell.to_owned(), |cell, code| cell.replace(code, ""));
    let unsigned = unsigned.replace(|c: char| is_currency(c) || "%‰".contains(c), "");
    let bare = unsigned.trim_matches(|c: char| c.is_whitespace() || "()-'=\"".contains(c));
    let is_marked = bare.contains(',') && bare.replace([',', '.'], "").parse::<f64>().is_ok();
    if !is_numeric(bare) && !is_marked {
        None
    } else if cell.contains(['%', '‰']) {
        Some("a percent sign, which leaves its scale open")
    } else if cell.starts_with(['\'', '=']) {
        Some("a spreadsheet's mark of text")
    } else if unsigned != cell {
        Some("a currency that is spelled out, or is not the file's")
    } else if cell.starts_with('(') || cell.ends_with('-') {
        Some("an unusual minus sign")
    } else {
        bare.contains([',', '.'])
            .then_some("a decimal comma, point or thousands separator unlike the file's others")
    }
}

pub fn has_decoration(cell: &str) -> bool {
    decoration(cell).is_some()
}

/// The two parts of a cell such as `7500 kg`.
pub fn unit_of(cell: &str) -> Option<(&str, &str)> {
    let start = cell.find(|c: char| c.is_alphabetic() || "°℃℉㎡".contains(c))?;
    let (number, unit) = cell.split_at(start);
    (is_numeric(number.trim_end()) && unit.len() <= 12).then_some((number, unit))
}

/// How a file writes its numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Notation {
    /// The decimal mark of a cell such as `1.234`, which either could have written.
    mark: Option<char>,
    /// Whether the other mark is ruled out.
    is_sure: bool,
    currency: Option<char>,
}

impl Notation {
    pub const POINT: Self = Self { mark: Some('.'), is_sure: true, currency: None };

    /// From some cells of each column, and what the user has said.
    pub fn of<'a>(
        columns: impl Iterator<Item = impl Iterator<Item = &'a str>>,
        separator: u8,
        decimal_comma: Option<bool>,
    ) -> Self {
        let (mut proved, mut currency, mut is_mixed) = ([false; 2], None, false);
        let mut implied = [false; 2];
        for column in columns {
            // For each mark, whether some cell could have it either way, and one such ends in 0.
            let (mut open, mut round, mut largest_whole) = ([false; 2], [false; 2], None::<f64>);
            for cell in column {
                if proved[0] && fast_float2::parse::<f64, _>(cell).is_ok() {
                    continue;
                }
                match readings(cell, is_currency) {
                    [None, None] => continue,
                    [Some(a), Some(b)] if a == b => {
                        largest_whole = Some(largest_whole.unwrap_or(0.0).max(a.abs()))
                    }
                    [Some(_), Some(_)] => {
                        let mark = usize::from(cell.contains(','));
                        open[mark] = true;
                        round[mark] |= cell.ends_with('0');
                    }
                    [point, _] => proved[usize::from(point.is_none())] = true,
                }
                currency = currency.or(cell.chars().find(|&c| is_currency(c)));
            }
            is_mixed |= open != [false; 2] && largest_whole.is_some();
            // Decimals are all padded with zeros or all trimmed, so 1.270 beside 545 is thousands.
            if largest_whole.is_some_and(|whole| (100.0..1000.0).contains(&whole)) {
                implied = [implied[0] || round[1], implied[1] || (round[0] && separator != b',')];
            }
        }
        let proved = if proved == [false; 2] { implied } else { proved };
        let (mark, is_sure) = match (decimal_comma, proved) {
            (Some(true), _) | (None, [false, true]) => (Some(','), true),
            (Some(false), _) | (None, [true, _]) => (Some('.'), true),
            _ if separator == b',' => (Some('.'), false),
            _ if is_mixed => (None, false),
            _ => (Some(if separator == b';' { ',' } else { '.' }), false),
        };
        Self { mark, is_sure, currency }
    }

    /// Whether whatever Rust would parse is that number.
    pub fn is_plain(self) -> bool {
        self.mark == Some('.')
    }

    /// Whether the file has shown that its decimal mark is the comma.
    pub fn has_decimal_commas(self) -> bool {
        self.is_sure && self.mark == Some(',')
    }

    /// A cell's number, or else whether it could be either of two.
    fn value(self, cell: &str) -> Result<f64, bool> {
        match fast_float2::parse::<f64, _>(cell) {
            Ok(value) if self.is_plain() || !cell.contains('.') => return Ok(value),
            _ if is_missing(cell) => return Ok(f64::NAN),
            _ => {}
        }
        match (readings(cell, |c| Some(c) == self.currency), self.mark, self.is_sure) {
            ([Some(value), _], Some('.'), true) | ([_, Some(value)], Some(','), true) => Ok(value),
            ([Some(value), None] | [None, Some(value)], _, false) => Ok(value),
            ([Some(a), Some(b)], ..) if a == b => Ok(a),
            ([Some(a), Some(b)], Some(mark), _) if cell.contains(mark) => {
                Ok(if mark == '.' { a } else { b })
            }
            ([a, b], ..) => Err(a.and(b).is_some()),
        }
    }

    /// What a cell adds to its column's sum.
    pub fn summand(self, cell: &str) -> f64 {
        self.value(cell).ok().filter(|value| value.is_finite()).unwrap_or(0.0)
    }

    /// A cell's number, or NaN if it is missing.
    #[inline]
    pub fn read(self, cell: &str) -> Result<f64, NoNumber> {
        match short_decimal(cell.as_bytes()) {
            Some(value) if self.is_plain() => Ok(value),
            _ => self.read_any(cell),
        }
    }

    fn read_any(self, cell: &str) -> Result<f64, NoNumber> {
        let cause = match self.value(cell) {
            Ok(value) if value.abs() <= LARGEST || value.is_nan() => return Ok(value),
            Ok(_) => "is infinite or past 1e100".to_owned(),
            Err(true) => {
                "may have decimals or thousands; say which with `Reader::decimal_comma`".to_owned()
            }
            Err(false) => format!(
                "has {}; save numbers as in -1234.5",
                decoration(cell).ok_or(NoNumber::Text)?
            ),
        };
        Err(NoNumber::Unfit(format!("{} {cause}", shown(cell))))
    }
}

#[cfg(test)]
mod tests {
    use super::short_decimal;

    #[test]
    fn a_short_decimal_has_the_bits_that_the_standard_library_gives() {
        let mut whole = 1_u64;
        for length in (1..15).cycle().take(20_000) {
            whole = whole.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let digits = &format!("{whole:020}")[20 - length..];
            let (before, after) = digits.split_at((whole >> 40) as usize % length);
            for cell in
                [format!("{before}.{after}"), format!("-{before}.{after}"), format!("-9{digits}")]
            {
                let found = short_decimal(cell.as_bytes()).map(f64::to_bits);
                assert_eq!(found, cell.parse().ok().map(f64::to_bits), "{cell}");
            }
        }
        for cell in ["", "-", ".", "-.", "1.2.3", "1..2", "--1", "1e5", "1 2", "9007199254740993"] {
            assert_eq!(short_decimal(cell.as_bytes()), None, "{cell}");
        }
    }
}

//! The settings of reading.

use crate::control::Budget;

/// How to read a file. The defaults read whatever is not ambiguous, and the error for what is
/// names the setting that settles it.
///
/// A column goes by its name in any letter case, or else by its number from 1.
///
/// ```
/// use subspaces::io::Reader;
///
/// let text = "Sales, spring\n\nday;note;units\n01/02/2024;x;1,5\n02/02/2024;y;2,25\n";
/// let reader = Reader::new().ignore(["note"]).day_first(true);
/// let sheet = reader.open_bytes("sales", text.as_bytes())?.sheet()?;
/// assert_eq!(sheet.numbers("Units")?, [1.5, 2.25]);
/// assert_eq!(sheet.times("day")?, [19_754.0, 19_755.0]);
/// assert_eq!(sheet.lines(), [4, 5]);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reader {
    pub(super) rows: Option<usize>,
    pub(super) ignore: Vec<String>,
    pub(super) aside: Vec<String>,
    pub(super) category: Vec<String>,
    pub(super) encoding: Option<String>,
    pub(super) header: Option<bool>,
    pub(super) decimal_comma: Option<bool>,
    pub(super) day_first: Option<bool>,
    pub(super) keep_total: Option<bool>,
    pub(super) empty_rows: bool,
    pub(super) patience: Option<usize>,
    pub(super) rewindable: bool,
    pub(super) budget: Budget,
}

fn owned(names: impl IntoIterator<Item: AsRef<str>>) -> impl Iterator<Item = String> {
    names.into_iter().map(|name| name.as_ref().to_owned())
}

impl Reader {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes only the first rows.
    pub fn max_rows(self, rows: impl Into<Option<usize>>) -> Self {
        Self { rows: rows.into(), ..self }
    }

    /// Leaves these columns out.
    pub fn ignore(mut self, columns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.ignore.extend(owned(columns));
        self
    }

    /// These columns must be there, and are no features: ids, a target, times. Among
    /// [`Rows`](super::Rows) they are kept apart from the numbers.
    pub fn aside(mut self, columns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.aside.extend(owned(columns));
        self
    }

    /// These columns are labels, whatever they hold.
    pub fn category(mut self, columns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.category.extend(owned(columns));
        self
    }

    /// The encoding of text that has no byte-order mark, by a name such as `windows-1252` or
    /// `shift_jis`. By default it is UTF-8.
    pub fn encoding<'a>(self, name: impl Into<Option<&'a str>>) -> Self {
        Self { encoding: name.into().map(str::to_owned), ..self }
    }

    /// Whether a table of text has a header, as when that is one of years or wavelengths.
    pub fn header(self, has_one: impl Into<Option<bool>>) -> Self {
        Self { header: has_one.into(), ..self }
    }

    /// Whether `1,234` is a little over one, and `1.234` over a thousand.
    pub fn decimal_comma(self, has_it: impl Into<Option<bool>>) -> Self {
        Self { decimal_comma: has_it.into(), ..self }
    }

    /// Whether `01/02/2024` is in February.
    pub fn day_first(self, is_first: impl Into<Option<bool>>) -> Self {
        Self { day_first: is_first.into(), ..self }
    }

    /// Whether a last row that calls itself a total is data. By default it is skipped if it holds
    /// the columns' sums, and refused if not.
    pub fn keep_total(self, keep: impl Into<Option<bool>>) -> Self {
        Self { keep_total: keep.into(), ..self }
    }

    /// Whether a line of separators alone is a row of gaps, as in a log. By default it is skipped.
    pub fn empty_rows(self, are_rows: bool) -> Self {
        Self { empty_rows: are_rows, ..self }
    }

    /// Learns a pipe's layout from at most this many rows, and does not wait for more.
    pub fn live(self, rows: usize) -> Self {
        Self { patience: Some(rows), ..self }
    }

    /// Copies a pipe to a temporary file as it is read, so that it can be
    /// [rewound](super::Source::rewind).
    pub fn rewindable(self, rewindable: bool) -> Self {
        Self { rewindable, ..self }
    }

    /// A budget above the default raises the limits on lines, columns and rows in proportion.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }
}

//! The flags of every example that reads files.

use std::path::Path;

use clap::builder::BoolishValueParser;
use subspaces::io::Reader;

use super::cli::{self, Common};

#[derive(clap::Args, Clone, Debug)]
pub struct Reading {
    /// Take only the first N rows of a file
    #[arg(long, value_name = "N", value_parser = cli::positive)]
    pub rows: Option<usize>,
    /// Leave these columns out, by name or by number from 1
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// The encoding of a text file, such as windows-1252 [default: UTF-8, or that of its byte-order mark]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// Whether a CSV file has a header [default: judged from its first lines]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new())]
    pub header: Option<bool>,
    /// Whether 1,234 is a little over one, and 1.234 over a thousand [default: judged from the file]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new())]
    pub decimal_comma: Option<bool>,
    /// Whether 01/02/2024 is in February [default: judged from the column]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new())]
    pub day_first: Option<bool>,
    /// Whether a last row called Total is data [default: no, if it holds the sums]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new())]
    pub keep_total: Option<bool>,
    #[command(flatten)]
    pub common: Common,
}

impl Reading {
    pub fn reader(&self) -> Reader {
        let reader = Reader::new().max_rows(self.rows).ignore(&self.ignore).header(self.header);
        let reader = reader.decimal_comma(self.decimal_comma).day_first(self.day_first);
        reader
            .encoding(self.encoding.as_deref())
            .keep_total(self.keep_total)
            .budget(self.common.budget())
    }
}

/// What the data is called. Without a file, a remark says that it is generated.
pub fn title(file: Option<&Path>) -> String {
    match file {
        Some(path) if path.as_os_str() == "-" => "standard input".to_owned(),
        Some(path) => path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        None => {
            cli::remark(
                "no file was named, so the data is generated; name one, or - for standard input",
            );
            "generated data".to_owned()
        }
    }
}

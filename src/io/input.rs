//! The bytes of a file, a pipe or standard input, unpacked, and the format that they are in.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Write};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::GzDecoder;

use super::reader::Reader;

pub(super) type Bytes = Box<dyn BufRead + Send>;

const BUFFER: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Text,
    Npy,
    MatrixMarket,
    Parquet,
}

pub(super) struct Input {
    /// Text is in UTF-8, unless it has another encoding that is neither marked nor named.
    pub bytes: Bytes,
    /// By the first bytes, since a pipe has no extension.
    pub kind: Kind,
    /// The file itself, if it holds the bytes as they are and can be read in any order.
    pub plain: Option<File>,
}

pub(super) fn is_standard_input(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// A file as messages name it.
pub(super) fn name_of(path: &Path) -> String {
    if is_standard_input(path) { "standard input".to_owned() } else { path.display().to_string() }
}

/// The start of the first line that is not blank, and all the bytes again. A live pipe is not read
/// past that line.
fn peek(reader: impl Read + Send + 'static) -> io::Result<(Vec<u8>, Bytes)> {
    let (mut reader, mut head) = (BufReader::with_capacity(BUFFER, reader), Vec::new());
    while head.trim_ascii().is_empty() && head.len() < 1024 {
        if reader.by_ref().take(24).read_until(b'\n', &mut head)? == 0 {
            break;
        }
    }
    Ok((head.clone(), Box::new(Cursor::new(head).chain(reader))))
}

impl Input {
    /// `file` is where `raw` comes from, if that is a regular file.
    pub fn new(
        name: &str,
        raw: impl Read + Send + 'static,
        mut file: Option<File>,
        settings: &Reader,
    ) -> io::Result<Self> {
        let (mut head, mut bytes) = peek(raw)?;
        if head.starts_with(b"\x1f\x8b") {
            (head, bytes) = peek(Unpacked(Some(GzDecoder::new(bytes))))?;
            file = None;
        }
        let is_named = |extension: &str| {
            Path::new(name).extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
        };
        let kind = if head.starts_with(b"\x93NUMPY") || is_named("npy") {
            Kind::Npy
        } else if head.starts_with(b"PAR1\x15") || is_named("parquet") {
            Kind::Parquet
        } else if head.starts_with(b"PK\x03\x04") || head.starts_with(b"\xd0\xcf\x11\xe0") {
            return Err(io::Error::other(
                "this is a workbook or a zip archive; save the sheet as CSV, or unpack it",
            ));
        } else {
            let named = |name: &String| {
                let unknown =
                    || io::Error::other(format!("`Reader::encoding`: {name:?} is no encoding"));
                encoding_rs::Encoding::for_label(name.as_bytes()).ok_or_else(unknown)
            };
            let mut decoder = DecodeReaderBytesBuilder::new();
            decoder.encoding(settings.encoding.as_ref().map(named).transpose()?).bom_override(true);
            let text =
                decoder.utf8_passthru(settings.encoding.is_none()).strip_bom(true).build(bytes);
            (head, bytes) = peek(text)?;
            let is_market = String::from_utf8_lossy(&head).to_lowercase().contains("%matrixmarket");
            if is_market || is_named("mtx") { Kind::MatrixMarket } else { Kind::Text }
        };
        Ok(Self { bytes, kind, plain: file })
    }
}

/// Keeps what passes, for a second pass.
pub(super) struct Copying<R> {
    pub pipe: R,
    pub copy: File,
}

impl<R: Read> Read for Copying<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.pipe.read(buffer)?;
        self.copy.write_all(&buffer[..count]).map_err(|error| {
            io::Error::other(format!("a second pass needs a temporary copy of it: {error}"))
        })?;
        Ok(count)
    }
}

/// The members of a gzip file, which tape tools pad with zeros. `None` is past the last.
struct Unpacked(Option<GzDecoder<Bytes>>);

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer).map_err(|error| {
                io::Error::other(format!("the gzip data is cut short or damaged ({error})"))
            })?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let rest = member.get_mut();
            while let zeros @ 1.. = rest.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
                rest.consume(zeros);
            }
            let has_more = !rest.fill_buf()?.is_empty();
            self.0 =
                self.0.take().filter(|_| has_more).map(|done| GzDecoder::new(done.into_inner()));
        }
        Ok(0)
    }
}

//! Reading an NPY matrix, a batch at a time.

use std::fs::File;
use std::io::{self, BufRead, Cursor, Read, Seek, SeekFrom};

use ndarray::Array2;
use ndarray_npy::npy::header::{Header, Layout};

use super::input::{Bytes, Input};
use super::limits::Limits;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// numpy's own limit on a header's bytes.
const LONGEST_HEADER: usize = 10_000;
const CUT_SHORT: &str = "the data is not as long as the header says; it is cut short or damaged";

/// Turns bytes into as many numbers.
type Decoder = fn(&[u8], &mut [f64]);

/// The bytes of an entry of this type, and their decoder.
fn decoder(code: &str) -> Option<(usize, Decoder)> {
    macro_rules! entries {
        ($kind:ty, $widen:expr) => {
            if code.starts_with('>') {
                entries!($kind, $widen, from_be_bytes)
            } else {
                entries!($kind, $widen, from_le_bytes)
            }
        };
        ($kind:ty, $widen:expr, $from:ident) => {
            Some((size_of::<$kind>(), |bytes, numbers| {
                for (entry, number) in bytes.as_chunks().0.iter().zip(numbers) {
                    *number = $widen(<$kind>::$from(*entry));
                }
            }))
        };
    }
    match code.trim_start_matches(['<', '>', '|', '=']) {
        "f8" => entries!(f64, f64::from),
        "f4" => entries!(f32, f64::from),
        "f2" => entries!(half::f16, f64::from),
        "i8" => entries!(i64, |entry| entry as f64),
        "i4" => entries!(i32, f64::from),
        "i2" => entries!(i16, f64::from),
        "i1" => entries!(i8, f64::from),
        "u8" => entries!(u64, |entry| entry as f64),
        "u4" => entries!(u32, f64::from),
        "u2" => entries!(u16, f64::from),
        "u1" | "b1" => entries!(u8, f64::from),
        _ => None,
    }
}

/// The header and its length. Its parser trusts that length, and recurses on brackets.
fn read_header(bytes: &mut Bytes) -> Result<(Header, u64)> {
    let mut text = Vec::new();
    bytes.take(12).read_to_end(&mut text)?;
    let length = match text.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, _, _]) => 10 + u64::from(u16::from_le_bytes([a, b])),
        Some(&[_, _, a, b, c, d]) => 12 + u64::from(u32::from_le_bytes([a, b, c, d])),
        _ => return Err("not an NPY file".into()),
    };
    if length > LONGEST_HEADER as u64 {
        return Err(format!(
            "the NPY header claims {length} bytes, past the limit of {LONGEST_HEADER}; it is damaged"
        )
        .into());
    }
    bytes.take(length.saturating_sub(12)).read_to_end(&mut text)?;
    if text.iter().skip(10).filter(|byte| b"([{".contains(byte)).count() > 4 {
        return Err("the entries are records; save a plain matrix of numbers".into());
    }
    // Python 2 wrote a long size as `3L`.
    for at in 11..text.len() {
        if text[at] == b'L' && text[at - 1].is_ascii_digit() {
            text[at] = b' ';
        }
    }
    let header = Header::from_reader(&mut &text[..])
        .map_err(|error| format!("the NPY header is cut short or damaged: {error}"))?;
    Ok((header, length))
}

trait Seekable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Seekable for T {}

enum Entries {
    /// Row after row, and nothing but reading on.
    Flowing(Bytes),
    /// In either order, from this byte on.
    Stored(Box<dyn Seekable>, u64),
}

pub(super) struct NpyFile {
    entries: Entries,
    by_columns: bool,
    entry_bytes: usize,
    decode: Decoder,
    next_row: usize,
    pub rows: usize,
    pub columns: usize,
}

impl NpyFile {
    pub fn open(mut input: Input, limits: Limits) -> Result<Self> {
        let (header, start) = read_header(&mut input.bytes)?;
        let &[rows, columns] = &header.shape[..] else {
            return Err(format!(
                "expected a matrix with a sample in each row, found the shape {:?}",
                header.shape
            )
            .into());
        };
        let kind = &header.type_descriptor;
        let (entry_bytes, decode) =
            kind.as_string().and_then(|code| decoder(code)).ok_or_else(|| {
                format!("the entries are of type {kind}; save them as floats, integers or booleans")
            })?;
        let expected = (rows as u128 * columns as u128).saturating_mul(entry_bytes as u128);
        let length = input.plain.as_ref().map(File::metadata).transpose()?;
        let found = length.map(|about| about.len().saturating_sub(start));
        if let Some(found) = found.filter(|&found| u128::from(found) != expected) {
            return Err(format!("a {rows} x {columns} matrix takes {expected} bytes, but the file has {found}; it is cut short or damaged").into());
        }
        if expected == 0 {
            return Err(format!("the {rows} x {columns} matrix has no rows or no columns").into());
        }
        limits.admit_columns(columns)?;
        let by_columns = header.layout == Layout::Fortran;
        let entries = match input.plain {
            Some(file) => Entries::Stored(Box::new(file), start),
            None if by_columns => {
                limits.admit(rows, columns * entry_bytes).map_err(|_| {
                    "a matrix in Fortran order is too large to read from a pipe or gzip; save it as a plain file"
                })?;
                let mut all = Vec::with_capacity(expected as usize + 1);
                input.bytes.take(expected as u64 + 1).read_to_end(&mut all)?;
                if all.len() as u128 != expected {
                    return Err(CUT_SHORT.into());
                }
                Entries::Stored(Box::new(Cursor::new(all)), 0)
            }
            None => Entries::Flowing(input.bytes),
        };
        Ok(Self { entries, by_columns, entry_bytes, decode, next_row: 0, rows, columns })
    }

    /// Fills `numbers` from entry `first` on. The bytes pass through a buffer that stays in cache.
    fn fill(&mut self, first: usize, numbers: &mut [f64]) -> Result<()> {
        const PIECE: usize = 1 << 14;
        let reader: &mut dyn Read = match &mut self.entries {
            Entries::Flowing(bytes) => bytes,
            Entries::Stored(file, start) => {
                file.seek(SeekFrom::Start(*start + first as u64 * self.entry_bytes as u64))?;
                file
            }
        };
        let mut buffer = vec![0; numbers.len().min(PIECE) * self.entry_bytes];
        for piece in numbers.chunks_mut(PIECE) {
            let bytes = &mut buffer[..piece.len() * self.entry_bytes];
            reader.read_exact(bytes).map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => CUT_SHORT.to_owned(),
                _ => error.to_string(),
            })?;
            (self.decode)(bytes, piece);
        }
        Ok(())
    }

    fn rows_left(&self) -> usize {
        self.rows - self.next_row
    }

    pub fn skip(&mut self, count: usize) -> Result<()> {
        let count = count.min(self.rows_left());
        if let Entries::Flowing(bytes) = &mut self.entries {
            let length = (count as u64).saturating_mul((self.columns * self.entry_bytes) as u64);
            io::copy(&mut bytes.take(length), &mut io::sink())?;
        }
        self.next_row += count;
        Ok(())
    }

    /// The next `count` rows, of which there must be as many.
    pub fn read(&mut self, count: usize) -> Result<Array2<f64>> {
        let (mut entries, width) = (vec![0.0; count * self.columns], self.columns);
        if self.by_columns {
            let mut column = vec![0.0; count];
            for j in 0..width {
                self.fill(j * self.rows + self.next_row, &mut column)?;
                entries.chunks_mut(width).zip(&column).for_each(|(row, &value)| row[j] = value);
            }
        } else {
            self.fill(self.next_row * width, &mut entries)?;
        }
        self.next_row += count;
        // Reading to the end is also what makes gzip check its sum.
        if let (0, Entries::Flowing(bytes)) = (self.rows_left(), &mut self.entries)
            && !bytes.fill_buf()?.is_empty()
        {
            return Err(CUT_SHORT.into());
        }
        Ok(Array2::from_shape_vec((count, width), entries)?)
    }
}

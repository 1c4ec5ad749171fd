//! Reading an NPY matrix, a batch at a time.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use ndarray::{Array2, ShapeBuilder};
use ndarray_npy::ReadableElement;
use ndarray_npy::npy::header::{Header, Layout};

use super::Result;

pub struct NpyFile {
    file: File,
    header: Header,
    data_start: u64,
    entry_bytes: usize,
    pub rows: usize,
    pub columns: usize,
}

impl NpyFile {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        let header =
            Header::from_reader(&mut file).map_err(|error| format!("not an NPY file: {error}"))?;
        let &[rows, columns] = &header.shape[..] else {
            return Err(format!(
                "expected a matrix with a sample in each row, found the shape {:?}",
                header.shape
            )
            .into());
        };
        let entry_bytes = match header
            .type_descriptor
            .as_string()
            .map(|code| code.trim_start_matches(['<', '>', '|']))
        {
            Some("f8") => 8,
            Some("f4") => 4,
            Some("u1") => 1,
            _ => {
                return Err(format!(
                    "the entries are of type {}; save them as float64, float32 or uint8",
                    header.type_descriptor
                )
                .into());
            }
        };
        let data_start = file.stream_position()?;
        let (found, expected) = (
            file.metadata()?.len() - data_start,
            (rows as u128 * columns as u128).saturating_mul(entry_bytes as u128),
        );
        if u128::from(found) != expected {
            return Err(format!("a {rows} x {columns} matrix takes {expected} bytes, but the file has {found}; it is cut short or damaged").into());
        }
        if expected == 0 {
            return Err(format!("the {rows} x {columns} matrix has no rows or no columns").into());
        }
        Ok(Self { file, header, data_start, entry_bytes, rows, columns })
    }

    fn entries(&mut self, first: usize, count: usize) -> Result<Vec<f64>> {
        self.file
            .seek(SeekFrom::Start(self.data_start + first as u64 * self.entry_bytes as u64))?;
        let (bytes, kind) =
            ((&self.file).take((count * self.entry_bytes) as u64), &self.header.type_descriptor);
        Ok(match self.entry_bytes {
            8 => f64::read_to_end_exact_vec(bytes, kind, count)?,
            4 => {
                f32::read_to_end_exact_vec(bytes, kind, count)?.into_iter().map(f64::from).collect()
            }
            _ => {
                u8::read_to_end_exact_vec(bytes, kind, count)?.into_iter().map(f64::from).collect()
            }
        })
    }

    pub fn read(&mut self, rows: Range<usize>) -> Result<Array2<f64>> {
        let shape = (rows.len(), self.columns);
        if self.header.layout == Layout::Standard {
            return Ok(Array2::from_shape_vec(
                shape,
                self.entries(rows.start * shape.1, shape.0 * shape.1)?,
            )?);
        }
        let mut entries = Vec::with_capacity(shape.0 * shape.1);
        for column in 0..self.columns {
            entries.extend(self.entries(column * self.rows + rows.start, rows.len())?);
        }
        Ok(Array2::from_shape_vec(shape.f(), entries)?.as_standard_layout().into_owned())
    }
}

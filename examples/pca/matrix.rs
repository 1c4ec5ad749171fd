//! A matrix as NPY or CSV, written a batch at a time.

use std::io::Write;
use std::path::Path;

use ndarray::Array2;
use ndarray_npy::WritableElement;
use ndarray_npy::npy::header::{Header, Layout};
use subspaces::{Error, io::Output};

use crate::support::cli::{Result, guarded};

/// Whether the name asks for NPY, and not CSV. One with no extension gets the default.
pub fn is_npy(path: &Path, default: bool) -> Result<bool> {
    match path.extension().map(|extension| extension.to_ascii_lowercase()) {
        None => Ok(default),
        Some(extension) if extension == "npy" => Ok(true),
        Some(extension) if extension == "csv" || extension == "txt" => Ok(false),
        Some(_) => Err(Error::file(path.display(), "a matrix is written as .npy or .csv").into()),
    }
}

/// Writes the batches that `next` gives, which must come to this shape. In CSV, a batch's labels
/// end its lines.
pub fn save(
    path: &Path,
    is_npy: bool,
    (rows, columns): (usize, usize),
    names: impl IntoIterator<Item = String>,
    mut next: impl FnMut() -> Result<Option<(Array2<f64>, Vec<String>)>>,
) -> Result<()> {
    let (mut file, mut written, mut bytes) = (Output::create(path)?, 0, Vec::new());
    if is_npy {
        let (type_descriptor, shape) = (f64::type_descriptor(), vec![rows, columns]);
        Header { type_descriptor, layout: Layout::Standard, shape }.write(&mut bytes)?;
    } else {
        csv::Writer::from_writer(&mut bytes).write_record(names.into_iter().map(guarded))?;
    }
    file.write_all(&bytes)?;
    while let Some((batch, labels)) = next()? {
        for (i, row) in batch.rows().into_iter().enumerate() {
            if is_npy {
                row.iter().try_for_each(|value| file.write_all(&value.to_ne_bytes()))?;
                continue;
            }
            let before = |j: usize| if j == 0 { "" } else { "," };
            row.iter()
                .enumerate()
                .try_for_each(|(j, value)| write!(file, "{}{value:?}", before(j)))?;
            match labels.get(i).cloned().map(guarded) {
                Some(label) if label.contains([',', '"']) => {
                    writeln!(file, "{}\"{}\"", before(columns), label.replace('"', "\"\""))
                }
                Some(label) => writeln!(file, "{}{label}", before(columns)),
                None => writeln!(file),
            }?;
        }
        written += batch.nrows();
    }
    if written != rows {
        return Err(
            format!("the input changed while it was read, from {rows} rows to {written}").into()
        );
    }
    Ok(file.commit()?)
}

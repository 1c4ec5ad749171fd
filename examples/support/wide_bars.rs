//! `--sd`: an error bar for each cell of a wide table.

use std::path::Path;

use ndarray::{Array2, Axis};
use subspaces::Error;
use subspaces::io::Reader;

use super::bars::{BAD_BAR, is_bar};
use super::cli::Result;

/// The error bars of a wide table with these names, from a file of its shape. Columns of the same
/// names may come in any order.
pub fn read(
    reader: &Reader,
    path: &Path,
    names: &[String],
    values: &Array2<f64>,
) -> Result<Array2<f64>> {
    let mut source = reader.open(path)?;
    let rows = source.read_all()?;
    if rows.x.dim() != values.dim() {
        let [bars, table] =
            [&rows.x, values].map(|x| format!("{} rows of {} columns", x.nrows(), x.ncols()));
        return Err(Error::file(
            source.name(),
            format!("the error bars have {bars}, and the table has {table}"),
        )
        .into());
    }
    let (own, in_place) = (source.names(), Vec::from_iter(0..values.ncols()));
    let by_name = in_place
        .iter()
        .map(|&j| own.iter().position(|own| Some(*own) == names.get(j).map(|name| &name[..])));
    let is_whole = |order: &Vec<usize>| {
        order.iter().collect::<std::collections::HashSet<_>>().len() == order.len()
    };
    let order = by_name.collect::<Option<Vec<_>>>().filter(is_whole).unwrap_or(in_place);
    let bars = rows.x.select(Axis(1), &order);
    match bars.indexed_iter().find(|&(place, &sd)| !values[place].is_nan() && !is_bar(sd)) {
        Some(((i, j), _)) => {
            let place =
                format!("{}, column {}", rows.aside.place(i), source.columns()[order[j]] + 1);
            Err(Error::file(place, BAD_BAR).into())
        }
        None => Ok(bars),
    }
}

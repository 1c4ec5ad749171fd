//! Arrow's record batches, and Parquet files, as sheets.

use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{self, ArrowPrimitiveType};
use arrow_array::{Array, RecordBatch, RecordBatchReader, downcast_integer_array};
use arrow_schema::{ArrowError, DataType, Schema, TimeUnit};
use jiff::Timestamp;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::column::{Cells, Written};
use super::input::Input;
use super::limits::Pile;
use super::origin::Origin;
use super::reader::Reader;
use super::sheet::Sheet;
use crate::error::{Error, Result};

/// The cells that are decoded at a time.
const BATCH_CELLS: usize = 1 << 17;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>;

pub(super) struct ArrowFile {
    pub origin: Arc<Origin>,
    pub rows: Option<usize>,
    /// They hold the columns in use, and no other.
    batches: Batches,
    /// What is left of the last one.
    rest: Option<RecordBatch>,
    done: u64,
}

/// The decoders answer some damage with a panic.
fn guarded<T, E: Display>(name: &str, decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let outcome =
        catch_unwind(AssertUnwindSafe(decode)).map_err(|_| Error::file(name, "it is damaged"))?;
    outcome.map_err(|error| Error::file(name, error))
}

fn origin(name: &str, schema: &Schema, settings: &Reader) -> Result<Origin> {
    let names = schema.fields().iter().map(|field| field.name().clone()).collect();
    let mut origin = Origin::new(name, names, schema.fields().len(), true, settings)?;
    for (column, field) in schema.fields().iter().enumerate() {
        if matches!(field.data_type(), DataType::Dictionary(..)) {
            origin.categories.push(column);
        }
        if field.name().starts_with("__index_level_") && origin.features.contains(&column) {
            origin.features.retain(|&other| other != column);
            origin.remark(origin.error(format!(
                "skipped column {}, which is the index of a data frame",
                column + 1
            )));
        }
    }
    Ok(origin)
}

fn numbers<T: ArrowPrimitiveType>(array: &dyn Array, widen: impl Fn(T::Native) -> f64) -> Cells {
    Cells::of_numbers(
        array.as_primitive::<T>().iter().map(|value| value.map_or(f64::NAN, &widen)).collect(),
    )
}

/// `hold` is told of each text before it is copied.
fn texts(
    cells: impl Iterator<Item = Option<impl AsRef<str>>>,
    hold: &mut dyn FnMut(usize) -> Result<(), String>,
) -> Result<Cells, String> {
    let mut written = Written::default();
    for cell in cells {
        let cell = cell.as_ref().map_or("", AsRef::as_ref);
        hold(cell.len())?;
        written.push(cell, true);
    }
    Ok(Cells::Text(written))
}

/// Instants in ISO form, from counts of a unit of so many nanoseconds. A midnight is its date.
fn instants<T: ArrowPrimitiveType<Native: Into<i128>>>(
    array: &dyn Array,
    unit: i128,
) -> impl Iterator<Item = Option<String>> {
    let text = move |count: T::Native| match Timestamp::from_nanosecond(count.into() * unit) {
        Ok(instant) => instant.to_string().trim_end_matches("T00:00:00Z").to_owned(),
        Err(_) => "out of range".to_owned(),
    };
    array.as_primitive::<T>().iter().map(move |count| count.map(text))
}

fn convert(
    array: &dyn Array,
    hold: &mut dyn FnMut(usize) -> Result<(), String>,
) -> Result<Cells, String> {
    use {DataType::*, TimeUnit::*, types::*};
    const SECOND: i128 = 1_000_000_000;
    let scaled = |scale: &i8, value: f64| value / 10f64.powi((*scale).into());
    Ok(match array.data_type() {
        Null => Cells::of_numbers(vec![f64::NAN; array.len()]),
        Boolean => Cells::of_numbers(
            array.as_boolean().iter().map(|value| value.map_or(f64::NAN, f64::from)).collect(),
        ),
        Float16 => numbers::<Float16Type>(array, f64::from),
        Float32 => numbers::<Float32Type>(array, f64::from),
        Float64 => numbers::<Float64Type>(array, f64::from),
        Decimal32(_, scale) => numbers::<Decimal32Type>(array, |value| scaled(scale, value.into())),
        Decimal64(_, scale) => numbers::<Decimal64Type>(array, |value| scaled(scale, value as f64)),
        Decimal128(_, scale) => {
            numbers::<Decimal128Type>(array, |value| scaled(scale, value as f64))
        }
        Duration(Second) => numbers::<DurationSecondType>(array, |count| count as f64),
        Duration(Millisecond) => {
            numbers::<DurationMillisecondType>(array, |count| count as f64 / 1e3)
        }
        Duration(Microsecond) => {
            numbers::<DurationMicrosecondType>(array, |count| count as f64 / 1e6)
        }
        Duration(Nanosecond) => {
            numbers::<DurationNanosecondType>(array, |count| count as f64 / 1e9)
        }
        Utf8 => texts(array.as_string::<i32>().iter(), hold)?,
        LargeUtf8 => texts(array.as_string::<i64>().iter(), hold)?,
        Utf8View => texts(array.as_string_view().iter(), hold)?,
        Date32 => texts(instants::<Date32Type>(array, 86_400 * SECOND), hold)?,
        Date64 => texts(instants::<Date64Type>(array, SECOND / 1000), hold)?,
        Timestamp(Second, _) => texts(instants::<TimestampSecondType>(array, SECOND), hold)?,
        Timestamp(Millisecond, _) => {
            texts(instants::<TimestampMillisecondType>(array, SECOND / 1000), hold)?
        }
        Timestamp(Microsecond, _) => {
            texts(instants::<TimestampMicrosecondType>(array, 1000), hold)?
        }
        Timestamp(Nanosecond, _) => texts(instants::<TimestampNanosecondType>(array, 1), hold)?,
        Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let levels = convert(dictionary.values(), &mut |_| Ok(()))?;
            let keys = if dictionary.values().is_empty() {
                Vec::new()
            } else {
                dictionary.normalized_keys()
            };
            texts(
                (0..array.len()).map(|row| {
                    Some(levels.written().get(*keys.get(row).filter(|_| array.is_valid(row))?))
                }),
                hold,
            )?
        }
        other => {
            let whole: Vec<Option<i128>> = downcast_integer_array!(
                array => array.iter().map(|value| value.map(i128::from)).collect(),
                _ => return Err(format!("its type is {other}, which is no number, text or date; leave it out with `Reader::ignore`")),
            );
            // A float would round a long id.
            if whole.iter().flatten().any(|value| value.abs() > 1 << 53) {
                return texts(whole.iter().map(|value| value.map(|value| value.to_string())), hold);
            }
            Cells::of_numbers(
                whole.iter().map(|value| value.map_or(f64::NAN, |value| value as f64)).collect(),
            )
        }
    })
}

impl ArrowFile {
    pub fn of_batches(
        name: &str,
        batches: impl RecordBatchReader + Send + 'static,
        settings: &Reader,
    ) -> Result<Self> {
        let origin = origin(name, &batches.schema(), settings)?;
        let (used, names) = (origin.used(), origin.names.clone());
        let project = move |batch: RecordBatch| match batch
            .schema_ref()
            .fields()
            .iter()
            .map(|field| field.name())
            .eq(&names)
        {
            true => batch.project(&used),
            false => Err(ArrowError::SchemaError("the batches' columns differ".to_owned())),
        };
        let batches = Box::new(batches.map(move |batch| project(batch?)));
        Ok(Self { origin: origin.into(), rows: None, batches, rest: None, done: 0 })
    }

    /// Parquet is read from its end, so a pipe is first copied to a temporary file.
    pub fn of_parquet(name: &str, mut input: Input, settings: &Reader) -> Result<Self> {
        let mut copy = || {
            tempfile::tempfile()
                .and_then(|mut file| io::copy(&mut input.bytes, &mut file).map(|_| file))
        };
        let file =
            input.plain.map_or_else(&mut copy, Ok).map_err(|error| Error::file(name, error))?;
        let builder = guarded(name, || ParquetRecordBatchReaderBuilder::try_new(file))?;
        let origin = origin(name, builder.schema(), settings)?;
        origin.limits().admit_columns(origin.width).map_err(|cause| origin.error(cause))?;
        let rows = builder.metadata().file_metadata().num_rows().try_into().ok();
        let batches = guarded(name, || {
            let used = ProjectionMask::roots(builder.parquet_schema(), origin.used());
            builder
                .with_projection(used)
                .with_batch_size(BATCH_CELLS / origin.width.max(16) + 1)
                .build()
        })?;
        Ok(Self { origin: origin.into(), rows, batches: Box::new(batches), rest: None, done: 0 })
    }

    /// The next rows, at most `count`.
    pub fn sheet(&mut self, count: usize) -> Result<Sheet> {
        let (origin, mut rows) = (&self.origin, 0);
        let mut columns: Vec<_> =
            origin.used().into_iter().map(|j| (j, Cells::of_numbers(Vec::new()))).collect();
        // A cell is held here, and then in a table or a matrix.
        let (row_bytes, mut pile) = (16 * columns.len() + 8, Pile::for_table(origin.limits()));
        origin
            .limits()
            .admit(self.rows.map_or(0, |_| count), row_bytes)
            .map_err(|cause| origin.error(cause))?;
        while rows < count {
            let batch = match self.rest.take() {
                None => guarded(&origin.file, || self.batches.next().transpose())?,
                rest => rest,
            };
            let Some(batch) = batch else { break };
            let taken = batch.num_rows().min(count - rows);
            pile.add(taken.saturating_mul(row_bytes)).map_err(|cause| origin.error(cause))?;
            for ((column, cells), array) in columns.iter_mut().zip(batch.columns()) {
                let more = convert(&array.slice(0, taken), &mut |bytes| pile.add(bytes));
                cells.append(
                    &more
                        .map_err(|cause| Error::file(origin.cell(&origin.file, *column), cause))?,
                );
            }
            self.rest =
                (taken < batch.num_rows()).then(|| batch.slice(taken, batch.num_rows() - taken));
            rows += taken;
        }
        let lines = (self.done + 1..).take(rows).collect();
        self.done += rows as u64;
        Ok(Sheet::new(origin.clone(), columns, lines))
    }
}

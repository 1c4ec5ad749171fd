//! Record batches, and Parquet files as pandas and Polars write them.

use std::sync::Arc;

use ndarray::array;
use subspaces::io::arrow_array::{
    ArrayRef, Float64Array, RecordBatch, RecordBatchIterator, StringArray,
};
use subspaces::io::{self, Column, Reader};

use crate::common::*;

pub const FILES: [&[u8]; 2] =
    [include_bytes!("../parquet/pandas.parquet"), include_bytes!("../parquet/polars.parquet")];

#[test]
fn nulls_are_gaps_dictionaries_are_labels_and_dates_are_times() {
    for bytes in FILES {
        let sheet = open(&Reader::new().ignore(["tags"]), bytes).unwrap().sheet().unwrap();
        assert_eq!(sheet.names().join(" "), "shop id units price cost size open day at");
        for (name, expected) in [
            ("units", "Numbers([3.0, NaN, 5.0, 6.0])"),
            ("price", "Numbers([1.5, 2.25, NaN, -4.0])"),
            ("cost", "Numbers([0.1, NaN, 12.34, 5.0])"),
            ("open", "Numbers([1.0, 0.0, NaN, 1.0])"),
            ("day", "Dates([2.0, 1.0, NaN, 19754.0])"),
            ("at", "Dates([2.25, 1.25, NaN, 19754.25])"),
        ] {
            assert_eq!(format!("{:?}", sheet.column(name).unwrap()), expected);
        }
        assert_eq!(sheet.column("shop").unwrap(), Column::Labels(vec!["a", "NA", "", "Zoë"]));
        assert_eq!(sheet.column("size").unwrap(), Column::Labels(vec!["10", "20", "10", ""]));
        assert_eq!(sheet.table().unwrap().texts("id").unwrap()[1..3], ["1152921504606846977", "7"]);
        assert_fault(
            open(&Reader::new(), bytes).unwrap().sheet(),
            &["column 10 (\"tags\")", "List", "ignore"],
        );
    }
}

#[test]
fn parquet_comes_in_batches_of_numbers() {
    let reader = Reader::new().aside(["shop"]).ignore("id cost size open day at tags".split(' '));
    let mut source = open(&reader, gzip(FILES[0])).unwrap();
    assert_eq!((source.total_rows(), source.names()), (Some(4), vec!["units", "price"]));
    assert_eq!(source.read(1).unwrap().unwrap().x, array![[3.0, 1.5]]);
    source.skip(1).unwrap();
    let rest = source.read(9).unwrap().unwrap();
    assert_eq!((rest.x[(1, 1)], rest.aside.lines()), (-4.0, &[3, 4][..]));
    assert_fault(rest.complete(), &["f.csv, row 3", "price"]);
    assert!(source.read(9).unwrap().is_none());
}

#[test]
fn record_batches_become_one_table() {
    let batch = |shop: &str, y: f64| {
        let columns: [(&str, ArrayRef); 2] = [
            ("shop", Arc::new(StringArray::from(vec![shop]))),
            ("y", Arc::new(Float64Array::from(vec![y]))),
        ];
        RecordBatch::try_from_iter(columns).unwrap()
    };
    let table = io::table_of_batches(&[batch("a", 1.0), batch("b", 2.0)]).unwrap();
    assert_eq!(
        (table.texts("shop").unwrap(), table.numbers("y").unwrap()),
        (vec!["a".into(), "b".into()], &[1.0, 2.0][..])
    );
    assert_fault(
        io::table_of_batches(&[batch("a", 1.0), batch("b", 2.0).project(&[1, 0]).unwrap()]),
        &["columns differ"],
    );
    assert_fault(io::table_of_batches(&[]), &["no rows"]);
    let endless = RecordBatchIterator::new(
        std::iter::repeat_with(move || Ok(batch("a", f64::INFINITY))),
        batch("a", 0.0).schema(),
    );
    assert_fault(
        Reader::new().max_rows(3).open_batches("feed", endless).unwrap().sheet().unwrap().table(),
        &["feed, row 1", "infinite"],
    );
}

//! What a column of text becomes: numbers, dates or labels.

use subspaces::io::{Column, Reader, Sheet};

use crate::common::*;

/// A table whose column `x` has these cells, from line 2 on.
fn text(separator: char, cells: &[&str]) -> String {
    let line = |cell: &&str| match cell.contains([separator, '\n']) {
        true => format!("a{separator}1{separator}\"{cell}\"\n"),
        false => format!("a{separator}1{separator}{cell}\n"),
    };
    format!("task{separator}y{separator}x\n") + &cells.iter().map(line).collect::<String>()
}

fn with_x(cells: &[&str]) -> Sheet {
    sheet(&text(',', cells))
}

#[test]
fn tables_read_as_r_and_pandas_save_them() {
    for text in [
        "\"\",\"task\",\"y\",\"Age\",\"band\"\n\"1\",\"a\",1.5,30,\"mid 50%\"\n\n\"2\",\"b\",NA,NA,NA\n",
        ",task,y,Age,band\r\n0,a,1.5,30.0,mid 50%\r\n\r\n1,b,,,\r\n",
    ] {
        let sheet = sheet(text);
        assert_eq!(sheet.names(), ["task", "y", "Age", "band"]);
        assert_eq!(format!("{:?}", sheet.column("age").unwrap()), "Numbers([30.0, NaN])");
        assert_eq!(sheet.column("band").unwrap(), Column::Labels(vec!["mid 50%", ""]));
        assert!(sheet.ids("task").unwrap() == ["a", "b"] && sheet.lines() == [2, 4]);
    }
}

#[test]
fn text_is_labels_and_a_setting_makes_labels_of_anything() {
    for cells in [
        ["TRUE", "FALSE", ""],
        ["25-34", "<25%", "65+"],
        ["May", "June", "May"],
        ["a; b", "c; d", "a; b"],
        ["1st", "2nd", "3rd"],
        ["1 low", "2 medium", "3 high"],
    ] {
        assert_eq!(with_x(&cells).column("x").unwrap(), Column::Labels(cells.to_vec()));
    }
    for cells in [["01", "1", ""], ["1", "2", "3+"], ["2024-01-02", "10%", "1,5"]] {
        let sheet =
            open(&Reader::new().category(["X"]), text(',', &cells)).unwrap().sheet().unwrap();
        assert_eq!(sheet.column("x").unwrap(), Column::Labels(cells.to_vec()));
    }
    assert_eq!(with_x(&["Zu\u{308}rich", "Z\u{fc}rich"]).labels("x").unwrap(), ["Z\u{fc}rich"; 2]);
}

#[test]
fn na_is_a_name_where_it_is_quoted_or_gaps_are_blank() {
    for (cells, labels) in [
        (["EU", "NA", "NA"], ["EU", "", ""]),
        (["\"EU\"", "\"NA\"", "NA"], ["EU", "NA", ""]),
        (["EU", "NA", ""], ["EU", "NA", ""]),
    ] {
        assert_eq!(with_x(&cells).labels("x").unwrap(), labels);
    }
    assert_eq!(sheet("\"y\",\"x\"\n\"1\",\"EU\"\n\"2\",\"NA\"\n").labels("x").unwrap(), ["EU", ""]);
    assert!(with_x(&["1", "\"NA\"", ""]).numbers("x").unwrap()[1].is_nan());
    assert_fault(with_x(&["EU", "NA"]).ids("x"), &["line 3", "quotes"]);
}

#[test]
fn numbers_are_read_in_the_files_own_notation() {
    for (separator, cells, numbers) in [
        (';', ["1,5", "-1.234", "1.234,25"], [1.5, -1234.0, 1234.25]),
        (';', ["1,500", "2,250", "7,125"], [1.5, 2.25, 7.125]),
        (';', ["1.270", "545", "2.262"], [1270.0, 545.0, 2262.0]),
        (';', ["1.279", "0.545", "2"], [1.279, 0.545, 2.0]),
        (';', ["1\u{a0}234,5", "12", "3,5 €"], [1234.5, 12.0, 3.5]),
        ('\t', ["1'234.5", "1.250", "−2"], [1234.5, 1.25, -2.0]),
        (',', ["1,234.5", "1,234", "7"], [1234.5, 1234.0, 7.0]),
        (',', ["1,230", "545", "12,001"], [1230.0, 545.0, 12_001.0]),
        (',', ["1.270", "545", "2.262"], [1.27, 545.0, 2.262]),
        (',', ["1,5", "2", "0,125"], [1.5, 2.0, 0.125]),
        (',', ["$5", "($1,000.50)", "-$2"], [5.0, -1000.5, -2.0]),
    ] {
        let found = sheet(&text(separator, &cells)).column("x").map(|column| format!("{column:?}"));
        assert_eq!(found, Ok(format!("Numbers({numbers:?})")), "{cells:?}");
    }
    for (separator, cells) in
        [(';', ["1.279", "545"]), (';', ["1.279", "2.545"]), (',', ["1,279", "545"])]
    {
        let text = text(separator, &cells);
        assert_fault(sheet(&text).column("x"), &["line 2", "thousands", "decimal_comma"]);
        let read =
            |comma: bool| open(&Reader::new().decimal_comma(comma), &text)?.sheet()?.numbers("x");
        let thousands = separator == ';';
        assert_eq!((read(thousands).unwrap()[0], read(!thousands).unwrap()[0]), (1279.0, 1.279));
    }
}

#[test]
fn a_column_that_is_neither_is_refused_at_its_odd_cell_with_the_remedy() {
    let cases: [(&[&str], &[&str]); 14] = [
        (&["1", "", "oops", "2"], &["line 4", "oops", "category"]),
        (&["oops", "1", "2"], &["line 2", "oops", "category"]),
        (&["red", "blue", "7", "red"], &["line 4", "\"7\"", "category"]),
        (&["10:05", "10:10"], &["line 2", "no date"]),
        (&["1.5", "2,5"], &["line 3", "decimal comma"]),
        (&["$5", "€5"], &["line 3", "currency"]),
        (&["EUR 3", "EUR 4"], &["line 2", "currency"]),
        (&["5%", "10 %"], &["line 2", "percent"]),
        (&["7500 kg", "7600 kg"], &["line 2", "7500 kg", "unit"]),
        (&["20.5°C", "21°C"], &["line 2", "unit"]),
        (&["'7500", "'7600"], &["line 2", "'7500"]),
        (&["=\"7500\"", "=\"7600\""], &["line 2", "7500"]),
        (&["1", "inf"], &["line 3", "infinite"]),
        (&["red", "blue\na,1,red"], &["line 3", "stray quote"]),
    ];
    for (cells, words) in cases {
        assert_fault(with_x(cells).column("x"), &[words, &["f.csv", "column 3 (\"x\")"]].concat());
    }
    assert_fault(
        open(&Reader::new(), "task,y,x,x\na,1,2,3\n").unwrap().sheet(),
        &["two columns", "ignore` 4"],
    );
}

#[test]
fn dates_in_any_usual_spelling_are_the_days_since_1970() {
    // The last day of 2023, and the first of February 2024.
    for cells in [
        ["2023-12-31", "2024-02-01"],
        ["2023/12/31", "2024/2/1"],
        ["20231231", "20240201"],
        ["31.12.2023", "1.2.2024"],
        ["31/12/2023", "01/02/2024"],
        ["12/31/2023", "2/1/2024"],
        ["12/31/23", "2/1/24"],
        ["31 Dec 2023", "1-Feb-24"],
        ["December 31, 2023", "Feb 1, 2024"],
        ["Sun, 31 Dec 2023 00:00:00 GMT", "2024-02-01 00:00:00 UTC"],
        ["2023-12-31T09:00+09:00[Asia/Tokyo]", "2024-02-01T02:00:00+02:00"],
        ["12/31/2023 12:00 AM", "2/1/2024 0:00"],
        ["202312310000", "20240201000000"],
    ] {
        assert_eq!(with_x(&cells).times("x"), Ok(vec![19_722.0, 19_754.0]), "{cells:?}");
    }
    // The first days of October 2023 and of 2024, which was a Monday.
    for cells in [
        ["2023-10", "2024-01"],
        ["202310", "202401"],
        ["Oct 2023", "January 2024"],
        ["10/2023", "1/2024"],
        ["2023 Q4", "2024Q1"],
        ["Q4 2023", "2024-W01"],
        ["2023M10", "2024M01"],
    ] {
        assert_eq!(with_x(&cells).times("x"), Ok(vec![19_631.0, 19_723.0]), "{cells:?}");
    }
    assert_eq!(
        with_x(&["1970-01-01 6:00 PM", "1969-12-31T18:00Z"]).times("x").unwrap(),
        [0.75, -0.25]
    );
    assert_eq!(
        with_x(&["01.02.1970", "02.02.1970"]).column("x").unwrap(),
        Column::Dates(vec![31.0, 32.0])
    );
    if jiff::tz::TimeZone::get("Asia/Tokyo").is_ok() {
        assert_eq!(with_x(&["1970-01-02T09:00[Asia/Tokyo]"]).times("x").unwrap(), [1.0]);
    }
    for cells in [
        ["1999", "2.5"],
        ["2023.10", "2023.11"],
        ["202312", "202313"],
        ["1700000000", "1900000001"],
    ] {
        assert_eq!(with_x(&cells).times("x"), with_x(&cells).numbers("x"));
    }
}

#[test]
fn dates_that_are_ambiguous_or_wrong_are_named() {
    let open_ones = ["01/02/1970", "01/03/1970"];
    assert_fault(with_x(&open_ones).times("x"), &["line 2", "day and month", "day_first"]);
    let read = |first: bool| {
        open(&Reader::new().day_first(first), text(',', &open_ones))?.sheet()?.times("x")
    };
    assert_eq!((read(true), read(false)), (Ok(vec![31.0, 59.0]), Ok(vec![1.0, 2.0])));
    assert_fault(with_x(&["24-01-13", "24-01-14"]).times("x"), &["line 2", "year"]);
    for cells in [
        ["2024-01-02", "2024-01-03", "2023-02-29"],
        ["20240102", "20240103", "20230229"],
        ["31/01/2024", "30/01/2024", "01/31/2024"],
    ] {
        assert_fault(with_x(&cells).times("x"), &["line 4", "no date"]);
    }
}

#[test]
fn a_table_has_dates_as_days_and_keeps_long_ids_apart() {
    let text = "id,day,y\n12345678901234567890,19700103,1\n12345678901234567891,19700104,2\n";
    let table = sheet(text).table().unwrap();
    assert_eq!(table.numbers("day").unwrap(), [2.0, 3.0]);
    assert_eq!(table.texts("id").unwrap()[1], "12345678901234567891");
}

//! Files as people save them.

use ndarray::{Array2, Array3, ShapeBuilder};

use crate::common::*;

const STREAM: &str = "stream f.csv --rank 1 --method leader";
const TRANSFER: &str = "transfer f.csv --rank 1 --method pooled,alone,cross-moments";

fn file(text: impl AsRef<[u8]>) -> Folder {
    Folder::new().with("f.csv", text)
}

fn dialects(clean: &str) -> Vec<(&'static str, String)> {
    let each_line =
        |change: &dyn Fn(&str) -> String| clean.lines().map(|line| change(line) + "\n").collect();
    vec![
        ("semicolons", clean.replace(',', ";")),
        ("decimal commas", clean.replace(',', ";").replace('.', ",")),
        ("bars", clean.replace(',', "|")),
        ("numpy's spaces", clean.replace(',', " ")),
        ("aligned spaces", each_line(&|line| format!("  {} ", line.replace(',', "   ")))),
        ("old Macs' line ends", clean.replace('\n', "\r")),
        ("tabs", clean.replace(',', "\t")),
        ("a byte-order mark", format!("\u{feff}{clean}")),
        ("CRLF", clean.replace('\n', "\r\n")),
        ("quotes", each_line(&|line| format!("\"{}\"", line.replace(',', "\",\"")))),
        ("spaces", each_line(&|line| format!(" {} ", line.replace(',', " , ")))),
        ("spaces and quotes", each_line(&|line| format!("\"{}\"", line.replace(',', "\", \"")))),
        ("blank rows", each_line(&|line| format!("\n{line}\n  "))),
        ("a separator at each end", each_line(&|line| format!("{line},"))),
        ("a title", format!("Readings, spring\n\n{clean}")),
        ("a padded title", format!("Readings;;\n;;\n{}", clean.replace(',', ";"))),
        ("capitals", clean.to_uppercase()),
        ("no last newline", clean.trim_end().to_owned()),
    ]
}

#[test]
fn every_dialect_gives_the_result_of_the_clean_file() {
    let numbers = csv_of(&random(30, 4, 1));
    let named = format!("a,b,c,d\n{numbers}");
    assert_eq!(file(&numbers).table(STREAM), file(&named).table(STREAM));
    for (command, clean) in [(STREAM, numbers), (STREAM, named), (TRANSFER, exact_tasks(120, 2))] {
        let expected = file(&clean).table(command);
        let utf16 = format!("\u{feff}{clean}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>();
        assert_eq!(file(utf16).table(command), expected);
        for (name, text) in dialects(&clean) {
            assert_eq!(file(text).table(command), expected, "{name}");
        }
    }
}

#[test]
fn task_ids_may_be_numbers_or_accented_text() {
    let clean = exact_tasks(120, 2);
    for prefix in ["\n", "\nZoë Müller ", "\n店"] {
        assert_eq!(
            file(clean.replace("\nt", prefix)).table(TRANSFER),
            file(&clean).table(TRANSFER)
        );
    }
}

#[test]
fn empty_na_and_nan_cells_are_gaps_that_sketches_refuse() {
    let with = |mark: &str| file(format!("a,b,c\n1,2,3\n2,{mark},5\n3,5,9\n"));
    for mark in ["", "NA", "NaN", "nan"] {
        assert_eq!(with(mark).table(STREAM), with("").table(STREAM));
        with(mark)
            .refuses("pca f.csv --method covariance", &["f.csv, line 3", "column 2", "missing"]);
    }
    assert_ne!(with("0").table(STREAM), with("").table(STREAM));
}

#[test]
fn what_cannot_be_read_is_named_with_its_place() {
    let cases: [(&[u8], &[&str]); 21] = [
        (b"Readings, spring\n12,1.5,2\n7,2.5,4\n", &["line 2", "title"]),
        (b"1,2,3,4,5\n7,3,9,1,2\n5,5,0,2,8\n", &["line 1", "--header"]),
        (b"0,1\n0.5,0.2\n0.1,0.7\n0.3,0.9\n", &["line 1", "--header"]),
        (b"0\n504\n495\n500\n498\n502\n507\n493\n501\n", &["line 1", "--header"]),
        (b"a,b\r1,2\r\r3,\"4\r5,6\r", &["line 4", "stray quote"]),
        (b"2019,2020,2021\n1,2,3\n2,5,4\n", &["line 1", "--header"]),
        (b"0,1,2\n504,500,502\n495,500,492\n", &["line 1", "--header"]),
        (b"Unnamed: 0,a,b\n0,1,5\n0,2,5\n", &["row numbers"]),
        (b"a,b\n<0.1,<0.1\n1,2\n2,5\n", &["line 2", "<0.1"]),
        (b"a,b\nnull,null\n1,2\n2,5\n", &["line 2", "null"]),
        (b"a;b\n1.279;2\n545;4\n", &["line 2", "thousands", "--decimal-comma"]),
        (b"a,b\n1,5,2,5\n3,5,4,5\n", &["line 2", "decimal comma"]),
        (b"day,a,b\n2024-01-02,1,2\n2024-01-03,3,4\n", &["line 2", "column 1", "--ignore"]),
        (b"a,b\r\n1,2\r\n\r\n3,x\r\n", &["line 4", "column 2", "\"x\""]),
        (b"a,b\n1,2\n3\n4,5\n6,7\n", &["line 3", "expected 2 cells"]),
        (b"a,b\n1,2\n3,inf\n", &["line 3", "infinite"]),
        (b"a,b \xb0C\n1,2\n", &["line 1", "UTF-8"]),
        (b"400.5,401.0,401.5\n1,2,4\n2,5,4\n", &["line 1", "--header"]),
        (b"2024,2020,2011\n1,2,4\n2,5,4\n", &["line 1", "--header"]),
        (b"a,b\n", &["no rows"]),
        (b"", &["no rows"]),
    ];
    for (bytes, words) in cases {
        file(bytes).refuses(STREAM, &[words, &["f.csv"]].concat());
    }
    Folder::new().refuses(STREAM, &["f.csv"]);
}

#[test]
fn ignore_leaves_columns_out_by_name_or_number() {
    let expected = file("1,2\n3,5\n4,4\n").table(STREAM);
    let dated = file("Day,a,note,b\n2024-01-02,1,x,2\n2024-01-03,3,,5\n2024-01-04,4,\"y, z\",4\n");
    assert_eq!(dated.table(&format!("{STREAM} --ignore day,3")), expected);
    dated.refuses(&format!("{STREAM} --ignore week"), &["week"]);
}

#[test]
fn a_header_of_numbers_is_settled_by_a_flag_or_a_name() {
    let table = |text: &str, flags: &str| file(text).table(&format!("{STREAM} {flags}"));
    let (expected, spectra) =
        (table("1,2,4\n2,5,4\n", ""), "sample,400,410,420\nA,1,2,4\nB,2,5,4\n");
    file(spectra).refuses(&format!("{STREAM} --ignore 1"), &["--header"]);
    assert_eq!(table(spectra, "--ignore 1 --header yes"), expected);
    assert_eq!(table(spectra, "--ignore sample"), expected);
    let bare = table(spectra, "--ignore 1 --header no");
    assert!(bare.cells("rows") == ["3"] && bare.remarks.contains("line 1: the data begins"));
}

#[test]
fn rows_that_merely_count_upwards_are_data() {
    for text in ["0,1,2\n3,4,5\n6,7,9\n", "1,2,3\n7,1,4\n2,2,8\n", "0,1\n1,0\n1,1\n"] {
        assert_eq!(file(text).table(STREAM).cells("rows"), ["3"]);
    }
}

#[test]
fn row_names_are_skipped_with_a_remark() {
    let expected = file("1.5,2,7\n3,5,1\n4,4,2\n").table(STREAM);
    for text in [
        ",a,b,c\n0,1.5,2,7\n1,3,5,1\n2,4,4,2\n",
        ",0,1,2\n0,1.5,2,7\n1,3,5,1\n2,4,4,2\n",
        "Unnamed: 0,a,b,c\n8,1.5,2,7\n3,3,5,1\n5,4,4,2\n",
        "\"\",\"a\",\"b\",\"c\"\n\"Fiat\",1.5,2,7\n\"Saab\",3,5,1\n\"Lotus\",4,4,2\n",
        "\"a\" \"b\" \"c\"\n\"1\" 1.5 2 7\n\"2\" 3 5 1\n\"3\" 4 4 2\n",
    ] {
        let table = file(text).table(STREAM);
        assert!(table == expected && table.remarks.contains("skipped column 1"), "{text}");
    }
    let whole = file("\"a\" \"b\" \"c\"\n\"1\" 6 2 7\n\"2\" 3 5 1\n\"3\" 4 4 2\n");
    assert!(whole.table(STREAM) == file("6,2,7\n3,5,1\n4,4,2\n").table(STREAM));
}

#[test]
fn a_last_row_called_total_is_skipped_if_it_holds_the_sums_and_otherwise_needs_a_flag() {
    let clean = exact_tasks(120, 2);
    let sum = |column: &str| Table::parse(&clean).numbers(column).iter().sum::<f64>();
    let summed = format!("{clean}Total,{:.2},{},,\n,,,,\n", sum("y"), sum("a"));
    for command in [TRANSFER, "pca f.csv --ignore task"] {
        let table = file(&summed).table(command);
        assert!(
            table == file(&clean).table(command) && table.remarks.contains("line 122: skipped")
        );
    }
    let (named, other) =
        (file(clean.clone() + "Total,9,1,2,3\n"), file(clean.clone() + "Shell,9,1,2,3\n"));
    named.refuses(TRANSFER, &["line 122", "\"Total\"", "--keep-total"]);
    assert_eq!(named.table(&format!("{TRANSFER} --keep-total yes")), other.table(TRANSFER));
    assert_eq!(named.table(&format!("{TRANSFER} --keep-total no")), file(&clean).table(TRANSFER));
    assert_eq!(file(clean.replace("t9,", "Total,")).table(TRANSFER), file(&clean).table(TRANSFER));
}

#[test]
fn text_from_the_web_reads_as_it_looks() {
    let clean = exact_tasks(120, 2).replace("\nt", "\nshop ");
    let pasted = clean.replacen("shop ", "shop\u{a0}", 25).replace('-', "−");
    assert_eq!(file(pasted).table(TRANSFER), file(clean).table(TRANSFER));
    file("a,b\nkg,m\u{b3}\n1,2\n3,5\n")
        .refuses(&format!("{STREAM} --ignore b"), &["line 2", "units"]);
}

#[test]
fn numpys_commented_header_names_the_columns() {
    let expected = file("2,7\n5,1\n4,2\n").table(STREAM);
    let text =
        "# t a b\n1.0e+00 2.0e+00 7.0e+00\n3.0e+00 5.0e+00 1.0e+00\n4.0e+00 4.0e+00 2.0e+00\n";
    for text in [text.to_owned(), text.replace(' ', ",").replace("#,", "# ")] {
        assert_eq!(file(text).table(&format!("{STREAM} --ignore t")), expected);
    }
}

#[test]
fn npy_may_hold_integers_booleans_or_halves_in_either_byte_order() {
    let same = |kind: &str, entries: Vec<u8>, text: &str| {
        let folder = file(text).with("a.npy", npy(kind, "3, 2", &entries));
        assert_eq!(folder.table("pca a.npy"), folder.table("pca f.csv"), "{kind}");
    };
    let (values, text) = ([-3i8, 7, 100, 2, 5, -9], "-3,7\n100,2\n5,-9\n");
    same("'|i1'", values.map(|x| x as u8).to_vec(), text);
    same("'<i2'", values.map(|x| i16::from(x).to_le_bytes()).concat(), text);
    same("'>i4'", values.map(|x| i32::from(x).to_be_bytes()).concat(), text);
    same("'<i8'", values.map(|x| i64::from(x).to_le_bytes()).concat(), text);
    same("'>f8'", values.map(|x| f64::from(x).to_be_bytes()).concat(), text);
    same("'|b1'", vec![1, 0, 1, 1, 0, 0], "1,0\n1,1\n0,0\n");
    let bits = [0x3c00u16, 0xc000, 0x3800, 0x4200, 0, 0x7bff].map(u16::to_le_bytes).concat();
    same("'<f2'", bits.clone(), "1,-2\n0.5,3\n0,65504\n");
    same("'<u2'", bits, "15360,49152\n14336,16896\n0,31743\n");
    let old = file("1,2\n3,5\n").with("a.npy", npy("'|u1'", "2L, 2L", &[1, 2, 3, 5]));
    assert_eq!(old.table("pca a.npy"), old.table("pca f.csv"));
    let refused = |kind: &str, cause: &str| {
        Folder::new().with("a.npy", npy(kind, "1, 1", &[0; 16])).refuses("pca a.npy", &[cause]);
    };
    refused("'<c16'", "c16");
    refused("[('a', '<f8'), ('b', '<f8')]", "records");
}

#[test]
fn a_log_may_begin_with_a_gap() {
    let expected = file("a,b\n,\n1,2\n3,5\n").table(STREAM);
    for (gap, column) in [(",", "time"), (",", "1"), ("NA,NA", "time"), ("NA,NA", "1")] {
        let log = file(format!("time,a,b\n10:00,{gap}\n10:05,1,2\n10:10,3,5\n"));
        assert_eq!(log.table(&format!("{STREAM} --ignore {column}")), expected);
    }
}

#[test]
fn stray_quotes_cannot_swallow_rows() {
    file(exact_tasks(120, 2).replacen("\nt3,", "\n\"t3,", 2)).refuses(TRANSFER, &["stray quote"]);
}

#[test]
fn npy_may_be_f64_f32_or_u8_in_either_order() {
    let rows = (random(40, 4, 3) * 30.0).round();
    let command = |name: &str| format!("pca {name} --batch 7 --method covariance");
    let expected = file(csv_of(&rows)).table(&command("f.csv"));
    for rows in [rows.clone(), Array2::from_shape_fn(rows.dim().f(), |at| rows[at])] {
        let folder =
            Folder::new().with_npy("a.npy", &rows).with_npy("b.npy", &rows.mapv(|x| x as f32));
        let folder = folder.with_npy("c.NPY", &rows.mapv(|x| x as u8));
        for name in ["a.npy", "b.npy", "c.NPY"] {
            assert_eq!(folder.table(&command(name)), expected);
        }
    }
    let folder = Folder::new()
        .with_npy("a.npy", &rows)
        .with_npy("cube.npy", &Array3::<f64>::ones((2, 2, 2)));
    let bytes = std::fs::read(folder.path("a.npy")).unwrap();
    let folder = folder.with("cut.npy", &bytes[..500]);
    folder.refuses("pca cut.npy", &["cut.npy", "cut short"]);
    folder.refuses("pca cube.npy", &["[2, 2, 2]"]);
}

#[test]
fn a_users_text_stays_text_in_tables_and_plots() {
    let folder = Folder::new().with("=a&b,c.csv", csv_of(&random(30, 3, 1)));
    let table = folder.table("online_figures =a&b,c.csv --rank 2 --rows 30 --plot p.svg");
    assert_eq!(table.cells("stream").last(), Some(&"'=a&b,c.csv"));
    assert!(folder.read("p.svg").contains("=a&amp;b,c.csv"));
}

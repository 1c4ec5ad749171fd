//! Batches, sparse entries and pipes.

use std::io::Write;

use ndarray::array;
use subspaces::io::Reader;

use crate::common::*;

#[test]
fn a_log_delivers_each_row_as_it_is_written() {
    let ((pipe, mut log), (taken, wait)) = (std::io::pipe().unwrap(), std::sync::mpsc::channel());
    let writer = std::thread::spawn(move || {
        for part in ["At;a;b;Odd\r\n9:00;1;2;0\r\n9:05;;4;0\r\n", "9:10;5;6,5;1\r\n"] {
            log.write_all(part.as_bytes()).unwrap();
            wait.recv_timeout(std::time::Duration::from_secs(120)).expect("the reader waits");
        }
    });
    let mut source = Reader::new().aside(["at", "4"]).live(2).open_bytes("log", pipe).unwrap();
    let trusted = source.read(2).unwrap().unwrap();
    assert!(trusted.x[(1, 0)].is_nan() && trusted.aside.texts("at").unwrap() == ["9:00", "9:05"]);
    assert_fault(trusted.complete(), &["log, line 3, column 2 (\"a\")", "missing"]);
    taken.send(()).unwrap();
    let next = source.read(1).unwrap().unwrap();
    assert_eq!((&next.x, next.aside.lines()), (&array![[5.0, 6.5]], &[4][..]));
    assert_eq!(next.aside.numbers("odd").unwrap(), [1.0]);
    taken.send(()).unwrap();
    writer.join().unwrap();
    assert!(source.read(1).unwrap().is_none());
    assert_eq!((source.names(), source.columns()), (vec!["a", "b"], &[1, 2][..]));
}

#[test]
fn triplets_keep_the_zeros_that_a_file_lists() {
    let text = "%%MatrixMarket matrix coordinate real general\n3 3 4\n3 3 2\n1 1 0\n2 2 9\n3 3 5\n";
    let mut source = open(&Reader::new().ignore(["2"]), text).unwrap();
    let found = source.read_triplets(usize::MAX).unwrap();
    assert_eq!((found.shape, found.entries), ((3, 2), vec![(0, 0, 0.0), (2, 1, 7.0)]));
    assert!(source.read_triplets(1).is_none());
}

#[test]
fn a_pipe_is_rewound_only_if_it_was_copied() {
    let mut source = open(&Reader::new().rewindable(true), gzip("Title\na,b\n1,2\n3,5\n")).unwrap();
    assert_eq!(
        source.remarks(),
        ["f.csv, line 3: the data begins here, below lines that are not data"]
    );
    for _ in 0..3 {
        assert_eq!(source.read_all().unwrap().x, array![[1.0, 2.0], [3.0, 5.0]]);
        source.rewind().unwrap();
    }
    assert_fault(open(&Reader::new(), "a\n1\n").unwrap().rewind(), &["rewindable"]);
}

#[test]
fn a_matrix_of_numbers_is_a_sheet_too() {
    let sheet = open(&Reader::new(), npy("'|u1'", "2, 2", &[7, 1, 8, 2])).unwrap().sheet().unwrap();
    assert_eq!(
        (sheet.ids("1").unwrap(), sheet.place(1)),
        (vec!["7", "8"], "f.csv, row 2".to_owned())
    );
    assert_eq!(sheet.table().unwrap().numbers("column 2").unwrap(), [1.0, 2.0]);
}

#[test]
fn text_is_utf8_unless_it_is_marked_or_named_otherwise() {
    let latin = b"town,y\nZ\xfcrich,1\n";
    let big_endian: Vec<u8> =
        "\u{feff}town,y\nZürich,1\n".encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [&latin[..], &big_endian, "\u{feff}town,y\nZürich,1\n".as_bytes()] {
        let sheet = open(&Reader::new().encoding("windows-1252"), bytes).unwrap().sheet().unwrap();
        assert_eq!(sheet.ids("town").unwrap(), ["Zürich"]);
    }
    assert_fault(
        open(&Reader::new(), latin).and_then(|mut source| source.sheet()),
        &["line 2", "encoding"],
    );
    assert_fault(open(&Reader::new().encoding("ansi"), latin), &["\"ansi\" is no encoding"]);
}

#[test]
fn labels_that_look_alike_and_a_line_of_units_are_pointed_out() {
    for other in ["RED", "red.", "ｒｅｄ"] {
        let sheet = sheet(&format!("c,y\nred,1\n{other},2\n"));
        assert_eq!(sheet.labels("c").unwrap(), ["red", other]);
        assert!(sheet.remarks()[0].contains("line 3, column 1 (\"c\")"));
    }
    let mut source = open(&Reader::new().aside(["y"]), "task,x,y\n,m,kg\na,1,2\n").unwrap();
    assert_fault(source.sheet().unwrap().numbers("y"), &["line 2", "units"]);
}

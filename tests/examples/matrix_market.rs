//! Matrix Market files.

use crate::common::*;

const PCA: &str = "--rank 2 --method incremental-svd";

fn file(kind: &str, body: &str) -> Folder {
    Folder::new().with("f.mtx", format!("%%MatrixMarket matrix {kind}\n{body}"))
}

#[test]
fn every_layout_gives_the_result_of_the_dense_file() {
    for (kind, body, dense) in [
        // Unsorted and repeated entries, an empty row and an empty column.
        (
            "coordinate real general",
            "4 4 6\n4 1 -1e0\n1 4 2\n2 2 5\n1 1 1.5\n1 4 1\n4 4 0\n",
            "1.5,0,0,3\n0,5,0,0\n0,0,0,0\n-1,0,0,0\n",
        ),
        (
            "Coordinate Integer General\r",
            "% \"note\r\n\r\n3\t2  3\r\n 3 1 7\r\n%\r\n1 2 4\r\n2 1 1",
            "0,4\n1,0\n7,0\n",
        ),
        ("coordinate real general", "2 2 2\n1 1 1.5D+00\n2 2 3d0\n", "1.5,0\n0,3\n"),
        ("coordinate pattern general", "3 2 3\n1 1\n2 2\n2 1\n", "1,0\n1,1\n0,0\n"),
        ("coordinate real symmetric", "3 3 3\n1 1 4\n3 1 2\n3 2 7\n", "4,0,2\n0,0,7\n2,7,0\n"),
        ("coordinate real skew-symmetric", "3 3 2\n2 1 2\n3 2 7\n", "0,-2,0\n2,0,-7\n0,7,0\n"),
        ("array real general", "3 2\n1\n4\n9\n7\n0\n5\n", "1,7\n4,0\n9,5\n"),
        ("array real symmetric", "3 3\n4\n0\n2\n0\n7\n1\n", "4,0,2\n0,0,7\n2,7,1\n"),
        ("array real skew-symmetric", "3 3\n2\n1\n7\n", "0,-2,-1\n2,0,-7\n1,7,0\n"),
    ] {
        let folder = file(kind, body).with("f.csv", dense);
        let packed = gzip("\n".to_owned() + &folder.read("f.mtx")[1..]);
        let folder = folder.with("f.mtx.gz", packed);
        let expected = folder.table(&format!("pca f.csv {PCA}")).numbers("variance");
        for table in [
            folder.table(&format!("pca f.mtx {PCA} --batch 2")),
            folder.table("pca f.mtx --rank 2"),
            folder.table(&format!("pca f.mtx.gz {PCA}")),
            Table::of(folder.piped("f.mtx", &format!("pca - {PCA}"))),
        ] {
            assert_close(&table.numbers("variance"), &expected, 1e-12);
        }
    }
}

#[test]
fn a_sparse_file_stays_sparse() {
    // Dense, these rows would take 16 GB.
    let folder =
        file("coordinate real general", "20000 100000 4\n1 7 3\n2 7 -3\n3 99999 1\n4 99999 -1\n");
    for (flags, method) in [("", "krylov"), ("--method frequent-directions", "frequent-directions")]
    {
        let table = folder.table(&format!("pca f.mtx --rank 2 {flags} --scores s.csv"));
        assert_eq!(table.cells("method"), [method; 2]);
        assert_close(&table.numbers("variance"), &[18.0 / 19_999.0, 2.0 / 19_999.0], 1e-12);
        assert_close(
            &Table::parse(&folder.read("s.csv")).numbers("pc1")[..3],
            &[3.0, -3.0, 0.0],
            1e-9,
        );
    }
    folder.refuses("pca f.mtx --method covariance", &["budget"]);
    let table = folder.table("stream f.mtx --rank 1 --rows 9 --unit --method incremental-svd");
    assert_close(
        &[table.numbers("loss"), table.numbers("best_fixed_loss")].concat(),
        &[3.0, 2.0],
        1e-9,
    );
}

#[test]
fn rows_and_columns_can_be_left_out() {
    let folder = file("coordinate real general", "4 3 5\n1 1 3\n2 2 9\n2 3 1\n3 3 -2\n4 1 8\n");
    let table = folder.table(&format!("pca f.mtx {PCA} --rows 3 --ignore 2"));
    let expected = folder.with("f.csv", "3,0\n0,1\n0,-2\n").table(&format!("pca f.csv {PCA}"));
    assert_close(&table.numbers("variance"), &expected.numbers("variance"), 1e-12);
}

#[test]
fn a_header_that_lies_or_a_bad_entry_is_named_with_its_line() {
    let general = |body: &str, words: &[&str]| {
        file("coordinate real general", body).refuses("pca f.mtx", words)
    };
    general("2 2 3\n1 1 1\n2 2 1\n", &["line 4", "claims 3 entries", "after 2"]);
    general("2 2 999999999999999\n1 1 1\n", &["claims 999999999999999 entries"]);
    general("2 2 1\n1 1 1\n2 2 1\n", &["line 4", "more entries"]);
    general("999999999999 2 1\n1 1 1\n", &["line 2", "999999999999 rows", "limit"]);
    general("2 999999999999 1\n1 1 1\n", &["line 2", "more columns than the limit"]);
    general("2 -2 1\n1 1 1\n", &["line 2", "\"-2\" is no size"]);
    general("0 2 0\n", &["no rows"]);
    general("2 2\n", &["line 2", "rows, columns and entries"]);
    general("% nothing\n", &["sizes is missing"]);
    general("2 2 1\n3 1 1\n", &["line 3", "row \"3\" is not from 1 to the header's 2"]);
    general("2 2 1\n1 0 1\n", &["line 3", "column \"0\" is not from 1"]);
    general("2 2 1\n1.5 1 1\n", &["line 3", "\"1.5\""]);
    general("2 2 1\n1 1\n", &["line 3", "a row, a column and a value"]);
    general("2 2 1\n1 1 nan\n", &["line 3", "missing"]);
    general("2 2 1\n1 1 1e999\n", &["line 3", "infinite"]);
    general("2 2 1\n1 1 1,5\n", &["line 3", "decimal comma"]);
    general("2 2 2\n1 1 9e99\n1 1 9e99\n", &["row 1, column 1", "past 1e100"]);
    for (kind, body, cause) in [
        ("coordinate complex general", "2 2 1\n1 1 1 0\n", "complex"),
        ("coordinate real symmetric", "2 3 1\n1 1 1\n", "cannot be symmetric"),
        ("coordinate real symmetric", "2 2 2\n1 2 1\n2 1 1\n", "both sides"),
        ("coordinate real skew-symmetric", "2 2 1\n1 1 1\n", "diagonal"),
        ("array real general", "2 2\n1\n2\n3\n", "claims 4 entries"),
        ("coordinate real", "2 2 0\n", "line 1"),
    ] {
        file(kind, body).refuses("pca f.mtx", &["f.mtx", cause]);
    }
    Folder::new().with("f.mtx", "2 2 1\n1 1 1\n").refuses("pca f.mtx", &["%%MatrixMarket"]);
}

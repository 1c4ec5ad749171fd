//! Standard input, pipes and gzip.

use ndarray::{Array2, ShapeBuilder};

use crate::common::*;

#[test]
fn a_pipe_or_gzip_gives_the_result_of_the_file() {
    let rows = random(4000, 5, 1);
    let folder = Folder::new()
        .with("m.csv", csv_of(&rows))
        .with("t.csv", exact_tasks(120, 2))
        .with_npy("m.npy", &rows)
        .with_npy("f.npy", &Array2::from_shape_fn(rows.dim().f(), |at| rows[at]));
    let matrices = ["m.csv", "m.npy", "f.npy"];
    for (command, files) in [
        ("pca {} --batch 300", &matrices[..]),
        ("stream {} --method incremental-svd", &matrices),
        ("cluster {} -- -w 2", &matrices),
        ("transfer {} --method pooled", &["t.csv"]),
    ]
    .into_iter()
    .filter(|case| is_built(case.0))
    {
        for name in files {
            let expected = folder.table(&command.replace("{}", name));
            // Two members, as `cat` of two gzip files gives, and the padding of a tape.
            let bytes = std::fs::read(folder.path(name)).unwrap();
            let packed = [gzip(&bytes[..99]), gzip(&bytes[99..]), vec![0; 700]].concat();
            std::fs::write(folder.path("packed.gz"), packed).unwrap();
            assert_eq!(folder.table(&command.replace("{}", "packed.gz")), expected);
            for name in [name, "packed.gz"] {
                assert_eq!(Table::of(folder.piped(name, &command.replace("{}", "-"))), expected);
            }
        }
    }
    let table = Table::of(folder.piped("m.csv", "online_figures - --method fixed"));
    assert_eq!(table.cells("stream").last(), Some(&"standard input"));
}

#[test]
fn a_damaged_pipe_or_gzip_is_refused() {
    let (text, matrix) = (csv_of(&random(50, 3, 1)), npy("'|u1'", "3, 2", &[1, 5, 2, 7, 4, 4]));
    for whole in [gzip(&text), gzip(&matrix)] {
        let mut wrong_sum = whole.clone();
        wrong_sum[whole.len() - 6] ^= 1;
        for bytes in [&whole[..whole.len() - 12], &wrong_sum] {
            Folder::new().with("f.gz", bytes).refuses("pca f.gz", &["f.gz", "damaged"]);
        }
    }
    let piped = |bytes: &[u8]| Folder::new().with("f", bytes).piped("f", "pca -");
    assert_refused(&piped(&matrix[..matrix.len() - 1]), &["standard input", "cut short"]);
    assert_refused(&piped(&[&matrix[..], &[0]].concat()), &["standard input", "damaged"]);
    assert_refused(&piped(b"a,b\n1,2\n\n3,x\n"), &["standard input, line 4"]);
    assert_refused(&piped(b""), &["standard input", "no rows"]);
}

#[test]
fn generated_data_is_announced() {
    let folder = Folder::new().with("f.csv", "1,2\n3,5\n");
    for command in [
        "stream --rows 9",
        "pca --rows 9",
        "cluster",
        "online_figures --rows 9",
        "transfer --method pooled",
    ]
    .into_iter()
    .filter(|command| is_built(command))
    {
        assert!(Table::of(folder.piped("f.csv", command)).remarks.contains("data is generated"));
    }
}

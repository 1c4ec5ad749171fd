use crate::common::*;

#[test]
fn a_small_stream_has_the_losses_that_arithmetic_gives() {
    // The leader plays e1, then e2 throughout. The best line is e1.
    let folder = Folder::new().with("f.csv", "0,2\n0,1\n,\n3,0\n");
    let gappy = folder.table("stream f.csv --method leader,portfolio");
    assert_eq!((gappy.get("leader", "loss"), gappy.get("leader", "rows")), (13.0, 4.0));
    assert!(
        ["best_fixed_loss", "regret", "bound"].iter().all(|column| gappy.cells(column) == ["", ""])
    );

    let folder = folder.with("f.csv", "0,2\n0,1\n0,0\n3,0\n");
    let table = folder.table("stream f.csv");
    assert_eq!(
        ["loss", "best_fixed_loss", "regret"].map(|column| table.get("leader", column)),
        [13.0, 5.0, 8.0]
    );
    assert!(table.get("portfolio", "regret") <= table.get("portfolio", "bound"));
    assert_eq!(folder.table("stream f.csv --unit --rows 3").get("leader", "loss"), 1.0);

    assert!(table.lines.len() == 7 && table.remarks.contains("skipped exact-hrd"));
    folder.refuses("stream f.csv --method exact-hrd", &["f.csv, line 1", "length is 2"]);
    folder.refuses("stream f.csv --rank 3", &["rank 3"]);
    folder.refuses("stream f.csv --method best", &["best"]);
}

#[test]
fn generated_data_follows_the_seed() {
    let run = |seed: u32| Folder::new().table(&format!("stream --rows 200 --seed {seed}"));
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
}

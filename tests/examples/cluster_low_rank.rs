//! Completion across real processes on loopback.

use std::io::Write;
use std::process::Stdio;

use crate::cluster::{finish, with_hosts};
use crate::common::*;
use crate::complete::{LONG, long, matrix};

/// Process 0's table. It alone is given the outputs.
fn together(folder: &Folder, processes: usize, flags: &str, outputs: &str) -> Table {
    let start = |p: usize| {
        let outputs = if p == 0 { outputs } else { "" };
        let line = format!(
            "cluster --method low-rank {flags} {outputs} -- -n {processes} -p {p} -h hosts"
        );
        folder.command(&line).spawn().unwrap()
    };
    let children: Vec<_> = (0..processes).map(start).collect();
    Vec::from_iter(children.into_iter().map(finish).map(Table::of)).swap_remove(0)
}

#[test]
fn any_number_of_processes_gives_the_outputs_of_complete() {
    let text = long(&matrix(90, 15)[1]);
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let folder = Folder::new().with("all.csv", &text).with("b.csv", lines[..500].concat());
    let (folder, _turn) =
        with_hosts(folder.with("a.csv", lines[0].to_owned() + &lines[500..].concat()));
    let (flags, outputs) =
        (format!("{LONG} --test test --top 2"), "--fill f.csv --recommend r.csv --save m");
    let alone = folder.table(&format!("complete all.csv {flags} {outputs}"));
    let read = || ["f.csv", "r.csv"].map(|name| Table::parse(&folder.read(name)));
    let (expected, fit): (_, subspaces::completion::CompletionFit) =
        (read(), subspaces::io::load(folder.path("m")).unwrap());
    for processes in [1, 3] {
        let table = together(&folder, processes, &format!("b.csv a.csv {flags}"), outputs);
        assert_eq!((table.cells("rank"), table.cells("tasks")), (vec!["2"], vec!["90"]));
        assert_close(&table.numbers("log_likelihood"), &[fit.log_likelihood()], 1e-9);
        assert_close(&table.numbers("rmse"), &alone.numbers("rmse")[..1], 1e-7);
        for ((found, expected), number) in read().iter().zip(&expected).zip(["value", "score"]) {
            assert_eq!(
                (found.cells("row"), found.cells("column")),
                (expected.cells("row"), expected.cells("column"))
            );
            assert_close(&found.numbers(number), &expected.numbers(number), 1e-7);
        }
    }
    folder.table(&format!("complete all.csv {LONG} --model m --fill f.csv"));
    assert_close(&read()[0].numbers("value"), &expected[0].numbers("value"), 1e-7);
    folder.refuses("cluster all.csv --method low-rank", &["--row, --column and --value"]);
    folder.refuses(&format!("cluster all.csv {LONG}"), &["--method low-rank"]);
    folder.refuses(
        &format!("cluster all.csv --method low-rank {LONG} --family count"),
        &["--family"],
    );
}

#[test]
fn a_killed_process_ends_the_other_with_no_output() {
    let text = long(&matrix(2000, 15)[1]);
    let (folder, _turn) = with_hosts(Folder::new().with("f.csv", &text));
    let start = |own: &str, p: usize| {
        let line = format!("cluster {own} --method low-rank {LONG} -- -n 2 -p {p} -h hosts");
        folder.command(&line).stdin(Stdio::piped()).spawn().unwrap()
    };
    let (first, mut second) = (start("f.csv --fill o.csv", 0), start("-", 1));
    // This is more than a pipe holds, so the second has begun to read, and then waits for the rest.
    second.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    second.kill().unwrap();
    second.wait().unwrap();
    assert_refused(&finish(first), &["process"]);
    assert!(!folder.path("o.csv").exists());
}

#[test]
#[ignore = "needs SUBSPACES_DATA"]
fn one_two_and_three_processes_agree_on_real_ratings() {
    let (folder, _turn) = with_hosts(
        Folder::new().with("f.gz", std::fs::read(data("matrices/jester.csv.gz")).unwrap()),
    );
    let tables = [1, 2, 3].map(|processes| {
        together(&folder, processes, "f.gz --row user --column item --value rating", "")
    });
    for table in &tables[1..] {
        assert_eq!(table.cells("rank"), tables[0].cells("rank"));
        assert_close(&table.numbers("log_likelihood"), &tables[0].numbers("log_likelihood"), 1e-9);
    }
}

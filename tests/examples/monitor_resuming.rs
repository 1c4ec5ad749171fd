//! The monitor's checkpoints and live pipes.

use std::io::Write;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::common::*;
use crate::monitor::{FLAGS, file, lines};

#[test]
fn a_released_checkpoint_goes_on_with_the_scores_that_it_would_have_given() {
    let saved = |name: &str| {
        std::fs::read(format!("{}/tests/saved/v3/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    // The checkpoint is of the first 120 rows, and the scores are the release's for the next 30.
    let line = |t: u64| {
        let [a, b, c] = [3, 5, 7].map(|k| (t * t * t * k + t) % 211);
        format!("{a},{},{}\n", a + b / 9, c + if t >= 140 { 900 } else { 0 })
    };
    let folder = Folder::new()
        .with("f.csv", "a,b,c\n".to_owned() + &(0..150).map(line).collect::<String>())
        .with("c", saved("released_monitor.checkpoint"));
    folder.table(
        "monitor f.csv --trusted 100 --checkpoint c --scores s.csv --events e.csv --plot p.svg",
    );
    let released = Table::parse(&String::from_utf8(saved("released_monitor.csv")).unwrap());
    let scores = Table::parse(&folder.read("s.csv"));
    assert_close(&scores.numbers("score"), &released.numbers("score"), 1e-8);
    assert!(folder.read("e.csv").contains("\n141,150,10,"));
}

#[test]
fn a_resumed_run_writes_what_an_unbroken_one_does() {
    let lines = lines(600);
    let folder = Folder::new().with("all.csv", file(&lines)).with("rest.csv", file(&lines[320..]));
    let flags = |name: &str| {
        format!(
            "{FLAGS} --delay 64 --scores {name}.csv --fill {name}.gaps --events {name}.events --plot {name}.svg"
        )
    };
    let whole = folder.table(&format!("monitor all.csv {}", flags("whole")));
    // The file has grown, or a pipe repeats it, or a pipe goes on from it.
    for (name, piped) in [("grown", None), ("again", Some("all.csv")), ("onward", Some("rest.csv"))]
    {
        let flags = format!("{} --checkpoint {name}", flags(name));
        folder.table(&format!("monitor all.csv {flags} --rows 320"));
        // A kill leaves lines that the checkpoint does not know of.
        let scores = format!("{name}.csv");
        std::fs::write(folder.path(&scores), folder.read(&scores) + "321,0.5").unwrap();
        let resumed = match piped {
            Some(input) => Table::of(folder.piped(input, &format!("monitor - {flags}"))),
            None => folder.table(&format!("monitor all.csv {flags}")),
        };
        assert!(resumed == whole && resumed.remarks.contains("resumed after row 320"));
        assert_eq!(folder.read(&scores), folder.read("whole.csv"));
        assert_eq!(folder.read(&format!("{name}.gaps")), folder.read("whole.gaps"));
        // The break came in the middle of an event.
        assert_eq!(folder.read(&format!("{name}.events")), folder.read("whole.events"));
    }
    assert_eq!(folder.read("grown.svg"), folder.read("whole.svg"));

    let resume =
        |rest: &str| format!("monitor {rest} {FLAGS} --checkpoint grown --scores grown.csv");
    folder.refuses(&resume("all.csv"), &["other settings", "--delay 64"]);
    folder.refuses(&resume("rest.csv --delay 64"), &["other data"]);
    folder.refuses(&resume("all.csv --delay 64 --rows 599"), &["other data"]);
    folder.refuses(&resume("all.csv --delay 64 --ignore b"), &["other columns"]);
    assert_eq!(folder.read("grown.csv"), folder.read("whole.csv"));
}

#[test]
fn scores_are_never_lost_on_resuming() {
    let folder = Folder::new().with("f.csv", file(&lines(400)));
    let run = |rest: &str| format!("monitor f.csv {FLAGS} --checkpoint c {rest}");
    folder.table(&run("--rows 300 --scores s.csv"));
    let scores = folder.read("s.csv");
    for changed in [
        scores.replace('\n', "\r\n"),
        scores.clone() + "checked by day shift\n",
        scores[..99].to_owned(),
    ] {
        std::fs::write(folder.path("s.csv"), &changed).unwrap();
        folder.refuses(&run("--scores s.csv"), &["s.csv", "restore it"]);
        assert_eq!(folder.read("s.csv"), changed);
    }
    // One run leaves the scores out, and another fails.
    let folder = folder.with("s.csv", &scores).with("other.csv", "mine");
    folder.table(&run("--rows 320"));
    folder.refuses(&run("--scores s.csv --fill other.csv"), &["other.csv"]);
    folder.table(&run("--scores s.csv"));
    assert!(
        folder.read("s.csv").starts_with(&(scores + "321,")) && folder.read("other.csv") == "mine"
    );

    let kept = folder.read("s.csv");
    let fresh = format!("monitor - {FLAGS} --checkpoint new --scores s.csv");
    assert_refused(&folder.piped("f.csv", &fresh), &["s.csv"]);
    assert_eq!(folder.read("s.csv"), kept);
}

#[test]
fn a_half_written_line_waits_for_the_next_run() {
    let (text, known) = (file(&lines(300)), file(&lines(260)).len());
    let whole = Folder::new().with("f.csv", &text);
    let line = format!("monitor f.csv {FLAGS} --scores s.csv --checkpoint c");
    let expected = whole.table(&line);
    for cut in [3, 15, 50] {
        let folder = Folder::new().with("f.csv", &text[..known + cut]);
        assert!(folder.table(&line).remarks.contains("line 262: this line has no end"));
        let folder = folder.with("f.csv", &text);
        assert!(folder.table(&line) == expected && folder.read("s.csv") == whole.read("s.csv"));
    }
}

#[track_caller]
fn wait_until(child: &mut Child, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(child.try_wait().unwrap().is_none() && start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_live_pipe_is_answered_row_by_row_and_saved_while_silent() {
    let (folder, mut lines) = (Folder::new(), lines(210));
    lines[201] = "day 202,ERR,100,0,0\n".to_owned();
    let line = format!("monitor - {FLAGS} --scores s.csv --checkpoint c");
    let remarks = std::fs::File::create(folder.path("remarks")).unwrap();
    let mut child = folder.command(&line).stdin(Stdio::piped()).stderr(remarks).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    pipe.write_all(file(&lines[..200]).as_bytes()).unwrap();
    let read = |name: &str| std::fs::read(folder.path(name)).unwrap_or_default();
    for t in 201..=203 {
        let saved = read("c");
        pipe.write_all(lines[t - 1].as_bytes()).unwrap();
        wait_until(&mut child, || read("s.csv").ends_with(format!("day {t}\n").as_bytes()));
        wait_until(&mut child, || read("c") != saved);
    }
    assert!(folder.read("remarks").contains("ERR"));
    if cfg!(unix) {
        // An interrupt ends it as the end of the input does.
        std::process::Command::new("sh")
            .args(["-c", &format!("kill {}", child.id())])
            .status()
            .unwrap();
    } else {
        drop(pipe);
    }
    assert_eq!(Table::of(child.wait_with_output().unwrap()).numbers("rows"), [3.0]);
}

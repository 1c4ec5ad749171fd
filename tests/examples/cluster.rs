//! Two real processes on loopback.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Output, Stdio};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use ndarray::s;
use subspaces::estimators::CrossMoments;
use subspaces::prelude::*;

use crate::common::*;

/// Writes a host file of four free ports. One test at a time, so that no two pick the same.
pub fn with_hosts(folder: Folder) -> (Folder, MutexGuard<'static, ()>) {
    static PORTS: Mutex<()> = Mutex::new(());
    let turn = PORTS.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let sockets = [(); 4].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let hosts = sockets.map(|socket| socket.local_addr().unwrap().to_string());
    (folder.with("hosts", hosts.join("\n")), turn)
}

fn start(folder: &Folder, process: usize, arguments: &str) -> Child {
    folder.command(&format!("cluster {arguments} -- -n 2 -p {process} -h hosts")).spawn().unwrap()
}

/// A hang fails the test instead of stalling it.
pub fn finish(mut child: Child) -> Output {
    let deadline = Instant::now() + Duration::from_secs(120);
    while child.try_wait().unwrap().is_none() {
        assert!(Instant::now() < deadline || child.kill().is_err(), "the process hangs");
        std::thread::sleep(Duration::from_millis(10));
    }
    child.wait_with_output().unwrap()
}

fn both(folder: &Folder, arguments: [&str; 2]) -> [Output; 2] {
    [0, 1].map(|process| start(folder, process, arguments[process])).map(finish)
}

#[test]
fn two_processes_agree_with_one_on_sketches() {
    let mut rows = random(3000, 20, 1);
    rows.slice_mut(s![..1000, 7]).mapv_inplace(|x| x + 1.0);
    let folder =
        Folder::new().with_npy("all.npy", &rows).with_npy("a.npy", &rows.slice(s![..1000, ..]));
    let (folder, _turn) = with_hosts(folder.with("b.csv", csv_of(&rows.slice(s![1000.., ..]))));
    let exact = folder.table("pca all.npy --method covariance").numbers("variance");
    let threads = folder.table("cluster a.npy b.csv -- -w 3");
    let [[own, other], [shared, _]] =
        [["a.npy", "b.csv"], ["a.npy b.csv"; 2]].map(|files| both(&folder, files));
    assert!(other.status.success() && other.stdout.is_empty());
    for table in [Table::of(own), Table::of(shared), threads] {
        assert_close(&table.only("method", "covariance").numbers("variance"), &exact, 1e-9);
        let bound = table.get("frequent-directions", "error_bound");
        for (found, exact) in
            table.only("method", "frequent-directions").numbers("variance").iter().zip(&exact)
        {
            assert!(bound < 0.01 && (-1e-12..=bound + 1e-12).contains(&(found - exact)));
        }
    }
}

#[test]
fn two_processes_agree_with_the_library_on_cross_moments() {
    let (a, b) = (exact_tasks(95, 1), exact_tasks(20_000, 2));
    let all = Table::parse(&(a.clone() + b.split_once('\n').unwrap().1));
    let x = ndarray::Array2::from_shape_vec(
        (3, all.lines.len()),
        ["a", "b", "c"].map(|name| all.numbers(name)).concat(),
    )
    .unwrap();
    let tasks = Tasks::from_rows(x.t(), all.numbers("y"), all.cells("task")).unwrap();
    let expected = CrossMoments::new(2).fit(&tasks).unwrap().eigenvalues().to_vec();
    let (folder, _turn) = with_hosts(Folder::new().with("a.csv", a).with("b.csv", b));
    let [first, _] = both(&folder, ["a.csv --task task", "b.csv --task task"]);
    assert_close(&Table::of(first).numbers("variance"), &expected, 1e-9);
}

#[test]
fn a_bad_file_or_setting_fails_both_processes_with_the_cause() {
    let good = csv_of(&random(20_000, 3, 1));
    let folder = Folder::new().with("bad.csv", good.clone() + "1,x,3\n").with("a.csv", good);
    let (folder, _turn) = with_hosts(folder.with("narrow.csv", "1,2\n3,4\n"));
    for (second, cause) in [
        ("bad.csv", "bad.csv, line 20001"),
        ("narrow.csv", "narrow.csv"),
        ("absent.csv", "absent.csv"),
        ("a.csv --rank 1", "settings differ: --rank"),
        ("a.csv --rows 9", "settings differ: --rows"),
        ("a.csv --job night", "differ in their job"),
    ] {
        both(&folder, ["a.csv", second]).iter().for_each(|output| assert_refused(output, &[cause]));
    }
}

#[test]
fn a_process_that_dies_or_never_starts_fails_the_other() {
    let folder = Folder::new()
        .with_npy("a.npy", &random(10, 1500, 1))
        .with_npy("b.npy", &random(2000, 1500, 2));
    let (folder, _turn) = with_hosts(folder);
    assert_refused(&finish(start(&folder, 0, "a.npy --timeout 1")), &["did not connect"]);

    // The work takes several seconds, so the kill comes in the middle of it.
    let first = start(&folder, 0, "a.npy --rank 200");
    std::thread::sleep(Duration::from_millis(200));
    let mut second = start(&folder, 1, "b.npy --rank 200");
    std::thread::sleep(Duration::from_millis(300));
    second.kill().unwrap();
    second.wait().unwrap();
    let output = finish(first);
    assert_refused(&output, &["process"]);
    assert!(!String::from_utf8_lossy(&output.stderr).contains("panic"));
}

#[test]
#[cfg(unix)]
fn a_process_that_freezes_fails_the_other_and_one_that_is_slow_does_not() {
    let rows = csv_of(&random(20_000, 3, 1));
    let (folder, _turn) = with_hosts(Folder::new().with("a.csv", &rows));
    for freezes in [false, true] {
        let first = start(&folder, 0, "a.csv --timeout 3");
        let mut command = folder.command("cluster - -- -n 2 -p 1 -h hosts");
        let mut second = command.stdin(Stdio::piped()).spawn().unwrap();
        // This is more than a pipe holds, so it returns only once the two have connected.
        let mut pipe = second.stdin.take().unwrap();
        pipe.write_all(rows.as_bytes()).unwrap();
        if freezes {
            folder.shell(&format!("kill -STOP {}", second.id()));
            assert_refused(&finish(first), &["has not answered for 3 seconds"]);
            second.kill().unwrap();
        } else {
            std::thread::sleep(Duration::from_secs(4));
            drop(pipe);
            assert_eq!(Table::of(finish(first)).lines.len(), 6);
        }
        assert_eq!(finish(second).status.success(), !freezes);
    }
}

#[test]
fn a_file_under_two_names_is_read_once_or_refused() {
    let folder = Folder::new().with_npy("a.npy", &random(50, 3, 1));
    std::fs::hard_link(folder.path("a.npy"), folder.path("link.npy")).unwrap();
    let (folder, _turn) = with_hosts(folder);
    let once = folder.table("cluster a.npy");
    for other in ["./a.npy", "link.npy"] {
        folder.refuses(&format!("cluster a.npy {other}"), &[other, "twice"]);
        let [first, _] = both(&folder, ["a.npy", other]);
        assert_close(&Table::of(first).numbers("variance"), &once.numbers("variance"), 1e-12);
    }
    folder.refuses("cluster - -", &["twice"]);
}

#[test]
fn files_of_one_name_count_once_only_if_all_their_contents_agree() {
    let start = "1,2\n".repeat(300_000);
    let (folder, _turn) = with_hosts(Folder::new());
    for (last, reads) in [("3,4\n", 1), ("5,6\n", 2)] {
        let processes = [(0, "3,4\n"), (1, last)].map(|(k, last)| {
            let own = folder.path(&k.to_string());
            std::fs::create_dir_all(&own)
                .and_then(|()| std::fs::write(own.join("a.csv"), start.clone() + last))
                .unwrap();
            let line = format!("cluster a.csv --method covariance -- -n 2 -p {k} -h ../hosts");
            folder.command(&line).current_dir(own).spawn().unwrap()
        });
        let [first, _] = processes.map(finish).map(Table::of);
        assert_eq!(first.remarks.matches("read a.csv: 300001 rows").count(), reads, "{first:?}");
    }
}

#[test]
fn a_stray_connection_does_no_harm_and_a_wrong_start_is_named() {
    let (folder, _turn) = with_hosts(Folder::new().with("a.csv", "1,2\n3,5\n"));
    let (first, hosts) = (start(&folder, 0, "a.csv"), folder.read("hosts"));
    let connect = || {
        (0..1000).find_map(|_| {
            std::thread::sleep(Duration::from_millis(10));
            TcpStream::connect(hosts.lines().next().unwrap()).ok()
        })
    };
    drop(connect().unwrap());
    let _silent = connect().unwrap();
    assert_refused(&finish(start(&folder, 0, "a.csv")), &["cannot listen", "another job"]);
    let folder =
        folder.with("hosts", format!("# two nodes\r\n {} \r\n", hosts.replace('\n', " \r\n")));
    Table::of(finish(start(&folder, 1, "a.csv")));
    assert_eq!(Table::of(finish(first)).lines.len(), 3);

    let wider = folder.command("cluster a.csv -- -n 2 -p 1 -w 2 -h hosts").spawn().unwrap();
    [start(&folder, 0, "a.csv"), wider]
        .map(finish)
        .iter()
        .for_each(|output| assert_refused(output, &["their -w"]));
    folder
        .with("hosts", hosts.replacen(':', ": ", 1))
        .refuses("cluster a.csv -- -n 2 -h hosts", &["hosts, line 1", "space"]);
}

#[test]
fn flags_that_timely_would_pass_over_are_refused() {
    for (flags, cause) in [
        ("b.npy", "b.npy"),
        ("-w 2 extra", "extra"),
        ("-p 1", "need -n"),
        ("-h hosts", "need -n"),
        ("-n 1 -p 1", "below -n"),
        ("-n 0", "-n must"),
        ("-w 0", "-w must"),
        ("-w 9999999", "-w must"),
        ("-w two", "whole number"),
    ] {
        Folder::new().refuses(&format!("cluster -- {flags}"), &[cause]);
    }
}

//! Random effects across real processes on loopback.

use std::io::Write;
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use subspaces::cluster::Cluster;
use subspaces::control::Control;
use subspaces::estimators::{Prior, Spread};
use subspaces::models::{self, Family};
use subspaces::prelude::*;

use crate::cluster::{finish, with_hosts};
use crate::common::*;

const FIT: &str = "cluster --task task --method random-effects";
const FIXED: &str = "--rank 1 --spread isotropic";
const FILES: &str = "0.csv 1.csv 2.csv 3.csv";

/// Interleaved tasks that differ in their level and along a + b. Column b has gaps, and only the
/// first few rows have the region "west".
fn table(tasks: usize, rows: usize, family: Family) -> String {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
    let mut draw = move || rng.random_range(-1.0..1.0f64);
    let effects: Vec<[f64; 3]> = (0..tasks).map(|_| [draw(), 2.0 * draw(), draw()]).collect();
    let line = |i: usize| {
        let ([level, along, own], [a, b, noise]) = (effects[i % tasks], [draw(), draw(), draw()]);
        let region = if i < 6 { 3 } else { (1.5 * (draw() + 1.0)) as usize };
        let eta = level + along * (a + b) + 0.4 * own * a + 0.3 * region as f64;
        let size = 1 + i % 3;
        let y = match family {
            Family::Binary => f64::from(eta + 2.0 * noise > 0.0),
            Family::Count => (size as f64 * (eta / 2.0 + noise).exp()).round(),
            _ => {
                eta + noise
                    * if family == Family::Robust && i.is_multiple_of(17) { 8.0 } else { 0.5 }
            }
        };
        let b = if i % 23 == 5 { String::new() } else { format!("{b:.3}") };
        format!("t{},{y},{a:.3},{b},{},{size}\n", i % tasks, ["north", "south", "", "west"][region])
    };
    "task,y,a,b,region,size\n".to_owned() + &(0..rows).map(line).collect::<String>()
}

/// With the table's quarters as four files, so that every task is in all of them.
fn in_quarters(folder: Folder, text: &str) -> Folder {
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let quarters = lines[1..].chunks((lines.len() - 1).div_ceil(4)).enumerate();
    quarters.fold(folder, |folder, (k, rows)| {
        folder.with(&format!("{k}.csv"), lines[0].to_owned() + &rows.concat())
    })
}

/// The features of a [`table`], as a user of the library would give them.
fn columns(all: &Table) -> models::Table {
    let b: Vec<f64> = all.cells("b").iter().map(|cell| cell.parse().unwrap_or(f64::NAN)).collect();
    models::Table::new()
        .number("a", all.numbers("a"))
        .number("b", b)
        .category("region", &all.cells("region"))
}

fn fixed(family: Family) -> RandomEffects {
    RandomEffects::new().family(family).rank(1).spread(Spread::Isotropic)
}

fn process(folder: &Folder, (process, count): (usize, usize), arguments: &str) -> Command {
    let timely =
        if count > 1 { format!("-- -n {count} -p {process} -h hosts") } else { String::new() };
    folder.command(&format!("{FIT} {arguments} {timely}"))
}

fn start_all(folder: &Folder, arguments: &[impl AsRef<str>]) -> Vec<Child> {
    let start =
        |k: usize| process(folder, (k, arguments.len()), arguments[k].as_ref()).spawn().unwrap();
    (0..arguments.len()).map(start).collect()
}

fn run_all(folder: &Folder, arguments: &[impl AsRef<str>]) -> Vec<Output> {
    start_all(folder, arguments).into_iter().map(finish).collect()
}

/// Process 0's table, with the remarks of all. The others must succeed and print none.
#[track_caller]
fn result(outputs: Vec<Output>) -> Table {
    let mut tables = outputs.into_iter().map(Table::of);
    let mut first = tables.next().unwrap();
    for other in tables {
        assert!(other.lines.is_empty());
        first.remarks += &other.remarks;
    }
    first
}

/// The number before these words, in each worker's line on what it held and sent.
fn reported(table: &Table, words: &str) -> Vec<usize> {
    let lines = table.remarks.lines().filter(|line| line.starts_with("worker"));
    lines.filter_map(|line| line.split_once(words)?.0.rsplit(' ').next()?.parse().ok()).collect()
}

#[test]
fn one_two_and_four_processes_agree_with_the_library_for_every_family() {
    for family in [Family::Gaussian, Family::Binary, Family::Count, Family::Robust] {
        let text = table(60, 900, family);
        let all = Table::parse(&text);
        let (table, size) = match family {
            Family::Count => (columns(&all).exposures(all.numbers("size")), "--exposure size"),
            _ => (columns(&all), "--ignore size"),
        };
        let tasks = Tasks::from_table(&table, all.numbers("y"), all.cells("task")).unwrap();
        let expected = fixed(family).fit(&tasks).unwrap().log_likelihood();
        let (folder, _turn) = with_hosts(in_quarters(Folder::new(), &text));
        for files in [&[FILES][..], &[FILES, FILES], &["0.csv", "1.csv", "2.csv", "3.csv"]] {
            let flags = |files: &&str| format!("{files} {FIXED} --family {family} {size}");
            let found = result(run_all(&folder, &files.iter().map(flags).collect::<Vec<_>>()));
            assert_close(&found.numbers("log_likelihood"), &[expected], 1e-6);
            let counts = ["rank", "tasks", "rows"].map(|name| found.get("random-effects", name));
            assert_eq!(counts, [1.0, 60.0, 900.0]);
        }
    }
}

#[test]
fn the_summary_and_the_prior_know_the_columns_and_the_rank_is_chosen() {
    let text = table(200, 4000, Family::Gaussian);
    let all = Table::parse(&text);
    let tasks = Tasks::from_table(&columns(&all), all.numbers("y"), all.cells("task")).unwrap();
    let (folder, _turn) = with_hosts(in_quarters(Folder::new(), &(text + "t1,,0,0,east,1\n")));
    let chosen = result(run_all(&folder, &[&format!("{FILES} --ignore size"); 2]));
    // The direction a + b needs a rank. The tasks' level may take another, or lie in the spread.
    assert!([1.0, 2.0].contains(&chosen.numbers("rank")[0]));
    assert!(chosen.remarks.contains("for want of a target: 1"), "{}", chosen.remarks);

    let flags = format!("{FILES} {FIXED} --ignore size --summary s.csv --prior p.json");
    result(run_all(&folder, &[&flags; 2]));
    let (expected, found) =
        (fixed(Family::Gaussian).fit(&tasks).unwrap(), Table::parse(&folder.read("s.csv")));
    let terms = "(intercept) a b b=(missing) region=north region=south region=west region=(missing) (noise)";
    assert_eq!(found.cells("term").join(" "), terms);
    for effect in expected.summary().effects {
        assert_close(&found.only("term", &effect.name).numbers("mean"), &[effect.mean], 1e-3);
    }
    // A gap and a new level take the fill value and the levels' shares, which are those of all files.
    let prior: Prior = serde_json::from_str(&folder.read("p.json")).unwrap();
    let new = columns(&Table::parse("a,b,region\n1,,east\n"));
    let [ours, theirs] = [&prior, expected.prior()]
        .map(|prior| Batch::new(&prior.encode(&new).unwrap()).unwrap().to_array());
    assert_close(ours.as_slice().unwrap(), theirs.as_slice().unwrap(), 1e-12);
    assert_close(&prior.mean().to_vec(), &expected.mean().to_vec(), 1e-3);
}

#[test]
fn yes_and_no_are_agreed_across_files_and_may_be_counted_in_trials() {
    let text = table(30, 450, Family::Binary);
    let all = Table::parse(&text);
    let only = |y: &str, word: &str| {
        let rows = text.lines().filter(|line| line.split(',').nth(1) == Some(y));
        let rows =
            rows.map(|line| line.replacen(&format!(",{y},"), &format!(",{word},"), 1) + "\n");
        "task,y,a,b,region,size\n".to_owned() + &rows.collect::<String>()
    };
    let folder = Folder::new().with("all.csv", &text).with("yes.csv", only("1", "Yes"));
    let (folder, _turn) = with_hosts(folder.with("no.csv", only("0", "no")));
    let flags = |files: &str| format!("{files} {FIXED} --family binary --summary s.csv");
    for (files, table) in [
        (["yes.csv --ignore size", "no.csv --ignore size"], columns(&all)),
        (["all.csv --trials size"; 2], columns(&all).trials(all.numbers("size"))),
    ] {
        let tasks = Tasks::from_table(&table, all.numbers("y"), all.cells("task")).unwrap();
        let expected = fixed(Family::Binary).fit(&tasks).unwrap().summary();
        let found = result(run_all(&folder, &files.map(flags)));
        assert_close(&found.numbers("log_likelihood"), &[expected.log_likelihood], 1e-6);
        let south = Table::parse(&folder.read("s.csv")).only("term", "region=south");
        assert_close(&south.numbers("mean"), &[expected.effects[5].mean], 1e-2);
    }
}

#[test]
fn groupings_slopes_time_and_ordinal_answers_agree_with_transfer() {
    let with_items = |family| {
        let line = |(i, line): (usize, &str)| match i {
            0 => format!("{line},item,t\n"),
            _ => format!("{line},i{},{}\n", i * i % 11, i / 30),
        };
        table(30, 450, family).lines().enumerate().map(line).collect::<String>()
    };
    for (family, flags) in [
        (Family::Gaussian, "--factor item,size --slopes item:a --reml"),
        (Family::Count, "--family ordinal --factor item"),
        (Family::Count, "--time t --season 5 --scale root --ignore item"),
    ] {
        let text = with_items(family);
        let (folder, _turn) = with_hosts(in_quarters(Folder::new(), &text).with("all.csv", &text));
        let flags = format!("--rank 0 --spread diagonal --shared all {flags}");
        folder
            .table(&format!("transfer all.csv --method random-effects {flags} --summary one.csv"));
        result(run_all(&folder, &[&format!("{FILES} {flags} --summary two.csv"); 2]));
        let [one, two] = ["one.csv", "two.csv"].map(|name| Table::parse(&folder.read(name)));
        assert_eq!(one.cells("term"), two.cells("term"));
        for column in ["mean", "se"] {
            let of = |table: &Table| table.only("term", "a").numbers(column);
            assert_close(&of(&one), &of(&two), 2e-3);
        }
    }
}

/// A saved value without its reals, which are texts: which terms it has, and their sizes.
fn outline(value: &mut serde_json::Value) {
    use serde_json::Value;
    match value {
        Value::Array(items) => items.iter_mut().for_each(outline),
        Value::Object(fields) => fields.values_mut().for_each(outline),
        Value::String(text) if text.parse::<f64>().is_ok() => text.clear(),
        _ => {}
    }
}

#[test]
#[ignore = "needs SUBSPACES_DATA"]
fn one_two_and_three_processes_choose_one_model_of_real_tables() {
    for (name, flags) in [
        ("tables/egsingle.csv", "--ignore fold --factor schoolid"),
        ("panels/hospital.csv", "--time time"),
    ] {
        let (folder, _turn) =
            with_hosts(Folder::new().with("t.csv", std::fs::read(data(name)).unwrap()));
        let flags = format!("t.csv {flags} --prior p.json");
        let [one, two, three] = [1, 2, 3].map(|count| {
            let table = result(run_all(&folder, &vec![&flags; count]));
            let mut prior = serde_json::from_str(&folder.read("p.json")).unwrap();
            outline(&mut prior);
            (table, prior)
        });
        for (table, prior) in [two, three] {
            assert_eq!(table.cells("rank"), one.0.cells("rank"), "{name}");
            assert!(prior == one.1, "{name}: {} beside {}", table.remarks, one.0.remarks);
            assert_close(&table.numbers("log_likelihood"), &one.0.numbers("log_likelihood"), 1e-5);
        }
    }
}

#[test]
fn workers_without_a_task_sit_out() {
    for tasks in [1, 3] {
        let text = table(tasks, 90, Family::Gaussian);
        let all = Table::parse(&text);
        let plain =
            Tasks::from_table(&models::Table::with_rows(90), all.numbers("y"), all.cells("task"));
        let expected = RandomEffects::new().rank(0).spread(Spread::Isotropic).fit(&plain.unwrap());
        let flags = "t.csv --rank 0 --spread isotropic --ignore a,b,region,size -- -w 7";
        let found = Folder::new().with("t.csv", text).table(&format!("{FIT} {flags}"));
        assert_close(&found.numbers("log_likelihood"), &[expected.unwrap().log_likelihood()], 1e-6);
        assert!(found.remarks.matches("held no task").count() >= 7 - tasks, "{}", found.remarks);
    }
}

#[test]
fn the_bytes_of_the_sums_do_not_grow_with_the_rows() {
    let [few, many] = [(100, 1000), (1000, 40_000)].map(|(tasks, rows)| {
        let (folder, _turn) =
            with_hosts(in_quarters(Folder::new(), &table(tasks, rows, Family::Gaussian)));
        let found = result(run_all(&folder, &[&format!("{FILES} {FIXED} --ignore size"); 2]));
        reported(&found, " bytes")[2]
    });
    assert!(many < 3 * few, "{few} {many}");
}

#[test]
#[cfg(target_os = "linux")]
fn each_process_holds_only_its_share_even_of_one_file() {
    const ROWS: usize = 150_000;
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
    let mut text = (0..30).fold("task,y".to_owned(), |header, j| format!("{header},x{j}"));
    for i in 0..ROWS {
        text += &format!("\n{}", i % 1000);
        (0..31).for_each(|_| text.extend([',', rng.random_range('0'..='9')]));
    }
    let (folder, _turn) = with_hosts(Folder::new().with("t.csv", text));
    let peak_of = |child: &Child| -> Option<usize> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).ok()?;
        status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
    };
    let [alone, shared] = [1, 4].map(|count| {
        let (children, mut peak) =
            (start_all(&folder, &vec!["t.csv --rank 0 --spread none"; count]), 0);
        for _ in 0..12_000 {
            let Some(most) = children.iter().filter_map(peak_of).max() else { break };
            peak = peak.max(most);
            std::thread::sleep(Duration::from_millis(10));
        }
        let rows = reported(&result(children.into_iter().map(finish).collect()), " rows,");
        assert_eq!(rows.iter().sum::<usize>(), ROWS);
        assert!(rows.iter().all(|&own| own * count < ROWS * 5 / 4), "{rows:?}");
        peak
    });
    assert!(2 * shared < alone, "{shared} kB beside {alone} kB");
}

#[test]
#[cfg(unix)]
fn a_process_that_dies_or_freezes_in_the_fit_ends_the_others_with_no_output() {
    let (folder, _turn) = with_hosts(Folder::new());
    // This fit takes many seconds.
    let text = table(10_000, 150_000, Family::Binary);
    for (signal, cause) in [("KILL", "another process died"), ("STOP", "another process")] {
        let flags = "--family binary --timeout 3 --summary s.csv --prior p.json";
        let others = [0, 1].map(|k| process(&folder, (k, 3), flags).spawn().unwrap());
        let mut last = process(&folder, (2, 3), &format!("- {flags}"));
        let mut last = last.stdin(Stdio::piped()).spawn().unwrap();
        // This returns once nearly all rows have been read.
        last.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        std::thread::sleep(Duration::from_millis(700));
        folder.shell(&format!("kill -{signal} {}", last.id()));
        let outputs = others.map(finish);
        last.kill().and_then(|()| last.wait()).unwrap();
        outputs.iter().for_each(|output| assert_refused(output, &[cause]));
        let is_silence = |output: &Output| {
            String::from_utf8_lossy(&output.stderr).contains("not answered for 3")
        };
        assert_eq!(outputs.iter().any(is_silence), signal == "STOP");
        assert_eq!(folder.names(), ["hosts"]);
    }
}

#[test]
fn a_fault_on_one_worker_fails_all_with_its_place_and_no_output() {
    let folder = Folder::new().with("a.csv", table(20, 200, Family::Binary)).with("s.csv", "old");
    let (mut folder, _turn) = with_hosts(folder);
    for (rows, flags, cause) in [
        (
            "t1,1,0,0,,1\nt1,2.5,0,0,,1",
            ["--family count"; 2],
            "b.csv, line 3: targets must each be a whole",
        ),
        ("t1,1,0,0,,0", ["--family count --exposure size"; 2], "b.csv, line 2: exposures"),
        ("t1,maybe,0,0,,1", ["--family binary"; 2], "b.csv, line 2: \"maybe\" is a third"),
        ("t1,1,low,0,,1", [""; 2], "b.csv, line 2, column 3 (\"a\"): \"low\" is not a number"),
        ("t1,1,0,0,,1", ["--rank 50"; 2], "rank"),
        ("t1,1,0,0,,1", ["", "--family robust"], "settings differ"),
        ("t1,1,0,0,,1", ["", "--target size"], "settings differ: --target"),
        ("t1,1,0,0,,1", ["--ignore a", "--ignore b"], "in the place of"),
        ("t1,1,0,0,,1", ["", "--prior p.json"], "give --prior to it"),
        ("t1,1,0,0,,1", ["--prior a.csv", ""], "would overwrite"),
    ] {
        folder = folder.with("b.csv", format!("task,y,a,b,region,size\n{rows}"));
        let lines = [format!("a.csv --summary s.csv {}", flags[0]), format!("b.csv {}", flags[1])];
        // Processes take a second or two to connect, so threads stand in for them where they can.
        if flags[0] == flags[1] && !cause.contains("targets") {
            folder.refuses(&format!("{FIT} {} b.csv -- -w 2", lines[0]), &[cause]);
        } else {
            run_all(&folder, &lines).iter().for_each(|output| assert_refused(output, &[cause]));
        }
        assert_eq!((folder.names().len(), &folder.read("s.csv")[..]), (4, "old"));
    }
}

#[test]
fn what_a_cluster_does_not_fit_is_refused() {
    let folder = Folder::new().with("t.csv", table(5, 50, Family::Gaussian));
    let folder =
        folder.with("dates.csv", "task,y,day\n1,1,2024-01-31\n").with("none.csv", "task,y\n1,\n");
    for (line, cause) in [
        (&format!("{FIT} t.csv --exposure size")[..], "needs --family count"),
        (&format!("{FIT},covariance t.csv"), "the only --method"),
        (&format!("{FIT} dates.csv"), "is a date"),
        (&format!("{FIT} none.csv"), "has a target"),
        (FIT, "no process was given a file"),
        ("cluster t.csv --method random-effects", "needs --task"),
        ("cluster t.csv --task task --summary s.csv", "--summary needs --method random-effects"),
    ] {
        folder.refuses(line, &[cause]);
    }
}

#[test]
fn files_may_differ_in_notation_and_in_where_their_roles_stand() {
    let text = table(30, 400, Family::Gaussian);
    let folder = in_quarters(Folder::new(), &text);
    let line = format!("{FIT} {FILES} {FIXED} -- -w 3");
    let (expected, plain) = (folder.table(&line), folder.read("1.csv"));
    let turned =
        |line: &str| line.split_once(',').map(|(task, rest)| format!("{rest},{task}\n")).unwrap();
    let european =
        plain.lines().map(turned).collect::<String>().replace(',', ";").replace('.', ",");
    let found = folder.with("1.csv", european).table(&line);
    assert_close(&found.numbers("log_likelihood"), &expected.numbers("log_likelihood"), 1e-6);
    assert!(found.remarks.contains("process 0 read 1.csv: 100 rows"), "{}", found.remarks);
}

#[test]
fn the_library_refuses_workers_that_learned_different_schemas() {
    for other in ["2,5,west", "2,6,south"] {
        let outcome = Cluster::new().workers(2).run(|worker| {
            let row = ["2,5,south", other][worker.index()];
            let table = columns(&Table::parse(&format!("a,b,region\n1,,north\n{row}")));
            let tasks = Tasks::from_table(&table, [0.0, 1.0], [worker.index(); 2])?;
            RandomEffects::new().fit_shard(&tasks, worker, &mut Control::new())
        });
        assert!(outcome.unwrap_err().to_string().contains("features differ"));
    }
}

#[test]
fn workers_that_take_different_steps_fail_and_do_not_hang() {
    use subspaces::estimators::Shards;
    for lengths in [[3, 4, 3], [0, 1, 0], [9, 9, 0]] {
        let outcome = Cluster::new().workers(3).run(|worker| match lengths[worker.index()] {
            0 if lengths[0] > 0 => Ok(()),
            length => worker.sum(&mut vec![1.0; length]),
        });
        assert!(outcome.unwrap_err().to_string().contains("out of step"));
    }
}

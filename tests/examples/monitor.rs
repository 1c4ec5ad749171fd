use crate::common::*;

const HEADER: &str = "when,a,b,=c,fault\n";
pub const FLAGS: &str = "--trusted 200 --time when --label fault";

/// Three sensors that follow one load. The last is off in rows 301 to 330, and the first is missing
/// in every tenth row. Row 250 is blank, and has no label.
pub fn lines(count: usize) -> Vec<String> {
    let noise = random(count, 4, 1) - 5.0;
    let line = |t: usize| {
        let ([load, x, y, z], fault) =
            ([0, 1, 2, 3].map(|j| noise[(t - 1, j)]), (301..=330).contains(&t));
        let a = if t.is_multiple_of(10) { String::new() } else { (load + 0.05 * x).to_string() };
        let c = 3.0 * (load + 0.05 * z + f64::from(fault));
        match t {
            250 => "day 250,,,,\n".to_owned(),
            _ => format!("day {t},{a},{},{c},{}\n", 100.0 - load + 0.05 * y, u8::from(fault)),
        }
    };
    (1..=count).map(line).collect()
}

pub fn file(lines: &[String]) -> String {
    HEADER.to_owned() + &lines.concat()
}

/// The AUC and the two rates, from the scores that were written.
fn rates(scores: &Table) -> [f64; 3] {
    let (mut faulty, mut normal) = (vec![], vec![]);
    for (row, score) in scores.numbers("row").into_iter().zip(scores.numbers("score")) {
        match row as usize {
            301..=330 => faulty.push(score),
            250 => assert_eq!(score, 0.0),
            _ => normal.push(score),
        }
    }
    let wins: usize = faulty.iter().map(|a| normal.iter().filter(|&b| a > b).count()).sum();
    let alarms = |scores: &[f64]| {
        scores.iter().filter(|&&score| score > 1.0).count() as f64 / scores.len() as f64
    };
    [wins as f64 / (faulty.len() * normal.len()) as f64, alarms(&faulty), alarms(&normal)]
}

fn printed(table: &Table) -> [f64; 3] {
    ["auc", "recall", "false_alarm_rate"].map(|column| table.numbers(column)[0])
}

#[test]
fn the_table_the_scores_and_the_estimates_agree_with_the_data() {
    let folder = Folder::new().with("f.csv", file(&lines(500)));
    let table =
        folder.table(&format!("monitor f.csv {FLAGS} --scores s.csv --fill g.csv --plot p.svg"));
    assert!(folder.read("s.csv").starts_with("row,score,alarm,suspect,time\n201,"));
    let scores = Table::parse(&folder.read("s.csv"));
    assert_eq!((table.numbers("rows")[0], scores.lines.len()), (300.0, 300));
    assert_eq!(table.numbers("alarms")[0], scores.numbers("alarm").iter().sum::<f64>());
    assert_close(&printed(&table), &rates(&scores), 1e-12);
    assert!(printed(&table)[0] > 0.98 && printed(&table)[1] == 1.0 && printed(&table)[2] < 0.1);
    let onset = scores.only("row", "301");
    assert_eq!(
        ["alarm", "suspect", "time"].map(|column| onset.cells(column)[0]),
        ["1", "'=c", "day 301"]
    );
    assert_eq!(scores.only("row", "250").cells("suspect"), [""]);

    assert!(folder.read("g.csv").starts_with("row,column,value,sd\n210,2,"));
    let (fill, noise) = (Table::parse(&folder.read("g.csv")), random(500, 4, 1) - 5.0);
    assert_eq!(
        (fill.lines.len(), fill.only("row", "250").cells("column")),
        (32, vec!["2", "3", "4"])
    );
    let (gap, truth) = (fill.only("row", "400"), noise[(399, 0)] + 0.05 * noise[(399, 1)]);
    assert!(
        (gap.numbers("value")[0] - truth).abs() < 0.05
            && (0.01..0.03).contains(&gap.numbers("sd")[0])
    );
    assert!(
        ["score", "threshold", "labelled anomaly"]
            .iter()
            .all(|name| folder.read("p.svg").contains(name))
    );

    // The monitor never sees the labels.
    let blind =
        folder.table("monitor f.csv --trusted 200 --time when --ignore fault --scores t.csv");
    assert_eq!((folder.read("t.csv"), blind.cells("auc")), (folder.read("s.csv"), vec![""]));
    assert_eq!(Table::of(folder.piped("f.csv", &format!("monitor - {FLAGS}"))), table);

    let words = folder.read("f.csv").replace(",0\n", ",False\n").replace(",1\n", ",TRUE\n");
    assert_eq!(folder.with("w.csv", words).table(&format!("monitor w.csv {FLAGS}")), table);
}

#[test]
fn events_are_written_with_their_times_and_drawn_with_their_suspects() {
    let folder = Folder::new().with("f.csv", file(&lines(500)));
    folder.table(&format!("monitor f.csv {FLAGS} --events e.csv --plot p.svg"));
    assert!(folder.read("e.csv").starts_with("start,end,rows,peak,suspect,kind\n"));
    let event = Table::parse(&folder.read("e.csv")).only("start", "day 301");
    let rows = event.numbers("rows")[0];
    assert!(
        (30.0..60.0).contains(&rows) && event.cells("end") == [format!("day {}", 300.0 + rows)]
    );
    assert_eq!(event.cells("suspect"), ["'=c"]);
    let plot = folder.read("p.svg");
    assert!(
        ["event", "day 351", "=c: ", "reading", "expected"].iter().all(|text| plot.contains(text))
    );

    // Without times it gives rows. An event that is still open at the end is written too.
    folder.table("monitor f.csv --trusted 200 --ignore when,fault --rows 310 --events e.csv");
    assert!(folder.read("e.csv").contains("\n301,310,10,"));

    let resume = format!("monitor f.csv {FLAGS} --checkpoint c --events e.csv");
    folder.table(&format!("{resume} --rows 310"));
    let noted = folder.read("e.csv") + "seen by the day shift\n";
    let folder = folder.with("e.csv", &noted);
    folder.refuses(&resume, &["e.csv", "restore it"]);
    assert_eq!(folder.read("e.csv"), noted);
}

#[test]
fn context_steady_sensors_and_seasons_are_named_by_flags() {
    let noise = random(1200, 3, 3) - 5.0;
    let line = |t: usize| {
        let (day, mode) =
            (3.0 * (std::f64::consts::TAU * t as f64 / 24.0).sin(), f64::from(t >= 700));
        let (creep, meter) = (0.004 * t as f64 + noise[(t, 1)], 5.0 * t as f64 + noise[(t, 2)]);
        format!("{},{creep},{meter},{mode}\n", if t == 99 { -999.0 } else { day + noise[(t, 0)] })
    };
    let text = "heat,creep,meter,Mode\n".to_owned() + &(0..1200).map(line).collect::<String>();
    let folder = Folder::new().with("f.csv", text);
    let line = |flags: &str| format!("monitor f.csv --trusted 400 {flags}");
    let plain = folder.table(&line(""));
    for remark in ["of the fit: 100\n", "gains: meter", "rows: 24", "names them: creep"] {
        assert!(plain.remarks.contains(remark), "{plain:?}");
    }
    assert!(plain.numbers("alarms")[0] >= 200.0);
    assert!(folder.table(&line("--context mode")).numbers("alarms")[0] < 25.0);
    let held = folder.table(&line("--context 4 --steady creep --season 24"));
    assert!(held.numbers("alarms")[0] > 200.0 && !held.remarks.contains("creep"), "{held:?}");
    assert!(!folder.table(&line("--season none")).remarks.contains("cycles"));

    folder.refuses(&line("--context shift"), &["--context", "shift", "heat"]);
    folder.refuses(&line("--steady creep --ignore creep"), &["--steady", "creep"]);
    folder.refuses(&line("--steady mode --context 4"), &["both", "mode"]);
    folder.refuses(&line("--context 1,2,3,4"), &["no sensor to watch"]);
    folder.refuses(&line("--season daily"), &["--season", "none"]);
    folder.refuses(&line("--season 24,300"), &["period", "300"]);
}

#[test]
fn the_rates_of_a_long_run_stay_right() {
    let folder = Folder::new().with("f.csv", file(&lines(80_000)));
    let table = folder.table(&format!("monitor f.csv {FLAGS} --scores s.csv --plot p.svg"));
    assert_close(&printed(&table), &rates(&Table::parse(&folder.read("s.csv"))), 1e-5);
    assert!(folder.read("p.svg").len() < 50_000);
}

#[test]
fn a_change_is_accepted_on_request_or_in_the_end_unless_frozen() {
    let mut rows = random(1000, 3, 2);
    rows.slice_mut(ndarray::s![300.., 1]).mapv_inplace(|value| value + 4.0);
    let folder = Folder::new().with("f.csv", csv_of(&rows));
    let run = |flags: &str| folder.table(&format!("monitor f.csv --trusted 300 {flags}"));
    let late = run("--delay 200");
    assert!(
        (200.0..280.0).contains(&late.numbers("alarms")[0])
            && late.remarks.contains("accepted as a change")
    );
    assert_eq!(run("--delay 200 --frozen").numbers("alarms"), [700.0]);
    run("--delay 200 --frozen --checkpoint cold --rows 350");
    std::fs::copy(folder.path("cold"), folder.path("thawed")).unwrap();
    assert_eq!(run("--delay 200 --checkpoint cold").numbers("alarms"), [700.0]);
    assert!(run("--delay 200 --checkpoint thawed --thaw").numbers("alarms")[0] < 400.0);
    run("--checkpoint c --rows 350");
    let early = run("--checkpoint c --accept");
    assert!(early.numbers("alarms")[0] < 80.0 && early.remarks.contains("lasted 50 rows"));
}

#[test]
fn bad_input_is_named_and_loses_nothing() {
    let mut lines = lines(300);
    let folder = Folder::new().with("f.csv", file(&lines)).with("s.csv", "kept");
    let refuses = |flags: &str, words| {
        folder.refuses(&format!("monitor f.csv --scores s.csv {flags}"), words)
    };
    refuses("--time when", &["--trusted"]);
    refuses("--time when --trusted 301", &["f.csv", "only 300 rows"]);
    refuses("--time when --trusted 10", &["too few trusted rows", "40"]);
    refuses("--trusted 100", &["line 2", "when"]);
    refuses("--trusted 100 --time when --label truth", &["truth"]);
    refuses("--trusted 100 --time when --false-alarm-rate 2", &["false-alarm rate"]);
    refuses("--trusted 100 --time when --fill f.csv", &["overwrite"]);
    assert_eq!(folder.read("s.csv"), "kept");

    let dead: String = (0..60).map(|t| format!("{t},,{}\n", t % 7)).collect();
    lines[259] = "day 260,1,12%,3,0\n".to_owned();
    let folder =
        folder.with("dead.csv", "a,b,c\n".to_owned() + &dead).with("bad.csv", file(&lines));
    folder.refuses("monitor dead.csv --trusted 50", &["column b has 0 readings", "--ignore"]);
    folder.refuses(
        &format!("monitor bad.csv {FLAGS} --scores s.csv --checkpoint c"),
        &["line 261", "percent"],
    );
    assert!(folder.read("s.csv").ends_with("day 259\n"));
    assert!(
        folder
            .table(&format!("monitor f.csv {FLAGS} --checkpoint c"))
            .remarks
            .contains("after row 259")
    );
}

#[test]
fn a_word_for_a_reading_is_a_gap_after_the_trusted_rows() {
    let with = |row: usize, words: [&str; 3]| {
        let mut lines = lines(300);
        for (t, word) in (row..).zip(words) {
            lines[t - 1] = format!("day {t},0.1,{word},0.3,0\n");
        }
        lines
    };
    let worded = with(260, ["ERR", "inf", "#VALUE!"]);
    let folder = Folder::new()
        .with("gaps.csv", file(&with(260, [""; 3])))
        .with("words.csv", file(&worded))
        .with("rest.csv", file(&worded[259..]))
        .with("early.csv", file(&with(100, ["ERR"; 3])));
    let expected = folder.table(&format!("monitor gaps.csv {FLAGS} --fill expected.csv"));
    let found = Table::of(folder.piped("words.csv", &format!("monitor - {FLAGS} --fill g.csv")));
    assert!(found == expected && folder.read("g.csv") == folder.read("expected.csv"));
    let told = "line 261, column 3 (\"b\"): \"ERR\" counts as a gap";
    assert!(found.remarks.contains(told) && found.remarks.lines().count() == 1, "{found:?}");

    folder.table(&format!("monitor words.csv {FLAGS} --rows 259 --checkpoint c"));
    let resumed = folder.piped("rest.csv", &format!("monitor - {FLAGS} --checkpoint c"));
    assert_eq!(Table::of(resumed), expected);
    folder.refuses(&format!("monitor early.csv {FLAGS}"), &["line 101", "ERR", "cell empty"]);
}

#[test]
fn a_column_of_dates_prompts_the_flag_for_times() {
    for date in ["2024-01-31", "2024-01-31 10:05:00", "31/01/2024 10:05", "10:05"] {
        let folder = Folder::new().with("f.csv", format!("at,a,b\n{date},1,2\n{date},3,5\n"));
        folder.refuses("monitor f.csv --trusted 2", &["line 2", "--time"]);
        folder.refuses("monitor f.csv --trusted 2 --time a", &["line 2", "--ignore"]);
    }
}

#[test]
fn generated_faults_are_found_and_follow_the_seed() {
    let run = |seed: u32| Folder::new().table(&format!("monitor --seed {seed}"));
    assert!(run(1) == run(1) && run(1) != run(2) && printed(&run(1))[0] > 0.9);
}

#[test]
#[ignore = "needs SUBSPACES_DATA"]
fn the_pump_runs_as_published() {
    let folder = Folder::new().with("pump.csv", std::fs::read(data("monitor/pump.csv")).unwrap());
    let table = folder.table(
        "monitor pump.csv --trusted 400 --time datetime --label anomaly --ignore changepoint",
    );
    assert!(printed(&table)[0] > 0.97 && printed(&table)[2] < 0.05, "{table:?}");
}

//! Seeded fuzzing of the readers: damage never panics, and what is written reads back.
//!
//! `SUBSPACES_FUZZ_ROUNDS=100000 cargo test --test files fuzz` makes the run longer.

use ndarray::Array2;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, rngs::Xoshiro256PlusPlus};

use subspaces::Result;
use subspaces::estimators::RandomEffectsFit;
use subspaces::io::{self, Column, Reader};
use subspaces::online::{Covariance, Monitor};

use crate::common::*;
use crate::saving::released;

/// `SUBSPACES_FUZZ_ROUNDS` asks for a longer run.
fn rounds() -> u64 {
    std::env::var("SUBSPACES_FUZZ_ROUNDS").map_or(4000, |count| count.parse().unwrap())
}

/// What the parsers give a meaning to.
const PIECES: &str = ",~;~\t~ ~|~\"~\"\"~\n~\r~\r\n~\n\n~#~# ~%~\u{feff}~é~\u{a0}~−~\0~0~1~0,1,2~-~.~e~NA~inf~1e100~\
    Total~18446744073709551615~4294967295~task~y~(~)~:~T~Z~9999-12-31~/~Jan~Q~W~PM~[UTC]~$~€~'~,000~.000~D~L";

fn damaged(seed: &[u8], rng: &mut Xoshiro256PlusPlus) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..rng.random_range(1..6) {
        let start = rng.random_range(0..=bytes.len());
        let end = (start + [0, 0, 1, 3, 12, 999].choose(rng).unwrap()).min(bytes.len());
        let new = match rng.random_range(0..8) {
            0 => Vec::new(),
            1 => vec![rng.random()],
            2 => bytes[start..end].repeat(2),
            _ => PIECES.split('~').collect::<Vec<_>>().choose(rng).unwrap().as_bytes().to_vec(),
        };
        bytes.splice(start..end, new);
    }
    bytes
}

/// Reads damaged copies of the seeds. An error must name the file, and some copies must pass.
fn survives(seeds: &[&[u8]], read: impl Fn(&[u8], &mut Xoshiro256PlusPlus) -> Result<()>) {
    let mut passed = 0;
    for round in 0..rounds() {
        let rng = &mut rng(round);
        let bytes = damaged(seeds.choose(rng).unwrap(), rng);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| read(&bytes, rng)));
        match outcome.unwrap_or_else(|_| panic!("panicked on {}", bytes.escape_ascii())) {
            Ok(()) => passed += 1,
            Err(error) => assert!(error.to_string().contains("f.csv"), "{error}"),
        }
    }
    assert!((rounds() / 400..rounds()).contains(&passed), "{passed}");
}

fn read_matrix(bytes: &[u8], rng: &mut Xoshiro256PlusPlus) -> Result<()> {
    let (is_log, takes_words) = (rng.random_bool(0.3), rng.random_bool(0.2));
    let aside = if is_log { &["1", "2"][..] } else { &[] };
    let reader = Reader::new().header(*[None, None, Some(true), Some(false)].choose(rng).unwrap());
    let reader = reader
        .ignore(rng.random_bool(0.2).then_some("1"))
        .aside(aside)
        .empty_rows(rng.random())
        .max_rows(99);
    let read = |count: usize| -> Result<[Vec<String>; 3]> {
        let (mut source, mut all) = (open(&reader, bytes)?, [const { Vec::new() }; 3]);
        if takes_words {
            source.take_words_for_gaps();
        }
        while let Some(rows) = source.read(count)? {
            assert_eq!(rows.x.dim(), (rows.aside.len(), source.dimension()));
            assert!(rows.x.iter().all(|x| x.abs() <= 1e100 || x.is_nan()));
            all[0].extend(rows.x.iter().map(f64::to_string));
            all[1].extend(rows.aside.lines().iter().map(u64::to_string));
            if is_log {
                all[2].extend(rows.aside.texts("1")?.into_iter().map(str::to_owned));
            }
        }
        Ok(all)
    };
    // Single rows take the general reader, and batches the fast path.
    let (general, fast) = (read(1), read(50));
    assert_eq!(general.as_ref().ok(), fast.as_ref().ok(), "{}", bytes.escape_ascii());
    general?;
    Ok(())
}

#[test]
fn damaged_text_matrices_are_read_or_refused() {
    survives(
        &[
            b"a,b,c\n1,2.5,3\n4,,6\n7,8,9e3\n",
            b"Title;;\r\n\r\n\"\";\"a\";\"b\"\r\n\"1\";0.5;2\r\n\"2\";3;4\r\n",
            b"# a b\n1.0e+00 2.0e+00\n3.0e+00 4.0e+00\n",
            b"t,a,b,c\n\"x, y\",1,NA,3\n9:00, 4,5 ,6\r\nz,7,8,9\nTotal,1,2,3\nw,1,2,3\n",
            b"a;b\n1,5;1.234\n2;3,25\n",
            b"0,1,2\n5,5,5\n",
            b"7\n",
        ],
        read_matrix,
    );
}

#[test]
fn damaged_matrix_market_and_npy_files_are_read_or_refused() {
    survives(
        &[
            b"%%MatrixMarket matrix coordinate real general\n%\n3 4 5\n1 1 1.5\n3 4 -2\n2 2 7\n2 1 1\n1 1 3\n",
            b"%%MatrixMarket matrix coordinate pattern symmetric\n3 3 2\n2 1\n3 3\n",
            b"%%MatrixMarket matrix array real skew-symmetric\n3 3\n1\n2\n3\n",
            &npy("'<f4'", "3, 2", &[1; 24]),
            &gzip(npy("'|u1'", "3, 2", &[1; 6])),
        ],
        read_matrix,
    );
}

#[test]
fn damaged_tables_and_dates_are_read_or_refused() {
    let seeds: [&[u8]; 7] = [
        b"task,y,t\na,\"1,234.5\",12/31/2023 1:05 PM\nb,($2),1/2/24\n",
        b"task;y;t\na;1,5;2023 Q4\nb;2;Dec 2023\nc;3;2024-W07\n",
        b"task,y,t\na,1,20231231\nb,2,202401011200\n",
        b"task,y,t,c\na,1,2024-01-31,red\nb,0,2024-02,\"x, y\"\n",
        b",task,y,t\n0,a,no,2024-01-31T10:00:00+02:00\n1,b,yes,2024-01-31 10:00:00.5\n",
        b"task,y,t\r\n\"a\",1,1\r\nb,2,2\r\nc,3,3\r\nTotal,6,6\r\n",
        b"task;y;t;c\na;1;3;5 Jan\nb;2;4;$1\n",
    ];
    survives(&seeds, |bytes, rng| {
        let reader =
            Reader::new().aside(["task"]).day_first(*[None, Some(true)].choose(rng).unwrap());
        let cells = |count: usize| -> Result<Vec<String>> {
            let (mut source, mut all) = (open(&reader, bytes)?, Vec::new());
            while let Some(sheet) = source.read_sheet(count)? {
                let names = sheet.names();
                let columns =
                    names.iter().map(|name| sheet.texts(name)).collect::<Result<Vec<_>>>()?;
                let row = |(i, line)| {
                    format!("{line} {:?}", Vec::from_iter(columns.iter().map(|of| of[i])))
                };
                all.extend(sheet.lines().iter().enumerate().map(row));
            }
            Ok(all)
        };
        // Single rows take the general reader, and batches the fast path.
        assert_eq!(cells(1).ok(), cells(50).ok(), "{}", bytes.escape_ascii());
        let sheet = open(&reader, bytes)?.sheet()?;
        assert!(sheet.lines().is_sorted_by(|a, b| a < b));
        for name in sheet.names() {
            match sheet.column(&name) {
                Ok(Column::Labels(labels)) => assert_eq!(labels.len(), sheet.len()),
                Ok(Column::Numbers(values) | Column::Dates(values)) => {
                    assert_eq!(values.len(), sheet.len())
                }
                Err(error) => assert!(error.to_string().contains("f.csv")),
            }
        }
        assert!(sheet.times("t")?.iter().all(|day| !day.is_infinite()));
        sheet.table().map(drop)
    });
}

#[test]
fn any_day_in_any_spelling_reads_back() {
    let forms = [
        "%F",
        "%Y%m%d",
        "%d.%m.%Y",
        "%-m/%-d/%Y",
        "%d/%m/%Y",
        "%-d %B %Y",
        "%b %-d, %Y",
        "%F 12:00 AM",
    ];
    for round in 0..rounds() / 8 {
        let rng = &mut rng(round);
        let (form, first) = (forms.choose(rng).unwrap(), rng.random_range(-20_000..40_000));
        let days: Vec<i64> = (first..first + 20).collect();
        let line = |day: &i64| {
            format!("a\t{}\n", jiff::Timestamp::from_second(day * 86_400).unwrap().strftime(form))
        };
        let found = sheet(&("task\tt\n".to_owned() + &days.iter().map(line).collect::<String>()))
            .times("t");
        assert_eq!(found, Ok(days.iter().map(|&day| day as f64).collect()), "{form}");
    }
}

#[test]
fn damaged_saved_values_are_loaded_or_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("f.csv");
    let names = ["covariance", "random_effects_fit", "monitor"];
    let seeds = names.map(|name| {
        ["json", "postcard"]
            .map(|form| std::fs::read(released(&format!("v2/{name}.{form}"))).unwrap())
    });
    let mut refused = 0;
    for round in 0..rounds() / 4 {
        let rng = &mut rng(round);
        let kind = rng.random_range(0..3);
        std::fs::write(&path, damaged(seeds[kind].choose(rng).unwrap(), rng)).unwrap();
        let outcome = match kind {
            0 => io::load::<Covariance>(&path).map(drop),
            1 => io::load::<RandomEffectsFit>(&path).map(drop),
            _ => io::load::<Monitor>(&path).map(drop),
        };
        refused += u64::from(outcome.is_err_and(|error| error.to_string().contains("f.csv")));
    }
    assert!(refused > rounds() / 5, "{refused}");
}

fn read_back(text: &str) -> Result<(Array2<f64>, Vec<u64>)> {
    let rows = open(&Reader::new(), text)?.read_all()?;
    Ok((rows.x, rows.aside.lines().to_vec()))
}

#[test]
fn a_matrix_in_any_mix_of_dialects_reads_back_with_its_lines() {
    for round in 0..rounds() / 2 {
        let rng = &mut rng(round);
        let shape = (rng.random_range(2..12), rng.random_range(2..6));
        let x = Array2::from_shape_simple_fn(shape, || rng.random_range(-1.0..1.0));
        let separator = *[",", ";", "\t", "|", " ", ", ", " ; ", "   "].choose(rng).unwrap();
        let (end, quote) =
            (*["\n", "\r\n", "\r"].choose(rng).unwrap(), *["", "\""].choose(rng).unwrap());
        let (has_header, tail) =
            (rng.random_bool(0.7), if rng.random_bool(0.2) { separator } else { "" });
        let has_index = has_header && rng.random_bool(0.3);
        let line = |first: String, cells: Vec<String>| {
            let cells = has_index.then_some(first).into_iter().chain(cells);
            cells.map(|cell| format!("{quote}{cell}{quote}")).collect::<Vec<_>>().join(separator)
                + tail
        };
        let (mut lines, mut places) = (Vec::new(), Vec::new());
        lines.extend(rng.random_bool(0.3).then(|| "Readings".to_owned()));
        lines.extend(
            has_header
                .then(|| line(String::new(), (0..x.ncols()).map(|j| format!("x{j}")).collect())),
        );
        for (i, row) in x.rows().into_iter().enumerate() {
            lines.extend(rng.random_bool(0.2).then(String::new));
            lines.push(line(i.to_string(), row.iter().map(f64::to_string).collect()));
            places.push(lines.len() as u64);
        }
        let text = ["", "\u{feff}"].choose(rng).unwrap().to_string()
            + &lines.join(end)
            + ["", end].choose(rng).unwrap();
        assert_eq!(
            read_back(&text).map_err(|error| error.to_string()),
            Ok((x, places)),
            "{text:?}"
        );
    }
}

#[test]
fn sparse_entries_in_any_order_read_back_as_their_sums() {
    for round in 0..rounds() / 8 {
        let rng = &mut rng(round);
        let mut x = Array2::<f64>::zeros((rng.random_range(1..7), rng.random_range(1..7)));
        let mut lines = Vec::new();
        for _ in 0..rng.random_range(0..20) {
            let (i, j, value) = (
                rng.random_range(0..x.nrows()),
                rng.random_range(0..x.ncols()),
                rng.random_range(-3..4),
            );
            x[(i, j)] += f64::from(value);
            lines.push(format!("{} {} {value}\n", i + 1, j + 1));
        }
        lines.shuffle(rng);
        let (banner, (rows, columns)) =
            ("%%MatrixMarket matrix coordinate integer general", x.dim());
        let text = format!("{banner}\n{rows} {columns} {}\n{}", lines.len(), lines.concat());
        assert_eq!(read_back(&text).unwrap().0, x, "{text}");
    }
}

#[test]
#[cfg(feature = "arrow")]
fn damaged_parquet_files_are_read_or_refused() {
    let mut passed = 0;
    for round in 0..rounds() / 4 {
        let rng = &mut rng(round);
        let mut bytes = crate::arrow::FILES.choose(rng).unwrap().to_vec();
        let at = rng.random_range(4..bytes.len());
        bytes[at] = rng.random();
        match open(&Reader::new().ignore(["10"]), bytes)
            .and_then(|mut source| source.sheet()?.table())
        {
            Ok(_) => passed += 1,
            Err(error) => assert!(error.to_string().contains("f.csv"), "{error}"),
        }
    }
    assert!((1..rounds() / 4).contains(&passed), "{passed}");
}

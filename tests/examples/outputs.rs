//! No run destroys a file.
#![cfg(unix)]

use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

use crate::common::*;

fn folder() -> Folder {
    let forecasts = "t3,,1,1,0\n".repeat(100);
    Folder::new()
        .with("m.csv", csv_of(&random(30, 200, 1)))
        .with("t.csv", exact_tasks(120, 2) + &forecasts)
}

/// Each writes over a KiB to `out`.
const WRITERS: [(&str, &str); 8] = [
    ("m.csv", "pca m.csv --scores"),
    ("t.csv", "stream t.csv --ignore task --method fixed --scores"),
    ("m.csv", "stream m.csv --method fixed --plot"),
    ("m.csv", "online_figures m.csv --rank 9 --method fixed --plot"),
    ("m.csv", "pca m.csv --method covariance --components"),
    ("m.csv", "pca m.csv --method covariance --plot"),
    ("t.csv", "transfer t.csv --method pooled --predict"),
    ("t.csv", "transfer t.csv --method pooled --plot"),
];

#[test]
fn a_write_that_fails_leaves_the_last_file_and_claims_no_success() {
    let folder = folder().with("out", "the last run's");
    for (_, command) in WRITERS {
        let output = folder.shell(&format!("ulimit -f 1; {command} out"));
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains("error: out:"), "{message}");
        assert!(!message.contains("forecasts by"));
        assert_eq!(folder.read("out"), "the last run's");
        assert_eq!(folder.names(), ["m.csv", "out", "t.csv"]);
    }
}

#[test]
fn an_output_never_replaces_the_input_under_any_name() {
    for (input, command) in WRITERS {
        let folder = folder();
        let before = folder.read(input);
        std::fs::hard_link(folder.path(input), folder.path("hard")).unwrap();
        symlink(input, folder.path("soft")).unwrap();
        for name in [&format!("./{input}"), "hard", "soft"] {
            folder.refuses(&format!("{command} {name}"), &["overwrite"]);
        }
        let redirected = format!("{} {input} < {input}", command.replace(input, "-"));
        assert_refused(&folder.shell(&redirected), &["overwrite"]);
        assert_eq!(folder.read(input), before);
    }
}

#[test]
fn two_outputs_cannot_share_a_file() {
    let folder = folder();
    std::fs::create_dir(folder.path("sub")).unwrap();
    symlink("new", folder.path("dangling")).unwrap();
    for other in ["new", "sub/../new", "dangling"] {
        let command = format!("pca m.csv --method covariance --components new --plot {other}");
        folder.refuses(&command, &["overwrite"]);
    }
    assert_refused(&folder.shell("pca m.csv --plot table > table"), &["overwrite"]);
    folder.refuses("pca m.csv --plot sub", &["folder"]);
    folder.refuses("pca m.csv --plot absent/p.svg", &["absent"]);
}

#[test]
fn a_checkpoint_leaves_a_file_of_a_like_name_alone() {
    let folder = Folder::new().with("d.partial", "1,2\n3,5\n");
    folder.table("pca d.partial --method covariance --checkpoint d");
    assert_eq!(folder.read("d.partial"), "1,2\n3,5\n");
}

#[test]
fn an_output_keeps_its_link_its_permissions_or_its_being_a_pipe() {
    let folder = folder().with("real", "");
    symlink("real", folder.path("link")).unwrap();
    std::fs::set_permissions(folder.path("real"), PermissionsExt::from_mode(0o640)).unwrap();
    folder.table("stream m.csv --method fixed --plot link");
    assert!(folder.path("link").is_symlink() && folder.read("real").contains("<svg"));
    assert_eq!(folder.path("real").metadata().unwrap().permissions().mode() & 0o777, 0o640);

    folder.shell("mkfifo pipe; cat pipe > copy & stream m.csv --method fixed --plot pipe; wait");
    assert!(folder.path("pipe").metadata().unwrap().file_type().is_fifo());
    assert_eq!(folder.read("copy"), folder.read("real"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_goes_on_when_standard_error_is_closed_or_full() {
    let folder = folder();
    for command in [
        "stream m.csv --rows 5",
        "pca m.csv",
        "cluster m.csv",
        "online_figures m.csv --rank 9 --method fixed",
        "transfer t.csv --method pooled --predict out",
    ]
    .into_iter()
    .filter(|command| is_built(command))
    {
        let expected = folder.table(command);
        assert!(!expected.remarks.is_empty());
        for redirection in ["2>/dev/full", "2>&-"] {
            assert_eq!(Table::of(folder.shell(&format!("{command} {redirection}"))), expected);
        }
    }
    assert_eq!(folder.shell("pca absent 2>/dev/full").status.code(), Some(1));
}

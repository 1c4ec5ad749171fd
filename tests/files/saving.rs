//! `save` and `load`.

use std::io::Write;
use std::path::{Path, PathBuf};

use subspaces::estimators::RandomEffectsFit;
use subspaces::io::{self, Output};
use subspaces::online::{Covariance, Monitor, Pca};
use subspaces::prelude::*;

use crate::common::*;

pub fn released(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/saved").join(name)
}

fn sketch() -> Covariance {
    let mut sketch = Covariance::new(2).unwrap();
    sketch.update([[1.0, 2.0], [3.0, 6.0], [5.0, 10.0]]).unwrap();
    sketch
}

#[test]
fn every_changed_bit_and_every_cut_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sketch");
    io::save_with_note(&path, &sketch(), "spring").unwrap();
    let (loaded, note): (Covariance, _) = io::load_with_note(&path).unwrap();
    assert!((loaded.pca(1).unwrap().variances()[0] - 20.0).abs() < 1e-12 && note == "spring");
    assert_fault(io::load::<Pca>(&path), &["sketch", "expected a saved Pca", "Covariance"]);

    let whole = std::fs::read(&path).unwrap();
    for bit in 0..8 * whole.len() {
        let mut bytes = whole.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        for damaged in [&bytes[..], &whole[..bit / 8]] {
            std::fs::write(&path, damaged).unwrap();
            assert_fault(io::load::<Covariance>(&path), &["damaged"]);
        }
    }
}

#[test]
fn what_a_release_saved_as_json_or_postcard_loads() {
    for form in ["json", "postcard"] {
        for version in ["v1", "v2"] {
            let path = released(&format!("{version}/random_effects_fit.{form}"));
            assert!(!io::load::<RandomEffectsFit>(&path).unwrap().ids().is_empty());
            assert_fault(io::load::<Monitor>(&path), &["expected a saved Monitor"]);
        }
        assert!(
            io::load::<Monitor>(released(&format!("v2/monitor.{form}"))).unwrap().dimension() > 0
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_unfinished_output_has_no_name_that_a_kill_could_leave() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out");
    std::fs::write(&path, "old").unwrap();
    let mut file = Output::create(&path).unwrap();
    file.write_all(&[b'x'; 100_000]).unwrap();
    // As a kill does, this runs no destructor.
    std::mem::forget(file);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "old");
}

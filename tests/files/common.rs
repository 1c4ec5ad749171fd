//! Files in memory.

use std::fmt::Debug;
use std::io::{Cursor, Write};

use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
use subspaces::Result;
use subspaces::io::{Reader, Sheet, Source};

pub fn open(reader: &Reader, bytes: impl AsRef<[u8]>) -> Result<Source> {
    reader.open_bytes("f.csv", Cursor::new(bytes.as_ref().to_vec()))
}

#[track_caller]
pub fn sheet(text: &str) -> Sheet {
    open(&Reader::new(), text).unwrap().sheet().unwrap()
}

#[track_caller]
pub fn assert_fault<T: Debug>(outcome: Result<T>, words: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} in {message}");
}

pub fn rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes.as_ref()).unwrap();
    packer.finish().unwrap()
}

/// An NPY file of this type and shape, whatever the bytes.
pub fn npy(kind: &str, shape: &str, entries: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {kind}, 'fortran_order': False, 'shape': ({shape})}}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), entries]
        .concat()
}

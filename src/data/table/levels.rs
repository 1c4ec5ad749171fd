//! The levels of a column of texts.

use std::collections::HashMap;

use crate::data::roles::{LevelKey, NO_LEVEL};

/// The texts of a column, each with the weight of its rows. Numbers come first, by value, then
/// other texts, and then the missing level. So the order of the rows does not matter.
#[derive(Clone, Debug)]
pub(super) struct Levels {
    pub texts: Vec<String>,
    pub totals: Vec<f64>,
    places: HashMap<String, usize>,
}

impl Levels {
    pub(super) fn new(texts: Vec<String>, totals: Vec<f64>) -> Self {
        Self { places: texts.iter().cloned().zip(0..).collect(), texts, totals }
    }

    /// From texts that may repeat. Those without weight are left out.
    pub(super) fn of<'a>(weighted: impl Iterator<Item = (&'a str, f64)>) -> Self {
        let mut totals: HashMap<&str, f64> = HashMap::new();
        weighted.for_each(|(text, weight)| *totals.entry(text).or_default() += weight);
        let value = |text: &str| text.parse().unwrap_or(f64::INFINITY);
        let mut seen: Vec<(f64, &str, f64)> = (totals.into_iter())
            .filter(|(_, total)| *total > 0.0)
            .map(|(text, total)| (value(text), text, total))
            .collect();
        seen.sort_by(|a, b| {
            a.1.is_empty().cmp(&b.1.is_empty()).then(a.0.total_cmp(&b.0)).then(a.1.cmp(b.1))
        });
        let (texts, totals) = seen.into_iter().map(|level| (level.1.to_owned(), level.2)).unzip();
        Self::new(texts, totals)
    }

    pub(super) fn weighted(&self) -> impl Iterator<Item = (&str, f64)> {
        self.texts.iter().map(String::as_str).zip(self.totals.iter().copied())
    }

    /// How many there are, without the missing one.
    pub(super) fn named(&self) -> usize {
        self.texts.len() - usize::from(self.places.contains_key(""))
    }

    /// Whether each is a number in its shortest form, so that a column of numbers can name them.
    pub(super) fn are_numbers(&self) -> bool {
        let is_number = |text: &String| text.parse().is_ok_and(|x: f64| x.to_string() == *text);
        self.texts[..self.named()].iter().all(is_number)
    }

    pub(super) fn shares(&self) -> Vec<f64> {
        let total: f64 = self.totals.iter().sum();
        self.totals.iter().map(|part| part / total).collect()
    }

    #[cfg(feature = "serde")]
    pub(super) fn are_distinct(&self) -> bool {
        self.places.len() == self.texts.len()
    }

    pub(super) fn place(&self, text: &str) -> Option<usize> {
        self.places.get(text).copied()
    }

    /// A level that is not here is known by the FNV-1a digest of its name, past every place.
    pub(super) fn key(&self, text: &str) -> LevelKey {
        let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        match self.place(text) {
            _ if text.is_empty() => NO_LEVEL,
            Some(place) => place as LevelKey,
            None => text.bytes().fold(0xcbf2_9ce4_8422_2325, mix) >> 2 | 1 << 62,
        }
    }
}

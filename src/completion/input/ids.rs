//! The names of rows and of columns.

use std::collections::HashMap;

use crate::error::{Error, Result, ensure};

/// The name of a row or a column: an integer or a text. The text `"7"` is the integer 7. The rows and
/// columns of a matrix are named by their numbers, from 0.
pub type Id = crate::data::TaskId;

/// Distinct ids, each with its number.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Ids {
    ids: Vec<Id>,
    /// The numbers, in the order of their ids.
    order: Vec<u32>,
}

/// One number is kept for the column that stands for all unknown ones.
pub(super) fn check_count(name: &'static str, count: usize) -> Result<()> {
    ensure::range(name, count as f64, count < u32::MAX as usize, "below 2^32 - 1")
}

/// The integer that a text spells, if it is that integer's own spelling.
fn spelled(id: &Id) -> Option<Id> {
    let Id::Text(text) = id else { return None };
    let is_plain = text == "0"
        || text.strip_prefix('-').unwrap_or(text).starts_with(|c| ('1'..='9').contains(&c));
    is_plain.then(|| text.parse().ok().map(Id::Integer)).flatten()
}

impl Ids {
    pub fn new(ids: Vec<Id>) -> Self {
        let ids: Vec<Id> = ids.into_iter().map(|id| spelled(&id).unwrap_or(id)).collect();
        let mut order: Vec<u32> = (0..ids.len() as u32).collect();
        order.sort_by_key(|&i| &ids[i as usize]);
        Self { ids, order }
    }

    pub fn numbered(count: usize) -> Self {
        Self::new((0..count).map(Id::from).collect())
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn all(&self) -> &[Id] {
        &self.ids
    }

    pub fn find(&self, id: &Id) -> Option<usize> {
        let number = spelled(id);
        let id = number.as_ref().unwrap_or(id);
        let place = self.order.binary_search_by_key(&id, |&i| &self.ids[i as usize]).ok()?;
        Some(self.order[place] as usize)
    }

    /// The number of a column that must be known.
    pub fn column(&self, id: &Id) -> Result<usize> {
        self.find(id).ok_or_else(|| Error::Column {
            name: id.to_string(),
            problem: "the fit has no such column".into(),
        })
    }

    /// All but these, and the numbers that those had.
    pub fn without(&self, ids: impl IntoIterator<Item: Into<Id>>) -> (Self, Vec<usize>) {
        let mut keep = vec![true; self.len()];
        ids.into_iter().filter_map(|id| self.find(&id.into())).for_each(|i| keep[i] = false);
        let kept: Vec<usize> = (0..self.len()).filter(|&i| keep[i]).collect();
        (Self::new(kept.iter().map(|&i| self.ids[i].clone()).collect()), kept)
    }

    pub fn repeated(&self) -> Option<&Id> {
        let id = |i: u32| &self.ids[i as usize];
        self.order.windows(2).find(|pair| id(pair[0]) == id(pair[1])).map(|pair| id(pair[0]))
    }

    /// These, and then the new ones among `others`; and the number there of each of `others`.
    pub fn joined(&self, others: &Self) -> (Self, Vec<u32>) {
        let mut ids = self.ids.clone();
        let number = |id: &Id| {
            self.find(id).unwrap_or_else(|| {
                ids.push(id.clone());
                ids.len() - 1
            }) as u32
        };
        let numbers = others.ids.iter().map(number).collect();
        (Self::new(ids), numbers)
    }

    /// The same ids in increasing order, and the new number of each.
    pub fn sorted(&self) -> (Self, Vec<u32>) {
        let mut numbers = vec![0; self.len()];
        self.order.iter().zip(0..).for_each(|(&old, new)| numbers[old as usize] = new);
        let ids = self.order.iter().map(|&i| self.ids[i as usize].clone()).collect();
        (Self { ids, order: (0..self.len() as u32).collect() }, numbers)
    }
}

/// Numbers ids as they come.
#[derive(Default)]
pub(super) struct Numbering {
    ids: Vec<Id>,
    known: HashMap<Id, u32>,
    numbers: Vec<u32>,
}

impl Numbering {
    pub fn push(&mut self, id: Id) {
        let id = spelled(&id).unwrap_or(id);
        // Long tables are often sorted by one of their ids.
        let repeat = self.numbers.last().filter(|&&last| self.ids[last as usize] == id).copied();
        let number = repeat.unwrap_or_else(|| self.number(id));
        self.numbers.push(number);
    }

    /// Takes all these ids, and those of them that `numbers` lists come next.
    pub fn extend(&mut self, ids: &Ids, numbers: &[u32]) {
        let own: Vec<u32> = ids.all().iter().map(|id| self.number(id.clone())).collect();
        self.numbers.extend(numbers.iter().map(|&number| own[number as usize]));
    }

    fn number(&mut self, id: Id) -> u32 {
        *self.known.entry(id).or_insert_with_key(|id| {
            self.ids.push(id.clone());
            self.ids.len() as u32 - 1
        })
    }

    /// The ids in increasing order, so that the order of the cells leaves no trace, and the number
    /// of each that came.
    pub fn finish(mut self) -> (Ids, Vec<u32>) {
        let (ids, renumbered) = Ids::new(self.ids).sorted();
        self.numbers.iter_mut().for_each(|number| *number = renumbered[*number as usize]);
        (ids, self.numbers)
    }
}

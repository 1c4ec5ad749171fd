//! A worker's terms of a sum, as bytes. Zeros are left out, so of a huge grouping it sends only the levels
//! that its rows have.
//!
//! Each run has the number of zeros before it, the number of its terms, and those terms.

/// The bytes of a run's two numbers.
const HEAD: usize = 8;

pub(super) fn to_bytes(terms: &[f64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for mut rest in terms.chunks(u32::MAX as usize) {
        while !rest.is_empty() {
            let zeros = rest.iter().take_while(|&&term| term == 0.0).count();
            let count = rest[zeros..].iter().take_while(|&&term| term != 0.0).count();
            bytes.extend(
                [zeros, count].into_iter().flat_map(|number| (number as u32).to_le_bytes()),
            );
            bytes.extend(rest[zeros..zeros + count].iter().flat_map(|term| term.to_le_bytes()));
            rest = &rest[zeros + count..];
        }
    }
    bytes
}

/// Adds them to `sums`, or gives `None` if they are not as many.
pub(super) fn add_to(mut sums: &mut [f64], mut bytes: &[u8]) -> Option<()> {
    while !bytes.is_empty() {
        let head = bytes.split_off(..HEAD)?.as_chunks().0;
        let [zeros, count] = [0, 1].map(|k| u32::from_le_bytes(head[k]) as usize);
        sums.split_off_mut(..zeros)?;
        let (own, terms) =
            (sums.split_off_mut(..count)?, bytes.split_off(..8 * count)?.as_chunks().0);
        own.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += f64::from_le_bytes(term));
    }
    sums.is_empty().then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zeros_take_no_room_and_another_length_is_noticed() {
        let mut terms = vec![0.0; 1000];
        (terms[0], terms[500], terms[501]) = (1.5, -2.0, f64::INFINITY);
        let (bytes, mut sums) = (to_bytes(&terms), vec![1.0; 1000]);
        assert_eq!((bytes.len(), add_to(&mut sums, &bytes)), (3 * HEAD + 3 * 8, Some(())));
        assert!(sums.iter().zip(&terms).all(|(sum, term)| *sum == term + 1.0));
        for length in [0, 999, 1001] {
            assert_eq!(add_to(&mut vec![0.0; length], &bytes), None);
        }
    }
}

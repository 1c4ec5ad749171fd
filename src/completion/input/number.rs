//! What may be passed as a value.

/// A cell's value: a float or an integer, or a reference to one.
///
/// ```
/// let stars: Vec<u8> = vec![5, 2];
/// assert_eq!(subspaces::completion::Cells::from_triplets([1, 2], [7, 7], &stars)?.len(), 2);
/// # Ok::<(), subspaces::Error>(())
/// ```
pub trait Number: Copy {
    /// As an `f64`.
    fn value(self) -> f64;
}

macro_rules! number {
    ($($kind:ty),+) => {$(
        impl Number for $kind {
            fn value(self) -> f64 {
                self as f64
            }
        }
    )+};
}
number!(f64, f32, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

impl<T: Number> Number for &T {
    fn value(self) -> f64 {
        T::value(*self)
    }
}

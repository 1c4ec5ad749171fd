//! What every saved type shares. `docs/guides/files.md` describes the format for users.
//!
//! A value's state is a type of its own, apart from the one in memory, and is declared in `stored`
//! beside its module. It holds every number that the answers depend on, so retuning a constant
//! changes no old file. Matrices are row by row. A value inside another, such as a portfolio's
//! member, has its own name and version.
//!
//! To change a state, add a form, implement [`Migrate`] to it from each older one, and list those
//! in `serde_via_stored!`. The folders of `tests/saved` hold a JSON and a postcard file of each
//! type, with its answers. Once released, they never change.

mod envelope;
mod numbers;
mod report;

pub(crate) use envelope::{Envelope, Migrate, Newest, Or, Stored, open};
pub(crate) use numbers::*;
pub(crate) use report::ReportV1;

/// Implements `Serialize` and `Deserialize` through [`Stored`].
///
/// `Foo after [FooV1, FooV2]` lists the forms that earlier releases wrote, oldest first. `Foo` is
/// then at version 3, and each listed form must [`Migrate`] to the newest.
macro_rules! serde_via_stored {
    (@history $newest:ty;) => { $crate::saved::Newest<$newest> };
    (@history $newest:ty; $oldest:ty $(, $later:ty)*) => {
        $crate::saved::Or<$oldest, $crate::saved::serde_via_stored!(@history $newest; $($later),*)>
    };
    ($($name:ident $(<$($parameter:ident: $bound:path),+>)? $(after [$($older:ty),+])?),+ $(,)?) => {$(
        impl$(<$($parameter: $bound + Clone + serde::Serialize),+>)? serde::Serialize for $name$(<$($parameter),+>)?
        {
            fn serialize<Z: serde::Serializer>(&self, serializer: Z) -> std::result::Result<Z::Ok, Z::Error> {
                let version = 1 + <[&str]>::len(&[$($(stringify!($older)),+)?]);
                serde::Serialize::serialize(&$crate::saved::Envelope::of(self, version), serializer)
            }
        }

        impl<'de $($(, $parameter: $bound + Clone + serde::Deserialize<'de>)+)?> serde::Deserialize<'de> for $name$(<$($parameter),+>)?
        {
            fn deserialize<Z: serde::Deserializer<'de>>(deserializer: Z) -> std::result::Result<Self, Z::Error> {
                $crate::saved::open::<
                    Self,
                    $crate::saved::serde_via_stored!(@history <Self as $crate::saved::Stored>::Form; $($($older),+)?),
                    Z,
                >(deserializer)
            }
        }
    )+};
}
pub(crate) use serde_via_stored;

/// Declares stored forms. Binary formats go by the order of fields and variants, so it is fixed.
macro_rules! stored_forms {
    ($($form:item)+) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        #[allow(clippy::large_enum_variant)]
        $form
    )+};
}
pub(crate) use stored_forms;

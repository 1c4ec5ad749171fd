//! The manual: one guide for each job, with a program that is compiled and tested, and pages for
//! look-up. Start with [`forecasts`], [`completion`], [`monitor`] or [`components`].

/// A module for each page under `docs/`, from the copy that `build.rs` has made of it.
macro_rules! pages {
    ($($name:ident)*) => {$(
        #[cfg_attr(
            any(doc, doctest),
            doc = include_str!(concat!(env!("OUT_DIR"), "/", stringify!($name), ".md"))
        )]
        #[allow(missing_docs, reason = "the pictures would swell every build, so only rustdoc has them")]
        pub mod $name {}
    )*};
}

pages! { forecasts curves families structure time completion monitor components files cluster papers }
pages! { limits examples migrating guarantees performance extending architecture data }

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}

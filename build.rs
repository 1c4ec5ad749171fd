//! Makes the pages under `docs/` into the module `guides`.
//!
//! Their links and pictures are relative paths, which lead nowhere in rustdoc's HTML. So in a copy
//! of each page, a link names the other page's module, and a picture is held in a data URL.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=docs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    for folder in ["docs", "docs/guides"].map(Path::new) {
        for entry in fs::read_dir(folder)? {
            let name = entry?.file_name();
            if name.to_string_lossy().ends_with(".md") {
                let page = fs::read_to_string(folder.join(&name))?;
                fs::write(out.join(name), for_rustdoc(&page, folder)?)?;
            }
        }
    }
    Ok(())
}

fn for_rustdoc(page: &str, folder: &Path) -> io::Result<String> {
    let (mut done, mut rest) = (String::new(), page);
    while let Some((text, link)) = rest.split_once("](")
        && let Some((target, after)) = link.split_once(')')
    {
        done += &format!("{text}]({})", destination(target, folder)?);
        rest = after;
    }
    Ok(done + rest)
}

fn destination(target: &str, folder: &Path) -> io::Result<String> {
    Ok(if target.contains("://") {
        target.to_owned()
    } else if let Some((path, anchor)) = target.split_once(".md") {
        format!("crate::guides::{}{anchor}", path.rsplit('/').next().unwrap_or(path))
    } else if target.ends_with(".svg") {
        let escape = |byte: u8| match byte {
            b'=' | b'.' | b',' | b'-' | b'/' => char::from(byte).to_string(),
            _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let picture: String = fs::read(folder.join(target))?.into_iter().map(escape).collect();
        format!("data:image/svg+xml,{picture}")
    } else {
        target.to_owned()
    })
}

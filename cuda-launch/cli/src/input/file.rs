//! Tells what a file holds by its first bytes, and reads it.

use anyhow::{Result, ensure};
use cuda_launch_ptx::MAX_BYTES;
use std::fs::File;
use std::io::Read;
use std::path::Path;

const ELF: &[u8] = b"\x7fELF";
/// `EM_CUDA`, and where an ELF header has it.
const CUDA_MACHINE: (std::ops::Range<usize>, &[u8]) = (18..20, &[190, 0]);
/// How ELF files, fatbins, static libraries, and Windows' programs and objects start.
const CONTAINERS: [&[u8]; 5] = [ELF, b"\x50\xed\x55\xba", b"!<arch>\n", b"MZ", b"\x64\x86"];
const HEAD_BYTES: u64 = 64;

pub enum Content {
    Ptx(String),
    Cubin(Vec<u8>),
    /// A file that may embed PTX and cubins. It is not read here, so it may have any size.
    Container,
}

pub fn read(path: &Path) -> Result<Content> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    (&file).take(HEAD_BYTES).read_to_end(&mut bytes)?;
    let is_cubin = bytes.starts_with(ELF) && bytes.get(CUDA_MACHINE.0) == Some(CUDA_MACHINE.1);
    let is_container = !is_cubin && CONTAINERS.iter().any(|magic| bytes.starts_with(magic));
    let metadata = file.metadata()?;
    ensure!(
        metadata.is_file() || !(is_cubin || is_container),
        "only PTX can be read from a pipe; save this to a file first"
    );
    if is_container {
        return Ok(Content::Container);
    }

    let too_large = format!("it is over the limit of {MAX_BYTES} bytes for one PTX text or cubin");
    ensure!(metadata.len() <= MAX_BYTES as u64, too_large);
    ensure!(
        is_cubin || !text(&bytes).contains('\0'),
        "it is not PTX, a cubin, a fatbin, an object, a library or a program"
    );
    file.take((MAX_BYTES + 1 - bytes.len()) as u64).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BYTES, too_large);
    if is_cubin {
        return Ok(Content::Cubin(bytes));
    }
    // NVRTC counts the end of a C string as part of its PTX.
    Ok(Content::Ptx(text(&bytes).trim_end_matches('\0').to_owned()))
}

/// Reads UTF-8, or the encoding that a byte order mark names.
pub fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

//! `embedded::find`, on nvcc's output, on text among other data, and on damaged input.

mod binaries;
mod damage;
mod options;
mod plain;

use cuda_launch_ptx::embedded::find;

const UNCOMPRESSED: &[u8] = include_bytes!("samples/uncompressed.fatbin");
const LZ4: &[u8] = include_bytes!("samples/lz4.fatbin");
const ZSTD: &[u8] = include_bytes!("samples/zstd.fatbin");
const LINKED: &[u8] = include_bytes!("samples/linked.cubin");
const OLD: &[u8] = include_bytes!("samples/old.cubin");
const PTX: &str = include_str!("samples/two.ptx");

/// The numbers of texts and of cubins in each unit of `file`.
fn counts(file: &[u8]) -> Vec<(usize, usize)> {
    find(file).unwrap().iter().map(|unit| (unit.texts.len(), unit.cubins.len())).collect()
}

/// All the PTX in `file`.
fn texts(file: &[u8]) -> Vec<String> {
    let units = find(file).unwrap();
    units.iter().flat_map(|unit| &unit.texts).map(|text| text.read().unwrap()).collect()
}

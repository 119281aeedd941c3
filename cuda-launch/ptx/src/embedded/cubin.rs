//! Reads a cubin's architecture, its kernels' names, and the record of the ptxas that made it.

use super::limit::{Budget, Error};
use super::unit::{Cubin, Unit, up_to_nul};
use object::LittleEndian as Le;
use object::elf::{EM_CUDA, FileHeader64, SHT_NOTE, SHT_SYMTAB};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};

type Header = FileHeader64<Le>;

/// The start of a 64-bit, little-endian ELF file.
pub(super) const SIGNATURE: &[u8] = b"\x7fELF\x02\x01";

/// The bit of a symbol's `st_other` that marks a kernel.
const STO_CUDA_ENTRY: u8 = 0x10;
/// The ABI version that moved the architecture within `e_flags`, and the release out of `e_version`.
const ABI_WITH_NOTES: u8 = 8;
/// The type of the notes in `.note.nv.tkinfo`.
const TOOL_NOTE: u32 = 2000;
/// A cubin has two note sections. The limit bounds the time that a damaged one takes.
const MAX_NOTE_SECTIONS: usize = 8;

/// The cubin at the start of `bytes`, with its length. `None` if the signature starts no cubin.
pub(super) fn read_bare(bytes: &[u8], budget: &mut Budget) -> Result<Option<(Unit, usize)>, Error> {
    let Some(header) = header(bytes) else { return Ok(None) };
    let Ok(sections) = header.section_headers(Le, bytes) else { return Ok(None) };
    budget.spend(size_of_val(sections))?;
    let table = (header.e_shoff(Le), size_of_val(sections) as u64);
    let ranges = sections.iter().filter_map(|section| section.file_range(Le)).chain([table]);
    let end = ranges.map(|(offset, size)| offset.saturating_add(size)).max();
    let Some(bytes) = end.and_then(|end| bytes.get(..end.try_into().ok()?)) else {
        return Ok(None);
    };
    budget.spend(bytes.len())?;
    Ok(read(bytes).map(|cubin| (Unit { texts: Vec::new(), cubins: vec![cubin] }, bytes.len())))
}

/// `None` if `bytes` is no cubin or a damaged one.
pub(super) fn read(bytes: &[u8]) -> Option<Cubin> {
    let header = header(bytes)?;
    let sections = header.sections(Le, bytes).ok()?;
    let kernels = kernel_names(&sections, bytes)?;
    let [old_target, new_target, ..] = header.e_flags(Le).0.to_le_bytes().map(u32::from);
    let (target, release_in_header) = if header.e_ident().abi_version < ABI_WITH_NOTES {
        // 124 stands for 12.4. An ordinary ELF file has 1.
        let version = header.e_version(Le);
        (old_target, (version >= 10).then_some((version / 10, version % 10)))
    } else {
        (new_target, None)
    };
    let runs = ptxas_runs(&sections, bytes).unwrap_or_default();
    let Some(first) = runs.first() else {
        return Some(Cubin { target, kernels, assembler: release_in_header, options: None });
    };
    let assembler = first.release.filter(|_| runs.iter().all(|run| run.release == first.release));
    let mut options = Vec::from_iter(runs.iter().map(|run| run.options));
    options.dedup();
    Some(Cubin { target, kernels, assembler, options: Some(options.join(" ")) })
}

fn header(bytes: &[u8]) -> Option<&Header> {
    Header::parse(bytes).ok().filter(|it| it.endian().is_ok() && it.e_machine(Le) == EM_CUDA)
}

fn kernel_names(sections: &SectionTable<Header>, bytes: &[u8]) -> Option<Vec<String>> {
    let symbols = sections.symbols(Le, bytes, SHT_SYMTAB).ok()?;
    let kernels =
        symbols.iter().filter(|it| it.st_other().0 & STO_CUDA_ENTRY != 0 && !it.is_undefined(Le));
    // Only in a damaged cubin are the names together longer than the cubin.
    let mut room = bytes.len();
    let names = kernels.map(|symbol| {
        let name = symbols.symbol_name(Le, symbol).ok()?;
        room = room.checked_sub(name.len())?;
        String::from_utf8(name.to_vec()).ok()
    });
    names.collect()
}

/// What one note says of one run of ptxas.
struct Run<'a> {
    release: Option<(u32, u32)>,
    options: &'a str,
}

/// nvlink keeps the notes of its inputs, so a cubin may have several. `None` if one is damaged.
fn ptxas_runs<'a>(sections: &SectionTable<'a, Header>, bytes: &'a [u8]) -> Option<Vec<Run<'a>>> {
    let mut runs = Vec::new();
    for section in sections.iter().filter(|it| it.sh_type(Le) == SHT_NOTE).take(MAX_NOTE_SECTIONS) {
        for note in section.notes(Le, bytes).ok()?? {
            let note = note.ok()?;
            if note.name() != b"NVIDIA Corp" || note.n_type(Le).0 != TOOL_NOTE {
                continue;
            }
            // Six 4-byte words come before a string table. The last four are the offsets of the
            // tool's name, its release, its build and its options.
            let (words, strings) = note.desc().split_at_checked(24)?;
            let string = |index: usize| {
                let offset = u32::from_le_bytes(*words[4 * index..].first_chunk()?);
                up_to_nul(strings.get(offset as usize..)?)
            };
            if string(2)? == "ptxas" {
                runs.push(Run { release: release(string(3)?), options: string(5)?.trim() });
            }
        }
    }
    Some(runs)
}

/// The release in a line such as `Cuda compilation tools, release 13.0, V13.0.88`.
fn release(line: &str) -> Option<(u32, u32)> {
    let (major, minor) = line.split_once("release ")?.1.split(',').next()?.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

//! Reads from PTX what the driver would know about each kernel.

use std::ffi::CString;

#[derive(Clone)]
pub struct Kernel {
    pub name: CString,
    pub target: i32,
    pub parameter_sizes: Vec<usize>,
    pub max_threads: i32,
    pub static_memory: i32,
    pub cluster: [i32; 3],
    pub max_cluster: Option<i32>,
    /// Whether it has a `trap`, which is taken to be reached.
    pub faults: bool,
}

/// The kernels, unless this is not PTX.
pub fn kernels(ptx: &str) -> Option<Vec<Kernel>> {
    let target = *numbers_after(ptx, ".target sm_").first()?;
    ptx.split(".entry ").skip(1).map(|text| kernel(text, target)).collect()
}

fn kernel(text: &str, target: i32) -> Option<Kernel> {
    let (name, rest) = text.split_once('(')?;
    let (parameters, rest) = rest.split_once(')')?;
    let (directives, body) = rest.split_once('{')?;
    let shared = body.lines().filter(|line| line.trim_start().starts_with(".shared"));
    let threads = numbers_after(directives, ".maxntid");
    Some(Kernel {
        name: CString::new(name.trim()).ok()?,
        target,
        parameter_sizes: parameters
            .split(',')
            .filter(|text| text.contains(".param"))
            .map(size_of_declaration)
            .collect::<Option<_>>()?,
        max_threads: if threads.is_empty() { 1024 } else { threads.iter().product() },
        static_memory: shared.map(size_of_declaration).sum::<Option<usize>>()? as i32,
        cluster: numbers_after(directives, ".reqnctapercluster").try_into().unwrap_or([0; 3]),
        max_cluster: numbers_after(directives, ".maxclusterrank").first().copied(),
        faults: body.contains("trap;"),
    })
}

/// The bytes of a declaration such as `.param .align 8 .b8 name[24]`.
fn size_of_declaration(text: &str) -> Option<usize> {
    let bits: usize =
        text.split_whitespace().find_map(|word| word.strip_prefix('.')?.get(1..)?.parse().ok())?;
    Some(bits / 8 * numbers_after(text, "[").first().map_or(1, |count| *count as usize))
}

/// The numbers on the rest of the line that has `lead`.
fn numbers_after(text: &str, lead: &str) -> Vec<i32> {
    let line = text.split_once(lead).and_then(|(_, rest)| rest.lines().next()).unwrap_or("");
    line.split(|character: char| !character.is_ascii_digit())
        .filter_map(|word| word.parse().ok())
        .collect()
}

//! Holds the PTX reader against other projects' kernels, which `cargo xtask corpus` builds.
//!
//! It takes a folder of `NAME.ptx` and `NAME.cubin`. With a GPU it also loads each cubin, and compares
//! the parameters' sizes with the driver's.

use cuda_launch::{Context, ptx};
use std::collections::BTreeMap;
use std::time::Instant;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = std::env::args_os().nth(1).ok_or("usage: corpus FOLDER")?;
    let context = Context::primary(0)
        .inspect_err(|cause| eprintln!("sizes are NOT compared with a driver's: {cause}"));
    let (mut bytes, mut reading, mut analysis) = (0, 0.0, 0.0);
    let (mut verdicts, mut compared) = (BTreeMap::new(), 0);
    for path in std::fs::read_dir(folder)?.map(|file| file.map(|file| file.path())) {
        let Some(path) = Some(path?).filter(|path| path.extension().is_some_and(|it| it == "ptx"))
        else {
            continue;
        };
        let (text, start) = (std::fs::read_to_string(&path)?, Instant::now());
        let module = ptx::Module::read(text.as_str())
            .map_err(|cause| format!("{}: {cause}", path.display()))?;
        (bytes, reading) = (bytes + text.len(), reading + start.elapsed().as_secs_f64());
        assert!(module.to_string() == text, "{} was not written back unchanged", path.display());

        let start = Instant::now();
        for kernel in module.kernels() {
            let verdict =
                kernel.analyze(&[]).findings.first().map_or("safe", |finding| finding.fault.name());
            *verdicts.entry(verdict).or_insert(0) += 1;
        }
        analysis += start.elapsed().as_secs_f64();

        let Ok(context) = &context else { continue };
        // SAFETY: ptxas wrote the file.
        let loaded =
            unsafe { context.load_binary_module(&std::fs::read(path.with_extension("cubin"))?)? };
        for kernel in module.kernels() {
            let sizes = Vec::from_iter(kernel.parameters().iter().map(|parameter| parameter.size));
            assert_eq!(
                loaded.function(kernel.name())?.parameter_sizes(),
                Some(&sizes[..]),
                "{kernel:?}"
            );
            compared += 1;
        }
    }
    let (kernels, megabytes) = (verdicts.values().sum::<usize>(), bytes as f64 / 1e6);
    assert!(kernels > 0, "the folder has no kernels");
    println!(
        "{kernels} kernels, {megabytes:.1} MB, were read at {:.0} MB/s and written back unchanged",
        megabytes / reading
    );
    println!("the analysis took {:.2} ms a kernel: {verdicts:?}", analysis * 1e3 / kernels as f64);
    println!("{compared} have the parameter sizes that the driver reports");
    Ok(())
}

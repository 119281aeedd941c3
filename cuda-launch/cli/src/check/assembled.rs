//! Lets machine code decide whether ptxas moved a load, where a file has it beside the PTX.

use super::report::{Code, Image, Report};
use cuda_launch_ptx::Fault;
use std::collections::{HashMap, HashSet};

/// What a PTX text has in common with a cubin that was assembled from it for its own architecture.
type Unit<'a> = (&'a str, Option<&'a str>, u32, u64);

#[derive(Default)]
struct Forms<'a> {
    /// The positions of the PTX texts in the report.
    texts: Vec<usize>,
    cubins: usize,
    /// The kernels that may touch memory before the wait in one of the cubins.
    early: HashSet<&'a str>,
}

/// Drops `movable-load` from each kernel whose machine code has no access before the wait that fails.
pub fn drop_unmoved_loads(report: &mut Report) {
    let mut units = HashMap::<Unit, Forms>::new();
    for (position, image) in report.images.iter().enumerate() {
        let Image { origin, code, architecture, contents, kernels } = image;
        let unit = (&*origin.file, origin.member.as_deref(), *architecture, *contents);
        let forms = units.entry(unit).or_default();
        if *code == Code::Ptx {
            forms.texts.push(position);
            continue;
        }
        forms.cubins += 1;
        for kernel in kernels {
            if kernel
                .findings
                .iter()
                .any(|it| it.is_failing() && it.fault != Fault::EndsWithoutWait)
            {
                forms.early.insert(&kernel.name.symbol);
            }
        }
    }

    // Two sources may have kernels with the same names, and only one of them a cubin.
    let assembled = units.values().filter(|forms| forms.cubins >= forms.texts.len());
    let decided = Vec::from_iter(assembled.flat_map(|forms| {
        forms.texts.iter().flat_map(|&image| {
            let kernels = report.images[image].kernels.iter().enumerate();
            let unmoved = kernels.filter(|(_, kernel)| !forms.early.contains(&*kernel.name.symbol));
            unmoved.map(move |(kernel, _)| (image, kernel))
        })
    }));
    for (image, kernel) in decided {
        report.images[image].kernels[kernel].findings.retain(|it| it.fault != Fault::MovableLoad);
    }
}

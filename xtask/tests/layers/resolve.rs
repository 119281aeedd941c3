//! Finds where a path leads, through `crate`, `super`, `self` and imported modules.

use crate::modules::{Modules, Segments, child};

/// Imports may refer to each other, so no more than this many are followed in a row.
const MAX_IMPORTS: usize = 4;

pub enum Target {
    /// A module of the crate.
    Module(Segments),
    /// Something that this module defines or re-exports, or a glob of it.
    ItemOf(Segments),
    /// Something in another crate, or a name that is not a module.
    Other(Segments),
}

/// Where `path` leads when it is written in `module`.
pub fn resolve(modules: &Modules, module: &[String], path: &[String]) -> Target {
    walk(modules, module, path, MAX_IMPORTS)
}

fn walk(modules: &Modules, module: &[String], path: &[String], imports_left: usize) -> Target {
    let parent = |module: &[String]| Target::Module(module[..module.len().max(1) - 1].to_vec());
    let start = match path[0].as_str() {
        "crate" => Target::Module(Vec::new()),
        "self" => Target::Module(module.to_vec()),
        "super" => parent(module),
        name => look_up(modules, module, name, imports_left)
            .unwrap_or_else(|| Target::Other(vec![name.to_owned()])),
    };
    path[1..].iter().fold(start, |target, name| match target {
        Target::Module(module) if name == "super" => parent(&module),
        Target::Module(module) if modules.contains_key(&child(&module, name)) => {
            Target::Module(child(&module, name))
        }
        Target::Module(module) | Target::ItemOf(module) => Target::ItemOf(module),
        Target::Other(path) => Target::Other(child(&path, name)),
    })
}

/// The module, or the thing in another crate, that `name` stands for in `module`.
fn look_up(modules: &Modules, module: &[String], name: &str, left: usize) -> Option<Target> {
    if modules.contains_key(&child(module, name)) {
        return Some(Target::Module(child(module, name)));
    }
    let left = left.checked_sub(1)?;
    let imports = |bound| modules[module].imports.iter().filter(move |(name, _)| name == bound);
    let by_name = imports(name).map(|(_, path)| walk(modules, module, path, left));
    let by_glob =
        imports("*").filter(|(_, path)| path.len() > 1).filter_map(|(_, path)| {
            match walk(modules, module, &path[..path.len() - 1], left) {
                Target::Module(source) => look_up(modules, &source, name, left),
                Target::Other(source) => Some(Target::Other(child(&source, name))),
                Target::ItemOf(_) => None,
            }
        });
    // An imported item counts once, at its `use`. A glob of another crate may not have the name.
    let found = by_name.chain(by_glob).filter(|target| !matches!(target, Target::ItemOf(_)));
    found.min_by_key(|target| !matches!(target, Target::Module(_)))
}

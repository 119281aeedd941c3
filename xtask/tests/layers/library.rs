//! The layers of cuda-launch, which docs/architecture.md describes.

use crate::modules::Sources;
use crate::rules::Rules;
use std::path::Path;

const RULES: Rules = Rules {
    layers: &[
        "value",
        "driver",
        "context",
        "resource",
        "check",
        "graph",
        "launch",
        "scheduler",
        "generated",
        "cudarc",
    ],
    driver_layer: Some("driver"),
};

/// The Rust files under `folder`, each named by `prefix` and its path from there.
fn sources(folder: &Path, prefix: &str) -> Sources {
    let mut found = Sources::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let (path, name) = (entry.path(), format!("{prefix}{}", entry.file_name().display()));
        if path.is_dir() {
            found.extend(sources(&path, &format!("{name}/")));
        } else if name.ends_with(".rs") {
            found.insert(name, std::fs::read_to_string(path).unwrap());
        }
    }
    found
}

#[test]
fn the_library_keeps_to_its_layers() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../cuda-launch/src");
    let breaches = RULES.breaches(&sources(&folder, ""));
    assert!(breaches.is_empty(), "in cuda-launch/src:\n{}", breaches.join("\n"));
}

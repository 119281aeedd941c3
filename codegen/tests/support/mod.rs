//! Checkouts to run the generator on. The tests of `xtask` use them too.

// Each test program uses only some of this.
#![allow(dead_code)]

pub mod invented;

use cuda_launch_codegen::{ATTRIBUTES_FILE, DRIVER_FILE, Diagnostic, Error, Project};
use cuda_launch_fetch::{Cache, Wheel, sha256};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub const SMALL_HEADER: &str = include_str!("../fixtures/small/cuda.h");
pub const SMALL_SPEC: &str = include_str!("../fixtures/small/attributes.toml");
const SMALL_DRIVER: &str = include_str!("../fixtures/small/cuda.toml");

/// The checkout that these tests are in, once libclang is in place.
pub fn this_project() -> &'static Project {
    static PROJECT: OnceLock<Project> = OnceLock::new();
    PROJECT.get_or_init(|| {
        let package = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap());
        let root = package.parent().unwrap();
        let mut project = Project::new(root);
        // Tests run in their package's folder, and a person names a file from the top one.
        project.header = project.header.map(|path| root.join(path));
        // SAFETY: only libclang reads the environment through C here, and every test that uses
        // it waits for this function first.
        unsafe { cuda_launch_codegen::provide_libclang(&project.cache) }.unwrap();
        project
    })
}

/// Where cargo put the programs. A path that is compiled in goes stale when the checkout moves.
pub fn build_folder() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned()
}

/// The text of the pinned header, or of the one that `CUDA_LAUNCH_HEADER` names.
pub fn real_header() -> String {
    String::from_utf8_lossy(&fs::read(this_project().header_path().unwrap()).unwrap()).into_owned()
}

/// `text` with `old`, which it must hold, replaced once.
#[track_caller]
pub fn replaced(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "there is no `{old}` to replace");
    text.replacen(old, new, 1)
}

/// A checkout in a temporary folder, with a download cache of its own.
pub struct Checkout {
    pub project: Project,
    _folder: tempfile::TempDir,
}

impl Checkout {
    /// With nothing but a spec. Its path has a space and an accent, as people's do.
    pub fn with_spec(attributes: &str, driver: &str) -> Self {
        this_project();
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("mon dépôt");
        let cache = Cache::at(folder.path().join("downloads"));
        let checkout = Self { project: Project { root, cache, header: None }, _folder: folder };
        checkout.write(ATTRIBUTES_FILE, attributes);
        checkout.write(DRIVER_FILE, driver);
        checkout
    }

    /// The small fixture, with its header pinned and cached.
    pub fn small() -> Self {
        let driver = replaced(SMALL_DRIVER, &"0".repeat(64), &sha256(SMALL_HEADER.as_bytes()));
        let checkout = Self::with_spec(SMALL_SPEC, &driver);
        checkout.cache_header("12.4.0", SMALL_HEADER);
        checkout
    }

    /// This project's spec and header.
    pub fn real() -> Self {
        let read = |path| fs::read_to_string(this_project().root.join(path)).unwrap();
        let mut checkout = Self::with_spec(&read(ATTRIBUTES_FILE), &read(DRIVER_FILE));
        checkout.project.header = Some(this_project().header_path().unwrap());
        checkout
    }

    /// Puts `text` in the cache as the header of a wheel of CUDA 12, so that nothing is fetched.
    pub fn cache_header(&self, version: &str, text: &str) {
        let Wheel { package, version } = Wheel::new("nvidia-cuda-runtime-cu12", version);
        let folder = self.project.cache.folder().join(format!("{package}-{version}"));
        write(&folder.join("cuda.h"), text);
    }

    /// Puts in the cache the wheels that came before the release `end`, and their headers.
    pub fn cache_releases(&self, end: &str, releases: &[(&str, &str)]) {
        let list: Vec<&str> = releases.iter().map(|(wheel, _)| *wheel).collect();
        let folder = self.project.cache.folder().join(format!("releases-before-{end}"));
        write(&folder.join("wheels.txt"), list.join("\n"));
        releases.iter().for_each(|(wheel, header)| self.cache_header(wheel, header));
    }

    /// Uses `text` in place of the pinned header.
    pub fn use_header(&mut self, text: &str) {
        self.write("cuda.h", text);
        self.project.header = Some(self.path("cuda.h"));
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.project.root.join(path)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        write(&self.path(path), content);
    }

    #[track_caller]
    pub fn edit(&self, path: &str, old: &str, new: &str) {
        self.write(path, replaced(&self.read(path), old, new));
    }

    /// Every file but those under `target`.
    pub fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        contents(&self.project.root)
    }

    /// The generated files.
    #[track_caller]
    pub fn generate(&self) -> BTreeMap<String, String> {
        or_panic(self.project.generate())
    }

    /// Why generation fails.
    #[track_caller]
    pub fn failure(&self) -> Error {
        self.project.generate().map(drop).expect_err("the spec was accepted")
    }
}

/// Like `unwrap`, with the error as a person would see it.
#[track_caller]
pub fn or_panic<T>(result: cuda_launch_codegen::Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// The mistakes in the spec that `error` consists of.
#[track_caller]
pub fn mistakes(error: &Error) -> Vec<&Diagnostic> {
    let Error::Spec(diagnostics) = error else { panic!("not a mistake in the spec: {error}") };
    diagnostics.iter().collect()
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// The files below `root` by their relative paths, less build output and hidden folders.
pub fn contents(root: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut files, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let (path, kind) = (entry.path(), entry.file_type().unwrap());
            let is_skipped = entry.file_name().to_string_lossy().starts_with('.')
                || path.ends_with("target")
                || path.join("CACHEDIR.TAG").exists();
            if kind.is_file() {
                files.insert(path.strip_prefix(root).unwrap().to_owned(), fs::read(&path).unwrap());
            } else if kind.is_dir() && !is_skipped {
                folders.push(path);
            }
        }
    }
    files
}

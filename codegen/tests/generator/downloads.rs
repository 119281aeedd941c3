//! An entry of the download cache is absent or whole.

use crate::support;
use cuda_launch_fetch::Cache;
use std::fs;
use std::sync::Barrier;

#[test]
fn of_two_runs_at_once_one_entry_stays_whole() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, halfway) = (Cache::at(folder.path().to_owned()), Barrier::new(2));
    let run = |name: &str| {
        let entry = cache.entry("wheel", |entry| {
            fs::write(entry.join("first"), name).unwrap();
            halfway.wait();
            fs::write(entry.join("second"), name).map_err(|cause| cause.to_string())
        });
        support::contents(&entry.unwrap()).into_values().collect::<Vec<_>>()
    };
    let [one, other] = std::thread::scope(|scope| {
        ["one", "other"].map(|name| scope.spawn(move || run(name))).map(|run| run.join().unwrap())
    });
    assert_eq!(one, other);
    assert!(one.len() == 2 && one[0] == one[1]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_failed_download_is_tried_again_and_a_finished_one_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::at(folder.path().to_owned());
    let failed = cache.entry("wheel", |entry| {
        fs::write(entry.join("half"), "").unwrap();
        Err("cut off".to_owned())
    });
    assert_eq!((failed, cache.existing("wheel")), (Err("cut off".to_owned()), None));
    let entry = cache.entry("wheel", |_| Ok(())).unwrap();
    assert!(!entry.join("half").exists());
    assert_eq!(cache.entry("wheel", |_| Err("fetched twice".to_owned())), Ok(entry));
}

/// pip refuses `--target` beside these settings, before it looks for the package.
#[test]
fn a_persons_pip_settings_do_not_stop_a_download() {
    const NAME: &str = "downloads::a_persons_pip_settings_do_not_stop_a_download";
    let folder = tempfile::tempdir().unwrap();
    if std::env::var_os("PIP_PREFIX").is_none() {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.args(["--exact", NAME]).env("PIP_PREFIX", folder.path());
        let report = cuda_launch_fetch::output_of(
            again.env("PIP_USER", "1").env("PIP_REQUIRE_VIRTUALENV", "1"),
        );
        return support::assert_mentions(report.unwrap(), "1 passed");
    }
    let failure = cuda_launch_fetch::pip_install(folder.path(), &["--no-index", "made-up-package"]);
    support::assert_mentions(failure.unwrap_err(), "No matching distribution");
}

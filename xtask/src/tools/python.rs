//! What comes through pip, and through py-rattler from conda-forge.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use super::cache::{cache_dir, cached, output_of, run};
use super::require;
use crate::files::OrPanic;
use crate::process::bound_command;

/// The interpreter itself, not a version manager's shim.
pub fn python() -> PathBuf {
    static PATH: OnceLock<String> = OnceLock::new();
    PATH.get_or_init(|| ask_python("sys.executable")).into()
}

fn ask_python(expression: &str) -> String {
    let script = format!("import sys; print({expression})");
    output_of("run python3", bound_command(require("python3", "python3")).args(["-c", &script]))
}

fn pip_command() -> Command {
    let mut command = bound_command(python());
    command
        .args(["-m", "pip"])
        .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
        .env("PIP_ROOT_USER_ACTION", "ignore");
    command
}

fn install(specs: &str, options: &[&str]) -> PathBuf {
    // Compiled wheels suit one version of Python.
    static TAG: OnceLock<String> = OnceLock::new();
    let tag = TAG.get_or_init(|| ask_python("sys.implementation.cache_tag"));
    cached(&format!("{specs} for {tag}"), |target, _| {
        output_of(
            "find pip, which the lab cannot fetch: install python3-pip",
            pip_command().arg("--version"),
        );
        let mut command = pip_command();
        command.args(["install", "--target"]).arg(target).args(options).args(specs.split_whitespace());
        run(&format!("install {specs} with pip"), &mut command);
    })
}

/// Installs space-separated requirements with their dependencies, and returns the folder for `PYTHONPATH`.
pub fn pip(specs: &str) -> PathBuf {
    install(specs, &[])
}

pub(super) fn wheel(specs: &str) -> PathBuf {
    install(specs, &["--no-deps", "--only-binary=:all:"])
}

/// Installs a conda-forge package, and returns the prefix whose `bin` holds its programs.
pub fn conda(spec: &str) -> PathBuf {
    cached(&format!("conda {spec}"), |staging, entry| {
        let mut command = bound_command(python());
        command.env("PYTHONPATH", wheel("py-rattler==0.30.0")).args(["-c", include_str!("conda.py"), spec]);
        command.arg(staging).arg(entry).arg(cache_dir().join("rattler"));
        run(&format!("install {spec} from conda-forge"), &mut command);
    })
}

/// The jars of Spark 2.4, which hold a whole HDFS.
pub(super) fn spark_jars() -> PathBuf {
    let entry = cached("pyspark 2.4.8", |staging, _| {
        // pip runs the package's setup script even to download it, and the script imports these.
        let build_tools = wheel("wheel==0.45.1 setuptools==75.8.0 pypandoc==1.7.2");
        let mut download = pip_command();
        download.env("PYTHONPATH", build_tools).current_dir(staging);
        run(
            "download pyspark",
            download.args(["download", "--no-deps", "--no-build-isolation", "pyspark==2.4.8"]),
        );
        let archive = staging.join("pyspark-2.4.8.tar.gz");
        let mut unpack = bound_command(require("tar", "tar"));
        unpack.current_dir(staging).arg("-xzf").arg(&archive);
        run("unpack pyspark", unpack.args(["--strip-components=2", "pyspark-2.4.8/deps/jars"]));
        fs::remove_file(archive).or_panic("remove the unpacked archive");
    });
    entry.join("jars")
}

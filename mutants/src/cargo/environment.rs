//! The environment that `cargo test` gives a test binary.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cargo_config2::{Config, ResolveOptions};
use cargo_metadata::{BuildScript, CrateType, Package};
use itertools::Itertools;

use super::CargoOptions;
use super::workspace::{cargo_program, folder};
use super::{Unit, is_local};
use crate::error::{Context, Error, Result};
use crate::exec::{Runner, Tool};
use crate::paths::{entries, file_name};

const LIBRARY_PATH: &str = if cfg!(target_os = "macos") {
    "DYLD_FALLBACK_LIBRARY_PATH"
} else {
    "LD_LIBRARY_PATH"
};

/// What cargo's configuration and the toolchain add to every test's run.
pub(super) struct Settings {
    /// The `[env]` table, without the variables that the user's environment overrides.
    env: Vec<(OsString, OsString)>,
    /// `target.….runner`: a program and its arguments, or nothing.
    pub runner: Vec<OsString>,
    pub workspace_wrapper: Option<PathBuf>,
    pub sysroot: PathBuf,
    standard_libraries: PathBuf,
    prefers_dynamic: bool,
}

impl Settings {
    pub fn load(runner: &Runner, dir: &Path, options: &CargoOptions) -> Result<Self> {
        let reading = || "read cargo's configuration";
        let config = Config::load_with_cwd(dir).could_not(reading)?;
        let targets = config.build_target_for_cli(&options.target);
        let Ok(target) = targets.could_not(reading)?.into_iter().at_most_one() else {
            let error = Error::usage("cargo is configured to build for several targets");
            return Err(error.help("choose one with --target"));
        };

        // Cargo knows this name for the host, and rustc does not.
        let target = target.filter(|target| target != "host-tuple");

        let rustc = config.build.rustc.clone().unwrap_or_else(|| "rustc".into());
        let tool = Tool::new(rustc, dir).args(["--print=sysroot", "--print=target-libdir"]);
        let output =
            runner.capture(&tool.args(target.iter().map(|target| format!("--target={target}"))))?;
        let lines = output.stdout.lines().map(PathBuf::from);
        let Some((sysroot, standard_libraries)) = lines.collect_tuple() else {
            let error = Error::could_not_judge("rustc did not print the path of its libraries");
            return Err(error.evidence(&output.stderr));
        };

        // The libraries are in SYSROOT/lib/rustlib/TRIPLE/lib, which saves asking for the host's triple.
        let triple = standard_libraries
            .parent()
            .map(file_name)
            .unwrap_or_default();
        let config =
            Config::load_with_options(dir, ResolveOptions::default().host_triple(&*triple))
                .could_not(reading)?;
        let target = target.as_deref().unwrap_or(&triple);
        let test_runner = config.runner(target).could_not(reading)?;
        let flags = config.rustflags(target).could_not(reading)?;
        let applies = |name: &str, force: bool| force || std::env::var_os(name).is_none();
        Ok(Self {
            env: config
                .env
                .iter()
                .filter(|(name, value)| applies(name, value.force))
                .map(|(name, value)| (name.into(), value.value.clone()))
                .collect(),
            runner: test_runner
                .into_iter()
                .flat_map(|runner| [runner.path.into()].into_iter().chain(runner.args))
                .collect(),
            workspace_wrapper: config.build.rustc_workspace_wrapper.clone(),
            prefers_dynamic: flags
                .iter()
                .flat_map(|flags| &flags.flags)
                .any(|flag| flag.replace('_', "-").contains("prefer-dynamic")),
            sysroot,
            standard_libraries,
        })
    }

    /// The variables for `executable`, a test binary of `package`. `programs` are the package's
    /// built binaries by name, and `scripts` the results of all build scripts.
    pub fn for_test(
        &self,
        package: &Package,
        executable: &Path,
        programs: &[(&str, &Path)],
        units: &[Unit],
        scripts: &[BuildScript],
    ) -> Vec<(OsString, OsString)> {
        let mut env = self.env.clone();
        let mut set = |name: &str, value: OsString| env.push((name.into(), value));
        for (name, value) in package_variables(package) {
            set(name, value.into());
        }
        let toolchain_cargo = Some(self.sysroot.join("bin/cargo"))
            .filter(|path| path.is_file() && std::env::var_os("CARGO").is_none());
        let cargo = toolchain_cargo.map_or_else(cargo_program, Into::into);
        set("CARGO", cargo);
        for (name, path) in programs {
            set(&format!("CARGO_BIN_EXE_{name}"), path.into());
        }
        for script in scripts.iter().filter(|it| it.package_id == package.id) {
            set("OUT_DIR", script.out_dir.clone().into());
            for (name, value) in &script.env {
                set(name, value.into());
            }
        }
        if self.may_load_libraries(executable, units, scripts)
            && let Ok(path) = std::env::join_paths(self.library_folders(executable, scripts))
        {
            set(LIBRARY_PATH, path);
        }
        env
    }

    /// Whether the library path could matter. Searching it takes an eighth of a small test's run.
    fn may_load_libraries(
        &self,
        executable: &Path,
        units: &[Unit],
        scripts: &[BuildScript],
    ) -> bool {
        let is_dynamic = |unit: &Unit| {
            let target = &unit.target;
            let mut crate_types = target.crate_types.iter();
            crate_types.any(|kind| matches!(kind, CrateType::DyLib | CrateType::CDyLib))
                || (is_local(unit) && target.is_custom_build())
                || (target.is_proc_macro() && unit.profile.test)
        };
        // A downloaded package's build script may have copied one here.
        let mut products = executable.ancestors().nth(2).into_iter().flat_map(entries);
        let links = |it: &BuildScript| !it.linked_paths.is_empty() || !it.linked_libs.is_empty();
        self.prefers_dynamic
            || units.iter().any(is_dynamic)
            || scripts.iter().any(links)
            || products.any(|file| file_name(&file).contains(std::env::consts::DLL_SUFFIX))
    }

    fn library_folders(&self, executable: &Path, scripts: &[BuildScript]) -> Vec<PathBuf> {
        let own = executable.ancestors().skip(1).take(2).collect::<Vec<_>>();
        let linked = scripts.iter().flat_map(|script| &script.linked_paths);
        let linked = linked.map(|path| match path.as_str().split_once('=') {
            Some((_kind, path)) => Path::new(path),
            None => path.as_std_path(),
        });
        // Like cargo, leave out folders outside the build.
        let linked =
            linked.filter(|path| own.last().is_some_and(|profile| path.starts_with(profile)));
        let folders = linked.chain(own.iter().rev().copied());
        let mut folders = folders.map(PathBuf::from).collect_vec();
        folders.push(self.standard_libraries.clone());
        match std::env::var_os(LIBRARY_PATH) {
            Some(inherited) => folders.extend(
                std::env::split_paths(&inherited).filter(|path| !path.as_os_str().is_empty()),
            ),
            // Setting the variable turns off these defaults.
            None if cfg!(target_os = "macos") => {
                folders.extend(["/usr/local/lib".into(), "/usr/lib".into()])
            }
            None => {}
        }
        folders
    }
}

fn package_variables(package: &Package) -> [(&'static str, String); 16] {
    fn or_empty(value: &Option<impl ToString>) -> String {
        value.as_ref().map(ToString::to_string).unwrap_or_default()
    }
    let version = &package.version;
    [
        ("CARGO_MANIFEST_DIR", folder(package).display().to_string()),
        ("CARGO_MANIFEST_PATH", package.manifest_path.to_string()),
        ("CARGO_PKG_NAME", package.name.to_string()),
        ("CARGO_PKG_VERSION", version.to_string()),
        ("CARGO_PKG_VERSION_MAJOR", version.major.to_string()),
        ("CARGO_PKG_VERSION_MINOR", version.minor.to_string()),
        ("CARGO_PKG_VERSION_PATCH", version.patch.to_string()),
        ("CARGO_PKG_VERSION_PRE", version.pre.to_string()),
        ("CARGO_PKG_AUTHORS", package.authors.join(":")),
        ("CARGO_PKG_DESCRIPTION", or_empty(&package.description)),
        ("CARGO_PKG_HOMEPAGE", or_empty(&package.homepage)),
        ("CARGO_PKG_REPOSITORY", or_empty(&package.repository)),
        ("CARGO_PKG_LICENSE", or_empty(&package.license)),
        ("CARGO_PKG_LICENSE_FILE", or_empty(&package.license_file)),
        ("CARGO_PKG_README", or_empty(&package.readme)),
        ("CARGO_PKG_RUST_VERSION", or_empty(&package.rust_version)),
    ]
}

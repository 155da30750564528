//! A small Debian system, unpacked from the packages that this machine's apt can fetch.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::task::{self, Result};

/// What `init.sh` and the tests run.
const PACKAGES: &str =
    "base-files busybox coreutils dash grep nodejs procps python3 sed util-linux";

pub struct System {
    pub root: PathBuf,
    pub kernel: PathBuf,
}

/// Unpacks it below `folder`, the first time. This needs no privilege, and installs nothing here.
pub fn unpack(arch: &str, folder: &Path) -> Result<System> {
    let (root, done) = (folder.join("root"), folder.join("unpacked"));
    if fs::read_to_string(&done).ok().as_deref() != Some(PACKAGES) {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        let state = folder.join("apt");
        for package in download(arch, &state)? {
            task::output(Command::new("dpkg-deb").arg("-x").arg(package).arg(&root))?;
        }
        fs::remove_dir_all(state)?;
        fs::write(done, PACKAGES)?;
    }
    let is_kernel = |path: &PathBuf| path.to_string_lossy().contains("/boot/vmlinuz-");
    let kernel = files_in(&root.join("boot"))?.into_iter().find(is_kernel);
    let kernel = kernel.ok_or("Debian's packages hold no kernel")?;
    Ok(System { root, kernel })
}

fn download(arch: &str, state: &Path) -> Result<Vec<PathBuf>> {
    let archives = state.join("archives");
    fs::create_dir_all(archives.join("partial"))?;
    fs::create_dir_all(state.join("lists/partial"))?;
    fs::write(state.join("status"), "")?;
    // This machine's hooks would act on its own folders.
    let settings = state.join("settings");
    let folder = state.display();
    fs::write(
        &settings,
        format!(
            "Dir::State \"{folder}\"; Dir::State::status \"{folder}/status\";
             Dir::Cache \"{folder}\"; Acquire::Languages \"none\";
             APT::Architecture \"{arch}\"; APT::Architectures \"{arch}\";\n\
             #clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
        ),
    )?;
    let apt = |program: &str, words: &str| {
        let mut apt = Command::new(program);
        apt.current_dir(&archives).arg("-c").arg(&settings);
        task::output(apt.args(words.split(' ')))
    };
    println!("fetching Debian's packages for {arch}");
    apt("apt-get", "update")?;
    let install = "install --yes --download-only --no-install-recommends";
    apt("apt-get", &format!("{install} {PACKAGES}"))?;
    // The kernel's own dependencies only make an initramfs.
    let needs = apt("apt-cache", &format!("depends linux-image-cloud-{arch}"))?;
    let mut kernels = needs.split_whitespace().skip(1);
    let kernel = kernels.find(|word| word.starts_with("linux-image-"));
    let kernel = kernel.ok_or("apt has no Debian kernel: run this on Debian")?;
    apt("apt-get", &format!("download {kernel}"))?;
    let mut files = files_in(&archives)?;
    files.retain(|file| file.extension().is_some_and(|end| end == "deb"));
    Ok(files)
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut files = files.collect::<Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}

//! Runs the libraries' tests on Debian's kernel, in a machine that QEMU emulates.

mod debian;
mod results;

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::{Args, ValueEnum};

use self::results::Results;
use super::toolchains;
use crate::task::{self, Result};

#[derive(Args)]
pub struct Options {
    /// The machines to emulate, one after the other
    #[arg(long, value_delimiter = ',', default_value = "x86-64,aarch64")]
    arch: Vec<Arch>,
    /// Each instruction takes 2^N ns of the machine's time. Lower it if a test runs out of time
    #[arg(long, value_name = "N", default_value_t = 1)]
    shift: u8,
    /// Leave out the tests whose SUITE/NAME contains this
    #[arg(long, value_name = "TEXT")]
    skip: Vec<String>,
    /// Run only the tests whose SUITE/NAME contains one of these, such as `process/intercept`
    filters: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Arch {
    X86_64,
    Aarch64,
}

/// What each tool calls an architecture.
struct Machine {
    /// For Rust, gcc and QEMU.
    name: &'static str,
    debian: &'static str,
    console: &'static str,
    cpus: u8,
    qemu: [&'static str; 4],
}

impl Arch {
    fn machine(self) -> Machine {
        match self {
            Self::X86_64 => Machine {
                name: "x86_64",
                debian: "amd64",
                console: "ttyS0",
                // While QEMU 7.2 counts instructions, a second one never starts.
                cpus: 1,
                qemu: ["-machine", "pc", "-cpu", "Nehalem"],
            },
            // Later models authenticate pointers, which is very slow to emulate.
            Self::Aarch64 => Machine {
                name: "aarch64",
                debian: "arm64",
                console: "ttyAMA0",
                cpus: 2,
                qemu: ["-machine", "virt", "-cpu", "cortex-a72"],
            },
        }
    }
}

pub fn run(options: &Options) -> Result {
    let mut failed = Vec::new();
    for machine in options.arch.iter().map(|arch| arch.machine()) {
        let folder = toolchains::folder().join("vm").join(machine.name);
        let suites = build(&machine)?;
        let system = debian::unpack(machine.debian, &folder)?;
        add_tests(&system.root, &suites, options)?;
        let results = boot(&machine, &system, &folder.join("disk"), options)?;
        let list = folder.join("results.txt");
        fs::write(&list, results.list())?;
        println!("{}{} lists each test", results.summary(), list.display());
        failed.extend((!results.is_success()).then_some(machine.name));
    }
    match failed.is_empty() {
        true => Ok(()),
        false => Err(format!("not every test passed on {}", failed.join(" and ")).into()),
    }
}

/// A test binary.
struct Suite {
    name: String,
    binary: PathBuf,
    package: PathBuf,
}

fn build(machine: &Machine) -> Result<Vec<Suite>> {
    let target = format!("{}-unknown-linux-gnu", machine.name);
    let mut cargo = toolchains::cargo_for(&target)?;
    cargo.args([
        "test",
        "--no-run",
        "--locked",
        // The unit tests mostly compute, which is slow here and depends on no kernel.
        "--test=*",
        "--package=misfire",
        "--package=misfire-process",
        "--package=misfire-fixtures",
        "--features=misfire/proptest",
        "--message-format=json-render-diagnostics",
    ]);
    if machine.name != std::env::consts::ARCH {
        let linker = format!("target.{target}.linker='{}-linux-gnu-gcc'", machine.name);
        cargo.args(["--target", &target, "--config", &linker, "--target-dir"]);
        cargo.arg(toolchains::folder().join("vm/build"));
    }
    let messages = task::output(cargo.current_dir(task::root()).stderr(Stdio::inherit()))?;
    let suite = |message: serde_json::Value| {
        (message["profile"]["test"] == true).then_some(Suite {
            name: message["target"]["name"].as_str()?.into(),
            binary: message["executable"].as_str()?.into(),
            package: Path::new(message["manifest_path"].as_str()?)
                .parent()?
                .into(),
        })
    };
    let messages = messages.lines().flat_map(serde_json::from_str);
    let mut suites = Vec::from_iter(messages.filter_map(suite));
    suites.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(suites)
}

/// Copies the tests to the paths that they have here, since those are compiled into them.
fn add_tests(root: &Path, suites: &[Suite], options: &Options) -> Result {
    let checkout = root.join(task::root().strip_prefix("/")?);
    if checkout.exists() {
        fs::remove_dir_all(&checkout)?;
    }
    let mut copy = Command::new("cp");
    copy.args(["--recursive", "--parents", "--target-directory"]);
    copy.arg(root).arg(task::root().join("harness/tests"));
    task::output(copy.args(suites.iter().map(|suite| &suite.binary)))?;

    let mut list = String::new();
    for suite in suites {
        let (binary, package) = (suite.binary.display(), suite.package.display());
        list += &format!("{}\n{binary}\n{package}\n", suite.name);
    }
    let lines = |texts: &[String]| String::from_iter(texts.iter().map(|text| format!("{text}\n")));
    let filters = match options.filters.is_empty() {
        true => "/\n".into(),
        false => lines(&options.filters),
    };
    fs::create_dir_all(root.join("misfire"))?;
    for (name, text) in [
        ("init", include_str!("init.sh")),
        ("checkout", &task::root().to_string_lossy()),
        ("suites", &list),
        ("filters", &filters),
        ("skips", &lines(&options.skip)),
    ] {
        let path = root.join("misfire").join(name);
        fs::write(&path, text)?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
    }
    Ok(())
}

fn boot(
    machine: &Machine,
    system: &debian::System,
    disk: &Path,
    options: &Options,
) -> Result<Results> {
    fs::File::create(disk)?.set_len(4 << 30)?;
    let mut format = Command::new("/sbin/mke2fs");
    format.args(["-t", "ext4", "-O", "^has_journal", "-d"]);
    task::output(format.arg(&system.root).arg(disk))?;

    let program = format!("qemu-system-{}", machine.name);
    let mut qemu = Command::new(&program);
    qemu.args(machine.qemu);
    qemu.args(["-nodefaults", "-nic", "none", "-display", "none"]);
    qemu.args(["-serial", "stdio", "-no-reboot", "-m", "3G"]);
    qemu.args(["-smp", &machine.cpus.to_string()]);
    // The machine's clock counts instructions, so a busy host makes no test run out of time.
    qemu.args(["-icount", &format!("shift={},sleep=off", options.shift)]);
    // The kernel has this driver built in, so it needs no initramfs.
    qemu.args(["-device", "nvme,drive=disk,serial=misfire", "-drive"]);
    let file = disk.to_string_lossy().replace(',', ",,");
    qemu.arg(format!(
        "id=disk,if=none,format=raw,cache=unsafe,file={file}"
    ));
    qemu.arg("-kernel").arg(&system.kernel).arg("-append");
    qemu.arg(format!(
        "console={} loglevel=1 panic=-1 mitigations=off cryptomgr.notests \
         root=/dev/nvme0n1 rootwait rw init=/misfire/init",
        machine.console
    ));
    let mut child = (qemu.stdin(Stdio::null()).stdout(Stdio::piped()).spawn())
        .map_err(|error| format!("cannot run {program}: {error}"))?;
    let mut results = Results::new(machine.cpus);
    let console = BufReader::new(child.stdout.take().expect("it is piped"));
    for line in console.split(b'\n').map_while(std::io::Result::ok) {
        print!(
            "{}",
            results.read(String::from_utf8_lossy(&line).trim_end())
        );
    }
    child.wait()?;
    fs::remove_file(disk)?;
    Ok(results)
}

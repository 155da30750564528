//! Published libraries that start child processes, each installed from its registry with a small
//! program from `xtask/clients/` that uses it.

use std::ffi::OsString;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::task::{self, Result};

/// The last versions with which `mcp` 1.6 and 1.9 still import.
const OLD_MCP_NEEDS: [&str; 5] = [
    "pydantic==2.11.7",
    "pydantic-settings==2.9.1",
    "anyio==4.9.0",
    "starlette==0.46.2",
    "sse-starlette==2.3.6",
];

/// A library, at a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    PythonMcp(&'static str),
    NodeMcp(&'static str),
    TokioOutput(&'static str),
    /// These two come with the machine's own Python and Node.
    SubprocessRun,
    ExecFile,
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PythonMcp(version) => write!(f, "PyPI mcp {version}"),
            Self::NodeMcp(version) => write!(f, "npm @modelcontextprotocol/sdk {version}"),
            Self::TokioOutput(version) => write!(f, "tokio {version} Command::output"),
            Self::SubprocessRun => f.write_str("CPython subprocess.run"),
            Self::ExecFile => f.write_str("Node child_process.execFile"),
        }
    }
}

impl Client {
    pub fn file_name(self) -> String {
        let name = self.to_string();
        name.replace(|c: char| !c.is_alphanumeric() && c != '.', "-")
    }

    /// Installs it under `target/clients/`, once, and returns the command that uses it. The child's
    /// path goes after that command.
    pub fn install(self) -> Result<Vec<OsString>> {
        let home = task::root().join("target/clients").join(self.file_name());
        fs::create_dir_all(&home)?;
        match self {
            Self::SubprocessRun => Ok(vec!["python3".into(), source("subprocess_run.py").into()]),
            Self::ExecFile => Ok(vec!["node".into(), source("exec_file.mjs").into()]),
            Self::PythonMcp(version) => {
                let python = home.join("bin/python");
                once(self, &home, || {
                    task::execute(Command::new("python3").args(["-m", "venv"]).arg(&home))?;
                    let is_old = ["1.6.", "1.9."].iter().any(|old| version.starts_with(old));
                    let mut pip = Command::new(&python);
                    pip.args([
                        "-m",
                        "pip",
                        "install",
                        "--quiet",
                        "--disable-pip-version-check",
                    ]);
                    pip.arg(format!("mcp=={version}"));
                    task::execute(pip.args(OLD_MCP_NEEDS.iter().filter(|_| is_old)))
                })?;
                Ok(vec![python.into(), source("mcp_client.py").into()])
            }
            Self::NodeMcp(version) => {
                once(self, &home, || {
                    fs::write(home.join("package.json"), "{\"private\": true}\n")?;
                    let mut npm = Command::new("npm");
                    npm.args([
                        "install",
                        "--silent",
                        "--ignore-scripts",
                        "--no-audit",
                        "--save-exact",
                    ]);
                    task::execute(
                        npm.arg(format!("@modelcontextprotocol/sdk@{version}"))
                            .current_dir(&home),
                    )
                })?;
                // Node looks for packages beside the script.
                let script = home.join("mcp_client.mjs");
                fs::copy(source("mcp_client.mjs"), &script)?;
                Ok(vec!["node".into(), script.into()])
            }
            Self::TokioOutput(version) => {
                let manifest = format!(
                    "[workspace]\n[package]\nname = \"client\"\nedition = \"2024\"\n\
                     [[bin]]\nname = \"client\"\npath = {:?}\n[dependencies]\n\
                     tokio = {{ version = \"={version}\", features = [\"macros\", \"process\", \"rt\"] }}\n",
                    source("tokio_output.rs"),
                );
                fs::write(home.join("Cargo.toml"), manifest)?;
                let build = ["build", "--quiet", "--target-dir", "target"];
                task::execute(task::cargo().args(build).current_dir(&home))?;
                Ok(vec![home.join("target/debug/client").into()])
            }
        }
    }
}

pub fn source(name: &str) -> PathBuf {
    task::root().join("xtask/clients").join(name)
}

fn once(client: Client, home: &Path, install: impl FnOnce() -> Result) -> Result {
    let stamp = home.join("installed");
    if !stamp.exists() {
        eprintln!("installing {client}");
        install()?;
        fs::write(stamp, "")?;
    }
    Ok(())
}

//! Runs the program that the argument names with tokio's `Command::output`.

use std::process::ExitCode;

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<ExitCode> {
    let program = std::env::args_os().nth(1).expect("a program to run");
    let mut command = tokio::process::Command::new(program);
    let output = command.stdin(std::process::Stdio::null()).output().await?;
    if output.status.success() {
        return Ok(ExitCode::SUCCESS);
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    eprintln!("{}: {stderr}", output.status);
    Ok(ExitCode::FAILURE)
}

//! The server of case 4.

use std::process::ExitCode;

use misfire_tests::session::{Mode, serve};

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<ExitCode> {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let (mode, provider) = match &args[..] {
        [mode, provider] if mode == "reject" => (Mode::Reject, provider),
        [mode, provider] if mode == "drain" => (Mode::Drain, provider),
        _ => {
            eprintln!("usage: session-server reject|drain PROVIDER");
            return Ok(ExitCode::from(2));
        }
    };
    serve(provider.into(), mode).await?;
    Ok(ExitCode::SUCCESS)
}

//! The host of case 5, and its worker.

use std::path::Path;
use std::process::ExitCode;

use misfire_tests::indexer::{Supervisor, WORKER_FLAG, work};
use tokio::process::Command;

fn main() -> std::io::Result<ExitCode> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [flag, job] if flag == WORKER_FLAG => work(job).map(|()| ExitCode::SUCCESS),
        [root] => host(Path::new(root)),
        _ => {
            eprintln!("usage: indexer FOLDER");
            Ok(ExitCode::from(2))
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn host(root: &Path) -> std::io::Result<ExitCode> {
    let program = std::env::current_exe()?;
    let index = Supervisor::new(|| Command::new(&program))
        .index(root)
        .await?;
    println!("{index}");
    Ok(u8::from(index.is_partial).into())
}

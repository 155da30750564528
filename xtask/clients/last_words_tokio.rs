//! Usage: `bug|fix CHILD`. Exits with 7 if it lost the child's stderr.

use std::process::{ExitCode, Stdio};
use std::{env, io};

use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::runtime::Builder;
use tokio::sync::mpsc;

fn main() -> io::Result<ExitCode> {
    let args: Vec<_> = env::args().collect();
    let mut runtime = Builder::new_multi_thread();
    let runtime = runtime.worker_threads(2).enable_all().build()?;
    runtime.block_on(async {
        let mut child = Command::new(&args[2]).stderr(Stdio::piped()).spawn()?;
        let mut stderr = child.stderr.take().expect("stderr is piped");
        let (words_tx, mut words) = mpsc::unbounded_channel();
        let reader = tokio::spawn(async move {
            let mut chunk = [0; 256];
            while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
                let _ = words_tx.send(chunk[..count].to_vec());
            }
        });
        child.wait().await?;
        if args[1] == "fix" {
            reader.await?;
        }
        Ok(ExitCode::from(words.try_recv().map_or(7, |_| 0)))
    })
}

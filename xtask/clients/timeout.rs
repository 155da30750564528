//! Usage: std|tokio|smol MILLISECONDS CHILD. Exits with 7 if the child timed out, and prints the
//! seconds that passed.

use std::io::Read;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

fn main() -> ExitCode {
    let [_, runtime, millis, child] = &Vec::from_iter(std::env::args())[..] else {
        return ExitCode::from(2);
    };
    let limit = Duration::from_millis(millis.parse().unwrap());
    let started = Instant::now();
    let has_ended = match runtime.as_str() {
        "std" => with_threads(limit, child),
        "tokio" => with_tokio(limit, child),
        _ => smol::block_on(with_smol(limit, child)),
    };
    println!("{}", started.elapsed().as_secs());
    ExitCode::from(if has_ended { 0 } else { 7 })
}

fn with_threads(limit: Duration, child: &str) -> bool {
    let mut child = Command::new(child).stdout(Stdio::piped()).spawn().unwrap();
    let (mut output, (sender, ended)) = (child.stdout.take().unwrap(), std::sync::mpsc::channel());
    std::thread::spawn(move || sender.send(output.read_to_end(&mut Vec::new())));
    let has_ended = ended.recv_timeout(limit).is_ok();
    child.kill().and_then(|()| child.wait()).unwrap();
    has_ended
}

#[tokio::main(worker_threads = 4)]
async fn with_tokio(limit: Duration, child: &str) -> bool {
    let mut child = tokio::process::Command::new(child).spawn().unwrap();
    let watch = async move {
        let has_ended = tokio::time::timeout(limit, child.wait()).await.is_ok();
        let _ = child.kill().await;
        has_ended
    };
    tokio::spawn(watch).await.unwrap()
}

async fn with_smol(limit: Duration, child: &str) -> bool {
    let mut child = smol::process::Command::new(child).spawn().unwrap();
    let timer = async {
        smol::Timer::after(limit).await;
        false
    };
    let has_ended = smol::future::or(timer, async { child.status().await.is_ok() }).await;
    let _ = child.kill();
    child.status().await.unwrap();
    has_ended
}

//! The fix of case 1 with the gaps that its first tests had, for `misfire prove` to find.
//!
//! Every test here passes. One spec cannot fail, and no spec covers the guard `cap-the-wait`.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use misfire_points::{guard, point_async};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

/// Runs `program` to its end, and gives its stderr.
pub async fn last_words(program: &Path) -> io::Result<String> {
    let mut child = Command::new(program).stderr(Stdio::piped()).spawn()?;
    let mut stderr = child.stderr.take().expect("stderr is piped");
    let mut words = Vec::new();
    {
        let mut drain = std::pin::pin!(async {
            point_async!("drain").await;
            while stderr.read_buf(&mut words).await? > 0 {}
            io::Result::Ok(())
        });
        let is_drained = tokio::select! {
            biased;
            drained = &mut drain => drained.map(|()| true)?,
            exited = async { point_async!("reap").await; child.wait().await } => exited.map(|_| false)?,
        };
        if guard!("wait-for-drain") && !is_drained {
            if guard!("cap-the-wait") {
                let _ = tokio::time::timeout(Duration::from_millis(250), drain).await;
            } else {
                drain.await?;
            }
        }
    }
    child.wait().await?;
    Ok(String::from_utf8_lossy(&words).into_owned())
}

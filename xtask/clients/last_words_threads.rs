//! Usage: `bug|fix CHILD`. Exits with 7 if it lost the child's stderr.

use std::io::{self, Read};
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::{env, thread};

fn main() -> io::Result<ExitCode> {
    let args: Vec<_> = env::args().collect();
    let mut child = Command::new(&args[2]).stderr(Stdio::piped()).spawn()?;
    let mut stderr = child.stderr.take().expect("stderr is piped");
    let (words_tx, words) = mpsc::channel();
    let reader = thread::spawn(move || {
        let mut chunk = [0; 256];
        while let Ok(count @ 1..) = stderr.read(&mut chunk) {
            let _ = words_tx.send(chunk[..count].to_vec());
        }
    });
    child.wait()?;
    if args[1] == "fix" {
        reader.join().expect("the reader panicked");
    }
    Ok(ExitCode::from(words.try_recv().map_or(7, |_| 0)))
}

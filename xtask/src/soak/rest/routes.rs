//! Ways to pass a token between threads and processes.

use std::io;
use std::pin::Pin;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::UnboundedReceiver;

type Relay = Pin<Box<dyn Future<Output = io::Result<()>> + Send>>;

pub struct Route {
    pub name: &'static str,
    /// Its part of the tries. Slow routes get less.
    pub share: u64,
    pub relay: fn(Tokens) -> Relay,
}

macro_rules! routes {
    ($($relay:ident $share:literal,)*) => {
        &[$(Route { name: stringify!($relay), share: $share, relay: |tokens| Box::pin($relay(tokens)) }),*]
    };
}

pub const ROUTES: &[Route] = routes![
    tasks 120,
    blocking_threads 120,
    child 140,
    grandchildren 100,
    exits 25,
    orphans 15,
    signals 140,
    kills 25,
    stops 40,
    tcp 120,
    tcp_connects 25,
    tcp_held_back 10,
    udp 80,
    terminal 80,
];

/// In a traced route, the end of a held `stat` of this path is the next token.
pub const TOKEN_PATH: &str = "/misfire-soak-token";

pub enum Tokens {
    Sent {
        incoming: UnboundedReceiver<u64>,
        current: u64,
        arrived: &'static AtomicU64,
    },
    Released,
}

impl Tokens {
    pub fn new(incoming: UnboundedReceiver<u64>, arrived: &'static AtomicU64) -> Self {
        Self::Sent {
            incoming,
            current: 0,
            arrived,
        }
    }

    /// Notes that the last token has arrived, and waits for the next.
    async fn next(&mut self) -> bool {
        let Self::Sent {
            incoming,
            current,
            arrived,
        } = self
        else {
            return std::fs::metadata(TOKEN_PATH).is_err();
        };
        arrived.store(*current, Ordering::SeqCst);
        incoming
            .recv()
            .await
            .map(|token| *current = token)
            .is_some()
    }
}

fn sh(script: &str) -> io::Result<Child> {
    Command::new("sh")
        .args(["-c", script])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
}

fn pipes(child: &mut Child) -> impl AsyncRead + AsyncWrite + Unpin + use<> {
    tokio::io::join(
        child.stdout.take().expect("it is piped"),
        child.stdin.take().expect("it is piped"),
    )
}

async fn round_trip(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<()> {
    stream.write_u8(b'\n').await?;
    stream.read_u8().await.map(drop)
}

async fn round_trips(
    mut tokens: Tokens,
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<()> {
    while tokens.next().await {
        round_trip(&mut stream).await?;
    }
    Ok(())
}

async fn tasks(mut tokens: Tokens) -> io::Result<()> {
    while tokens.next().await {
        let tasks: Vec<_> = (0..8)
            .map(|_| tokio::spawn(tokio::task::yield_now()))
            .collect();
        for task in tasks {
            task.await?;
        }
    }
    Ok(())
}

async fn blocking_threads(mut tokens: Tokens) -> io::Result<()> {
    while tokens.next().await {
        tokio::task::spawn_blocking(|| std::thread::spawn(|| ()).join().is_ok()).await?;
    }
    Ok(())
}

async fn child(tokens: Tokens) -> io::Result<()> {
    round_trips(tokens, pipes(&mut sh("exec cat")?)).await
}

async fn grandchildren(tokens: Tokens) -> io::Result<()> {
    round_trips(tokens, pipes(&mut sh("cat | (cat | cat)")?)).await
}

async fn exits(mut tokens: Tokens) -> io::Result<()> {
    while tokens.next().await {
        sh("(exit); exit")?.wait().await?;
    }
    Ok(())
}

async fn orphans(mut tokens: Tokens) -> io::Result<()> {
    while tokens.next().await {
        sh("( (echo) & ) &")?.wait_with_output().await?;
    }
    Ok(())
}

async fn signals(mut tokens: Tokens) -> io::Result<()> {
    let mut signals = signal(SignalKind::user_defined1())?;
    let mut sender = pipes(&mut sh("while read line; do kill -USR1 $PPID; done")?);
    while tokens.next().await {
        sender.write_u8(b'\n').await?;
        signals.recv().await;
    }
    Ok(())
}

async fn kills(mut tokens: Tokens) -> io::Result<()> {
    while tokens.next().await {
        let mut child = sh("read line; echo; read line")?;
        let mut stream = pipes(&mut child);
        round_trip(&mut stream).await?;
        child.kill().await?;
    }
    Ok(())
}

/// A server that answers each `request` bytes with one, one connection at a time.
fn serve(request: usize) -> io::Result<std::net::SocketAddr> {
    use std::io::{Read, Write};

    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            while stream.read_exact(&mut vec![0; request]).is_ok() && stream.write_all(b"!").is_ok()
            {
            }
        }
    });
    Ok(address)
}

async fn tcp(tokens: Tokens) -> io::Result<()> {
    round_trips(tokens, TcpStream::connect(serve(1)?).await?).await
}

async fn tcp_connects(mut tokens: Tokens) -> io::Result<()> {
    let address = serve(1)?;
    while tokens.next().await {
        let mut stream = TcpStream::connect(address).await?;
        round_trip(&mut stream).await?;
        stream.shutdown().await?;
        stream.read_to_end(&mut Vec::new()).await?;
    }
    Ok(())
}

/// Nagle's algorithm delays the second byte for 40 ms, during which every thread sleeps.
async fn tcp_held_back(mut tokens: Tokens) -> io::Result<()> {
    let mut stream = TcpStream::connect(serve(2)?).await?;
    while tokens.next().await {
        stream.write_u8(0).await?;
        round_trip(&mut stream).await?;
    }
    Ok(())
}

async fn udp(mut tokens: Tokens) -> io::Result<()> {
    let server = std::net::UdpSocket::bind("127.0.0.1:0")?;
    let client = UdpSocket::bind("127.0.0.1:0").await?;
    client.connect(server.local_addr()?).await?;
    std::thread::spawn(move || {
        while server
            .recv_from(&mut [0])
            .and_then(|(_, from)| server.send_to(b"!", from))
            .is_ok()
        {}
    });
    while tokens.next().await {
        client.send(b"?").await?;
        client.recv(&mut [0]).await?;
    }
    Ok(())
}

/// The kernel carries each write across a terminal in a thread of its own.
async fn terminal(mut tokens: Tokens) -> io::Result<()> {
    let (master, slave) = crate::sys::terminal()?;
    let _cat = Command::new("cat")
        .stdin(slave.try_clone()?)
        .stdout(slave)
        .spawn()?;
    let master = std::sync::Arc::new(master);
    while tokens.next().await {
        let master = master.clone();
        tokio::task::spawn_blocking(move || {
            io::Write::write_all(&mut &*master, b"\n")?;
            // The echo and the answer, each with a carriage return.
            io::Read::read_exact(&mut &*master, &mut [0; 4])
        })
        .await??;
    }
    Ok(())
}

/// A child stops itself, and the token passes it only after SIGCONT.
async fn stops(mut tokens: Tokens) -> io::Result<()> {
    let mut child = sh("while read line; do kill -STOP $$; echo; done")?;
    let pid = Pid::from_raw(child.id().unwrap_or_default().cast_signed());
    let mut pipes = pipes(&mut child);
    while tokens.next().await {
        pipes.write_u8(b'\n').await?;
        waitpid(pid, Some(WaitPidFlag::WUNTRACED))?;
        kill(pid, Signal::SIGCONT)?;
        pipes.read_u8().await?;
    }
    Ok(())
}

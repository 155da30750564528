use misfire::Stage;
use misfire_points::*;
use tokio::io::AsyncReadExt;

#[misfire::test]
fn plain() {}

#[misfire::test(fails_without("wait", saying = "lost"))]
async fn words(stage: Stage) {
    let server = stage.fixture("server", r#"on start: write stderr "bad token\n", exit 1"#);
    stage.last("drain");
    let mut child = tokio::process::Command::new(server.path())
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut e = child.stderr.take().unwrap();
    let drain = tokio::spawn(async move {
        point_async!("drain").await;
        let mut s = String::new();
        e.read_to_string(&mut s).await.unwrap();
        s
    });
    child.wait().await.unwrap();
    if !guard!("wait") {
        drain.abort();
    }
    assert!(drain.await.is_ok(), "lost");
}

#[misfire::test(clock = "virtual")]
async fn clock(stage: Stage) {
    let server = stage.fixture("server", "on start: sleep 3s, mark x, hang");
    let mut child = tokio::process::Command::new(server.path()).spawn().unwrap();
    assert!(
        tokio::time::timeout(std::time::Duration::from_secs(900), child.wait())
            .await
            .is_err()
    );
    child.kill().await.unwrap();
    println!("{}", stage.timeline());
}
#[misfire::test(explore)]
async fn ninety() {
    let t: Vec<_> = (0..3)
        .map(|i| {
            tokio::spawn(async move {
                point_async!("a", i).await;
                point_async!("b", i).await;
            })
        })
        .collect();
    for t in t {
        t.await.unwrap();
    }
}
#[misfire::test(explore)]
fn ninety_threads() {
    let t: Vec<_> = (0..3)
        .map(|i| {
            std::thread::spawn(move || {
                point!("a", i);
                point!("b", i);
            })
        })
        .collect();
    for t in t {
        t.join().unwrap();
    }
}
#[misfire::test]
async fn dead(stage: Stage) {
    let h = stage.hold("drian");
    h.arrived().await;
}

//! Fixtures that listen, under a real parent.

use misfire_macros::needs_rest;

use super::{python, run, sh, timeline};

const VIRTUAL: &[&str] = &["--clock", "virtual"];

#[needs_rest]
#[test]
fn a_parent_that_sleeps_instead_of_polling_loses_to_a_late_listener() {
    let connects = |tries: u32| {
        let script = format!(
            "reserved = socket.socket(); reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)\n\
             reserved.bind(('127.0.0.1', 0)); address = reserved.getsockname()\n\
             server = subprocess.Popen([child, str(address[1])])\n\
             up = any(time.sleep(2) or socket.socket().connect_ex(address) == 0 for _ in range({tries}))\n\
             server.kill(); server.wait(); sys.exit(not up)"
        );
        python("on start: sleep 5s, listen arg 1", VIRTUAL, &script)
    };
    connects(2).exits(1);
    connects(3).exits(0);
}

#[needs_rest]
#[test]
fn the_clock_skips_while_a_parent_waits_on_a_server_that_hangs() {
    let plan = r#"on start: listen 0, write stdout "${/port}\n", hang"#;
    let script = "server = subprocess.Popen([child], stdout=subprocess.PIPE)\n\
                  peer = socket.create_connection(('127.0.0.1', int(server.stdout.readline())), 600)\n\
                  try: peer.recv(1)\n\
                  finally: server.kill(); server.wait()";
    let ran = python(plan, VIRTUAL, script).exits(1).says("timed out");
    assert!(timeline(&ran).contains("hang; clock skips 10m"), "{ran}");
}

#[needs_rest]
#[test]
fn a_split_reply_waits_for_the_peer_to_read_and_then_pauses() {
    let plan = r#"speak jsonrpc; on start: listen 0, write stdout "${/port}\n"
                  on request: reply split { wait idle, close connection, exit 0 }"#;
    let script = "server = subprocess.Popen([child], stdout=subprocess.PIPE)\n\
                  peer = socket.create_connection(('127.0.0.1', int(server.stdout.readline())))\n\
                  peer.sendall(b'{\"id\": 1, \"method\": \"hi\", \"params\": {}}\\n')\n\
                  time.sleep(0.01); assert server.poll() is None\n\
                  assert peer.makefile('rb').read().endswith(b'\\xe2'); server.wait()";
    python(plan, VIRTUAL, script).exits(0);
}

#[needs_rest]
#[test]
fn a_listener_that_outlives_its_parent_is_a_leak() {
    let ran = sh(
        "on start: orphan { on start: listen arg 1 }, exit 0",
        "{} 0",
    )
    .exits(1);
    assert!(timeline(&ran).contains("/orphan#1 listen arg 1"), "{ran}");
    assert_eq!(super::leaks(&ran), "child#1/orphan#1 running");
}

#[test]
fn an_address_that_cannot_be_used_is_inconclusive() {
    for (plan, argument, words) in [
        ("listen arg 1", "192.0.2.1:80", "is not on loopback"),
        ("listen arg 2", "80", "its arguments are"),
        ("listen env NO_SUCH_PORT", "", "it is not set"),
        ("close connection", "", "before any `listen`"),
    ] {
        let ran = run(&format!("on start: {plan}"), &[], &["{}", argument]);
        ran.exits(3).says(words);
    }
    let ran = run("on start: listen 0", &["--wrap", "cat"], &["{}"]);
    ran.exits(3).says("while it wraps a program");
}

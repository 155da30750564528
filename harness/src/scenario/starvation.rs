//! Tells a driver that ran out of time because it hung from one that the machine hardly ran.

use std::time::{Duration, Instant};

use misfire_process::Tree;

const INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Starvation {
    timeout: Duration,
    /// `None` if the timeout is too far off to count.
    next_look: Option<Instant>,
    pub was_seen: bool,
}

impl Starvation {
    pub fn within(timeout: Duration) -> Self {
        Self {
            timeout,
            next_look: Instant::now().checked_add(timeout / 2),
            was_seen: false,
        }
    }

    pub fn check(&mut self, tree: &Tree) {
        if self.next_look.is_none_or(|next| Instant::now() < next) {
            return;
        }
        self.next_look = Some(Instant::now() + INTERVAL);
        let processes = tree.survivors().unwrap_or_default();
        let schedstat = |pid| std::fs::read_to_string(format!("/proc/{pid}/schedstat"));
        let mut times = processes
            .iter()
            .filter_map(|process| schedstat(process.pid).ok());
        self.was_seen |= times.any(|times| is_starved(&times, self.timeout));
    }
}

/// `schedstat` starts with the nanoseconds spent on a CPU, and then those spent waiting for one.
fn is_starved(schedstat: &str, timeout: Duration) -> bool {
    let mut times = schedstat
        .split(' ')
        .map_while(|nanos| nanos.parse().ok().map(Duration::from_nanos));
    // One that had a good share of a CPU and still did not end is spinning.
    times
        .next()
        .zip(times.next())
        .is_some_and(|(ran, waited)| ran < timeout / 4 && waited > timeout / 3)
}

#[test]
fn only_a_long_wait_for_a_cpu_is_starvation() {
    let starved = |ran: u64, waited: u64| {
        let second = 1_000_000_000;
        is_starved(
            &format!("{} {} 9\n", ran * second, waited * second),
            Duration::from_secs(40),
        )
    };
    assert_eq!(
        [starved(1, 30), starved(1, 1), starved(20, 20)],
        [true, false, false]
    );
}

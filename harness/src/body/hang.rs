//! What the body can say about its own hang: a panic that is stuck, and where its code waits.

use std::backtrace::Backtrace;
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Mutex, mpsc};
use std::task::{Context, Waker};
use std::time::Duration;

use misfire_engine::protocol::Inspection;
use misfire_process::Watch;

use super::frames::Frames;
use super::runtime::PANICS;
use crate::client::{Client, lock};
use crate::sys::stacks::{ThreadStack, clones_of_waker, stop_threads};

/// A runtime that is busy or blocked in a task never polls.
const PATIENCE: Duration = Duration::from_secs(2);

/// The thread that polls an async spec's future, and the future's waker.
static FUTURE: Mutex<Option<(u32, Waker)>> = Mutex::new(None);
/// While this is set, the next poll sends it the places where the future is suspended.
static TRACER: Mutex<Option<mpsc::Sender<Vec<Backtrace>>>> = Mutex::new(None);

/// Lets [`inspect`] find where `future` is suspended.
pub(super) async fn traceable<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    let mut is_known = false;
    let traced = std::future::poll_fn(|context| {
        if !std::mem::replace(&mut is_known, true) {
            *lock(&FUTURE) = Some((Watch::current_thread(), context.waker().clone()));
        }
        let Some(tracer) = lock(&TRACER).take() else {
            return future.as_mut().poll(context);
        };
        let poll = |waker: &Waker| drop(future.as_mut().poll(&mut Context::from_waker(waker)));
        let _ = tracer.send(clones_of_waker(poll));
        // The verdict is known, so the spec must not go on.
        loop {
            std::thread::park();
        }
    });
    let output = traced.await;
    lock(&FUTURE).take();
    output
}

/// Stops the threads that it looks at, so the process must end afterwards.
pub(super) fn inspect(
    client: &Client,
    threads: &[(u32, String)],
    wants_stacks: bool,
) -> Inspection {
    let mut found = Inspection::default();
    let panics = std::mem::take(&mut *lock(&PANICS));
    let last_panic = |thread: u32| panics.iter().rfind(|panic| panic.thread == thread);
    let ids = threads.iter().map(|(id, _)| *id);
    let ids = Vec::from_iter(ids.filter(|&id| wants_stacks || last_panic(id).is_some()));
    let future = lock(&FUTURE).clone();
    let future_thread = future.as_ref().map(|(thread, _)| *thread);
    let mut stacks = stop_threads(&ids, future_thread);
    stacks.sort_by_key(|stack| stack.thread);

    let stuck_panic = |stack: &ThreadStack| {
        last_panic(stack.thread).filter(|panic| {
            stack.is_panicking
                || Frames::of(&stack.backtrace).is_holding(&Frames::of(&panic.backtrace))
        })
    };
    found.panic = (stacks.iter().find_map(stuck_panic)).map(|panic| panic.failure.clone());
    if found.panic.is_none() {
        found.evidence.extend(panics.last().map(|panic| {
            let place = panic.failure.location.as_deref().unwrap_or_default();
            format!(
                "before that, there was a panic at {place}: {}",
                panic.failure.message
            )
        }));
    }
    if !wants_stacks {
        return found;
    }

    let mut groups = BTreeMap::<(String, Vec<String>), usize>::new();
    let mut add = |heading: String, backtrace: &Backtrace| {
        let lines = Frames::of(backtrace).lines();
        let has_lines = !lines.is_empty();
        if has_lines {
            *groups.entry((heading, lines)).or_default() += 1;
        }
        has_lines
    };
    let mut can_poll = true;
    for stack in &stacks {
        let name = threads.iter().find(|(id, _)| *id == stack.thread);
        let name = name.map_or("", |(_, name)| name);
        can_poll &= !(add(format!("{name} is in"), &stack.backtrace)
            && future_thread == Some(stack.thread));
    }
    if let Some((_, waker)) = future.filter(|_| can_poll) {
        let (tracer, traced) = mpsc::channel();
        *lock(&TRACER) = Some(tracer);
        waker.wake();
        for backtrace in traced.recv_timeout(PATIENCE).unwrap_or_default() {
            add("spec is suspended at an await in".to_owned(), &backtrace);
        }
    }
    for ((heading, lines), count) in groups {
        found.stacks.push(match count {
            1 => format!("{heading}:"),
            _ => format!("{heading} ({count} times):"),
        });
        found.stacks.extend(lines);
    }
    found.stacks.extend(last_points(client));
    found
}

/// Stable tokio neither lists its tasks, nor says when one ends.
fn last_points(client: &Client) -> Vec<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    for point in client
        .last_points
        .try_lock()
        .iter()
        .flat_map(|points| points.values())
    {
        *counts.entry(point.clone()).or_default() += 1;
    }
    let heading = "the last point of each spawned task, ended or not:";
    let heading = (!counts.is_empty()).then(|| heading.to_owned());
    let line = |(point, count)| match count {
        1 => format!("  {point}"),
        _ => format!("  {point} ({count} tasks)"),
    };
    (heading.into_iter().chain(counts.into_iter().map(line))).collect()
}

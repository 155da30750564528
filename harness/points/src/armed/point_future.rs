//! The future of `point_async!`.

use std::future::Future;
use std::pin::Pin;
use std::string::String;
use std::task::{Context, Poll, ready};

use super::director::{Held, director};
use super::site::inject;

/// Ready when the task may pass the point.
#[must_use = "a point does nothing unless it is awaited"]
pub struct PointFuture {
    point: Option<(&'static str, Option<String>)>,
    held: Option<Held>,
}

impl PointFuture {
    /// The future of a point that nobody asked for.
    pub const OPEN: Self = Self {
        point: None,
        held: None,
    };

    pub(super) fn new(name: &'static str, key: Option<String>) -> Self {
        Self {
            point: Some((name, key)),
            held: None,
        }
    }
}

impl Future for PointFuture {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self { point, held } = self.get_mut();
        let Some((name, key)) = point else {
            return Poll::Ready(());
        };
        if held.is_none() {
            *held = director().and_then(|director| director.point_async(name, key.as_deref()));
        }
        if let Some(held) = held {
            ready!(held.as_mut().poll(context));
        }
        inject(name, key.as_deref());
        (*point, *held) = (None, None);
        Poll::Ready(())
    }
}

//! A body that does as it is told.

use std::{
    collections::VecDeque,
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::{body::Bytes, http::HeaderMap};
use hyper::body::{Body, Frame};

#[derive(Clone)]
pub enum Act {
    Send(&'static str),
    Trailer(&'static str, &'static str),
    /// Is pending once, so that hyper sends what it has.
    Yield,
    /// For this many milliseconds.
    Wait(u64),
    Hang,
    Fail,
    Panic,
}

/// It announces neither its length nor its end.
pub struct Scripted {
    acts: VecDeque<Act>,
    wait: Option<Pin<Box<tokio::time::Sleep>>>,
}

pub fn scripted(acts: &[Act]) -> axum::body::Body {
    axum::body::Body::new(Scripted { acts: acts.iter().cloned().collect(), wait: None })
}

impl Body for Scripted {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if let Some(wait) = &mut self.wait {
            ready!(wait.as_mut().poll(cx));
        }
        Poll::Ready(match self.acts.pop_front() {
            None => None,
            Some(Act::Send(text)) => Some(Ok(Frame::data(text.into()))),
            Some(Act::Trailer(name, value)) => {
                let trailers =
                    HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
                Some(Ok(Frame::trailers(trailers)))
            }
            Some(Act::Wait(millis)) => {
                self.wait = Some(Box::pin(tokio::time::sleep(Duration::from_millis(millis))));
                return self.poll_frame(cx);
            }
            Some(Act::Yield) => {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            Some(Act::Hang) => {
                self.acts.push_front(Act::Hang);
                return Poll::Pending;
            }
            Some(Act::Fail) => Some(Err(io::Error::other("scripted failure"))),
            Some(Act::Panic) => quiet_panic(),
        })
    }
}

/// Unwinds as a panic does, without printing.
pub fn quiet_panic<T>() -> T {
    std::panic::resume_unwind(Box::new("scripted panic"))
}

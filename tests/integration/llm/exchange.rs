//! A request whose answer the test sends through the layer frame by frame.

use std::{convert::Infallible, sync::mpsc};

use axum::{
    Extension, Router,
    body::{Body, Bytes},
    http::Response,
    routing::post,
};
use futures_channel::mpsc::{UnboundedSender, unbounded};
use futures_util::{FutureExt, StreamExt};
use http_body_util::BodyExt;
use tower_meter::{Metrics, MetricsBuilder, RequestMetrics};

use crate::support::*;

/// The labels of an [`Exchange::start`] on [`reading`].
pub const LABELS: &str = "method=POST route=/llm status=200 model=small";

pub fn reading() -> MetricsBuilder {
    Metrics::builder().llm_routes(["/llm"]).allow("model", ["small"])
}

/// Dropping it hangs up.
pub struct Exchange {
    pub handle: RequestMetrics,
    frames: UnboundedSender<Bytes>,
    body: Body,
}

impl Exchange {
    pub fn start(rig: &Rig) -> Self {
        Self::start_with(rig, asking("/llm", "small"), Response::new(()))
    }

    /// The routes are `/llm` and `/other`.
    pub fn start_with(rig: &Rig, mut request: Call, head: Response<()>) -> Self {
        let handler = async |Extension(script): Extension<Script>, handle, _upload: Bytes| {
            let (frames, sent) = unbounded();
            script.handover.send((handle, frames)).unwrap();
            script.head.map(|()| Body::from_stream(sent.map(Ok::<Bytes, Infallible>)))
        };
        let app = Router::new().route("/llm", post(handler)).route("/other", post(handler));
        let (handover, handed) = mpsc::channel();
        request.0.extensions_mut().insert(Script { head, handover });
        let body = request.open(&measured(app, &rig.meter));
        let (handle, frames) = handed.try_recv().unwrap();
        Self { handle, frames, body }
    }

    /// Sends one frame, and checks that the client gets it at once: the same bytes, not a copy.
    pub fn send(&mut self, frame: impl AsRef<[u8]>) -> &mut Self {
        let frame = Bytes::copy_from_slice(frame.as_ref());
        self.frames.unbounded_send(frame.clone()).unwrap();
        let passed = self.body.frame().now_or_never().expect("the frame was held back");
        let passed = passed.unwrap().unwrap().into_data().unwrap();
        assert_eq!((passed.as_ptr(), &passed), (frame.as_ptr(), &frame));
        self
    }

    /// The client asks for a frame that the server does not have yet.
    pub fn wait(&mut self) {
        assert!(self.body.frame().now_or_never().is_none());
    }

    pub fn end(&mut self) {
        self.frames.close_channel();
        assert!(self.body.frame().now_or_never().unwrap().is_none());
    }
}

#[derive(Clone)]
struct Script {
    head: Response<()>,
    handover: mpsc::Sender<(RequestMetrics, UnboundedSender<Bytes>)>,
}

pub fn asking(route: &str, model: &str) -> Call {
    let body = format!(r#"{{"messages":[{{"model":"inner"}}],"model":"{model}"}}"#);
    call(&format!("POST {route}")).header("content-type", "application/json").body(body)
}

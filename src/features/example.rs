use http::request::Parts;

use crate::{
    request::{End, Feature, Head, Interest, Observer, Observers, Record, Setup},
    schema::{FamilyId, Kind, Metric, Subject, Use, Write},
    wire::Piece,
};

const FRAMES: Metric<'_> = Metric {
    name: "http_response_frames_total",
    help: "Frames of response bodies.",
    kind: Kind::Counter(Write::Samples),
    subject: Subject::Request,
};

pub(super) fn set_up(setup: &mut Setup) {
    let counter = setup.declare(FRAMES, Use::Always);
    setup.turn_on(Frames { counter });
}

/// There is one for the meter.
struct Frames {
    counter: FamilyId,
}

impl Feature for Frames {
    fn on_start(&self, _: &mut Record<'_>, _: &Parts, observers: &mut Observers) {
        observers.add(FrameCount { counter: self.counter, frames: 0 });
    }
}

/// There is one for each request.
struct FrameCount {
    counter: FamilyId,
    frames: u32,
}

impl Observer for FrameCount {
    fn on_head(&mut self, _: &mut Record<'_>, _: &Head<'_>) -> Interest {
        Interest::Frames
    }

    fn on_frame(&mut self, _: &mut Record<'_>, _: &Piece<'_>) {
        self.frames += 1;
    }

    fn on_end(&mut self, record: &mut Record<'_>, _: &End) {
        record.add_sample(self.counter, self.frames.into());
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::FutureExt;
    use http::{Request, Response};
    use http_body_util::BodyExt;
    use tower::{Layer, ServiceExt, service_fn};

    #[test]
    fn the_architecture_page_shows_this_feature_and_it_counts() {
        let (feature, _) = include_str!("example.rs").split_once("\n#[cfg(test)]").unwrap();
        assert!(include_str!("../../docs/architecture.md").contains(feature));

        let metrics = crate::Metrics::builder().build_with_feature(super::set_up);
        let app = service_fn(async |_| Ok::<_, Infallible>(Response::new(String::from("a"))));
        let response = metrics.layer().layer(app).oneshot(Request::new(())).now_or_never();
        response.unwrap().unwrap().into_body().collect().now_or_never().unwrap().unwrap();
        assert_eq!(metrics.value("http_response_frames_total", &[("status", "200")]), 1.0);
    }
}

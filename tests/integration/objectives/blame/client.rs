//! A client that writes bytes, and chooses all that a client can.

use std::{io::Write, time::Duration};

use fastrand::Rng;
use flate2::{Compression, write::GzEncoder};
use tokio::{
    io::{self, AsyncWriteExt, DuplexStream},
    time::{sleep, timeout},
};

use super::servers::TIMEOUT;

const CHECK: &str = "/grpc.health.v1.Health/Check";

/// How a body's end is told.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    Length,
    /// It announces more than it sends.
    TooShort,
    /// It has no length, and ends.
    Open,
    /// It has no length, and never ends.
    Endless,
    /// It has no length, and ends with bytes that the protocol forbids.
    Broken,
    /// It has no length, and the client cancels it.
    Reset,
}

#[derive(Debug)]
pub struct Plan {
    pub is_http2: bool,
    pub path: String,
    pub headers: Vec<(&'static str, &'static str)>,
    /// Each piece of the body, after its pause.
    pub pieces: Vec<(Duration, Vec<u8>)>,
    pub framing: Framing,
    /// Whether the client lets the response's body come.
    pub reads: bool,
    /// When it closes the connection, wherever it has got to.
    pub leaves: Duration,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            is_http2: false,
            path: "/predict".into(),
            headers: vec![("content-type", "application/json")],
            pieces: Vec::new(),
            framing: Framing::Length,
            reads: true,
            leaves: 3 * TIMEOUT,
        }
    }
}

impl Plan {
    pub fn grpc(body: &[u8]) -> Self {
        Self {
            is_http2: true,
            path: CHECK.into(),
            headers: vec![("content-type", "application/grpc")],
            pieces: vec![(Duration::ZERO, body.into())],
            framing: Framing::Open,
            ..Self::default()
        }
    }

    pub fn random(random: &mut Rng, is_grpc: bool) -> Self {
        let junk = format!("junk{}", random.u32(..));
        let (mut plan, mut body) = if is_grpc {
            Self::random_call(random, &junk)
        } else {
            Self::random_post(random, &junk)
        };
        if random.u8(..4) == 0 {
            let types = ["application/grpc", "application/grpc-web+proto", "text/plain"];
            plan.headers[0].1 = random.choice(types).unwrap();
        }
        let more = [
            ("accept-encoding", "gzip"),
            ("content-encoding", "gzip"),
            ("expect", "100-continue"),
            ("grpc-encoding", "gzip"),
            ("grpc-status", "13"),
            ("grpc-timeout", "1n"),
            ("grpc-timeout", "20S"),
            ("origin", "http://shop.example"),
        ];
        plan.headers.extend(more.into_iter().filter(|_| random.u8(..8) == 0));
        if plan.headers.contains(&("content-encoding", "gzip")) && random.bool() {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&body).unwrap();
            body = encoder.finish().unwrap();
        }
        if random.u8(..8) == 0 {
            body.truncate(random.usize(..=body.len()));
        }

        let millis = |random: &mut Rng| {
            let timeout = TIMEOUT.as_millis() as u64;
            let pauses = [0, 0, 0, 1, 50, 3_000, timeout / 2, timeout - 10, timeout, 2 * timeout];
            Duration::from_millis(random.choice(pauses).unwrap())
        };
        // Either each pause is chosen apart, or the client drips its bytes.
        let drip = (random.u8(..4) == 0).then(|| millis(random));
        let size = if drip.is_some() { 1 } else { random.usize(1..=body.len().max(1)) };
        let pieces = body.chunks(size).map(|piece| (drip.unwrap_or_else(|| millis(random)), piece));
        plan.pieces = pieces.map(|(pause, piece)| (pause, piece.to_vec())).collect();
        if random.u8(..3) == 0 {
            use Framing::*;
            plan.framing = random.choice([Length, TooShort, Open, Endless, Broken, Reset]).unwrap();
        }
        plan.reads = random.u8(..4) > 0;
        if random.u8(..3) == 0 {
            plan.leaves = millis(random) + Duration::from_millis(random.u64(..300));
        }
        plan
    }

    fn random_post(random: &mut Rng, junk: &str) -> (Self, Vec<u8>) {
        let paths =
            ["/predict", "/predict", "/chat", "/proxy", "/echo", "/my.Bucket/key", "/a.junk/B/c"];
        let path = random.choice(paths).unwrap();
        let is_checked = matches!(path, "/predict" | "/chat");
        let model = if is_checked && random.bool() { junk } else { "real" };
        let plan = Self { is_http2: random.bool(), path: path.into(), ..Self::default() };
        (plan, format!(r#"{{"model":"{model}","prompt":"Hello"}}"#).into())
    }

    fn random_call(random: &mut Rng, junk: &str) -> (Self, Vec<u8>) {
        // The first asks for `OK`. tonic can read none of the others.
        let good = &b"\0\0\0\0\x03\x0a\x010"[..];
        let bad: [&[u8]; 5] =
            [b"", b"\0\0\0\0\x02\xff\xff", b"\x01\0\0\0\x01x", b"\x07\0\0\0\0", &good.repeat(2)];
        let body = if random.bool() { good } else { random.choice(bad).unwrap() };
        let path = if random.u8(..4) == 0 { format!("/{junk}.Shop/Get") } else { CHECK.into() };
        (Self { path, ..Self::grpc(b"") }, body.to_vec())
    }

    /// Returns when the client has left, and the server has had the time to end the request.
    pub async fn play(&self, connection: DuplexStream) {
        let (mut from_server, mut to_server) = io::split(connection);
        let send = async {
            for (pause, bytes) in if self.is_http2 { self.http2() } else { self.http1() } {
                sleep(pause).await;
                let _ = to_server.write_all(&bytes).await;
            }
        };
        let read = async {
            if self.reads || self.is_http2 {
                let _ = io::copy(&mut from_server, &mut io::sink()).await;
            }
        };
        let stay = async { tokio::join!(send, read, std::future::pending::<()>()) };
        let _ = timeout(self.leaves, stay).await;
        drop((from_server, to_server));
        sleep(2 * TIMEOUT).await;
    }

    fn length(&self) -> Option<usize> {
        let length = self.pieces.iter().map(|(_, piece)| piece.len()).sum();
        match self.framing {
            Framing::Length => Some(length),
            Framing::TooShort => Some(length + 1),
            _ => None,
        }
    }

    fn http1(&self) -> Vec<(Duration, Vec<u8>)> {
        let mut head = format!("POST {} HTTP/1.1\r\nhost: test\r\n", self.path);
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        head += &self.length().map_or("transfer-encoding: chunked\r\n\r\n".into(), |length| {
            format!("content-length: {length}\r\n\r\n")
        });
        let frame = |piece: &[u8]| match self.length() {
            Some(_) => piece.to_vec(),
            None => [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat(),
        };
        let end: &[u8] = match self.framing {
            Framing::Open => b"0\r\n\r\n",
            Framing::Broken => b"no size\r\n",
            _ => b"",
        };
        self.steps(head.into(), frame, end.into())
    }

    fn http2(&self) -> Vec<(Duration, Vec<u8>)> {
        let (data, headers, reset, settings) = (0, 1, 3, 4);
        let (end_stream, end_headers) = (1, 4);
        let frame = |kind: u8, flags: u8, payload: &[u8]| {
            let [.., high, low] = payload.len().to_be_bytes();
            [&[0, high, low, kind, flags, 0, 0, 0, u8::from(kind != settings)], payload].concat()
        };
        let length = self.length().map(|length| length.to_string());
        let fields = [(":method", "POST"), (":scheme", "http"), (":path", &self.path)]
            .into_iter()
            .chain(self.headers.iter().copied())
            .chain(length.as_deref().map(|length| ("content-length", length)));
        // In HPACK, each field is a literal.
        let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        let fields = fields.flat_map(|(name, value)| [vec![0], text(name), text(value)].concat());
        let no_window: &[u8] = if self.reads { b"" } else { b"\0\x04\0\0\0\0" };
        let head = [
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(),
            frame(settings, 0, no_window),
            frame(headers, end_headers, &Vec::from_iter(fields)),
        ];
        let end = match self.framing {
            Framing::Length | Framing::TooShort | Framing::Open => frame(data, end_stream, b""),
            Framing::Endless => Vec::new(),
            Framing::Broken => frame(headers, end_headers, b"\x83"),
            Framing::Reset => frame(reset, 0, &8_u32.to_be_bytes()),
        };
        self.steps(head.concat(), |piece| frame(data, 0, piece), end)
    }

    fn steps(
        &self,
        head: Vec<u8>,
        frame: impl Fn(&[u8]) -> Vec<u8>,
        end: Vec<u8>,
    ) -> Vec<(Duration, Vec<u8>)> {
        let body = self.pieces.iter().map(|(pause, piece)| (*pause, frame(piece)));
        let end = (Duration::from_millis(1), end);
        [(Duration::ZERO, head)].into_iter().chain(body).chain([end]).collect()
    }
}

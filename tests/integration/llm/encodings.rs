//! Compressed answers.

use std::{io::Write, mem};

use brotli::CompressorWriter;
use flate2::{
    Compression,
    write::{GzEncoder, ZlibEncoder},
};

use super::{answers::*, reading::*};

pub const CODINGS: [&str; 4] = ["gzip", "deflate", "br", "zstd"];

/// A frame's header with a window of 128 KiB (RFC 8878).
const ZSTD_HEADER: [u8; 6] = [0x28, 0xb5, 0x2f, 0xfd, 0, 0x38];

/// Compresses `parts` as a server does with a stream: a frame for each, and one that ends the data.
pub fn compress(coding: &str, parts: &[&str]) -> Vec<Vec<u8>> {
    let (sink, level) = (Vec::new(), Compression::fast());
    match coding {
        "gzip" => flushed(parts, GzEncoder::new(sink, level), GzEncoder::get_mut, |it| {
            it.finish().unwrap()
        }),
        "deflate" => flushed(parts, ZlibEncoder::new(sink, level), ZlibEncoder::get_mut, |it| {
            it.finish().unwrap()
        }),
        "br" => flushed(
            parts,
            CompressorWriter::new(sink, 4096, 2, 16),
            CompressorWriter::get_mut,
            CompressorWriter::into_inner,
        ),
        _ => {
            // Raw blocks, and an empty one that is marked as the last.
            let block =
                |part: &&str| [&(part.len() << 3).to_le_bytes()[..3], part.as_bytes()].concat();
            let mut frames = Vec::from_iter(parts.iter().map(block).chain([vec![1, 0, 0]]));
            frames[0].splice(..0, ZSTD_HEADER);
            frames
        }
    }
}

fn flushed<E: Write>(
    parts: &[&str],
    mut encoder: E,
    output: fn(&mut E) -> &mut Vec<u8>,
    finish: fn(E) -> Vec<u8>,
) -> Vec<Vec<u8>> {
    let mut frames = Vec::new();
    for part in parts {
        encoder.write_all(part.as_bytes()).unwrap();
        encoder.flush().unwrap();
        frames.push(mem::take(output(&mut encoder)));
    }
    frames.push(finish(encoder));
    frames
}

#[test]
fn a_compressed_answer_gives_the_same_as_a_plain_one_in_any_frames() {
    // The long one goes round the window of deflate.
    let long = stream_of(&[&[TEXT; 1_000][..], &[USAGE, DONE]].concat());
    for body in [Api::Chat.whole().to_string(), Api::Messages.events().all(), long] {
        let expected = describe("identity", [body.as_bytes()], Then::End);
        assert!(expected.starts_with("input="), "{expected}");
        for coding in CODINGS {
            let packed = compress(coding, &[&body]).concat();
            let shortest = if packed.len() < 2_000 { 1 } else { 100 };
            for frame_len in [shortest, usize::MAX] {
                assert_eq!(
                    describe(coding, packed.chunks(frame_len), Then::End),
                    expected,
                    "{coding}"
                );
            }
        }
    }
}

#[test]
fn the_events_of_a_compressed_stream_are_read_as_they_pass() {
    let event = stream_of(&[TEXT]);
    for coding in CODINGS {
        let frames = compress(coding, &[event.as_str(); 3]);
        let found = describe(coding, frames[..2].iter().map(Vec::as_slice), Then::HangUp);
        assert_eq!(found, "output=2 events=2 no_usage", "{coding}");
    }
}

#[test]
fn gzip_and_zstd_may_start_afresh_for_each_event() {
    for coding in ["gzip", "zstd"] {
        let events =
            [TEXT, USAGE, DONE].map(|data| compress(coding, &[&stream_of(&[data])]).concat());
        let found = describe(coding, [&events.concat()[..]], Then::End);
        assert_eq!(found, "input=9 output=4 events=1", "{coding}");
    }
}

#[test]
fn the_header_is_a_list_in_any_case() {
    let packed = compress("gzip", &[USAGE]).concat();
    for (coding, expected) in [
        ("GZip", "input=9 output=4"),
        ("identity, x-gzip", "input=9 output=4"),
        ("gzip, gzip", "compressed"),
        ("compress", "compressed"),
    ] {
        assert_eq!(describe(coding, [&packed[..]], Then::End), expected, "{coding}");
    }
}

#[test]
fn data_that_is_corrupt_or_cut_short_is_unreadable() {
    for coding in CODINGS {
        assert_eq!(describe(coding, [&[0x11; 40][..]], Then::End), "compressed", "{coding}");
        let packed = compress(coding, &[USAGE]).concat();
        let half = &packed[..packed.len() / 2];
        assert_eq!(describe(coding, [half], Then::End), "compressed", "{coding}");
        let all_but_the_end = &packed[..packed.len() - 1];
        let found = describe(coding, [all_but_the_end], Then::End);
        assert_eq!(found, "input=9 output=4 compressed", "{coding}");
    }
}

#[test]
fn a_body_that_expands_too_far_is_given_up() {
    // Each block of four bytes stands for 128 KiB of the letter `a`, in a comment.
    let body = |blocks| {
        let mut frames = compress("zstd", &[":", &format!("\n{}", stream_of(&[USAGE, DONE]))]);
        frames.insert(1, [2, 0, 0x10, b'a'].repeat(blocks));
        frames.concat()
    };
    assert_eq!(describe("zstd", [&body(2_048)[..]], Then::End), "input=9 output=4");
    assert_eq!(describe("zstd", [&body(2_100)[..]], Then::End), "too_large");
}

#[test]
fn the_embeddings_of_equal_inputs_are_read_though_they_shrink_to_almost_nothing() {
    let mut rng = fastrand::Rng::with_seed(1);
    let vector = String::from_iter((0..40_000).map(|_| rng.alphanumeric()));
    let items = vec![format!(r#"{{"embedding":"{vector}"}}"#); 600].join(",");
    let body = format!(r#"{{"data":[{items}],"usage":{{"total_tokens":600}}}}"#);
    let mut encoder = CompressorWriter::new(Vec::new(), 4096, 2, 22);
    encoder.write_all(body.as_bytes()).unwrap();
    let packed = encoder.into_inner();
    assert!(body.len() > (16 << 20) + 100 * packed.len(), "{}", packed.len());
    assert_eq!(describe("br", [&packed[..]], Then::End), "input=600");
}

#[test]
fn a_window_that_http_does_not_allow_is_refused() {
    let mut packed = compress("zstd", &[USAGE]).concat();
    for (window_log, expected) in [(23, "input=9 output=4"), (24, "compressed")] {
        packed[5] = (window_log - 10) << 3;
        assert_eq!(describe("zstd", [&packed[..]], Then::End), expected);
    }
}

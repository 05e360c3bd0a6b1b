//! The ways in which the proxy spoils an answer or a watch.

use std::io;
use std::time::Duration;

use axum::body::Body;
use bytes::{Bytes, BytesMut};
use futures::{StreamExt, stream};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep;

/// An error closes the connection without an answer.
pub type Answer = io::Result<Response<Body>>;

/// "After" means that the API server has carried the request out.
#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    /// 429, with a `Retry-After` of one second.
    Throttle,
    /// 429, with a `Retry-After` of so many seconds.
    ThrottleFor(u64),
    FailBefore,
    FailAfter,
    CutBefore,
    CutAfter,
    /// The answer ends in the middle of its body.
    CutHalfway,
    /// The answer never ends, and has no line break.
    Endless,
    /// The request arrives late, even if its sender is dead by then.
    StallBefore(Duration),
    StallAfter(Duration),
}

#[derive(Clone, Copy, Debug)]
pub enum WatchMishap {
    /// Ends in good order, as when its time is up.
    End,
    Cut,
    Stall(Duration),
    /// Ends with 410 Gone, which takes a new list.
    Expire,
}

pub async fn suffer(mishap: Mishap, forward: impl Future<Output = Answer>) -> Answer {
    match mishap {
        Mishap::Throttle => Ok(throttled(1)),
        Mishap::ThrottleFor(seconds) => Ok(throttled(seconds)),
        Mishap::FailBefore => Ok(refusal(500, "InternalError")),
        Mishap::FailAfter => forward.await.map(|_| refusal(500, "InternalError")),
        Mishap::CutBefore => Err(cut()),
        Mishap::CutAfter => forward.await.and(Err(cut())),
        Mishap::CutHalfway => {
            let (head, body) = forward.await?.into_parts();
            let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
            let half = stream::iter([Ok(body.slice(..body.len() / 2))]);
            // The pause lets the first half out before the connection closes.
            let end = stream::once(sleep(Duration::from_millis(10))).map(|()| Err(cut()));
            Ok(Response::from_parts(head, Body::from_stream(half.chain(end))))
        }
        Mishap::Endless => forward.await.map(|_| endless()),
        Mishap::StallBefore(time) => {
            sleep(time).await;
            forward.await
        }
        Mishap::StallAfter(time) => {
            let answer = forward.await;
            sleep(time).await;
            answer
        }
    }
}

/// Passes on a watch in whole lines, so that an event of the proxy's own fits in between.
pub fn disturbable(events: Body, mishaps: UnboundedReceiver<WatchMishap>) -> Body {
    const LONGEST_LINE: usize = 2 << 20;
    let start = Some((events.into_data_stream(), mishaps, BytesMut::new()));
    Body::from_stream(stream::unfold(start, |open| async move {
        let (mut events, mut mishaps, mut pending) = open?;
        loop {
            tokio::select! {
                biased;
                Some(mishap) = mishaps.recv() => match mishap {
                    WatchMishap::Stall(time) => sleep(time).await,
                    WatchMishap::End => return None,
                    WatchMishap::Cut => return Some((Err(cut()), None)),
                    WatchMishap::Expire => {
                        let event = json!({"type": "ERROR", "object": status(410, "Expired")});
                        return Some((Ok(Bytes::from(format!("{event}\n"))), None));
                    }
                },
                chunk = events.next() => {
                    let Ok(chunk) = chunk? else { return Some((Err(cut()), None)) };
                    pending.extend_from_slice(&chunk);
                    if pending.len() > LONGEST_LINE {
                        return Some((Ok(pending.split().freeze()), Some((events, mishaps, pending))));
                    }
                    if let Some(end) = memchr::memrchr(b'\n', &pending) {
                        return Some((Ok(pending.split_to(end + 1).freeze()), Some((events, mishaps, pending))));
                    }
                }
            }
        }
    }))
}

fn status(code: u16, reason: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": "injected by the fault proxy",
    })
}

fn refusal(code: u16, reason: &str) -> Response<Body> {
    let response = Response::builder().status(code).header(CONTENT_TYPE, "application/json");
    response.body(status(code, reason).to_string().into()).expect("a valid response")
}

fn throttled(seconds: u64) -> Response<Body> {
    let mut response = refusal(429, "TooManyRequests");
    response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(seconds));
    response
}

pub fn endless() -> Response<Body> {
    static SPACES: [u8; 16_000] = [b' '; 16_000];
    Response::new(Body::from_stream(stream::repeat_with(|| io::Result::Ok(Bytes::from_static(&SPACES)))))
}

fn cut() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}

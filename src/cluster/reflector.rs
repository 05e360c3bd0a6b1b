//! List, then watch, for ever.
//!
//! A watch lasts only 20 s before it is renewed where it left off. That makes it the probe of its cluster, and has
//! the server check access again, which it never does for an open watch.
//!
//! A server that was restored from a backup accepts a watch from the future, and says nothing. So a position is kept
//! only for as long as there is evidence that history is unbroken:
//!
//! | The watch | Then |
//! |---|---|
//! | ran its time or got new credentials, and was renewed at once | It goes on. |
//! | was closed early, was throttled, or was renewed late | It goes on if the server has reached its position. |
//! | broke in any other way, or was left for seconds because the process stood still | The kind is listed again. |

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::{StreamExt, future::try_join};
use http_body_util::BodyExt;
use kube::{client::Body, core::Status};
use serde_json::value::RawValue;
use tokio::{
    task::yield_now,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::{
    body::Buffer,
    discovery::{Resource, discover},
    error::Error,
    fault::Fault,
    http::{Api, JSON, METADATA, METADATA_LIST, encode},
    pacing::jittered,
    paging::{Page, Paging, read_page},
    pool::PING_TIMEOUT,
    watch::{Change, Event, Query, WatchHandler, is_older},
};
use crate::{object::Document, telemetry::metrics};

const WATCH_TIME: Duration = Duration::from_secs(20);
/// How late a watch may end, and how long failures may last, before the cluster counts as unreachable.
const PATIENCE: Duration = Duration::from_secs(5);
const _: () = assert!(WATCH_TIME.as_secs() + PATIENCE.as_secs() < PING_TIMEOUT.as_secs(), "see PING_TIMEOUT");
/// No API server is stopped, restored and started within this time.
const HARMLESS_GAP: Duration = Duration::from_secs(2);
/// A resumed watch first replays what was missed, or says that it cannot.
const CATCH_UP: Duration = Duration::from_millis(250);
const FIRST_RETRY: Duration = Duration::from_millis(100);

/// Feeds a [`WatchHandler`] with the objects of one [`Query`]. It keeps its position from one [`run`](Self::run) to the next.
pub struct Reflector {
    query: Query,
    position: Option<Position>,
    /// What to tell the handler once a watch is open and has caught up.
    owed: Option<Change<'static>>,
    failing_since: Option<Instant>,
    retry: Duration,
}

struct Position {
    api: Api,
    resource: Arc<Resource>,
    is_whole: bool,
    resource_version: String,
    /// Until when the server is known to have kept its history. `None` if that is in doubt.
    unbroken_until: Option<Instant>,
    /// A watch is open.
    is_watched: bool,
}

enum Break {
    /// The server does not have the history to go on from.
    Expired,
    /// The server asks to be tried later.
    Busy(Error),
    Timeout,
    TooLarge,
    Fault(Fault),
}

impl Break {
    fn of(error: Error, attempt: Option<(&'static str, &Resource, Option<&str>)>) -> Self {
        match (&error, error.code()) {
            (Error::Timeout, _) => Self::Timeout,
            (Error::TooLarge, _) => Self::TooLarge,
            (Error::Throttled(_), _) | (_, Some(429)) => Self::Busy(error),
            (_, Some(410)) => Self::Expired,
            _ => Self::Fault(Fault::of(&error, attempt)),
        }
    }
}

/// Only the JSON of an object can be unreadable.
fn tell(handler: &mut impl WatchHandler, change: Change) {
    let _ = handler.change(change);
}

impl Reflector {
    pub fn new(query: Query) -> Self {
        Self { query, position: None, owed: None, failing_since: None, retry: FIRST_RETRY }
    }

    /// The next run begins with a list.
    pub fn forget_position(&mut self) {
        self.position = None;
    }

    /// May be cancelled at any time, and called again with other credentials.
    pub async fn run(&mut self, api: &Api, handler: &mut impl WatchHandler) -> Infallible {
        self.position.take_if(|position| !position.api.is_same_cluster(api));
        if let Some(position) = &mut self.position {
            position.api = api.clone();
        }
        match &mut self.position {
            Some(position) if position.is_watched && self.owed.is_none() => {
                (position.is_watched, position.unbroken_until) = (false, Some(Instant::now()));
            }
            _ => self.interrupt(handler),
        }
        loop {
            let started = Instant::now();
            match self.watch_once(api, handler).await {
                Ok(()) => sleep_until(started + FIRST_RETRY).await,
                Err(cause) => self.back_off(cause, handler).await,
            }
        }
    }

    fn interrupt(&mut self, handler: &mut impl WatchHandler) {
        if let Some(position) = &mut self.position {
            position.unbroken_until = None;
        }
        self.owed.get_or_insert(Change::Resumed);
        tell(handler, Change::Interrupted);
    }

    async fn back_off(&mut self, cause: Break, handler: &mut impl WatchHandler) {
        // The client waits out such a pause. A command that a person waits for gives up instead.
        let is_told_to_wait = matches!(cause, Break::Busy(Error::Throttled(_))) && !self.query.lists_once;
        self.failing_since = if is_told_to_wait { None } else { Some(self.failing_since.unwrap_or_else(Instant::now)) };
        let is_lasting = self.failing_since.is_some_and(|since| since.elapsed() >= PATIENCE);
        let (keeps_position, mut longest) = (matches!(cause, Break::Busy(_)), PATIENCE);
        let (label, fault) = match cause {
            Break::Expired => ("expired", None),
            Break::Busy(error) => ("throttled", is_lasting.then(|| Fault::Unreachable(error.to_string()))),
            Break::Timeout => ("timeout", Some(Fault::Unreachable(Error::Timeout.to_string()))),
            Break::TooLarge => {
                self.retry = PATIENCE;
                ("too_large", Some(Fault::Unreachable(Error::TooLarge.to_string())))
            }
            Break::Fault(fault @ Fault::Unreachable(_)) => ("unreachable", is_lasting.then_some(fault)),
            Break::Fault(fault) => {
                longest *= 2;
                (if fault == Fault::KindNotFound { "not_found" } else { "refused" }, Some(fault))
            }
        };
        metrics().count_watch_error(label);
        if !keeps_position || fault.is_some() {
            self.forget_position();
        }
        match fault {
            Some(fault) => tell(handler, Change::Failed(fault)),
            None => self.interrupt(handler),
        }
        sleep(jittered(self.retry)).await;
        self.retry = (self.retry * 2).min(longest);
    }

    fn caught_up(&mut self, handler: &mut impl WatchHandler) {
        if let Some(change) = self.owed.take() {
            tell(handler, change);
        }
        self.failing_since = None;
    }

    async fn watch_once(&mut self, api: &Api, handler: &mut impl WatchHandler) -> Result<(), Break> {
        let is_just_listed = self.position.is_none();
        if is_just_listed {
            // Boxed, so that an idle watch does not keep room for a list or a request.
            self.position = Some(Box::pin(list(api, &self.query, handler)).await?);
            self.owed = Some(Change::Listed);
        }
        if self.query.lists_once {
            self.caught_up(handler);
            return std::future::pending().await;
        }
        let Some(position) = &self.position else { return Ok(()) };
        let (sent, resource, namespace) = (Instant::now(), position.resource.clone(), self.query.namespace.clone());
        let body = Box::pin(position.open_watch(&self.query)).await?;
        // Not before: with a list but no watch, the objects would look current and never be.
        if is_just_listed {
            self.caught_up(handler);
        }
        let opened = Instant::now();
        self.position.iter_mut().for_each(|position| position.is_watched = true);
        let outcome = self.read_events(body, handler).await;
        self.position.iter_mut().for_each(|position| position.is_watched = false);
        if opened.elapsed() >= CATCH_UP {
            self.retry = FIRST_RETRY;
        }
        outcome.map_err(|error| Break::of(error, Some(("watch", &resource, namespace.as_deref()))))?;
        match &mut self.position {
            Some(position) if sent.elapsed() >= WATCH_TIME => {
                position.unbroken_until = Some(Instant::now().min(opened + WATCH_TIME));
            }
            _ => self.interrupt(handler),
        }
        Ok(())
    }

    async fn read_events(&mut self, body: Body, handler: &mut impl WatchHandler) -> Result<(), Error> {
        // No chunk is kept: it would pin a whole buffer of the connection for as long as the watch is idle.
        let (mut chunks, mut line) = (body.into_data_stream(), Buffer::default());
        let opened = Instant::now();
        loop {
            if self.owed.is_some() && opened.elapsed() >= CATCH_UP {
                self.caught_up(handler);
            }
            let is_resuming = self.owed.is_some();
            let deadline =
                if is_resuming { opened + CATCH_UP } else { (opened + WATCH_TIME).max(Instant::now()) + PATIENCE };
            match timeout_at(deadline, chunks.next()).await {
                Ok(Some(chunk)) => {
                    let chunk = chunk.map_err(|error| Error::transport(&error))?;
                    let mut rest = &*chunk;
                    while let Some(end) = memchr::memchr(b'\n', rest) {
                        line.push(&rest[..end])?;
                        self.read_event(&line.take(), handler)?;
                        rest = &rest[end + 1..];
                    }
                    line.push(rest)?;
                }
                Ok(None) if line.bytes().is_empty() => return Ok(()),
                Ok(None) => return self.read_event(line.bytes(), handler),
                Err(_) if is_resuming => {}
                Err(_) => return Err(Error::Timeout),
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn read_event(&mut self, line: &[u8], handler: &mut impl WatchHandler) -> Result<(), Error> {
        let line = str::from_utf8(line).map_err(|_| Error::Unreadable)?;
        let event = serde_json::from_str::<Event<Document>>(line).ok().filter(|event| event.r#type != "ERROR");
        let Some(Event { r#type, object }) = event else {
            let event = serde_json::from_str::<Event<Box<Status>>>(line).ok().filter(|event| event.r#type == "ERROR");
            return Err(event.map_or(Error::Unreadable, |event| Error::Refused(event.object)));
        };
        match r#type {
            "ADDED" | "MODIFIED" => handler.watched(line, &object)?,
            "DELETED" => handler.change(Change::Deleted(&object.key()))?,
            _ => {}
        }
        if let Some(position) = &mut self.position {
            object.resource_version().clone_into(&mut position.resource_version);
        }
        Ok(())
    }
}

impl Position {
    async fn open_watch(&self, query: &Query) -> Result<Body, Break> {
        // By then a restored server may have passed the position.
        if self.unbroken_until.is_some_and(|until| until.elapsed() > PATIENCE) {
            return Err(Break::Expired);
        }
        let failed = |verb, error| Break::of(error, Some((verb, &self.resource, query.namespace.as_deref())));
        let (base, seconds, from) = (query.url(&self.resource), WATCH_TIME.as_secs(), encode(&self.resource_version));
        let url = format!("{base}watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={from}");
        let body = self.api.open(&url, if self.is_whole { JSON } else { METADATA }).await;
        let body = body.map_err(|error| failed("watch", error))?;
        if self.unbroken_until.is_none_or(|until| until.elapsed() > HARMLESS_GAP) {
            let latest = self.latest_resource_version(&base).await.map_err(|error| failed("list", error))?;
            if latest != self.resource_version && !is_older(&self.resource_version, &latest) {
                return Err(Break::Expired);
            }
        }
        Ok(body)
    }

    async fn latest_resource_version(&self, base: &str) -> Result<String, Error> {
        let bytes = self.api.read(&format!("{base}limit=1"), METADATA_LIST).await?;
        Ok(serde_json::from_slice::<Page<&RawValue>>(&bytes)?.metadata.resource_version)
    }
}

async fn list(api: &Api, query: &Query, handler: &mut impl WatchHandler) -> Result<Position, Break> {
    let Query { kind, version, namespace, while_terminating, .. } = query;
    let found = discover(api, kind, version.as_deref()).await.map_err(|error| Break::of(error, None))?;
    let found = found.filter(|resource| *while_terminating || !resource.is_terminating);
    let resource = Arc::new(found.ok_or(Break::Fault(Fault::KindNotFound))?);
    let is_whole = handler.listing(&resource);
    if namespace.is_some() && !resource.is_namespaced {
        return Err(Break::Fault(Fault::ClusterScoped));
    }
    let failed = |error| Break::of(error, Some(("list", &resource, namespace.as_deref())));
    let (url, accept) = (query.url(&resource), if is_whole { JSON } else { METADATA_LIST });
    let position = |resource_version, unbroken_until| Position {
        api: api.clone(),
        resource: resource.clone(),
        is_whole,
        resource_version,
        unbroken_until,
        is_watched: false,
    };
    let first = read_page(api, &url, accept, "", Paging::new()).await;
    // A Role can let a person get their own Namespace, but never list it.
    if let (Err(refusal), Some(name)) = (&first, &query.name)
        && query.lists_once
        && kind.is("", "Namespace")
        && refusal.code() == Some(403)
        && let Ok(json) = api.read(&resource.object_url(None, name), JSON).await
    {
        tell(handler, Change::Present(&String::from_utf8_lossy(&json)));
        return Ok(position(String::new(), None));
    }
    let (mut bytes, mut paging) = first.map_err(failed)?;
    let mut this_page = String::new();
    loop {
        let (metadata, items) = paging.decode(&bytes, &this_page).map_err(failed)?;
        let take_in = take_in(items, handler);
        if metadata.next_page.is_empty() {
            take_in.await.map_err(failed)?;
            return Ok(position(metadata.resource_version, Some(Instant::now())));
        }
        this_page.clone_from(&metadata.next_page);
        let next = read_page(api, &url, accept, &this_page, paging);
        ((bytes, paging), ()) = try_join(next, take_in).await.map_err(failed)?;
    }
}

/// It yields now and then, so that the request for the next page goes out and other rules get their turn.
async fn take_in(items: Vec<&RawValue>, handler: &mut impl WatchHandler) -> Result<(), Error> {
    for batch in items.chunks(32) {
        yield_now().await;
        batch.iter().try_for_each(|item| handler.change(Change::Present(item.get())))?;
    }
    Ok(())
}

//! List, then watch, for ever.
//!
//! A watch lasts only 20 s before it is renewed where it left off. That makes it the probe of its cluster, and has
//! the server check access again, which it never does for an open watch.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future::try_join};
use http_body_util::BodyExt;
use kube::{client::Body, core::Status};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    task::yield_now,
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::{
    Api, Error, Fault, Resource, discover,
    http::{JSON, METADATA, METADATA_LIST, READ_TIMEOUT, encode},
    paging::Paging,
};
use crate::{
    object::{GroupKind, Str},
    telemetry::metrics,
};

const WATCH_TIME: Duration = Duration::from_secs(20);
/// How late a watch may end, and how long failures may last, before the cluster counts as unreachable.
const PATIENCE: Duration = Duration::from_secs(5);
/// A resumed watch first replays what was missed, or says that it cannot.
const CATCH_UP: Duration = Duration::from_millis(250);
const FIRST_RETRY: Duration = Duration::from_millis(100);

pub struct Query {
    pub kind: GroupKind,
    /// `None` takes any that is served.
    pub version: Option<Str>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// Otherwise a kind counts as not found as soon as its CRD is being deleted.
    pub while_terminating: bool,
    /// Nothing is watched after the first whole list.
    pub lists_once: bool,
}

pub enum Change<'a> {
    /// The JSON of an object, from a list or a watch.
    Present(&'a str),
    Deleted(&'a str),
    /// Every object that exists has been `Present` since [`Sink::listing`].
    Listed,
    /// Changes may be late until `Resumed` or `Listed`.
    Interrupted,
    Resumed,
    /// Until `Listed`.
    Failed(Fault),
}

pub trait Sink {
    /// A list begins. Returns whether objects are needed whole, rather than their metadata.
    fn listing(&mut self, resource: &Arc<Resource>) -> bool;
    fn change(&mut self, change: Change) -> serde_json::Result<()>;
}

pub async fn follow(api: &Api, query: &Query, sink: &mut impl Sink) -> Infallible {
    let mut follower = Follower { api, query, sink, position: None, failing_since: None, retry: FIRST_RETRY };
    loop {
        let started = Instant::now();
        match follower.watch_once().await {
            Ok(()) => sleep_until(started + FIRST_RETRY).await,
            Err(failure) => follower.back_off(failure).await,
        }
    }
}

struct Follower<'a, S> {
    api: &'a Api,
    query: &'a Query,
    sink: &'a mut S,
    position: Option<Position>,
    failing_since: Option<Instant>,
    retry: Duration,
}

struct Position {
    resource: Arc<Resource>,
    whole: bool,
    revision: String,
}

enum Failure {
    /// The server no longer has the history to go on from.
    Expired,
    Timeout,
    Fault(Fault),
}

impl Failure {
    fn of(error: &Error, attempt: Option<(&'static str, &Resource, Option<&str>)>) -> Self {
        match error {
            Error::Timeout => Self::Timeout,
            _ if error.code() == Some(410) => Self::Expired,
            _ => Self::Fault(Fault::of(error, attempt)),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Progress {
    resource_version: String,
    #[serde(rename = "continue")]
    next_page: String,
    /// Not every server says.
    remaining_item_count: usize,
}

impl<S: Sink> Follower<'_, S> {
    fn tell(&mut self, change: Change) {
        // Only the JSON of an object can be unreadable.
        let _ = self.sink.change(change);
    }

    async fn back_off(&mut self, failure: Failure) {
        let is_lasting = self.failing_since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE;
        let mut longest = PATIENCE;
        let (label, fault) = match failure {
            Failure::Expired => {
                self.position = None;
                ("expired", None)
            }
            Failure::Timeout => ("timeout", Some(Fault::Unreachable(Error::Timeout.to_string()))),
            Failure::Fault(fault @ Fault::Unreachable(_)) => ("unreachable", Some(fault).filter(|_| is_lasting)),
            Failure::Fault(fault) => {
                longest *= 2;
                (if fault == Fault::KindNotFound { "not_found" } else { "refused" }, Some(fault))
            }
        };
        metrics().count_watch_error(label);
        if let Some(fault) = fault {
            // A server that was away may be back with other history, from which a watch would never report.
            self.position = None;
            self.tell(Change::Failed(fault));
        } else {
            self.tell(Change::Interrupted);
        }
        sleep(self.retry).await;
        self.retry = (self.retry * 2).min(longest);
    }

    fn recovered(&mut self, change: Change) {
        self.tell(change);
        self.failing_since = None;
    }

    async fn watch_once(&mut self) -> Result<(), Failure> {
        let (mut position, is_listed) = match self.position.take() {
            Some(position) => (position, false),
            None => (self.list().await?, true),
        };
        if self.query.lists_once {
            self.recovered(Change::Listed);
            return std::future::pending().await;
        }
        let (resource, namespace) = (position.resource.clone(), self.query.namespace.as_deref());
        let failure = |error| Failure::of(&error, Some(("watch", &resource, namespace)));
        let url = format!(
            "{}watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
            self.url(&resource),
            WATCH_TIME.as_secs(),
            encode(&position.revision)
        );
        let opened = timeout(READ_TIMEOUT, self.api.open(&url, if position.whole { JSON } else { METADATA })).await;
        match opened.unwrap_or(Err(Error::Timeout)) {
            Ok(body) => {
                // Not before: with a list but no watch, the objects would look current and never be.
                if is_listed {
                    self.recovered(Change::Listed);
                }
                let opened = Instant::now();
                let outcome = self.read_events(body, &mut position.revision).await;
                if opened.elapsed() >= CATCH_UP {
                    self.retry = FIRST_RETRY;
                }
                self.position = Some(position);
                outcome.map_err(failure)
            }
            Err(error) => {
                self.position = Some(position).filter(|_| !is_listed);
                Err(failure(error))
            }
        }
    }

    fn url(&self, resource: &Resource) -> String {
        let name = self.query.name.as_ref().map(|name| format!("fieldSelector=metadata.name%3D{}&", encode(name)));
        format!("{}?{}", resource.collection_url(self.query.namespace.as_deref()), name.unwrap_or_default())
    }

    async fn list(&mut self) -> Result<Position, Failure> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: Progress,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let Query { kind, version, namespace, while_terminating, .. } = self.query;
        let found = discover(self.api, kind, version.as_deref()).await.map_err(|error| Failure::of(&error, None))?;
        let found = found.filter(|resource| *while_terminating || !resource.is_terminating);
        let resource = Arc::new(found.ok_or(Failure::Fault(Fault::KindNotFound))?);
        let whole = self.sink.listing(&resource);
        if namespace.is_some() && !resource.is_namespaced {
            return Err(Failure::Fault(Fault::ClusterScoped));
        }
        let failure = |error| Failure::of(&error, Some(("list", &resource, namespace.as_deref())));
        let (api, url, accept) = (self.api, self.url(&resource), if whole { JSON } else { METADATA_LIST });
        let (mut bytes, mut paging) = read_page(api, &url, accept, "", Paging::new()).await.map_err(failure)?;
        loop {
            let Page { metadata, items } = serde_json::from_slice(&bytes).map_err(|error| failure(error.into()))?;
            let items = items.unwrap_or_default();
            paging.was_read(bytes.len(), items.len(), metadata.remaining_item_count);
            let take_in = self.take_in(items);
            if metadata.next_page.is_empty() {
                take_in.await.map_err(failure)?;
                return Ok(Position { resource, whole, revision: metadata.resource_version });
            }
            let next = read_page(api, &url, accept, &metadata.next_page, paging);
            ((bytes, paging), ()) = try_join(next, take_in).await.map_err(failure)?;
        }
    }

    /// It yields now and then, so that the request for the next page goes out and other rules get their turn.
    async fn take_in(&mut self, items: Vec<&RawValue>) -> Result<(), Error> {
        for batch in items.chunks(32) {
            yield_now().await;
            batch.iter().try_for_each(|item| self.sink.change(Change::Present(item.get())))?;
        }
        Ok(())
    }

    async fn read_events(&mut self, body: Body, revision: &mut String) -> Result<(), Error> {
        let chunks = body.into_data_stream().map_err(io::Error::other);
        let mut lines = FramedRead::new(StreamReader::new(chunks), LinesCodec::new());
        let opened = Instant::now();
        loop {
            if self.failing_since.is_some() && opened.elapsed() >= CATCH_UP {
                self.recovered(Change::Resumed);
            }
            let is_resuming = self.failing_since.is_some();
            let deadline =
                if is_resuming { opened + CATCH_UP } else { (opened + WATCH_TIME).max(Instant::now()) + PATIENCE };
            match timeout_at(deadline, lines.next()).await {
                Ok(Some(line)) => self.read_event(&line.map_err(|error| Error::transport(&error))?, revision)?,
                Ok(None) => return Ok(()),
                Err(_) if is_resuming => {}
                Err(_) => return Err(Error::Timeout),
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn read_event(&mut self, line: &str, revision: &mut String) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        #[derive(Deserialize)]
        struct Object {
            metadata: Progress,
        }
        let event: Event = serde_json::from_str(line)?;
        let object = event.object.get();
        match event.r#type {
            "ADDED" | "MODIFIED" => self.sink.change(Change::Present(object))?,
            "DELETED" => self.sink.change(Change::Deleted(object))?,
            "ERROR" => return Err(Error::Refused(Box::new(serde_json::from_str::<Status>(object)?))),
            _ => {}
        }
        *revision = serde_json::from_str::<Object>(object)?.metadata.resource_version;
        Ok(())
    }
}

async fn read_page(
    api: &Api,
    url: &str,
    accept: &str,
    from: &str,
    mut paging: Paging,
) -> Result<(Bytes, Paging), Error> {
    loop {
        let url = format!("{url}limit={}&continue={}", paging.limit, encode(from));
        match api.read_up_to(&url, accept, paging.most_bytes()).await? {
            Some(bytes) => return Ok((bytes, paging)),
            None => paging.was_too_large(),
        }
    }
}

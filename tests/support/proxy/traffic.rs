//! The requests that reach the proxy, and the sorts that a test tells apart.

use std::time::Instant;

use http::{Method, Request};

/// A sort of request. Resources are named by their plural, such as `configmaps`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Traffic {
    All,
    /// Writes to anything but rules, Leases, Events and access reviews.
    TargetWrites,
    RuleWrites,
    Lease,
    Writes(&'static str),
    /// Reads of one object.
    Gets(&'static str),
    /// The first page of a list that is not a probe.
    Lists(&'static str),
    LaterPages(&'static str),
    /// Lists with `limit=1`.
    Probes(&'static str),
    Watch(&'static str),
}

#[derive(Clone, Debug)]
pub struct Arrival {
    pub time: Instant,
    pub method: Method,
    pub uri: String,
    /// The plural, without any subresource; empty for discovery.
    pub resource: String,
    /// Empty for a collection.
    pub name: String,
    /// It asks for objects without their bodies.
    pub is_metadata_only: bool,
    /// The status code and when it went out. None while it is under way, or if it was cut.
    pub answer: Option<(u16, Instant)>,
}

impl Arrival {
    pub fn new<B>(request: &Request<B>) -> Self {
        let parts: Vec<_> = request.uri().path().split('/').skip(1).collect();
        let within_group = match parts.as_slice() {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
            _ => &[],
        };
        let within_scope = match within_group {
            ["namespaces", _, rest @ ..] if !matches!(rest, [] | ["status" | "finalize"]) => rest,
            rest => rest,
        };
        let part = |index: usize| within_scope.get(index).copied().unwrap_or_default().to_owned();
        let (method, uri) = (request.method().clone(), request.uri().to_string());
        let accepted = request.headers().get(http::header::ACCEPT).and_then(|it| it.to_str().ok());
        let is_metadata_only = accepted.is_some_and(|it| it.contains("as=PartialObjectMetadata"));
        Self { time: Instant::now(), method, uri, resource: part(0), name: part(1), is_metadata_only, answer: None }
    }

    pub fn is(&self, traffic: Traffic) -> bool {
        let is_write = self.method != Method::GET;
        let is_rule = matches!(self.resource.as_str(), "clustersyncrules" | "syncrules");
        let stores = is_write && self.parameter("dryRun").is_none();
        let reads = |resource| !is_write && self.resource == resource;
        let lists = |resource| reads(resource) && self.name.is_empty() && !self.is_watch();
        let (is_continued, is_probe) = (self.parameter("continue").is_some(), self.parameter("limit") == Some("1"));
        match traffic {
            Traffic::All => true,
            Traffic::TargetWrites => {
                let is_aside =
                    matches!(self.resource.as_str(), "leases" | "events") || self.resource.ends_with("reviews");
                stores && !is_rule && !is_aside
            }
            Traffic::RuleWrites => stores && is_rule,
            Traffic::Lease => self.resource == "leases",
            Traffic::Writes(resource) => is_write && self.resource == resource,
            Traffic::Gets(resource) => reads(resource) && !self.name.is_empty(),
            Traffic::Lists(resource) => lists(resource) && !is_continued && !is_probe,
            Traffic::LaterPages(resource) => lists(resource) && is_continued,
            Traffic::Probes(resource) => lists(resource) && !is_continued && is_probe,
            Traffic::Watch(resource) => reads(resource) && self.is_watch(),
        }
    }

    /// A parameter of the query, still encoded. An empty one counts as absent.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let mut pairs = self.uri.split_once('?')?.1.split('&').filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, value)| *key == name && !value.is_empty()).map(|(_, value)| value)
    }

    pub fn code(&self) -> Option<u16> {
        self.answer.map(|(code, _)| code)
    }

    pub fn is_watch(&self) -> bool {
        matches!(self.parameter("watch"), Some("true" | "1"))
    }
}

//! `metasync explain`: prints an object's [`Explanation`].

use std::process::ExitCode;

use super::{
    connection::dns_name,
    preview::PreviewFlags,
    terminal::{BOLD, DIM, GREEN, PLAIN, Page, YELLOW, excerpt},
};
use crate::{
    object::Path,
    preview::explanation::{Address, Entry, Explanation, Owner, RuleAccount},
};

/// Show where an object's labels and annotations came from, and why others did not
#[derive(clap::Args)]
#[command(after_help = "Examples:
  metasync explain deploy/web -n shop
  metasync explain deploy web -n shop --key team
  metasync explain node/worker-1 -o json
  metasync explain node/worker-1 --secret clusters/prod-kubeconfig
  metasync explain clusters.fleet.cattle.io/local -n fleet-local")]
pub struct Explain {
    /// The object, with its kind as kubectl takes it
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// Its name, if the first argument is only its kind
    name: Option<String>,
    /// Only this label, annotation or key of a field
    #[arg(long)]
    key: Option<String>,
    /// The namespace of the object [default: that of the context]
    #[arg(short, long, value_parser = dns_name)]
    namespace: Option<String>,
    /// For an object in another cluster: the Secret through which rules reach that
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    secret: Option<String>,
    #[command(flatten)]
    flags: PreviewFlags,
}

impl Explain {
    pub async fn execute(self) -> Result<ExitCode, String> {
        let is_name = |name: &str| !matches!(name, "" | "." | "..") && !name.contains('/');
        let object = self.name.map_or(self.object.clone(), |name| format!("{}/{name}", self.object));
        let Some((kind, name)) = object.split_once('/').filter(|(kind, name)| is_name(kind) && is_name(name)) else {
            return Err(format!("{} is not KIND/NAME, such as deploy/web; a namespace goes in -n", excerpt(&object)));
        };
        let config = self.flags.reading.connection.config().await?;
        let namespace = self.namespace.unwrap_or_else(|| config.default_namespace.clone());
        let key = self.key.as_deref();
        let address = Address { cluster: self.secret.as_deref(), kind, namespace: &namespace, name };
        let explanation = self.flags.reading.ask(config, async |preview| preview.explain(address, key).await).await?;
        self.flags.print(&explanation, || render(&explanation, key))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn render(Explanation { object, entries, rules }: &Explanation, key: Option<&str>) -> Page {
    let mut page = Page::default();
    page.parts(&[(BOLD, &object.to_string()), (DIM, &format!(" ({})", object.api_version))]);
    if entries.is_empty() {
        page.line(
            PLAIN,
            &format!("  has no {}", key.map_or("labels or annotations".to_owned(), |key| format!("key {key}"))),
        );
    }
    for entries in entries.chunk_by(|a, b| a.path == b.path) {
        page.line(PLAIN, &format!("  {}", entries[0].path));
        for entry in entries {
            let value = entry.value.as_deref().map_or("(not read)".to_owned(), excerpt);
            let style = if entry.owners.is_empty() { PLAIN } else { GREEN };
            page.parts(&[(style, &format!("    {}: {value}", entry.key)), (DIM, &format!("  ({})", owners(entry)))]);
        }
    }
    page.line(PLAIN, "");
    let (selecting, others): (Vec<_>, Vec<_>) = rules.iter().partition(|rule| rule.selects);
    if selecting.is_empty() {
        page.line(PLAIN, "No rule is known to select this object.");
    }
    for rule in selecting {
        render_rule(rule, &mut page);
    }
    // One rule alone has room for its reason.
    let bystanders: Vec<_> = others.iter().filter(|rule| rule.is_bystander).map(|rule| &*rule.rule).collect();
    for RuleAccount { rule, notes, .. } in others.iter().filter(|rule| !rule.is_bystander || bystanders.len() == 1) {
        page.line(DIM, &format!("Rule {rule}: {}", notes.join("; ")));
    }
    if bystanders.len() > 1 {
        let hint = if key.is_none() { " (--key says why, for those that write that key)" } else { "" };
        page.line(
            DIM,
            &format!("{} rules do not select this object: {}{hint}", bystanders.len(), bystanders.join(", ")),
        );
    }
    page
}

fn owners(entry: &Entry) -> String {
    let own_paths = [Path::labels(), Path::annotations()].map(|map| (map.text(), map.child(&entry.key)));
    let is_same_key = |from: &str| own_paths.iter().any(|(map, key)| **map == entry.path && **key.text() == *from);
    let rules = entry.owners.iter().map(|Owner { rule, source, from, expressions, note }| {
        let origin = match (source, from.as_deref()) {
            (_, None) | (None, Some("compute")) => String::new(),
            (None, Some(from @ ("set" | "defaults"))) => format!(", from its {from}"),
            (Some(source), Some(from)) if from == "compute" || is_same_key(from) => format!(", from {source}"),
            (Some(source), Some(from)) => format!(", from {from} of {source}"),
            (None, Some(from)) => format!(", from {from} of its sources"),
        };
        let one_line = |text: &String| format!("`{:.320}`", text.split_whitespace().collect::<Vec<_>>().join(" "));
        let by = expressions.iter().map(one_line).reduce(|key, value| format!("{key} and {value}"));
        let by = by.map(|expressions| format!(", by {expressions}")).unwrap_or_default();
        format!("rule {rule}{origin}{by}{}", note.as_ref().map(|note| format!(": {note}")).unwrap_or_default())
    });
    let owners: Vec<_> = rules.chain(entry.managers.iter().map(|manager| format!("manager {manager}"))).collect();
    if owners.is_empty() { "no manager".to_owned() } else { owners.join("; ") }
}

fn render_rule(RuleAccount { rule, source, sources, notes, passed_over, .. }: &RuleAccount, page: &mut Page) {
    let source = match (source, sources.first()) {
        (Some(source), _) => format!(", with source {source}"),
        (None, Some(first)) => format!(", with {} sources, such as {first}", sources.len()),
        (None, None) => String::new(),
    };
    page.parts(&[(BOLD, &format!("Rule {rule}")), (PLAIN, &source)]);
    for note in notes {
        page.line(YELLOW, &format!("  {note}"));
    }
    let mut keys: Vec<_> = passed_over.iter().collect();
    keys.sort_by_key(|key| (&key.path != Path::labels().text(), &key.path, &key.key));
    for keys in keys.chunk_by(|a, b| a.path == b.path) {
        page.line(PLAIN, &format!("  passed over for {}", keys[0].path));
        for key in keys {
            page.parts(&[(PLAIN, &format!("    {:.320}", key.key)), (DIM, &format!(": {}", key.why))]);
        }
    }
}

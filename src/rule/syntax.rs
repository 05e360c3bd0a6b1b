//! What the API server accepts as a label or an annotation. The messages never quote a value.

/// The limit on all keys and values of one object's annotations, in bytes.
pub const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

const MAX_NAME: usize = 63;
const MAX_PREFIX: usize = 253;

fn is_word(text: &str, edge: impl Fn(char) -> bool, inner: &[char]) -> bool {
    text.starts_with(&edge) && text.ends_with(&edge) && text.chars().all(|c| edge(c) || inner.contains(&c))
}

fn is_name(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_alphanumeric(), &['-', '_', '.'])
}

pub fn is_dns_name(text: &str) -> bool {
    let is_label = |label| is_word(label, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), &['-']);
    text.len() <= MAX_PREFIX && text.split('.').all(is_label)
}

pub fn label_key(key: &str) -> Result<(), &'static str> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    if name.contains('/') {
        Err("a key can have only one /")
    } else if !prefix.is_none_or(is_dns_name) {
        Err("the part of a key before the / must be a DNS name in lower case, of at most 253 characters")
    } else if name.len() > MAX_NAME {
        Err("the name in a key can have at most 63 characters")
    } else if !is_name(name) {
        Err("the name in a key must be letters, digits, '-', '_' and '.', and start and end with a letter or digit")
    } else {
        Ok(())
    }
}

/// As for a label, except that case does not matter.
pub fn annotation_key(key: &str) -> Result<(), &'static str> {
    label_key(&key.to_ascii_lowercase())
}

pub fn config_map_key(key: &str) -> Result<(), &'static str> {
    let is_plain = key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'));
    if is_plain && key.len() <= MAX_PREFIX && key != "." && !key.starts_with("..") {
        Ok(())
    } else {
        Err("a ConfigMap's key must be at most 253 letters, digits, '-', '_' and '.'; use rename or replaceInKeys")
    }
}

pub fn label_value(value: &str) -> Result<(), &'static str> {
    if value.len() > MAX_NAME {
        Err("a label value can have at most 63 characters")
    } else if !value.is_empty() && !is_name(value) {
        Err("a label value must be letters, digits, '-', '_' and '.', and start and end with a letter or digit")
    } else {
        Ok(())
    }
}

/// The value and the effect.
pub fn split_taint(text: &str) -> (&str, &str) {
    text.rsplit_once(':').unwrap_or((text, ""))
}

/// The API server refuses the whole list over one that is not valid.
pub fn node_taint(key: &str, text: &str) -> Result<(), &'static str> {
    let (value, effect) = split_taint(text);
    if !matches!(effect, "NoSchedule" | "PreferNoSchedule" | "NoExecute") {
        return Err("the effect of a taint must be NoSchedule, PreferNoSchedule or NoExecute");
    }
    label_key(key).and(label_value(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_follow_the_api_servers_rules() {
        let (longest, too_long) = ("a".repeat(63), "a".repeat(64));
        for key in ["a", "A_b.c-9", "example.com/Team", "1/1", &longest] {
            assert_eq!(label_key(key), Ok(()), "{key}");
        }
        for key in ["", "/a", "a/", "a/b/c", "-a", "a.", "a b", "é", "a_b/c", "a..b/c", "Example.com/a", &too_long] {
            assert!(label_key(key).is_err(), "{key}");
        }
        assert_eq!(annotation_key("Example.com/a"), Ok(()));
    }

    #[test]
    fn label_values_follow_the_api_servers_rules() {
        for (value, valid) in [("", true), ("v1.2_3-x", true), ("a/b", false), ("a ", false), ("-1", false)] {
            assert_eq!(label_value(value).is_ok(), valid, "{value}");
        }
        assert!(label_value(&"a".repeat(64)).is_err());
    }
}

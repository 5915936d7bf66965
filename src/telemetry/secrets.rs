//! Everything that leaves on stderr or over HTTP passes through [`mask`], a library's error text included.

use std::sync::{LazyLock, RwLock};

use regex::Regex;

static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Passwords as scripts, URLs, connection strings, JAAS lines and settings files write them.
static WRITTEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r#"(?i)(?:password|passwd|pwd|secret)['"]?\s*=\s*(?:''([^']+)''|'((?:[^']|'')*)|"((?:[^"\\]|\\.)*)|\{((?:[^}]|\}\})*)|([^\s;&'"]+))"#,
        r"|://[^/:@\s]*:([^/@\s]+)@"
    ))
    .expect("the pattern is fixed")
});

pub fn register(secret: &str) {
    if !secret.trim().is_empty() {
        SECRETS.write().unwrap().push(secret.to_owned());
    }
}

/// Registers the passwords inside a URL, a connection string or a JAAS line.
pub fn register_within(text: &str) {
    written(text).for_each(|place| register(&text[place]));
}

/// Registers what follows `password:`, as it is spelled and to the end of its line, since an error may quote that line.
pub fn register_within_yaml(text: &str) {
    let spelled = Regex::new(r#"(?i)password['"]?[ \t]*:[ \t]*([^\w\n]*\w[^\r\n]*)"#)
        .expect("the pattern is fixed");
    spelled
        .captures_iter(text)
        .for_each(|found| register(&found[1]));
}

fn written(text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    WRITTEN
        .captures_iter(text)
        .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.range()))
}

/// Overwrites each secret with as many `*` as it has bytes, so that places in the text stay where they are.
pub fn mask(text: &str) -> String {
    let mut masked = text.as_bytes().to_vec();
    written(text).for_each(|place| masked[place].fill(b'*'));
    for secret in SECRETS.read().unwrap().iter() {
        for (start, _) in text.match_indices(secret.as_str()) {
            let end = start + secret.len();
            // A short password is part of many an ordinary word, and masking those would spell it out.
            let in_word = text[..start].ends_with(char::is_alphanumeric)
                || text[end..].starts_with(char::is_alphanumeric);
            if secret.len() >= 8 || !in_word {
                masked[start..end].fill(b'*');
            }
        }
    }
    String::from_utf8_lossy(&masked).into_owned()
}

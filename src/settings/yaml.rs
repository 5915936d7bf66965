//! YAML to a document, for pipeline files and settings alike.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use granit_parser::{Event, Parser, ScalarStyle, ScanError, StrInput};
use regex::Regex;

use super::document::{Content, Entry, Node, duplicate};
use super::{ConfigError, Span};

const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 32;

/// A space that YAML takes for a letter, where a plain one was surely meant. Text copied from a web page has them.
static FALSE_SPACE: LazyLock<Regex> = LazyLock::new(|| {
    let space = r"([\u{a0}\u{2007}\u{202f}\u{3000}])";
    Regex::new(&format!(
        r"(?mR)(?:^[ \t-]*|:[ \t]*){space}|{space}[ \t]*(?:$|[#:])"
    ))
    .expect("the pattern is fixed")
});

/// Errors point into `text`, and quote no value.
pub fn parse_yaml(text: &str) -> Result<Node, ConfigError> {
    if text.len() > MAX_BYTES {
        return Err(ConfigError::new(
            "the file is larger than the limit of 1 MiB",
        ));
    }
    let mut reader = Reader {
        text,
        parser: Parser::new_from_str(text),
        anchors: HashMap::new(),
        size: 0,
        copied: 0,
    };
    let mut documents = reader.nodes(0)?;
    documents.retain(|document| !matches!(document.content, Content::Null(_)));
    if let Some(second) = documents.get(1) {
        return Err(ConfigError::new("the file holds a second YAML document")
            .help("remove the `---` above it")
            .at(second.span.clone()));
    }
    Ok(documents.pop().unwrap_or(Node {
        span: 0..0,
        content: Content::Null(String::new()),
    }))
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// Each anchored node, with its size.
    anchors: HashMap<usize, (Node, usize)>,
    /// The size of the nodes so far: one for each, and the bytes of their text.
    size: usize,
    /// The size of what was copied for anchors and aliases.
    copied: usize,
}

impl Reader<'_> {
    /// The nodes up to the end of the list, map or file that is open.
    fn nodes(&mut self, depth: usize) -> Result<Vec<Node>, ConfigError> {
        let mut nodes = Vec::new();
        while let Some(next) = self.parser.next() {
            let (event, span) = next.map_err(|error| self.syntax_error(&error))?;
            let span = span.byte_range().unwrap_or_default();
            if depth > MAX_DEPTH {
                return Err(too_deep(span));
            }
            if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
                return Err(ConfigError::new("YAML's tags are not supported")
                    .help("a value that starts with ! needs quotes")
                    .at(span));
            }
            let size_before = self.size;
            let (content, anchor) = match event {
                Event::Scalar {
                    value,
                    style,
                    anchor_id,
                    ..
                } => (self.scalar(value.into(), style, &span)?, anchor_id),
                Event::SequenceStart { anchor_id, .. } => {
                    (Content::List(self.nodes(depth + 1)?), anchor_id)
                }
                Event::MappingStart { anchor_id, .. } => {
                    (Content::Map(entries(self.nodes(depth + 1)?)?), anchor_id)
                }
                Event::Alias { anchor_id, .. } => (self.alias(anchor_id, depth, &span)?, 0),
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                _ => continue,
            };
            self.size += 1;
            let node = Node { span, content };
            if anchor != 0 {
                let size = self.size - size_before;
                self.allow_copy(size, &node.span)?;
                self.anchors.insert(anchor, (node.clone(), size));
            }
            nodes.push(node);
        }
        Ok(nodes)
    }

    fn scalar(
        &mut self,
        value: String,
        style: ScalarStyle,
        span: &Span,
    ) -> Result<Content, ConfigError> {
        self.size += value.len();
        if !matches!(style, ScalarStyle::Plain { .. }) {
            return Ok(Content::Text(value));
        }
        if let Some(error) = self.false_space(span.clone()) {
            return Err(error);
        }
        Ok(match value.as_str() {
            // The parser spells a missing value as `~`.
            "~" if self.text.get(span.clone()) != Some("~") => Content::Null(String::new()),
            "" | "~" | "null" | "Null" | "NULL" => Content::Null(value),
            _ => Content::Text(value),
        })
    }

    fn alias(&mut self, anchor: usize, depth: usize, span: &Span) -> Result<Content, ConfigError> {
        let Some((node, size)) = self.anchors.get(&anchor).cloned() else {
            return Err(ConfigError::new("this alias is inside its own anchor").at(span.clone()));
        };
        self.size += size;
        self.allow_copy(size, span)?;
        if depth + depth_of(&node) > MAX_DEPTH {
            return Err(too_deep(span.clone()));
        }
        Ok(node.content)
    }

    fn allow_copy(&mut self, size: usize, span: &Span) -> Result<(), ConfigError> {
        self.copied += size;
        if self.copied > MAX_BYTES {
            let message = "the file's aliases stand for more than the limit of 1 MiB";
            return Err(ConfigError::new(message).at(span.clone()));
        }
        Ok(())
    }

    fn false_space(&self, within: Span) -> Option<ConfigError> {
        let start = within.start;
        let found = FALSE_SPACE.captures(self.text.get(within)?)?;
        let space = found.get(1).or(found.get(2))?;
        let code = u32::from(space.as_str().chars().next()?);
        let name = if code == 0x3000 {
            "an ideographic"
        } else {
            "a no-break"
        };
        let message = format!("this is {name} space (U+{code:04X}), which YAML reads as a letter");
        let error = ConfigError::new(message).help("replace each one with a plain space");
        Some(error.at(start + space.start()..start + space.end()))
    }

    fn syntax_error(&self, error: &ScanError) -> ConfigError {
        let offset = error.marker().byte_offset().unwrap_or_default();
        let (before, rest) = self.text.split_at(self.text.floor_char_boundary(offset));
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        let line_end = before.len() + rest.find('\n').unwrap_or(rest.len());
        if let Some(error) = self.false_space(line_start..line_end) {
            return error;
        }
        // The parser blames the value in front of the tab.
        if error.info().contains("found a tab")
            && let Some(tab) = rest.find('\t').map(|at| before.len() + at)
        {
            return ConfigError::new("this is not valid YAML: a line is indented with a tab")
                .help("indent with spaces")
                .at(tab..tab + 1);
        }
        let invalid = ConfigError::new(format!("this is not valid YAML: {}", error.info()));
        let invalid = invalid.at(before.len()..before.len());
        match rest.chars().next() {
            Some(first @ ('*' | '&' | '!' | '%' | '@' | '`')) => {
                invalid.help(format!("a value that starts with {first} needs quotes"))
            }
            Some(':') => {
                invalid.help("check the indentation; a value that holds `: ` needs quotes")
            }
            _ => invalid,
        }
    }
}

/// `nodes` are keys and values in turn.
fn entries(nodes: Vec<Node>) -> Result<Vec<Entry>, ConfigError> {
    let mut entries = Vec::new();
    let mut seen = HashSet::new();
    let mut nodes = nodes.into_iter();
    while let (Some(Node { span, content }), Some(value)) = (nodes.next(), nodes.next()) {
        let (Content::Text(key) | Content::Null(key)) = content else {
            return Err(ConfigError::new("a key must be text")
                .help("a value that starts with { needs quotes")
                .at(span));
        };
        if !seen.insert(key.clone()) {
            return Err(duplicate(&key, span));
        }
        entries.push(Entry { key, span, value });
    }
    Ok(entries)
}

fn depth_of(node: &Node) -> usize {
    let deepest = match &node.content {
        Content::Text(_) | Content::Null(_) => return 0,
        Content::List(items) => items.iter().map(depth_of).max(),
        Content::Map(entries) => entries.iter().map(|entry| depth_of(&entry.value)).max(),
    };
    1 + deepest.unwrap_or(0)
}

fn too_deep(span: Span) -> ConfigError {
    ConfigError::new(format!(
        "this is nested deeper than the limit of {MAX_DEPTH} levels"
    ))
    .at(span)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn any_text_is_read_or_refused_at_a_place_within_it(
            text in "(a|é|: |:|- |\n|\r\n|  |\t|\u{a0}|&a |\\*a|!|\\[|\\]|\\{|\\}|,|'|\"|#|\\||>|\\? |---){0,24}"
        ) {
            if let Err(error) = parse_yaml(&text) {
                prop_assert!(error.span.is_some_and(|span| text.get(span).is_some()));
            }
        }
    }
}

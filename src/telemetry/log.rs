//! The log on stderr: masked, free of control characters, and with repeats held back.

use std::collections::HashMap;
use std::fmt::{self, Write as _};
use std::io::Write as _;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::{PROGRESS, redact, secrets};

const REPEAT_AFTER: Duration = Duration::from_secs(30);

pub fn start_log(json: bool, level: Level) {
    let log = Log {
        json,
        level,
        recent: Mutex::default(),
    };
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(log));
}

struct Log {
    json: bool,
    level: Level,
    /// When each warning was last shown, and how often it has come since.
    recent: Mutex<HashMap<String, (Instant, u64)>>,
}

impl Log {
    /// How many times the message was held back before, unless it is to be held back now.
    fn admit(&self, message: &str) -> Option<u64> {
        let mut recent = self.recent.lock().unwrap();
        if let Some((_, held)) = recent
            .get_mut(message)
            .filter(|(shown, _)| shown.elapsed() < REPEAT_AFTER)
        {
            *held += 1;
            return None;
        }
        if recent.len() > 1000 {
            recent.clear();
        }
        Some(
            recent
                .insert(message.to_owned(), (Instant::now(), 0))
                .map_or(0, |(_, held)| held),
        )
    }
}

impl<S: Subscriber> Layer<S> for Log {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        *metadata.level()
            <= if metadata.target().starts_with("enrichd") {
                self.level
            } else {
                Level::WARN
            }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = *event.metadata().level();
        let mut line = Line::default();
        event.record(&mut line);
        if level <= Level::WARN {
            match self.admit(&line.text()) {
                None => return,
                Some(0) => {}
                Some(held) => line.message += &format!(" (and {held} times before)"),
            }
        }
        let time = chrono::Utc::now().format("%Y-%m-%dT%H:%M:%S%.3fZ");
        let text = if self.json {
            line.json(&time.to_string(), level)
        } else {
            format!("{time} {level:<5} {}", printable(&line.text()))
        };
        PROGRESS.suspend(|| drop(std::io::stderr().write_all((text + "\n").as_bytes())));
    }
}

/// An event's message and fields, without passwords or the values that the log may not show.
#[derive(Default)]
struct Line {
    message: String,
    fields: Vec<(&'static str, Value)>,
}

impl Line {
    fn text(&self) -> String {
        let mut text = self.message.clone();
        for (name, value) in &self.fields {
            let _ = match value {
                Value::String(value) => write!(text, " {name}={value}"),
                other => write!(text, " {name}={other}"),
            };
        }
        text
    }

    fn json(self, time: &str, level: Level) -> String {
        let mut object = Map::new();
        object.insert("time".into(), time.into());
        object.insert("level".into(), level.as_str().into());
        object.insert("message".into(), self.message.into());
        for (name, value) in self.fields {
            object.entry(name).or_insert(value);
        }
        Value::Object(object).to_string()
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, text: &str) {
        let text = secrets::mask(&redact::for_log(text));
        match field.name() {
            "message" => self.message = text,
            name => self.fields.push((name, text.into())),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.fields.push((field.name(), value.into()));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.fields.push((field.name(), value.into()));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.fields.push((field.name(), value.into()));
    }
}

/// Text that a terminal shows, and does not obey.
pub fn printable(text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    escape_controls(&mut bytes, 0);
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Rewrites the control and direction characters in `text[start..]` as `\n`, `\u{1b}` and the like.
pub fn escape_controls(text: &mut Vec<u8>, start: usize) {
    // Every such character starts with one of these bytes. No early exit, so that the test is vectorised.
    if !text[start..].iter().fold(false, |found, &byte| {
        found | (byte < 0x20) | (byte == 0x7f) | (byte & 0xdf == 0xc2)
    }) {
        return;
    }
    for character in String::from_utf8_lossy(&text.split_off(start)).chars() {
        if character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            text.extend(character.escape_default().map(|ascii| ascii as u8));
        } else {
            text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
}

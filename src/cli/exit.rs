//! How the process ends: the message and the exit code.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::OnceLock;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::error::ServiceError;
use crate::runtime::{BadRecord, RunError};
use crate::settings::ConfigError;
use crate::telemetry::{PROGRESS, printable, redact, secrets};

/// The name and text of the job, into which errors point.
pub static JOB_TEXT: OnceLock<(String, String)> = OnceLock::new();
/// Set when the log is JSON, so that the last words are too.
pub static LOGS_JSON: OnceLock<()> = OnceLock::new();

#[derive(Debug, thiserror::Error)]
pub enum Exit {
    #[error(transparent)]
    ConfigError(#[from] ConfigError),
    #[error(transparent)]
    RunError(#[from] RunError),
    /// In this input file of a trial.
    #[error("{0}")]
    BadLine(BadRecord, PathBuf),
    #[error("the copy differs from its source")]
    Different,
    #[error("not every table could be compared")]
    Undecided,
}

impl From<ServiceError> for Exit {
    fn from(error: ServiceError) -> Self {
        Self::RunError(error.into())
    }
}

impl Exit {
    /// Says what went wrong, and returns the exit code.
    pub fn report(self) -> u8 {
        let (code, advice) = match &self {
            Self::ConfigError(_)
            | Self::RunError(RunError::Service(ServiceError::Misconfigured(_))) => (2, None),
            Self::RunError(RunError::Service(_)) => (1, None),
            Self::Different => (4, None),
            Self::Undecided => (5, None),
            Self::RunError(RunError::BadRecord(bad)) => {
                let way_out = "To set bad records aside and go on, set dead-letter.topic or dead-letter.file.";
                let way_out = bad.limit.as_deref().unwrap_or(way_out);
                let mut advice = format!("Earlier records are written and committed. {way_out}");
                if !redact::log_shows_values() {
                    advice += " Values are shown as shapes, with 9 for a digit and a for a letter; see log.values.";
                }
                (3, Some(advice))
            }
            Self::BadLine(bad, path) => {
                let way_out = bad
                    .limit
                    .as_deref()
                    .unwrap_or("To set bad records aside and go on, add --dead-letter FILE.");
                (
                    3,
                    Some(format!(
                        "That is line {} of {}; each line is one record. {way_out}",
                        bad.offset + 1,
                        path.display()
                    )),
                )
            }
        };
        match &self {
            Self::ConfigError(error) if LOGS_JSON.get().is_none() => say(&render(error)),
            Self::ConfigError(error) => say_error(&error.message, error.help.as_deref()),
            other => say_error(&other.to_string(), advice.as_deref()),
        }
        code
    }
}

fn say_error(message: &str, advice: Option<&str>) {
    match (LOGS_JSON.get(), advice) {
        (Some(()), _) => tracing::error!(
            "{message}{}",
            advice
                .map(|advice| format!(". {advice}"))
                .unwrap_or_default()
        ),
        (None, Some(advice)) => say(&format!("error: {}\n  {advice}", clean(message))),
        (None, None) => say(&format!("error: {}", clean(message))),
    }
}

fn say(text: &str) {
    PROGRESS.finish_and_clear();
    let _ = writeln!(std::io::stderr(), "{text}");
}

pub fn clean(text: &str) -> String {
    printable(&secrets::mask(&redact::for_log(text)))
}

/// Like a compiler's: the line, a caret, the likely fix.
fn render(error: &ConfigError) -> String {
    let mut group =
        annotate_snippets::Group::with_title(Level::ERROR.primary_title(clean(&error.message)));
    if let (Some((name, text)), Some(span)) = (JOB_TEXT.get(), &error.span) {
        let text = secrets::mask(text);
        let start = text.floor_char_boundary(span.start);
        let line_end = text[start..]
            .find(['\r', '\n'])
            .map_or(text.len(), |length| start + length);
        let span = start..text.floor_char_boundary(span.end).clamp(start, line_end);
        group = group.element(
            Snippet::source(text)
                .path(name)
                .annotation(AnnotationKind::Primary.span(span)),
        );
    }
    group = group.elements(
        error
            .help
            .iter()
            .map(|help| Level::HELP.message(clean(help))),
    );
    let colours = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    (if colours {
        Renderer::styled()
    } else {
        Renderer::plain()
    })
    .render(&[group])
}

/// A panic on any thread ends the process, so that nothing waits for a thread that is gone.
pub fn abort_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        // A message that was put together at run time may quote a record.
        let message = match panic.payload().downcast_ref::<&str>() {
            Some(fixed) => (*fixed).to_owned(),
            None => redact::value(panic.payload_as_str().unwrap_or_default()),
        };
        let place = panic.location().map(ToString::to_string);
        let _ = writeln!(
            std::io::stderr(),
            "error: a bug in enrichd, at {}: {}",
            place.unwrap_or_default(),
            clean(&message)
        );
        leave(1);
    }));
}

/// Threads that wait for an absent service are not waited for. A plain exit would run the libraries' destructors under
/// those threads, which crashes IBM's driver.
pub fn leave(code: u8) -> ! {
    #[allow(unsafe_code)]
    // SAFETY: this is the C library's declaration, and the function may be called at any time.
    unsafe extern "C" {
        safe fn _exit(code: i32) -> !;
    }
    _exit(code.into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_on_any_thread_ends_the_process() {
        if std::env::var_os("IS_CHILD").is_some() {
            super::abort_on_panic();
            let card = std::hint::black_box("4111");
            let _ = std::thread::spawn(move || panic!("card {card}")).join();
            return;
        }
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let ended = child
            .arg("a_panic_on_any_thread")
            .env("IS_CHILD", "1")
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&ended.stderr);
        assert_eq!(ended.status.code(), Some(1));
        assert!(
            said.contains("a bug in enrichd, at src/cli/exit.rs") && said.contains(": aaaa 9999"),
            "{said}"
        );
    }
}

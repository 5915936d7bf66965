/// Byte offsets in the job's text.
pub type Span = std::ops::Range<usize>;

/// Something wrong with the job or its settings. Exit code 2.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    pub message: String,
    /// The likely fix.
    pub help: Option<String>,
    pub span: Option<Span>,
}

impl ConfigError {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            help: None,
            span: None,
        }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }

    /// Points at `span`, unless the error already points somewhere more exact.
    pub fn at(self, span: Span) -> Self {
        Self {
            span: self.span.or(Some(span)),
            ..self
        }
    }

    /// Adds "did you mean" if one of `known` is close to `name`.
    pub fn suggest<S: AsRef<str>>(self, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        match nearest(name, known) {
            Some(near) => self.help(format!("did you mean `{}`?", near.as_ref())),
            None => self,
        }
    }
}

pub fn nearest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    let name = name.to_lowercase();
    // A name that lacks only its prefix, as `group.id` does, is near too.
    let likeness = |known: &str| {
        let lacks_prefix = known
            .strip_suffix(&name)
            .is_some_and(|prefix| prefix.ends_with(['.', '_']));
        strsim::normalized_damerau_levenshtein(&name, known).max(if lacks_prefix {
            0.6
        } else {
            0.0
        })
    };
    (known.into_iter())
        .map(|known| (likeness(&known.as_ref().to_lowercase()), known))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, known)| known)
}

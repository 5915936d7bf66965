//! Options: each declared once, and set by the job, a settings file, the environment or `--set`.

mod declaration;
mod error;
mod layers;
mod options;
mod secret;

pub use declaration::{FromOption, Kind, Opt, OptionSet};
pub use error::{ConfigError, Span, nearest};
pub use layers::{Layers, read_text};
pub use options::{Options, Origin, Setting, environment_name};
pub use secret::Secret;

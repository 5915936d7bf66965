//! Options: each declared once, and set by the job, a settings file, the environment or `--set`.

mod declaration;
mod document;
mod error;
mod file;
mod layers;
mod options;
mod secret;
mod text_file;
mod toml;
mod yaml;

pub use declaration::{FromOption, Kind, Opt, OptionSet};
pub use document::{Content, Entry, Node};
pub use error::{ConfigError, Span, nearest};
pub use layers::Layers;
pub use options::{Options, Origin, Setting, environment_name};
pub use secret::Secret;
pub use text_file::read_text;
pub use yaml::parse_yaml;
